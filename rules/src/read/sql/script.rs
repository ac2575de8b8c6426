//! Cuts a script into statements as a database's client does, and blanks out what is no SQL.

use std::ops::Range;
use std::sync::LazyLock;

use regex::bytes::Regex;

use super::Dialect;

/// The start of a statement whose body may hold semicolons.
static ROUTINE: LazyLock<Regex> = LazyLock::new(|| {
    let kinds = r"proc|procedure|function|trigger|event|package|type\s+body";
    let pattern =
        format!(r"(?i-u)\A(create|alter)\s+(or\s+\w+\s+)?(definer\s*=\s*\S+\s+|\w*editionable\s+)?({kinds})\s");
    Regex::new(&pattern).expect("the pattern is a constant")
});

/// A file without its comments, rows and client commands, and with standard quotes.
pub(super) struct Script {
    /// Each byte has the position that it has in the file.
    pub sql: String,
    pub statements: Vec<Range<usize>>,
    /// Where psql's `\connect`, `\i` and their like stand.
    pub commands: Vec<Range<usize>>,
    /// Where a quote or a comment opens that is never closed.
    pub unclosed: Option<usize>,
}

enum Piece {
    Code,
    Space,
    Comment,
    /// A line for psql.
    Command,
    /// Ends the statement.
    End,
    /// MySQL's `DELIMITER` line.
    Delimiter,
    /// Becomes a name in double quotes.
    BracketedName,
    /// A string whose `\'` becomes `''`.
    EscapedString,
    /// It runs to the end of the file.
    Unclosed,
}

struct Scanner<'a> {
    text: &'a str,
    dialect: Dialect,
    delimiter: &'a str,
    /// Whether the file ends its routines with a line of `GO` or `/`.
    has_batches: bool,
    at: usize,
    starts_line: bool,
    /// Where the statement at hand starts.
    start: Option<usize>,
    in_routine: bool,
}

impl Script {
    pub fn new(text: &str, dialect: Dialect) -> Self {
        let mut script = Self { sql: String::new(), statements: Vec::new(), commands: Vec::new(), unclosed: None };
        let has_batches = text.lines().any(ends_batch);
        let mut scanner = Scanner {
            text,
            dialect,
            delimiter: ";",
            has_batches,
            at: 0,
            starts_line: true,
            start: None,
            in_routine: false,
        };
        while scanner.at < text.len() {
            let (length, piece) = scanner.next_piece();
            script.add(&mut scanner, length, &piece);
        }
        script.statements.extend(scanner.start.map(|start| start..text.len()));
        script
    }

    fn add(&mut self, scanner: &mut Scanner<'_>, length: usize, piece: &Piece) {
        let at = scanner.at;
        let text = &scanner.text[at..at + length];
        match piece {
            Piece::Code | Piece::Space => self.sql += text,
            Piece::BracketedName => self.sql += &text.replace(['[', ']'], "\""),
            Piece::EscapedString => self.sql += &with_doubled_quotes(text),
            Piece::Comment | Piece::Command | Piece::End | Piece::Delimiter | Piece::Unclosed => {
                self.sql.extend(text.bytes().map(|byte| if byte == b'\n' { '\n' } else { ' ' }));
            }
        }
        match piece {
            Piece::Code | Piece::BracketedName | Piece::EscapedString => scanner.open_statement(),
            Piece::End => self.statements.extend(scanner.start.take().map(|start| start..at)),
            Piece::Command => self.commands.push(at..at + length),
            Piece::Delimiter => scanner.delimiter = text.split_whitespace().nth(1).unwrap_or(";"),
            Piece::Unclosed => self.unclosed = Some(at),
            Piece::Space | Piece::Comment => {}
        }
        scanner.starts_line = text.ends_with('\n') || scanner.starts_line && matches!(piece, Piece::Space);
        scanner.at += length;
    }
}

