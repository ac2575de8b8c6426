//! The schemas that messages name, and the registry that holds them.

use std::collections::{BTreeMap, HashSet};
use std::fmt;
use std::sync::Arc;
use std::time::{Duration, Instant};

use dashmap::DashMap;
use parking_lot::Mutex;

use super::{avro, protobuf};
use crate::limits::STACK_BYTES;
use crate::value::scalar::uuid_text;

/// How long an id stays unknown or unreadable before the registry is asked again.
const UNKNOWN_FOR: Duration = Duration::from_mins(1);
/// How long a registry that has failed is left alone.
const RETRY_AFTER: Duration = Duration::from_secs(1);
/// Look-ups of ids that turn out to be unknown: so many at once, and then one in each period.
const MISSES_AT_ONCE: u32 = 100;
const MISS_PERIOD: Duration = Duration::from_millis(200);
const MAX_IDS: usize = 10_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WireFormat {
    Json,
    Avro,
    Protobuf,
}

/// What a message names its schema by.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum SchemaId {
    /// Confluent's id, or Apicurio's content id.
    Number(u64),
    /// Apicurio's global id.
    Global(u64),
    /// Confluent's GUID, or the id of a version in AWS Glue.
    Uuid([u8; 16]),
}

impl fmt::Display for SchemaId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Number(number) => write!(f, "{number}"),
            Self::Global(number) => write!(f, "global:{number}"),
            Self::Uuid(bytes) => f.write_str(&uuid_text(bytes)),
        }
    }
}

/// What follows a message's leading zero. The layouts look alike, so they are stated and never guessed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Framing {
    /// A 4-byte id, and for Protobuf the indexes of the message.
    #[default]
    Confluent,
    /// A 4-byte content id, and for Protobuf the name of the message.
    Apicurio3,
    /// An 8-byte global id, and for Protobuf the name of the message.
    Apicurio2,
    /// Byte 3 in place of the zero, a byte for the compression, a UUID, and for Protobuf the rank of the message.
    Glue,
}

/// The registry gave no verdict. The text says why, as an operator needs to hear it.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct RegistryError(pub String);

/// Why a registry gives no schema, although it may have one.
#[derive(Clone, Debug, thiserror::Error)]
pub enum FetchError {
    /// Messages wait until the registry answers.
    #[error(transparent)]
    Unavailable(#[from] RegistryError),
    /// It has answered, but stipule cannot use the answer. Messages pass without being judged.
    #[error("{0}")]
    Unreadable(String),
}

/// The half of a Kafka message that names a schema.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum MessagePart {
    Key,
    Value,
}

impl MessagePart {
    pub fn name(self) -> &'static str {
        match self {
            Self::Key => "key",
            Self::Value => "value",
        }
    }

    /// Its subject in a topic, as serializers name it by default.
    pub fn subject(self, topic: &str) -> String {
        format!("{topic}-{}", self.name())
    }
}

#[derive(Debug, thiserror::Error)]
pub enum SchemaError {
    #[error(transparent)]
    Avro(#[from] avro::SchemaError),
    #[error(transparent)]
    Protobuf(#[from] protobuf::SchemaError),
}

/// A schema registry. [`Schemas`] asks it once for each id and subject, and one at a time.
pub trait Registry: Send + Sync {
    fn framing(&self) -> Framing;

    /// Blocks for at most a few seconds. `None` if the registry says that it has no such schema.
    ///
    /// `subject` is where the schema is likely to be. It tells apart equal ids in different contexts of the registry.
    fn schema(&self, id: SchemaId, subject: Option<&str>) -> Result<Option<RegisteredSchema>, FetchError>;
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RegisteredSchema {
    pub format: WireFormat,
    pub text: String,
    /// The text of every schema that it refers to, directly or not, by the name in the reference.
    pub references: BTreeMap<String, String>,
}

impl RegisteredSchema {
    pub fn new(format: WireFormat, text: String) -> Self {
        Self { format, text, references: BTreeMap::new() }
    }
}

/// A schema, ready to read messages with.
#[derive(Debug)]
pub(crate) enum Writer {
    Json,
    Avro(avro::Schema),
    Protobuf(protobuf::Schema),
}

/// Why a message that names a schema cannot be decoded.
#[derive(Clone, Debug, thiserror::Error)]
pub(crate) enum LookupError {
    /// This one is no fault of the producer.
    #[error("stipule cannot read schema {0}: {1}")]
    Unreadable(SchemaId, Arc<str>),
    #[error("the message names schema {0}, which the registry does not know")]
    Unknown(SchemaId),
    #[error(
        "the message names schema {0}, which was not looked up amid a flood of ids that the registry does not know"
    )]
    PutOff(SchemaId),
    #[error("the message names schema {0}, but no schema registry is configured")]
    NoRegistry(SchemaId),
}

pub(crate) type SchemaLookup = Result<Arc<Writer>, LookupError>;

/// An id, and the subject that it is looked up under.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct SchemaKey {
    pub id: SchemaId,
    pub subject: Option<String>,
}

