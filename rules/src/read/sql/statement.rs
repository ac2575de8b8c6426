//! The tokens of one statement, and a cursor that takes them from the front.
//!
//! No parser knows every vendor's clauses, so statements are read by their keywords and brackets. A reader takes
//! what it knows, and must account for whatever is left in the cursor.

use std::ops::Range;

use sqlparser::dialect::GenericDialect;
use sqlparser::tokenizer::{Location, Token, Tokenizer, TokenizerError, Word};

use super::Dialect;
use crate::Place;
use crate::read::File;

/// The types whose parts stand between `<` and `>`.
const GENERIC_TYPES: [&str; 6] = ["ARRAY", "MAP", "STRUCT", "ROW", "MULTISET", "RANGE"];

/// What all statements of a file have in common.
#[derive(Clone, Copy)]
pub(super) struct Context<'a> {
    pub file: &'a File,
    /// The file's text, as the script has cleaned it.
    pub sql: &'a str,
    pub dialect: Dialect,
    /// Names without quotes are read as the database stores them.
    pub folds_names: bool,
}

pub(super) struct Statement<'a> {
    context: Context<'a>,
    start: usize,
    tokens: Vec<LocatedToken>,
}

struct LocatedToken {
    token: Token,
    bytes: Range<usize>,
    /// For an opening bracket, how many tokens later it is closed.
    closed_after: Option<usize>,
}

impl<'a> Statement<'a> {
    pub fn new(context: Context<'a>, bytes: Range<usize>) -> Result<Self, TokenizerError> {
        let text = &context.sql[bytes.clone()];
        let mut characters = text.chars();
        let mut here = Location::new(1, 1);
        let mut offset_of = |location: Location| {
            while here < location
                && let Some(c) = characters.next()
            {
                here =
                    if c == '\n' { Location::new(here.line + 1, 1) } else { Location::new(here.line, here.column + 1) };
            }
            bytes.end - characters.as_str().len()
        };
        let mut tokens = Vec::new();
        for found in Tokenizer::new(&GenericDialect, text).tokenize_with_location()? {
            let start = offset_of(found.span.start);
            let end = offset_of(found.span.end);
            let mut push = |token, bytes| tokens.push(LocatedToken { token, bytes, closed_after: None });
            match found.token {
                Token::Whitespace(_) => {}
                Token::ShiftRight => {
                    push(Token::Gt, start..start + 1);
                    push(Token::Gt, start + 1..end);
                }
                token => push(token, start..end),
            }
        }
        if context.dialect == Dialect::MySql {
            join_names_with_digits(&mut tokens, context.sql);
        }
        match_brackets(&mut tokens);
        Ok(Self { context, start: bytes.start, tokens })
    }

    pub fn tokens(&self) -> Tokens<'_> {
        Tokens { statement: self, at: 0, end: self.tokens.len() }
    }
}

/// In MySQL, `2fa` is a name.
fn join_names_with_digits(tokens: &mut Vec<LocatedToken>, sql: &str) {
    tokens.dedup_by(|word, number| {
        let is_name = matches!((&number.token, &word.token), (Token::Number(..), Token::Word(it)) if it.quote_style.is_none())
            && number.bytes.end == word.bytes.start;
        if is_name {
            number.bytes.end = word.bytes.end;
            number.token = Token::make_word(&sql[number.bytes.clone()], None);
        }
        is_name
    });
}

fn match_brackets(tokens: &mut [LocatedToken]) {
    let mut open: Vec<usize> = Vec::new();
    for at in 0..tokens.len() {
        let is_angle_open = |open: &[usize]| open.last().is_some_and(|last| tokens[*last].token == Token::Lt);
        let opening = match tokens[at].token {
            Token::LParen | Token::LBracket => {
                open.push(at);
                None
            }
            Token::Lt if at > 0 && GENERIC_TYPES.iter().any(|name| is_keyword(&tokens[at - 1].token, name)) => {
                open.push(at);
                None
            }
            Token::Gt if is_angle_open(&open) => open.pop(),
            Token::RParen | Token::RBracket => {
                // Such a `<` compared a column that is named like a type.
                while is_angle_open(&open) {
                    open.pop();
                }
                open.pop()
            }
            _ => None,
        };
        if let Some(opening) = opening {
            tokens[opening].closed_after = Some(at - opening);
        }
    }
}

