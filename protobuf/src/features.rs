//! Lowers the descriptor of a file of an edition to proto2.
//!
//! `LEGACY_REQUIRED` becomes `required`, and `DELIMITED` a group. Implicit presence and unchecked strings stay as the
//! `features` of each field. The other features change nothing for a reader that takes lists packed or not, and that keeps
//! a number which an enum lacks.

use std::collections::HashMap;

use prost_reflect::prost_types::UninterpretedOption;
use prost_reflect::prost_types::field_descriptor_proto::{Label, Type};
use prost_reflect::{DynamicMessage, FieldDescriptor, Value};

use crate::descriptor::{each_definition, number, part, parts, take_options, text};
use crate::editions::DEFAULT_OPTION;
use crate::error::Problem;
use crate::tokens::tokens;

// The numbers of the values of `google.protobuf.FeatureSet`.
const EXPLICIT: i32 = 1;
const IMPLICIT: i32 = 2;
const LEGACY_REQUIRED: i32 = 3;
const VERIFY: i32 = 2;
const NONE: i32 = 3;
const LENGTH_PREFIXED: i32 = 1;
const DELIMITED: i32 = 2;

/// Whether a field that is not sent is missing, and not zero.
pub fn has_presence(field: &FieldDescriptor) -> bool {
    let is_plain = field.kind().as_message().is_none() && field.containing_oneof().is_none();
    field.supports_presence() && !(is_plain && feature(&field.options(), "field_presence") == Some(IMPLICIT))
}

/// Whether a string has `utf8_validation = NONE`.
pub fn allows_invalid_utf8(field: &FieldDescriptor) -> bool {
    feature(&field.options(), "utf8_validation") == Some(NONE)
}

fn feature(options: &DynamicMessage, name: &str) -> Option<i32> {
    number(options.get_field_by_name("features")?.as_message()?, name)
}

#[derive(Clone, Copy)]
struct Features {
    field_presence: i32,
    utf8_validation: i32,
    message_encoding: i32,
}

impl Features {
    /// These features, but for those that the definition states itself.
    fn within(mut self, definition: &mut DynamicMessage) -> Result<Self, Problem> {
        if let Some(options) = definition.get_field_by_name("options")
            && let Some(options) = options.as_message()
        {
            self.field_presence = feature(options, "field_presence").unwrap_or(self.field_presence);
            self.utf8_validation = feature(options, "utf8_validation").unwrap_or(self.utf8_validation);
            self.message_encoding = feature(options, "message_encoding").unwrap_or(self.message_encoding);
        }
        for option in take_options(definition, |option| is_named(option, "features")) {
            match &option.name[1..] {
                [] => self.set_all(option.aggregate_value())?,
                // The features of a language, such as `(pb.cpp)`, are about its generated code.
                [language, ..] if language.is_extension => {}
                [name, ..] => self.set(&name.name_part, option.identifier_value())?,
            }
        }
        Ok(self)
    }

    /// Reads the form `features = {field_presence: IMPLICIT}`.
    fn set_all(&mut self, aggregate: &str) -> Result<(), Problem> {
        let mut depth = 0_usize;
        for window in tokens(aggregate).windows(3) {
            match window[0].text {
                "{" | "<" => depth += 1,
                "}" | ">" => depth = depth.saturating_sub(1),
                name if depth == 0 && window[0].is_word() && window[1].text == ":" => self.set(name, window[2].text)?,
                _ => {}
            }
        }
        Ok(())
    }

    fn set(&mut self, name: &str, value: &str) -> Result<(), Problem> {
        match (name, value) {
            ("field_presence", "EXPLICIT") => self.field_presence = EXPLICIT,
            ("field_presence", "IMPLICIT") => self.field_presence = IMPLICIT,
            ("field_presence", "LEGACY_REQUIRED") => self.field_presence = LEGACY_REQUIRED,
            ("utf8_validation", "VERIFY") => self.utf8_validation = VERIFY,
            ("utf8_validation", "NONE") => self.utf8_validation = NONE,
            ("message_encoding", "LENGTH_PREFIXED") => self.message_encoding = LENGTH_PREFIXED,
            ("message_encoding", "DELIMITED") => self.message_encoding = DELIMITED,
            ("enum_type", "OPEN" | "CLOSED")
            | ("repeated_field_encoding", "PACKED" | "EXPANDED")
            | ("json_format" | "enforce_naming_style" | "default_symbol_visibility", _) => {}
            _ => return Err(Problem::UnknownFeature(format!("{name} = {value}"))),
        }
        Ok(())
    }
}

