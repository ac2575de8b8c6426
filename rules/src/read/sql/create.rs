//! `CREATE TABLE`. Each clause is read, known to say nothing of rows, or listed as skipped.

use sqlparser::tokenizer::Token;

use super::catalog::{Catalog, CatalogFull};
use super::change::Change;
use super::column::ColumnDefinition;
use super::column_type::ColumnType;
use super::definition::{Column, ColumnOrigin, Constraint, ConstraintKind, Property, Table, TableKind};
use super::qualified_name::QualifiedName;
use super::statement::Tokens;
use super::user_type::UserType;
use super::{Dialect, constraint};
use crate::read::quoted;
use crate::{Mistake, Place};

/// The clauses that say something of rows.
const MEANINGFUL: &str = "WITH,INHERITS,LIKE,CLONE,COMMENT,PARTITIONED BY,DISTRIBUTED BY,PRIMARY KEY,FORMAT,SELECT";

/// The clauses that say how and where rows are stored. Each goes on until the next clause.
const STORAGE: &str = "ENGINE,TYPE,DEFAULT,CHARSET,CHARACTER SET,COLLATE,AUTO_INCREMENT,ROW_FORMAT,AVG_ROW_LENGTH,MAX_ROWS,\
    MIN_ROWS,PACK_KEYS,CHECKSUM,KEY_BLOCK_SIZE,STATS_PERSISTENT,DELAY_KEY_WRITE,PAGE_CHECKSUM,COMPRESSION,ENCRYPTION,\
    PARTITION BY,PARTITIONS,FOR VALUES,TABLESPACE,USING,ON,WITHOUT,STRICT,SERVER,OPTIONS,TEXTIMAGE_ON,SEGMENT,PCTFREE,\
    PCTUSED,ORGANIZATION,STORAGE,LOGGING,NOLOGGING,LOB,CACHE,NOCACHE,COMPRESS,NOCOMPRESS,ENABLE,IN,CLUSTER BY,\
    CLUSTERED BY,ORDER BY,SAMPLE BY,SETTINGS,TTL,DISTSTYLE,DISTKEY,SORTKEY,COMPOUND,INTERLEAVED,BACKUP,ENCODE AUTO,\
    ROW FORMAT,STORED,LOCATION,TBLPROPERTIES,SKEWED BY,DISTRIBUTED,DATA_RETENTION_TIME_IN_DAYS,CHANGE_TRACKING,\
    COPY GRANTS,WITH TAG,WITH ROW ACCESS POLICY,WITH OIDS,WITH SERDEPROPERTIES,APPEND ONLY,LOCK";

/// What a table takes from another.
#[derive(Clone, Copy)]
struct Copied {
    checks: bool,
    keys: bool,
    references: bool,
    /// Flink's `WITH (...)`, watermark, and columns that are in no message.
    options: bool,
    watermark: bool,
    computed: bool,
}

impl Copied {
    const ALL: Self = Self::only(true);

    const fn only(all: bool) -> Self {
        Self { checks: all, keys: all, references: all, options: all, watermark: all, computed: all }
    }

    fn takes(self, constraint: &Constraint) -> bool {
        match constraint.kind {
            ConstraintKind::NotNull => true,
            ConstraintKind::Check { .. } => self.checks,
            ConstraintKind::PrimaryKey | ConstraintKind::Unique { .. } => self.keys,
            ConstraintKind::ForeignKey { .. } => self.references,
            ConstraintKind::Watermark => self.watermark,
            ConstraintKind::Unchecked { .. } => self.checks || self.keys,
        }
    }
}

struct Creation<'c> {
    catalog: &'c mut Catalog,
    table: Table,
    parents: Vec<usize>,
    /// Its own columns and constraints, which are added after those that it takes from other tables.
    own: Vec<Change>,
    is_full: bool,
}

