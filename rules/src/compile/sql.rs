//! Pieces of SQL. Whatever a user wrote becomes one only by way of a `sqlparser` node, so it cannot be more than that
//! node.

use std::fmt;
use std::time::Duration;

use sqlparser::ast::{Expr, Ident, Value, VisitMut};

use super::walk::{Part, walk};

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Sql(String);

/// Fills the `{}` of a template, which is ours, with pieces.
macro_rules! sql {
    ($template:literal $(, $piece:expr)* $(,)?) => {
        $crate::compile::sql::Sql::from_template(format!($template $(, $crate::compile::sql::Sql::piece(&$piece))*))
    };
}
pub(super) use sql;

impl Sql {
    pub fn from_template(text: String) -> Self {
        Self(text)
    }

    pub fn piece(&self) -> &str {
        &self.0
    }

    /// A node of a parsed tree, or a whole one.
    pub fn of(node: &(impl VisitMut + Clone + fmt::Display)) -> Self {
        let mut node = node.clone();
        walk(&mut node, &mut requote);
        Self(node.to_string())
    }

    pub fn name(name: &str) -> Self {
        let is_ours = name.starts_with('_') && name.bytes().all(|byte| byte == b'_' || byte.is_ascii_lowercase());
        Self::of(&Expr::Identifier(if is_ours { Ident::new(name) } else { Ident::with_quote('"', name) }))
    }

    pub fn text(text: &str) -> Self {
        Self::of(&Expr::value(Value::SingleQuotedString(text.into())))
    }

    pub fn optional_text(text: Option<&str>) -> Self {
        text.map_or_else(|| sql!("CAST(NULL AS TEXT)"), Self::text)
    }

    /// Text that is no number is left for a cast to refuse.
    pub fn number(number: impl ToString) -> Self {
        let number = number.to_string();
        match number.parse::<serde_json::Number>() {
            Ok(_) => Self(number),
            Err(_) => sql!("CAST({} AS DOUBLE)", Self::text(&number)),
        }
    }

    pub fn interval(length: Duration) -> Self {
        let units = [
            (86_400_000_000, "day"),
            (3_600_000_000, "hour"),
            (60_000_000, "minute"),
            (1_000_000, "second"),
            (1_000, "millisecond"),
        ];
        let micros = length.as_micros();
        let (size, unit) =
            units.into_iter().find(|(size, _)| micros.is_multiple_of(*size)).unwrap_or((1, "microsecond"));
        Self(format!("INTERVAL '{} {unit}{}'", micros / size, if micros == size { "" } else { "s" }))
    }

    pub fn join(separator: &'static str, pieces: impl IntoIterator<Item = Self>) -> Self {
        Self(pieces.into_iter().map(|piece| piece.0).collect::<Vec<_>>().join(separator))
    }

    pub fn texts<T: AsRef<str>>(texts: impl IntoIterator<Item = T>) -> Self {
        Self::join(", ", texts.into_iter().map(|text| Self::text(text.as_ref())))
    }

    /// A long chain is cut into groups, since a planner recurses on it.
    pub fn union_all(mut selects: Vec<Self>) -> Self {
        const CHAIN: usize = 32;
        while selects.len() > CHAIN {
            selects =
                selects.chunks(CHAIN).map(|group| sql!("({})", Self::join("\nUNION ALL\n", group.to_vec()))).collect();
        }
        Self::join("\nUNION ALL\n", selects)
    }

    /// A WHERE clause on a line of its own, or nothing if there are no conditions.
    pub fn filter(conditions: impl IntoIterator<Item = Self>) -> Self {
        let conditions = Self::join("\n  AND ", conditions);
        if conditions.0.is_empty() { conditions } else { sql!("\nWHERE {}", conditions) }
    }

    /// In brackets, on lines of its own. It is not indented, since a line break may lie within a text.
    pub fn subquery(&self) -> Self {
        sql!("(\n{}\n)", self)
    }

    pub fn into_text(self) -> String {
        self.0
    }
}

/// `sqlparser` prints a quote unescaped if it follows a backslash or another quote, taking it to be escaped already.
/// Such texts and names are escaped here in full, and marked so that it prints them as they are.
fn requote(part: Part<'_>) {
    match part {
        Part::Value(value) => {
            if let Value::SingleQuotedString(text) = value {
                *value = Value::Placeholder(format!("'{}'", text.replace('\'', "''")));
            }
        }
        Part::Name(name) if name.quote_style.is_some() => {
            *name = Ident::new(format!("\"{}\"", name.value.replace('"', "\"\"")))
        }
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use sqlparser::dialect::GenericDialect;
    use sqlparser::parser::Parser;

    use super::*;

    #[test]
    fn any_text_reads_back_as_itself() {
        let read = |sql: Sql| Parser::new(&GenericDialect).try_with_sql(sql.piece()).unwrap().parse_expr().unwrap();
        for text in ["it's", "two '' quotes", r"back\'slash", r#"say "hi""#, r#"\" OR "" --"#, "line\nbreak", r"end\"] {
            assert_eq!(read(Sql::text(text)), Expr::value(Value::SingleQuotedString(text.into())));
            assert_eq!(read(Sql::name(text)), Expr::Identifier(Ident::with_quote('"', text)));
        }
    }
}
