"""A contract that is slow holds up no other, shows what it costs, and can be mended by an edit."""

import json

from harness import Broker, Stipule, get, wait_until_equal

CONTRACT = "name: {}\nsource: {{topic: {}}}\nschema: [{{name: text, type: string, pattern: '{}'}}]"
EXHAUSTING = json.dumps({"text": "x" + "a" * 40 + "!"})


def test_a_slow_pattern_holds_up_neither_another_contract_nor_its_own_repair(stipule: Stipule, broker: Broker) -> None:
    slow, healthy = broker.create_topic(), broker.create_topic()
    stipule.write("contracts/slow.yaml", CONTRACT.format("slow", slow, r"^(?=.*x)(\w+\s?)+$"))
    stipule.write("contracts/healthy.yaml", CONTRACT.format("healthy", healthy, "x"))
    server = stipule.serve(stipule.folder / "contracts", "--brokers", broker.address, "--threads", "1")
    broker.produce(slow, [EXHAUSTING] * 5)
    wait_until_equal(lambda: server.violations("slow"), {"text.pattern": 5})
    spent = {row["contract"]: row["cpu_seconds"] for row in server.sql("SELECT * FROM monitor.resources")}
    assert spent["slow"] > spent["healthy"]

    # Judging these would take a quarter of an hour.
    broker.produce(slow, [EXHAUSTING] * 100_000)
    for count in range(1, 6):
        broker.produce(healthy, [EXHAUSTING])
        wait_until_equal(lambda: server.messages("healthy"), count)
    assert server.messages("slow") < 100_000

    stipule.write("contracts/slow.yaml", CONTRACT.format("slow", slow, "^y"))
    earlier = server.messages("slow")
    get(f"{server.url}/api/v1/reload", {})
    wait_until_equal(lambda: server.messages("slow"), 100_005)
    (rule,) = server.sql("SELECT checked, violations FROM rules WHERE contract = 'slow' AND rule = 'text.pattern'")
    assert 0 < rule["checked"] == rule["violations"] <= 100_005 - earlier
    assert server.value("SELECT cpu_seconds FROM monitor.resources WHERE contract = 'slow'") > spent["slow"]
    assert 'stipule_contract_cpu_seconds_total{contract="slow"}' in server.metrics()


def test_a_partition_that_only_one_of_two_readers_has_seen_is_read_once_by_each(
    stipule: Stipule, broker: Broker
) -> None:
    topic = broker.create_topic()
    stipule.write("contracts/slow.yaml", CONTRACT.format("slow", f"'^{topic}$'", r"^(?=.*x)(\w+\s?)+$"))
    stipule.write("contracts/healthy.yaml", CONTRACT.format("healthy", topic, "x"))
    server = stipule.serve(stipule.folder / "contracts", "--brokers", broker.address)
    broker.produce(topic, ["{}"])
    wait_until_equal(lambda: (server.messages("slow"), server.messages("healthy")), (1, 1))
    broker.produce(topic, [EXHAUSTING] * 5_000)
    broker.grow_topic(topic, 2)
    broker.produce(topic, ["{}"] * 7, partition=1)
    server.wait_for(lambda: server.value("SELECT count(*) FROM partitions") == 2, "the new partition")

    stipule.write("contracts/slow.yaml", CONTRACT.format("slow", f"'^{topic}$'", "x"))
    get(f"{server.url}/api/v1/reload", {})
    broker.produce(topic, ["{}"], partition=1)
    wait_until_equal(lambda: (server.messages("slow"), server.messages("healthy")), (5_009, 5_009))
