//! One transactional producer, from its start to its first failure.

use std::collections::BTreeSet;
use std::ffi::{CString, c_void};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};
use std::{ptr, thread};

use rdkafka::ClientConfig;
use rdkafka::bindings::{self as sys, rd_kafka_vtype_t as Argument};
use rdkafka::error::RDKafkaErrorCode as Code;
use rdkafka::producer::Producer as _;
use rdkafka::types::RDKafkaRespErr;

use super::journal::{Journal, Transaction};
use super::packing::{Packing, Refused};
use super::parcel::{Outgoing, Parcel};
use super::steps::{self, Producer, StepError};
use super::witness::Witness;
use super::{Positions, Valve};
use crate::SourceError;
use crate::kafka::admin::{Admin, Layouts, TIMEOUT};
use crate::kafka::{KafkaSettings, client};

const PRODUCER_DEFAULTS: &[(&str, &str)] = &[
    // After a crash, this is how long readers of the targets wait unless the process comes back sooner.
    ("transaction.timeout.ms", "30000"),
    ("compression.codec", "lz4"),
    // The target's limit is the one that counts, and the forwarder's queue is bounded already.
    ("message.max.bytes", "1000000000"),
    ("queue.buffering.max.messages", "0"),
];
/// How long one step of a transaction is tried.
const STEP_TIMEOUT: Duration = Duration::from_secs(15);

/// What all sessions of a forwarder have in common.
pub(super) struct Plan {
    pub transactional_id: String,
    group: CString,
    /// Only how to reach the cluster.
    settings: KafkaSettings,
    producer: ClientConfig,
}

pub(super) struct Session {
    producer: Arc<Producer>,
    group: CString,
    valve: Valve,
    targets: Vec<Option<Target>>,
    /// What has been forwarded before, for partitions in which the source has not yet come past it.
    floors: Positions,
    /// Topics, with their ids, that were deleted while parcels of theirs waited. The broker takes no offsets for them.
    deleted: Vec<(Arc<str>, Option<Arc<str>>)>,
}

struct Target {
    name: CString,
    id: Option<String>,
    partitions: i32,
}

/// Why a session has ended.
pub(super) struct Failure {
    pub cause: String,
    /// A record of a batch that the broker refused for its size or its content.
    pub refused: Option<Refused>,
}

impl From<String> for Failure {
    fn from(cause: String) -> Self {
        Self { cause, refused: None }
    }
}

/// A record to be sent: its parcel, and its place there.
type Entry<'a> = (&'a Arc<Parcel>, usize);

impl Plan {
    pub fn new(settings: &KafkaSettings, name: &str) -> Result<Self, SourceError> {
        let named =
            |property| format!("{}.{name}", settings.properties.get(property).map_or("stipule", String::as_str));
        let mut producer = client::configure(settings, PRODUCER_DEFAULTS)?;
        let transactional_id = named("transactional.id");
        producer.set("transactional.id", &transactional_id);
        // The journal needs the offset that a record was given.
        producer.set("delivery.report.only.error", "false");
        // Some properties are only found to clash when a client is made from them.
        drop(client::create::<Producer>(settings, &producer)?);
        let group =
            CString::new(named("group.id")).map_err(|_| SourceError(format!("{name:?} cannot name a group")))?;
        let settings = KafkaSettings {
            properties: settings.properties.clone(),
            token: settings.token.clone(),
            ..KafkaSettings::default()
        };
        Ok(Self { transactional_id, group, settings, producer })
    }
}

