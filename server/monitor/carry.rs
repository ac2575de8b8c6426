//! Carries a monitor's state over a restart or a reload. What is unchanged goes on, and the rest starts anew.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use stipule_engine::{Checkpoint, Engine, Micros, Name, PartitionProgress, State, TopicProgress, TopicState};
use stipule_rules::{Envelope, Measure, Role};

use super::assembly::{Assembly, Loaded};
use super::figures::{Counted, Figures, Memory};
use super::flink::Heard;
use super::judge::Judge;
use super::topic::Topic;
use super::{Monitor, Watched, tables};
use crate::alerts::{AlertState, Alerts, Sampler};
use crate::config::{Config, SourceTimes};
use crate::standing::{ContractStanding, Standing, Status};

/// All of a monitor that outlives it. The names of the fields are a stored format.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Carried {
    /// By subscription.
    partitions: BTreeMap<Arc<str>, Vec<PartitionProgress>>,
    contracts: BTreeMap<String, Memory>,
    alerts: AlertState,
    #[serde(skip)]
    engine: Option<State>,
}

impl Carried {
    /// A new reference or table needs the keys of a topic that has been read without it. That topic is read again from
    /// its beginning, and all that was counted on it starts anew, since it would else be counted twice.
    fn forget_unlearned(&mut self, engine: &Engine, contracts: &[Arc<Loaded>]) {
        let Some(state) = &mut self.engine else { return };
        let topic_of =
            |name: &str| Some(contracts.iter().find(|loaded| loaded.contract.name == name)?.contract.topic());
        let holders = contracts.iter().flat_map(|loaded| {
            let contract = &loaded.contract;
            let table = (contract.source.envelope != Envelope::None)
                .then(|| (Name::new("public", &contract.name), contract.topic()));
            let references = loaded.references.iter().filter_map(|(other, rule)| {
                let view = loaded.rules.iter().find(|known| known.id == *rule)?.view.as_ref()?;
                Some((Name::new("checks", format!("{view}/unmatched")), topic_of(other)?))
            });
            table.into_iter().chain(references)
        });
        let unlearned: Vec<_> = holders.filter(|(holder, _)| !engine.fits(state, holder)).collect();
        for (holder, topic) in unlearned.into_iter().filter(|(_, topic)| self.partitions.remove(*topic).is_some()) {
            tracing::warn!(
                "{topic} is read again from its beginning, and its counts start anew: {holder} needs its keys"
            );
            engine.forget_topic(state, topic);
            self.contracts.retain(|_, memory| memory.topic != topic);
        }
    }

    /// What an earlier checkpoint has beside the engine's state, with these alerts in place of its own.
    pub fn alerts_over(self, earlier: Option<&[u8]>) -> serde_json::Result<Vec<u8>> {
        let earlier = earlier.map_or_else(|| Ok(Self::default()), serde_json::from_slice)?;
        serde_json::to_vec(&Self { alerts: self.alerts, ..earlier })
    }

    /// The slow part of a checkpoint, which needs the monitor no longer.
    pub fn into_checkpoint(mut self) -> serde_json::Result<Checkpoint> {
        Ok(Checkpoint { engine: self.engine.take().unwrap_or_default(), own: serde_json::to_vec(&self)? })
    }
}

fn digest(text: &str) -> String {
    crate::text::hex(&Sha256::digest(text)[..8])
}

/// Makes a contract's counters start anew where what they count has changed or gone.
fn forget_changed(engine: &mut Engine, loaded: &Loaded, memory: &mut Memory, now: Micros) {
    let rules = loaded.rules.iter().map(|rule| (rule.id.clone(), digest(&rule.meaning)));
    let levels = loaded.objectives.iter().filter(|objective| {
        objective.rules.is_empty() && matches!(objective.measure, Measure::PassingShare | Measure::NullShare)
    });
    let meanings: BTreeMap<_, _> =
        rules.chain(levels.map(|objective| (objective.slo.clone(), digest(&objective.promise)))).collect();
    let stale = memory.counted.extract_if(.., |id, counted| meanings.get(id) != Some(&counted.meaning));
    let stale: Vec<_> = stale.map(|(id, _)| id).collect();
    for (role, view) in
        loaded.views.iter().filter(|(role, _)| matches!(role, Role::Totals | Role::Counts | Role::Violations))
    {
        for id in &stale {
            let own_counters = [format!(":{id}"), format!(":checked {id}")]
                .into_iter()
                .filter(|_| *role != Role::Violations && id != "decode");
            own_counters.chain([id.clone()]).for_each(|counter| engine.forget(*view, &counter));
        }
    }
    memory
        .breaches
        .retain(|slo, _| !stale.contains(slo) && loaded.objectives.iter().any(|objective| objective.slo == *slo));
    for (id, meaning) in meanings {
        memory.counted.entry(id).or_insert(Counted { meaning, since: now, ..Counted::default() });
    }
}

fn unjudged(loaded: &Loaded) -> ContractStanding {
    let standing = |objective: &Arc<_>| Standing {
        objective: Arc::clone(objective),
        status: Status::Unknown,
        at_frontier: Status::Unknown,
        value: None,
        since: None,
        reason: None,
        checked: 0,
        failed: 0,
        budget_remaining: None,
        burn: Vec::new(),
    };
    ContractStanding {
        contract: loaded.contract.clone(),
        frontier: None,
        catching_up: false,
        no_broker: false,
        objectives: loaded.objectives.iter().map(standing).collect(),
    }
}

