//! The words, strings and signs of a `.proto` file, without its comments.

#[derive(Clone, Copy)]
pub(crate) struct Token<'a> {
    pub offset: usize,
    /// A string keeps its quotes.
    pub text: &'a str,
}

impl Token<'_> {
    pub fn is_word(&self) -> bool {
        self.text.starts_with(|first: char| first.is_ascii_alphabetic() || first == '_')
    }
}

/// Text that is no valid Protobuf still gives tokens, since its errors are the parser's to tell.
pub(crate) fn tokens(text: &str) -> Vec<Token<'_>> {
    let is_in_word = |c: char| c.is_ascii_alphanumeric() || c == '_';
    let mut found = Vec::new();
    let mut offset = 0;
    while let Some(first) = text[offset..].chars().next() {
        let rest = &text[offset..];
        let comment = match rest.get(..2) {
            Some("//") => Some(rest.find('\n').unwrap_or(rest.len())),
            Some("/*") => Some(rest[2..].find("*/").map_or(rest.len(), |end| end + 4)),
            _ => None,
        };
        let length = comment.unwrap_or_else(|| match first {
            '"' | '\'' => string_length(rest, first),
            _ if is_in_word(first) => rest.find(|c| !is_in_word(c)).unwrap_or(rest.len()),
            _ => first.len_utf8(),
        });
        if comment.is_none() && !first.is_whitespace() {
            found.push(Token { offset, text: &rest[..length] });
        }
        offset += length;
    }
    found
}

fn string_length(text: &str, quote: char) -> usize {
    let mut is_escaped = false;
    for (offset, next) in text.char_indices().skip(1) {
        if next == '\n' || next == quote && !is_escaped {
            return offset + 1;
        }
        is_escaped = !is_escaped && next == '\\';
    }
    text.len()
}

/// The offset of the first bracket that lies within `limit` others.
pub(crate) fn too_deep(tokens: &[Token], limit: usize) -> Option<usize> {
    // The braces are counted apart, so that no stray `>` hides one.
    let mut braces = 0_usize;
    let mut others = 0_usize;
    for token in tokens {
        match token.text {
            "{" => braces += 1,
            "}" => braces = braces.saturating_sub(1),
            "<" | "[" => others += 1,
            ">" | "]" => others = others.saturating_sub(1),
            _ => {}
        }
        if braces + others > limit {
            return Some(token.offset);
        }
    }
    None
}
