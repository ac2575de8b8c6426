//! Avro schemas.

mod folder;
mod nameless;
mod pii;
pub(crate) mod schema;

use std::collections::HashSet;

use stipule_avro::Shape;

pub(super) use self::folder::{full_name, read_alone};
use self::schema::{Member, Named, Schema, Type};
use super::budget::Budget;
use super::expect::choices;
use super::{File, Loader, YamlNode, debezium, quoted};
use crate::model::number::parse_count;
use crate::read::pii_tags::PiiPaths;
use crate::{Contract, Encoding, Field, FieldType, NullMeans, Origin, Place};

pub(super) fn recognises_file(file: &File) -> bool {
    file.has_extension("avsc")
}

pub(super) fn read_file(file: &File, loader: &mut Loader) -> Vec<Contract> {
    tree(file, loader).map(|root| read_alone(&root, file, loader)).unwrap_or_default()
}

/// Avro's Java library allows `//` and `/* */` comments, so schemas have them. Spaces keep every place as it was.
pub(super) fn tree(file: &File, loader: &mut Loader) -> Option<YamlNode> {
    let mut text = String::with_capacity(file.text.len());
    let mut rest = file.text.as_str();
    let mut in_string = false;
    while let Some(next) = rest.chars().next() {
        let comment = match rest.get(..2) {
            Some("//") if !in_string => Some(rest.find('\n').unwrap_or(rest.len())),
            Some("/*") if !in_string => Some(rest[2..].find("*/").map_or(rest.len(), |end| end + 4)),
            _ => None,
        };
        let escaped = rest[next.len_utf8()..].chars().next().filter(|_| next == '\\').map_or(0, char::len_utf8);
        let (taken, after) = rest.split_at(comment.unwrap_or(next.len_utf8() + escaped));
        text.extend(taken.chars().map(|c| if comment.is_some() && c != '\n' { ' ' } else { c }));
        in_string ^= next == '"';
        rest = after;
    }
    loader.tree(&File::new(&file.path, &text))
}

pub(super) fn recognises(root: &YamlNode, _: &File) -> bool {
    let is_record = |node: &YamlNode| node.text_of("type") == Some("record") && node.has("name");
    is_record(root) || root.items().iter().any(is_record)
}

pub(super) fn read(root: &YamlNode, file: &File, loader: &mut Loader) -> Vec<Contract> {
    let start = loader.mistakes.len();
    let mut schema = schema::parse(&nameless::named(root, file, loader), file, loader);
    choose_root(&mut schema, root, file, loader);
    let mut contract = Contract { name: file.stem(), place: root.place.clone(), ..Contract::default() };
    let holding_pii = pii::holding_tagged(&schema, &file.pii_paths);
    let mut fields = Fields {
        schema: &schema,
        pii_paths: &file.pii_paths,
        holding_pii,
        open: Vec::new(),
        budget: Budget::default(),
        loader,
    };
    let whole = fields.field(&schema.root, &root.place, 0);
    if let Type::Named(index) = schema.root {
        let named = &schema.named[index];
        contract.name = named.name().to_owned();
        contract.description = named.node.string_of("doc");
    }
    contract.fields = match whole.kind {
        FieldType::Object { fields, .. } => fields,
        FieldType::Json if matches!(schema.root, Type::Named(_)) => Vec::new(),
        _ => {
            let message = "this schema is no record, so it is read as that of a record's one field, `value`";
            loader.warn(&root.place, message, "a message that is not a record breaks `decode`");
            vec![Field { name: "value".into(), ..whole }]
        }
    };
    if !loader.failed_since(start) {
        match schema::to_json(&schema) {
            Some(json) => contract.origin = Origin::Avro(json.to_string().into()),
            None => loader.error(&root.place, "the named types of this schema nest too deep", "flatten the record"),
        }
    }
    vec![contract]
}

/// A file may list several types, each after those that it uses. The contract is the one asked for, else the last.
fn choose_root(schema: &mut Schema, root: &YamlNode, file: &File, loader: &mut Loader) {
    let is_record = |named: &Named| matches!(named.shape, Shape::Record(_));
    if let Some(wanted) = &file.wanted {
        let is_wanted = |named: &Named| is_record(named) && (named.full_name == *wanted || named.name() == wanted);
        match schema.named.iter().position(is_wanted) {
            Some(index) => schema.root = Type::Named(index),
            None => {
                let hint = choices(wanted, schema.named.iter().filter(|named| is_record(named)).map(Named::name));
                loader.error(&root.place, format!("this schema has no record {}", quoted(wanted)), hint);
            }
        }
    } else if let Type::Union(branches) = &schema.root
        && let Some(&Type::Named(index)) =
            branches.iter().rfind(|branch| matches!(branch, Type::Named(index) if is_record(&schema.named[*index])))
    {
        if branches.iter().filter(|branch| matches!(branch, Type::Named(_))).count() > 1 {
            let name = quoted(schema.named[index].name());
            let message = format!("of the types in this list, the last record, {name}, is the contract");
            loader.warn(&root.place, message, "to choose, name the record in a contract's `schema`");
        }
        schema.root = Type::Named(index);
    }
}

struct Fields<'a> {
    schema: &'a Schema,
    pii_paths: &'a PiiPaths,
    holding_pii: HashSet<usize>,
    /// The records on the way here. One that holds itself is read as `json` the second time.
    open: Vec<usize>,
    budget: Budget,
    loader: &'a mut Loader,
}

