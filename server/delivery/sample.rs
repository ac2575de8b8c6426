//! A made-up incident, for trying a route.

use std::time::Duration;

use stipule_monitor::alerts::{Address, Incident, Notification, NotificationKind};
use stipule_rules::{Contract, Severity};

use super::Timing;
use crate::clients::receivers;
use crate::clock;
use crate::config::{Config, Receiver};

const SLO: &str = "stipule.test";

/// The receivers that an incident of the contract would reach.
pub fn receivers_of<'a>(config: &'a Config, contract: &Contract, severity: Severity) -> Vec<&'a Receiver> {
    config.router().of_oncall(contract, severity).into_iter().filter_map(|name| config.receiver(name)).collect()
}

/// Sends the sample, and its resolution after `hold`. Nothing is retried, so that a fault shows at once.
pub async fn send_sample(
    config: &Config,
    receiver: &Receiver,
    contract: &Contract,
    severity: Severity,
    hold: Duration,
) -> anyhow::Result<()> {
    let mut sender = receivers::sender(receiver, Timing::default().timeout)?;
    let mut incident = Incident {
        summary: "this is a test from `stipule notify --test`, and nothing is wrong".to_owned(),
        runbook: contract.runbook.clone(),
        link: config.external_url.as_ref().map(ToString::to_string),
        ..Incident::new(0, &contract.name, SLO, severity, clock::now())
    };
    for kind in [NotificationKind::Firing, NotificationKind::Resolved] {
        if kind == NotificationKind::Resolved {
            tokio::time::sleep(hold.max(sender.pace())).await;
            incident.resolved_at = Some(clock::now());
        }
        let to = Address::new(contract, None, Some(&receiver.name.value));
        let at = incident.resolved_at.unwrap_or(incident.opened_at);
        let bare = Notification::new(at, kind, &config.deployment, to, SLO);
        let sent = sender.send(&Notification { severity, incidents: vec![incident.clone()], ..bare }).await;
        sent.map_err(|failure| anyhow::anyhow!(failure.message))?;
    }
    Ok(())
}
