//! The mistakes that show only once a contract's rules and objectives are known.

use std::collections::HashSet;

use super::Compiler;
use crate::{CheckKind, Contract, Measure, Mistake, Mode, Objective, Place, Severity, suggest};

impl Compiler<'_> {
    pub(super) fn find_mistakes(&mut self) {
        self.check_ids();
        self.check_event_time();
        self.check_budgets();
        self.check_min_rows();
        self.check_oncall();
    }

    fn check_ids(&mut self) {
        let contract = self.contract;
        let mut seen = HashSet::new();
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
        let mut named: Vec<_> =
            contract.overrides.iter().map(|(id, _, place)| (id, "rule or objective", &ids, place)).collect();
        for example in &contract.examples {
            named.extend(example.violates.iter().map(|id| (id, "rule", &rules, &example.place)));
        }
        let mut reported = HashSet::new();
        for (id, what, known, place) in named {
            // A rule that could not be compiled has no id yet, and has a mistake of its own.
            let is_refused = || self.out.mistakes.iter().any(|mistake| mistake.fault_of(id).is_some());
            if known.contains(id) || is_refused() || !reported.insert(id) {
                continue;
            }
            let hint = match suggest(id, known.iter().map(String::as_str)) {
                Some(meant) => format!("did you mean `{meant}`?"),
                None => "`stipule lint --format json` lists the ids".into(),
            };
            self.mistake(place, format!("`{id}` is not a {what} of this contract"), hint);
        }
    }

    fn check_event_time(&mut self) {
        let contract = self.contract;
        let Some(time) = &contract.source.event_time else { return };
        let holds_time = |path: &str| time.strip_prefix(path).is_some_and(|it| it.is_empty() || it.starts_with('.'));
        if let Some((path, field)) = contract.all_fields().iter().find(|(path, field)| field.pii && holds_time(path)) {
            let verb = if path == time { "is" } else { "holds" };
            self.mistake(
                &field.place,
                format!("`{path}` {verb} the event time, so it cannot be `pii`"),
                "freshness shows it; take `pii` off, or name another event time",
            );
        }
    }

    fn check_budgets(&mut self) {
        for objective in &self.out.objectives {
            let judges_no_messages =
                self.out.rules.iter().any(|rule| rule.id == objective.slo && rule.checked.is_empty());
            if let Some(mistake) =
                budget_mistake(objective, judges_no_messages, place_of(self.contract, &objective.slo))
            {
                self.out.mistakes.push(mistake);
            }
        }
    }

    fn check_min_rows(&mut self) {
        for (slo, _, place) in self.contract.overrides.iter().filter(|(_, keys, _)| keys.min_rows.is_some()) {
            let Some(objective) = self.out.objectives.iter().find(|objective| objective.slo == *slo) else { continue };
            let kind = self.out.rules.iter().find(|rule| rule.id == *slo).map(|rule| rule.kind);
            let has_groups = matches!(kind, Some(CheckKind::Window | CheckKind::Distribution | CheckKind::Learned));
            if !has_groups && objective.measure != Measure::NullShare {
                let hint = "it is for null rates and for rules that aggregate; a share has `min_violations`";
                self.mistake(place, format!("`{slo}` has no `min_rows`"), hint);
            }
        }
    }

    fn check_oncall(&mut self) {
        let contract = self.contract;
        let has_critical = self
            .out
            .objectives
            .iter()
            .any(|objective| objective.severity == Severity::Critical && objective.skipped.is_none());
        if has_critical && contract.oncall.is_none() && contract.mode != Mode::Shadow {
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
pub(super) fn place_of<'a>(contract: &'a Contract, slo: &str) -> &'a Place {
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
    let field = slo.strip_suffix(".null_rate").and_then(|path| contract.field(path)).map(|field| &field.place);
    let over = contract
        .overrides
        .iter()
        .find(|(id, alerting, _)| id == slo && (alerting.budget.is_some() || !alerting.during.is_empty()));
    over.map(|(.., place)| place).or(stated).or(field).unwrap_or(&contract.place)
}

fn budget_mistake(objective: &Objective, judges_no_messages: bool, place: &Place) -> Option<Mistake> {
    let slo = &objective.slo;
    let target = objective.target?;
    objective.budget.filter(|_| objective.skipped.is_none())?;
    let allowed = match objective.measure {
        Measure::PassingShare if !judges_no_messages => 1.0 - target,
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
