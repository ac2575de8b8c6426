//! `CREATE TABLE`, and the statements of a dump that add to a table.

use std::collections::HashMap;
use std::ops::{ControlFlow, Range};

use sqlparser::ast::{
    ColumnOption, ColumnOptionDef, Expr, ForeignKeyConstraint, Ident, TableConstraint, visit_expressions,
};
use sqlparser::dialect::{Dialect, GenericDialect, MsSqlDialect, MySqlDialect, PostgreSqlDialect};
use sqlparser::parser::{Parser, ParserError, ParserOptions};
use sqlparser::tokenizer::Token;

use super::key::{self, PROMISES, STORAGE};
use super::statement::Statement;
use crate::read::table::{Check, Skip, TableDefinition, check_functions, database_type, skip};
use crate::read::{Loader, native};
use crate::{Contract, Field, FieldType, Mistake, Place};

/// Dropping a tree recurses as deep as its longest chain of operators.
const MAX_ELEMENT_TOKENS: usize = 8_192;

/// The words that end a column's type, besides those that open an option.
const TYPE_ENDS: [&str; 6] = ["NOT", "NULL", "ON", "METADATA", "AS", "HEADERS"];
const CONSTRAINT_WORDS: [&str; 9] = [
    "CONSTRAINT",
    "PRIMARY KEY",
    "FOREIGN KEY",
    "UNIQUE",
    "CHECK",
    "FULLTEXT",
    "SPATIAL KEY",
    "SPATIAL INDEX",
    "EXCLUDE USING",
];

/// The name, the place and the options of a column.
type Column = (String, Place, Vec<ColumnOptionDef>);

/// The tables of one file.
#[derive(Default)]
pub(super) struct SqlTables {
    tables: Vec<TableDefinition>,
    /// The position of each by its name in lower case.
    by_name: HashMap<String, usize>,
    /// The values of each enum type, by its name in lower case.
    enums: HashMap<String, Vec<String>>,
    /// A foreign key may name a table whose own key comes later.
    foreign_keys: Vec<(usize, Check, Vec<String>, ForeignKeyConstraint)>,
}

impl SqlTables {
    pub fn create(&mut self, statement: &Statement<'_>, name_at: usize, loader: &mut Loader) {
        // The name of a project in BigQuery may have hyphens, and ClickHouse names a cluster after the table.
        let is_dot = |at: &usize| *statement.token(*at) == Token::Period;
        let qualifiers = (name_at..statement.len()).take_while(|at| *statement.token(*at) != Token::LParen);
        let start = qualifiers.filter(is_dot).last().filter(|_| *statement.token(name_at + 1) == Token::Minus);
        let (parts, open) = statement.name(start.map_or(name_at, |dot| dot + 1));
        let open = statement.after(open, "ON CLUSTER").map_or(open, |at| at + 1);
        let (Some(name), Some(end)) = (parts.last(), statement.bracketed(open)) else {
            let hint = "write `CREATE TABLE name (column TYPE, ...)`";
            return loader.error(&statement.place(open), "expected a name, and columns in brackets", hint);
        };
        let at = self.tables.len();
        self.by_name.insert(name.to_lowercase(), at);
        self.tables.push(TableDefinition::closed(name, &statement.place(name_at)));
        let elements = statement.elements(open + 1..end - 1);
        let (constraints, columns): (Vec<_>, Vec<_>) =
            elements.into_iter().partition(|element| is_constraint(statement, element.start));
        // A column's check may name a later column.
        let options: Vec<_> =
            columns.into_iter().filter_map(|column| loader.report(self.column(at, statement, column))?).collect();
        for column in options {
            self.options(at, column);
        }
        for element in constraints {
            loader.report(self.constraint(at, statement, element));
        }
        let topic = (end..statement.len()).find(|at| {
            matches!(statement.text(*at..at + 1).to_lowercase().as_str(), "'topic'" | "kafka_topic" | "topic")
        });
        self.tables[at].contract.source.topic =
            topic.and_then(|at| statement.string(at + 2)).filter(|topic| native::is_topic(topic));
    }

