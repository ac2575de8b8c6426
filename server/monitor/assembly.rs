//! From contracts and views to an engine that runs them, with every mistake that turns up on the way.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use stipule_decode::{Limits, Micros, Schemas};
use stipule_engine::{Builder, Engine, Keep, Name, RelationId, Snapshot, SqlError, ViewSpec};
use stipule_rules::{
    Compiled, CompiledRule, CompiledView, Contract, FlinkJob, Horizon, Level, Mistake, Objective, Past, Pii, Place,
    Role, Tally,
};
use stipule_source::kafka::Start;

use super::gauges::Gauges;
use super::{Definitions, flink, stream, tables};
use crate::config::FlinkSettings;

/// What sets one kind of run apart from another.
#[derive(Clone, Default)]
pub struct Setting {
    pub horizon: Horizon,
    /// Messages are read as they are written, so the frontier is held against the wall clock.
    pub live: bool,
    /// The time at which the input ends, if that is known.
    pub last_instant: Option<Micros>,
    /// Where reading starts in a topic that no checkpoint knows. If not given, that follows from its contracts.
    pub from: Option<Start>,
    /// When the contracts are loaded, if that is not now.
    pub loaded_at: Option<Micros>,
    /// The only topics that have input, if not all have.
    pub topics: Option<HashSet<String>>,
    /// The one query that will be asked, which is to see every row.
    pub query: Option<String>,
    /// Where the schemas that messages name are looked up.
    pub schemas: Option<Arc<Schemas>>,
    /// The contracts for which a job's reports are read, and not the messages.
    pub flink: FlinkSettings,
}

impl Setting {
    fn reads(&self, contract: &Contract) -> bool {
        self.topics.as_ref().is_none_or(|topics| topics.contains(contract.topic()))
    }
}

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

pub struct Assembly {
    pub definitions: Definitions,
    pub setting: Setting,
    pub engine: Engine,
    pub contracts: Vec<Arc<LoadedContract>>,
    pub gauges: Arc<[Gauges]>,
    /// Those of reading, compiling and planning, in the order of their places.
    pub mistakes: Vec<Mistake>,
}

/// The views of `monitor` that are those of all contracts together.
const UNIONS: [(&str, &[Role]); 5] = [
    ("violations", &[Role::Violations, Role::Standing]),
    ("history", &[Role::History]),
    ("traffic", &[Role::Traffic]),
    ("schema_drift", &[Role::Drift]),
    ("deprecated_fields", &[Role::Deprecated]),
];

/// What is read for a contract: its messages, or the reports of its job.
fn stream_of<'a>(contract: &'a Contract, jobs: &'a flink::Jobs) -> &'a Contract {
    jobs.get(&contract.name).map_or(contract, |job| job.reports())
}

pub(super) fn checks(name: &str) -> Name {
    Name::new("checks", name)
}

impl Assembly {
    /// Whether SQL from another database can run shows only when it is planned, so that may take a second round.
    pub fn new(definitions: Definitions, limits: &Limits, setting: &Setting) -> Self {
        let mut assembly = Self::as_written(definitions, limits, setting);
        let mut has_changed = false;
        for contract in assembly.definitions.contracts.iter_mut().chain(&mut assembly.definitions.broken) {
            if let Some(fit) = contract.without_unfit_rules(&assembly.mistakes) {
                *contract = Arc::new(fit);
                has_changed = true;
            }
        }
        if has_changed { Self::new(assembly.definitions, limits, setting) } else { assembly }
    }

