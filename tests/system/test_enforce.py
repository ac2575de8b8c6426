"""Forwarding to the valid and the invalid topic, and replaying the invalid one."""

import json
from pathlib import Path

import pytest

from harness import Broker, Record, Stipule, wait_for, wait_until_equal

CONTRACT = """
name: {topic}
version: 2
mode: {mode}
quarantine: {{valid: {topic}.valid, invalid: {topic}.invalid, violations: {topic}.violations}}
schema:
  - {{name: id, type: bigint, unique: true}}
  - {{name: status, type: string, enum: [{statuses}]}}
  - {{name: email, type: string, format: email, pii: true}}
"""


@pytest.fixture
def topic(broker: Broker) -> str:
    topic = broker.create_topic(partitions=2)
    for purpose in "valid", "invalid", "violations":
        broker.create_topic(f"{topic}.{purpose}", partitions=2)
    return topic


def contract(stipule: Stipule, topic: str, statuses: str = "new", mode: str = "enforce") -> Path:
    return stipule.write("contract.yaml", CONTRACT.format(topic=topic, statuses=statuses, mode=mode))


def order(number: int, status: str = "new", **fields: str) -> str:
    return json.dumps({"id": number, "status": status, **fields})


def wait_for_records(broker: Broker, topic: str, count: int) -> list[Record]:
    wait_until_equal(lambda: len(broker.read(topic)), count)
    return broker.read(topic)


def kept(record: Record, headers: int | None = None) -> tuple[object, ...]:
    return record.partition, record.timestamp, record.key, record.value, record.headers[:headers]


def test_messages_are_forwarded_byte_for_byte(stipule: Stipule, broker: Broker, topic: str) -> None:
    headers = [("trace", b"\xff"), ("trace", None), ("empty", b"")]
    large = order(4, email="a" * 2_000 + "@example.org")
    values = [order(1) + "  \n", None, order(1, "lost", email="jo(at)example.org"), b"\xff\x00", large, order(5)]
    broker.produce(topic, values, key=b"\x00key", headers=headers, partition=1)
    config = {"limits": {"message_bytes": 1_000}}
    stipule.serve(contract(stipule, topic), "--brokers", broker.address, config=config)

    source = broker.read(topic)
    valid, invalid = wait_for_records(broker, f"{topic}.valid", 3), wait_for_records(broker, f"{topic}.invalid", 3)
    assert [kept(record) for record in valid] == [kept(source[offset]) for offset in (0, 1, 5)]
    assert [kept(record, 3) for record in invalid] == [kept(source[offset]) for offset in (2, 3, 4)]
    assert invalid[0].headers[3:] == [
        ("stipule.contract", topic.encode()),
        ("stipule.contract_version", b"2"),
        ("stipule.rules", b'["email.format","id.unique","status.enum"]'),
        ("stipule.topic", topic.encode()),
        ("stipule.partition", b"1"),
        ("stipule.offset", b"2"),
    ]
    violations = [json.loads(record.value or "") for record in wait_for_records(broker, f"{topic}.violations", 5)]
    assert sorted((it["kafka_offset"], it["rule"]) for it in violations) == [
        (2, "email.format"),
        (2, "id.unique"),
        (2, "status.enum"),
        (3, "decode"),
        (4, "decode"),
    ]
    assert "jo(at)" not in str(violations)


def test_the_violations_topic_is_uncapped_and_needs_no_enforcing(stipule: Stipule, broker: Broker, topic: str) -> None:
    broker.produce(topic, [order(number, "lost") for number in range(500)])
    config = {"limits": {"rule_violations": 10}}
    stipule.serve(contract(stipule, topic, mode="monitor"), "--brokers", broker.address, config=config)
    wait_for_records(broker, f"{topic}.violations", 500)
    assert broker.read(f"{topic}.valid") == broker.read(f"{topic}.invalid") == []


def test_a_lost_state_folder_leaves_no_gap_and_no_repeat(stipule: Stipule, broker: Broker, topic: str) -> None:
    arguments = contract(stipule, topic), "--brokers", broker.address, "--from", "latest"
    broker.produce(topic, [order(0)], partition=1)
    first = stipule.serve(*arguments)
    first.wait_for_status(topic, "source.readable", "ok")
    wait_until_equal(lambda: first.value("SELECT count(*) FROM monitor.partitions"), 2)
    broker.produce(topic, [order(1)], partition=0)
    wait_for_records(broker, f"{topic}.valid", 1)
    first.kill()
    broker.produce(topic, [order(2)], partition=0)
    broker.produce(topic, [order(3)], partition=1)
    stipule.serve(*arguments)
    forwarded = wait_for_records(broker, f"{topic}.valid", 3)
    assert sorted(json.loads(record.value or "")["id"] for record in forwarded) == [1, 2, 3]


