//! Reads, beside the topic itself, the messages from before a rule began that its verdicts depend on.
//!
//! Only the views that need them are given these messages, so they count for nothing. The keys of a reference may come
//! in any order, and only that rule waits for them. All else must come before the messages that follow it, so the
//! subscription is held back until then.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use stipule_decode::Micros;
use stipule_engine::{Engine, Fresh, Intake, Name, PastReader, Step};
use stipule_rules::Envelope;
use stipule_source::PartitionProgress;
use stipule_source::kafka::{Start, Subscription};

use super::Monitor;
use crate::contracts::counts::SavedContract;
use crate::contracts::{LoadedContract, checks};
use crate::objectives::doubt::{Doubt, Lack};
use crate::time;

/// One read of the past of one subscription. The names of the fields are a stored format.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Lookback {
    pub subscription: Arc<str>,
    /// It reads the keys of references.
    pub is_for_keys: bool,
    pub learners: Vec<LookbackView>,
    /// From the beginning if not given.
    from: Option<Micros>,
    /// Where the subscription itself went on, once that is known.
    until: Option<Vec<PartitionProgress>>,
    reached: Vec<PartitionProgress>,
    #[serde(skip)]
    is_over: bool,
}

/// A view that is being given the past.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LookbackView {
    view: Name,
    pub contract: String,
    /// None for the table under an envelope.
    pub rule: Option<String>,
}

/// What a source is to read for the lookbacks that can begin.
pub struct PastToRead {
    pub intake: Intake,
    pub subscriptions: Vec<Subscription>,
    pub resume: Vec<PartitionProgress>,
    pub stop_at: Vec<PartitionProgress>,
}

/// How far a subscription has come when the contracts are loaded.
#[derive(Clone)]
pub struct ReadPosition {
    pub subscription: Arc<str>,
    /// Empty if it has not been read.
    pub partitions: Vec<PartitionProgress>,
    /// The time from which it will be read. Without one, that is its beginning.
    pub time: Option<Micros>,
}

#[derive(Default)]
pub struct Lookbacks {
    pub all: Vec<Lookback>,
    /// Whether the one that a source is reading of each subscription is for keys. It is to stop if there are none.
    reading: HashMap<Arc<str>, bool>,
}

impl Lookback {
    fn key(&self) -> (Arc<str>, bool) {
        (self.subscription.clone(), self.is_for_keys)
    }

    fn readers(&self, engine: &Engine) -> Vec<PastReader> {
        let views = self.learners.iter().filter_map(|learner| engine.find(&learner.view));
        views.map(|view| PastReader { view, right_side_only: self.is_for_keys }).collect()
    }

    fn has_nothing_to_read(&self) -> bool {
        self.until.as_ref().is_some_and(|until| until.iter().all(|partition| partition.next_offset == 0))
    }
}

impl Lookbacks {
    /// Goes on with those of an earlier run, for the views that still have what they were given.
    pub fn resume(mut all: Vec<Lookback>, engine: &Engine, fresh: &[Fresh]) -> Self {
        let fresh: HashSet<_> = fresh.iter().map(|view| &view.name).collect();
        for lookback in &mut all {
            lookback.learners.retain(|learner| engine.find(&learner.view).is_some() && !fresh.contains(&learner.view));
        }
        all.retain(|lookback| !lookback.learners.is_empty());
        Self { all, reading: HashMap::new() }
    }

    /// Adds what a contract needs. `position` gives that of the subscription of a contract.
    pub fn plan(
        &mut self,
        engine: &Engine,
        loaded: &LoadedContract,
        memory: &mut SavedContract,
        fresh: &[&Fresh],
        position: &dyn Fn(&str) -> ReadPosition,
    ) {
        let name = &loaded.contract.name;
        let is_fresh = |view: &Name| fresh.iter().any(|fresh| fresh.name == *view);
        let table = Name::new("public", name);
        if loaded.contract.source.envelope != Envelope::None && is_fresh(&table) {
            let was_read = !position(name).partitions.is_empty();
            memory.lacks_rows |= was_read && fresh.iter().any(|fresh| fresh.name == table && fresh.loss.is_some());
            self.add(LookbackView { view: table, contract: name.clone(), rule: None }, position(name), false, None);
        }
        for (rule, past) in &loaded.pasts {
            let Some(counted) = memory.counted.get_mut(rule) else { continue };
            let learner = LookbackView { view: checks(&past.view), contract: name.clone(), rule: Some(rule.clone()) };
            let position = position(&past.contract);
            let Some(length) = past.length.map(time::micros) else {
                if is_fresh(&learner.view) {
                    counted.lacks_keys = false;
                    self.add(learner, position, true, None);
                }
                continue;
            };
            let earlier_length = counted.looks_back.replace(length);
            if is_fresh(&learner.view) {
                counted.whole_from = position.time;
            } else if earlier_length >= Some(length) || !loaded.rules.iter().any(|it| it.id == *rule && it.looks_back) {
                // Only the last value of each key can be given a message twice.
                continue;
            } else if let Some((time, length)) = position.time.zip(earlier_length) {
                counted.whole_from = counted.whole_from.max(Some(time.saturating_sub(length)));
            }
            let from = position.time.map(|time| time.saturating_sub(length));
            if from < counted.whole_from
                && engine.find(&learner.view).is_some_and(|view| engine.reads_only(view, &position.subscription))
            {
                self.add(learner, position, false, from);
            }
        }
    }

