//! A name with its schema and database, such as `shop.public.orders`.

use std::fmt;

use super::statement::Tokens;

/// The name of a table or a type. What MySQL calls a database is the `schema`.
#[derive(Clone, Default, PartialEq, Eq)]
pub(super) struct QualifiedName {
    pub database: Option<String>,
    pub schema: Option<String>,
    pub name: String,
}

impl QualifiedName {
    pub fn of(mut parts: Vec<String>) -> Option<Self> {
        let name = parts.pop()?;
        let schema = parts.pop();
        Some(Self { database: parts.pop(), schema, name })
    }

    pub fn read(tokens: &mut Tokens<'_>) -> Option<Self> {
        Self::of(tokens.dotted_name())
    }

    /// Whether the two differ in nothing that both state, letter case aside.
    pub fn may_be(&self, other: &Self) -> bool {
        let agree = |own: &Option<String>, other: &Option<String>| {
            own.as_ref().zip(other.as_ref()).is_none_or(|(own, other)| own.eq_ignore_ascii_case(other))
        };
        self.name.eq_ignore_ascii_case(&other.name)
            && agree(&self.schema, &other.schema)
            && agree(&self.database, &other.database)
    }
}

impl fmt::Display for QualifiedName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for part in self.database.iter().chain(&self.schema) {
            write!(f, "{part}.")?;
        }
        f.write_str(&self.name)
    }
}
