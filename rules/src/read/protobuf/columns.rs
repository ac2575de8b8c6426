//! The fields of a message as CEL sees them.

use std::collections::{HashMap, HashSet};

use prost_reflect::{DescriptorPool, FieldDescriptor, Kind as Type, MessageDescriptor, Value as Reflected};
use stipule_protobuf::has_presence;

use super::meta;
use crate::read::File;
use crate::read::cel::{Absent, Column, Constant, Kind, Member, Slot, Value};
use crate::read::pii_tags::{tags_of, types_holding_pii};
use crate::{Field, FieldType};

/// The full names of the messages that pass a test, or that hold one which does at any depth.
pub(super) fn holding(pool: &DescriptorPool, test: impl Fn(&MessageDescriptor) -> bool) -> HashSet<String> {
    let mut holders = HashMap::<String, Vec<String>>::new();
    for message in pool.all_messages() {
        for field in message.fields() {
            if let Type::Message(held) = field.kind() {
                holders.entry(held.full_name().to_owned()).or_default().push(message.full_name().to_owned());
            }
        }
    }
    let passing = pool.all_messages().filter(test).map(|message| message.full_name().to_owned());
    types_holding_pii(passing.collect(), &holders)
}

/// The type within a wrapper such as `google.protobuf.Int32Value`, or else the type itself.
pub(super) fn unwrapped(kind: Type) -> Type {
    let wrapper = kind.as_message().filter(|message| message.parent_file().name() == "google/protobuf/wrappers.proto");
    wrapper.and_then(|wrapper| wrapper.get_field(1)).map_or(kind, |wrapped| wrapped.kind())
}

/// The values of all enums, by each name that CEL may know them by.
pub(super) fn enum_constants(pool: &DescriptorPool) -> HashMap<String, i32> {
    let mut constants = HashMap::new();
    for values in pool.all_enums() {
        constants.extend(values.values().map(|one| (format!("{}.{}", values.full_name(), one.name()), one.number())));
    }
    constants
}

/// The value of an option or a default. A message is a map of the fields that are set.
pub(super) fn value(stated: &Reflected) -> Value {
    Value::Constant(match stated {
        Reflected::Bool(value) => Constant::Bool(*value),
        Reflected::I32(number) | Reflected::EnumNumber(number) => Constant::Int((*number).into()),
        Reflected::I64(number) => Constant::Int(*number),
        Reflected::U32(number) => Constant::Uint((*number).into()),
        Reflected::U64(number) => Constant::Uint(*number),
        Reflected::F32(number) => Constant::Double((*number).into()),
        Reflected::F64(number) => Constant::Double(*number),
        Reflected::String(text) => Constant::String(text.clone()),
        Reflected::Bytes(bytes) => Constant::Bytes(bytes.to_vec()),
        Reflected::List(items) => return Value::List(items.iter().map(value).collect()),
        Reflected::Map(_) => return Value::Null,
        Reflected::Message(message) => {
            let descriptor = prost_reflect::ReflectMessage::descriptor(message);
            let part = |number| message.get_field_by_number(number);
            let seconds = part(1).and_then(|seconds| seconds.as_i64()).unwrap_or(0);
            let nanos =
                i128::from(seconds) * 1_000_000_000 + i128::from(part(2).and_then(|it| it.as_i32()).unwrap_or(0));
            match (descriptor.full_name(), part(1)) {
                ("google.protobuf.Timestamp", _) => Constant::Timestamp(nanos),
                ("google.protobuf.Duration", _) => Constant::Duration(nanos),
                (_, Some(wrapped)) if unwrapped(Type::Message(descriptor.clone())).as_message().is_none() => {
                    return value(&wrapped);
                }
                _ => {
                    let entry =
                        |(field, own): (FieldDescriptor, _)| (Constant::String(field.name().into()), value(own));
                    return Value::Map(message.fields().map(entry).collect());
                }
            }
        }
    })
}