impl Scanner<'_> {
    fn open_statement(&mut self) {
        if self.start.is_none() {
            self.start = Some(self.at);
            self.in_routine = ROUTINE.is_match(&self.text.as_bytes()[self.at..]);
        }
    }

    fn next_piece(&self) -> (usize, Piece) {
        let rest = &self.text[self.at..];
        let first = rest.chars().next().unwrap_or_default();
        if first.is_whitespace() {
            return (first.len_utf8(), Piece::Space);
        }
        if self.starts_line
            && let Some(found) = self.client_line(rest)
        {
            return found;
        }
        let ends_routines = self.has_batches || self.delimiter != ";";
        if self.delimiter != ";" && rest.starts_with(self.delimiter) {
            return (self.delimiter.len(), Piece::End);
        }
        let closed = |length: Option<usize>, piece| length.map_or((rest.len(), Piece::Unclosed), |it| (it, piece));
        let through = |from: usize, end: &str| rest[from..].find(end).map(|at| from + at + end.len());
        let before = self.text[..self.at].chars().next_back().unwrap_or(' ');
        let is_in_word = before.is_alphanumeric() || before == '_';
        let is_bracketed = matches!(self.dialect, Dialect::SqlServer | Dialect::Sqlite);
        match first {
            ';' if !(self.start.is_some() && self.in_routine && ends_routines) => (1, Piece::End),
            '-' if rest.starts_with("--") => (line(rest).len(), Piece::Comment),
            '#' if self.dialect == Dialect::MySql => (line(rest).len(), Piece::Comment),
            '/' if rest.starts_with("/*") => closed(self.block_comment(rest), Piece::Comment),
            '[' if is_bracketed && rest[1..].starts_with(|c: char| c.is_alphabetic() || c == '_') => {
                closed(through(1, "]"), Piece::BracketedName)
            }
            '\'' | '"' if self.dialect.escapes_with_backslash() => closed(escaped_string(rest), Piece::EscapedString),
            'E' | 'e' if !is_in_word && rest[1..].starts_with('\'') => {
                closed(escaped_string(&rest[1..]).map(|length| length + 1), Piece::Code)
            }
            '\'' | '"' | '`' => closed(through(1, &rest[..1]), Piece::Code),
            '$' if !is_in_word
                && self.dialect != Dialect::MySql
                && let Some(tag) = dollar_tag(rest) =>
            {
                closed(through(tag.len(), tag), Piece::Code)
            }
            other => (other.len_utf8(), Piece::Code),
        }
    }

    /// What a client takes for itself from the start of a line.
    fn client_line(&self, rest: &str) -> Option<(usize, Piece)> {
        let line = line(rest);
        let opens_with = |word: &str| line.get(..word.len()).is_some_and(|start| start.eq_ignore_ascii_case(word));
        let is_between = self.start.is_none();
        if ends_batch(line) {
            Some((line.len(), Piece::End))
        } else if line.starts_with("//") && !line.starts_with(self.delimiter) || opens_with("# ") {
            Some((line.len(), Piece::Comment))
        } else if !is_between {
            None
        } else if opens_with("delimiter ") {
            Some((line.len(), Piece::Delimiter))
        } else if opens_with("copy ") && line.to_ascii_lowercase().contains(" from stdin") {
            Some((rest.find("\n\\.").map_or(rest.len(), |end| end + "\n\\.".len()), Piece::Comment))
        } else if line.starts_with('\\') {
            Some((line.len(), Piece::Command))
        } else {
            // The commands of SQLite's shell, sqlcmd and SQL*Plus.
            let is_command = line.starts_with(['.', ':', '#']) || opens_with("prompt ") || opens_with("rem ");
            is_command.then_some((line.len(), Piece::Comment))
        }
    }

    /// The length of the comment that opens the text. What MySQL runs inside `/*! */` is no promise about rows.
    fn block_comment(&self, text: &str) -> Option<usize> {
        let nests = matches!(self.dialect, Dialect::PostgreSql | Dialect::SqlServer);
        let mut depth = 1;
        let mut at = 2;
        while depth > 0 {
            match text.as_bytes().get(at..at + 2)? {
                b"*/" => depth -= 1,
                b"/*" if nests => depth += 1,
                _ => {
                    at += 1;
                    continue;
                }
            }
            at += 2;
        }
        Some(at)
    }
}

fn line(text: &str) -> &str {
    &text[..text.find('\n').unwrap_or(text.len())]
}

fn ends_batch(line: &str) -> bool {
    line.trim() == "/" || line.trim().trim_end_matches(';').eq_ignore_ascii_case("go")
}

/// The `$$` or `$body$` that opens the text.
fn dollar_tag(text: &str) -> Option<&str> {
    let end = 1 + text[1..].find(|c: char| !c.is_alphanumeric() && c != '_')?;
    text[end..].starts_with('$').then(|| &text[..=end])
}

/// The length of the string that opens the text, in which a backslash escapes.
fn escaped_string(text: &str) -> Option<usize> {
    let bytes = text.as_bytes();
    let mut at = 1;
    loop {
        match *bytes.get(at)? {
            b'\\' => at += 2,
            quote if quote == bytes[0] && bytes.get(at + 1) == Some(&quote) => at += 2,
            quote if quote == bytes[0] => return Some(at + 1),
            _ => at += 1,
        }
    }
}

fn with_doubled_quotes(string: &str) -> String {
    let quote = &string[..1];
    let parts = string.split("\\\\").map(|part| part.replace(&format!("\\{quote}"), &quote.repeat(2)));
    parts.collect::<Vec<_>>().join("\\\\")
}