def test_a_target_that_refuses_breaches_readable_and_loses_nothing(
    stipule: Stipule, broker: Broker, topic: str
) -> None:
    broker.delete_topic(f"{topic}.invalid")
    broker.create_topic(f"{topic}.invalid", config={"max.message.bytes": "100"})
    other = broker.create_topic()
    files = contract(stipule, topic), stipule.write("other.yaml", f"name: {other}\nschema: [{{name: id, type: int}}]")
    server = stipule.serve(*files, "--brokers", broker.address, config={"source": {"stalled_after": "8s"}})
    broker.produce(topic, [order(1, "lost"), order(2)], partition=1)
    server.wait_for_status(topic, "source.readable", "breached", reason=f"topic {topic}.invalid took no message")
    broker.produce(other, ["{}"])
    wait_until_equal(lambda: server.messages(other), 1)
    assert server.slo(other, "source.readable")["status"] == "ok"

    # No checkpoint of the counts can be taken now, but a silence still outlives a crash.
    assert stipule.run("silence", other, "--for", "1h", "--reason", "kept", "--url", server.url).returncode == 0
    state = server.log.parent / "stipule-state"
    server.wait_for(lambda: any(b"kept" in path.read_bytes() for path in state.glob("checkpoint-*")), "the silence")
    server.kill()
    server.start()
    assert server.value("SELECT reason FROM silences") == "kept"
    wait_until_equal(lambda: server.messages(other), 1)

    broker.delete_topic(f"{topic}.invalid")
    broker.create_topic(f"{topic}.invalid")
    server.wait_for_status(topic, "source.readable", "ok")
    wait_for_records(broker, f"{topic}.invalid", 1)
    wait_for_records(broker, f"{topic}.valid", 1)


def test_replay_forwards_what_now_passes_once(stipule: Stipule, broker: Broker, topic: str) -> None:
    values = [order(1), order(2, "paid"), order(3, "lost"), order(1, "paid")]
    broker.produce(topic, values, key="k", headers=[("trace", b"1")], partition=1)
    server = stipule.serve(contract(stipule, topic), "--brokers", broker.address)
    wait_for(lambda: len(broker.read(f"{topic}.invalid")) == 3, "the quarantined messages")
    assert server.stop() == 0

    def replay(statuses: str, *options: str) -> tuple[int, int, dict[str, int]]:
        file = contract(stipule, topic, statuses)
        replayed = stipule.run("replay", file, "--brokers", broker.address, "--format", "json", *options)
        assert replayed.returncode == 1, replayed.stderr
        (report,) = json.loads(replayed.stdout)["contracts"]
        return report["valid_messages"], report["invalid_messages"], report["rules"]

    assert replay("new, paid", "--dry-run") == (1, 2, {"id.unique": 1, "status.enum": 1})
    assert len(broker.read(f"{topic}.valid")) == 1
    assert replay("new, paid") == (1, 2, {"id.unique": 1, "status.enum": 1})
    assert replay("new, paid") == (0, 2, {"id.unique": 1, "status.enum": 1})
    assert replay("new, paid, lost") == (1, 1, {"id.unique": 1})
    assert [kept(record) for record in broker.read(f"{topic}.valid")] == [kept(it) for it in broker.read(topic)[:3]]
    last = dict(broker.read(f"{topic}.invalid")[-1].headers)
    assert (last["stipule.rules"], last["stipule.topic"], last["stipule.offset"]) == (
        b'["id.unique"]',
        topic.encode(),
        b"3",
    )


def test_a_rule_that_fails_at_its_limit_pages(stipule: Stipule, broker: Broker, topic: str) -> None:
    config = {"limits": {"view_state_bytes": 100_000}}
    server = stipule.serve(contract(stipule, topic), "--brokers", broker.address, config=config)
    broker.produce(topic, [order(number) for number in range(5_000)])
    server.wait_for_status(topic, "source.readable", "breached", reason="forwarded without the rule id.unique")
