"""Contexts, ACLs, unreadable schemas and the subjects of target topics: a real broker, and a stand-in registry."""

import json
from datetime import UTC, datetime, timedelta

import pytest

from harness import Sink, wait_until_equal
from harness.confluent import StrictRegistry, framed, record

ENFORCED = "mode: enforce\nquarantine: {{valid: {0}.valid, invalid: {0}.invalid}}\n"
LOST_IMPORT = {"schemaType": "PROTOBUF", "schema": 'syntax = "proto3"; import "lost.proto"; message M { L n = 1; }'}


@pytest.fixture
def registry():
    with StrictRegistry() as registry:
        yield registry


@pytest.fixture
def topic(broker):
    return broker.create_topic_with_targets()


@pytest.fixture
def config(broker, registry):
    return {"kafka": broker.plain(), "registry": {"url": registry.url}}


def contract(stipule, topic, more="", schema="[{name: n, type: bigint, nullable: false, range: [0, 9]}]"):
    return stipule.write("a.yaml", f"name: a\nsource: {{topic: '{topic}'}}\nschema: {schema}\n{more}")


def check(stipule, file, config):
    """The exit status, and the report of the one contract."""
    done = stipule.run("check", file, "--config", stipule.config(config), "--format", "json")
    assert done.stdout, done.stderr
    return done.returncode, json.loads(done.stdout)["contracts"][0]


def violations(report):
    return {rule["rule"]: rule["violations"] for rule in report["rules"] if rule["violations"]}


def test_an_id_and_its_references_are_found_in_the_context_of_the_topic(stipule, broker, registry, topic, config):
    for context, kind in ("", "string"), (":.eu:", "long"):
        registry.add(f"{context}inner", {"schema": record("m", kind=kind)["schema"].replace('"R"', '"Inner"')})
    references = [{"name": "Inner", "subject": "inner", "version": 1}]
    schema_id = registry.add(f":.eu:{topic}-value", {**record("n", kind="Inner"), "references": references})
    assert registry.add("unrelated-value", record("other", kind="string")) == schema_id
    broker.produce(topic, [framed(schema_id, b"\x02"), framed(schema_id, b"\x20")])
    nested = "[{name: n, type: object, nullable: false, fields: [{name: m, type: bigint, range: [0, 9]}]}]"
    _, report = check(stipule, contract(stipule, topic, schema=nested), config)
    assert violations(report) == {"n.m.range": 1}

    named = contract(stipule, topic, schema=f"{{subject: ':.eu:{topic}-value'}}")
    assert check(stipule, named, config)[0] == 0
    config["registry"]["context"] = ".eu"
    by_pattern = contract(stipule, f"^{topic}$", schema=f"{{subject: {topic}-value}}")
    status, report = check(stipule, by_pattern, config)
    assert (status, report["messages"]) == (0, 2)


def test_redpandas_403_holds_up_no_topic(stipule, broker, registry, topic, config):
    schema_id = registry.add(f"{topic}-value", record("n"))
    broker.produce(topic, [framed(999, b"\x02"), framed(schema_id, b"\x02")])
    file = contract(stipule, topic)
    registry.readable = {f"{topic}-value"}
    status, report = check(stipule, file, config)
    assert (status, report["messages"], violations(report)) == (1, 2, {"decode": 1})
    registry.readable = set()
    status, report = check(stipule, file, config)
    assert (status, report["unreadable_messages"], violations(report)) == (2, 2, {})


@pytest.mark.parametrize(
    ("schema", "cause"),
    [({"schema": "{"}, "not JSON"), (LOST_IMPORT, "lost.proto"), ({"schemaType": "XSD", "schema": "<a/>"}, "XSD")],
)
def test_an_unreadable_schema_gives_no_verdict(stipule, broker, registry, topic, config, schema, cause):
    good, unreadable = (registry.add(f"{topic}-value", posted) for posted in [record("n"), schema])
    broker.produce(topic, [framed(good, b"\x02"), framed(unreadable, b"\0\x08\x01")])
    file = contract(stipule, topic, "sla: {validity: 99%}")
    status, report = check(stipule, file, config)
    assert (status, report["messages"], report["invalid_messages"], report["unreadable_messages"]) == (2, 2, 0, 1)
    (validity,) = (slo for slo in report["slos"] if slo["slo"] == "sla.validity")
    assert validity["status"] == "unknown" and cause in validity["reason"]
    for command in ["backtest", file], ["infer", "--topic", topic]:
        done = stipule.run(*command, "--config", stipule.config(config))
        assert done.returncode == 2 and cause in done.stdout + done.stderr

    broker.produce(topic, [framed(good, b"\x20")])
    assert check(stipule, file, config)[0] == 1


def test_no_breach_comes_of_what_unreadable_messages_may_hold(stipule, broker, registry, topic, config):
    orders = broker.create_topic()
    broker.produce(topic, ['{"n": 1, "at": "2020-01-01T00:00:00Z"}'])
    broker.produce(orders, ['{"n": 2}'])
    fields = "[{name: n, type: bigint}, {name: at, type: timestamp}]"
    stipule.write(
        "all/a.yaml", f"name: a\nsource: {{topic: {topic}, event_time: at}}\nschema: {fields}\nsla: {{freshness: 1h}}"
    )
    stipule.write(
        "all/b.yaml", f"name: b\nsource: {{topic: {orders}}}\nschema: [{{name: n, type: bigint, references: a.n}}]"
    )

    def statuses():
        query = "SELECT status FROM slos WHERE slo IN ('sla.freshness', 'n.references')"
        now = (datetime.now(UTC) + timedelta(minutes=5)).isoformat()
        options = ["--config", stipule.config(config), "--now", now, "--format", "json"]
        done = stipule.run("check", "all", "--sql", query, *options)
        assert done.stdout, done.stderr
        return [row["status"] for row in json.loads(done.stdout)["rows"]]

    assert statuses() == ["breached"] * 2
    broker.produce(topic, [framed(registry.add(f"{topic}-value", LOST_IMPORT), b"\0")])
    assert statuses() == ["unknown"] * 2


