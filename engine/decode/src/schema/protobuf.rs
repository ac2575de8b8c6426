//! A writer's Protobuf schema as tables, made from its descriptors or its text.

use std::collections::{BTreeMap, HashMap};

use prost_reflect::{DescriptorPool, FieldDescriptor, FileDescriptor, Kind as Reflected, MessageDescriptor};
use stipule_protobuf::{allows_invalid_utf8, has_presence};

/// Fields with numbers below this are found in a table.
const LOW_NUMBERS: u32 = 512;

// The wire types.
pub(crate) const VARINT: u8 = 0;
pub(crate) const FIXED64: u8 = 1;
pub(crate) const DELIMITED: u8 = 2;
pub(crate) const GROUP_START: u8 = 3;
pub(crate) const GROUP_END: u8 = 4;
pub(crate) const FIXED32: u8 = 5;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum FieldKind {
    Double,
    Float,
    Int32,
    Int64,
    Uint32,
    Uint64,
    Sint32,
    Sint64,
    Fixed32,
    Fixed64,
    Sfixed32,
    Sfixed64,
    Bool,
    String,
    /// A string that need not be valid UTF-8.
    UncheckedString,
    Bytes,
    /// A place in [`Schema::enums`].
    Enum(usize),
    /// A place in [`Schema::messages`].
    Message(usize),
}

