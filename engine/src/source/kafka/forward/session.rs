//! One transactional producer, from its start to its first failure.

use std::collections::BTreeSet;
use std::ffi::{CString, c_void};
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{ptr, thread};

use rdkafka::bindings::{self as sys, rd_kafka_vtype_t as Argument};
use rdkafka::error::RDKafkaErrorCode as Code;
use rdkafka::producer::{Producer as _, ThreadedProducer};
use rdkafka::types::RDKafkaRespErr;
use rdkafka::{ClientConfig, Offset, TopicPartitionList};

use super::parcel::{Outgoing, Parcel};
use super::{Position, Positions, Valve};
use crate::source::SourceError;
use crate::source::kafka::KafkaSettings;
use crate::source::kafka::admin::{Admin, Layouts, TIMEOUT};
use crate::source::kafka::client::{self, Context};
use crate::source::kafka::native::{Owned, text};

const PRODUCER_DEFAULTS: &[(&str, &str)] = &[
    // After a crash, this is how long readers of the targets wait unless the process comes back sooner.
    ("transaction.timeout.ms", "30000"),
    ("compression.codec", "lz4"),
    // The target's limit is the one that counts, and the forwarder's queue is bounded already.
    ("message.max.bytes", "1000000000"),
    ("queue.buffering.max.messages", "0"),
    ("delivery.report.only.error", "true"),
];
/// How long one step of a transaction is tried, in calls that are short enough to let the forwarder close.
const STEP_TIMEOUT: Duration = Duration::from_secs(15);
const CALL_MILLIS: i32 = 500;

/// What all sessions of a forwarder have in common.
pub(super) struct Plan {
    pub transactional_id: String,
    group: CString,
    settings: KafkaSettings,
    producer: ClientConfig,
}

pub(super) struct Session<'a> {
    producer: ThreadedProducer<Context>,
    plan: &'a Plan,
    valve: &'a Valve,
    /// The name and the number of partitions of each target.
    targets: Vec<Option<(CString, i32)>>,
    committed: Positions,
    /// What earlier sessions committed, for partitions that this one has not yet taken past it.
    floors: Positions,
    /// Topics, with their ids, that were deleted while parcels of theirs waited. The broker takes no offsets for them.
    deleted: Vec<(Arc<str>, Option<Arc<str>>)>,
}

impl Plan {
    pub fn new(settings: &KafkaSettings, name: &str) -> Result<Self, SourceError> {
        let named =
            |property| format!("{}.{name}", settings.properties.get(property).map_or("stipule", String::as_str));
        let mut producer = client::configure(settings, PRODUCER_DEFAULTS)?;
        let transactional_id = named("transactional.id");
        producer.set("transactional.id", &transactional_id);
        // Some properties are only found to clash when a client is made from them.
        drop(client::create::<ThreadedProducer<Context>>(settings, &producer)?);
        let group =
            CString::new(named("group.id")).map_err(|_| SourceError(format!("{name:?} cannot name a group")))?;
        let settings = KafkaSettings { valves: Vec::new(), ..settings.clone() };
        Ok(Self { transactional_id, group, settings, producer })
    }
}

impl<'a> Session<'a> {
    pub fn open(plan: &'a Plan, targets: &[Option<String>], valve: &'a Valve) -> Result<Self, String> {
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
        let producer = client::create(&plan.settings, &plan.producer).map_err(|error| error.0)?;
        let (committed, floors) = Default::default();
        let mut session = Self { producer, plan, valve, targets, committed, floors, deleted };
        // This fences every earlier producer of the name and ends its transaction, so the offsets after it are final.
        // SAFETY: the client is alive.
        session.persist(|client| unsafe { sys::rd_kafka_init_transactions(client, CALL_MILLIS) })?;
        let (began, mut committed) = (Instant::now(), admin.committed(&plan.group));
        // The markers of that transaction, or the group's coordinator, may be a moment late.
        while committed.is_err() && began.elapsed() < TIMEOUT && !valve.is_closed() {
            valve.pause(Duration::from_millis(200));
            committed = admin.committed(&plan.group);
        }
        session.committed = committed.map_err(|cause| format!("group {:?} cannot be read: {cause}", plan.group))?;
        session.floors = session.committed.clone();
        Ok(session)
    }

    pub fn committed(&self) -> &Positions {
        &self.committed
    }

    /// Writes the parcels and the offsets after them in one transaction, or fails for good.
    pub fn commit(&mut self, parcels: &[Arc<Parcel>], starts: &Positions) -> Result<(), String> {
        let mut positions = starts.clone();
        positions
            .retain(|partition, start| self.committed.get(partition).is_none_or(|it| it.topic_id != start.topic_id));
        let mut records = Vec::new();
        for parcel in parcels {
            let is_new = self.advance(parcel, &mut positions);
            let new = parcel.records.iter().filter(|record| record.message.is_none_or(|message| is_new[message]));
            records.extend(new.map(|record| (parcel, record)));
        }
        positions.retain(|(topic, _), it| !self.deleted.contains(&(topic.clone(), it.topic_id.clone())));
        if records.is_empty() && positions.is_empty() {
            return Ok(());
        }
        // SAFETY: the client is alive.
        self.persist(|client| unsafe { sys::rd_kafka_begin_transaction(client) })?;
        for (parcel, record) in records {
            parcel.outgoing(record).map_or(Ok(()), |outgoing| self.send(record.target, &outgoing))?;
        }
        self.send_offsets(&positions)?;
        // SAFETY: the client is alive, and its own thread serves the reports that committing waits for.
        self.persist(|client| unsafe { sys::rd_kafka_commit_transaction(client, CALL_MILLIS) })?;
        self.committed.extend(positions);
        Ok(())
    }

