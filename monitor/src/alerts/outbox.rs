//! The notifications that are still to be sent, and the record of all.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use stipule_decode::Micros;
use stipule_rules::Severity;

use super::notification::IS_BREACHED;
use super::{Address, Alerts, Fault, MAX_HISTORY_ROWS, Notification, NotificationKind};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Outbox {
    last_id: u64,
    pub unsent: BTreeMap<u64, Arc<Notification>>,
    pub records: BTreeMap<u64, Arc<NotificationRecord>>,
}

/// A row of `monitor.notifications`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct NotificationRecord {
    pub at: Micros,
    pub kind: NotificationKind,
    pub severity: Severity,
    pub to: Address,
    pub incidents: Vec<u64>,
    pub title: String,
    pub result: DeliveryOutcome,
    pub attempts: u32,
    pub sent_at: Option<Micros>,
    pub error: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum DeliveryOutcome {
    Queued,
    Retried,
    Sent,
    /// The service refused it for good.
    Failed,
    /// It waited too long, or behind too many others.
    Dropped,
    Unrouted,
    Shadow,
    Backtest,
}

impl DeliveryOutcome {
    pub fn name(self) -> &'static str {
        match self {
            Self::Queued => "queued",
            Self::Retried => "retried",
            Self::Sent => "sent",
            Self::Failed => "failed",
            Self::Dropped => "dropped",
            Self::Unrouted => "unrouted",
            Self::Shadow => "shadow",
            Self::Backtest => "backtest",
        }
    }
}

/// What became of one try to send a notification.
#[derive(Debug)]
pub struct Attempt {
    pub notification: u64,
    pub at: Micros,
    pub result: DeliveryOutcome,
    pub error: Option<String>,
}

impl NotificationRecord {
    /// The title of a notification of one incident ends in its summary.
    pub fn drop_summary(&mut self) {
        if let Some(at) = self.title.find(IS_BREACHED) {
            self.title.truncate(at + IS_BREACHED.len());
        }
    }
}

impl Outbox {
    pub fn prune(&mut self, horizon: Micros) {
        while self.records.first_key_value().is_some_and(|(_, oldest)| oldest.at < horizon)
            || self.records.len() > MAX_HISTORY_ROWS
        {
            self.records.pop_first();
        }
    }
}

impl Alerts {
    /// Numbers a notification, records it, and queues it if it is to be sent.
    pub(super) fn post(&mut self, mut notification: Notification) -> Notification {
        let outbox = &mut self.state.outbox;
        outbox.last_id += 1;
        notification.id = outbox.last_id;
        let result = match &notification.to {
            Address { shadow: true, .. } => DeliveryOutcome::Shadow,
            _ if self.replaying => DeliveryOutcome::Backtest,
            Address { receiver: None, .. } => DeliveryOutcome::Unrouted,
            _ => DeliveryOutcome::Queued,
        };
        if result == DeliveryOutcome::Queued {
            outbox.unsent.insert(notification.id, Arc::new(notification.clone()));
        }
        let record = NotificationRecord {
            at: notification.at,
            kind: notification.kind,
            severity: notification.severity,
            to: notification.to.clone(),
            incidents: notification.incidents.iter().map(|incident| incident.id).collect(),
            title: notification.title(),
            result,
            attempts: 0,
            sent_at: None,
            error: None,
        };
        outbox.records.insert(notification.id, Arc::new(record));
        self.revision += 1;
        notification
    }

    /// Each receiver that has refused a page, and has taken nothing since.
    pub(super) fn refusing_receivers(&self) -> impl Iterator<Item = Fault> {
        self.refusals.iter().map(|(receiver, error)| Fault {
            severity: stipule_rules::Severity::Critical,
            slo: format!("receivers.{receiver}"),
            promise: format!("the receiver {receiver} accepts pages"),
            reason: format!("it rejected a page: {error}"),
        })
    }

    /// Has each open incident told again to whoever refused it, since a restart may have brought the right key.
    pub(super) fn tell_refused_again(&mut self) {
        let mut is_refused = BTreeMap::new();
        for record in self.state.outbox.records.values().filter(|record| record.kind == NotificationKind::Firing) {
            is_refused.extend(
                record.incidents.iter().map(|id| ((*id, &record.to), record.result == DeliveryOutcome::Failed)),
            );
        }
        for watches in self.state.contracts.values_mut() {
            for watch in watches.open.values_mut() {
                for thread in &mut watches.threads {
                    if is_refused.get(&(watch.incident, &thread.to)) == Some(&true) {
                        thread.members.remove(&watch.incident);
                        watch.told = None;
                    }
                }
            }
        }
    }

    pub fn record(&mut self, attempt: Attempt) {
        let outbox = &mut self.state.outbox;
        if attempt.result != DeliveryOutcome::Retried
            && let Some(notification) = outbox.unsent.remove(&attempt.notification)
            && let Some(receiver) = notification.to.receiver.clone()
        {
            match &attempt.error {
                Some(error) if attempt.result == DeliveryOutcome::Failed && notification.is_page() => {
                    self.refusals.insert(receiver, error.clone());
                }
                None => {
                    self.refusals.remove(&receiver);
                }
                Some(_) => {}
            }
        }
        if let Some(record) = outbox.records.get_mut(&attempt.notification).map(Arc::make_mut) {
            record.attempts += u32::from(attempt.result != DeliveryOutcome::Dropped);
            record.sent_at = (attempt.result == DeliveryOutcome::Sent).then_some(attempt.at);
            record.result = attempt.result;
            record.error = attempt.error;
        }
        self.revision += 1;
    }
}
