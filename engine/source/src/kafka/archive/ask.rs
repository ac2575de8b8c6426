//! The questions that only the archive asks: offsets at many times, and whether topics are compacted.

use std::collections::{BTreeMap, VecDeque};
use std::ffi::{CStr, CString};
use std::ops::Range;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use rdkafka::consumer::Consumer as _;
use rdkafka::error::RDKafkaErrorCode as Code;
use rdkafka::{Offset, TopicPartitionList, bindings as sys};
use stipule_decode::Micros;

use crate::kafka::admin::{self, Admin, CHUNK, Queue, Which};
use crate::kafka::native::{Owned, list, text};
use crate::kafka::position::PartitionName;

/// A broker answers in turn, so more requests on their way would only bring the last nearer to its timeout.
const REQUESTS_IN_FLIGHT: usize = 8;

/// The first message at or after a time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Found {
    pub offset: i64,
    pub timestamp: Micros,
}

pub(super) type Question = (PartitionName, Micros);
pub(super) type Answer = Result<Option<Found>, Code>;

/// An answer for each question, in their order. A request can name a partition only once, so ask about all partitions
/// before asking about one again.
pub(super) fn offsets_at(admin: &Admin, questions: &[Question]) -> Vec<Answer> {
    let mut answers = vec![Err(Code::OperationTimedOut); questions.len()];
    let mut pending = VecDeque::<(Range<usize>, Queue)>::new();
    let mut next = 0;
    loop {
        while next < questions.len() && pending.len() < REQUESTS_IN_FLIGHT {
            let mut named = HashSet::default();
            let distinct = questions[next..].iter().take(CHUNK).take_while(|(partition, _)| named.insert(partition));
            let places = next..next + distinct.count();
            next = places.end;
            pending.push_back((places.clone(), send(admin, &questions[places])));
        }
        let Some((places, queue)) = pending.pop_front() else { return answers };
        receive(admin, &queue, &questions[places.clone()], &mut answers[places]);
    }
}

fn send(admin: &Admin, questions: &[Question]) -> Queue {
    let (queue, options) = admin.prepare();
    let mut asked = TopicPartitionList::with_capacity(questions.len());
    for ((topic, partition), time) in questions {
        // Any time from 1970 on can be set.
        let _ = asked.add_partition(topic, *partition).set_offset(Offset::Offset((*time).max(0) / 1_000));
    }
    // SAFETY: every argument is alive for the call, and is copied by it. The level is valid, so there is no error to free.
    unsafe {
        let committed = sys::rd_kafka_IsolationLevel_t::RD_KAFKA_ISOLATION_LEVEL_READ_COMMITTED;
        sys::rd_kafka_AdminOptions_set_isolation_level(options.0, committed);
        sys::rd_kafka_ListOffsets(admin.client.client().native_ptr(), asked.ptr(), options.0, queue.0);
    }
    queue
}

fn receive(admin: &Admin, queue: &Queue, questions: &[Question], answers: &mut [Answer]) {
    let Ok(event) = admin.answer(queue) else { return };
    let names = questions.iter().map(|((topic, partition), _)| (topic.as_bytes(), *partition));
    let places: HashMap<_, _> = names.zip(0..).collect();
    // SAFETY: only a result of this kind comes to the queue, and the event owns all that is read from it.
    unsafe {
        let result = sys::rd_kafka_event_ListOffsets_result(event.0);
        for &info in list(|count| sys::rd_kafka_ListOffsets_result_infos(result, count)) {
            let answer = &*sys::rd_kafka_ListOffsetsResultInfo_topic_partition(info);
            let timestamp = sys::rd_kafka_ListOffsetsResultInfo_timestamp(info).saturating_mul(1_000);
            if let Some(&place) = places.get(&(CStr::from_ptr(answer.topic).to_bytes(), answer.partition)) {
                let offset = admin::offset(answer, Which::At(&BTreeMap::new()));
                let slot: &mut Answer = &mut answers[place];
                *slot = offset.map(|offset| (offset >= 0).then_some(Found { offset, timestamp }));
            }
        }
    }
}

/// Whether each topic's `cleanup.policy` includes `compact`. Those are left out whose settings the client may not see.
pub(super) fn compacted(admin: &Admin, topics: &[Arc<str>]) -> HashMap<String, bool> {
    let mut found = HashMap::default();
    for chunk in topics.chunks(CHUNK) {
        let Ok((queue, options)) = admin.prepare_for_any_broker(&chunk[0]) else { break };
        let names = chunk.iter().filter_map(|name| CString::new(&**name).ok()).filter(|name| !name.is_empty());
        // SAFETY: every argument is alive for its call, and is copied by it. A resource with a name is never null.
        unsafe {
            let resource = |name: CString| {
                let topic = sys::rd_kafka_ResourceType_t::RD_KAFKA_RESOURCE_TOPIC;
                Owned(sys::rd_kafka_ConfigResource_new(topic, name.as_ptr()), sys::rd_kafka_ConfigResource_destroy)
            };
            let resources: Vec<_> = names.map(resource).collect();
            let mut pointers: Vec<_> = resources.iter().map(|resource| resource.0).collect();
            let client = admin.client.client().native_ptr();
            sys::rd_kafka_DescribeConfigs(client, pointers.as_mut_ptr(), pointers.len(), options.0, queue.0);
        }
        let Ok(event) = admin.answer(&queue) else { break };
        // SAFETY: only a result of this kind comes to the queue, and the event owns all that is read from it.
        unsafe {
            let result = sys::rd_kafka_event_DescribeConfigs_result(event.0);
            for &resource in list(|count| sys::rd_kafka_DescribeConfigs_result_resources(result, count)) {
                for &entry in list(|count| sys::rd_kafka_ConfigResource_configs(resource, count)) {
                    let value = sys::rd_kafka_ConfigEntry_value(entry);
                    if CStr::from_ptr(sys::rd_kafka_ConfigEntry_name(entry)) == c"cleanup.policy" && !value.is_null() {
                        found
                            .insert(text(sys::rd_kafka_ConfigResource_name(resource)), text(value).contains("compact"));
                    }
                }
            }
        }
    }
    found
}
