//! The fields of an Avro schema or a JSON Schema as Confluent's rules see them, with their tags and inline rules.

use std::collections::{HashMap, HashSet};

use serde_json::Value;

use crate::read::cel::{Absent, Column, Constant, InlineRule, Kind, Member, Slot};
use crate::read::pii_tags::tags_of;
use crate::read::{File, json_schema};
use crate::{Contract, Field, FieldType, NullMeans, Origin};

const RULES: &str = "confluent:rules";
const TAGS: &str = "confluent:tags";

pub(super) fn has_inline_rules(contract: &Contract) -> bool {
    match &contract.origin {
        Origin::Avro(text) => text.contains(RULES),
        Origin::JsonSchema(schema) => schema.to_string().contains(RULES),
        _ => false,
    }
}

/// The whole message, and the inline rules that stand on none of its fields.
pub(super) fn read(contract: &Contract, file: &File) -> (Slot, Vec<InlineRule>) {
    let schema = match &contract.origin {
        Origin::Avro(text) => serde_json::from_str(text).ok(),
        Origin::JsonSchema(schema) => json_schema::flattened(schema),
        _ => None,
    };
    let Some(schema) = schema else { return (Slot::item(Column::Json { has_inline_rules: false }), Vec::new()) };
    let is_avro = matches!(contract.origin, Origin::Avro(_));
    let mut reader = Reader { root: &schema, is_avro, file, named: HashMap::new(), placed: HashSet::new() };
    if is_avro {
        reader.find_names(&schema, "");
    }
    let whole = FieldType::Object { fields: contract.fields.clone(), unknown_fields: None };
    let root = reader.slot(&Field { kind: whole, ..Field::default() }, vec![&schema], "$");
    let mut unplaced = Vec::new();
    let mut pending = vec![&schema];
    while let Some(node) = pending.pop() {
        if !reader.placed.contains(&std::ptr::from_ref(node)) {
            unplaced.extend(rules_of(node));
        }
        pending.extend(items(node).iter().chain(node.as_object().into_iter().flat_map(|map| map.values())));
    }
    (root, unplaced)
}

fn items(node: &Value) -> &[Value] {
    node.as_array().map_or(&[], Vec::as_slice)
}

fn rules_of(node: &Value) -> impl Iterator<Item = InlineRule> {
    items(&node[RULES]).iter().map(|rule| {
        let text = |key: &str| rule[key].as_str().map(str::to_owned);
        let name = text("name").unwrap_or_else(|| "unnamed".into());
        InlineRule { name, doc: text("doc").unwrap_or_default(), expr: text("expr").unwrap_or_default() }
    })
}

/// The one branch of a union that is not null.
fn only_branch(union: &Value) -> Option<&Value> {
    let mut others = items(union).iter().filter(|branch| **branch != "null" && branch["type"] != "null");
    others.next().filter(|_| others.next().is_none())
}

struct Reader<'a> {
    root: &'a Value,
    is_avro: bool,
    file: &'a File,
    /// Avro's named types by their full names.
    named: HashMap<String, &'a Value>,
    /// The nodes whose rules have been given to a slot.
    placed: HashSet<*const Value>,
}

impl<'a> Reader<'a> {
    fn find_names(&mut self, node: &'a Value, namespace: &str) {
        let mut namespace = namespace.to_owned();
        if let Some(name) = node["name"].as_str() {
            let own = node["namespace"].as_str().unwrap_or(&namespace);
            let full_name =
                if name.contains('.') || own.is_empty() { name.to_owned() } else { format!("{own}.{name}") };
            namespace = full_name.rsplit_once('.').map_or("", |(namespace, _)| namespace).to_owned();
            self.named.insert(full_name, node);
        }
        let fields = items(&node["fields"]).iter().map(|field| &field["type"]);
        for inner in items(node).iter().chain(node.get("items")).chain(node.get("values")).chain(fields) {
            self.find_names(inner, &namespace);
        }
    }

