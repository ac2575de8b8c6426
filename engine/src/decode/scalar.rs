//! Which single values are of which type. Nothing is coerced or rounded.

use base64::Engine;
use base64::alphabet::{STANDARD, URL_SAFE};
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};

use super::columns::{Spans, Values};
use super::json;
use super::layout::Node;
use super::misfit::Misfit;
use super::number::Exact;
use super::time::{self, DAY, DAYS};
use crate::{Micros, ValueEncoding};

/// A value that is not null and holds no others, as a wire format has it.
#[derive(Clone, Copy, Debug)]
pub(super) enum Scalar<'a> {
    Boolean(bool),
    /// In JSON's notation.
    Number(&'a [u8]),
    /// Checked to be UTF-8.
    Text(&'a [u8]),
}

impl Scalar<'_> {
    pub fn json_type(self) -> &'static str {
        match self {
            Self::Boolean(_) => "boolean",
            Self::Number(text) => json::type_of(text),
            Self::Text(_) => "string",
        }
    }

    pub fn to_json(self) -> Vec<u8> {
        let mut out = Vec::new();
        self.write_json(&mut out);
        out
    }

    pub fn write_json(self, out: &mut Vec<u8>) {
        match self {
            Self::Boolean(value) => out.extend_from_slice(if value { b"true" } else { b"false" }),
            Self::Number(text) => out.extend_from_slice(text),
            Self::Text(text) => json::quote(text, out),
        }
    }

    /// Adds it to the values of a column, or leaves them as they are.
    pub fn store(self, node: &Node, values: &mut Values) -> Result<(), Misfit> {
        match (values, self) {
            (Values::String(texts), Self::Text(text)) => texts.push(text),
            (Values::Boolean(values), Self::Boolean(value)) => values.push(value),
            (Values::Bytes(spans), Self::Text(text)) => push_base64(text, spans)?,
            (Values::Json(texts), _) => {
                self.write_json(&mut texts.bytes);
                texts.close();
            }
            (Values::Int(values), _) => {
                values.push(i32::try_from(self.bigint(node)?).map_err(|_| Misfit::NeedsType("bigint"))?);
            }
            (Values::Bigint(values), _) => values.push(self.bigint(node)?),
            (Values::Decimal { values, scale, bound }, _) => {
                values.push(self.scaled(node, *scale, |value| value.unsigned_abs() < *bound)?);
            }
            (Values::Double(values), _) => values.push(self.double(node)?),
            (Values::Timestamp(values), _) => values.push(self.timestamp(node)?),
            (Values::Date(values), _) => values.push(self.date(node)?),
            (Values::Time(values), _) => values.push(self.time(node)?),
            _ => return Err(Misfit::Kind),
        }
        Ok(())
    }

    /// The text of a number, if it is written as the column says.
    fn number(&self, node: &Node) -> Result<(&[u8], Exact), Misfit> {
        let (text, quoted) = match *self {
            Self::Number(text) => (text, false),
            Self::Text(text) => (text, true),
            Self::Boolean(_) => return Err(Misfit::Kind),
        };
        match (Exact::parse(text), quoted, node.column.encoding == ValueEncoding::String) {
            (None, _, true) => Err(Misfit::Is("a string that holds no number")),
            (None, _, false) => Err(Misfit::Kind),
            (Some(_), true, false) => Err(Misfit::NeedsEncoding("string")),
            (Some(_), false, true) => Err(Misfit::NeedsNoEncoding),
            (Some(exact), ..) => Ok((text, exact)),
        }
    }

    fn scaled(self, node: &Node, scale: u8, fits: impl Fn(&i128) -> bool) -> Result<i128, Misfit> {
        let (_, exact) = self.number(node)?;
        exact.scaled(scale).filter(fits).ok_or(Misfit::Digits { whole: exact.whole, fraction: exact.fraction })
    }

    fn bigint(self, node: &Node) -> Result<i64, Misfit> {
        self.scaled(node, 0, |value| i64::try_from(*value).is_ok()).map(|value| value as i64)
    }

    /// Adding zero turns -0.0 into 0.0, so that the two are one value to SQL.
    fn double(self, node: &Node) -> Result<f64, Misfit> {
        let value = str::from_utf8(self.number(node)?.0).ok().and_then(|text| text.parse::<f64>().ok());
        value.filter(|value| value.is_finite()).map(|value| value + 0.0).ok_or(Misfit::Is("too large for one"))
    }

    /// A count of the column's unit since 1970 or midnight, in microseconds. `None` if the column has no unit.
    fn counted(self, node: &Node) -> Option<Result<Micros, Misfit>> {
        let (scale, unit) = match node.column.encoding {
            ValueEncoding::EpochDays => (0, DAY),
            ValueEncoding::EpochSeconds => (6, 1),
            ValueEncoding::EpochMillis => (3, 1),
            ValueEncoding::EpochMicros => (0, 1),
            ValueEncoding::EpochNanos => (-3, 1),
            _ => return None,
        };
        let count = match self {
            Self::Number(text) => Exact::parse(text)?,
            Self::Text(text) if time::timestamp(text).is_some() || time::date(text).is_some() => {
                return Some(Err(Misfit::NeedsNoEncoding));
            }
            _ => return Some(Err(Misfit::Kind)),
        };
        if unit == DAY && count.fraction > 0 {
            return Some(Err(Misfit::Is("a number with a fraction")));
        }
        let micros = count.floor(scale).and_then(|count| i64::try_from(count).ok()?.checked_mul(unit));
        let micros = micros.filter(|micros| DAYS.contains(&micros.div_euclid(DAY)));
        Some(micros.ok_or(Misfit::Is("outside the years 0 to 9999; it may fit with a finer `encoding`")))
    }

    /// Text in the column's own format. `None` if the column has none.
    fn formatted(self, node: &Node) -> Option<Result<time::Written, Misfit>> {
        matches!(node.column.encoding, ValueEncoding::Formatted(_)).then(|| match self {
            Self::Text(text) => time::formatted(text, &node.format).ok_or(Misfit::Is("a string that is not")),
            _ => Err(Misfit::Kind),
        })
    }

    fn timestamp(self, node: &Node) -> Result<Micros, Misfit> {
        if let Some(counted) = self.counted(node) {
            return counted;
        }
        let written = self.formatted(node).unwrap_or_else(|| match self {
            Self::Text(text) if time::date(text).is_some() => {
                Err(Misfit::Is("a date alone; it would fit the type date"))
            }
            Self::Text(text) => {
                time::timestamp(text).ok_or(Misfit::Is("a string that is no date and time in ISO 8601"))
            }
            // The size of the number only picks the hint.
            Self::Number(text) => Err(Misfit::NeedsEncoding(match Exact::parse(text).map_or(0, |exact| exact.whole) {
                ..=11 => "epoch_seconds",
                12..=14 => "epoch_millis",
                15..=17 => "epoch_micros",
                _ => "epoch_nanos",
            })),
            Self::Boolean(_) => Err(Misfit::Kind),
        })?;
        written.instant(node.column.timezone).ok_or(Misfit::Is("a time that the clocks of its `timezone` skip"))
    }

    fn date(self, node: &Node) -> Result<i32, Misfit> {
        if let Some(counted) = self.counted(node) {
            let micros = counted?;
            return if micros % DAY == 0 { Ok((micros / DAY) as i32) } else { Err(Misfit::Is("not a whole day")) };
        }
        if let Some(written) = self.formatted(node) {
            return Ok(written?.local.div_euclid(DAY) as i32);
        }
        match self {
            Self::Text(text) => time::date(text).ok_or_else(|| match time::timestamp(text) {
                Some(_) => Misfit::Is("a date and a time; it would fit the wider type timestamp"),
                None => Misfit::Is("a string that is no date of the form YYYY-MM-DD"),
            }),
            Self::Number(_) => Err(Misfit::NeedsEncoding("epoch_days")),
            Self::Boolean(_) => Err(Misfit::Kind),
        }
    }

    fn time(self, node: &Node) -> Result<Micros, Misfit> {
        if let Some(counted) = self.counted(node) {
            return Some(counted?).filter(|micros| (0..DAY).contains(micros)).ok_or(Misfit::Is("not within a day"));
        }
        if let Some(written) = self.formatted(node) {
            return written.map(|written| (written.local - written.offset.unwrap_or(0)).rem_euclid(DAY));
        }
        match self {
            Self::Text(text) => {
                time::time_of_day(text).ok_or(Misfit::Is("a string that is no time of the form HH:MM:SS"))
            }
            Self::Number(_) => Err(Misfit::Is("a number; it may fit with an `encoding` such as epoch_millis")),
            Self::Boolean(_) => Err(Misfit::Kind),
        }
    }
}

/// Takes both alphabets, with or without padding.
fn push_base64(text: &[u8], spans: &mut Spans) -> Result<(), Misfit> {
    const CONFIG: GeneralPurposeConfig =
        GeneralPurposeConfig::new().with_decode_padding_mode(DecodePaddingMode::Indifferent);
    static ALPHABETS: [GeneralPurpose; 2] =
        [GeneralPurpose::new(&STANDARD, CONFIG), GeneralPurpose::new(&URL_SAFE, CONFIG)];
    let start = spans.bytes.len();
    for alphabet in &ALPHABETS {
        if alphabet.decode_vec(text, &mut spans.bytes).is_ok() {
            spans.close();
            return Ok(());
        }
        spans.bytes.truncate(start);
    }
    Err(Misfit::Is("a string that is not base64"))
}
