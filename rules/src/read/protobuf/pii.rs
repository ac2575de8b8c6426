//! Which fields and messages of a `.proto` file have Confluent's tag `PII`.

use std::collections::HashSet;

use prost_reflect::{DescriptorPool, FieldDescriptor};

use super::{columns, meta};
use crate::read::pii_tags::{PiiPaths, is_pii_tag};

/// The full names of the messages that have a tagged field at any depth.
pub(super) fn holding_tagged(pool: &DescriptorPool, paths: &PiiPaths) -> HashSet<String> {
    columns::holding(pool, |message| message.fields().any(|field| is_tagged(&field, paths)))
}

pub(super) fn is_tagged(field: &FieldDescriptor, paths: &PiiPaths) -> bool {
    meta::tags(field).iter().any(|tag| is_pii_tag(tag)) || paths.contains(field.full_name())
}
