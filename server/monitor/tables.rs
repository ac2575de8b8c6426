//! The views of `monitor` that are read off a board. The others are the engine's own, or alerting's.

use arrow::array::RecordBatch;
use stipule_engine::{Builder, Name, RelationRef, Tables, ViewStatus};
use stipule_rules::{Measure, counters};
use stipule_source::PartitionProgress;

use super::board::Board;
use crate::alerts::Alerts;
use crate::config::Config;
use crate::status::standing::{ContractStanding, Status};
use crate::status::table::Table;
use crate::time::seconds;

/// Makes a table from a board, or with no rows from none.
type Make = fn(Option<&Board>) -> RecordBatch;

const TABLES: [(&str, Make); 11] = [
    ("contracts", contracts),
    ("rules", rules),
    ("slos", slos),
    ("freshness", freshness),
    ("fields", fields),
    ("consumers", consumers),
    ("partitions", partitions),
    ("views", views),
    ("versions", versions),
    ("topics", topics),
    ("load_errors", load_errors),
];

/// Each table's name, with its columns and no rows.
fn empty() -> impl Iterator<Item = (Name, RecordBatch)> {
    let all = TABLES.into_iter().map(|(name, make)| (name, make(None))).chain(Alerts::new(&Config::default()).tables());
    all.map(|(name, rows)| (Name::new("monitor", name), rows))
}

pub fn declare(builder: &mut Builder) {
    empty().for_each(|(name, rows)| builder.table(name, &rows.schema()));
}

/// `monitor.deprecated_fields`, for when no contract has a view to add to it.
pub fn declare_none_deprecated(builder: &mut Builder) {
    let texts = ["contract", "version", "field", "sender"]
        .into_iter()
        .fold(Table::of(std::iter::empty::<()>()), |table, name| table.text(name, |()| None::<&str>));
    let rows = texts.count("messages", |()| 0).time("first_seen", |()| None).time("last_seen", |()| None).finish();
    builder.table(Name::new("monitor", "deprecated_fields"), &rows.schema());
}

pub fn names() -> impl Iterator<Item = Name> {
    empty().map(|(name, _)| name)
}

impl Tables for Board {
    fn rows(&self, table: &Name) -> Option<RecordBatch> {
        let own = TABLES.iter().find(|(name, _)| *name == table.name).map(|(_, make)| make(Some(self)));
        own.or_else(|| self.alert_tables.iter().find(|(name, _)| *name == table.name).map(|(_, rows)| rows.clone()))
    }
}

fn each(board: Option<&Board>) -> impl Iterator<Item = (&super::Figures, &ContractStanding)> {
    board.into_iter().flat_map(Board::each_contract)
}

fn contracts(board: Option<&Board>) -> RecordBatch {
    Table::of(each(board).map(|(figures, standing)| (&*standing.contract, figures, standing)))
        .text("contract", |(contract, ..)| Some(&contract.name))
        .text("version", |(contract, ..)| contract.version.as_ref())
        .text("owner", |(contract, ..)| contract.owner.as_ref())
        .text("oncall", |(contract, ..)| contract.oncall.as_ref())
        .text("domain", |(contract, ..)| contract.domain.as_ref())
        .text("topic", |(contract, ..)| Some(contract.topic()))
        .text("mode", |(contract, ..)| Some(contract.mode.name()))
        .text("status", |(.., standing)| Some(standing.status().name()))
        .count("messages", |(_, figures, _)| figures.messages())
        .count("invalid_messages", |(_, figures, _)| figures.count(counters::INVALID))
        .count("tombstones", |(_, figures, _)| figures.count(counters::TOMBSTONES))
        .time("since", |(_, figures, _)| figures.read_from())
        .text("description", |(contract, ..)| contract.description.as_ref())
        .text("runbook", |(contract, ..)| contract.runbook.as_ref())
        .text("file", |(contract, ..)| Some(&contract.place.file))
        .text("facts", |(contract, ..)| serde_json::to_string(&contract.facts).ok())
        .finish()
}

