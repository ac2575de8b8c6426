"""`kill -9` at seeded random moments under load, with the broker restarting in between.

STIPULE_KILLS sets how many times, and STIPULE_SEED the moments.
"""

import json
import os
import random
import threading
import time
from collections import Counter
from datetime import datetime

from harness import Broker, Stipule, Workload, wait_until_equal

KILLS = int(os.environ.get("STIPULE_KILLS", "10"))
SEED = int(os.environ.get("STIPULE_SEED", "1"))
MESSAGES_PER_KILL = 3_000
KILLS_PER_BROKER_RESTART = 5 if KILLS <= 10 else 10
PARTITIONS = 3

ADDITIONS = """
mode: enforce
quarantine: {{valid: {topic}.valid, invalid: {topic}.invalid, violations: {topic}.violations}}
views:
  - name: by_window
    sql: >
      SELECT date_bin(INTERVAL '10 seconds', created_at) AS start, count(*) AS orders, sum(quantity) AS items
      FROM orders WHERE created_at IS NOT NULL GROUP BY 1
"""


class Load:
    """Writes messages at an even pace, each under its number as key, as far as it has been allowed."""

    def __init__(self, broker: Broker, topic: str, messages: list[bytes]) -> None:
        self.allowed = 0
        self.errors: list[object] = []
        self._producer = broker.producer({"message.timeout.ms": 0})
        self._thread = threading.Thread(target=self._write, args=(topic, messages), daemon=True)
        self._thread.start()

    def _write(self, topic: str, messages: list[bytes]) -> None:
        for number, message in enumerate(messages):
            while number >= self.allowed:
                self._producer.poll(0.05)
            self._producer.produce(topic, message, str(number), number % PARTITIONS, self._delivered)
            if number % 20 == 0:
                self._producer.poll(0)
                time.sleep(0.02)

    def _delivered(self, error: object, _: object) -> None:
        if error:
            self.errors.append(error)

    def finish(self) -> None:
        self._thread.join()
        assert self._producer.flush(120) == 0 and not self.errors


def windows(messages: list[bytes]) -> dict[int, tuple[int, int]]:
    orders: Counter[int] = Counter()
    items: Counter[int] = Counter()
    for message in messages:
        try:
            order = json.loads(message)
            start = int(datetime.fromisoformat(order["created_at"]).timestamp()) // 10 * 10
        except ValueError:
            continue
        orders[start] += 1
        items[start] += order["quantity"]
    return {start: (orders[start], items[start]) for start in orders}


def test_counts_and_forwarding_are_exact_through_kills(stipule: Stipule, broker: Broker) -> None:
    workload, chance = Workload(stipule.folder, KILLS * MESSAGES_PER_KILL, 0.05, SEED), random.Random(SEED)
    topic = broker.create_topic(partitions=PARTITIONS)
    for purpose in "valid", "invalid", "violations":
        broker.create_topic(f"{topic}.{purpose}", PARTITIONS)
    contract = stipule.write("orders.yaml", workload.contract(topic) + ADDITIONS.format(topic=topic))
    server = stipule.serve(contract, "--brokers", broker.address, config={"checkpoint_interval": "1s"})
    load = Load(broker, topic, workload.messages)

    counts_at_kills = []
    for kill in range(1, KILLS + 1):
        load.allowed += MESSAGES_PER_KILL
        if kill % KILLS_PER_BROKER_RESTART == 3:
            time.sleep(chance.uniform(0.5, 2))
            chance.choice([broker.kill, broker.stop])()
            broker.start()
        # One kill in five comes during the start, and the others while messages flow.
        if chance.random() < 0.8:
            server.wait_for(server.answers, "its first answer")
            restored = server.messages("orders")
            server.wait_for(
                lambda seen=restored: server.messages("orders") not in (seen, 0) or seen == load.allowed, "news"
            )
            counts_at_kills.append(restored)
        time.sleep(chance.uniform(0, 2.5))
        assert server.is_running, server.output()
        server.kill()
        server.spawn()
    load.finish()
    assert len(set(counts_at_kills)) > 2, "checkpoints were taken and restored"

    server.wait_for(server.answers, "its first answer")
    wait_until_equal(lambda: server.messages("orders"), len(workload.messages), seconds=180)
    assert server.violations("orders") == workload.violations
    rows = server.sql("SELECT * FROM by_window")
    found = {int(datetime.fromisoformat(row["start"]).timestamp()): (row["orders"], row["items"]) for row in rows}
    assert found == windows(workload.messages)

    faulty = sum(workload.violations.values())
    wait_until_equal(lambda: len(broker.read(f"{topic}.valid")), len(workload.messages) - faulty, seconds=120)
    assert server.stop() == 0
    valid, invalid, violations = (broker.read(f"{topic}.{it}") for it in ("valid", "invalid", "violations"))
    assert sorted((int(it.key or ""), it.value) for it in valid + invalid) == list(enumerate(workload.messages))
    for records in valid, invalid:
        for partition in range(PARTITIONS):
            numbers = [int(record.key or "") for record in records if record.partition == partition]
            assert numbers == sorted(numbers)
            assert {number % PARTITIONS for number in numbers} == {partition}
    rules = [rule for record in invalid for rule in json.loads(dict(record.headers)["stipule.rules"] or "")]
    assert Counter(rules) == workload.violations
    assert Counter(json.loads(record.value or "")["rule"] for record in violations) == workload.violations


def test_forwarding_is_exact_through_kills_while_a_target_comes_and_goes(stipule: Stipule, broker: Broker) -> None:
    workload, chance = Workload(stipule.folder, KILLS * 1_000, 0.05, SEED), random.Random(SEED)
    topic = broker.create_topic(partitions=PARTITIONS)
    for purpose in "valid", "invalid", "violations":
        broker.create_topic(f"{topic}.{purpose}", PARTITIONS)
    contract = stipule.write("orders.yaml", workload.contract(topic) + ADDITIONS.format(topic=topic))
    server = stipule.serve(contract, "--brokers", broker.address, config={"checkpoint_interval": "1s"})
    state = server.log.parent / "stipule-state"
    server.wait_for_status("orders", "source.readable", "ok")
    load = Load(broker, topic, workload.messages)

    for kill in range(KILLS):
        is_stuck = kill % 3 != 2
        broker.configure_topic(f"{topic}.invalid", "max.message.bytes", 100 if is_stuck else 1_000_000)
        load.allowed += 1_000
        if kill % 3 == 0:
            server.wait_for(lambda: any(state.glob("forward/orders/spool-*")), "a spool")
        time.sleep(chance.uniform(0, 4))
        assert server.is_running, server.output()
        server.kill()
        checkpoints = sorted(state.glob("checkpoint-*"))
        if len(checkpoints) > 1 and chance.random() < 0.5:
            checkpoints[-1].unlink()
        server.start()
    load.finish()
    broker.configure_topic(f"{topic}.invalid", "max.message.bytes", 1_000_000)

    wait_until_equal(lambda: server.messages("orders"), len(workload.messages), seconds=180)
    assert server.violations("orders") == workload.violations
    faulty = sum(workload.violations.values())
    wait_until_equal(lambda: len(broker.read(f"{topic}.valid")), len(workload.messages) - faulty, seconds=120)
    assert server.stop() == 0
    valid, invalid, violations = (broker.read(f"{topic}.{it}") for it in ("valid", "invalid", "violations"))
    assert sorted((int(it.key or ""), it.value) for it in valid + invalid) == list(enumerate(workload.messages))
    assert Counter(json.loads(record.value or "")["rule"] for record in violations) == workload.violations
    assert not any(state.glob("forward/orders/spool-*"))
