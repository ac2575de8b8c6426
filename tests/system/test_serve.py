"""From a topic and a contract to live views and metrics."""

import json
import subprocess
import time

import pytest

from harness import (
    Broker,
    Prometheus,
    Server,
    Stipule,
    Workload,
    stays,
    wait_for,
    wait_until_equal,
)

SCHEMA = "schema: [{name: id, type: bigint, nullable: false}]"
GOOD, BAD = '{"id": 1}', '{"id": "1"}'


def serve(stipule: Stipule, broker: Broker, topic: str, *options: str, sla: str = "{}") -> Server:
    contract = stipule.write("events.yaml", f"name: events\nsource: {{topic: {topic}}}\n{SCHEMA}\nsla: {sla}\n")
    return stipule.serve(contract, "--brokers", broker.address, *options, config={"source": {"stalled_after": "8s"}})


def lag(server: Server) -> list[tuple[int, int]]:
    rows = server.sql("SELECT next_offset, lag_messages FROM monitor.partitions ORDER BY kafka_partition")
    return [(row["next_offset"], row["lag_messages"]) for row in rows]


def test_the_workload_gives_the_generators_counts(stipule: Stipule, broker: Broker) -> None:
    workload, topic = Workload(stipule.folder, 30_000), broker.create_topic(partitions=4)
    contract = stipule.write("orders.yaml", workload.contract(topic))
    broker.produce(topic, workload.messages[:20_000])
    server = stipule.serve(contract, "--brokers", broker.address)
    broker.produce(topic, workload.messages[20_000:])
    wait_until_equal(lambda: server.messages("orders"), 30_000)
    assert server.violations("orders") == workload.violations

    for threads in "1", "2":
        checked = stipule.run("check", contract, "--brokers", broker.address, "--threads", threads, "--format", "json")
        assert checked.returncode == 1, checked.stderr
        (report,) = json.loads(checked.stdout)["contracts"]
        assert report["messages"] == 30_000
        assert {it["rule"]: it["violations"] for it in report["rules"] if it["violations"]} == workload.violations


def test_prometheus_scrapes_clean_metrics(stipule: Stipule, broker: Broker) -> None:
    topic = broker.create_topic()
    broker.produce(topic, [GOOD] * 7 + [BAD] * 3)
    server = serve(stipule, broker, topic, sla="{freshness: 1 hour}")
    with Prometheus(stipule.folder / "prometheus", [server.address]) as prometheus:
        for series, value in {
            'stipule_messages_total{contract="events"}': 10,
            'stipule_invalid_messages_total{contract="events"}': 3,
            'stipule_violations_total{rule="id.type",severity="critical"}': 3,
            'stipule_violations_total{rule="id.required"}': 0,
            'stipule_slo_status{slo="id.type",status="breached"}': 1,
            'stipule_slo_status{slo="sla.freshness",status="ok"}': 1,
            f'stipule_source_lag_messages{{topic="{topic}",partition="0"}}': 0,
            'stipule_freshness_seconds{contract="events"} < bool 300': 1,
        }.items():
            wait_until_equal(lambda series=series: [found for _, found in prometheus.query(series)], [value])
    linted = subprocess.run(
        ["promtool", "check", "metrics"], input=server.metrics(), text=True, capture_output=True, check=False
    )
    assert (linted.returncode, linted.stdout + linted.stderr) == (0, "")


def test_aborted_transactions_are_unseen_and_lag_reaches_zero(stipule: Stipule, broker: Broker) -> None:
    topic = broker.create_topic()
    server = serve(stipule, broker, topic)
    producer = broker.producer({"transactional.id": topic})
    producer.init_transactions(60)
    for value, count, end in [
        (BAD, 5, producer.abort_transaction),
        (GOOD, 3, producer.commit_transaction),
        (BAD, 50, producer.abort_transaction),
    ]:
        producer.begin_transaction()
        for _ in range(count):
            producer.produce(topic, value)
        producer.flush(60)
        end(60)
    wait_until_equal(lambda: lag(server), [(58 + 3, 0)])
    assert (server.messages("events"), server.violations("events")) == (3, {})

    # The last committed message, which sets freshness at a first start, lies behind the aborted ones.
    late = serve(stipule, broker, topic, "--from", "latest")
    newest = "SELECT last_event_time FROM monitor.freshness"
    wait_until_equal(lambda: late.value(newest), wait_for(lambda: server.value(newest), "an event time"))
    assert late.messages("events") == 0


