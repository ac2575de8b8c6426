//! Sends what [`Alerts`] has queued. Each receiver has a task and a queue of its own, so a dead one delays no other.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use prometheus::{IntCounterVec, Opts};
use tokio::runtime::Handle;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::time::{Instant, sleep_until, timeout_at};

use super::outbox::{Attempt, Outcome};
use super::receivers::{self, Failure, Heartbeat, Sender};
use super::{Alerts, Notification, time};
use crate::config::Config;

/// For each receiver. Past it, the oldest is dropped.
const MAX_QUEUED: usize = 5_000;
const GIVE_UP_AFTER: Duration = Duration::from_hours(24);
const MAX_BACKOFF: Duration = Duration::from_secs(30);
const MAX_RETRY_AFTER: Duration = Duration::from_mins(10);

#[derive(Clone, Copy)]
pub struct Timing {
    /// For a service to answer.
    pub timeout: Duration,
    pub first_backoff: Duration,
    /// How often Alertmanager hears again of what is firing.
    pub repeat_every: Duration,
}

impl Default for Timing {
    fn default() -> Self {
        Self {
            timeout: Duration::from_secs(10),
            first_backoff: Duration::from_millis(500),
            repeat_every: Duration::from_mins(1),
        }
    }
}

/// Its tasks end when it is dropped. What they have not sent is still in the state of [`Alerts`].
pub struct Delivery {
    queues: HashMap<String, UnboundedSender<Arc<Notification>>>,
    attempts: UnboundedReceiver<Attempt>,
    /// The id of the last notification that was handed to a task.
    handed: u64,
    counter: IntCounterVec,
    heartbeat: Option<Heartbeat>,
    runtime: Handle,
}

impl Delivery {
    pub fn start(config: &Config, alerts: &Alerts, runtime: &Handle) -> anyhow::Result<Self> {
        Self::with_timing(config, alerts, runtime, Timing::default())
    }

    pub(super) fn with_timing(
        config: &Config,
        alerts: &Alerts,
        runtime: &Handle,
        timing: Timing,
    ) -> anyhow::Result<Self> {
        let help = "Tries to send a notification, by what became of them.";
        let counter = IntCounterVec::new(Opts::new("stipule_notifications_total", help), &["receiver", "result"])?;
        let (report, attempts) = unbounded_channel();
        let mut queues = HashMap::new();
        for receiver in &config.receivers {
            let name = receiver.name.value.clone();
            for result in [Outcome::Sent, Outcome::Retried, Outcome::Failed, Outcome::Dropped] {
                counter.with_label_values(&[name.as_str(), result.name()]);
            }
            let mut sender = receivers::sender(receiver, timing.timeout)?;
            sender.recall(&alerts.firing_at(&name));
            let (queue, inbox) = unbounded_channel();
            queues.insert(name.clone(), queue);
            let (report, counter) = (report.clone(), counter.clone());
            runtime.spawn(
                Courier { name, sender, timing, report, counter, queue: VecDeque::new(), failures: 0 }.run(inbox),
            );
        }
        let heartbeat = Heartbeat::new(config, timing.timeout)?;
        Ok(Self { queues, attempts, handed: 0, counter, heartbeat, runtime: runtime.clone() })
    }

    /// `stipule_notifications_total`, to be registered.
    pub fn counter(&self) -> IntCounterVec {
        self.counter.clone()
    }

    /// Hands over what is new, records what has been tried, and beats the heartbeat if that is due. Call it after each
    /// [`Alerts::observe`]; it never waits. True if something has left the queue, which is worth a checkpoint, since
    /// a crash before the next one would send it again.
    pub fn exchange(&mut self, alerts: &mut Alerts) -> bool {
        let mut settled = false;
        while let Ok(attempt) = self.attempts.try_recv() {
            settled |= attempt.result != Outcome::Retried;
            alerts.record(attempt);
        }
        let new: Vec<_> = alerts.state.outbox.unsent.range(self.handed + 1..).map(|(_, new)| Arc::clone(new)).collect();
        for notification in new {
            self.handed = notification.id;
            let queue = notification.to.receiver.as_ref().and_then(|name| self.queues.get(name));
            if queue.is_none_or(|queue| queue.send(notification).is_err()) {
                let error = Some("the receiver is no longer in the config".to_owned());
                alerts.record(Attempt { notification: self.handed, at: 0, result: Outcome::Dropped, error });
            }
        }
        if let Some(heartbeat) = &mut self.heartbeat {
            heartbeat.beat_if_due(&self.runtime);
        }
        settled
    }
}

