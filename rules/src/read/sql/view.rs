//! `CREATE MATERIALIZED VIEW`, which is either a view for stipule to keep or one of the database that the file is from.

use super::statement::Tokens;
use crate::{Mistake, Place, View};

/// The schemas in which stipule keeps its own relations.
const RESERVED_SCHEMAS: [&str; 4] = ["monitor", "checks", "messages", "findings"];

pub(super) struct ViewDefinition {
    pub is_materialized: bool,
    /// `None` for one that is plainly a database's: it is in another schema, or says whether to fill it.
    pub view: Option<Result<View, Mistake>>,
    pub place: Place,
}

impl ViewDefinition {
    /// `tokens` start with the name. The query stays as it was typed, and the engine parses it.
    pub fn read(tokens: Tokens<'_>, is_materialized: bool) -> Self {
        let is_filled_by_database = ["WITH NO DATA", "WITH DATA"].iter().any(|words| tokens.after(words).is_some());
        let place = tokens.place();
        let view = if is_filled_by_database { None } else { view(tokens) };
        Self { is_materialized, view, place }
    }
}

fn view(mut tokens: Tokens<'_>) -> Option<Result<View, Mistake>> {
    let place = tokens.place();
    let parts = tokens.dotted_name();
    let name = match &parts[..] {
        [name] => Some(name),
        [schema, name] if schema.eq_ignore_ascii_case("public") => Some(name),
        [schema, ..] if !RESERVED_SCHEMAS.contains(&schema.as_str()) => return None,
        _ => None,
    };
    let Some(name) = name.filter(|name| !name.is_empty() && !name.contains(char::is_control)) else {
        let mistake = Mistake::error(&place, "expected the name of a view");
        return Some(Err(mistake.with_hint("views live in the schema `public`")));
    };
    let columns = tokens.bracketed();
    if !tokens.eat("AS") || tokens.is_empty() {
        let mistake = Mistake::error(&tokens.place(), "expected `AS` and a query");
        return Some(Err(mistake.with_hint("write `CREATE MATERIALIZED VIEW name AS SELECT ...`")));
    }
    let query = tokens.text();
    let sql = match columns {
        Some(columns) => format!("SELECT * FROM ({query}) AS renamed ({})", columns.text()),
        None => query.into(),
    };
    Some(Ok(View { name: name.clone(), sql, metric: None, is_foreign: false, place: tokens.place() }))
}
