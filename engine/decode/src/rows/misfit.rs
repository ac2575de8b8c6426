//! Why a value is not of its column's type, and what would have made it fit. Nothing here quotes the value.

use std::fmt::{self, Display};

use super::layout::LayoutNode;
use super::value_path::ValuePath;
use crate::{ColumnType, ValueEncoding};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Misfit {
    /// It is another kind of value.
    Kind,
    /// It would fit with the encoding of this name.
    NeedsEncoding(&'static str),
    /// It would fit with no encoding.
    NeedsNoEncoding,
    /// A number that only fits the type of this name.
    NeedsType(&'static str),
    /// A number with this many digits before and after the point.
    Digits { whole: u64, fraction: u64 },
    /// What it is, in words that follow "is".
    Is(&'static str),
}

pub(crate) struct Explanation<'a> {
    pub node: &'a LayoutNode,
    pub place: ValuePath<'a>,
    pub observed_type: &'static str,
    pub misfit: Misfit,
}

impl Display for Explanation<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.place.fmt(f)?;
        f.write_str(" must be ")?;
        self.write_expected(f)?;
        f.write_str(", but is ")?;
        if let Misfit::Is(what) = self.misfit {
            return f.write_str(what);
        }
        f.write_str(match self.observed_type {
            "null" => "",
            "integer" | "object" | "array" => "an ",
            _ => "a ",
        })?;
        f.write_str(self.observed_type)?;
        match self.misfit {
            Misfit::Kind | Misfit::Is(_) => Ok(()),
            Misfit::NeedsEncoding(name) => write!(f, "; it would fit with `encoding: {name}`"),
            Misfit::NeedsNoEncoding => f.write_str("; it would fit with no `encoding`"),
            Misfit::NeedsType(name) => write!(f, " that does not fit; it would fit the wider type {name}"),
            Misfit::Digits { whole, fraction } => self.write_wider(f, whole, fraction),
        }
    }
}

impl Explanation<'_> {
    fn write_expected(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.node.column.kind {
            ColumnType::Decimal { precision, scale } => write!(f, "a decimal({precision},{scale})"),
            ColumnType::String => f.write_str("a string"),
            ColumnType::Boolean => f.write_str("a boolean"),
            ColumnType::Int => f.write_str("an int"),
            ColumnType::Bigint => f.write_str("a bigint"),
            ColumnType::Double => f.write_str("a double"),
            ColumnType::Timestamp => f.write_str("a timestamp"),
            ColumnType::Date => f.write_str("a date"),
            ColumnType::Time => f.write_str("a time"),
            ColumnType::Bytes => f.write_str("bytes"),
            ColumnType::Struct(..) => f.write_str("an object"),
            ColumnType::List(_) => f.write_str("an array"),
            ColumnType::Map(_) => f.write_str("a map"),
            ColumnType::Json => f.write_str("a value"),
        }?;
        match &self.node.column.encoding {
            ValueEncoding::Plain => Ok(()),
            ValueEncoding::String => f.write_str(" inside a string"),
            ValueEncoding::EpochDays => f.write_str(" as a number of days"),
            ValueEncoding::EpochSeconds => f.write_str(" as a number of seconds"),
            ValueEncoding::EpochMillis => f.write_str(" as a number of milliseconds"),
            ValueEncoding::EpochMicros => f.write_str(" as a number of microseconds"),
            ValueEncoding::EpochNanos => f.write_str(" as a number of nanoseconds"),
            ValueEncoding::Formatted(format) => write!(f, " in the format `{format}`"),
            ValueEncoding::DateOrTimestamp => f.write_str(" or a date"),
        }
    }

    /// Names a type that holds this value and all that the declared one does.
    fn write_wider(&self, f: &mut fmt::Formatter<'_>, whole: u64, fraction: u64) -> fmt::Result {
        let (held_whole, held_fraction) = match self.node.column.kind {
            ColumnType::Decimal { precision, scale } => (u64::from(precision - scale), u64::from(scale)),
            ColumnType::Int => (10, 0),
            _ => (19, 0),
        };
        f.write_str(match (fraction > held_fraction, held_fraction) {
            (true, 0) => " with a fraction",
            (true, _) => " with too many decimal places",
            (false, _) => " that is too large",
        })?;
        let scale = fraction.max(held_fraction);
        match whole.max(held_whole) + scale {
            _ if whole > 308 => Ok(()),
            // The digits of a sensitive number are not counted out.
            _ if self.node.masked => f.write_str("; it would fit a wider type"),
            precision @ ..=38 => write!(f, "; it would fit the wider type decimal({precision},{scale})"),
            _ => f.write_str("; it would fit the wider type double"),
        }
    }
}
