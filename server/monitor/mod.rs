//! The one path that every command takes: steps of a source go into the engine, and boards and pages come out.
//!
//! It has no thread and no clock of its own. `serve`, `check` and `backtest` differ in what they feed it, and when.

mod assembly;
mod board;
mod carry;
mod definitions;
mod evidence;
mod figures;
pub mod flink;
mod gauges;
mod judge;
pub mod rows;
mod stream;
mod tables;
mod topic;
mod trial;

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use arrow::array::RecordBatch;
pub use assembly::{Assembly, Loaded, Setting};
pub use board::Board;
pub use definitions::Definitions;
use evidence::Witness;
pub use evidence::{example, examples_of};
pub use figures::Figures;
pub use gauges::Gauges;
use judge::Judge;
use stipule_engine::{Batch, Changes, Engine, Intake, Micros, Name, Snapshot, SqlError, Step, Subscription, Tables};
use stipule_rules::{Envelope, Mistake};
pub use tables::lag_messages;
use topic::{Sight, Topic};
pub use trial::trial;

use crate::alerts::{Alerts, Evidence, Notification, Sampler};
use crate::config::{Config, SourceTimes};
use crate::standing::ContractStanding;
use crate::time::SECOND;

struct Watched {
    figures: Arc<Figures>,
    judge: Judge,
    sampler: Sampler,
}

