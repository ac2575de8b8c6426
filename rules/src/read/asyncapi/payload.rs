//! The schemas of a channel's messages, each handed to the reader of its format.

use super::bundle::{self, Dialect};
use super::document::Document;
use super::message::{ContentType, Message};
use super::union;
use crate::read::json_schema::keywords::{DRAFT_4, DRAFT_7, DRAFT_2019_09, DRAFT_2020_12};
use crate::read::{File, Loader, YamlNode, avro, json_schema, protobuf, quoted};
use crate::{Contract, DeclaredFormat, Mistake, Place, Skipped, UnknownFields};

/// AsyncAPI's own schema is a superset of draft 7.
const OWN_DIALECT: Dialect = Dialect { draft: DRAFT_7, has_nullable: false };
/// The annotations in Protobuf comments from which AsyncAPI's parser makes constraints, by how they start.
const PROTO_CONSTRAINTS: [&str; 7] =
    ["@Min", "@Max", "@Exclusive", "@Pattern", "@MultipleOf", "@Required", "@UniqueItems"];

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum SchemaFormat {
    Json(Dialect),
    Avro,
    Protobuf,
}

/// The schema of a payload, of a key or of headers.
#[derive(Clone)]
pub(super) struct Schema {
    /// As it was given, which may be by reference.
    given: YamlNode,
    node: YamlNode,
    member: Option<String>,
    pub format: SchemaFormat,
}

impl Schema {
    /// `format` is the `schemaFormat` of a message, which in version 3 stands beside the schema instead.
    pub fn of(
        given: &YamlNode,
        format: Option<&YamlNode>,
        document: &Document,
        loader: &mut Loader,
    ) -> Result<Self, Mistake> {
        let mut given = given.clone();
        let mut format = format.cloned();
        let mut target = document.follow(&given)?;
        let is_wrapped = |node: &YamlNode| node.has("schemaFormat") || node.has("schema") && !node.has("type");
        if is_wrapped(&target.node) {
            let [stated, schema] =
                super::keys::take(&target.node, "a schema with its format", ["schemaFormat", "schema"], &[], loader)?;
            given =
                schema.ok_or_else(|| Mistake::error(&target.node.place, "`schemaFormat` has no `schema` beside it"))?;
            format = stated.or(format);
            target = document.follow(&given)?;
        }
        let file = &document.part_of(&target.node).file;
        let stated = format.as_ref().map(schema_format).transpose()?;
        let format = match stated.unwrap_or(SchemaFormat::Json(OWN_DIALECT)) {
            _ if file.has_extension("proto") => SchemaFormat::Protobuf,
            _ if file.has_extension("avsc") || target.node.text_of("type") == Some("record") => SchemaFormat::Avro,
            SchemaFormat::Json(dialect) => {
                let draft = target.node.text_of("$schema").and_then(draft_named).unwrap_or(dialect.draft);
                SchemaFormat::Json(Dialect { draft, ..dialect })
            }
            other => other,
        };
        Ok(Self { given, node: target.node, member: target.member, format })
    }

    pub fn place(&self) -> &Place {
        &self.given.place
    }

    /// Whether it describes a message with no payload.
    pub fn is_tombstone(&self) -> bool {
        self.node.entry("type").unwrap_or(&self.node).text() == Some("null")
    }

    /// The schema of an object whose only property is of this schema.
    pub fn as_property(&self, name: &str) -> Self {
        let place = self.place();
        let properties = YamlNode::of_entries([(name, self.given.clone())], place);
        let node = YamlNode::of_entries([("properties", properties)], place);
        Self { given: node.clone(), node, member: None, format: self.format }
    }

    /// A contract for each kind of message that it allows, which is one unless it is an Avro union.
    pub fn read(&self, document: &Document, loader: &mut Loader) -> Result<Vec<Contract>, Mistake> {
        match self.format {
            SchemaFormat::Json(dialect) => Ok(vec![json(&[(self.given.clone(), dialect)], document, loader)?]),
            SchemaFormat::Avro => self.avro(document, loader),
            SchemaFormat::Protobuf => self.protobuf(document, loader),
        }
    }

    /// A file that stands for the one which holds the schema, so that others are looked for beside that.
    fn file(&self, document: &Document, text: &str) -> File {
        let holder = &document.part_of(&self.node).file;
        let mut file = match holder.has_extension("proto") {
            true => File::new(&holder.path, text),
            false => File::within(&self.node.place, text),
        };
        file.references.clone_from(&holder.references);
        file.wanted.clone_from(&self.member);
        file
    }

