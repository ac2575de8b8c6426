//! For how long a topic may be silent.
//!
//! A silence is measured in the messages that usually come in that time, so a night counts for nothing. It is too long
//! once comparable days all had messages in it, and it is longer than chance and the topic's own pauses explain.

use serde::{Deserialize, Serialize};

use crate::calendar::Calendar;
use crate::history::{EarlierDay, History, LIKE_DAYS, SAME_WEEKDAYS};
use crate::reading::Basis;
use crate::{DAY, HOUR, MEMORY_DAYS, SLOT, Settings};

/// A slot counts for no more messages than this, so that the size of a burst does not matter.
const MOST_PER_SLOT: f32 = 20.0;
/// Random arrivals leave out this many messages about once in a million pauses.
const CHANCE: f64 = 14.0;
/// The same for a topic that has hardly ever paused, so that nothing else bounds its pauses.
const CHANCE_WITHOUT_PAUSES: f64 = 20.0;
const FEW_PAUSES: usize = 7;
/// The limit is drawn from this many of the longest pauses, and so many are kept.
const TAIL_PAUSES: usize = 20;
const KEPT_PAUSES: usize = 60;
/// The logarithm of how much rarer than those pauses a false page is to be: one in 200 years.
const RARITY: f64 = 10.6;
/// A day may start or end this many slots earlier or later than usual.
const SLACK: i64 = HOUR / SLOT;
/// No deadline lies further ahead.
const HORIZON: i64 = 10 * DAY;

/// How a silence stands.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Quiet {
    /// When the last message came, or counting could begin again.
    pub since: i64,
    /// When it is too long. None if there is no basis, or the messages have no rhythm.
    pub due: Option<i64>,
    pub basis: Basis,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Silence {
    pub since: i64,
    /// Once it is too long: when it became so, and whether its weekdays had been seen before.
    overdue: Option<(i64, bool)>,
    /// The longest healthy pauses, longest first: when each ended, and how many messages were usual in it.
    pauses: Vec<(i64, f32)>,
    /// With the time until which it holds.
    #[serde(skip)]
    known: Option<(Quiet, i64)>,
}

/// What usually comes from the start of a [`Forecast`] to the start of one slot.
#[derive(Clone, Copy, Default)]
struct RunningTotal {
    /// By the like days, and by the same weekdays.
    messages: [f64; 2],
    /// The slots with messages on each of those days.
    busy_like: [u16; LIKE_DAYS],
    busy_weekday: [u16; SAME_WEEKDAYS],
    /// The slots that have not been seen on the same weekday, and those that have not on a like day either.
    new_weekday: u16,
    unseen: u16,
}

/// What usually comes in the slots of a silence, worked out as far as it is asked for.
struct Forecast<'a> {
    history: &'a History,
    calendar: Calendar,
    is_flat: Option<bool>,
    first: i64,
    totals: Vec<RunningTotal>,
}

impl<'a> Forecast<'a> {
    fn new(history: &'a History, settings: &Settings, since: i64) -> Self {
        let calendar = Calendar::around(settings.zone, since);
        Self {
            history,
            calendar,
            is_flat: None,
            first: since.div_euclid(SLOT) - SLACK,
            totals: vec![RunningTotal::default()],
        }
    }

    /// Gives the mean of some days, and counts those with messages. Too few days are repeated.
    fn add_days(&self, days: &[EarlierDay], busy: &mut [u16]) -> f64 {
        let count = |day: &EarlierDay| self.history.get(day.index..day.index + 1).map_or(0.0, |one| one[0]);
        // A silence that was called normal is normal on any day.
        let is_excused = days.iter().any(|day| day.is_accepted && count(day) == 0.0);
        for (busy, day) in busy.iter_mut().zip(days.iter().cycle()) {
            *busy += u16::from(count(day) > 0.0 && !is_excused);
        }
        let sum: f32 = days.iter().map(|day| count(day).min(MOST_PER_SLOT)).sum();
        f64::from(sum) / days.len().max(1) as f64
    }

