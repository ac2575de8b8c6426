//! For how long a topic may be silent.
//!
//! A silence is measured in the messages that usually come in that time, so a night counts for nothing. It is too long
//! once comparable days all had messages in it, and it is longer than chance and the topic's own pauses explain.

use serde::{Deserialize, Serialize};

use crate::forecast::{Forecast, RunningTotals};
use crate::history::History;
use crate::pauses::Pauses;
use crate::reading::Basis;
use crate::settings::{DAY, HOUR, SLOT, Settings};

/// Random arrivals leave out this many messages about once in a million pauses.
const CHANCE: f32 = 14.0;
/// The same for a topic that has hardly ever paused, so that nothing else bounds its pauses.
const CHANCE_WITHOUT_PAUSES: f32 = 20.0;
/// Random arrivals scatter by 0.8 or more. Messages that scatter much less follow a timetable, and are not late by
/// chance: they are missed once this many have been, for this long.
const TIMETABLE_SCATTER: f32 = 0.55;
const TIMETABLE_MESSAGES: f32 = 7.0;
const TIMETABLE_SECONDS: f32 = 1_500.0;
/// About how many hours the scatter is a mean of.
const SCATTER_HOURS: f32 = 100.0;
/// How late a long silence may end, besides the hour that any day may, however punctual the topic has been.
const LEAST_LEEWAY: i64 = 1_200;
/// A silence that is overdue for this long is no day off, whatever has been seen of its weekdays.
const LONGER_THAN_WEEKEND: i64 = 3 * DAY - HOUR;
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
    pauses: Pauses,
    /// A running mean of how far the count of an hour is from the usual, in units of chance. None until it has been.
    scatter: Option<f32>,
    /// With the time until which it holds.
    #[serde(skip)]
    known: Option<(Quiet, i64)>,
    #[serde(skip)]
    totals: RunningTotals,
}

impl Silence {
    /// How many usual messages a silence must have missed.
    fn limit(&self) -> f32 {
        let pauses = &self.pauses;
        match pauses.limit() {
            // A topic whose pauses have never left out a message keeps a schedule, and chance has no part in it.
            Some(limit) => limit.max(CHANCE.min(6.0 * pauses.longest())),
            None => CHANCE_WITHOUT_PAUSES.max(3.0 * pauses.longest()),
        }
    }

    fn forecast(&mut self, history: &History, settings: &Settings) -> Quiet {
        let width = settings.width as f32;
        let limit = self.limit() * width;
        let keeps_timetable = self.scatter.is_some_and(|scatter| scatter < TIMETABLE_SCATTER);
        let mut forecast = Forecast::new(history, settings, self.since, &mut self.totals);
        let now = history.end() * SLOT;
        let undecided = Quiet { since: self.since, due: None, basis: forecast.basis(self.since, self.since) };
        if matches!(undecided.basis, Basis::TooFewDays(_)) || now - self.since > HORIZON {
            return undecided;
        }
        let first = (self.since.div_euclid(SLOT) + 2) * SLOT;
        // The longer a silence, the less a minute matters.
        let next = |until: &i64| Some(until + 60 * ((until - first) / HOUR + 1).min(15));
        for until in std::iter::successors(Some(first), next).take_while(|until| *until < self.since + HORIZON) {
            let leeway = Forecast::leeway(self.since, until);
            let core = forecast.core(self.since, until, leeway.min(LEAST_LEEWAY));
            let missed = forecast.missed(core);
            let is_off_timetable =
                missed >= TIMETABLE_MESSAGES * width && (until - self.since) as f32 >= TIMETABLE_SECONDS * width;
            if (missed >= limit || (keeps_timetable && is_off_timetable)) && forecast.is_always_busy(core) {
                // A few days do not show how punctual a topic is, and a few weeks do not for one that sends once a week.
                let is_proven = history.days() >= 14 && until - self.since < 4 * DAY;
                let rest = (leeway - LEAST_LEEWAY).max(0);
                let due = until + if is_proven && rest > 0 { rest.min(forecast.jitter(core)) } else { rest };
                return Quiet { since: self.since, due: Some(due), basis: forecast.basis(self.since, until) };
            }
        }
        undecided
    }

    /// How it stands after the last slot of the history.
    pub fn quiet(&mut self, history: &History, settings: &Settings) -> Quiet {
        let now = history.end() * SLOT;
        if let Some((due, has_seen_weekday)) = self.overdue {
            let basis = if has_seen_weekday || now - self.since >= LONGER_THAN_WEEKEND {
                Basis::SameWeekday
            } else {
                Basis::OtherDays
            };
            return Quiet { since: self.since, due: Some(due), basis };
        }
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

    /// Whether the topic pauses for longer than random arrivals would.
    pub fn often_pauses(&self) -> bool {
        self.limit() > 3.0 * CHANCE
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
        let mut forecast = Forecast::new(history, settings, self.since, &mut self.totals);
        if !forecast.has_seen(self.since, until) {
            return;
        }
        let core = forecast.core(self.since, until, Forecast::leeway(self.since, until));
        self.pauses.add(until, forecast.missed(core));
    }

    /// Takes the count of a healthy hour, and the usual one.
    pub fn learn_scatter(&mut self, messages: f64, usual: f64) {
        if usual >= f64::from(TIMETABLE_MESSAGES) {
            let scatter = (2.0 * (messages.sqrt() - usual.sqrt()).abs()).min(2.0) as f32;
            let mean = self.scatter.unwrap_or(1.0);
            self.scatter = Some(mean + (scatter - mean) / SCATTER_HOURS);
        }
    }

    /// The history of earlier days has changed.
    pub fn reconsider(&mut self) {
        self.known = None;
        self.totals = RunningTotals::default();
    }

    pub fn begin(&mut self, since: i64) {
        self.since = since;
        self.overdue = None;
        self.known = None;
    }
}
