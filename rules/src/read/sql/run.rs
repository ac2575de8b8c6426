//! Runs the statements of a file against a catalog.

use std::ops::Range;

use sqlparser::tokenizer::Token;

use super::catalog::{Catalog, CatalogFull, MAX_COPIED};
use super::change::{Action, Change};
use super::definition::{ConstraintForm, Table, TableKind};
use super::opening::{IDLE, MODIFIERS, ON_ROWS, may_define_tables, opening, starts_statement};
use super::qualified_name::QualifiedName;
use super::script::Script;
use super::statement::{Context, Statement, Tokens};
use super::user_type::UserType;
use super::view::ViewDefinition;
use super::{Dialect, alter, constraint, create, dialect};
use crate::read::quoted;
use crate::{Mistake, Place};

/// All that a file defines.
pub(super) struct Definitions {
    pub catalog: Catalog,
    pub views: Vec<ViewDefinition>,
    /// The opening words of each statement that reads or writes rows.
    pub row_statements: Vec<(String, Place)>,
    /// Warnings of the statements that may matter and were not run, and errors of the file as a whole.
    pub mistakes: Vec<Mistake>,
}

pub(super) fn run(context: Context<'_>, script: &Script) -> Definitions {
    let catalog = Catalog::new(context.dialect);
    let mut found = Definitions { catalog, views: Vec::new(), row_statements: Vec::new(), mistakes: Vec::new() };
    if context.dialect == Dialect::MySql {
        // mysqldump writes `-- Host: localhost    Database: shop`.
        let stated = dialect::header(&context.file.text).find_map(|line| line.split_once("Database: "));
        found.catalog.schema = stated.map(|(_, name)| name.trim().into());
    }
    let mut commands = script.commands.iter().peekable();
    for bytes in &script.statements {
        while let Some(command) = commands.next_if(|command| command.start < bytes.start) {
            found.command(context, command.clone());
        }
        if found.statement(context, bytes.clone()).is_err() {
            let message = format!("this file's tables take more than {MAX_COPIED} columns and constraints from others");
            found.mistakes.push(Mistake::error(&context.file.place_of(bytes.start), message).with_hint("split it up"));
            return found;
        }
    }
    for command in commands {
        found.command(context, command.clone());
    }
    found
}

impl Definitions {
    fn warn(&mut self, place: &Place, message: String, hint: &str) {
        self.mistakes.push(Mistake::warning(place, message).with_hint(hint));
    }

    /// A command of psql.
    fn command(&mut self, context: Context<'_>, bytes: Range<usize>) {
        let mut words = context.file.text[bytes.clone()].split_whitespace();
        match words.next().unwrap_or_default() {
            "\\connect" | "\\c" => {
                let name = words.find(|word| !word.starts_with('-')).map(|word| word.trim_start_matches("\"dbname="));
                self.catalog.database = name.map(|name| name.trim_matches(['"', '\'', ';']).into());
            }
            "\\i" | "\\ir" | "\\include" | "\\include_relative" => {
                let message = "the file that this includes is not read as a part of this one".into();
                self.warn(&context.file.place_of(bytes.start), message, ONE_FILE);
            }
            _ => {}
        }
    }

    fn statement(&mut self, context: Context<'_>, bytes: Range<usize>) -> Result<(), CatalogFull> {
        let statement = match Statement::new(context, bytes.clone()) {
            Ok(statement) => statement,
            Err(error) => {
                let message = format!("this cannot be read as SQL, so it is left out: {}", error.message);
                self.warn(&context.file.place_of(bytes.start), message, "look for a mistyped quote");
                return Ok(());
            }
        };
        let mut tokens = statement.tokens();
        while !tokens.is_empty() {
            let start = tokens.clone();
            tokens.take_item();
            tokens.take_until(|next| starts_statement(&start, next));
            self.dispatch(start.before(&tokens))?;
        }
        Ok(())
    }

