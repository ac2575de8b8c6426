//! The range of the comparable days, and the margin around it.

use serde::{Deserialize, Serialize};

use crate::history::{ComparableDays, EarlierDay, History};
use crate::reading::Band;
use crate::scale::Scale;
use crate::{DAY, MEMORY_DAYS};

/// No margin is narrower than this many units of chance.
const LEAST_MARGIN: f64 = 4.0;
/// A margin is this many times the worst error of an ordinary day.
const ERROR_FACTOR: f64 = 1.5;
/// The worst of every this many days is not ordinary.
const ODD_DAY_IN: usize = 12;

/// How many periods are summed, and by how many that may lie earlier or later on another day.
#[derive(Clone, Copy, Debug)]
pub struct Window {
    pub length: i64,
    pub slack: i64,
}

impl Window {
    /// The periods that it may cover, as seen from its last.
    pub fn reach(self) -> std::ops::Range<i64> {
        1 - self.length - self.slack..1 + self.slack
    }

    /// The least and the greatest sum on one day, and that of the very time.
    fn on(self, history: &History, day: &EarlierDay) -> Option<Band> {
        let reach = self.reach();
        let values = history.get(day.index + reach.start..day.index + reach.end)?;
        let length = self.length as usize;
        let known = |value: f32| if value.is_nan() { 0.0 } else { f64::from(value) };
        let mut band = Band { low: f64::NAN, usual: f64::NAN, high: f64::NAN };
        let mut sum = 0.0;
        let mut known_from = 0;
        for (place, value) in values.iter().enumerate() {
            // A single value is taken as it is, since rounding would lose a small one that follows a large one.
            sum = match place.checked_sub(length) {
                Some(gone) if length > 1 => sum - known(values[gone]) + known(*value),
                Some(_) => known(*value),
                None => sum + known(*value),
            };
            if value.is_nan() {
                known_from = place + 1;
            }
            if place + 1 >= known_from + length {
                band.low = band.low.min(sum);
                band.high = band.high.max(sum);
                if band.usual.is_nan() || place < length + self.slack as usize {
                    band.usual = sum;
                }
            }
        }
        Some(band).filter(|band| !band.usual.is_nan())
    }

    /// The range of one group of days. Of `enough` days, the most extreme at each end is left out.
    fn range_of(self, history: &History, days: &[EarlierDay], enough: usize) -> Option<Band> {
        let bands: Vec<_> = days.iter().filter_map(|day| Some((self.on(history, day)?, day.is_accepted))).collect();
        let last = bands.len().checked_sub(1)?;
        let sorted = |part: fn(&Band) -> f64| {
            let mut values: Vec<_> = bands.iter().map(|(band, _)| part(band)).collect();
            values.sort_by(f64::total_cmp);
            values
        };
        let odd = usize::from(bands.len() >= enough);
        let usual = sorted(|band| band.usual);
        let mut range = Band {
            low: sorted(|band| band.low)[odd],
            usual: usual[last / 2].midpoint(usual[last.div_ceil(2)]),
            high: sorted(|band| band.high)[last - odd],
        };
        for (accepted, _) in bands.iter().filter(|(_, is_accepted)| *is_accepted) {
            range = range.with(accepted);
        }
        Some(range)
    }

    /// What is usual for the same weekday or for like days.
    pub fn range(self, history: &History, days: &ComparableDays) -> Option<Band> {
        match (self.range_of(history, &days.same_weekday, 3), self.range_of(history, &days.like, 4)) {
            (Some(same_weekday), Some(like)) => Some(same_weekday.with(&like)),
            (same_weekday, like) => same_weekday.or(like),
        }
    }
}

impl Band {
    /// Wide enough for the other too.
    pub(crate) fn with(self, other: &Self) -> Self {
        Self { low: self.low.min(other.low), usual: self.usual, high: self.high.max(other.high) }
    }
}

/// By day, how far values have been below and above their range, in units of chance.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct PastErrors {
    today: i64,
    worst_today: [f32; 2],
    earlier: Vec<[f32; 2]>,
    /// What follows from `earlier`.
    ordinary: [f32; 2],
}

/// A value against its range.
#[derive(Clone, Copy, Debug)]
pub struct Comparison {
    pub value: f64,
    pub range: Band,
    pub band: Band,
    /// How far it lies below and above the range, as a share of the margin on that side.
    pub excess: [f64; 2],
}

impl Comparison {
    /// Whether it is too high, if it is a surprise at all.
    pub fn surprise(&self) -> Option<bool> {
        self.excess.iter().position(|excess| *excess > 1.0).map(|side| side == 1)
    }
}

impl PastErrors {
    fn begin_day(&mut self, day: i64) {
        self.today = day;
        self.earlier.push(std::mem::take(&mut self.worst_today));
        if self.earlier.len() > MEMORY_DAYS as usize {
            self.earlier.remove(0);
        }
        for side in 0..2 {
            let mut errors: Vec<_> = self.earlier.iter().map(|worst| worst[side]).collect();
            errors.sort_by(|a, b| b.total_cmp(a));
            self.ordinary[side] = errors[errors.len() / ODD_DAY_IN];
        }
    }

    /// Compares, and learns from the error. A surprise counts as no more than the margin, so only bursts that keep
    /// coming widen that.
    pub fn compare(
        &mut self,
        at: i64,
        value: f64,
        range: Band,
        scale: Scale,
        width: f64,
        is_judged: bool,
    ) -> Comparison {
        let day = at.div_euclid(DAY);
        if day > self.today {
            self.begin_day(day);
        }
        // The fewer the days, the more the worst of them leaves out.
        let doubt = 1.0 + 4.0 / self.earlier.len().max(1) as f64;
        let mut ends = [0.0; 2];
        let mut excess = [0.0; 2];
        for (side, (end, sign)) in [(range.low, -1.0), (range.high, 1.0)].into_iter().enumerate() {
            let end = scale.even(end);
            let error = (sign * (scale.even(value) - end) / scale.unit(end)).clamp(0.0, 1e6);
            let margin = LEAST_MARGIN.max(ERROR_FACTOR * doubt * f64::from(self.ordinary[side]));
            let learned = if is_judged { error.min(margin) } else { error };
            self.worst_today[side] = self.worst_today[side].max(learned as f32);
            excess[side] = error / (margin * width);
            ends[side] = scale.value(end + sign * margin * width * scale.unit(end));
        }
        let low = if scale.is_total() && range.low >= 0.0 && value >= 0.0 { ends[0].max(0.0) } else { ends[0] };
        Comparison { value, range, band: Band { low, usual: range.usual, high: ends[1] }, excess }
    }

    /// A drop is never a reason to expect the next one.
    pub fn forget_drop(&mut self) {
        self.worst_today[0] = 0.0;
    }
}
