//! Which objectives a contract has, with their defaults, and whether the ids that it uses are theirs.

use std::collections::HashSet;

use super::counts::ShareOf;
use super::sql::sql;
use super::{CompiledRule, Compiler, counters};
use crate::{Alerting, Contract, Measure, Mistake, Mode, Objective, Place, Severity, Share, Stated, suggest};

const MIN_VIOLATIONS: u64 = 5;

impl Compiler<'_> {
    pub(super) fn objective(&self, slo: &str, measure: Measure, alerting: &Alerting, severity: Severity) -> Objective {
        let defaults = Objective::new(slo, measure);
        Objective {
            window: (!self.horizon.whole_input).then(|| self.contract.window()),
            severity: alerting.severity.unwrap_or(severity),
            runbook: alerting.runbook.clone().or_else(|| self.contract.runbook.clone()),
            open_after: alerting.open_after.unwrap_or(defaults.open_after),
            resolve_after: alerting.resolve_after.unwrap_or(defaults.resolve_after),
            resolve_after_at_most: alerting.resolve_after.unwrap_or(defaults.resolve_after_at_most),
            escalate_after: alerting.escalate_after,
            min_violations: alerting.min_violations.unwrap_or(0),
            budget: alerting.budget,
            ..defaults
        }
    }

    pub(super) fn objective_of(&self, rule: &CompiledRule, measure: Measure, target: Option<f64>) -> Objective {
        let objective = self.objective(&rule.id, measure, &rule.alerting, rule.severity);
        let by_default =
            rule.alerting.severity.is_none() && rule.alerting.threshold.is_none() && !rule.checked.is_empty();
        Objective {
            target,
            promise: rule.promise.clone(),
            rules: vec![rule.id.clone()],
            fields: rule.fields.clone(),
            window: objective.window.filter(|_| measure != Measure::Rows),
            min_violations: rule.alerting.min_violations.unwrap_or(if by_default { MIN_VIOLATIONS } else { 0 }),
            skipped: rule.skipped.clone(),
            ..objective
        }
    }

    /// The stated shares, and an objective for each rule on messages that none of them takes the place of.
    pub(super) fn objectives_of_rules(&mut self) {
        let sla = &self.contract.sla;
        self.stated_share("sla.completeness", sla.completeness.as_ref(), "lack no required field", |kind| {
            kind == "required"
        });
        self.stated_share("sla.uniqueness", sla.uniqueness.as_ref(), "repeat no unique value", |kind| kind == "unique");
        self.stated_share("sla.validity", sla.validity.as_ref(), "are valid", |kind| {
            !matches!(kind, "required" | "unique")
        });
        let mut own = Vec::new();
        for rule in self
            .out
            .rules
            .iter()
            .filter(|rule| rule.slo == rule.id && (rule.skipped.is_some() || !rule.checked.is_empty()))
        {
            let threshold = rule.alerting.threshold.unwrap_or(Share::ALL);
            own.push(self.objective_of(rule, Measure::PassingShare, Some(threshold.ratio())));
            let share =
                ShareOf { slo: rule.id.clone(), failed: rule.id.clone(), checked: rule.checked.clone(), threshold };
            self.shares.extend(rule.skipped.is_none().then_some(share));
        }
        self.out.objectives.splice(..0, own);
    }

    fn stated_share(&mut self, slo: &str, stated: Option<&Stated<Share>>, words: &str, covers: fn(&str) -> bool) {
        let Some(stated) = stated else { return };
        let (alerting, failed) = (self.alerting(slo, &stated.alerting), format!(":{slo}"));
        let threshold = self.overrides.get(slo).and_then(|over| over.threshold).unwrap_or(stated.level);
        let promise = format!("{threshold} of messages {words}");
        let mut objective = Objective {
            target: Some(threshold.ratio()),
            promise,
            ..self.objective(slo, Measure::PassingShare, &alerting, Severity::Critical)
        };
        for rule in self.out.rules.iter_mut().filter(|rule| rule.at_once && covers(rule.kind)) {
            objective.rules.push(rule.id.clone());
            if rule.alerting == Alerting::default() {
                rule.slo = slo.into();
            }
        }
        let kinds = match (covers("required"), covers("unique")) {
            (true, _) => sql!("kind = 'required'"),
            (_, true) => sql!("kind = 'unique'"),
            _ => sql!("kind NOT IN ('required', 'unique')"),
        };
        self.mark_broken(&failed, Some(kinds));
        let checked = [counters::DECODED].into_iter().chain(covers("decode").then_some(counters::UNDECODABLE));
        self.shares.push(ShareOf { slo: slo.into(), failed, checked: checked.map(str::to_owned).collect(), threshold });
        self.out.objectives.push(objective);
    }

    /// `source.readable`, and what the contract's file asks for that cannot be enforced.
    pub(super) fn remaining_objectives(&mut self) {
        let slo = "source.readable";
        let readable = self.objective(slo, Measure::Lag, &self.alerting(slo, &Alerting::default()), Severity::Critical);
        self.out.objectives.push(Objective {
            promise: format!("{} can be read", self.contract.topic()),
            window: None,
            ..readable
        });
        for skipped in &self.contract.skipped {
            let taken = |slo: &String| self.out.objectives.iter().any(|objective| objective.slo == *slo);
            let numbered = (2..).map(|number| format!("{}_{number}", skipped.slo));
            let slo = [skipped.slo.clone()].into_iter().chain(numbered).find(|slo| !taken(slo)).unwrap_or_default();
            self.out.objectives.push(Objective {
                skipped: Some(skipped.reason.clone()),
                ..Objective::new(slo, Measure::PassingShare)
            });
        }
    }

    fn unknown_id(&mut self, id: &str, what: &str, known: &[String], place: &Place) {
        if !known.iter().any(|known| known == id)
            && self.out.mistakes.iter().all(|mistake| !mistake.message.contains(&format!("`{id}`")))
        {
            let hint = suggest(id, known.iter().map(String::as_str))
                .map_or("`stipule lint --format json` lists the ids".into(), |meant| {
                    format!("did you mean `{meant}`?")
                });
            self.mistake(place, format!("`{id}` is no {what} of this contract"), hint);
        }
    }

    pub(super) fn check_names(&mut self) {
        let (contract, mut seen) = (self.contract, HashSet::new());
        let rules: Vec<_> = self.out.rules.iter().map(|rule| rule.id.clone()).collect();
        let levels = self.out.objectives.iter().filter(|objective| objective.rules != [objective.slo.clone()]);
        let ids: Vec<_> = rules.iter().cloned().chain(levels.map(|objective| objective.slo.clone())).collect();
        for id in ids.iter().filter(|id| !seen.insert(*id) || id.starts_with(':')) {
            let place = contract.rules.iter().find(|rule| rule.name == *id).map_or(&contract.place, |rule| &rule.place);
            self.mistake(
                place,
                format!("the name `{id}` is taken"),
                "give the rule another name, one that does not start with `:`",
            );
        }
        contract.overrides.iter().for_each(|(id, _, place)| self.unknown_id(id, "rule or objective", &ids, place));
        for example in &contract.examples {
            example.violates.iter().for_each(|id| self.unknown_id(id, "rule", &rules, &example.place));
        }
        if let Some((path, field)) = contract
            .all_fields()
            .into_iter()
            .find(|(path, field)| field.pii && contract.source.event_time.as_ref() == Some(path))
        {
            self.mistake(
                &field.place,
                format!("`{path}` is the event time, so it cannot be `pii`"),
                "freshness shows it; take `pii` off, or name another event time",
            );
        }
        for objective in &self.out.objectives {
            let is_standing = self.out.rules.iter().any(|rule| rule.id == objective.slo && rule.checked.is_empty());
            self.out.mistakes.extend(budget_mistake(objective, is_standing, place_of(contract, &objective.slo)));
        }
        let stated_critical = self
            .out
            .objectives
            .iter()
            .any(|objective| objective.severity == Severity::Critical && objective.skipped.is_none());
        if stated_critical && contract.oncall.is_none() && contract.mode != Mode::Shadow {
            let warning = Mistake::warning(
                &contract.place,
                format!("`{}` has critical objectives and no `oncall`", contract.name),
            );
            self.out
                .mistakes
                .push(warning.with_hint(
                    "name the handle that the config routes pages by, such as `oncall: \"@orders-oncall\"`",
                ));
        }
    }
}

