//! Rewrites the text of a file of an edition so that the parser of proto3 reads it. Every line stays where it is.

use crate::tokens::Token;

/// The parser refuses `default` in proto3, and keeps an option of any other name.
pub(crate) const DEFAULT_OPTION: &str = "DEFAULT";

/// The quoted edition of a file that starts with `edition = "2023"`.
pub(crate) fn stated<'a>(tokens: &[Token<'a>]) -> Option<Token<'a>> {
    match tokens {
        [keyword, equals, edition, ..] if keyword.text == "edition" && equals.text == "=" => Some(*edition),
        _ => None,
    }
}

pub(crate) fn is_known(edition: Token) -> bool {
    matches!(edition.text.trim_matches(['"', '\'']), "2023" | "2024")
}

pub(crate) fn as_proto3(text: &str, tokens: &[Token]) -> String {
    let word = |index: usize| tokens.get(index).map_or("", |token| token.text);
    let blank = |token: &Token| " ".repeat(token.text.len());
    let mut rewritten = String::with_capacity(text.len());
    let mut copied = 0;
    let mut is_in_reserved = false;
    // The brackets that are open within the options of a field, or within the value of an option.
    let mut value_depth = 0_usize;
    for (index, token) in tokens.iter().enumerate() {
        let before = |count: usize| index.checked_sub(count).map_or(";", word);
        let starts_statement = value_depth == 0 && matches!(before(1), ";" | "{" | "}");
        match token.text {
            "[" => value_depth += 1,
            "{" if value_depth > 0 || before(1) == "=" => value_depth += 1,
            "]" | "}" => value_depth = value_depth.saturating_sub(1),
            "reserved" if starts_statement => is_in_reserved = matches!(word(index + 2), "," | ";"),
            ";" => is_in_reserved = false,
            _ => {}
        }
        let declares_type = matches!(word(index + 1), "message" | "enum") && word(index + 3) == "{";
        let replacement = match token.text {
            _ if index == 0 => "syntax".to_owned(),
            _ if index == 2 => "\"proto3\"".to_owned(),
            "export" | "local" if starts_statement && declares_type => blank(token),
            "option" if before(1) == "import" && word(index + 1).starts_with(['"', '\'']) => blank(token),
            "default" if value_depth == 1 && matches!(before(1), "[" | ",") && word(index + 1) == "=" => {
                DEFAULT_OPTION.to_owned()
            }
            // Only `default` takes `-inf` without quotes.
            "-" if before(2) == "default" && matches!(word(index + 1), "inf" | "nan") => String::new(),
            name @ ("inf" | "nan") if before(3) == "default" && before(1) == "-" => format!("\"-{name}\""),
            name if is_in_reserved && !starts_statement && token.is_word() => format!("\"{name}\""),
            _ => continue,
        };
        rewritten.push_str(&text[copied..token.offset]);
        rewritten.push_str(&replacement);
        copied = token.offset + token.text.len();
    }
    rewritten + &text[copied..]
}
