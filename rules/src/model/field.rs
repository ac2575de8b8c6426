//! A field of a contract: its type and its constraints.

use std::collections::BTreeMap;
use std::time::Duration;

use chrono::NaiveDate;
use chrono_tz::Tz;

use crate::{Place, Share, UnknownFields};

/// One declared field. The items of an array and the values of a map are fields with an empty name.
///
/// Values in constraints are kept as text, and a reader has checked that each is of the field's type: a number is
/// a JSON number, a boolean `true` or `false`, a timestamp RFC 3339, a date `YYYY-MM-DD`, a time `HH:MM:SS[.f]`.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Field {
    pub name: String,
    pub kind: FieldType,
    /// The field must be there whenever its parent is.
    pub required: bool,
    pub null_means: NullMeans,
    pub encoding: Encoding,
    /// The zone of a timestamp that has no offset; UTC if none is given.
    pub timezone: Option<Tz>,
    pub pii: bool,

    /// `enum`: the only values allowed.
    pub allowed: Option<Vec<String>>,
    /// `forbidden`: values that are never allowed.
    pub(crate) forbidden: Vec<String>,
    pub minimum: Option<Bound>,
    pub maximum: Option<Bound>,
    pub multiple_of: Option<String>,
    /// In characters, bytes, items or entries.
    pub min_length: Option<u64>,
    pub max_length: Option<u64>,
    /// In the ECMA-262 dialect.
    pub pattern: Option<String>,
    /// The name of a string format, such as `email`.
    pub format: Option<String>,
    pub unique_items: bool,
    /// For how long a value must not repeat.
    pub unique: Option<Duration>,
    pub references: Option<Reference>,
    pub(crate) max_null_rate: Option<Share>,

    pub description: Option<String>,
    pub unit: Option<String>,
    pub deprecation_started_at: Option<NaiveDate>,
    /// `tags` and `x-` keys: kept and shown, not checked.
    pub facts: BTreeMap<String, serde_json::Value>,
    pub place: Place,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub enum FieldType {
    String,
    Boolean,
    Int,
    Bigint,
    Double,
    Decimal {
        precision: u8,
        scale: u8,
    },
    Timestamp,
    Date,
    Time,
    Bytes,
    Object {
        fields: Vec<Field>,
        /// Takes the place of the contract's setting for this object's own keys.
        unknown_fields: Option<UnknownFields>,
    },
    Array(Box<Field>),
    Map(Box<Field>),
    /// Any value.
    #[default]
    Json,
}

/// What an explicit `null` is. Only JSON Schema tells it from a missing field.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum NullMeans {
    #[default]
    Missing,
    /// A value of the type, which satisfies `required`.
    Value,
    /// A value of the wrong type.
    WrongType,
}

/// How a value is written where the wire format has no type for it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Encoding {
    #[default]
    Plain,
    /// A number inside a string.
    String,
    EpochDays,
    EpochSeconds,
    EpochMillis,
    EpochMicros,
    EpochNanos,
    /// A date, time or timestamp as text in this `strftime` format.
    Formatted(String),
}

impl Encoding {
    /// As a contract spells it, or the format itself.
    pub(crate) fn name(&self) -> &str {
        match self {
            Self::Plain => "plain",
            Self::String => "string",
            Self::EpochDays => "epoch_days",
            Self::EpochSeconds => "epoch_seconds",
            Self::EpochMillis => "epoch_millis",
            Self::EpochMicros => "epoch_micros",
            Self::EpochNanos => "epoch_nanos",
            Self::Formatted(format) => format,
        }
    }
}

/// One end of a range.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Bound {
    pub value: String,
    pub exclusive: bool,
}

/// The field of another contract that must hold each value of this one.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Reference {
    /// `CONTRACT.FIELD`. Both may hold dots, so it is split only when the loaded contracts are known.
    pub target: String,
    pub(crate) grace: Duration,
}

impl Field {
    /// The path of each field at or under this one, in declared order: `shipping.country`, `lines[].sku`.
    pub(crate) fn walk<'a>(&'a self, path: String, found: &mut Vec<(String, &'a Field)>) {
        found.push((path.clone(), self));
        match &self.kind {
            FieldType::Object { fields, .. } => {
                fields.iter().for_each(|field| field.walk(format!("{path}.{}", field.name), found));
            }
            FieldType::Array(item) | FieldType::Map(item) => item.walk(format!("{path}[]"), found),
            _ => {}
        }
    }
}

impl FieldType {
    pub(crate) fn is_number(&self) -> bool {
        matches!(self, Self::Int | Self::Bigint | Self::Double | Self::Decimal { .. })
    }

    /// Whether it is an object that itself forbids undeclared fields, whatever its contract says.
    pub(crate) fn is_closed(&self) -> bool {
        matches!(self, Self::Object { unknown_fields: Some(UnknownFields::Forbid), .. })
    }
}

/// The type as a contract spells it.
impl std::fmt::Display for FieldType {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(match self {
            Self::Decimal { precision, scale } => return write!(f, "decimal({precision},{scale})"),
            Self::String => "string",
            Self::Boolean => "boolean",
            Self::Int => "int",
            Self::Bigint => "bigint",
            Self::Double => "double",
            Self::Timestamp => "timestamp",
            Self::Date => "date",
            Self::Time => "time",
            Self::Bytes => "bytes",
            Self::Object { .. } => "object",
            Self::Array(_) => "array",
            Self::Map(_) => "map",
            Self::Json => "json",
        })
    }
}
