"""The jobs of `compile --target flink`, on Flink with parallelism 2, and `serve` on what they write."""

import json
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack
from datetime import UTC, datetime
from pathlib import Path

import awkward
import pytest

from harness import Broker, Server, Stipule, Workload, stays, wait_until_equal
from harness.flink import FlinkJob

PATIENCE_SECONDS = 300


@pytest.fixture(scope="module")
def broker(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Broker]:
    with Broker(tmp_path_factory.mktemp("kafka")) as broker:
        yield broker


@pytest.fixture
def stipule(tmp_path: Path) -> Iterator[Stipule]:
    with ExitStack() as stack:
        yield Stipule(tmp_path, stack)


def job_of(stipule: Stipule, broker: Broker, contract: Path) -> FlinkJob:
    for kind in ("counts", "violations"):
        broker.create_topic(f"stipule.{contract.stem}.{kind}", partitions=2)
    compiled = stipule.run(
        "compile", contract, "--target", "flink", "--config", stipule.config({"kafka": broker.plain()})
    )
    assert compiled.returncode == 0, compiled.stderr
    options = {"parallelism.default": 2}
    return FlinkJob(
        stipule.folder / "flink", compiled.stdout, options, ["-Xmx1g", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1"]
    )


def readable(server: Server) -> str:
    return server.slo("orders", "source.readable")["status"]


def test_counts_are_exact_across_a_crash_which_shows_as_source_readable(broker: Broker, stipule: Stipule) -> None:
    workload, topic = Workload(stipule.folder, 30_000, fault_rate=0.05), broker.create_topic("orders", partitions=4)
    contract = stipule.write("orders.yaml", workload.contract(topic))
    config = {"kafka": broker.plain(), "flink": {"contracts": ["orders"]}, "source": {"stalled_after": "45 seconds"}}
    spread = {"sticky.partitioning.linger.ms": 0}
    broker.produce(topic, workload.messages[:10_000], spread)
    with job_of(stipule, broker, contract) as job:
        server = stipule.serve(contract, config=config)
        job.wait_for(lambda: server.messages("orders") == 10_000, "the backlog", PATIENCE_SECONDS)
        for start in range(10_000, 20_000, 1_000):
            broker.produce(topic, workload.messages[start : start + 1_000], spread)
        job.kill()
        server.wait_for(lambda: readable(server) == "breached", "the breach", PATIENCE_SECONDS)
        assert "the Flink job reports no progress" in server.slo("orders", "source.readable")["reason"]
        assert server.slo("orders", "status.enum")["status"] == "unknown"

        # These repeat keys that only the checkpoint knows.
        again = workload.messages[:1] * 3
        broker.produce(topic, workload.messages[20_000:] + again, spread)
        server.stop()
        server.start()
        job.start()
        expected = Counter(workload.violations) + Counter({"order_id.unique": len(again)})
        job.wait_for(lambda: server.messages("orders") >= 30_003, "the rest", PATIENCE_SECONDS)
        wait_until_equal(lambda: server.violations("orders"), dict(expected))
        examples = "SELECT rule, count(*) AS n FROM monitor.violations GROUP BY rule"
        wait_until_equal(lambda: {row["rule"]: row["n"] for row in server.sql(examples)}, dict(expected))
        assert server.messages("orders") == 30_003
        assert 'stipule_messages_total{contract="orders"} 30003' in server.metrics()

        # Neither an old timestamp, nor a topic that ends in a transaction's marker and then is quiet, holds it up.
        producer = broker.producer({"transactional.id": "orders", "transaction.timeout.ms": 600_000})
        producer.init_transactions()
        for end in (producer.commit_transaction, producer.abort_transaction):
            producer.begin_transaction()
            producer.produce(topic, b'{"gift": 1}', timestamp=1_000)
            producer.flush()
            end()
        sent = time.time()
        job.wait_for(lambda: server.slo("orders", "gift.type")["status"] == "breached", "a verdict", PATIENCE_SECONDS)
        job.wait_for(
            lambda: time.time() - server.slo("orders", "source.readable")["value"] > sent + 5,
            "progress on a quiet topic",
            PATIENCE_SECONDS,
        )
        assert server.violations("orders")["gift.type"] == 1
        stays(lambda: readable(server), "ok", seconds=12)
        assert server.slo("orders", "currency.enum")["status"] == "ok"
        assert server.value("SELECT count(*) FROM monitor.incidents WHERE slo = 'source.readable'") == 1

        # A transaction that hangs keeps the job from all that follows it.
        producer.begin_transaction()
        producer.produce(topic, b"{}")
        producer.flush()
        job.wait_for(lambda: readable(server) == "breached", "the second breach", PATIENCE_SECONDS)


def test_awkward_values_get_the_verdicts_of_stipule_itself(broker: Broker, stipule: Stipule) -> None:
    contract, messages = Path(__file__).parent / "awkward.yaml", awkward.messages()
    broker.produce(broker.create_topic("awkward"), messages, key=b"hush")
    found = stipule.folder / "violations.jsonl"
    whole = ["--brokers", broker.address, "--from", "earliest", "--now", datetime.now(UTC).isoformat()]
    checked = stipule.run("check", contract, *whole, "--violations", found)
    assert checked.returncode == 1, checked.stderr
    expected = {(row["kafka_offset"], row["rule"]): row for row in map(json.loads, found.read_text().split("\n")[:-1])}
    direct = stipule.serve(contract, config={"kafka": broker.plain()})
    with job_of(stipule, broker, contract) as job:
        server = stipule.serve(contract, config={"kafka": broker.plain(), "flink": {"contracts": ["awkward"]}})
        job.wait_for(lambda: server.messages("awkward") == len(messages), "every message", PATIENCE_SECONDS)
        everything = "SELECT sum(violations) = (SELECT count(*) FROM monitor.violations) FROM monitor.rules"
        job.wait_for(lambda: server.value(everything), "every violation", PATIENCE_SECONDS)

    written = [record.value for record in broker.read("stipule.awkward.violations")]
    verdicts = {(row["kafka_offset"], row["rule"]): row for row in map(json.loads, written)}
    assert sorted(verdicts.keys() - expected) == [] and sorted(expected.keys() - verdicts) == []
    for key, row in expected.items():
        for column in ("kind", "field", "payload", "message_key"):
            assert verdicts[key].get(column) == row[column], (key, column)
        if "[]" in (row["field"] or "") and row["kind"] != "type":
            assert verdicts[key]["message"] == row["message"], key
        assert (row["observed"] or "").count("***") <= verdicts[key].get("observed", "").count("***"), key
    for query in (
        "SELECT rule, checked, violations FROM monitor.rules ORDER BY rule",
        "SELECT messages, invalid_messages, tombstones FROM monitor.contracts",
        "SELECT sum(bytes) FROM monitor.traffic",
        "SELECT slo, value FROM monitor.slos WHERE slo <> 'source.readable' ORDER BY slo",
        "SELECT field, change, observed_type, messages FROM monitor.schema_drift WHERE field IS NOT NULL ORDER BY 1, 2, 3",
    ):
        assert server.sql(query) == direct.sql(query)
    unbroken = direct.sql("SELECT rule FROM monitor.rules WHERE violations IN (0, checked)")
    assert unbroken == [], "each rule is both met and broken"
