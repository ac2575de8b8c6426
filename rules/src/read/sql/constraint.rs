//! Keys, checks, references and indexes.

use sqlparser::tokenizer::Token;

use super::Dialect;
use super::column_type::is_name_and_type;
use super::condition::Condition;
use super::definition::{Constraint, ConstraintForm, ConstraintKind};
use super::qualified_name::QualifiedName;
use super::statement::Tokens;
use crate::Mistake;

/// What opens an element of a table that is no column.
const OPENINGS: [&str; 13] = [
    "CONSTRAINT",
    "PRIMARY KEY",
    "FOREIGN KEY",
    "UNIQUE",
    "CHECK",
    "FULLTEXT KEY",
    "FULLTEXT INDEX",
    "SPATIAL KEY",
    "SPATIAL INDEX",
    "EXCLUDE USING",
    "WATERMARK FOR",
    "PERIOD FOR",
    "SUPPLEMENTAL LOG",
];
const INDEXES: [&str; 7] = ["KEY", "INDEX", "FULLTEXT", "SPATIAL", "VECTOR", "PROJECTION", "FAMILY"];

/// When and how the database checks a constraint, and how it stores its index. stipule checks it all the same.
const FLAGS: [&str; 23] = [
    "DEFERRABLE",
    "NOT DEFERRABLE",
    "INITIALLY DEFERRED",
    "INITIALLY IMMEDIATE",
    "ENFORCED",
    "NOT ENFORCED",
    "NOT VALID",
    "ENABLE",
    "DISABLE",
    "VALIDATE",
    "NOVALIDATE",
    "RELY",
    "NORELY",
    "NOT FOR REPLICATION",
    "CLUSTERED",
    "NONCLUSTERED",
    "ASC",
    "DESC",
    "MATCH SIMPLE",
    "MATCH FULL",
    "NULLS DISTINCT",
    "USING BTREE",
    "USING HASH",
];
const ACTIONS: [&str; 5] = ["CASCADE", "RESTRICT", "NO ACTION", "SET NULL", "SET DEFAULT"];
/// Each opens the description of an index's storage, which goes on to the end.
const STORAGE: [&str; 13] = [
    "USING",
    "WITH",
    "ON",
    "INCLUDE",
    "STORING",
    "TABLESPACE",
    "COMMENT",
    "KEY_BLOCK_SIZE",
    "VISIBLE",
    "INVISIBLE",
    "PCTFREE",
    "LOGGING",
    "NOLOGGING",
];

/// Takes a clause that does not change what a constraint asks.
pub(super) fn eat_characteristic(tokens: &mut Tokens<'_>) -> bool {
    let mut rest = tokens.clone();
    if rest.eat_any(&["ON DELETE", "ON UPDATE"]) && rest.eat_any(&ACTIONS) {
        rest.bracketed();
    } else if rest.eat_any(&["ON CONFLICT", "USING INDEX TABLESPACE"]) {
        rest.take_item();
    } else {
        return tokens.eat_any(&FLAGS);
    }
    *tokens = rest;
    true
}

/// Takes a constraint that is an option of a column.
pub(super) fn of_column(tokens: &mut Tokens<'_>) -> Option<Vec<ConstraintKind>> {
    if tokens.eat_any(&["PRIMARY KEY", "KEY"]) {
        Some(primary_key(tokens.dialect()).into_iter().collect())
    } else if tokens.eat_any(&["UNIQUE KEY", "UNIQUE"]) {
        let nulls = tokens.eat("NULLS NOT DISTINCT").then(equal_nulls);
        Some([ConstraintKind::Unique { filter: None }].into_iter().chain(nulls).collect())
    } else if tokens.eat("CHECK") {
        check(tokens).map(|kind| vec![kind])
    } else if tokens.eat_any(&["FOREIGN KEY REFERENCES", "REFERENCES"]) {
        reference(tokens).map(|kind| vec![kind])
    } else {
        None
    }
}

