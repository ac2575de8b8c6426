//! One learned contract: its text, and what that says.

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::{Context, bail};
use chrono_tz::Tz;
use serde::{Deserialize, Serialize};
use stipule_rules::{
    Contract, FieldType, Level, LoadOptions, MemoryFiles, Pii, Target, TopicKind, WritingHours, paths_overlap,
};

use crate::inference::SchemaGap;

/// A contract from fewer messages knows little.
const FEW_MESSAGES: u64 = 100;

/// The names of the fields are a stored format.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct StoredContract {
    pub text: String,
    pub kind: String,
    /// How many messages the topic held, summed over each time that it was learned.
    pub messages: u64,
    /// How many offsets it had ever had, the last time.
    pub written: u64,
    /// It is learned again once this has been mended.
    #[serde(default)]
    pub incomplete: Option<SchemaGap>,
    /// Its `sla.timezone` is the config's, and follows that.
    #[serde(default)]
    pub has_configured_zone: bool,
    /// The paths that earlier contracts of the topic marked as PII, which this one may not declare.
    #[serde(default)]
    pub earlier_pii: BTreeSet<String>,
    /// Of a table, how many offsets it had ever had when it was last seen to grow, and its [`WritingHours`].
    #[serde(default)]
    pub grown_to: u64,
    #[serde(default)]
    pub grown_at: Vec<i64>,
}

#[derive(Clone)]
pub struct LearnedContract {
    pub stored: StoredContract,
    pub kind: TopicKind,
    pub contract: Arc<Contract>,
}

impl LearnedContract {
    pub fn load(topic: &str, stored: StoredContract) -> anyhow::Result<Self> {
        let path = format!("(learned)/{topic}.yaml");
        let files = MemoryFiles::from_iter([(&path, stored.text.as_str())]);
        let options = LoadOptions { files: Some(Arc::new(files)), ..LoadOptions::default() };
        let mut loaded = stipule_rules::load(&[path.into()], &options);
        if let Some(error) = loaded.mistakes.iter().find(|mistake| mistake.level == Level::Error) {
            bail!("its contract has a mistake: {}", error.message);
        }
        let contract = loaded.contracts.pop().filter(|contract| contract.topic() == topic);
        let mut contract = contract.context("its contract is of another topic")?;
        contract.is_learned = true;
        let kind = stored.kind.parse().with_context(|| format!("its kind `{}` is not known", stored.kind))?;
        Ok(Self { stored, kind, contract: Arc::new(contract) })
    }

    fn edited(&self, contract: &Contract) -> anyhow::Result<Self> {
        if *contract == *self.contract {
            return Ok(self.clone());
        }
        self.rewritten(contract)
    }

    /// The text is written anew, with only its first comment.
    fn rewritten(&self, contract: &Contract) -> anyhow::Result<Self> {
        let target = Target::named("stipule").context("the native format cannot be written")?;
        let heading: String = self.stored.text.split_inclusive('\n').take_while(|line| line.starts_with('#')).collect();
        let text = heading + &stipule_rules::write(contract, target).text;
        Self::load(self.contract.topic(), StoredContract { text, ..self.stored.clone() })
    }

    pub fn renamed(&self, name: &str) -> anyhow::Result<Self> {
        let mut contract = Contract::clone(&self.contract);
        if contract.name != name {
            contract.source.topic = Some(contract.topic().to_owned());
            name.clone_into(&mut contract.name);
        }
        self.edited(&contract)
    }

    /// The event time is shown as freshness, so a mere likeness does not mark it.
    pub fn can_mark(&self, path: &str) -> bool {
        self.contract.source.event_time.as_deref().is_none_or(|time| !paths_overlap(time, path))
    }

