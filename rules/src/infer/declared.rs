//! The fields that the schemas of a sample declare for its rows.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashSet};

use serde_json::Value;

use super::connect;
use super::sample::{Sample, StatedSchema};
use crate::read::{read_registered, row_of_debezium};
use crate::{Contract, Envelope, Field, Origin, Pii, SubjectSchema};

/// Of one schema's records or messages, how many are compared with the rows.
const MAX_TYPES: usize = 64;

#[derive(Default)]
pub(super) struct Declared {
    pub fields: Vec<Field>,
    pub description: Option<String>,
    /// What any of the schemas tags, also one that no row fits.
    pub tagged: Pii,
    /// A schema has rules beside its fields.
    pub has_rules: bool,
}

/// The names of a row's fields.
type Keys<'a> = BTreeSet<&'a str>;

fn shared(contract: &Contract, keys: &Keys) -> usize {
    contract.fields.iter().filter(|field| keys.contains(field.name.as_str())).count()
}

pub(super) fn declared(sample: &Sample, envelope: Envelope) -> Declared {
    let rows = sample.rows();
    let shapes: BTreeSet<Keys> =
        rows.iter().filter_map(|row| row.as_object()).map(|row| row.keys().map(String::as_str).collect()).collect();
    let mut types = Vec::new();
    for schema in sample.schemas {
        match schema {
            StatedSchema::Text(schema) => types.extend(types_of(schema, envelope, &shapes)),
            StatedSchema::Connect(schema) => {
                let contract = Contract { fields: connect::fields(schema), ..Contract::default() };
                types.push(row_of_debezium(contract, envelope));
            }
        }
    }
    // A topic may hold several types, and several versions of one. Each row takes the first that has most of its fields.
    let best = |keys: &Keys| {
        let scores = types.iter().enumerate().map(|(place, contract)| (shared(contract, keys), Reverse(place)));
        scores.max().filter(|(shared, _)| shared * 2 > keys.len()).map(|(_, Reverse(place))| place)
    };
    let used: BTreeSet<_> = shapes.iter().filter_map(best).collect();
    let tagged = types.iter().flat_map(Contract::all_fields).filter(|(_, field)| field.pii).map(|(path, _)| path);
    let mut declared = Declared { tagged: Pii::at(tagged), ..Declared::default() };
    let mut names = HashSet::new();
    for contract in used.into_iter().map(|place| &types[place]) {
        declared.description = declared.description.or_else(|| contract.description.clone());
        declared.has_rules |= !contract.rules.is_empty();
        declared.fields.extend(contract.fields.iter().filter(|field| names.insert(&field.name)).cloned());
    }
    declared
}

/// The paths that a schema tags as PII, in the rows that a contract reads.
pub fn tagged_as_pii(schema: &SubjectSchema, contract: &Contract) -> Vec<String> {
    let keys = contract.fields.iter().map(|field| field.name.as_str()).collect();
    let types = types_of(schema, contract.source.envelope, &BTreeSet::from([keys]));
    types.iter().flat_map(Contract::all_fields).filter(|(_, field)| field.pii).map(|(path, _)| path).collect()
}

/// The type that a schema is usually read as, and its others if that one leaves rows unexplained.
fn types_of(schema: &SubjectSchema, envelope: Envelope, shapes: &BTreeSet<Keys>) -> Vec<Contract> {
    let read = |name: Option<&str>| read_registered(schema, name).map(|contract| row_of_debezium(contract, envelope));
    let Some(usual) = read(None) else { return Vec::new() };
    let explains_all = shapes.iter().all(|keys| shared(&usual, keys) == keys.len());
    let others = if explains_all { Vec::new() } else { type_names(schema, &usual.origin) };
    [usual].into_iter().chain(others.iter().take(MAX_TYPES).filter_map(|name| read(Some(name)))).collect()
}

/// The messages of a `.proto` file, or the records of an Avro union.
fn type_names(schema: &SubjectSchema, origin: &Origin) -> Vec<String> {
    if let Origin::Protobuf { descriptors, message, .. } = origin {
        let pool = prost_reflect::DescriptorPool::decode(&descriptors[..]).ok();
        let file = pool.and_then(|pool| pool.get_message_by_name(message)).map(|message| message.parent_file());
        return file.iter().flat_map(|file| file.messages()).map(|message| message.full_name().to_owned()).collect();
    }
    let branches: Vec<Value> = serde_json::from_str(&schema.text).unwrap_or_default();
    branches.iter().filter_map(|branch| branch.as_str().or(branch["name"].as_str())).map(str::to_owned).collect()
}
