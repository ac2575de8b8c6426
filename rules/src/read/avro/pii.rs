//! Which fields and types of an Avro schema have Confluent's tag `PII`.

use std::collections::{HashMap, HashSet};

use stipule_avro::Shape;

use super::schema::{Member, Named, Schema, Type};
use crate::read::YamlNode;
use crate::read::pii_tags::{PiiPaths, is_pii_tag, types_holding_pii};

/// The records that have a tagged field at any depth.
pub(super) fn holding_tagged(schema: &Schema, paths: &PiiPaths) -> HashSet<usize> {
    let mut tagged = Vec::new();
    let mut holders = HashMap::<usize, Vec<usize>>::new();
    for (index, record) in schema.named.iter().enumerate() {
        let Shape::Record(members) = &record.shape else { continue };
        for member in members {
            if is_tagged(record, member, paths) {
                tagged.push(index);
            }
            for held in named_types(&member.kind) {
                holders.entry(held).or_default().push(index);
            }
        }
    }
    types_holding_pii(tagged, &holders)
}

pub(super) fn is_tagged(record: &Named, member: &Member, paths: &PiiPaths) -> bool {
    member.node.items_of("confluent:tags").iter().filter_map(YamlNode::text).any(is_pii_tag)
        || paths.contains(&format!("{}.{}", record.full_name, member.name))
}

/// The named types that a type is, or is an array, map or union of.
pub(super) fn named_types(kind: &Type) -> Vec<usize> {
    match kind {
        Type::Primitive(..) => Vec::new(),
        Type::Array(inner) | Type::Map(inner) => named_types(inner),
        Type::Union(branches) => branches.iter().flat_map(named_types).collect(),
        Type::Named(index) => vec![*index],
    }
}