def test_an_unreadable_schema_is_the_operators_to_mend(stipule, broker, registry, topic, config):
    unreadable = registry.add(f"{topic}-value", LOST_IMPORT)
    file = contract(stipule, topic, ENFORCED.format(topic) + "oncall: shop\nsla: {window: 10 seconds}")
    with Sink() as shop, Sink() as operator:
        receivers = [{"name": "shop", "webhook": {"url": shop.url}}, {"name": "us", "webhook": {"url": operator.url}}]
        server = stipule.serve(file, config={**config, "receivers": receivers, "operator": "us", "group_wait": 0})
        server.wait_for_status("a", "decode", "ok")
        broker.produce(topic, [framed(unreadable, b"\0")] * 10)
        server.wait_for_status("a", "n.range", "unknown", "10 messages could not be judged")
        server.wait_for(lambda: operator.requests, "the operator's page")
        wait_until_equal(lambda: len(broker.read(f"{topic}.valid")), 10)
        server.wait_for_status("a", "n.range", "ok")
    assert b"schemas.a" in operator.requests[0].body and b"lost.proto" in operator.requests[0].body
    assert (shop.requests, broker.read(f"{topic}.invalid"), server.violations("a")) == ([], [], {})
    assert 'stipule_unreadable_messages_total{contract="a"} 10' in server.metrics()


@pytest.mark.parametrize("context", ["", ":.eu:"])
def test_target_topics_get_the_subjects_of_their_source(stipule, broker, registry, topic, config, context):
    source = context + topic
    tagged = {**record("n", "m"), "metadata": {"tags": {"**.m": ["PII"]}}}
    old, new = (registry.add(f"{source}-value", posted) for posted in [record("n"), tagged])
    key = registry.add(f"{source}-key", {"schema": '"long"'})
    by_record = registry.add(f"{source}-shop.Refund", record("n", "refund"))
    registry.add(f"{source}-eu-value", record("n"))
    broker.produce(topic, [framed(new, b"\x02\x02"), framed(old, b"\x20")], key=framed(key, b"\x02"))
    # This key is a plain number that looks like a frame.
    broker.produce(topic, [framed(by_record, b"\x02\x02")], key=(77 << 24).to_bytes(8))
    before = {known["subject"] for known in registry.versions}
    config["registry"]["context"] = context.strip(":") or "."
    server = stipule.serve(contract(stipule, topic, ENFORCED.format(topic)), config=config)
    wait_until_equal(lambda: (len(broker.read(f"{topic}.valid")), len(broker.read(f"{topic}.invalid"))), (2, 1))
    added = {known["subject"] for known in registry.versions} - before
    assert {subject.removeprefix(source): registry.ids(subject) for subject in added} == {
        ".valid-value": [old, new],
        ".valid-key": [key],
        ".valid-shop.Refund": [by_record],
        ".invalid-value": [old, new],
        ".invalid-key": [key],
    }
    assert registry.levels == {f"{source}.{target}-value": "NONE" for target in ["valid", "invalid"]}
    assert "cannot register" not in server.output()


@pytest.mark.parametrize("obstacle", ["give stipule access", "set its compatibility"])
def test_forwarding_goes_on_without_a_subject(stipule, broker, registry, topic, config, obstacle):
    schema_id = registry.add(f"{topic}-value", record("n"))
    registry.add(f"{topic}.valid-value", record("n"))
    registry.add(f"{topic}.invalid-value", {"schema": '"long"'})
    levels = {f"{topic}.invalid-value": "FULL"}
    registry.levels, registry.is_read_only = dict(levels), obstacle == "give stipule access"
    server = stipule.serve(contract(stipule, topic, ENFORCED.format(topic)), config=config)
    for count in 1, 2:
        broker.produce(topic, [framed(schema_id, b"\x02"), framed(schema_id, b"\x20")])
        wait_until_equal(lambda: len(broker.read(f"{topic}.invalid")), count)
    (warning,) = (line for line in server.output().splitlines() if "cannot register" in line)
    assert f"{topic}.invalid-value" in warning and obstacle in warning
    assert registry.levels == levels


def test_replay_registers_subjects_and_keeps_what_it_cannot_judge(stipule, broker, registry, topic, config):
    one, other = (registry.add(f"{topic}-value", record(*fields)) for fields in [("n", "m"), ("n",)])
    broker.produce(topic, [framed(one, b"\x20\x02"), framed(other, b"\x20")])
    server = stipule.serve(contract(stipule, topic, ENFORCED.format(topic)), config=config)
    wait_until_equal(lambda: len(broker.read(f"{topic}.invalid")), 2)
    assert server.stop() == 0 and registry.ids(f"{topic}.valid-value") == []
    for known in registry.versions:
        if known["id"] == other:
            known["schema"] = "{"
    lenient = contract(stipule, topic, ENFORCED.format(topic), "[{name: n, type: bigint}]")
    done = stipule.run("replay", lenient, "--config", stipule.config(config))
    assert "1 message forwarded, 1 still invalid" in done.stdout, done.stderr
    assert one in registry.ids(f"{topic}.valid-value")
