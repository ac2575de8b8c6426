//! A file's descriptor as a dynamic message. Unlike the generated type, that keeps custom options and editions.

use base64::prelude::{BASE64_STANDARD, Engine};
use prost_reflect::prost::Message;
use prost_reflect::prost_types::{FileDescriptorProto, FileDescriptorSet, UninterpretedOption};
use prost_reflect::{DescriptorPool, DynamicMessage, ReflectMessage, Value};

pub(crate) fn decode(bytes: &[u8]) -> Option<DynamicMessage> {
    DynamicMessage::decode(FileDescriptorProto::default().descriptor(), bytes).ok()
}

/// Some of Confluent's clients register a file's descriptor in base64, and Apicurio gives it back so.
pub(crate) fn from_base64(text: &str) -> Option<DynamicMessage> {
    let file = decode(&BASE64_STANDARD.decode(text.trim()).ok()?)?;
    (file.has_field_by_name("name") || file.has_field_by_name("message_type")).then_some(file)
}

/// Whether the text of a schema is its descriptor in base64.
pub fn is_descriptor(text: &str) -> bool {
    from_base64(text).is_some()
}

/// An encoded `FileDescriptorSet` without lines and comments, in which each file follows those that it imports.
pub fn encode_without_sources(pool: &DescriptorPool) -> Vec<u8> {
    let mut files: Vec<_> = pool.files().filter_map(|file| decode(&file.encode_to_vec())).collect();
    for file in &mut files {
        file.clear_field_by_name("source_code_info");
    }
    let mut set = FileDescriptorSet::default().transcode_to_dynamic();
    set.set_field_by_name("file", Value::List(files.into_iter().map(Value::Message).collect()));
    set.encode_to_vec()
}

/// Empty if it is not set.
pub(crate) fn text(message: &DynamicMessage, name: &str) -> String {
    message.get_field_by_name(name).and_then(|value| value.as_str().map(str::to_owned)).unwrap_or_default()
}

/// The number of an enum that is set.
pub(crate) fn number(message: &DynamicMessage, name: &str) -> Option<i32> {
    message.get_field_by_name(name).filter(|_| message.has_field_by_name(name))?.as_enum_number()
}

pub(crate) fn list(message: &DynamicMessage, name: &str) -> Vec<Value> {
    message.get_field_by_name(name).and_then(|value| value.as_list().map(<[Value]>::to_vec)).unwrap_or_default()
}

/// A message within another, which is added if it is not set.
pub(crate) fn part<'a>(message: &'a mut DynamicMessage, name: &str) -> Option<&'a mut DynamicMessage> {
    message.get_field_by_name_mut(name)?.as_message_mut()
}

/// The messages of a repeated field. There are none if the message has no such field.
pub(crate) fn parts<'a>(message: &'a mut DynamicMessage, name: &str) -> impl Iterator<Item = &'a mut DynamicMessage> {
    let items = message.get_field_by_name_mut(name).and_then(Value::as_list_mut);
    items.into_iter().flatten().filter_map(Value::as_message_mut)
}

/// Removes and gives those options of a definition that are `wanted`, of the ones that are still as the parser left them.
pub(crate) fn take_options(
    definition: &mut DynamicMessage,
    wanted: impl Fn(&UninterpretedOption) -> bool,
) -> Vec<UninterpretedOption> {
    let mut taken = Vec::new();
    if definition.has_field_by_name("options")
        && let Some(options) = part(definition, "options")
        && let Some(Value::List(all)) = options.get_field_by_name_mut("uninterpreted_option")
    {
        all.retain(|value| {
            let option = value.as_message().and_then(|option| option.transcode_to().ok()).filter(&wanted);
            let is_kept = option.is_none();
            taken.extend(option);
            is_kept
        });
    }
    taken
}

/// Calls `visit` with a definition and each one within it, and with their full names. A file has that of its package.
pub(crate) fn each_definition(
    definition: &mut DynamicMessage,
    full_name: &str,
    visit: &mut dyn FnMut(&mut DynamicMessage, &str),
) {
    const LISTS: [&str; 10] = [
        "message_type",
        "nested_type",
        "field",
        "extension",
        "extension_range",
        "oneof_decl",
        "enum_type",
        "value",
        "service",
        "method",
    ];
    visit(definition, full_name);
    for list in LISTS {
        for inner in parts(definition, list) {
            let name = format!("{full_name}.{}", text(inner, "name"));
            each_definition(inner, name.trim_start_matches('.'), visit);
        }
    }
}
