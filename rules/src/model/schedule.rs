//! When an objective is judged: `during` and `except`, by the clocks of a time zone.
//!
//! An instant is within a schedule if the local time that the clocks show then is. So an hour that they skip never
//! is, and one that they repeat is twice.

use std::fmt;
use std::ops::Range;
use std::time::Duration;

use chrono::{DateTime, Datelike, NaiveDate, NaiveDateTime, Offset, Timelike};
use chrono_tz::Tz;

pub(crate) const DAY_NAMES: [&str; 7] = ["Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"];
pub(crate) const DAY_MINUTES: u32 = 24 * 60;
const WEEK_MINUTES: u32 = 7 * DAY_MINUTES;
const SECOND: i64 = 1_000_000;
const DAY_SECONDS: i64 = 86_400;
/// The ends of a stretch are looked for this far away.
const HORIZON_SECONDS: i64 = 400 * DAY_SECONDS;

/// The same hours on some days of the week.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Hours {
    /// Those on which they begin, from Monday.
    pub days: [bool; 7],
    /// In minutes of the day. They end on the next day if `to` is before `from`.
    pub from: u32,
    pub to: u32,
}

/// Whole days, with both ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Dates {
    pub first: NaiveDate,
    pub last: NaiveDate,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Schedule {
    /// At all hours if there are none.
    pub(crate) during: Vec<Hours>,
    pub(crate) except: Vec<Dates>,
    pub(crate) zone: Tz,
}

/// A time in which a schedule stays open, or stays closed. Its ends are in microseconds since 1970.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stretch {
    pub is_open: bool,
    pub from: i64,
    pub until: i64,
}

impl Hours {
    /// The same times in parts that do not pass midnight.
    pub fn within_days(self) -> Vec<Self> {
        if self.from < self.to {
            return vec![self];
        }
        let mut days = self.days;
        days.rotate_right(1);
        vec![Self { to: DAY_MINUTES, ..self }, Self { days, from: 0, to: self.to }]
    }

    fn holds(&self, minute_of_week: u32) -> bool {
        let day = (minute_of_week / DAY_MINUTES) as usize % 7;
        let minute = minute_of_week % DAY_MINUTES;
        if self.from < self.to {
            return self.days[day] && (self.from..self.to).contains(&minute);
        }
        (self.days[day] && minute >= self.from) || (self.days[(day + 6) % 7] && minute < self.to)
    }
}

/// As a contract spells them: `Mon-Fri 07:00-21:00`.
impl fmt::Display for Hours {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = |day: usize| &DAY_NAMES[day][..3];
        let days: Vec<_> = (0..7).filter(|day| self.days[*day]).collect();
        let runs = days.chunk_by(|a, b| a + 1 == *b).map(|run| match run {
            [first, .., last] => format!("{}-{}", name(*first), name(*last)),
            _ => name(run[0]).to_owned(),
        });
        let named = runs.collect::<Vec<_>>().join(",");
        let [from, to] = [self.from, self.to].map(|minute| format!("{:02}:{:02}", minute / 60, minute % 60));
        match (days.len(), self.from, self.to) {
            (_, 0, DAY_MINUTES) => f.write_str(&named),
            (7, ..) => write!(f, "{from}-{to}"),
            _ => write!(f, "{named} {from}-{to}"),
        }
    }
}

impl fmt::Display for Dates {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.first == self.last { self.first.fmt(f) } else { write!(f, "{}..{}", self.first, self.last) }
    }
}

fn listed(items: &[impl ToString]) -> String {
    items.iter().map(ToString::to_string).collect::<Vec<_>>().join("; ")
}

impl fmt::Display for Schedule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let hours = if self.during.is_empty() { "all hours".into() } else { listed(&self.during) };
        let except = if self.except.is_empty() { String::new() } else { format!(" except {}", listed(&self.except)) };
        write!(f, "{hours}{except} ({})", self.zone)
    }
}

impl Schedule {
    pub(crate) const ALWAYS: Self = Self { during: Vec::new(), except: Vec::new(), zone: chrono_tz::UTC };

    /// The same at all hours, if it excepts any day.
    pub fn exceptions(&self) -> Option<Self> {
        (!self.except.is_empty()).then(|| Self { during: Vec::new(), ..self.clone() })
    }

    fn zoned(&self, second: i64) -> DateTime<Tz> {
        const LATEST: i64 = 10_000 * 366 * DAY_SECONDS;
        DateTime::from_timestamp(second.clamp(-LATEST, LATEST), 0).unwrap_or_default().with_timezone(&self.zone)
    }

    fn has_minute(&self, minute_of_week: u32) -> bool {
        self.during.is_empty() || self.during.iter().any(|hours| hours.holds(minute_of_week))
    }

