//! Fetches messages through librdkafka's simple consumer, which needs no group and hands them over in bulk.
//!
//! The `rdkafka` crate has no binding for it, allocates for each message, and panics on a header name that is not UTF-8.

use std::borrow::Cow;
use std::collections::VecDeque;
use std::ffi::{CStr, CString, c_void};
use std::ptr::{self, NonNull};
use std::sync::Arc;
use std::time::Duration;

use foldhash::{HashMap, HashMapExt, HashSet, HashSetExt};
use rdkafka::consumer::Consumer as _;
use rdkafka::types::RDKafkaRespErr as Code;
use rdkafka::{ClientConfig, bindings as sys};

use super::client::{self, Consumer};
use super::fetch_size::LEAST_BYTES;
use super::id_log::IdLog;
use super::message::{Header, Message};
use super::native::{ClientError, Owned, text};
use super::settings::KafkaSettings;
use crate::SourceError;

/// Messages taken from librdkafka's queue at a time.
const GULP: usize = 256;

pub(super) struct Fetcher {
    consumer: Arc<Consumer>,
    queue: *mut sys::rd_kafka_queue_t,
    /// The caller's numbers for topics, and librdkafka's handles, each by the other.
    handles: HashMap<usize, *mut sys::rd_kafka_topic_t>,
    numbers: HashMap<*mut sys::rd_kafka_topic_t, usize>,
    running: HashSet<(usize, i32)>,
    taken: VecDeque<Fetched>,
    id_log: IdLog,
}

// SAFETY: librdkafka's handles and messages may be used from any thread, and `&mut self` keeps it to one at a time.
unsafe impl Send for Fetcher {}

/// A message or a notice about a partition. It must be dropped before its [`Fetcher`].
pub(super) struct Fetched(NonNull<sys::rd_kafka_message_t>);

pub(super) enum Event<'a> {
    Message(Message<'a>),
    /// Nothing that is committed lies between the last message and this offset, and nothing after it.
    End(i64),
    /// The partition does not have the offset that was asked for.
    OutOfRange,
    /// The leader's log is not the one that was read. The broker may not know where the two part.
    Truncated(Option<Divergence>),
    Denied,
    Failed(String),
}

/// The first offset at which the leader's log differs from what was read, and the epoch of the message before it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Divergence {
    pub offset: i64,
    pub leader_epoch: i32,
}

impl Fetcher {
    /// With a consumer of its own, which connects in the background.
    /// It asks for `fetch_bytes` at a time, unless the user has said how much.
    pub fn connect(settings: &KafkaSettings, config: &ClientConfig, fetch_bytes: usize) -> Result<Self, SourceError> {
        let mut config = config.clone();
        if !settings.properties.contains_key("fetch.max.bytes") {
            // The second limits only what a client sends, but must not be the greater.
            for name in ["fetch.max.bytes", "message.max.bytes"] {
                config.set(name, fetch_bytes.to_string());
            }
            // One size serves all topics, and a partition that joins a backlog may unpack to far more than the others.
            if !settings.properties.contains_key("max.partition.fetch.bytes") {
                config.set("max.partition.fetch.bytes", (fetch_bytes / 4).max(LEAST_BYTES).to_string());
            }
        }
        IdLog::enable(&mut config);
        let consumer: Arc<Consumer> = Arc::new(client::create(settings, &config)?);
        // SAFETY: the client outlives the queue, which `drop` destroys.
        let queue = unsafe { sys::rd_kafka_queue_new(consumer.client().native_ptr()) };
        Ok(Self {
            id_log: IdLog::new(consumer.clone()),
            consumer,
            queue,
            handles: HashMap::new(),
            numbers: HashMap::new(),
            running: HashSet::new(),
            taken: VecDeque::new(),
        })
    }

    pub fn consumer(&self) -> &Arc<Consumer> {
        &self.consumer
    }

    /// How many messages have been fetched and not yet taken.
    pub fn waiting(&self) -> usize {
        // SAFETY: the queue is alive.
        unsafe { sys::rd_kafka_queue_length(self.queue) }
    }

    pub fn has_fetched(&self, topic: usize) -> bool {
        self.handles.contains_key(&topic)
    }

    /// Topics, by name, that are now fetched under another id. What [`Self::next`] gave last may be of the new topic.
    pub fn next_id_change(&mut self) -> Option<(String, Option<String>)> {
        self.id_log.changes.pop_front()
    }

