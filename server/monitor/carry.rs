//! Carries a monitor's state over a restart or a reload. What is unchanged goes on, and the rest starts anew.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use stipule_decode::Micros;
use stipule_engine::{Checkpoint, Engine, EngineState, Fresh};
use stipule_rules::Role;
use stipule_source::PartitionProgress;

use super::assembly::{Assembly, LoadedContract};
use super::changes::{self, Resets};
use super::contract_counts::{ContractCounts, Memory};
use super::judge::Judge;
use super::lookback::{Lookback, Lookbacks, Position};
use super::masks::{self, NewMarks};
use super::topic::Topic;
use super::{Monitor, Watched, first_release, reading, tables};
use crate::alerts::{AlertState, Alerts, Sampler, Samples};
use crate::config::{Config, SourceTimes};
use crate::status::standing::{ContractStatus, ObjectiveStatus, Status};

/// All of a monitor that outlives it. The names of the fields are a stored format.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Carried {
    /// By subscription.
    partitions: BTreeMap<Arc<str>, Vec<PartitionProgress>>,
    contracts: BTreeMap<String, Memory>,
    alerts: AlertState,
    /// By contract.
    samples: BTreeMap<String, Samples>,
    lookbacks: Vec<Lookback>,
    #[serde(skip)]
    engine: Option<EngineState>,
    #[serde(skip)]
    resets: Resets,
}

impl Carried {
    /// The slow part of a checkpoint, which needs the monitor no longer.
    pub fn into_checkpoint(mut self) -> serde_json::Result<Checkpoint> {
        self.samples.values_mut().for_each(Samples::shrink);
        Ok(Checkpoint { engine: self.engine.take().unwrap_or_default(), own: serde_json::to_vec(&self)? })
    }

    /// Gives the engine its state. Gives the views that are without theirs.
    fn restore(&mut self, engine: &mut Engine, contracts: &[Arc<LoadedContract>]) -> Vec<Fresh> {
        let mut state = self.engine.take().unwrap_or_default();
        let is_of_first_release = state.is_of_first_release();
        if is_of_first_release {
            first_release::upgrade(engine, &mut state, contracts, &mut self.contracts);
        }
        let fresh = engine.restore(&state);
        if is_of_first_release {
            first_release::upgrade_keys(engine, contracts);
        }
        self.resets.note_views(&fresh);
        fresh
    }

    /// What is known of a contract, if it still reads the same topic.
    fn take_memory(&mut self, loaded: &LoadedContract) -> Option<Memory> {
        let memory = self.contracts.remove(&loaded.contract.name)?;
        if memory.topic != loaded.subscription() {
            self.resets.note_topic(&loaded.contract.name, &memory.topic, loaded.subscription());
            return None;
        }
        Some(memory)
    }
}

/// The views that are without their state, by the names of their contracts.
fn by_contract(fresh: &[Fresh]) -> HashMap<&str, Vec<&Fresh>> {
    let mut all = HashMap::<_, Vec<_>>::new();
    for view in fresh {
        let stream = view.name.name.split(['/', ':']).next().unwrap_or_default();
        all.entry(stream).or_default().push(view);
        // The stream of an older version is `NAME@VERSION`.
        if let Some((name, _)) = stream.rsplit_once('@') {
            all.entry(name).or_default().push(view);
        }
    }
    all
}

fn unjudged(loaded: &LoadedContract) -> ContractStatus {
    ContractStatus {
        contract: loaded.contract.clone(),
        frontier: None,
        catching_up: false,
        no_broker: false,
        objectives: loaded
            .objectives
            .iter()
            .map(|objective| ObjectiveStatus::new(objective.clone(), Status::Unknown))
            .collect(),
    }
}

/// What loading has done to one contract.
struct Edit {
    memory: Memory,
    /// The rules and objectives that are new, changed or gone.
    changed: Vec<String>,
    /// The fields that have become PII.
    marked: Vec<String>,
    /// It is new, and has PII.
    brings_pii: bool,
}

