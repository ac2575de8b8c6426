//! The floor for any checker of a topic: take messages from librdkafka in bulk, validate each with sonic-rs, and keep
//! nothing. It fetches with the settings that stipule has, which are quicker than librdkafka's own.

use std::error::Error;
use std::ffi::CString;
use std::ptr;

use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::types::RDKafkaRespErr as Code;
use rdkafka::{ClientConfig, bindings as sys};
use serde::de::IgnoredAny;

const SETTINGS: [(&str, &str); 6] = [
    ("enable.partition.eof", "true"),
    ("queued.max.messages.kbytes", "16384"),
    ("queued.min.messages", "40000"),
    ("fetch.max.bytes", "4194304"),
    ("fetch.queue.backoff.ms", "5"),
    ("fetch.wait.max.ms", "100"),
];
const GULP: usize = 256;

fn main() -> Result<(), Box<dyn Error>> {
    let [_, brokers, topic, partitions] = &std::env::args().collect::<Vec<_>>()[..] else {
        return Err("usage: kafka-loop BROKERS TOPIC PARTITIONS".into());
    };
    let mut config: ClientConfig = SETTINGS.iter().map(|(name, value)| (name.to_string(), value.to_string())).collect();
    let consumer: BaseConsumer = config.set("bootstrap.servers", brokers).create()?;
    let (client, name) = (consumer.client().native_ptr(), CString::new(&topic[..])?);
    let (mut unfinished, mut messages, mut damaged) = (partitions.parse::<i32>()?, 0_u64, 0_u64);
    // SAFETY: the client outlives the queue and the topic, and each message is read only until it is destroyed.
    unsafe {
        let (queue, topic) =
            (sys::rd_kafka_queue_new(client), sys::rd_kafka_topic_new(client, name.as_ptr(), ptr::null_mut()));
        (0..unfinished).for_each(|partition| _ = sys::rd_kafka_consume_start_queue(topic, partition, 0, queue));
        let mut gulp = [ptr::null_mut(); GULP];
        while unfinished > 0 {
            let count = sys::rd_kafka_consume_batch_queue(queue, 10, gulp.as_mut_ptr(), GULP);
            for &message in &gulp[..count.max(0) as usize] {
                match (*message).err {
                    Code::RD_KAFKA_RESP_ERR_NO_ERROR => {
                        let payload = std::slice::from_raw_parts((*message).payload.cast(), (*message).len);
                        messages += 1;
                        damaged += u64::from(sonic_rs::from_slice::<IgnoredAny>(payload).is_err());
                    }
                    Code::RD_KAFKA_RESP_ERR__PARTITION_EOF => unfinished -= 1,
                    code => return Err(format!("{code:?}").into()),
                }
                sys::rd_kafka_message_destroy(message);
            }
        }
    }
    println!(r#"{{"messages": {messages}, "violations": {{"decode": {damaged}}}}}"#);
    // Closing the client would wait for the fetches to stop.
    std::process::exit(0)
}
