//! The views of `monitor` that are read off a status snapshot. The others are the engine's own, or alerting's.

use arrow::array::RecordBatch;
use stipule_engine::{Builder, Name, RelationRef, Tables, ViewStatus};
use stipule_rules::{Measure, counters};
use stipule_source::PartitionProgress;

use super::status_snapshot::StatusSnapshot;
use crate::alerts::Alerts;
use crate::config::Config;
use crate::status::standing::{ContractStatus, Status};
use crate::status::table::MonitorTable;
use crate::time::seconds;

/// Makes a table from a status snapshot, or with no rows from none.
type Make = fn(Option<&StatusSnapshot>) -> RecordBatch;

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
        .fold(MonitorTable::of(std::iter::empty::<()>()), |table, name| table.text(name, |()| None::<&str>));
    let rows = texts.count("messages", |()| 0).time("first_seen", |()| None).time("last_seen", |()| None).finish();
    builder.table(Name::new("monitor", "deprecated_fields"), &rows.schema());
}

pub fn names() -> impl Iterator<Item = Name> {
    empty().map(|(name, _)| name)
}

impl Tables for StatusSnapshot {
    fn rows(&self, table: &Name) -> Option<RecordBatch> {
        let own = TABLES.iter().find(|(name, _)| *name == table.name).map(|(_, make)| make(Some(self)));
        own.or_else(|| self.alert_tables.iter().find(|(name, _)| *name == table.name).map(|(_, rows)| rows.clone()))
    }
}

fn each(status_snapshot: Option<&StatusSnapshot>) -> impl Iterator<Item = (&super::ContractCounts, &ContractStatus)> {
    status_snapshot.into_iter().flat_map(StatusSnapshot::each_contract)
}

fn contracts(status_snapshot: Option<&StatusSnapshot>) -> RecordBatch {
    MonitorTable::of(
        each(status_snapshot).map(|(contract_counts, standing)| (&*standing.contract, contract_counts, standing)),
    )
    .text("contract", |(contract, ..)| Some(&contract.name))
    .text("version", |(contract, ..)| contract.version.as_ref())
    .text("owner", |(contract, ..)| contract.owner.as_ref())
    .text("oncall", |(contract, ..)| contract.oncall.as_ref())
    .text("domain", |(contract, ..)| contract.domain.as_ref())
    .text("topic", |(contract, ..)| Some(contract.topic()))
    .text("mode", |(contract, ..)| Some(contract.mode.name()))
    .text("status", |(.., standing)| Some(standing.status().name()))
    .count("messages", |(_, contract_counts, _)| contract_counts.messages())
    .count("invalid_messages", |(_, contract_counts, _)| contract_counts.count(counters::INVALID))
    .count("tombstones", |(_, contract_counts, _)| contract_counts.count(counters::TOMBSTONES))
    .time("since", |(_, contract_counts, _)| contract_counts.read_from())
    .text("description", |(contract, ..)| contract.description.as_ref())
    .text("runbook", |(contract, ..)| contract.runbook.as_ref())
    .text("file", |(contract, ..)| Some(&contract.place.file))
    .text("facts", |(contract, ..)| serde_json::to_string(&contract.facts).ok())
    .finish()
}

fn rules(status_snapshot: Option<&StatusSnapshot>) -> RecordBatch {
    let all = each(status_snapshot).flat_map(|(contract_counts, standing)| {
        let rules = contract_counts.loaded.rules.iter().zip(&contract_counts.loaded.rule_views);
        rules.map(move |(rule, view)| {
            (
                rule,
                contract_counts,
                standing,
                status_snapshot.zip(*view).map(|(status_snapshot, view)| status_snapshot.snapshot.get(view)),
            )
        })
    });
    MonitorTable::of(all)
        .text("contract", |(_, _, standing, _)| Some(&standing.contract.name))
        .text("rule", |(rule, ..)| Some(&rule.id))
        .text("kind", |(rule, ..)| Some(rule.kind))
        .text("field", |(rule, ..)| rule.field())
        .text("severity", |(rule, ..)| Some(rule.severity.name()))
        .text("slo", |(rule, ..)| Some(&rule.slo))
        .text("sql", |(.., view)| view?.sql())
        .count("checked", |(rule, contract_counts, standing, _)| standing.checked_by(rule, contract_counts))
        .count("violations", |(rule, contract_counts, ..)| contract_counts.violations(rule))
        .time("last_violation_at", |(rule, contract_counts, ..)| contract_counts.last_at(&rule.id))
        .time("since", |(rule, contract_counts, ..)| Some(contract_counts.memory.counted.get(&rule.id)?.since))
        .finish()
}

