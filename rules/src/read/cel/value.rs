//! Any value of CEL, and how one is read from a column.

use std::fmt;

use super::column::{Absent, Column, Member};
use super::error::{Translated, Untranslatable};
use super::scalar::{Constant, IfNull, Kind, Scalar};
use crate::sql::{Sql, SqlDialect, sql};

/// In the JSON of an `Any`, as it comes from binary and in Protobuf's own JSON.
const TYPE_URL: &str = r#""(?:type_url|@type)"\s*:\s*"([^"]*)""#;

#[derive(Clone, Debug)]
pub(crate) enum Value {
    Null,
    Constant(Constant),
    Scalar(Scalar),
    /// A literal.
    List(Vec<Value>),
    /// A literal, or a message among the options of a rule.
    Map(Vec<(Constant, Value)>),
    /// A record, a list or a map of a message.
    Stored(Stored, IfNull),
}

/// A column, or a part of one.
#[derive(Clone, Debug)]
pub(crate) struct Stored {
    pub(super) sql: Sql,
    pub column: Column,
    access: Access,
}

/// How a field of a record is written in SQL. The compiler knows the fields that a rule reads by their dotted paths.
#[derive(Clone, Copy, Debug)]
enum Access {
    Column,
    Dot,
    Brackets,
    Function,
}

impl From<Constant> for Value {
    fn from(constant: Constant) -> Self {
        Self::Constant(constant)
    }
}

impl From<Scalar> for Value {
    fn from(scalar: Scalar) -> Self {
        Self::Scalar(scalar)
    }
}

impl From<bool> for Value {
    fn from(value: bool) -> Self {
        Constant::Bool(value).into()
    }
}

impl From<&str> for Value {
    fn from(text: &str) -> Self {
        Constant::String(text.to_owned()).into()
    }
}

/// What is known of it, as a person would write it.
impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Constant(constant) => constant.fmt(f),
            Self::List(items) => f.write_str(&items.iter().map(Self::to_string).collect::<Vec<_>>().join(", ")),
            other => f.write_str(other.type_name()),
        }
    }
}

impl Value {
    pub fn as_bool(&self) -> Option<bool> {
        if let Self::Constant(Constant::Bool(value)) = self { Some(*value) } else { None }
    }

    pub fn as_text(&self) -> Option<&str> {
        if let Self::Constant(Constant::String(text)) = self { Some(text) } else { None }
    }

    pub(super) fn kind(&self) -> Option<Kind> {
        match self {
            Self::Constant(constant) => Some(constant.kind()),
            Self::Scalar(scalar) => Some(scalar.kind),
            _ => None,
        }
    }

    pub(super) fn is_list(&self) -> bool {
        matches!(self, Self::List(_) | Self::Stored(Stored { column: Column::List(_), .. }, _))
    }

    fn type_name(&self) -> &'static str {
        match self {
            Self::Null => "null",
            Self::Constant(constant) => constant.kind().into(),
            Self::Scalar(scalar) => scalar.kind.into(),
            Self::List(_) | Self::Stored(Stored { column: Column::List(_), .. }, _) => "list",
            Self::Map(_) | Self::Stored(Stored { column: Column::Map(..), .. }, _) => "map",
            Self::Stored(..) => "message",
        }
    }

    /// The single value as SQL. `operation` is what wants it, for the error.
    pub(super) fn scalar(&self, operation: &str) -> Translated<Scalar> {
        match self {
            Self::Scalar(scalar) => Ok(scalar.clone()),
            Self::Constant(constant) => Ok(Scalar::of(constant.kind(), constant.sql()?, &[])),
            other => Err(no_operation(operation, [other])),
        }
    }

    pub(super) fn condition(&self) -> Translated<Scalar> {
        match self.kind() {
            Some(Kind::Bool) => self.scalar("bool"),
            _ => Err(Untranslatable::Feature("a condition that is no bool")),
        }
    }

    pub(super) fn sql_bytes(&self) -> usize {
        match self {
            Self::Null => 0,
            Self::Constant(Constant::String(text)) => text.len(),
            Self::Constant(Constant::Bytes(bytes)) => bytes.len(),
            Self::Constant(_) => 1,
            Self::Scalar(Scalar { sql, .. }) | Self::Stored(Stored { sql, .. }, _) => sql.piece().len(),
            Self::List(items) => items.iter().map(|item| item.sql_bytes() + 1).sum(),
            Self::Map(entries) => entries.iter().map(|(_, value)| value.sql_bytes() + 1).sum(),
        }
    }
}

pub(super) fn no_operation<'a>(name: &str, operands: impl IntoIterator<Item = &'a Value>) -> Untranslatable {
    let types: Vec<_> = operands.into_iter().map(Value::type_name).collect();
    let types = if types.is_empty() { "nothing".to_owned() } else { types.join(" and ") };
    Untranslatable::Operation { name: name.to_owned(), types }
}

