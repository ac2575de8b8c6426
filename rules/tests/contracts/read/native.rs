//! What the keys of the native format mean.

use std::time::Duration;

use stipule_rules::{Field, Freshness, Mode, RuleKind, describe_duration, load, parse_duration};

use super::{contract, options_for, rendered};

fn field(keys: &str) -> Field {
    contract("a.yaml", &format!("name: a\nschema: [{{name: f, {keys}}}]")).fields.remove(0)
}

#[test]
fn scalars_stay_as_typed() {
    let read =
        contract("a.yaml", "name: a\nversion: 1.10\nschema: []\nexamples: [{message: {a: 1.10, b: NO, c: 007}}]");
    assert_eq!(read.version.as_deref(), Some("1.10"));
    assert_eq!(read.examples[0].message, r#"{"a":1.10,"b":"NO","c":"007"}"#);
    let allowed = field("type: string, enum: [NO, on, 007, 1.10, NULL, null, ':(', a(, b)]").allowed.unwrap();
    assert_eq!(allowed, ["NO", "on", "007", "1.10", "NULL", ":(", "a(", "b)"]);
}

#[test]
fn a_call_that_yaml_cuts_at_its_comma_is_read_whole() {
    assert_eq!(field("type: decimal(10, 2), nullable: false").kind.to_string(), "decimal(10,2)");
    let read = contract(
        "a.yaml",
        "name: a\nschema: []\nrules: [{check: round(coalesce(a,  0),1) > 0, name: r}]\nsla: {accuracy: [f(a, b), c]}",
    );
    let checks = read.rules.iter().map(|rule| match &rule.kind {
        RuleKind::Check { check, .. } => format!("{} {check}", rule.name),
        other => panic!("{other:?}"),
    });
    assert_eq!(checks.collect::<Vec<_>>(), ["r round(coalesce(a,  0),1) > 0", "accuracy_1 f(a, b)", "accuracy_2 c"]);
}

#[test]
fn other_spellings_of_a_field_mean_the_same() {
    let pairs = [
        ("type: VARCHAR(3)", "type: string, length: [null, 3]"),
        ("type: uuid", "type: text, format: UUID"),
        ("type: string, format: url, length: 2", "type: string, format: uri, length: {min: 2, max: 2}"),
        ("type: Timestamp(3) With Time Zone", "type: timestamp"),
        ("type: 'int[]'", "type: array, items: integer"),
        ("type: map<string, double precision>", "type: map, values: {type: double}"),
        ("type: int, required: true, unique: yes", "type: int, nullable: false, unique: {within: 60m}"),
        ("type: int, range: [0.5, 1e30]", "type: int, range: [1, 2_147_483_647]"),
        ("type: int, range: {exclusive_min: -0.5, exclusive_max: 9.5}", "type: int, range: [0, 9]"),
        ("type: decimal(5,2), range: [-.inf, 1000]", "type: numeric(5,2), range: {max: 999.990}"),
        ("type: int, enum: [007, 7.0, +8]", "type: int, enum: [7, 8]"),
        ("type: int, max_null_rate: 0.05", "type: int, max_null_rate: 5 %"),
        ("type: int, references: c.id", "type: int, references: {field: c.id, grace: 1 minute}"),
        ("<<: [{type: int, pii: true}, {type: date}], pii: false", "type: int"),
    ];
    for (one, other) in pairs {
        assert_eq!(field(one), field(other), "{one}");
    }
}

#[test]
fn values_are_normalised() {
    let cases = [
        ("type: timestamp, timezone: europe/berlin", "2026-07-01", "2026-06-30T22:00:00Z"),
        ("type: timestamp", "2026-03-01 10:00:00.5+01:00", "2026-03-01T09:00:00.500Z"),
        ("type: time", "'08:30'", "08:30:00"),
        ("type: double", "-.5", "-0.5"),
        ("type: decimal(10,2)", "1e3", "1000"),
        ("type: bigint", "9223372036854775807", "9223372036854775807"),
        ("type: boolean", "True", "true"),
    ];
    for (keys, typed, expected) in cases {
        assert_eq!(field(&format!("{keys}, enum: [{typed}]")).allowed.unwrap(), [expected]);
    }
}

#[test]
fn a_key_is_required_and_unnamed_rules_get_their_ids() {
    let read = contract(
        "a.yaml",
        "name: a
schema: [{name: a, type: int}, {name: o, type: object, fields: [{name: b, type: int}, {name: c, type: int}]}]
primary_key: [o.b]
rules: [{unique: [a, o.c]}, {json_schema: {required: [a]}}]
distribution: {field: a, max_psi: 0.2, baseline: 7 days}",
    );
    let required: Vec<_> =
        read.all_fields().into_iter().filter(|(_, field)| field.required).map(|(path, _)| path).collect();
    assert_eq!(required, ["o", "o.b"]);
    let names: Vec<_> = read.rules.iter().map(|rule| rule.name.as_str()).collect();
    assert_eq!(names, ["a_o.c.unique", "json_schema", "a.distribution"]);
}

#[test]
fn an_environment_replaces_only_what_it_names() {
    let text = "name: a
schema: []
source: {topic: a, format: avro}
sla: {freshness: 1 hour, completeness: 99.9%, latency: 1s}
environments:
  test: {mode: shadow, source: {topic: test.a}, sla: {freshness: 1 day, latency: null}}";
    let in_environment = |name: &str| {
        let mut options = options_for(&[("a.yaml", text)]);
        options.environment = Some(name.into());
        load(&["a.yaml".into()], &options)
    };
    let (base, test) = (contract("a.yaml", text), in_environment("test").contracts.remove(0));
    assert_eq!((base.mode, base.topic(), test.mode, test.topic()), (Mode::Monitor, "a", Mode::Shadow, "test.a"));
    assert_eq!((test.source.format, &test.sla.completeness), (base.source.format, &base.sla.completeness));
    assert_eq!(test.sla.completeness.unwrap().level.ratio(), 0.999);
    assert_eq!(test.sla.freshness.unwrap().level, Freshness::Max(Duration::from_hours(24)));
    assert!(base.sla.latency.is_some() && test.sla.latency.is_none());
    assert!(rendered(&in_environment("tset")).contains("did you mean `test`?"));
}

#[test]
fn lengths_of_time_are_read_and_described() {
    let cases = [
        ("500 ms", "500 milliseconds"),
        ("1h30m", "1 hour 30 minutes"),
        ("1.5 Hours", "1 hour 30 minutes"),
        ("600s", "10 minutes"),
        ("1 week", "7 days"),
        ("P1DT1M0.25S", "1 day 1 minute 250 milliseconds"),
        ("0", "0 seconds"),
    ];
    for (typed, described) in cases {
        let duration = parse_duration(typed).unwrap();
        assert_eq!(describe_duration(duration), described);
        assert_eq!(parse_duration(described), Ok(duration));
    }
    for refused in ["", "10", "h", "-1h", "1h 5", "P1M", "PT", "1,5 h", "1 year", "99999999999999999999 days"] {
        assert!(parse_duration(refused).is_err(), "{refused}");
    }
}
