//! Against librdkafka's mock cluster. What needs a real broker is in `tests/system/test_enforce.py`.

use std::ops::ControlFlow;

use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::message::Headers;
use rdkafka::mocking::MockCluster;
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use rdkafka::{ClientConfig, Message, Offset, TopicPartitionList};
use stipule_decode::Micros;
use stipule_monitor::Assembly;
use stipule_monitor::contracts::{Definitions, RunOptions};
use stipule_source::kafka::{KafkaSource, Subscription, Until};

use super::*;
use crate::config::Config;

const CONTRACT: &str = "
name: orders
mode: enforce
quarantine: {valid: valid, invalid: invalid}
schema: [{name: id, type: int}]
";
const DEADLINE: Duration = Duration::from_secs(40);

fn settings(brokers: &str, topic: &str) -> KafkaSettings {
    let mut settings = KafkaSettings::default();
    settings.properties.insert("bootstrap.servers".into(), brokers.into());
    settings.subscriptions.push(Subscription::new(topic, false));
    settings.until = Some(Until::Now);
    settings
}

/// The headers of each message of a topic's one partition.
fn headers(brokers: &str, topic: &str) -> Vec<String> {
    let mut config = ClientConfig::new();
    config.set("bootstrap.servers", brokers).set("group.id", "test").set("enable.partition.eof", "true");
    let consumer: BaseConsumer = config.create().unwrap();
    let mut partitions = TopicPartitionList::new();
    partitions.add_partition_offset(topic, 0, Offset::Beginning).unwrap();
    consumer.assign(&partitions).unwrap();
    let mut messages = Vec::new();
    while let Ok(message) = consumer.poll(DEADLINE).unwrap() {
        let headers = message.headers().into_iter().flat_map(Headers::iter);
        messages
            .push(headers.map(|it| format!("{}={} ", it.key, String::from_utf8_lossy(it.value.unwrap()))).collect());
    }
    messages
}

#[test]
fn while_a_rule_cannot_be_evaluated_only_tombstones_are_valid() {
    let cluster = MockCluster::new(1).unwrap();
    for topic in ["orders", "valid", "invalid"] {
        cluster.create_topic(topic, 1, 1).unwrap();
    }
    let brokers = cluster.bootstrap_servers();
    let producer: BaseProducer = ClientConfig::new().set("bootstrap.servers", &brokers).create().unwrap();
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("orders.yaml");
    std::fs::write(&file, CONTRACT).unwrap();
    let definitions = Definitions::of(stipule_rules::load(&[file], &Default::default()));
    let limits = Config::default().limits;
    let assembly = Assembly::new(definitions, &limits, &RunOptions::default(), 0);
    let enforcers = Enforcers::new(Some(folder.path()), None);

    for unjudged in [vec!["id.unique".to_owned()], Vec::new()] {
        producer.send(BaseRecord::<(), _>::to("orders").payload(r#"{"id": 1}"#)).unwrap();
        producer.send(BaseRecord::<_, ()>::to("orders").key("k")).unwrap();
        producer.flush(DEADLINE).unwrap();
        let mut settings = settings(&brokers, "orders");
        enforcers.prepare(&assembly.definitions.contracts, "test", &mut settings).unwrap();
        enforcers.set_unjudged("orders", &unjudged);
        let mut source = KafkaSource::connect(settings, &limits).unwrap();
        let read = assembly.engine.intake(Micros::MAX).read(&mut source, 1, &|step| {
            step.batches.iter().for_each(|batch| enforcers.take(batch, &[]));
            ControlFlow::Continue(())
        });
        read.unwrap();
        enforcers.forwarders()[0].1.flush(DEADLINE).unwrap();
    }

    assert_eq!(headers(&brokers, "valid"), ["", "", ""]);
    let stamp = "stipule.contract=orders stipule.rules=[] stipule.topic=orders stipule.partition=0 stipule.offset=0";
    assert_eq!(headers(&brokers, "invalid"), [format!(r#"{stamp} stipule.unjudged=["id.unique"] "#)]);
}
