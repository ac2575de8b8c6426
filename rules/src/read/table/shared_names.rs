//! Tables of one name, such as a dbt source and the model that is built from it.

use super::TableDefinition;
use crate::Place;
use crate::read::{File, Loader, is_topic};

/// The name of a table's contract, which is `PREFIX.NAME` if another contract has the same.
pub(crate) fn contract_name(name: &str, prefix: &str, loader: &Loader) -> String {
    match loader.shared_names.contains(name) && !prefix.is_empty() {
        true => format!("{prefix}.{name}"),
        false => name.into(),
    }
}

impl TableDefinition {
    /// An open table. One of the same name in another schema is another table, with a topic of its own.
    pub fn in_schema(name: &str, schema: &str, place: &Place, loader: &mut Loader) -> Self {
        loader.has_tables = true;
        let mut table = Self::open(&contract_name(name, schema, loader), place);
        table.other_names.push(name.into());
        table
    }

    /// An open table of which other files may have checks too. All of them are about one topic.
    pub fn in_file(name: &str, file: &File, place: &Place, loader: &mut Loader) -> Self {
        let stem = file.stem();
        let says_nothing = stem == name || matches!(stem.as_str(), "checks" | "contract" | "suite");
        let folder = file.path.parent().and_then(|folder| folder.file_name()).filter(|_| says_nothing);
        let prefix = folder.map_or(stem, |folder| folder.to_string_lossy().into());
        let mut table = Self::in_schema(name, &prefix, place, loader);
        if loader.shared_names.contains(name) && is_topic(name) {
            table.contract.source.topic = Some(name.into());
        }
        table
    }
}
