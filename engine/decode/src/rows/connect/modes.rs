//! Which `decimal.handling.mode` and `time.precision.mode` a connector has, as the values of its topic show.
//!
//! With no schema, `"1234"` may be digits or base64, and a count of time may be in any of three units. Most values can
//! be only one of those, and they settle the others.

use crate::rows::layout::ROOT;
use crate::value::moment::{Meaning, Unit, in_range};
use crate::value::time::{DAY, DAYS, Micros, SECOND};

const MINUTE: Micros = 60 * SECOND;
const YEAR: Micros = 365 * DAY;
/// MySQL's `TIME` is also a length of time.
pub(super) const LONGEST_TIME: Micros = 839 * 3_600 * SECOND;
/// So many values in a row show that a connector has been given another mode.
const MOST_DOUBT: u8 = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum DecimalMode {
    Base64,
    Digits,
}

#[derive(Clone, Copy)]
enum TimeMode {
    Adaptive,
    AdaptiveTimeMicroseconds,
    Always(Unit),
}

/// Of those that nothing tells apart, the first counts. So Debezium's defaults need no evidence.
const TIME_MODES: [TimeMode; 5] = [
    TimeMode::Adaptive,
    TimeMode::AdaptiveTimeMicroseconds,
    TimeMode::Always(Unit::Micros),
    TimeMode::Always(Unit::Millis),
    TimeMode::Always(Unit::Nanos),
];

impl TimeMode {
    /// That of a column with so many digits for parts of a second.
    fn unit(self, meaning: Meaning, digits: u8) -> Unit {
        match (self, digits) {
            (Self::Always(unit), _) => unit,
            (Self::AdaptiveTimeMicroseconds, _) if meaning == Meaning::Time => Unit::Micros,
            (_, ..=3) => Unit::Millis,
            (_, 4..=6) => Unit::Micros,
            (_, 7..) => Unit::Nanos,
        }
    }
}

/// What speaks against each of [`TIME_MODES`]. The least of them is 0.
#[derive(Clone, Debug, Default, PartialEq)]
struct Doubts {
    against: [u8; TIME_MODES.len()],
    /// A bit for each mode that a value was read by. One that could not be read sets them all.
    applied: u8,
}

impl Doubts {
    fn has_evidence(&self) -> bool {
        self.against.iter().any(|doubt| *doubt > 0)
    }

    fn likeliest(&self) -> usize {
        self.against.iter().position(|doubt| *doubt == 0).unwrap_or(0)
    }

