//! Patterns of ECMA-262 and of LIKE in the syntax of RE2, which the job matches in linear time.
//!
//! Every character but a letter or a digit is written by its code, so that no difference of syntax can show.

use super::term::Translated;
use super::term::Untranslatable::Pattern;

type Ranges = Vec<(u32, u32)>;

const LAST: u32 = char::MAX as u32;
const MAX_COUNT: u32 = 1_000;
const WORD: [(u32, u32); 4] = [(0x30, 0x39), (0x41, 0x5a), (0x5f, 0x5f), (0x61, 0x7a)];
const LINE_ENDS: [(u32, u32); 3] = [(0xa, 0xa), (0xd, 0xd), (0x2028, 0x2029)];
const SPACES: [(u32, u32); 10] = [
    (0x9, 0xd),
    (0x20, 0x20),
    (0xa0, 0xa0),
    (0x1680, 0x1680),
    (0x2000, 0x200a),
    (0x2028, 0x2029),
    (0x202f, 0x202f),
    (0x205f, 0x205f),
    (0x3000, 0x3000),
    (0xfeff, 0xfeff),
];

fn code(code: u32) -> String {
    char::from_u32(code).filter(char::is_ascii_alphanumeric).map_or_else(|| format!("\\x{{{code:x}}}"), String::from)
}

fn one(letter: char) -> Ranges {
    vec![(letter.into(), letter.into())]
}

fn negated(mut ranges: Ranges) -> Ranges {
    ranges.sort_unstable();
    let mut gaps = Vec::new();
    let mut next = 0;
    for (first, last) in ranges {
        if first > next {
            gaps.push((next, first - 1));
        }
        next = next.max(last + 1);
    }
    if next <= LAST {
        gaps.push((next, LAST));
    }
    gaps
}

fn set(ranges: &[(u32, u32)]) -> String {
    let range = |&(first, last): &(u32, u32)| if first == last { code(first) } else { code(first) + "-" + &code(last) };
    match ranges {
        [] => format!("[^{}]", range(&(0, LAST))),
        [(first, last)] if first == last => code(*first),
        _ => format!("[{}]", ranges.iter().map(range).collect::<String>()),
    }
}

pub(super) fn like(pattern: &str) -> String {
    let mut letters = pattern.chars();
    let mut written = String::new();
    while let Some(letter) = letters.next() {
        written += &match letter {
            '%' => ".*".into(),
            '_' => ".".into(),
            '\\' => code(letters.next().unwrap_or('\\').into()),
            _ => code(letter.into()),
        };
    }
    format!("(?s)^{written}$")
}

/// The pattern has been found valid. Fails with what it has that RE2 lacks, or means otherwise.
pub(super) fn translate(pattern: &str) -> Translated<String> {
    let mut reader = PatternReader(pattern);
    let mut written = String::new();
    while let Some(letter) = reader.next() {
        written += &match letter {
            '^' | '$' | '|' | ')' | '*' | '+' | '?' => letter.into(),
            '(' => reader.group()?,
            '{' => reader.count()?.unwrap_or_else(|| code(letter.into())),
            '.' => set(&negated(LINE_ENDS.into())),
            '[' => set(&reader.class()?),
            '\\' if reader.eat("b") => "\\b".into(),
            '\\' if reader.eat("B") => "\\B".into(),
            '\\' => set(&reader.escape()?),
            _ => code(letter.into()),
        };
    }
    Ok(written)
}

struct PatternReader<'a>(&'a str);

impl PatternReader<'_> {
    fn next(&mut self) -> Option<char> {
        let letter = self.0.chars().next()?;
        self.0 = &self.0[letter.len_utf8()..];
        Some(letter)
    }

    fn eat(&mut self, prefix: &str) -> bool {
        let Some(rest) = self.0.strip_prefix(prefix) else { return false };
        self.0 = rest;
        true
    }

    fn group(&mut self) -> Translated<String> {
        if ["?=", "?!", "?<=", "?<!"].iter().any(|opener| self.0.starts_with(opener)) {
            return Err(Pattern("look-around".into()));
        }
        if self.eat("?<") {
            self.0 = self.0.split_once('>').map_or("", |(_, rest)| rest);
        } else if !self.eat("?:") && self.eat("?") {
            return Err(Pattern("flags".into()));
        }
        Ok("(?:".into())
    }

    /// After a brace, which stands for itself unless a count follows.
    fn count(&mut self) -> Translated<Option<String>> {
        let Some((inner, rest)) = self.0.split_once('}') else { return Ok(None) };
        let ends: Vec<_> = inner.splitn(2, ',').collect();
        if ends[0].is_empty() || !ends.iter().all(|end| end.bytes().all(|byte| byte.is_ascii_digit())) {
            return Ok(None);
        }
        self.0 = rest;
        let end = |digits: &&str| match digits.parse::<u32>() {
            _ if digits.is_empty() => Ok(String::new()),
            Ok(count @ ..=MAX_COUNT) => Ok(count.to_string()),
            _ => Err(Pattern(format!("a count above {MAX_COUNT}"))),
        };
        Ok(Some(format!("{{{}}}", ends.iter().map(end).collect::<Translated<Vec<_>>>()?.join(","))))
    }

    fn class(&mut self) -> Translated<Ranges> {
        let negate = self.eat("^");
        let mut ranges = Vec::new();
        while !self.eat("]") {
            let first = self.member()?;
            if self.0.starts_with("-]") || !self.eat("-") {
                ranges.extend(first);
                continue;
            }
            match (&first[..], &self.member()?[..]) {
                ([(a, b)], [(c, d)]) if a == b && c == d => ranges.push((*a, *c)),
                (first, last) => ranges.extend([first, &one('-'), last].concat()),
            }
        }
        Ok(if negate { negated(ranges) } else { ranges })
    }

    fn member(&mut self) -> Translated<Ranges> {
        match self.next().ok_or_else(|| Pattern("a `[` that is not closed".into()))? {
            '\\' if self.eat("b") => Ok(one('\u{8}')),
            '\\' => self.escape(),
            letter => Ok(one(letter)),
        }
    }

    fn escape(&mut self) -> Translated<Ranges> {
        let letter = self.next().ok_or_else(|| Pattern("a backslash at its end".into()))?;
        let mut hex = |digits: usize| {
            let (digits, rest) = match self.0.strip_prefix('{') {
                Some(rest) => rest.split_once('}')?,
                None => self.0.split_at_checked(digits)?,
            };
            self.0 = rest;
            char::from_u32(u32::from_str_radix(digits, 16).ok()?)
        };
        let single = match letter {
            'd' => return Ok(WORD[..1].into()),
            'w' => return Ok(WORD.into()),
            's' => return Ok(SPACES.into()),
            'D' => return Ok(negated(WORD[..1].into())),
            'W' => return Ok(negated(WORD.into())),
            'S' => return Ok(negated(SPACES.into())),
            'k' | '1'..='9' => return Err(Pattern("a back-reference".into())),
            'x' => hex(2),
            'u' => hex(4),
            '0' => Some('\0'),
            _ if let Some(place) = "tnvfr".find(letter) => char::from_u32(9 + place as u32),
            _ => (!letter.is_ascii_alphanumeric()).then_some(letter),
        };
        single.map(one).ok_or_else(|| Pattern(format!("the escape `\\{letter}`")))
    }
}
