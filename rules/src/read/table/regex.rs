//! Regular expressions of Python and of databases, as patterns of ECMA-262 that match the same texts.

use std::iter::Peekable;
use std::str::Chars;

use super::{Skip, skip};
use crate::read::node::Value;
use crate::read::{YamlNode, quoted};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum RegexDialect {
    /// `\w` and `\d` cover all scripts, and `$` also matches before a final line break.
    Python,
    /// What RE2 and PostgreSQL have in common, with classes such as `[[:digit:]]`.
    Database,
}

/// The inside of a class for Python's `\w`.
const WORD: &str = r"\p{L}\p{N}_";
const SYNTAX: &str = r"^$\.*+?()[]{}|/";
/// A class of all scripts that is repeated more often makes too large an automaton.
const MAX_UNROLLED: u32 = 20;
const POSIX_CLASSES: [(&str, &str); 10] = [
    ("alpha", "A-Za-z"),
    ("digit", "0-9"),
    ("alnum", "0-9A-Za-z"),
    ("upper", "A-Z"),
    ("lower", "a-z"),
    ("xdigit", "0-9A-Fa-f"),
    ("space", r"\t-\r "),
    ("blank", r"\t "),
    ("punct", r"!-\/:-@\[-`\{-~"),
    ("word", r"\w"),
];

/// The pattern for a regular expression with these flags, such as `i`, besides those that it starts with.
pub(crate) fn ecma_pattern(node: &YamlNode, dialect: RegexDialect, flags: &str) -> Result<YamlNode, Skip> {
    let Some(mut text) = node.text() else { return skip(format!("{} is not a regex", node.described())) };
    let mut flags = flags.to_owned();
    while let Some((own, rest)) = text.strip_prefix("(?").and_then(|rest| rest.split_once(')'))
        && own.chars().all(|flag| flag.is_ascii_lowercase())
    {
        flags += own;
        text = rest;
    }
    if let Some(flag) = flags.chars().find(|flag| !"imsau".contains(*flag)) {
        return skip(format!("its regex has the flag `{flag}`, which stipule lacks"));
    }
    let is_python = dialect == RegexDialect::Python;
    let mut translator = Translator {
        rest: text.chars().peekable(),
        is_python,
        is_unicode: is_python && !flags.contains('a'),
        is_multiline: flags.contains('m'),
        is_dot_all: flags.contains('s') || text.contains("(?s:"),
        most_repeats: 0,
    };
    let mut pattern = translator.whole()?;
    let kept: String = "ims".chars().filter(|flag| flags.contains(*flag)).collect();
    if !kept.is_empty() {
        pattern = format!("(?{kept}:{pattern})");
    }
    // A lookahead, even an empty one, has the pattern matched without an automaton.
    if translator.most_repeats > MAX_UNROLLED && pattern.contains(r"\p{") {
        pattern = format!("(?=){pattern}");
    }
    Ok(YamlNode { value: Value::Quoted(pattern.into()), place: node.place.clone() })
}

struct Translator<'t> {
    rest: Peekable<Chars<'t>>,
    is_python: bool,
    is_unicode: bool,
    is_multiline: bool,
    is_dot_all: bool,
    /// The largest number between braces.
    most_repeats: u32,
}

