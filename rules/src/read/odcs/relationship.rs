//! Relationships, each of which is a foreign key.

use crate::read::expect::one_or_many;
use crate::read::table::{Check, Skip, TableDefinition, skip};
use crate::read::{Loader, YamlNode, quoted};

const KEYS: &[&str] = &["to", "from", "type", "id", "customProperties"];

/// Those of an object, or of the property at `column`.
pub(super) fn read_all(
    table: &mut TableDefinition,
    root: &YamlNode,
    owner: &YamlNode,
    column: Option<&str>,
    loader: &mut Loader,
) {
    for node in loader.list(owner.get("relationships")) {
        // A property's relationship starts at that property.
        let keys: Vec<_> = KEYS.iter().copied().filter(|key| column.is_none() || *key != "from").collect();
        if loader.map(node, "a relationship", &keys).is_none() {
            continue;
        }
        loader.word(node.get("type"), "a type of relationship", &[("foreignKey", ())]);
        let from = if column.is_none() { loader.needed(node, "this relationship", "from") } else { None };
        let to = loader.needed(node, "this relationship", "to");
        let check = Check::new(column, "relationship", None, &node.place);
        let resolved = |ends| one_or_many(ends).iter().map(|end| resolve(root, end)).collect::<Result<Vec<_>, _>>();
        let outcome = resolved(from).and_then(|from| {
            let from: Vec<_> = from.into_iter().map(|(_, path)| path).chain(column.map(String::from)).collect();
            let (objects, to): (Vec<_>, Vec<_>) = resolved(to)?.into_iter().unzip();
            table.references(&check, &from, objects.first().map_or("", String::as_str), &to)
        });
        table.settle_check(&check, outcome);
    }
}

/// The contract and the field of `orders.id`, or of `schema/ID/properties/ID`.
fn resolve(root: &YamlNode, reference: &YamlNode) -> Result<(String, String), Skip> {
    let text = reference.text().unwrap_or_default();
    if text.contains('#') {
        return skip(format!("{} is in another file: name it as `CONTRACT.FIELD`", quoted(text)));
    }
    let by_id = text.contains('/');
    let steps: Vec<_> = match by_id {
        true => text.trim_start_matches('/').split('/').skip(1).step_by(2).collect(),
        false => text.split('.').collect(),
    };
    let mut names = Vec::new();
    let mut candidates = root.items_of("schema");
    for step in steps {
        let found = candidates.iter().find(|node| ["id", "name"].iter().any(|key| node.text_of(key) == Some(step)));
        let physical = found.and_then(|node| node.text_of("physicalName")).filter(|_| !names.is_empty());
        match physical.or(found.and_then(|node| node.text_of("name"))) {
            None if by_id => return skip(format!("nothing has the id {}", quoted(step))),
            name => names.push(name.unwrap_or(step)),
        }
        candidates = found.map_or(&[], |node| node.items_of("properties"));
    }
    match &names[..] {
        [object, path @ ..] if !path.is_empty() => Ok(((*object).into(), path.join("."))),
        _ => skip(format!("{} does not name a property", quoted(text))),
    }
}
