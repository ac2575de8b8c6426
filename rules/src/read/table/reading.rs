//! How SQL reads the value in a `json` column. Each use reads it in its own way, so no use needs a guess at its type.

use serde_json::Value as Json;

use crate::FieldType;
use crate::model::number::{json_number, scaled, unscaled};
use crate::read::expect::parse_date;
use crate::sql::quote_text;

/// What an expression gives, or what its place asks for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Reading {
    /// The JSON text itself.
    Json,
    /// JSON text in which equal values are spelled alike.
    Key,
    Text,
    /// A decimal, which keeps a 64-bit integer and adds `0.1` and `0.2` exactly.
    Exact,
    Double,
    Timestamp,
    Boolean,
}

impl Reading {
    pub(super) fn of_type(kind: &FieldType) -> Option<Self> {
        match kind {
            FieldType::Json => Some(Self::Json),
            FieldType::String => Some(Self::Text),
            FieldType::Boolean => Some(Self::Boolean),
            FieldType::Double => Some(Self::Double),
            FieldType::Timestamp | FieldType::Date => Some(Self::Timestamp),
            kind => kind.is_number().then_some(Self::Exact),
        }
    }

    /// SQL that reads this from the SQL of a `json` value.
    pub(super) fn of_json(self, value: &str) -> String {
        match self {
            Self::Json => value.into(),
            Self::Key => format!("canonical_json({value})"),
            Self::Text => format!("json_text({value})"),
            Self::Exact => format!("json_number({value})"),
            Self::Double => format!("CAST(json_text({value}) AS DOUBLE)"),
            Self::Timestamp => format!("CAST(json_text({value}) AS TIMESTAMP)"),
            Self::Boolean => format!("CAST(json_text({value}) AS BOOLEAN)"),
        }
    }
}

/// Whether only a string can equal this text. A database takes `'1'` or `'true'` for a value of the column's type.
pub(super) fn is_word(text: &str) -> bool {
    text.is_empty() || text.starts_with(char::is_alphabetic) && canonical(text).is_none()
}

pub(super) fn is_time(text: &str) -> bool {
    text.get(.."2026-03-01".len()).and_then(parse_date).is_some()
}

/// What `canonical_json` gives for the number or the boolean that a text spells.
fn canonical(text: &str) -> Option<String> {
    const PLACES: u8 = 18;
    let lower = text.to_ascii_lowercase();
    if matches!(lower.as_str(), "true" | "false") {
        return Some(lower);
    }
    json_number(text)?;
    let number = scaled(text, PLACES).filter(|number| number.exact && number.units.unsigned_abs() < 10_u128.pow(38));
    number.map(|number| unscaled(number.units, PLACES))
}

/// SQL that is true where a `json` value is one of these.
pub(super) fn listed_in(value: &str, listed: &[&str]) -> String {
    let texts: Vec<_> = listed.iter().map(|text| quote_text(text)).collect();
    let as_text = format!("{} IN ({})", Reading::Text.of_json(value), texts.join(", "));
    let others: Vec<_> = listed.iter().filter_map(|text| canonical(text)).map(|text| quote_text(&text)).collect();
    match others.is_empty() {
        true => as_text,
        false => format!("({as_text} OR {} IN ({}))", Reading::Key.of_json(value), others.join(", ")),
    }
}

/// SQL that compares a `json` value with a constant.
pub(super) fn compared_with(value: &str, operator: &str, constant: &Json) -> String {
    match constant {
        Json::String(text) if is_word(text) => {
            format!("{} {operator} {}", Reading::Text.of_json(value), quote_text(text))
        }
        Json::String(text) if is_time(text) => compared(value, operator, &quote_text(text)),
        _ => compared(value, operator, &quote_text(&constant.to_string())),
    }
}

/// SQL that compares two `json` values.
pub(super) fn compared(left: &str, operator: &str, right: &str) -> String {
    format!("json_compare({left}, {right}) {operator} 0")
}
