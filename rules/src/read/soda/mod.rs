//! Soda: the contracts of its versions 3 and 4, and files of SodaCL checks.

mod check;
mod contract;
mod sodacl;

use super::table::{Check, Skip, TableDefinition, skip};
use super::{File, Loader, YamlNode};
use crate::Contract;

pub(super) fn recognises(root: &YamlNode, _: &File) -> bool {
    is_contract(root) || sodacl::recognises(root)
}

fn is_contract(root: &YamlNode) -> bool {
    root.has("dataset") && (root.has("columns") || root.has("checks"))
}

pub(super) fn read(root: &YamlNode, _: &File, loader: &mut Loader) -> Vec<Contract> {
    if is_contract(root) { contract::read(root, loader).into_iter().collect() } else { sodacl::read(root, loader) }
}

/// Checks inside a contract of another format, where `outer` is the rule that holds them.
pub(super) fn embedded(
    table: &mut TableDefinition,
    outer: &Check,
    node: &YamlNode,
    column: Option<&str>,
) -> Result<(), Skip> {
    if sodacl::recognises(node) {
        sodacl::add_own(table, node, outer);
    } else if node.is_list() {
        for item in node.items() {
            sodacl::add(table, item, outer);
        }
    } else if node.has("type") {
        contract::add(table, node, None, column, outer);
    } else if node.is_map() {
        sodacl::add(table, node, outer);
    } else {
        return skip("its implementation holds no check");
    }
    Ok(())
}
