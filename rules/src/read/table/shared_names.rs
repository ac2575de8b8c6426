//! Tables of one name, such as a dbt source and the model that is built from it.

use std::collections::HashSet;

use super::TableDefinition;
use crate::read::{File, Loader, native};
use crate::{Contract, Place};

/// The names that several contracts without a version have.
pub(crate) fn shared_names<'c>(contracts: impl Iterator<Item = &'c Contract>) -> HashSet<String> {
    let mut seen = HashSet::new();
    let names = contracts.filter(|contract| contract.version.is_none()).map(|contract| &contract.name);
    names.filter(|name| !seen.insert(*name)).cloned().collect()
}

impl File {
    /// What tells this file's table from one of the same name in another: the file's name, or else its folder's.
    pub fn qualifier(&self, table: &str) -> String {
        let stem = self.stem();
        let folder = self.path.parent().and_then(|folder| folder.file_name());
        match folder.filter(|_| stem == table || matches!(stem.as_str(), "checks" | "contract" | "suite")) {
            Some(folder) => folder.to_string_lossy().into(),
            None => stem,
        }
    }
}

impl Loader {
    /// The name of a table's contract, which is `QUALIFIER.NAME` if another contract has the same.
    pub fn contract_name(&self, name: &str, qualifier: &str) -> String {
        match self.shared_names.contains(name) && !qualifier.is_empty() {
            true => format!("{qualifier}.{name}"),
            false => name.into(),
        }
    }
}

impl TableDefinition {
    /// An open table whose topic is its name, whatever its contract is called.
    pub fn qualified(name: &str, qualifier: &str, place: &Place, loader: &Loader) -> Self {
        let own = loader.contract_name(name, qualifier);
        let mut table = Self::open(&own, place);
        if own != name {
            table.other_names.push(name.into());
            table.contract.source.topic = native::is_topic(name).then(|| name.into());
        }
        table
    }
}
