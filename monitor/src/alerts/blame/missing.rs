//! Finds the values whose loss explains a drop in volume.

use stipule_decode::Micros;

use super::cause::{Cause, Symptom};
use super::compare::{FALSE_BLAME, MAX_CAUSES};
use super::mix::{Followed, HOUR, Mix, Period, SLOTS};
use crate::chance::surprise;

const DAY: Micros = 24 * HOUR;
/// How long ago the drop began is not known, so each of these numbers of slots is tried.
const LENGTHS: [i64; 10] = [0, 1, 2, 3, 4, 6, 8, 11, 14, 18];
/// The odds of a missing value have fallen by more than this factor.
const FALL: f64 = 3.0;
/// A time says something of a value if it should have this many rows of it.
const TELLING_ROWS: f64 = 5.0;
/// An hour with fewer rows has no mix.
const HOUR_ROWS: f64 = 10.0;

struct Loss<'a> {
    followed: &'a Followed,
    now: Period,
    usual_share: f64,
    /// Of all messages.
    usual_rate: f64,
    /// The logarithm of how unlikely it is by chance.
    evidence: f64,
}

fn is_far_below(share: f64, usual: f64) -> bool {
    FALL * share * (1.0 - usual) < usual * (1.0 - share)
}

/// By the likelihood ratio of two shares against one.
fn evidence(now: &Period, usual: &Period) -> f64 {
    let both = (now.share() * now.rows() + usual.share() * usual.rows()) / (now.rows() + usual.rows());
    now.rows() * surprise(now.share(), both) + usual.rows() * surprise(usual.share(), both)
}

/// The least share that a value had around the same time on an earlier day, which may have run an hour early or late.
fn least_share(mix: &Mix, followed: &Followed, [from, until]: [Micros; 2], days: i64) -> Option<f64> {
    let hours = mix.in_hours(followed, from - days * DAY - HOUR..until - days * DAY + HOUR)?;
    hours.iter().filter(|hour| hour.rows() >= HOUR_ROWS).map(Period::share).min_by(f64::total_cmp)
}

/// The slots before `start`, if the value was in all parts of them, and the rate of messages in the last part.
fn steady_before(mix: &Mix, followed: &Followed, start: i64, now: &Period) -> Option<(Period, f64)> {
    let first = followed.from.max(mix.slot - SLOTS + 1);
    let step = (now.length / mix.slot_length).max(1).min((start - first) / 3);
    if step < 1 {
        return None;
    }
    let part = |nth: i64| mix.in_slots(followed, start - (nth + 1) * step..start - nth * step);
    let parts: Vec<_> = (0..(start - first) / step).map(part).collect();
    let all = parts.iter().copied().fold(Period::default(), Period::and);
    // A producer that fills one partition after another leaves each without messages now and then.
    let is_gap = |part: &Period| part.rows() * all.share() >= TELLING_ROWS && part.share() <= now.share();
    // The drop may have begun in the slot before.
    let lately = mix.in_slots(followed, first.max(start - 1 - step.max(3))..start - 1);
    (!parts.iter().skip(1).any(is_gap)).then_some((all, lately.rate()))
}

fn loss<'a>(mix: &Mix, followed: &'a Followed, start: i64, until: Micros) -> Option<Loss<'a>> {
    let from = start * mix.slot_length;
    let now = Period { length: until - from, ..mix.in_slots(followed, start..until.div_euclid(mix.slot_length) + 1) };
    if start < followed.from || now.messages == 0.0 {
        return None;
    }
    let [yesterday, last_week] = [1, 7].map(|days| least_share(mix, followed, [from, until], days));
    let was_there = |least: f64| is_far_below(now.share(), least);
    if !last_week.or(yesterday).is_none_or(was_there) {
        return None;
    }
    let against = |(usual, usual_rate): (Period, f64)| {
        let evidence = evidence(&now, &usual);
        let is_missing = is_far_below(now.share(), usual.share())
            && now.share() * now.rate() < usual.share() * usual_rate / 2.0
            && evidence >= (mix.values.len() as f64 / FALSE_BLAME).ln();
        is_missing.then_some(Loss { followed, now, usual_share: usual.share(), usual_rate, evidence })
    };
    // A value that has not come back after its night was not there before either.
    let against_last_week = || {
        let hours =
            mix.in_hours(followed, from - 7 * DAY..until - 7 * DAY).filter(|_| yesterday.is_some_and(was_there))?;
        let usual = hours.into_iter().fold(Period::default(), Period::and);
        against((usual, usual.rate()))
    };
    steady_before(mix, followed, start, &now).and_then(against).or_else(against_last_week)
}

/// Whether some values of one feature are most of what was lost, and the other values have not taken their place.
fn explain_drop(losses: &[Loss]) -> bool {
    let Loss { now, usual_rate, .. } = &losses[0];
    let usual: f64 = losses.iter().map(|loss| loss.usual_share * usual_rate).sum();
    let left: f64 = losses.iter().map(|loss| loss.now.share() * now.rate()).sum();
    let others_gained = (now.rate() - left) - (usual_rate - usual);
    usual - left >= (usual_rate - now.rate()) / 2.0 && others_gained <= (usual - left) * 0.75
}

/// What has gone missing by this time, best first.
pub fn causes(mix: &Mix, frontier: Micros) -> Vec<Cause> {
    let mut found = Vec::new();
    for of_feature in mix.values.chunk_by(|a, b| a.feature() == b.feature()) {
        let tries = LENGTHS.iter().map(|length| frontier.div_euclid(mix.slot_length) - length);
        let tries = tries.filter(|start| *start > mix.slot - SLOTS);
        let tries =
            tries.map(|start| Vec::from_iter(of_feature.iter().filter_map(|it| loss(mix, it, start, frontier))));
        let weighed = tries
            .filter(|losses| !losses.is_empty() && explain_drop(losses))
            .map(|losses| (losses.iter().map(|loss| loss.evidence).sum::<f64>(), losses));
        found.extend(weighed.max_by(|a, b| a.0.total_cmp(&b.0)));
    }
    found.sort_by(|a, b| b.0.total_cmp(&a.0).then(a.1[0].followed.dimension.cmp(&b.1[0].followed.dimension)));
    // The others only go along with the best.
    let least = found.first().map_or(0.0, |(evidence, _)| 0.95 * evidence);
    let losses = found.into_iter().filter(|(evidence, _)| *evidence >= least).flat_map(|(_, mut losses)| {
        losses.sort_by(|a, b| b.evidence.total_cmp(&a.evidence));
        losses
    });
    let cause = |Loss { followed, now, usual_share, .. }| Cause {
        symptom: Symptom::Drop,
        dimension: followed.dimension,
        name: followed.name.clone(),
        value: followed.value.sampled().spelled(),
        failing_share: now.share(),
        passing_share: usual_share,
        against_earlier: true,
        is_tentative: false,
        kafka_partition: followed.last.0,
        kafka_offset: followed.last.1,
        is_first: false,
    };
    losses.take(MAX_CAUSES).map(cause).collect()
}