    /// Moves `positions` past the parcel's messages, and says of each whether it is still to be forwarded.
    fn advance(&mut self, Parcel { batch, .. }: &Parcel, positions: &mut Positions) -> Vec<bool> {
        let mut is_new = vec![false; batch.len()];
        let Some(kafka) = batch.kafka.as_ref().filter(|_| !batch.earlier) else { return is_new };
        let mut start = 0;
        for run in kafka.partitions.chunk_by(|one, next| one == next) {
            let (partition, offsets) = ((batch.topic.clone(), run[0]), &batch.offsets[start..start + run.len()]);
            let floor = self.floors.get(&partition).filter(|floor| floor.topic_id == kafka.topic_id);
            let old = floor.map_or(0, |floor| offsets.partition_point(|&offset| offset < floor.offset));
            if let Some(last) = offsets[old..].last() {
                is_new[start + old..start + run.len()].fill(true);
                // From here on every message is new, even if the log is cut and offsets come again.
                self.floors.remove(&partition);
                positions.insert(partition, Position { topic_id: kafka.topic_id.clone(), offset: last + 1 });
            }
            start += run.len();
        }
        is_new
    }

    /// The `rdkafka` crate would take only header names that are UTF-8.
    fn send(&self, target: usize, record: &Outgoing) -> Result<(), String> {
        let Some(Some((topic, partitions))) = self.targets.get(target) else { return Ok(()) };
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

    fn send_offsets(&self, positions: &Positions) -> Result<(), String> {
        let mut offsets = TopicPartitionList::with_capacity(positions.len());
        for ((topic, partition), position) in positions {
            let mut entry = offsets.add_partition(topic, *partition);
            entry.set_offset(Offset::Offset(position.offset)).map_err(|error| error.to_string())?;
            position.topic_id.iter().for_each(|id| entry.set_metadata(id));
        }
        // SAFETY: the client, the list and the group are alive for each call.
        unsafe {
            let group = sys::rd_kafka_consumer_group_metadata_new(self.plan.group.as_ptr());
            let group = Owned(group, sys::rd_kafka_consumer_group_metadata_destroy);
            // Unlike the other steps, this one starts over when it is called again, so it needs time to finish.
            let millis = 10 * CALL_MILLIS;
            self.persist(|client| sys::rd_kafka_send_offsets_to_transaction(client, offsets.ptr(), group.0, millis))
        }
    }

    /// Calls a step of a transaction again for as long as that is worth it.
    fn persist(&self, step: impl Fn(*mut sys::rd_kafka_t) -> *mut sys::rd_kafka_error_t) -> Result<(), String> {
        let began = Instant::now();
        loop {
            let error = step(self.producer.client().native_ptr());
            if error.is_null() {
                return Ok(());
            }
            let error = Owned(error, sys::rd_kafka_error_destroy);
            // SAFETY: the error is alive.
            let (code, cause, is_retriable) = unsafe {
                let cause = text(sys::rd_kafka_error_string(error.0));
                (sys::rd_kafka_error_code(error.0), cause, sys::rd_kafka_error_is_retriable(error.0) != 0)
            };
            if !is_retriable || began.elapsed() > STEP_TIMEOUT || self.valve.is_closed() {
                return Err(self.explain(code.into(), cause));
            }
            thread::sleep(Duration::from_millis(10));
        }
    }

    fn explain(&self, code: Code, cause: String) -> String {
        let fatal = self.producer.client().fatal_error().map(|(code, _)| code);
        if [Some(code), fatal].iter().flatten().any(|code| matches!(code, Code::Fenced | Code::ProducerFenced)) {
            return "another process forwards under the same name, or a transaction took too long".into();
        }
        self.producer.context().refusal.lock().take().unwrap_or(cause)
    }
}

fn describe<'a>(admin: &Admin, topics: impl Iterator<Item = &'a str>) -> Result<Layouts, String> {
    let distinct: Vec<_> = topics.collect::<BTreeSet<_>>().into_iter().map(Arc::from).collect();
    admin.describe(&distinct).map_err(|cause| format!("no broker answers: {cause}"))
}

fn find_targets(admin: &Admin, targets: &[Option<String>]) -> Result<Vec<Option<(CString, i32)>>, String> {
    let layouts = describe(admin, targets.iter().flatten().map(String::as_str))?;
    let target = |name: &String| match layouts.get(name) {
        Some(Ok(layout)) => {
            Ok((CString::new(&name[..]).map_err(|error| error.to_string())?, layout.led.len().max(1) as i32))
        }
        Some(Err(Code::UnknownTopicOrPartition)) | None => Err(format!("topic {name} does not exist; create it")),
        Some(Err(Code::TopicAuthorizationFailed)) => Err(format!("writing to topic {name} is denied")),
        Some(Err(code)) => Err(format!("topic {name} cannot be described: {code}")),
    };
    targets.iter().map(|name| name.as_ref().map(target).transpose()).collect()
}
