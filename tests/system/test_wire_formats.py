"""Messages written by Confluent's serializers, through a real broker and a stand-in for the registry."""

from collections.abc import Iterator
from pathlib import Path

import pytest

from harness import Broker, Stipule, Workload, wait_until_equal
from harness.registry import Registry
from harness.serializers import FORMATS, serialize


@pytest.fixture
def registry() -> Iterator[Registry]:
    with Registry() as registry:
        yield registry


def produce(
    broker: Broker, topic: str, registry: Registry, lines: list[bytes], wire_format: str, in_headers: bool = False
) -> None:
    producer = broker.producer()
    for payload, headers in serialize(lines, wire_format, registry.url, topic, in_headers):
        producer.produce(topic, payload, headers=[*headers])
    assert producer.flush(60) == 0


@pytest.mark.parametrize("in_headers", [False, True], ids=["id in payload", "id in header"])
@pytest.mark.parametrize("wire_format", FORMATS)
def test_each_format_gives_the_same_counts(
    broker: Broker, registry: Registry, stipule: Stipule, tmp_path: Path, wire_format: str, in_headers: bool
) -> None:
    topic, workload = broker.create_topic(), Workload(tmp_path, 2_000, fault_rate=0.1)
    produce(broker, topic, registry, workload.messages, wire_format, in_headers)
    contract = stipule.write("orders.yaml", Workload.contract(topic))
    server = stipule.serve(contract, config={"kafka": broker.plain(), "registry": {"url": registry.url}})
    wait_until_equal(lambda: server.violations("orders"), workload.violations)
    assert server.messages("orders") == 2_000
    payload = server.value("SELECT payload FROM violations WHERE rule = 'email.format' LIMIT 1")
    assert '"email":"***"' in payload
    assert '"currency":"' in payload


def test_a_registry_that_is_down_blames_no_producer(
    broker: Broker, registry: Registry, stipule: Stipule, tmp_path: Path
) -> None:
    topic, workload = broker.create_topic(), Workload(tmp_path, 300, fault_rate=0)
    for index, wire_format in enumerate(FORMATS):
        produce(broker, topic, registry, workload.messages[index::3], wire_format)
    registry.is_down = True
    contract = stipule.write("orders.yaml", Workload.contract(topic))
    config = {"kafka": broker.plain(), "registry": {"url": registry.url}, "source": {"stalled_after": "2 seconds"}}
    checked = stipule.run("check", contract, "--brokers", broker.address, "--config", stipule.config(config))
    assert checked.returncode == 2
    assert "schema registry answered 503" in checked.stderr
    server = stipule.serve(contract, config=config)
    server.wait_for_status("orders", "source.readable", "breached", "schema registry answered 503")
    registry.is_down = False
    wait_until_equal(lambda: server.messages("orders"), 300)
    assert server.violations("orders") == {}
