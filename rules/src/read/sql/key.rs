//! The parts of a table's definition that each database adorns in a way of its own.

use std::ops::Range;

use sqlparser::tokenizer::Token;

use super::statement::Statement;

/// The options of a column that say something of its values.
pub(super) const PROMISES: [&str; 8] =
    ["NOT NULL", "PRIMARY", "UNIQUE", "CHECK", "REFERENCES", "CONSTRAINT", "COMMENT", "KEY"];
/// Those that say how it is filled or stored.
pub(super) const STORAGE: [&str; 28] = [
    "DEFAULT",
    "GENERATED",
    "COLLATE",
    "AUTO_INCREMENT",
    "AUTOINCREMENT",
    "IDENTITY",
    "OPTIONS",
    "CHARACTER SET",
    "CHARSET",
    "ENCODE",
    "DISTKEY",
    "SORTKEY",
    "CODEC",
    "TTL",
    "ENABLE",
    "CLUSTERED",
    "NONCLUSTERED",
    "ROWGUIDCOL",
    "SPARSE",
    "FILESTREAM",
    "INVISIBLE",
    "NOT FOR REPLICATION",
    "WITH MASKING",
    "WITH TAG",
    "MASKED WITH",
    "ON CONFLICT",
    "USING INDEX",
    "STORAGE",
];

/// A column's options without those about storage. One that spans lines stays, since it may hide a missing comma.
pub(super) fn promises(statement: &Statement<'_>, options: Range<usize>) -> String {
    let is_start =
        |at: &usize| *at > options.start && (statement.has_any(*at, &PROMISES) || statement.has_any(*at, &STORAGE));
    let ends = statement.outermost(options.clone()).into_iter().filter(is_start).chain([options.end]);
    let mut start = options.start;
    let parts = ends.map(|end| std::mem::replace(&mut start, end)..end);
    // Hive's comments may be in double quotes, which elsewhere hold a name.
    let is_idle = |at: usize| {
        statement.has_any(at, &STORAGE) || statement.is_word(at, "COMMENT") && statement.string(at + 1).is_none()
    };
    let kept = parts.filter(|part| !is_idle(part.start) || statement.text(part.clone()).contains('\n'));
    kept.map(|part| statement.text(part)).collect::<Vec<_>>().join(" ")
}

/// The columns in the first brackets of a key or an index, and the position after them. `None` if one is an expression.
pub(super) fn columns(statement: &Statement<'_>, tokens: Range<usize>) -> Option<(Vec<String>, usize)> {
    let open = tokens.into_iter().find(|at| *statement.token(*at) == Token::LParen)?;
    let end = statement.bracketed(open)?;
    let name = |column: Range<usize>| match [0, 1, 2].map(|offset| statement.token(column.start + offset)) {
        // Values that are the same have the same start, so MySQL's `name(10)` asks at least this much.
        [Token::Word(name), Token::LParen, Token::Number(..)]
        | [Token::Word(name), Token::Word(_) | Token::Comma | Token::RParen, _] => Some(name.value.clone()),
        _ => None,
    };
    Some((statement.elements(open + 1..end - 1).into_iter().map(name).collect::<Option<_>>()?, end))
}
