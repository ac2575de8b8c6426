//! Confluent's options `field_meta` and `message_meta`.

use prost_reflect::{FieldDescriptor, MessageDescriptor};

use super::options::{Unread, custom};
use crate::FieldType;
use crate::read::cel::InlineRule;

fn of_field(field: &FieldDescriptor) -> Unread {
    Unread::new(custom(&field.options(), "confluent.field_meta"))
}

pub(super) fn tags(field: &FieldDescriptor) -> Vec<String> {
    of_field(field).texts("tags")
}

pub(super) fn field_rules(field: &FieldDescriptor) -> Vec<InlineRule> {
    rules(of_field(field))
}

pub(super) fn message_rules(message: &MessageDescriptor) -> Vec<InlineRule> {
    rules(Unread::new(custom(&message.options(), "confluent.message_meta")))
}

fn rules(mut meta: Unread) -> Vec<InlineRule> {
    let read =
        |mut rule: Unread| InlineRule { name: rule.text("name"), doc: rule.text("doc"), expr: rule.text("expr") };
    meta.messages("rules").into_iter().map(read).collect()
}

/// The type of a `confluent.type.Decimal` whose scale the field states, as Kafka Connect does.
pub(super) fn stated_decimal(field: &FieldDescriptor) -> Option<FieldType> {
    let params = of_field(field).take("params")?;
    let digits =
        |key: &str| params.as_map()?.get(&prost_reflect::MapKey::String(key.into()))?.as_str()?.parse::<u8>().ok();
    let precision = digits("precision").unwrap_or(38).clamp(1, 38);
    let scale = digits("scale")?;
    (scale <= precision).then_some(FieldType::Decimal { precision, scale })
}
