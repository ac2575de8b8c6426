//! The definition of a column. Each of its options is read, known to say nothing of values, or listed as skipped.

use sqlparser::tokenizer::Token;

use super::column_type::{ColumnType, is_name_and_type};
use super::definition::{Column, ColumnOrigin, Constraint, ConstraintForm, ConstraintKind};
use super::statement::Tokens;
use super::{Dialect, constraint};
use crate::Mistake;

/// The options that say something of a column's values, or of where they are.
const MEANINGFUL: [&str; 16] = [
    "NOT",
    "NULL",
    "PRIMARY",
    "UNIQUE",
    "CHECK",
    "REFERENCES",
    "FOREIGN KEY",
    "CONSTRAINT",
    "COMMENT",
    "KEY",
    "GENERATED",
    "AS",
    "METADATA",
    "HEADERS",
    "MATERIALIZED",
    "ALIAS",
];

/// The options that say how a column is filled or stored: those that stand alone,
const FLAGS: [&str; 19] = [
    "AUTO_INCREMENT",
    "DISTKEY",
    "SORTKEY",
    "ROWGUIDCOL",
    "SPARSE",
    "FILESTREAM",
    "INVISIBLE",
    "VISIBLE",
    "HIDDEN",
    "STORED",
    "VIRTUAL",
    "PERSISTED",
    "PERSISTENT",
    "BINARY",
    "ASCII",
    "UNICODE",
    "FOR BIT DATA",
    "WITH OPTIONS",
    "FIRST",
];
/// those that take one name or one bracket,
const SETTINGS: [&str; 16] = [
    "COLLATE",
    "CHARACTER SET",
    "CHARSET",
    "ENCODE",
    "CODEC",
    "OPTIONS",
    "STORAGE",
    "COMPRESSION",
    "COLUMN_FORMAT",
    "SRID",
    "MASKED WITH",
    "ENCRYPTED WITH",
    "WITH TAG",
    "TAG",
    "MASK",
    "AFTER",
];
/// and those that go on until the next option.
const OPEN_ENDED: [&str; 11] = [
    "DEFAULT ON NULL",
    "DEFAULT",
    "WITH DEFAULT",
    "ON UPDATE",
    "IDENTITY",
    "AUTOINCREMENT",
    "TTL",
    "WITH MASKING POLICY",
    "MASKING POLICY",
    "WITH PROJECTION POLICY",
    "ENCRYPT",
];

#[derive(Clone)]
pub(super) struct ColumnDefinition {
    pub column: Column,
    pub constraints: Vec<Constraint>,
}

impl ColumnDefinition {
    pub fn read(mut tokens: Tokens<'_>) -> Result<Self, Mistake> {
        let place = tokens.place();
        let is_quoted = tokens.word().is_none_or(|word| word.quote_style.is_some());
        let Some(name) = tokens.name().or_else(|| tokens.string()).filter(|name| !name.is_empty()) else {
            return Err(Mistake::error(&place, "expected the name of a column").with_hint(HINT));
        };
        let column = Column { is_quoted, ..Column::new(name, place) };
        Self::with_type_and_options(column, tokens)
    }

    /// Reads what follows the name.
    pub fn with_type_and_options(mut column: Column, mut tokens: Tokens<'_>) -> Result<Self, Mistake> {
        if !tokens.is_any(&MEANINGFUL) && !tokens.is_any(&["DEFAULT", "COLLATE", "WITH OPTIONS"]) {
            column.kind = ColumnType::read(&mut tokens);
        }
        if column.kind.as_ref().and_then(ColumnType::spelling).is_some_and(|text| text.ends_with("serial")) {
            column.is_required = Some(true);
        }
        let mut definition = Self { column, constraints: Vec::new() };
        while !tokens.is_empty() {
            definition.option(&mut tokens)?;
        }
        Ok(definition)
    }