    fn as_written(definitions: Definitions, limits: &Limits, setting: &Setting) -> Self {
        let mut builder = Builder::new(&limits_of(limits, setting), setting.last_instant);
        let mut mistakes = definitions.mistakes.clone();
        tables::declare(&mut builder);
        let jobs = flink::jobs(&definitions, &setting.flink, &mut mistakes);
        let pii = Pii::by_topic(definitions.contracts.iter().chain(&definitions.broken).map(Arc::as_ref));
        let pii_of = |contract: &Contract| pii.get(contract.topic()).cloned().unwrap_or_default();
        let stream_spec = |contract: &Contract| stream::spec(contract, &pii_of(contract), setting);
        let mut contracts: Vec<_> = definitions.newest().chain(&definitions.broken).collect();
        let is_older = |older: &&Arc<Contract>| !contracts.iter().any(|newest| Arc::ptr_eq(newest, older));
        let olders: Vec<_> = definitions.contracts.iter().filter(is_older).collect();
        for older in &olders {
            let declared = builder.stream(stream_spec(&older.as_older_version()));
            mistakes.extend(
                declared.err().map(|error| mistake(&older.place, &format!("the contract `{}`", older.name), &error)),
            );
        }
        contracts.retain(|contract| {
            let declared = builder.stream(stream_spec(stream_of(contract, &jobs)));
            let is_sound = definitions.contracts.iter().any(|sound| Arc::ptr_eq(sound, contract));
            mistakes.extend(
                declared
                    .as_ref()
                    .err()
                    .filter(|_| is_sound)
                    .map(|error| mistake(&contract.place, &format!("the contract `{}`", contract.name), error)),
            );
            declared.is_ok()
        });
        let read: Vec<_> = contracts
            .iter()
            .chain(&olders)
            .filter(|contract| setting.reads(contract) && !jobs.contains_key(&contract.name))
            .map(|contract| &***contract)
            .collect();
        let compile = |contract: &&Arc<Contract>| match jobs.get(&contract.name) {
            Some(job) => job.compiled(),
            None => stipule_rules::compile(contract, &read, setting.horizon),
        };
        let mut compiled: Vec<_> = contracts.iter().map(compile).collect();
        compiled.iter_mut().for_each(|compiled| mistakes.append(&mut compiled.mistakes));
        let streams: Vec<_> = contracts.iter().map(|contract| stream_of(contract, &jobs)).collect();
        let refused = plan(&mut builder, &streams, &mut compiled, &definitions);
        mistakes.extend(refused.into_iter().map(|mistake| flink::explain(&jobs, mistake)));
        for versions in compiled.iter().map(|compiled| &compiled.versions) {
            let streams = versions
                .iter()
                .map(|version| (version.stream.as_str(), checks(&version.claims), checks(&version.rejects)));
            builder.alternatives(&streams.collect::<Vec<_>>());
        }
        setting.query.iter().for_each(|query| builder.keep_all_for(query));
        let mut engine = builder.build(setting.loaded_at.unwrap_or_else(crate::time::now));
        if !setting.horizon.has_clock {
            engine.skip_clocked_views("it depends on now(), which needs a clock; pass --now");
        }
        let catalog = engine.catalog();
        let gauges = definitions
            .all_views()
            .filter_map(|view| Gauges::of(view, &catalog).map_err(|mistake| mistakes.push(mistake)).ok()?)
            .collect::<Arc<[_]>>();
        mistakes.extend(Gauges::clashes(&gauges));
        let contracts: Vec<_> = contracts
            .into_iter()
            .zip(compiled)
            .map(|(contract, compiled)| {
                Arc::new(loaded(contract, pii_of(contract), compiled, (&engine, &catalog), setting, &jobs))
            })
            .collect();
        mistakes.extend(
            unbounded(&definitions, &contracts, &catalog).into_iter().chain(consumer_mistakes(&definitions, &catalog)),
        );
        mistakes.sort_by_key(|Mistake { place, .. }| (place.file.clone(), place.line, place.column));
        mistakes
            .dedup_by(|a, b| (&a.place.file, a.place.line, &a.message) == (&b.place.file, b.place.line, &b.message));
        Self { definitions, setting: setting.clone(), engine, contracts, gauges, mistakes }
    }

    pub fn errors(&self) -> impl Iterator<Item = &Mistake> {
        self.mistakes.iter().filter(|mistake| mistake.level == Level::Error)
    }
}

/// The limits on a result protect a server, and a command's one query has the process to itself.
fn limits_of(limits: &Limits, setting: &Setting) -> Limits {
    let mut limits = limits.clone();
    if setting.query.is_some() {
        (limits.result_rows, limits.query_seconds) = (usize::MAX, limits.query_seconds.max(3_600));
        (limits.result_bytes, limits.query_memory_bytes) =
            (limits.result_bytes.max(limits.view_state_bytes), limits.query_memory_bytes.max(limits.view_state_bytes));
    }
    limits
}