impl Session {
    /// Ends what an earlier session left open, and brings the journal up to date.
    pub fn open(
        plan: &Plan,
        targets: &[Option<String>],
        packing: &Packing,
        valve: &Valve,
        journal: &mut Journal,
    ) -> Result<Self, String> {
        let watched = valve.clone();
        let admin = Admin::connect(&plan.settings, plan.group.to_str().ok(), move || !watched.is_closed())
            .map_err(|error| error.0)?;
        let targets = find_targets(&admin, targets)?;
        let mut deleted = valve.queued_topics();
        let layouts = describe(&admin, deleted.iter().map(|(name, _)| &**name))?;
        deleted.retain(|(name, id)| match layouts.get(&**name) {
            Some(Ok(layout)) => layout.id.as_deref() != id.as_deref(),
            other => other == Some(&Err(Code::UnknownTopicOrPartition)),
        });
        let mut config = plan.producer.clone();
        let has_codec = plan.settings.properties.keys().any(|name| name.contains("compression."));
        packing.configure(&mut config, !has_codec);
        let mut session = Self {
            producer: Arc::new(client::create(&plan.settings, &config).map_err(|error| error.0)?),
            group: plan.group.clone(),
            valve: valve.clone(),
            targets,
            floors: Positions::default(),
            deleted,
        };
        // After this no earlier producer can commit, so the group's offsets are final.
        session.persist(|producer| steps::init(producer))?;
        let group = session.read_group(&admin)?;
        let was_committed = match journal.in_doubt().map(|it| (it.outcome_by(&group), &it.witness)) {
            Some((Some(outcome), _)) => outcome,
            Some((None, Some(witness))) => witness.was_committed(&plan.settings, valve)?,
            Some((None, None)) | None => false,
        };
        journal.reconcile(was_committed, group);
        session.floors = journal.positions().clone();
        Ok(session)
    }

    fn read_group(&self, admin: &Admin) -> Result<Positions, String> {
        let began = Instant::now();
        let mut committed = admin.committed(&self.group);
        // The markers of the last transaction, or the group's coordinator, may be a moment late.
        while committed.is_err() && began.elapsed() < TIMEOUT && !self.valve.is_closed() {
            self.valve.pause(Duration::from_millis(200));
            committed = admin.committed(&self.group);
        }
        committed.map_err(|cause| format!("group {:?} cannot be read: {cause}", self.group))
    }

    /// Writes the parcels and the offsets after them in one transaction, or fails for good.
    pub fn commit(
        &mut self,
        parcels: &[Arc<Parcel>],
        starts: &Positions,
        journal: &mut Journal,
    ) -> Result<(), Failure> {
        let mut positions = starts.clone();
        let committed = journal.positions();
        positions.retain(|partition, start| committed.get(partition).is_none_or(|it| it.topic_id != start.topic_id));
        let mut entries = Vec::new();
        for parcel in parcels {
            let is_new = self.advance(parcel, &mut positions);
            for (place, record) in parcel.records.iter().enumerate() {
                if record.message.is_none_or(|message| is_new[message]) && self.target_of((parcel, place)).is_some() {
                    entries.push((parcel, place));
                }
            }
        }
        positions.retain(|(topic, _), it| !self.deleted.contains(&(topic.clone(), it.topic_id.clone())));
        let done = parcels.last().map_or(0, |parcel| parcel.number + 1);
        if entries.is_empty() && positions.is_empty() {
            journal.pass(done);
            return Ok(());
        }
        let witness = self.write(&entries, &positions)?;
        journal.prepare(Transaction { positions, done, witness });
        self.persist(|producer| steps::commit(producer))?;
        journal.confirm();
        Ok(())
    }

    /// Learns whether a record is taken, in a transaction that the next session aborts.
    pub fn try_alone(&self, (parcel, place): &Refused) -> Result<(), Failure> {
        self.write(&[(parcel, *place)], &Positions::default())?;
        Ok(())
    }