    fn excepts(&self, date: NaiveDate) -> bool {
        self.except.iter().any(|dates| (dates.first..=dates.last).contains(&date))
    }

    fn holds(&self, local: NaiveDateTime) -> bool {
        let day = local.weekday().num_days_from_monday();
        !self.excepts(local.date()) && self.has_minute(day * DAY_MINUTES + local.num_seconds_from_midnight() / 60)
    }

    fn is_open(&self, second: i64) -> bool {
        self.holds(self.zoned(second).naive_local())
    }

    /// The next second, going by `step` of 1 or -1, that lies beyond a stated time of day, midnight or a clock change.
    fn next_edge(&self, second: i64, step: i64) -> i64 {
        let time = i64::from(self.zoned(second).num_seconds_from_midnight());
        let edges = self.during.iter().flat_map(|hours| [hours.from, hours.to]).chain([0, DAY_MINUTES]);
        let beyond = edges.map(|minute| i64::from(minute) * 60 + step.min(0));
        let distance = beyond.map(|edge| (edge - time) * step).filter(|distance| *distance > 0).min().unwrap_or(1);
        let offset = |second: i64| self.zoned(second).offset().fix();
        let mut near = second;
        let mut far = second + distance * step;
        if offset(near) != offset(far) {
            while near.abs_diff(far) > 1 {
                let middle = near.midpoint(far);
                if offset(middle) == offset(second) {
                    near = middle;
                } else {
                    far = middle;
                }
            }
        }
        far
    }

    /// The nearest second in one direction at which it stands otherwise, or else one at least `reach` away.
    fn next_change(&self, second: i64, step: i64, reach: i64) -> i64 {
        let is_open = self.is_open(second);
        let mut at = second;
        while (at - second) * step < reach && self.is_open(at) == is_open {
            at = self.next_edge(at, step);
        }
        at
    }

    /// The stretch that holds an instant. It is cut off 400 days from that.
    pub fn stretch_at(&self, micros: i64) -> Stretch {
        let second = micros.div_euclid(SECOND);
        Stretch {
            is_open: self.is_open(second),
            from: (self.next_change(second, -1, HORIZON_SECONDS) + 1).saturating_mul(SECOND),
            until: self.next_change(second, 1, HORIZON_SECONDS).saturating_mul(SECOND),
        }
    }

    /// Whether it is open in all of these seconds since 1970.
    pub fn covers(&self, seconds: Range<i64>) -> bool {
        self.is_open(seconds.start) && self.next_change(seconds.start, 1, seconds.end - seconds.start) >= seconds.end
    }

    /// Why an instant is outside it.
    pub fn why_closed(&self, micros: i64) -> String {
        let date = self.zoned(micros.div_euclid(SECOND)).date_naive();
        if self.excepts(date) {
            return format!("{date} is excepted from its schedule");
        }
        format!("it is judged only during {} ({})", listed(&self.during), self.zone)
    }

    /// For how long it stays open at most in an ordinary week. None if that is all of it.
    pub(crate) fn longest_opening(&self) -> Option<Duration> {
        let minutes: Vec<_> = (0..2 * WEEK_MINUTES).map(|minute| self.has_minute(minute)).collect();
        let longest = minutes.split(|is_open| !is_open).map(<[_]>::len).max()?;
        (longest < minutes.len()).then(|| Duration::from_mins(longest as u64))
    }

    /// Whether on some day it is open at this minute or later, or stays open into the next.
    pub(crate) fn outlasts(&self, minute_of_day: u32) -> bool {
        (0..WEEK_MINUTES).filter(|minute| self.has_minute(*minute)).any(|minute| {
            minute % DAY_MINUTES >= minute_of_day
                || ((minute + 1).is_multiple_of(DAY_MINUTES) && self.has_minute(minute + 1))
        })
    }

    /// Whether it may be closed at a time at which the other is open.
    pub(crate) fn lacks_part_of(&self, other: &Self) -> bool {
        if self.zone != other.zone {
            return self.longest_opening().is_some() || !self.except.is_empty();
        }
        let was_open = |date: NaiveDate| {
            let start = date.weekday().num_days_from_monday() * DAY_MINUTES;
            !other.excepts(date) && (start..start + DAY_MINUTES).any(|minute| other.has_minute(minute))
        };
        // Any open day of a range has a like one within a week of its start, or of the end of one of the other's.
        let newly_excepts = |dates: &Dates| {
            let starts = other.except.iter().map(|earlier| earlier.last).chain([dates.first]);
            let days = starts.flat_map(|start| start.iter_days().take(8));
            days.filter(|date| (dates.first..=dates.last).contains(date)).any(was_open)
        };
        (0..WEEK_MINUTES).any(|minute| other.has_minute(minute) && !self.has_minute(minute))
            || self.except.iter().any(newly_excepts)
    }
}
