//! Which fields and messages of a `.proto` file have Confluent's tag `PII`.

use std::collections::{HashMap, HashSet};

use prost_reflect::{DescriptorPool, FieldDescriptor, Kind};

use super::built_in::is_tagged_pii;
use crate::read::pii_tags::{PiiPaths, types_holding_pii};

pub(super) struct ProtoPiiTags<'a> {
    paths: &'a PiiPaths,
    /// The full names of the messages that have a tagged field at any depth.
    holding: HashSet<String>,
}

impl<'a> ProtoPiiTags<'a> {
    pub fn new(pool: &DescriptorPool, paths: &'a PiiPaths) -> Self {
        let tags = Self { paths, holding: HashSet::new() };
        let mut tagged = Vec::new();
        let mut holders = HashMap::<String, Vec<String>>::new();
        for message in pool.all_messages() {
            for field in message.fields() {
                if tags.is_tagged(&field) {
                    tagged.push(message.full_name().to_owned());
                }
                if let Kind::Message(held) = field.kind() {
                    holders.entry(held.full_name().to_owned()).or_default().push(message.full_name().to_owned());
                }
            }
        }
        Self { holding: types_holding_pii(tagged, &holders), ..tags }
    }

    pub fn is_tagged(&self, field: &FieldDescriptor) -> bool {
        is_tagged_pii(field) || self.paths.contains(field.full_name())
    }

    pub fn holds_tagged(&self, kind: &Kind) -> bool {
        kind.as_message().is_some_and(|message| self.holding.contains(message.full_name()))
    }
}
