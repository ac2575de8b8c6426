//! A contract whose `schema` is a file of SQL. It stands for one table, for a list of them, or for all.

use super::{apply, field, overlay, schema};
use crate::read::expect::choices;
use crate::read::node::Value;
use crate::read::sql::{self, Request, TableName, Wanted};
use crate::read::{File, Loader, YamlNode, is_topic, quoted};
use crate::{Contract, Envelope, Place, Source};

/// `None` if the schema is anything else.
pub(super) fn read(root: &YamlNode, file: &File, loader: &mut Loader) -> Option<Vec<Contract>> {
    let schema =
        root.get("schema").filter(|schema| !schema.is_list() && !schema.has("subject") && !loader.in_schema)?;
    let start = loader.mistakes.len();
    let opened = schema::open(schema, file, loader);
    if opened.is_none()
        && !root.has("name")
        && (schema.has("table") || root.get("source").is_some_and(|it| it.has("topic_prefix")))
    {
        return Some(Vec::new());
    }
    let Some(included) = opened.filter(sql::recognises) else {
        // The file is opened again as any other schema.
        loader.mistakes.truncate(start);
        return None;
    };
    let source = deployed_source(root, loader);
    let source_key = |key| source.as_ref().and_then(|source| source.get(key));
    let hint = "write Debezium's `topic.prefix`, which has letters, digits, `.`, `_` and `-`";
    let prefix = source_key("topic_prefix");
    let topic_prefix =
        loader.text_if(prefix, "a prefix of topics", hint, is_topic).zip(prefix.map(|it| it.place.clone()));
    let envelope = loader.variant(source_key("envelope"), "an envelope").or(prefix.map(|_| Envelope::Debezium));
    let is_change_stream = prefix.is_some() || !matches!(envelope, None | Some(Envelope::None | Envelope::Upsert));
    let request =
        Request { wanted: wanted(root, schema, prefix.is_some(), file, loader), topic_prefix, is_change_stream };

    let mut contracts = sql::read_tables(&included, &request, loader);
    if contracts.is_empty() && !loader.failed_since(start) {
        let message = format!("{} creates no table", quoted(&included.path.to_string_lossy()));
        loader.error(&schema.place, message, "give a file with `CREATE TABLE` statements");
    }
    let place = root.get("name").map_or(&root.place, |name| &name.place);
    let is_one = matches!(request.wanted, Wanted::One { .. });
    if !is_one {
        loader.defaults.push(place.line);
        refuse_keys_of_one_table(root, source_key("topic"), &contracts, loader);
    }
    for (index, contract) in contracts.iter_mut().enumerate() {
        contract.place = place.clone();
        contract.source.envelope = envelope.unwrap_or(contract.source.envelope);
        if !schema.has("table") && prefix.is_none() {
            // The file gives only the shape of a message, and the contract says which topic is read.
            contract.source = Source { topic: None, event_time: None, ..contract.source.clone() };
        }
        let fields = root.get("fields").map(|fields| if is_one { fields.clone() } else { fields_of(fields, contract) });
        field::refine_all(&mut contract.fields, fields.as_ref(), loader);
        apply(contract, root, loader);
        if index > 0 {
            contract.views.clear();
        }
    }
    Some(contracts)
}

fn wanted(root: &YamlNode, schema: &YamlNode, has_prefix: bool, file: &File, loader: &mut Loader) -> Wanted {
    let table_name = |node: &YamlNode, loader: &mut Loader| {
        loader.text(node).map(|text| TableName { text, place: node.place.clone() })
    };
    if schema.has("table") && schema.has("message") {
        loader.error(schema.place_of("message"), "`message` and `table` both pick a table", "keep `table`");
    }
    let contract_name = loader.text(root.get("name"));
    match schema.get("table").or(schema.get("message")) {
        Some(list) if list.is_list() => Wanted::Listed(loader.each(Some(list), table_name)),
        Some(node) => match table_name(node, loader) {
            Some(table) => Wanted::One { table, contract_name, takes_only_table: !schema.has("table") },
            None => Wanted::Listed(Vec::new()),
        },
        None if has_prefix => Wanted::Every,
        None => {
            loader.needed(root, "the contract", "name");
            let text = contract_name.clone().unwrap_or_else(|| file.stem());
            Wanted::One {
                table: TableName { text, place: schema.place.clone() },
                contract_name,
                takes_only_table: true,
            }
        }
    }
}

/// `source`, with the keys of the chosen environment.
fn deployed_source(root: &YamlNode, loader: &Loader) -> Option<YamlNode> {
    let chosen = loader.options.environment.as_ref().and_then(|name| root.get("environments")?.get(name));
    chosen.map_or_else(|| root.clone(), |keys| overlay(root, keys)).get("source").cloned()
}

fn refuse_keys_of_one_table(root: &YamlNode, topic: Option<&YamlNode>, contracts: &[Contract], loader: &mut Loader) {
    let keys = ["primary_key", "examples"].map(|key| (key, root.get(key)));
    for (key, node) in keys.into_iter().chain([("topic", topic)]) {
        if let Some(node) = node {
            let hint = "put it in a contract of its own, with `schema: {file: ..., table: NAME}`";
            loader.error(&node.place, format!("`{key}` is about one table, and this contract stands for many"), hint);
        }
    }
    for (name, place) in root.items_of("fields").iter().filter_map(named) {
        if !contracts.is_empty() && contracts.iter().all(|contract| contract.field(name).is_none()) {
            let columns = contracts.iter().flat_map(|contract| &contract.fields).map(|field| field.name.as_str());
            loader.error(place, format!("no table has a column {}", quoted(name)), choices(name, columns));
        }
    }
}

fn named(field: &YamlNode) -> Option<(&str, &Place)> {
    Some((field.text_of("name")?, field.place_of("name")))
}

/// The entries of `fields` that are about a column of this table.
fn fields_of(fields: &YamlNode, contract: &Contract) -> YamlNode {
    if !fields.is_list() {
        return fields.clone();
    }
    let applies = |field: &&YamlNode| named(field).is_none_or(|(name, _)| contract.field(name).is_some());
    YamlNode {
        value: Value::List(fields.items().iter().filter(applies).cloned().collect()),
        place: fields.place.clone(),
    }
}
