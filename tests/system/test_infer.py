"""`infer` on the reference workload and on a topic, and `serve --discover`."""

import io
import json
import time
from collections import Counter
from decimal import Decimal

import duckdb
import fastavro
import yaml

from harness import Workload
from harness.confluent import StrictRegistry, framed

PERSON = {
    "type": "record",
    "name": "Person",
    "doc": "Someone who signed up",
    "fields": [
        {"name": "blood", "type": "string", "doc": "Their group: A or B", "confluent:tags": ["PII"]},
        {"name": "visits", "type": "long"},
        {"name": "left_on", "type": ["null", {"type": "int", "logicalType": "date"}]},
        {"name": "paid", "type": {"type": "bytes", "logicalType": "decimal", "precision": 7, "scale": 3}},
    ],
}
PEOPLE = [{"blood": f"group{n % 2}", "visits": n, "left_on": None, "paid": Decimal(n)} for n in range(60)]


def test_an_inferred_contract_accepts_clean_messages_and_catches_the_faults(stipule, tmp_path):
    for name in ("sample", "other"):
        (tmp_path / name).mkdir()
    sample = Workload(tmp_path / "sample", 20_000, fault_rate=0, seed=1)
    other = Workload(tmp_path / "other", 20_000, fault_rate=0.05, seed=2)
    inferred = stipule.run("infer", "--input", sample.file)
    assert inferred.returncode == 0, inferred.stderr
    assert "example.org" not in inferred.stdout + inferred.stderr
    assert "email, type: string, format: email, pii: true" in inferred.stdout
    stipule.write("inferred.yaml", inferred.stdout)
    stipule.write("reference.yaml", Workload.contract("orders"))

    def violations(contract):
        stipule.run("check", contract, "--input", other.file, "--violations", "found.jsonl")
        rows = map(json.loads, (tmp_path / "found.jsonl").read_bytes().splitlines())
        return {row["kafka_offset"]: row["rule"] for row in rows}

    faults, found = violations("reference.yaml"), violations("inferred.yaml")
    assert Counter(faults.values()) == other.violations
    accepted = 1 - len(found.keys() - faults.keys()) / (20_000 - len(faults))
    missed = {faults[line] for line in faults.keys() - found.keys()}
    print(f"accepts {accepted:.3%} of clean messages, and misses {missed or 'no kind of fault'}")
    assert accepted >= 0.999
    assert len(other.violations) - len(missed) >= 11


def test_a_topic_is_inferred_and_one_without_a_contract_is_discovered(stipule, broker):
    known, unknown = broker.create_topic(), broker.create_topic()
    broker.produce(known, [json.dumps({"id": number, "sent_at": 1772359200000 + number}) for number in range(50)])
    inferred = stipule.run("infer", "--topic", known, "--config", stipule.config({"kafka": broker.plain()})).stdout
    assert "{name: id, type: bigint, nullable: false, unique: true}" in inferred
    assert "encoding: epoch_millis" in inferred

    server = stipule.serve(stipule.write("inferred.yaml", inferred), "--discover", config={"kafka": broker.plain()})
    server.wait_for(lambda: f'stipule_topic_covered{{topic="{unknown}"}} 0' in server.metrics(), "the other topic")
    rows = server.sql(f"SELECT topic, contract FROM topics WHERE topic IN ('{known}', '{unknown}')")
    assert {row["topic"]: row["contract"] for row in rows} == {known: known, unknown: None}


def fields(text):
    return {field.pop("name"): field for field in yaml.safe_load(text.replace(",3)", ";3)"))["schema"]}


def assert_is_person(text):
    assert yaml.safe_load(text)["description"] == "Someone who signed up"
    assert fields(text) == {
        "blood": {"type": "string", "nullable": False, "pii": True, "description": "Their group: A or B"},
        "visits": {"type": "bigint", "nullable": False},
        "left_on": {"type": "date", "encoding": "epoch_days", "max_null_rate": "learned"},
        "paid": {"type": "decimal(7;3)", "nullable": False},
    }
    assert "group1" not in text


def test_the_schema_of_an_avro_or_parquet_file_is_used(stipule, tmp_path):
    with open(tmp_path / "people.avro", "wb") as file:
        fastavro.writer(file, PERSON, PEOPLE)
    assert_is_person(stipule.run("infer", "--input", "people.avro").stdout)

    rows = """SELECT 1.5::decimal(9,3) AS "unit price", NULL::date AS day, 2.0::double AS ratio FROM range(50)"""
    duckdb.sql(rows).write_parquet(str(tmp_path / "rows.parquet"))
    types = {name: it["type"] for name, it in fields(stipule.run("infer", "--input", "rows.parquet").stdout).items()}
    assert types == {"unit price": "decimal(9;3)", "day": "date", "ratio": "double"}


