//! What the files of one load share. Folders of schemas hold more than contracts: types that others use, schemas of
//! values that are no messages, and the same name twice. None of those refuses the rest.

use std::cell::RefCell;
use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use super::file::has_extension;
use super::namesakes::{self, SpareNames};
use super::{File, LoadedFiles, Loader, without_repeats};
use crate::{Contract, Level, Mistake};

/// How many files are searched for a type.
const MAX_SEARCHED: usize = 5_000;

#[derive(Default)]
pub(super) struct Siblings {
    paths: Vec<PathBuf>,
    /// The files that have been searched, with none for one that cannot be read.
    texts: RefCell<HashMap<PathBuf, Option<Rc<File>>>>,
    /// The files that gave a part to another, and may still be contracts.
    consulted: RefCell<Vec<PathBuf>>,
    left_out: RefCell<Vec<Mistake>>,
    /// By the place and the name of a contract.
    spare_names: RefCell<HashMap<(String, String), SpareNames>>,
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

fn key_of(contract: &Contract) -> (String, String) {
    (contract.place.to_string(), contract.name.clone())
}

impl Loader {
    /// Notes why something is no contract. It is a warning if anything else loads, and an error if nothing does or if a
    /// contract needs it as its schema.
    pub fn leave_out(&mut self, mistake: Mistake) {
        if self.in_schema {
            self.mistakes.push(mistake);
        } else {
            self.siblings.left_out.borrow_mut().push(mistake);
        }
    }

    /// Says that nobody chose this contract's name, and which names it may take if another has the same. Contracts of
    /// different `families` are not versions of one another.
    pub fn may_rename(&self, contract: &Contract, family: Option<&str>, names: impl IntoIterator<Item = String>) {
        let spare = SpareNames { names: names.into_iter().collect(), family: family.map(String::from) };
        self.siblings.spare_names.borrow_mut().insert(key_of(contract), spare);
    }

    /// Notes that a file gave a part to the one at hand. Unlike one that is included, it may still be a contract.
    pub fn consult(&self, path: &Path) {
        self.siblings.consulted.borrow_mut().push(path.into());
    }

    /// The other files that hold some text: first those in the folder of `from`, then the rest of this load.
    pub fn siblings_mentioning(&self, from: &File, extensions: &[&str], text: &str) -> Vec<Rc<File>> {
        if from.references.is_some() {
            return Vec::new();
        }
        let folder = from.path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
        let mut beside = self.options.files().list(folder).ok().flatten().unwrap_or_default();
        beside.sort();
        let beside = beside.iter().filter_map(|path| Some(from.path.with_file_name(path.file_name()?)));
        let paths = beside.chain(self.siblings.paths.iter().cloned());
        let paths = paths.filter(|path| *path != from.path && extensions.iter().any(|one| has_extension(path, one)));
        let mut texts = self.siblings.texts.borrow_mut();
        let files = without_repeats(paths).into_iter().take(MAX_SEARCHED).filter_map(|path| {
            texts.entry(path).or_insert_with_key(|path| self.open(path, &from.whole()).ok().map(Rc::new)).clone()
        });
        files.filter(|file| file.text.contains(text)).collect()
    }
}
