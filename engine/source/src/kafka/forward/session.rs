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

use super::error::ForwardError;
use super::journal::{Journal, Transaction};
use super::last_record::LastRecord;
use super::steps::{self, Producer, StepError};
use super::tuning::{BatchTuning, Refused};
use crate::SourceError;
use crate::kafka::admin::{Admin, Layouts, TIMEOUT};
use crate::kafka::forward_batch::{ForwardBatch, Outgoing};
use crate::kafka::native::ClientError;
use crate::kafka::position::Positions;
use crate::kafka::queue::ForwardQueue;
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
pub(super) struct SessionSettings {
    pub transactional_id: String,
    group: CString,
    /// Only how to reach the cluster.
    settings: KafkaSettings,
    producer: ClientConfig,
}

pub(super) struct Session {
    producer: Arc<Producer>,
    group: CString,
    queue: ForwardQueue,
    targets: Vec<Option<Target>>,
    /// What has been forwarded before, for partitions in which the source has not yet come past it.
    floors: Positions,
    /// Topics, with their ids, that were deleted while batches of theirs waited. The broker takes no offsets for them.
    deleted: Vec<(Arc<str>, Option<Arc<str>>)>,
}

struct Target {
    name: CString,
    id: Option<String>,
    partitions: i32,
}

/// A record to be sent: its batch, and its place there.
type Entry<'a> = (&'a Arc<ForwardBatch>, usize);

impl SessionSettings {
    pub fn new(settings: &KafkaSettings, name: &str) -> Result<Self, SourceError> {
        let named =
            |property| format!("{}.{name}", settings.properties.get(property).map_or("stipule", String::as_str));
        let mut producer = client::configure(settings, PRODUCER_DEFAULTS)?;
        let transactional_id = named("transactional.id");
        producer.set("transactional.id", &transactional_id);
        // The journal needs the offset that a record was given.
        producer.set("delivery.report.only.error", "false");
        // Some properties are only found to clash when a client is made from them.
        let _trial: Producer = client::create(settings, &producer)?;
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
        plan: &SessionSettings,
        targets: &[Option<String>],
        tuning: &BatchTuning,
        queue: &ForwardQueue,
        journal: &mut Journal,
    ) -> Result<Self, ForwardError> {
        let watched = queue.clone();
        let admin = Admin::connect(&plan.settings, plan.group.to_str().ok(), move || !watched.is_closed())?;
        let targets = find_targets(&admin, targets)?;
        let mut deleted = queue.queued_topics();
        let layouts = describe(&admin, deleted.iter().map(|(name, _)| &**name))?;
        deleted.retain(|(name, id)| match layouts.get(&**name) {
            Some(Ok(layout)) => layout.id.as_deref() != id.as_deref(),
            other => other == Some(&Err(Code::UnknownTopicOrPartition)),
        });
        let mut config = plan.producer.clone();
        let has_codec = plan.settings.properties.keys().any(|name| name.contains("compression."));
        tuning.configure(&mut config, !has_codec);
        let mut session = Self {
            producer: Arc::new(client::create(&plan.settings, &config)?),
            group: plan.group.clone(),
            queue: queue.clone(),
            targets,
            floors: Positions::default(),
            deleted,
        };
        // After this no earlier producer can commit, so the group's offsets are final.
        session.persist(steps::init)?;
        let group = session.read_group(&admin)?;
        let was_committed = match journal.in_doubt().map(|it| (it.outcome_by(&group), &it.last_record)) {
            Some((Some(outcome), _)) => outcome,
            Some((None, Some(last_record))) => last_record.was_committed(&plan.settings, queue)?,
            Some((None, None)) | None => false,
        };
        journal.reconcile(was_committed, group);
        session.floors = journal.positions().clone();
        Ok(session)
    }

    fn read_group(&self, admin: &Admin) -> Result<Positions, ForwardError> {
        let began = Instant::now();
        let mut committed = admin.committed(&self.group);
        // The markers of the last transaction, or the group's coordinator, may be a moment late.
        while committed.is_err() && began.elapsed() < TIMEOUT && !self.queue.is_closed() {
            self.queue.pause(Duration::from_millis(200));
            committed = admin.committed(&self.group);
        }
        committed.map_err(|cause| ForwardError::Group(self.group.clone(), cause))
    }

    /// Writes the batches and the offsets after them in one transaction, or fails for good.
    pub fn commit(
        &mut self,
        batches: &[Arc<ForwardBatch>],
        starts: &Positions,
        journal: &mut Journal,
    ) -> Result<(), ForwardError> {
        let mut positions = starts.clone();
        let committed = journal.positions();
        positions.retain(|partition, start| committed.get(partition).is_none_or(|it| it.topic_id != start.topic_id));
        let mut entries = Vec::new();
        for batch in batches {
            let is_new = self.advance(batch, &mut positions);
            for (place, record) in batch.records.iter().enumerate() {
                if record.message.is_none_or(|message| is_new[message]) && self.target_of((batch, place)).is_some() {
                    entries.push((batch, place));
                }
            }
        }
        positions.retain(|(topic, _), it| !self.deleted.contains(&(topic.clone(), it.topic_id.clone())));
        let done = batches.last().map_or(0, |batch| batch.number + 1);
        if entries.is_empty() && positions.is_empty() {
            journal.pass(done);
            return Ok(());
        }
        let last_record = self.write(&entries, &positions)?;
        journal.prepare(Transaction { positions, done, last_record });
        self.persist(steps::commit)?;
        journal.confirm();
        Ok(())
    }

    /// Learns whether a record is taken, in a transaction that the next session aborts.
    pub fn try_alone(&self, (batch, place): &Refused) -> Result<(), ForwardError> {
        self.write(&[(batch, *place)], &Positions::default())?;
        Ok(())
    }

