//! The records of an operator's state, kept current beside it, so that a checkpoint has nothing to copy.
//!
//! The operator notes each record that it gains with a positive weight, and each that it loses with a negative one.
//! While its state is small the journal is off, and a checkpoint has it note all its records instead.

use std::sync::Arc;

use super::runs::{RunTarget, SortedRuns};
use super::saved::Saved;
use super::storage::Storage;

#[derive(Default)]
pub(crate) enum Journal {
    #[default]
    Off,
    /// For one checkpoint.
    Once(Box<Saved>),
    On(Box<SortedRuns>),
}

impl Journal {
    pub fn on(storage: Arc<Storage>) -> Self {
        Self::On(Box::new(SortedRuns::new(RunTarget { storage, time: None })))
    }

    #[inline]
    pub fn is_on(&self) -> bool {
        matches!(self, Self::On(_))
    }

    #[inline]
    pub fn note(&mut self, weight: i64, write: impl FnOnce(&mut Vec<u8>)) {
        match self {
            Self::Off => {}
            Self::Once(saved) => saved.record(weight, write),
            Self::On(runs) => _ = runs.push(weight, write),
        }
    }

    /// The operator still has all that the journal holds, so a damaged one only needs to be started again.
    pub fn drop_if_damaged(&mut self) {
        if let Self::On(runs) = self
            && let Some(error) = &runs.damage
        {
            tracing::error!("the state of a view is being written again from memory, since {error}");
            *self = Self::Off;
        }
    }

    pub fn disk_bytes(&self) -> u64 {
        if let Self::On(runs) = self { runs.footprint().disk_bytes } else { 0 }
    }

    pub fn save(&mut self) -> Saved {
        match std::mem::take(self) {
            Self::Off => Saved::default(),
            Self::Once(saved) => *saved,
            Self::On(mut runs) => {
                runs.seal();
                let saved = Saved::of_runs(&runs);
                *self = Self::On(runs);
                saved
            }
        }
    }
}
