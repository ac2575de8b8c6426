"""Messages written by Confluent's serializers, through a real broker, and a real or a stand-in registry."""

import json
from collections.abc import Iterator
from pathlib import Path

import pytest

from harness import Broker, Stipule, Workload, get, wait_until_equal
from harness.registry import Apicurio, Registry
from harness.serializers import FORMATS, serialize


@pytest.fixture
def registry() -> Iterator[Registry]:
    with Registry() as registry:
        yield registry


@pytest.fixture(scope="module")
def apicurio(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Apicurio]:
    with Apicurio(tmp_path_factory.mktemp("apicurio")) as apicurio:
        yield apicurio


def produce(
    broker: Broker,
    topic: str,
    registry: Registry | Apicurio,
    lines: list[bytes],
    wire_format: str,
    in_headers: bool = False,
) -> None:
    producer = broker.producer()
    for payload, headers in serialize(lines, wire_format, registry.url, topic, in_headers):
        producer.produce(topic, payload, headers=[*headers])
    assert producer.flush(60) == 0


# This Apicurio is older than the GUIDs that headers hold.
@pytest.mark.parametrize(
    ("kind", "in_headers"), [("apicurio", False), ("registry", True)], ids=["id in payload", "GUID in header"]
)
@pytest.mark.parametrize("wire_format", FORMATS)
def test_each_format_gives_the_same_counts(
    broker: Broker,
    request: pytest.FixtureRequest,
    stipule: Stipule,
    tmp_path: Path,
    wire_format: str,
    kind: str,
    in_headers: bool,
) -> None:
    registry = request.getfixturevalue(kind)
    topic, workload = broker.create_topic(), Workload(tmp_path, 2_000, fault_rate=0.1)
    produce(broker, topic, registry, workload.messages, wire_format, in_headers)
    contract = stipule.write("orders.yaml", Workload.contract(topic))
    server = stipule.serve(contract, config={"kafka": broker.plain(), "registry": {"url": registry.url}})
    wait_until_equal(lambda: server.violations("orders"), workload.violations)
    wait_until_equal(lambda: server.messages("orders"), 2_000)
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


def test_a_registry_that_hangs_holds_up_only_the_topics_that_need_it(
    broker: Broker, registry: Registry, stipule: Stipule, tmp_path: Path
) -> None:
    framed, plain, workload = broker.create_topic(), broker.create_topic(), Workload(tmp_path, 300, fault_rate=0)
    produce(broker, framed, registry, workload.messages, "avro")
    registry.awake.clear()
    stipule.write("contracts/orders.yaml", Workload.contract(framed))
    stipule.write(
        "contracts/clicks.yaml", f"name: clicks\nsource: {{topic: {plain}}}\nschema: [{{name: id, type: int}}]"
    )
    config = {"kafka": broker.plain(), "registry": {"url": registry.url}, "source": {"stalled_after": "3 seconds"}}
    server = stipule.serve(stipule.folder / "contracts", config=config)
    server.wait_for_status("orders", "source.readable", "breached", "cannot reach the schema registry")
    producer = broker.producer()
    for count in (1, 2, 3):
        producer.produce(plain, b'{"id": "x"}')
        assert producer.flush(60) == 0
        wait_until_equal(lambda: server.violations("clicks"), {"id.type": count})
    server.wait_for_status("clicks", "source.readable", "ok")
    assert server.messages("orders") == 0
    # What waited is in no checkpoint, so it is read after a restart.
    assert server.stop() == 0
    registry.awake.set()
    server.start()
    wait_until_equal(lambda: (server.messages("orders"), server.messages("clicks")), (300, 3))
    assert server.violations("orders") == {}


