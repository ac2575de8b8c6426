//! What waits for one receiver, and which of it may be sent next. It has no clock and does no I/O.
//!
//! A contract has at most one request in flight, so its notifications arrive in order. Different contracts go side by
//! side, and those with a page go first.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use stipule_monitor::alerts::Notification;
use stipule_rules::Severity;
use tokio::time::Instant;

pub const MAX_QUEUED: usize = 5_000;
const MAX_BACKOFF: Duration = Duration::from_secs(30);
const MAX_RETRY_AFTER: Duration = Duration::from_mins(10);

pub struct Queue {
    /// The least time between two requests.
    pace: Duration,
    max_in_flight: usize,
    first_backoff: Duration,
    /// By contract. None is both empty and idle.
    lanes: BTreeMap<String, ContractQueue>,
    /// No request starts before this.
    paused_until: Option<Instant>,
    last_started: Option<u64>,
}

#[derive(Default)]
struct ContractQueue {
    /// Oldest first. One that is in flight stays here until it is settled.
    waiting: VecDeque<Arc<Notification>>,
    in_flight: Option<u64>,
    /// In a row.
    failures: u32,
    retry_at: Option<Instant>,
}

/// A request that has been started.
pub struct Ticket {
    contract: String,
    pub id: u64,
}

impl ContractQueue {
    /// A page lends its urgency to what is ahead of it.
    fn has_page(&self) -> bool {
        self.waiting.iter().any(|notification| notification.is_page())
    }

    fn remove(&mut self, id: u64) -> Option<Arc<Notification>> {
        let place = self.waiting.iter().position(|notification| notification.id == id)?;
        self.waiting.remove(place)
    }
}

impl Queue {
    pub fn new(pace: Duration, max_in_flight: usize, first_backoff: Duration) -> Self {
        Self { pace, max_in_flight, first_backoff, lanes: BTreeMap::new(), paused_until: None, last_started: None }
    }

    /// If the queue is full, gives the one that is dropped: the oldest that is not critical, or else the oldest.
    pub fn push(&mut self, notification: Arc<Notification>) -> Option<Arc<Notification>> {
        self.lanes.entry(notification.to.contract.clone()).or_default().waiting.push_back(notification);
        if self.lanes.values().map(|lane| lane.waiting.len()).sum::<usize>() <= MAX_QUEUED {
            return None;
        }
        let idle =
            self.lanes.values().flat_map(|lane| lane.waiting.iter().filter(|queued| lane.in_flight != Some(queued.id)));
        let least = Arc::clone(idle.min_by_key(|queued| (queued.severity == Severity::Critical, queued.id))?);
        let dropped = self.lanes.get_mut(&least.to.contract)?.remove(least.id);
        self.remove_empty_lanes();
        dropped
    }

    /// Replaces each notification with the one of its id, and forgets those that have none.
    pub fn replace(&mut self, current: &BTreeMap<u64, Arc<Notification>>) {
        for lane in self.lanes.values_mut() {
            lane.waiting = lane.waiting.iter().filter_map(|queued| current.get(&queued.id).cloned()).collect();
        }
        self.remove_empty_lanes();
    }

    /// The notification to send now, if there is one. It counts as in flight from here on.
    pub fn start(&mut self, now: Instant) -> Option<(Ticket, Arc<Notification>)> {
        if self.paused_until > Some(now) {
            return None;
        }
        let ready = self.startable().filter(|lane| lane.retry_at <= Some(now));
        let next = ready.min_by_key(|lane| (!lane.has_page(), lane.failures, lane.waiting.front().map(|it| it.id)))?;
        let notification = Arc::clone(next.waiting.front()?);
        let ticket = Ticket { contract: notification.to.contract.clone(), id: notification.id };
        self.lanes.get_mut(&ticket.contract)?.in_flight = Some(ticket.id);
        self.last_started = Some(ticket.id);
        self.pause(now, self.pace);
        Some((ticket, notification))
    }

    /// When waiting alone will let [`Self::start`] give something.
    pub fn next_start(&self, now: Instant) -> Option<Instant> {
        let earliest = self.startable().map(|lane| lane.retry_at.unwrap_or(now)).min()?;
        Some(earliest.max(self.paused_until.unwrap_or(now)))
    }

    /// Ends a request for good. Gives its notification, unless [`Self::replace`] has forgotten that.
    pub fn settle(&mut self, ticket: &Ticket, now: Instant) -> Option<Arc<Notification>> {
        let lane = self.land(ticket, now)?;
        lane.failures = 0;
        lane.retry_at = None;
        let settled = lane.remove(ticket.id);
        self.remove_empty_lanes();
        settled
    }

    /// Ends a request that is to be made again. Only its own contract backs off, so that a message which the service
    /// chokes on holds up no other.
    pub fn retry(&mut self, ticket: &Ticket, now: Instant) {
        let first_backoff = self.first_backoff;
        let Some(lane) = self.land(ticket, now) else { return };
        let backoff = first_backoff.saturating_mul(1 << lane.failures.min(16)).min(MAX_BACKOFF);
        lane.retry_at = Some(now + backoff.mul_f64(0.75 + fastrand::f64() / 4.0));
        lane.failures = lane.failures.saturating_add(1);
        self.remove_empty_lanes();
    }