#[inline(always)]
pub(crate) fn wire_type(kind: FieldKind) -> u8 {
    match kind {
        FieldKind::Double | FieldKind::Fixed64 | FieldKind::Sfixed64 => FIXED64,
        FieldKind::Float | FieldKind::Fixed32 | FieldKind::Sfixed32 => FIXED32,
        FieldKind::String | FieldKind::UncheckedString | FieldKind::Bytes | FieldKind::Message(_) => DELIMITED,
        _ => VARINT,
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Shape {
    /// It is zero if it is not sent.
    Implicit,
    /// It is missing if it is not sent.
    Optional,
    List,
    /// Its kind is the message of an entry.
    Map,
}

#[derive(Debug)]
pub(crate) struct Field {
    pub name: String,
    pub json_name: String,
    pub number: u32,
    pub kind: FieldKind,
    pub shape: Shape,
    /// What starts one value of it on the wire.
    pub tag: u64,
    pub is_timestamp: bool,
    /// Its `oneof`, if that has other fields.
    pub oneof: Option<u32>,
}

/// A message that stands for something else.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Known {
    Timestamp,
    Duration,
    Date,
    TimeOfDay,
    Decimal,
    /// It stands for its one field.
    Wrapper,
    /// It stands for whichever field is set.
    Value,
}

#[derive(Debug)]
pub(crate) struct Message {
    pub name: String,
    /// By ascending number.
    pub fields: Vec<Field>,
    pub known: Option<Known>,
    pub has_oneof: bool,
    nested: Vec<usize>,
    by_low_number: Vec<Option<u16>>,
}

impl Message {
    #[inline(always)]
    pub fn field(&self, number: u32) -> Option<usize> {
        match self.by_low_number.get(number as usize) {
            Some(place) => place.map(usize::from),
            None => self.fields.binary_search_by_key(&number, |field| field.number).ok(),
        }
    }
}

#[derive(Debug)]
pub(crate) struct Schema {
    pub(crate) messages: Vec<Message>,
    /// The names of the values of each enum, by ascending number.
    pub(crate) enums: Vec<Vec<(i32, String)>>,
    /// The messages at the top of the file, as declared.
    outermost: Vec<usize>,
    /// All messages of the file, by their full names.
    sorted: Vec<usize>,
}

#[derive(Debug, thiserror::Error)]
pub enum SchemaError {
    #[error(transparent)]
    Descriptors(#[from] prost_reflect::DescriptorError),
    #[error(transparent)]
    Text(#[from] stipule_protobuf::CompileError),
    #[error("it has no message {0}")]
    NoMessage(String),
    #[error("it has no file")]
    NoFile,
}

impl Schema {
    /// Also gives the place of the message of that full name.
    pub fn from_descriptors(descriptors: &[u8], name: &str) -> Result<(Self, usize), SchemaError> {
        let pool = DescriptorPool::decode(descriptors)?;
        let place = pool.all_messages().position(|message| message.full_name() == name);
        let (place, message) =
            place.zip(pool.get_message_by_name(name)).ok_or_else(|| SchemaError::NoMessage(name.to_owned()))?;
        Ok((Self::new(&pool, &message.parent_file()), place))
    }

    /// Each text is a `.proto` file, or its descriptor in base64, as Confluent's clients register it.
    pub fn parse(text: &str, references: &BTreeMap<String, String>) -> Result<Self, SchemaError> {
        const NAME: &str = "(registered).proto";
        let pool = stipule_protobuf::compile(NAME, text, &mut |_, import| references.get(import).cloned())?.pool;
        Ok(Self::new(&pool, &pool.get_file_by_name(NAME).ok_or(SchemaError::NoFile)?))
    }

    fn new(pool: &DescriptorPool, file: &FileDescriptor) -> Self {
        let names = pool.all_messages().map(|message| message.full_name().to_owned()).zip(0..);
        let places: HashMap<_, _> =
            names.chain(pool.all_enums().map(|one| one.full_name().to_owned()).zip(0..)).collect();
        let values = |one: prost_reflect::EnumDescriptor| {
            let mut values: Vec<_> =
                one.enum_descriptor_proto().value.iter().map(|v| (v.number(), v.name().to_owned())).collect();
            values.sort_by_key(|(number, _)| *number);
            values.dedup_by_key(|(number, _)| *number);
            values
        };
        let messages: Vec<_> = pool.all_messages().map(|one| message(&one, &places)).collect();
        let own = pool.all_messages().filter(|one| one.parent_file() == *file);
        let mut sorted: Vec<usize> = own.map(|one| places[one.full_name()]).collect();
        sorted.sort_by_key(|&place| &messages[place].name);
        let outermost = file.messages().map(|one| places[one.full_name()]).collect();
        Self { messages, enums: pool.all_enums().map(values).collect(), outermost, sorted }
    }

    /// The message that Confluent's indexes lead to.
    pub fn by_indexes(&self, mut indexes: impl Iterator<Item = usize>) -> Option<usize> {
        let first = *self.outermost.get(indexes.next().unwrap_or(0))?;
        indexes.try_fold(first, |place, index| self.messages[place].nested.get(index).copied())
    }

    /// The message at Glue's index.
    pub fn by_rank(&self, rank: usize) -> Option<usize> {
        self.sorted.get(rank).copied()
    }

    pub fn by_name(&self, name: &[u8]) -> Option<usize> {
        let is_named = |place: &usize| {
            let rest = self.messages[*place].name.as_bytes().strip_suffix(name);
            rest.is_some_and(|rest| rest.is_empty() || rest.ends_with(b"."))
        };
        self.outermost.iter().chain(&self.sorted).copied().find(is_named)
    }
}

fn message(descriptor: &MessageDescriptor, places: &HashMap<String, usize>) -> Message {
    let mut fields: Vec<_> = descriptor.fields().map(|one| field(&one, places)).collect();
    fields.sort_by_key(|field| field.number);
    let low = fields.iter().take_while(|field| field.number < LOW_NUMBERS);
    let mut by_low_number = vec![None; low.clone().last().map_or(0, |field| field.number as usize + 1)];
    for (field, place) in low.zip(0..) {
        by_low_number[field.number as usize] = Some(place);
    }
    let kinds: Vec<_> = fields.iter().map(|field| field.kind).collect();
    let known = match (descriptor.full_name(), &kinds[..]) {
        ("google.protobuf.Timestamp", [FieldKind::Int64, FieldKind::Int32]) => Some(Known::Timestamp),
        ("google.protobuf.Duration", [FieldKind::Int64, FieldKind::Int32]) => Some(Known::Duration),
        ("google.type.Date", [FieldKind::Int32, FieldKind::Int32, FieldKind::Int32]) => Some(Known::Date),
        ("google.type.TimeOfDay", [FieldKind::Int32, FieldKind::Int32, FieldKind::Int32, FieldKind::Int32]) => {
            Some(Known::TimeOfDay)
        }
        ("confluent.type.Decimal", [FieldKind::Bytes, _, FieldKind::Int32]) => Some(Known::Decimal),
        ("google.protobuf.Value", _) => Some(Known::Value),
        ("google.protobuf.Struct" | "google.protobuf.ListValue", [_]) => Some(Known::Wrapper),
        (name, [_]) if name.starts_with("google.protobuf.") && name.ends_with("Value") => Some(Known::Wrapper),
        _ => None,
    };
    Message {
        name: descriptor.full_name().to_owned(),
        has_oneof: fields.iter().any(|field| field.oneof.is_some()),
        fields,
        known,
        nested: descriptor.child_messages().map(|one| places[one.full_name()]).collect(),
        by_low_number,
    }
}

fn field(descriptor: &FieldDescriptor, places: &HashMap<String, usize>) -> Field {
    let kind = match descriptor.kind() {
        Reflected::Double => FieldKind::Double,
        Reflected::Float => FieldKind::Float,
        Reflected::Int32 => FieldKind::Int32,
        Reflected::Int64 => FieldKind::Int64,
        Reflected::Uint32 => FieldKind::Uint32,
        Reflected::Uint64 => FieldKind::Uint64,
        Reflected::Sint32 => FieldKind::Sint32,
        Reflected::Sint64 => FieldKind::Sint64,
        Reflected::Fixed32 => FieldKind::Fixed32,
        Reflected::Fixed64 => FieldKind::Fixed64,
        Reflected::Sfixed32 => FieldKind::Sfixed32,
        Reflected::Sfixed64 => FieldKind::Sfixed64,
        Reflected::Bool => FieldKind::Bool,
        Reflected::String if allows_invalid_utf8(descriptor) => FieldKind::UncheckedString,
        Reflected::String => FieldKind::String,
        Reflected::Bytes => FieldKind::Bytes,
        Reflected::Enum(one) => FieldKind::Enum(places[one.full_name()]),
        Reflected::Message(one) => FieldKind::Message(places[one.full_name()]),
    };
    let shape = match descriptor {
        _ if descriptor.is_map() => Shape::Map,
        _ if descriptor.is_list() => Shape::List,
        _ if has_presence(descriptor) && !descriptor.parent_message().is_map_entry() => Shape::Optional,
        _ => Shape::Implicit,
    };
    let tag = u64::from(descriptor.number()) << 3 | u64::from(wire_type(kind));
    let is_timestamp = descriptor.field_descriptor_proto().type_name() == ".google.protobuf.Timestamp";
    let shared = descriptor.containing_oneof().filter(|oneof| oneof.fields().len() > 1);
    let oneof = shared.map(|_| descriptor.field_descriptor_proto().oneof_index().unsigned_abs());
    let json_name = descriptor.json_name().to_owned();
    Field {
        name: descriptor.name().to_owned(),
        json_name,
        number: descriptor.number(),
        kind,
        shape,
        tag,
        is_timestamp,
        oneof,
    }
}
