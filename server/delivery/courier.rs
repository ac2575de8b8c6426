//! Makes the requests of one receiver, in the order that its [`Queue`] gives, and reports what became of them.

use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use parking_lot::Mutex;
use prometheus::IntCounterVec;
use stipule_monitor::alerts::{Alerts, Attempt, DeliveryOutcome, Notification};
use stipule_monitor::time;
use tokio::sync::Notify;
use tokio::sync::mpsc::UnboundedSender;
use tokio::time::{Instant, sleep_until};

use super::Timing;
use super::queue::{MAX_QUEUED, Queue, Ticket};
use crate::clients::receivers::{Failure, Sender};
use crate::clock;

const GIVE_UP_AFTER: Duration = Duration::from_hours(24);
/// How often the log tells of retries to one receiver.
const WARN_EVERY: Duration = Duration::from_mins(5);

pub struct Courier {
    receiver: String,
    repeat_every: Duration,
    report: UnboundedSender<Attempt>,
    counter: IntCounterVec,
    /// A request is made from a notification while this is held, so none is made from one that has been replaced.
    state: Mutex<CourierState>,
    changed: Notify,
}

struct CourierState {
    sender: Box<dyn Sender>,
    queue: Queue,
    repeat_at: Instant,
    warn_at: Instant,
}

impl Courier {
    pub fn new(
        receiver: String,
        sender: Box<dyn Sender>,
        timing: Timing,
        report: UnboundedSender<Attempt>,
        counter: IntCounterVec,
    ) -> Self {
        let queue = Queue::new(sender.pace(), sender.max_in_flight(), timing.first_backoff);
        let state = Mutex::new(CourierState { sender, queue, repeat_at: Instant::now(), warn_at: Instant::now() });
        Self { receiver, repeat_every: timing.repeat_every, report, counter, state, changed: Notify::new() }
    }

    pub fn push(&self, notification: Arc<Notification>) {
        let dropped = self.state.lock().queue.push(notification);
        if let Some(dropped) = dropped {
            self.give_up(&dropped, DeliveryOutcome::Dropped, format!("more than {MAX_QUEUED} were waiting"));
        }
        self.changed.notify_one();
    }

    /// Takes what is queued and what is repeated anew from `alerts`.
    pub fn refresh(&self, alerts: &Alerts) {
        let firing = alerts.firing_at(&self.receiver);
        let mut state = self.state.lock();
        state.queue.replace(alerts.state().unsent());
        state.sender.recall(&firing);
        state.repeat_at = Instant::now();
        self.changed.notify_one();
    }

    /// Ends only by being aborted.
    pub async fn run(self: Arc<Self>) {
        let mut requests = FuturesUnordered::new();
        loop {
            let wake_at = {
                let mut state = self.state.lock();
                let now = Instant::now();
                while let Some((ticket, notification)) = state.queue.start(now) {
                    let request = state.sender.send(&notification);
                    let made_at = notification.at;
                    requests.push(async move { (ticket, made_at, request.await) });
                }
                if state.repeat_at <= now {
                    state.sender.repeat();
                    state.repeat_at = now + self.repeat_every;
                }
                state.queue.next_start(now).map_or(state.repeat_at, |at| at.min(state.repeat_at))
            };
            tokio::select! {
                Some((ticket, made_at, result)) = requests.next() => {
                    let is_stale = time::has_passed(GIVE_UP_AFTER, made_at, clock::now());
                    self.finish(&ticket, result, is_stale);
                }
                () = self.changed.notified() => {}
                () = sleep_until(wake_at) => {}
            }
        }
    }

    fn finish(&self, ticket: &Ticket, result: Result<(), Failure>, is_stale: bool) {
        let mut state = self.state.lock();
        let now = Instant::now();
        let Err(failure) = result else {
            state.queue.settle(ticket, now);
            self.record(ticket.id, DeliveryOutcome::Sent, None);
            return;
        };
        if let Some(length) = failure.retry_after.filter(|_| !failure.is_final) {
            state.queue.pause(now, length);
        }
        if failure.is_final || is_stale {
            let outcome = if failure.is_final { DeliveryOutcome::Failed } else { DeliveryOutcome::Dropped };
            if let Some(notification) = state.queue.settle(ticket, now) {
                self.give_up(&notification, outcome, failure.message);
            }
            return;
        }
        state.queue.retry(ticket, now);
        if state.warn_at <= now {
            tracing::warn!("receiver {}: {}; retrying", self.receiver, failure.message);
            state.warn_at = now + WARN_EVERY;
        }
        self.record(ticket.id, DeliveryOutcome::Retried, Some(failure.message));
    }

    fn give_up(&self, notification: &Notification, result: DeliveryOutcome, error: String) {
        tracing::error!("receiver {}: gave up on {}: {error}", self.receiver, notification.title());
        self.record(notification.id, result, Some(error));
    }

    fn record(&self, notification: u64, result: DeliveryOutcome, error: Option<String>) {
        self.counter.with_label_values(&[self.receiver.as_str(), result.name()]).inc();
        // With nobody left to hear, the process is stopping.
        self.report.send(Attempt { notification, at: clock::now(), result, error }).ok();
    }
}
