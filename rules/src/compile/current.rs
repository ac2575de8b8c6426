//! Rules whose violations last only while they are true: window rules, query rules, and `unique` on a table.

use std::time::Duration;

use serde_json::json;
use sqlparser::ast::{Expr, Query, With};

use super::judge::shown;
use super::schedule::is_within;
use super::shares::exactly;
use super::{CompiledRule, CompiledView, Compiler, Role, check, identity, refusal, slice_of, within};
use crate::sql::parse;
use crate::sql::{Sql, sql};
use crate::{CheckKind, Envelope, Measure, Mistake, Objective, Place, Rule, Share};

impl Compiler<'_> {
    /// The condition that keeps the rows of the last `window`, unless all the input is judged.
    fn recent(&self, window: Duration) -> Option<Sql> {
        (!self.horizon.whole_input).then(|| within(&self.metadata("_arrived_at"), window, slice_of(window, 60)))
    }

    /// The stream: as a table if it has an envelope, and with the messages of all its versions.
    pub(super) fn table(&self) -> Sql {
        if self.versions.len() > 1 {
            return self.named(":versions");
        }
        let hides_metadata = self.contract.fields.iter().any(|field| field.name == "_arrived_at");
        if hides_metadata { self.messages() } else { sql!("public.{}", Sql::name(&self.contract.name)) }
    }

    /// The messages of all its versions, whatever envelope they have.
    pub(super) fn all_messages(&self) -> Sql {
        if self.versions.len() > 1 { self.table() } else { self.messages() }
    }

    pub(super) fn step(&mut self, rule: &CompiledRule, part: &str, query: Sql, place: &Place) -> &mut CompiledView {
        let view = self.view_of_rule(&rule.id, place, part, query);
        view.identity = Some(rule.identity.clone());
        view
    }

    /// Adds a rule's present violations, which are the rows of `source`, and the view of its objective.
    pub(super) fn add_current_rule(
        &mut self,
        mut rule: CompiledRule,
        [observed, source, objective]: [Sql; 3],
        measure: Measure,
        target: f64,
        place: &Place,
    ) -> &mut Objective {
        let rows = sql!(
            "SELECT {} AS contract, {} AS contract_version, {} AS rule, {} AS kind, {} AS field, {} AS severity,\n  {} AS observed, {} AS message,\n  \
             {8} AS payload, {9} AS topic, CAST(NULL AS INT) AS kafka_partition, CAST(NULL AS BIGINT) AS kafka_offset, {8} AS message_key,\n  \
             CAST(NULL AS TIMESTAMP) AS event_time, CAST(NULL AS TIMESTAMP) AS detected_at, {8} AS schema_id,\n  \
             CAST(NULL AS BIGINT) AS message_seq, CAST(NULL AS TIMESTAMP) AS arrived_at\nFROM {10}",
            Sql::text(&self.contract.name),
            Sql::optional_text(self.contract.version.as_deref()),
            Sql::text(&rule.id),
            Sql::text(rule.kind.into()),
            Sql::optional_text(rule.field()),
            Sql::text(rule.severity.name()),
            observed,
            Sql::text(&format!("expected: {}", rule.promise)),
            Sql::optional_text(None),
            Sql::text(self.contract.topic()),
            source,
        );
        self.step(&rule, "", rows, place).role = Role::CurrentViolations;
        let objective = sql!("SELECT {} AS slo, {}", Sql::text(&rule.id), objective);
        self.step(&rule, "/objective", objective, place).role = Role::Objectives(vec![rule.id.clone()]);
        rule.view = Some(format!("{}/{}", self.contract.name, rule.id));
        rule.checked = Vec::new();
        rule.at_once = false;
        let objective = self.objective_of(&rule, measure, Some(target));
        self.out.rules.push(rule);
        self.out.objectives.push_mut(objective)
    }

    pub(super) fn window_rule(
        &mut self,
        rule: &Rule,
        condition: &Expr,
        filter: Option<&Expr>,
        by: &[(String, Sql)],
        window: Duration,
        min_rows: u64,
    ) {
        let each = if by.is_empty() {
            String::new()
        } else {
            format!(" for each {}", by.iter().map(|(name, _)| name.as_str()).collect::<Vec<_>>().join(", "))
        };
        let promise =
            format!("{condition}{}{each}", filter.map(|filter| format!(" where {filter}")).unwrap_or_default());
        let mut compiled =
            self.named_rule(rule, CheckKind::Window, self.fields_in(filter.into_iter().chain([condition])), promise);
        let aggregates = check::parts([condition], check::is_aggregate);
        // What the aggregates are held against is a threshold.
        let reads = identity::reads_in_any_order(self.contract, &self.fields_in(filter.into_iter().chain(&aggregates)));
        let mut holds = json!([
            Vec::from_iter(aggregates.iter().map(Expr::to_string)),
            filter.map(Expr::to_string),
            Vec::from_iter(by.iter().map(|(name, _)| name)),
            window.as_millis().to_string(),
        ]);
        let schedule = self.schedule(&compiled.alerting);
        if let Some(schedule) = &schedule {
            holds = json!([holds, schedule.to_string()]);
        }
        compiled.identity = identity::identity("window", reads, holds);
        if self.contract.source.envelope == Envelope::None {
            compiled.past = self.own_past(&format!("/{}/groups", rule.name), window + slice_of(window, 60));
        }
        let observed = shown(
            by.iter().cloned().chain(aggregates.iter().map(|aggregate| (aggregate.to_string(), Sql::of(aggregate)))),
        );
        let conditions = filter.map(|filter| sql!("({})", Sql::of(filter))).into_iter().chain(self.recent(window));
        let conditions = conditions.chain(schedule.map(|schedule| is_within(&schedule, &self.metadata("_arrived_at"))));
        let keys = Sql::join(", ", by.iter().map(|(_, key)| key.clone()));
        let groups = sql!(
            "SELECT breaks({0}) AS fails, error_of({0}) AS error,\n  {1} AS observed\nFROM {2}{3}{4}\nHAVING count(*) >= {5}",
            Sql::of(condition),
            observed,
            self.table(),
            Sql::filter(conditions),
            if by.is_empty() { keys } else { sql!("\nGROUP BY {}", keys) },
            Sql::number(min_rows),
        );
        let groups = self.step(&compiled, "/groups", groups, &rule.place).reference();
        let counted = sql!(
            "SELECT count(*) - count(error) AS checked, count(*) FILTER (WHERE fails AND error IS NULL) AS failed,\n  \
             min(observed) FILTER (WHERE fails AND error IS NULL) AS example, min(error) AS error\nFROM {}",
            groups,
        );
        let threshold = compiled.alerting.threshold.unwrap_or(Share::ALL);
        // Like a minimum volume, a total is not too small until its whole window has been read.
        let needs = (!self.horizon.whole_input && check::has(condition, check::wants_a_least_total))
            .then(|| sql!(",\n  CASE WHEN failed > 0 THEN {} END AS needs_seconds", Sql::number(window.as_secs())));
        let whole_window = needs.as_ref().map(|_| window);
        // A group that cannot be evaluated is neither passed nor failed.
        let objective = sql!(
            "checked, failed, CAST(checked - failed AS DOUBLE) / nullif(checked, 0) AS value,\n  \
             CASE WHEN checked - failed < {} * checked THEN FALSE WHEN error IS NULL THEN TRUE END AS met, coalesce(example, error) AS detail{}\nFROM {}",
            exactly(threshold),
            needs.unwrap_or_default(),
            counted.subquery(),
        );
        let source = sql!("{}\nWHERE fails AND error IS NULL", groups);
        let window = (!self.horizon.whole_input).then_some(window);
        let parts = [sql!("observed"), source, objective];
        let objective = self.add_current_rule(compiled, parts, Measure::PassingShare, threshold.ratio(), &rule.place);
        objective.window = window;
        objective.whole_window = whole_window;
    }

    pub(super) fn query_rule(&mut self, rule: &Rule, text: &str, windowed: bool) -> Result<(), Mistake> {
        let mut query = parse::query(text)
            .map_err(|fault| refusal(rule, fault, "write one SELECT, each row of which is a violation"))?;
        let written = query.to_string();
        let recent = self.recent(self.contract.window()).filter(|_| windowed);
        let whole_window = recent.as_ref().map(|_| self.contract.window());
        if recent.is_some() || self.versions.len() > 1 {
            let narrowed = sql!(
                "WITH {} AS (SELECT * FROM {}{}) SELECT 1",
                Sql::name(&self.contract.name),
                self.table(),
                Sql::filter(recent)
            );
            let Query { with: Some(With { cte_tables, with_token, .. }), .. } =
                *parse::query(narrowed.piece()).map_err(|fault| refusal(rule, fault, ""))?
            else {
                return Ok(());
            };
            query
                .with
                .get_or_insert(With { with_token, recursive: false, cte_tables: Vec::new() })
                .cte_tables
                .splice(..0, cte_tables);
        }
        let promise = rule.description.clone().unwrap_or_else(|| format!("the query of {} has no rows", rule.name));
        let mut compiled = self.named_rule(rule, CheckKind::Query, Vec::new(), promise);
        compiled.identity = identity::identity("query", json!([]), json!([written, windowed]));
        let window = self.contract.window().as_millis().to_string();
        let view = self.step(&compiled, "/rows", Sql::of(&*query), &rule.place);
        if windowed {
            view.identity = Some(identity::identity("query", json!([]), json!([written, window])));
        }
        let rows = view.reference();
        self.no_rows(compiled, sql!("shown()"), rows, &rule.place).whole_window = whole_window;
        Ok(())
    }

    /// `unique` under an envelope: no two live rows share the value.
    pub(super) fn unique_rows(
        &mut self,
        rule: CompiledRule,
        keys: &[Sql],
        can_repeat: bool,
        observed: Sql,
        place: &Place,
    ) {
        let never = (!can_repeat).then(|| sql!("FALSE"));
        let present = Sql::filter(keys.iter().map(|key| sql!("{} IS NOT NULL", key)).chain(never));
        let shared = sql!(
            "SELECT {} AS observed\nFROM {}{}\nGROUP BY {}\nHAVING count(*) > 1",
            observed,
            self.table(),
            present,
            Sql::join(", ", keys.to_vec())
        );
        let rows = self.step(&rule, "/rows", shared, place).reference();
        self.no_rows(rule, sql!("observed"), rows, place);
    }

    fn no_rows(&mut self, rule: CompiledRule, observed: Sql, rows: Sql, place: &Place) -> &mut Objective {
        let violations = self.named(&format!("/{}", rule.id));
        let objective = sql!(
            "count(*) AS failed, CAST(count(*) AS DOUBLE) AS value, count(*) = 0 AS met, min(observed) AS detail\nFROM {}",
            violations
        );
        self.add_current_rule(rule, [observed, rows, objective], Measure::Rows, 0.0, place)
    }
}
