//! Holds the JSON Schema of contracts, and the manual, to what the reader takes.

use std::collections::BTreeSet;

use serde_json::Value;

use super::{load_first, rendered};

const SCHEMA: &str = include_str!("../../../../docs/schemas/contract.schema.json");
const MANUAL: &str = include_str!("../../../../docs/contracts.md");

/// A contract with a wrong key or word at `?`, and the place in the schema that lists the right ones.
const PLACES: &[(&str, &str)] = &[
    ("?: 1", ""),
    ("compatibility: ?", "/properties/compatibility"),
    ("consumers: [{?: 1}]", "/properties/consumers/items"),
    ("deprecation: {?: 1}", "/properties/deprecation"),
    ("distribution: {?: 1}", "/$defs/distribution"),
    ("environments: {a: {?: 1}}", "/properties/environments/additionalProperties/anyOf/0"),
    ("examples: [{?: 1}]", "/properties/examples/items"),
    ("mode: ?", "/$defs/mode"),
    ("overrides: {a: {?: 1}}", "/$defs/overrides/additionalProperties"),
    ("overrides: {a: {severity: ?}}", "/$defs/severity"),
    ("quarantine: {?: 1}", "/$defs/quarantine"),
    ("rules: [{?: 1}]", "/$defs/rule"),
    ("rules: [{distribution: {?: 1}}]", "/$defs/rule/properties/distribution"),
    ("rules: [{learned: a, sensitivity: ?}]", "/$defs/sensitivity"),
    ("schema: {file: a, ?: 1}", "/properties/schema/anyOf/2"),
    ("schema: [{?: 1}]", "/$defs/field"),
    ("schema: [{type: int, encoding: ?}]", "/$defs/field/properties/encoding"),
    ("schema: [{type: int, max_null_rate: {?: 1}}]", "/$defs/null_rate/anyOf/1"),
    ("schema: [{type: int, null_means: ?}]", "/$defs/field/properties/null_means"),
    ("schema: [{type: int, range: {?: 1}}]", "/$defs/field/properties/range/anyOf/1"),
    ("schema: [{type: int, references: {?: 1}}]", "/$defs/field/properties/references/anyOf/1"),
    ("schema: [{type: int, unique: {?: 1}}]", "/$defs/field/properties/unique/anyOf/1"),
    ("schema: [{type: string, format: ?}]", "/$defs/field/properties/format"),
    ("schema: [{type: string, length: {?: 1}}]", "/$defs/field/properties/length/anyOf/1"),
    ("skipped: [{?: 1}]", "/properties/skipped/items"),
    ("sla: {?: 1}", "/$defs/sla"),
    ("sla: {freshness: {?: 1}}", "/$defs/sla/properties/freshness/anyOf/1"),
    ("sla: {latency: {?: 1}}", "/$defs/sla/properties/latency/anyOf/1"),
    ("sla: {validity: {?: 1}}", "/$defs/stated_share/anyOf/1"),
    ("sla: {volume: {?: 1}}", "/$defs/sla/properties/volume/anyOf/0"),
    ("sla: {volume: {learned: {?: 1}}}", "/$defs/learned/anyOf/1"),
    ("source: {?: 1}", "/$defs/source"),
    ("source: {envelope: ?}", "/$defs/source/properties/envelope"),
    ("source: {format: ?}", "/$defs/source/properties/format"),
    ("source: {version_from: {?: 1}}", "/$defs/source/properties/version_from"),
    ("unknown_fields: ?", "/$defs/unknown_fields"),
    ("views: [{?: 1}]", "/properties/views/items"),
    ("views: [{metric: {?: 1}}]", "/properties/views/items/properties/metric"),
];

/// The choices that the reader offers in place of a word that is near none of them.
fn offered(keys: &str) -> BTreeSet<String> {
    let text = format!("name: a\nowner: a\n{}", keys.replace('?', "zzzzzz"));
    let loaded = load_first(&[("a.yaml", text.as_str())]);
    let mistake = loaded.mistakes.iter().find(|mistake| mistake.message.contains("zzzzzz"));
    let listed = mistake.and_then(|mistake| mistake.hint.as_ref()?.strip_prefix("expected one of: "));
    listed.unwrap_or_else(|| panic!("{}", rendered(&loaded))).split(", ").map(String::from).collect()
}

#[test]
fn the_schema_and_the_manual_have_every_key_and_word() {
    let schema: Value = serde_json::from_str(SCHEMA).unwrap();
    let words: BTreeSet<_> = MANUAL.split(|c: char| !c.is_alphanumeric() && c != '_' && c != '-').collect();
    for (keys, pointer) in PLACES {
        let part = schema.pointer(pointer).unwrap();
        let listed = part.get("enum").or(part.get("examples")).and_then(Value::as_array);
        let in_schema: BTreeSet<_> = match listed {
            Some(listed) => listed.iter().map(|word| word.as_str().unwrap().to_owned()).collect(),
            None => part["properties"].as_object().unwrap().keys().cloned().collect(),
        };
        assert_eq!(offered(keys), in_schema, "{keys}");
        let missing: Vec<_> = in_schema.iter().filter(|word| !words.contains(word.as_str())).collect();
        assert!(missing.is_empty(), "the manual lacks {missing:?}");
    }
}

#[test]
fn the_schema_takes_a_contract_with_every_key_and_refuses_a_typo() {
    let validator = jsonschema::validator_for(&serde_json::from_str(SCHEMA).unwrap()).unwrap();
    let contract = super::contract("a.yaml", include_str!("every_key.yaml"));
    let text = stipule_rules::write(&contract, stipule_rules::Target::named("stipule").unwrap()).text;
    let parse = |text: &str| serde_saphyr::from_str::<Value>(text).unwrap();
    let faults: Vec<_> = validator.iter_errors(&parse(&text)).map(|fault| fault.to_string()).collect();
    assert_eq!(faults, [""; 0]);
    assert!(!validator.is_valid(&parse(&text.replace("nullable", "nulable"))));
}

#[test]
fn each_whole_contract_in_the_manual_loads() {
    let blocks = MANUAL.split("```yaml\n").skip(1).filter_map(|rest| rest.split_once("```"));
    let whole: Vec<_> = blocks.map(|(block, _)| block).filter(|block| block.starts_with("name:")).collect();
    assert!(!whole.is_empty());
    whole.into_iter().for_each(|block| drop(super::contract("a.yaml", block)));
}
