//! The schemas that messages name, and the registry that holds them.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fmt;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::scalar::uuid_text;
use super::{avro, protobuf};
use crate::WireFormat;

/// How long an id stays unknown before the registry is asked again.
const UNKNOWN_FOR: Duration = Duration::from_mins(1);
/// How long a registry that has failed is left alone.
const RETRY_AFTER: Duration = Duration::from_secs(1);
/// Look-ups of ids that turn out to be unknown: so many at once, and then one in each period.
const MISSES: (u32, Duration) = (100, Duration::from_millis(200));
const MAX_IDS: usize = 10_000;

/// What a message names its schema by.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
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
#[non_exhaustive]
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

/// A schema registry. [`Schemas`] asks it once for each id, and one id at a time.
pub trait Registry: Send + Sync {
    fn framing(&self) -> Framing;

    /// Blocks for at most a few seconds. `None` if the registry says that it has no such schema. An error means that
    /// it gave no verdict, and says why as an operator needs to hear it.
    fn schema(&self, id: SchemaId) -> Result<Option<RegisteredSchema>, String>;
}

#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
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
pub(super) enum Writer {
    Json,
    Avro(avro::Schema),
    Protobuf(protobuf::Schema),
}

/// A schema, or why a message that names it cannot be decoded.
pub(super) type Answer = Result<Arc<Writer>, Arc<str>>;

/// The schemas of one registry, shared by all streams that use it.
pub struct Schemas {
    registry: Box<dyn Registry>,
    /// Each with the time at which it lapses, if it does.
    answers: Mutex<HashMap<SchemaId, (Answer, Option<Instant>)>>,
    /// Held while the registry is asked, so that schemas already known never wait for it.
    pace: Mutex<Pace>,
}

struct Pace {
    /// The last failure, and when it came.
    outage: Option<(String, Instant)>,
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
        let pace = Pace { outage: None, recovered: [Instant::now(); 2], put_off: HashSet::new() };
        Self { registry: Box::new(registry), answers: Mutex::default(), pace: pace.into() }
    }

    pub(super) fn framing(&self) -> Framing {
        self.registry.framing()
    }

    fn known(&self, id: SchemaId) -> Option<Answer> {
        let (answer, lapses) = self.answers.lock().get(&id)?.clone();
        lapses.is_none_or(|at| Instant::now() < at).then_some(answer)
    }

    /// `Ok(None)` if the id was not looked up, because so many were unknown of late. An id that comes again is
    /// likelier to be real, and draws on an allowance of its own. It fails while the registry does.
    pub(super) fn get(&self, id: SchemaId) -> Result<Option<Answer>, String> {
        if let Some(answer) = self.known(id) {
            return Ok(Some(answer));
        }
        let mut pace = self.pace.lock();
        match (self.known(id), &pace.outage) {
            (Some(answer), _) => return Ok(Some(answer)),
            (_, Some((cause, since))) if since.elapsed() < RETRY_AFTER => return Err(cause.clone()),
            _ => {}
        }
        let (now, allowance) = (Instant::now(), usize::from(pace.put_off.contains(&id)));
        if pace.recovered[allowance] >= now + MISSES.1 * MISSES.0 {
            if pace.put_off.len() >= MAX_IDS {
                pace.put_off.clear();
            }
            pace.put_off.insert(id);
            return Ok(None);
        }
        let found =
            self.registry.schema(id).inspect_err(|cause| pace.outage = Some((cause.clone(), Instant::now())))?;
        let entry = if let Some(schema) = found {
            (parse(&schema).map_err(|cause| format!("the message's schema {id} cannot be read: {cause}").into()), None)
        } else {
            pace.recovered[allowance] = pace.recovered[allowance].max(now) + MISSES.1;
            (
                Err(format!("the message names schema {id}, which the registry does not know").into()),
                Some(now + UNKNOWN_FOR),
            )
        };
        let mut answers = self.answers.lock();
        if answers.len() >= MAX_IDS {
            answers.clear();
        }
        answers.insert(id, entry.clone());
        Ok(Some(entry.0))
    }
}

fn parse(schema: &RegisteredSchema) -> Result<Arc<Writer>, String> {
    Ok(Arc::new(match schema.format {
        WireFormat::Json => Writer::Json,
        WireFormat::Avro => Writer::Avro(avro::Schema::parse(&schema.text, &schema.references)?),
        WireFormat::Protobuf => Writer::Protobuf(protobuf::Schema::parse(&schema.text, &schema.references)?),
    }))
}
