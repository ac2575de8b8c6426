//! One learned contract: its text, and what that says.

use std::sync::Arc;

use anyhow::{Context, bail};
use serde::{Deserialize, Serialize};
use stipule_rules::{Contract, Level, LoadOptions, MemoryFiles, Pii, Target, TopicKind, paths_overlap};

/// A contract from fewer messages knows little.
const FEW_MESSAGES: u64 = 100;

/// The names of the fields are a stored format.
#[derive(Clone, Serialize, Deserialize)]
pub struct StoredContract {
    pub text: String,
    pub kind: String,
    /// How many messages the topic held, summed over each time that it was learned.
    pub messages: u64,
    /// How many offsets it had ever had, the last time.
    pub written: u64,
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

    /// The text is written anew, with only its first comment.
    fn edited(&self, contract: &Contract) -> anyhow::Result<Self> {
        if *contract == *self.contract {
            return Ok(self.clone());
        }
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

    /// The event time is shown as freshness, so it cannot be marked.
    pub fn can_mark(&self, path: &str) -> bool {
        self.contract.source.event_time.as_deref().is_none_or(|time| !paths_overlap(time, path))
    }

    /// With these fields marked as PII too.
    pub fn marked(&self, paths: impl IntoIterator<Item = String>) -> anyhow::Result<Self> {
        let paths = paths.into_iter().filter(|path| self.can_mark(path)).chain(self.pii_paths());
        self.edited(&Pii::at(paths).marked(&self.contract))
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
        if self.knows_little() {
            return Some(written + (3 * messages).clamp(1, FEW_MESSAGES));
        }
        (self.kind == TopicKind::Table).then_some(written + 1)
    }
}