    fn dispatch(&mut self, mut tokens: Tokens<'_>) -> Result<(), CatalogFull> {
        let start = tokens.clone();
        let is_among = |phrases: &str| phrases.split(',').any(|phrase| start.is(phrase));
        if tokens.eat("CREATE") {
            return self.create(tokens, &start.place());
        } else if tokens.eat_any(&["ALTER TABLE", "ALTER FOREIGN TABLE", "ALTER IGNORE TABLE", "ALTER STREAM"]) {
            return self.alter(tokens, &start.place());
        } else if tokens.eat_any(&["ALTER TYPE", "ALTER DOMAIN"]) {
            self.alter_type(tokens, &start.place());
        } else if tokens.eat("RENAME TABLE") {
            for mut pair in tokens.list() {
                let old = QualifiedName::read(&mut pair).filter(|_| pair.eat("TO"));
                if let Some((old, new)) = old.zip(QualifiedName::read(&mut pair)) {
                    self.apply(&old, vec![Action::Rename(new)], true, &start.place())?;
                }
            }
        } else if tokens.eat_any(&["DROP TABLE", "DROP TEMPORARY TABLE", "DROP FOREIGN TABLE", "DROP STREAM"]) {
            tokens.eat("IF EXISTS");
            for name in tokens.list().iter_mut().filter_map(QualifiedName::read) {
                if let Some(at) = self.catalog.find(&self.catalog.qualified(&name)) {
                    self.catalog.tables[at].is_dropped = true;
                }
            }
        } else if tokens.eat("DROP INDEX") {
            self.drop_index(tokens);
        } else if tokens.eat("COMMENT ON") {
            self.comment(tokens);
        } else if tokens.eat("USE") {
            self.choose(tokens);
        } else if tokens.eat_any(&["SET search_path", "SET SCHEMA", "ALTER SESSION SET CURRENT_SCHEMA"]) {
            tokens.take_until(|next| !next.is("TO") && *next.peek() != Token::Eq);
            let names = tokens.list().into_iter().filter_map(|mut name| name.name().or_else(|| name.string()));
            let first = names.into_iter().find(|name| !name.is_empty() && !name.starts_with('$'));
            self.catalog.schema = first.or(self.catalog.schema.take());
        } else if is_among(ON_ROWS) {
            self.row_statements.push((opening(&start), start.place()));
        } else if !is_among(IDLE) && may_define_tables(&start) {
            let message = format!("{} is not a statement that stipule runs", quoted(&opening(&start)));
            self.warn(&start.place(), message, "write `CREATE TABLE name (...)`, or use a dump of the database");
        }
        Ok(())
    }

