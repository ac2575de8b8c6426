//! A model, its fields, and the definitions that they refer to.

use std::collections::HashMap;

use crate::read::constraint::{self, End, TypeClass};
use crate::read::odcs::property::{describe, set_unique};
use crate::read::odcs::quality::{self, Standard};
use crate::read::table::{Check, Skip, TableDefinition, database_type, is_bare_number, skip, type_of_enum};
use crate::read::{File, Loader, YamlNode, native, quoted};
use crate::{Field, FieldType, UnknownFields};

const MODEL_KEYS: &[&str] = &[
    "fields",
    "type",
    "description",
    "title",
    "primaryKey",
    "quality",
    "examples",
    "additionalFields",
    "config",
    "namespace",
    "tags",
    "links",
];
const FIELD_KEYS: &[&str] = &[
    "type",
    "required",
    "description",
    "unique",
    "title",
    "fields",
    "items",
    "keys",
    "values",
    "primary",
    "primaryKey",
    "references",
    "enum",
    "minLength",
    "maxLength",
    "format",
    "precision",
    "scale",
    "pattern",
    "minimum",
    "exclusiveMinimum",
    "maximum",
    "exclusiveMaximum",
    "example",
    "examples",
    "pii",
    "classification",
    "tags",
    "links",
    "$ref",
    "quality",
    "lineage",
    "config",
    "name",
    "domain",
    "namespace",
    "deprecated",
];
/// Definitions may refer to each other, and so multiply or never end.
const MAX_FIELDS: usize = 50_000;
const MAX_DEPTH: usize = 32;

/// What the models of one file have in common.
#[derive(Default)]
pub(super) struct FileState {
    fields: usize,
    files: HashMap<String, Option<YamlNode>>,
}

/// The way down the fields of one model.
struct ModelReader<'w> {
    root: &'w YamlNode,
    file: &'w File,
    table: TableDefinition,
    /// Each field so far with its path, and with its definition filled in.
    found: Vec<(String, YamlNode)>,
    /// The definitions that the way down has gone through.
    entered: Vec<String>,
    shared: &'w mut FileState,
}

/// Gives the table with the fields and checks of the model.
pub(super) fn read_model(
    table: TableDefinition,
    model: &YamlNode,
    root: &YamlNode,
    file: &File,
    shared: &mut FileState,
    loader: &mut Loader,
) -> TableDefinition {
    let mut walk = ModelReader { root, file, table, found: Vec::new(), entered: Vec::new(), shared };
    walk.model(model, loader);
    walk.table
}

