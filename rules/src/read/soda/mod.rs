//! Soda: the contracts of its versions 3 and 4, and files of SodaCL checks.

mod contract;
mod metric;
mod sections;
mod sodacl;
mod validity;
mod variables;

use super::table::{Check, Skip, TableDefinition, skip};
use super::{File, Loader, YamlNode};
use crate::Contract;

pub(super) fn recognises(root: &YamlNode, _: &File) -> bool {
    is_contract(root) || sections::recognises(root)
}

fn is_contract(root: &YamlNode) -> bool {
    root.has("dataset") && (root.has("columns") || root.has("checks"))
}

pub(super) fn read(root: &YamlNode, file: &File, loader: &mut Loader) -> Vec<Contract> {
    let root = &variables::filled_in(root);
    match is_contract(root) {
        true => contract::read(root, file, loader).into_iter().collect(),
        false => sections::read(root, file, loader),
    }
}

/// Checks inside a contract of another format, where `outer` is the rule that holds them.
pub(super) fn embedded(
    table: &mut TableDefinition,
    outer: &Check,
    node: &YamlNode,
    column: Option<&str>,
) -> Result<(), Skip> {
    if sections::recognises(node) {
        sections::add_own(table, &variables::filled_in(node), outer);
    } else if node.is_list() {
        for item in node.items() {
            sodacl::add(table, item, outer, None);
        }
    } else if node.has("type") {
        contract::add(table, node, None, column, outer);
    } else if node.is_map() {
        sodacl::add(table, node, outer, None);
    } else {
        return skip("its implementation holds no check");
    }
    Ok(())
}