/// The task of one receiver. It sends one notification at a time, those of a contract in order.
struct Courier {
    name: String,
    sender: Box<dyn Sender>,
    timing: Timing,
    report: UnboundedSender<Attempt>,
    counter: IntCounterVec,
    queue: VecDeque<Arc<Notification>>,
    /// In a row.
    failures: u32,
}

impl Courier {
    async fn run(mut self, mut inbox: UnboundedReceiver<Arc<Notification>>) {
        let mut repeat_at = Instant::now();
        while !inbox.is_closed() {
            if self.queue.is_empty() {
                self.queue.extend(timeout_at(repeat_at, inbox.recv()).await.ok().flatten());
            }
            self.queue.extend(std::iter::from_fn(|| inbox.try_recv().ok()));
            for oldest in self.queue.drain(..self.queue.len().saturating_sub(MAX_QUEUED)).collect::<Vec<_>>() {
                self.settle(&oldest, Outcome::Dropped, Some(format!("more than {MAX_QUEUED} were waiting")));
            }
            if let Some(notification) = self.queue.pop_front() {
                let pause = self.attempt(notification).await;
                sleep_until(Instant::now() + pause).await;
            }
            if repeat_at <= Instant::now() {
                if let Err(failure) = self.sender.repeat().await {
                    tracing::warn!("receiver {}: cannot repeat its alerts: {}", self.name, failure.message);
                }
                repeat_at = Instant::now() + self.timing.repeat_every;
            }
        }
    }

    /// Gives the time to wait before the next.
    async fn attempt(&mut self, notification: Arc<Notification>) -> Duration {
        let Err(Failure { message, is_final, retry_after }) = self.sender.send(&notification).await else {
            self.failures = 0;
            self.settle(&notification, Outcome::Sent, None);
            return self.sender.pace();
        };
        if is_final {
            self.settle(&notification, Outcome::Failed, Some(message));
            return self.sender.pace();
        }
        if time::has_passed(GIVE_UP_AFTER, notification.at, time::now()) {
            self.settle(&notification, Outcome::Dropped, Some(message));
        } else {
            self.settle(&notification, Outcome::Retried, Some(message));
            // Its contract goes to the back as a whole, so that one message which a service chokes on holds up no other.
            let contract = notification.to.contract.clone();
            self.queue.push_front(notification);
            self.queue.make_contiguous().sort_by_key(|queued| queued.to.contract == contract);
        }
        let backoff = self.timing.first_backoff.saturating_mul(1 << self.failures.min(16)).min(MAX_BACKOFF);
        self.failures = self.failures.saturating_add(1);
        let backoff = backoff.mul_f64(0.75 + fastrand::f64() / 4.0);
        backoff.max(self.sender.pace()).max(retry_after.unwrap_or_default().min(MAX_RETRY_AFTER))
    }

    fn settle(&self, notification: &Notification, result: Outcome, error: Option<String>) {
        self.counter.with_label_values(&[self.name.as_str(), result.name()]).inc();
        match &error {
            Some(error) if result != Outcome::Retried => {
                tracing::error!("receiver {}: gave up on {}: {error}", self.name, notification.title());
            }
            Some(error) if self.failures.is_multiple_of(20) => {
                tracing::warn!("receiver {}: {error}; retrying", self.name)
            }
            _ => {}
        }
        let attempt = Attempt { notification: notification.id, at: time::now(), result, error };
        // With nobody left to hear, the process is stopping.
        self.report.send(attempt).ok();
    }
}
