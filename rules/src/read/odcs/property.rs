//! Properties, with their logical types and the options of those.

use super::{OdcsDocument, custom};
use crate::read::constraint::{self, End, TypeClass, UNIQUE_WITHIN, set_bound};
use crate::read::expect::parse_flag;
use crate::read::table::{
    Skip, TableDefinition, database_type, is_bare_number, is_sensitive, skip, strftime, tells_time, type_of_enum,
};
use crate::read::types::parse_type;
use crate::read::validate::{distinct, distinct_fields};
use crate::read::{Loader, YamlNode, native};
use crate::{Encoding, Field, FieldType, UnknownFields};

const KEYS: &[&str] = &[
    "logicalTypeOptions",
    "required",
    "unique",
    "primaryKey",
    "primaryKeyPosition",
    "semanticType",
    "partitioned",
    "partitionKeyPosition",
    "classification",
    "encryptedName",
    "transformSourceObjects",
    "transformLogic",
    "transformDescription",
    "examples",
    "enum",
    "criticalDataElement",
    "items",
    "map",
];
const OPTIONS: &[&str] = &[
    "minimum",
    "maximum",
    "exclusiveMinimum",
    "exclusiveMaximum",
    "multipleOf",
    "minLength",
    "maxLength",
    "pattern",
    "format",
    "minItems",
    "maxItems",
    "uniqueItems",
    "minProperties",
    "maxProperties",
    "required",
    "timezone",
    "defaultTimezone",
    "dimensions",
    "elementType",
    "distanceMetric",
    "embeddingModel",
    "embeddingModelVersion",
    "normalized",
    "precision",
    "scale",
];
/// Those that rule no value out.
const DESCRIPTIVE_OPTIONS: [&str; 6] =
    ["timezone", "defaultTimezone", "elementType", "distanceMetric", "embeddingModel", "embeddingModelVersion"];
const MAX_PATH_BYTES: usize = 1_024;
/// Each logical type, and the native type that it is unless more is said.
const LOGICAL_TYPES: &[(&str, &str)] = &[
    ("string", "string"),
    ("integer", "bigint"),
    ("number", "double"),
    ("boolean", "boolean"),
    ("date", "date"),
    ("timestamp", "timestamp"),
    ("time", "time"),
    ("object", "object"),
    ("array", "array"),
    ("map", "map"),
    ("vector", "array<double>"),
];

/// The way down the properties of one object.
pub(super) struct PropertyReader<'w, 'n> {
    pub document: OdcsDocument<'n>,
    pub table: &'w mut TableDefinition,
    /// Each property so far, with its path.
    pub found: &'w mut Vec<(String, &'n YamlNode)>,
    pub loader: &'w mut Loader,
}

