//! Names inside text, as in `'monitor."My View"'::regclass`.

use sqlparser::keywords::{Keyword, RESERVED_FOR_COLUMN_ALIAS, RESERVED_FOR_TABLE_ALIAS};
use sqlparser::tokenizer::Token;

use crate::error::{Error, Result};

/// PostgreSQL's reserved words.
pub const RESERVED: &str = "all analyse analyze and any array as asc asymmetric authorization binary both case cast check \
    collate collation column concurrently constraint create cross current_catalog current_date current_role \
    current_schema current_time current_timestamp current_user default deferrable desc distinct do else end except false \
    fetch for foreign freeze from full grant group having ilike in initially inner intersect into is isnull join lateral \
    leading left like limit localtime localtimestamp natural not notnull null offset on only or order outer overlaps \
    placing primary references returning right select session_user similar some symmetric table tablesample then to \
    trailing true union unique user using variadic verbose when where window with";

/// With quotes if PostgreSQL or stipule's own SQL needs them, since clients put the name in their next query.
pub fn quoted(name: &str) -> String {
    let is_special = |keyword: Keyword| {
        keyword == Keyword::INTERVAL
            || RESERVED_FOR_COLUMN_ALIAS.contains(&keyword)
            || RESERVED_FOR_TABLE_ALIAS.contains(&keyword)
    };
    let is_plain = name.starts_with(|c: char| !c.is_ascii_digit())
        && name.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '_')
        && !RESERVED.split(' ').any(|word| word == name)
        && !matches!(Token::make_keyword(name), Token::Word(word) if is_special(word.keyword));
    if is_plain { name.into() } else { format!("\"{}\"", name.replace('"', "\"\"")) }
}

/// The parts of a dotted name, each in lower case unless it is quoted.
pub fn parts(name: &str) -> Result<Vec<String>> {
    let mut parts = Vec::new();
    let mut part = String::new();
    let mut is_quoted = false;
    let mut rest = name.chars().peekable();
    while let Some(c) = rest.next() {
        match c {
            '"' if is_quoted && rest.next_if_eq(&'"').is_some() => part.push('"'),
            '"' => is_quoted = !is_quoted,
            _ if is_quoted => part.push(c),
            '.' => parts.push(std::mem::take(&mut part)),
            _ if c.is_whitespace() => {}
            _ => part.push(c.to_ascii_lowercase()),
        }
    }
    parts.push(part);
    if is_quoted || parts.iter().any(String::is_empty) {
        return Err(Error::invalid(format!("`{name}` is not a valid name")));
    }
    Ok(parts)
}
