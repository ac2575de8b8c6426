//! Takes the objects of a document apart so that no key is lost.

use crate::Mistake;
use crate::read::expect::choices;
use crate::read::{Loader, YamlNode, quoted};

/// The key that holds stipule's own keys.
pub(super) const NATIVE: &str = "x-stipule";
/// The keys that say nothing of messages, wherever they stand.
pub(super) const PROSE: [&str; 6] = ["title", "summary", "description", "tags", "externalDocs", "deprecated"];

/// The values of the keys `used`. A caller binds each, so the compiler tells of one that is not used. Any other key
/// gets a warning, unless it is prose, one of `descriptive`, or another tool's extension.
pub(super) fn take<const N: usize>(
    node: &YamlNode,
    what: &str,
    used: [&str; N],
    descriptive: &[&str],
    loader: &mut Loader,
) -> Result<[Option<YamlNode>; N], Mistake> {
    expect_map(node, what)?;
    let known = [&used[..], descriptive, &PROSE].concat();
    for (name, key, _) in node.entries().filter(|(name, ..)| !known.contains(name)) {
        if name == NATIVE {
            let hint = "put it on the document, a channel, a message or a property of a payload";
            loader.warn(&key.place, format!("`{NATIVE}` is not read in {what}"), hint);
        } else if !name.starts_with("x-") {
            let message = format!("unknown key {} in {what}, so it checks nothing", quoted(name));
            loader.warn(&key.place, message, choices(name, known.iter().copied()));
        }
    }
    Ok(used.map(|key| node.get(key).cloned()))
}

/// A key with no value counts as an empty map.
pub(super) fn expect_map(node: &YamlNode, what: &str) -> Result<(), Mistake> {
    if node.is_map() || node.is_null() {
        return Ok(());
    }
    Err(Mistake::error(&node.place, format!("expected {what} as a map, found {}", node.described())))
}

/// The entries of a map that may be absent.
pub(super) fn entries(map: &Option<YamlNode>) -> impl Iterator<Item = (&str, &YamlNode, &YamlNode)> {
    map.iter().flat_map(YamlNode::entries)
}

pub(super) fn text(node: &Option<YamlNode>) -> Option<&str> {
    node.as_ref()?.text()
}

/// The longest kind of prose that an object has.
pub(super) fn description(node: &YamlNode) -> Option<String> {
    ["description", "summary", "title"].into_iter().find_map(|key| node.text_of(key)).map(|text| text.trim().to_owned())
}