    /// `ALTER TABLE`, `CREATE UNIQUE INDEX` or `CREATE TYPE ... AS ENUM`. False for any other, or if some of it is not read.
    pub fn amend(&mut self, statement: &Statement<'_>, loader: &mut Loader) -> bool {
        let table_after = |at: usize| {
            let (parts, next) = statement.name(statement.past(at, &["IF EXISTS", "ONLY"]));
            Some((*self.by_name.get(&parts.last()?.to_lowercase())?, next))
        };
        if let Some((at, next)) = statement.after(0, "ALTER TABLE").and_then(table_after) {
            let actions = statement.elements(statement.past(next, &["WITH CHECK", "WITH NOCHECK"])..statement.len());
            return actions.into_iter().filter(|action| !self.alter(at, statement, action.clone(), loader)).count()
                == 0;
        }
        if let Some(start) = statement.after(0, "CREATE UNIQUE")
            && let Some((at, next)) =
                (start..statement.len()).find_map(|at| statement.after(at, "ON")).and_then(table_after)
        {
            let key = key::columns(statement, next..statement.len());
            let filter = key.as_ref().and_then(|(_, end)| statement.after(*end, "WHERE"));
            let filter = filter.map(|at| statement.text(at..statement.len()));
            add_unique(&mut self.tables[at], key.map(|(columns, _)| columns), filter, &statement.place(0));
            return true;
        }
        let Some((parts, next)) = statement.after(0, "CREATE TYPE").map(|at| statement.name(at)) else { return false };
        let values = statement.after(next, "AS ENUM").map(|open| statement.strings(open..statement.len()));
        values.zip(parts.last()).map(|(values, name)| self.enums.insert(name.to_lowercase(), values)).is_some()
    }

    /// One action of an `ALTER TABLE`. False if it is not read.
    fn alter(&mut self, at: usize, statement: &Statement<'_>, action: Range<usize>, loader: &mut Loader) -> bool {
        let words = statement.outermost(action.clone());
        let says = |keyword| words.iter().any(|at| statement.is_word(*at, keyword));
        // One `ADD` of SQL Server serves several constraints.
        let further = statement.is_word(action.start, "CONSTRAINT").then_some(action.start);
        if let Some(start) = statement.after(action.start, "ADD").or(further) {
            let column = statement.past(start, &["COLUMN", "IF NOT EXISTS"]);
            let name = statement.name(column).0.concat();
            if says("DEFAULT") && says("FOR") {
                // SQL Server calls a default a constraint.
            } else if is_constraint(statement, start) {
                loader.report(self.constraint(at, statement, start..action.end));
            } else if name.is_empty() || self.tables[at].path(&name).is_ok() {
                return false;
            } else {
                let is_position = |at: &usize| *at > column && statement.has_any(*at, &["AFTER", "FIRST"]);
                let end = words.iter().copied().find(is_position).unwrap_or(action.end);
                if let Some(column) = loader.report(self.column(at, statement, column..end)).flatten() {
                    self.options(at, column);
                }
            }
            return true;
        }
        if let Some(start) = statement.after(action.start, "ALTER") {
            let (name, next) = statement.name(statement.past(start, &["COLUMN"]));
            if statement.has_any(next, &["SET NOT NULL", "DROP NOT NULL"]) {
                let Ok(field) = self.tables[at].field(&name.concat(), None) else { return false };
                field.required = statement.is_word(next, "SET");
                return true;
            }
            return statement.has_any(next, &["SET DEFAULT", "DROP DEFAULT", "ADD GENERATED"]);
        }
        statement.has_any(action.start, &["OWNER", "REPLICA IDENTITY", "CHECK CONSTRAINT", "ENABLE", "DISABLE KEYS"])
    }

    pub fn is_empty(&self) -> bool {
        self.tables.is_empty()
    }

    pub fn finish(mut self, loader: &mut Loader) -> Vec<Contract> {
        for (at, check, from, key) in std::mem::take(&mut self.foreign_keys) {
            let name = key.foreign_table.0.last().and_then(|part| part.as_ident()).map_or("", |name| &name.value);
            let other = self.by_name.get(&name.to_lowercase()).map(|at| &self.tables[*at].contract);
            let name = other.map_or(name, |other| &other.name).to_owned();
            let spelled = |column: Ident| {
                let mut fields = other.into_iter().flat_map(|other| &other.fields);
                fields.find(|it| it.name.eq_ignore_ascii_case(&column.value)).map_or(column.value, |it| it.name.clone())
            };
            let to = match other {
                Some(other) if key.referred_columns.is_empty() => other.primary_key.clone(),
                _ => key.referred_columns.into_iter().map(spelled).collect(),
            };
            let table = &mut self.tables[at];
            let outcome = if to.is_empty() {
                skip("it does not name the column that it refers to")
            } else {
                table.references(&check, &from, &name, &to)
            };
            table.settle_check(&check, outcome);
        }
        self.tables.into_iter().map(|table| table.finish(None, loader)).collect()
    }

