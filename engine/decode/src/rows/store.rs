//! Which single values are of which type. Nothing is coerced or rounded.

use std::borrow::Cow;

use super::columns::Values;
use super::layout::LayoutNode;
use super::misfit::Misfit;
use super::store_time;
use crate::ValueEncoding;
use crate::value::number::{self, Exact, Short};
use crate::value::scalar::{WireScalar, from_base64, uuid_text};

/// A fast path has left a value for the general one.
pub(crate) struct Declined;

impl<'a> WireScalar<'a> {
    /// Adds it to the values of a column if that takes no thought. It is [`Self::store`] for the commonest cases.
    #[inline(always)]
    pub fn store_fast(self, values: &mut Values) -> Result<(), Declined> {
        match (self, values) {
            (Self::Text(text), Values::String(texts)) => texts.push(text),
            (Self::Boolean(value), Values::Boolean(values)) => values.push(value),
            (Self::Integer(value), Values::Bigint(values)) => values.push(value),
            (Self::Integer(value), Values::Int(values)) => values.push(value.try_into().or(Err(Declined))?),
            (Self::Double(value), Values::Double(values)) => values.push(value + 0.0),
            (Self::Double(value), Values::Decimal { values, scale, bound }) => {
                let scaled = number::scale_double(value, *scale).filter(|value| value.unsigned_abs() < *bound);
                values.push(scaled.ok_or(Declined)?);
            }
            (Self::Decimal(bytes, places), Values::Decimal { values, scale, bound }) => {
                let number = Short::from_bytes(bytes, places).ok_or(Declined)?;
                values.push(number.scaled(*scale, *bound).ok_or(Declined)?);
            }
            (Self::Moment(counted), Values::Timestamp(values)) => values.push(counted.instant().ok_or(Declined)?),
            _ => return Err(Declined),
        }
        Ok(())
    }

    /// Adds it to the values of a column in which it should be written with `encoding`, or leaves them as they are.
    pub fn store(self, node: &LayoutNode, encoding: &ValueEncoding, values: &mut Values) -> Result<(), Misfit> {
        match (values, self) {
            (Values::String(texts), Self::Text(text)) => texts.push(text),
            (Values::String(texts), Self::Uuid(bytes)) => texts.push(uuid_text(bytes).as_bytes()),
            (Values::String(_), Self::Bytes(_)) => return Err(Misfit::Is("bytes")),
            (Values::String(_), Self::Moment(_)) => return Err(Misfit::Is("a date or a time")),
            (Values::Boolean(values), Self::Boolean(value)) => values.push(value),
            (Values::Bytes(spans), Self::Bytes(bytes) | Self::Decimal(bytes, _)) => spans.push(bytes),
            (Values::Bytes(spans), Self::Uuid(bytes)) => spans.push(bytes),
            (Values::Bytes(spans), Self::Text(text)) => {
                from_base64(text, &mut spans.bytes).or(Err(Misfit::Is("a string that is not base64")))?;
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
            (Values::Timestamp(values), _) => values.push(store_time::timestamp(self, node, encoding)?),
            (Values::Date(values), _) => values.push(store_time::date(self, node, encoding)?),
            (Values::Time(values), _) => values.push(store_time::time(self, node, encoding)?),
            _ => return Err(Misfit::Kind),
        }
        Ok(())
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
