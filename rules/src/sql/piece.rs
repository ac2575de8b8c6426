//! Pieces of SQL, which only our own templates and quoted or parsed text can make.

use std::fmt;
use std::time::Duration;

use sqlparser::ast::{Ident, Value, VisitMut};

use super::visit::{SqlPart, visit};
use super::{quote_name, quote_text};
use crate::View;

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Sql(String);

/// Fills the `{}` of a template, which is ours, with pieces.
macro_rules! sql {
    ($template:literal $(, $piece:expr)* $(,)?) => {
        $crate::sql::Sql::from_template(format!($template $(, $crate::sql::Sql::piece(&$piece))*))
    };
}
pub(crate) use sql;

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
        visit(&mut node, &mut requote);
        Self(node.to_string())
    }

    pub fn name(name: &str) -> Self {
        let is_ours = name.starts_with('_') && name.bytes().all(|byte| byte == b'_' || byte.is_ascii_lowercase());
        Self(if is_ours { name.into() } else { quote_name(name) })
    }

    pub fn text(text: &str) -> Self {
        Self(quote_text(text))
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

impl fmt::Display for Sql {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// The statement that makes it. The query may end in a comment, so the semicolon has a line of its own.
impl fmt::Display for View {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let query = self.sql.trim().trim_end_matches(';');
        let end = if query.contains("--") { "\n;" } else { ";" };
        write!(f, "CREATE MATERIALIZED VIEW {} AS\n{query}{end}", Sql::name(&self.name))
    }
}

/// Quotes a text or a name with our own functions, and marks it so that `sqlparser` prints it as it is.
fn requote(part: SqlPart<'_>) {
    match part {
        SqlPart::Value(value) => {
            if let Value::SingleQuotedString(text) = value {
                *value = Value::Placeholder(quote_text(text));
            }
        }
        SqlPart::Name(name) if name.quote_style.is_some() => *name = Ident::new(quote_name(&name.value)),
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use sqlparser::ast::Expr;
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
