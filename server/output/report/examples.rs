//! The first few violations of each rule, which are where a reader of a file starts looking.

use std::collections::HashMap;

use arrow::array::{AsArray, RecordBatch};
use stipule_engine::Changes;
use stipule_monitor::alerts::Violation;
use stipule_monitor::status::rows;

const EXAMPLES: usize = 3;
/// How many violations of a rule are looked through for values that differ.
const LOOKED_AT: usize = 200;

#[derive(Default)]
pub struct Examples {
    /// By contract and rule, with how many have been looked at.
    found: HashMap<String, HashMap<String, (Vec<Violation>, usize)>>,
}

impl Examples {
    pub fn note(&mut self, violations: &Changes) {
        let (Some(contracts), Some(rules)) = (violations.column("contract"), violations.column("rule")) else { return };
        let found = self.found.entry(contracts.as_string::<i32>().value(0).to_owned()).or_default();
        let mut last = None;
        let mut starts = rules.as_string::<i32>().iter().flatten().filter(|rule| last.replace(*rule) != Some(*rule));
        if starts.all(|rule| found.get(rule).is_some_and(|(_, looked_at)| *looked_at >= LOOKED_AT)) {
            return;
        }
        let names = ["rule", "field", "observed", "message", "kafka_partition", "kafka_offset"];
        let Ok(batch) =
            RecordBatch::try_from_iter(names.into_iter().filter_map(|name| Some((name, violations.column(name)?))))
        else {
            return;
        };
        for example in rows::each(&[batch]).map(Violation::of_row) {
            let (examples, looked_at) = found.entry(example.rule.clone()).or_default();
            *looked_at += 1;
            let repeats =
                |index: &usize| examples[..*index].iter().any(|earlier| earlier.observed == examples[*index].observed);
            if examples.len() < EXAMPLES {
                examples.push(example);
            } else if let Some(repeat) = (0..EXAMPLES)
                .rfind(repeats)
                .filter(|_| *looked_at <= LOOKED_AT && examples.iter().all(|kept| kept.observed != example.observed))
            {
                examples.remove(repeat);
                examples.push(example);
            }
        }
    }

    pub fn of(&self, contract: &str, rule: &str) -> Option<Vec<Violation>> {
        let mut examples = self.found.get(contract)?.get(rule)?.0.clone();
        examples.sort_by_key(|example| (example.kafka_partition, example.kafka_offset));
        Some(examples)
    }
}