impl<'n> PropertyReader<'_, 'n> {
    /// Messages hold a property under its physical name.
    pub fn named(&mut self, node: &'n YamlNode, prefix: &str) -> Option<Field> {
        if !self.document.element(node, "a property", KEYS, self.loader) {
            return None;
        }
        let name = self.loader.needed(node, "this property", "name");
        let name = self.loader.text(node.get("physicalName").or(name))?;
        let path = format!("{prefix}{name}");
        if path.len() > MAX_PATH_BYTES {
            self.loader.error(
                &node.place,
                format!("this property's path is longer than {MAX_PATH_BYTES} bytes"),
                "shorten it",
            );
            return None;
        }
        Some(Field { name, ..self.field(node, &path) })
    }

    fn part(&mut self, node: &'n YamlNode, path: &str) -> Field {
        self.document.element(node, "a property", KEYS, self.loader);
        self.field(node, &format!("{path}[]"))
    }

    fn field(&mut self, node: &'n YamlNode, path: &str) -> Field {
        self.found.push((path.into(), node));
        let mut field = Field { place: node.place.clone(), ..self.typed(node) };
        self.parts(&mut field, node, path);
        if let Some(options) = node.get("logicalTypeOptions")
            && self.loader.known_keys(options, "`logicalTypeOptions`", OPTIONS, self.document.is_strict)
        {
            field.timezone =
                self.loader.timezone(options.get("defaultTimezone")).filter(|_| field.kind == FieldType::Timestamp);
            // The format may change the type that the other options apply to.
            let mut given: Vec<_> = options.entries().filter(|(.., value)| !value.is_null()).collect();
            given.sort_by_key(|(name, ..)| *name != "format");
            for (name, _, value) in given {
                let outcome = self.option(&mut field, name, value, options);
                self.table.settle(&format!("{path}.{name}"), &value.place, outcome);
            }
            self.loader.report(constraint::check_ends(&field, &options.place));
        }
        self.allowed(&mut field, node, path);
        field.required = self.loader.flag(node.get("required")).unwrap_or(false);
        if self.loader.flag(node.get("unique")) == Some(true) {
            let outcome = set_unique(&mut field, path);
            self.table.settle(&format!("{path}.unique"), node.place_of("unique"), outcome);
        }
        describe(&mut field, node);
        if let Some(keys) = custom(node, "stipule") {
            native::extend_field(&mut field, keys, self.loader);
        }
        field
    }

    /// The physical type has its say where it is a narrower case of the logical one.
    fn typed(&mut self, node: &YamlNode) -> Field {
        let logical = self.loader.word(node.get("logicalType"), "a logical type", LOGICAL_TYPES);
        let implied =
            [("properties", "object"), ("items", "array")].into_iter().find(|(key, _)| node.get(key).is_some());
        let logical = logical.or(implied.map(|(_, kind)| kind)).and_then(|kind| parse_type(kind, &node.place).ok());
        let says_more = |physical: &&str| {
            !node.text_of("logicalType").is_some_and(|logical| logical.eq_ignore_ascii_case(physical))
        };
        let physical = decimal(node).or(node.text_of("physicalType").filter(says_more).map(String::from));
        let physical = physical.and_then(|physical| database_type(&physical, &node.place).ok());
        let format = node.get("logicalTypeOptions").and_then(|options| options.text_of("format"));
        use FieldType as T;
        match (logical, physical) {
            (Some(logical), _) if logical.kind == T::Date && format.is_some_and(tells_time) => {
                Field { kind: T::Timestamp, ..logical }
            }
            (Some(logical), _) if logical.kind == T::Bigint && format.is_some() => logical,
            (Some(logical), Some(physical)) => match (&logical.kind, &physical.kind) {
                (T::String, T::String | T::Bytes)
                | (T::Bigint, T::Int | T::Decimal { scale: 0, .. })
                | (T::Double, T::Int | T::Bigint | T::Decimal { .. })
                | (T::Date, T::Timestamp | T::Time) => physical,
                // Exporters call whatever they have no word for an object or an array.
                (T::Object { .. } | T::Array(_), kind) if implied.is_none() && TypeClass::Scalar.holds(kind) => {
                    physical
                }
                _ => logical,
            },
            (logical, physical) => logical.or(physical).unwrap_or_default(),
        }
    }

    fn parts(&mut self, field: &mut Field, node: &'n YamlNode, path: &str) {
        match &mut field.kind {
            FieldType::Object { fields, unknown_fields } => {
                let prefix = format!("{path}.");
                fields.extend(
                    self.loader.list(node.get("properties")).iter().filter_map(|child| self.named(child, &prefix)),
                );
                distinct_fields(fields, self.loader);
                *unknown_fields = fields.is_empty().then_some(UnknownFields::Allow);
            }
            FieldType::Array(item) => match node.get("items") {
                Some(items) => **item = self.part(items, path),
                None if node.has("properties") => self.table.skip(
                    &format!("{path}.properties"),
                    "an array has `items`, and no properties of its own",
                    &node.place,
                ),
                None => {}
            },
            FieldType::Map(values) if node.has("logicalType") => {
                let Some(map) = self.loader.needed(node, "this map", "map") else { return };
                let key = self.loader.needed(map, "this map", "key");
                if key.is_some_and(|key| ["logicalTypeOptions", "enum", "quality"].iter().any(|rule| key.has(rule))) {
                    self.table.skip(&format!("{path}.key"), "the keys of a map are not checked", map.place_of("key"));
                }
                if let Some(value) = self.loader.needed(map, "this map", "value") {
                    **values = self.part(value, path);
                }
            }
            kind if node.has("properties") || node.has("items") => {
                self.table.skip(&format!("{path}.properties"), format!("the type `{kind}` has no parts"), &node.place);
            }
            _ => {}
        }
    }

    fn option(&mut self, field: &mut Field, name: &str, value: &YamlNode, options: &YamlNode) -> Result<(), Skip> {
        // In 3.0, an exclusive bound is a flag beside the bound.
        let is_on = |flag: &str| options.text_of(flag).and_then(parse_flag) == Some(true);
        let is_flag = value.text().and_then(parse_flag).is_some();
        match name {
            "minimum" => set_bound(field, if is_on("exclusiveMinimum") { End::Above } else { End::AtLeast }, value)?,
            "maximum" => set_bound(field, if is_on("exclusiveMaximum") { End::Below } else { End::AtMost }, value)?,
            "exclusiveMinimum" if !is_flag => set_bound(field, End::Above, value)?,
            "exclusiveMaximum" if !is_flag => set_bound(field, End::Below, value)?,
            "multipleOf" => constraint::set_multiple_of(field, value)?,
            "pattern" => constraint::set_pattern(field, value)?,
            "format" => set_format(field, value)?,
            "minLength" | "minItems" | "minProperties" | "maxLength" | "maxItems" | "maxProperties" | "dimensions" => {
                let count = self.loader.count(value);
                TypeClass::Sized
                    .check(field, name, &value.place)
                    .map_err(|_| Skip(format!("the size of the type `{}` is not checked", field.kind)))?;
                field.min_length = if name.starts_with("max") { field.min_length } else { count };
                field.max_length = if name.starts_with("min") { field.max_length } else { count };
            }
            "uniqueItems" => {
                TypeClass::Array.check(field, name, &value.place)?;
                field.unique_items = self.loader.flag(value).unwrap_or(false);
            }
            "required" => require(field, self.loader.texts(value))?,
            "normalized" if is_on(name) => return skip("the norm of a vector is not checked"),
            "precision" | "scale" if matches!(field.kind, FieldType::Decimal { .. }) => {}
            "exclusiveMinimum" | "exclusiveMaximum" | "normalized" => {}
            // The others that the standard lacks have been reported as unknown.
            _ if DESCRIPTIVE_OPTIONS.contains(&name) || !OPTIONS.contains(&name) => {}
            _ => return skip(format!("`{name}` is not checked on the type `{}`", field.kind)),
        }
        Ok(())
    }

    fn allowed(&mut self, field: &mut Field, node: &YamlNode, path: &str) {
        let Some(list) = node.get("enum").or(custom(node, "enum").filter(|list| list.is_list())) else { return };
        let items = self.loader.list(list);
        let value = |item: &YamlNode| {
            if item.is_map() {
                item.entry("value").or_else(|| self.loader.needed(item, "this entry", "value")).cloned()
            } else {
                Some(item.clone())
            }
        };
        let values: Vec<_> = items.iter().filter_map(value).collect();
        distinct(
            values.iter().filter_map(|value| Some((value.text()?, &value.place))),
            "value",
            &mut self.loader.mistakes,
        );
        if items.is_empty() {
            self.loader.error(&list.place, "this list allows no value", "list the values, or remove it");
        }
        if field.kind == FieldType::Json {
            field.kind = type_of_enum(&values).unwrap_or_default();
        }
        let outcome = constraint::set_allowed(field, &values, &list.place);
        self.table.settle(&format!("{path}.enum"), &list.place, outcome);
    }
}