    /// Takes at least one token.
    fn option(&mut self, tokens: &mut Tokens<'_>) -> Result<(), Mistake> {
        if tokens.eat_any(&FLAGS) || constraint::eat_characteristic(tokens) {
            return Ok(());
        } else if tokens.eat("COLLATE") {
            self.column.collation =
                tokens.dotted_name().pop().or_else(|| tokens.string()).map(|name| name.to_lowercase());
            return Ok(());
        } else if tokens.eat_any(&SETTINGS) {
            if tokens.dotted_name().is_empty() {
                tokens.take_item();
            }
            return Ok(());
        } else if tokens.eat_any(&OPEN_ENDED) {
            tokens.eat("NULL");
            return self.refuse_missing_comma(&take_until_option(tokens));
        } else if self.origin(tokens) {
            return Ok(());
        }
        let start = tokens.clone();
        let name = if tokens.eat("CONSTRAINT") { tokens.name() } else { None };
        let column = &mut self.column;
        if tokens.eat("NOT NULL") {
            column.is_required = Some(true);
        } else if tokens.eat("NULL") {
            column.is_required = Some(false);
        } else if tokens.eat("COMMENT") {
            column.comment = tokens.string();
        } else if let Some(kinds) = constraint::of_column(tokens) {
            let place = column.place.clone();
            for kind in kinds {
                self.add(Constraint { name: name.clone(), ..Constraint::new(kind, Vec::new(), place.clone()) });
            }
        } else if name.is_none() {
            self.unknown_option(start, tokens)?;
        }
        Ok(())
    }

    /// Takes an option that says where the values come from.
    fn origin(&mut self, tokens: &mut Tokens<'_>) -> bool {
        let column = &mut self.column;
        let is_of_reader = matches!(tokens.dialect(), Dialect::Flink | Dialect::KsqlDb | Dialect::Other);
        if tokens.dialect() != Dialect::MySql && tokens.eat("KEY") {
            column.origin = ColumnOrigin::KafkaKey;
        } else if tokens.eat("METADATA") {
            let key = if tokens.eat("FROM") { tokens.string() } else { Some(column.name.clone()) };
            let is_timestamp = key.as_deref() == Some("timestamp");
            column.origin = if is_timestamp { ColumnOrigin::KafkaTimestamp } else { ColumnOrigin::Metadata };
        } else if tokens.eat_any(&["HEADERS", "HEADER"]) {
            tokens.bracketed();
            column.origin = ColumnOrigin::Metadata;
        } else if tokens.eat_any(&["MATERIALIZED", "ALIAS"]) {
            take_until_option(tokens);
            column.origin = ColumnOrigin::Computed;
        } else if column.kind.is_none() && tokens.eat("AS") {
            tokens.take_until(|next| next.is("COMMENT"));
            column.origin = if is_of_reader { ColumnOrigin::Computed } else { ColumnOrigin::Generated };
        } else if tokens.eat_any(&[
            "GENERATED ALWAYS AS",
            "GENERATED BY DEFAULT ON NULL AS",
            "GENERATED BY DEFAULT AS",
            "AS",
        ]) {
            if tokens.bracketed().is_some() {
                column.origin = ColumnOrigin::Generated;
            } else {
                take_until_option(tokens);
            }
        } else {
            return false;
        }
        true
    }

    fn unknown_option<'a>(&mut self, start: Tokens<'a>, tokens: &mut Tokens<'a>) -> Result<(), Mistake> {
        let word = start.tail().word().map_or("", |word| &word.value);
        if start.is("NOT") && crate::suggest(word, ["null"]).is_some() {
            return Err(Mistake::error(&start.place(), "expected `NOT NULL`").with_hint(HINT));
        } else if is_name_and_type(&start) {
            return Err(self.missing_comma());
        }
        *tokens = start.tail();
        take_until_option(tokens);
        self.add(Constraint::unread("option", &start.before(tokens)));
        Ok(())
    }

    fn add(&mut self, constraint: Constraint) {
        let columns = vec![self.column.name.clone()];
        self.constraints.push(Constraint { columns, form: ConstraintForm::OfColumn, ..constraint });
    }

    /// Refuses an option's expression in which a line starts with a name and a type.
    fn refuse_missing_comma(&self, expression: &Tokens<'_>) -> Result<(), Mistake> {
        let mut rest = expression.tail();
        rest.take_until(|next| next.gap().contains('\n') && is_name_and_type(next));
        if rest.is_empty() { Ok(()) } else { Err(self.missing_comma()) }
    }

    fn missing_comma(&self) -> Mistake {
        Mistake::error(&self.column.place, "a comma is missing after this column").with_hint(HINT)
    }

    pub fn is_understood(&self) -> bool {
        !self.constraints.iter().any(|it| matches!(it.kind, ConstraintKind::Unchecked { id: "option", .. }))
    }
}

const HINT: &str = "write a column as `name TYPE [NOT NULL]`";

fn take_until_option<'a>(tokens: &mut Tokens<'a>) -> Tokens<'a> {
    tokens.take_until(|next| {
        let is_in_expression = matches!(next.previous(), Token::DoubleColon | Token::Period);
        !is_in_expression && [&MEANINGFUL[..], &FLAGS, &SETTINGS, &OPEN_ENDED].iter().any(|words| next.is_any(words))
    })
}