    fn avro(&self, document: &Document, loader: &mut Loader) -> Result<Vec<Contract>, Mistake> {
        let text = self.node.text().filter(|text| text.trim_start().starts_with(['{', '[']));
        let mut file = self.file(document, text.unwrap_or_default());
        let parsed = text.and_then(|_| loader.tree(&file));
        let schema = bundle::avro_schema(parsed.as_ref().unwrap_or(&self.node), document)?;
        let is_record = |node: &&YamlNode| node.text_of("type") == Some("record");
        let records = schema.root.items().iter().filter(is_record);
        let mut wanted: Vec<_> = records.filter_map(|record| avro::full_name(record, "")).map(Some).collect();
        if self.member.is_some() || is_record(&&schema.root) {
            wanted = vec![self.member.clone()];
        }
        if wanted.is_empty() {
            return Err(Mistake::error(self.place(), "this Avro schema is no record")
                .with_hint("stipule decodes a message as a record of fields"));
        }
        let mut contracts = Vec::new();
        for name in loader.few(&wanted, "records", self.place()) {
            file.wanted.clone_from(name);
            contracts.extend(avro::read(&schema.root, &file, loader));
        }
        if let (Some(key), Some(contract)) = (schema.constraint, contracts.first_mut()) {
            let reason = format!("attributes such as {} are no part of Avro; use `x-stipule`", key.described());
            contract.skipped.push(Skipped { slo: "payload.attributes".into(), reason, place: key.place });
        }
        Ok(contracts)
    }

    fn protobuf(&self, document: &Document, loader: &mut Loader) -> Result<Vec<Contract>, Mistake> {
        let Some(text) = self.node.text() else {
            return Err(Mistake::error(self.place(), "a Protobuf schema is text, or a `$ref` to a .proto file"));
        };
        let mut file = self.file(document, text);
        file.wanted = file.wanted.or_else(|| marked_as_root(text));
        let mut contracts = protobuf::read(&file, loader);
        if let Some(annotation) = PROTO_CONSTRAINTS.iter().find(|annotation| text.contains(**annotation))
            && let Some(contract) = contracts.first_mut()
        {
            let reason = format!("comments such as `{annotation}` are no part of Protobuf; use `x-stipule`");
            contract.skipped.push(Skipped { slo: "payload.annotations".into(), reason, place: self.place().clone() });
        }
        Ok(contracts)
    }
}

/// The message after the comment `@RootNode`, by which AsyncAPI's parser picks one.
fn marked_as_root(text: &str) -> Option<String> {
    let after = text.split_once("@RootNode")?.1;
    let declared = after.lines().find_map(|line| line.trim_start().strip_prefix("message "))?;
    declared.split(|c: char| c == '{' || c.is_whitespace()).find(|word| !word.is_empty()).map(String::from)
}

fn draft_named(text: &str) -> Option<&'static str> {
    let drafts = [("draft-04", DRAFT_4), ("draft-07", DRAFT_7), ("2019-09", DRAFT_2019_09), ("2020-12", DRAFT_2020_12)];
    drafts.into_iter().find(|(name, _)| text.contains(name)).map(|(_, uri)| uri)
}

fn schema_format(node: &YamlNode) -> Result<SchemaFormat, Mistake> {
    let text = node.text().unwrap_or_default().to_lowercase();
    let (kind, parameters) = text.split_once(';').unwrap_or((&text, ""));
    let draft = draft_named(parameters).unwrap_or(DRAFT_7);
    match kind.trim().trim_end_matches("+json").trim_end_matches("+yaml") {
        "application/vnd.aai.asyncapi" | "application/vnd.asyncapi" => Ok(SchemaFormat::Json(OWN_DIALECT)),
        "application/schema" | "application/json" => Ok(SchemaFormat::Json(Dialect { draft, has_nullable: false })),
        "application/vnd.oai.openapi" => {
            let has_nullable = !parameters.contains("=3.") || parameters.contains("=3.0");
            Ok(SchemaFormat::Json(Dialect { draft: if has_nullable { DRAFT_7 } else { DRAFT_2020_12 }, has_nullable }))
        }
        "application/vnd.apache.avro" => Ok(SchemaFormat::Avro),
        "application/vnd.google.protobuf" => Ok(SchemaFormat::Protobuf),
        _ => Err(Mistake::error(&node.place, format!("the schema format {} is not supported", node.described()))
            .with_hint("stipule reads AsyncAPI's own schemas, JSON Schema, OpenAPI, Avro and Protobuf")),
    }
}

/// The kind of JSON Schema that the `schemaFormat` of a schema within another names.
pub(super) fn dialect(format: &YamlNode) -> Result<Dialect, Mistake> {
    match schema_format(format)? {
        SchemaFormat::Json(dialect) => Ok(dialect),
        _ => Err(Mistake::error(&format.place, "a JSON Schema cannot refer to a schema of another format")),
    }
}

fn json(schemas: &[(YamlNode, Dialect)], document: &Document, loader: &mut Loader) -> Result<Contract, Mistake> {
    let bundled = bundle::json_schema(schemas, document)?;
    json_schema::contract(&bundled, document.file(), loader)
}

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
