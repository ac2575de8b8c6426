//! The time up to which a partition is known to have been read. It reads no clock: times are given to it.

use std::collections::VecDeque;

use stipule_decode::Micros;

use crate::outlier::{FAR_AHEAD, LOOKAHEAD, is_outlier};

/// Marks that are kept for a reader that trails. Past this, every other one is dropped.
const MARKS: usize = 256;

#[derive(Debug, Default)]
pub(super) struct Frontier {
    time: Option<Micros>,
    /// End offsets that the reader has yet to pass, each with the time at which the broker was asked for it.
    marks: VecDeque<(i64, Micros)>,
    /// A timestamp that is far ahead, and those after it, until there are enough to tell whether it is an outlier.
    suspects: Vec<Micros>,
}

/// When a message counts as having arrived: at its timestamp, held between the frontier and the clock.
pub(super) fn arrival(timestamp: Option<Micros>, frontier: Option<Micros>, now: Micros) -> Micros {
    timestamp.map_or(now, |time| time.min(now)).max(frontier.unwrap_or(Micros::MIN))
}

impl Frontier {
    pub fn time(&self) -> Option<Micros> {
        self.time
    }

    /// Whether the broker has reported messages that are not yet read.
    pub fn has_backlog(&self) -> bool {
        !self.marks.is_empty()
    }

    pub fn raise(&mut self, time: Option<Micros>) {
        self.time = self.time.max(time);
    }

    /// The broker, asked at `time`, said that the partition ends at `end_offset`.
    pub fn mark(&mut self, end_offset: i64, time: Micros) {
        while self.marks.back().is_some_and(|&(end, _)| end >= end_offset) {
            self.marks.pop_back();
        }
        if self.marks.len() == MARKS {
            self.marks = self.marks.iter().copied().step_by(2).collect();
        }
        self.marks.push_back((end_offset, time));
    }

    /// The offsets of the marks mean nothing any more, because the log was cut or replaced.
    pub fn forget_marks(&mut self) {
        self.marks.clear();
    }

    /// Everything below `next_offset` has been read.
    pub fn reach(&mut self, next_offset: i64) {
        while let Some(&(end_offset, time)) = self.marks.front()
            && end_offset <= next_offset
        {
            self.raise(Some(time));
            self.marks.pop_front();
            self.suspects.clear();
        }
    }

    /// The next message has this timestamp. Only a backlog follows it, and never past the time at which the broker
    /// already had that message.
    pub fn follow(&mut self, timestamp: Micros) {
        let Some(&(_, ceiling)) = self.marks.front() else { return };
        if self.suspects.is_empty() && self.is_near(timestamp) {
            return self.raise(Some(timestamp.min(ceiling)));
        }
        self.suspects.push(timestamp);
        while let Some((&first, following)) = self.suspects.split_first()
            && (self.is_near(first) || following.len() >= LOOKAHEAD)
        {
            if !is_outlier(first, self.time, following) {
                self.raise(Some(first.min(ceiling)));
            }
            self.suspects.remove(0);
        }
    }

    fn is_near(&self, timestamp: Micros) -> bool {
        self.time.is_some_and(|time| timestamp.saturating_sub(time) <= FAR_AHEAD)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MINUTE: Micros = 60_000_000;

    /// The frontier, in minutes, after a backlog whose end was reported at minute 10,000 has begun with these.
    fn after(start: Option<i64>, minutes: &[i64]) -> Option<i64> {
        let mut frontier = Frontier::default();
        frontier.raise(start.map(|minute| minute * MINUTE));
        frontier.mark(1_000, 10_000 * MINUTE);
        minutes.iter().for_each(|minute| frontier.follow(minute * MINUTE));
        frontier.time().map(|time| time / MINUTE)
    }

    #[test]
    fn a_backlog_follows_timestamps_except_outliers() {
        assert_eq!(after(Some(0), &[1, 5, 3]), Some(5));
        assert_eq!(after(Some(0), &[1, 9_000, 2, 3, 4, 5, 6, 7, 8]), Some(8), "an outlier");
        assert_eq!(after(None, &[9_000, 1, 2, 3, 4, 5, 6, 7, 8]), Some(8), "an outlier comes first");
        assert_eq!(after(Some(0), &[1, 500, 501]), Some(1), "too early to tell");
        assert_eq!(after(Some(0), &[1, 500, 501, 502, 503, 504, 505, 506, 507]), Some(507), "a real gap");
        assert_eq!(after(Some(9_990), &[10_030]), Some(10_000), "never past the broker's word");
        assert_eq!(after(None, &[]), None);
    }

    #[test]
    fn it_moves_to_the_time_of_each_end_offset_that_is_passed() {
        let mut frontier = Frontier::default();
        frontier.mark(10, 100);
        frontier.mark(20, 200);
        frontier.mark(20, 300);
        let times = [9, 10, 19, 25].map(|offset| {
            frontier.reach(offset);
            frontier.time()
        });
        assert_eq!(times, [None, Some(100), Some(100), Some(300)]);
        assert!(!frontier.has_backlog());
    }

    #[test]
    fn live_timestamps_and_a_clock_set_back_do_not_move_it() {
        let mut frontier = Frontier::default();
        frontier.mark(0, 100);
        frontier.reach(0);
        frontier.follow(150);
        frontier.mark(1, 50);
        frontier.reach(1);
        assert_eq!(frontier.time(), Some(100));
    }

    #[test]
    fn a_reader_that_trails_keeps_few_marks_and_is_never_overrated() {
        let mut frontier = Frontier::default();
        (1..=100_000).for_each(|step| frontier.mark(step, step));
        assert!(frontier.marks.len() <= MARKS);
        frontier.reach(99_950);
        assert!(frontier.time().is_some_and(|time| time <= 99_950));
        frontier.reach(100_000);
        assert_eq!(frontier.time(), Some(100_000));
    }

    #[test]
    fn arrival_lies_between_the_frontier_and_the_clock() {
        let arrivals = [Some(5), Some(15), Some(25), None].map(|timestamp| arrival(timestamp, Some(10), 20));
        assert_eq!(arrivals, [10, 15, 20, 20]);
        assert_eq!(arrival(Some(5), None, 20), 5);
        assert_eq!(arrival(Some(5), Some(30), 20), 30, "a clock that was set back");
    }
}
