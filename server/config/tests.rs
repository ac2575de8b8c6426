use std::collections::BTreeSet;
use std::fs;

use serde_json::{Value, json};

use super::*;

fn parse(text: &str) -> anyhow::Result<Config> {
    Config::parse(text, Path::new("stipule.yaml"))
}

#[test]
fn an_empty_file_gives_the_defaults() {
    for text in ["", "# nothing\n", "---\n", "routes:\nkafka:\nlimits:\nsource:\n"] {
        assert_eq!(format!("{:?}", parse(text).unwrap()), format!("{:?}", Config::default()), "{text:?}");
    }
}

#[test]
fn values_are_read_as_people_write_them() {
    let config = parse(
        "group_wait: 0\nsource: {stalled_after: 30s}\nkafka: {fetch.wait.max.ms: 010, check.crcs: true, a: ''}\n\
         limits: {message_bytes: 2 MiB, result_rows: 1_000}\ntokens: [{token: 123456, role: Admin}]\n",
    )
    .unwrap();
    assert_eq!(config.group_wait, Duration::ZERO);
    assert_eq!((config.source.stalled_after.as_secs(), config.source.behind_for.as_secs()), (30, 600));
    assert_eq!(config.kafka.values().map(Secret::expose).collect::<Vec<_>>(), ["", "true", "010"]);
    assert_eq!((config.limits.message_bytes, config.limits.result_rows), (2 << 20, 1_000));
    assert_eq!((config.tokens[0].token.expose().as_str(), config.tokens[0].role), ("123456", TokenRole::Admin));
}

#[test]
fn references_are_replaced_in_values_and_never_printed() {
    let folder = tempfile::tempdir().unwrap();
    let secret = "hunter2: [x] # ${HOME}\nroutes: 1";
    fs::write(folder.path().join("password"), format!("{secret}\r\n")).unwrap();
    let text = "\u{feff}# ${NOT_SET}\r\ndeployment: ${CARGO_PKG_NAME}-$${x}\r\nkafka:\r\n  sasl.password: ${file:password}\r\n\
                tls: {certificate: a.pem, key: /b.pem}\r\nreceivers: [{name: a, slack: {url: 'https://h/hunter2'}}]\r\n";
    let path = folder.path().join("stipule.yaml");
    for bytes in [text.as_bytes().to_vec(), text.encode_utf16().flat_map(u16::to_le_bytes).collect()] {
        fs::write(&path, bytes).unwrap();
        let config = Config::load(Some(&path)).unwrap();
        assert_eq!(config.deployment, "stipule-${x}");
        assert_eq!(config.kafka["sasl.password"].expose(), secret);
        assert!(!format!("{config:?}").contains("hunter2"));
        let tls = config.tls.unwrap();
        assert_eq!((tls.certificate, tls.key), (folder.path().join("a.pem"), "/b.pem".into()));
    }
}

