//! The payloads of a channel's messages as one contract.

use super::document::Document;
use super::format::SchemaFormat;
use super::message::{ContentType, Message};
use super::schema::{Schema, json};
use super::union;
use crate::read::{Loader, YamlNode, quoted};
use crate::{Contract, DeclaredFormat, Mistake, Place, Skipped, UnknownFields};

/// The fields and rules that judge the payload of any of a channel's messages, and their wire format.
pub(super) fn read(
    messages: &[Message],
    place: &Place,
    document: &Document,
    loader: &mut Loader,
) -> Result<Contract, Mistake> {
    if messages.iter().all(|message| message.payload.as_ref().is_none_or(Schema::is_tombstone)) {
        return Err(Mistake::error(place, "it has no message with a `payload`").with_hint("give the payload's schema"));
    }
    let mut kinds = Vec::new();
    let mut formats = Vec::new();
    let mut json_schemas = Vec::new();
    for message in messages {
        let anything = || Schema::of(&YamlNode::of_entries([], &message.place), None, document, &mut Loader::default());
        let schema = message.payload.clone().map_or_else(anything, Ok)?;
        if schema.is_tombstone() {
            continue;
        }
        formats.push(wire_format(message, &schema)?);
        kinds.extend(schema.read(document, loader)?);
        if let SchemaFormat::Json(dialect) = schema.format {
            json_schemas.push((schema.given, dialect));
        }
    }
    let is_json = json_schemas.len() == kinds.len();
    let mut contract = match kinds.len() {
        0 => return Err(Mistake::error(place, "its schema cannot be read")),
        1 => kinds.remove(0),
        _ if is_json => {
            let whole = json(&json_schemas, document, loader)?;
            Contract { rules: whole.rules, origin: whole.origin, ..union::of(kinds) }
        }
        _ => {
            let mut contract = union::of(kinds);
            let reason = "the channel has several Avro or Protobuf messages, so only what holds for each of them is \
                          checked, and a message must name its schema";
            contract.skipped.push(Skipped { slo: "payload".into(), reason: reason.into(), place: place.clone() });
            contract
        }
    };
    if contract.fields.is_empty() && contract.unknown_fields == UnknownFields::Warn {
        contract.unknown_fields = UnknownFields::Allow;
    }
    contract.source.format = formats[0].filter(|first| formats.iter().all(|format| *format == Some(*first)));
    Ok(contract)
}

/// None if the document leaves it open, so that each message's framing tells.
fn wire_format(message: &Message, schema: &Schema) -> Result<Option<DeclaredFormat>, Mistake> {
    let own = match schema.format {
        SchemaFormat::Json(_) => None,
        SchemaFormat::Avro => Some(DeclaredFormat::Avro),
        SchemaFormat::Protobuf => Some(DeclaredFormat::Protobuf),
    };
    let Some(ContentType { node, is_default }) = &message.content_type else { return Ok(own) };
    let text = node.text().unwrap_or_default().to_lowercase();
    let kind = text.split(';').next().unwrap_or_default().trim();
    if kind.contains("json") {
        // Generators state JSON for a whole document, and beside Avro schemas, whatever is sent.
        Ok((own.is_none() && !is_default).then_some(DeclaredFormat::Json))
    } else if kind.contains("avro") {
        Ok(own.or((!is_default).then_some(DeclaredFormat::Avro)))
    } else if kind.contains("proto") {
        Ok(own.or((!is_default).then_some(DeclaredFormat::Protobuf)))
    } else if matches!(kind, "application/octet-stream" | "application/binary" | "text/plain") {
        Ok(own)
    } else {
        Err(Mistake::error(&node.place, format!("messages in {} cannot be decoded", quoted(kind)))
            .with_hint("stipule reads JSON, Avro and Protobuf"))
    }
}