    /// With these fields marked as PII too. One of them that was the event time no longer is.
    pub fn marked(&self, paths: impl IntoIterator<Item = String>) -> anyhow::Result<Self> {
        // The values of what was a map may now be the fields of an object.
        let widened = |path: String| {
            let is_object = |outer: &&str| {
                self.contract.field(outer).is_some_and(|field| matches!(field.kind, FieldType::Object { .. }))
            };
            let outer = path.match_indices("[]").map(|(end, _)| &path[..end]).find(is_object);
            outer.unwrap_or(&path).to_owned()
        };
        let pii = Pii::at(paths.into_iter().map(widened).chain(self.pii_paths()));
        let mut contract = pii.marked(&self.contract);
        contract.source.event_time.take_if(|time| pii.touches(time));
        self.edited(&contract)
    }

    /// With the config's zone, unless its messages have shown one.
    pub fn in_zone(&self, zone: Option<Tz>) -> anyhow::Result<Self> {
        let mut contract = Contract::clone(&self.contract);
        if self.kind == TopicKind::Table || contract.sla.timezone.is_some() && !self.stored.has_configured_zone {
            return Ok(self.clone());
        }
        contract.sla.timezone = zone;
        let mut zoned = self.edited(&contract)?;
        zoned.stored.has_configured_zone = zone.is_some();
        Ok(zoned)
    }

    /// What takes its place, now that `fresh` has been inferred from its topic.
    pub fn succeeded_by(&self, fresh: &Self) -> anyhow::Result<Self> {
        if self.knows_little() || self.stored.incomplete.is_some() {
            let mut next = fresh.renamed(&self.contract.name)?;
            next.stored.messages = fresh.stored.messages.saturating_add(self.stored.messages);
            next.stored.grown_at.clone_from(&self.stored.grown_at);
            next.stored.earlier_pii = self.pii_paths().chain(self.stored.earlier_pii.clone()).collect();
            return next.marked(next.stored.earlier_pii.clone());
        }
        // What has changed in the rows of a table is drift, and must not become its contract.
        let mut next = self.clone();
        next.stored.written = fresh.stored.written;
        next.stored.grown_at.clear();
        if !matches!(fresh.kind, TopicKind::Events | TopicKind::Changes) {
            return Ok(next);
        }
        next.kind = fresh.kind;
        next.stored.kind.clone_from(&fresh.stored.kind);
        next.stored.has_configured_zone = fresh.stored.has_configured_zone;
        // The heading names the kind.
        next.stored.text.clone_from(&fresh.stored.text);
        let mut contract = Contract::clone(&self.contract);
        contract.sla = fresh.contract.sla.clone();
        next.rewritten(&contract)?.marked(fresh.pii_paths())
    }

    /// Notes that a table has had this many offsets by now. Gives `None` if that is nothing new.
    pub fn grown(&self, written: u64, now: i64) -> Option<Self> {
        if self.kind != TopicKind::Table || written <= self.stored.written.max(self.stored.grown_to) {
            return None;
        }
        let mut hours = WritingHours(self.stored.grown_at.clone());
        hours.note(now);
        let mut grown = self.clone();
        grown.stored.grown_to = written;
        grown.stored.grown_at = hours.0;
        Some(grown)
    }

    /// A few corrections do not make a stream of a table.
    pub fn stays_table(&self) -> bool {
        self.kind == TopicKind::Table && !WritingHours(self.stored.grown_at.clone()).show_stream()
    }

    pub fn pii_paths(&self) -> impl Iterator<Item = String> {
        self.contract.all_fields().into_iter().filter(|(_, field)| field.pii).map(|(path, _)| path)
    }

    pub fn knows_little(&self) -> bool {
        self.stored.messages < FEW_MESSAGES
    }

    /// How many offsets its topic must have had before it is learned again. A table may turn out to be a stream.
    pub fn outgrown_at(&self) -> Option<u64> {
        let StoredContract { messages, written, .. } = self.stored;
        if self.kind == TopicKind::Table && !self.stays_table() {
            return Some(written + 1);
        }
        self.knows_little().then(|| written + (3 * messages).clamp(1, FEW_MESSAGES))
    }
}
