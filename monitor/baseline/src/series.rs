//! One series: its history, the surprise that is going on, and the change to a new level.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::band::{Comparison, Phase, UsualRange, Window};
use crate::calendar::Calendar;
use crate::history::History;
use crate::reading::{Band, Basis, Surprise};
use crate::scale::Scale;
use crate::settings::{DAY, HOUR};

/// A surprise ends within this share of the margin. Unless it is an outage, it must stay there for this long, so that
/// an odd afternoon is one incident.
const BACK_WITHIN: f64 = 0.3;
const BACK_FOR: i64 = HOUR;
const SHORT_SURPRISE: i64 = 9 * HOUR;
/// A surprise that lasts this long is the new level.
const NORMAL_AFTER: i64 = 3 * DAY;
/// For this long after a new level is accepted, the old one is usual too.
const TRIAL: i64 = DAY;
/// A level is the old or the new one within this share of their difference.
const NEAR: f64 = 0.25;
/// A total is compared with its old level once this many messages were expected.
const TRIAL_MESSAGES: f64 = 50.0;
/// A total that has changed by more than this factor is learned anew.
const GREATEST_FACTOR: f64 = 50.0;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Series {
    pub history: History,
    episode: Option<Episode>,
    trial: Option<Trial>,
}

/// A surprise, from its start until the series is back in its band.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct Episode {
    /// The start of the first window that was outside the band, and its end.
    from: i64,
    since: i64,
    is_high: bool,
    is_outage: bool,
    /// Since when it has been well inside the band, while it is.
    back_since: Option<i64>,
    level: Level,
}

/// A level that has been accepted, and may or may not last.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct Trial {
    from: i64,
    accepted_at: i64,
    accepted: Level,
    since_then: Level,
}

/// Sums of what was observed and of what was usual at those times.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Level {
    pub observed: f64,
    pub usual: f64,
    pub weight: f64,
}

impl Level {
    pub fn of(observed: f64, usual: f64, weight: f64) -> Self {
        Self { observed: observed * weight, usual: usual * weight, weight }
    }

    fn add(&mut self, other: Self) {
        self.observed += other.observed;
        self.usual += other.usual;
        self.weight += other.weight;
    }

    /// What a value of the old level is at this one.
    fn moved(&self, value: f64, scale: Scale) -> f64 {
        match scale {
            _ if self.weight == 0.0 => value,
            Scale::Total { .. } if self.usual != 0.0 => value * self.observed / self.usual,
            _ => value + (self.observed - self.usual) / self.weight,
        }
    }
}

impl Series {
    pub fn new(period: i64) -> Self {
        Self { history: History::new(period), episode: None, trial: None }
    }

    /// What is usual for the window that ends with this period.
    pub fn range(&self, calendar: &Calendar, index: i64, window: Window) -> (Basis, Option<UsualRange>) {
        let days = self.history.comparable_days(calendar, index, &window.reach(), || self.history.is_flat());
        (self.history.basis(&days), window.range(&self.history, &days))
    }

    /// The range with room for a level that is on trial.
    pub fn with_trial(&self, usual: UsualRange, scale: Scale) -> UsualRange {
        let range = usual.band;
        let mut wider = range;
        for level in self.trial.iter().flat_map(|trial| [trial.accepted, trial.since_then]) {
            let [a, b] = [range.low, range.high].map(|end| level.moved(end, scale));
            wider = wider.with(&Band { low: a.min(b), usual: range.usual, high: a.max(b) });
        }
        UsualRange { band: wider, ..usual }
    }

    pub fn surprise(&self) -> Option<Surprise> {
        self.episode.map(|Episode { since, is_high, is_outage, .. }| Surprise { since, is_high, is_outage })
    }

    pub fn phase(&self, is_judged: bool) -> Phase {
        match self.episode {
            Some(_) => Phase::InSurprise,
            None if is_judged => Phase::Judging,
            None => Phase::Learning,
        }
    }

    /// Whether a level is on trial at which there are next to no messages.
    pub fn may_have_ended(&self) -> bool {
        self.trial.is_some_and(|trial| trial.accepted.observed * GREATEST_FACTOR <= trial.accepted.usual)
    }

    /// Makes no messages at all the level of the surprise that is going on.
    pub fn expect_nothing(&mut self) {
        if let Some(episode) = &mut self.episode {
            episode.level = Level::of(0.0, 1.0, 1.0);
        }
    }

