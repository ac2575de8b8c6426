//! What the files of one load share. Folders of schemas hold more than contracts: types that others use, schemas of
//! values that are no messages, and the same name twice. None of those refuses the rest.

use std::cell::RefCell;
use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use super::namesakes::{self, SpareNames};
use super::{File, LoadedFiles};
use crate::{Contract, Level, Mistake};

#[derive(Default)]
pub(super) struct Siblings {
    pub paths: Vec<PathBuf>,
    /// The files that have been searched, with none for one that cannot be read.
    pub texts: RefCell<HashMap<PathBuf, Option<Rc<File>>>>,
    /// The files that gave a part to another, and may still be contracts.
    pub consulted: RefCell<Vec<PathBuf>>,
    pub left_out: RefCell<Vec<Mistake>>,
    /// By the place and the name of a contract.
    pub spare_names: RefCell<HashMap<(String, String), SpareNames>>,
}

impl Siblings {
    pub fn new(paths: impl IntoIterator<Item = PathBuf>) -> Self {
        Self { paths: paths.into_iter().collect(), ..Self::default() }
    }

    /// Tells what was left out, and gives each contract a name of its own. `is_part` knows the files that others include.
    pub fn settle(&self, loaded: &mut LoadedFiles, is_part: impl Fn(&Path) -> bool) {
        loaded.files.append(&mut self.consulted.borrow_mut());
        let has_others = !loaded.contracts.is_empty() || !loaded.broken.is_empty() || !loaded.views.is_empty();
        for mut mistake in self.left_out.take() {
            if !has_others {
                loaded.mistakes.push(mistake);
            } else if !is_part(Path::new(&*mistake.place.file)) {
                mistake.level = Level::Warning;
                mistake.message += ", so it is left out";
                loaded.mistakes.push(mistake);
            }
        }
        let spare_names = self.spare_names.borrow();
        namesakes::tell_apart(loaded, |contract| spare_names.get(&key_of(contract)));
    }
}

pub(super) fn key_of(contract: &Contract) -> (String, String) {
    (contract.place.to_string(), contract.name.clone())
}
