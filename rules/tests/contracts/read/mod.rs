//! Loading contracts.

mod damage;
mod folders;
mod mistakes;
mod native;
mod pii_tags;
mod reference;
mod schemas;
mod tables;

use std::path::PathBuf;
use std::sync::Arc;

use stipule_rules::{Contract, LoadOptions, LoadedFiles, MemoryFiles, load};

pub fn options_for<C: Into<Vec<u8>> + Copy>(files: &[(&str, C)]) -> LoadOptions {
    LoadOptions { files: Some(Arc::new(files.iter().copied().collect::<MemoryFiles>())), ..LoadOptions::default() }
}

/// Loads the first of these files, which may include the others.
pub fn load_first<C: Into<Vec<u8>> + Copy>(files: &[(&str, C)]) -> LoadedFiles {
    load(&[PathBuf::from(files[0].0)], &options_for(files))
}

pub fn rendered(loaded: &LoadedFiles) -> String {
    loaded.mistakes.iter().map(|mistake| format!("{mistake}\n")).collect()
}

/// The one contract of a file that has no mistakes.
#[track_caller]
fn contract(name: &str, text: &str) -> Contract {
    let mut loaded = load_first(&[(name, text)]);
    assert_eq!(rendered(&loaded), "");
    assert_eq!(loaded.contracts.len(), 1);
    loaded.contracts.remove(0)
}

/// The title and the body of each section that a line `--- TITLE` opens.
pub fn sections(text: &str) -> impl Iterator<Item = (&str, &str)> {
    text.split("\n--- ").skip(1).map(|section| section.split_once('\n').unwrap_or((section, "")))
}