fn slos(status_snapshot: Option<&StatusSnapshot>) -> RecordBatch {
    let unit = |measure| match measure {
        Measure::PassingShare | Measure::NullShare => "share",
        Measure::Age | Measure::Lag => "seconds",
        Measure::Messages => "messages",
        Measure::Shift => "psi",
        _ => "rows",
    };
    MonitorTable::of(each(status_snapshot).flat_map(|(_, of)| of.objectives.iter().map(move |standing| (standing, of))))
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

fn freshness(status_snapshot: Option<&StatusSnapshot>) -> RecordBatch {
    MonitorTable::of(
        each(status_snapshot)
            .map(|(contract_counts, standing)| (contract_counts, standing, standing.objective("sla.freshness"))),
    )
    .text("contract", |(_, standing, _)| Some(&standing.contract.name))
    .text("topic", |(_, standing, _)| Some(standing.contract.topic()))
    .time("last_event_time", |(contract_counts, ..)| contract_counts.last_event_time())
    .time("last_arrival_time", |(contract_counts, ..)| contract_counts.last_arrival())
    .number("age_seconds", |(contract_counts, standing, _)| contract_counts.age(standing.frontier).map(seconds))
    .number("max_age_seconds", |(.., stated)| stated?.objective.target)
    .text("status", |(.., stated)| Some(stated.map_or(Status::Skipped, |stated| stated.status).name()))
    .finish()
}

fn fields(status_snapshot: Option<&StatusSnapshot>) -> RecordBatch {
    let all = each(status_snapshot).flat_map(|(_, standing)| {
        standing.contract.all_fields().into_iter().map(|(path, field)| (field, path, &standing.contract.name))
    });
    let all: Vec<_> = all.collect();
    MonitorTable::of(all.iter())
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

fn consumers(status_snapshot: Option<&StatusSnapshot>) -> RecordBatch {
    MonitorTable::of(each(status_snapshot).flat_map(|(_, standing)| {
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

fn partitions(status_snapshot: Option<&StatusSnapshot>) -> RecordBatch {
    MonitorTable::of(status_snapshot.into_iter().flat_map(StatusSnapshot::partitions))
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

fn views(status_snapshot: Option<&StatusSnapshot>) -> RecordBatch {
    let status = |view: RelationRef<'_>| match view.status() {
        ViewStatus::Failed(why) => ("failed", Some(why.clone())),
        ViewStatus::Skipped(why) => ("skipped", Some(why.clone())),
        _ => ("running", view.errors().1.map(str::to_owned)),
    };
    MonitorTable::of(
        status_snapshot
            .into_iter()
            .flat_map(|status_snapshot| status_snapshot.snapshot.relations())
            .filter(|view| view.sql().is_some()),
    )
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

fn versions(status_snapshot: Option<&StatusSnapshot>) -> RecordBatch {
    let all = each(status_snapshot).flat_map(|(contract_counts, standing)| {
        let several =
            contract_counts.loaded.versions.iter().map(|version| (Some(&version.version), version.counter.as_str()));
        let only = contract_counts
            .loaded
            .versions
            .is_empty()
            .then_some((standing.contract.version.as_ref(), counters::DECODED));
        several.chain(only).map(move |(version, counter)| (version, counter, contract_counts, &standing.contract))
    });
    MonitorTable::of(all)
        .text("contract", |(.., contract)| Some(&contract.name))
        .text("version", |(version, ..)| version)
        .flag("newest", |(version, .., contract)| version == contract.version.as_ref())
        .count("messages", |(_, counter, contract_counts, _)| contract_counts.count(counter))
        .time("last_seen", |(_, counter, contract_counts, _)| contract_counts.last_at(counter))
        .finish()
}

fn topics(status_snapshot: Option<&StatusSnapshot>) -> RecordBatch {
    MonitorTable::of(status_snapshot.into_iter().flat_map(StatusSnapshot::coverage))
        .text("topic", |(topic, _)| Some(topic))
        .text("contract", |(_, contract)| contract)
        .finish()
}

fn load_errors(status_snapshot: Option<&StatusSnapshot>) -> RecordBatch {
    MonitorTable::of(status_snapshot.into_iter().flat_map(|status_snapshot| status_snapshot.load_errors.iter()))
        .text("file", |error| Some(&error.place.file))
        .count("line", |error| error.place.line as u64)
        .text("message", |error| Some(&error.message))
        .text("hint", |error| error.hint.as_ref())
        .finish()
}