    /// These nodes, and all that apply to the same value whenever it is not null.
    fn applying(&self, mut pending: Vec<&'a Value>) -> Vec<&'a Value> {
        let mut seen = HashSet::new();
        let mut nodes = Vec::new();
        while let Some(node) = pending.pop() {
            if !seen.insert(std::ptr::from_ref(node)) {
                continue;
            }
            nodes.push(node);
            if self.is_avro {
                pending.extend(only_branch(node).or_else(|| self.named.get(node.as_str()?).copied()));
            } else {
                pending.extend(node["$ref"].as_str().and_then(|target| self.root.pointer(target.strip_prefix('#')?)));
                pending.extend(items(&node["allOf"]));
                pending.extend(["anyOf", "oneOf"].into_iter().filter_map(|key| only_branch(&node[key])));
            }
        }
        nodes
    }

    fn take_rules(&mut self, nodes: &[&'a Value]) -> Vec<InlineRule> {
        self.placed.extend(nodes.iter().map(|node| std::ptr::from_ref(*node)));
        nodes.iter().flat_map(|node| rules_of(node)).collect()
    }

    /// `path` is the full name in JSON Schema.
    fn slot(&mut self, field: &Field, nodes: Vec<&'a Value>, path: &str) -> Slot {
        let nodes = self.applying(nodes);
        let has_type = |name: &str| nodes.iter().any(|node| **node == name || node["type"] == name);
        let under = |key: &str| nodes.iter().filter_map(|node| node.get(key)).collect();
        let is_enum = has_type("enum") || nodes.iter().any(|node| node.get("enum").or(node.get("const")).is_some());
        let (column, type_name) = match &field.kind {
            FieldType::String => (Column::Plain(Kind::String), "STRING"),
            FieldType::Boolean => (Column::Plain(Kind::Bool), "BOOLEAN"),
            FieldType::Bigint if self.is_avro => (Column::Plain(Kind::Int), "LONG"),
            FieldType::Decimal { .. } if self.is_avro => (Column::Unreadable("is a decimal"), "BYTES"),
            FieldType::Int | FieldType::Bigint | FieldType::Decimal { .. } => (Column::Plain(Kind::Int), "INT"),
            FieldType::Double if has_type("float") => (Column::Float, "FLOAT"),
            FieldType::Double => (Column::Plain(Kind::Double), "DOUBLE"),
            FieldType::Bytes => (Column::Plain(Kind::Bytes), "BYTES"),
            FieldType::Timestamp => (Column::Plain(Kind::Timestamp), "LONG"),
            FieldType::Date | FieldType::Time => {
                (Column::Unreadable("is a date or a time of day"), if has_type("long") { "LONG" } else { "INT" })
            }
            FieldType::Array(item) => (Column::List(self.slot(item, under("items"), path).into()), "ARRAY"),
            FieldType::Map(value) => {
                let value = self.slot(
                    value,
                    under(if self.is_avro { "values" } else { "additionalProperties" }),
                    &format!("{path}.*"),
                );
                (Column::Map(Kind::String, value.into()), "MAP")
            }
            FieldType::Object { fields, .. } => {
                let members = fields.iter().map(|member| self.member(member, &nodes, path));
                (Column::Record(members.collect::<Vec<_>>().into()), "RECORD")
            }
            // A type that holds itself has had its rules placed further up.
            FieldType::Json => {
                let is_placed = |node: &&Value| self.placed.contains(&std::ptr::from_ref(*node));
                let has_inline_rules = nodes.iter().any(|node| is_placed(node) && node.to_string().contains(RULES));
                (Column::Json { has_inline_rules }, "")
            }
        };
        let type_name = match type_name {
            _ if is_enum => "ENUM",
            _ if has_type("fixed") => "FIXED",
            _ if has_type("string") => "STRING",
            other => other,
        };
        let may_be_null = self.is_avro || field.null_means == NullMeans::Value;
        let absent = if may_be_null { Absent::NullOrUnset } else { Absent::Null };
        Slot { column, absent, type_name, rules: self.take_rules(&nodes) }
    }

    fn member(&mut self, field: &Field, record: &[&'a Value], path: &str) -> Member {
        let mut full_name = format!("{path}.{}", field.name);
        let (slot, tagged) = if self.is_avro {
            let mut declared = record.iter().flat_map(|node| items(&node["fields"]));
            let own = declared.find(|own| own["name"] == *field.name).unwrap_or(&Value::Null);
            if let Some((name, _)) =
                self.named.iter().find(|(_, named)| record.iter().any(|node| std::ptr::eq(*node, **named)))
            {
                full_name = format!("{name}.{}", field.name);
            }
            let mut slot = self.slot(field, vec![&own["type"]], "");
            slot.rules.extend(self.take_rules(&[own]));
            if !items(&own["type"]).iter().any(|branch| *branch == "null") {
                slot.absent = avro_default(&own["default"], &slot.column);
            }
            (slot, vec![own])
        } else {
            let own: Vec<_> = record.iter().filter_map(|node| node["properties"].get(&field.name)).collect();
            (self.slot(field, own.clone(), &full_name), self.applying(own))
        };
        let inline = tagged.iter().flat_map(|node| items(&node[TAGS])).filter_map(Value::as_str);
        let tags = inline.map(str::to_owned).chain(tags_of(&self.file.tags, &full_name)).collect();
        Member { name: field.name.clone(), full_name, tags, slot, place: field.place.clone() }
    }
}

/// What a field reads as if an older writer lacks it.
fn avro_default(default: &Value, column: &Column) -> Absent {
    let known = match column {
        Column::Plain(Kind::String) => default.as_str().map(|text| Constant::String(text.to_owned())),
        Column::Plain(Kind::Bool) => default.as_bool().map(Constant::Bool),
        Column::Plain(Kind::Int) => default.as_i64().map(Constant::Int),
        Column::Plain(Kind::Double) | Column::Float => default.as_f64().map(Constant::Double),
        _ => None,
    };
    if default.is_null() { Absent::Error } else { Absent::Default(known) }
}