    fn add(&mut self, learner: LookbackView, position: ReadPosition, is_for_keys: bool, from: Option<Micros>) {
        if position.partitions.is_empty() && position.time.is_none() {
            return;
        }
        for lookback in &mut self.all {
            lookback.learners.retain(|other| other.view != learner.view);
        }
        self.all.retain(|lookback| !lookback.learners.is_empty());
        let until = Some(position.partitions).filter(|partitions| !partitions.is_empty());
        let is_alike = |other: &&mut Lookback| {
            other.key() == (position.subscription.clone(), is_for_keys)
                && other.reached.is_empty()
                && other.until == until
        };
        match self.all.iter_mut().find(is_alike) {
            Some(alike) => {
                alike.from = alike.from.min(from);
                alike.learners.push(learner);
            }
            None => {
                let subscription = position.subscription;
                let learners = vec![learner];
                self.all.push(Lookback {
                    subscription,
                    is_for_keys,
                    learners,
                    from,
                    until,
                    reached: Vec::new(),
                    is_over: false,
                });
            }
        }
    }

    /// The subscriptions that must wait for one.
    pub fn held(&self) -> impl Iterator<Item = &Arc<str>> {
        self.all.iter().filter(|lookback| !lookback.is_for_keys).map(|lookback| &lookback.subscription)
    }

    /// The contracts whose tables wait for one.
    pub fn tables(&self) -> Vec<String> {
        let learners = self.all.iter().flat_map(|lookback| &lookback.learners);
        learners.filter(|learner| learner.rule.is_none()).map(|learner| learner.contract.clone()).collect()
    }

    /// By contract, the doubts about the rules that wait for one.
    pub fn doubts(&self) -> HashMap<&str, Vec<Doubt>> {
        let mut doubts = HashMap::<_, Vec<_>>::new();
        for lookback in &self.all {
            for learner in &lookback.learners {
                let reason = format!("the earlier messages of {} are being read for it", lookback.subscription);
                let doubt = Doubt { rule: learner.rule.clone(), lack: Lack::Input, reason };
                doubts.entry(learner.contract.as_str()).or_default().push(doubt);
            }
        }
        doubts
    }

    /// The places of those that can be read together: no two of one topic, and first those that hold a topic back.
    fn readable(&self) -> Vec<usize> {
        let mut places: Vec<_> = (0..self.all.len()).collect();
        places.sort_by_key(|place| self.all[*place].is_for_keys);
        let mut topics = HashSet::new();
        places.retain(|place| {
            let Some(until) = &self.all[*place].until else { return false };
            let is_free = until.iter().all(|partition| !topics.contains(&partition.topic));
            topics.extend(until.iter().filter(|_| is_free).map(|partition| &partition.topic));
            is_free
        });
        places
    }
}

/// Stops or starts the clocks of a reference, so that no value is missed before all keys have been read.
fn hold_clocks(engine: &mut Engine, loaded: &LoadedContract, learner: &LookbackView, is_held: bool) {
    for (_, view) in loaded.rule_steps.iter().filter(|(rule, _)| Some(rule) == learner.rule.as_ref()) {
        engine.limit_clock(*view, if is_held { Micros::MIN } else { Micros::MAX });
    }
}

