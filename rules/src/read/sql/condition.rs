//! The condition of a `CHECK` or of a partial index.

use sqlparser::tokenizer::Token;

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

    pub fn mentions(&self, column: &str) -> bool {
        self.0.iter().filter_map(|piece| piece.name.as_ref()).any(|name| name.eq_ignore_ascii_case(column))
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