/// Adds a table to the catalog. `tokens` follow its name.
pub(super) fn create(mut tokens: Tokens<'_>, table: Table, catalog: &mut Catalog) -> Result<(), CatalogFull> {
    let mut creation = Creation { catalog, table, parents: Vec::new(), own: Vec::new(), is_full: false };
    if tokens.eat("PARTITION OF") {
        creation.table.is_partition = true;
        creation.inherit(&mut tokens);
    } else if tokens.eat("OF") {
        creation.take_members(&mut tokens);
    } else if tokens.eat_any(&["ON CLUSTER", "CLUSTER BY LINEAR", "CLUSTER BY"]) {
        tokens.take_item();
    }
    // Teradata lists a table's settings before its columns.
    if *tokens.peek() == Token::Comma {
        tokens.take_until(|next| *next.peek() == Token::LParen);
    }
    if let Some(elements) = tokens.bracketed() {
        for element in elements.list() {
            creation.element(element);
        }
    } else if *tokens.peek() == Token::LParen {
        let mistake = Mistake::error(&tokens.take_all().place(), "this bracket is never closed");
        creation.table.mistakes.push(mistake.with_hint("write `CREATE TABLE name (column TYPE, ...)`"));
    }
    while !tokens.is_empty() {
        creation.clause(&mut tokens);
    }
    creation.finish()
}

