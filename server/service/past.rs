//! Gives learned objectives what their topics held before they were first watched.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use stipule_monitor::{LearnedPast, Lesson, PastTraffic, Study};
use stipule_source::kafka::{Archive, Past, PastMessages, PastRequest};

use super::ingestion::Ingestion;
use crate::clock;

const LOOK_EVERY: Duration = Duration::from_millis(100);
/// How many pasts are read side by side, each into an engine of its own.
const PASTS_AT_ONCE: usize = 8;
/// The pause after a failure starts at the first, and doubles up to the second.
const FIRST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_mins(1);
/// A past is given up once it has failed this often while Kafka answered, which takes about five minutes.
const ATTEMPTS: u32 = 10;

/// By contract: how often its past could not be read, and when to try again.
type Failures = HashMap<String, (u32, Instant)>;

fn pause_after(failures: u32) -> Duration {
    FIRST_PAUSE.saturating_mul(2u32.saturating_pow(failures)).min(LONGEST_PAUSE)
}

impl Ingestion {
    pub(super) fn learn_from_past(&self) {
        let mut failures = Failures::new();
        let mut outages = 0;
        let mut studied = None;
        let mut retry_at = None;
        while !self.service.is_stopping() {
            std::thread::sleep(LOOK_EVERY);
            // Only loading brings new lessons.
            let definitions = self.service.status_snapshot().definitions.clone();
            let is_studied = studied.as_ref().is_some_and(|studied| Arc::ptr_eq(studied, &definitions));
            if is_studied && retry_at.is_none_or(|at| Instant::now() < at) {
                continue;
            }
            studied = Some(definitions);
            match self.study_all(&mut failures) {
                Ok(()) => {
                    outages = 0;
                    retry_at = failures.values().map(|(_, at)| *at).min();
                }
                Err(error) => {
                    if outages == 0 && !self.service.is_stopping() {
                        tracing::warn!("learned objectives wait for the past of their topics: {error}");
                    }
                    retry_at = Some(Instant::now() + pause_after(outages.min(3)));
                    outages += 1;
                }
            }
        }
    }

    /// It fails only if no broker answers, which is no reason to give any past up.
    fn study_all(&self, failures: &mut Failures) -> anyhow::Result<()> {
        let mut lessons = self.monitor.lock().lessons(clock::now());
        failures.retain(|name, _| lessons.iter().any(|lesson| lesson.loaded.contract.name == *name));
        lessons.retain(|lesson| failures.get(&lesson.loaded.contract.name).is_none_or(|(_, at)| *at <= Instant::now()));
        if lessons.is_empty() {
            return Ok(());
        }
        let mut archive = self.archive()?;
        for lessons in lessons.chunks(PASTS_AT_ONCE) {
            for (lesson, learned) in lessons.iter().zip(self.study(&mut archive, lessons)?) {
                let name = &lesson.loaded.contract.name;
                let failed = failures.remove(name).map_or(0, |(failed, _)| failed);
                let past = match learned {
                    Ok(past) => past,
                    Err(_) if self.service.is_stopping() => return Ok(()),
                    Err(error) if failed + 1 < ATTEMPTS => {
                        if failed == 0 {
                            tracing::warn!("cannot read the past of {name}: {error}; retrying");
                        }
                        failures.insert(name.clone(), (failed + 1, Instant::now() + pause_after(failed)));
                        continue;
                    }
                    Err(error) => {
                        tracing::warn!("{name} learns without its past, which cannot be read: {error}");
                        lesson.without_past()
                    }
                };
                self.monitor.lock().teach(past);
                tracing::debug!("{name} has learned from its past");
            }
        }
        Ok(())
    }

    fn study(&self, archive: &mut Archive, lessons: &[Lesson]) -> anyhow::Result<Vec<anyhow::Result<LearnedPast>>> {
        let options = &self.service.options;
        let run = crate::loading::configured(&options.run_options(), &options.config);
        let study = |lesson| anyhow::Ok(Study::new(lesson, &options.config.limits, &run));
        let mut studies: Vec<_> = lessons.iter().map(study).collect();
        let request = |lesson: &Lesson| PastRequest {
            subscription: lesson.loaded.subscription().into(),
            from: lesson.from,
            until: lesson.until,
            slot: Lesson::SLOT,
        };
        let pasts =
            archive.pasts(&lessons.iter().map(request).collect::<Vec<_>>(), &mut |place, messages| match messages {
                PastMessages::StartOver => studies[place] = study(&lessons[place]),
                PastMessages::Batch(batch) => {
                    if let Ok(study) = &mut studies[place]
                        && let Err(error) = study.take(*batch)
                    {
                        studies[place] = Err(error.into());
                    }
                }
            })?;
        tracing::debug!("read the past of {} topics", pasts.len());
        let finish = |(study, past): (anyhow::Result<Study>, Result<Past, _>)| {
            let past = past?;
            Ok(study?.finish(&PastTraffic { from: past.from, counts: past.counts, is_sampled: past.is_sampled }))
        };
        Ok(studies.into_iter().zip(pasts).map(finish).collect())
    }
}
