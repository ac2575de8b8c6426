"""Keys, tables and views under a memory budget so small that they are written and merged all the time.

STIPULE_KILLS sets how many times the server is killed, and STIPULE_SEED the moments.
"""

import json
import os
import random
import re
import time
from collections import Counter

from confluent_kafka import TopicPartition

from harness import Broker, Stipule, get, wait_until_equal

KILLS = int(os.environ.get("STIPULE_KILLS", "10"))
SEED = int(os.environ.get("STIPULE_SEED", "1"))
CONFIG = {"memory_budget": "100 KB", "checkpoint_interval": "100ms"}
CUSTOMERS = "name: customers\nsource: {{topic: {}}}\nschema: [{{name: id, type: bigint, unique: {{within: 1 day}}}}]"
ORDERS = """
name: orders
source: {{topic: {}}}
schema: [{{name: customer, type: bigint, references: {{field: customers.id, grace: 1s}}}}]
"""

LATEST = "name: latest\nsource: {{topic: {}, envelope: upsert}}\nschema: [{{name: customer, type: bigint}}]"
VIEWS = """
CREATE MATERIALIZED VIEW by_customer AS SELECT customer, count(*) AS orders FROM orders GROUP BY customer;
CREATE MATERIALIZED VIEW pairs AS SELECT count(*) FROM orders a JOIN orders b ON a.customer = b.customer;
CREATE MATERIALIZED VIEW highest AS SELECT customer FROM by_customer ORDER BY customer DESC LIMIT 1;
"""


def test_keys_are_exact_through_kills(stipule: Stipule, broker: Broker) -> None:
    chance = random.Random(SEED)
    customers, orders = broker.create_topic(), broker.create_topic()
    stipule.write("contracts/customers.yaml", CUSTOMERS.format(customers))
    stipule.write("contracts/orders.yaml", ORDERS.format(orders))
    stipule.write("contracts/latest.yaml", LATEST.format(orders))
    stipule.write("contracts/views.sql", VIEWS)
    server = stipule.serve(stipule.folder / "contracts", "--brokers", broker.address, config=CONFIG)
    producer = broker.producer({"linger.ms": 1})
    known = 0
    restored = set()
    ordered = Counter()
    for _ in range(KILLS):
        # One kill in five comes during the start.
        if chance.random() < 0.8:
            server.wait_for(server.answers, "its first answer")
            restored.add(server.messages("customers"))
            server.wait_for(lambda at=known: server.messages("customers") >= at, "the earlier messages")
        for customer in [*range(known, known + 990), *(chance.randrange(known + 990) for _ in range(10))]:
            producer.produce(customers, json.dumps({"id": customer}))
        known += 990
        for customer in [*(chance.randrange(known) for _ in range(99)), -1]:
            producer.produce(orders, json.dumps({"customer": customer}), key=str(customer))
            ordered[customer] += 1
        assert producer.flush(60) == 0
        time.sleep(chance.uniform(0, 0.3))
        assert server.is_running, server.output()
        server.kill()
        server.spawn()
    server.wait_for(server.answers, "its first answer")
    assert len(restored) > 2, "checkpoints were taken and restored"

    wait_until_equal(lambda: (server.messages("customers"), server.messages("orders")), (KILLS * 1_000, KILLS * 100))
    assert server.violations("customers") == {"id.unique": KILLS * 10}
    wait_until_equal(lambda: server.violations("orders"), {"customer.references": KILLS})
    wait_until_equal(lambda: server.value("SELECT count(*) FROM latest"), len(ordered))
    assert {row["customer"]: row["orders"] for row in server.sql("SELECT * FROM by_customer")} == ordered
    assert server.value("SELECT * FROM pairs") == sum(count**2 for count in ordered.values())
    assert server.value("SELECT * FROM highest") == max(ordered)
    assert server.value("SELECT count(*) FROM resources WHERE disk_bytes > 0 AND memory_bytes > 0") == 3
    assert server.value("SELECT count(*) FROM views WHERE disk_bytes > 0 AND NOT built_in") == 3
    assert "reset" not in server.output()
    state = server.log.parent / "stipule-state"
    server.wait_for(lambda: len(list(state.glob("segments/*"))) < 200, "leftover files to be deleted")


def test_keys_whose_files_are_gone_are_reported_and_read_again(stipule: Stipule, broker: Broker) -> None:
    customers = broker.create_topic()
    contract = stipule.write("customers.yaml", CUSTOMERS.format(customers))
    server = stipule.serve(contract, "--brokers", broker.address, config=CONFIG)
    broker.produce(customers, [json.dumps({"id": customer}) for customer in range(5_000)])
    wait_until_equal(lambda: server.messages("customers"), 5_000)
    assert server.stop() == 0
    state = server.log.parent / "stipule-state"
    number = re.findall(rb'\[\{"file":(\d+)\}', max(state.glob("checkpoint-*")).read_bytes())[0]
    (state / "segments" / f"{int(number):012}").unlink()

    broker.produce(customers, [json.dumps({"id": customer}) for customer in range(5_000)])
    server.start()
    wait_until_equal(lambda: server.messages("customers"), 10_000)
    assert server.violations("customers") == {"id.unique": 5_000}
    assert "has lost its state: its state in" in server.output()
    assert 'stipule_state_resets_total{reason="failed"} 1' in server.metrics()


def test_a_lost_file_of_recent_rows_leaves_every_objective_known(stipule: Stipule, broker: Broker) -> None:
    topic = broker.create_topic()
    contract = stipule.write("a.yaml", f"name: a\nsource: {{topic: {topic}}}\nschema: [{{name: id, type: bigint}}]")
    server = stipule.serve(contract, "--brokers", broker.address)
    broker.produce(topic, [json.dumps({"id": number}) for number in range(5_000)])
    wait_until_equal(lambda: server.messages("a"), 5_000)
    assert server.stop() == 0
    state = server.log.parent / "stipule-state"
    for path in [*state.glob("segments/*"), *sorted(state.glob("checkpoint-*"))[:-1]]:
        path.unlink()

    server.start()
    server.wait_for_status("a", "id.type", "ok")
    assert server.messages("a") == 5_000
    assert "the view a has lost its state" in server.output()
    server.wait_for(lambda: server.value("SELECT count(*) FROM incidents WHERE slo = 'state'"), "the incident")


def test_a_table_keeps_no_copy_of_its_keys_and_says_when_it_lacks_rows(stipule: Stipule, broker: Broker) -> None:
    topic = broker.create_topic()
    contract = stipule.write("latest.yaml", LATEST.format(topic) + "\nprimary_key: [customer]")
    server = stipule.serve(contract, "--brokers", broker.address, config=CONFIG)
    broker.produce(topic, [json.dumps({"customer": customer}) for customer in range(20_000)])
    wait_until_equal(lambda: server.value("SELECT count(*) FROM latest"), 20_000)
    server.wait_for_status("latest", "customer.unique", "ok")
    assert server.value("SELECT sum(state_bytes) FROM views") < 200_000
    assert server.stop() == 0
    for path in (server.log.parent / "stipule-state").glob("segments/*"):
        path.write_bytes(bytes(path.stat().st_size))
    for deletion in broker.admin.delete_records([TopicPartition(topic, 0, 15_000)]).values():
        deletion.result(60)

    def answer() -> object:
        result = json.loads(get(f"{server.url}/api/v1/sql", {"query": "SELECT count(*) AS n FROM latest"}))
        return result["rows"], result["notices"]

    server.start()
    notice = "latest may lack rows: it was reset, and retention had removed earlier messages"
    wait_until_equal(answer, ([{"n": 5_000}], [notice]))
