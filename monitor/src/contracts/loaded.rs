//! A contract that has been planned.

use std::sync::Arc;

use stipule_engine::{Name, RelationId};
use stipule_rules::{CompiledRule, Contract, FlinkJob, Objective, Past, Pii, Role, Tally};

/// A contract with the views that it was compiled to.
pub struct LoadedContract {
    pub contract: Arc<Contract>,
    pub pii: Arc<Pii>,
    pub rules: Vec<CompiledRule>,
    pub tallies: Vec<Tally>,
    /// What each rule needs of the messages from before it began.
    pub pasts: Vec<(String, Past)>,
    pub objectives: Vec<Arc<Objective>>,
    /// The contracts that it refers to, each with the rule that does.
    pub references: Vec<(String, String)>,
    pub views: Vec<(Role, RelationId)>,
    /// For each rule, the view that finds its violations.
    pub rule_views: Vec<Option<RelationId>>,
    /// The views that belong to no one rule.
    pub shared_views: Vec<RelationId>,
    /// Those of them that a message passes on its way to a verdict.
    pub routing_views: Vec<RelationId>,
    /// Every view of every rule, with the rule.
    pub rule_steps: Vec<(String, RelationId)>,
    /// The users' views that each query rule reads, directly or not.
    pub rule_inputs: Vec<(String, RelationId)>,
    /// Newest first, if several are loaded.
    pub versions: Vec<stipule_rules::Version>,
    pub has_input: bool,
    pub job: Option<Arc<FlinkJob>>,
}

impl LoadedContract {
    /// The topic that is read for it, or the pattern over topics.
    pub fn subscription(&self) -> &str {
        self.job.as_ref().map_or(&*self.contract, |job| job.reports()).topic()
    }

    /// The rule that a view of this contract belongs to.
    pub fn rule_of(&self, view: RelationId) -> Option<&str> {
        self.rule_steps.iter().find(|(_, step)| *step == view).map(|(rule, _)| rule.as_str())
    }

    /// Whether a relation is its stream, or one of its views.
    pub fn owns(&self, view: RelationId, name: &Name) -> bool {
        match name.schema.as_str() {
            "checks" => self.shared_views.contains(&view) || self.rule_of(view).is_some(),
            _ => name.schema != "monitor" && name.name == self.contract.name,
        }
    }

    pub fn view(&self, role: &Role) -> Option<RelationId> {
        self.views.iter().find(|(other, _)| other == role).map(|(_, id)| *id)
    }
}

/// The name of one of the views that contracts are compiled to.
pub(crate) fn checks(name: &str) -> Name {
    Name::new("checks", name)
}
