//! The past values of a series, and which of them a time may be compared with.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::calendar::Calendar;
use crate::reading::Basis;
use crate::settings::{DAY, HOUR, LEAST_DAYS, MEMORY_DAYS};

/// How many days of the same kind a time is compared with, and how many of the same weekday.
pub const LIKE_DAYS: usize = 10;
pub const SAME_WEEKDAYS: usize = 5;
/// What has been a surprise on this many comparable days in a row is a habit.
const HABIT_DAYS: usize = 3;
/// A time is steadily busy if half of its periods have a value, and those are at least this many.
const STEADY_SLOTS: usize = 6;

/// One value for each period. A period is known by its index: its start divided by its length.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct History {
    pub period: i64,
    first: i64,
    /// NaN where nothing is known.
    #[serde(with = "unknown_as_null")]
    values: Vec<f32>,
    /// The periods of surprises, and those that someone has called normal.
    surprises: Vec<Range<i64>>,
    accepted: Vec<Range<i64>>,
}

/// The index of the same local time on an earlier day.
#[derive(Clone, Copy)]
pub struct EarlierDay {
    pub index: i64,
    pub is_accepted: bool,
    /// The place of the surprise that it is part of.
    surprise: Option<usize>,
}

/// Newest first.
#[derive(Default)]
pub struct ComparableDays {
    pub like: Vec<EarlierDay>,
    pub same_weekday: Vec<EarlierDay>,
    /// The same day of the last month, if that was a surprise.
    pub odd_last_month: Option<EarlierDay>,
}

fn overlap(a: &Range<i64>, b: &Range<i64>) -> bool {
    a.start < b.end && b.start < a.end
}

/// Leaves out the days of surprises, unless those have become a habit.
fn keep_usual(days: &mut Vec<EarlierDay>, most: usize) {
    let is_habit = days.windows(HABIT_DAYS).any(|run| {
        run.iter().all(|day| day.surprise.is_some()) && run.windows(2).all(|pair| pair[0].surprise != pair[1].surprise)
    });
    days.retain(|day| is_habit || day.surprise.is_none());
    days.truncate(most);
}

impl History {
    pub fn new(period: i64) -> Self {
        Self { period, first: 0, values: Vec::new(), surprises: Vec::new(), accepted: Vec::new() }
    }

    pub fn is_empty(&self) -> bool {
        self.values.is_empty()
    }

    /// In seconds.
    pub fn start(&self) -> i64 {
        self.first * self.period
    }

    /// The index after the last.
    pub fn end(&self) -> i64 {
        self.first + self.values.len() as i64
    }

    pub fn days(&self) -> i64 {
        self.values.len() as i64 * self.period / DAY
    }

    /// Whether its values add up to less than this, and lie on fewer days than a basis needs.
    pub fn has_little(&self, sum: f32) -> bool {
        let days = self.values.chunks((DAY / self.period) as usize);
        let busy_days = days.filter(|day| day.iter().any(|value| *value > 0.0)).count() as i64;
        busy_days < LEAST_DAYS && self.values.iter().filter(|value| **value > 0.0).sum::<f32>() < sum
    }

    /// The periods that it passes over stay unknown.
    pub fn push(&mut self, index: i64, value: Option<f64>) {
        let per_day = DAY / self.period;
        if self.is_empty() || index - self.end() > MEMORY_DAYS * per_day {
            *self = Self { first: index, ..Self::new(self.period) };
        }
        let Ok(place) = usize::try_from(index - self.first) else { return };
        if self.values.capacity() <= place {
            self.values.reserve_exact(place - self.values.len() + per_day as usize);
        }
        self.values.resize(place, f32::NAN);
        self.values.push(value.map(|value| value as f32).filter(|value| value.is_finite()).unwrap_or(f32::NAN));
        if self.days() > MEMORY_DAYS {
            self.forget_before(self.end() - MEMORY_DAYS * per_day);
        }
    }

    pub fn forget_before(&mut self, index: i64) {
        let index = index.clamp(self.first, self.end());
        self.values.drain(..(index - self.first) as usize);
        self.first = index;
        self.surprises.retain(|range| range.end > index);
        self.accepted.retain(|range| range.end > index);
    }

    /// The values of these periods, if all of them lie in the history.
    pub fn get(&self, indexes: Range<i64>) -> Option<&[f32]> {
        let place = |index: i64| usize::try_from(index - self.first).ok();
        self.values.get(place(indexes.start)?..place(indexes.end)?)
    }

    /// Their sum, if all of them are known.
    pub fn sum(&self, indexes: Range<i64>) -> Option<f64> {
        let sum: f64 = self.get(indexes)?.iter().copied().map(f64::from).sum();
        Some(sum).filter(|sum| !sum.is_nan())
    }

    /// Whether any of the last so many periods was part of a surprise.
    pub fn was_surprised_within(&self, periods: i64) -> bool {
        self.surprises.last().is_some_and(|last| last.end > self.end() - periods)
    }

    pub fn mark_surprise(&mut self, mut range: Range<i64>) {
        while let Some(last) = self.surprises.pop_if(|last| last.end >= range.start) {
            range = range.start.min(last.start)..range.end.max(last.end);
        }
        self.surprises.push(range);
    }

    /// Takes the surprises that touch these periods for normal.
    pub fn accept(&mut self, indexes: &Range<i64>) {
        self.accepted.extend(self.surprises.extract_if(.., |range| overlap(range, indexes)));
    }

