//! Carries the samples of a contract over a restart or an edit.

use std::collections::VecDeque;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::mix::Mix;
use super::row::SampledRow;
use super::sample::DrawnRow;
use super::{RuleSamples, Sampler};

/// The names of the fields are a stored format.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Samples {
    /// The paths of the fields in each row.
    fields: Vec<String>,
    messages: usize,
    recent: VecDeque<DrawnRow>,
    rules: Vec<RuleSamples>,
    earlier: VecDeque<Arc<SampledRow>>,
    mix: Option<Mix>,
}

impl Samples {
    /// Leaves only as much as is worth writing to each checkpoint.
    pub fn shrink(&mut self) {
        for rule in &mut self.rules {
            rule.failing.shrink();
            rule.passing.shrink();
        }
    }
}

impl Sampler {
    /// It shares its rows with the sampler.
    pub fn samples(&self) -> Samples {
        Samples {
            fields: self.fields.iter().map(|field| field.path.clone()).collect(),
            messages: self.messages,
            recent: self.recent.clone(),
            rules: self.rules.clone(),
            earlier: self.earlier.clone(),
            mix: self.mix.clone(),
        }
    }

    /// Goes on from earlier samples, without those of the rules that have `changed`, and without what is PII now.
    pub fn resume(&mut self, mut samples: Samples, changed: &[String], has_new_pii: bool) {
        for rule in samples.rules.iter_mut().filter(|rule| changed.contains(&rule.id)) {
            *rule = RuleSamples::default();
        }
        if has_new_pii || !self.fields.iter().map(|field| &field.path).eq(&samples.fields) {
            let place = |field: &super::SampledField| samples.fields.iter().position(|path| *path == field.path);
            let places: Vec<_> = self.fields.iter().map(place).collect();
            let of_rules = samples.rules.iter_mut().flat_map(|rule| {
                rule.failing.rows_mut().chain(rule.passing.rows_mut()).chain(&mut rule.onsets).chain(&mut rule.before)
            });
            for row in samples.recent.iter_mut().map(|drawn| &mut drawn.row).chain(&mut samples.earlier).chain(of_rules)
            {
                *row = Arc::new(row.refitted(&places, &self.pii));
            }
        }
        self.messages = samples.messages;
        self.recent = samples.recent;
        self.rules = samples.rules;
        for rule in &mut self.rules {
            rule.is_breached &= self.null_rates.iter().any(|field| field.slo == rule.id && !field.is_always_sampled);
        }
        self.earlier = samples.earlier;
        if let Some((mix, earlier)) = self.mix.as_mut().zip(samples.mix) {
            mix.resume(earlier, &self.fields, &self.pii);
        }
    }
}