#[test]
fn each_mistake_has_its_line_and_quotes_no_secret() {
    let slack = "receivers:\n- {name: chat, slack: {url: 'https://h/hunter2'}}\n";
    let email = "receivers:\n- name: a\n  email: {from: a@b.org, to: c@d.org,";
    let cases = [
        ("deployment: a\nrecievers: []".to_owned(), 2, "unknown key `recievers`; did you mean `receivers`?"),
        ("limits:\n  sql_depth: 5\n  mesage_bytes: 1".into(), 3, "did you mean `message_bytes`?"),
        ("limits:\n  sql_depth: 0".into(), 2, "whole number from 1"),
        ("deployment: a\ndeployment: b".into(), 2, "`deployment` is repeated"),
        ("deployment: a\ngroup_wait: hunter2".into(), 2, "expected a time"),
        ("checkpoint_interval: 0s".into(), 1, "above zero"),
        ("tokens:\n- hunter2".into(), 2, "expected keys with values"),
        ("tokens: hunter2".into(), 1, "expected a list"),
        ("tokens:\n- {hunter2}".into(), 2, "unknown key; expected one of token, role"),
        ("tokens:\n- {token: a, role: hunter2}".into(), 2, "expected one of read, admin"),
        ("tokens:\n- {token: hunter2}".into(), 2, "`role` is missing"),
        ("tokens:\n- {token: '', role: read}".into(), 2, "empty"),
        ("tokens:\n- {token: *hunter2, role: read}".into(), 2, "alias"),
        ("tokens:\n- {token: ${A}, role: read}".into(), 2, "put quotes around"),
        ("kafka:\n  a: b\n  c: ${STIPULE_NOT_SET}".into(), 3, "STIPULE_NOT_SET is not set"),
        ("kafka:\n  c: a${hunter2".into(), 2, "never closed"),
        ("kafka:\n  c: ${file:missing}".into(), 2, "cannot read missing"),
        ("kafka:\n  c: \"hunter2".into(), 2, "not valid YAML"),
        ("receivers:\n- name: a\n  slack:\n    url: h/hunter2".into(), 4, "expected a URL"),
        ("receivers:\n- name: a\n  slack: https://h/hunter2".into(), 3, "expected keys with values"),
        ("receivers:\n- name: a".into(), 2, "exactly one of"),
        (format!("{slack}- {{name: chat, pagerduty: {{routing_key: hunter2}}}}"), 3, "defined twice"),
        (format!("{slack}routes:\n- to: chta"), 4, "unknown receiver `chta`; did you mean `chat`?"),
        (format!("{slack}operator: https://h/hunter2"), 3, "unknown receiver; expected one of chat"),
        (format!("{slack}routes:\n- to: chat\n  notify: #finance"), 5, "quote"),
        (format!("{slack}routes:\n- to: chat\n  oncall: @orders"), 5, "put quotes around a handle"),
        (format!("{slack}routes:\n- {{to: chat, severity: [page]}}"), 4, "info, warning, critical"),
        (format!("{slack}heartbeat: {{to: chat}}"), 3, "Alertmanager receivers only"),
        (format!("{email} host: h, hello: 'a b'}}"), 2, "`hello` is the name of a host"),
        ("aws: {external_id: hunter2}".into(), 1, "needs a `role_arn`"),
        (format!("{email} host: 'h:25'}}"), 2, "the port goes in `port`"),
        (format!("{email} host: h, tls: none, username: u, password: hunter2}}"), 2, "in the clear"),
    ];
    let wrong = cases.iter().filter_map(|(text, line, expected)| {
        let said = parse(text).map_or_else(|error| format!("{error:#}"), |_| "accepted".to_owned());
        let right = said.starts_with(&format!("stipule.yaml:{line}:")) && said.contains(expected);
        (!right || said.contains("hunter2")).then(|| format!("{text:?}: {said}"))
    });
    assert_eq!(wrong.collect::<Vec<_>>(), [""; 0]);
}

/// Asks the reader which keys it takes wherever the schema has an object, by putting an unknown one there.
fn compare_keys(schema: &Value, nest: &dyn Fn(Value) -> Value) {
    if let Some(items) = schema.get("items") {
        compare_keys(items, &|inner| nest(json!([inner])));
    }
    let Some(properties) = schema["properties"].as_object() else { return };
    let probe = nest(json!({"0": 0})).to_string();
    let said = parse(&probe).unwrap_err().to_string();
    let taken: BTreeSet<_> = said.split_once("unknown key; expected one of ").expect(&said).1.split(", ").collect();
    assert_eq!(properties.keys().map(String::as_str).collect::<BTreeSet<_>>(), taken, "at {probe}");
    assert_eq!(schema["additionalProperties"], false, "at {probe}");
    for (key, schema) in properties {
        compare_keys(schema, &|inner| nest(json!({key: inner})));
    }
}

#[test]
fn the_published_schema_has_exactly_the_keys_that_are_read() {
    compare_keys(&serde_json::from_str(include_str!("../../docs/schemas/config.schema.json")).unwrap(), &|whole| whole);
}

#[test]
fn the_examples_in_the_docs_load() {
    let pages = [
        include_str!("../../docs/configuration.md"),
        include_str!("../../docs/alerting.md"),
        include_str!("../../docs/managed-kafka.md"),
    ]
    .concat();
    let blocks = pages.split("```yaml\n").skip(1).filter_map(|rest| Some(rest.split_once("```")?.0));
    let examples: Vec<_> = blocks.filter(|block| block.starts_with("# stipule.yaml")).collect();
    assert!(!examples.is_empty());
    for example in examples {
        let unset = example.split("${").enumerate().map(|(nth, part)| match part.split_once('}') {
            Some((_, rest)) if nth > 0 => format!("https://example.org{rest}"),
            _ => part.to_owned(),
        });
        parse(&unset.collect::<String>()).unwrap();
    }
}
