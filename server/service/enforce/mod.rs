//! Sends each message of an enforced contract to its valid or its invalid topic, and violations to theirs.

mod folder;
mod stamp;
mod subjects;
#[cfg(test)]
mod tests;
mod verdicts;

use std::collections::HashMap;
use std::convert::Infallible;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Context;
use parking_lot::RwLock;
use stipule_decode::RawBatch;
use stipule_engine::{Batch, Changes};
use stipule_monitor::status::rows;
use stipule_rules::{Contract, Mode};
use stipule_source::kafka::{ForwardBatch, Forwarder, KafkaSettings};

use crate::output::answer::json_rows;
pub use folder::replay_folder;
use folder::{enforcer_folder, folders_with_spool};
pub use stamp::Stamp;
pub use subjects::{NamedSchemas, TargetSubjects};
pub use verdicts::{MessageVerdict, verdicts};

/// The places of the topics among a forwarder's targets.
pub const VALID: usize = 0;
pub const INVALID: usize = 1;
const VIOLATIONS: usize = 2;

/// How long a checkpoint waits for what it counts to be committed, before it spools that.
const PATIENCE: Duration = Duration::from_secs(2);
/// The same for a contract that stops forwarding, whose spool would stay where it is.
const LAST_PATIENCE: Duration = Duration::from_secs(10);

/// By the name of their contract. Each has a transaction of its own, so one that is stuck holds up no other.
pub struct Enforcers {
    state: Option<PathBuf>,
    subjects: Option<TargetSubjects>,
    by_contract: RwLock<HashMap<String, Enforcer>>,
    /// For each contract that has any, the rules that cannot be evaluated.
    unjudged: RwLock<HashMap<String, Vec<String>>>,
}

struct Enforcer {
    contract: Arc<Contract>,
    targets: Vec<Option<String>>,
    forwarder: Arc<Forwarder>,
}

fn targets(contract: &Contract) -> Option<Vec<Option<String>>> {
    let topics = contract.quarantine.as_ref()?;
    let routed = |topic: &Option<String>| topic.clone().filter(|_| contract.mode == Mode::Enforce);
    let targets = vec![routed(&topics.valid), routed(&topics.invalid), topics.violations.clone()];
    targets.iter().any(Option::is_some).then_some(targets)
}

pub fn forwards(contract: &Contract) -> bool {
    targets(contract).is_some()
}

impl Enforcers {
    /// In `state`, the state folder, they keep what a checkpoint has passed and the broker has not yet taken.
    pub fn new(state: Option<&Path>, subjects: Option<TargetSubjects>) -> Self {
        Self { state: state.map(Path::to_owned), subjects, by_contract: RwLock::default(), unjudged: RwLock::default() }
    }

    /// Gives each contract that writes to topics a forwarder, and ties it to the source that `settings` will make.
    /// One that has a forwarder keeps it, with whatever that has yet to commit.
    pub fn prepare(
        &self,
        contracts: &[Arc<Contract>],
        deployment: &str,
        settings: &mut KafkaSettings,
    ) -> anyhow::Result<()> {
        let mut next = HashMap::new();
        for (contract, targets) in contracts.iter().filter_map(|contract| Some((contract, targets(contract)?))) {
            let name = &contract.name;
            let forwarder = match self.by_contract.read().get(name) {
                Some(Enforcer { forwarder, .. }) => forwarder.aim(targets.clone()).map(|()| forwarder.clone()),
                None => Forwarder::start(
                    settings,
                    &format!("{deployment}.{name}"),
                    targets.clone(),
                    self.folder(name).as_deref(),
                )
                .map(Arc::new),
            };
            let forwarder = forwarder.with_context(|| format!("cannot forward the messages of {name}"))?;
            forwarder.attach(settings, contract.topic());
            next.insert(name.clone(), Enforcer { contract: contract.clone(), targets, forwarder });
        }
        let mut ended = self.forwarders();
        ended.retain(|(name, _)| !next.contains_key(name));
        if let Err(error) = commit_or_spool(&ended, LAST_PATIENCE) {
            tracing::error!("a contract no longer forwards, and its last messages were not forwarded: {error}");
        }
        let in_use: Vec<_> = next.keys().filter_map(|name| self.folder(name)).collect();
        *self.by_contract.write() = next;
        for folder in self.state.iter().flat_map(|state| folders_with_spool(state)) {
            if !in_use.contains(&folder) {
                let folder = folder.display();
                tracing::error!(
                    "{folder} holds messages that will be forwarded only when their contract forwards again"
                );
            }
        }
        Ok(())
    }

    /// Names the rules of a contract that cannot be evaluated. While there are any, no message is known to be valid,
    /// so those that break no rule go to the invalid topic too.
    pub fn set_unjudged(&self, contract: &str, rules: &[String]) {
        let mut unjudged = self.unjudged.write();
        if rules.is_empty() {
            unjudged.remove(contract);
        } else {
            unjudged.insert(contract.to_owned(), rules.to_vec());
        }
    }