impl Translator<'_> {
    fn whole(&mut self) -> Result<String, Skip> {
        let mut pattern = String::new();
        while let Some(next) = self.rest.next() {
            pattern += &match next {
                '\\' => self.escape()?,
                '[' => self.class()?,
                '{' => self.repeats(),
                '(' if self.takes("?P<") => "(?<".into(),
                '(' if self.takes("?P=") => format!(r"\k<{}>", self.until(')')),
                '(' if self.takes("?#") => {
                    self.until(')');
                    String::new()
                }
                '$' if self.is_python && !self.is_multiline => r"\n?$".into(),
                '.' if self.is_python && !self.is_dot_all => r"[^\n]".into(),
                ']' | '}' => format!("\\{next}"),
                _ => next.into(),
            };
        }
        Ok(pattern)
    }

    /// Passes over this text if it comes next.
    fn takes(&mut self, text: &str) -> bool {
        let mut ahead = self.rest.clone();
        let is_next = text.chars().all(|wanted| ahead.next() == Some(wanted));
        if is_next {
            self.rest = ahead;
        }
        is_next
    }

    fn until(&mut self, end: char) -> String {
        self.rest.by_ref().take_while(|next| *next != end).collect()
    }

    /// What follows `{`, which is a plain character unless it opens a count.
    fn repeats(&mut self) -> String {
        let counts: String = self.rest.clone().take_while(|next| next.is_ascii_digit() || *next == ',').collect();
        let is_count = !counts.is_empty() && counts.matches(',').count() <= 1;
        if !is_count || !self.takes(&format!("{counts}}}")) {
            return r"\{".into();
        }
        let largest = counts.split(',').filter_map(|count| count.parse().ok()).max();
        self.most_repeats = self.most_repeats.max(largest.unwrap_or(0));
        format!("{{{}{counts}}}", if counts.starts_with(',') { "0" } else { "" })
    }

    fn escape(&mut self) -> Result<String, Skip> {
        let after = format!("(?<=[{WORD}])");
        let not_after = format!("(?<![{WORD}])");
        Ok(match self.rest.next() {
            Some('A') if self.is_multiline => r"(?<![\s\S])".into(),
            Some('Z' | 'z') if self.is_multiline => r"(?![\s\S])".into(),
            Some('A') => "^".into(),
            Some('Z' | 'z') => "$".into(),
            Some('w') if self.is_unicode => format!("[{WORD}]"),
            Some('W') if self.is_unicode => format!("[^{WORD}]"),
            Some('b') if self.is_unicode => format!("(?:{after}(?![{WORD}])|{not_after}(?=[{WORD}]))"),
            Some('B') if self.is_unicode => format!("(?:{after}(?=[{WORD}])|{not_after}(?![{WORD}]))"),
            Some(letter @ ('b' | 'B')) => format!("\\{letter}"),
            Some(digit @ '1'..='9') => format!("\\{digit}"),
            other => self.plain_escape(other)?,
        })
    }

    /// An escape that means the same inside a class and outside.
    fn plain_escape(&mut self, escaped: Option<char>) -> Result<String, Skip> {
        let Some(escaped) = escaped else { return skip("its regex ends in a backslash") };
        Ok(match escaped {
            'd' if self.is_unicode => r"\p{Nd}".into(),
            'D' if self.is_unicode => r"\P{Nd}".into(),
            'U' => format!(r"\u{{{}}}", self.rest.by_ref().take(8).collect::<String>()),
            'x' if self.takes("{") => format!(r"\u{{{}}}", self.until('}')),
            'p' | 'P' if self.takes("{") => format!("\\{escaped}{{{}}}", self.until('}')),
            _ if "dDwWsSnrtfvxu".contains(escaped) || SYNTAX.contains(escaped) => format!("\\{escaped}"),
            _ if escaped.is_ascii_alphanumeric() => {
                return skip(format!("its regex has {}, which stipule lacks", quoted(&format!("\\{escaped}"))));
            }
            _ => escaped.into(),
        })
    }

    /// What follows `[`.
    fn class(&mut self) -> Result<String, Skip> {
        let is_negated = self.takes("^");
        let mut inside = if self.takes("]") { r"\]".to_owned() } else { String::new() };
        let mut has_non_word = false;
        // A `-` beside a class is a plain character.
        let mut follows_class = false;
        loop {
            let start = inside.len();
            match self.rest.next() {
                None => return skip("its regex has a `[` that is not closed"),
                Some(']') => break,
                Some('\\') => match self.rest.next() {
                    Some('w') if self.is_unicode => inside += WORD,
                    Some('W') if self.is_unicode => has_non_word = true,
                    Some(kept @ ('-' | 'b')) => inside += &format!("\\{kept}"),
                    other => inside += &self.plain_escape(other)?,
                },
                Some('[') if !self.is_python && self.takes(":") => {
                    let name = self.until(']');
                    let known = POSIX_CLASSES.iter().find(|(known, _)| name.strip_suffix(':') == Some(known));
                    inside += known.ok_or_else(|| Skip("its regex has a named class that stipule lacks".into()))?.1;
                }
                Some('-') if follows_class => inside += r"\-",
                Some(plain @ ('[' | '^')) => inside += &format!("\\{plain}"),
                Some(next) => inside.push(next),
            }
            let added = &inside[start..];
            follows_class = added.len() > 2 || matches!(added, "" | r"\w" | r"\W" | r"\d" | r"\D" | r"\s" | r"\S");
        }
        Ok(match (is_negated, has_non_word) {
            (false, false) => format!("[{inside}]"),
            (true, false) => format!("[^{inside}]"),
            (false, true) => format!("(?:[{inside}]|[^{WORD}])"),
            (true, true) => format!("(?:(?![{inside}])[{WORD}])"),
        })
    }
}
