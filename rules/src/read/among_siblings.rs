//! What a reader may ask of, and tell about, the files that are loaded with its own.

use std::path::Path;
use std::rc::Rc;

use super::file::has_extension;
use super::namesakes::SpareNames;
use super::siblings::key_of;
use super::{File, Loader, without_repeats};
use crate::{Contract, Mistake};

/// How many files are searched for a type.
const MAX_SEARCHED: usize = 5_000;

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