impl Fields<'_> {
    fn member(&mut self, record: &Named, member: &Member, depth: usize) -> Field {
        let mut field = self.field(&member.kind, &member.node.place, depth + 1);
        if field.required && member.node.has("default") {
            // An older writer may lack the field, which is what its default is for. It may still not send null.
            field.required = false;
            field.null_means = NullMeans::WrongType;
        }
        field.pii |= pii::is_tagged(record, member, self.pii_paths);
        let aliases = member.node.get("aliases").map_or(&[][..], YamlNode::items);
        let aliases = aliases.iter().filter_map(|alias| alias.text().map(String::from)).collect();
        Field { name: member.name.clone(), aliases, description: member.node.string_of("doc"), ..field }
    }

    fn field(&mut self, kind: &Type, place: &Place, depth: usize) -> Field {
        let field = self.typed(kind, place, depth);
        Field {
            pii: field.kind == FieldType::Json
                && pii::named_types(kind).iter().any(|index| self.holding_pii.contains(index)),
            ..field
        }
    }

    fn typed(&mut self, kind: &Type, place: &Place, depth: usize) -> Field {
        let is_null = |kind: &Type| matches!(kind, Type::Primitive("null", _));
        let branches = if let Type::Union(branches) = kind { branches } else { std::slice::from_ref(kind) };
        let required = !branches.iter().any(is_null);
        let mut field = Field { required, place: place.clone(), ..Field::default() };
        let mut others = branches.iter().filter(|branch| !is_null(branch));
        let (Some(kind), None) = (others.next(), others.next()) else { return field };
        if !self.budget.spend(depth) {
            self.budget.warn_once(place, self.loader);
            return field;
        }
        match kind {
            Type::Primitive(name, node) => {
                field.kind = match *name {
                    "boolean" => FieldType::Boolean,
                    "int" => FieldType::Int,
                    "long" => FieldType::Bigint,
                    "float" | "double" => FieldType::Double,
                    "bytes" => FieldType::Bytes,
                    _ => FieldType::String,
                };
                self.logical(name, node, &mut field);
                field.database_type = node.text_of("connect.name").and_then(debezium::database_type);
            }
            Type::Array(item) => field.kind = FieldType::Array(Box::new(self.field(item, place, depth + 1))),
            Type::Map(value) => field.kind = FieldType::Map(Box::new(self.field(value, place, depth + 1))),
            Type::Named(index) => self.named(*index, &mut field, depth),
            Type::Union(_) => {}
        }
        field
    }

    fn named(&mut self, index: usize, field: &mut Field, depth: usize) {
        let named = &self.schema.named[index];
        match &named.shape {
            Shape::Record(members) if members.is_empty() || self.open.contains(&index) => {}
            Shape::Record(members) => {
                self.open.push(index);
                let fields = members.iter().map(|member| self.member(named, member, depth)).collect();
                self.open.pop();
                field.kind = FieldType::Object { fields, unknown_fields: None };
            }
            Shape::Enum(symbols) => {
                field.kind = FieldType::String;
                field.allowed = Some(symbols.clone());
            }
            Shape::Fixed(size) => {
                field.kind = FieldType::Bytes;
                self.logical("fixed", &named.node, field);
                if field.kind == FieldType::Bytes {
                    field.min_length = Some(*size);
                    field.max_length = Some(*size);
                }
            }
        }
    }

    /// A logical type that is unknown or faulty leaves the type under it, as the specification asks.
    fn logical(&mut self, base: &str, node: &YamlNode, field: &mut Field) {
        let Some(logical) = node.text_of("logicalType") else { return };
        let digits = |key| u8::try_from(parse_count(node.text_of(key).unwrap_or("0"))?).ok();
        (field.kind, field.encoding) =
            match (base, logical.trim_start_matches("local-"), digits("precision"), digits("scale")) {
                ("int", "date", ..) => (FieldType::Date, Encoding::EpochDays),
                ("int", "time-millis", ..) => (FieldType::Time, Encoding::EpochMillis),
                ("long", "time-micros", ..) => (FieldType::Time, Encoding::EpochMicros),
                ("long", "timestamp-millis", ..) => (FieldType::Timestamp, Encoding::EpochMillis),
                ("long", "timestamp-micros", ..) => (FieldType::Timestamp, Encoding::EpochMicros),
                ("long", "timestamp-nanos", ..) => (FieldType::Timestamp, Encoding::EpochNanos),
                ("string" | "fixed", "uuid", ..) => {
                    field.format = Some("uuid".into());
                    (FieldType::String, Encoding::Plain)
                }
                // Kafka Connect states 64 digits for a decimal of no stated precision.
                ("bytes" | "fixed", "decimal", Some(precision @ 1..), Some(scale @ ..=38)) if scale <= precision => {
                    if precision > 38 {
                        let message =
                            format!("a decimal has at most 38 digits, so this one is read as decimal(38,{scale})");
                        self.loader.warn(
                            node.place_of("precision"),
                            message,
                            "a value with more breaks its `type` rule",
                        );
                    }
                    (FieldType::Decimal { precision: precision.min(38), scale }, Encoding::Plain)
                }
                _ => {
                    let message = format!("the logical type {} is not checked as it stands here", quoted(logical));
                    return self.loader.warn(
                        node.place_of("logicalType"),
                        message,
                        format!("it is read as {}", field.kind),
                    );
                }
            };
    }
}