/// Whether it is a key whose type says only that it is a number.
pub(super) fn is_key_of_any_precision(node: &YamlNode) -> bool {
    let is_on = |key| node.text_of(key).and_then(parse_flag) == Some(true);
    let has_format = node.get("logicalTypeOptions").is_some_and(|options| options.has("format"));
    let is_key = is_on("unique") || is_on("primaryKey") || node.has("relationships");
    is_key && !has_format && node.text_of("physicalType").or(node.text_of("logicalType")).is_some_and(is_bare_number)
}

/// The decimal type that a precision and a scale among the options or the custom properties spell.
fn decimal(node: &YamlNode) -> Option<String> {
    let given =
        |name| node.get("logicalTypeOptions").and_then(|options| options.get(name)).or(custom(node, name))?.text();
    Some(format!("decimal({},{})", given("precision")?, given("scale")?))
}

pub(in crate::read) fn set_unique(field: &mut Field, path: &str) -> Result<(), Skip> {
    if path.contains("[]") || field.kind != FieldType::Json && !TypeClass::Scalar.holds(&field.kind) {
        return skip("only a field with one plain value in each message can be unique");
    }
    field.unique = Some(UNIQUE_WITHIN);
    Ok(())
}

fn set_format(field: &mut Field, node: &YamlNode) -> Result<(), Skip> {
    let format = node.text().unwrap_or_default();
    match (&field.kind, format) {
        // These say how a value is shown or stored, and rule none out.
        (FieldType::String | FieldType::Bytes, "password" | "binary") => {}
        (FieldType::String | FieldType::Bytes, "byte") => field.kind = FieldType::Bytes,
        (kind, "f32" | "f64") if TypeClass::Number.holds(kind) => {}
        (FieldType::Bigint, _) => set_width(field, format, node)?,
        (FieldType::Timestamp | FieldType::Date | FieldType::Time, _) => match strftime(format) {
            Ok(format) => field.encoding = format.map_or(Encoding::Plain, Encoding::Formatted),
            Err(refusal) => {
                // Reading it as ISO 8601 would blame every message.
                *field = Field { kind: FieldType::String, place: field.place.clone(), ..Field::default() };
                return Err(refusal);
            }
        },
        _ => constraint::set_format(field, format, &node.place)?,
    }
    Ok(())
}

