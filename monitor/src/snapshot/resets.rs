//! Counts and logs each loss of state.

use std::collections::BTreeMap;

use stipule_engine::{Fresh, Loss};

/// How often state has started anew since the process began, by the reason.
#[derive(Clone, Debug)]
pub struct Resets(BTreeMap<&'static str, u64>);

impl Default for Resets {
    fn default() -> Self {
        Self(["definition", "layout", "masks", "input", "failed", "topic"].map(|reason| (reason, 0)).into())
    }
}

impl Resets {
    pub fn each(&self) -> impl Iterator<Item = (&'static str, u64)> {
        self.0.iter().map(|(reason, count)| (*reason, *count))
    }

    pub(crate) fn note(&mut self, reason: &'static str, what: std::fmt::Arguments<'_>) {
        tracing::warn!("{}", crate::text::one_line(&what.to_string(), 1_000));
        *self.0.entry(reason).or_default() += 1;
    }

    pub(crate) fn note_views(&mut self, fresh: &[Fresh]) {
        for Fresh { name, loss, .. } in fresh {
            let Some(loss) = loss else { continue };
            let reason = match loss {
                Loss::Definition => "definition",
                Loss::Layout => "layout",
                Loss::Masks => "masks",
                Loss::Input(_) => "input",
                Loss::Failed(_) => "failed",
            };
            self.note(reason, format_args!("the state of {name} was reset: {loss}"));
        }
    }

    pub(crate) fn note_topic(&mut self, contract: &str, before: &str, now: &str) {
        self.note("topic", format_args!("the counts of {contract} were reset: it read {before}, and now reads {now}"));
    }
}