def test_a_stopped_producer_breaches_freshness(stipule: Stipule, broker: Broker) -> None:
    topic = broker.create_topic(partitions=3)
    server = serve(stipule, broker, topic, sla="{freshness: 5 seconds}")

    def status_after_a_message() -> str:
        broker.produce(topic, [GOOD], partition=0)
        return server.slo("events", "sla.freshness")["status"]

    wait_until_equal(status_after_a_message, "ok")
    stays(status_after_a_message, "ok", seconds=6)
    server.wait_for_status("events", "sla.freshness", "breached")
    assert server.slo("events", "source.readable")["status"] == "ok"
    wait_until_equal(status_after_a_message, "ok")


def test_a_stopped_broker_breaches_readable_and_blames_no_producer(stipule: Stipule, broker: Broker) -> None:
    topic = broker.create_topic()
    broker.produce(topic, [GOOD])
    server = serve(stipule, broker, topic, sla="{freshness: 10 seconds}")
    server.wait_for_status("events", "source.readable", "ok")
    broker.produce(topic, [GOOD])
    wait_until_equal(lambda: server.messages("events"), 2)
    broker.kill()
    server.wait_for_status("events", "source.readable", "breached", reason=broker.address)
    stays(lambda: server.slo("events", "sla.freshness")["status"], "unknown", seconds=5)

    broker.start()
    broker.produce(topic, [BAD])
    server.wait_for_status("events", "source.readable", "ok")
    wait_until_equal(lambda: (server.messages("events"), server.violations("events")), (3, {"id.type": 1}))


def test_every_codec_is_read(stipule: Stipule, broker: Broker) -> None:
    topic = broker.create_topic()
    for codec in "none", "gzip", "snappy", "lz4", "zstd":
        broker.produce(topic, [GOOD] * 99 + [BAD], {"compression.codec": codec, "linger.ms": 50})
    server = serve(stipule, broker, topic)
    wait_until_equal(lambda: (server.messages("events"), server.violations("events")), (500, {"id.type": 5}))


def test_new_partitions_are_read_from_their_beginning(stipule: Stipule, broker: Broker) -> None:
    topic = broker.create_topic()
    server = serve(stipule, broker, topic, "--from", "latest")
    wait_until_equal(lambda: lag(server), [(0, 0)])
    broker.grow_topic(topic, 3)
    broker.produce(topic, [GOOD, BAD], partition=2)
    # Sooner than librdkafka would look again by itself.
    wait_until_equal(lambda: lag(server), [(0, 0), (0, 0), (2, 0)], seconds=20)
    assert server.messages("events") == 2


def test_a_topic_that_comes_late_is_waited_for_and_not_created(stipule: Stipule, broker: Broker) -> None:
    topic = broker.new_name()
    server = serve(stipule, broker, topic, "--from", "latest")
    server.wait_for_status("events", "source.readable", "breached", reason="exist")
    checked = stipule.run("check", "events.yaml", "--brokers", broker.address)
    assert checked.returncode == 2 and f"topic {topic} does not exist" in checked.stderr
    assert broker.partitions(topic) == 0

    broker.create_topic(topic)
    broker.produce(topic, [GOOD] * 3)
    server.wait_for_status("events", "source.readable", "ok")
    wait_until_equal(lambda: server.messages("events"), 3)


@pytest.mark.parametrize(
    ("options", "messages"),
    [([], 2), (["--from", "earliest"], 4), (["--from", "3h"], 3), (["--from", "3h", "--to", "20m"], 2)],
)
def test_from_and_to_go_by_kafka_timestamps(
    stipule: Stipule, broker: Broker, options: list[str], messages: int
) -> None:
    topic = broker.create_topic()
    for minutes_ago in 600, 120, 30, 10:
        broker.produce(topic, [GOOD], timestamp=int(time.time() - minutes_ago * 60) * 1000)
    contract = stipule.write("events.yaml", f"name: {topic}\n{SCHEMA}\n")
    checked = stipule.run("check", contract, "--brokers", broker.address, "--format", "json", *options)
    assert checked.returncode == 0, checked.stderr
    assert json.loads(checked.stdout)["contracts"][0]["messages"] == messages
