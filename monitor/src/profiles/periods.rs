//! The periods of one contract: the hours of today and yesterday, and the days before those, in UTC.
//!
//! Each message counts in one period that is shown. Only an open hour has its sketches in memory. When it closes, they
//! are merged into those of its day, and its summaries are added to the hours of that day. All of that is in
//! attachments, which change at most once an hour and leave memory with the next checkpoint.

use std::collections::BTreeMap;
use std::io;

use arrow::array::StructArray;
use stipule_decode::Micros;
use stipule_decode::record::{Fields, put_bytes, put_integer};
use stipule_decode::value::time::DAY;
use stipule_engine::Attachment;
use stipule_profile::{Layout, Period, Summary, Suspicion};

use crate::time::SECOND;

pub const HOUR: Micros = 3_600 * SECOND;
/// The days before today that are kept.
const KEPT_DAYS: i64 = 35;

/// What is stored apart. A time is the start of a day.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Part {
    /// The summaries of the days that are closed.
    Days,
    /// The sketches of a day's closed hours, merged.
    Sketches(Micros),
    /// The summaries of a day's closed hours.
    Hours(Micros),
}

#[derive(Clone)]
pub struct Periods {
    /// The start of the latest hour that a message or the frontier has reached.
    pub newest: Micros,
    /// The start of the hour that the frontier is in. No message arrives before it.
    pub closed_until: Micros,
    /// For each field.
    pub suspicions: Vec<Suspicion>,
    /// By their starts.
    pub open_hours: BTreeMap<Micros, Period>,
    pub parts: BTreeMap<Part, Attachment>,
}

/// A period as it is shown.
pub struct ShownPeriod {
    pub start: Micros,
    pub length: Micros,
    /// For each field.
    pub summaries: Vec<Summary>,
}

fn floor(time: Micros, length: Micros) -> Micros {
    time.saturating_sub(time.rem_euclid(length))
}

pub fn damaged() -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, "a record is cut short")
}

/// Appends a period to a list of them.
pub fn put_period(start: Micros, bytes: &[u8], out: &mut Vec<u8>) {
    put_integer(start, out);
    put_bytes(bytes, out);
}

pub fn read_periods(bytes: &[u8]) -> io::Result<Vec<(Micros, &[u8])>> {
    let mut from = Fields(bytes);
    let mut periods = Vec::new();
    while !from.0.is_empty() {
        periods.push(from.integer().zip(from.bytes()).ok_or_else(damaged)?);
    }
    Ok(periods)
}

fn sketches(layout: &Layout, part: &Attachment) -> io::Result<Period> {
    Period::from_bytes(layout, &part.read()?).ok_or_else(damaged)
}

/// Nothing can mend a part that cannot be read, and it must not stop the periods that follow.
fn unless_lost<T>(read: io::Result<T>) -> Option<T> {
    read.inspect_err(|error| tracing::error!("some past profiles cannot be read, and are dropped: {error}")).ok()
}

impl Periods {
    pub fn new(layout: &Layout) -> Self {
        Self {
            newest: Micros::MIN,
            closed_until: Micros::MIN,
            suspicions: vec![Suspicion::default(); layout.fields.len()],
            open_hours: BTreeMap::new(),
            parts: BTreeMap::new(),
        }
    }

    fn hours_from(&self) -> Micros {
        floor(self.newest, DAY).saturating_sub(DAY)
    }

    fn days_from(&self) -> Micros {
        floor(self.newest, DAY).saturating_sub(KEPT_DAYS * DAY)
    }

    pub fn looks_like_pii(&self, field: usize) -> bool {
        self.suspicions[field].raised_at.is_some_and(|at| at >= self.days_from())
    }

    pub fn add(&mut self, layout: &Layout, messages: &StructArray, arrivals: &[Micros]) {
        for (hour, rows) in stipule_profile::hours(arrivals) {
            let hour = hour.max(self.closed_until);
            let period = self.open_hours.entry(hour).or_insert_with(|| Period::new(layout));
            period.add(layout, &messages.slice(rows.start, rows.len()), hour, &mut self.suspicions);
            if hour > self.newest || hour < self.hours_from() {
                self.close(layout, hour);
            }
        }
    }

    pub fn is_behind(&self, frontier: Micros) -> bool {
        floor(frontier, HOUR) > self.closed_until
    }

