//! What the clients of databases put into a script besides SQL.

/// The text with all that blanked out, and SQL Server's spellings made standard. Each byte keeps its position.
pub(super) fn plain_sql(text: &str) -> String {
    let is_go = |line: &str| line.trim().eq_ignore_ascii_case("go");
    let lower = text.to_ascii_lowercase();
    let is_sql_server = lower.contains("table [") || lower.contains("].[") || text.lines().any(is_go);
    // Only MySQL quotes with backticks and has engines, and in its strings a backslash escapes.
    let is_mysql = lower.contains("table `") || lower.contains("exists `") || lower.contains(" engine=");
    let mut out = String::with_capacity(text.len());
    let mut rest = text;
    let mut starts_line = true;
    let mut ends_statement = true;
    while let Some(first) = rest.chars().next() {
        let through = |from: usize, end: &str| rest[from..].find(end).map_or(rest.len(), |at| from + at + end.len());
        let line = || &rest[..through(0, "\n")];
        let is_rows = || ends_statement && line().trim_end().ends_with(" FROM stdin;");
        let is_delimiter = || line().get(..10).is_some_and(|word| word.eq_ignore_ascii_case("delimiter "));
        let (length, treatment) = match first {
            '-' if rest.starts_with("--") => (line().len(), Treatment::Comment),
            // MySQL runs what is in `/*! */`, which is never a promise about rows.
            '/' if rest.starts_with("/*!") => (through(2, "*/"), Treatment::Blank),
            '/' if rest.starts_with("/*") => (through(2, "*/"), Treatment::Comment),
            '#' if (starts_line || is_mysql) && !rest.starts_with("#>") => (line().len(), Treatment::Blank),
            '\\' | '.' if starts_line && ends_statement => (line().len(), Treatment::Blank),
            '/' if starts_line && ends_statement && line().trim() == "/" => (1, Treatment::Blank),
            'C' if starts_line && is_rows() => (through(0, "\n\\."), Treatment::Blank),
            'D' | 'd' if starts_line && ends_statement && is_delimiter() => {
                let at = text.len() - rest.len();
                let end = lower[at..].find("delimiter ;").map_or(rest.len(), |end| end + "delimiter ;".len());
                (end, Treatment::Blank)
            }
            'G' | 'g' if starts_line && is_go(line()) => (2, Treatment::End),
            '[' if is_sql_server && rest[1..].starts_with(|c: char| c.is_alphabetic() || c == '_') => {
                (through(1, "]"), Treatment::Name)
            }
            '\'' if is_mysql => (escaped_string(rest), Treatment::Escaped),
            '\'' | '"' | '`' => (through(1, &rest[..1]), Treatment::Keep),
            other => (other.len_utf8(), Treatment::Keep),
        };
        let piece = &rest[..length];
        match treatment {
            Treatment::Keep | Treatment::Comment => out += piece,
            Treatment::Blank => out.extend(piece.bytes().map(|byte| if byte == b'\n' { '\n' } else { ' ' })),
            Treatment::End => out += "; ",
            Treatment::Name => out += &piece.replace(['[', ']'], "\""),
            Treatment::Escaped => {
                out += &piece.split("\\\\").map(|part| part.replace("\\'", "''")).collect::<Vec<_>>().join("\\\\")
            }
        }
        if !first.is_whitespace() && !matches!(treatment, Treatment::Blank | Treatment::Comment) {
            ends_statement = first == ';' || matches!(treatment, Treatment::End);
        }
        starts_line = piece.ends_with('\n') || starts_line && first.is_whitespace();
        rest = &rest[length..];
    }
    out
}

enum Treatment {
    Keep,
    /// Kept, and no part of a statement.
    Comment,
    Blank,
    /// Becomes a semicolon.
    End,
    /// Becomes a name in double quotes.
    Name,
    /// A string whose `\'` becomes `''`.
    Escaped,
}

/// The length of the string that opens the text.
fn escaped_string(text: &str) -> usize {
    let mut is_escaped = false;
    let closes = |c: char| {
        let was_escaped = is_escaped;
        is_escaped = c == '\\' && !was_escaped;
        c == '\'' && !was_escaped
    };
    text[1..].find(closes).map_or(text.len(), |at| at + 2)
}
