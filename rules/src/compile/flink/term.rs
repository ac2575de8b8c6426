//! A typed expression of the plan, and how values of unlike types meet. The choices are those of stipule's own SQL.

use chrono::{DateTime, NaiveDate, NaiveDateTime, NaiveTime, Timelike};
use serde_json::{Value, json};

use crate::FieldType;
use crate::sql::parse::SqlSyntaxError;

/// Why a rule cannot run on Flink.
#[derive(Debug, thiserror::Error)]
pub(super) enum Untranslatable {
    #[error(transparent)]
    Syntax(#[from] SqlSyntaxError),
    /// What the rule has or does that a job cannot, such as `casts to uuid`.
    #[error("it {0}")]
    Rule(String),
    /// What its pattern has that RE2 lacks, or means otherwise.
    #[error("its pattern has {0}")]
    Pattern(String),
    #[error("its arithmetic needs more than {MAX_SCALE} decimal places")]
    Scale,
    #[error("its field is written in the format `{0}`")]
    Formatted(String),
    #[error("`{0}` is not the path of just one field")]
    AmbiguousPath(String),
}

pub(super) type Translated<T> = Result<T, Untranslatable>;

/// The least scale of a decimal dividend. A quotient has four places more.
const DIVIDEND_SCALE: u8 = 8;
const MAX_SCALE: u8 = 38;
pub(super) const DAY_MICROS: i64 = 86_400_000_000;

#[derive(Clone, Copy, Debug, PartialEq, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub(super) enum TermType {
    Null,
    Boolean,
    Int,
    Bigint,
    /// With its scale.
    Decimal(u8),
    Double,
    Text,
    Bytes,
    Timestamp,
    Date,
    Time,
    Interval,
    Array,
    Map,
    Object,
}

impl TermType {
    pub fn of(kind: &FieldType) -> Self {
        match kind {
            FieldType::String | FieldType::Json => Self::Text,
            FieldType::Boolean => Self::Boolean,
            FieldType::Int => Self::Int,
            FieldType::Bigint => Self::Bigint,
            FieldType::Double => Self::Double,
            FieldType::Decimal { scale, .. } => Self::Decimal(*scale),
            FieldType::Timestamp => Self::Timestamp,
            FieldType::Date => Self::Date,
            FieldType::Time => Self::Time,
            FieldType::Bytes => Self::Bytes,
            FieldType::Object { .. } => Self::Object,
            FieldType::Array(_) => Self::Array,
            FieldType::Map(_) => Self::Map,
        }
    }

    pub fn is_number(self) -> bool {
        matches!(self, Self::Int | Self::Bigint | Self::Decimal(_) | Self::Double)
    }

    fn scale(self) -> u8 {
        if let Self::Decimal(scale) = self { scale } else { 0 }
    }

    fn meet(self, other: Self) -> Option<Self> {
        let one_way = |a: Self, b: Self| match (a, b) {
            (Self::Array | Self::Map | Self::Object, _) => None,
            _ if a == b => Some(a),
            (_, Self::Null) | (Self::Bigint, Self::Int) | (Self::Timestamp, Self::Date) => Some(a),
            (Self::Timestamp | Self::Date | Self::Time, Self::Text) => Some(a),
            (Self::Double, _) if b.is_number() => Some(a),
            (Self::Decimal(scale), Self::Int | Self::Bigint | Self::Decimal(_)) => {
                Some(Self::Decimal(scale.max(b.scale())))
            }
            _ => None,
        };
        one_way(self, other).or_else(|| one_way(other, self))
    }
}

/// `[OPERATION, ARGUMENT...]`, as `Expression.java` evaluates it. Times and intervals are microseconds.
#[derive(Clone, Debug)]
pub(super) struct Term {
    pub json: Value,
    pub kind: TermType,
}

impl Term {
    pub fn call(operation: &str, arguments: impl IntoIterator<Item = Self>, kind: TermType) -> Self {
        let arguments = arguments.into_iter().map(|argument| argument.json);
        Self { json: [operation.into()].into_iter().chain(arguments).collect(), kind }
    }

    pub fn null() -> Self {
        Self::call("null", [], TermType::Null)
    }

    /// A call that gives true or false.
    pub fn test(operation: &str, arguments: impl IntoIterator<Item = Self>) -> Self {
        Self::call(operation, arguments, TermType::Boolean)
    }

    pub fn text(text: &str) -> Self {
        Self { json: json!(["text", text]), kind: TermType::Text }
    }

    pub fn integer(value: i64, kind: TermType) -> Self {
        Self { json: json!(["integer", value.to_string()]), kind }
    }