fn mistake(place: &Place, subject: &str, error: &SqlError) -> Mistake {
    let is_no_condition = ["'breaks", "'error_of"].iter().any(|function| error.message.contains(function));
    let fault = if is_no_condition {
        "the check is not true or false"
    } else {
        error.message.lines().next().unwrap_or_default()
    };
    let mistake = Mistake::error(place, format!("in {subject}: {fault}"));
    match error.hint.as_deref().or(is_no_condition.then_some("compare it with something, as in `amount > 0`")) {
        Some(hint) => mistake.with_hint(hint),
        None => mistake,
    }
}

/// Adds all views to the builder. Gives what is wrong with them.
fn plan(
    builder: &mut Builder,
    contracts: &[&Contract],
    compiled: &mut [Compiled],
    definitions: &Definitions,
) -> Vec<Mistake> {
    let mut specs = Vec::new();
    let mut subjects = Vec::new();
    let mut members: HashMap<_, Vec<_>> = HashMap::new();
    for (contract, compiled) in contracts.iter().zip(compiled) {
        for view in &mut compiled.views {
            UNIONS
                .iter()
                .filter(|(_, roles)| roles.contains(&view.role))
                .for_each(|(union, _)| members.entry(*union).or_default().push(checks(&view.name)));
            specs.push(spec(contract, view, !compiled.references.is_empty()));
            subjects.push(Some((view.subject.clone(), view.place.clone())));
        }
    }
    if !members.contains_key("deprecated_fields") {
        tables::declare_none_deprecated(builder);
    }
    for (name, members) in UNIONS.iter().filter_map(|(name, _)| members.remove_entry(name)) {
        let mut spec = ViewSpec::default();
        spec.name = Name::new("monitor", name);
        spec.members = members;
        specs.push(spec);
        subjects.push(None);
    }
    for view in definitions.all_views() {
        let mut spec = ViewSpec::default();
        spec.name = Name::new("public", &view.name);
        spec.sql = view.sql.as_str().into();
        specs.push(spec);
        subjects.push(Some((format!("the view `{}`", view.name), view.place.clone())));
    }
    let refused = builder.views(&specs).into_iter();
    refused
        .filter_map(|(index, error)| {
            subjects[index].as_ref().zip(error).map(|((subject, place), error)| mistake(place, subject, &error))
        })
        .collect()
}

fn spec(contract: &Contract, view: &mut CompiledView, has_references: bool) -> ViewSpec {
    let mut spec = ViewSpec::default();
    spec.name = checks(&view.name);
    spec.sql = std::mem::take(&mut view.sql).into();
    // What was counted on another topic says nothing of this one.
    spec.identity = view.identity.take().map(|identity| format!("{}\n{}\n{identity}", contract.name, contract.topic()));
    spec.lasting = view.lasting;
    spec.admits_late_rows = view.role == Role::Counts && has_references;
    spec.span = view.span.map(crate::time::micros);
    spec.ordered_by = view.ordered_by.take();
    spec.follows = view.own_clock.then(|| contract.name.clone());
    spec.keeps_failed_rows = view.rule.is_some() && view.role == Role::Step;
    spec.watched = view.role == Role::Violations;
    spec.keep = if spec.watched { Keep::NewestBy("rule".into()) } else { Keep::Nothing };
    if view.role == Role::Standing {
        spec.keep = Keep::Newest;
    }
    spec
}

