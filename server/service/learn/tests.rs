use serde_json::{Value, json};
use stipule_rules::{Envelope, MessageContent, Purpose, Sample, SampledMessage, SubjectSchema, TopicFacts, TopicKind};

use super::*;
use crate::inference::SchemaGap;

const HOUR: i64 = 3_600_000_000;

/// From `count` rows that were written at once, and one more in each of the `later` hours.
fn learned(row: &Value, count: usize, later: &[i64]) -> LearnedContract {
    let message = |hour: i64| SampledMessage {
        content: MessageContent::Row(row.clone(), Envelope::None),
        key: None,
        at: Some(hour * HOUR),
    };
    let messages: Vec<_> = std::iter::repeat_n(0, count).chain(later.iter().copied()).map(message).collect();
    let last_at = messages.last().unwrap().at;
    let facts = TopicFacts { first_at: Some(0), last_at, sampled_at: Some(100 * HOUR), ..TopicFacts::default() };
    let sample = Sample { topic: "t", messages: &messages, schemas: &[], facts };
    let inferred = stipule_rules::infer(&sample, Purpose::Watch).unwrap().finish();
    let size = messages.len() as u64;
    let kind = inferred.kind.to_string();
    let stored = StoredContract { text: inferred.contract, kind, messages: size, written: size, ..Default::default() };
    LearnedContract::load("t", stored).unwrap()
}

#[test]
fn a_table_becomes_a_stream_after_writes_in_three_hours_and_keeps_its_fields() {
    assert_eq!(learned(&json!({"a": 1}), 200, &[50, 99]).kind, TopicKind::Table);
    let mut table = learned(&json!({"a": 1}), 200, &[]);
    for (written, at) in (201..).zip([0, 1, 2, HOUR, 200 * HOUR, 201 * HOUR]) {
        table = table.grown(written, at).unwrap();
        assert_eq!(table.outgrown_at(), None);
    }
    table = table.grown(300, 202 * HOUR).unwrap();
    assert_eq!(table.outgrown_at(), Some(201));
    let stream = table.succeeded_by(&learned(&json!({"a": "x", "b": 1}), 200, &[97, 98, 99])).unwrap();
    assert_eq!((stream.kind, stream.contract.fields.len(), stream.outgrown_at()), (TopicKind::Events, 1, None));
    assert!(stream.stored.text.contains("volume: learned") && stream.stored.text.contains("double"));
}

#[test]
fn a_mark_outlasts_a_contract_without_its_field() {
    let mut contract = learned(&json!({"note": "ada@example.org", "by": {"1": "ada@example.org"}}), 1, &[]);
    for row in [json!({"other": 1}), json!({"note": "fine", "by": {"who": "Ada"}})] {
        contract = contract.succeeded_by(&learned(&row, 1, &[])).unwrap();
    }
    assert_eq!(contract.pii_paths().collect::<Vec<_>>(), ["note", "by"]);
}

#[test]
fn the_zone_follows_the_config_unless_the_messages_show_one() {
    let tokyo = Some(chrono_tz::Asia::Tokyo);
    let zoned = learned(&json!({"a": 1}), 1, &[]).in_zone(tokyo).unwrap();
    assert_eq!(zoned.contract.sla.timezone, tokyo);
    assert_eq!(zoned.in_zone(None).unwrap().contract.sla.timezone, None);
    let own = learned(&json!({"at": "2026-01-01T10:00:00+01:00"}), 1, &[]).in_zone(tokyo).unwrap();
    assert_eq!(own.contract.sla.timezone, Some(chrono_tz::Europe::Berlin));
}

#[test]
fn an_answer_of_the_registry_brings_new_tags_and_mends_an_incomplete_contract() {
    let mut contract = learned(&json!({"who": "Ada", "n": 1}), 200, &[]);
    contract.stored.incomplete = Some(SchemaGap::NoAnswer);
    let mut store = LearnedContracts::default();
    store.insert(contract.clone());
    let mut checks = SubjectChecks::default();
    assert!(checks.apply("t", None, &mut store).is_empty() && checks.mendable.is_empty());
    assert_eq!(store.by_topic()["t"].stored.incomplete, None);

    store.insert(contract);
    let fields = json!([{"name": "who", "type": "string", "confluent:tags": ["PII"]}, {"name": "n", "type": "long"}]);
    let schema = SubjectSchema::new(json!({"type": "record", "name": "T", "fields": fields}).to_string());
    assert_eq!(checks.apply("t", Some(&schema), &mut store).len(), 1);
    assert_eq!(store.by_topic()["t"].pii_paths().collect::<Vec<_>>(), ["who"]);
    assert!(checks.mendable.contains("t") && checks.apply("t", Some(&schema), &mut store).is_empty());
}