    pub fn number(text: &str) -> Translated<Self> {
        if let Ok(value) = text.parse() {
            return Ok(Self::integer(value, TermType::Bigint));
        }
        let (digits, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
        let places = digits.split_once('.').map_or(0, |(_, fraction)| fraction.len() as i64);
        let exponent = exponent.parse::<i8>().ok().filter(|_| text.parse::<f64>().is_ok());
        let scale = exponent.and_then(|exponent| u8::try_from((places - i64::from(exponent)).max(0)).ok());
        let scale = scale
            .filter(|scale| *scale <= MAX_SCALE)
            .ok_or_else(|| Untranslatable::Rule(format!("has the number {text}")))?;
        Ok(Self { json: json!(["decimal", text]), kind: TermType::Decimal(scale) })
    }

    /// The text of a constant that was written as one of these.
    pub fn constant(&self, operations: &[&str]) -> Option<&str> {
        self.json[1].as_str().filter(|_| operations.iter().any(|operation| self.json[0] == *operation))
    }

    pub fn not(self, negated: bool) -> Self {
        if negated { Self::test("not", [self]) } else { self }
    }

    /// The same value in a type that is no narrower. Of texts, only a constant is read as another type.
    pub fn to(self, kind: TermType) -> Translated<Self> {
        let from = self.kind;
        let scale = Self::integer(from.scale().into(), TermType::Int);
        let double = |text: &str| text.parse::<f64>().ok().filter(|value| value.is_finite());
        let converted = match (from, kind) {
            _ if from == kind => Some(self),
            (TermType::Null, _)
            | (TermType::Int, TermType::Bigint)
            | (TermType::Date, TermType::Timestamp)
            | (TermType::Decimal(_), TermType::Decimal(_)) => Some(self),
            (_, TermType::Double) if let Some(text) = self.constant(&["integer", "decimal", "text"]) => {
                double(text).map(|value| Self { json: json!(["double", format!("{value:e}")]), kind })
            }
            (_, TermType::Double) if from.is_number() => Some(Self::call("to double", [self, scale], kind)),
            (TermType::Int | TermType::Bigint, TermType::Decimal(_)) => Some(Self::call("to decimal", [self], kind)),
            (TermType::Text, _) => {
                self.constant(&["text"]).and_then(|text| micros(text, kind)).map(|time| Self::integer(time, kind))
            }
            _ => None,
        };
        let converted = converted.ok_or_else(|| Untranslatable::Rule(format!("converts {from} to {kind}")))?;
        Ok(Self { kind, ..converted })
    }

    /// All in the one type in which they meet, and that type.
    pub fn unify(terms: Vec<Self>) -> Translated<(Vec<Self>, TermType)> {
        let meet = |kind: TermType, term: &Self| {
            kind.meet(term.kind).ok_or_else(|| match kind {
                TermType::Null => Untranslatable::Rule(format!("compares or picks a whole {}", term.kind)),
                _ => Untranslatable::Rule(format!("mixes {kind} and {}", term.kind)),
            })
        };
        let kind = terms.iter().try_fold(TermType::Null, meet)?;
        Ok((terms.into_iter().map(|term| term.to(kind)).collect::<Translated<_>>()?, kind))
    }

    pub fn compare(self, sign: &str, other: Self) -> Translated<Self> {
        Ok(Self::test(sign, Self::unify(vec![self, other])?.0))
    }

    pub fn arithmetic(self, sign: &str, other: Self) -> Translated<Self> {
        let left = self.kind;
        let right = other.kind;
        let in_days = other.constant(&["integer"]).and_then(|text| text.parse::<i64>().ok());
        let of_times = match (left, sign, right) {
            (TermType::Timestamp | TermType::Interval, "+" | "-", TermType::Interval) => Some(left),
            (TermType::Date, "+" | "-", TermType::Interval) if in_days.is_some_and(|n| n % DAY_MICROS == 0) => {
                Some(left)
            }
            (TermType::Timestamp, "-", TermType::Timestamp) => Some(TermType::Interval),
            _ if left.is_number() && right.is_number() => None,
            _ => return Err(Untranslatable::Rule(format!("has {left} {sign} {right}"))),
        };
        if let Some(kind) = of_times {
            return Ok(Self::call(&format!("bigint {sign}"), [self, other], kind));
        }
        let (mut operands, met) = Self::unify(vec![self, other])?;
        let kind = match (met, sign) {
            (TermType::Decimal(_), "*") => TermType::Decimal(left.scale() + right.scale()),
            (TermType::Decimal(_), "/") => TermType::Decimal(left.scale().max(DIVIDEND_SCALE) + 4),
            _ => met,
        };
        if kind.scale() > MAX_SCALE {
            return Err(Untranslatable::Scale);
        }
        if let TermType::Decimal(scale) = kind {
            operands.push(Self::integer(scale.into(), TermType::Int));
        }
        Ok(Self::call(&format!("{kind} {sign}"), operands, kind))
    }
}

fn micros(text: &str, kind: TermType) -> Option<i64> {
    let midnight = || Some(text.parse::<NaiveDate>().ok()?.and_time(NaiveTime::MIN).and_utc().timestamp_micros());
    match kind {
        TermType::Date => midnight(),
        TermType::Timestamp => {
            let text = text.replacen(' ', "T", 1);
            let local = || Some(text.parse::<NaiveDateTime>().ok()?.and_utc().timestamp_micros());
            DateTime::parse_from_rfc3339(&text)
                .ok()
                .map(|time| time.timestamp_micros())
                .or_else(local)
                .or_else(midnight)
        }
        TermType::Time => {
            let time = text.parse::<NaiveTime>().ok()?;
            Some(i64::from(time.num_seconds_from_midnight()) * 1_000_000 + i64::from(time.nanosecond() / 1_000))
        }
        _ => None,
    }
}
