//! What a reader works with: other files, and the list of mistakes.

use std::collections::{BTreeSet, HashSet};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use super::file::{File, whole};
use super::files::{Disk, Files};
use super::node::YamlNode;
use super::{LoadOptions, yaml};
use crate::model::mistake::quoted;
use crate::{Level, Mistake, Place, View};

/// Loads one file and whatever that file includes, and collects their mistakes.
#[derive(Default)]
pub(crate) struct Loader {
    pub options: LoadOptions,
    pub mistakes: Vec<Mistake>,
    /// The views that belong to no contract.
    pub(super) views: Vec<View>,
    /// Every other file that was read or looked for.
    pub(super) included: Vec<PathBuf>,
    /// The names under `environments`.
    pub(super) environments: BTreeSet<String>,
    /// The contracts that need not list their fields.
    pub(super) open_tables: Vec<String>,
    /// The file at hand is another contract's `schema`.
    pub(super) in_schema: bool,
    /// The schema at hand is one that messages were written with, so its names are facts and no mistakes.
    pub(super) is_of_writer: bool,
    /// What this file shares with the others that are loaded with it.
    pub(super) siblings: Rc<super::siblings::Siblings>,
    /// The names that contracts of several files have. A table of such a name adds its schema to it.
    pub(super) shared_names: Rc<HashSet<String>>,
    /// Some of the contracts are tables, which can take longer names.
    pub(super) has_tables: bool,
    /// The lines of the contracts that stand for many tables. A contract for one of those tables takes its place.
    pub(super) defaults: Vec<usize>,
}

impl Loader {
    pub fn error(&mut self, place: &Place, message: impl Into<String>, hint: impl Into<String>) {
        self.mistakes.push(Mistake::error(place, message).with_hint(hint));
    }

    pub fn warn(&mut self, place: &Place, message: impl Into<String>, hint: impl Into<String>) {
        self.mistakes.push(Mistake::warning(place, message).with_hint(hint));
    }

    /// Whether an error has been found since there were `count` mistakes.
    pub fn failed_since(&self, count: usize) -> bool {
        self.mistakes[count..].iter().any(|mistake| mistake.level == Level::Error)
    }

    /// Reads the file that `from` refers to as `name` at `place`, which is then no contract of its own. The caller
    /// reports the mistake, or tries another name.
    pub fn include(&mut self, from: &File, name: &str, place: &Place) -> Result<File, Mistake> {
        if let Some(references) = &from.references {
            let text = references.get(name).ok_or_else(|| {
                Mistake::error(place, format!("the subject has no reference named {}", quoted(name)))
                    .with_hint("register the schema together with its references")
            })?;
            let mut file = File::decode(Path::new(name), text.as_bytes())?;
            file.references = Some(Rc::clone(references));
            return Ok(file);
        }
        if name.contains("://") {
            return Err(Mistake::error(place, format!("{} is not a local file", quoted(name)))
                .with_hint("nothing is fetched from the network: save it beside this file and give its path"));
        }
        let path = from.path.parent().unwrap_or(Path::new("")).join(name);
        let file = self.open(&path, place);
        self.included.push(path);
        file
    }

    /// Reads a file, and blames `place` if that cannot be done.
    pub(super) fn open(&self, path: &Path, place: &Place) -> Result<File, Mistake> {
        let limit = self.options.max_bytes;
        let bytes = self.options.files().read(path, limit.saturating_add(1)).map_err(|error| {
            let name = quoted(&path.to_string_lossy());
            match error.kind() {
                ErrorKind::NotFound if place.line > 0 => Mistake::error(place, format!("there is no file {name}"))
                    .with_hint("a path is relative to the file that holds it"),
                ErrorKind::NotFound => Mistake::error(place, format!("there is no file or folder {name}")),
                _ => Mistake::error(place, format!("cannot read {name}: {error}")),
            }
        })?;
        if bytes.len() > limit {
            return Err(Mistake::error(&whole(path), format!("this file is larger than {limit} bytes"))
                .with_hint("split it up, or raise `limits.contract_bytes`"));
        }
        File::decode(path, &bytes)
    }

    /// The one YAML or JSON document of an included file.
    pub fn tree(&mut self, file: &File) -> Option<YamlNode> {
        let documents = yaml::parse(file, &mut self.mistakes);
        let mut documents = self.report(documents)?;
        if documents.len() != 1 {
            let message = format!("this file holds {} documents", documents.len());
            self.error(&file.whole(), message, "a file that another refers to holds exactly one");
            return None;
        }
        documents.pop()
    }

    /// The value, or none after its mistake has been noted.
    pub fn report<T>(&mut self, result: Result<T, Mistake>) -> Option<T> {
        match result {
            Ok(value) => return Some(value),
            Err(mistake) => self.mistakes.push(mistake),
        }
        None
    }
}

impl LoadOptions {
    pub(super) fn files(&self) -> &dyn Files {
        self.files.as_deref().unwrap_or(&Disk)
    }
}
