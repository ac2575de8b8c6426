//! A `.proto` file of the messages: the contract's own if it has one, and else proto3.

use std::collections::BTreeSet;

use super::LeftOut;
use super::names::{TakenNames, identifier, type_name};
use crate::{Contract, Encoding, Field, FieldType, Origin};

/// Protobuf keeps the thousand field numbers from this one for itself.
const FIRST_RESERVED: usize = 19_000;

pub(super) fn write(contract: &Contract, left_out: &mut LeftOut) -> String {
    if let Origin::Protobuf { files, .. } = &contract.origin
        && let Some(own) = files.last()
    {
        left_out.keep_those_of(&files.iter().map(|file| (&*file.name, &*file.text)).collect::<Vec<_>>());
        return format!("{}\n", own.text.trim_end());
    }
    let mut writer = ProtoWriter { imports: BTreeSet::new(), left_out };
    let message = writer.message("", &type_name(&contract.name), &contract.fields);
    let imports: String =
        writer.imports.iter().map(|name| format!("import \"google/protobuf/{name}.proto\";\n")).collect();
    left_out.note("field numbers", "they follow the order of the fields, so add new fields last and remove none");
    let gap = if imports.is_empty() { "" } else { "\n" };
    format!("syntax = \"proto3\";\n\n{imports}{gap}{}{message}", comment(contract.description.as_deref()))
}

fn comment(text: Option<&str>) -> String {
    let lines = text.unwrap_or_default().lines();
    lines.map(|line| format!("// {}\n", line.replace(char::is_control, " "))).collect()
}

struct ProtoWriter<'a> {
    imports: BTreeSet<&'static str>,
    left_out: &'a mut LeftOut,
}

/// The inside of a message.
#[derive(Default)]
struct MessageBody {
    names: TakenNames,
    nested: String,
}

impl ProtoWriter<'_> {
    fn message(&mut self, prefix: &str, name: &str, fields: &[Field]) -> String {
        let mut body = MessageBody::default();
        let mut json_names = TakenNames::default();
        let names: Vec<_> = fields
            .iter()
            .map(|field| {
                // proto3 refuses two names that differ only in case or `_`.
                let name = json_names.take_by(&identifier(&field.name), |name| name.replace('_', "").to_lowercase());
                body.names.take(&format!("{}Entry", type_name(&name)));
                body.names.take(&name)
            })
            .collect();
        let mut lines = String::new();
        for (index, (field, name)) in fields.iter().zip(names).enumerate() {
            let path = format!("{prefix}{}", field.name);
            if name != field.name {
                self.left_out.note(&path, format!("it is named {name}"));
            }
            let number = index + if index + 1 < FIRST_RESERVED { 1 } else { 1_001 };
            let option = if field.deprecation_started_at.is_some() { " [deprecated = true]" } else { "" };
            let kind = self.labelled(&path, field, &mut body);
            lines += &format!("{}{kind} {name} = {number}{option};\n", comment(field.description.as_deref()));
        }
        let inside = lines + &body.nested;
        let inside: String =
            inside.lines().map(|line| format!("{}{line}\n", if line.is_empty() { "" } else { "  " })).collect();
        format!("message {name} {{\n{inside}}}\n")
    }

    fn labelled(&mut self, path: &str, field: &Field, body: &mut MessageBody) -> String {
        match &field.kind {
            FieldType::Array(item) => format!("repeated {}", self.kind(&format!("{path}[]"), &field.name, item, body)),
            FieldType::Map(value) => {
                format!("map<string, {}>", self.kind(&format!("{path}[]"), &field.name, value, body))
            }
            // Without `optional`, a scalar that is not sent reads as zero.
            _ if !field.required => format!("optional {}", self.kind(path, &field.name, field, body)),
            _ => self.kind(path, &field.name, field, body),
        }
    }

    fn kind(&mut self, path: &str, name: &str, field: &Field, body: &mut MessageBody) -> String {
        let mut known = |file, name| {
            self.imports.insert(file);
            format!("google.protobuf.{name}")
        };
        let scalar = match (&field.kind, &field.encoding) {
            (_, Encoding::String | Encoding::Formatted(_)) | (FieldType::String, _) => "string",
            (FieldType::Boolean, _) => "bool",
            (FieldType::Int, _) => "int32",
            (FieldType::Double, _) => "double",
            (FieldType::Bytes, _) => "bytes",
            (FieldType::Timestamp, Encoding::Plain | Encoding::DateOrTimestamp) => {
                return known("timestamp", "Timestamp");
            }
            (FieldType::Json, _) => return known("struct", "Value"),
            (FieldType::Decimal { .. } | FieldType::Date | FieldType::Time, Encoding::Plain) => {
                self.left_out.note(path, format!("Protobuf has no {}, so it is a string", field.kind));
                "string"
            }
            (FieldType::Object { fields, .. }, _) => return self.nest(&format!("{path}."), name, fields, body),
            (FieldType::Array(_) | FieldType::Map(_), _) => {
                self.left_out.note(path, "lists and maps cannot nest, so it is the field `values` of a message");
                return self.nest(&format!("{path}."), name, &[Field { name: "values".into(), ..field.clone() }], body);
            }
            _ => "int64",
        };
        scalar.into()
    }

    fn nest(&mut self, prefix: &str, name: &str, fields: &[Field], body: &mut MessageBody) -> String {
        let name = body.names.take(&type_name(name));
        body.nested += &format!("\n{}", self.message(prefix, &name, fields));
        name
    }
}