impl Monitor {
    pub fn restored(assembly: Assembly, config: &Config, checkpoint: Checkpoint) -> serde_json::Result<Self> {
        let mut carried = Carried { engine: Some(checkpoint.engine), ..serde_json::from_slice(&checkpoint.own)? };
        let mut alerts = Alerts::new(config);
        alerts.restore(std::mem::take(&mut carried.alerts));
        Ok(Self::resumed(assembly, config.source, alerts, carried))
    }

    pub(super) fn resumed(assembly: Assembly, times: SourceTimes, alerts: Alerts, mut carried: Carried) -> Self {
        let Assembly { definitions, setting, mut engine, contracts, gauges, .. } = assembly;
        let now = engine.catalog().relations().next().map_or(0, |relation| relation.since());
        carried.forget_unlearned(&engine, &contracts);
        carried.engine.iter().for_each(|state| drop(engine.restore(state)));
        let mut watched = Vec::new();
        for loaded in &contracts {
            let (contract, topic) = (&loaded.contract, loaded.subscription());
            let is_being_read = carried.partitions.contains_key(topic);
            let known = carried.contracts.remove(&contract.name).filter(|memory| memory.topic == topic);
            let read_from = if is_being_read { Some(now) } else { setting.read_from };
            let mut memory =
                known.unwrap_or(Memory { topic: topic.into(), loaded_at: now, read_from, ..Memory::default() });
            forget_changed(&mut engine, loaded, &mut memory, now);
            watched.push(Watched {
                figures: Arc::new(Figures::new(loaded.clone(), memory)),
                judge: Judge::new(loaded, setting.horizon.whole_input),
                sampler: Sampler::new(contract.clone()),
            });
        }
        let snapshot = engine.snapshot();
        for figures in watched.iter_mut().map(|watched| Arc::make_mut(&mut watched.figures)) {
            let loaded = figures.loaded.clone();
            loaded.view(&Role::Totals).into_iter().for_each(|totals| figures.read_totals(snapshot.get(totals)));
            for rule in &loaded.rules {
                let read_before = figures.checked(rule);
                figures
                    .memory
                    .counted
                    .get_mut(&rule.id)
                    .filter(|counted| counted.since == now)
                    .into_iter()
                    .for_each(|counted| counted.unchecked = read_before);
            }
        }
        let topic = |loaded: &Arc<Loaded>| {
            let (name, mut topic) = (loaded.subscription(), Topic::new(crate::time::now()));
            topic.job = loaded.job.as_ref().map(|job| (job.clone(), Heard::default()));
            let mut progress = TopicProgress::new(name, None, TopicState::Connecting);
            progress.partitions = carried.partitions.get(name).cloned().unwrap_or_default();
            topic.progress = Some(Arc::new(progress));
            (name.into(), topic)
        };
        Self {
            fed_tables: tables::names().filter(|name| engine.is_read(name)).collect(),
            fed_at: Micros::MIN,
            standings: Arc::new(contracts.iter().map(|loaded| unjudged(loaded)).collect()),
            places: contracts.iter().enumerate().map(|(place, loaded)| (loaded.contract.name.clone(), place)).collect(),
            topics: contracts.iter().map(topic).collect(),
            alert_tables: (alerts.revision(), alerts.tables().into()),
            contracts: watched,
            load_errors: Arc::default(),
            cluster_topics: Arc::default(),
            judged: None,
            taken: 0,
            engine,
            definitions,
            setting,
            gauges,
            times,
            alerts,
        }
    }

    /// The offsets that the engine has taken, from which a source must go on.
    pub fn offsets(&self) -> Vec<PartitionProgress> {
        self.topics
            .values()
            .filter_map(|topic| topic.progress.as_ref())
            .flat_map(|progress| progress.partitions.clone())
            .collect()
    }

    /// All of it at one point of the topics. This is quick, since the large parts are shared.
    pub fn carry(&mut self) -> Carried {
        let read = self
            .topics
            .iter()
            .filter_map(|(name, topic)| Some((name.clone(), topic.progress.as_ref()?.partitions.clone())));
        let memory = |watched: &Watched| (watched.figures.loaded.contract.name.clone(), watched.figures.memory.clone());
        Carried {
            partitions: read.filter(|(_, partitions)| !partitions.is_empty()).collect(),
            contracts: self.contracts.iter().map(memory).collect(),
            alerts: self.alerts.state(),
            engine: Some(self.engine.save()),
        }
    }

    /// Takes on other contracts and views. No source may be feeding it.
    pub fn reload(&mut self, assembly: Assembly, config: &Config) {
        let (carried, alerts) = (self.carry(), std::mem::replace(&mut self.alerts, Alerts::new(config)));
        let mut next = Self::resumed(assembly, self.times, alerts, carried);
        let has_offsets =
            |topic: &Topic| topic.progress.as_ref().is_some_and(|progress| !progress.partitions.is_empty());
        for (name, topic) in &mut next.topics {
            if let Some(known) = self.topics.remove(name).filter(|known| has_offsets(known) == has_offsets(topic)) {
                topic.go_on_from(known);
            }
        }
        for (old, standing) in self.contracts.drain(..).zip(self.standings.iter()) {
            let Some(place) = next.places.get(&standing.contract.name).copied() else { continue };
            let new = &mut Arc::make_mut(&mut next.standings)[place];
            if new.contract == standing.contract {
                next.contracts[place].sampler = old.sampler;
            }
            for new in &mut new.objectives {
                if let Some(old) = standing.objective(&new.objective.slo).filter(|old| old.objective == new.objective) {
                    (new.status, new.since) = (old.status, old.since);
                }
            }
        }
        (next.load_errors, next.cluster_topics) = (self.load_errors.clone(), self.cluster_topics.clone());
        *self = next;
    }
}
