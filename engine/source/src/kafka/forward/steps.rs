//! The steps of a transaction, each as one call that returns within seconds.

use std::ffi::{CStr, CString};
use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use rdkafka::error::RDKafkaErrorCode as Code;
use rdkafka::producer::{Producer as _, ThreadedProducer};
use rdkafka::types::RDKafkaRespErr;
use rdkafka::{Offset, TopicPartitionList, bindings as sys};

use crate::kafka::client::Context;
use crate::kafka::native::{Owned, text};
use crate::kafka::position::Positions;
use crate::kafka::queue::ForwardQueue;

pub(super) type Producer = ThreadedProducer<Context>;

/// Short enough to let the forwarder close.
const CALL_MILLIS: i32 = 500;
/// Unlike the other steps, sending offsets starts over when it is called again, so it needs time to finish.
const OFFSETS_MILLIS: i32 = 5_000;
const OFFSETS_ABANDONED_AFTER: Duration = Duration::from_secs(6);

pub(super) struct StepError {
    pub code: Code,
    pub cause: String,
    pub is_retriable: bool,
}

impl StepError {
    fn fatal(cause: impl ToString) -> Self {
        Self { code: Code::Fail, cause: cause.to_string(), is_retriable: false }
    }
}

/// This fences every earlier producer of the name, and ends its transaction.
pub(super) fn init(producer: &Producer) -> Result<(), StepError> {
    // SAFETY: the client is alive.
    unsafe { outcome(sys::rd_kafka_init_transactions(producer.client().native_ptr(), CALL_MILLIS)) }
}

pub(super) fn begin(producer: &Producer) -> Result<(), StepError> {
    // SAFETY: the client is alive.
    unsafe { outcome(sys::rd_kafka_begin_transaction(producer.client().native_ptr())) }
}

/// Waits until every record that was sent has been taken or refused.
pub(super) fn flush(producer: &Producer) -> Result<(), StepError> {
    // SAFETY: the client is alive, and its own thread serves the reports.
    match unsafe { sys::rd_kafka_flush(producer.client().native_ptr(), CALL_MILLIS) } {
        RDKafkaRespErr::RD_KAFKA_RESP_ERR_NO_ERROR => Ok(()),
        _ => Err(StepError { is_retriable: true, ..StepError::fatal("the brokers do not acknowledge its messages") }),
    }
}

pub(super) fn commit(producer: &Producer) -> Result<(), StepError> {
    // SAFETY: the client is alive, and its own thread serves the reports that committing waits for.
    unsafe { outcome(sys::rd_kafka_commit_transaction(producer.client().native_ptr(), CALL_MILLIS)) }
}

/// If the broker that last coordinated the group is down, librdkafka 2.16 ignores the timeout, and returns only when
/// some broker comes or goes. So the call is made on a thread that can be left behind with the producer. The next
/// session fences that producer, and looks for the coordinator anew.
pub(super) fn send_offsets(
    producer: &Arc<Producer>,
    group: &CStr,
    positions: &Positions,
    queue: &ForwardQueue,
) -> Result<(), StepError> {
    let offsets = offset_list(positions)?;
    let producer = producer.clone();
    let group = CString::from(group);
    let (sender, receiver) = mpsc::channel();
    let call = move || {
        // SAFETY: the client, the list and the group are alive for the call.
        let sent = unsafe {
            let group = sys::rd_kafka_consumer_group_metadata_new(group.as_ptr());
            let group = Owned(group, sys::rd_kafka_consumer_group_metadata_destroy);
            let client = producer.client().native_ptr();
            outcome(sys::rd_kafka_send_offsets_to_transaction(client, offsets.ptr(), group.0, OFFSETS_MILLIS))
        };
        // Nobody listens if the call was abandoned.
        let _ = sender.send(sent);
    };
    thread::Builder::new().name("kafka-offsets".into()).spawn(call).map_err(StepError::fatal)?;
    let began = Instant::now();
    loop {
        match receiver.recv_timeout(Duration::from_millis(100)) {
            Ok(sent) => return sent,
            Err(RecvTimeoutError::Timeout) if began.elapsed() < OFFSETS_ABANDONED_AFTER && !queue.is_closed() => {}
            Err(_) => return Err(StepError::fatal("the coordinator of its group does not answer")),
        }
    }
}

fn offset_list(positions: &Positions) -> Result<TopicPartitionList, StepError> {
    let mut offsets = TopicPartitionList::with_capacity(positions.len());
    for ((topic, partition), position) in positions {
        let mut entry = offsets.add_partition(topic, *partition);
        entry.set_offset(Offset::Offset(position.offset)).map_err(StepError::fatal)?;
        if let Some(id) = &position.topic_id {
            entry.set_metadata(id);
        }
        // SAFETY: the list is alive, and has just been given its last entry.
        unsafe {
            let entry = (*offsets.ptr()).elems.add(offsets.count() - 1);
            sys::rd_kafka_topic_partition_set_leader_epoch(entry, position.leader_epoch.unwrap_or(-1));
        }
    }
    Ok(offsets)
}

/// # Safety
/// `error` is null, or is the caller's to free.
unsafe fn outcome(error: *mut sys::rd_kafka_error_t) -> Result<(), StepError> {
    if error.is_null() {
        return Ok(());
    }
    let error = Owned(error, sys::rd_kafka_error_destroy);
    // SAFETY: the error is alive.
    unsafe {
        Err(StepError {
            code: sys::rd_kafka_error_code(error.0).into(),
            cause: text(sys::rd_kafka_error_string(error.0)),
            is_retriable: sys::rd_kafka_error_is_retriable(error.0) != 0,
        })
    }
}
