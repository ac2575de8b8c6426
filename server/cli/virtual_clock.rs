//! Drives a monitor through the past on a virtual clock, which stops only where something can have changed.

use std::ops::RangeInclusive;
use std::sync::Arc;

use stipule_decode::Micros;
use stipule_engine::Step;
use stipule_monitor::Monitor;
use stipule_monitor::alerts::Notification;
use stipule_monitor::snapshot::StatusSnapshot;
use stipule_monitor::status::Status;
use stipule_monitor::time::{self, SECOND};

/// The clock stops at each arrival, but in dense traffic only this often: while something fails, and while nothing does.
const STEP_WHILE_FAILING: Micros = 10 * SECOND;
const STEP_WHILE_WELL: Micros = 60 * SECOND;

pub struct VirtualClock<'a> {
    pub monitor: &'a mut Monitor,
    /// The first stop, the last that had messages, and the last.
    from: Option<Micros>,
    last_arrival: Micros,
    now: Micros,
    notifications: Vec<Notification>,
}

pub struct Replayed {
    pub from: Micros,
    pub status_snapshot: Arc<StatusSnapshot>,
    pub notifications: Vec<Notification>,
}

impl<'a> VirtualClock<'a> {
    pub fn new(monitor: &'a mut Monitor) -> Self {
        Self { monitor, from: None, last_arrival: 0, now: 0, notifications: Vec::new() }
    }

    /// Takes what arrived up to `now`. Gives the times between which the clock is to stop next.
    pub fn stop(&mut self, now: Micros, step: Step) -> RangeInclusive<Micros> {
        if self.from.is_none() {
            self.from = Some(now);
            self.monitor.start(now);
        }
        if !step.batches.is_empty() {
            self.last_arrival = now;
        }
        self.now = now;
        self.monitor.take(step, now);
        self.monitor.advance(now);
        self.monitor.settle();
        self.notifications.extend(self.monitor.alert(now, false));
        if self.monitor.feeds_tables() {
            self.monitor.status_snapshot(now);
        }
        self.next_stop()
    }

    fn next_stop(&self) -> RangeInclusive<Micros> {
        let now = self.now;
        let alerts = self.monitor.alerts().lock();
        let objectives = self.monitor.statuses().iter().flat_map(|of| &of.objectives);
        let is_failing = objectives.clone().any(|slo_status| slo_status.status == Status::Breached);
        let shortest_window = objectives.filter_map(|slo_status| slo_status.objective.window).min();
        // A short replay can afford to stop at every second that has a message.
        let step = (now.saturating_sub(self.from.unwrap_or(now)) / 1_000)
            .min(if is_failing { STEP_WHILE_FAILING } else { STEP_WHILE_WELL })
            .min(shortest_window.map_or(Micros::MAX, |window| time::micros(window) / 4))
            .max(SECOND);
        // The longer nothing has arrived, the longer the windows that can still hold anything.
        let idle = step.max(now.saturating_sub(self.last_arrival) / 120);
        let due = self.monitor.deadlines().map(|due| due.saturating_add(SECOND)).chain(alerts.next_due());
        let latest = due.filter(|due| *due > now).fold(now.saturating_add(idle), Micros::min);
        now.saturating_add(step).min(latest)..=latest
    }

    /// Lets the clock run on to `until`, and tells what still waits to be grouped.
    pub fn finish(mut self, until: Option<Micros>) -> Replayed {
        if let Some(until) = until.filter(|_| self.from.is_some()) {
            while self.now < until {
                self.stop(until.min(*self.next_stop().end()), Step::default());
            }
        }
        self.monitor.end(self.now);
        self.notifications.extend(self.monitor.alert(self.now, true));
        let status_snapshot = self.monitor.publish(self.now);
        Replayed { from: self.from.unwrap_or(self.now), status_snapshot, notifications: self.notifications }
    }
}
