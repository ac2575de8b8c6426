//! Finds the values that are far more common among failing rows than among passing ones, beyond what chance gives.

use std::collections::{BTreeMap, BTreeSet};

use super::Cause;
use super::row::{SampledField, SampledRow, SampledValue};
use crate::alerts::Dimension;

const MAX_CAUSES: usize = 3;
/// By how much a value's share of the failing rows must exceed its share of the passing ones.
const MIN_LIFT: f64 = 0.3;
/// The chance that one comparison names anything at all where nothing is to blame.
const FALSE_BLAME: f64 = 0.001;

pub struct Comparison<'a> {
    pub fields: &'a [SampledField],
    /// For each field, whether the broken rules read it.
    pub own: Vec<bool>,
    pub failing: Vec<&'a SampledRow>,
    pub onsets: Vec<&'a SampledRow>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Feature<'a> {
    Header(SampledValue<'a>),
    SchemaId,
    Field(usize),
    Partition,
}

impl Feature<'_> {
    fn of(self, row: &SampledRow) -> SampledValue<'_> {
        match self {
            Self::Header(name) => {
                row.headers().filter(|header| header.0 == name).last().map_or(SampledValue::Null, |header| header.1)
            }
            Self::SchemaId => row.schema_id(),
            Self::Field(index) => row.field(index),
            Self::Partition => SampledValue::Integer(row.partition.into()),
        }
    }
}

#[derive(Clone, Copy)]
struct Suspect<'a> {
    feature: Feature<'a>,
    value: SampledValue<'a>,
    failing: Count,
    passing: Count,
}

#[derive(Clone, Copy)]
struct Count {
    with: usize,
    all: usize,
}

impl Count {
    fn share(self) -> f64 {
        self.with as f64 / self.all.max(1) as f64
    }
}

impl<'a> Suspect<'a> {
    fn new(feature: Feature<'a>, value: SampledValue<'a>, failing: &[&SampledRow], passing: &[&SampledRow]) -> Self {
        let count = |rows: &[&SampledRow]| Count {
            with: rows.iter().filter(|row| feature.of(row) == value).count(),
            all: rows.len(),
        };
        Self { feature, value, failing: count(failing), passing: count(passing) }
    }

    fn marks(&self, row: &SampledRow) -> bool {
        self.feature.of(row) == self.value
    }

    fn lift(&self) -> f64 {
        self.failing.share() - self.passing.share()
    }

    /// By Fisher's exact test, one-sided.
    fn stands_out(&self, tried: usize) -> bool {
        let ln_choose = |n: usize, k: usize| (0..k).map(|i| ((n - i) as f64 / (i + 1) as f64).ln()).sum::<f64>();
        let failing = self.failing;
        let passing = self.passing;
        let with = failing.with + passing.with;
        let chance = || {
            let all = ln_choose(failing.all + passing.all, with);
            let each = |k| (ln_choose(failing.all, k) + ln_choose(passing.all, with - k) - all).exp();
            (failing.with..=with.min(failing.all)).map(each).sum::<f64>()
        };
        self.lift() >= MIN_LIFT && failing.with >= 3 && chance() * tried as f64 <= FALSE_BLAME
    }
}

impl<'a> Comparison<'a> {
    /// `usual` are rows that pass, enough of them to tell an identifier from a value that many messages share.
    pub fn against(&self, passing: &[&'a SampledRow], usual: &[&'a SampledRow]) -> Vec<Cause> {
        self.suspects(passing, usual).iter().filter_map(|suspect| self.cause(suspect, false)).collect()
    }