    /// Takes each batch, in order, with the violations that came to light with it.
    pub fn take(&self, batch: &Batch, violations: &[Changes]) {
        let enforcers = self.by_contract.read();
        let Some(enforcer) = enforcers.get(batch.stream()) else {
            return write_violations(&enforcers, violations, None);
        };
        let (raw, messages, _) = batch.raw();
        let mut parcel = ForwardBatch::new(raw);
        if enforcer.targets[VALID].is_some() {
            let unjudged = self.unjudged.read().get(batch.stream()).cloned().unwrap_or_default();
            let mut broken = verdicts(batch, violations);
            let mut named = NamedSchemas::default();
            for message in messages {
                let stamp = match broken.remove(&message) {
                    Some(MessageVerdict { rules, origin }) => Some(Stamp::new(&enforcer.contract, rules, origin)),
                    None if unjudged.is_empty() || raw.is_tombstone(message) => None,
                    None => {
                        let (topic, partition, offset) = raw.coordinates(message);
                        let origin = (topic.to_owned(), partition.into(), offset);
                        Some(Stamp::unjudged(&enforcer.contract, unjudged.clone(), origin))
                    }
                };
                let target = if stamp.is_some() { INVALID } else { VALID };
                parcel.copy(message, target, usize::MAX, stamp.map(Stamp::into_headers).unwrap_or_default());
                if let Some(topic) = enforcer.targets[target].as_ref().filter(|_| self.subjects.is_some()) {
                    named.note(raw, message, &raw.topic, topic);
                }
            }
            if let Some(subjects) = &self.subjects {
                subjects.register(named);
            }
        }
        write_violations(&enforcers, violations, Some((batch, &mut parcel)));
        enforcer.forwarder.forward(parcel);
    }

    /// Takes violations that waited for the clock, and so belong to no batch.
    pub fn take_late(&self, violations: &[Changes]) {
        write_violations(&self.by_contract.read(), violations, None);
    }

    /// Makes all that has been taken outlast the process: it is committed, or else spooled in the state folder. A
    /// checkpoint of it may be written only then. With a state folder, this fails only if the disk does.
    pub fn flush(&self) -> anyhow::Result<()> {
        commit_or_spool(&self.forwarders(), PATIENCE)
    }

    fn forwarders(&self) -> Vec<(String, Arc<Forwarder>)> {
        self.by_contract.read().iter().map(|(name, enforcer)| (name.clone(), enforcer.forwarder.clone())).collect()
    }

    fn folder(&self, contract: &str) -> Option<PathBuf> {
        Some(enforcer_folder(self.state.as_ref()?, contract))
    }
}

/// Gives the forwarders `patience` together. One that fails does not keep the others from being spooled.
fn commit_or_spool(forwarders: &[(String, Arc<Forwarder>)], patience: Duration) -> anyhow::Result<()> {
    let began = Instant::now();
    let mut outcome = Ok(());
    for (_, forwarder) in forwarders {
        outcome = outcome.and(forwarder.commit_or_spool(patience.saturating_sub(began.elapsed())));
    }
    Ok(outcome?)
}

/// Those of the messages of a batch travel in its parcel, which makes them exactly once. Others get their own.
fn write_violations(
    enforcers: &HashMap<String, Enforcer>,
    violations: &[Changes],
    mut own: Option<(&Batch, &mut ForwardBatch)>,
) {
    for changes in violations.iter().filter(|_| !enforcers.is_empty()) {
        let contracts = verdicts::columns(changes, &["contract"]);
        let enforcer = rows::each(&contracts).next().and_then(|row| enforcers.get(row.text("contract")?));
        let Some(enforcer) = enforcer.filter(|enforcer| enforcer.targets[VIOLATIONS].is_some()) else { continue };
        let found = [changes.rows()];
        let mut late = None;
        let mut rows = rows::each(&found);
        let Ok(()) = json_rows::<Infallible>(found[0].schema_ref(), &found[0], |_, line| {
            let Some(row) = rows.next() else { return Ok(()) };
            let (topic, partition, offset) = verdicts::origin(row);
            let key = format!("{topic}/{partition}/{offset}/{}", row.text("rule").unwrap_or_default());
            match own.as_mut().and_then(|(batch, parcel)| Some((verdicts::message_of(batch, row)?, parcel))) {
                Some((message, parcel)) => parcel.write(Some(message), VIOLATIONS, key, line.into()),
                None => late.get_or_insert_with(|| ForwardBatch::new(&RawBatch::default())).write(
                    None,
                    VIOLATIONS,
                    key,
                    line.into(),
                ),
            }
            Ok(())
        });
        if let Some(parcel) = late {
            enforcer.forwarder.forward(parcel);
        }
    }
}
