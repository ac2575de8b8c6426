//! The tokens of what a client sends, each with its place in the text.

use sqlparser::dialect::GenericDialect;
use sqlparser::tokenizer::{Location, Token, Tokenizer};

/// A token that is no white space, and its place in the text in bytes.
pub struct Word {
    pub token: Token,
    /// In lower case, unless it is quoted.
    pub text: String,
    pub place: std::ops::Range<usize>,
}

impl Word {
    /// Without its quotes.
    pub fn value(&self) -> &str {
        match &self.token {
            Token::SingleQuotedString(value) => value,
            Token::Word(word) if word.quote_style.is_some() => &word.value,
            _ => &self.text,
        }
    }

    /// How many brackets it opens, or closes.
    pub fn depth(&self) -> isize {
        isize::from(matches!(self.token, Token::LParen | Token::LBracket))
            - isize::from(matches!(self.token, Token::RParen | Token::RBracket))
    }
}

pub fn words(sql: &str) -> Option<Vec<Word>> {
    let mut rest = sql.chars();
    let mut at = Location::new(1, 1);
    let mut offset = |wanted: Location| {
        while at < wanted
            && let Some(c) = rest.next()
        {
            at = if c == '\n' { Location::new(at.line + 1, 1) } else { Location::new(at.line, at.column + 1) };
        }
        sql.len() - rest.as_str().len()
    };
    let tokens = Tokenizer::new(&GenericDialect, sql).tokenize_with_location().ok()?.into_iter();
    let words = tokens.filter(|word| !matches!(word.token, Token::Whitespace(_))).map(|word| {
        let text = match &word.token {
            Token::Word(name) if name.quote_style.is_none() => name.value.to_lowercase(),
            other => other.to_string(),
        };
        Word { text, place: offset(word.span.start)..offset(word.span.end), token: word.token }
    });
    Some(words.collect())
}
