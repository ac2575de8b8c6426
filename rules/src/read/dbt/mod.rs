//! dbt's property files. Each model, seed, snapshot and source table is a contract, with its tests and constraints.

mod constraint;
mod freshness;
mod generic;
mod names;
mod project;
mod test;

use self::names::{Subject, unquoted};
pub(super) use self::project::{read_project_file, recognises_project_file};
use self::test::DbtTest;
use super::expect::{one_or_many, parse_flag};
use super::table::{Keys, TableDefinition, is_sensitive};
use super::{File, Loader, YamlNode, native, quoted};
use crate::{Contract, Field, UnknownFields};

const SECTIONS: [&str; 4] = ["models", "seeds", "snapshots", "sources"];
/// Those that describe no table.
const OTHER_SECTIONS: [&str; 9] = [
    "macros",
    "exposures",
    "metrics",
    "semantic_models",
    "saved_queries",
    "unit_tests",
    "analyses",
    "groups",
    "functions",
];
const CHECKING_KEYS: [&str; 5] = ["tests", "data_tests", "constraints", "columns", "data_type"];
/// The keys of a table or a column that are read by name here, or that check nothing.
const OTHER_KEYS: &[&str] = &[
    "name",
    "description",
    "config",
    "meta",
    "tags",
    "docs",
    "quote",
    "quoting",
    "access",
    "group",
    "identifier",
    "external",
    "freshness",
    "loaded_at_field",
    "loaded_at_query",
    "contract",
    "enabled",
    "versions",
    "latest_version",
    "deprecation_date",
    "policy_tags",
    "granularity",
    "time_spine",
    "relation",
    "semantic_model",
    "agg_time_dimension",
    "metrics",
    "dimension",
    "entity",
    "derived_semantics",
];

pub(super) fn recognises(root: &YamlNode, file: &File) -> bool {
    let has_named = |section: &&str| root.items_of(section).first().is_some_and(|first| first.has("name"));
    let is_section = |key: &str| SECTIONS.contains(&key) || OTHER_SECTIONS.contains(&key);
    let mut sections = root.entries().filter(|(key, ..)| *key != "version");
    let has_only_sections = sections.all(|(key, _, list)| is_section(key) && (list.is_list() || list.is_null()));
    let describes_no_table = has_only_sections && root.entries().next().is_some() && !file.has_extension("json");
    (SECTIONS.iter().any(has_named) || describes_no_table) && !root.has("schema")
}

pub(super) fn read(root: &YamlNode, _: &File, loader: &mut Loader) -> Vec<Contract> {
    let mut contracts = Vec::new();
    for section in SECTIONS {
        for node in loader.list(root.get(section)) {
            match section {
                "sources" => contracts.extend(
                    loader.list(node.get("tables")).iter().filter_map(|table| model(table, Some(node), loader)),
                ),
                _ => contracts.extend(model(node, None, loader)),
            }
        }
    }
    contracts
}

/// A setting stands under `config`, or beside the name.
fn setting<'n>(node: &'n YamlNode, key: &str) -> Option<&'n YamlNode> {
    node.get("config").and_then(|config| config.entry(key)).or(node.entry(key))
}

fn is_on(node: Option<&YamlNode>) -> Option<bool> {
    parse_flag(node?.text()?)
}

fn meta<'n>(node: &'n YamlNode, key: &str) -> Option<&'n YamlNode> {
    [node.get("config"), Some(node)].into_iter().flatten().find_map(|owner| owner.get("meta")?.get(key))
}

fn model(node: &YamlNode, source: Option<&YamlNode>, loader: &mut Loader) -> Option<Contract> {
    let name = loader.needed(node, "this model", "name")?;
    if is_on(setting(node, "enabled").or(source.and_then(|source| setting(source, "enabled")))) == Some(false) {
        return None;
    }
    let schema = source.and_then(|source| source.text_of("name")).unwrap_or_default();
    let mut table = TableDefinition::in_schema(&loader.text(name)?, schema, &name.place, loader);
    table.folds_names = true;
    table.contract.description = node.string_of("description");
    table.contract.owner = meta(node, "owner").and_then(YamlNode::text).map(String::from);
    if let Some(tags) = setting(node, "tags") {
        table.contract.facts.insert("tags".into(), tags.to_json());
    }
    if is_on(setting(node, "contract").and_then(|contract| contract.get("enforced"))) == Some(true) {
        table.contract.unknown_fields = UnknownFields::Forbid;
    }
    if let Some(versions) = node.get("versions") {
        table.skip("versions", "only the columns that all versions share are read", &versions.place);
    }
    let mut owners = Vec::new();
    let mut structs = Vec::new();
    for column in loader.list(node.get("columns")) {
        let Some(written) = loader.needed_text(column, "this column", "name") else { continue };
        if let Ok(field) = table.declare_column(unquoted(&written), column.text_of("data_type"), &column.place) {
            describe(field, column, loader);
        }
        let subject = Subject::of(&written, is_on(column.get("quote")) == Some(true));
        // A field of a struct is listed as `address.city`, and the struct itself need not be.
        if let (Subject::Expression(_), Some((outer, _))) = (&subject, written.split_once('.')) {
            structs.push((outer.to_owned(), &column.place));
        }
        owners.push((Some(subject), column));
    }
    for (name, place) in structs {
        let outcome = table.declare_column(&name, None, place).map(|_| ());
        table.settle(&name, place, outcome);
    }
    owners.push((None, node));
    let mut tests = Vec::new();
    for (subject, owner) in &owners {
        let own = ["data_tests", "tests"].into_iter().flat_map(|key| loader.list(owner.get(key)));
        tests.extend(own.map(|node| DbtTest::new(node, subject.clone())));
        warn_of_unknown_keys(owner, loader);
    }
    // A column gets its type from the checks that state one, before any reads it as it is.
    let (stating, others): (Vec<_>, Vec<_>) = tests.iter().partition(|test| test.states_type());
    freshness::add(&mut table, node, source);
    for test in stating {
        test.add(&mut table, loader);
    }
    for (subject, owner) in &owners {
        for node in loader.list(owner.get("constraints")) {
            constraint::add(&mut table, node, subject.as_ref(), loader);
        }
    }
    for test in others {
        test.add(&mut table, loader);
    }
    Some(native::finish_table(table, meta(node, "stipule"), loader))
}

/// A column may be listed twice. The later description wins, and either entry may mark it as sensitive.
fn describe(field: &mut Field, column: &YamlNode, loader: &mut Loader) {
    field.description = column.string_of("description").or(field.description.take());
    let mut labels =
        one_or_many(setting(column, "tags")).iter().chain(meta(column, "classification")).filter_map(YamlNode::text);
    field.pii |=
        is_on(meta(column, "contains_pii").or(meta(column, "pii"))).unwrap_or_else(|| labels.any(is_sensitive));
    if let Some(keys) = meta(column, "stipule") {
        native::extend_field(field, keys, loader);
    }
}

fn warn_of_unknown_keys(node: &YamlNode, loader: &mut Loader) {
    let keys = Keys::of(node);
    keys.descriptive(&CHECKING_KEYS);
    keys.descriptive(OTHER_KEYS);
    for key in keys.left_over() {
        let name = key.text().unwrap_or_default();
        let near = crate::suggest(name, CHECKING_KEYS.into_iter().chain(OTHER_KEYS.iter().copied()));
        let hint =
            near.map_or("dbt keeps keys of your own under `meta`".into(), |near| format!("did you mean `{near}`?"));
        loader.warn(&key.place, format!("the key {} is not read", quoted(name)), hint);
    }
}
