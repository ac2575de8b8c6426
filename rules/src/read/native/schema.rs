//! The `schema` key: a list of fields, a file or a registry subject.

use super::{field, source};
use crate::read::expect::choices;
use crate::read::{File, Loader, YamlNode, debezium, quoted, read_schema, registered};
use crate::{Contract, Mistake, Place};

pub(super) fn read(contract: &mut Contract, root: &YamlNode, file: &File, loader: &mut Loader) {
    let Some(schema) = root.get("schema") else {
        let hint = if root.has("fields") { "rename `fields` to `schema`" } else { "list its fields under `schema:`" };
        loader.error(root.place_of("schema"), "the contract has no `schema`", hint);
        contract.fields = field::read_all(root.get("fields"), loader);
        return;
    };
    source::refuse_topic_prefix(root, loader);
    if schema.is_list() {
        contract.fields = field::read_all(Some(schema), loader);
    } else if let Some(included) = include(schema, &contract.name, file, loader) {
        let Contract { name, place, .. } = std::mem::take(contract);
        // The file gives the shape of a message. Which topic is read, and under what name, is the contract's to say.
        let source = crate::Source { format: included.source.format, ..crate::Source::default() };
        let schema_is_registered = schema.has("subject");
        *contract = Contract { name, place, source, version: None, schema_is_registered, ..included };
        let envelope = root.get("source").and_then(|source| source.text_of("envelope"));
        debezium::adopt(contract, envelope.and_then(|name| name.parse().ok()).unwrap_or_default());
    } else {
        return;
    }
    field::refine_all(&mut contract.fields, root.get("fields"), loader);
}

fn include(schema: &YamlNode, name: &str, from: &File, loader: &mut Loader) -> Option<Contract> {
    if loader.in_schema {
        let hint = "point both contracts at the same Avro, Protobuf, JSON Schema or SQL file";
        loader.error(&schema.place, "a file that serves as a schema cannot take its own from another", hint);
        return None;
    }
    let mut file = open(schema, from, loader)?;
    if schema.has("table") {
        loader.error(schema.place_of("table"), "`table` picks a table from a file of SQL", "write `message`");
    }
    file.wanted = loader.text(schema.get("message"));
    let start = loader.mistakes.len();
    let mut contracts = read_schema(&file, &schema.place, loader);
    let wanted = file.wanted.as_deref().unwrap_or(name);
    let is_wanted = |contract: &Contract| contract.name.eq_ignore_ascii_case(wanted);
    let chosen = contracts.iter().position(is_wanted).or((contracts.len() == 1).then_some(0));
    if chosen.is_none() && !loader.failed_since(start) {
        let names = choices(wanted, contracts.iter().map(|contract| contract.name.as_str()));
        let message = format!("this holds {} schemas, and none is named {}", contracts.len(), quoted(wanted));
        loader.error(&schema.place, message, format!("pick one with `schema: {{file: ..., message: NAME}}`; {names}"));
    }
    Some(contracts.swap_remove(chosen?))
}

pub(super) fn open(schema: &YamlNode, from: &File, loader: &mut Loader) -> Option<File> {
    if schema.is_map() && !schema.has("file") && !schema.has("subject") {
        let hint = "start each field with `- name:`, or give a file, or `{subject: NAME}`";
        loader.expected(schema, "a list of fields", hint);
        return None;
    }
    if schema.is_map() {
        loader.map(schema, "`schema`", &["file", "subject", "version", "message", "table"]);
    }
    let file = match (schema.get("subject"), schema.get("file")) {
        (Some(subject), None) => {
            let version = loader.text(schema.get("version"));
            let name = loader.text(subject)?;
            fetch(&name, version.as_deref(), &subject.place, loader)
        }
        (None, file) if !schema.has("version") => {
            let node = file.unwrap_or(schema);
            let name = loader.text(node)?;
            loader.include(from, &name, &node.place)
        }
        _ => Err(Mistake::error(&schema.place, "this mixes a file with a registry's `subject` or `version`")
            .with_hint("keep one of them")),
    };
    loader.report(file)
}

fn fetch(subject: &str, version: Option<&str>, place: &Place, loader: &Loader) -> Result<File, Mistake> {
    let mistake = |cause: &str, hint: &str| {
        Mistake::error(place, format!("cannot read the subject {}: {cause}", quoted(subject))).with_hint(hint)
    };
    let Some(registry) = &loader.options.subjects else {
        return Err(mistake("no schema registry is configured", "name one under `registry` in stipule.yaml"));
    };
    let schema = registry.schema(subject, version.filter(|version| *version != "latest"));
    let schema =
        schema.map_err(|cause| mistake(&cause.to_string(), "check the subject's name and the registry's address"))?;
    let limit = loader.options.max_bytes;
    if schema.text.len() > limit {
        return Err(mistake(&format!("it is larger than {limit} bytes"), "raise `limits.contract_bytes`"));
    }
    registered::file_of(subject, schema)
}
