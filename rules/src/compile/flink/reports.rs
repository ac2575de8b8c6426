//! What a job writes, as a stream; and the contract's views over that stream in the place of its messages.

use super::super::{Compiled, Counter, Role, Stage};
use super::{FlinkJob, left_out};
use crate::sql::{Sql, sql};
use crate::{Contract, DeclaredFormat, Encoding, Field, FieldType, Source, UnknownFields};

/// The fields of the records of both topics.
const TEXTS: &str = "fingerprint counter field observed_type problem rule kind observed message payload message_key";
const NUMBERS: &str = "messages bytes kafka_offset";
const TIMES: &str = "first_at last_at newest_event read_to event_time arrived_at";

pub(super) fn stream(contract: &Contract, stem: &str) -> Contract {
    let kinds = [
        (TEXTS, FieldType::String, Encoding::Plain),
        (NUMBERS, FieldType::Bigint, Encoding::Plain),
        ("kafka_partition", FieldType::Int, Encoding::Plain),
        (TIMES, FieldType::Timestamp, Encoding::EpochMicros),
    ];
    let fields = kinds.iter().flat_map(|(names, kind, encoding)| {
        let field = Field { kind: kind.clone(), encoding: encoding.clone(), ..Field::default() };
        names.split(' ').map(move |name| Field { name: name.into(), ..field.clone() })
    });
    let topic = format!(r"^{}\.(counts|violations)$", stem.replace('.', r"\."));
    Contract {
        name: format!("{}:flink", contract.name),
        source: Source { topic: Some(topic), format: Some(DeclaredFormat::Json), ..Source::default() },
        unknown_fields: UnknownFields::Allow,
        fields: fields.collect(),
        place: contract.place.clone(),
        ..Contract::default()
    }
}

impl FlinkJob {
    /// The contract's views and objectives, over [`Self::reports`].
    ///
    /// All that follows the rules reads `:counts`, `:violations` or `:drift`, so only those three are defined anew.
    pub fn compiled(&self) -> Compiled {
        let mut compiled = Compiled { mistakes: Vec::new(), ..self.compiled.clone() };
        compiled.views.retain_mut(|view| {
            match (&view.role, view.stage) {
                (Role::Violations, _) => view.sql = violations(self).into_text(),
                (Role::Drift, _) => view.sql = drift(self).into_text(),
                (_, Stage::Counting) => view.sql = counts(self).into_text(),
                (Role::Deprecated | Role::Nulls, _) | (_, Stage::Judging) => return false,
                _ => {}
            }
            true
        });
        for rule in &mut compiled.rules {
            let reason = left_out(rule).map(str::to_owned);
            rule.view = reason.is_none().then(|| format!("{}:counts", self.contract.name));
            let own = compiled.objectives.iter_mut().find(|objective| objective.slo == rule.id);
            if let Some(objective) = own.filter(|_| reason.is_some()) {
                objective.skipped = reason;
            }
        }
        compiled
    }
}

fn counts(job: &FlinkJob) -> Sql {
    sql!(
        "SELECT counter, date_bin(INTERVAL '1 second', first_at) AS second, messages, bytes, first_at, last_at, newest_event\n\
         FROM messages.{0}\nWHERE counter IS NOT NULL AND messages IS NOT NULL AND observed_type IS NULL\nUNION ALL\n\
         SELECT {1}, date_bin(INTERVAL '1 second', _arrived_at), 1, 0, _arrived_at AS first_at, _arrived_at AS last_at, _event_time\n\
         FROM findings.{0}\nWHERE kind = 'start'",
        Sql::name(&job.reports.name),
        Counter::Start.sql(),
    )
}

fn drift(job: &FlinkJob) -> Sql {
    sql!(
        "SELECT {} AS contract, field, ltrim(counter, ':') AS change, observed_type, CAST(NULL AS TEXT) AS schema_id,\n  \
         sum(messages) AS messages, min(first_at) AS first_seen, max(last_at) AS last_seen\n\
         FROM messages.{}\nWHERE observed_type IS NOT NULL\nGROUP BY field, counter, observed_type",
        Sql::text(&job.contract.name),
        Sql::name(&job.reports.name),
    )
}

/// A job of another fingerprint may have masked other fields, so its examples are not shown.
fn violations(job: &FlinkJob) -> Sql {
    let rules = job.compiled.rules.iter();
    let severities = rules.map(|rule| sql!("WHEN {} THEN {}", Sql::text(&rule.id), Sql::text(rule.severity.name())));
    sql!(
        "SELECT {} AS contract, {} AS contract_version, rule, kind, field,\n  CASE rule {} END AS severity,\n  \
         observed, message, payload, {} AS topic, kafka_partition, kafka_offset, message_key, event_time,\n  \
         arrived_at AS detected_at, CAST(NULL AS TEXT) AS schema_id, _seq AS message_seq, arrived_at\n\
         FROM messages.{}\nWHERE rule IS NOT NULL AND fingerprint = {}",
        Sql::text(&job.contract.name),
        Sql::optional_text(job.contract.version.as_deref()),
        Sql::join(" ", severities),
        Sql::text(job.contract.topic()),
        Sql::name(&job.reports.name),
        Sql::text(job.fingerprint()),
    )
}
