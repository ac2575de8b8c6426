//! The rows of a relation that queries see. A copy shares its chunks, which is what makes a snapshot cheap.

mod bag;
mod newest;

use std::sync::Arc;

use arrow::datatypes::DataType;

use super::saved::{DamagedState, Saved};
use crate::data::change::Change;
pub(crate) use bag::Bag;
pub(crate) use newest::NewestRows;

#[derive(Clone, Default)]
pub(crate) enum Kept {
    #[default]
    Nothing,
    Newest(NewestRows),
    All(Bag),
}

impl Kept {
    pub fn push(&mut self, change: &Change) {
        match self {
            Self::Nothing => {}
            Self::Newest(rows) => rows.push(change),
            Self::All(bag) => bag.push(change),
        }
    }

    /// Its rows, each with how often it is there.
    pub fn rows(&self, types: &Arc<[DataType]>) -> Vec<Change> {
        match self {
            Self::Nothing => Vec::new(),
            Self::Newest(rows) => rows.rows(types),
            Self::All(bag) => bag.rows(types),
        }
    }

    /// What has changed since the copy before this one, or `None` if some of that is gone.
    pub fn changes_since(&self, earlier: &Self, types: &Arc<[DataType]>) -> Option<Vec<Change>> {
        match (self, earlier) {
            (Self::Newest(rows), Self::Newest(earlier)) => rows.changes_since(earlier, types),
            (Self::All(bag), Self::All(earlier)) => bag.changes_since(earlier, types),
            _ => None,
        }
    }

    pub fn len(&self) -> usize {
        match self {
            Self::Nothing => 0,
            Self::Newest(rows) => rows.len(),
            Self::All(bag) => bag.len(),
        }
    }

    pub fn bytes(&self) -> usize {
        match self {
            Self::Nothing => 0,
            Self::Newest(rows) => rows.bytes(),
            Self::All(bag) => bag.bytes(),
        }
    }

    pub fn save(&self) -> Saved {
        match self {
            Self::Nothing => Saved::default(),
            Self::Newest(rows) => rows.save(),
            Self::All(bag) => bag.save(),
        }
    }

    pub fn restore(&mut self, saved: &Saved) -> Result<(), DamagedState> {
        match self {
            Self::Nothing => {}
            Self::Newest(rows) => rows.restore(saved)?,
            Self::All(bag) => bag.restore(saved),
        }
        Ok(())
    }
}
