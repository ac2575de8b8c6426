//! The Open Data Contract Standard, 3.0 to 3.2. Each object of its `schema` is a contract.

pub(super) mod property;
pub(super) mod quality;
mod relationship;
pub(super) mod server;
pub(super) mod sla;

use super::table::TableDefinition;
use super::{File, Loader, YamlNode, native};
use crate::Contract;

const KEYS: &[&str] = &[
    "apiVersion",
    "kind",
    "id",
    "name",
    "version",
    "status",
    "tenant",
    "tags",
    "servers",
    "dataProduct",
    "description",
    "domain",
    "context",
    "schema",
    "support",
    "price",
    "team",
    "roles",
    "slaDefaultElement",
    "slaProperties",
    "authoritativeDefinitions",
    "customProperties",
    "contractCreatedTs",
];
/// Those that objects and properties share.
const ELEMENT_KEYS: &[&str] = &[
    "name",
    "logicalType",
    "physicalName",
    "physicalType",
    "id",
    "description",
    "businessName",
    "deprecated",
    "synonyms",
    "authoritativeDefinitions",
    "tags",
    "customProperties",
    "properties",
    "relationships",
    "quality",
];

/// What the parts of one document need to know of the whole.
#[derive(Clone, Copy)]
struct OdcsDocument<'n> {
    root: &'n YamlNode,
    /// From 3.1 on, what the standard does not allow is an error.
    is_strict: bool,
}

pub(super) fn recognises(root: &YamlNode, _: &File) -> bool {
    // Kubernetes has the same two keys, and never a dot in its `v1`.
    let has_version = root
        .text_of("apiVersion")
        .is_some_and(|version| version.starts_with('v') && version.contains('.') && !version.contains('/'));
    root.text_of("kind") == Some("DataContract") || has_version && !root.has("metadata")
}

pub(super) fn read(root: &YamlNode, file: &File, loader: &mut Loader) -> Vec<Contract> {
    let Some(document) = fundamentals(root, loader) else { return Vec::new() };
    let objects = loader.list(root.get("schema"));
    let objects = loader.few(objects, "objects", root.place_of("schema"));
    let mut tables: Vec<_> =
        objects.iter().filter_map(|object| Some((document.table(object, loader)?, object))).collect();
    if objects.is_empty() {
        tables.push((without_schema(root.text_of("name").or(root.text_of("id")), root, file, loader), root));
    }
    let kafka = server::kafka(&server::checked(root, document.is_strict, loader), loader);
    let levels = sla::properties(root, loader);
    let names: Vec<_> = tables.iter().flat_map(|(table, _)| table.other_names.clone()).collect();
    let is_alone = tables.len() == 1;
    let finished = tables.into_iter().map(|(mut table, object)| {
        describe(&mut table.contract, root, object);
        server::apply(&mut table.contract, kafka, is_alone, loader);
        sla::apply(&mut table, &levels, root.text_of("slaDefaultElement"), &names);
        let own = custom(object, "stipule").filter(|_| !objects.is_empty());
        native::finish_table(table, custom(root, "stipule").into_iter().chain(own), loader)
    });
    finished.collect()
}

/// The contract of a document that says nothing of fields, which still judges that messages can be decoded.
pub(super) fn without_schema(name: Option<&str>, root: &YamlNode, file: &File, loader: &mut Loader) -> TableDefinition {
    loader.warn(&root.place, "this contract declares no fields", "add its schema, so that messages can be checked");
    TableDefinition::open(&name.map_or_else(|| file.stem(), String::from), &root.place)
}

fn fundamentals<'n>(root: &'n YamlNode, loader: &mut Loader) -> Option<OdcsDocument<'n>> {
    let version = loader.needed(root, "the contract", "apiVersion");
    let minor: u8 =
        loader.scalar(version, "a version of ODCS from v3.0.0 to v3.2", "write `apiVersion: v3.1.0`", |version| {
            version
                .trim_start_matches('v')
                .strip_prefix("3.")?
                .split('.')
                .next()?
                .parse()
                .ok()
                .filter(|minor| *minor <= 2)
        })?;
    loader.map(root, "the contract", KEYS);
    let kind = loader.needed(root, "the contract", "kind");
    loader.word(kind, "the kind of a contract", &[("DataContract", ())]);
    for key in ["id", "version"].into_iter().chain((minor < 2).then_some("status")) {
        loader.needed_text(root, "the contract", key);
    }
    Some(OdcsDocument { root, is_strict: minor > 0 })
}

