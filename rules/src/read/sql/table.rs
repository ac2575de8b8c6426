//! `CREATE TABLE`, and the statements of a dump that add to a table.

use std::collections::HashMap;
use std::ops::Range;

use sqlparser::ast::{ColumnOption, ColumnOptionDef, Expr, ForeignKeyConstraint, Ident, IndexColumn, TableConstraint};
use sqlparser::dialect::{Dialect, GenericDialect, MsSqlDialect, MySqlDialect, PostgreSqlDialect};
use sqlparser::parser::{Parser, ParserError, ParserOptions};
use sqlparser::tokenizer::Token;

use super::statement::Statement;
use crate::read::table::{Check, Skip, Table, check_functions, database_type, skip};
use crate::read::{Reading, native};
use crate::{Contract, Field, FieldType, Mistake, Place};

/// Dropping a tree recurses as deep as its longest chain of operators.
const MAX_ELEMENT_TOKENS: usize = 8_192;

/// The words that end a column's type.
const OPTION_WORDS: [&str; 21] = [
    "NOT",
    "NULL",
    "PRIMARY",
    "UNIQUE",
    "CHECK",
    "REFERENCES",
    "CONSTRAINT",
    "DEFAULT",
    "GENERATED",
    "COLLATE",
    "COMMENT",
    "AUTO_INCREMENT",
    "AUTOINCREMENT",
    "IDENTITY",
    "ON",
    "OPTIONS",
    "CHARACTER SET",
    "KEY",
    "METADATA",
    "AS",
    "HEADERS",
];
const CONSTRAINT_WORDS: [&str; 7] =
    ["CONSTRAINT", "PRIMARY KEY", "FOREIGN KEY", "UNIQUE", "CHECK", "FULLTEXT", "EXCLUDE USING"];

/// The tables of one file.
#[derive(Default)]
pub(super) struct Tables {
    tables: Vec<Table>,
    /// The position of each by its name in lower case.
    by_name: HashMap<String, usize>,
    /// The values of each enum type, by its name in lower case.
    enums: HashMap<String, Vec<String>>,
    /// A foreign key may name a table whose own key comes later.
    foreign_keys: Vec<(usize, Check, Vec<String>, ForeignKeyConstraint)>,
}

impl Tables {
    pub fn create(&mut self, statement: &Statement<'_>, name_at: usize, reading: &mut Reading<'_>) {
        let (parts, open) = statement.name(name_at);
        let (Some(name), Some(end)) = (parts.last(), statement.bracketed(open)) else {
            let hint = "write `CREATE TABLE name (column TYPE, ...)`";
            return reading.error(&statement.place(open), "expected a name, and columns in brackets", hint);
        };
        let at = self.tables.len();
        self.by_name.insert(name.to_lowercase(), at);
        self.tables.push(Table::closed(name, &statement.place(name_at)));
        let elements = statement.elements(open + 1..end - 1);
        let is_constraint = |element: &Range<usize>| is_constraint(statement, element.start);
        let (constraints, columns): (Vec<_>, Vec<_>) = elements.into_iter().partition(is_constraint);
        // A column's check may name a later column.
        let options: Vec<_> =
            columns.into_iter().filter_map(|column| reading.report(self.column(at, statement, column))?).collect();
        for (column, place, options) in options {
            options.into_iter().for_each(|option| self.option(at, &column, option, &place));
        }
        for element in constraints {
            reading.report(self.constraint(at, statement, element));
        }
        let topic = (end..statement.len()).find(|at| {
            matches!(statement.text(*at..at + 1).to_lowercase().as_str(), "'topic'" | "kafka_topic" | "topic")
        });
        self.tables[at].contract.source.topic =
            topic.and_then(|at| statement.string(at + 2)).filter(|topic| native::is_topic(topic));
    }