def test_the_schema_comes_from_the_registry_by_subject_or_by_id(stipule, broker):
    def encoded(person):
        fastavro.schemaless_writer(out := io.BytesIO(), PERSON, person)
        return out.getvalue()

    proto = 'syntax = "proto3"; message Other { string a = 1; } message Hit { int32 n = 1; optional string note = 2; }'
    json_schema = {"type": "object", "properties": {"n": {"type": "number", "description": "A score"}}}
    avro, protobuf, framed_json = (broker.create_topic() for _ in range(3))
    with StrictRegistry() as registry:
        by_record_name = registry.add("Person", {"schema": json.dumps(PERSON)})
        broker.produce(avro, [framed(by_record_name, encoded(person)) for person in PEOPLE])
        hits = registry.add(f"{protobuf}-value", {"schemaType": "PROTOBUF", "schema": proto})
        broker.produce(protobuf, [framed(hits, b"\x02\x02\x08\x07")] * 50)
        scores = registry.add(f"{framed_json}-value", {"schemaType": "JSON", "schema": json.dumps(json_schema)})
        broker.produce(framed_json, [framed(scores, b'{"n": 1}')] * 50)
        config = stipule.config({"kafka": broker.plain(), "registry": {"url": registry.url}})

        def infer(topic):
            done = stipule.run("infer", "--topic", topic, "--config", config)
            assert done.returncode == 0 and "gave 0 incidents" in done.stderr, done.stderr
            return done.stdout

        assert_is_person(infer(avro))
        assert {name: it["type"] for name, it in fields(infer(protobuf)).items()} == {"n": "int", "note": "string"}
        assert fields(infer(framed_json))["n"].items() >= {"type": "double", "description": "A score"}.items()
    without = stipule.run("infer", "--topic", avro, "--config", stipule.config({"kafka": broker.plain()}))
    assert "format: text" in without.stdout and "no `registry` is configured" in without.stderr


def test_a_pattern_gives_each_kind_of_topic_its_contract(stipule, broker, tmp_path):
    prefix = broker.new_name()
    for name in "events", "late", "table", "logs", "empty", "app-store-changelog":
        broker.create_topic(f"{prefix}.{name}")
    broker.create_topic(f"{prefix}.users", config={"cleanup.policy": "compact"})
    now, producer = int(time.time() * 1000), broker.producer()
    for n in range(100):
        at, loaded_at = now - (100 - n) * 60_000, now - 86_400_000 + n
        producer.produce(f"{prefix}.events", json.dumps({"due_at": at + 9**9, "seen": 1, "sent_at": at}), timestamp=at)
        producer.produce(f"{prefix}.late", json.dumps({"created_at": at - 9**9}), timestamp=at)
        producer.produce(f"{prefix}.table", json.dumps({"code": f"c{n}"}), timestamp=loaded_at)
        producer.produce(f"{prefix}.logs", f"ada{n}@example.org signed in", timestamp=at)
        producer.produce(f"{prefix}.app-store-changelog", "{}", timestamp=at)
        user = None if n % 10 == 9 else json.dumps({"visits": 1, "login": f"u{n % 7}"})
        producer.produce(f"{prefix}.users", user, key=f"u{n % 7}", timestamp=at)
    assert producer.flush(30) == 0

    config = stipule.config({"kafka": broker.plain()})
    done = stipule.run("infer", "--topic", f"^{prefix}[.]", "--output", "out", "--config", config)
    assert (done.returncode, done.stdout) == (0, ""), done.stderr
    assert f"{prefix}.empty: it has no message" in done.stderr and "changelog: left out" in done.stderr
    found = {file.stem.split(".")[-1]: yaml.safe_load(file.read_text()) for file in (tmp_path / "out").iterdir()}
    assert {name: (it.get("source"), it.get("primary_key"), "sla" in it) for name, it in found.items()} == {
        "events": ({"event_time": "sent_at"}, None, True),
        "late": (None, None, True),
        "table": (None, None, False),
        "logs": ({"format": "text"}, None, True),
        "users": ({"envelope": "upsert"}, ["login"], True),
    }
    report = stipule.run("check", "out", "--from", "earliest", "--config", config, "--format", "json")
    assert [it["invalid_messages"] for it in json.loads(report.stdout)["contracts"]] == [0] * 5