fn loaded(
    contract: &Arc<Contract>,
    pii: Arc<Pii>,
    mut compiled: Compiled,
    (engine, catalog): (&Engine, &Snapshot),
    setting: &Setting,
    jobs: &flink::Jobs,
) -> LoadedContract {
    let id = |name: &str| Some(catalog.find(&checks(name))?.id());
    let has_input = setting.reads(contract);
    let objective = |mut objective: Objective| {
        objective.skipped =
            objective.skipped.or_else(|| (!has_input).then(|| "no input was given for this contract".into()));
        Arc::new(objective)
    };
    let own_pasts = compiled.rules.iter().filter_map(|rule| Some((rule.id.clone(), rule.past.clone()?)));
    let mut pasts: Vec<_> =
        own_pasts.chain(compiled.older_pasts).filter(|(_, past)| id(&past.view).is_some()).collect();
    let mut rule_inputs = Vec::new();
    // Only its plan tells what a query reads, and how far back.
    for rule in compiled.rules.iter().filter(|rule| rule.kind == "query") {
        let view = format!("{}/{}/rows", contract.name, rule.id);
        let Some(rows) = catalog.find(&checks(&view)) else { continue };
        let mut pending: Vec<_> = rows.reads().collect();
        while let Some(input) = pending.pop() {
            if input.name().schema == "public" && !rule_inputs.contains(&(rule.id.clone(), input.id())) {
                rule_inputs.push((rule.id.clone(), input.id()));
                pending.extend(input.reads());
            }
        }
        if let Some(reach) = engine.reach(rows.id(), rows.since()) {
            let length = Some(Duration::from_micros(reach.unsigned_abs()));
            pasts.push((rule.id.clone(), Past { view, contract: contract.name.clone(), length }));
        }
    }
    let shared = compiled.views.iter().filter(|view| view.rule.is_none());
    LoadedContract {
        contract: contract.clone(),
        pii,
        pasts,
        rule_inputs,
        tallies: compiled.tallies,
        routing_views: shared.clone().filter(|view| view.routes).filter_map(|view| id(&view.name)).collect(),
        shared_views: shared.filter_map(|view| id(&view.name)).collect(),
        rule_steps: compiled.views.iter().filter_map(|view| view.rule.clone().zip(id(&view.name))).collect(),
        views: compiled
            .views
            .iter()
            .filter(|view| view.role != Role::Step)
            .filter_map(|view| Some((view.role.clone(), id(&view.name)?)))
            .collect(),
        rule_views: compiled.rules.iter().map(|rule| id(rule.view.as_deref()?)).collect(),
        rules: compiled.rules,
        // Collecting from `into_iter` would keep the old vector's room, which is many times as large.
        objectives: compiled.objectives.drain(..).map(objective).collect(),
        references: compiled.references,
        versions: compiled.versions,
        has_input,
        job: jobs.get(&contract.name).cloned(),
    }
}

/// Warns of users' views and rules whose state has no bound.
fn unbounded(definitions: &Definitions, contracts: &[Arc<LoadedContract>], catalog: &Snapshot) -> Vec<Mistake> {
    let views = definitions
        .all_views()
        .map(|view| (Name::new("public", &view.name), format!("the view `{}`", view.name), &view.place));
    let rules =
        contracts.iter().flat_map(|loaded| loaded.contract.rules.iter().map(|rule| (&loaded.contract.name, rule)));
    let rules = rules.map(|(contract, rule)| {
        let part = if matches!(rule.kind, stipule_rules::RuleKind::Query { .. }) { "/rows" } else { "" };
        (checks(&format!("{contract}/{}{part}", rule.name)), format!("the rule `{}`", rule.name), &rule.place)
    });
    let warning = |(name, subject, place): (Name, String, &Place)| {
        let warning = Mistake::warning(
            place,
            format!("the state of {subject} has no bound: it keeps {}", catalog.find(&name)?.unbounded()?),
        );
        Some(warning.with_hint("let rows leave by a condition such as `_arrived_at > now() - INTERVAL '1 day'`; a check with lag() takes `window:`"))
    };
    views.chain(rules).filter_map(warning).collect()
}

/// A consumer's SQL runs elsewhere, perhaps in another dialect, so what is wrong with it stops nothing.
fn consumer_mistakes(definitions: &Definitions, catalog: &Arc<Snapshot>) -> Vec<Mistake> {
    let consumers = definitions.contracts.iter().flat_map(|contract| &contract.consumers);
    let refused = consumers.filter_map(|consumer| Some((consumer, catalog.plan(consumer.sql.as_deref()?).err()?)));
    let warning = |(consumer, error): (&stipule_rules::Consumer, SqlError)| {
        let mut warning = mistake(&consumer.place, &format!("the SQL of the consumer `{}`", consumer.name), &error);
        warning.level = Level::Warning;
        warning
    };
    refused.map(warning).collect()
}