impl Creation<'_> {
    fn element(&mut self, mut tokens: Tokens<'_>) {
        if tokens.eat("LIKE") {
            self.like(&mut tokens, self.catalog.dialect == Dialect::MySql);
        } else if constraint::is_constraint(&tokens) || tokens.is("NOT NULL") {
            self.own.extend(constraint_changes(&tokens));
        } else {
            self.own.push(match ColumnDefinition::read(tokens) {
                Ok(definition) => Change::AddColumn { definition, may_exist: false },
                Err(mistake) => Change::Refuse(mistake),
            });
        }
    }

    /// Takes at least one token.
    fn clause(&mut self, tokens: &mut Tokens<'_>) {
        let start = tokens.clone();
        let is_flink = tokens.dialect() == Dialect::Flink;
        if tokens.eat_token(&Token::Comma) {
            // MySQL and Spanner put commas between clauses.
        } else if tokens.is_any(&["AS", "SELECT"]) {
            self.derive(&tokens.take_all());
        } else if tokens.is("WITH")
            && let Some(inside) = tokens.tail().bracketed()
        {
            *tokens = tokens.tail().tail();
            self.own.extend(properties(inside).into_iter().map(Change::SetProperty));
        } else if tokens.eat("INHERITS") {
            for mut parent in tokens.bracketed().into_iter().flat_map(Tokens::list) {
                self.inherit(&mut parent);
            }
        } else if tokens.eat_any(&["LIKE", "CLONE", "SHALLOW CLONE", "DEEP CLONE"]) {
            self.like(tokens, true);
        } else if tokens.eat("COMMENT") {
            tokens.eat_token(&Token::Eq);
            self.table.comment = tokens.string();
        } else if !is_flink && tokens.eat("PARTITIONED BY") {
            // Hive declares further columns here.
            let elements = tokens.bracketed().into_iter().flat_map(Tokens::list);
            for element in elements.filter(|element| element.tail().word().is_some()) {
                self.element(element);
            }
        } else if is_flink && tokens.eat("DISTRIBUTED BY") {
            let columns = constraint::key_columns(tokens).unwrap_or_default();
            self.set_property("distributed by", columns.join(";"), start.place());
            take_until_clause(tokens);
        } else if tokens.eat("PRIMARY KEY") {
            tokens.take_item();
            take_until_clause(tokens);
            self.own.extend(constraint_changes(&start.before(tokens)));
        } else if tokens.eat("FORMAT") {
            // RisingWave's `FORMAT UPSERT ENCODE JSON (...)`.
            let envelope = tokens.name().unwrap_or_default();
            let encoding = tokens.eat("ENCODE").then(|| tokens.name()).flatten().unwrap_or_default();
            tokens.bracketed();
            self.set_property("format", format!("{envelope} {encoding}").to_lowercase(), start.place());
        } else {
            *tokens = start.tail();
            take_until_clause(tokens);
            if let Some(mut rest) = start.before(tokens).after("COLLATE") {
                rest.eat_token(&Token::Eq);
                self.table.collation = rest.name().or_else(|| rest.string()).map(|name| name.to_lowercase());
            }
            let is_storage = STORAGE.split(',').any(|phrase| start.is(phrase)) || start.is("PARTITIONED BY");
            if !is_storage {
                self.own.push(Change::AddConstraint(Constraint::unread("clause", &start.before(tokens))));
            }
        }
    }

    fn set_property(&mut self, key: &str, value: String, place: Place) {
        self.own.push(Change::SetProperty(Property { key: key.into(), value, place }));
    }

    /// A query gives the table columns beside those that it lists with their types.
    fn derive(&mut self, query: &Tokens<'_>) {
        let is_typed = |change: &Change| matches!(change, Change::AddColumn { definition, .. } if definition.column.kind.is_some());
        if self.own.iter().any(is_typed) {
            let reason = "the columns that only its query gives are not known";
            self.own.push(Change::AddConstraint(Constraint::unchecked("query", reason, query.place())));
        } else {
            self.table.kind = TableKind::Derived;
        }
    }

    fn inherit(&mut self, tokens: &mut Tokens<'_>) {
        let Some(parent) = self.other_table(tokens) else { return };
        let is_partition = self.table.is_partition;
        self.copy(parent, Copied::ALL, |constraint| is_partition || constraint.is_inherited());
        self.parents.push(parent);
    }

    /// `tokens` follow `LIKE` or `CLONE`. PostgreSQL's `LIKE` takes only the columns, unless it is told otherwise.
    fn like(&mut self, tokens: &mut Tokens<'_>, takes_all: bool) {
        let other = self.other_table(tokens);
        let mut copied = Copied { references: false, ..Copied::only(takes_all) };
        let mut options = tokens.bracketed().unwrap_or_else(|| take_until_clause(tokens));
        while options.is_any(&["INCLUDING", "EXCLUDING", "OVERWRITING"]) {
            let is_taken = !options.take_token().is("EXCLUDING");
            let part = options.take_token();
            if part.is("ALL") {
                copied = Copied { references: false, ..Copied::only(is_taken) };
            } else if part.is("CONSTRAINTS") {
                copied.checks = is_taken;
                copied.keys = if self.catalog.dialect == Dialect::Flink { is_taken } else { copied.keys };
            } else if part.is("INDEXES") {
                copied.keys = is_taken;
            } else if part.is("OPTIONS") {
                copied.options = is_taken;
            } else if part.is("WATERMARKS") {
                copied.watermark = is_taken;
            } else if part.is_any(&["GENERATED", "METADATA"]) {
                copied.computed = is_taken;
            }
        }
        if !options.is_empty() {
            self.own.push(Change::AddConstraint(Constraint::unread("clause", &options)));
        }
        if let Some(other) = other {
            self.copy(other, copied, |constraint| copied.takes(constraint));
        }
    }

    /// Takes the name of a table that gives this one its columns.
    fn other_table(&mut self, tokens: &mut Tokens<'_>) -> Option<usize> {
        let place = tokens.place();
        let name = QualifiedName::read(tokens).unwrap_or_default();
        let found = self.catalog.find(&name).filter(|at| self.catalog.tables[*at].has_rows());
        if found.is_none() {
            self.lacks(&name, place);
        }
        found
    }

    fn lacks(&mut self, other: &QualifiedName, place: Place) {
        let reason = format!("it takes columns from {}, which this file does not define", quoted(&other.to_string()));
        self.own.push(Change::AddConstraint(Constraint::unchecked("columns", reason, place)));
    }

    fn copy(&mut self, from: usize, copied: Copied, takes: impl Fn(&Constraint) -> bool) {
        self.is_full |= self.catalog.spend_on_copy(from).is_err();
        if self.is_full {
            return;
        }
        let other = &self.catalog.tables[from];
        let is_stored = |column: &&Column| matches!(column.origin, ColumnOrigin::Value | ColumnOrigin::Generated);
        for column in other.columns.iter().filter(|column| copied.computed || is_stored(column)) {
            match self.table.columns.iter_mut().find(|own| own.has_name_of(column, self.catalog.dialect)) {
                Some(own) => own.is_required = own.is_required.max(column.is_required),
                None => self.table.columns.push(column.clone()),
            }
        }
        self.table.constraints.extend(other.constraints.iter().filter(|constraint| takes(constraint)).cloned());
        if copied.options {
            self.table.properties.clone_from(&other.properties);
            self.table.collation.clone_from(&other.collation);
        }
    }

    /// PostgreSQL's `CREATE TABLE name OF type`.
    fn take_members(&mut self, tokens: &mut Tokens<'_>) {
        let place = tokens.place();
        let name = QualifiedName::read(tokens).unwrap_or_default();
        let Some(UserType { base: ColumnType::Struct(members), .. }) = self.catalog.user_type(&name) else {
            return self.lacks(&name, place);
        };
        let members = members.clone();
        self.is_full |= self.catalog.spend(members.len()).is_err();
        for member in members {
            self.table.columns.push(Column { kind: Some(member.kind), ..Column::new(member.name, place.clone()) });
        }
    }

    fn finish(self) -> Result<(), CatalogFull> {
        let Self { catalog, mut table, parents, own, is_full } = self;
        if is_full {
            return Err(CatalogFull);
        }
        let place = table.place.clone();
        let taken = table.columns.len();
        for change in own {
            let change = match change {
                Change::AddColumn { mut definition, .. }
                    if let Some(at) = table.columns[..taken]
                        .iter()
                        .position(|it| it.has_name_of(&definition.column, catalog.dialect)) =>
                {
                    let column = &mut definition.column;
                    column.is_required = column.is_required.max(table.columns[at].is_required);
                    Change::AmendColumn(definition)
                }
                other => other,
            };
            table.apply(change, catalog.dialect, &place);
        }
        let lists_nothing = table.columns.is_empty() && table.properties.is_empty() && table.mistakes.is_empty();
        if lists_nothing && table.kind == TableKind::Stream {
            // Snowflake's stream is a view of a table's changes.
            table.kind = TableKind::View;
        }
        let at = catalog.add(table);
        for parent in parents {
            catalog.tables[parent].children.push(at);
        }
        Ok(())
    }
}

