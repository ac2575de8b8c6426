//! Scenarios: messages at given times, a clock, and the incidents that are expected.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow, ensure};
use serde::{Deserialize, Deserializer};
use serde_saphyr::Spanned;
use stipule_decode::Micros;
use stipule_monitor::alerts::Incident;
use stipule_monitor::contracts::{Definitions, RunOptions};
use stipule_monitor::time::{self, SECOND};
use stipule_rules::{Place, Severity};
use stipule_source::{MemorySource, Message, Source};

use crate::cli::inputs::OpenInputs;
use crate::clock;
use crate::config::{Config, read_file};
use crate::loading::{assemble, offline_monitor};
use crate::output::report::ci::Finding;

const MESSAGES: usize = 1_000_000;
const MESSAGES_BYTES: usize = 512 << 20;
const FOLDER_DEPTH: usize = 32;
/// A time that is expected is met within this, since windows move in slices.
const SLACK: Micros = 60 * SECOND;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    tests: Vec<Spanned<Scenario>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Scenario {
    name: String,
    start: Option<String>,
    messages: Vec<Sending>,
    until: Length,
    /// Every incident that there is to be.
    incidents: Vec<Expected>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Sending {
    #[serde(default)]
    at: Length,
    contract: Option<String>,
    /// Text is the payload itself, and null a tombstone.
    message: serde_json::Value,
    key: Option<String>,
    #[serde(default)]
    headers: BTreeMap<String, String>,
    repeat: Option<usize>,
    every: Option<Length>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Expected {
    slo: String,
    contract: Option<String>,
    severity: Option<Severity>,
    opened_at: Option<Length>,
    resolved_at: Option<Length>,
    resolved: Option<bool>,
}

/// A length of time, or a time as so long after the start.
#[derive(Clone, Copy, Default)]
struct Length(Micros);

impl<'de> Deserialize<'de> for Length {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let length = stipule_rules::parse_duration(&String::deserialize(from)?).map_err(serde::de::Error::custom)?;
        Ok(Self(time::micros(length).min(Micros::MAX / 4)))
    }
}

fn is_scenario(path: &Path) -> bool {
    [".test.yaml", ".test.yml"].iter().any(|end| path.to_string_lossy().to_lowercase().ends_with(end))
}

/// The paths that may hold contracts, and the scenarios: those that are named, in a folder, or beside a named contract.
pub(super) fn find(paths: &[PathBuf]) -> (Vec<PathBuf>, Vec<PathBuf>) {
    fn search(path: &Path, depth: usize, found: &mut Vec<PathBuf>) {
        let entries = path.read_dir().into_iter().flatten().flatten().filter(|_| depth < FOLDER_DEPTH);
        for entry in entries.filter(|entry| !entry.file_name().to_string_lossy().starts_with('.')) {
            search(&entry.path(), depth + 1, found);
        }
        if is_scenario(path) && path.is_file() {
            found.push(path.into());
        }
    }
    let (mut scenarios, mut contracts): (Vec<_>, Vec<_>) = paths.iter().cloned().partition(|path| is_scenario(path));
    for path in &contracts {
        search(path, 0, &mut scenarios);
        search(&path.with_extension("test.yaml"), 0, &mut scenarios);
    }
    if contracts.is_empty() {
        contracts = scenarios.iter().map(|path| path.with_extension("").with_extension("yaml")).collect();
    }
    scenarios.sort();
    scenarios.dedup();
    (contracts, scenarios)
}

pub(super) fn run_file(path: &Path, definitions: &Definitions, config: &Config) -> anyhow::Result<Vec<Finding>> {
    let text = read_file(path)?;
    let file: File = serde_saphyr::from_str_with_options(&text, serde_saphyr::options! { strict_booleans: true })
        .map_err(|error| anyhow!("{}: {error}", path.display()))?;
    let run = |scenario: &Spanned<Scenario>| {
        let place = Place {
            file: path.display().to_string().into(),
            line: scenario.referenced.line() as usize,
            column: 1,
            ..Place::default()
        };
        let faults = scenario
            .value
            .run(definitions, config)
            .with_context(|| format!("{place}: in the scenario `{}`", scenario.value.name))?;
        Ok(super::outcome(scenario.value.name.clone(), &place, faults))
    };
    file.tests.iter().map(run).collect()
}

impl Sending {
    /// `$time` becomes each message's time, and `$n` its number from 1; as a whole value, that is a number.
    fn messages(&self, start: Micros) -> impl Iterator<Item = Message> {
        let payload = if let Some(text) = self.message.as_str() { text.to_owned() } else { self.message.to_string() };
        (0..self.repeat.unwrap_or(1) as i64).map(move |index| {
            let number = (index + 1).to_string();
            let at =
                (start + self.at.0).saturating_add(index.saturating_mul(self.every.map_or(SECOND, |every| every.0)));
            let filled = |text: &str| {
                text.replace("\"$n\"", &number).replace("$n", &number).replace("$time", &time::rfc3339(at))
            };
            Message {
                payload: (!self.message.is_null()).then(|| filled(&payload).into()),
                at,
                key: self.key.as_deref().map(filled),
                headers: self.headers.clone().into_iter().collect(),
            }
        })
    }
}

impl Scenario {
    /// Gives what went otherwise than expected.
    fn run(&self, definitions: &Definitions, config: &Config) -> anyhow::Result<Vec<String>> {
        let start = clock::parse_instant(self.start.as_deref().unwrap_or("2026-01-05"))
            .map_err(|expected| anyhow!("`start`: {expected}"))?;
        let mut count = 0;
        let mut bytes = 0;
        for sending in &self.messages {
            let repeat = sending.repeat.unwrap_or(1) as u128;
            count += repeat;
            bytes += repeat * sending.message.to_string().len() as u128;
        }
        ensure!(
            (1..=MESSAGES as u128).contains(&count) && bytes <= MESSAGES_BYTES as u128,
            "it must have from 1 to {MESSAGES} messages, of at most 512 MiB together"
        );
        let until = start + self.until.0;
        let mut topics = BTreeMap::<_, Vec<_>>::new();
        for sending in &self.messages {
            let mut named = definitions
                .newest()
                .filter(|contract| sending.contract.as_ref().is_none_or(|name| *name == contract.name));
            let contract = named
                .next()
                .filter(|_| named.next().is_none())
                .context("each message needs the name of a loaded `contract`, unless there is only one")?;
            topics.entry(contract.topic()).or_default().extend(sending.messages(start));
        }
        ensure!(topics.values().flatten().all(|message| message.at <= until), "a message comes after `until`");
        for messages in topics.values_mut() {
            messages.sort_by_key(|message| message.at);
        }
        let sources = topics
            .iter()
            .map(|(topic, messages)| Box::new(MemorySource::new(topic, messages, &config.limits)) as Box<dyn Source>);
        let run = RunOptions {
            from: Some(stipule_source::kafka::Start::At(start)),
            topics: Some(topics.keys().map(|topic| (*topic).into()).collect()),
            ..RunOptions::default()
        };
        let mut monitor = offline_monitor(assemble(definitions.clone(), config, &run)?, config);
        let replayed = OpenInputs::of(sources.collect(), Some(until)).replay(&mut monitor, Some(until))?;

        let mut found = replayed.status_snapshot.alerts.state.incidents().collect::<Vec<_>>();
        let mut faults = Vec::new();
        for expected in &self.incidents {
            match found.iter().position(|incident| expected.is(incident, start)) {
                Some(place) => drop(found.remove(place)),
                None => faults.push(format!("there was no incident of {} as expected", expected.slo)),
            }
        }
        for Incident { slo, contract, severity, opened_at, resolved_at, .. } in found {
            let end = resolved_at.map_or("still open".into(), |at| format!("resolved at {}", time::span(at - start)));
            let opened = time::span(opened_at - start);
            faults.push(format!("not expected: {slo} of {contract} ({}), opened at {opened}, {end}", severity.name()));
        }
        Ok(faults)
    }
}

impl Expected {
    fn is(&self, incident: &Incident, start: Micros) -> bool {
        let near = |expected: Option<Length>, at: Option<Micros>| {
            expected.is_none_or(|expected| at.is_some_and(|at| (at - start - expected.0).abs() <= SLACK))
        };
        self.slo == incident.slo
            && self.contract.as_ref().is_none_or(|contract| *contract == incident.contract)
            && self.severity.is_none_or(|severity| severity == incident.severity)
            && self.resolved.is_none_or(|resolved| resolved == incident.resolved_at.is_some())
            && near(self.opened_at, Some(incident.opened_at))
            && near(self.resolved_at, incident.resolved_at)
    }
}