    /// Moves `positions` past the parcel's messages, and says of each whether it is still to be forwarded.
    fn advance(&mut self, parcel: &Parcel, positions: &mut Positions) -> Vec<bool> {
        let mut is_new = vec![false; parcel.batch.len()];
        for (partition, mut messages) in parcel.runs() {
            let end = messages.end;
            let floor = self.floors.get(&partition);
            let first_new =
                messages.find(|&message| floor.is_none_or(|it| !it.covers(&parcel.position_after(message))));
            let Some(first_new) = first_new else { continue };
            is_new[first_new..end].fill(true);
            let position = parcel.position_after(end - 1);
            if parcel.is_restored {
                self.floors.insert(partition.clone(), position.clone());
            } else {
                // From here on every message is new, whatever becomes of the log.
                self.floors.remove(&partition);
            }
            positions.insert(partition, position);
        }
        is_new
    }

    fn target_of(&self, (parcel, place): Entry) -> Option<&Target> {
        self.targets.get(parcel.records[place].target)?.as_ref()
    }

    /// Begins a transaction, and waits until the brokers have all of it. Gives where its last record went.
    fn write(&self, entries: &[Entry], positions: &Positions) -> Result<Option<Witness>, Failure> {
        let deliveries = &self.producer.context().deliveries;
        deliveries.watched.store(entries.len().saturating_sub(1), Ordering::Relaxed);
        *deliveries.written_at.lock() = None;
        self.persist(|producer| steps::begin(producer))?;
        let send_offsets = |producer: &_| steps::send_offsets(producer, &self.group, positions, &self.valve);
        let sent = self.send_all(entries).and_then(|()| self.persist(send_offsets));
        let delivered = if sent.is_ok() {
            self.persist(|producer| steps::flush(producer))
        } else {
            // A delivery report may be about to tell why sending has failed.
            steps::flush(&self.producer).map_err(|error| error.cause)
        };
        let refusal = deliveries.refusal.lock().take();
        if let Some((number, code)) = refusal
            && let Some(&entry) = entries.get(number)
        {
            return Err(self.explain_refusal(entry, code));
        }
        sent?;
        delivered?;
        let target = entries.last().and_then(|&entry| self.target_of(entry));
        let written_at = *deliveries.written_at.lock();
        Ok(target.zip(written_at).map(|(target, (partition, offset))| Witness {
            topic: target.name.to_string_lossy().into(),
            topic_id: target.id.clone(),
            partition,
            offset,
        }))
    }

    fn send_all(&self, entries: &[Entry]) -> Result<(), String> {
        for (number, &(parcel, place)) in entries.iter().enumerate() {
            if let Some(target) = self.target_of((parcel, place))
                && let Some(outgoing) = parcel.outgoing(&parcel.records[place])
            {
                self.send(target, &outgoing, number)?;
            }
        }
        Ok(())
    }

    /// The `rdkafka` crate would take only header names that are UTF-8.
    fn send(&self, target: &Target, record: &Outgoing, number: usize) -> Result<(), String> {
        let Target { name: topic, partitions, .. } = target;
        let raw = |bytes: Option<&[u8]>| bytes.map_or((ptr::null::<c_void>(), 0), |it| (it.as_ptr().cast(), it.len()));
        let ((key, key_length), (payload, payload_length)) = (raw(record.key), raw(record.payload));
        // SAFETY: each tag is followed by the types that it calls for, and all bytes are copied. The headers become
        // librdkafka's if the call succeeds.
        unsafe {
            let headers = if record.headers.is_empty() { ptr::null_mut() } else { sys::rd_kafka_headers_new(8) };
            for (name, value) in &record.headers {
                let (value, length) = raw(*value);
                sys::rd_kafka_header_add(headers, name.as_ptr().cast(), name.len() as isize, value, length as isize);
            }
            #[rustfmt::skip]
            let code = sys::rd_kafka_producev(
                self.producer.client().native_ptr(),
                Argument::RD_KAFKA_VTYPE_TOPIC, topic.as_ptr(),
                Argument::RD_KAFKA_VTYPE_PARTITION, record.partition % partitions,
                Argument::RD_KAFKA_VTYPE_MSGFLAGS, sys::RD_KAFKA_MSG_F_COPY,
                Argument::RD_KAFKA_VTYPE_KEY, key, key_length,
                Argument::RD_KAFKA_VTYPE_VALUE, payload, payload_length,
                Argument::RD_KAFKA_VTYPE_TIMESTAMP, record.timestamp.map_or(0, |time| time / 1_000),
                Argument::RD_KAFKA_VTYPE_HEADERS, headers,
                Argument::RD_KAFKA_VTYPE_OPAQUE, ptr::without_provenance_mut::<c_void>(number),
                Argument::RD_KAFKA_VTYPE_END,
            );
            if code == RDKafkaRespErr::RD_KAFKA_RESP_ERR_NO_ERROR {
                return Ok(());
            }
            if !headers.is_null() {
                sys::rd_kafka_headers_destroy(headers);
            }
            Err(self.explain(code.into(), format!("topic {topic:?} took no message: {}", Code::from(code))))
        }
    }

