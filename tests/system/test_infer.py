"""`infer` on the reference workload and on a topic, and `serve --discover`."""

import json
from collections import Counter

from harness import Workload


def test_an_inferred_contract_accepts_clean_messages_and_catches_the_faults(stipule, tmp_path):
    for name in ("sample", "other"):
        (tmp_path / name).mkdir()
    sample = Workload(tmp_path / "sample", 20_000, seed=1)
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
