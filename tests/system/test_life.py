"""Edits, downtime and slow producers, against a real broker."""

import json
import os
import signal
import time
from datetime import datetime

from harness import Sink, stays, wait_for, wait_until_equal
from harness.http import get

HOUR = 3_600


def produce_at(broker, topic, messages):
    """Each message is a time in seconds, a partition and a value."""
    producer = broker.producer()
    for at, partition, value in sorted(messages, key=lambda message: message[0]):
        producer.produce(topic, json.dumps(value), partition=partition, timestamp=int(at * 1_000))
    assert producer.flush(60) == 0


def incidents(server):
    return json.loads(get(f"{server.url}/api/v1/incidents"))["incidents"]


def seconds(text):
    return datetime.fromisoformat(text).timestamp()


def test_a_backlog_gives_the_same_incidents_each_time_and_one_summary(stipule, broker):
    topic, start = broker.create_topic(partitions=3), int(time.time()) // 10 * 10 - 55 * 60
    bad = [range(301, 321), range(1_801, 1_811)]
    messages = [
        (start + second, second % 3, {"n": "x" if any(second in spell for spell in bad) else 1, "pad": "y" * 500})
        for second in range(1, 50 * 60)
    ]
    produce_at(broker, topic, messages)
    contract = stipule.write(
        "t.yaml", f"name: t\nsource: {{topic: {topic}}}\nunknown_fields: allow\nschema: [{{name: n, type: int}}]"
    )
    for fetch_bytes in (1_048_576, 20_000, 100_000):
        with Sink() as sink:
            kafka = {**broker.plain(), "max.partition.fetch.bytes": fetch_bytes}
            config = {"kafka": kafka, "receivers": [{"name": "hook", "webhook": {"url": sink.url}}]}
            server = stipule.serve(contract, config=config)
            server.wait_for_status("t", "n.type", "ok")
            times = [[seconds(it[key]) - start for key in ("started_at", "met_at")] for it in incidents(server)]
            assert sorted(times) == [[301, 930], [1_801, 2_420]]
            wait_for(lambda sink=sink: sink.requests, "the summary")
            (summary,) = [request.json() for request in sink.requests]
            assert (summary["kind"], len(summary["incidents"])) == ("backlog", 2)
            gates = [stipule.run("status", "--url", server.url, "--since", since).returncode for since in ("5m", "30m")]
            assert gates == [0, 1]
            server.kill()


def test_rules_read_back_what_they_need_and_count_none_of_it(stipule, broker):
    orders, customers, now = broker.create_topic(partitions=2), broker.create_topic(partitions=2), time.time()
    produce_at(broker, customers, [(now - 50 * HOUR, 0, {"id": 1}), (now - 60, 1, {"id": 2})])
    produce_at(broker, orders, [(now - 30 * HOUR, 0, {"id": 5}), (now - 20 * HOUR, 0, {"id": 6})])
    produce_at(broker, orders, [(now - 30, 1, {"id": 5}), (now - 20, 1, {"id": 6})])
    contracts = f"""
        name: customers
        source: {{topic: {customers}}}
        schema: [{{name: id, type: int}}]
        ---
        name: orders
        source: {{topic: {orders}}}
        schema: [{{name: id, type: int, unique: {{within: 24 hours}}}}, {{name: customer, type: int$}}]
        """
    path = stipule.write("contracts.yaml", contracts.replace("$", ""))
    server = stipule.serve(path, "--brokers", broker.address)
    server.wait_for_status("orders", "id.unique", "breached", "1 of 2")
    wait_until_equal(lambda: server.messages("customers"), 1)

    stipule.write("contracts.yaml", contracts.replace("$", ", references: {field: customers.id, grace: 1s}"))
    server.wait_for_status("orders", "customer.references", "ok")
    broker.produce(orders, [json.dumps({"id": 10 + key, "customer": key}) for key in (1, 2, 3)])
    server.wait_for_status("orders", "customer.references", "breached", "1 of 3")
    assert server.violations("orders") == {"id.unique": 1, "customer.references": 1}
    assert (server.messages("orders"), server.messages("customers")) == (5, 1)


def test_an_open_transaction_and_a_frozen_process_page_nobody(stipule, broker):
    topic = broker.create_topic()
    contract = stipule.write(
        "t.yaml",
        f"name: t\nsource: {{topic: {topic}}}\nschema: [{{name: n, type: int}}]\nsla: {{freshness: 5 minutes}}",
    )
    config = {"source": {"stalled_after": "8s", "transaction_open_for": "5 minutes"}}
    server = stipule.serve(contract, "--brokers", broker.address, config=config)
    server.wait_for_status("t", "n.type", "ok")
    producer = broker.producer({"transactional.id": topic, "transaction.timeout.ms": 300_000})
    producer.init_transactions(60)
    producer.begin_transaction()
    producer.produce(topic, '{"n": 1}')
    producer.flush(60)
    stays(lambda: server.value("SELECT status FROM contracts"), "ok", 26)
    producer.commit_transaction(60)
    wait_until_equal(lambda: server.messages("t"), 1)

    os.kill(server.pid, signal.SIGSTOP)
    time.sleep(26)
    os.kill(server.pid, signal.SIGCONT)
    server.wait_for(lambda: "did not run for" in server.output(), "it to notice")
    server.wait_for_status("t", "n.type", "ok")
    assert incidents(server) == []


def test_an_enforced_contract_whose_rule_has_stopped_passes_nothing_as_valid(stipule, broker):
    topic, valid, invalid = (broker.create_topic() for _ in range(3))
    contract = stipule.write(
        "t.yaml",
        f"""
        name: t
        mode: enforce
        source: {{topic: {topic}}}
        quarantine: {{valid: {valid}, invalid: {invalid}}}
        schema: [{{name: id, type: string, unique: true}}]
        """,
    )
    ids = [json.dumps({"id": f"{number:0200}"}) for number in range(2_000)]
    server = stipule.serve(contract, "--brokers", broker.address, config={"limits": {"view_state_bytes": 50_000}})
    broker.produce(topic, ids)
    server.wait_for(lambda: any(it["slo"] == "checks.t" for it in incidents(server)), "the operator's incident")
    broker.produce(topic, ids[:10])
    server.wait_for_status("t", "source.readable", "breached", "id.unique cannot be checked")
    assert server.stop() == 0

    stipule.write(server.command[server.command.index("--config") + 1], "{}")
    server.start()
    wait_until_equal(lambda: server.violations("t"), {"id.unique": 10})
    wait_until_equal(lambda: len(broker.read(valid)) + len(broker.read(invalid)), 2_010)
    passed = [record.value for record in broker.read(valid)]
    assert len(passed) == len(set(passed)) < 2_000