impl Monitor {
    pub fn restored(assembly: Assembly, config: &Config, checkpoint: Checkpoint) -> serde_json::Result<Self> {
        let mut carried = Carried { engine: Some(checkpoint.engine), ..serde_json::from_slice(&checkpoint.own)? };
        let mut alerts = Alerts::new(config);
        alerts.restore(std::mem::take(&mut carried.alerts));
        Ok(Self::resumed(assembly, config.source, alerts, carried))
    }

    pub(super) fn resumed(assembly: Assembly, times: SourceTimes, mut alerts: Alerts, mut carried: Carried) -> Self {
        let Assembly { definitions, setting, mut engine, contracts, gauges, .. } = assembly;
        let now = engine.catalog().relations().next().map_or(0, |relation| relation.since());
        let fresh = if carried.engine.is_some() || setting.live {
            carried.restore(&mut engine, &contracts)
        } else {
            Vec::new()
        };
        let mut lookbacks = Lookbacks::resume(std::mem::take(&mut carried.lookbacks), &engine, &fresh);

        let starts = reading::starts(&contracts, &setting, now);
        let mut topics = BTreeMap::new();
        for loaded in &contracts {
            let partitions = carried.partitions.get(loaded.subscription()).cloned().unwrap_or_default();
            topics.insert(loaded.subscription().into(), Topic::resumed(loaded, partitions, now));
        }
        let places: HashMap<_, _> =
            contracts.iter().enumerate().map(|(place, loaded)| (loaded.contract.name.clone(), place)).collect();
        let position = |contract: &str| {
            let subscription: Arc<str> = contracts[places[contract]].subscription().into();
            let topic: &Topic = &topics[&subscription];
            let time = match topic.partitions() {
                [] => reading::start_time(&starts[&subscription], now),
                _ => topic.frontier.or(Some(now)),
            };
            Position { partitions: topic.partitions().to_vec(), subscription, time }
        };

        let fresh_of = by_contract(&fresh);
        let mut edits = Vec::new();
        for loaded in &contracts {
            let name = &loaded.contract.name;
            let own = fresh_of.get(name.as_str()).into_iter().flatten().copied();
            let own: Vec<_> = own.filter(|view| loaded.owns(view.id, &view.name)).collect();
            let read_from = position(name).time;
            let known = carried.take_memory(loaded);
            // Incidents outlive their contract, so one that comes back may have some.
            let is_new = known.is_none() && alerts.incidents().all(|incident| incident.contract != *name);
            let is_unknown = known.is_none();
            let topic = loaded.subscription().into();
            let mut memory = known.unwrap_or(Memory { topic, loaded_at: now, read_from, ..Memory::default() });
            let changed = changes::recount(&mut engine, loaded, &mut memory, &mut carried.resets, now);
            let marked = masks::mark(&mut memory.marks, &loaded.pii, engine.next_seq(), is_new);
            changes::forget_drift(&mut engine, loaded, &changed, &marked);
            changes::note_losses(loaded, &mut memory, &own, &changed, read_from.unwrap_or(now));
            if setting.live {
                changes::note_window(loaded, &mut memory, read_from, is_unknown);
                lookbacks.plan(&engine, loaded, &mut memory, &own, &position);
            }
            edits.push(Edit { memory, changed, marked, brings_pii: is_unknown && !loaded.pii.is_empty() });
        }
        conceal(&mut engine, &mut alerts, &contracts, &mut edits);

        let snapshot = engine.snapshot();
        let mut watched = Vec::new();
        for (loaded, Edit { memory, changed, marked, .. }) in contracts.iter().zip(edits) {
            let mut contract_counts = ContractCounts::new(loaded.clone(), memory);
            if let Some(totals) = loaded.view(&Role::Totals) {
                contract_counts.read_totals(snapshot.get(totals));
            }
            contract_counts.leave_out_earlier(&changed);
            let mut sampler = Sampler::new(loaded.contract.clone(), loaded.pii.clone());
            if let Some(samples) = carried.samples.remove(&loaded.contract.name) {
                sampler.resume(samples, &changed, !marked.is_empty());
            }
            let judge = Judge::new(loaded, setting.horizon.whole_input);
            watched.push(Watched { contract_counts: Arc::new(contract_counts), judge, sampler, judged: None });
        }
        let mut monitor = Self {
            fed_tables: tables::names().filter(|name| engine.is_read(name)).collect(),
            fed_at: Micros::MIN,
            standings: Arc::new(contracts.iter().map(|loaded| unjudged(loaded)).collect()),
            alert_tables: (alerts.revision(), alerts.tables().into()),
            contracts: watched,
            load_errors: Arc::default(),
            cluster_topics: Arc::default(),
            checkpoint_error: None,
            resets: carried.resets,
            judged: None,
            judged_at: None,
            made: Vec::new(),
            taken: 0,
            places,
            topics,
            starts,
            lookbacks,
            engine,
            definitions,
            setting,
            gauges,
            times,
            alerts,
        };
        monitor.end_lookbacks();
        monitor
    }

