//! The range of the comparable days, and the margin around it.

use serde::{Deserialize, Serialize};

use crate::history::{ComparableDays, EarlierDay, History};
use crate::reading::Band;
use crate::scale::Scale;
use crate::settings::{DAY, MEMORY_DAYS};

/// A band reaches at least this many units of chance beyond the range of the comparable days.
const LEAST_MARGIN: f64 = 4.0;
/// Chance is at least this share of the distance between ordinary like days.
const SPREAD_FACTOR: f64 = 0.2;
/// The worst of every this many days is not ordinary.
const ODD_DAY_IN: usize = 12;
/// A band reaches this many times as far from the usual value as the worst error of an ordinary day. It reaches past
/// that by at least this share of a middling day's, which is more where errors are much alike.
const ERROR_FACTOR: f32 = 1.25;
const MIDDLING_FACTOR: f32 = 0.6;

/// The values of the comparable days.
#[derive(Clone, Copy, Debug)]
pub struct UsualRange {
    pub band: Band,
    /// Where the very time, and not one near it, lay on ordinary like days.
    pub middle: [f64; 2],
}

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
        let mut band = Band { low: f64::MAX, usual: f64::NAN, high: f64::MIN };
        let length = self.length as usize;
        let mut offset = 0;
        for known in values.split(|value| value.is_nan()) {
            let mut sum: f64 = known.iter().take(length - 1).copied().map(f64::from).sum();
            for (place, window) in known.windows(length).enumerate() {
                sum += f64::from(window[length - 1]);
                band.low = if sum < band.low { sum } else { band.low };
                band.high = if sum > band.high { sum } else { band.high };
                if offset + place <= self.slack as usize || band.usual.is_nan() {
                    band.usual = sum;
                }
                sum -= f64::from(window[0]);
            }
            offset += known.len() + 1;
        }
        Some(band).filter(|band| !band.usual.is_nan())
    }

    /// The range of one group of days. Of `enough` days, the most extreme at each end is left out.
    fn range_of(self, history: &History, days: &[EarlierDay], enough: usize) -> Option<UsualRange> {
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
        Some(UsualRange { band: range, middle: [usual[odd], usual[last - odd]] })
    }

    /// What is usual for the same weekday or for like days.
    pub fn range(self, history: &History, days: &ComparableDays) -> Option<UsualRange> {
        let mut range = match (self.range_of(history, &days.same_weekday, 3), self.range_of(history, &days.like, 4)) {
            (Some(same_weekday), Some(like)) => UsualRange { band: same_weekday.band.with(&like.band), ..like },
            (same_weekday, like) => same_weekday.or(like)?,
        };
        // A peak that comes again after a month is payday, or the closing of the books.
        if let Some(last_month) = days.odd_last_month.and_then(|day| self.on(history, &day)) {
            range.band.high = range.band.high.max(last_month.high);
        }
        Some(range)
    }
}

impl Band {
    /// Wide enough for the other too.
    pub(crate) fn with(self, other: &Self) -> Self {
        Self { low: self.low.min(other.low), usual: self.usual, high: self.high.max(other.high) }
    }
}

/// By day, the furthest that a value below and a value above the range have been from the usual, in units of chance.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct PastErrors {
    today: i64,
    worst_today: [f32; 2],
    earlier: Vec<[f32; 2]>,
    /// How far a band reaches for those.
    reaches: [f32; 2],
}

#[derive(Clone, Copy, PartialEq)]
pub enum Phase {
    Learning,
    Judging,
    InSurprise,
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
    /// Call it at least once a day, since a day without a comparison had no error.
    pub fn move_to(&mut self, at: i64) {
        let day = at.div_euclid(DAY);
        if day <= self.today {
            return;
        }
        self.today = day;
        self.earlier.push(std::mem::take(&mut self.worst_today));
        if self.earlier.len() > MEMORY_DAYS as usize {
            self.earlier.remove(0);
        }
        for side in 0..2 {
            let mut errors: Vec<_> = self.earlier.iter().map(|worst| worst[side]).collect();
            errors.sort_by(|a, b| b.total_cmp(a));
            let ordinary = errors[errors.len() / ODD_DAY_IN];
            let middling = errors[errors.len() / 2];
            // The fewer the days, the more the worst of them leaves out.
            let days = errors.len() as f32;
            let doubt = 1.0 + 1.0 / days + 20.0 / days.powi(2);
            self.reaches[side] = doubt * (ERROR_FACTOR * ordinary).max(ordinary + MIDDLING_FACTOR * middling);
        }
    }

    /// Compares, and learns from the error. A surprise counts once, and as no more than the band, so only bursts that
    /// keep coming widen that.
    pub fn compare(
        &mut self,
        at: i64,
        value: f64,
        usual: UsualRange,
        scale: Scale,
        width: f64,
        phase: Phase,
    ) -> Comparison {
        self.move_to(at);
        let range = usual.band;
        let spread = SPREAD_FACTOR * (scale.even(usual.middle[1]) - scale.even(usual.middle[0]));
        let middle = scale.even(range.usual);
        let mut ends = [0.0; 2];
        let mut excess = [0.0; 2];
        for (side, (end, sign)) in [(range.low, -1.0), (range.high, 1.0)].into_iter().enumerate() {
            let end = scale.even(end);
            let near = LEAST_MARGIN * scale.unit(end).max(spread);
            let far = f64::from(self.reaches[side]) * scale.unit(middle) - sign * (end - middle);
            let margin = near.max(far) * width;
            let beyond = sign * (scale.even(value) - end);
            // While no day is left out as odd, each rise of NULLs would widen the band for the next.
            let is_early_rise = matches!(scale, Scale::Share { .. }) && self.earlier.len() < ODD_DAY_IN;
            if beyond > margin && phase == Phase::Judging && is_early_rise {
                self.worst_today[side] = 0.0;
            } else if beyond > 0.0 && phase != Phase::InSurprise {
                let learned = if phase == Phase::Judging { beyond.min(margin) } else { beyond };
                let error = (learned + sign * (end - middle)) / scale.unit(middle);
                self.worst_today[side] = self.worst_today[side].max(error.min(1e6) as f32);
            }
            excess[side] = beyond.max(0.0) / margin;
            ends[side] = scale.value(end + sign * margin);
        }
        let low = if scale.is_total() && range.low >= 0.0 && value >= 0.0 { ends[0].max(0.0) } else { ends[0] };
        Comparison { value, range, band: Band { low, usual: range.usual, high: ends[1] }, excess }
    }

    /// A drop is no reason to expect the next one.
    pub fn forget_drop(&mut self) {
        self.worst_today[0] = 0.0;
    }
}