impl OdcsDocument<'_> {
    fn table(self, object: &YamlNode, loader: &mut Loader) -> Option<TableDefinition> {
        if !self.element(object, "an object", &["dataGranularityDescription", "context"], loader) {
            return None;
        }
        let name = loader.needed(object, "this object", "name")?;
        let mut table = TableDefinition::closed(&loader.text(name)?, &name.place);
        table.other_names = ["name", "physicalName"].iter().filter_map(|key| object.string_of(key)).collect();
        table.contract.source.topic = loader.text(object.get("physicalName"));
        let mut properties = Vec::new();
        let mut names = std::collections::HashSet::new();
        for node in loader.list(object.get("properties")) {
            let name = node.text_of("physicalName").or(node.text_of("name")).unwrap_or_default();
            if !names.insert(name) && !name.is_empty() {
                table.skip(&format!("{name}.repeated"), "only the first property of a name is read", &node.place);
                continue;
            }
            let mut walk =
                property::PropertyReader { document: self, table: &mut table, found: &mut properties, loader };
            if let Some(field) = walk.named(node, "") {
                table.add(field);
                table.alias(node.text_of("name").unwrap_or_default());
            }
        }
        for (path, node) in properties.iter().filter(|(_, node)| property::is_key_of_any_precision(node)) {
            let outcome = table.attempt(|table| table.keep_digits(path));
            table.settle(&format!("{path}.digits"), &node.place, outcome);
        }
        let mut key: Vec<_> =
            properties.iter().filter(|(_, node)| loader.flag(node.get("primaryKey")) == Some(true)).collect();
        key.sort_by_key(|(_, node)| {
            node.text_of("primaryKeyPosition").and_then(|position| position.parse::<i64>().ok())
        });
        let outcome = table.primary_key(&key.into_iter().map(|(path, _)| path.clone()).collect::<Vec<_>>());
        table.settle("primary_key.unique", &object.place, outcome);
        for (path, node) in properties.iter().map(|(path, node)| (Some(path.as_str()), *node)).chain([(None, object)]) {
            relationship::read_all(&mut table, self.root, node, path, loader);
            quality::read_all(&mut table, node, path, quality::Standard::Odcs { is_strict: self.is_strict }, loader);
        }
        Some(table)
    }

    /// Checks what an object and a property have in common. Gives whether the node is a map.
    fn element(self, node: &YamlNode, what: &str, own_keys: &[&str], loader: &mut Loader) -> bool {
        if !loader.known_keys(node, what, &[ELEMENT_KEYS, own_keys].concat(), self.is_strict) {
            return false;
        }
        if node.entry("description").is_some_and(YamlNode::is_null) && self.is_strict {
            loader.error(node.place_of("description"), "this description is empty", "write one, or remove the key");
        }
        for synonym in loader.list(node.get("synonyms")) {
            loader.needed(synonym, "this synonym", "synonym");
        }
        true
    }
}

/// The value of a custom property.
fn custom<'n>(node: &'n YamlNode, name: &str) -> Option<&'n YamlNode> {
    node.items_of("customProperties").iter().find(|custom| custom.text_of("property") == Some(name))?.get("value")
}

fn describe(contract: &mut Contract, root: &YamlNode, object: &YamlNode) {
    contract.version = root.string_of("version");
    contract.domain = root.string_of("domain");
    let purpose = root.get("description").and_then(|description| description.string_of("purpose"));
    contract.description = object.string_of("description").or(purpose);
    contract.owner = root.get("team").and_then(owner);
    contract.oncall = oncall(root.items_of("support"));
    let links = object.items_of("authoritativeDefinitions").iter().chain(root.items_of("authoritativeDefinitions"));
    contract.runbook =
        links.filter(|link| link.text_of("type") == Some("runbook")).find_map(|link| link.string_of("url"));
    let tags = [object, root].into_iter().find_map(|node| node.get("tags").filter(|tags| !tags.items().is_empty()));
    if let Some(tags) = tags {
        contract.facts.insert("tags".into(), tags.to_json());
    }
}

/// The team's name, or else its present owner.
fn owner(team: &YamlNode) -> Option<String> {
    let members = if team.is_list() { team.items() } else { team.items_of("members") };
    let is_owner =
        |member: &&YamlNode| member.text_of("role").is_some_and(|role| role.to_lowercase().contains("owner"));
    let present = || members.iter().filter(|member| member.get("dateOut").is_none());
    team.string_of("name").or_else(|| present().find(is_owner).or(present().next())?.string_of("username"))
}

/// The channel that is meant for trouble, or else the first that is not for announcements.
fn oncall(support: &[YamlNode]) -> Option<String> {
    let rank = |item: &YamlNode| match item.text_of("scope") {
        Some("notifications") => Some(0),
        Some("issues") => Some(1),
        Some("announcements") => None,
        _ => Some(2),
    };
    let channels = support.iter().filter_map(|item| Some((rank(item)?, item.string_of("channel")?)));
    channels.filter(|(_, channel)| !channel.contains("://")).min_by_key(|(rank, _)| *rank).map(|(_, channel)| channel)
}