/// Where the keys of an objective are written.
fn place_of<'a>(contract: &'a Contract, slo: &str) -> &'a Place {
    let sla = &contract.sla;
    let stated = match slo {
        "sla.completeness" => sla.completeness.as_ref().map(|stated| &stated.place),
        "sla.uniqueness" => sla.uniqueness.as_ref().map(|stated| &stated.place),
        "sla.validity" => sla.validity.as_ref().map(|stated| &stated.place),
        "sla.latency" => sla.latency.as_ref().map(|stated| &stated.place),
        "sla.freshness" => sla.freshness.as_ref().map(|stated| &stated.place),
        "sla.volume" => sla.volume.as_ref().map(|stated| &stated.place),
        _ => contract.rules.iter().find(|rule| rule.name == slo).map(|rule| &rule.place),
    };
    let over = contract.overrides.iter().find(|(id, alerting, _)| id == slo && alerting.budget.is_some());
    over.map(|(.., place)| place).or(stated).unwrap_or(&contract.place)
}

fn budget_mistake(objective: &Objective, is_standing: bool, place: &Place) -> Option<Mistake> {
    let (slo, target) = (&objective.slo, objective.target?);
    objective.budget.filter(|_| objective.skipped.is_none())?;
    let allowed = match objective.measure {
        Measure::PassingShare if !is_standing => 1.0 - target,
        Measure::NullShare => target,
        _ => {
            return Some(
                Mistake::error(place, format!("`{slo}` cannot have a budget"))
                    .with_hint("a budget is for a share of messages"),
            );
        }
    };
    if allowed == 0.0 {
        return Some(
            Mistake::error(place, format!("`{slo}` has a budget, and its target allows no failure"))
                .with_hint("state a target below 100%"),
        );
    }
    let fastest = objective.burn_alerts().into_iter().find(|alert| alert.rate * allowed > 1.0)?;
    let message = format!(
        "the target of `{slo}` is so low that its budget cannot burn at the rate {:.1} of its fastest alert",
        fastest.rate
    );
    Some(Mistake::warning(place, message).with_hint("raise the target, or take the budget off"))
}
