//! How the columns of a contract stand for the values that CEL sees.

use std::rc::Rc;

use super::scalar::{Constant, Kind};
use crate::Place;

#[derive(Clone, Debug)]
pub(crate) enum Column {
    /// A column of the usual type for this kind.
    Plain(Kind),
    /// The result of a translation, which needs no conversion.
    Computed(Kind),
    /// A double that holds the shortest digits of a 32-bit number.
    Float,
    /// The name of a Protobuf enum's value, or its digits. CEL sees the number.
    Enum(Rc<[(String, i32)]>),
    /// A map's key as text.
    Key(Kind),
    /// The JSON of a `google.protobuf.Any`.
    Any,
    Record(Rc<Vec<Member>>),
    List(Rc<Slot>),
    /// With the kind of its keys.
    Map(Kind, Rc<Slot>),
    /// It is read as `json`, though it may have fields.
    Json {
        has_inline_rules: bool,
    },
    /// Its value is not what the rule was written for. The text goes on from "a field that".
    Unreadable(&'static str),
}

/// What CEL sees where the column is NULL.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Absent {
    /// Zero or empty, and such a value counts as not set.
    Zero,
    /// This value, or else zero or empty.
    Default(Option<Constant>),
    /// `null`, and it counts as not set.
    Null,
    /// `null`, which the message may hold as a value.
    NullOrUnset,
    Error,
    /// The SQL around it has ruled that out.
    Impossible,
}

/// A whole message, a field, or an item.
#[derive(Clone, Debug)]
pub(crate) struct Slot {
    pub column: Column,
    pub absent: Absent,
    /// As Confluent's `typeName` has it, such as `STRING`.
    pub type_name: &'static str,
    pub rules: Vec<InlineRule>,
}

#[derive(Clone, Debug)]
pub(crate) struct Member {
    pub name: String,
    /// As Confluent's `fullName` has it.
    pub full_name: String,
    pub tags: Vec<String>,
    pub slot: Slot,
    pub place: Place,
}

/// One of Confluent's rules that stand in a schema.
#[derive(Clone, Debug)]
pub(crate) struct InlineRule {
    pub name: String,
    pub doc: String,
    pub expr: String,
}

impl Slot {
    /// An item of a list, or a value or key of a map.
    pub fn item(column: Column) -> Self {
        Self { column, absent: Absent::Error, type_name: "", rules: Vec::new() }
    }

    /// Itself, or what its lists and maps hold.
    pub fn innermost(&self) -> &Self {
        match &self.column {
            Column::List(item) | Column::Map(_, item) => item.innermost(),
            _ => self,
        }
    }

    pub fn innermost_mut(&mut self) -> &mut Self {
        match self {
            Self { column: Column::List(item) | Column::Map(_, item), .. } => Rc::make_mut(item).innermost_mut(),
            other => other,
        }
    }
}
