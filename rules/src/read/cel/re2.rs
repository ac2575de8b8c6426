//! Rewrites a pattern of RE2, which CEL uses, as one of ECMA-262 that matches the same texts.

use regex_syntax::hir::{Class, Hir, HirKind, Look};

use super::error::{MAX_DEPTH, Translated, Untranslatable};

pub(super) fn to_ecma(pattern: &str) -> Translated<String> {
    let mut parser = regex_syntax::ParserBuilder::new().octal(true).nest_limit(u32::from(MAX_DEPTH) * 2).build();
    let mut written = String::new();
    let hir = parser.parse(&to_rust(pattern)).ok();
    hir.and_then(|hir| write(&hir, &mut written)).ok_or_else(|| Untranslatable::Pattern(pattern.to_owned()))?;
    Ok(written)
}

/// Matches in linear time.
pub(super) fn is_match(pattern: &str, text: &str) -> Option<bool> {
    Some(regex::RegexBuilder::new(&to_rust(pattern)).octal(true).build().ok()?.is_match(text))
}

fn escaped(c: char) -> String {
    format!("\\x{{{:x}}}", u32::from(c))
}

/// Rust's syntax is RE2's, but that its `\d`, `\w`, `\s` and `\b` cover Unicode, and that more signs are special.
fn to_rust(pattern: &str) -> String {
    let mut rust = String::new();
    let mut rest = pattern;
    let mut is_in_class = false;
    while let Some(next) = rest.chars().next() {
        let after = &rest[next.len_utf8()..];
        let (text, length) = match next {
            '\\' => escape(after),
            '[' if !is_in_class => {
                is_in_class = true;
                // A `]` at the start of a class is one of its characters.
                let start = ["[^]", "[]", "["].into_iter().find(|start| rest.starts_with(start)).unwrap_or("[");
                (start.replace(']', "\\]"), start.len())
            }
            '[' if let Some(end) = after.strip_prefix(':').and_then(|name| name.find(":]")) => {
                (rest[..end + 4].to_owned(), end + 4)
            }
            '[' | '&' | '~' if is_in_class => (escaped(next), 1),
            '-' if is_in_class && rust.ends_with(['-', ']']) => (escaped(next), 1),
            ']' => {
                is_in_class = false;
                ("]".to_owned(), 1)
            }
            '{' if !is_in_class && !starts_count(after) => (escaped(next), 1),
            other => (other.to_string(), other.len_utf8()),
        };
        rust += &text;
        rest = &rest[length..];
    }
    rust
}

/// Whether the text after a `{` goes on as `2}`, `2,}` or `2,5}`.
fn starts_count(text: &str) -> bool {
    let rest = text.trim_start_matches(|c: char| c.is_ascii_digit());
    let end = rest.strip_prefix(',').unwrap_or(rest).trim_start_matches(|c: char| c.is_ascii_digit());
    rest.len() < text.len() && end.starts_with('}')
}

/// What follows a backslash in Rust's syntax, and how many bytes that takes with the backslash.
fn escape(after: &str) -> (String, usize) {
    let Some(letter) = after.chars().next() else { return ("\\".to_owned(), 1) };
    let text = match letter {
        'd' => "[0-9]",
        'D' => "[^0-9]",
        'w' => "[0-9A-Za-z_]",
        'W' => "[^0-9A-Za-z_]",
        's' => r"[\t\n\f\r ]",
        'S' => r"[^\t\n\f\r ]",
        'b' => r"(?-u:\b)",
        'B' => r"(?-u:\B)",
        'Q' => {
            let (literal, length) = after[1..].split_once(r"\E").map_or((&after[1..], 2), |(text, _)| (text, 4));
            return (literal.chars().map(escaped).collect(), literal.len() + length);
        }
        'p' | 'P' | 'x' if let Some(end) = after.find('}').filter(|_| after[1..].starts_with('{')) => {
            return (format!("\\{}", &after[..=end]), end + 2);
        }
        _ if letter.is_ascii_punctuation() || letter == ' ' => return (escaped(letter), 2),
        _ => return (format!("\\{letter}"), 1 + letter.len_utf8()),
    };
    (text.to_owned(), 2)
}

fn write_character(c: char, out: &mut String) {
    match c {
        _ if c.is_ascii_alphanumeric() || " _@:,=".contains(c) => out.push(c),
        _ if r"^$\.*+?()[]{}|/".contains(c) => out.extend(['\\', c]),
        _ => out.push_str(&format!("\\u{{{:x}}}", u32::from(c))),
    }
}

fn write(hir: &Hir, out: &mut String) -> Option<()> {
    match hir.kind() {
        HirKind::Empty => {}
        HirKind::Literal(literal) => {
            for c in str::from_utf8(&literal.0).ok()?.chars() {
                write_character(c, out);
            }
        }
        HirKind::Class(class) => {
            let class = match class {
                Class::Unicode(class) => class.clone(),
                Class::Bytes(class) => class.to_unicode_class()?,
            };
            out.push('[');
            for range in class.iter() {
                write_character(range.start(), out);
                if range.end() != range.start() {
                    out.push('-');
                    write_character(range.end(), out);
                }
            }
            out.push(']');
        }
        HirKind::Look(look) => out.push_str(match look {
            Look::Start => "^",
            Look::End => "$",
            Look::StartLF => r"(?<![^\n])",
            Look::EndLF => r"(?![^\n])",
            Look::WordAscii => r"\b",
            Look::WordAsciiNegate => r"\B",
            _ => return None,
        }),
        HirKind::Repetition(repetition) => {
            write_group(std::slice::from_ref(&*repetition.sub), out)?;
            let most = repetition.max.map(|most| most.to_string()).unwrap_or_default();
            out.push_str(&format!("{{{},{most}}}", repetition.min));
        }
        HirKind::Capture(capture) => write(&capture.sub, out)?,
        HirKind::Concat(parts) => {
            for part in parts {
                write(part, out)?;
            }
        }
        HirKind::Alternation(choices) => write_group(choices, out)?,
    }
    Some(())
}

fn write_group(choices: &[Hir], out: &mut String) -> Option<()> {
    if let [only] = choices
        && matches!(only.kind(), HirKind::Class(_) | HirKind::Alternation(_))
    {
        return write(only, out);
    }
    for (index, choice) in choices.iter().enumerate() {
        out.push_str(if index == 0 { "(?:" } else { "|" });
        write(choice, out)?;
    }
    out.push(')');
    Some(())
}