fn kind_of(kind: &Type) -> (Kind, &'static str) {
    match kind {
        Type::Double => (Kind::Double, "DOUBLE"),
        Type::Float => (Kind::Double, "FLOAT"),
        Type::Int32 | Type::Sint32 | Type::Sfixed32 => (Kind::Int, "INT"),
        Type::Int64 | Type::Sint64 | Type::Sfixed64 => (Kind::Int, "LONG"),
        Type::Uint32 | Type::Fixed32 => (Kind::Uint, "INT"),
        Type::Uint64 | Type::Fixed64 => (Kind::Uint, "LONG"),
        Type::Bool => (Kind::Bool, "BOOLEAN"),
        Type::String => (Kind::String, "STRING"),
        Type::Bytes => (Kind::Bytes, "BYTES"),
        Type::Enum(_) => (Kind::Int, "ENUM"),
        Type::Message(_) => (Kind::Bytes, "RECORD"),
    }
}

pub(super) struct ColumnReader<'a> {
    file: &'a File,
    holding_inline_rules: HashSet<String>,
}

impl<'a> ColumnReader<'a> {
    pub fn new(pool: &DescriptorPool, file: &'a File) -> Self {
        let has_rules = |message: &MessageDescriptor| {
            !meta::message_rules(message).is_empty()
                || message.fields().any(|field| !meta::field_rules(&field).is_empty())
        };
        Self { file, holding_inline_rules: holding(pool, has_rules) }
    }

    /// `fields` are the contract's for this message.
    pub fn record(&self, message: &MessageDescriptor, fields: &[Field]) -> Slot {
        let members =
            fields.iter().filter_map(|field| Some(self.member(&message.get_field_by_name(&field.name)?, field)));
        let column = Column::Record(members.collect::<Vec<_>>().into());
        Slot { type_name: "RECORD", rules: meta::message_rules(message), ..Slot::item(column) }
    }

    fn member(&self, declared: &FieldDescriptor, field: &Field) -> Member {
        let kind = declared.kind();
        let mut slot = match (&field.kind, &kind) {
            (FieldType::Map(value), Type::Message(entry)) => {
                let (key, _) = kind_of(&entry.map_entry_key_field().kind());
                Slot::item(Column::Map(key, self.single(entry.map_entry_value_field().kind(), value).into()))
            }
            (FieldType::Array(item), _) => Slot::item(Column::List(self.single(kind.clone(), item).into())),
            _ => self.single(kind.clone(), field),
        };
        slot.absent = match kind {
            _ if !has_presence(declared) => Absent::Zero,
            Type::Message(_) if unwrapped(kind.clone()) != kind => Absent::Null,
            Type::Message(_) => Absent::Default(None),
            _ => Absent::Default(if let Value::Constant(known) = value(&declared.default_value()) {
                Some(known)
            } else {
                None
            }),
        };
        slot.rules.extend(meta::field_rules(declared));
        let tags = meta::tags(declared).into_iter().chain(tags_of(&self.file.tags, declared.full_name())).collect();
        Member {
            name: field.name.clone(),
            full_name: declared.full_name().into(),
            tags,
            slot,
            place: field.place.clone(),
        }
    }

    fn single(&self, kind: Type, field: &Field) -> Slot {
        let kind = unwrapped(kind);
        let (plain, type_name) = kind_of(&kind);
        let (column, type_name) = match (&kind, &field.kind) {
            (Type::Message(message), FieldType::Object { fields, .. }) => return self.record(message, fields),
            (Type::Message(message), _) if message.fields().len() == 0 => return self.record(message, &[]),
            (Type::Message(_), FieldType::Timestamp) => (Column::Plain(Kind::Timestamp), "LONG"),
            (Type::Message(message), _) => match message.full_name() {
                "google.protobuf.Duration" => (Column::Plain(Kind::Duration), type_name),
                "google.protobuf.Any" => (Column::Any, type_name),
                "confluent.type.Decimal" => (Column::Unreadable("is a decimal"), "BYTES"),
                "google.type.Date" | "google.type.TimeOfDay" => {
                    (Column::Unreadable("is a date or a time of day"), type_name)
                }
                name if name.starts_with("google.protobuf.") => (Column::Unreadable("is read as `json`"), type_name),
                name => (Column::Json { has_inline_rules: self.holding_inline_rules.contains(name) }, type_name),
            },
            (_, FieldType::Json) => (Column::Unreadable("is read as `json`"), type_name),
            (Type::Enum(values), _) => {
                (Column::Enum(values.values().map(|one| (one.name().to_owned(), one.number())).collect()), type_name)
            }
            (Type::Float, _) => (Column::Float, type_name),
            _ => (Column::Plain(plain), type_name),
        };
        Slot { type_name, ..Slot::item(column) }
    }
}
