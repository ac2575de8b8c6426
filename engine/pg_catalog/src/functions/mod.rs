//! Functions and operators, by name. An operator's name is its symbol.

mod aggregates;
mod arrays;
mod operators;
mod sets;
mod system;
mod text;

use std::rc::Rc;
use std::sync::LazyLock;

use foldhash::HashMap;
use regex::Regex;

use crate::catalog::Catalog;
use crate::error::{Error, Result};
use crate::types::Type;
use crate::value::Value;
pub use aggregates::Aggregate;
pub use sets::SetFunction;
pub use system::FUNCTIONS as SYSTEM_FUNCTIONS;

type Body = fn(&Call<'_>) -> Result<Value>;

pub struct Function {
    /// Its names, with spaces between them.
    pub names: &'static str,
    pub parameters: Parameters,
    pub returns: Returns,
    /// It gives NULL if an argument is NULL.
    pub is_strict: bool,
    pub body: Body,
}

/// What becomes of the arguments before a call.
#[derive(Clone, Copy)]
pub enum Parameters {
    /// An argument whose type is unknown gets the one that is listed for its place.
    Listed(&'static [Type]),
    /// All are cast to their common type.
    Alike,
    /// All are cast to text.
    Texts,
    /// An array and an item of it.
    ArrayAndItem,
}

#[derive(Clone, Copy)]
pub enum Returns {
    Fixed(Type),
    /// The type of the first argument.
    First,
}

impl Function {
    const fn new(names: &'static str, parameters: &'static [Type], returns: Type, body: Body) -> Self {
        Self {
            names,
            parameters: Parameters::Listed(parameters),
            returns: Returns::Fixed(returns),
            is_strict: true,
            body,
        }
    }

    /// Its arguments and its result have one type.
    const fn alike(names: &'static str, body: Body) -> Self {
        Self { names, parameters: Parameters::Alike, returns: Returns::First, is_strict: true, body }
    }

    const fn taking(self, parameters: Parameters) -> Self {
        Self { parameters, ..self }
    }

    const fn with_nulls(self) -> Self {
        Self { is_strict: false, ..self }
    }

    pub fn named(name: &str) -> Option<&'static Self> {
        static BY_NAME: LazyLock<HashMap<&str, &Function>> = LazyLock::new(|| {
            let all =
                [operators::FUNCTIONS, text::FUNCTIONS, arrays::FUNCTIONS, system::FUNCTIONS].into_iter().flatten();
            all.flat_map(|function| function.names.split_whitespace().map(move |name| (name, function))).collect()
        });
        BY_NAME.get(name).copied()
    }

    pub fn call(&self, catalog: &Catalog<'_>, values: &[Value]) -> Result<Value> {
        if self.is_strict && values.iter().any(Value::is_null) {
            return Ok(Value::Null);
        }
        (self.body)(&Call { names: self.names, catalog, values })
    }
}

/// The arguments of one call, by their places from 0.
pub struct Call<'a> {
    names: &'static str,
    catalog: &'a Catalog<'a>,
    values: &'a [Value],
}

impl<'a> Call<'a> {
    fn get<T>(&self, place: usize, what: &str, read: impl Fn(&'a Value) -> Option<T>) -> Result<T> {
        self.values.get(place).and_then(read).ok_or_else(|| {
            let name = self.names.split(' ').next().unwrap_or_default();
            Error::invalid(format!("argument {} of `{name}` must be {what}", place + 1))
        })
    }

    fn has(&self, place: usize) -> bool {
        place < self.values.len()
    }

    fn value(&self, place: usize) -> Result<&'a Value> {
        self.get(place, "given", Some)
    }

    fn boolean(&self, place: usize) -> Result<bool> {
        self.get(place, "a boolean", Value::as_boolean)
    }

    fn integer(&self, place: usize) -> Result<i64> {
        self.get(place, "an integer", Value::as_integer)
    }

    fn real(&self, place: usize) -> Result<f64> {
        self.get(place, "a number", Value::as_real)
    }

    fn text(&self, place: usize) -> Result<&'a str> {
        self.get(place, "text", Value::as_text)
    }

    fn text_or(&self, place: usize, default: &'a str) -> Result<&'a str> {
        if self.has(place) { self.text(place) } else { Ok(default) }
    }

    fn array(&self, place: usize) -> Result<&'a [Value]> {
        self.get(place, "an array", Value::as_array)
    }

    /// Of PostgreSQL's flags, only `i` changes what matches.
    fn regex(&self, place: usize, flags: &str) -> Result<Rc<Regex>> {
        match flags.contains('i') {
            true => self.catalog.regex(&format!("(?i){}", self.text(place)?)),
            false => self.catalog.regex(self.text(place)?),
        }
    }
}

/// What the groups of a pattern matched, or what all of it matched if it has none.
fn groups(found: &regex::Captures<'_>) -> Value {
    found.iter().skip(usize::from(found.len() > 1)).map(|group| group.map(|group| group.as_str())).collect()
}