    /// Fetches a partition from `offset`, in place of whatever was on its way. `topic` is the caller's number for `name`.
    /// Given the leader epoch of the message before `offset`, it first checks that the leader still has that message.
    pub fn start(
        &mut self,
        topic: usize,
        name: &str,
        partition: i32,
        offset: i64,
        leader_epoch: Option<i32>,
    ) -> Result<(), ClientError> {
        self.stop(topic, partition);
        let handle = self.handle(topic, name)?;
        // SAFETY: the handle and the queue are alive, and the partition is not being fetched.
        if unsafe { sys::rd_kafka_consume_start_queue(handle, partition, offset, self.queue) } != 0 {
            return Err(last_error());
        }
        self.running.insert((topic, partition));
        match leader_epoch {
            Some(leader_epoch) => self.seek(name, partition, offset, leader_epoch),
            None => Ok(()),
        }
    }

    /// Only a seek takes an epoch. Whatever was fetched since the start is dropped by it.
    fn seek(&self, name: &str, partition: i32, offset: i64, leader_epoch: i32) -> Result<(), ClientError> {
        let name = CString::new(name)?;
        // SAFETY: the client is alive, the list copies the name and owns its entry, and an error is ours to free.
        unsafe {
            let list = Owned(sys::rd_kafka_topic_partition_list_new(1), sys::rd_kafka_topic_partition_list_destroy);
            let entry = sys::rd_kafka_topic_partition_list_add(list.0, name.as_ptr(), partition);
            (*entry).offset = offset;
            sys::rd_kafka_topic_partition_set_leader_epoch(entry, leader_epoch);
            let error = sys::rd_kafka_seek_partitions(self.consumer.client().native_ptr(), list.0, 0);
            if error.is_null() {
                return Ok(());
            }
            let error = Owned(error, sys::rd_kafka_error_destroy);
            Err(ClientError(text(sys::rd_kafka_error_string(error.0))))
        }
    }

    /// Nothing more of this partition comes out of [`Self::next`].
    pub fn stop(&mut self, topic: usize, partition: i32) {
        if self.running.remove(&(topic, partition)) {
            let handle = self.handles[&topic];
            // SAFETY: the partition was started on this handle, and has not been stopped since.
            unsafe { sys::rd_kafka_consume_stop(handle, partition) };
            self.taken.retain(|fetched| (fetched.raw().rkt, fetched.partition()) != (handle, partition));
        }
    }

    /// What is waiting already, with the number of its topic.
    pub fn next(&mut self) -> Option<(usize, Fetched)> {
        loop {
            if self.taken.is_empty() {
                self.take(GULP, Duration::ZERO);
            }
            let fetched = self.taken.pop_front()?;
            if let Some(&topic) = self.numbers.get(&fetched.raw().rkt) {
                return Some((topic, fetched));
            }
        }
    }

    /// Returns as soon as [`Self::next`] has something, or after `timeout`.
    pub fn wait(&mut self, timeout: Duration) {
        if self.taken.is_empty() {
            self.take(1, timeout);
        }
    }

    fn take(&mut self, most: usize, timeout: Duration) {
        let mut messages = [ptr::null_mut(); GULP];
        // SAFETY: there is room for `most` messages, and no other thread reads this queue.
        let count = unsafe {
            sys::rd_kafka_consume_batch_queue(
                self.queue,
                timeout.as_millis() as i32,
                messages.as_mut_ptr(),
                most.min(GULP),
            )
        };
        self.taken.extend(messages[..count.max(0) as usize].iter().copied().filter_map(NonNull::new).map(Fetched));
        self.id_log.read();
    }

    fn handle(&mut self, topic: usize, name: &str) -> Result<*mut sys::rd_kafka_topic_t, ClientError> {
        if let Some(&handle) = self.handles.get(&topic) {
            return Ok(handle);
        }
        let name = CString::new(name)?;
        // SAFETY: the client is alive and copies the name.
        let handle =
            unsafe { sys::rd_kafka_topic_new(self.consumer.client().native_ptr(), name.as_ptr(), ptr::null_mut()) };
        if handle.is_null() {
            return Err(last_error());
        }
        self.handles.insert(topic, handle);
        self.numbers.insert(handle, topic);
        Ok(handle)
    }
}