fn rules(board: Option<&Board>) -> RecordBatch {
    let all = each(board).flat_map(|(figures, standing)| {
        let rules = figures.loaded.rules.iter().zip(&figures.loaded.rule_views);
        rules.map(move |(rule, view)| {
            (rule, figures, standing, board.zip(*view).map(|(board, view)| board.snapshot.get(view)))
        })
    });
    Table::of(all)
        .text("contract", |(_, _, standing, _)| Some(&standing.contract.name))
        .text("rule", |(rule, ..)| Some(&rule.id))
        .text("kind", |(rule, ..)| Some(rule.kind))
        .text("field", |(rule, ..)| rule.field())
        .text("severity", |(rule, ..)| Some(rule.severity.name()))
        .text("slo", |(rule, ..)| Some(&rule.slo))
        .text("sql", |(.., view)| view?.sql())
        .count("checked", |(rule, figures, standing, _)| standing.checked_by(rule, figures))
        .count("violations", |(rule, figures, ..)| figures.violations(rule))
        .time("last_violation_at", |(rule, figures, ..)| figures.last_at(&rule.id))
        .time("since", |(rule, figures, ..)| Some(figures.memory.counted.get(&rule.id)?.since))
        .finish()
}

fn slos(board: Option<&Board>) -> RecordBatch {
    let unit = |measure| match measure {
        Measure::PassingShare | Measure::NullShare => "share",
        Measure::Age | Measure::Lag => "seconds",
        Measure::Messages => "messages",
        Measure::Shift => "psi",
        _ => "rows",
    };
    Table::of(each(board).flat_map(|(_, of)| of.objectives.iter().map(move |standing| (standing, of))))
        .text("contract", |(_, of)| Some(&of.contract.name))
        .text("slo", |(standing, _)| Some(&standing.objective.slo))
        .text("severity", |(standing, _)| Some(standing.objective.severity.name()))
        .text("status", |(standing, _)| Some(standing.status.name()))
        .number("value", |(standing, _)| standing.value)
        .number("target", |(standing, _)| standing.objective.target)
        .time("since", |(standing, _)| standing.since)
        .text("reason", |(standing, _)| standing.reason.as_ref())
        .number("budget_remaining", |(standing, _)| standing.budget_remaining)
        .text("unit", |(standing, _)| Some(unit(standing.objective.measure)))
        .count("checked", |(standing, _)| standing.checked)
        .count("failed", |(standing, _)| standing.failed)
        .number("window_seconds", |(standing, _)| standing.objective.window.map(|window| window.as_secs_f64()))
        .text("promise", |(standing, _)| Some(&standing.objective.promise))
        .text("runbook", |(standing, _)| standing.objective.runbook.as_ref())
        .finish()
}

fn freshness(board: Option<&Board>) -> RecordBatch {
    Table::of(each(board).map(|(figures, standing)| (figures, standing, standing.objective("sla.freshness"))))
        .text("contract", |(_, standing, _)| Some(&standing.contract.name))
        .text("topic", |(_, standing, _)| Some(standing.contract.topic()))
        .time("last_event_time", |(figures, ..)| figures.last_event_time())
        .time("last_arrival_time", |(figures, ..)| figures.last_arrival())
        .number("age_seconds", |(figures, standing, _)| figures.age(standing.frontier).map(seconds))
        .number("max_age_seconds", |(.., stated)| stated?.objective.target)
        .text("status", |(.., stated)| Some(stated.map_or(Status::Skipped, |stated| stated.status).name()))
        .finish()
}

fn fields(board: Option<&Board>) -> RecordBatch {
    let all = each(board).flat_map(|(_, standing)| {
        standing.contract.all_fields().into_iter().map(|(path, field)| (field, path, &standing.contract.name))
    });
    let all: Vec<_> = all.collect();
    Table::of(all.iter())
        .text("contract", |(.., contract)| Some(contract))
        .text("field", |(_, path, _)| Some(path))
        .text("type", |(field, ..)| Some(field.kind.to_string()))
        .flag("nullable", |(field, ..)| !field.required)
        .flag("pii", |(field, ..)| field.pii)
        .text("unit", |(field, ..)| field.unit.as_ref())
        .text("description", |(field, ..)| field.description.as_ref())
        .text("deprecation_started_at", |(field, ..)| field.deprecation_started_at.map(|day| day.to_string()))
        .text("facts", |(field, ..)| serde_json::to_string(&field.facts).ok())
        .finish()
}

