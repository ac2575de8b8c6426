//! How far a schema's named types are written out as fields. Each use of a type is a copy, so a short schema can
//! stand for a vast tree.

use super::Loader;
use crate::Place;

const MAX_DEPTH: usize = 24;
const MAX_FIELDS: usize = 10_000;

#[derive(Default)]
pub(super) struct Budget {
    spent: usize,
    warned: bool,
}

impl Budget {
    /// Counts a field, and tells whether it may have a type and fields of its own. If not, it is read as `json`.
    pub fn spend(&mut self, depth: usize) -> bool {
        self.spent += 1;
        depth <= MAX_DEPTH && self.spent <= MAX_FIELDS
    }

    pub fn warn_once(&mut self, place: &Place, loader: &mut Loader) {
        if !std::mem::replace(&mut self.warned, true) {
            let message =
                format!("fields past the first {MAX_FIELDS}, or over {MAX_DEPTH} levels deep, are read as `json`");
            loader.warn(place, message, "what they hold is not checked");
        }
    }
}