impl Drop for Fetcher {
    fn drop(&mut self) {
        self.taken.clear();
        for (topic, partition) in self.running.clone() {
            self.stop(topic, partition);
        }
        // SAFETY: nothing is fetched any more, each is destroyed once, and the client is still alive.
        unsafe {
            sys::rd_kafka_queue_destroy(self.queue);
            for &handle in self.handles.values() {
                sys::rd_kafka_topic_destroy(handle);
            }
        }
    }
}

impl Fetched {
    pub fn partition(&self) -> i32 {
        self.raw().partition
    }

    pub fn event(&self) -> Event<'_> {
        let raw = self.raw();
        match raw.err {
            Code::RD_KAFKA_RESP_ERR_NO_ERROR => Event::Message(self.message()),
            Code::RD_KAFKA_RESP_ERR__PARTITION_EOF => Event::End(raw.offset),
            Code::RD_KAFKA_RESP_ERR__AUTO_OFFSET_RESET => reset_event(&self.error()),
            Code::RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED => Event::Denied,
            _ => Event::Failed(self.error()),
        }
    }

    /// Only for a notice of an error.
    fn error(&self) -> String {
        // SAFETY: a message with an error has a text, which lives as long as it does.
        unsafe { text(sys::rd_kafka_message_errstr(self.raw())) }
    }

    fn message(&self) -> Message<'_> {
        let raw = self.raw();
        // SAFETY: the message is alive, and owns the key and the payload, which have these lengths.
        unsafe {
            let millis = sys::rd_kafka_message_timestamp(raw, ptr::null_mut());
            Message {
                offset: raw.offset,
                leader_epoch: Some(sys::rd_kafka_message_leader_epoch(raw)).filter(|epoch| *epoch >= 0),
                timestamp: (millis >= 0).then(|| millis.saturating_mul(1_000)),
                key: bytes(raw.key, raw.key_len),
                payload: bytes(raw.payload, raw.len),
                headers: self.headers(),
            }
        }
    }

    fn headers(&self) -> Vec<Header<'_>> {
        let mut all = ptr::null_mut();
        // SAFETY: the message owns its headers. Each name ends in NUL, and each value has the size that comes with it.
        unsafe {
            if sys::rd_kafka_message_headers(self.raw(), &mut all) != Code::RD_KAFKA_RESP_ERR_NO_ERROR {
                return Vec::new();
            }
            let header = |index| {
                let mut name = ptr::null();
                let mut value = ptr::null();
                let mut size = 0;
                sys::rd_kafka_header_get_all(all, index, &mut name, &mut value, &mut size);
                (Cow::Borrowed(CStr::from_ptr(name).to_bytes()), bytes(value, size))
            };
            (0..sys::rd_kafka_header_cnt(all)).map(header).collect()
        }
    }

    fn raw(&self) -> &sys::rd_kafka_message_t {
        // SAFETY: it is ours until `drop`.
        unsafe { self.0.as_ref() }
    }
}

impl Drop for Fetched {
    fn drop(&mut self) {
        // SAFETY: it is ours, and nothing borrows from it any more.
        unsafe { sys::rd_kafka_message_destroy(self.0.as_ptr()) }
    }
}

/// librdkafka has one code for every offset that cannot be fetched, and says only in its text where a log was cut:
/// "... broker end offset is 400 (offset leader epoch 2). Reset to INVALID.: Local: Partition log truncation detected".
fn reset_event(text: &str) -> Event<'static> {
    let Some((_, rest)) = text.split_once("broker end offset is ") else { return Event::OutOfRange };
    let mut numbers = rest.split([' ', ')']).filter_map(|word| word.parse::<i64>().ok());
    let offset = numbers.next().filter(|offset| *offset >= 0);
    let leader_epoch = numbers.next().and_then(|epoch| i32::try_from(epoch).ok()).filter(|epoch| *epoch >= 0);
    Event::Truncated(offset.zip(leader_epoch).map(|(offset, leader_epoch)| Divergence { offset, leader_epoch }))
}

/// # Safety
/// `start` is null, or points to `length` bytes that outlive `'a`.
unsafe fn bytes<'a>(start: *const c_void, length: usize) -> Option<Cow<'a, [u8]>> {
    // SAFETY: as the caller promises.
    (!start.is_null()).then(|| Cow::Borrowed(unsafe { std::slice::from_raw_parts(start.cast(), length) }))
}

fn last_error() -> ClientError {
    // SAFETY: it reads a variable of this thread.
    ClientError(rdkafka::error::RDKafkaErrorCode::from(unsafe { sys::rd_kafka_last_error() }).to_string())
}
