//! Which fields and messages of a `.proto` file have Confluent's tag `PII`.

use std::collections::{HashMap, HashSet};

use prost_reflect::{DescriptorPool, FieldDescriptor, Kind};

use super::built_in::is_tagged_pii;
use crate::read::pii_tags::{PiiPaths, types_holding_pii};

/// The full names of the messages that have a tagged field at any depth.
pub(super) fn holding_tagged(pool: &DescriptorPool, paths: &PiiPaths) -> HashSet<String> {
    let mut tagged = Vec::new();
    let mut holders = HashMap::<String, Vec<String>>::new();
    for message in pool.all_messages() {
        for field in message.fields() {
            if is_tagged(&field, paths) {
                tagged.push(message.full_name().to_owned());
            }
            if let Kind::Message(held) = field.kind() {
                holders.entry(held.full_name().to_owned()).or_default().push(message.full_name().to_owned());
            }
        }
    }
    types_holding_pii(tagged, &holders)
}

pub(super) fn is_tagged(field: &FieldDescriptor, paths: &PiiPaths) -> bool {
    is_tagged_pii(field) || paths.contains(field.full_name())
}