    /// `ALTER TABLE name ADD CONSTRAINT ...`, `CREATE UNIQUE INDEX` or `CREATE TYPE ... AS ENUM`. False for any other.
    pub fn amend(&mut self, statement: &Statement<'_>, reading: &mut Reading<'_>) -> bool {
        let table_after = |at: usize| {
            let (parts, next) = statement.name(statement.after(at, "ONLY").unwrap_or(at));
            Some((*self.by_name.get(&parts.last()?.to_lowercase())?, next))
        };
        if let Some((at, next)) = statement.after(0, "ALTER TABLE").and_then(table_after) {
            let actions = statement.elements(next..statement.len());
            let adds = |action: &Range<usize>| {
                statement.is_word(action.start, "ADD") && is_constraint(statement, action.start + 1)
            };
            for action in actions.iter().filter(|action| adds(action)) {
                reading.report(self.constraint(at, statement, action.start + 1..action.end));
            }
            return actions.iter().all(|action| {
                adds(action)
                    || statement.is_word(action.start, "OWNER")
                    || statement.is_word(action.start + 4, "DEFAULT")
            });
        }
        if let Some(start) = statement.after(0, "CREATE UNIQUE INDEX")
            && let Some((at, next)) =
                (start..statement.len()).find_map(|at| statement.after(at, "ON")).and_then(table_after)
        {
            let open = statement.after(next, "USING").map_or(next, |at| at + 1);
            let end = statement.bracketed(open).unwrap_or(open + 2);
            let columns: Vec<_> = statement
                .elements(open + 1..end - 1)
                .into_iter()
                .map(|column| statement.text(column).trim_matches(['"', '`']).into())
                .collect();
            let (table, mut check) =
                (&mut self.tables[at], Check::new(Some(&columns.join("_")), "unique", None, &statement.place(0)));
            let filter = statement.after(end, "WHERE").map(|at| statement.text(at..statement.len()));
            let outcome = table.filter(&mut check, filter).and_then(|()| table.duplicates(&check, &columns));
            table.settle(&check.id, &check.place, outcome);
            return true;
        }
        let Some((parts, next)) = statement.after(0, "CREATE TYPE").map(|at| statement.name(at)) else { return false };
        let values = statement.after(next, "AS ENUM").map(|open| statement.strings(open..statement.len()));
        values.zip(parts.last()).map(|(values, name)| self.enums.insert(name.to_lowercase(), values)).is_some()
    }

    pub fn is_empty(&self) -> bool {
        self.tables.is_empty()
    }

    pub fn finish(mut self, reading: &mut Reading<'_>) -> Vec<Contract> {
        for (at, check, from, key) in std::mem::take(&mut self.foreign_keys) {
            let name = key.foreign_table.0.last().and_then(|part| part.as_ident()).map_or("", |name| &name.value);
            let other = self.by_name.get(&name.to_lowercase()).map(|at| &self.tables[*at].contract);
            let name = other.map_or(name, |other| &other.name).to_owned();
            let to = match other {
                Some(other) if key.referred_columns.is_empty() => other.primary_key.clone(),
                _ => key.referred_columns.into_iter().map(|column| column.value).collect(),
            };
            let table = &mut self.tables[at];
            let outcome = if to.is_empty() {
                skip("it does not name the column that it refers to")
            } else {
                table.references(&check, &from, &name, &to)
            };
            table.settle(&check.id, &check.place, outcome);
        }
        self.tables.into_iter().map(|table| table.finish(None, reading)).collect()
    }

