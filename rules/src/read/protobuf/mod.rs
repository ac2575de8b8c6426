//! `.proto` files. The contract is one message of the file.

mod columns;
mod imports;
mod meta;
mod options;
mod pii;
mod protovalidate;
mod standard;

use std::collections::{HashMap, HashSet};

use prost_reflect::{Cardinality, FieldDescriptor, FileDescriptor, Kind, MessageDescriptor};

use self::imports::CompiledProto;
use self::protovalidate::Protovalidate;
use super::budget::Budget;
use super::cel::{RuleWriter, Site, Translator};
use super::expect::choices;
use super::{File, Loader, confluent, quoted};
use crate::{Contract, Field, FieldType, Mistake, Origin, Place};

const DECIMAL: &str = "confluent.type.Decimal";

pub(super) fn recognises(file: &File) -> bool {
    let declares_message = |line: &str| line.starts_with("message ") && line.contains('{');
    // A registry's subject has no extension, and a YAML contract may quote a whole schema, indented.
    file.has_extension("proto")
        || file.references.is_some() && stipule_protobuf::is_descriptor(&file.text)
        || file.text.lines().any(|line| states(line, "syntax") || states(line, "edition") || declares_message(line))
}

/// Whether a line is a statement such as `syntax = "proto3";`.
fn states(line: &str, keyword: &str) -> bool {
    line.strip_prefix(keyword).is_some_and(|rest| rest.trim_start().starts_with('=') && rest.contains(';'))
}

pub(super) fn read(file: &File, loader: &mut Loader) -> Vec<Contract> {
    let compiled = imports::compile(file, loader);
    let Some(compiled) = loader.report(compiled) else { return Vec::new() };
    let pool = &compiled.schema.pool;
    if !loader.in_schema && pool.get_file_by_name(&compiled.name).is_some_and(|own| own.messages().len() == 0) {
        loader.warn(&file.whole(), "this file has no message, so it is left out", "a contract is one message");
        return Vec::new();
    }
    let mut fields = MessageReader {
        root: file,
        compiled: &compiled,
        holding_pii: pii::holding_tagged(pool, &file.pii_paths),
        sources: HashMap::new(),
        open: Vec::new(),
        budget: Budget::default(),
        loader,
    };
    let message = fields.choose_message();
    let Some(message) = fields.loader.report(message) else { return Vec::new() };
    let (place, description) = fields.source(&message.parent_file(), message.path());
    let mut contract = Contract {
        name: message.name().to_owned(),
        description,
        fields: fields.members(&message, 0),
        origin: Origin::Protobuf {
            descriptors: stipule_protobuf::encode_without_sources(pool).into(),
            message: message.full_name().into(),
            files: compiled.files.as_slice().into(),
        },
        place,
        ..Contract::default()
    };
    add_rules(&mut contract, &message, &compiled, file, loader);
    loader.may_rename(&contract, None, [message.full_name().to_owned()]);
    vec![contract]
}

/// Adds Confluent's rules and protovalidate's.
fn add_rules(
    contract: &mut Contract,
    message: &MessageDescriptor,
    compiled: &CompiledProto,
    file: &File,
    loader: &mut Loader,
) {
    let pool = &compiled.schema.pool;
    let unread_options = &compiled.schema.unread_options;
    let mut root = columns::ColumnReader::new(pool, file).record(message, &contract.fields);
    let mut translator = Translator::with_constants(columns::enum_constants(pool));
    let mut writer = RuleWriter::new(contract);
    confluent::add_rules_of(&mut root, file, &mut writer, &mut translator, loader);
    let site = Site::message(&root, &writer.contract.place);
    let holding_rules = protovalidate::holding_rules(pool, unread_options);
    Protovalidate { writer: &mut writer, translator: &mut translator, unread_options, holding_rules }
        .message(&site, message);
}

struct MessageReader<'a> {
    root: &'a File,
    compiled: &'a CompiledProto,
    holding_pii: HashSet<String>,
    /// For each file, the index of each definition's location.
    sources: HashMap<String, HashMap<Vec<i32>, usize>>,
    /// The messages on the way here. One that holds itself is read as `json` the second time.
    open: Vec<MessageDescriptor>,
    budget: Budget,
    loader: &'a mut Loader,
}

