"""Forwarding to the valid and the invalid topic, and replaying the invalid one."""

import base64
import json
import random
from pathlib import Path

import pytest
from confluent_kafka import TopicPartition

from harness import Broker, Record, Stipule, get, wait_for, wait_until_equal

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


def test_a_target_that_refuses_holds_up_only_its_contract(stipule: Stipule, broker: Broker, topic: str) -> None:
    broker.configure_topic(f"{topic}.invalid", "max.message.bytes", 100)
    other = broker.create_topic()
    files = contract(stipule, topic), stipule.write("other.yaml", f"name: {other}\nschema: [{{name: id, type: int}}]")
    config = {"source": {"stalled_after": "8s"}, "checkpoint_interval": "1s"}
    server = stipule.serve(*files, "--brokers", broker.address, config=config)
    broker.produce(topic, [order(1, "lost"), order(2)], partition=1)
    server.wait_for_status(topic, "source.readable", "breached", reason=f"topic {topic}.invalid took no message")
    assert f"for offset 0 in partition 1 of {topic}" in server.slo(topic, "source.readable")["reason"]
    broker.produce(other, ["{}"] * 1_010)
    wait_until_equal(lambda: server.messages(other), 1_010)
    assert server.slo(other, "source.readable")["status"] == "ok"

    state = server.log.parent / "stipule-state"
    for _ in range(2):
        before = max(state.glob("checkpoint-*"), default=None)
        server.wait_for(lambda old=before: max(state.glob("checkpoint-*"), default=None) != old, "a checkpoint", 8)
    get(f"{server.url}/readyz")
    (spool,) = state.glob(f"forward/{topic}/spool-*")
    assert (spool.stat().st_mode & 0o777, spool.parent.stat().st_mode & 0o777) == (0o600, 0o700)

    # Now only the checkpoint and the spool have these messages.
    server.kill()
    for deletion in broker.admin.delete_records(
        [TopicPartition(topic, 1, 2), TopicPartition(other, 0, 1_010)]
    ).values():
        deletion.result(60)
    server.start()
    assert (server.messages(topic), server.messages(other)) == (2, 1_010)
    broker.configure_topic(f"{topic}.invalid", "max.message.bytes", 1_000_000)
    broker.produce(topic, [order(3)], partition=1)
    assert [record.value for record in wait_for_records(broker, f"{topic}.valid", 2)] == [
        order(2).encode(),
        order(3).encode(),
    ]
    assert [record.value for record in broker.read(f"{topic}.invalid")] == [order(1, "lost").encode()]
    server.wait_for_status(topic, "source.readable", "ok")
    assert not spool.exists()


def test_messages_that_each_fit_a_target_get_through(stipule: Stipule, broker: Broker, topic: str) -> None:
    broker.configure_topic(f"{topic}.valid", "max.message.bytes", 1_500)
    chance = random.Random(1)
    values = [order(number, note=chance.randbytes(500).hex()) for number in range(500)]
    broker.produce(topic, values, partition=0)
    server = stipule.serve(contract(stipule, topic), "--brokers", broker.address)
    assert [record.value for record in wait_for_records(broker, f"{topic}.valid", 500)] == [
        it.encode() for it in values
    ]
    assert "cannot forward" not in server.output()


def test_the_largest_message_of_a_default_topic_fits_another(stipule: Stipule, broker: Broker, topic: str) -> None:
    # It has no repeats, which are all that LZ4 makes use of.
    value = base64.b64encode(random.Random(1).randbytes(800_000))[:1_048_510]
    broker.produce(topic, [value], {"message.max.bytes": 2_000_000})
    server = stipule.serve(contract(stipule, topic), "--brokers", broker.address)
    (record,) = wait_for_records(broker, f"{topic}.invalid", 1)
    assert record.value == value and "stipule.rules" in dict(record.headers)
    assert "cannot forward" not in server.output()


@pytest.mark.parametrize("last_transaction", ["confirmed", "committed", "aborted"])
def test_offsets_that_expired_during_a_crash_leave_no_gap_and_no_repeat(
    stipule: Stipule, broker: Broker, topic: str, last_transaction: str
) -> None:
    server = stipule.serve(contract(stipule, topic), "--brokers", broker.address, config={"deployment": "d"})
    state = server.log.parent / "stipule-state"
    journal = state / "forward" / topic / "journal"
    for number in range(2):
        broker.produce(topic, [order(number)], partition=0)
        wait_for_records(broker, f"{topic}.valid", number + 1)
    wait_for(lambda: journal.read_text().endswith("committed\n"), "the confirmation")
    server.kill()
    for checkpoint in state.glob("checkpoint-*"):
        checkpoint.unlink()
    broker.forget_group(f"stipule.d.{topic}")
    broker.produce(topic, [order(2), order(3)], partition=0)

    # The journal is made to look as it does after a crash just before, or just after, a commit.
    noted = json.loads(journal.read_text().splitlines()[0])
    if last_transaction == "aborted":
        producer = broker.producer({"transactional.id": f"stipule.d.{topic}"})
        producer.init_transactions(60)
        producer.begin_transaction()
        offsets: list[int] = []
        producer.produce(f"{topic}.valid", order(2), partition=0, on_delivery=lambda _, it: offsets.append(it.offset()))
        producer.flush(60)
        noted["positions"] = noted["in_doubt"]["positions"]
        noted["in_doubt"]["positions"] = [{**position, "offset": 3} for position in noted["positions"]]
        noted["in_doubt"]["witness"]["offset"] = offsets[0]
    if last_transaction != "confirmed":
        journal.write_text(json.dumps(noted) + "\n")

    server.start()
    wait_for(lambda: any(record.value == order(3).encode() for record in broker.read(f"{topic}.valid")), "the last")
    assert [json.loads(record.value or "")["id"] for record in broker.read(f"{topic}.valid")] == [0, 1, 2, 3]


def test_replay_forwards_what_now_passes_once(stipule: Stipule, broker: Broker, topic: str) -> None:
    values = [order(1), order(2, "paid"), order(3, "lost"), order(1, "paid")]
    broker.produce(topic, values, key="k", headers=[("trace", b"1")], partition=1)
    server = stipule.serve(contract(stipule, topic), "--brokers", broker.address)
    wait_for(lambda: len(broker.read(f"{topic}.invalid")) == 3, "the quarantined messages")
    assert server.stop() == 0

    def replay(statuses: str, *options: str) -> tuple[int, int, dict[str, int]]:
        file = contract(stipule, topic, statuses)
        config = stipule.config({"deployment": "d"})
        replayed = stipule.run(
            "replay", file, "--brokers", broker.address, "--config", config, "--format", "json", *options
        )
        assert replayed.returncode == 1, replayed.stderr
        (report,) = json.loads(replayed.stdout)["contracts"]
        return report["valid_messages"], report["invalid_messages"], report["rules"]

    assert replay("new, paid", "--dry-run") == (1, 2, {"id.unique": 1, "status.enum": 1})
    assert len(broker.read(f"{topic}.valid")) == 1
    assert replay("new, paid") == (1, 2, {"id.unique": 1, "status.enum": 1})
    broker.forget_group(f"stipule.d.{topic}.replay")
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
    server.wait_for_status(
        topic, "source.readable", "breached", reason="not forwarded, since id.unique cannot be checked"
    )
