//! Names the records, enums and fixed types that have no name. The specification demands one, but published guides
//! and AsyncAPI's examples leave it out, and nothing can refer to such a type.

use std::collections::HashMap;

use crate::read::{File, Loader, YamlNode, quoted};

pub(super) fn named(root: &YamlNode, file: &File, loader: &mut Loader) -> YamlNode {
    Namer { uses: HashMap::new(), loader }.walk(root, &file.stem())
}

struct Namer<'a> {
    /// How often each name has been given.
    uses: HashMap<String, usize>,
    loader: &'a mut Loader,
}

impl Namer<'_> {
    /// `holder` is the name of the field that the node is in.
    fn walk(&mut self, node: &YamlNode, holder: &str) -> YamlNode {
        if node.is_list() {
            return YamlNode::of_items(node.items().iter().map(|item| self.walk(item, holder)), &node.place);
        }
        let holder = node.text_of("name").unwrap_or(holder);
        let mut named = node.clone();
        for key in ["type", "items", "values", "fields"] {
            if let Some(inner) = node.get(key).filter(|inner| inner.text().is_none()) {
                named = named.with(key, self.walk(inner, holder));
            }
        }
        match node.text_of("type") {
            Some(kind @ ("record" | "enum" | "fixed")) if node.get("name").is_none() => {
                let name = self.unused(holder, kind);
                let message = format!("this {kind} has no `name`, so it is called {}", quoted(&name));
                self.loader.warn(&node.place, message, "add one, since Avro's libraries refuse it");
                named.with("name", YamlNode::of_text(&name, &node.place))
            }
            _ => named,
        }
    }

    fn unused(&mut self, holder: &str, kind: &str) -> String {
        let name = format!("{kind}_{}", holder.replace(|c: char| !c.is_ascii_alphanumeric(), "_"));
        let uses = self.uses.entry(name.clone()).or_default();
        *uses += 1;
        if *uses == 1 { name } else { format!("{name}_{uses}") }
    }
}
