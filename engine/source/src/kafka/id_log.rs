//! Learns under which id the consumer fetches each topic.
//!
//! When a topic is recreated, librdkafka goes on at the old offset in the new topic, and says so only in its debug
//! log. It logs the new id before it fetches under it. So once the log has been read, every message that was taken
//! before is either of a topic whose id is known, or is announced here.

use std::collections::VecDeque;
use std::ptr;
use std::sync::Arc;

use rdkafka::bindings as sys;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::consumer::Consumer as _;
use rdkafka::{ClientConfig, ClientContext};

use super::client::Consumer;
use super::native::{Owned, text, topic_id};

pub(super) struct IdLog {
    queue: Owned<sys::rd_kafka_queue_t>,
    consumer: Arc<Consumer>,
    /// Names of topics, each with its new id.
    pub changes: VecDeque<(String, Option<String>)>,
}

impl IdLog {
    /// Has the consumer that `config` makes write the lines that are needed.
    pub fn enable(config: &mut ClientConfig) {
        let contexts = match config.get("debug") {
            Some(own) => format!("{own},metadata"),
            None => "metadata".to_owned(),
        };
        config.set("debug", contexts);
    }

    /// Takes over the consumer's log, which it passes on to the consumer's context.
    pub fn new(consumer: Arc<Consumer>) -> Self {
        let client = consumer.client().native_ptr();
        // SAFETY: the client outlives the queue, and was made with `log.queue`, as all of the `rdkafka` crate's are.
        let queue = unsafe {
            let queue = Owned(sys::rd_kafka_queue_new(client), sys::rd_kafka_queue_destroy);
            sys::rd_kafka_set_log_queue(client, queue.0);
            queue
        };
        Self { queue, consumer, changes: VecDeque::new() }
    }

    /// Reads all that has been logged.
    pub fn read(&mut self) {
        while let Some((facility, line)) = self.next_line() {
            self.consumer.context().log(RDKafkaLogLevel::Debug, &facility, &line);
            if let Some(change) = id_change(&line) {
                self.changes.push_back(change);
            }
        }
    }

    fn next_line(&self) -> Option<(String, String)> {
        // SAFETY: the queue is alive, and an event is ours to free and owns its texts.
        unsafe {
            let event = sys::rd_kafka_queue_poll(self.queue.0, 0);
            if event.is_null() {
                return None;
            }
            let event = Owned(event, sys::rd_kafka_event_destroy);
            let mut facility = ptr::null();
            let mut line = ptr::null();
            let is_log = sys::rd_kafka_event_log(event.0, &mut facility, &mut line, &mut 0) == 0;
            Some(if is_log { (text(facility), text(line)) } else { Default::default() })
        }
    }
}

impl Drop for IdLog {
    fn drop(&mut self) {
        // SAFETY: the client is alive. No queue stands for its main one.
        unsafe { sys::rd_kafka_set_log_queue(self.consumer.client().native_ptr(), ptr::null_mut()) };
    }
}

/// Reads "[thrd:main]: Topic orders changed id from AAAAAAAAAAAAAAAAAAAAAA to 0Xn4Ri+vT0aZ8GmP2cLw1g".
fn id_change(line: &str) -> Option<(String, Option<String>)> {
    let (before, after) = line.split_once(" changed id from ")?;
    let (_, topic) = before.rsplit_once("Topic ")?;
    let (_, id) = after.split_once(" to ")?;
    Some((topic.to_owned(), topic_id(id.trim())))
}
