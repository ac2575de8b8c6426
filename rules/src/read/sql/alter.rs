//! `ALTER TABLE`. Each action is read, known to say nothing of rows, or listed as skipped.

use sqlparser::tokenizer::Token;

use super::catalog::Catalog;
use super::change::{Action, Change};
use super::column::ColumnDefinition;
use super::column_type::ColumnType;
use super::definition::Constraint;
use super::qualified_name::QualifiedName;
use super::statement::Tokens;
use super::{Dialect, constraint, create};

/// The actions that are about owners, storage, partitions and when the database checks.
const IDLE: &str = "OWNER,REPLICA IDENTITY,ENABLE,DISABLE,FORCE,NO FORCE,CHECK CONSTRAINT,NOCHECK CONSTRAINT,VALIDATE,\
    CLUSTER,SET,RESET,UNSET,ALTER CONSTRAINT,ALTER INDEX,ALTER CHECK,ALTER SORTKEY,ALTER DISTKEY,ALTER DISTSTYLE,ENGINE,\
    AUTO_INCREMENT,COMMENT,CONVERT TO,DEFAULT,CHARACTER SET,CHARSET,COLLATE,ROW_FORMAT,ALGORITHM,LOCK,\
    PARTITION,ADD PARTITION,ADD IF NOT EXISTS PARTITION,DROP IF EXISTS PARTITION,\
    STORAGE,TABLESPACE,COALESCE,EXCHANGE,REMOVE PARTITIONING,RECOVER PARTITIONS,REBUILD,MOVE,SHRINK,ADD ROW ACCESS POLICY,\
    ADD SEARCH OPTIMIZATION,ADD DEFAULT,ADD DISTRIBUTION,DROP DEFAULT,MODIFY TTL,MODIFY SETTING,MODIFY COMMENT,\
    MODIFY CONSTRAINT,MATERIALIZE,DROP PROJECTION";

/// The same, after `ALTER COLUMN name`.
const IDLE_ON_COLUMN: &str = "SET DEFAULT,DROP DEFAULT,ADD GENERATED,SET GENERATED,DROP IDENTITY,RESTART,SET STATISTICS,\
    SET STORAGE,SET COMPRESSION,SET OPTIONS,OPTIONS,SET VISIBLE,SET INVISIBLE,SET TAG,SET MASKING POLICY,ADD MASKED,\
    COMMENT,ENCODE,RESET";

/// `tokens` follow the name of the table.
pub(super) fn actions(mut tokens: Tokens<'_>, catalog: &Catalog) -> Vec<Action> {
    tokens.eat_token(&Token::Mul);
    if tokens.eat("ON CLUSTER") {
        tokens.take_item();
    }
    tokens.eat_any(&["WITH CHECK", "WITH NOCHECK"]);
    let mut actions = Vec::new();
    let mut is_adding = false;
    // These go on with a list of partitions or columns.
    let with_lists = ["ORDER BY", "MODIFY ORDER BY", "DROP PARTITION", "TRUNCATE PARTITION", "REORGANIZE"];
    let elements = tokens.list().into_iter().take_while(|element| !element.is_any(&with_lists));
    for element in elements {
        let changes = if let Some(action) = on_table(element.clone()) {
            actions.push(action);
            continue;
        } else if let Some(changes) = changes(element.clone(), catalog) {
            is_adding = element.is("ADD");
            Some(changes)
        } else if is_adding {
            // One `ADD` of SQL Server or Snowflake serves several columns and constraints.
            add(element.clone(), false, catalog)
        } else {
            None
        };
        let unread = || vec![Change::AddConstraint(Constraint::unread("alter_table", &element))];
        actions.extend(changes.unwrap_or_else(unread).into_iter().map(Box::new).map(Action::Change));
    }
    actions
}

fn on_table(mut tokens: Tokens<'_>) -> Option<Action> {
    if tokens.eat("SET SCHEMA") {
        tokens.name().map(|schema| Action::MoveTo { schema })
    } else if tokens.eat("ATTACH PARTITION") {
        QualifiedName::read(&mut tokens).map(Action::AttachPartition)
    } else if tokens.eat("DETACH PARTITION") {
        QualifiedName::read(&mut tokens).map(Action::DetachPartition)
    } else if tokens.eat("INHERIT") {
        QualifiedName::read(&mut tokens).map(Action::Inherit)
    } else if tokens.eat_any(&["RENAME TO", "RENAME AS", "RENAME"]) {
        QualifiedName::read(&mut tokens).filter(|_| tokens.is_empty()).map(Action::Rename)
    } else {
        None
    }
}

/// `None` if the action is not understood.
fn changes(mut tokens: Tokens<'_>, catalog: &Catalog) -> Option<Vec<Change>> {
    if tokens.is("SET")
        && let Some(inside) = tokens.tail().bracketed()
    {
        Some(create::properties(inside).into_iter().map(Change::SetProperty).collect())
    } else if tokens.is("RESET")
        && let Some(inside) = tokens.tail().bracketed()
    {
        Some(create::properties(inside).into_iter().map(|property| Change::ResetProperty(property.key)).collect())
    } else if tokens.eat("SET UNUSED") {
        removal(tokens)
    } else if IDLE.split(',').any(|phrase| tokens.is(phrase)) {
        Some(Vec::new())
    } else if tokens.eat("ADD") {
        let is_column = tokens.eat_any(&["COLUMN", "COLUMNS"]);
        match tokens.bracketed() {
            Some(inside) => each(inside, |element| add(element, true, catalog)),
            None => add(tokens, is_column, catalog),
        }
    } else if tokens.eat("DROP") {
        removal(tokens)
    } else if tokens.eat("RENAME") {
        rename(tokens).map(|change| vec![change])
    } else if tokens.eat("CHANGE") {
        tokens.eat("COLUMN");
        let old = tokens.name()?;
        Some(vec![Change::ReplaceColumn { old, definition: ColumnDefinition::read(tokens).ok()? }])
    } else if tokens.eat_any(&["ALTER", "MODIFY"]) {
        tokens.eat("COLUMN");
        match tokens.bracketed() {
            Some(inside) => each(inside, alter_column),
            None => alter_column(tokens),
        }
    } else {
        None
    }
}

