//! A single value of any wire format, and how it is written as text.

use std::borrow::Cow;
use std::io::Write;

use base64::Engine;
use base64::alphabet::{STANDARD, URL_SAFE};
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};

use super::moment::Moment;
use super::number;
use crate::scan;

/// A value that is not null and holds no others, as a wire format has it.
#[derive(Clone, Copy, Debug)]
pub(crate) enum WireScalar<'a> {
    Boolean(bool),
    /// In JSON's notation.
    Number(&'a [u8]),
    /// Checked to be UTF-8.
    Text(&'a [u8]),
    Bytes(&'a [u8]),
    Integer(i64),
    Unsigned(u64),
    /// It stands for the shortest decimal that reads back as it, as does a `Double`.
    Float(f32),
    Double(f64),
    /// A big-endian integer in two's complement, and how many of its digits follow the point.
    Decimal(&'a [u8], i32),
    Uuid(&'a [u8; 16]),
    Moment(Moment),
}

impl<'a> WireScalar<'a> {
    pub fn json_type(self) -> &'static str {
        match self {
            Self::Boolean(_) => "boolean",
            Self::Number(text) => scan::type_of(text),
            Self::Integer(_) | Self::Unsigned(_) => "integer",
            Self::Float(_) | Self::Double(_) | Self::Decimal(..) => "number",
            Self::Text(_) | Self::Bytes(_) | Self::Uuid(_) | Self::Moment(_) => "string",
        }
    }

    pub fn to_json(self) -> Vec<u8> {
        let mut out = Vec::new();
        self.write_json(&mut out);
        out
    }

    pub fn write_json(self, out: &mut Vec<u8>) {
        let _ = match self {
            Self::Boolean(value) => write!(out, "{value}"),
            Self::Number(text) => out.write_all(text),
            Self::Text(text) => return scan::quote(text, out),
            Self::Bytes(bytes) => write!(out, "\"{}\"", base64::display::Base64Display::new(bytes, &ALPHABETS[0])),
            Self::Integer(value) => write!(out, "{value}"),
            Self::Unsigned(value) => write!(out, "{value}"),
            Self::Float(value) if value.is_finite() => write!(out, "{value:?}"),
            Self::Double(value) if value.is_finite() => write!(out, "{value:?}"),
            Self::Float(value) => write!(out, "\"{value}\""),
            Self::Double(value) => write!(out, "\"{value}\""),
            Self::Decimal(bytes, scale) => out.write_all(number::decimal_text(bytes, scale).as_bytes()),
            Self::Uuid(bytes) => write!(out, "\"{}\"", uuid_text(bytes)),
            Self::Moment(counted) => write!(out, "{counted}"),
        };
    }

    pub fn integer(self) -> Option<i64> {
        match self {
            Self::Integer(value) => Some(value),
            Self::Number(text) => str::from_utf8(text).ok()?.parse().ok(),
            _ => None,
        }
    }

    /// Infinity or NaN, also in the words that formats without such numbers have for them.
    pub fn not_finite(self) -> Option<f64> {
        let value = match self {
            Self::Double(value) => value,
            Self::Float(value) => value.into(),
            Self::Text(b"NaN" | b"NAN") => f64::NAN,
            Self::Text(b"Infinity" | b"POSITIVE_INFINITY" | b"inf") => f64::INFINITY,
            Self::Text(b"-Infinity" | b"NEGATIVE_INFINITY" | b"-inf") => f64::NEG_INFINITY,
            _ => return None,
        };
        (!value.is_finite()).then_some(value)
    }

    /// The text of a value that is a number. A time is the count that it was written as.
    pub fn digits(self) -> Option<Cow<'a, [u8]>> {
        match self {
            Self::Number(text) => Some(text.into()),
            Self::Moment(counted) => Self::Integer(counted.count).digits(),
            Self::Boolean(_) | Self::Text(_) | Self::Bytes(_) | Self::Uuid(_) => None,
            _ => Some(self.to_json().into()),
        }
    }
}

const PADDING: GeneralPurposeConfig =
    GeneralPurposeConfig::new().with_decode_padding_mode(DecodePaddingMode::Indifferent);
static ALPHABETS: [GeneralPurpose; 2] =
    [GeneralPurpose::new(&STANDARD, PADDING), GeneralPurpose::new(&URL_SAFE, PADDING)];

#[derive(Debug)]
pub(crate) struct NotBase64;

/// Appends the bytes, or nothing. It takes both alphabets, with or without padding.
pub(crate) fn from_base64(text: &[u8], out: &mut Vec<u8>) -> Result<(), NotBase64> {
    let start = out.len();
    for alphabet in &ALPHABETS {
        if alphabet.decode_vec(text, out).is_ok() {
            return Ok(());
        }
        out.truncate(start);
    }
    Err(NotBase64)
}

pub(crate) fn uuid_text(bytes: &[u8; 16]) -> String {
    let hex = hex::encode(bytes);
    [&hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..]].join("-")
}