fn is_named(option: &UninterpretedOption, name: &str) -> bool {
    option.name.first().is_some_and(|first| !first.is_extension && first.name_part == name)
}

/// Editions 2023 and 2024 have the same defaults for these features.
pub(crate) fn lower(file: &mut DynamicMessage) -> Result<(), Problem> {
    let defaults = Features { field_presence: EXPLICIT, utf8_validation: VERIFY, message_encoding: LENGTH_PREFIXED };
    file.clear_field_by_name("syntax");
    file.clear_field_by_name("edition");
    lower_scope(file, defaults)?;
    // What is left is on enums, oneofs and services.
    let mut outcome = Ok(());
    each_definition(file, "", &mut |definition, _| {
        if let Err(problem) = defaults.within(definition) {
            outcome = Err(problem);
        }
    });
    outcome
}

/// Lowers a file or a message.
fn lower_scope(scope: &mut DynamicMessage, outer: Features) -> Result<(), Problem> {
    let features = outer.within(scope)?;
    let is_entry = |message: &DynamicMessage| {
        let options = message.get_field_by_name("options");
        options.is_some_and(|options| options.as_message().is_some_and(|it| it.has_field_by_name("map_entry")))
    };
    // The key and the value of a map have the features of the map's field. Maps are never delimited.
    let entries = parts(scope, "nested_type").filter(|message| is_entry(message));
    let mut entries: HashMap<_, _> = entries.map(|entry| (text(entry, "name"), features)).collect();
    let entry_prefix = format!(".{}.", text(scope, "name"));
    for list in ["field", "extension"] {
        for field in parts(scope, list) {
            let mut own = features.within(field)?;
            let type_name = text(field, "type_name");
            if let Some(entry) = entries.get_mut(type_name.rsplit(&entry_prefix).next().unwrap_or_default()) {
                own.message_encoding = LENGTH_PREFIXED;
                *entry = own;
            }
            if list == "extension" {
                own.field_presence = EXPLICIT;
            }
            lower_field(field, own);
        }
    }
    for list in ["message_type", "nested_type"] {
        for message in parts(scope, list) {
            let inherited = entries.get(&text(message, "name")).copied();
            lower_scope(message, inherited.unwrap_or(features))?;
        }
    }
    Ok(())
}

fn lower_field(field: &mut DynamicMessage, features: Features) {
    let kind = number(field, "type");
    let is_single = number(field, "label") != Some(Label::Repeated.into());
    if features.field_presence == LEGACY_REQUIRED && is_single {
        field.set_field_by_name("label", Value::EnumNumber(Label::Required.into()));
    }
    // The parser cannot tell a message from an enum. An enum stays one when its name is resolved.
    if features.message_encoding == DELIMITED && kind.is_none_or(|kind| kind == i32::from(Type::Message)) {
        field.set_field_by_name("type", Value::EnumNumber(Type::Group.into()));
    }
    for option in take_options(field, |option| is_named(option, DEFAULT_OPTION)) {
        field
            .set_field_by_name("default_value", Value::String(default_text(&option, kind == Some(Type::Bytes.into()))));
    }
    if let Some(stated) = part(field, "options").and_then(|options| part(options, "features")) {
        stated.set_field_by_name("field_presence", Value::EnumNumber(features.field_presence));
        stated.set_field_by_name("utf8_validation", Value::EnumNumber(features.utf8_validation));
    }
}

/// A default as a descriptor holds it.
fn default_text(option: &UninterpretedOption, is_bytes: bool) -> String {
    let forms = [
        option.identifier_value.clone(),
        option.positive_int_value.map(|number| number.to_string()),
        option.negative_int_value.map(|number| number.to_string()),
        option.double_value.map(|number| number.to_string()),
        is_bytes.then(|| option.string_value().iter().map(|byte| format!("\\{byte:03o}")).collect()),
    ];
    forms.into_iter().flatten().next().unwrap_or_else(|| String::from_utf8_lossy(option.string_value()).into_owned())
}