    /// Moves all values before `index` to a new level, so that what came since is no exception any more.
    pub fn move_level(&mut self, index: i64, moved: impl Fn(f64) -> f64) {
        let count = (index - self.first).max(0) as usize;
        for value in self.values.iter_mut().take(count) {
            *value = moved(f64::from(*value)) as f32;
        }
        self.accepted.retain(|range| range.end <= index);
    }

    /// Whether the last days had no daily rhythm, so that a weekend is likely to be like a weekday.
    pub fn is_flat(&self) -> bool {
        let last = self.values.len().saturating_sub((LEAST_DAYS * DAY / self.period) as usize);
        let hours = self.values[last..].chunks_exact((HOUR / self.period).max(1) as usize);
        let mut sums: Vec<f32> = hours.map(|hour| hour.iter().sum()).filter(|sum: &f32| !sum.is_nan()).collect();
        sums.sort_by(f32::total_cmp);
        // A surprise that is going on is no rhythm.
        let Some(low) = sums.get(sums.len() / 8) else { return false };
        let high = sums[sums.len() - 1 - sums.len() / 8];
        let is_level = self.period < DAY && high != 0.0 && high - low <= 0.5 * high.abs();
        is_level || sums.iter().all(|sum| *sum == 0.0)
    }

    /// The earlier days on which the periods within `reach` of this time of day are in the history, and are not all
    /// unknown. `is_flat` is asked if no day is of the same kind.
    pub fn comparable_days(
        &self,
        calendar: &Calendar,
        index: i64,
        reach: &Range<i64>,
        is_flat: impl FnOnce() -> bool,
    ) -> ComparableDays {
        let at = index * self.period + self.period / 2;
        let is_weekend = calendar.is_weekend(at, 0);
        let earlier_day = |days: i64| {
            let index = calendar.earlier(at, days).div_euclid(self.period);
            let span = index + reach.start..index + reach.end;
            self.get(span.clone()).filter(|values| values.iter().any(|value| !value.is_nan()))?;
            let touches = |range: &Range<i64>| overlap(range, &span);
            Some(EarlierDay {
                index,
                is_accepted: self.accepted.iter().any(touches),
                surprise: self.surprises.iter().position(touches),
            })
        };
        let all = 1..MEMORY_DAYS.min((index - self.first) * self.period / DAY + 2);
        let like = all.clone().filter(|days| calendar.is_weekend(at, *days) == is_weekend);
        // Days past the first few that were no surprise are never used.
        let mut usual = 0;
        let is_needed = |day: &EarlierDay| {
            usual += usize::from(day.surprise.is_none());
            usual <= LIKE_DAYS
        };
        let mut found = ComparableDays {
            like: like.filter_map(earlier_day).take_while(is_needed).collect(),
            same_weekday: all.clone().filter(|days| days % 7 == 0).filter_map(earlier_day).collect(),
            odd_last_month: self
                .surprises
                .first()
                .and_then(|_| earlier_day(calendar.month_earlier(at)))
                .filter(|day| day.surprise.is_some()),
        };
        // Where the week turns, a window reaches into the other kind of day, and only the same weekday is like it.
        let turns = calendar.is_weekend(at + reach.start * self.period, 0) != is_weekend;
        if turns && found.same_weekday.is_empty() {
            found.like.clear();
        }
        if found.like.is_empty() && is_flat() {
            found.like = all.filter_map(earlier_day).collect();
        }
        keep_usual(&mut found.like, LIKE_DAYS);
        keep_usual(&mut found.same_weekday, SAME_WEEKDAYS);
        self.drop_closed_days(&mut found, reach);
        found
    }

    /// Where this weekday is steadily busy, a day that is closed then is not like it, as Sunday is not like a shop's Saturday.
    fn drop_closed_days(&self, days: &mut ComparableDays, reach: &Range<i64>) {
        let values = |day: &EarlierDay| self.get(day.index + reach.start..day.index + reach.end).unwrap_or_default();
        let is_steady = |day: &EarlierDay| {
            let busy = values(day).iter().filter(|value| **value > 0.0).count();
            busy >= STEADY_SLOTS && 2 * busy >= values(day).len()
        };
        let is_closed = |day: &EarlierDay| !day.is_accepted && values(day).iter().all(|value| *value == 0.0);
        if days.same_weekday.len() >= 2 && days.like.iter().any(is_closed) && days.same_weekday.iter().all(is_steady) {
            days.like.retain(|day| !is_closed(day));
        }
    }

    pub fn basis(&self, days: &ComparableDays) -> Basis {
        if self.days() < LEAST_DAYS {
            Basis::TooFewDays(self.days())
        } else if !days.same_weekday.is_empty() {
            Basis::SameWeekday
        } else if !days.like.is_empty() {
            Basis::OtherDays
        } else {
            Basis::NoLikeDay
        }
    }
}

mod unknown_as_null {
    use serde::{Deserialize, Deserializer, Serializer};

    pub fn serialize<S: Serializer>(values: &[f32], to: S) -> Result<S::Ok, S::Error> {
        to.collect_seq(values.iter().map(|value| value.is_finite().then_some(value)))
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<f32>, D::Error> {
        Ok(Vec::<Option<f32>>::deserialize(from)?.iter().map(|value| value.unwrap_or(f32::NAN)).collect())
    }
}