/// The schemas of one registry, cached for all streams that use it.
pub struct Schemas {
    registry: Box<dyn Registry>,
    /// Each with the time at which it lapses, if it does.
    answers: DashMap<SchemaKey, (SchemaLookup, Option<Instant>)>,
    /// Held while the registry is asked, so that schemas already known never wait for it.
    pace: Mutex<Pace>,
    outage: Mutex<Option<Outage>>,
}

struct Outage {
    cause: RegistryError,
    /// When the registry last failed. `None` while it is being asked again.
    failed_at: Option<Instant>,
}

struct Pace {
    /// When the allowance of misses will be whole again: that of new ids, and that of ids which were put off.
    recovered: [Instant; 2],
    put_off: HashSet<SchemaId>,
}

impl fmt::Debug for Schemas {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Schemas({:?})", self.framing())
    }
}

impl Schemas {
    pub fn new(registry: impl Registry + 'static) -> Self {
        let pace = Pace { recovered: [Instant::now(); 2], put_off: HashSet::new() };
        let registry = Box::new(registry);
        Self { registry, answers: DashMap::new(), pace: pace.into(), outage: Mutex::default() }
    }

    pub fn framing(&self) -> Framing {
        self.registry.framing()
    }

    /// The text of a schema, which is not cached. `subject` is where it is likely to be.
    pub fn fetch(&self, id: SchemaId, subject: &str) -> Result<Option<RegisteredSchema>, FetchError> {
        self.registry.schema(id, Some(subject))
    }

    /// `Ok(None)` if the id was not looked up, because so many were unknown of late. It fails while the registry does.
    pub(crate) fn get(self: &Arc<Self>, key: SchemaKey) -> Result<Option<SchemaLookup>, RegistryError> {
        if let Some(answer) = self.known(&key) {
            return Ok(Some(answer));
        }
        if let Some(outage) = &mut *self.outage.lock() {
            // A registry that hangs must not hold up a reader, which has other topics to read.
            if outage.failed_at.take_if(|at| at.elapsed() >= RETRY_AFTER).is_some() {
                let cache = self.clone();
                // The next reader finds the answer, or the outage, in the cache.
                let retry = move || _ = cache.ask(key, &mut cache.pace.lock());
                if std::thread::Builder::new().name("registry".into()).stack_size(STACK_BYTES).spawn(retry).is_err() {
                    outage.failed_at = Some(Instant::now());
                }
            }
            return Err(outage.cause.clone());
        }
        let mut pace = self.pace.lock();
        let cause = self.outage.lock().as_ref().map(|outage| outage.cause.clone());
        match (self.known(&key), cause) {
            (Some(answer), _) => Ok(Some(answer)),
            (_, Some(cause)) => Err(cause),
            _ => self.ask(key, &mut pace),
        }
    }

    fn known(&self, key: &SchemaKey) -> Option<SchemaLookup> {
        let (answer, lapses) = self.answers.get(key)?.clone();
        lapses.is_none_or(|at| Instant::now() < at).then_some(answer)
    }

    /// Notes whether the registry is down.
    fn ask(&self, key: SchemaKey, pace: &mut Pace) -> Result<Option<SchemaLookup>, RegistryError> {
        let outcome = self.look_up(key, pace);
        let outage = |cause: &RegistryError| Outage { cause: cause.clone(), failed_at: Some(Instant::now()) };
        *self.outage.lock() = outcome.as_ref().err().map(outage);
        outcome
    }

    /// An id that comes again after it was put off is likelier to be real, and draws on an allowance of its own.
    fn look_up(&self, key: SchemaKey, pace: &mut Pace) -> Result<Option<SchemaLookup>, RegistryError> {
        let id = key.id;
        let now = Instant::now();
        let allowance = usize::from(pace.put_off.contains(&id));
        if pace.recovered[allowance] >= now + MISS_PERIOD * MISSES_AT_ONCE {
            if pace.put_off.len() >= MAX_IDS {
                pace.put_off.clear();
            }
            pace.put_off.insert(id);
            return Ok(None);
        }
        let found = self.registry.schema(id, key.subject.as_deref());
        if !matches!(found, Ok(Some(_)) | Err(FetchError::Unavailable(_))) {
            pace.recovered[allowance] = pace.recovered[allowance].max(now) + MISS_PERIOD;
        }
        let answer = match found {
            Ok(Some(schema)) => parse(&schema).map_err(|cause| LookupError::Unreadable(id, cause.to_string().into())),
            Ok(None) => Err(LookupError::Unknown(id)),
            Err(FetchError::Unreadable(cause)) => Err(LookupError::Unreadable(id, cause.into())),
            Err(FetchError::Unavailable(cause)) => return Err(cause),
        };
        let lapses = answer.is_err().then_some(now + UNKNOWN_FOR);
        if self.answers.len() >= MAX_IDS {
            self.answers.clear();
        }
        self.answers.insert(key, (answer.clone(), lapses));
        Ok(Some(answer))
    }
}

fn parse(schema: &RegisteredSchema) -> Result<Arc<Writer>, SchemaError> {
    Ok(Arc::new(match schema.format {
        WireFormat::Json => Writer::Json,
        WireFormat::Avro => Writer::Avro(avro::Schema::parse(&schema.text, &schema.references)?),
        WireFormat::Protobuf => Writer::Protobuf(protobuf::Schema::parse(&schema.text, &schema.references)?),
    }))
}