fn take_until_clause<'a>(tokens: &mut Tokens<'a>) -> Tokens<'a> {
    tokens.take_until(|next| {
        // Hive's `STORED AS PARQUET` opens no query.
        let is_query =
            next.is("AS") && (next.tail().is_any(&["SELECT", "WITH"]) || *next.tail().peek() == Token::LParen);
        let is_row_format = matches!(next.previous(), Token::Word(word) if word.value.eq_ignore_ascii_case("ROW"));
        is_query || !is_row_format && MEANINGFUL.split(',').any(|phrase| next.is(phrase))
    })
}

pub(super) fn constraint_changes(element: &Tokens<'_>) -> Vec<Change> {
    match constraint::of_table(element) {
        Ok(constraints) => constraints.into_iter().map(Change::AddConstraint).collect(),
        Err(mistake) => vec![Change::Refuse(mistake)],
    }
}

/// A list of `key = value`, where either may be a string.
pub(super) fn properties(list: Tokens<'_>) -> Vec<Property> {
    let text = |mut tokens: Tokens<'_>| tokens.string().unwrap_or_else(|| tokens.text().into());
    let property = |mut tokens: Tokens<'_>| {
        let place = tokens.place();
        let key = text(tokens.take_until(|next| *next.peek() == Token::Eq)).to_lowercase();
        Property { key, value: text(tokens.tail()), place }
    };
    list.list().into_iter().map(property).collect()
}
