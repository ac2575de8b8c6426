//! Turns a condition into an expression that compares values as its database does.

use sqlparser::ast::Expr;
use sqlparser::dialect::{self, GenericDialect, MsSqlDialect, MySqlDialect, PostgreSqlDialect};
use sqlparser::parser::{Parser, ParserError, ParserOptions};
use sqlparser::tokenizer::Token;

use super::Dialect;
use super::column_type::ColumnType;
use super::condition::{Condition, Piece};
use super::definition::Table;
use crate::read::table::{Skip, skip};
use crate::sql::quote_name;

/// Dropping a tree recurses as deep as its longest chain of operators.
const MAX_TOKENS: usize = 8_192;

impl Condition {
    /// The condition over the columns of this table.
    pub fn parse(&self, table: &Table, dialect: Dialect) -> Result<Expr, Skip> {
        if self.size() > MAX_TOKENS {
            return skip(format!("its SQL is longer than {MAX_TOKENS} tokens"));
        }
        let has_class = self.0.iter().any(|piece| piece.text.starts_with('\'') && piece.text.contains('['));
        if dialect == Dialect::SqlServer && has_class && self.mentions_keyword("LIKE") {
            return skip("its `LIKE` has a class in brackets, which only SQL Server reads");
        }
        let mut sql = String::new();
        let mut folded_until = 0;
        for (at, piece) in self.0.iter().enumerate() {
            if piece.follows_space {
                sql.push(' ');
            }
            let text = piece.spelled(table, dialect);
            if let Some(length) =
                comparison_with_texts(&self.0[at + 1..]).filter(|_| piece.ignores_case(table, dialect))
            {
                folded_until = at + 1 + length;
                sql += &format!("lower({text})");
            } else if at < folded_until && piece.is_text() {
                sql += &text.to_lowercase();
            } else {
                sql += &text;
            }
        }
        let others: [&dyn dialect::Dialect; 3] = [&PostgreSqlDialect {}, &MySqlDialect {}, &MsSqlDialect {}];
        let parsed = parse(&sql, &GenericDialect)
            .or_else(|error| others.into_iter().find_map(|dialect| parse(&sql, dialect).ok()).ok_or(error));
        parsed.or_else(|error| {
            let error = error.to_string();
            let cause = error.trim_start_matches("sql parser error: ").split(" at Line: ").next().unwrap_or_default();
            skip(format!("its SQL is in a dialect that stipule does not read ({cause})"))
        })
    }

    fn mentions_keyword(&self, keyword: &str) -> bool {
        self.0.iter().any(|piece| piece.text.eq_ignore_ascii_case(keyword))
    }
}

/// How many of the first pieces compare what came before them with fixed texts, as `NOT IN ('a', 'b')` does.
fn comparison_with_texts(pieces: &[Piece]) -> Option<usize> {
    let is = |at: usize, words: &[&str]| {
        pieces.get(at).is_some_and(|it| words.iter().any(|word| it.text.eq_ignore_ascii_case(word)))
    };
    let operator = usize::from(is(0, &["NOT"]));
    let is_list = is(operator, &["IN"]) && is(operator + 1, &["("]);
    if !is_list && !is(operator, &["=", "<>", "!=", "LIKE"]) {
        return None;
    }
    let start = operator + 1 + usize::from(is_list);
    let is_operand = |piece: &&Piece| piece.text.is_empty() || piece.is_text() || is_list && piece.text == ",";
    let end = start + pieces[start..].iter().take_while(is_operand).count();
    let is_whole =
        if is_list { is(end, &[")"]) } else { end == pieces.len() || is(end, &[")", "AND", "OR", "THEN", "ESCAPE"]) };
    (end > start && is_whole).then_some(end)
}

impl Piece {
    fn is_text(&self) -> bool {
        self.text.starts_with('\'')
    }

    fn ignores_case(&self, table: &Table, dialect: Dialect) -> bool {
        let column = self.name.as_ref().and_then(|name| table.column(name));
        column.is_some_and(|column| table.ignores_case(column, dialect))
    }

    fn spelled(&self, table: &Table, dialect: Dialect) -> String {
        let Some((name, column)) = self.name.as_ref().and_then(|name| Some((name, table.column(name)?))) else {
            return self.text.clone();
        };
        // In stipule's SQL, only a name without quotes is matched in any letter case.
        let is_quoted = self.text.starts_with(['"', '`']);
        let text = if is_quoted && *name != column.name { quote_name(&column.name) } else { self.text.clone() };
        // PostgreSQL pads a `char(n)` with spaces, and ignores them when it compares.
        let is_padded = dialect == Dialect::PostgreSql && column.kind.as_ref().is_some_and(ColumnType::is_padded);
        if is_padded { format!("rtrim({text})") } else { text }
    }
}

fn parse(sql: &str, dialect: &dyn dialect::Dialect) -> Result<Expr, ParserError> {
    // Quotes that stay escaped are written back exactly.
    let mut parser = Parser::new(dialect).with_options(ParserOptions::new().with_unescape(false)).try_with_sql(sql)?;
    let parsed = parser.parse_expr()?;
    parser.expect_token(&Token::EOF)?;
    Ok(parsed)
}
