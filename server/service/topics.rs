//! Follows the cluster's topics. `--discover` shows those without a contract, and `--learn` gives them one.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use stipule_monitor::alerts::Drift;
use stipule_monitor::snapshot::ClusterTopic;
use stipule_monitor::text::{count, one_line};
use stipule_rules::{Contract, Purpose, TopicKind};
use stipule_source::kafka::{Archive, Sample, SampleSize, TopicError};

use super::ingestion::Ingestion;
use super::learn::{Claims, LearnedContract, StoredContract, SubjectChecks, TopicPattern};
use crate::clock;
use crate::inference::{Lookups, OpenedSample, TopicSample};

const TICK: Duration = Duration::from_millis(500);
/// The pause between two listings grows with the number of topics, from the least to the longest.
const PAUSE_FOR_EACH_TOPIC: Duration = Duration::from_millis(20);
const LEAST_PAUSE: Duration = Duration::from_secs(2);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);
/// A topic that failed is tried again after the least pause, and then half as often each time, down to this.
const RETRY_AT_LEAST_EVERY: Duration = Duration::from_mins(10);

const SAMPLE: SampleSize = SampleSize { messages: 1_000, bytes: 2 << 20, since: None };
const TOPICS_AT_ONCE: usize = 16;
/// Each load plans all contracts again. So new ones wait until they are this many times those that run, or this long.
const BATCH_GROWTH: usize = 5;
const LONGEST_BATCH: Duration = Duration::from_secs(30);

/// Why a topic has no learned contract yet.
enum Obstacle {
    /// It had nothing to learn from, when it had had this many offsets.
    Empty(u64),
    Failed {
        cause: String,
        times: u32,
        retry_at: Instant,
    },
}

struct Learner<'a> {
    ingestion: &'a Ingestion,
    archive: Option<Archive>,
    /// In order.
    topics: Vec<String>,
    obstacles: HashMap<String, Obstacle>,
    /// How many contracts have changed since the last load, and when the first did.
    changes: Option<(usize, Instant)>,
    load_time: Duration,
    subject_checks: SubjectChecks,
}

impl Ingestion {
    pub(super) fn follow_topics(&self) {
        let mut learner = Learner {
            ingestion: self,
            archive: None,
            topics: Vec::new(),
            obstacles: HashMap::new(),
            changes: None,
            load_time: Duration::ZERO,
            subject_checks: SubjectChecks::default(),
        };
        learner.apply_zone();
        let mut next_look = Instant::now();
        let mut failing_since = None;
        while !self.service.is_stopping() {
            learner.mask_new_pii();
            if Instant::now() >= next_look {
                let looked = learner.look();
                learner.load_changes();
                self.note_listing(looked.err(), &mut failing_since);
                // On a cluster whose topics never stop changing, loading must leave time for reading.
                let pause = (PAUSE_FOR_EACH_TOPIC * learner.topics.len() as u32).max(4 * learner.load_time);
                learner.load_time = Duration::ZERO;
                next_look = Instant::now() + pause.clamp(LEAST_PAUSE, LONGEST_PAUSE);
            }
            std::thread::sleep(TICK);
        }
    }

    /// A listing that fails leaves the last one in place. Where there are contracts, the outage is theirs to tell.
    fn note_listing(&self, error: Option<anyhow::Error>, failing_since: &mut Option<Instant>) {
        let service = &self.service;
        match &error {
            Some(error) if failing_since.is_none() && !service.is_stopping() => {
                tracing::warn!("cannot list the topics: {error}; retrying");
                *failing_since = Some(Instant::now());
            }
            Some(_) => {}
            None => *failing_since = None,
        }
        let is_overdue =
            failing_since.is_some_and(|since| since.elapsed() >= service.options.config.source.stalled_after);
        let is_untold = is_overdue && service.status_snapshot().contracts.is_empty();
        self.monitor.lock().listing_error = error.filter(|_| is_untold).map(|error| error.to_string());
    }
}

