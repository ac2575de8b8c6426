//! Splits what a client sends into statements, and tells those that the session answers from those for the engine.

use postgres_protocol::escape::{escape_identifier, escape_literal};
use sqlparser::tokenizer::Token;

use super::Error;
use super::catalog::Lookup;
use super::settings::Settings;
use super::word::{Word, words};

#[derive(Debug, PartialEq)]
pub enum Statement {
    Empty,
    /// With its tag, and whether a transaction is open after it.
    Transaction(&'static str, bool),
    Set(String, String),
    Show(String),
    /// One prepared statement or all, with its tag.
    Deallocate(&'static str, Option<String>),
    /// There is nothing to do but to send this tag.
    Accepted(&'static str),
    Catalog(Lookup),
    /// With the number of characters before it.
    Query(String, usize),
}

/// Never none: text with only comments in it is one empty statement.
pub fn split(sql: &str, max_bytes: usize, settings: &Settings) -> Result<Vec<Statement>, Error> {
    // The engine has the words for what is too long, or has a quote that is never closed.
    let Some(words) = (sql.len() <= max_bytes).then(|| words(sql)).flatten() else {
        return Ok(vec![Statement::Query(sql.into(), 0)]);
    };
    let mut statements = Vec::new();
    let mut counted_bytes = 0;
    let mut characters_before = 0;
    for words in words.split(|word| word.token == Token::SemiColon).filter(|words| !words.is_empty()) {
        characters_before += sql[counted_bytes..words[0].place.start].chars().count();
        counted_bytes = words[0].place.start;
        statements.push(match command(words) {
            Some(command) => command,
            None if let Some(lookup) = Lookup::of(words)? => Statement::Catalog(lookup),
            None => Statement::Query(with_session_values(sql, words, settings)?, characters_before),
        });
    }
    Ok(if statements.is_empty() { vec![Statement::Empty] } else { statements })
}

fn command(words: &[Word]) -> Option<Statement> {
    let texts: Vec<_> = words.iter().map(Word::value).collect();
    let set = |name: &str, value: &[&str]| Statement::Set(name.to_lowercase(), value.concat().replace(',', ", "));
    Some(match texts.as_slice() {
        ["begin", ..] => Statement::Transaction("BEGIN", true),
        ["start", "transaction", ..] => Statement::Transaction("START TRANSACTION", true),
        ["rollback", rest @ ..] if rest.contains(&"to") => Statement::Accepted("ROLLBACK"),
        ["commit" | "end", rest @ ..] => Statement::Transaction("COMMIT", rest.ends_with(&["and", "chain"])),
        ["rollback" | "abort", rest @ ..] => Statement::Transaction("ROLLBACK", rest.ends_with(&["and", "chain"])),
        ["savepoint", _] => Statement::Accepted("SAVEPOINT"),
        ["release", ..] => Statement::Accepted("RELEASE"),
        ["reset", ..] => Statement::Accepted("RESET"),
        ["unlisten", _] => Statement::Accepted("UNLISTEN"),
        ["close", "all"] => Statement::Accepted("CLOSE CURSOR ALL"),
        ["discard", "all"] => Statement::Deallocate("DISCARD ALL", None),
        ["deallocate", .., "all"] => Statement::Deallocate("DEALLOCATE ALL", None),
        ["deallocate", .., name] => Statement::Deallocate("DEALLOCATE", Some((*name).into())),
        ["set", "session" | "local", rest @ ..] | ["set", rest @ ..] => match rest {
            ["time", "zone", value @ ..] => set("timezone", value),
            ["transaction" | "characteristics", modes @ ..] => {
                match modes.iter().find(|mode| ["serializable", "repeatable"].contains(mode)) {
                    Some(level) => set("transaction_isolation", &[level]),
                    None => Statement::Accepted("SET"),
                }
            }
            [name, "=" | "to", value @ ..] | [name, value @ ..] => set(name, value),
            [] => return None,
        },
        ["show", "tables" | "views" | "columns", ..] => return None,
        ["show", "time", "zone"] => Statement::Show("TimeZone".into()),
        ["show", "transaction", "isolation", "level"] => Statement::Show("transaction_isolation".into()),
        ["show", name] => Statement::Show((*name).into()),
        _ => return None,
    })
}

/// The text of a statement, with each call of a function such as `version()` replaced by its value.
fn with_session_values(sql: &str, words: &[Word], settings: &Settings) -> Result<String, Error> {
    let mut text = String::new();
    let mut copied = words[0].place.start;
    let mut depth = 0;
    let texts: Vec<_> = words.iter().map(|word| word.text.as_str()).collect();
    for (first, word) in words.iter().enumerate() {
        depth += word.depth();
        let before = first.checked_sub(1).map_or("", |before| texts[before]);
        let at = first + if texts[first..].starts_with(&["pg_catalog", "."]) { 2 } else { 0 };
        let (value, length) = match texts[at..] {
            _ if matches!(before, "." | "as") => continue,
            ["current_setting", "(", _, ")", ..] => (Some(settings.get(words[at + 2].value())?.to_owned()), 4),
            [name, "(", ")", ..] => (settings.function(name), 3),
            [name, ..] if name != "version" => (settings.function(name), 1),
            _ => continue,
        };
        let Some(value) = value else { continue };
        text += &format!("{}{}", &sql[copied..word.place.start], escape_literal(&value));
        let is_column =
            matches!(before, "select" | ",") && matches!(texts.get(at + length), None | Some(&("," | "from")));
        if depth == 0 && is_column {
            text += &format!(" AS {}", escape_identifier(texts[at]));
        }
        copied = words[at + length - 1].place.end;
    }
    Ok(text + &sql[copied..words[words.len() - 1].place.end])
}

#[cfg(test)]
mod tests {
    use super::Statement::*;
    use super::*;

    #[test]
    fn text_is_split_where_the_engine_would_split_it() {
        let settings = Settings::new(&[("user".into(), "o'x".into())].into());
        let query = |sql: &str, before| Query(sql.into(), before);
        for (sql, expected) in [
            ("-- ping", vec![Empty]),
            (" ; /* ; */ ;", vec![Empty]),
            ("SELECT 'é;'\r\n; -- ;\nSELECT \"a;\";", vec![query("SELECT 'é;'", 0), query("SELECT \"a;\"", 20)]),
            ("SELECT 'open;", vec![query("SELECT 'open;", 0)]),
            (
                "BEGIN READ ONLY;ROLLBACK TO a;END",
                vec![Transaction("BEGIN", true), Accepted("ROLLBACK"), Transaction("COMMIT", false)],
            ),
            ("SET SESSION TIME ZONE 'Asia/Tokyo'", vec![Set("timezone".into(), "Asia/Tokyo".into())]),
            ("SHOW TABLES", vec![query("SHOW TABLES", 0)]),
            (
                "SELECT version, 'version()' FROM contracts",
                vec![query("SELECT version, 'version()' FROM contracts", 0)],
            ),
            (
                "SELECT current_user, upper(pg_catalog.current_schema())",
                vec![query("SELECT 'o''x' AS \"current_user\", upper('public')", 0)],
            ),
        ] {
            assert_eq!(split(sql, 1_000, &settings).unwrap(), expected, "{sql}");
        }
    }
}
