//! Cuts a file into statements, each of which knows where its tokens lie.

use std::ops::Range;

use sqlparser::dialect::GenericDialect;
use sqlparser::tokenizer::{Location, Token, Tokenizer};

use crate::read::File;
use crate::{Mistake, Place};

/// The tokens between two semicolons, without spaces and comments. It has at least one.
pub(super) struct Statement<'a> {
    file: &'a File,
    sql: &'a str,
    tokens: Vec<LocatedToken>,
}

struct LocatedToken {
    token: Token,
    start: Location,
    bytes: Range<usize>,
}

/// `sql` is the file's text, with all that is no SQL blanked out.
pub(super) fn split<'a>(file: &'a File, sql: &'a str) -> Result<Vec<Statement<'a>>, Mistake> {
    let tokens = Tokenizer::new(&GenericDialect, sql).tokenize_with_location().map_err(|error| {
        Mistake::error(&place(file, error.location), format!("this cannot be read as SQL: {}", error.message))
            .with_hint("look for a quote or a comment that is never closed")
    })?;
    let mut characters = sql.chars();
    let mut here = Location::new(1, 1);
    let mut offset_of = |location: Location| {
        while here < location
            && let Some(c) = characters.next()
        {
            here = if c == '\n' { Location::new(here.line + 1, 1) } else { Location::new(here.line, here.column + 1) };
        }
        sql.len() - characters.as_str().len()
    };
    let mut statements = Vec::new();
    let mut open = Vec::new();
    for found in tokens {
        match found.token {
            Token::Whitespace(_) => {}
            Token::SemiColon => statements.push(std::mem::take(&mut open)),
            token => {
                let bytes = offset_of(found.span.start)..offset_of(found.span.end);
                open.push(LocatedToken { token, start: found.span.start, bytes });
            }
        }
    }
    statements.push(open);
    Ok(statements
        .into_iter()
        .filter(|tokens| !tokens.is_empty())
        .map(|tokens| Statement { file, sql, tokens })
        .collect())
}

fn place(file: &File, location: Location) -> Place {
    file.place(location.line as usize, location.column as usize)
}

impl Statement<'_> {
    pub fn len(&self) -> usize {
        self.tokens.len()
    }

    pub fn token(&self, at: usize) -> &Token {
        self.tokens.get(at).map_or(&Token::EOF, |located| &located.token)
    }

    /// The place of a token, or of the last if there is none that far.
    pub fn place(&self, at: usize) -> Place {
        place(self.file, self.tokens[at.min(self.len() - 1)].start)
    }

    /// These tokens as they were typed.
    pub fn text(&self, range: Range<usize>) -> &str {
        match self.tokens.get(range) {
            Some(tokens @ [first, ..]) => &self.sql[first.bytes.start..tokens[tokens.len() - 1].bytes.end],
            _ => "",
        }
    }

    /// The first two words.
    pub fn opening(&self) -> String {
        format!("{} {}", self.text(0..1), self.text(1..2)).trim().into()
    }

    pub fn is_word(&self, at: usize, keyword: &str) -> bool {
        matches!(self.token(at), Token::Word(word) if word.quote_style.is_none() && word.value.eq_ignore_ascii_case(keyword))
    }

    /// The position after these keywords, if they stand at `at`.
    pub fn after(&self, at: usize, keywords: &str) -> Option<usize> {
        keywords.split(' ').try_fold(at, |at, keyword| self.is_word(at, keyword).then_some(at + 1))
    }

    /// Whether one of these phrases stands at `at`.
    pub fn has_any(&self, at: usize, phrases: &[&str]) -> bool {
        phrases.iter().any(|keywords| self.after(at, keywords).is_some())
    }

    /// The position after those of the phrases that stand at `at`, in their order.
    pub fn past(&self, at: usize, phrases: &[&str]) -> usize {
        phrases.iter().fold(at, |at, keywords| self.after(at, keywords).unwrap_or(at))
    }

    /// Whether it creates a `VIEW`, or a `TABLE` by any of its names, and where the name stands.
    pub fn creates(&self) -> Option<(&'static str, usize)> {
        let start = self.after(0, "CREATE")?;
        // Words such as `OR REPLACE`, `MATERIALIZED` and `TEMPORARY` come between.
        let words = (start..start + 5).take_while(|at| !self.has_any(*at, &["INDEX", "TYPE", "FUNCTION"]));
        let mut kinds = words.flat_map(|at| ["VIEW", "TABLE", "STREAM", "SOURCE"].map(|kind| (kind, at)));
        let (kind, at) = kinds.find(|(kind, at)| self.is_word(*at, kind))?;
        Some((kind, self.past(at + 1, &["IF NOT EXISTS"])))
    }

    /// The parts of a dotted name, and the position after it.
    pub fn name(&self, mut at: usize) -> (Vec<String>, usize) {
        let mut parts = Vec::new();
        while let Token::Word(word) = self.token(at) {
            parts.push(word.value.clone());
            if *self.token(at + 1) != Token::Period {
                return (parts, at + 1);
            }
            at += 2;
        }
        (Vec::new(), at)
    }

    /// The position after the bracket that closes the one at `at`.
    pub fn bracketed(&self, at: usize) -> Option<usize> {
        let mut depth = 0;
        for position in at..self.len() {
            depth +=
                i32::from(*self.token(position) == Token::LParen) - i32::from(*self.token(position) == Token::RParen);
            if depth <= 0 {
                return (position > at).then_some(position + 1);
            }
        }
        None
    }

    /// The positions in `range` that lie in no bracket. `<` is one only in a type.
    pub fn outermost(&self, range: Range<usize>) -> Vec<usize> {
        let mut round = 0_usize;
        let mut angled = 0_usize;
        let outside = |at: &usize| {
            match self.token(*at) {
                Token::LParen | Token::LBracket => round += 1,
                Token::RParen | Token::RBracket => round = round.saturating_sub(1),
                Token::Lt if self.has_any(at.wrapping_sub(1), &["ARRAY", "MAP", "STRUCT", "ROW"]) => angled += 1,
                Token::Gt => angled = angled.saturating_sub(1),
                Token::ShiftRight => angled = angled.saturating_sub(2),
                _ => return round + angled == 0,
            }
            false
        };
        range.filter(outside).collect()
    }

    /// What commas separate in `range`.
    pub fn elements(&self, range: Range<usize>) -> Vec<Range<usize>> {
        let commas = self.outermost(range.clone()).into_iter().filter(|at| *self.token(*at) == Token::Comma);
        let mut start = range.start;
        let elements = commas.chain([range.end]).map(|end| std::mem::replace(&mut start, end + 1)..end);
        elements.filter(|element| !element.is_empty()).collect()
    }

    pub fn string(&self, at: usize) -> Option<String> {
        match self.token(at) {
            Token::SingleQuotedString(text) => Some(text.clone()),
            _ => None,
        }
    }

    pub fn strings(&self, range: Range<usize>) -> Vec<String> {
        range.filter_map(|at| self.string(at)).collect()
    }
}