    fn total(&mut self, slot: i64) -> RunningTotal {
        while self.first + self.totals.len() as i64 <= slot {
            let mut total = self.totals[self.totals.len() - 1];
            let index = self.first + self.totals.len() as i64 - 1;
            let is_flat = || *self.is_flat.get_or_insert_with(|| self.history.is_flat());
            let days = self.history.comparable_days(&self.calendar, index, &(0..1), is_flat);
            let like = if days.like.is_empty() { &days.same_weekday } else { &days.like };
            let same_weekday = if days.same_weekday.is_empty() { like } else { &days.same_weekday };
            total.messages[0] += self.add_days(like, &mut total.busy_like);
            total.messages[1] += self.add_days(same_weekday, &mut total.busy_weekday);
            total.new_weekday += u16::from(days.same_weekday.is_empty());
            total.unseen += u16::from(like.is_empty());
            self.totals.push(total);
        }
        self.totals[(slot - self.first) as usize]
    }

    /// The longer a silence, the less exactly its ends fall at the same time each day.
    fn core(since: i64, until: i64) -> [i64; 2] {
        let leeway = ((until - since - HOUR) * 15 / 100).clamp(0, 2 * HOUR);
        [since + leeway, until - leeway]
    }

    /// The messages that usually come between two times, by the group of days that has fewer.
    fn messages(&mut self, [from, to]: [i64; 2]) -> f64 {
        let mut up_to = |at: i64| {
            let [before, after] = [0, 1].map(|next| self.total(at.div_euclid(SLOT) + next).messages);
            let part = at.rem_euclid(SLOT) as f64 / SLOT as f64;
            [0, 1].map(|group| before[group] + part * (after[group] - before[group]))
        };
        let [from, to] = [up_to(from), up_to(to)];
        (to[0] - from[0]).min(to[1] - from[1])
    }

    /// Whether all comparable days but one had messages in the whole slots between two times, and would have had if
    /// the day had run an hour early or late.
    fn is_always_busy(&mut self, [from, to]: [i64; 2]) -> bool {
        let idle = |from: &[u16], to: &[u16]| from.iter().zip(to).filter(|(from, to)| from >= to).count();
        [0, -SLACK, SLACK].into_iter().all(|shift| {
            let start = self.total(from.div_euclid(SLOT) + 1 + shift);
            let end = self.total(to.div_euclid(SLOT) + shift);
            idle(&start.busy_like, &end.busy_like) <= 1 && idle(&start.busy_weekday, &end.busy_weekday) <= 1
        })
    }

    /// How long a pause was. One at the edge of the usual hours only shows that those vary.
    fn length(&mut self, since: i64, until: i64) -> f64 {
        let core = Self::core(since, until);
        let [own, earlier, later] = [0, -HOUR, HOUR].map(|shift| self.messages(core.map(|end| end + shift)));
        if earlier.min(later) < own / 4.0 { earlier.min(later) } else { own }
    }

    fn basis(&mut self, since: i64, until: i64) -> Basis {
        let start = self.total(since.div_euclid(SLOT));
        let end = self.total(until.div_euclid(SLOT) + 1);
        match self.history.basis(&Default::default()) {
            too_few @ Basis::TooFewDays(_) => too_few,
            _ if end.unseen > start.unseen => Basis::NoLikeDay,
            _ if end.new_weekday > start.new_weekday => Basis::OtherDays,
            _ => Basis::SameWeekday,
        }
    }
}

impl Silence {
    /// How many usual messages a silence must have missed.
    fn limit(&self) -> f64 {
        let tail: Vec<_> = self.pauses.iter().take(TAIL_PAUSES).map(|(_, length)| f64::from(*length)).collect();
        let (Some(longest), Some(shortest)) = (tail.first(), tail.last()) else { return CHANCE_WITHOUT_PAUSES };
        if tail.len() < FEW_PAUSES {
            return CHANCE_WITHOUT_PAUSES.max(3.0 * longest);
        }
        // Where an exponential tail with this mean, itself uncertain, reaches the rarity that is wanted.
        let count = tail.len() as f64;
        let excess: f64 = tail.iter().map(|length| length - shortest).sum();
        let extended = shortest + excess * (RARITY / count).exp_m1();
        // A topic whose pauses have never left out a message keeps a schedule, and chance has no part in it.
        extended.max(CHANCE.min(6.0 * longest))
    }