    /// Moves `positions` past the batch's messages, and says of each whether it is still to be forwarded.
    fn advance(&mut self, batch: &ForwardBatch, positions: &mut Positions) -> Vec<bool> {
        let mut is_new = vec![false; batch.raw.len()];
        for (partition, mut messages) in batch.runs() {
            let end = messages.end;
            let floor = self.floors.get(&partition);
            let first_new = messages.find(|&message| floor.is_none_or(|it| !it.covers(&batch.position_after(message))));
            let Some(first_new) = first_new else { continue };
            is_new[first_new..end].fill(true);
            let position = batch.position_after(end - 1);
            if batch.is_restored {
                self.floors.insert(partition.clone(), position.clone());
            } else {
                // From here on every message is new, whatever becomes of the log.
                self.floors.remove(&partition);
            }
            positions.insert(partition, position);
        }
        is_new
    }

    fn target_of(&self, (batch, place): Entry) -> Option<&Target> {
        self.targets.get(batch.records[place].target)?.as_ref()
    }

    /// Begins a transaction, and waits until the brokers have all of it. Gives where its last record went.
    fn write(&self, entries: &[Entry], positions: &Positions) -> Result<Option<LastRecord>, ForwardError> {
        let deliveries = &self.producer.context().deliveries;
        deliveries.watched.store(entries.len().saturating_sub(1), Ordering::Relaxed);
        *deliveries.written_at.lock() = None;
        self.persist(steps::begin)?;
        let send_offsets = |_: &_| steps::send_offsets(&self.producer, &self.group, positions, &self.queue);
        let sent = self.send_all(entries).and_then(|()| self.persist(send_offsets));
        let delivered = if sent.is_ok() {
            self.persist(steps::flush)
        } else {
            // A delivery report may be about to tell why sending has failed.
            steps::flush(&self.producer).map_err(|error| ClientError(error.cause).into())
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
        Ok(target.zip(written_at).map(|(target, (partition, offset))| LastRecord {
            topic: target.name.to_string_lossy().into(),
            topic_id: target.id.clone(),
            partition,
            offset,
        }))
    }

    fn send_all(&self, entries: &[Entry]) -> Result<(), ForwardError> {
        for (number, &(batch, place)) in entries.iter().enumerate() {
            if let Some(target) = self.target_of((batch, place))
                && let Some(outgoing) = batch.outgoing(&batch.records[place])
            {
                self.send(target, &outgoing, number)?;
            }
        }
        Ok(())
    }

    /// The `rdkafka` crate would take only header names that are UTF-8.
    fn send(&self, target: &Target, record: &Outgoing, number: usize) -> Result<(), ForwardError> {
        let Target { name: topic, partitions, .. } = target;
        let raw = |bytes: Option<&[u8]>| bytes.map_or((ptr::null::<c_void>(), 0), |it| (it.as_ptr().cast(), it.len()));
        let (key, key_length) = raw(record.key);
        let (payload, payload_length) = raw(record.payload);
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
    fn persist(&self, step: impl Fn(&Producer) -> Result<(), StepError>) -> Result<(), ForwardError> {
        let began = Instant::now();
        while let Err(StepError { code, cause, is_retriable }) = step(&self.producer) {
            if !is_retriable || began.elapsed() > STEP_TIMEOUT || self.queue.is_closed() {
                return Err(self.explain(code, cause));
            }
            thread::sleep(Duration::from_millis(10));
        }
        Ok(())
    }

    fn explain(&self, code: Code, cause: String) -> ForwardError {
        let fatal = self.producer.client().fatal_error().map(|(code, _)| code);
        if [Some(code), fatal].iter().flatten().any(|code| matches!(code, Code::Fenced | Code::ProducerFenced)) {
            return ForwardError::Fenced;
        }
        ClientError(cause).into()
    }

    fn explain_refusal(&self, (batch, place): Entry, code: Code) -> ForwardError {
        let target = self.target_of((batch, place)).map(|target| target.name.to_string_lossy()).unwrap_or_default();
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
            return self.explain(code, cause);
        }
        if let Some(message) = batch.records[place].message {
            let (topic, partition, offset) = batch.raw.coordinates(message);
            cause += &format!(", for offset {offset} in partition {partition} of {topic}");
        }
        ForwardError::Refused { cause, record: (batch.clone(), place) }
    }
}

fn describe<'a>(admin: &Admin, topics: impl Iterator<Item = &'a str>) -> Result<Layouts, ForwardError> {
    let distinct: Vec<_> = topics.collect::<BTreeSet<_>>().into_iter().map(Arc::from).collect();
    admin.describe(&distinct).map_err(ForwardError::NoBroker)
}

fn find_targets(admin: &Admin, targets: &[Option<String>]) -> Result<Vec<Option<Target>>, ForwardError> {
    let layouts = describe(admin, targets.iter().flatten().map(String::as_str))?;
    let target = |name: &String| match layouts.get(name) {
        Some(Ok(layout)) => Ok(Target {
            name: CString::new(&name[..]).map_err(ClientError::from)?,
            id: layout.id.clone(),
            partitions: layout.led.len().max(1) as i32,
        }),
        Some(Err(Code::UnknownTopicOrPartition)) | None => Err(ForwardError::MissingTarget(name.clone())),
        Some(Err(Code::TopicAuthorizationFailed)) => Err(ForwardError::DeniedTarget(name.clone())),
        Some(Err(code)) => Err(ForwardError::UndescribedTarget(name.clone(), *code)),
    };
    targets.iter().map(|name| name.as_ref().map(target).transpose()).collect()
}
