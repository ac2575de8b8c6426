//! Puts constraints on a field, each only if it fits the field's type.
//!
//! What does not fit comes back as a mistake, which a reader reports, or lists as skipped where its format allows it.

use std::cmp::Ordering;
use std::time::Duration;

use chrono::format::{Item, StrftimeItems};

use super::expect::choices;
use super::node::Value;
use super::{YamlNode, quoted, value, without_repeats};
use crate::model::number::scaled;
use crate::{Encoding, Field, FieldType, Mistake, Place};

/// For how long `unique` remembers a value, unless told otherwise.
pub(crate) const UNIQUE_WITHIN: Duration = Duration::from_hours(1);
/// How long a referenced key may come after the message that names it, unless told otherwise.
pub(crate) const REFERENCE_GRACE: Duration = Duration::from_mins(1);

/// The string formats that the engine can check.
pub(crate) const STRING_FORMATS: [&str; 13] = [
    "email",
    "uuid",
    "ulid",
    "uri",
    "uri-reference",
    "hostname",
    "ipv4",
    "ipv6",
    "ip",
    "date",
    "time",
    "date-time",
    "duration",
];

const MAX_PATTERN_BYTES: usize = 16_384;

/// The types that a constraint applies to.
#[derive(Clone, Copy)]
pub(crate) enum TypeClass {
    Text,
    Number,
    Ordered,
    /// What has values that a contract can spell.
    Listable,
    /// What can be a key.
    Scalar,
    Sized,
    Array,
}

impl TypeClass {
    pub fn holds(self, kind: &FieldType) -> bool {
        use FieldType as T;
        match self {
            Self::Text => matches!(kind, T::String),
            Self::Number => kind.is_number(),
            Self::Ordered => Self::Number.holds(kind) || matches!(kind, T::Timestamp | T::Date | T::Time),
            Self::Listable => Self::Ordered.holds(kind) || matches!(kind, T::String | T::Boolean),
            Self::Scalar => Self::Listable.holds(kind) || matches!(kind, T::Bytes),
            Self::Sized => matches!(kind, T::String | T::Bytes | T::Array(_) | T::Map(_)),
            Self::Array => matches!(kind, T::Array(_)),
        }
    }

    pub fn check(self, field: &Field, constraint: &str, place: &Place) -> Result<(), Mistake> {
        if self.holds(&field.kind) {
            return Ok(());
        }
        let hint = match (self, &field.kind) {
            (Self::Ordered, FieldType::String | FieldType::Array(_)) => "to bound its size, use `length`",
            (Self::Sized, kind) if Self::Ordered.holds(kind) => "to bound its value, use `range`",
            (_, FieldType::Array(_)) => "to hold each item to it, put it under `items`",
            (Self::Text, _) => "it applies to strings",
            (Self::Number, _) => "it applies to numbers",
            (Self::Ordered, _) => "it applies to numbers, timestamps, dates and times",
            (Self::Listable | Self::Scalar, _) => {
                "it applies to strings, numbers, booleans, timestamps, dates and times"
            }
            (Self::Sized, _) => "it applies to strings, bytes, arrays and maps",
            (Self::Array, _) => "it applies to arrays",
        };
        Err(Mistake::error(place, format!("`{constraint}` does not apply to the type `{}`", field.kind))
            .with_hint(hint))
    }
}

/// An end of a range.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum End {
    AtLeast,
    Above,
    AtMost,
    Below,
}

/// Bounds the field, unless no bound is given or it has a tighter one at that end.
pub(crate) fn set_bound<'n>(field: &mut Field, end: End, node: impl Into<Option<&'n YamlNode>>) -> Result<(), Mistake> {
    let Some(node) = node.into() else { return Ok(()) };
    TypeClass::Ordered.check(field, "range", &node.place)?;
    let is_lower = matches!(end, End::AtLeast | End::Above);
    let bound =
        node.text().and_then(|text| value::bound(field, text, is_lower, matches!(end, End::Above | End::Below)));
    let bound = bound.ok_or_else(|| not_of_type(field, node))?;
    let earlier = if is_lower { &mut field.minimum } else { &mut field.maximum };
    let is_tighter =
        earlier.as_ref().is_none_or(|earlier| match value::compare(&field.kind, &bound.value, &earlier.value) {
            Some(Ordering::Equal) | None => bound.exclusive,
            Some(order) => order.is_gt() == is_lower,
        });
    if is_tighter {
        *earlier = Some(bound);
    }
    Ok(())
}

/// Bounds the field as another system's type does, such as `smallint` or `u8`.
pub(crate) fn set_range_of_type(
    field: &mut Field,
    least: Option<&str>,
    most: Option<&str>,
    place: &Place,
) -> Result<(), Mistake> {
    let node = |text: &str| YamlNode { value: Value::Plain(text.into()), place: place.clone() };
    set_bound(field, End::AtLeast, least.map(node).as_ref())?;
    set_bound(field, End::AtMost, most.map(node).as_ref())
}

/// Refuses a range or a length that nothing can meet.
pub(crate) fn check_ends(field: &Field, place: &Place) -> Result<(), Mistake> {
    let message = match (&field.minimum, &field.maximum, field.min_length.zip(field.max_length)) {
        (Some(least), Some(most), _)
            if let Some(order) = value::compare(&field.kind, &least.value, &most.value)
                && (order.is_gt() || order.is_eq() && (least.exclusive || most.exclusive)) =>
        {
            format!("no value lies between {} and {}", least.value, most.value)
        }
        (.., Some((least, most))) if least > most => format!("no length lies between {least} and {most}"),
        _ => return Ok(()),
    };
    Err(Mistake::error(place, message).with_hint("the lower end comes first"))
}