/// `i8` to `u128`, as Rust names integers.
fn set_width(field: &mut Field, format: &str, node: &YamlNode) -> Result<(), Skip> {
    let wide = |precision| FieldType::Decimal { precision, scale: 0 };
    let (kind, least, most) = match format {
        "i8" => (FieldType::Int, Some("-128"), Some("127")),
        "i16" => (FieldType::Int, Some("-32768"), Some("32767")),
        "i32" => (FieldType::Int, None, None),
        "i64" => (FieldType::Bigint, None, None),
        "i128" => (wide(38), None, None),
        "u8" => (FieldType::Int, Some("0"), Some("255")),
        "u16" => (FieldType::Int, Some("0"), Some("65535")),
        "u32" => (FieldType::Bigint, Some("0"), Some("4294967295")),
        "u64" => (wide(20), Some("0"), Some("18446744073709551615")),
        "u128" => (wide(38), Some("0"), None),
        _ => return skip(format!("{} is not a format of integers", node.described())),
    };
    field.kind = kind;
    Ok(constraint::set_range_of_type(field, least, most, &node.place)?)
}

fn require(object: &mut Field, names: Vec<String>) -> Result<(), Skip> {
    let FieldType::Object { fields, .. } = &mut object.kind else {
        return skip("only an object has required properties");
    };
    let mut wanted: std::collections::BTreeSet<_> = names.into_iter().collect();
    for field in fields.iter_mut() {
        field.required |= wanted.remove(&field.name);
    }
    fields.extend(wanted.into_iter().map(|name| Field {
        name,
        required: true,
        place: object.place.clone(),
        ..Field::default()
    }));
    Ok(())
}

/// What is only shown, and whether values may be.
pub(in crate::read) fn describe(field: &mut Field, node: &YamlNode) {
    field.description = node.string_of("description");
    let mut labels = node.items_of("tags").iter().chain(node.get("classification")).filter_map(YamlNode::text);
    let stated = node.get("pii").or(custom(node, "pii")).and_then(YamlNode::text).and_then(parse_flag);
    field.pii = stated.unwrap_or_else(|| labels.any(is_sensitive));
    for (key, fact) in [("tags", "tags"), ("classification", "x-classification"), ("deprecated", "x-deprecated")] {
        let value = node.get(key).filter(|value| !value.is_list() || !value.items().is_empty());
        if let Some(value) = value {
            field.facts.insert(fact.into(), value.to_json());
        }
    }
}