    /// Declares a column, and gives its name, its place and its options.
    fn column(
        &mut self,
        at: usize,
        statement: &Statement<'_>,
        element: Range<usize>,
    ) -> Result<Option<(String, Place, Vec<ColumnOptionDef>)>, Mistake> {
        let (table, place) = (&mut self.tables[at], statement.place(element.start));
        let mistake =
            |message: &str| Mistake::error(&place, message).with_hint("write a column as `name TYPE [NOT NULL]`");
        if let Some(name_at) = statement.after(element.start, "WATERMARK FOR") {
            let outcome = table.event_time(&statement.name(name_at).0.join("."));
            table.settle("watermark", &place, outcome);
            return Ok(None);
        }
        let Token::Word(name) = statement.token(element.start) else {
            return Err(mistake("expected the name of a column"));
        };
        let ends_type = |at: &usize| OPTION_WORDS.iter().any(|words| statement.after(*at, words).is_some());
        let type_end =
            statement.outermost(element.start + 1..element.end).into_iter().find(ends_type).unwrap_or(element.end);
        if ["METADATA", "HEADERS"].iter().any(|word| statement.is_word(type_end, word))
            || type_end == element.start + 1 && statement.is_word(type_end, "AS")
        {
            table.skip(&name.value, "this column is computed, and is in no message", &place);
            return Ok(None);
        }
        let kind = statement.text(element.start + 1..type_end);
        let allowed = match statement.is_word(element.start + 1, "ENUM") {
            true => Some(statement.strings(element.start..type_end)),
            false => self.enums.get(&kind.rsplit('.').next().unwrap_or(kind).trim_matches('"').to_lowercase()).cloned(),
        };
        match allowed {
            Some(allowed) => table.add(Field {
                name: name.value.clone(),
                kind: FieldType::String,
                allowed: Some(allowed),
                place: place.clone(),
                ..Field::default()
            }),
            None if lacks_comma(statement, element.start + 1..type_end) => {
                return Err(mistake("a comma is missing after this column"));
            }
            None if kind.is_empty() => return Err(mistake("this column has no type")),
            None => {
                table.add_column(&name.value, Some(kind), &place).required = kind.to_lowercase().ends_with("serial")
            }
        }
        // ksqlDB's `KEY` says where the value travels, and is no constraint.
        let options = statement.after(type_end, "KEY").unwrap_or(type_end).min(element.end)..element.end;
        let definition = parse(statement, "c INT ", options, |parser| parser.parse_column_def())?;
        Ok(Some((name.value.clone(), place, definition.options)))
    }

    fn option(&mut self, at: usize, column: &str, ColumnOptionDef { name, option }: ColumnOptionDef, place: &Place) {
        let table = &mut self.tables[at];
        let check = |kind| Check::new(Some(column), kind, name.as_ref().map(|name| name.value.as_str()), place);
        let outcome = match option {
            ColumnOption::NotNull => table.field(column, None).map(|field| field.required = true),
            ColumnOption::Comment(text) => {
                table.field(column, None).map(|field| field.description = Some(text.replace("''", "'")))
            }
            ColumnOption::PrimaryKey(_) => {
                table.primary_key(&[table.contract.primary_key.clone(), vec![column.into()]].concat())
            }
            ColumnOption::Unique(_) => {
                table.duplicates(&Check::new(Some(column), "unique", None, place), &[column.into()])
            }
            ColumnOption::Check(stated) => {
                add_check(table, &check("check"), &stated.expr);
                Ok(())
            }
            ColumnOption::ForeignKey(key) => {
                return self.foreign_keys.push((at, check("foreign_key"), vec![column.into()], key));
            }
            _ => Ok(()),
        };
        table.settle(&check("constraint").id, place, outcome);
    }