    fn forecast(&self, history: &History, settings: &Settings) -> Quiet {
        let mut forecast = Forecast::new(history, settings, self.since);
        let now = history.end() * SLOT;
        let undecided = Quiet { since: self.since, due: None, basis: forecast.basis(self.since, self.since) };
        if matches!(undecided.basis, Basis::TooFewDays(_)) || now - self.since > HORIZON {
            return undecided;
        }
        let limit = self.limit() * settings.width;
        let first = (self.since.div_euclid(SLOT) + 2) * SLOT;
        for until in (first..self.since + HORIZON).step_by(60) {
            let core = Forecast::core(self.since, until);
            if forecast.messages(core) >= limit && forecast.is_always_busy(core) {
                let basis = forecast.basis(self.since, until);
                return Quiet { since: self.since, due: Some(until), basis };
            }
        }
        undecided
    }

    /// How it stands after the last slot of the history.
    pub fn quiet(&mut self, history: &History, settings: &Settings) -> Quiet {
        if let Some((due, has_seen_weekday)) = self.overdue {
            let basis = if has_seen_weekday { Basis::SameWeekday } else { Basis::OtherDays };
            return Quiet { since: self.since, due: Some(due), basis };
        }
        let now = history.end() * SLOT;
        if let Some((quiet, _)) = self.known.filter(|(_, holds_until)| now < *holds_until) {
            return quiet;
        }
        let quiet = self.forecast(history, settings);
        let holds_until = match quiet {
            Quiet { due: Some(_), .. } => i64::MAX,
            Quiet { basis: Basis::TooFewDays(_), .. } => now + SLOT,
            _ => now + DAY / 4,
        };
        self.known = Some((quiet, holds_until));
        quiet
    }

    /// Whether the topic has hardly ever paused for a slot when messages were due.
    pub fn is_sure(&self) -> bool {
        self.limit() <= CHANCE_WITHOUT_PAUSES
    }

    pub fn is_overdue(&self) -> bool {
        self.overdue.is_some()
    }

    /// Notes that no message has come up to this time. Gives whether that is too long.
    pub fn last_until(&mut self, until: i64, history: &History, settings: &Settings) -> bool {
        let has_empty_slot = until.div_euclid(SLOT) - self.since.div_euclid(SLOT) > 1;
        if has_empty_slot
            && let Quiet { due: Some(due), basis, .. } = self.quiet(history, settings)
            && due <= until
        {
            self.overdue = Some((due, basis == Basis::SameWeekday));
        }
        self.is_overdue()
    }

    /// Learns from a healthy pause that a message has ended.
    pub fn learn_pause(&mut self, until: i64, history: &History, settings: &Settings) {
        let has_empty_slot = until.div_euclid(SLOT) - self.since.div_euclid(SLOT) > 1;
        if !has_empty_slot || until - self.since > HORIZON {
            return;
        }
        let mut forecast = Forecast::new(history, settings, self.since);
        if forecast.total(until.div_euclid(SLOT)).unseen > forecast.total(self.since.div_euclid(SLOT)).unseen {
            return;
        }
        let length = forecast.length(self.since, until) as f32;
        self.pauses.retain(|(at, _)| until - at < MEMORY_DAYS * DAY);
        self.pauses.insert(self.pauses.partition_point(|(_, other)| *other > length), (until, length));
        self.pauses.truncate(KEPT_PAUSES);
    }

    pub fn begin(&mut self, since: i64) {
        self.since = since;
        self.overdue = None;
        self.known = None;
    }
}