fn is_keyword(token: &Token, keyword: &str) -> bool {
    matches!(token, Token::Word(word) if word.quote_style.is_none() && word.value.eq_ignore_ascii_case(keyword))
}

/// A run of a statement's tokens. A phrase is keywords with a space between each two.
#[derive(Clone)]
pub(super) struct Tokens<'a> {
    statement: &'a Statement<'a>,
    at: usize,
    end: usize,
}

impl<'a> Tokens<'a> {
    fn rest(&self) -> &'a [LocatedToken] {
        &self.statement.tokens[self.at..self.end]
    }

    pub fn dialect(&self) -> Dialect {
        self.statement.context.dialect
    }

    pub fn len(&self) -> usize {
        self.end - self.at
    }

    pub fn is_empty(&self) -> bool {
        self.at == self.end
    }

    pub fn peek(&self) -> &'a Token {
        self.rest().first().map_or(&Token::EOF, |located| &located.token)
    }

    pub fn previous(&self) -> &'a Token {
        self.at.checked_sub(1).map_or(&Token::EOF, |at| &self.statement.tokens[at].token)
    }

    /// The place of the next token, or of the statement's last if there is none.
    pub fn place(&self) -> Place {
        let Statement { context, start, tokens } = self.statement;
        context.file.place_of(tokens.get(self.at).or(tokens.last()).map_or(*start, |located| located.bytes.start))
    }

    /// The tokens as they were typed.
    pub fn text(&self) -> &'a str {
        match self.rest().first().zip(self.rest().last()) {
            Some((first, last)) => &self.statement.context.sql[first.bytes.start..last.bytes.end],
            None => "",
        }
    }

    /// The white space before the next token.
    pub fn gap(&self) -> &'a str {
        match self.at.checked_sub(1).and_then(|before| self.statement.tokens.get(before..=self.at)) {
            Some([before, next]) => &self.statement.context.sql[before.bytes.end..next.bytes.start],
            _ => "",
        }
    }

    pub fn is(&self, phrase: &str) -> bool {
        let mut tokens = self.rest().iter();
        phrase.split(' ').all(|keyword| tokens.next().is_some_and(|next| is_keyword(&next.token, keyword)))
    }

    pub fn is_any(&self, phrases: &[&str]) -> bool {
        phrases.iter().any(|phrase| self.is(phrase))
    }

    /// Takes the phrase, if it is next.
    pub fn eat(&mut self, phrase: &str) -> bool {
        let is_next = self.is(phrase);
        if is_next {
            self.at += phrase.split(' ').count();
        }
        is_next
    }

    /// Takes the first of the phrases that is next.
    pub fn eat_any(&mut self, phrases: &[&str]) -> bool {
        phrases.iter().any(|phrase| self.eat(phrase))
    }

    pub fn eat_token(&mut self, token: &Token) -> bool {
        let is_next = !self.is_empty() && self.peek() == token;
        self.at += usize::from(is_next);
        is_next
    }

    /// Takes one token, even if it is a bracket.
    pub fn take_token(&mut self) -> Self {
        self.take(1)
    }

    /// Takes one token, or a bracket with all that is in it.
    pub fn take_item(&mut self) -> Self {
        self.take(1 + self.rest().first().and_then(|located| located.closed_after).unwrap_or(0))
    }

    pub fn take_all(&mut self) -> Self {
        self.take(self.len())
    }

    fn take(&mut self, count: usize) -> Self {
        let taken = Self { end: self.end.min(self.at + count), ..self.clone() };
        self.at = taken.end;
        taken
    }

    /// Takes all up to the first position outside brackets that `stops`.
    pub fn take_until(&mut self, stops: impl Fn(&Self) -> bool) -> Self {
        let start = self.clone();
        while !self.is_empty() && !stops(self) {
            self.take_item();
        }
        start.before(self)
    }

    /// The tokens that were taken between this cursor and a `later` one.
    pub fn before(&self, later: &Self) -> Self {
        Self { end: later.at, ..self.clone() }
    }

    /// The tokens without the first item.
    pub fn tail(&self) -> Self {
        let mut tail = self.clone();
        tail.take_item();
        tail
    }

    /// What follows the first occurrence of a phrase outside brackets.
    pub fn after(&self, phrase: &str) -> Option<Self> {
        let mut rest = self.clone();
        rest.take_until(|next| next.is(phrase));
        rest.eat(phrase).then_some(rest)
    }

    /// Takes a bracket that opens with this token, and gives what is in it.
    pub fn enclosed_by(&mut self, opening: &Token) -> Option<Self> {
        let first = self.rest().first().filter(|first| first.token == *opening)?;
        let whole = self.take(1 + first.closed_after.filter(|count| *count < self.len())?);
        Some(Self { at: whole.at + 1, end: whole.end - 1, ..whole })
    }

    /// Takes round brackets, and gives what is in them.
    pub fn bracketed(&mut self) -> Option<Self> {
        self.enclosed_by(&Token::LParen)
    }

    /// What commas separate.
    pub fn list(mut self) -> Vec<Self> {
        let mut elements = Vec::new();
        while !self.is_empty() {
            elements.push(self.take_until(|next| *next.peek() == Token::Comma));
            self.take_token();
        }
        elements.retain(|element| !element.is_empty());
        elements
    }

    pub fn word(&self) -> Option<&'a Word> {
        match self.peek() {
            Token::Word(word) => Some(word),
            _ => None,
        }
    }

    /// Takes a name.
    pub fn name(&mut self) -> Option<String> {
        let Context { dialect, folds_names, .. } = self.statement.context;
        let name = match self.peek() {
            Token::Word(word) if folds_names && word.quote_style.is_none() => dialect.fold(&word.value),
            Token::Word(word) => word.value.clone(),
            _ => return None,
        };
        self.at += 1;
        Some(name)
    }

    /// Takes a name with dots, and gives its parts. The name of a project in BigQuery may have hyphens.
    pub fn dotted_name(&mut self) -> Vec<String> {
        let mut parts = Vec::new();
        loop {
            let start = self.clone();
            let Some(mut part) = self.name() else { return parts };
            if *self.peek() == Token::Minus && self.gap().is_empty() {
                self.take_until(|next| !next.gap().is_empty() || matches!(next.peek(), Token::Period | Token::LParen));
                part = start.before(self).text().into();
            }
            // BigQuery quotes all the parts at once, and the dot in `project-1.sales` is read as a number's.
            let is_quoted = start.word().is_some_and(|word| word.quote_style.is_some());
            if is_quoted && self.dialect() != Dialect::BigQuery {
                parts.push(part);
            } else {
                parts.extend(part.split('.').map(String::from));
            }
            if !self.eat_token(&Token::Period) {
                return parts;
            }
        }
    }

    /// Takes a string.
    pub fn string(&mut self) -> Option<String> {
        let has_escapes = self.dialect().escapes_with_backslash();
        let text = match self.peek() {
            Token::SingleQuotedString(text) if has_escapes => text.replace("\\\\", "\\"),
            Token::SingleQuotedString(text)
            | Token::NationalStringLiteral(text)
            | Token::EscapedStringLiteral(text) => text.clone(),
            Token::Word(word) if word.quote_style == Some('"') => word.value.clone(),
            _ => return None,
        };
        self.at += 1;
        Some(text)
    }
}