impl Monitor {
    /// Ends the lookbacks that are over, and holds the clocks of the references that still wait.
    pub(super) fn end_lookbacks(&mut self) {
        let ended = self.lookbacks.all.extract_if(.., |lookback| lookback.is_over || lookback.has_nothing_to_read());
        for lookback in ended.collect::<Vec<_>>() {
            let gap = lookback.reached.iter().filter_map(|partition| partition.gap_until).max();
            for learner in &lookback.learners {
                let Some(place) = self.places.get(&learner.contract) else { continue };
                let counts = Arc::make_mut(&mut self.contracts[*place].counts);
                hold_clocks(&mut self.engine, &counts.loaded, learner, false);
                if learner.rule.is_none() {
                    counts.memory.lacks_rows &= gap.is_some();
                }
                if let Some(counted) = learner.rule.as_ref().and_then(|rule| counts.memory.counted.get_mut(rule)) {
                    counted.whole_from = counted.whole_from.min(lookback.from.max(gap));
                    counted.lacks_keys |= lookback.is_for_keys && gap.is_some();
                }
            }
            if gap.is_some() {
                tracing::warn!("retention has removed some of the earlier messages of {}", lookback.subscription);
            }
            if !lookback.has_nothing_to_read() {
                tracing::info!("the earlier messages of {} have been read", lookback.subscription);
            }
        }
        for learner in self.lookbacks.all.iter().filter(|lookback| lookback.is_for_keys).flat_map(|it| &it.learners) {
            if let Some(place) = self.places.get(&learner.contract) {
                hold_clocks(&mut self.engine, &self.contracts[*place].counts.loaded, learner, true);
            }
        }
    }

    /// Tells the lookbacks of a subscription where they end, once it is known where that begins.
    pub(super) fn place_lookbacks(&mut self, subscription: &str, partitions: &[PartitionProgress]) {
        let is_waiting = |lookback: &&mut Lookback| *lookback.subscription == *subscription && lookback.until.is_none();
        let mut has_placed = false;
        for lookback in self.lookbacks.all.iter_mut().filter(is_waiting) {
            lookback.until = Some(partitions.to_vec());
            has_placed = true;
        }
        if has_placed {
            self.end_lookbacks();
            self.lookbacks.reading.clear();
        }
    }

    /// What a source is to read now, if anything. Its steps go to [`Self::take_past`].
    pub fn past_to_read(&mut self) -> Option<PastToRead> {
        let readable: Vec<_> = self.lookbacks.readable().into_iter().map(|place| &self.lookbacks.all[place]).collect();
        if readable.is_empty() {
            return None;
        }

        let readers: Vec<_> = readable.iter().flat_map(|lookback| lookback.readers(&self.engine)).collect();
        let subscription = |lookback: &&Lookback| {
            let mut subscription = Subscription::new(&*lookback.subscription, lookback.from.is_none());
            subscription.from = lookback.from.map(Start::At);
            subscription
        };
        let to_read = PastToRead {
            intake: self.engine.intake_of_past(&readers),
            subscriptions: readable.iter().map(subscription).collect(),
            resume: readable.iter().flat_map(|lookback| lookback.reached.clone()).collect(),
            stop_at: readable.iter().flat_map(|lookback| lookback.until.clone().unwrap_or_default()).collect(),
        };
        self.lookbacks.reading = readable.iter().map(|lookback| lookback.key()).collect();
        Some(to_read)
    }

    /// False if the source is to stop, because something else is to be read now.
    pub fn take_past(&mut self, step: Step, now: Micros) -> bool {
        for progress in &step.progress {
            let subscription = &progress.subscription;
            let Some(is_for_keys) = self.lookbacks.reading.get(subscription).copied() else { continue };
            let is_read = |other: &Lookback| other.is_for_keys == is_for_keys && other.subscription == *subscription;
            let Some(place) = self.lookbacks.all.iter().position(is_read) else { continue };
            let lookback = &mut self.lookbacks.all[place];
            let readers = lookback.readers(&self.engine);
            for batch in step.batches.iter().filter(|batch| batch.raw().0.subscription() == &**subscription) {
                self.engine.push_past(batch, &readers);
                if let Some(topic) = self.topics.get_mut(subscription).filter(|_| !is_for_keys) {
                    topic.excuse(now);
                }
            }
            if !progress.partitions.is_empty() {
                lookback.reached.clone_from(&progress.partitions);
            }
            lookback.is_over = progress.is_finished;
            if progress.is_finished {
                self.lookbacks.reading.remove(subscription);
            }
        }
        if self.lookbacks.all.iter().any(|lookback| lookback.is_over) {
            self.end_lookbacks();
            // One that waited for its turn must not wait for the other topics too.
            let is_read = |place: &usize| self.lookbacks.reading.contains_key(&self.lookbacks.all[*place].subscription);
            if !self.lookbacks.readable().iter().all(is_read) {
                self.lookbacks.reading.clear();
            }
        }
        !self.lookbacks.reading.is_empty()
    }
}
