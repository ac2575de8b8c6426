//! A table as a contract.

use std::ops::ControlFlow;
use std::time::Duration;

use sqlparser::ast::{Expr, visit_expressions};

use super::condition::Condition;
use super::definition::{Column, ColumnOrigin, Constraint, ConstraintForm, ConstraintKind, Table};
use super::field::{self, ResolvedType};
use super::layout::{Layout, TimeColumn};
use super::naming::Naming;
use super::qualified_name::QualifiedName;
use super::translation::translate;
use super::user_type::VALUE;
use super::{Dialect, flink, ksql};
use crate::read::budget::Budget;
use crate::read::table::{Check, Skip, TableDefinition, check_functions, skip, strftime, tells_time};
use crate::read::{Loader, quoted};
use crate::{Contract, Encoding, Envelope, Field, FieldType, Mistake, NullMeans, UnknownFields, suggest};

/// A snapshot copies one table after another, so a row may come long before the one that it refers to.
const SNAPSHOT_GRACE: Duration = Duration::from_hours(24);

/// The columns that ksqlDB fills from the Kafka record.
const KSQL_METADATA: [&str; 3] = ["ROWTIME", "ROWPARTITION", "ROWOFFSET"];

struct Builder<'a> {
    naming: &'a Naming<'a>,
    dialect: Dialect,
    table: &'a Table,
    layout: Layout,
    out: TableDefinition,
    mistakes: Vec<Mistake>,
}

pub(super) fn contract(at: usize, naming: &Naming<'_>, loader: &mut Loader) -> Contract {
    let catalog = naming.catalog;
    let table = &catalog.tables[at];
    let Table { place, comment, columns, constraints, mistakes, .. } = table;
    let out = TableDefinition::closed(&naming.contract_name(at), place);
    let layout = layout_of(table, catalog.dialect);
    let mut builder = Builder { naming, dialect: catalog.dialect, table, layout, out, mistakes: mistakes.clone() };
    builder.out.is_translated = true;
    builder.out.contract.description.clone_from(comment);
    builder.out.contract.source = builder.layout.source.clone();
    // ksqlDB matches names in any letter case. PostgreSQL folds those without quotes, whoever then writes the topic.
    let may_be_folded =
        matches!(catalog.dialect, Dialect::PostgreSql) || naming.is_change_stream && catalog.dialect == Dialect::Other;
    let has_capitals = columns.iter().any(|it| !it.is_quoted && it.name.contains(|c: char| c.is_ascii_uppercase()));
    builder.out.contract.source.ignore_case = catalog.dialect == Dialect::KsqlDb || may_be_folded && has_capitals;

    let mut budget = Budget::default();
    let mut all = Vec::new();
    for column in columns {
        all.extend(builder.column(column, &mut budget));
    }
    // The rules of columns come first, wherever the table lists its own.
    all.extend(constraints.iter().filter(|it| it.form == ConstraintForm::OfColumn).cloned());
    all.extend(constraints.iter().filter(|it| it.form != ConstraintForm::OfColumn).cloned());
    all.append(&mut builder.layout.unchecked);
    for constraint in &all {
        builder.constraint(constraint);
    }
    builder.finish(&all, loader)
}

fn layout_of(table: &Table, dialect: Dialect) -> Layout {
    let has = |key: &str| table.properties.iter().any(|property| property.key == key);
    if has("kafka_topic") || dialect == Dialect::KsqlDb {
        ksql::layout(table)
    } else if has("connector") || has("topic") || dialect == Dialect::Flink {
        flink::layout(table)
    } else {
        // In a database, they tune the table's storage.
        Layout::default()
    }
}

