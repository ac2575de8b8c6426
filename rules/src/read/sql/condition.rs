//! The condition of a `CHECK` or of a partial index.

use sqlparser::tokenizer::Token;

use super::Dialect;
use super::statement::Tokens;
use crate::sql::{quote_name, quote_text};

/// It is kept as tokens, since a later statement may rename a column in it.
#[derive(Clone)]
pub(super) struct Condition(pub Vec<Piece>);

#[derive(Clone)]
pub(super) struct Piece {
    pub follows_space: bool,
    pub text: String,
    /// Set for a word that may name a column.
    pub name: Option<String>,
}

impl Condition {
    pub fn read(mut tokens: Tokens<'_>) -> Self {
        let mut pieces = Vec::new();
        while !tokens.is_empty() {
            let mut token = tokens.take_token();
            let follows_space = !token.gap().is_empty();
            let is_type = *token.previous() == Token::DoubleColon;
            let text = match (token.peek(), tokens.peek()) {
                // MySQL writes a string with its character set, as in `_utf8mb4'a'`.
                (Token::Word(word), Token::SingleQuotedString(_)) if word.value.starts_with('_') => String::new(),
                (Token::SingleQuotedString(text) | Token::NationalStringLiteral(text), _)
                    if tokens.dialect().escapes_with_backslash() =>
                {
                    quote_text(&unescaped(text, tokens.dialect()))
                }
                (Token::NationalStringLiteral(text), _) => quote_text(text),
                _ if is_type && token.is("bpchar") => "text".into(),
                _ => token.text().into(),
            };
            let may_be_column = !is_type && !matches!(tokens.peek(), Token::LParen | Token::SingleQuotedString(_));
            pieces.push(Piece { follows_space, text, name: token.name().filter(|_| may_be_column) });
        }
        Self(pieces)
    }

    pub fn size(&self) -> usize {
        self.0.len()
    }

    /// The words that may name a column.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.0.iter().filter_map(|piece| piece.name.as_deref())
    }

    pub fn mentions(&self, column: &str) -> bool {
        self.names().any(|name| name.eq_ignore_ascii_case(column))
    }

    pub fn rename(&mut self, old: &str, new: &str) {
        for piece in &mut self.0 {
            if piece.name.as_ref().is_some_and(|name| name.eq_ignore_ascii_case(old)) {
                piece.text = quote_name(new);
                piece.name = Some(new.into());
            }
        }
    }
}

/// The text that a string stands for, in a dialect that escapes with a backslash.
fn unescaped(written: &str, dialect: Dialect) -> String {
    let mut text = String::new();
    let mut letters = written.chars();
    while let Some(letter) = letters.next() {
        if letter != '\\' {
            text.push(letter);
            continue;
        }
        match letters.next() {
            None | Some('\\') => text.push('\\'),
            Some('0') => text.push('\0'),
            Some('b') => text.push('\u{8}'),
            Some('n') => text.push('\n'),
            Some('r') => text.push('\r'),
            Some('t') => text.push('\t'),
            Some('Z') if dialect == Dialect::MySql => text.push('\u{1a}'),
            // `LIKE` reads these two. ClickHouse keeps each backslash that it does not know.
            Some(other) if matches!(other, '%' | '_') || dialect == Dialect::ClickHouse => text.extend(['\\', other]),
            Some(other) => text.push(other),
        }
    }
    text
}
