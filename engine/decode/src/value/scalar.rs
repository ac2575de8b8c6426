//! Which single values are of which type. Nothing is coerced or rounded.

use std::borrow::Cow;
use std::io::Write;

use base64::Engine;
use base64::alphabet::{STANDARD, URL_SAFE};
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};

use super::misfit::Misfit;
use super::moment::{self, Counted};
use super::number::{self, Exact, Short};
use crate::ValueEncoding;
use crate::batch::columns::Values;
use crate::batch::layout::Node;
use crate::format::json;

/// A value that is not null and holds no others, as a wire format has it.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Scalar<'a> {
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
    Moment(Counted),
}

impl<'a> Scalar<'a> {
    pub fn json_type(self) -> &'static str {
        match self {
            Self::Boolean(_) => "boolean",
            Self::Number(text) => json::type_of(text),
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
            Self::Text(text) => return json::quote(text, out),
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

    /// Adds it to the values of a column if that takes no thought. It is [`Self::store`] for the commonest cases.
    #[inline(always)]
    pub fn store_usual(self, values: &mut Values) -> Option<()> {
        match (self, values) {
            (Self::Text(text), Values::String(texts)) => texts.push(text),
            (Self::Boolean(value), Values::Boolean(values)) => values.push(value),
            (Self::Integer(value), Values::Bigint(values)) => values.push(value),
            (Self::Integer(value), Values::Int(values)) => values.push(value.try_into().ok()?),
            (Self::Double(value), Values::Double(values)) => values.push(value + 0.0),
            (Self::Double(value), Values::Decimal { values, scale, bound }) => {
                values.push(number::scale_double(value, *scale).filter(|value| value.unsigned_abs() < *bound)?);
            }
            (Self::Decimal(bytes, places), Values::Decimal { values, scale, bound }) => {
                let number = Short::from_bytes(bytes, places)?;
                values.push(number.scaled(*scale, *bound)?);
            }
            (Self::Moment(counted), Values::Timestamp(values)) => values.push(counted.instant()?),
            _ => return None,
        }
        Some(())
    }

    /// Adds it to the values of a column in which it should be written with `encoding`, or leaves them as they are.
    pub fn store(self, node: &Node, encoding: &ValueEncoding, values: &mut Values) -> Result<(), Misfit> {
        match (values, self) {
            (Values::String(texts), Self::Text(text)) => texts.push(text),
            (Values::String(texts), Self::Uuid(bytes)) => texts.push(uuid_text(bytes).as_bytes()),
            (Values::String(_), Self::Bytes(_)) => return Err(Misfit::Is("bytes")),
            (Values::String(_), Self::Moment(_)) => return Err(Misfit::Is("a date or a time")),
            (Values::Boolean(values), Self::Boolean(value)) => values.push(value),
            (Values::Bytes(spans), Self::Bytes(bytes) | Self::Decimal(bytes, _)) => spans.push(bytes),
            (Values::Bytes(spans), Self::Uuid(bytes)) => spans.push(bytes),
            (Values::Bytes(spans), Self::Text(text)) => {
                from_base64(text, &mut spans.bytes).ok_or(Misfit::Is("a string that is not base64"))?;
                spans.close();
            }
            (Values::Json(texts), _) => {
                self.write_json(&mut texts.bytes);
                texts.close();
            }
            (Values::Int(values), _) => {
                values.push(i32::try_from(self.bigint(encoding)?).map_err(|_| Misfit::NeedsType("bigint"))?);
            }
            (Values::Bigint(values), _) => values.push(self.bigint(encoding)?),
            (Values::Decimal { values, scale, bound }, _) => {
                values.push(self.scaled(encoding, *scale, |value| value.unsigned_abs() < *bound)?);
            }
            (Values::Double(values), _) => values.push(self.double(encoding)?),
            (Values::Timestamp(values), _) => values.push(moment::timestamp(self, node, encoding)?),
            (Values::Date(values), _) => values.push(moment::date(self, node, encoding)?),
            (Values::Time(values), _) => values.push(moment::time(self, node, encoding)?),
            _ => return Err(Misfit::Kind),
        }
        Ok(())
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

    /// A number and its text, if it is written as the column says. Only JSON has need of an encoding.
    fn number(self, encoding: &ValueEncoding) -> Result<(Cow<'a, [u8]>, Exact), Misfit> {
        let text = if let Self::Text(text) = self { text.into() } else { self.digits().ok_or(Misfit::Kind)? };
        match (Exact::parse(&text), self, *encoding == ValueEncoding::String) {
            (None, Self::Text(_), true) => Err(Misfit::Is("a string that holds no number")),
            (None, ..) => Err(Misfit::Kind),
            (Some(_), Self::Text(_), false) => Err(Misfit::NeedsEncoding("string")),
            (Some(_), Self::Number(_), true) => Err(Misfit::NeedsNoEncoding),
            (Some(exact), ..) => Ok((text, exact)),
        }
    }

    fn scaled(self, encoding: &ValueEncoding, scale: u8, fits: impl Fn(&i128) -> bool) -> Result<i128, Misfit> {
        let (_, exact) = self.number(encoding)?;
        exact.scaled(scale).filter(fits).ok_or(Misfit::Digits { whole: exact.whole, fraction: exact.fraction })
    }

    fn bigint(self, encoding: &ValueEncoding) -> Result<i64, Misfit> {
        self.scaled(encoding, 0, |value| i64::try_from(*value).is_ok()).map(|value| value as i64)
    }

    /// Adding zero turns -0.0 into 0.0, so that the two are one value to SQL.
    fn double(self, encoding: &ValueEncoding) -> Result<f64, Misfit> {
        match self {
            Self::Double(value) => return Ok(value + 0.0),
            Self::Float(value) if !value.is_finite() => return Ok(value.into()),
            _ => {}
        }
        let value = str::from_utf8(&self.number(encoding)?.0).ok().and_then(|text| text.parse::<f64>().ok());
        value.filter(|value| value.is_finite()).map(|value| value + 0.0).ok_or(Misfit::Is("too large for one"))
    }
}

const PADDING: GeneralPurposeConfig =
    GeneralPurposeConfig::new().with_decode_padding_mode(DecodePaddingMode::Indifferent);
static ALPHABETS: [GeneralPurpose; 2] =
    [GeneralPurpose::new(&STANDARD, PADDING), GeneralPurpose::new(&URL_SAFE, PADDING)];

/// Appends the bytes, or nothing. It takes both alphabets, with or without padding.
pub(crate) fn from_base64(text: &[u8], out: &mut Vec<u8>) -> Option<()> {
    let start = out.len();
    ALPHABETS.iter().find_map(|alphabet| alphabet.decode_vec(text, out).inspect_err(|_| out.truncate(start)).ok())
}

pub(crate) fn uuid_text(bytes: &[u8; 16]) -> String {
    let hex = format!("{:032x}", u128::from_be_bytes(*bytes));
    [&hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..]].join("-")
}
