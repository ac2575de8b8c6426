//! Sends each message of an enforced contract to its valid or its invalid topic, and violations to theirs.

mod stamp;
mod verdicts;

use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Context;
use parking_lot::RwLock;
pub use stamp::Stamp;
use stipule_engine::{Batch, Changes, Forwarder, KafkaSettings, Parcel, RawBatch};
use stipule_rules::{Contract, Mode};
pub use verdicts::{Verdict, verdicts};

use crate::answer::json_rows;
use crate::monitor::rows;

/// The places of the topics among a forwarder's targets.
pub const VALID: usize = 0;
pub const INVALID: usize = 1;
const VIOLATIONS: usize = 2;

/// How long a checkpoint waits for what it counts to be committed.
const FLUSH_TIMEOUT: Duration = Duration::from_secs(10);

/// By the name of their contract. Each has a transaction of its own, so one that is stuck holds up no other.
pub struct Enforcers(RwLock<HashMap<String, Enforcer>>);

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
    pub fn new(_state: Option<&std::path::Path>) -> Self {
        Self(RwLock::default())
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
            let forwarder = match self.0.read().get(name) {
                Some(Enforcer { forwarder, .. }) => forwarder.aim(targets.clone()).map(|()| forwarder.clone()),
                None => Forwarder::start(settings, &format!("{deployment}.{name}"), targets.clone()).map(Arc::new),
            };
            let forwarder = forwarder.with_context(|| format!("cannot forward the messages of {name}"))?;
            forwarder.attach(settings, contract.topic());
            next.insert(name.clone(), Enforcer { contract: contract.clone(), targets, forwarder });
        }
        let ended: Vec<_> = self
            .0
            .read()
            .iter()
            .filter(|(name, _)| !next.contains_key(*name))
            .map(|(_, it)| it.forwarder.clone())
            .collect();
        for error in ended.iter().filter_map(|forwarder| forwarder.flush(FLUSH_TIMEOUT).err()) {
            tracing::error!("a contract no longer forwards, and its last messages were not forwarded: {error}");
        }
        *self.0.write() = next;
        Ok(())
    }

    /// Takes each batch, in order, with the violations that came to light with it.
    pub fn take(&self, batch: &Batch, violations: &[Changes]) {
        let enforcers = self.0.read();
        let Some(enforcer) = enforcers.get(batch.stream()) else {
            return write_violations(&enforcers, violations, None);
        };
        let (raw, messages, _) = batch.raw();
        let mut parcel = Parcel::new(raw);
        if enforcer.targets[VALID].is_some() {
            let mut broken = verdicts(batch, violations);
            for message in messages {
                match broken.remove(&message) {
                    None => parcel.copy(message, VALID, usize::MAX, Vec::new()),
                    Some(Verdict { rules, origin }) => {
                        let stamp = Stamp::new(&enforcer.contract, rules, origin);
                        parcel.copy(message, INVALID, usize::MAX, stamp.into_headers());
                    }
                }
            }
        }
        write_violations(&enforcers, violations, Some((batch, &mut parcel)));
        enforcer.forwarder.forward(parcel);
    }

    /// Takes violations that waited for the clock, and so belong to no batch.
    pub fn take_late(&self, violations: &[Changes]) {
        write_violations(&self.0.read(), violations, None);
    }

    /// Waits until all that has been taken is committed. A checkpoint of it may be written only then.
    pub fn flush(&self) -> anyhow::Result<()> {
        let forwarders: Vec<_> = self.0.read().values().map(|enforcer| enforcer.forwarder.clone()).collect();
        let began = Instant::now();
        Ok(forwarders.iter().try_for_each(|it| it.flush(FLUSH_TIMEOUT.saturating_sub(began.elapsed())))?)
    }
}

/// Those of the messages of a batch travel in its parcel, which makes them exactly once. Others get their own.
fn write_violations(
    enforcers: &HashMap<String, Enforcer>,
    violations: &[Changes],
    mut own: Option<(&Batch, &mut Parcel)>,
) {
    for changes in violations.iter().filter(|_| !enforcers.is_empty()) {
        let contracts = verdicts::columns(changes, &["contract"]);
        let enforcer = rows::each(&contracts).next().and_then(|row| enforcers.get(row.text("contract")?));
        let Some(enforcer) = enforcer.filter(|enforcer| enforcer.targets[VIOLATIONS].is_some()) else { continue };
        let (found, mut late) = ([changes.rows()], None);
        let mut rows = rows::each(&found);
        let Ok(()) = json_rows::<Infallible>(found[0].schema_ref(), &found[0], |_, line| {
            let Some(row) = rows.next() else { return Ok(()) };
            let (topic, partition, offset) = verdicts::origin(row);
            let key = format!("{topic}/{partition}/{offset}/{}", row.text("rule").unwrap_or_default());
            match own.as_mut().and_then(|(batch, parcel)| Some((verdicts::message_of(batch, row)?, parcel))) {
                Some((message, parcel)) => parcel.write(Some(message), VIOLATIONS, key, line.into()),
                None => late.get_or_insert_with(|| Parcel::new(&RawBatch::default())).write(
                    None,
                    VIOLATIONS,
                    key,
                    line.into(),
                ),
            }
            Ok(())
        });
        late.into_iter().for_each(|parcel| enforcer.forwarder.forward(parcel));
    }
}
