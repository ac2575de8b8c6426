"""Three brokers, of which leaders are killed."""

import json
import threading
import time
from collections.abc import Iterator

import pytest

from harness import Broker, Server, Stipule, wait_for, wait_until_equal
from harness.broker import cluster

CONTRACT = """
name: events
source: {{topic: {topic}}}
mode: enforce
quarantine: {{valid: {deployment}.valid, invalid: {deployment}.invalid}}
schema: [{{name: id, type: bigint}}]
"""
Nodes = dict[int, Broker]


@pytest.fixture(scope="module")
def shared_nodes(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Nodes]:
    with cluster(tmp_path_factory.mktemp("cluster")) as nodes:
        # The coordinators of groups and of transactions are to be among those that are killed.
        nodes[1].create_topic_on("__consumer_offsets", [[2, 3, 1]])
        nodes[1].create_topic_on("__transaction_state", [[3, 2, 1]])
        yield nodes


@pytest.fixture
def nodes(shared_nodes: Nodes) -> Nodes:
    for node in shared_nodes.values():
        if not node.is_running:
            node.start()
    return shared_nodes


def enforce(stipule: Stipule, broker: Broker, topic: str, deployment: str, replicas: list[list[int]]) -> Server:
    for purpose in "valid", "invalid":
        broker.create_topic_on(f"{deployment}.{purpose}", replicas)
    contract = stipule.write(f"{deployment}.yaml", CONTRACT.format(topic=topic, deployment=deployment))
    return stipule.serve(contract, "--brokers", broker.address, config={"deployment": deployment})


def counts(server: Server) -> tuple[int, int]:
    return server.messages("events"), sum(server.violations("events").values())


def ids(broker: Broker, topic: str) -> list[int]:
    return sorted(int(json.loads(record.value or "")["id"]) for record in broker.read(topic))


def test_counts_and_forwarding_are_exact_when_leaders_are_killed(stipule: Stipule, nodes: Nodes) -> None:
    broker = nodes[1]
    replicas = [[2, 3, 1], [3, 2, 1], [2, 1, 3]]
    topic = broker.create_topic_on("failover", replicas, {"min.insync.replicas": "2"})
    server = enforce(stipule, broker, topic, "clean", replicas)
    producer = broker.producer({"message.timeout.ms": 0})
    sent: list[int] = []
    is_over = threading.Event()

    def write() -> None:
        while not is_over.wait(0.005):
            number = len(sent)
            producer.produce(topic, json.dumps({"id": number if number % 10 else str(number)}), partition=number % 3)
            sent.append(number)

    def wait_for_news() -> None:
        goal = len(sent) + 100
        server.wait_for(lambda: server.messages("events") > goal, "more messages")
        server.wait_for(lambda: len(broker.read("clean.invalid")) > goal // 10, "more to be forwarded")

    writer = threading.Thread(target=write, daemon=True)
    writer.start()
    try:
        for number in 2, 3:
            wait_for(lambda: all(len(in_sync) == 3 for _, in_sync in broker.replicas(topic)), "all replicas")
            wait_for_news()
            assert number in [leader for leader, _ in broker.replicas(topic)]
            nodes[number].kill()
            wait_for(lambda dead=number: all(it not in (dead, -1) for it, _ in broker.replicas(topic)), "new leaders")
            wait_for_news()
            # Its checkpoint may be of the old leader's epoch.
            server.kill()
            server.start()
            nodes[number].start()
    finally:
        is_over.set()
        writer.join()
    assert producer.flush(60) == 0

    # Even an idempotent producer can write a message twice when a leader dies, so the topic is what counts.
    written = ids(broker, topic)
    assert set(written) == set(sent)
    bad = [number for number in written if number % 10 == 0]
    wait_until_equal(lambda: counts(server), (len(written), len(bad)))
    wait_until_equal(lambda: ids(broker, "clean.valid"), [number for number in written if number % 10])
    wait_until_equal(lambda: ids(broker, "clean.invalid"), bad)
    assert server.value("SELECT count(last_loss) FROM monitor.partitions") == 0


def test_what_is_written_after_an_unclean_election_is_read(stipule: Stipule, nodes: Nodes) -> None:
    broker = nodes[1]
    topic = broker.create_topic_on("unclean", [[2, 3], [2, 3]], {"unclean.leader.election.enable": "true"})
    servers = {name: enforce(stipule, broker, topic, name, [[1]]) for name in ("running", "stopped", "forgetful")}

    def produce(partition: int, values: list[object]) -> None:
        broker.produce(topic, [json.dumps({"id": value}) for value in values], partition=partition)

    wait_until_equal(lambda: broker.replicas(topic), [(2, {2, 3})] * 2)
    produce(0, list(range(100)))
    produce(1, list(range(100, 200)))
    nodes[3].stop()
    wait_until_equal(lambda: broker.replicas(topic), [(2, {2})] * 2)
    # The new log of partition 0 will end below what was read, and that of partition 1 above.
    produce(0, list(range(200, 1_200)))
    produce(1, list(range(1_200, 1_400)))
    for name in servers:
        wait_until_equal(lambda name=name: len(broker.read(f"{name}.valid")), 1_400)
    assert servers["stopped"].stop() == 0
    servers["forgetful"].kill()
    for path in (servers["forgetful"].log.parent / "stipule-state").rglob("*"):
        if path.is_file():
            path.unlink()
    # A fetch that comes back empty must not make the reader forget the epoch.
    time.sleep(1)

    nodes[2].kill()
    nodes[3].start()
    wait_until_equal(lambda: [leader for leader, _ in broker.replicas(topic)], [3, 3])
    bad = list(range(2_000, 2_600))
    produce(0, [str(number) for number in bad[:300]])
    produce(1, [str(number) for number in bad[300:]])
    servers["stopped"].start()
    servers["forgetful"].start()

    for name, messages in ("running", 2_000), ("stopped", 2_000), ("forgetful", 800):
        wait_until_equal(lambda name=name: counts(servers[name]), (messages, 600))
        wait_until_equal(lambda name=name: ids(broker, f"{name}.invalid"), bad)
        assert ids(broker, f"{name}.valid") == list(range(1_400))
    for server in servers["running"], servers["stopped"]:
        rows = server.sql("SELECT last_loss FROM monitor.partitions ORDER BY kafka_partition")
        for row, last in zip(rows, (1_099, 299), strict=True):
            assert f"lost offsets 100 to {last} of" in row["last_loss"]
            assert row["last_loss"] in server.output()