    /// `tokens` follow `CREATE`.
    fn create(&mut self, mut tokens: Tokens<'_>, place: &Place) -> Result<(), CatalogFull> {
        let start = tokens.clone();
        while MODIFIERS.split(',').any(|phrase| tokens.eat(phrase)) {}
        if tokens.is_any(&["ALGORITHM", "DEFINER"]) {
            tokens.take_until(|next| next.is_any(&["VIEW", "TRIGGER", "PROCEDURE", "FUNCTION", "EVENT"]));
        }
        let modifiers = start.before(&tokens);
        let kind = if tokens.is_any(&["TABLE FUNCTION", "SOURCE CONNECTOR", "TYPE BODY"]) {
            return Ok(());
        } else if tokens.eat("UNIQUE") {
            return self.unique_index(tokens, place);
        } else if tokens.eat_any(&["TYPE", "DOMAIN"]) {
            tokens.eat("IF NOT EXISTS");
            let name = QualifiedName::read(&mut tokens).map(|name| self.catalog.qualified(&name));
            if let Some(user_type) = name.and_then(|name| UserType::read(name, tokens)) {
                self.catalog.add_type(user_type);
            }
            return Ok(());
        } else if tokens.eat("VIEW") {
            TableKind::View
        } else if tokens.eat_any(&["STREAM", "SOURCE STREAM"]) {
            TableKind::Stream
        } else if tokens.eat_any(&["TABLE", "SOURCE TABLE", "SOURCE"]) {
            let is_virtual = modifiers.after("VIRTUAL").is_some();
            if is_virtual { TableKind::Derived } else { TableKind::Table }
        } else {
            if tokens.word().is_some_and(|word| crate::suggest(&word.value, ["table"]).is_some())
                && !tokens.is("TABLESPACE")
                || tokens.tail().is("TABLE") && !tokens.is_any(&["PUBLICATION", "TRIGGER"])
            {
                let message =
                    format!("{} is not a statement that stipule runs", quoted(&format!("CREATE {}", opening(&tokens))));
                self.warn(place, message, "write `CREATE TABLE name (...)`");
            }
            return Ok(());
        };
        let may_exist = tokens.eat("IF NOT EXISTS");
        if kind == TableKind::View {
            self.views.push(ViewDefinition::read(tokens.clone(), modifiers.after("MATERIALIZED").is_some()));
        }
        let place = tokens.place();
        let Some(name) =
            QualifiedName::read(&mut tokens).or_else(|| QualifiedName::of(Vec::from_iter(tokens.string())))
        else {
            if kind != TableKind::View {
                self.warn(
                    &place,
                    "this table has no name, so it is left out".into(),
                    "write `CREATE TABLE name (...)`",
                );
            }
            return Ok(());
        };
        let table = Table { name: self.catalog.qualified(&name), place, kind, ..Table::default() };
        if kind == TableKind::View {
            self.catalog.add(table);
            return Ok(());
        }
        self.create_table(tokens, table, may_exist, modifiers.is("OR"))
    }

    fn create_table(
        &mut self,
        tokens: Tokens<'_>,
        mut table: Table,
        may_exist: bool,
        replaces: bool,
    ) -> Result<(), CatalogFull> {
        // SQL Server's `#name` lasts for one session, and SQLite keeps tables for itself.
        if table.name.name.starts_with('#') || table.name.name.starts_with("sqlite_") {
            table.kind = TableKind::View;
        }
        let earlier = self.catalog.find(&table.name).filter(|at| self.catalog.tables[*at].name == table.name);
        if let Some(earlier) = earlier.map(|at| &mut self.catalog.tables[at]) {
            if may_exist {
                return Ok(());
            } else if !replaces && earlier.has_rows() {
                let message = format!(
                    "{} is created again, so the one at {} is left out",
                    quoted(&table.name.name),
                    earlier.place
                );
                table.mistakes.push(Mistake::warning(&table.place, message).with_hint("remove one"));
            }
            earlier.is_dropped = true;
        }
        create::create(tokens, table, &mut self.catalog)
    }

    /// `tokens` follow `CREATE UNIQUE`.
    fn unique_index(&mut self, tokens: Tokens<'_>, place: &Place) -> Result<(), CatalogFull> {
        let mut name = tokens.after("INDEX").unwrap_or_else(|| tokens.clone());
        name.eat("CONCURRENTLY");
        name.eat("IF NOT EXISTS");
        let name = if name.is("ON") { None } else { name.dotted_name().pop() };
        let mut rest = tokens.after("ON").unwrap_or(tokens);
        let only = rest.eat("ONLY");
        let table = QualifiedName::read(&mut rest).unwrap_or_default();
        let mut constraints = constraint::unique(&mut rest, name, ConstraintForm::Index);
        constraints.iter_mut().for_each(|constraint| constraint.place = place.clone());
        let changes = constraints.into_iter().map(Change::AddConstraint);
        self.apply(&table, changes.map(Box::new).map(Action::Change).collect(), only, place)
    }