    /// All of it at one point of the topics. This is quick, since the large parts are shared.
    pub fn carry(&mut self) -> Carried {
        let mut carried = Carried {
            alerts: self.alerts.state(),
            lookbacks: self.lookbacks.all.clone(),
            engine: Some(self.engine.save()),
            resets: self.resets.clone(),
            ..Carried::default()
        };
        for (name, topic) in self.topics.iter().filter(|(_, topic)| !topic.partitions().is_empty()) {
            carried.partitions.insert(name.clone(), topic.partitions().to_vec());
        }
        for watched in &self.contracts {
            let name = &watched.contract_counts.loaded.contract.name;
            carried.contracts.insert(name.clone(), watched.contract_counts.memory.clone());
            if self.alerts.is_watching(name) {
                carried.samples.insert(name.clone(), watched.sampler.samples());
            }
        }
        carried
    }

    /// Takes on other contracts and views. No source may be feeding it.
    pub fn reload(&mut self, assembly: Assembly, config: &Config) {
        let mut carried = self.carry();
        for watched in &self.contracts {
            carried.samples.insert(watched.contract_counts.loaded.contract.name.clone(), watched.sampler.samples());
        }
        let alerts = std::mem::replace(&mut self.alerts, Alerts::new(config));
        let mut next = Self::resumed(assembly, self.times, alerts, carried);
        for (name, topic) in &mut next.topics {
            if let Some(known) = self.topics.remove(name) {
                topic.go_on_from(known);
            }
        }
        for standing in self.standings.iter() {
            let Some(place) = next.places.get(&standing.contract.name).copied() else { continue };
            for new in &mut Arc::make_mut(&mut next.standings)[place].objectives {
                if let Some(old) = standing.objective(&new.objective.slo) {
                    new.status = old.status;
                    new.at_frontier = old.at_frontier;
                    new.since = old.since;
                }
            }
        }
        next.load_errors = self.load_errors.clone();
        next.cluster_topics = self.cluster_topics.clone();
        next.checkpoint_error = self.checkpoint_error.take();
        next.made = std::mem::take(&mut self.made);
        *self = next;
    }
}

/// Withholds all that was written about fields before they were PII.
fn conceal(engine: &mut Engine, alerts: &mut Alerts, contracts: &[Arc<LoadedContract>], edits: &mut [Edit]) {
    let has_new_marks = edits.iter().any(|edit| !edit.marked.is_empty());
    if has_new_marks || edits.iter().any(|edit| edit.brings_pii) {
        masks::conceal_of_removed(alerts, contracts);
    }
    let catalog = engine.catalog();
    for (loaded, edit) in contracts.iter().zip(edits) {
        if has_new_marks {
            masks::note_queries(loaded, &mut edit.memory, &edit.changed);
            alerts.conceal(&loaded.contract.name, &NewMarks { loaded, added: &edit.marked });
        }
        masks::withhold(engine, &catalog, loaded, &edit.memory);
    }
    for view in catalog.relations().filter(|_| has_new_marks) {
        engine.withhold_error(view.id());
    }
}
