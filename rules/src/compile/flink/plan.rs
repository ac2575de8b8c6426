//! The contract as the job's functions take it: fields, rules and further counters, in JSON.

use std::time::Duration;

use serde_json::{Value, json};
use sqlparser::ast::Expr;

use super::super::constraints::KEY_WITHIN;
use super::super::{Compiled, CompiledRule, Counter, check};
use super::expression::Translator;
use super::left_out;
use super::term::{Translated, Untranslatable};
use crate::sql::parse;
use crate::sql::{SqlDialect, sql};
use crate::write::compact;
use crate::{CheckKind, Contract, Encoding, Field, FieldType, Measure, Mistake, NullMeans, Place, Rule, RuleKind};

#[derive(Clone, Debug)]
pub(super) struct JobPlan {
    pub json: Value,
    pub fingerprint: String,
    /// For how long the key of each `unique` rule must not repeat, in the order of the rules.
    pub uniques: Vec<Duration>,
}

struct Planner<'a> {
    contract: &'a Contract,
    /// A field's number is its place here.
    fields: Vec<(String, &'a Field)>,
    counters: Vec<Value>,
    uniques: Vec<Duration>,
}

impl JobPlan {
    pub fn new(contract: &Contract, compiled: &Compiled) -> Result<Self, Vec<Mistake>> {
        let mut planner =
            Planner { contract, fields: contract.all_fields(), counters: Vec::new(), uniques: Vec::new() };
        let mut rules = Vec::new();
        let mut mistakes = Vec::new();
        let judged = compiled.rules.iter().filter(|rule| left_out(rule).is_none());
        for rule in judged.clone() {
            match planner.rule(rule) {
                Ok(planned) => rules.push(planned),
                Err(what) => mistakes.push(
                    Mistake::error(planner.place(rule), format!("Flink cannot run the rule `{}`: {what}", rule.id))
                        .with_hint("docs/flink.md lists what a job can check"),
                ),
            }
        }
        if !mistakes.is_empty() {
            return Err(mistakes);
        }
        planner.levels(compiled);
        let mut json = json!({
            "layout": 1,
            "topic": contract.topic(),
            "unknown_fields": contract.unknown_fields.name(),
            "event_time": contract.source.event_time.as_deref().and_then(|path| planner.number(path).ok()),
            "fields": planner.fields.iter().map(|(path, field)| planner.field(path, field)).collect::<Value>(),
            "rules": rules,
            "counters": planner.counters,
        });
        // Wording may change with a release of stipule, and a job need not be started anew for that.
        let fingerprint = fingerprint(&json);
        for (planned, rule) in json["rules"].as_array_mut().into_iter().flatten().zip(judged) {
            planned["promise"] = rule.promise.as_str().into();
        }
        Ok(Self { json, fingerprint, uniques: planner.uniques })
    }
}

/// FNV-1a.
fn fingerprint(plan: &Value) -> String {
    let step = |hash: u64, byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3);
    format!("{:016x}", plan.to_string().bytes().fold(0xcbf2_9ce4_8422_2325, step))
}

impl<'a> Planner<'a> {
    fn number(&self, path: &str) -> Translated<usize> {
        let mut numbers = self.fields.iter().enumerate().filter(|(_, (other, _))| other == path);
        match (numbers.next(), numbers.next()) {
            (Some((number, _)), None) => Ok(number),
            _ => Err(Untranslatable::AmbiguousPath(path.into())),
        }
    }