    /// For a release that replaced the one before and fails now and then. Anything that changes with time could pass
    /// for that, so the value must be new and all but universal.
    pub fn against_earlier(&self, earlier: &[&'a SampledRow]) -> Vec<Cause> {
        let is_new = |suspect: &&Suspect| {
            suspect.feature != Feature::Partition && suspect.failing.with >= 20 && suspect.lift() >= 0.95
        };
        self.suspects(earlier, earlier).iter().filter(is_new).filter_map(|suspect| self.cause(suspect, true)).collect()
    }

    /// Best first, without those that only stand out by going along with a better one.
    fn suspects(&self, passing: &[&'a SampledRow], usual: &[&'a SampledRow]) -> Vec<Suspect<'a>> {
        let mut all = Vec::new();
        for feature in self.features(usual) {
            let values: BTreeSet<_> = self.failing.iter().map(|row| feature.of(row)).collect();
            // A field is NULL also where it is mistyped, which is the failure and not its cause.
            let is_named = |value: &SampledValue| {
                *value != SampledValue::Other && (*value != SampledValue::Null || matches!(feature, Feature::Header(_)))
            };
            all.extend(
                values.into_iter().filter(is_named).map(|value| Suspect::new(feature, value, &self.failing, passing)),
            );
        }
        let tried = all.len();
        all.retain(|suspect| suspect.stands_out(tried) && !self.follows_from_own(suspect.feature, usual));
        all.sort_by(|a, b| b.lift().total_cmp(&a.lift()));
        let mut chosen: Vec<Suspect> = Vec::new();
        for suspect in all {
            let unexplained = |rows: &[&'a SampledRow]| -> Vec<_> {
                rows.iter().copied().filter(|row| chosen.iter().all(|better| !better.marks(row))).collect()
            };
            let as_good = chosen.first().is_none_or(|best| suspect.lift() >= 0.95 * best.lift());
            let adds =
                || Suspect::new(suspect.feature, suspect.value, &unexplained(&self.failing), &unexplained(passing));
            if chosen.len() < MAX_CAUSES && (as_good || adds().stands_out(tried)) {
                chosen.push(suspect);
            }
        }
        chosen
    }

    /// Those with few values. One with many is an identifier, which may well be a person's.
    fn features(&self, passing: &[&'a SampledRow]) -> BTreeSet<Feature<'a>> {
        let rows = self.failing.iter().chain(passing);
        let headers = rows.flat_map(|row| row.headers().map(|(name, _)| Feature::Header(name)));
        let fields = (0..self.fields.len()).filter(|index| !self.own[*index]).map(Feature::Field);
        let mut features: BTreeSet<_> = headers.chain(fields).collect();
        features.retain(|feature| {
            passing.iter().map(|row| feature.of(row)).collect::<BTreeSet<_>>().len() <= (passing.len() / 2).max(4)
        });
        features.extend([Feature::SchemaId, Feature::Partition]);
        features
    }

    /// Whether, in messages that pass, the feature varies and a field of the broken rule settles it, as a country does
    /// a currency. It then differs in failing messages just because that field does.
    fn follows_from_own(&self, feature: Feature, passing: &[&SampledRow]) -> bool {
        let mut counts = BTreeMap::new();
        for row in passing {
            *counts.entry(feature.of(row)).or_insert(0) += 1;
        }
        let usual = counts.into_iter().max_by_key(|(_, count)| *count).map(|(value, _)| value);
        (0..self.fields.len()).filter(|index| self.own[*index]).any(|own| {
            let mut settled = BTreeMap::new();
            let mut confirmed = 0;
            let agrees = passing.iter().all(|row| {
                let value = feature.of(row);
                let earlier = settled.insert(row.field(own), value);
                confirmed += usize::from(earlier.is_some() && Some(value) != usual);
                earlier.is_none_or(|earlier| earlier == value)
            });
            agrees && confirmed >= 3
        })
    }

    fn cause(&self, suspect: &Suspect, against_earlier: bool) -> Option<Cause> {
        let spelled = |value| match value {
            SampledValue::Text(text) => Some(text.to_owned()),
            SampledValue::Integer(number) => Some(number.to_string()),
            SampledValue::Null | SampledValue::Other => None,
        };
        let (dimension, name) = match suspect.feature {
            Feature::Header(name) => (Dimension::Header, spelled(name)),
            Feature::SchemaId => (Dimension::SchemaId, None),
            Feature::Field(index) => (Dimension::Field, Some(self.fields[index].path.clone())),
            Feature::Partition => (Dimension::Partition, None),
        };
        let earliest =
            self.onsets.iter().chain(&self.failing).filter(|row| suspect.marks(row)).min_by_key(|row| row.seq)?;
        Some(Cause {
            dimension,
            name,
            value: spelled(suspect.value),
            failing_share: suspect.failing.share(),
            passing_share: suspect.passing.share(),
            against_earlier,
            kafka_partition: earliest.partition,
            kafka_offset: earliest.offset,
            is_first: self.onsets.iter().any(|onset| onset.seq == earliest.seq),
        })
    }
}
