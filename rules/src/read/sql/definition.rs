//! A table as a file's statements leave it, before it becomes a contract.

use super::Dialect;
use super::column_type::ColumnType;
use super::condition::Condition;
use super::qualified_name::QualifiedName;
use super::statement::Tokens;
use crate::read::quoted;
use crate::{Mistake, Place};

#[derive(Clone, Default)]
pub(super) struct Table {
    pub name: QualifiedName,
    pub place: Place,
    pub kind: TableKind,
    pub comment: Option<String>,
    /// That of the columns that state none, in lower case.
    pub collation: Option<String>,
    pub columns: Vec<Column>,
    pub constraints: Vec<Constraint>,
    /// What `WITH (...)` states.
    pub properties: Vec<Property>,
    /// The positions in the catalog of the tables that inherit from it or are its partitions.
    pub children: Vec<usize>,
    pub is_partition: bool,
    pub is_dropped: bool,
    /// They are reported only if the table is wanted.
    pub mistakes: Vec<Mistake>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum TableKind {
    #[default]
    Table,
    /// A ksqlDB stream, whose rows no later row replaces.
    Stream,
    /// Its columns come from a query, or from a table of another file.
    Derived,
    View,
}

#[derive(Clone)]
pub(super) struct Column {
    pub name: String,
    pub is_quoted: bool,
    /// SQLite needs none, and nor does an `ALTER` that keeps the type.
    pub kind: Option<ColumnType>,
    /// Whether it is `NOT NULL`, if that is stated.
    pub is_required: Option<bool>,
    pub origin: ColumnOrigin,
    /// In lower case.
    pub collation: Option<String>,
    pub comment: Option<String>,
    pub place: Place,
}

/// Where a column's value comes from.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum ColumnOrigin {
    Value,
    /// The database computes and stores it.
    Generated,
    /// Whoever reads the topic computes it.
    Computed,
    KafkaKey,
    KafkaTimestamp,
    /// A header, an offset or the like.
    Metadata,
}

#[derive(Clone)]
pub(super) struct Constraint {
    pub name: Option<String>,
    /// The name that PostgreSQL makes up for one that has none. It stays when a table or a column is renamed.
    pub made_up_name: Option<String>,
    pub columns: Vec<String>,
    pub kind: ConstraintKind,
    pub form: ConstraintForm,
    pub place: Place,
}

#[derive(Clone)]
pub(super) enum ConstraintKind {
    NotNull,
    PrimaryKey,
    Unique {
        filter: Option<Condition>,
    },
    Check {
        condition: Condition,
        is_inherited: bool,
    },
    ForeignKey {
        table: QualifiedName,
        columns: Vec<String>,
    },
    Watermark,
    /// It becomes a skipped objective.
    Unchecked {
        id: &'static str,
        reason: String,
    },
}

/// Where a constraint was written, which the id of its rule depends on.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum ConstraintForm {
    OfColumn,
    OfTable,
    Index,
}

#[derive(Clone)]
pub(super) struct Property {
    /// In lower case.
    pub key: String,
    pub value: String,
    pub place: Place,
}

impl Column {
    /// Whether a table could not have both.
    pub fn has_name_of(&self, other: &Self, dialect: Dialect) -> bool {
        let keeps_case = dialect == Dialect::Flink || self.is_quoted || other.is_quoted;
        self.name == other.name || !keeps_case && self.name.eq_ignore_ascii_case(&other.name)
    }

    pub fn new(name: String, place: Place) -> Self {
        Self {
            name,
            is_quoted: false,
            kind: None,
            is_required: None,
            origin: ColumnOrigin::Value,
            collation: None,
            comment: None,
            place,
        }
    }
}

impl Constraint {
    /// One of the whole table, which has no name.
    pub fn new(kind: ConstraintKind, columns: Vec<String>, place: Place) -> Self {
        Self { name: None, made_up_name: None, columns, kind, form: ConstraintForm::OfTable, place }
    }

    pub fn unchecked(id: &'static str, reason: impl Into<String>, place: Place) -> Self {
        Self::new(ConstraintKind::Unchecked { id, reason: reason.into() }, Vec::new(), place)
    }

    /// Stands for tokens that no reader took.
    pub fn unread(id: &'static str, tokens: &Tokens<'_>) -> Self {
        let text = tokens.text().split_whitespace().collect::<Vec<_>>().join(" ");
        Self::unchecked(id, format!("stipule does not understand {}", quoted(&text)), tokens.place())
    }

    pub fn condition_mut(&mut self) -> Option<&mut Condition> {
        match &mut self.kind {
            ConstraintKind::Check { condition, .. } => Some(condition),
            ConstraintKind::Unique { filter } => filter.as_mut(),
            _ => None,
        }
    }

    /// Whether it passes to a table that inherits. A partition has all the constraints of its parent.
    pub fn is_inherited(&self) -> bool {
        matches!(self.kind, ConstraintKind::NotNull | ConstraintKind::Check { is_inherited: true, .. })
    }
}

impl Table {
    /// Whether it can be a contract.
    pub fn has_rows(&self) -> bool {
        matches!(self.kind, TableKind::Table | TableKind::Stream)
    }

    /// The column of this name, or else the one that differs only in letter case.
    pub fn position(&self, name: &str) -> Option<usize> {
        let exact = self.columns.iter().position(|column| column.name == name);
        exact.or_else(|| self.columns.iter().position(|column| column.name.eq_ignore_ascii_case(name)))
    }

    pub fn column(&self, name: &str) -> Option<&Column> {
        self.position(name).map(|at| &self.columns[at])
    }

    pub fn column_mut(&mut self, name: &str) -> Option<&mut Column> {
        self.position(name).map(|at| &mut self.columns[at])
    }

    /// Whether it is a column of text that the database compares in any letter case, as these two do by default.
    pub fn ignores_case(&self, column: &Column, dialect: Dialect) -> bool {
        let is_text = |text: String| text.contains("char") || text.contains("text");
        matches!(dialect, Dialect::MySql | Dialect::SqlServer)
            && column.kind.as_ref().and_then(ColumnType::spelling).is_some_and(is_text)
            && column.collation.as_ref().or(self.collation.as_ref()).is_none_or(|collation| collation.contains("_ci"))
    }

    pub fn primary_key(&self) -> Vec<String> {
        let keys = self.constraints.iter().filter(|it| matches!(it.kind, ConstraintKind::PrimaryKey));
        keys.flat_map(|key| key.columns.clone()).collect()
    }

    pub fn set_property(&mut self, property: Property) {
        self.properties.retain(|earlier| earlier.key != property.key);
        self.properties.push(property);
    }
}