    fn drop_index(&mut self, mut tokens: Tokens<'_>) {
        tokens.eat("CONCURRENTLY");
        tokens.eat("IF EXISTS");
        for mut index in tokens.list() {
            let Some(name) = index.dotted_name().pop() else { continue };
            let table = index.eat("ON").then(|| QualifiedName::read(&mut index)).flatten();
            match table.map(|table| self.catalog.find(&table)) {
                Some(Some(at)) => self.catalog.tables[at].drop_index(&name),
                Some(None) => {}
                None => {
                    self.catalog.tables.iter_mut().for_each(|table| table.constraints.retain(|it| !it.is_index(&name)))
                }
            }
        }
    }

    fn alter(&mut self, mut tokens: Tokens<'_>, place: &Place) -> Result<(), CatalogFull> {
        let may_be_missing = tokens.eat("IF EXISTS");
        let only = tokens.eat("ONLY");
        let name = QualifiedName::read(&mut tokens).unwrap_or_default();
        // A dump that cleans up first drops what the database has from before.
        if self.catalog.find(&name).is_none() && (may_be_missing || only) && tokens.is("DROP") {
            return Ok(());
        }
        self.apply(&name, alter::actions(tokens, &self.catalog), only, place)
    }

    fn apply(
        &mut self,
        name: &QualifiedName,
        actions: Vec<Action>,
        only: bool,
        place: &Place,
    ) -> Result<(), CatalogFull> {
        let Some(at) = self.catalog.find(name) else {
            if !actions.is_empty() {
                self.warn_of_missing(name, place);
            }
            return Ok(());
        };
        actions.into_iter().try_for_each(|action| self.catalog.alter(at, action, only, place))
    }

    fn alter_type(&mut self, mut tokens: Tokens<'_>, place: &Place) {
        let name = QualifiedName::read(&mut tokens).unwrap_or_default();
        if let Some(new) = tokens.after("RENAME TO").and_then(|mut new| new.name()) {
            return self.catalog.rename_type(&name, new);
        }
        match self.catalog.user_type_mut(&name) {
            Some(user_type) => user_type.alter(&tokens),
            None if tokens.is("OWNER") => {}
            None => self.warn_of_missing(&name, place),
        }
    }

    fn warn_of_missing(&mut self, name: &QualifiedName, place: &Place) {
        let message =
            format!("this changes {}, which this file has not created, so it is left out", quoted(&name.to_string()));
        self.warn(place, message, ONE_FILE);
    }

    /// `tokens` follow `COMMENT ON`.
    fn comment(&mut self, mut tokens: Tokens<'_>) {
        if !tokens.is_any(&["TABLE", "COLUMN"]) {
            return;
        }
        let is_of_column = tokens.take_token().is("COLUMN");
        let mut parts = tokens.dotted_name();
        let column = if is_of_column { parts.pop() } else { None };
        let Some(at) = QualifiedName::of(parts).and_then(|name| self.catalog.find(&name)) else { return };
        let table = &mut self.catalog.tables[at];
        let text = tokens.tail().string();
        match column {
            None => table.comment = text,
            Some(name) if let Some(column) = table.column_mut(&name) => column.comment = text,
            Some(_) => {}
        }
    }

    /// `tokens` follow `USE`.
    fn choose(&mut self, mut tokens: Tokens<'_>) {
        let catalog = &mut self.catalog;
        if tokens.len() > 1 && tokens.is_any(&["ROLE", "WAREHOUSE", "MODULES"]) {
            return;
        }
        let is_schema = tokens.len() > 1 && tokens.eat("SCHEMA");
        let is_database = tokens.len() > 1 && tokens.eat_any(&["DATABASE", "CATALOG"]);
        let Some(QualifiedName { schema: outer, name, .. }) = QualifiedName::read(&mut tokens) else { return };
        let has_three_levels = matches!(catalog.dialect, Dialect::SqlServer | Dialect::Snowflake);
        if outer.is_none() && (is_database || has_three_levels && !is_schema) {
            catalog.database = Some(name);
        } else {
            catalog.database = outer.or(catalog.database.take());
            catalog.schema = Some(name);
        }
    }
}

const ONE_FILE: &str =
    "each file is read by itself; put a table's statements in one file, or use a dump of the database";
