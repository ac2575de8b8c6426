//! Parses a pattern of ECMA-262, with the meaning that the `u` flag gives it.
//!
//! That flag forbids a few things whose meaning is plain and which schemas are full of: `\-`, `[\w-.]`, a lone `}`.
//! They are taken as they are without the flag.

use std::ops::Range;

use regex_syntax::hir::{Class, ClassUnicode, ClassUnicodeRange, HirKind};

use super::error::{PatternError, SyntaxError};

const MAX_DEPTH: usize = 64;
const DIGITS: &[(char, char)] = &[('0', '9')];
const WORD: &[(char, char)] = &[('0', '9'), ('A', 'Z'), ('_', '_'), ('a', 'z')];
const LINE_ENDS: &[(char, char)] = &[('\n', '\n'), ('\r', '\r'), ('\u{2028}', '\u{2029}')];
const SPACES: &[(char, char)] = &[
    ('\t', '\r'),
    (' ', ' '),
    ('\u{a0}', '\u{a0}'),
    ('\u{1680}', '\u{1680}'),
    ('\u{2000}', '\u{200a}'),
    ('\u{2028}', '\u{2029}'),
    ('\u{202f}', '\u{202f}'),
    ('\u{205f}', '\u{205f}'),
    ('\u{3000}', '\u{3000}'),
    ('\u{feff}', '\u{feff}'),
];

#[derive(Clone, Debug)]
pub(super) enum Term {
    /// One character.
    Set(ClassUnicode),
    Start,
    End,
    /// `\b` if true, `\B` if false.
    Boundary(bool),
    Sequence(Vec<Term>),
    Either(Vec<Term>),
    /// Groups are numbered from 0.
    Group(usize, Box<Term>),
    Repeat {
        body: Box<Term>,
        min: u32,
        max: Option<u32>,
        greedy: bool,
        groups: Range<usize>,
    },
    LookAround {
        body: Box<Term>,
        behind: bool,
        negated: bool,
    },
    /// To a group's number from 1, or its name.
    Reference {
        group: String,
        ignore_case: bool,
    },
}

pub(super) struct Syntax {
    pub term: Term,
    /// The name of each group, or an empty one.
    pub groups: Vec<String>,
}

/// `budget` is how many bytes the sets of characters may take.
pub(super) fn parse(pattern: &str, budget: usize) -> Result<Syntax, PatternError> {
    let mut parser = Parser { rest: pattern, groups: Vec::new(), flags: Flags::default(), depth: 0, budget };
    let term = parser
        .either()
        .and_then(|term| if parser.rest.is_empty() { Ok(term) } else { Err(SyntaxError::UnopenedGroup) });
    match term {
        Ok(term) => Ok(Syntax { term, groups: parser.groups }),
        Err(cause) => {
            let place = pattern[..pattern.len() - parser.rest.len()].chars().count().max(1);
            Err(PatternError::Syntax { cause, place })
        }
    }
}

#[derive(Clone, Copy, Default)]
struct Flags {
    ignore_case: bool,
    multiline: bool,
    dot_all: bool,
}

struct Parser<'a> {
    rest: &'a str,
    groups: Vec<String>,
    flags: Flags,
    depth: usize,
    budget: usize,
}

type Parsed<T> = Result<T, SyntaxError>;

/// What an escape or a character in a class stands for. A code may be half of a surrogate pair, which no text holds.
enum Member {
    Code(u32),
    Set(ClassUnicode),
}

impl Member {
    fn into_set(self) -> ClassUnicode {
        match self {
            Self::Code(code) => codes(code, code),
            Self::Set(set) => set,
        }
    }
}

pub(super) fn set(ranges: &[(char, char)]) -> ClassUnicode {
    ClassUnicode::new(ranges.iter().map(|&(first, last)| ClassUnicodeRange::new(first, last)))
}

fn codes(first: u32, last: u32) -> ClassUnicode {
    let first = char::from_u32(first).unwrap_or('\u{e000}');
    let last = char::from_u32(last).unwrap_or('\u{d7ff}');
    if first <= last { set(&[(first, last)]) } else { ClassUnicode::empty() }
}

fn negated(mut set: ClassUnicode) -> ClassUnicode {
    set.negate();
    set
}

impl<'a> Parser<'a> {
    fn eat(&mut self, prefix: &str) -> bool {
        self.rest.strip_prefix(prefix).map(|rest| self.rest = rest).is_some()
    }

    fn next(&mut self) -> Option<char> {
        let letter = self.rest.chars().next()?;
        self.rest = &self.rest[letter.len_utf8()..];
        Some(letter)
    }