pub struct Monitor {
    engine: Engine,
    definitions: Definitions,
    setting: Setting,
    /// Side by side with `standings`.
    contracts: Vec<Watched>,
    standings: Arc<Vec<ContractStanding>>,
    places: HashMap<String, usize>,
    gauges: Arc<[Gauges]>,
    /// By subscription.
    topics: BTreeMap<Arc<str>, Topic>,
    times: SourceTimes,
    pub alerts: Alerts,
    alert_tables: (u64, Arc<[(&'static str, RecordBatch)]>),
    pub load_errors: Arc<[Mistake]>,
    pub cluster_topics: Arc<[String]>,
    /// The tables that views read, and when they were last given their rows.
    fed_tables: Vec<Name>,
    fed_at: Micros,
    /// The snapshot that the objectives were last read from.
    judged: Option<Arc<Snapshot>>,
    taken: u64,
}

impl Monitor {
    pub fn new(assembly: Assembly, config: &Config) -> Self {
        Self::resumed(assembly, config.source, Alerts::new(config), carry::Carried::default())
    }

    pub fn definitions(&self) -> &Definitions {
        &self.definitions
    }

    pub fn standings(&self) -> &[ContractStanding] {
        &self.standings
    }

    /// Whether a view reads the monitor's own tables, which get their rows in [`Self::board`].
    pub fn feeds_tables(&self) -> bool {
        !self.fed_tables.is_empty()
    }

    /// The topics to read. One that is referenced or has an envelope is read from its beginning, to learn its keys.
    pub fn subscriptions(&self) -> Vec<Subscription> {
        let all = || self.contracts.iter().map(|watched| &*watched.figures.loaded);
        let referenced: Vec<_> = all().flat_map(|loaded| &loaded.references).map(|(contract, _)| contract).collect();
        let mut topics = BTreeMap::<_, bool>::new();
        for loaded @ Loaded { contract, .. } in all() {
            *topics.entry(loaded.subscription()).or_default() |=
                contract.source.envelope != Envelope::None || referenced.contains(&&contract.name);
        }
        topics.into_iter().map(|(topic, from_beginning)| Subscription::new(topic, from_beginning)).collect()
    }

    /// No message of a file arrives after `file_clock`.
    pub fn intake(&self, file_clock: Micros) -> Intake {
        self.engine.intake(file_clock)
    }

    /// Finds the mistakes of a query before anything is read for it.
    pub fn try_query(&self, sql: &str) -> Result<(), SqlError> {
        let is_select = sql
            .split_whitespace()
            .next()
            .is_some_and(|first| ["select", "with"].contains(&first.to_lowercase().as_str()));
        if is_select { self.engine.catalog().plan(sql).map(drop) } else { Ok(()) }
    }

    /// Notes when watching began, from which an empty topic ages.
    pub fn start(&mut self, at: Micros) {
        self.engine.mark_start(at);
    }

    /// Takes one step of the source. `found` is shown each batch, in order, with the violations found in it.
    pub fn take(&mut self, mut step: Step, now: Micros, found: &mut dyn FnMut(&Batch, &[Changes])) {
        for (name, topic) in &mut self.topics {
            topic.waiting = step.waiting.clone().filter(|_| step.waiting_subscriptions.contains(name));
        }
        for mut batch in step.batches {
            self.engine.push(&mut batch);
            let violations = self.engine.take_watched();
            if let Some(place) = self.places.get(batch.stream()) {
                evidence::sample(&mut self.contracts[*place].sampler, &batch, &violations);
            } else {
                let jobs = self.topics.values_mut().filter_map(|topic| topic.job.as_mut());
                jobs.for_each(|(job, heard)| heard.take(&batch, job));
            }
            self.taken += batch.raw().1.len() as u64;
            found(&batch, &violations);
        }
        for (job, heard) in self.topics.values().filter_map(|topic| topic.job.as_ref()) {
            self.engine.hold(&mut step.frontiers, &job.reports().name, heard.read_to);
        }
        if self.setting.horizon.has_clock {
            self.engine.advance(&step.frontiers);
        }
        for progress in step.progress {
            self.topics.entry(progress.subscription.clone()).or_insert_with(|| Topic::new(now)).report(progress, now);
        }
    }

    pub fn messages_taken(&self) -> u64 {
        self.taken
    }

    /// Brings the views up to date. Gives the violations that waited for the clock, which belong to no batch.
    pub fn settle(&mut self) -> Vec<Changes> {
        self.engine.snapshot();
        self.engine.take_watched()
    }

    /// Whether a view has changed since the last board.
    pub fn has_news(&mut self) -> bool {
        let snapshot = self.engine.snapshot();
        self.judged.as_ref().is_none_or(|judged| !Arc::ptr_eq(judged, &snapshot))
            || self.alert_tables.0 != self.alerts.revision()
    }

    /// Moves a virtual clock, when nothing is left to read before `now`.
    pub fn advance(&mut self, now: Micros) {
        self.engine.advance_all(now);
    }

    /// Ends the input at `now`, and settles.
    pub fn end(&mut self, now: Micros) -> Vec<Changes> {
        if self.setting.horizon.has_clock {
            self.advance(now);
        }
        self.engine.end();
        self.fed_at = Micros::MIN;
        self.settle()
    }

    /// Reads every objective from its view.
    pub fn judge(&mut self, now: Micros) {
        if self.setting.horizon.has_clock {
            self.engine.advance_tables(now);
        }
        let snapshot = self.engine.snapshot();
        let earlier = self.judged.replace(snapshot.clone());
        let clear = Sight::clear(self.setting.horizon.has_clock.then_some(now));
        let live = self.topics.iter_mut().filter(|_| self.setting.live);
        let sights: HashMap<_, _> =
            live.map(|(name, topic)| (name.clone(), topic.sight(name, now, self.times))).collect();
        let standings = Arc::make_mut(&mut self.standings);
        let topic_of = |contract: &str, standings: &[ContractStanding]| {
            Some(Arc::<str>::from(standings[*self.places.get(contract)?].contract.topic()))
        };
        for (place, watched) in self.contracts.iter_mut().enumerate() {
            if earlier.as_ref().is_none_or(|earlier| !Arc::ptr_eq(earlier, &snapshot)) {
                watched.judge.read(&mut watched.figures, &snapshot, earlier.as_deref());
            }
            let loaded = watched.figures.loaded.clone();
            let doubts = loaded.references.iter().filter_map(|(other, rule)| {
                let topic = topic_of(other, standings)?;
                let lost = self
                    .topics
                    .get(&topic)
                    .is_some_and(Topic::has_lost_messages)
                    .then_some("retention has removed some of its keys");
                Some((rule.as_str(), format!("of {other}: {}", lost.or(sights.get(&topic)?.blind.as_deref())?)))
            });
            let (doubts, sight): (Vec<_>, _) = (doubts.collect(), sights.get(loaded.subscription()).unwrap_or(&clear));
            watched.judge.judge(&mut standings[place], &mut watched.figures, sight, &doubts, now);
        }
    }

    pub fn evidence(&self) -> Option<impl Evidence> {
        Some(Witness { snapshot: self.judged.as_ref()?, contracts: &self.contracts })
    }

    /// Judges, and lets alerting act on that. With `last`, nothing is held back for grouping.
    pub fn alert(&mut self, now: Micros, last: bool) -> Vec<Notification> {
        self.judge(now);
        let Some(snapshot) = &self.judged else { return Vec::new() };
        let witness = Witness { snapshot, contracts: &self.contracts };
        if last {
            self.alerts.finish(now, &self.standings, &witness)
        } else {
            self.alerts.observe(now, &self.standings, &witness)
        }
    }

    /// Judges, and gives the board.
    pub fn publish(&mut self, now: Micros) -> Arc<Board> {
        self.judge(now);
        self.board(now)
    }

    /// How all stood when it was last judged. Views over the monitor's own tables are given their rows once a second.
    pub fn board(&mut self, now: Micros) -> Arc<Board> {
        if self.alert_tables.0 != self.alerts.revision() {
            self.alert_tables = (self.alerts.revision(), self.alerts.tables().into());
        }
        let mut board = Board {
            now,
            virtual_clock: !self.setting.live,
            snapshot: self.engine.snapshot(),
            contracts: self.contracts.iter().map(|watched| watched.figures.clone()).collect(),
            standings: self.standings.clone(),
            topics: self
                .topics
                .iter()
                .filter_map(|(name, topic)| Some((name.clone(), topic.progress.clone()?)))
                .collect(),
            gauges: self.gauges.clone(),
            cluster_topics: self.cluster_topics.clone(),
            load_errors: self.load_errors.clone(),
            alert_tables: self.alert_tables.1.clone(),
        };
        if !self.fed_tables.is_empty() && now.saturating_sub(self.fed_at) >= SECOND {
            self.fed_tables
                .iter()
                .filter_map(|name| Some((name, board.rows(name)?)))
                .for_each(|(name, rows)| self.engine.replace(name, &rows));
            (self.fed_at, board.snapshot) = (now, self.engine.snapshot());
        }
        Arc::new(board)
    }
}
