//! Where inferred contracts go: to standard output, or each to a new file in a folder.

use std::collections::HashSet;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};

/// File systems allow 255 bytes, and a number and `.yaml` may follow.
const STEM_BYTES: usize = 240;

pub(super) struct Destination<'a> {
    folder: Option<&'a Path>,
    /// The names of files that are given out, in lower case as some file systems compare them.
    taken: HashSet<String>,
    has_printed: bool,
}

impl<'a> Destination<'a> {
    pub fn new(folder: Option<&'a Path>) -> Self {
        Self { folder, taken: HashSet::new(), has_printed: false }
    }

    /// The file for a contract, if it goes to one. It fails if that exists, before any work is spent on it.
    pub fn place(&mut self, name: &str) -> anyhow::Result<Option<PathBuf>> {
        let Some(folder) = self.folder else { return Ok(None) };
        let stem = stem(name);
        let mut numbered = stem.clone();
        let mut number = 1;
        while !self.taken.insert(numbered.to_lowercase()) {
            number += 1;
            numbered = format!("{stem}-{number}");
        }
        let path = folder.join(format!("{numbered}.yaml"));
        ensure!(!path.exists(), "{} exists, and is left as it is; remove it to infer it again", path.display());
        Ok(Some(path))
    }

    pub fn write(&mut self, place: Option<&Path>, text: &str) -> anyhow::Result<()> {
        let Some((folder, path)) = self.folder.zip(place) else {
            let separator = if self.has_printed { "---\n" } else { "" };
            self.has_printed = true;
            return Ok(write!(std::io::stdout(), "{separator}{text}")?);
        };
        std::fs::create_dir_all(folder)
            .and_then(|()| std::fs::File::create_new(path)?.write_all(text.as_bytes()))
            .with_context(|| format!("cannot write {}", path.display()))
    }
}

/// The name of a file that stays in its folder, and that a search for contracts does not pass over.
fn stem(name: &str) -> String {
    let mut stem = name.replace(|c: char| !c.is_alphanumeric() && !"._-".contains(c), "_");
    stem.truncate(stem.floor_char_boundary(STEM_BYTES));
    if stem.starts_with(['.', '-']) {
        stem.insert(0, '_');
    }
    if stem == "stipule" || stem.ends_with(".test") {
        stem.push('_');
    }
    stem
}