    pub fn advance(&mut self, layout: &Layout, frontier: Micros) {
        self.closed_until = self.closed_until.max(floor(frontier, HOUR));
        self.close(layout, self.closed_until);
    }

    /// Closes what is over now that an hour has been reached, and drops what is too old. An hour that is no longer shown
    /// goes into its day even if more of its messages may come, which bounds the open hours when one partition lags.
    fn close(&mut self, layout: &Layout, reached: Micros) {
        let earlier_days_from = self.days_from();
        self.newest = self.newest.max(reached);
        let hours_from = self.hours_from();
        let days_from = self.days_from();

        let open = self.open_hours.split_off(&self.closed_until.max(hours_from));
        for (hour, period) in std::mem::replace(&mut self.open_hours, open).split_off(&days_from) {
            let day = floor(hour, DAY);
            if day >= hours_from {
                self.extend(layout, Part::Hours(day), Some((hour, &period)));
            }
            let mut whole = self.take_sketches(layout, day).unwrap_or_else(|| Period::new(layout));
            whole.merge(layout, period);
            self.parts.insert(Part::Sketches(day), Attachment::new(&whole.to_bytes(layout)));
        }

        self.parts.retain(|part, _| match part {
            Part::Days => true,
            Part::Sketches(day) => *day >= days_from,
            Part::Hours(day) => *day >= hours_from,
        });
        let closed_days_until = floor(self.closed_until, DAY).min(hours_from);
        for part in self.parts.keys().copied().collect::<Vec<_>>() {
            match part {
                Part::Days if days_from != earlier_days_from => self.extend(layout, Part::Days, None),
                Part::Sketches(day) if day < closed_days_until => {
                    let whole = self.take_sketches(layout, day);
                    self.extend(layout, Part::Days, whole.as_ref().map(|whole| (day, whole)));
                }
                _ => {}
            }
        }
    }

    fn take_sketches(&mut self, layout: &Layout, day: Micros) -> Option<Period> {
        unless_lost(sketches(layout, &self.parts.remove(&Part::Sketches(day))?))
    }

    /// Writes a list of summaries anew: without the periods that are too old, and with this one.
    fn extend(&mut self, layout: &Layout, part: Part, period: Option<(Micros, &Period)>) {
        let earlier = self.parts.remove(&part).and_then(|stored| unless_lost(stored.read())).unwrap_or_default();
        let mut list = Vec::new();
        for (start, bytes) in unless_lost(read_periods(&earlier)).unwrap_or_default() {
            if start >= self.days_from() {
                put_period(start, bytes, &mut list);
            }
        }
        if let Some((start, period)) = period {
            put_period(start, &layout.write_each(&period.summaries(layout), Summary::write), &mut list);
        }
        if !list.is_empty() {
            self.parts.insert(part, Attachment::new(&list));
        }
    }

    /// The newest periods that start at or after `since`, at most `most` of them, oldest first.
    pub fn shown(&self, layout: &Layout, since: Micros, most: usize) -> io::Result<Vec<ShownPeriod>> {
        let mut shown = Vec::new();
        for (start, period) in self.open_hours.range(since..).rev().take(most) {
            shown.push(ShownPeriod { start: *start, length: HOUR, summaries: period.summaries(layout) });
        }
        for (part, stored) in self.parts.iter().rev() {
            let length = match *part {
                _ if shown.len() == most => break,
                Part::Hours(day) if day.saturating_add(DAY) > since => HOUR,
                Part::Days if self.hours_from() > since => DAY,
                Part::Sketches(start) if (since..self.hours_from()).contains(&start) => {
                    shown.push(ShownPeriod {
                        start,
                        length: DAY,
                        summaries: sketches(layout, stored)?.summaries(layout),
                    });
                    continue;
                }
                _ => continue,
            };
            let list = stored.read()?;
            let wanted = read_periods(&list)?.into_iter().rev().filter(|(start, _)| *start >= since);
            for (start, bytes) in wanted.take(most - shown.len()) {
                let summaries = layout.read_each(bytes, Summary::read).ok_or_else(damaged)?;
                shown.push(ShownPeriod { start, length, summaries });
            }
        }
        shown.reverse();
        Ok(shown)
    }
}