/// Whether an element of a table is a constraint or an index.
pub(super) fn is_constraint(element: &Tokens<'_>) -> bool {
    if element.is_any(&OPENINGS) {
        // Flink and ksqlDB let a column have such a name, and a constraint may be named like a type.
        return element.is_any(&["CONSTRAINT", "UNIQUE"]) || !is_name_and_type(element);
    }
    // MySQL's `KEY name (column)` must be told from a column `key VARCHAR(10)`.
    let lists_columns = |mut tokens: Tokens<'_>| {
        tokens
            .bracketed()
            .is_some_and(|inside| matches!(inside.peek(), Token::Word(_) | Token::LParen) && !inside.is("MAX"))
    };
    let name = element.tail();
    let has_method = name.after("USING").or_else(|| name.after("GRANULARITY")).is_some();
    let is_of_type = name.is_any(&["ARRAY", "MAP", "ROW", "STRUCT", "NULLABLE", "LOWCARDINALITY"]);
    element.is_any(&INDEXES) && !is_of_type && (lists_columns(name.clone()) || lists_columns(name.tail()) || has_method)
        || element.is_any(&["VECTOR KEY", "VECTOR INDEX"])
        || element.is("INDEX") && name.tail().is_any(&["UNIQUE", "CLUSTERED", "NONCLUSTERED"])
        || element.is("EXCLUDE") && lists_columns(name)
}

/// What an element of a table asks of its rows.
pub(super) fn of_table(element: &Tokens<'_>) -> Result<Vec<Constraint>, Mistake> {
    let place = element.place();
    let mut tokens = element.clone();
    let mut name = None;
    if tokens.eat("CONSTRAINT") && !tokens.is_any(&OPENINGS) {
        name = tokens.name().or_else(|| tokens.string());
    }
    let new = |kind, columns| Constraint { name: name.clone(), ..Constraint::new(kind, columns, place.clone()) };
    let mut constraints = Vec::new();
    if tokens.eat("PRIMARY KEY") {
        let kind = primary_key(tokens.dialect());
        constraints.extend(kind.zip(key_columns(&mut tokens)).map(|(kind, columns)| new(kind, columns)));
        if tokens.dialect() == Dialect::ClickHouse {
            return Ok(constraints);
        }
    } else if tokens.eat("UNIQUE") || tokens.is("INDEX") && tokens.tail().tail().is("UNIQUE") {
        constraints = unique(&mut tokens, name.clone(), ConstraintForm::OfTable);
        constraints.iter_mut().for_each(|constraint| constraint.place = place.clone());
    } else if tokens.eat("CHECK") {
        constraints.extend(check(&mut tokens).map(|kind| new(kind, Vec::new())));
    } else if tokens.eat("FOREIGN KEY") {
        let columns = key_columns(&mut tokens).filter(|_| tokens.eat("REFERENCES"));
        constraints.extend(columns.zip(reference(&mut tokens)).map(|(columns, kind)| new(kind, columns)));
    } else if tokens.eat("NOT NULL") {
        constraints.extend(tokens.name().map(|column| new(ConstraintKind::NotNull, vec![column])));
        tokens.eat("NO INHERIT");
    } else if tokens.eat("WATERMARK FOR") {
        return Ok(vec![new(ConstraintKind::Watermark, vec![tokens.dotted_name().join(".")])]);
    } else if tokens.is("EXCLUDE") {
        let reason = "only a database can check this kind of constraint".into();
        return Ok(vec![new(ConstraintKind::Unchecked { id: "constraint", reason }, Vec::new())]);
    } else if tokens.is_any(&INDEXES) || tokens.is_any(&["DEFAULT", "PERIOD FOR", "SUPPLEMENTAL LOG"]) {
        return Ok(Vec::new());
    }
    if constraints.is_empty() {
        return Ok(vec![Constraint { name, ..Constraint::unread("constraint", element) }]);
    }
    while eat_characteristic(&mut tokens) {}
    if !tokens.is_empty() && !tokens.is_any(&STORAGE) {
        if is_name_and_type(&tokens) {
            return Err(Mistake::error(&place, "a comma is missing after this constraint").with_hint("add one"));
        }
        constraints.push(Constraint::unread("constraint", &tokens));
    }
    Ok(constraints)
}