impl Learner<'_> {
    /// It fails only if no broker answers.
    fn look(&mut self) -> anyhow::Result<()> {
        let mut archive = self.archive.take().map_or_else(|| self.ingestion.archive(), Ok)?;
        self.topics = archive.topics()?;
        if let Some(pattern) = &self.ingestion.service.options.learn {
            let wanted = self.wanted(pattern);
            self.forget_others(&archive, &wanted)?;
            let mut lookups = Lookups::default();
            self.check_subjects(&mut lookups);
            let ripe = self.ripe(&archive, wanted)?;
            self.show();
            for topics in ripe.chunks(TOPICS_AT_ONCE) {
                let samples = archive.samples(topics, SAMPLE)?;
                tracing::debug!("sampled {} topics", topics.len());
                for (topic, sample) in topics.iter().zip(samples) {
                    if let Err(error) = sample.map_err(Into::into).and_then(|sample| self.learn(sample, &mut lookups)) {
                        self.fail(topic, format!("{error:#}"));
                    }
                }
                let running = self.ingestion.service.status_snapshot().contracts.len();
                if self
                    .changes
                    .is_some_and(|(count, since)| count >= BATCH_GROWTH * running || since.elapsed() >= LONGEST_BATCH)
                {
                    self.load_changes();
                }
                self.mask_new_pii();
            }
        }
        self.ingestion.service.learned.lock().save();
        self.show();
        archive.rest();
        self.archive = Some(archive);
        Ok(())
    }

    /// The topics that are to have a learned contract, in order.
    fn wanted(&self, pattern: &TopicPattern) -> Vec<Arc<str>> {
        let service = &self.ingestion.service;
        let claims = Claims::of(&service.status_snapshot().definitions);
        let is_left_out =
            |topic: &str| pattern.leaves_out(topic, &self.topics, &claims, &service.options.config).is_some();
        let all = self.topics.iter().map(String::as_str);
        all.filter(|topic| pattern.matches(topic) && !claims.reads(topic) && !is_left_out(topic))
            .map(Arc::from)
            .collect()
    }

    /// A topic that the client may no longer see is not listed either. Its contract stays, and tells of that.
    fn forget_others(&mut self, archive: &Archive, wanted: &[Arc<str>]) -> anyhow::Result<()> {
        let is_wanted = |topic: &str| wanted.binary_search_by(|other| (**other).cmp(topic)).is_ok();
        self.obstacles.retain(|topic, _| is_wanted(topic));
        let store = &self.ingestion.service.learned;
        let others: Vec<Arc<str>> =
            store.lock().by_topic().keys().filter(|topic| !is_wanted(topic)).map(|topic| topic[..].into()).collect();
        for (topic, holding) in others.iter().zip(archive.holdings(&others)?) {
            if self.topics.iter().any(|listed| *listed == **topic) || matches!(holding, Err(TopicError::Missing)) {
                tracing::info!("{topic} is gone or left out, and so is its learned contract");
                store.lock().remove(topic);
                self.note_change();
            }
        }
        Ok(())
    }

    /// Those that have something new to learn from, as far as there is room for them.
    fn ripe(&mut self, archive: &Archive, mut wanted: Vec<Arc<str>>) -> anyhow::Result<Vec<Arc<str>>> {
        let service = &self.ingestion.service;
        let known = service.learned.lock().by_topic().clone();
        let mut room = service.options.config.limits.learned_topics.saturating_sub(known.len());
        wanted.retain(|topic| match self.obstacles.get(&**topic) {
            Some(Obstacle::Failed { retry_at, .. }) if Instant::now() < *retry_at => false,
            _ if self.subject_checks.mendable.contains(&**topic) => true,
            _ => known.get(&**topic).map_or(room > 0, |it| it.kind == TopicKind::Table || it.outgrown_at().is_some()),
        });
        let mut ripe = Vec::new();
        for (topic, holding) in wanted.iter().zip(archive.holdings(&wanted)?) {
            let holding = match holding {
                Ok(holding) => holding,
                Err(error) => {
                    self.fail(topic, error.to_string());
                    continue;
                }
            };
            let written = holding.written();
            let is_unchanged = matches!(self.obstacles.get(&**topic), Some(Obstacle::Empty(then)) if *then == written);
            if is_unchanged || holding.offsets() == 0 {
                self.obstacles.insert(topic.to_string(), Obstacle::Empty(written));
            } else if let Some(learned) = known.get(&**topic) {
                let mut store = service.learned.lock();
                if let Some(grown) = store.by_topic().get(&**topic).and_then(|it| it.grown(written, clock::now())) {
                    store.insert(grown);
                }
                let is_outgrown = learned.outgrown_at().is_some_and(|at| written >= at);
                if is_outgrown || self.subject_checks.mendable.contains(&**topic) {
                    ripe.push(topic.clone());
                }
            } else if room > 0 {
                room -= 1;
                ripe.push(topic.clone());
            }
        }
        Ok(ripe)
    }

    fn learn(&mut self, sample: Sample, lookups: &mut Lookups) -> anyhow::Result<()> {
        let service = &self.ingestion.service;
        let topic = sample.holding.topic.to_string();
        let messages = sample.holding.offsets();
        let written = sample.holding.written();
        let config = &service.options.config;
        let earlier = service.learned.lock().by_topic().get(&topic).cloned();
        let mut sample = TopicSample::from(sample);
        sample.facts.is_known_table = earlier.as_ref().is_some_and(LearnedContract::stays_table);
        let opened = OpenedSample::open_among(&sample, config, lookups)?;
        let Some(draft) = opened.draft(opened.messages(), Purpose::Watch)? else {
            self.obstacles.insert(topic, Obstacle::Empty(written));
            return Ok(());
        };
        let has_configured_zone = config.timezone.is_some() && draft.contract().sla.timezone == config.timezone;
        let inferred = draft.finish();
        let stored = StoredContract {
            text: inferred.contract,
            kind: inferred.kind.to_string(),
            messages,
            written,
            incomplete: opened.gap,
            has_configured_zone,
            ..StoredContract::default()
        };
        let mut learned = LearnedContract::load(&topic, stored)?;
        if let Some(earlier) = &earlier {
            learned = earlier.succeeded_by(&learned)?;
        }
        let gap = learned.stored.incomplete;
        if earlier.as_ref().is_none_or(|earlier| earlier.stored.incomplete != gap) {
            for note in inferred.notes.iter().map(|note| one_line(note, 500)) {
                match gap {
                    Some(_) => tracing::warn!("the learned contract of {topic} is incomplete: {note}"),
                    None => tracing::info!("learned {topic}: {note}"),
                }
            }
        }
        tracing::debug!("learned {topic}, of the kind {}", learned.kind);
        self.subject_checks.note_learned(&topic, gap);
        self.obstacles.remove(&topic);
        let has_changed = earlier.is_none_or(|earlier| earlier.contract != learned.contract);
        service.learned.lock().insert(learned);
        if has_changed {
            self.note_change();
        }
        Ok(())
    }

    /// The config's `timezone` may have changed since the contracts were stored.
    fn apply_zone(&mut self) {
        let service = &self.ingestion.service;
        let mut store = service.learned.lock();
        for (topic, learned) in store.by_topic().clone() {
            match learned.in_zone(service.options.config.timezone) {
                Ok(zoned) if zoned.contract == learned.contract => {}
                Ok(zoned) => {
                    store.insert(zoned);
                    self.note_change();
                }
                Err(error) => tracing::error!("{topic} keeps its time zone, since {error}"),
            }
        }
    }

    fn check_subjects(&mut self, lookups: &mut Lookups) {
        let service = &self.ingestion.service;
        if let Some(registry) = &service.options.config.registry_connection {
            let marked = self.subject_checks.run(&service.learned, registry, lookups);
            self.tell_once_masked(marked);
        }
    }

    fn tell_once_masked(&mut self, marked: Vec<Drift>) {
        if !marked.is_empty() {
            self.note_change();
            self.load_changes();
            self.ingestion.service.change_alerts(|alerts, _| alerts.note_drift(marked));
        }
    }

    fn fail(&mut self, topic: &str, cause: String) {
        let cause = one_line(&cause, 500);
        let times = match self.obstacles.get(topic) {
            Some(Obstacle::Failed { times, .. }) => times + 1,
            _ if self.ingestion.service.is_stopping() => 0,
            _ => {
                tracing::warn!("cannot learn {topic}: {cause}; retrying");
                0
            }
        };
        let pause = LEAST_PAUSE.saturating_mul(2u32.saturating_pow(times)).min(RETRY_AT_LEAST_EVERY);
        self.obstacles.insert(topic.to_owned(), Obstacle::Failed { cause, times, retry_at: Instant::now() + pause });
    }

    fn note_change(&mut self) {
        self.changes.get_or_insert((0, Instant::now())).0 += 1;
    }

    fn load_changes(&mut self) {
        if self.changes.take().is_some() && !self.ingestion.service.is_stopping() {
            let began = Instant::now();
            self.ingestion.reload_learned();
            self.load_time = began.elapsed();
        }
        let refused = self.ingestion.service.learned.lock().take_refused();
        for (topic, cause) in refused {
            tracing::error!("cannot learn {topic}: {}", one_line(&cause, 500));
            // The same sample would give the same contract.
            let retry_at = Instant::now() + RETRY_AT_LEAST_EVERY;
            self.obstacles.insert(topic, Obstacle::Failed { cause: one_line(&cause, 500), times: 16, retry_at });
        }
        self.show();
    }

    /// Marks the fields whose values have come to look like PII, and tells of each once it is masked.
    fn mask_new_pii(&mut self) {
        let service = &self.ingestion.service;
        if service.options.learn.is_none() {
            return;
        }
        let status_snapshot = service.status_snapshot();
        let running = status_snapshot.definitions.contracts.iter().filter(|contract| contract.is_learned);
        let running: HashMap<_, _> = running.map(|contract| (contract.name.as_str(), contract)).collect();
        let is_unmasked = |contract: &Contract, path| {
            contract.fields_along(path).is_some_and(|fields| fields.iter().all(|field| !field.pii))
        };
        let mut marked = Vec::new();
        for (name, path) in status_snapshot.fields_like_pii() {
            let Some(contract) = running.get(name).filter(|contract| is_unmasked(contract, path)) else { continue };
            let mut store = service.learned.lock();
            let learned = store.by_topic().get(contract.topic());
            let Some(learned) = learned.filter(|it| is_unmasked(&it.contract, path) && it.can_mark(path)) else {
                continue;
            };
            match learned.marked([path.to_owned()]) {
                Ok(learned) => store.insert(learned),
                // Without a contract nothing of it is shown, and the next sample has those values.
                Err(error) => {
                    tracing::error!("{name} is learned anew, since a field cannot be marked as PII: {error}");
                    store.remove(contract.topic());
                }
            }
            marked.push(Drift::of_pii(name, path));
        }
        self.tell_once_masked(marked);
    }

    /// Gives `monitor.topics` its rows.
    fn show(&self) {
        let service = &self.ingestion.service;
        let config = &service.options.config;
        let claims = Claims::of(&service.status_snapshot().definitions);
        let store = service.learned.lock();
        let limit = config.limits.learned_topics;
        let row = |name: &String| {
            let mut row = ClusterTopic { name: name.clone(), ..ClusterTopic::default() };
            let Some(pattern) = &service.options.learn else { return Some(row).filter(|_| !name.starts_with('_')) };
            let left_out = pattern.leaves_out(name, &self.topics, &claims, config);
            row.is_left_out = left_out.is_some();
            row.kind = store.by_topic().get(name).map(|learned| learned.kind);
            let gap = store.by_topic().get(name).and_then(|learned| learned.stored.incomplete);
            row.shortcoming = gap.map(|gap| format!("its contract is incomplete: {gap}"));
            row.reason = Some(match (left_out, self.obstacles.get(name)) {
                (Some(reason), _) => reason.into(),
                _ if !pattern.matches(name) => "it does not match the pattern of --learn".into(),
                _ if row.kind.is_none() && store.by_topic().len() >= limit => {
                    format!("limits.learned_topics allows no more than {} learned contracts", count(limit as u64))
                }
                (_, Some(Obstacle::Empty(_))) => "it has no message to learn from yet".into(),
                (_, Some(Obstacle::Failed { cause, .. })) => cause.clone(),
                (_, None) => "it is being learned".into(),
            });
            Some(row)
        };
        let rows = self.topics.iter().filter_map(row).collect();
        drop(store);
        self.ingestion.monitor.lock().cluster_topics = rows;
    }
}