    fn constraint(&mut self, at: usize, statement: &Statement<'_>, element: Range<usize>) -> Result<(), Mistake> {
        let (table, place) = (&mut self.tables[at], statement.place(element.start));
        let unknown = |Skip(reason)| Mistake::error(&place, reason).with_hint("a key is made of the table's columns");
        let named = |name: &Option<Ident>, column: Option<&str>, kind| {
            Check::new(column, kind, name.as_ref().map(|name| name.value.as_str()), &place)
        };
        match parse(statement, "", element, |parser| parser.parse_optional_table_constraint())? {
            Some(TableConstraint::PrimaryKey(key)) => table.primary_key(&names(&key.columns)).map_err(unknown),
            Some(TableConstraint::Unique(key)) => {
                let columns = names(&key.columns);
                let name = key.name.filter(|_| columns.len() > 1);
                table.duplicates(&named(&name, Some(&columns.join("_")), "unique"), &columns).map_err(unknown)
            }
            Some(TableConstraint::Check(stated)) => {
                add_check(table, &named(&stated.name, None, "check"), &stated.expr);
                Ok(())
            }
            Some(TableConstraint::ForeignKey(key)) => {
                let from: Vec<_> = key.columns.iter().map(|column| column.value.clone()).collect();
                self.foreign_keys.push((at, named(&key.name, Some(&from.join("_")), "foreign_key"), from, key));
                Ok(())
            }
            Some(TableConstraint::Index(_) | TableConstraint::FulltextOrSpatial(_)) => Ok(()),
            _ => {
                table.skip("constraint", "only a database can check this kind of constraint", &place);
                Ok(())
            }
        }
    }
}

/// The compiler reports a column that the table does not have.
fn add_check(table: &mut Table, check: &Check, passes: &Expr) {
    let outcome = check_functions(passes).and_then(|()| table.rows(check, &passes.to_string()));
    table.settle(&check.id, &check.place, outcome);
}

fn is_constraint(statement: &Statement<'_>, at: usize) -> bool {
    // MySQL's `KEY name (column)` must be told from a column `key VARCHAR(10)`.
    let lists_columns =
        |open| *statement.token(open) == Token::LParen && matches!(statement.token(open + 1), Token::Word(_));
    let is_index = ["KEY", "INDEX"].iter().any(|word| statement.is_word(at, word))
        && (lists_columns(at + 1) || lists_columns(at + 2));
    is_index || CONSTRAINT_WORDS.iter().any(|words| statement.after(at, words).is_some())
}

/// Whether what stands for a type is a type, a name and another type.
fn lacks_comma(statement: &Statement<'_>, tokens: Range<usize>) -> bool {
    let is_type = |tokens| database_type(statement.text(tokens), &Place::default()).is_ok();
    let mut words = statement.outermost(tokens.clone()).into_iter().take(6);
    !is_type(tokens.clone()) && words.any(|at| is_type(tokens.start..at) && is_type(at + 1..at + 2))
}

fn names(columns: &[IndexColumn]) -> Vec<String> {
    let name = |column: &IndexColumn| match &column.column.expr {
        Expr::Identifier(name) => name.value.clone(),
        other => other.to_string(),
    };
    columns.iter().map(name).collect()
}

/// Parses some tokens after `opening`, in the first dialect that takes them all.
fn parse<T>(
    statement: &Statement<'_>,
    opening: &str,
    tokens: Range<usize>,
    part: fn(&mut Parser<'_>) -> Result<T, ParserError>,
) -> Result<T, Mistake> {
    let place = statement.place(tokens.start);
    if tokens.len() > MAX_ELEMENT_TOKENS {
        return Err(
            Mistake::error(&place, format!("this is longer than {MAX_ELEMENT_TOKENS} tokens")).with_hint("split it up")
        );
    }
    let sql = format!("{opening}{}", statement.text(tokens));
    let attempt = |dialect: &dyn Dialect| {
        let mut parser =
            Parser::new(dialect).with_options(ParserOptions::new().with_unescape(false)).try_with_sql(&sql)?;
        let parsed = part(&mut parser)?;
        parser.expect_token(&Token::EOF).map(|_| parsed)
    };
    let others: [&dyn Dialect; 3] = [&PostgreSqlDialect {}, &MySqlDialect {}, &MsSqlDialect {}];
    attempt(&GenericDialect)
        .or_else(|error| others.into_iter().find_map(|dialect| attempt(dialect).ok()).ok_or(error))
        .map_err(|error| {
            let error = error.to_string();
            let cause = error.trim_start_matches("sql parser error: ").split(" at Line: ").next().unwrap_or_default();
            Mistake::error(&place, format!("this cannot be read as SQL: {cause}"))
                .with_hint("look for a missing comma or a mistyped word")
        })
}
