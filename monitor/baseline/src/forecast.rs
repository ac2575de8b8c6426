//! What usually comes in the slots of a silence, by the comparable days.

use crate::calendar::Calendar;
use crate::history::{EarlierDay, History, LIKE_DAYS, SAME_WEEKDAYS};
use crate::reading::Basis;
use crate::settings::{DAY, HOUR, PER_HOUR, SLOT, Settings};

/// A slot counts for no more messages than this, so that the size of a burst does not matter.
const MOST_PER_SLOT: f32 = 20.0;
/// A day may start or end this many slots earlier or later than usual.
const SLACK: i64 = PER_HOUR;

/// The running totals of a forecast, which serve the next one too, since they depend only on earlier days.
#[derive(Clone, Debug, Default)]
pub struct RunningTotals {
    first: i64,
    totals: Vec<RunningTotal>,
}

/// What usually comes from the start of a [`Forecast`] to the start of one slot.
#[derive(Clone, Copy, Debug, Default)]
struct RunningTotal {
    /// By the like days, and by the same weekdays.
    messages: [f32; 2],
    /// The slots with messages on each of those days.
    busy_like: [u16; LIKE_DAYS],
    busy_weekday: [u16; SAME_WEEKDAYS],
    /// The slots that have not been seen on the same weekday, and those that have not on a like day either.
    new_weekday: u16,
    unseen: u16,
}

/// What usually comes in the slots of a silence, worked out as far as it is asked for.
pub struct Forecast<'a> {
    history: &'a History,
    calendar: Calendar,
    is_flat: Option<bool>,
    first: i64,
    totals: &'a mut Vec<RunningTotal>,
}

impl<'a> Forecast<'a> {
    pub fn new(history: &'a History, settings: &Settings, since: i64, known: &'a mut RunningTotals) -> Self {
        let first = since.div_euclid(HOUR) * PER_HOUR - SLACK;
        if !(0..known.totals.len() as i64).contains(&(first - known.first)) {
            *known = RunningTotals { first, totals: vec![RunningTotal::default()] };
        }
        let calendar = Calendar::around(settings.zone, since);
        Self { history, calendar, is_flat: None, first: known.first, totals: &mut known.totals }
    }

    /// Whether every slot between two times has been seen on some comparable day.
    pub fn has_seen(&mut self, since: i64, until: i64) -> bool {
        self.total(until.div_euclid(SLOT) + 1).unseen == self.total(since.div_euclid(SLOT)).unseen
    }

    /// Gives the mean of some days in one slot of their hour, and counts those with messages. Too few days are repeated.
    fn add_days(days: &[(&[f32], bool)], slot: usize, busy: &mut [u16]) -> f32 {
        // A silence that was called normal is normal on any day.
        let is_excused = days.iter().any(|(counts, is_accepted)| *is_accepted && counts[slot] == 0.0);
        for (busy, (counts, _)) in busy.iter_mut().zip(days.iter().cycle()) {
            *busy += u16::from(counts[slot] > 0.0 && !is_excused);
        }
        let known = days.iter().map(|(counts, _)| counts[slot]).filter(|count| !count.is_nan());
        known.map(|count| count.min(MOST_PER_SLOT)).sum::<f32>() / days.len().max(1) as f32
    }

    fn add_hour(&mut self) {
        let mut total = self.totals[self.totals.len() - 1];
        let index = self.first + self.totals.len() as i64 - 1;
        let is_flat = || *self.is_flat.get_or_insert_with(|| self.history.is_flat());
        let days = self.history.comparable_days(&self.calendar, index, &(0..PER_HOUR), is_flat);
        let hour = |day: &EarlierDay| Some((self.history.get(day.index..day.index + PER_HOUR)?, day.is_accepted));
        let [like, weekdays] =
            [&days.like, &days.same_weekday].map(|days| Vec::from_iter(days.iter().filter_map(hour)));
        let like = if like.is_empty() { &weekdays } else { &like };
        for slot in 0..PER_HOUR as usize {
            total.messages[0] += Self::add_days(like, slot, &mut total.busy_like);
            total.messages[1] +=
                Self::add_days(if weekdays.is_empty() { like } else { &weekdays }, slot, &mut total.busy_weekday);
            total.new_weekday += u16::from(weekdays.is_empty());
            total.unseen += u16::from(like.is_empty());
            self.totals.push(total);
        }
    }