fn each<'a>(list: Tokens<'a>, read: impl Fn(Tokens<'a>) -> Option<Vec<Change>>) -> Option<Vec<Change>> {
    let changes: Vec<_> = list.list().into_iter().map(read).collect::<Option<_>>()?;
    Some(changes.concat())
}

/// Unless it `is_column` by its keyword, only a name with a type that is known makes one.
fn add(mut tokens: Tokens<'_>, is_column: bool, catalog: &Catalog) -> Option<Vec<Change>> {
    if let Some(mut index) = tokens.after("PRIMARY KEY USING INDEX").filter(|index| index.len() == 1) {
        return Some(vec![Change::PromoteIndex(index.name()?)]);
    } else if tokens.after("UNIQUE USING INDEX").is_some() {
        return Some(Vec::new());
    } else if constraint::is_constraint(&tokens) || tokens.is("NOT NULL") {
        return Some(create::constraint_changes(&tokens));
    } else if tokens.is_any(&["INDEX IF NOT EXISTS", "KEY IF NOT EXISTS"]) {
        return Some(Vec::new());
    }
    let may_exist = tokens.eat("IF NOT EXISTS");
    let definition = ColumnDefinition::read(tokens).ok()?;
    let is_known = definition.column.kind.as_ref().is_some_and(|kind| catalog.knows(kind));
    (is_column || is_known).then(|| vec![Change::AddColumn { definition, may_exist }])
}

fn removal(mut tokens: Tokens<'_>) -> Option<Vec<Change>> {
    if tokens.eat("PRIMARY KEY") {
        return Some(vec![Change::DropPrimaryKey]);
    } else if tokens.eat("WATERMARK") {
        return Some(vec![Change::DropWatermark]);
    }
    let is_constraint = tokens.eat_any(&["CONSTRAINT", "FOREIGN KEY", "CHECK"]);
    let is_index = !is_constraint && tokens.eat_any(&["INDEX", "KEY"]);
    tokens.eat_any(&["COLUMN", "COLUMNS"]);
    tokens.eat("IF EXISTS");
    if let Some(inside) = tokens.bracketed() {
        return each(inside, |mut column| Some(vec![Change::DropColumn(column.name()?)]));
    }
    let name = tokens.name()?;
    tokens.eat_any(&["CASCADE CONSTRAINTS", "CASCADE", "RESTRICT"]);
    let change = if is_constraint {
        Change::DropConstraint(name)
    } else if !is_index {
        Change::DropColumn(name)
    } else if name.eq_ignore_ascii_case("PRIMARY") {
        Change::DropPrimaryKey
    } else {
        Change::DropIndex(name)
    };
    tokens.is_empty().then(|| vec![change])
}

fn rename(mut tokens: Tokens<'_>) -> Option<Change> {
    let is_constraint = tokens.eat_any(&["CONSTRAINT", "INDEX", "KEY"]);
    tokens.eat("COLUMN");
    let old = tokens.name().filter(|_| tokens.eat("TO"))?;
    let new = tokens.name().filter(|_| tokens.is_empty())?;
    Some(if is_constraint { Change::RenameConstraint { old, new } } else { Change::RenameColumn { old, new } })
}

/// `tokens` start with the name of the column.
fn alter_column(tokens: Tokens<'_>) -> Option<Vec<Change>> {
    if constraint::is_constraint(&tokens) {
        return Some(create::constraint_changes(&tokens));
    }
    let mut rest = tokens.clone();
    let name = rest.name()?;
    let sets_options = rest.is("SET") && *rest.tail().peek() == Token::LParen;
    let change = if sets_options || IDLE_ON_COLUMN.split(',').any(|phrase| rest.is(phrase)) {
        return Some(Vec::new());
    } else if rest.is_any(&["SET NOT NULL", "DROP NOT NULL"]) {
        Change::SetRequired(name, rest.is("SET"))
    } else if rest.eat_any(&["SET DATA TYPE", "TYPE"]) {
        let kind = ColumnType::read(&mut rest).filter(|_| rest.is_empty() || rest.is_any(&["USING", "COLLATE"]))?;
        Change::SetType(name, kind)
    } else if rest.is_any(&["SET", "DROP", "ADD"]) {
        return None;
    } else {
        // MySQL, SQL Server and Flink want the whole column again. The others keep what is not stated.
        let is_whole =
            matches!(tokens.dialect(), Dialect::MySql | Dialect::SqlServer | Dialect::Flink | Dialect::Other);
        let definition = ColumnDefinition::read(tokens).ok().filter(ColumnDefinition::is_understood)?;
        match definition.column.kind {
            Some(_) if is_whole => Change::ReplaceColumn { old: name, definition },
            _ => Change::AmendColumn(definition),
        }
    };
    Some(vec![change])
}