impl Stored {
    pub fn message(column: &Column) -> Self {
        Self { sql: Sql::default(), column: column.clone(), access: Access::Column }
    }

    pub(super) fn computed(sql: Sql, column: &Column) -> Self {
        Self { sql, column: column.clone(), access: Access::Function }
    }

    pub fn members(&self) -> &[Member] {
        if let Column::Record(members) = &self.column { members } else { &[] }
    }

    pub fn member(&self, member: &Member) -> Self {
        let name = SqlDialect::RuleText.name(&member.name);
        let sql = match self.access {
            Access::Column => name,
            Access::Dot => sql!("{}.{}", self.sql, name),
            Access::Brackets => sql!("{}[{}]", self.sql, Sql::text(&member.name)),
            Access::Function => sql!("get_field({}, {})", self.sql, Sql::text(&member.name)),
        };
        let mut inner = Self { sql, column: member.slot.column.clone(), access: self.access };
        if let Access::Column = self.access {
            // In a contract that is named `order`, `order.id` would be its own field `id`.
            let is_outer_name = |own: &Member| self.members().iter().any(|outer| outer.name == own.name);
            inner.access = if inner.members().iter().any(is_outer_name) { Access::Brackets } else { Access::Dot };
        }
        inner
    }

    pub fn is_not_null(&self) -> Value {
        match self.access {
            Access::Column => true.into(),
            _ => Scalar::of(Kind::Bool, sql!("({} IS NOT NULL)", self.sql), &[]).into(),
        }
    }

    /// The single value that the column stands for, which is NULL if the column is.
    fn converted(&self) -> Option<(Kind, Sql)> {
        let own = &self.sql;
        Some(match &self.column {
            Column::Plain(Kind::Bytes) => (Kind::Bytes, sql!("encode({}, 'hex')", own)),
            // It is the JSON of a text such as `1.5s`.
            Column::Plain(Kind::Duration) => {
                (Kind::Duration, sql!("TRY_CAST(btrim({}, '\"s') AS DECIMAL(24, 9))", own))
            }
            Column::Key(Kind::Bool) => (Kind::Bool, sql!("({} = 'true')", own)),
            Column::Key(Kind::Int) => (Kind::Int, sql!("TRY_CAST({} AS BIGINT)", own)),
            Column::Key(Kind::Uint) => (Kind::Uint, sql!("TRY_CAST({} AS DECIMAL(20, 0))", own)),
            Column::Plain(kind) | Column::Computed(kind) | Column::Key(kind) => (*kind, own.clone()),
            Column::Float => (Kind::Double, sql!("CAST(CAST({} AS FLOAT) AS DOUBLE)", own)),
            Column::Enum(values) => {
                let arm =
                    |(name, number): &(String, i32)| sql!("WHEN {} THEN {}", Sql::text(name), Sql::number(number));
                let arms = Sql::join(" ", values.iter().map(arm));
                (Kind::Int, sql!("CASE {0} {1} ELSE TRY_CAST({0} AS BIGINT) END", own, arms))
            }
            _ => return None,
        })
    }

    pub fn read(&self, absent: &Absent) -> Translated<Value> {
        let if_null = match absent {
            Absent::Zero | Absent::Default(_) | Absent::Impossible => IfNull::Never,
            Absent::Null | Absent::NullOrUnset => IfNull::Null,
            Absent::Error => IfNull::Error,
        };
        let Some((kind, sql)) = self.converted() else {
            return match &self.column {
                Column::Json { .. } => Err(Untranslatable::Unreadable("is read as `json`")),
                Column::Unreadable(reason) => Err(Untranslatable::Unreadable(reason)),
                Column::Any => {
                    let url =
                        sql!("coalesce(array_element(regexp_match({}, {}), 1), '')", self.sql, Sql::text(TYPE_URL));
                    let url = Scalar::of(Kind::String, url, &[]).into();
                    Ok(Value::Map(vec![(Constant::String("type_url".into()), url)]))
                }
                _ => Ok(Value::Stored(self.clone(), if_null)),
            };
        };
        // JSON may hold anything in the place of a duration or of a number that is a key.
        let can_fail = matches!(self.column, Column::Plain(Kind::Duration) | Column::Key(Kind::Int | Kind::Uint));
        let (sql, if_null) = match absent {
            Absent::Default(Some(default)) => (sql!("coalesce({}, {})", sql, default.sql()?), if_null),
            Absent::Zero | Absent::Default(None) => (sql!("coalesce({}, {})", sql, kind.zero().sql()?), if_null),
            Absent::Impossible if can_fail => (sql, IfNull::Error),
            _ => (sql, if_null),
        };
        Ok(Scalar { kind, sql, if_null }.into())
    }
}