    fn total(&mut self, slot: i64) -> &RunningTotal {
        while self.first + self.totals.len() as i64 <= slot {
            self.add_hour();
        }
        &self.totals[(slot - self.first) as usize]
    }

    /// By how much the end of a silence may be late. The longer it is, the less exactly that is at the same time each day.
    pub fn leeway(since: i64, until: i64) -> i64 {
        ((until - since - HOUR) * 3 / 20).clamp(0, 3 * HOUR)
    }

    /// The part of a silence that counts, without the last `leeway` of it.
    pub fn core(&self, since: i64, until: i64, leeway: i64) -> [i64; 2] {
        let beyond_hour = (until - since - HOUR).max(0);
        let lost_hour =
            if self.calendar.changes_within(since - HOUR..until + HOUR) { beyond_hour.min(HOUR) } else { 0 };
        let start = since + (beyond_hour * 3 / 10).min(6 * HOUR);
        [start, start.max(until - leeway - lost_hour)]
    }

    /// The messages that usually come between two times, by the group of days that has fewer.
    fn messages(&mut self, [from, to]: [i64; 2]) -> f32 {
        let mut up_to = |at: i64| {
            let [before, after] = [0, 1].map(|next| self.total(at.div_euclid(SLOT) + next).messages);
            let part = at.rem_euclid(SLOT) as f32 / SLOT as f32;
            [0, 1].map(|group| before[group] + part * (after[group] - before[group]))
        };
        let [from, to] = [up_to(from), up_to(to)];
        (to[0] - from[0]).min(to[1] - from[1])
    }

    /// How many of the like days, and of the same weekdays, had no message in the whole slots between two times.
    fn idle_days(&mut self, [from, to]: [i64; 2], shift: i64) -> [usize; 2] {
        let start = *self.total(from.div_euclid(SLOT) + 1 + shift);
        let end = *self.total(to.div_euclid(SLOT) + shift);
        let idle = |from: &[u16], to: &[u16]| from.iter().zip(to).filter(|(from, to)| from >= to).count();
        [idle(&start.busy_like, &end.busy_like), idle(&start.busy_weekday, &end.busy_weekday)]
    }

    /// Whether all comparable days but one had messages then, and would have had if they had run an hour early or late.
    pub fn is_always_busy(&mut self, core: [i64; 2]) -> bool {
        [0, -SLACK, SLACK].into_iter().all(|shift| self.idle_days(core, shift).iter().all(|idle| *idle <= 1))
    }

    /// How far apart the comparable days had their first messages in a time in which they all had some.
    pub fn jitter(&mut self, [from, to]: [i64; 2]) -> i64 {
        let is_mixed = |end: &i64| {
            let idle = self.idle_days([from, *end], 0);
            idle != [LIKE_DAYS, SAME_WEEKDAYS] && idle.iter().any(|idle| *idle > 1)
        };
        (from..to).step_by(SLOT as usize).filter(is_mixed).count() as i64 * SLOT
    }

    /// How many messages a silence has missed. Where the hour before or after has far fewer, it may only be the edge of
    /// the usual hours or of a batch that has moved, and those count.
    pub fn missed(&mut self, core: [i64; 2]) -> f32 {
        let [own, earlier, later] = [0, -HOUR, HOUR].map(|shift| self.messages(core.map(|end| end + shift)));
        own.min(2.0 * earlier.min(later))
    }

    pub fn basis(&mut self, since: i64, until: i64) -> Basis {
        let start = *self.total(since.div_euclid(SLOT));
        let end = *self.total(until.div_euclid(SLOT) + 1);
        match self.history.basis(&Default::default()) {
            too_few @ Basis::TooFewDays(_) => too_few,
            _ if !self.has_seen(since, until) => Basis::NoLikeDay,
            _ if end.new_weekday > start.new_weekday => Basis::OtherDays,
            _ => Basis::SameWeekday,
        }
    }
}

impl Drop for Forecast<'_> {
    /// A long forecast is rarely made, and would take much memory.
    fn drop(&mut self) {
        if self.totals.len() as i64 > DAY / SLOT {
            *self.totals = Vec::new();
        }
    }
}
