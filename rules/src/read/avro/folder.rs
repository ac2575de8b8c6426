//! An Avro schema among others: the types that it takes from them, and whether it is a contract or only a type.

use crate::read::expect::one_or_many;
use crate::read::{File, Loader, YamlNode};
use crate::{Contract, Mistake};

/// A schema that is a file of its own.
pub(in crate::read) fn read_alone(root: &YamlNode, file: &File, loader: &mut Loader) -> Vec<Contract> {
    let types = one_or_many(Some(root));
    let is_type = |node: &YamlNode| matches!(node.text_of("type"), Some("enum" | "fixed"));
    if !loader.in_schema && !types.is_empty() && types.iter().all(is_type) {
        let mistake = Mistake::error(&root.place, "this Avro schema has only an enum or a fixed type, and no record");
        loader.leave_out(mistake.with_hint("a contract is a record, which may use this type"));
        return Vec::new();
    }
    let contracts = super::read(root, file, loader);
    for contract in &contracts {
        let mut full_names = types.iter().filter_map(|node| full_name(node, ""));
        let own = full_names.rfind(|name| name.rsplit('.').next() == Some(&contract.name));
        loader.may_rename(contract, None, own);
    }
    contracts
}

/// The definition of a type in another file, whatever that is called. `name` is how the reference spells it.
pub(super) fn definition(full_name: &str, name: &str, from: &File, loader: &mut Loader) -> Option<YamlNode> {
    let short = name.rsplit('.').next().unwrap_or(name);
    for file in loader.siblings_mentioning(from, &["avsc"], &format!("{short}\"")) {
        // Its mistakes are its own, and are told when it is read.
        let Some(root) = super::tree(&file, &mut Loader::default()) else { continue };
        let Some(found) = [full_name, name].into_iter().find_map(|wanted| find(&root, "", wanted)) else { continue };
        if found.place.to_string() == root.place.to_string() {
            loader.included.push(file.path.clone());
        } else {
            loader.consult(&file.path);
        }
        return Some(found);
    }
    None
}

/// The type of this full name within a schema, with the namespace that it inherits written out.
fn find(node: &YamlNode, namespace: &str, wanted: &str) -> Option<YamlNode> {
    let own = full_name(node, namespace);
    let namespace = own.as_ref().map_or(namespace, |own| own.rsplit_once('.').map_or("", |(namespace, _)| namespace));
    if own.as_deref() == Some(wanted) {
        return Some(node.with("namespace", YamlNode::of_text(namespace, &node.place)));
    }
    let inner = ["type", "items", "values", "fields"].into_iter().filter_map(|key| node.get(key));
    node.items().iter().chain(inner).find_map(|child| find(child, namespace, wanted))
}

/// That of a node which defines a named type.
pub(in crate::read) fn full_name(node: &YamlNode, namespace: &str) -> Option<String> {
    let is_definition = matches!(node.text_of("type"), Some("record" | "error" | "enum" | "fixed"));
    let name = node.text_of("name").filter(|_| is_definition)?;
    Some(match node.text_of("namespace").unwrap_or(namespace) {
        namespace if namespace.is_empty() || name.contains('.') => name.to_owned(),
        namespace => format!("{namespace}.{name}"),
    })
}