    /// Starts nothing for a time, as the service has asked.
    pub fn pause(&mut self, now: Instant, length: Duration) {
        self.paused_until = self.paused_until.max(Some(now + length.min(MAX_RETRY_AFTER)));
    }

    fn land(&mut self, ticket: &Ticket, now: Instant) -> Option<&mut ContractQueue> {
        // The service may have seen the newest request only just now, and counts its pace from there.
        if self.last_started == Some(ticket.id) {
            self.pause(now, self.pace);
        }
        let lane = self.lanes.get_mut(&ticket.contract)?;
        lane.in_flight = None;
        Some(lane)
    }

    /// The lanes that there is a free place for. A quarter of the places is kept for pages.
    fn startable(&self) -> impl Iterator<Item = &ContractQueue> {
        let in_flight = self.lanes.values().filter(|lane| lane.in_flight.is_some()).count();
        let has_place = in_flight < self.max_in_flight;
        let has_place_for_any = in_flight < self.max_in_flight - self.max_in_flight / 4;
        let idle = self.lanes.values().filter(|lane| lane.in_flight.is_none());
        idle.filter(move |lane| has_place_for_any || (has_place && lane.has_page()))
    }

    fn remove_empty_lanes(&mut self) {
        self.lanes.retain(|_, lane| !lane.waiting.is_empty() || lane.in_flight.is_some());
    }
}

#[cfg(test)]
mod tests {
    use stipule_rules::Contract;
    use stipule_rules::Severity::{Critical, Warning};

    use super::*;
    use stipule_monitor::alerts::Address;
    use stipule_monitor::alerts::NotificationKind;

    const SECOND: Duration = Duration::from_secs(1);

    fn firing(id: u64, name: &str, severity: Severity) -> Arc<Notification> {
        let mut contract = Contract::default();
        contract.name = name.to_owned();
        let bare =
            Notification::new(0, NotificationKind::Firing, "default", Address::new(&contract, None, None), "id.type");
        Arc::new(Notification { id, severity, ..bare })
    }

    /// They are numbered from 0.
    fn queue_of(pace: Duration, max_in_flight: usize, waiting: &[(&str, Severity)]) -> Queue {
        let mut queue = Queue::new(pace, max_in_flight, SECOND);
        for (id, (contract, severity)) in (0..).zip(waiting) {
            assert!(queue.push(firing(id, contract, *severity)).is_none());
        }
        queue
    }

    fn start_all(queue: &mut Queue, now: Instant) -> Vec<Ticket> {
        std::iter::from_fn(|| queue.start(now)).map(|(ticket, _)| ticket).collect()
    }

    fn ids(tickets: &[Ticket]) -> Vec<u64> {
        tickets.iter().map(|ticket| ticket.id).collect()
    }

    #[test]
    fn pages_go_first_but_never_overtake_within_their_contract() {
        let mut queue =
            queue_of(Duration::ZERO, 32, &[("a", Warning), ("b", Warning), ("c", Critical), ("b", Critical)]);
        let now = Instant::now();
        let started = start_all(&mut queue, now);
        assert_eq!(ids(&started), [1, 2, 0]);
        assert_eq!(queue.next_start(now), None);
        queue.settle(&started[0], now);
        assert_eq!(ids(&start_all(&mut queue, now)), [3]);
    }

    #[test]
    fn lesser_notifications_leave_a_place_for_a_page() {
        let mut queue = queue_of(Duration::ZERO, 4, &["a", "b", "c", "d"].map(|contract| (contract, Warning)));
        let now = Instant::now();
        assert_eq!(ids(&start_all(&mut queue, now)), [0, 1, 2]);
        queue.push(firing(4, "e", Critical));
        queue.push(firing(5, "f", Critical));
        assert_eq!(ids(&start_all(&mut queue, now)), [4]);
        assert_eq!(queue.next_start(now), None);
    }

    #[test]
    fn the_pace_and_retry_after_hold_for_all_contracts_and_wait_for_no_answer() {
        let mut queue = queue_of(SECOND, 32, &["a", "b", "c"].map(|contract| (contract, Critical)));
        let zero = Instant::now();
        let first = start_all(&mut queue, zero);
        assert_eq!(ids(&first), [0]);
        assert_eq!(queue.next_start(zero), Some(zero + SECOND));
        assert_eq!(ids(&start_all(&mut queue, zero + SECOND)), [1]);

        queue.retry(&first[0], zero + SECOND);
        queue.pause(zero + SECOND, 60 * SECOND);
        assert!(queue.start(zero + 60 * SECOND).is_none());
        assert_eq!(ids(&start_all(&mut queue, zero + 61 * SECOND)), [2]);
        assert_eq!(ids(&start_all(&mut queue, zero + 62 * SECOND)), [0]);
    }

    #[test]
    fn a_full_queue_drops_a_warning_before_a_page_and_nothing_that_is_in_flight() {
        let mut waiting = vec![("a", Warning)];
        waiting.resize(MAX_QUEUED - 1, ("a", Critical));
        waiting.push(("a", Warning));
        let mut queue = queue_of(Duration::ZERO, 32, &waiting);
        assert_eq!(ids(&start_all(&mut queue, Instant::now())), [0]);
        let dropped = [5_000, 5_001].map(|id| queue.push(firing(id, "b", Critical)).unwrap().id);
        assert_eq!(dropped, [4_999, 1]);
    }
}