/// The distinct values of a list, without `null`, which breaks no constraint.
pub(crate) fn values(
    field: &Field,
    constraint: &str,
    nodes: &[YamlNode],
    place: &Place,
) -> Result<Vec<String>, Mistake> {
    TypeClass::Listable.check(field, constraint, place)?;
    // `NULL` may well be a code among others in capitals.
    let is_code = |node: &YamlNode| field.kind == FieldType::String && matches!(node.text(), Some("NULL" | "Null"));
    let values = nodes.iter().filter(|node| !node.is_null() || is_code(node)).map(|node| normalised(field, node));
    values.collect::<Result<Vec<_>, _>>().map(without_repeats)
}

/// Those of the values that a field of this type could hold. Lists of bad values are often shared between types.
pub(crate) fn values_of_type(field: &Field, nodes: &[YamlNode]) -> Vec<String> {
    let each = nodes.iter().filter_map(|node| values(field, "forbidden", std::slice::from_ref(node), &node.place).ok());
    without_repeats(each.flatten())
}

pub(crate) fn set_allowed(field: &mut Field, nodes: &[YamlNode], place: &Place) -> Result<(), Mistake> {
    let allowed = values(field, "enum", nodes, place)?;
    if allowed.is_empty() {
        return Err(Mistake::error(place, "this list allows no value").with_hint("list the values, or remove it"));
    }
    field.allowed = Some(allowed);
    Ok(())
}

pub(crate) fn set_multiple_of(field: &mut Field, node: &YamlNode) -> Result<(), Mistake> {
    TypeClass::Number.check(field, "multiple_of", &node.place)?;
    let step = normalised(field, node)?;
    if scaled(&step, 0).is_none_or(|step| step.units < 0 || step.units == 0 && step.exact) {
        let mistake = Mistake::error(&node.place, format!("nothing is held to a multiple of {step}"));
        return Err(mistake.with_hint("give a number above zero"));
    }
    field.multiple_of = Some(step);
    Ok(())
}

/// The text of a pattern that compiles.
pub(crate) fn pattern(node: &YamlNode) -> Result<&str, Mistake> {
    let mistake = |message: String, hint: &str| Mistake::error(&node.place, message).with_hint(hint);
    let Some(text) = node.text() else {
        return Err(mistake(format!("expected a pattern, found {}", node.described()), "put single quotes around it"));
    };
    if text.len() > MAX_PATTERN_BYTES {
        return Err(mistake(format!("this pattern is longer than {MAX_PATTERN_BYTES} bytes"), "list values in `enum`"));
    }
    if let Some(foreign) =
        ["\\A", "\\Z", "\\z", "\\Q", "[[:"].iter().find(|foreign| text.replace("\\\\", "").contains(**foreign))
    {
        let message = format!("`{foreign}` belongs to another dialect of patterns, and would be taken as plain text");
        return Err(mistake(message, "use `^` and `$` as anchors, and classes such as `[A-Za-z]`"));
    }
    // Unicode mode refuses needless escapes such as `\_`, which people write often.
    match regress::Regex::with_flags(text, "u").or_else(|_| regress::Regex::new(text)) {
        Ok(_) => Ok(text),
        Err(error) => Err(mistake(
            format!("the pattern {} does not compile: {error}", quoted(text)),
            "patterns are in the dialect of JavaScript (ECMA-262)",
        )),
    }
}

pub(crate) fn set_pattern(field: &mut Field, node: &YamlNode) -> Result<(), Mistake> {
    TypeClass::Text.check(field, "pattern", &node.place)?;
    field.pattern = Some(pattern(node)?.into());
    Ok(())
}

/// The engine's name for a string format.
pub(crate) fn string_format(name: &str, place: &Place) -> Result<&'static str, Mistake> {
    let folded = name.trim().to_lowercase().replace(['_', ' '], "-");
    let folded = match folded.as_str() {
        "url" => "uri",
        "datetime" => "date-time",
        folded => folded,
    };
    STRING_FORMATS.into_iter().find(|known| *known == folded).ok_or_else(|| {
        Mistake::error(place, format!("unknown format {}", quoted(name))).with_hint(choices(name, STRING_FORMATS))
    })
}

/// A string format on a string, or a `strftime` format on a timestamp, date or time.
pub(crate) fn set_format(field: &mut Field, format: &str, place: &Place) -> Result<(), Mistake> {
    if !matches!(field.kind, FieldType::Timestamp | FieldType::Date | FieldType::Time) {
        TypeClass::Text.check(field, "format", place)?;
        field.format = Some(string_format(format, place)?.into());
    } else if format.contains('%') && StrftimeItems::new(format).all(|item| item != Item::Error) {
        field.encoding = Encoding::Formatted(format.into());
    } else {
        let mistake = Mistake::error(place, format!("{} is not a format for a {}", quoted(format), field.kind));
        return Err(mistake.with_hint("leave it out for ISO 8601, or write it for strftime, as in '%d/%m/%Y %H:%M'"));
    }
    Ok(())
}

fn normalised(field: &Field, node: &YamlNode) -> Result<String, Mistake> {
    node.text().and_then(|text| value::normalise(field, text)).ok_or_else(|| not_of_type(field, node))
}

fn not_of_type(field: &Field, node: &YamlNode) -> Mistake {
    Mistake::error(&node.place, format!("expected a value of the type `{}`, found {}", field.kind, node.described()))
        .with_hint(value::example(&field.kind))
}
