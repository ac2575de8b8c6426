//! The rows of a relation that queries see. A copy shares its chunks, which is what makes a snapshot cheap.

mod bag;
mod newest;

use std::sync::Arc;

use arrow::datatypes::DataType;

use stipule_decode::Micros;

use super::chunk::Footprint;
use super::error::{DamagedState, SegmentError};
use super::saved::Saved;
use crate::data::change::Change;
pub(crate) use bag::Bag;
pub(crate) use newest::NewestRows;

pub(crate) type KeptRows = Box<dyn Iterator<Item = Result<Change, SegmentError>> + Send>;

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

    /// Its rows, each with how often it is there, read a part at a time. Each of `bounds` is a column and a time, and rows
    /// that are before that may be left out.
    pub fn scan(&self, types: &Arc<[DataType]>, bounds: &[(usize, Micros)]) -> KeptRows {
        match self {
            Self::Nothing => Box::new(std::iter::empty()),
            Self::Newest(rows) => Box::new(rows.scan(types)),
            Self::All(bag) => match bag.scan(types.clone(), bounds) {
                Ok(rows) => Box::new(rows),
                Err(error) => Box::new(std::iter::once(Err(error))),
            },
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

    pub fn footprint(&self) -> Footprint {
        match self {
            Self::Nothing => Footprint::default(),
            Self::Newest(rows) => rows.footprint(),
            Self::All(bag) => bag.rows.footprint(),
        }
    }

    pub fn save(&self) -> Saved {
        match self {
            Self::Nothing => Saved::default(),
            Self::Newest(rows) => rows.save(),
            Self::All(bag) => Saved::of_runs(&bag.rows),
        }
    }

    pub fn restore(&mut self, saved: &Saved) -> Result<(), DamagedState> {
        match self {
            Self::Nothing => Ok(()),
            Self::Newest(rows) => rows.restore(saved),
            Self::All(bag) => bag.restore(saved),
        }
    }
}
