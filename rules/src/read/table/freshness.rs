//! Freshness, and the event time that it is measured by.

use std::time::Duration;

use super::{Check, Reading, Skip, TableDefinition, skip};
use crate::read::quoted;
use crate::sql::Sql;
use crate::{Alerting, Encoding, FieldType, Freshness, RuleKind, Stated, describe_duration};

impl TableDefinition {
    /// The newest value of the column, or the newest Kafka timestamp, is never older than `max`. The first such check
    /// over all messages is the contract's `sla.freshness`, and any other a rule.
    pub fn freshness(&mut self, check: &Check, column: Option<&str>, max: Duration) -> Result<(), Skip> {
        let is_first = self.contract.sla.freshness.is_none() && check.filter.is_none() && !max.is_zero();
        let is_timed = |table: &mut Self| match column {
            Some(column) => table.attempt(|table| table.event_time(column)).is_ok(),
            None => true,
        };
        if !is_first || !is_timed(self) {
            let time = column.map(|column| self.read_as(column, Reading::Timestamp)).transpose()?;
            return self.newest_value(check, time.as_deref().unwrap_or("_timestamp"), max);
        }
        self.count_id("sla.freshness", 1);
        let alerting = Alerting { severity: check.severity, ..Alerting::default() };
        self.contract.sla.freshness = Some(Stated { level: Freshness::Max(max), alerting, place: check.place.clone() });
        Ok(())
    }

    /// The same, for a tool that takes a column of dates as well as one of timestamps.
    pub fn freshness_of_either(&mut self, check: &Check, column: &str, max: Duration) -> Result<(), Skip> {
        let was_untyped = self.declared(column)?.kind == FieldType::Json;
        self.freshness(check, Some(column), max)?;
        if was_untyped && self.declared(column)?.kind == FieldType::Timestamp {
            self.field(column, None)?.encoding = Encoding::DateOrTimestamp;
        }
        Ok(())
    }

    /// The newest value of an expression that is ready to run is never older than `max`.
    pub fn newest_value(&mut self, check: &Check, time: &str, max: Duration) -> Result<(), Skip> {
        if max.is_zero() {
            return skip("nothing is ever newer than now");
        }
        let newest = format!("SELECT max({time}) AS newest FROM {}{}", self.relation(), check.where_clause());
        let query = format!("SELECT newest FROM ({newest}) AS result WHERE newest < now() - {}", Sql::interval(max));
        let in_words = format!("the newest {time} is at most {} old", describe_duration(max));
        let rule = Check {
            id: check.id.trim_start_matches("sla.").into(),
            description: check.description.clone().or(Some(in_words)),
            ..check.clone()
        };
        self.add_rule(&rule, RuleKind::Query { query, windowed: false }, None);
        Ok(())
    }

    pub fn event_time(&mut self, column: &str) -> Result<(), Skip> {
        let path = self.key_path(column)?;
        if !matches!(self.field(&path, Some(FieldType::Timestamp))?.kind, FieldType::Timestamp | FieldType::Date) {
            return skip(format!("{} is not a timestamp or a date", quoted(&path)));
        }
        match self.contract.source.event_time.get_or_insert(path.clone()) {
            chosen if *chosen == path => Ok(()),
            chosen => skip(format!("the event time is {}, and a contract has only one", quoted(chosen))),
        }
    }
}