impl ModelReader<'_> {
    fn model(&mut self, model: &YamlNode, loader: &mut Loader) {
        loader.known_keys(model, "a model", MODEL_KEYS, false);
        for field in self.fields(model, "", 0, loader) {
            self.table.add(field);
        }
        if let Some(allowed) = loader.flag(model.get("additionalFields")) {
            self.table.contract.unknown_fields = if allowed { UnknownFields::Allow } else { UnknownFields::Forbid };
        }
        let mut key = loader.texts(model.get("primaryKey"));
        for (path, node) in &self.found {
            if loader.flag(node.get("primaryKey").or(node.get("primary"))) == Some(true) {
                key.push(path.clone());
            }
        }
        for (path, node) in &self.found {
            let is_key = key.contains(path) || node.has("references") || loader.flag(node.get("unique")) == Some(true);
            if is_key && node.text_of("type").is_some_and(is_bare_number) {
                let outcome = self.table.attempt(|table| table.keep_digits(path));
                self.table.settle(&format!("{path}.digits"), &node.place, outcome);
            }
        }
        let outcome = self.table.primary_key(&key);
        self.table.settle("primary_key.unique", &model.place, outcome);
        for (path, node) in &self.found {
            if let Some(target) = loader.text(node.get("references")) {
                let check = Check::new(Some(path), "references", None, node.place_of("references"));
                let outcome = match target.split_once('.') {
                    Some((model, field)) => {
                        self.table.references(&check, std::slice::from_ref(path), model, &[field.into()])
                    }
                    None => skip(format!("{} is not `MODEL.FIELD`", quoted(&target))),
                };
                self.table.settle_check(&check, outcome);
            }
            quality::read_all(&mut self.table, node, Some(path), Standard::DataContract, loader);
        }
        quality::read_all(&mut self.table, model, None, Standard::DataContract, loader);
    }

    fn fields(&mut self, parent: &YamlNode, prefix: &str, depth: usize, loader: &mut Loader) -> Vec<Field> {
        let mut fields = Vec::new();
        for (name, key, node) in loader.entries(parent.get("fields")) {
            if self.shared.fields == MAX_FIELDS {
                loader.error(
                    &self.root.place,
                    format!("this file comes to more than {MAX_FIELDS} fields"),
                    "split it up",
                );
                break;
            }
            self.shared.fields += 1;
            let field = self.field(node, &format!("{prefix}{name}"), depth, loader);
            fields.push(Field { name: name.into(), place: key.place.clone(), ..field });
        }
        fields
    }

    fn field(&mut self, node: &YamlNode, path: &str, depth: usize, loader: &mut Loader) -> Field {
        if node.is_null() || !loader.known_keys(node, "a field", FIELD_KEYS, false) {
            return Field::default();
        }
        let entered = self.entered.len();
        let node = &self.resolved(node, path, depth, loader);
        let mut field = self.typed(node, path);
        match &mut field.kind {
            FieldType::Object { fields, unknown_fields } if node.has("fields") => {
                *fields = self.fields(node, &format!("{path}."), depth + 1, loader);
                *unknown_fields = None;
            }
            FieldType::Array(part) | FieldType::Map(part) => {
                if let Some(inner) = node.get("items").or(node.get("values")) {
                    **part = self.field(inner, &format!("{path}[]"), depth + 1, loader);
                }
            }
            _ => {}
        }
        self.entered.truncate(entered);
        field.required = loader.flag(node.get("required")).unwrap_or(false);
        for (key, _, value) in node.entries().filter(|(.., value)| !value.is_null()) {
            let outcome = constrain(&mut field, path, key, value, loader);
            self.table.settle(&format!("{path}.{key}"), &value.place, outcome);
        }
        loader.report(constraint::check_ends(&field, &node.place));
        describe(&mut field, node);
        if let Some(keys) = node.get("config").and_then(|config| config.get("stipule")) {
            native::extend_field(&mut field, keys, loader);
        }
        self.found.push((path.into(), node.clone()));
        field
    }

    fn typed(&mut self, node: &YamlNode, path: &str) -> Field {
        let implied = [("fields", "object"), ("items", "array")].into_iter().find(|(key, _)| node.has(key));
        let kind = match (node.text_of("type").or(implied.map(|(_, kind)| kind)), node.text_of("precision")) {
            (Some("decimal" | "numeric" | "number"), Some(precision)) => {
                format!("decimal({precision},{})", node.text_of("scale").unwrap_or("0"))
            }
            (Some("null") | None, _) => {
                return Field { kind: type_of_enum(node.items_of("enum")).unwrap_or_default(), ..Field::default() };
            }
            (Some(kind), _) => kind.into(),
        };
        database_type(&kind, &node.place).unwrap_or_else(|Skip(reason)| {
            self.table.skip(&format!("{path}.declared_type"), reason, node.place_of("type"));
            Field::default()
        })
    }

    /// The field's own keys over those of the definitions that `$ref` leads to.
    fn resolved(&mut self, node: &YamlNode, path: &str, depth: usize, loader: &mut Loader) -> YamlNode {
        let mut whole = node.clone();
        let mut next = node.get("$ref").cloned();
        let mut root = self.root.clone();
        for step in depth.. {
            let Some(reference) = next.take() else { break };
            let target = reference.text().unwrap_or_default();
            let is_remote = target.starts_with("http") && target.contains("://");
            if is_remote || step >= MAX_DEPTH || self.entered.iter().any(|entered| entered == target) {
                let cause = if is_remote { "is on the network" } else { "lies inside itself, or too deep" };
                self.table.skip(&format!("{path}.definition"), format!("{} {cause}", quoted(target)), &reference.place);
                break;
            }
            self.entered.push(target.into());
            let (name, pointer) = target.split_once('#').unwrap_or((target, ""));
            if !name.is_empty() {
                let other = self.shared.files.entry(name.into()).or_insert_with(|| {
                    let file = loader.include(self.file, name.trim_start_matches("file://"), &reference.place);
                    loader.report(file).and_then(|file| loader.tree(&file))
                });
                let Some(other) = other.clone() else { break };
                root = other;
            }
            let within = |name: &str| root.get("definitions")?.get(name);
            let found = pointer.split('/').filter(|key| !key.is_empty()).try_fold(&root, |node, key| node.get(key));
            let Some(definition) = found.or_else(|| within(pointer.strip_prefix("/definitions/")?)) else {
                let hint = "write `#/definitions/NAME`, with a name under `definitions`";
                loader.error(&reference.place, format!("there is no definition {}", quoted(target)), hint);
                break;
            };
            next = definition.get("$ref").cloned();
            whole = definition.overlaid(&whole);
        }
        whole
    }
}

fn constrain(field: &mut Field, path: &str, key: &str, value: &YamlNode, loader: &mut Loader) -> Result<(), Skip> {
    match key {
        "minimum" => constraint::set_bound(field, End::AtLeast, value)?,
        "maximum" => constraint::set_bound(field, End::AtMost, value)?,
        "exclusiveMinimum" => constraint::set_bound(field, End::Above, value)?,
        "exclusiveMaximum" => constraint::set_bound(field, End::Below, value)?,
        "minLength" | "maxLength" => {
            TypeClass::Sized.check(field, key, &value.place)?;
            let end = if key == "minLength" { &mut field.min_length } else { &mut field.max_length };
            *end = loader.count(value);
        }
        "pattern" => constraint::set_pattern(field, value)?,
        "format" if field.kind == FieldType::Timestamp && value.text() == Some("date-time") => {}
        "format" => constraint::set_format(field, value.text().unwrap_or_default(), &value.place)?,
        "enum" => constraint::set_allowed(field, loader.list(value), &value.place)?,
        "unique" if loader.flag(value) == Some(true) => set_unique(field, path)?,
        "keys" if value.entries().any(|(key, ..)| !matches!(key, "type" | "description" | "required")) => {
            return skip("the keys of a map are not checked");
        }
        "precision" | "scale" if field.kind == FieldType::Double => {
            return skip("only a decimal type with a precision has its digits checked");
        }
        _ => {}
    }
    Ok(())
}
