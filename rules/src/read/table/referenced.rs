//! Columns that only another table names.

use std::collections::{HashMap, HashSet};

use crate::{Contract, Field};

/// Declares each column that is referred to, in those tables that need not list theirs.
pub(crate) fn declare_referenced(contracts: &mut [Contract], open: &HashSet<String>) {
    let mut wanted: HashMap<String, Vec<String>> = HashMap::new();
    let references = contracts.iter().flat_map(|it| &it.fields).filter_map(|field| field.references.as_ref());
    for (table, column) in references.filter_map(|reference| reference.target.rsplit_once('.')) {
        wanted.entry(table.into()).or_default().push(column.into());
    }
    for contract in contracts.iter_mut().filter(|contract| open.contains(&contract.name)) {
        let mut known: HashSet<_> = contract.fields.iter().map(|field| field.name.to_lowercase()).collect();
        for name in wanted.get(&contract.name).into_iter().flatten().filter(|name| known.insert(name.to_lowercase())) {
            contract.fields.push(Field { name: name.clone(), place: contract.place.clone(), ..Field::default() });
        }
    }
}