    fn written(&self, id: &str) -> Option<&'a Rule> {
        self.contract.rules.iter().find(|rule| rule.name == id)
    }

    fn place(&self, rule: &CompiledRule) -> &'a Place {
        let field = || Some(&self.fields[self.number(rule.field()?).ok()?].1.place);
        self.written(&rule.id).map(|rule| &rule.place).or_else(field).unwrap_or(&self.contract.place)
    }

    fn scope(&self, own: Option<usize>) -> Translator<'_> {
        Translator { contract: self.contract, fields: &self.fields, own }
    }

    /// Each field is followed by those under it.
    fn field(&self, path: &str, field: &Field) -> Value {
        let mut planned = compact(json!({
            "path": path,
            "name": field.name,
            "type": field.kind.to_string(),
            "required": field.required.then_some(true),
            "pii": field.pii.then_some(true),
            "null_means": (field.null_means != NullMeans::Missing).then(|| <&str>::from(field.null_means)),
            "encoding": (field.encoding != Encoding::Plain).then(|| field.encoding.name()),
            "timezone": field.timezone.map(|zone| zone.name()),
        }));
        if let FieldType::Object { fields, unknown_fields } = &field.kind {
            planned["fields"] = fields.len().into();
            planned["unknown_fields"] = unknown_fields.unwrap_or(self.contract.unknown_fields).name().into();
        }
        planned
    }

    fn rule(&mut self, rule: &CompiledRule) -> Translated<Value> {
        let mut planned = json!({"id": rule.id, "kind": rule.kind.to_string()});
        match (rule.kind, rule.field(), self.written(&rule.id).map(|written| &written.kind)) {
            (CheckKind::Decode | CheckKind::UnknownFields, ..) => {}
            (CheckKind::Unique, _, written) => self.unique(rule, written, &mut planned)?,
            (CheckKind::Row, _, Some(RuleKind::Check { check, filter, .. })) => {
                self.row(rule, check, filter.as_deref(), &mut planned)?;
            }
            (kind, Some(path), _) => self.constraint(kind, self.number(path)?, &mut planned)?,
            (kind, ..) => return Err(Untranslatable::Rule(format!("is of the kind `{kind}`"))),
        }
        Ok(planned)
    }

    fn constraint(&self, kind: CheckKind, number: usize, planned: &mut Value) -> Translated<()> {
        let field = self.fields[number].1;
        planned["field"] = number.into();
        if let (CheckKind::Type, Encoding::Formatted(format)) = (kind, &field.encoding) {
            return Err(Untranslatable::Formatted(format.clone()));
        }
        if !matches!(kind, CheckKind::Type | CheckKind::Required) {
            let own = SqlDialect::Engine.condition(kind, field, &sql!("_value"));
            let condition = own.ok_or_else(|| Untranslatable::Rule(format!("is of the kind `{kind}`")))?;
            planned["check"] = self.scope(Some(number)).condition(&parse::expression(condition.piece())?)?;
        }
        Ok(())
    }

    fn unique(&mut self, rule: &CompiledRule, written: Option<&RuleKind>, planned: &mut Value) -> Translated<()> {
        let keys = rule.fields.iter().map(|path| self.number(path)).collect::<Translated<Vec<_>>>()?;
        let within = match (written, &keys[..]) {
            (Some(RuleKind::Unique { within, .. }), _) => *within,
            (_, [only]) => self.fields[*only].1.unique.unwrap_or(KEY_WITHIN),
            _ => KEY_WITHIN,
        };
        planned["keys"] = keys.into();
        planned["within"] = within.as_secs_f64().into();
        self.uniques.push(within);
        Ok(())
    }

    fn row(&mut self, rule: &CompiledRule, text: &str, filter: Option<&str>, planned: &mut Value) -> Translated<()> {
        let condition = parse::expression(text)?;
        let filter = filter.map(parse::expression).transpose()?;
        let scope = self.scope(None);
        let holds = scope.condition(&condition)?;
        let applies = filter.as_ref().map(|filter| scope.condition(filter));
        let shown = |column: &Expr| Some(json!([column.to_string(), scope.term(column).ok()?.json]));
        let columns = check::parts(filter.iter().chain([&condition]), check::is_column);
        planned["shown"] = columns.iter().filter_map(shown).collect();
        planned["check"] = match applies.transpose()? {
            None => holds,
            Some(applies) => {
                self.counters
                    .extend(rule.checked.iter().map(|name| json!({"name": name.to_string(), "when": applies})));
                json!(["case", applies, holds, ["null"]])
            }
        };
        Ok(())
    }

    /// The counters of the objectives that are no rule's own.
    fn levels(&mut self, compiled: &Compiled) {
        for objective in compiled.objectives.iter().filter(|objective| objective.skipped.is_none()) {
            let name = Counter::Failed(objective.slo.clone()).to_string();
            match (objective.slo.as_str(), &self.contract.sla.latency) {
                ("sla.completeness" | "sla.uniqueness" | "sla.validity", _) => {
                    self.counters.push(json!({"name": name, "rules": objective.rules}));
                }
                ("sla.latency", Some(latency)) => {
                    let took = json!(["bigint -", ["_timestamp"], ["_event_time"]]);
                    let late = json!([">", took, ["integer", latency.level.max.as_micros().to_string()]]);
                    self.counters.push(json!({"name": name, "when": late}));
                    let checked = Counter::Checked(objective.slo.clone()).to_string();
                    self.counters.push(json!({"name": checked, "when": ["not", ["is null", took]]}));
                }
                _ if objective.measure == Measure::NullShare => {
                    for path in &objective.fields {
                        if let Ok(number) = self.number(path) {
                            self.counters.push(json!({"name": name, "when": ["is null", ["field", number]]}));
                        }
                    }
                }
                _ => {}
            }
        }
    }
}
