//! A schema of a document, which is handed to the reader of its format.

use super::bundle;
use super::document::Document;
use super::format::{Dialect, OWN_DIALECT, SchemaFormat, draft_named, schema_format};
use crate::read::{File, Loader, YamlNode, avro, json_schema, protobuf};
use crate::{Contract, Mistake, Place, Skipped};

/// The annotations in Protobuf comments from which AsyncAPI's parser makes constraints, by how they start.
const PROTO_CONSTRAINTS: [&str; 7] =
    ["@Min", "@Max", "@Exclusive", "@Pattern", "@MultipleOf", "@Required", "@UniqueItems"];

/// The schema of a payload, of a key or of headers.
#[derive(Clone)]
pub(super) struct Schema {
    /// As it was given, which may be by reference.
    pub given: YamlNode,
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

/// The contract that any of these JSON Schemas satisfies.
pub(super) fn json(
    schemas: &[(YamlNode, Dialect)],
    document: &Document,
    loader: &mut Loader,
) -> Result<Contract, Mistake> {
    let bundled = bundle::json_schema(schemas, document)?;
    json_schema::contract(&bundled, document.file(), loader)
}
