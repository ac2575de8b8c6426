//! A condition that the clock makes true or false, once, for each row.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, TimestampMicrosecondArray};
use parking_lot::Mutex;
use stipule_decode::Micros;
use stipule_decode::value::time::SECOND;

use super::{Clock, integers};
use crate::data::change::Change;
use crate::expr::scalar::Scalar;

/// The instants that a clock can show: whole seconds, shifted by `phase`. Rows that cross a bound between the same
/// two of them can never be told apart, which is what lets an aggregate keep slices instead of rows.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Ticks {
    phase: Micros,
}

impl Ticks {
    pub fn through(instant: Micros) -> Self {
        Self { phase: instant.rem_euclid(SECOND) }
    }

    pub fn floor(self, time: Micros) -> Micros {
        time.saturating_sub(time.saturating_sub(self.phase).rem_euclid(SECOND))
    }

    pub fn ceil(self, time: Micros) -> Micros {
        self.floor(time.saturating_add(SECOND - 1))
    }
}

/// A comparison of a row's time with a threshold that never goes back. A row has *crossed* once its time is at or
/// before the threshold.
#[derive(Clone)]
pub(crate) struct Bound {
    /// A row is there until it crosses. Otherwise it is there from then on.
    pub until: bool,
    /// A row at the threshold has not crossed yet.
    pub strict: bool,
    pub threshold: Threshold,
    pub text: String,
}

#[derive(Clone)]
pub(crate) enum Threshold {
    /// `now()` plus this.
    Offset(Micros, Ticks),
    /// An expression of one column, `now()`, such as the start of the day.
    Computed(Arc<Curve>),
    /// Everything crosses when the input ends.
    End,
}

impl Bound {
    /// The row has crossed once [`Self::level`] has reached this.
    #[inline]
    pub fn key(&self, time: Micros) -> Micros {
        let time = time.saturating_add(self.strict.into());
        match &self.threshold {
            Threshold::Offset(offset, ticks) => ticks.ceil(time.saturating_sub(*offset)).max(Clock::UNSET + 1),
            Threshold::Computed(curve) => curve.first_tick_at(time),
            Threshold::End => Micros::MAX,
        }
    }

    /// How far back from `now` the rows go that have yet to leave.
    pub fn reach(&self, now: Micros) -> Option<Micros> {
        let reach = match &self.threshold {
            Threshold::Offset(offset, _) => offset.saturating_neg(),
            Threshold::Computed(curve) => now.checked_sub(curve.at(now))?,
            Threshold::End => 0,
        };
        Some(reach).filter(|reach| self.until && *reach > 0)
    }

    pub fn layout(&self) -> &'static str {
        if self.until { "until" } else { "from" }
    }

    pub fn level(&self, clock: Clock) -> Micros {
        match self.threshold {
            Threshold::End if clock.ended => Micros::MAX,
            Threshold::End => Clock::UNSET,
            _ => clock.now,
        }
    }
}

/// A time that depends on `now()` alone, and never goes back as that goes on.
pub(crate) struct Curve {
    scalar: Scalar,
    ticks: Ticks,
    /// The steps that have been found, by their tops: the time below each, and the tick at which it is taken.
    steps: Mutex<BTreeMap<Micros, (Micros, Micros)>>,
}

impl Curve {
    /// The years 1716 to 2223, within which every function of time works.
    const SECONDS: i64 = 8_000_000_000;
    const REMEMBERED_STEPS: usize = 4_096;

    /// `scalar` reads one column, `now()`.
    pub fn new(scalar: Scalar, ticks: Ticks) -> Self {
        Self { scalar, ticks, steps: Mutex::default() }
    }

    fn at(&self, now: Micros) -> Micros {
        let (time, _) = self.scalar.evaluate(&Change::inserts(vec![now_column(now, 1)], 1));
        integers(&time).filter(|_| time.is_valid(0)).map_or(Micros::MIN, |time| time[0])
    }

    /// The first tick at which it has reached `time`. All times of one step share that, and so can share a slice.
    fn first_tick_at(&self, time: Micros) -> Micros {
        let mut steps = self.steps.lock();
        if let Some((_, (_, tick))) = steps.range(time..).next().filter(|(_, (below, _))| *below < time) {
            return *tick;
        }
        let tick = |second: i64| self.ticks.ceil(second * SECOND);
        let mut low = (-Self::SECONDS, Micros::MIN);
        let mut high = (Self::SECONDS, Micros::MAX);
        while high.0 - low.0 > 1 {
            let second = low.0.midpoint(high.0);
            let middle = (second, self.at(tick(second)));
            if middle.1 >= time { high = middle } else { low = middle }
        }
        let first = if high.0 == Self::SECONDS { Micros::MAX } else { tick(high.0) };
        if steps.len() >= Self::REMEMBERED_STEPS {
            steps.clear();
        }
        steps.insert(high.1, (low.1, first));
        first
    }
}

pub(super) fn now_column(now: Micros, len: usize) -> ArrayRef {
    Arc::new(TimestampMicrosecondArray::from_value(now, len).with_timezone("UTC"))
}

/// When state can go because no later change can touch it: once `now()` is past a column's time plus `after`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Expiry {
    pub column: usize,
    pub after: Micros,
}

impl Expiry {
    /// For each row, the whole second from which it can go. A row whose time is NULL never goes.
    pub fn deadlines(self, change: &Change) -> impl Fn(usize) -> Option<Micros> + use<> {
        let column = &change.columns[self.column];
        let times = integers(column);
        let nulls = column.logical_nulls();
        move |row| {
            let time = times.as_ref().filter(|_| nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row)))?[row];
            Some(Ticks::default().ceil(time.saturating_add(self.after).saturating_add(1)))
        }
    }
}