    /// Begins a surprise about these seconds, or makes the one that is going on an outage.
    pub fn begin(&mut self, window: Range<i64>, is_high: bool, is_outage: bool) {
        let fresh = Episode {
            from: window.start,
            since: window.end,
            is_high,
            is_outage,
            back_since: None,
            level: Level::default(),
        };
        let episode = self.episode.filter(|episode| episode.is_high == is_high).unwrap_or(fresh);
        self.episode = Some(Episode { is_outage: is_outage || episode.is_outage, ..episode });
    }

    /// Ends the surprise once the value is well inside the band. Nothing at a time when nothing is usual ends no drop.
    pub fn end_if_back(&mut self, at: i64, comparison: &Comparison, scale: Scale) {
        let Some(episode) = &mut self.episode else { return };
        let is_empty = scale.is_total() && comparison.value == 0.0;
        let is_back = comparison.excess[usize::from(episode.is_high)] < BACK_WITHIN && (episode.is_high || !is_empty);
        episode.back_since = is_back.then(|| episode.back_since.unwrap_or(at));
        if episode.back_since.is_some_and(|since| episode.is_outage || at - since >= BACK_FOR) {
            // Only a count has weekly jobs, which look like short peaks in the first week.
            if !scale.is_total() && at - episode.from < SHORT_SURPRISE {
                let from = episode.from;
                self.history.mark_surprise(self.indexes(&(from..at)));
            }
            self.end(at);
        }
    }

    /// Ends the surprise, if there is one.
    pub fn end(&mut self, at: i64) {
        // A short drop is no closed day, also in the first week.
        if let Some(Episode { from, .. }) =
            self.episode.take().filter(|it| !it.is_high && at - it.from < SHORT_SURPRISE)
        {
            self.history.mark_surprise(self.indexes(&(from..at)));
        }
    }

    /// Call it for each observation, after [`Self::begin`] and [`Self::end_if_back`]. An outage is never normal by itself.
    pub fn go_on(&mut self, until: i64, level: Level, scale: Scale) {
        if let Some(trial) = &mut self.trial {
            trial.since_then.add(level);
            self.end_trial(until, scale);
        }
        let Some(episode) = &mut self.episode else { return };
        if episode.back_since.is_none() {
            episode.level.add(level);
        }
        let Episode { from, since, is_outage, .. } = *episode;
        // In the first week, a weekday that differs from the others looks like a surprise, and must be learned.
        let unusual_from = from.max(self.history.start() + 7 * DAY);
        if unusual_from < until {
            self.history.mark_surprise(self.indexes(&(unusual_from..until)));
        }
        if until - since >= NORMAL_AFTER && !is_outage {
            self.accept(since..until);
        }
    }

    fn indexes(&self, seconds: &Range<i64>) -> Range<i64> {
        let period = self.history.period;
        seconds.start.div_euclid(period)..(seconds.end - 1).div_euclid(period) + 1
    }

    /// Takes what was a surprise in these seconds for normal.
    pub fn accept(&mut self, seconds: Range<i64>) {
        self.history.accept(&self.indexes(&seconds));
        if let Some(Episode { from, level, .. }) = self.episode.take_if(|episode| episode.from < seconds.end) {
            let accepted_at = self.history.end() * self.history.period;
            let from = self.trial.map_or(from, |trial| trial.from);
            self.trial = Some(Trial { from, accepted_at, accepted: level, since_then: Level::default() });
        }
    }

    /// Moves the history to the new level if that has lasted. If the level was neither old nor new, the trial goes on.
    fn end_trial(&mut self, now: i64, scale: Scale) {
        let is_over = |trial: &mut Trial| {
            let has_enough = match scale {
                Scale::Total { each, .. } => trial.since_then.usual.abs() >= TRIAL_MESSAGES * each,
                _ => true,
            };
            now - trial.accepted_at >= if has_enough { TRIAL } else { 7 * DAY }
        };
        let Some(Trial { from, accepted, since_then, .. }) = self.trial.take_if(is_over) else { return };
        let index = from.div_euclid(self.history.period);
        let [old, tried, lasting] = [Level::default(), accepted, since_then].map(|level| level.moved(1.0, scale));
        let is_near = |level: f64| (lasting - level).abs() <= NEAR * (tried - old).abs();
        if is_near(old) {
            return;
        }
        if !is_near(tried) {
            self.trial = Some(Trial { from, accepted_at: now, accepted: since_then, since_then: Level::default() });
        } else if scale.is_total() && !(1.0 / GREATEST_FACTOR..GREATEST_FACTOR).contains(&lasting) {
            self.history.forget_before(index + (HOUR / self.history.period) + 1);
        } else {
            self.history.move_level(index, |value| since_then.moved(value, scale));
        }
    }
}