    /// Declares a column, but for its options.
    fn column(
        &mut self,
        at: usize,
        statement: &Statement<'_>,
        element: Range<usize>,
    ) -> Result<Option<Column>, Mistake> {
        let table = &mut self.tables[at];
        let place = statement.place(element.start);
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
        let ends_type =
            |at: &usize| [&TYPE_ENDS[..], &PROMISES, &STORAGE].iter().any(|words| statement.has_any(*at, words));
        let type_end =
            statement.outermost(element.start + 1..element.end).into_iter().find(ends_type).unwrap_or(element.end);
        if statement.has_any(type_end, &["METADATA", "HEADERS"])
            || type_end == element.start + 1 && statement.is_word(type_end, "AS")
        {
            table.skip(&name.value, "this column is computed, and is in no message", &place);
            return Ok(None);
        }
        let kind = statement.text(element.start + 1..type_end);
        let allowed = match statement.has_any(element.start + 1, &["ENUM", "ENUM8", "ENUM16"]) {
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
        let options = statement.past(type_end, &["KEY"]).min(element.end)..element.end;
        let read =
            |text: &str| parse(statement, &options, &format!("c INT {text}"), |parser| parser.parse_column_def());
        let definition = read(statement.text(options.clone()))
            .or_else(|mistake| read(&key::promises(statement, options.clone())).map_err(|_| mistake))?;
        Ok(Some((name.value.clone(), place, definition.options)))
    }

    fn options(&mut self, at: usize, (column, place, options): Column) {
        let column = column.as_str();
        for ColumnOptionDef { name, option } in options {
            let table = &mut self.tables[at];
            let check = |kind| Check::new(Some(column), kind, name.as_ref().map(|name| name.value.as_str()), &place);
            let outcome = match option {
                ColumnOption::NotNull => table.require(column),
                ColumnOption::Comment(text) => {
                    table.field(column, None).map(|field| field.description = Some(text.replace("''", "'")))
                }
                ColumnOption::PrimaryKey(_) => {
                    table.primary_key(&[table.contract.primary_key.clone(), vec![column.into()]].concat())
                }
                ColumnOption::Unique(_) => {
                    table.duplicates(&Check::new(Some(column), "unique", None, &place), &[column.into()])
                }
                ColumnOption::Check(stated) => {
                    add_check(table, &check("check"), &stated.expr);
                    Ok(())
                }
                ColumnOption::ForeignKey(key) => {
                    self.foreign_keys.push((at, check("foreign_key"), vec![column.into()], key));
                    Ok(())
                }
                _ => Ok(()),
            };
            table.settle_check(&check("constraint"), outcome);
        }
    }

    fn constraint(&mut self, at: usize, statement: &Statement<'_>, element: Range<usize>) -> Result<(), Mistake> {
        let table = &mut self.tables[at];
        let place = statement.place(element.start);
        let unknown = |Skip(reason)| Mistake::error(&place, reason).with_hint("a key is made of the table's columns");
        let named = |name: &Option<Ident>, column: Option<&str>, kind| {
            Check::new(column, kind, name.as_ref().map(|name| name.value.as_str()), &place)
        };
        let name = statement.after(element.start, "CONSTRAINT").filter(|at| !is_constraint(statement, *at));
        let start = name.map_or(statement.past(element.start, &["CONSTRAINT"]), |at| at + 1);
        let is_primary = statement.after(start, "PRIMARY KEY").is_some();
        if is_primary || statement.is_word(start, "UNIQUE") {
            return match key::columns(statement, start..element.end) {
                Some((_, end))
                    if end < element.end && database_type(statement.text(end + 1..end + 2), &place).is_ok() =>
                {
                    Err(Mistake::error(&place, "a comma is missing after this key").with_hint("add one"))
                }
                Some((columns, _)) if is_primary => table.primary_key(&columns).map_err(unknown),
                Some((columns, _)) => {
                    let name = name.filter(|_| columns.len() > 1).map(|at| statement.name(at).0.concat());
                    let check = Check::new(Some(&columns.join("_")), "unique", name.as_deref(), &place);
                    table.duplicates(&check, &columns).map_err(unknown)
                }
                None => {
                    add_unique(table, None, None, &place);
                    Ok(())
                }
            };
        } else if statement.has_any(start, &["KEY", "INDEX", "FULLTEXT", "SPATIAL"]) {
            return Ok(());
        }
        let is_adornment =
            |at: &usize| statement.has_any(*at, &["ENABLE", "NOT VALID", "NOT FOR REPLICATION", "RELY", "NORELY"]);
        let end = statement.outermost(start + 2..element.end).into_iter().find(is_adornment).unwrap_or(element.end);
        let sql = statement.text(element.start..end);
        match parse(statement, &element, sql, |parser| parser.parse_optional_table_constraint())? {
            Some(TableConstraint::Check(stated)) => add_check(table, &named(&stated.name, None, "check"), &stated.expr),
            Some(TableConstraint::ForeignKey(key)) => {
                let from: Vec<_> = key.columns.iter().map(|column| column.value.clone()).collect();
                self.foreign_keys.push((at, named(&key.name, Some(&from.join("_")), "foreign_key"), from, key));
            }
            _ => table.skip("constraint", "only a database can check this kind of constraint", &place),
        }
        Ok(())
    }
}

fn add_check(table: &mut TableDefinition, check: &Check, passes: &Expr) {
    // No database takes a column that the table lacks, so that is left for the compiler to report.
    let is_mistyped = visit_expressions(passes, |part| match part {
        Expr::Identifier(name) if name.quote_style.is_none() && table.path(&name.value).is_err() => {
            ControlFlow::Break(())
        }
        _ => ControlFlow::Continue(()),
    });
    let count = table.contract.rules.len();
    let outcome = check_functions(passes).and_then(|()| table.rows(check, &passes.to_string()));
    for rule in &mut table.contract.rules[count..] {
        rule.is_foreign = is_mistyped.is_continue();
    }
    table.settle_check(check, outcome);
}

/// An index of these columns, or with none of expressions.
fn add_unique(table: &mut TableDefinition, columns: Option<Vec<String>>, filter: Option<&str>, place: &Place) {
    let mut check = Check::new(columns.as_ref().map(|it| it.join("_")).as_deref(), "unique", None, place);
    let outcome = match columns {
        Some(columns) => table.filter(&mut check, filter).and_then(|()| table.duplicates(&check, &columns)),
        None => skip("it is of an expression, and no column"),
    };
    table.settle_check(&check, outcome);
}

fn is_constraint(statement: &Statement<'_>, at: usize) -> bool {
    // MySQL's `KEY name (column)` must be told from a column `key VARCHAR(10)`.
    let lists_columns =
        |open| *statement.token(open) == Token::LParen && matches!(statement.token(open + 1), Token::Word(_));
    let is_index = statement.has_any(at, &["KEY", "INDEX"]) && (lists_columns(at + 1) || lists_columns(at + 2));
    is_index || statement.has_any(at, &CONSTRAINT_WORDS)
}

/// Whether what stands for a type is a type, a name and another type.
fn lacks_comma(statement: &Statement<'_>, tokens: Range<usize>) -> bool {
    let is_type = |tokens| database_type(statement.text(tokens), &Place::default()).is_ok();
    let mut words = statement.outermost(tokens.clone()).into_iter().take(6);
    !is_type(tokens.clone()) && words.any(|at| is_type(tokens.start..at) && is_type(at + 1..at + 2))
}

/// Parses the SQL that stands for some tokens, in the first dialect that takes all of it.
fn parse<T>(
    statement: &Statement<'_>,
    tokens: &Range<usize>,
    sql: &str,
    part: fn(&mut Parser<'_>) -> Result<T, ParserError>,
) -> Result<T, Mistake> {
    let place = statement.place(tokens.start);
    if tokens.len() > MAX_ELEMENT_TOKENS {
        return Err(
            Mistake::error(&place, format!("this is longer than {MAX_ELEMENT_TOKENS} tokens")).with_hint("split it up")
        );
    }
    let attempt = |dialect: &dyn Dialect| {
        let mut parser =
            Parser::new(dialect).with_options(ParserOptions::new().with_unescape(false)).try_with_sql(sql)?;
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