    /// Calls a step of a transaction again for as long as that is worth it.
    fn persist(&self, step: impl Fn(&Arc<Producer>) -> Result<(), StepError>) -> Result<(), String> {
        let began = Instant::now();
        while let Err(StepError { code, cause, is_retriable }) = step(&self.producer) {
            if !is_retriable || began.elapsed() > STEP_TIMEOUT || self.valve.is_closed() {
                return Err(self.explain(code, cause));
            }
            thread::sleep(Duration::from_millis(10));
        }
        Ok(())
    }

    fn explain(&self, code: Code, cause: String) -> String {
        let fatal = self.producer.client().fatal_error().map(|(code, _)| code);
        if [Some(code), fatal].iter().flatten().any(|code| matches!(code, Code::Fenced | Code::ProducerFenced)) {
            return "another process forwards under the same name, or a transaction took too long".into();
        }
        cause
    }

    fn explain_refusal(&self, (parcel, place): Entry, code: Code) -> Failure {
        let target = self.target_of((parcel, place)).map(|target| target.name.to_string_lossy()).unwrap_or_default();
        let mut cause = format!("topic {target} took no message: {code}");
        let is_about_batch = matches!(
            code,
            Code::MessageSizeTooLarge
                | Code::MessageBatchTooLarge
                | Code::InvalidRecord
                | Code::InvalidTimestamp
                | Code::InvalidMessage
        );
        if !is_about_batch {
            return self.explain(code, cause).into();
        }
        if let Some(message) = parcel.records[place].message {
            let (topic, partition, offset) = parcel.batch.coordinates(message);
            cause += &format!(", for offset {offset} in partition {partition} of {topic}");
        }
        Failure { cause, refused: Some((parcel.clone(), place)) }
    }
}

fn describe<'a>(admin: &Admin, topics: impl Iterator<Item = &'a str>) -> Result<Layouts, String> {
    let distinct: Vec<_> = topics.collect::<BTreeSet<_>>().into_iter().map(Arc::from).collect();
    admin.describe(&distinct).map_err(|cause| format!("no broker answers: {cause}"))
}

fn find_targets(admin: &Admin, targets: &[Option<String>]) -> Result<Vec<Option<Target>>, String> {
    let layouts = describe(admin, targets.iter().flatten().map(String::as_str))?;
    let target = |name: &String| match layouts.get(name) {
        Some(Ok(layout)) => Ok(Target {
            name: CString::new(&name[..]).map_err(|error| error.to_string())?,
            id: layout.id.clone(),
            partitions: layout.led.len().max(1) as i32,
        }),
        Some(Err(Code::UnknownTopicOrPartition)) | None => Err(format!("topic {name} does not exist; create it")),
        Some(Err(Code::TopicAuthorizationFailed)) => Err(format!("writing to topic {name} is denied")),
        Some(Err(code)) => Err(format!("topic {name} cannot be described: {code}")),
    };
    targets.iter().map(|name| name.as_ref().map(target).transpose()).collect()
}
