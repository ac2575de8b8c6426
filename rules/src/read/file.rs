//! The text of one file, and the places in it.

use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;

use super::pii_tags::PiiPaths;
use crate::{Mistake, Place};

/// The characters of a line that a place keeps.
const SHOWN_CHARS: usize = 200;

/// A file or a registry subject, with no byte-order mark and with `\n` for every line break.
pub(crate) struct File {
    pub path: PathBuf,
    pub text: String,
    /// The message, record or table that the including contract asks for.
    pub wanted: Option<String>,
    /// For a registry subject, the text of each schema that it may refer to, by the name that it uses.
    pub references: Option<Rc<BTreeMap<String, String>>>,
    /// For a registry subject, the fields that its metadata tags as PII.
    pub pii_paths: PiiPaths,
    /// For a registry subject, Confluent's `metadata.tags` and `ruleSet`.
    pub tags: BTreeMap<String, Vec<String>>,
    pub rule_set: Option<serde_json::Value>,
    name: Arc<str>,
    /// For text that is a value in another file, the place of that value.
    within: Option<Place>,
    /// Where each line starts, and its text once a place has asked for it.
    lines: Vec<(usize, OnceCell<Arc<str>>)>,
}

impl File {
    pub fn new(path: &Path, text: &str) -> Self {
        let text = text.replace("\r\n", "\n").replace('\r', "\n");
        let starts = std::iter::once(0).chain(text.match_indices('\n').map(|(at, _)| at + 1));
        let lines = starts.map(|start| (start, OnceCell::new())).collect();
        Self {
            path: path.into(),
            name: path.to_string_lossy().into(),
            text,
            wanted: None,
            references: None,
            pii_paths: PiiPaths::default(),
            tags: BTreeMap::new(),
            rule_set: None,
            within: None,
            lines,
        }
    }

    /// Text that stands at `place` in another file, which every mistake in it is blamed on.
    pub fn within(place: &Place, text: &str) -> Self {
        Self { within: Some(place.clone()), ..Self::new(Path::new(&*place.file), text) }
    }

    /// Reads UTF-8, or UTF-16 that starts with a byte-order mark, as PowerShell saves it.
    pub fn decode(path: &Path, bytes: &[u8]) -> Result<Self, Mistake> {
        let (text, encoding, is_damaged) = encoding_rs::UTF_8.decode(bytes);
        let file = Self::new(path, &text);
        if !is_damaged {
            return Ok(file);
        }
        if encoding != encoding_rs::UTF_8 {
            return Err(Mistake::error(&whole(path), "this file is damaged UTF-16").with_hint("save it as UTF-8"));
        }
        let place = file.place_of(file.text.find(char::REPLACEMENT_CHARACTER).unwrap_or(0));
        Err(Mistake::error(&place, "this is not UTF-8 text").with_hint("save the file as UTF-8"))
    }

    pub fn whole(&self) -> Place {
        Place { file: self.name.clone(), ..Place::default() }
    }

    /// Both count from 1, and the column counts characters.
    pub fn place(&self, line: usize, column: usize) -> Place {
        if let Some(place) = &self.within {
            return place.clone();
        }
        let Some((start, shown)) = line.checked_sub(1).and_then(|index| self.lines.get(index)) else {
            return Place { line, column, ..self.whole() };
        };
        let text = shown.get_or_init(|| {
            self.text[*start..].chars().take_while(|c| *c != '\n').take(SHOWN_CHARS).collect::<String>().into()
        });
        Place { file: self.name.clone(), line, column, text: text.clone() }
    }

    /// The place of a byte of the text.
    pub fn place_of(&self, offset: usize) -> Place {
        let line = self.lines.partition_point(|(start, _)| *start <= offset);
        let before = self.text.get(self.lines[line - 1].0..offset).unwrap_or_default();
        self.place(line, before.chars().count() + 1)
    }

    /// The name up to its first dot, which names a contract whose format gives no name.
    pub fn stem(&self) -> String {
        let name = self.path.file_name().unwrap_or_default().to_string_lossy();
        name.split('.').find(|part| !part.is_empty()).unwrap_or("contract").to_owned()
    }

    pub fn has_extension(&self, extension: &str) -> bool {
        has_extension(&self.path, extension)
    }
}

pub(super) fn has_extension(path: &Path, extension: &str) -> bool {
    path.extension().is_some_and(|found| found.eq_ignore_ascii_case(extension))
}

/// The place that stands for a whole file.
pub(super) fn whole(path: &Path) -> Place {
    Place { file: path.to_string_lossy().into(), ..Place::default() }
}