fn consumers(board: Option<&Board>) -> RecordBatch {
    Table::of(each(board).flat_map(|(_, standing)| {
        standing.contract.consumers.iter().map(|consumer| (consumer, &standing.contract.name))
    }))
    .text("contract", |(_, contract)| Some(contract))
    .text("consumer", |(consumer, _)| Some(&consumer.name))
    .text("notify", |(consumer, _)| consumer.notify.as_ref())
    .text("fields", |(consumer, _)| (!consumer.fields.is_empty()).then(|| consumer.fields.join(", ")))
    .text("sql", |(consumer, _)| consumer.sql.as_ref())
    .finish()
}

pub fn lag_messages(partition: &PartitionProgress) -> u64 {
    partition.end_offset.saturating_sub(partition.next_offset).max(0).cast_unsigned()
}

fn partitions(board: Option<&Board>) -> RecordBatch {
    Table::of(board.into_iter().flat_map(Board::partitions))
        .text("topic", |partition| Some(&partition.topic))
        .integer("kafka_partition", |partition| Some(partition.partition.into()))
        .integer("next_offset", |partition| Some(partition.next_offset))
        .integer("end_offset", |partition| Some(partition.end_offset))
        .count("lag_messages", lag_messages)
        .time("frontier", |partition| partition.frontier)
        .count("skipped_messages", |partition| partition.skipped_messages)
        .text("last_loss", |partition| partition.loss.as_ref())
        .finish()
}

fn views(board: Option<&Board>) -> RecordBatch {
    let status = |view: RelationRef<'_>| match view.status() {
        ViewStatus::Failed(why) => ("failed", Some(why.clone())),
        ViewStatus::Skipped(why) => ("skipped", Some(why.clone())),
        _ => ("running", view.errors().1.map(str::to_owned)),
    };
    Table::of(board.into_iter().flat_map(|board| board.snapshot.relations()).filter(|view| view.sql().is_some()))
        .text("name", |view| Some(view.name().to_string()))
        .text("sql", |view| view.sql())
        .text("status", |view| Some(status(view).0))
        .time("since", |view| Some(view.since()))
        .count("row_count", |view| view.row_count() as u64)
        .count("state_bytes", |view| view.state_bytes() as u64)
        .count("errors", |view| view.errors().0)
        .text("last_error", |view| status(view).1)
        .flag("built_in", |view| view.name().schema != "public")
        .finish()
}

fn versions(board: Option<&Board>) -> RecordBatch {
    let all = each(board).flat_map(|(figures, standing)| {
        let several = figures.loaded.versions.iter().map(|version| (Some(&version.version), version.counter.as_str()));
        let only =
            figures.loaded.versions.is_empty().then_some((standing.contract.version.as_ref(), counters::DECODED));
        several.chain(only).map(move |(version, counter)| (version, counter, figures, &standing.contract))
    });
    Table::of(all)
        .text("contract", |(.., contract)| Some(&contract.name))
        .text("version", |(version, ..)| version)
        .flag("newest", |(version, .., contract)| version == contract.version.as_ref())
        .count("messages", |(_, counter, figures, _)| figures.count(counter))
        .time("last_seen", |(_, counter, figures, _)| figures.last_at(counter))
        .finish()
}

fn topics(board: Option<&Board>) -> RecordBatch {
    Table::of(board.into_iter().flat_map(Board::coverage))
        .text("topic", |(topic, _)| Some(topic))
        .text("contract", |(_, contract)| contract)
        .finish()
}

fn load_errors(board: Option<&Board>) -> RecordBatch {
    Table::of(board.into_iter().flat_map(|board| board.load_errors.iter()))
        .text("file", |error| Some(&error.place.file))
        .count("line", |error| error.place.line as u64)
        .text("message", |error| Some(&error.message))
        .text("hint", |error| error.hint.as_ref())
        .finish()
}