/// Takes the rest of a unique key or index, from where its columns are the first brackets.
pub(super) fn unique(tokens: &mut Tokens<'_>, name: Option<String>, form: ConstraintForm) -> Vec<Constraint> {
    let place = tokens.place();
    let nulls = tokens.after("NULLS NOT DISTINCT").map(|_| equal_nulls());
    let filter = tokens.after("WHERE").map(|mut rest| {
        // SQL Server describes the index's storage after its filter.
        Condition::read(rest.take_until(|next| next.is("ON") || next.is("WITH") && !next.tail().is("TIME ZONE")))
    });
    let index_name = tokens.eat_any(&["KEY", "INDEX"]).then(|| tokens.name()).flatten();
    let mut found = match key_columns(tokens) {
        Some(columns) => Constraint::new(ConstraintKind::Unique { filter: filter.clone() }, columns, place),
        None => Constraint::unchecked("unique", "it is of an expression, and no column", place),
    };
    if filter.is_some() || nulls.is_some() {
        tokens.take_all();
    }
    // The name of a MySQL index lets it be dropped, and is no id for its rule.
    found.form = if index_name.is_some() && name.is_none() { ConstraintForm::Index } else { form };
    found.name = name.or(index_name);
    let nulls = nulls.map(|kind| Constraint { kind, ..found.clone() });
    [found].into_iter().chain(nulls).collect()
}

/// ClickHouse sorts by its primary key, which may repeat.
fn primary_key(dialect: Dialect) -> Option<ConstraintKind> {
    (dialect != Dialect::ClickHouse).then_some(ConstraintKind::PrimaryKey)
}

fn equal_nulls() -> ConstraintKind {
    ConstraintKind::Unchecked { id: "nulls_not_distinct", reason: "a key that has a NULL is never a repeat".into() }
}

fn check(tokens: &mut Tokens<'_>) -> Option<ConstraintKind> {
    tokens.eat("NOT FOR REPLICATION");
    // ClickHouse needs no brackets.
    let rest = tokens.tail();
    let is_enclosed = *tokens.peek() == Token::LParen && (rest.is_empty() || rest.is_any(&FLAGS));
    let is_bare = tokens.dialect() == Dialect::ClickHouse && !is_enclosed;
    let inside = if is_bare { tokens.take_all() } else { tokens.bracketed()? };
    Some(ConstraintKind::Check { condition: Condition::read(inside), is_inherited: !tokens.eat("NO INHERIT") })
}

/// Takes what follows `REFERENCES`.
fn reference(tokens: &mut Tokens<'_>) -> Option<ConstraintKind> {
    let table = QualifiedName::read(tokens)?;
    let columns = if *tokens.peek() == Token::LParen { key_columns(tokens)? } else { Vec::new() };
    Some(ConstraintKind::ForeignKey { table, columns })
}

/// Takes all through the first brackets, and gives the columns in them. `None` if one is an expression.
pub(super) fn key_columns(tokens: &mut Tokens<'_>) -> Option<Vec<String>> {
    tokens.take_until(|next| *next.peek() == Token::LParen);
    let column = |mut tokens: Tokens<'_>| {
        let name = tokens.name().or_else(|| tokens.string())?;
        // Values that are the same have the same start, so MySQL's `name(10)` asks at least this much.
        let has_length = |inside: Tokens<'_>| matches!(inside.peek(), Token::Number(..));
        let is_column = tokens.bracketed().is_none_or(has_length) && (tokens.is_empty() || tokens.word().is_some());
        is_column.then_some(name)
    };
    let columns: Vec<_> = tokens.bracketed()?.list().into_iter().map(column).collect::<Option<_>>()?;
    (!columns.is_empty()).then_some(columns)
}
