//! Parses the SQL that a user writes in a rule, and finds the fields that it names.

use sqlparser::ast::{Expr, Ident, Query};
use sqlparser::dialect::GenericDialect;
use sqlparser::keywords::Keyword;
use sqlparser::parser::{Parser, ParserError};
use sqlparser::tokenizer::{Token, Tokenizer, TokenizerError};

use crate::Field;

/// How many operators and keywords one expression may chain. A tree is walked by recursion.
const CHAIN: usize = 2_000;

#[derive(Debug, thiserror::Error)]
pub(crate) enum SqlSyntaxError {
    #[error(transparent)]
    Token(#[from] TokenizerError),
    #[error("{}", .0.to_string().replacen("sql parser error: Expected:", "expected", 1).replacen(", found:", ", found", 1))]
    Grammar(#[from] ParserError),
    #[error("it has more than {CHAIN} operators and keywords")]
    TooLong,
    #[error("it goes on with `{0}` after it should have ended")]
    Trailing(Token),
}

fn parse<T>(text: &str, read: impl FnOnce(&mut Parser<'_>) -> Result<T, ParserError>) -> Result<T, SqlSyntaxError> {
    let tokens = Tokenizer::new(&GenericDialect, text).tokenize_with_location()?;
    let chains = |token: &Token| match token {
        Token::Word(word) => word.keyword != Keyword::NoKeyword,
        other => {
            !matches!(other, Token::Whitespace(_) | Token::Comma | Token::Number(..) | Token::SingleQuotedString(_))
        }
    };
    if tokens.iter().filter(|token| chains(&token.token)).count() > CHAIN {
        return Err(SqlSyntaxError::TooLong);
    }
    let mut parser = Parser::new(&GenericDialect).with_tokens_with_locations(tokens);
    let parsed = read(&mut parser)?;
    while parser.consume_token(&Token::SemiColon) {}
    match parser.next_token().token {
        Token::EOF => Ok(parsed),
        extra => Err(SqlSyntaxError::Trailing(extra)),
    }
}

pub(crate) fn expression(text: &str) -> Result<Expr, SqlSyntaxError> {
    parse(text, |parser| parser.parse_expr())
}

pub(crate) fn query(text: &str) -> Result<Box<Query>, SqlSyntaxError> {
    parse(text, |parser| parser.parse_query())
}

pub(crate) fn is_named(own: &str, name: &Ident) -> bool {
    own == name.value || name.quote_style.is_none() && own.to_lowercase() == name.value.to_lowercase()
}

/// The field that a name means: the one that it matches exactly, else, if it has no quotes, ignoring case.
pub(crate) fn named_field<'f>(fields: &'f [Field], name: &Ident) -> Option<&'f Field> {
    let loosely = |field: &&Field| is_named(&field.name, name);
    fields.iter().find(|field| field.name == name.value).or_else(|| fields.iter().find(loosely))
}
