//! What the values that Kafka Connect and Debezium write stand for: decimals in base64, times as counts, JSON as text.

mod forms;
mod modes;
mod times;
pub mod unavailable;

use std::rc::Rc;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use crate::value::moment::{Meaning, Moment};
use crate::value::number::{self, Exact};
use crate::value::scalar::{WireScalar, from_base64};
use crate::{Column, ColumnType, DatabaseType};
use forms::Form;
pub(crate) use forms::{Forms, make_plain};
use modes::DecimalMode;
pub(crate) use modes::Modes;

#[derive(Default)]
pub(crate) struct Connect {
    /// None unless the message being read is from Kafka Connect.
    pub forms: Option<Rc<Forms>>,
    pub modes: Modes,
}

pub(crate) enum Reading<'a> {
    Value(WireScalar<'a>),
    /// It is valid, and the column has no value for it: a decimal that is not a number, or is infinite.
    Null,
    /// It may be digits or base64, and nothing shows which.
    Unsettled,
}

impl Connect {
    /// `room` holds what the reading borrows.
    pub fn read<'a>(
        &mut self,
        node: usize,
        column: &Column,
        value: WireScalar<'a>,
        room: &'a mut Vec<u8>,
    ) -> Reading<'a> {
        let Some(forms) = &self.forms else { return Reading::Value(value) };
        let form = forms.0[node];
        if let ColumnType::Double | ColumnType::Decimal { .. } = column.kind
            && let Some(special) = value.not_finite()
        {
            let is_double = matches!(column.kind, ColumnType::Double);
            return if is_double { Reading::Value(WireScalar::Double(special)) } else { Reading::Null };
        }
        Reading::Value(match (form, value) {
            (Form::Base64(scale), WireScalar::Text(text)) if is_base64(text, room) => WireScalar::Decimal(room, scale),
            (Form::Base64OrDigits(scale), WireScalar::Text(text)) => return self.decimal(column, scale, text, room),
            (Form::Digits, WireScalar::Text(text)) if Exact::parse(text).is_some() => WireScalar::Number(text),
            (_, WireScalar::Text(text)) if let Some(meaning) = meaning_of(column) => {
                times::of_text(text, meaning, matches!(column.database_type, Some(DatabaseType::Clock { .. })))
            }
            (_, WireScalar::Moment(moment)) if let Some(meaning) = meaning_of(column) => {
                WireScalar::Moment(times::infinite(moment.count, meaning).unwrap_or_else(|| times::nearest(moment)))
            }
            (Form::Typed, _) => value,
            _ if let Some(count) = value.integer() => self.count(node, column, form, count, room).unwrap_or(value),
            _ => value,
        })
    }

    /// Whether a text is JSON that is to be read as the value of the column.
    pub fn is_document(&self, node: usize, column: &Column, text: &[u8]) -> bool {
        let Some(forms) = &self.forms else { return false };
        let is_document = match column.kind {
            _ if forms.0[node] == Form::Typed => false,
            ColumnType::Struct(..) | ColumnType::List(_) | ColumnType::Map(_) => true,
            ColumnType::Json => forms.0[node] == Form::Document || matches!(text, [b'{' | b'[', ..]),
            _ => false,
        };
        is_document && !unavailable::is_marker(WireScalar::Text(text))
    }

    fn decimal<'a>(&mut self, column: &Column, scale: i32, text: &'a [u8], room: &'a mut Vec<u8>) -> Reading<'a> {
        let fits = |number: Option<Exact>| match (&column.kind, number) {
            (ColumnType::Decimal { precision, scale }, Some(number)) => {
                number.whole <= u64::from(precision - scale) && number.fraction <= u64::from(*scale)
            }
            (_, number) => number.is_some(),
        };
        let mode = match (is_base64(text, room), Exact::parse(text)) {
            (true, None) if self.modes.saw_base64(text) => Some(DecimalMode::Base64),
            (_, None) => return Reading::Value(WireScalar::Text(text)),
            (false, Some(_)) => {
                self.modes.saw_digits();
                Some(DecimalMode::Digits)
            }
            (true, digits) => {
                let decoded = Exact::parse(number::decimal_text(room, scale).as_bytes());
                self.modes.settle_decimal(text).or(match (fits(decoded), fits(digits)) {
                    (true, true) => None,
                    (true, false) => Some(DecimalMode::Base64),
                    (false, _) => Some(DecimalMode::Digits),
                })
            }
        };
        match mode {
            Some(DecimalMode::Base64) => Reading::Value(WireScalar::Decimal(room, scale)),
            Some(DecimalMode::Digits) => Reading::Value(WireScalar::Number(text)),
            None => Reading::Unsettled,
        }
    }

    /// What an integer stands for, unless that is itself.
    fn count<'a>(
        &mut self,
        node: usize,
        column: &Column,
        form: Form,
        count: i64,
        room: &'a mut Vec<u8>,
    ) -> Option<WireScalar<'a>> {
        if let Some(end) = meaning_of(column).and_then(|meaning| times::infinite(count, meaning)) {
            return Some(WireScalar::Moment(end));
        }
        let (unit, meaning) = match (form, &column.kind, column.database_type) {
            (Form::Count(unit, meaning), ..) => (unit, meaning),
            (Form::CountOfSomeUnit(meaning), _, database_type) => {
                let digits = if let Some(DatabaseType::Clock { digits }) = database_type { Some(digits) } else { None };
                (self.modes.settle_count(node, count, meaning, digits)?, meaning)
            }
            (_, ColumnType::Boolean, database_type) => {
                let is_flag = matches!(count, 0 | 1) || database_type == Some(DatabaseType::Flag);
                return is_flag.then_some(WireScalar::Boolean(count != 0));
            }
            // `bigint.unsigned.handling.mode=long` lets the upper half overflow.
            (.., Some(DatabaseType::UnsignedBigint)) => return Some(WireScalar::Unsigned(count.cast_unsigned())),
            (_, ColumnType::String, Some(DatabaseType::Interval)) => {
                times::write_interval(count, room);
                return Some(WireScalar::Text(room));
            }
            _ => return None,
        };
        let moment = Moment { count, unit, meaning };
        Some(WireScalar::Moment(if meaning_of(column).is_some() { times::nearest(moment) } else { moment }))
    }
}

fn meaning_of(column: &Column) -> Option<Meaning> {
    match column.kind {
        ColumnType::Timestamp => Some(Meaning::Instant),
        ColumnType::Date => Some(Meaning::Date),
        ColumnType::Time => Some(Meaning::Time),
        _ => None,
    }
}

/// Connect pads, and uses the standard alphabet. The bytes go to `room`.
fn is_base64(text: &[u8], room: &mut Vec<u8>) -> bool {
    !text.is_empty() && BASE64_STANDARD.decode_vec(text, room).is_ok()
}

/// The bytes and the scale of a `VariableScaleDecimal`, which is an object of both.
pub(crate) fn variable_decimal(object: &[u8]) -> Option<(Vec<u8>, i32)> {
    #[derive(serde::Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Written<'a> {
        scale: i32,
        #[serde(borrow)]
        value: std::borrow::Cow<'a, str>,
    }
    let Written { scale, value } = serde_json::from_slice(object).ok()?;
    let mut bytes = Vec::new();
    from_base64(value.as_bytes(), &mut bytes).ok().map(|()| (bytes, scale))
}