impl Builder<'_> {
    fn origin(&self, column: &Column) -> ColumnOrigin {
        let is_named = |name: &str| name.eq_ignore_ascii_case(&column.name);
        if self.layout.key_columns.iter().any(|name| self.table.column(name).is_some_and(|it| it.name == column.name)) {
            ColumnOrigin::KafkaKey
        } else if self.dialect == Dialect::KsqlDb && KSQL_METADATA.into_iter().any(is_named) {
            ColumnOrigin::Metadata
        } else {
            column.origin
        }
    }

    /// Adds the field of a column, and gives the constraints that its domain brings.
    fn column(&mut self, column: &Column, budget: &mut Budget) -> Vec<Constraint> {
        let Column { name, is_quoted: _, kind, is_required, origin: _, collation: _, comment, place } = column;
        let origin = self.origin(column);
        let absence = match origin {
            ColumnOrigin::Value | ColumnOrigin::Generated => None,
            ColumnOrigin::Computed => Some("this column is computed, and is in no message"),
            ColumnOrigin::KafkaKey => Some("this column is in the Kafka key, and not in the value"),
            ColumnOrigin::KafkaTimestamp | ColumnOrigin::Metadata => {
                Some("this column is metadata, and not in the value")
            }
        };
        if let Some(reason) = absence {
            self.out.skip(name, reason, place);
            return Vec::new();
        }
        let ResolvedType { mut field, constraints, unchecked, is_exotic } = match kind {
            Some(kind) => field::resolve(kind, self.naming.catalog, budget, place),
            None => ResolvedType { unchecked: vec!["this column has no type".into()], ..ResolvedType::default() },
        };
        for reason in unchecked {
            self.out.skip(&format!("{name}.declared_type"), reason, place);
        }
        field.required |= *is_required == Some(true);
        if self.naming.is_change_stream && self.dialect == Dialect::PostgreSql {
            self.allow_for_debezium(&mut field, column, is_exotic);
        }
        if self.layout.has_every_column && !field.required {
            field.required = true;
            field.null_means = NullMeans::Value;
        }
        if let Some(separator) = self.layout.time_separator.filter(|_| field.kind == FieldType::Timestamp) {
            let spelling = kind.as_ref().and_then(|kind| kind.spelling()).unwrap_or_default();
            let zone = if spelling.contains("ltz") || spelling.contains("local") { "Z" } else { "" };
            field.encoding = Encoding::Formatted(format!("%Y-%m-%d{separator}%H:%M:%S%.f{zone}"));
        }
        self.out.add(Field { name: name.clone(), description: comment.clone(), place: place.clone(), ..field });
        constraints.into_iter().map(|constraint| of_domain(constraint, column)).collect()
    }

    /// PostgreSQL does not replicate a generated column, and Debezium leaves out one of a type that it does not know.
    fn allow_for_debezium(&mut self, field: &mut Field, column: &Column, is_exotic: bool) {
        let Column { name, origin, place, .. } = column;
        if is_exotic && field.kind != FieldType::Json {
            field.kind = FieldType::Json;
            self.out.skip(&format!("{name}.declared_type"), "Debezium does not write the parts of this type", place);
        }
        if field.required && (is_exotic || *origin == ColumnOrigin::Generated) {
            field.required = false;
            self.out.skip(&format!("{name}.required"), "Debezium may leave this column out", place);
        }
    }

    fn constraint(&mut self, constraint: &Constraint) {
        let Constraint { name, made_up_name: _, columns, kind, form, place } = constraint;
        let joined = Some(columns.join("_")).filter(|joined| !joined.is_empty());
        let check = |kind, name: Option<&String>| Check::new(joined.as_deref(), kind, name.map(String::as_str), place);
        let (check, outcome) = match kind {
            ConstraintKind::NotNull => {
                (check("required", None), columns.iter().try_for_each(|column| self.out.require(column)))
            }
            // The key is set once, since each of its columns may state it.
            ConstraintKind::PrimaryKey => return self.refuse_unknown_columns(constraint),
            ConstraintKind::Unique { filter } => {
                self.refuse_unknown_columns(constraint);
                let is_named = *form == ConstraintForm::OfTable && columns.len() > 1;
                let mut check = check("unique", name.as_ref().filter(|_| is_named));
                let outcome = self.unique(&mut check, columns, filter.as_ref());
                (check, outcome)
            }
            ConstraintKind::Check { condition, is_inherited: _ } => {
                let check = check("check", name.as_ref());
                let outcome = self.check(&check, condition);
                (check, outcome)
            }
            ConstraintKind::ForeignKey { table, columns: referred } => {
                let check = check("foreign_key", name.as_ref());
                let outcome = self.reference(&check, columns, table, referred);
                (check, outcome)
            }
            ConstraintKind::Watermark => (Check::new(None, "watermark", None, place), self.watermark(columns)),
            ConstraintKind::Unchecked { id, reason } => (check(id, None), skip(reason)),
        };
        self.out.settle_check(&check, outcome);
    }

    /// No database takes a key of a column that the table lacks.
    fn refuse_unknown_columns(&mut self, key: &Constraint) {
        let is_unchecked = |it: &Constraint| matches!(it.kind, ConstraintKind::Unchecked { .. });
        let Some(name) = key.columns.iter().find(|name| self.table.column(name).is_none()) else { return };
        // What was not understood may have declared it.
        if !self.table.constraints.iter().any(is_unchecked) {
            let mistake = Mistake::error(&key.place, format!("there is no column {}", quoted(name)));
            self.mistakes.push(mistake.with_hint("a key is made of the table's columns"));
        }
    }

    fn condition(&self, condition: &Condition) -> Result<Expr, Skip> {
        let mut parsed = condition.parse(self.table, self.dialect)?;
        check_functions(&parsed)?;
        translate(&mut parsed, self.table, &self.out, self.dialect)?;
        Ok(parsed)
    }

    fn unique(&mut self, check: &mut Check, columns: &[String], filter: Option<&Condition>) -> Result<(), Skip> {
        let filter = filter.map(|filter| self.condition(filter)).transpose()?;
        self.out.filter(check, filter.map(|filter| filter.to_string()).as_deref())?;
        self.out.duplicates(check, columns)
    }

    fn check(&mut self, check: &Check, condition: &Condition) -> Result<(), Skip> {
        let passes = self.condition(condition)?;
        // No database takes a mistyped column, so that is left for the compiler to report.
        let fields = || self.table.columns.iter().map(|column| column.name.as_str());
        let mistyped = visit_expressions(&passes, |part| match part {
            Expr::Identifier(name)
                if name.quote_style.is_none()
                    && self.table.column(&name.value).is_none()
                    && suggest(&name.value, fields()).is_some() =>
            {
                ControlFlow::Break(())
            }
            _ => ControlFlow::Continue(()),
        });
        let count = self.out.contract.rules.len();
        self.out.rows(check, &passes.to_string())?;
        for rule in &mut self.out.contract.rules[count..] {
            rule.is_foreign = mistyped.is_continue() || self.naming.is_dump;
        }
        Ok(())
    }

    fn reference(&mut self, check: &Check, from: &[String], table: &QualifiedName, to: &[String]) -> Result<(), Skip> {
        let (target, other) = self.naming.referred(table);
        let mut to = to.to_vec();
        if let Some(other) = other {
            if to.is_empty() {
                to = other.primary_key();
            }
            for name in &mut to {
                let Some(column) = other.column(name) else {
                    return skip(format!("{} has no column {}", quoted(&target), quoted(name)));
                };
                name.clone_from(&column.name);
            }
        }
        if to.is_empty() {
            return skip("it does not name the column that it refers to");
        }
        self.out.references(check, from, &target, &to)?;
        if self.naming.is_change_stream
            && let Some(reference) = &mut self.out.field(&from[0], None)?.references
        {
            reference.grace = SNAPSHOT_GRACE;
        }
        Ok(())
    }

    fn watermark(&mut self, columns: &[String]) -> Result<(), Skip> {
        let name = columns.concat();
        match self.table.column(&name).map(|column| self.origin(column)) {
            // That is the event time of a contract that names none.
            Some(ColumnOrigin::KafkaTimestamp) => Ok(()),
            None | Some(ColumnOrigin::Value | ColumnOrigin::Generated) => self.out.event_time(&name),
            Some(ColumnOrigin::Computed | ColumnOrigin::KafkaKey | ColumnOrigin::Metadata) => {
                skip(format!("{} is not in the value, so the event time is the Kafka timestamp", quoted(&name)))
            }
        }
    }

    /// ksqlDB's `TIMESTAMP` names a number of milliseconds, or a string in a stated format.
    fn time_column(&mut self, column: &TimeColumn) -> Result<(), Skip> {
        let field = self.out.field(&column.name, None)?;
        match (&field.kind, &column.pattern) {
            (FieldType::Bigint, _) => {
                field.kind = FieldType::Timestamp;
                field.encoding = Encoding::EpochMillis;
            }
            (FieldType::String, Some(pattern)) => {
                field.encoding = strftime(pattern)?.map_or(Encoding::Plain, Encoding::Formatted);
                field.kind = if tells_time(pattern) { FieldType::Timestamp } else { FieldType::Date };
                field.max_length = None;
            }
            _ => {}
        }
        self.out.event_time(&column.name)
    }

    fn primary_key(&mut self, names: &[String]) -> Result<(), Skip> {
        let in_kafka_key =
            |name: &String| self.table.column(name).is_some_and(|it| self.origin(it) == ColumnOrigin::KafkaKey);
        // Under an envelope, a contract with no primary key identifies a row by its Kafka key.
        if names.iter().any(in_kafka_key) && self.layout.source.envelope != Envelope::None {
            return Ok(());
        }
        self.out.primary_key(names)
    }

    fn finish(mut self, constraints: &[Constraint], loader: &mut Loader) -> Contract {
        if let Some(key) = constraints.iter().find(|it| matches!(it.kind, ConstraintKind::PrimaryKey)) {
            let outcome = self.primary_key(&self.table.primary_key());
            self.out.settle("primary_key", &key.place, outcome);
        }
        if let Some(column) = self.layout.time_column.take() {
            let outcome = self.time_column(&column);
            self.out.settle("timestamp", &column.place, outcome);
        }
        let lacks_columns =
            |it: &Constraint| matches!(it.kind, ConstraintKind::Unchecked { id: "columns" | "query", .. });
        if constraints.iter().any(lacks_columns) {
            self.out.contract.unknown_fields = UnknownFields::Allow;
        } else if self.out.contract.fields.is_empty() {
            self.out.skip("columns", "it lists no column of the value", &self.table.place);
        }
        loader.mistakes.append(&mut self.mistakes);
        self.out.finish(loader)
    }
}

/// A constraint of a domain, as one of a column.
fn of_domain(constraint: &Constraint, column: &Column) -> Constraint {
    let mut constraint = constraint.clone();
    if let Some(condition) = constraint.condition_mut() {
        condition.rename(VALUE, &column.name);
    }
    Constraint { name: None, columns: vec![column.name.clone()], place: column.place.clone(), ..constraint }
}
