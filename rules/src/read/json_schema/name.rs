//! The name and the version of a contract that is a JSON Schema, which need have neither.

use crate::Contract;
use crate::read::{File, YamlNode};

const MAX_TITLE_BYTES: usize = 100;

pub(super) fn give(contract: &mut Contract, root: &YamlNode, file: &File) {
    let title = root.text_of("title").map(str::trim).filter(|title| (1..=MAX_TITLE_BYTES).contains(&title.len()));
    // Snowplow's schemas name themselves.
    let own = |key| root.get("self")?.text_of(key);
    contract.version = root.text_of("version").or(own("version")).map(String::from);
    let stated = own("name").or(title);
    contract.name = match stated {
        Some(name) if !name.contains(Contract::is_barred_from_name) => name.to_owned(),
        // As in `page/change/1.0.0.yaml`, whose title is `page/change`.
        Some(name) if is_named_by_version(file) && !name.contains(char::is_whitespace) => {
            name.trim_matches('/').replace(Contract::is_barred_from_name, ".")
        }
        _ => of_file(file),
    };
    if contract.version.is_none() && is_named_by_version(file) {
        let last = root.text_of("$id").and_then(|id| id.trim_end_matches('#').rsplit('/').next());
        contract.version = last.filter(|last| is_version(last)).map(String::from);
    }
}

/// The file's name, or its folder's if the file is named only by a version.
pub(super) fn of_file(file: &File) -> String {
    let folder = file.path.parent().and_then(|folder| folder.file_name()).filter(|_| is_named_by_version(file));
    let name = folder.map_or_else(|| file.stem(), |folder| folder.to_string_lossy().into_owned());
    name.replace(Contract::is_barred_from_name, "_")
}

fn is_named_by_version(file: &File) -> bool {
    let stem = file.path.file_stem().unwrap_or_default().to_string_lossy();
    is_version(&stem) || matches!(&*stem, "current" | "latest")
}

/// As `1.0.0` and `1-0-0` are.
fn is_version(text: &str) -> bool {
    let parts: Vec<_> = text.split(['.', '-']).collect();
    parts.len() == 3 && parts.iter().all(|part| part.parse::<u32>().is_ok())
}
