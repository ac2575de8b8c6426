//! Which topics of a cluster hold data that is worth a contract, and their samples.

use stipule_rules::TopicFacts;
use stipule_source::kafka::Sample;

use super::TopicSample;
use crate::clock;
use crate::config::Config;

impl From<Sample> for TopicSample {
    fn from(sample: Sample) -> Self {
        let (first_at, last_at) = sample.times().unzip();
        let facts = TopicFacts {
            is_compacted: sample.is_compacted,
            first_at,
            last_at,
            messages: Some(sample.holding.offsets()),
            sampled_at: Some(clock::now()),
            is_known_table: false,
        };
        Self { topic: sample.holding.topic.to_string(), batches: sample.batch.into_iter().collect(), facts }
    }
}

/// Why a topic is some tool's own or a quarantine, by the names that those tools use. `all` are the cluster's topics, in order.
pub fn reason_to_leave_out(topic: &str, all: &[String], config: &Config) -> Option<&'static str> {
    let lower = topic.to_lowercase();
    let words: Vec<_> = lower.split(['.', '-', '_']).collect();
    let has_words = |wanted: &[&str]| words.windows(wanted.len()).any(|found| found == wanted);
    let is_streams_store = ["-changelog", "-repartition"].iter().any(|end| topic.ends_with(end))
        || (topic.ends_with("-topic")
            && (has_words(&["subscription", "registration"]) || has_words(&["subscription", "response"])));
    let is_mirror_makers = topic == "heartbeats"
        || topic.ends_with(".heartbeats")
        || topic.ends_with(".checkpoints.internal")
        || (topic.starts_with("mm2-") && topic.ends_with(".internal"))
        || topic.starts_with("mirrormaker2-cluster-");
    let is_schema_history = words.iter().any(|word| ["dbhistory", "schemahistory"].contains(word))
        || has_words(&["schema", "history"])
        || has_words(&["schema", "changes"]);
    Some(match () {
        () if topic.starts_with('_') => "it is internal: its name starts with _",
        () if is_mirror_makers => "it is MirrorMaker's own",
        () if is_connects(topic, &words, all) => "it is Kafka Connect's own",
        () if is_streams_store || topic.ends_with("ksql_processing_log") => "it is internal to Kafka Streams",
        () if is_schema_history || has_words(&["debezium", "heartbeat"]) => "it is Debezium's own",
        () if is_own(topic, config) => "it is stipule's own",
        () if is_quarantine(topic, &words, all) => "it holds messages that were set aside from another topic",
        () => return None,
    })
}

/// Dead letters, and what another stipule process forwards.
fn is_quarantine(topic: &str, words: &[&str], all: &[String]) -> bool {
    let is_dead_letters =
        words.iter().any(|word| ["dlq", "dlt", "deadletter", "deadletters", "quarantine"].contains(word))
            || words.windows(2).any(|pair| pair[0] == "dead" && pair[1].starts_with("letter"));
    let source = topic.rsplit_once(['.', '-', '_']).filter(|(_, end)| ["valid", "invalid"].contains(end));
    is_dead_letters || source.is_some_and(|(source, _)| all.iter().any(|other| other == source))
}

fn is_own(topic: &str, config: &Config) -> bool {
    let prefix = &config.flink.topic_prefix;
    let rest = topic.strip_prefix(prefix.as_str());
    rest.is_some_and(|rest| !prefix.is_empty() || config.flink.contracts.iter().any(|name| rest.starts_with(name)))
}

/// Connect's three topics have no fixed names, but their names say `connect`, or differ only in their last word.
fn is_connects(topic: &str, words: &[&str], all: &[String]) -> bool {
    const ENDS: [&[&str]; 3] = [&["configs", "config"], &["offsets", "offset"], &["statuses", "status"]];
    let Some(last) = words.last().filter(|last| ENDS.iter().any(|ends| ends.contains(last))) else { return false };
    let Some(stem) = topic.get(..topic.len().saturating_sub(last.len())) else { return false };
    let exists = |end: &&str| all.binary_search(&format!("{stem}{end}")).is_ok();
    words.contains(&"connect") || ENDS.iter().all(|ends| ends.iter().any(exists))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_topics_of_tools_are_left_out_and_those_with_similar_names_are_not() {
        let internal = "_schemas connect-configs docker-connect-offsets my_connect_statuses etl-config etl-offsets etl-status \
                        app-counts-changelog app-KSTREAM-AGGREGATE-STATE-STORE-0000000003-repartition heartbeats \
                        app-KTABLE-FK-JOIN-SUBSCRIPTION-RESPONSE-0000000014-topic eu.checkpoints.internal \
                        mm2-offset-syncs.eu.internal schemahistory.shop schema-changes.shop stipule.orders.reports \
                        orders.invalid orders.DLT pay-dead-letter";
        let data =
            "orders order-status device.config connections changelog shop.public.schema billing.internal tickets.valid";
        let mut all: Vec<_> = internal.split(' ').chain(data.split(' ')).map(str::to_owned).collect();
        all.sort();
        let reason = |topic| reason_to_leave_out(topic, &all, &Config::default());
        for topic in internal.split(' ') {
            assert!(reason(topic).is_some(), "{topic}");
        }
        for topic in data.split(' ') {
            assert_eq!(reason(topic), None, "{topic}");
        }
    }
}
