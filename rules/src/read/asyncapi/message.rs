//! One kind of message of a channel.

use super::document::Document;
use super::keys::{self, NATIVE};
use super::schema::Schema;
use crate::read::expect::one_or_many;
use crate::read::{Loader, YamlNode};
use crate::{Example, Mistake, Place};

pub(super) struct ContentType {
    pub node: YamlNode,
    /// It is the document's `defaultContentType`.
    pub is_default: bool,
}

pub(super) struct Message {
    pub payload: Option<Schema>,
    /// A schema of headers or of a key that cannot be read is skipped, and the payload is still checked.
    pub headers: Option<Result<Schema, Mistake>>,
    pub key: Option<Result<Schema, Mistake>>,
    pub content_type: Option<ContentType>,
    pub description: Option<String>,
    pub examples: Vec<Example>,
    pub native: Option<YamlNode>,
    pub place: Place,
}

/// Reads a message whose traits have been applied.
pub(super) fn read(
    node: &YamlNode,
    default_content_type: Option<&YamlNode>,
    document: &Document,
    loader: &mut Loader,
) -> Result<Message, Mistake> {
    let used = ["payload", "schemaFormat", "headers", "contentType", "bindings", "examples", NATIVE];
    let [payload, format, headers, content_type, bindings, examples, native] =
        keys::take(node, "a message", used, &["name", "messageId", "correlationId"], loader)?;
    let key = match document.bindings(&bindings, loader)?.kafka {
        Some(binding) => kafka_key(&binding, loader)?,
        None => None,
    };
    let is_default = content_type.is_none();
    Ok(Message {
        payload: payload.map(|payload| Schema::of(&payload, format.as_ref(), document, loader)).transpose()?,
        headers: headers.map(|headers| Schema::of(&headers, None, document, loader)),
        key: key.map(|key| Schema::of(&key, None, document, loader)),
        content_type: content_type.or(default_content_type.cloned()).map(|node| ContentType { node, is_default }),
        description: keys::description(node),
        examples: one_or_many(examples.as_ref()).iter().filter_map(|one| example(one, document, loader)).collect(),
        native,
        place: node.place.clone(),
    })
}

/// Reads a message's Kafka binding, and gives the schema of its key.
fn kafka_key(binding: &YamlNode, loader: &mut Loader) -> Result<Option<YamlNode>, Mistake> {
    let used = ["key", "schemaIdLocation", "schemaIdPayloadEncoding"];
    let descriptive = ["schemaLookupStrategy", "bindingVersion"];
    let [key, location, encoding] = keys::take(binding, "a message's Kafka binding", used, &descriptive, loader)?;
    // The decoder finds an id in either place by itself.
    if let Some(location) = location.as_ref().filter(|location| !matches!(location.text(), Some("header" | "payload")))
    {
        let message = format!("a schema id cannot be read from {}", location.described());
        loader.warn(&location.place, message, "stipule looks for it in the headers and at the start of the payload");
    }
    let is_in_payload = keys::text(&location) != Some("header");
    if let Some(encoding) = encoding.filter(|one| is_in_payload && !matches!(one.text(), Some("4" | "confluent"))) {
        let message =
            format!("{} does not set the size of schema ids, which follows the registry", encoding.described());
        let hint = "ids have 8 bytes if stipule.yaml gives the registry `type: apicurio2`, and 4 with `apicurio3`";
        loader.warn(&encoding.place, message, hint);
    }
    Ok(key)
}

/// An example is for `stipule test`, so one that cannot be read is only a warning.
fn example(node: &YamlNode, document: &Document, loader: &mut Loader) -> Option<Example> {
    let payload = document.follow(node).and_then(|example| {
        let [payload] = keys::take(&example.node, "an example", ["payload"], &["name", "headers"], loader)?;
        payload.map(|payload| document.follow(&payload)).transpose()
    });
    match payload {
        Ok(payload) => payload.map(|payload| Example {
            message: payload.node.text().map_or_else(|| payload.node.to_json().to_string(), String::from),
            violates: Vec::new(),
            place: node.place.clone(),
        }),
        Err(mistake) => {
            loader.warn(&mistake.place, mistake.message, "this example is not tested");
            None
        }
    }
}