    fn take_while(&mut self, wanted: impl Fn(char) -> bool) -> &'a str {
        let (taken, rest) = self.rest.split_at(self.rest.find(|letter| !wanted(letter)).unwrap_or(self.rest.len()));
        self.rest = rest;
        taken
    }

    fn either(&mut self) -> Parsed<Term> {
        let mut choices = vec![self.sequence()?];
        while self.eat("|") {
            choices.push(self.sequence()?);
        }
        Ok(if choices.len() == 1 { choices.remove(0) } else { Term::Either(choices) })
    }

    fn sequence(&mut self) -> Parsed<Term> {
        let mut terms = Vec::new();
        while !self.rest.is_empty() && !self.rest.starts_with(['|', ')']) {
            if self.quantifier()?.is_some() {
                return Err(SyntaxError::NothingToRepeat);
            }
            let first_group = self.groups.len();
            let asserts = self.rest.starts_with(['^', '$']);
            let atom = self.atom()?;
            terms.push(match self.quantifier()? {
                None => atom,
                Some(_) if asserts => return Err(SyntaxError::NothingToRepeat),
                Some((min, max)) => {
                    let greedy = !self.eat("?");
                    let groups = first_group..self.groups.len();
                    Term::Repeat { body: atom.into(), min, max, greedy, groups }
                }
            });
        }
        Ok(Term::Sequence(terms))
    }

    fn quantifier(&mut self) -> Parsed<Option<(u32, Option<u32>)>> {
        for (sign, counts) in [("*", (0, None)), ("+", (1, None)), ("?", (0, Some(1)))] {
            if self.eat(sign) {
                return Ok(Some(counts));
            }
        }
        let before = self.rest;
        if self.eat("{") {
            let min = self.take_while(|letter| letter.is_ascii_digit());
            let max = if self.eat(",") { self.take_while(|letter| letter.is_ascii_digit()) } else { min };
            if !(min.is_empty() && max.is_empty()) && self.eat("}") {
                if min.is_empty() {
                    return Err(SyntaxError::NoLeastCount);
                }
                let count = |digits: &str| digits.parse().unwrap_or(u32::MAX);
                let min = count(min);
                let max = (!max.is_empty()).then(|| count(max));
                return if max.is_some_and(|max| max < min) {
                    Err(SyntaxError::CountsOutOfOrder)
                } else {
                    Ok(Some((min, max)))
                };
            }
        }
        self.rest = before;
        Ok(None)
    }

    fn atom(&mut self) -> Parsed<Term> {
        let line_edge =
            |behind| Term::LookAround { body: Term::Set(negated(set(LINE_ENDS))).into(), behind, negated: true };
        let characters = match self.next().ok_or(SyntaxError::CutShort)? {
            '^' => return Ok(if self.flags.multiline { line_edge(true) } else { Term::Start }),
            '$' => return Ok(if self.flags.multiline { line_edge(false) } else { Term::End }),
            '(' => return self.group(),
            '.' => negated(set(if self.flags.dot_all { &[] } else { LINE_ENDS })),
            '[' => self.class()?,
            '\\' if self.eat("b") => return Ok(Term::Boundary(true)),
            '\\' if self.eat("B") => return Ok(Term::Boundary(false)),
            '\\' if self.eat("k<") => {
                return Ok(Term::Reference { group: self.name()?, ignore_case: self.flags.ignore_case });
            }
            '\\' if self.rest.starts_with(|letter| matches!(letter, '1'..='9')) => {
                let group = self.take_while(|letter| letter.is_ascii_digit()).to_owned();
                return Ok(Term::Reference { group, ignore_case: self.flags.ignore_case });
            }
            '\\' => {
                let member = self.escape()?;
                self.folded(member.into_set())
            }
            letter => self.folded(set(&[(letter, letter)])),
        };
        let size = size_of::<Term>() + size_of_val(characters.ranges());
        self.budget = self.budget.checked_sub(size).ok_or(SyntaxError::TooLarge)?;
        Ok(Term::Set(characters))
    }

    fn folded(&self, mut set: ClassUnicode) -> ClassUnicode {
        if self.flags.ignore_case {
            set.case_fold_simple();
        }
        set
    }

    fn name(&mut self) -> Parsed<String> {
        let name = self.take_while(|letter| letter.is_alphanumeric() || letter == '_' || letter == '$');
        let valid = name.starts_with(|letter: char| !letter.is_ascii_digit()) && self.eat(">");
        if valid { Ok(name.to_owned()) } else { Err(SyntaxError::InvalidGroupName) }
    }

    fn group(&mut self) -> Parsed<Term> {
        let looks = [("?=", false, false), ("?!", false, true), ("?<=", true, false), ("?<!", true, true)];
        if let Some((_, behind, negated)) = looks.into_iter().find(|(opener, ..)| self.eat(opener)) {
            return Ok(Term::LookAround { body: self.body()?.into(), behind, negated });
        }
        let named = self.eat("?<");
        if named || !self.eat("?") {
            let name = if named { self.name()? } else { String::new() };
            self.groups.push(name);
            return Ok(Term::Group(self.groups.len() - 1, self.body()?.into()));
        }
        let outer = self.flags;
        let mut on = true;
        loop {
            match self.next() {
                Some(':') => break,
                Some('i') => self.flags.ignore_case = on,
                Some('m') => self.flags.multiline = on,
                Some('s') => self.flags.dot_all = on,
                Some('-') if on => on = false,
                Some(')') => return Err(SyntaxError::BareFlags),
                _ => return Err(SyntaxError::UnknownGroupKind),
            }
        }
        let body = self.body();
        self.flags = outer;
        body
    }

    fn body(&mut self) -> Parsed<Term> {
        self.depth += 1;
        if self.depth > MAX_DEPTH {
            return Err(SyntaxError::TooDeep);
        }
        let body = self.either()?;
        self.depth -= 1;
        if self.eat(")") { Ok(body) } else { Err(SyntaxError::UnclosedGroup) }
    }

    fn class(&mut self) -> Parsed<ClassUnicode> {
        let negate = self.eat("^");
        let mut ranges = Vec::new();
        while !self.eat("]") {
            let first = self.member()?;
            let spans = !self.rest.starts_with("-]") && self.eat("-");
            let sets = match (first, spans.then(|| self.member()).transpose()?) {
                (Member::Code(first), Some(Member::Code(last))) if first > last => {
                    return Err(SyntaxError::RangeOutOfOrder);
                }
                (Member::Code(first), Some(Member::Code(last))) => vec![codes(first, last)],
                (first, Some(last)) => vec![first.into_set(), set(&[('-', '-')]), last.into_set()],
                (first, None) => vec![first.into_set()],
            };
            ranges.extend(sets.iter().flat_map(ClassUnicode::iter));
            if size_of_val(&ranges[..]) > self.budget {
                return Err(SyntaxError::TooLarge);
            }
        }
        let set = self.folded(ClassUnicode::new(ranges));
        Ok(if negate { negated(set) } else { set })
    }

    fn member(&mut self) -> Parsed<Member> {
        match self.next().ok_or(SyntaxError::UnclosedClass)? {
            '\\' if self.eat("b") => Ok(Member::Code(8)),
            '\\' => self.escape(),
            letter => Ok(Member::Code(letter.into())),
        }
    }

    fn escape(&mut self) -> Parsed<Member> {
        let letter = self.next().ok_or(SyntaxError::TrailingBackslash)?;
        let characters = match letter {
            'd' | 'D' => set(DIGITS),
            'w' | 'W' => self.folded(set(WORD)),
            's' | 'S' => set(SPACES),
            'p' | 'P' => self.property().ok_or(SyntaxError::UnknownProperty)?,
            _ => return self.escaped_code(letter).map(Member::Code),
        };
        Ok(Member::Set(if letter.is_ascii_uppercase() { negated(characters) } else { characters }))
    }

    fn escaped_code(&mut self, letter: char) -> Parsed<u32> {
        let code = match letter {
            't' => Some(9),
            'n' => Some(10),
            'v' => Some(11),
            'f' => Some(12),
            'r' => Some(13),
            '0' => (!self.rest.starts_with(|letter: char| letter.is_ascii_digit())).then_some(0),
            'c' => self.next().filter(char::is_ascii_alphabetic).map(|letter| u32::from(letter) % 32),
            'x' => self.hex(2),
            'u' if self.eat("{") => {
                let code = u32::from_str_radix(self.take_while(|letter| letter.is_ascii_hexdigit()), 16).ok();
                code.filter(|code| *code <= 0x10_ffff && self.eat("}"))
            }
            'u' => self.hex(4).map(|unit| self.low_surrogate(unit).unwrap_or(unit)),
            'A' | 'z' | 'Z' => return Err(SyntaxError::ForeignAnchor),
            _ => (!letter.is_ascii_alphanumeric()).then_some(letter.into()),
        };
        code.ok_or(SyntaxError::InvalidEscape)
    }

    fn hex(&mut self, digits: usize) -> Option<u32> {
        (0..digits).try_fold(0, |code, _| Some(code * 16 + self.next()?.to_digit(16)?))
    }

    /// The character that `high` makes with the escape after it, if they are a surrogate pair.
    fn low_surrogate(&mut self, high: u32) -> Option<u32> {
        let low = u16::from_str_radix(self.rest.strip_prefix("\\u")?.get(..4)?, 16).ok()?;
        let letter = char::decode_utf16([high as u16, low]).next()?.ok().filter(|letter| letter.len_utf16() == 2)?;
        self.rest = &self.rest[6..];
        Some(letter.into())
    }

    fn property(&mut self) -> Option<ClassUnicode> {
        let (name, rest) = self.rest.strip_prefix('{')?.split_once('}')?;
        self.rest = rest;
        match regex_syntax::parse(&format!("\\p{{{name}}}")).ok()?.into_kind() {
            HirKind::Class(Class::Unicode(set)) => Some(set),
            HirKind::Literal(one) => str::from_utf8(&one.0).ok()?.chars().next().map(|one| set(&[(one, one)])),
            _ => None,
        }
    }
}