impl MessageReader<'_> {
    /// The message asked for, else the first that no other message of the file holds.
    fn choose_message(&mut self) -> Result<MessageDescriptor, Mistake> {
        let all = self.compiled.schema.pool.all_messages();
        let own: Vec<_> = all.filter(|one| one.parent_file().name() == self.compiled.name).collect();
        if let Some(wanted) = &self.root.wanted {
            let is_wanted = |one: &&MessageDescriptor| {
                one.full_name().strip_suffix(wanted.as_str()).is_some_and(|rest| rest.is_empty() || rest.ends_with('.'))
            };
            return own.iter().filter(is_wanted).min_by_key(|one| one.full_name().len()).cloned().ok_or_else(|| {
                Mistake::error(&self.root.whole(), format!("this file has no message {}", quoted(wanted)))
                    .with_hint(choices(wanted, own.iter().map(MessageDescriptor::name)))
            });
        }
        let held = own.iter().flat_map(|holder| {
            let kinds = holder.fields().filter_map(|field| field.kind().as_message().cloned());
            kinds.filter(move |held| held != holder).map(|held| held.full_name().to_owned())
        });
        let held: HashSet<_> = held.collect();
        let outermost: Vec<_> = own.iter().filter(|one| one.parent_message().is_none()).collect();
        let free: Vec<_> = outermost.iter().filter(|one| !held.contains(one.full_name())).collect();
        let Some(&chosen) = free.first().copied().or(outermost.first()) else {
            return Err(
                Mistake::error(&self.root.whole(), "this file has no message").with_hint("a contract is one message")
            );
        };
        if let Some(other) = free.get(1) {
            let (place, _) = self.source(&other.parent_file(), other.path());
            let message = format!("the contract is the message {}, and this one is left out", quoted(chosen.name()));
            self.loader.warn(&place, message, "to choose, name the message in a contract's `schema`");
        }
        Ok(chosen.clone())
    }

    /// Where a definition stands, and its comment.
    fn source(&mut self, file: &FileDescriptor, path: &[i32]) -> (Place, Option<String>) {
        let text = self.compiled.imported.get(file.name()).or((file.name() == self.compiled.name).then_some(self.root));
        let (Some(text), Some(info)) = (text, &file.file_descriptor_proto().source_code_info) else {
            return (self.root.whole(), None);
        };
        let index = || info.location.iter().enumerate().map(|(index, one)| (one.path.clone(), index)).collect();
        let Some(&index) = self.sources.entry(file.name().to_owned()).or_insert_with(index).get(path) else {
            return (text.whole(), None);
        };
        let location = &info.location[index];
        let from_one = |index: usize| location.span.get(index).map_or(0, |at| at.unsigned_abs() as usize + 1);
        let comment = location.leading_comments.as_ref().or(location.trailing_comments.as_ref());
        let comment = comment.map(|comment| comment.trim().lines().map(str::trim).collect::<Vec<_>>().join("\n"));
        (text.place(from_one(0), from_one(1)), comment.filter(|comment| !comment.is_empty()))
    }

    fn members(&mut self, message: &MessageDescriptor, depth: usize) -> Vec<Field> {
        let mut declared: Vec<_> = message.fields().collect();
        declared.sort_by_key(|field| field.path().last().copied());
        self.open.push(message.clone());
        let fields = declared.iter().map(|field| self.member(field, depth + 1)).collect();
        self.open.pop();
        fields
    }

    /// Only proto2 can require a field. A proto3 scalar that is not sent is zero, and so is never missing.
    fn member(&mut self, member: &FieldDescriptor, depth: usize) -> Field {
        let (place, description) = self.source(&member.parent_file(), member.path());
        let holder = |kind| Field { kind, place: place.clone(), ..Field::default() };
        let field = match member.kind() {
            Kind::Message(entry) if member.is_map() => {
                holder(FieldType::Map(Box::new(self.value(&entry.map_entry_value_field().kind(), &place, depth + 1))))
            }
            kind if member.is_list() => holder(FieldType::Array(Box::new(self.value(&kind, &place, depth + 1)))),
            Kind::Message(message) if message.full_name() == DECIMAL => {
                holder(meta::stated_decimal(member).unwrap_or_default())
            }
            kind => self.value(&kind, &place, depth),
        };
        let required = member.cardinality() == Cardinality::Required;
        let pii = field.pii || pii::is_tagged(member, &self.root.pii_paths);
        Field { name: member.name().to_owned(), required, description, pii, ..field }
    }

    fn value(&mut self, kind: &Kind, place: &Place, depth: usize) -> Field {
        let field = self.typed(kind, place, depth);
        let holds_pii = kind.as_message().is_some_and(|message| self.holding_pii.contains(message.full_name()));
        Field { pii: field.kind == FieldType::Json && holds_pii, ..field }
    }

    fn typed(&mut self, kind: &Kind, place: &Place, depth: usize) -> Field {
        let mut field = Field { place: place.clone(), ..Field::default() };
        if !self.budget.spend(depth) {
            self.budget.warn_once(place, self.loader);
            return field;
        }
        field.kind = match kind {
            Kind::Double | Kind::Float => FieldType::Double,
            Kind::Int32 | Kind::Sint32 | Kind::Sfixed32 => FieldType::Int,
            Kind::Int64 | Kind::Sint64 | Kind::Sfixed64 | Kind::Uint32 | Kind::Fixed32 => FieldType::Bigint,
            Kind::Uint64 | Kind::Fixed64 => FieldType::Decimal { precision: 20, scale: 0 },
            Kind::Bool => FieldType::Boolean,
            Kind::String => FieldType::String,
            Kind::Bytes => FieldType::Bytes,
            Kind::Enum(values) => {
                field.allowed =
                    Some(values.enum_descriptor_proto().value.iter().map(|one| one.name().into()).collect());
                FieldType::String
            }
            Kind::Message(message) => match (message.full_name(), message.get_field(1)) {
                ("google.protobuf.Timestamp", _) => FieldType::Timestamp,
                ("google.type.Date", _) => FieldType::Date,
                ("google.type.TimeOfDay", _) => FieldType::Time,
                (_, Some(wrapped)) if message.parent_file().name() == "google/protobuf/wrappers.proto" => {
                    return self.value(&wrapped.kind(), place, depth);
                }
                (name, _) if name.starts_with("google.protobuf.") || name == DECIMAL => FieldType::Json,
                _ if message.fields().len() == 0 || self.open.contains(message) => FieldType::Json,
                _ => FieldType::Object { fields: self.members(message, depth), unknown_fields: None },
            },
        };
        field
    }
}