    fn weigh(&mut self, shown: Unit, meaning: Meaning, digits: u8) {
        // A time of day in milliseconds is also some seconds in microseconds, so it counts only while nothing else does.
        let is_weak = meaning == Meaning::Time && shown == Unit::Millis;
        if is_weak && self.has_evidence() {
            return;
        }
        for (mode, doubt) in TIME_MODES.iter().zip(&mut self.against) {
            *doubt += match mode.unit(meaning, digits) {
                unit if unit == shown => 0,
                // In a coarser unit it would be out of range. In a finer one it would only be close to 1970.
                unit if unit < shown => MOST_DOUBT / 2,
                _ => 1,
            };
        }
        let least = self.against.into_iter().min().unwrap_or(0);
        self.against = self.against.map(|doubt| (doubt - least).min(MOST_DOUBT));
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Modes {
    decimals: Option<DecimalMode>,
    /// The last decimal, if that was a word of base64 among digits.
    stray: Option<Vec<u8>>,
    /// An update of MongoDB has had its whole document.
    pub has_whole_documents: bool,
    /// A decimal that could be either, while nothing else is known.
    unsettled: Option<Vec<u8>>,
    /// By node. The columns whose precision is known share those of the root.
    times: Vec<Doubts>,
}

impl Modes {
    pub(super) fn saw_digits(&mut self) {
        self.decimals = Some(DecimalMode::Digits);
        self.stray = None;
    }

    /// Says whether it is a decimal. Among digits, a word such as `null` is not, until a different one follows.
    pub(super) fn saw_base64(&mut self, text: &[u8]) -> bool {
        let is_word = self.decimals == Some(DecimalMode::Digits) && text.iter().all(u8::is_ascii_alphanumeric);
        if is_word && self.stray.get_or_insert_with(|| text.to_vec()) == text {
            return false;
        }
        self.decimals = Some(DecimalMode::Base64);
        self.stray = None;
        true
    }

    /// For text that is both. One value in 1,600 of base64 is all digits, so two that differ settle it.
    pub(super) fn settle_decimal(&mut self, text: &[u8]) -> Option<DecimalMode> {
        if self.decimals.is_none() && self.unsettled.get_or_insert_with(|| text.to_vec()) != text {
            self.decimals = Some(DecimalMode::Digits);
        }
        self.decimals
    }

    /// Learns from a count of time, and gives its unit. Without `digits`, there is no default to fall back on.
    pub(super) fn settle_count(
        &mut self,
        node: usize,
        count: i64,
        meaning: Meaning,
        digits: Option<u8>,
    ) -> Option<Unit> {
        let place = if digits.is_some() { ROOT } else { node };
        if self.times.len() <= place {
            self.times.resize(place + 1, Doubts::default());
        }
        let doubts = &mut self.times[place];
        let assumed_digits = digits.unwrap_or(6);
        if let Some(shown) = unit_shown(count, meaning) {
            doubts.weigh(shown, meaning, assumed_digits);
        }
        if digits.is_none() && !doubts.has_evidence() && count != 0 {
            doubts.applied = u8::MAX;
            return None;
        }
        let mode = doubts.likeliest();
        doubts.applied |= 1 << mode;
        Some(TIME_MODES[mode].unit(meaning, assumed_digits))
    }

    /// Whether values were read before the first evidence came, and would now be read differently.
    pub fn has_hindsight(&self, earlier: &Self) -> bool {
        let is_new = |place: usize| !earlier.times.get(place).is_some_and(Doubts::has_evidence);
        let differs = |doubts: &Doubts| doubts.has_evidence() && doubts.applied != 1 << doubts.likeliest();
        let of_decimals = earlier.decimals.is_none() && self.decimals.is_some() && self.unsettled.is_some();
        let of_documents = self.has_whole_documents && !earlier.has_whole_documents;
        of_decimals
            || of_documents
            || self.times.iter().enumerate().any(|(place, doubts)| is_new(place) && differs(doubts))
    }
}

/// The coarsest unit in which a count is in range, if it is an ordinary value there.
fn unit_shown(count: i64, meaning: Meaning) -> Option<Unit> {
    let readings =
        [(Unit::Millis, count.saturating_mul(1_000)), (Unit::Micros, count), (Unit::Nanos, count.div_euclid(1_000))];
    let is_possible = |(unit, micros): &(Unit, Micros)| match (meaning, unit) {
        (Meaning::Time, Unit::Millis) => (0..=DAY).contains(micros),
        (Meaning::Time, _) => (-LONGEST_TIME..LONGEST_TIME).contains(micros),
        _ => in_range(micros),
    };
    let (unit, micros) = readings.into_iter().find(is_possible)?;
    // What could also be an ordinary value under Debezium's defaults shows nothing: a day or two from 1970, or a short time.
    let is_ordinary = match (meaning, unit) {
        (Meaning::Time, Unit::Millis) => micros % MINUTE == 0 && count % SECOND != 0 && micros >= 2 * MINUTE,
        (Meaning::Time, _) => true,
        // The last day that there is often stands for "never".
        _ if micros / DAY == DAYS.end - 1 => true,
        (_, Unit::Millis) => (20 * YEAR..130 * YEAR).contains(&micros),
        _ => (-70 * YEAR..230 * YEAR).contains(&micros),
    };
    is_ordinary.then_some(unit)
}