def test_apicurio_is_read_through_its_own_api(broker: Broker, apicurio: Apicurio, stipule: Stipule) -> None:
    topic, producer = broker.create_topic(), broker.producer()
    size = {"type": "enum", "name": "Size", "symbols": ["S", "M"]}
    shirt = {
        "type": "record",
        "name": "Shirt",
        "fields": [{"name": "n", "type": "long"}, {"name": "size", "type": "Size"}],
    }
    apicurio.create("shop", "size", "AVRO", json.dumps(size))
    references = [{"groupId": "shop", "artifactId": "size", "version": "1", "name": "Size"}]
    avro = apicurio.create("shop", "shirt", "AVRO", json.dumps(shirt), references).to_bytes(8)
    proto = 'syntax = "proto3"; message Other {} message Shirt { int64 n = 1; string size = 2; }'
    protobuf = apicurio.create("shop", "shirt.proto", "PROTOBUF", proto).to_bytes(8)
    producer.produce(topic, b"\0" + avro + b"\x02\x00")
    producer.produce(topic, b"\x04\x02", headers=[("apicurio.value.globalId", avro)])
    producer.produce(topic, b"\0" + protobuf + b"\x07\x0a\x05Shirt" + b"\x08\x03\x12\x01L")
    named = [("apicurio.value.globalId", protobuf), ("apicurio.protobuf.type", b"Shirt")]
    producer.produce(topic, b"\x08\x04\x12\x02XL", headers=[*named])
    producer.produce(topic, b"\0" + (999).to_bytes(8) + b"\x02\x00")
    assert producer.flush(60) == 0
    contract = stipule.write("a.yaml", f"name: shirts\nsource: {{topic: {topic}}}\nschema: {{subject: shop/shirt}}")
    config = {"kafka": broker.plain(), "registry": {"type": "apicurio2", "url": apicurio.own_url}}
    server = stipule.serve(contract, config=config)
    wait_until_equal(lambda: server.violations("shirts"), {"size.enum": 2, "decode": 1})
    rows = server.sql("SELECT n, size FROM shirts ORDER BY n")
    assert [(row["n"], row["size"]) for row in rows] == [(1, "S"), (2, "M"), (3, "L"), (4, "XL")]
    assert server.value("SELECT payload FROM violations WHERE kafka_offset = 3") == '{"n":4,"size":"XL"}'


def test_a_real_registry_takes_the_subject_of_a_target(broker: Broker, apicurio: Apicurio, stipule: Stipule) -> None:
    topic = broker.create_topic()
    valid, invalid = (broker.create_topic(f"{topic}.{target}") for target in ["valid", "invalid"])
    schema = {"schema": json.dumps({"type": "record", "name": "R", "fields": [{"name": "n", "type": "long"}]})}
    schema_id = json.loads(get(f"{apicurio.url}/subjects/{topic}-value/versions", schema))["id"]
    broker.produce(topic, [b"\0" + schema_id.to_bytes(4) + b"\x02"])
    enforced = f"mode: enforce\nquarantine: {{valid: {valid}, invalid: {invalid}}}\n"
    contract = stipule.write("a.yaml", f"name: {topic}\n{enforced}schema: [{{name: n, type: int}}]")
    stipule.serve(contract, config={"kafka": broker.plain(), "registry": {"url": apicurio.url}})
    wait_until_equal(lambda: len(broker.read(valid)), 1)
    # What Connect's converter asks.
    assert json.loads(get(f"{apicurio.url}/subjects/{valid}-value", schema))["id"] == schema_id


@pytest.mark.parametrize("wire_format", ["avro", "protobuf"])
def test_a_subject_that_a_serializer_registered_is_a_contract(
    apicurio: Apicurio, stipule: Stipule, tmp_path: Path, wire_format: str
) -> None:
    list(serialize(Workload(tmp_path, 1, fault_rate=0).messages, wire_format, apicurio.url, "subject"))
    contract = stipule.write("a.yaml", f"name: orders\nschema: {{subject: subject-{wire_format}}}")
    compiled = stipule.run(
        "compile", contract, "--target", "stipule", "--config", stipule.config({"registry": {"url": apicurio.url}})
    )
    assert "{name: created_at, type: timestamp" in compiled.stdout, compiled.stderr
