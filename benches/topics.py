"""`stipule serve` on a backlog in real Kafka, beside Flink SQL with the same rules and beside a loop that only parses."""

import re
import time
from pathlib import Path

import flink_peer
from files import peer
from harness import Broker, Stipule, Workload
from measure import Counts, Figure, Results, Run, cpu_seconds_of, generate, memory_of, only_decode, take_turns

PARTITIONS = 3


def fill(broker: Broker, data: Path) -> str:
    topic, producer = broker.create_topic(partitions=PARTITIONS), broker.producer({"linger.ms": 50})
    with data.open("rb") as lines:
        for number, line in enumerate(lines):
            producer.produce(topic, line.rstrip(b"\n"), partition=number % PARTITIONS)
            if number % 100_000 == 0:
                producer.flush(60)
    assert producer.flush(60) == 0
    return topic


def counts_in(metrics: str) -> Counts:
    rules = re.findall(r'^stipule_violations_total\{.*\brule="([^"]*)".*\} ([1-9]\d*)$', metrics, re.MULTILINE)
    (messages,) = re.findall(r"^stipule_messages_total\{.*\} (\d+)$", metrics, re.MULTILINE)
    return {"messages": int(messages), "violations": {rule: int(count) for rule, count in rules}}


def serve(stipule: Stipule, broker: Broker, topic: str, messages: int) -> Run:
    """From its start until it has counted every message and has written a checkpoint of that."""
    contract, started = stipule.write("orders.yaml", Workload.contract(topic)), time.perf_counter()
    server = stipule.serve(contract, "--brokers", broker.address, "--from", "earliest", "--threads", "1")
    server.wait_for(lambda: counts_in(server.metrics())["messages"] == messages, "every message", seconds=600)
    counts, wall_seconds, state = counts_in(server.metrics()), time.perf_counter() - started, server.log.parent
    # A silence is checkpointed at once, and one that was under way may end first.
    assert stipule.run("silence", "orders", "--for", "1m", "--reason", "the end", "--url", server.url).returncode == 0
    server.wait_for(lambda: any(has_silence(it) for it in state.glob("*/checkpoint-*")), "a checkpoint")
    run = Run(cpu_seconds_of(server.pid), wall_seconds, memory_of(server.pid), counts)
    server.kill()
    for checkpoint in state.glob("*/checkpoint-*"):
        checkpoint.unlink()
    return run


def has_silence(checkpoint: Path) -> bool:
    with checkpoint.open("rb") as file:
        return b"the end" in file.read(1 << 20)


def flink(broker: Broker, topic: str, right: Counts) -> Run:
    """It is run once, since it warms itself up and takes minutes."""
    run = flink_peer.measure(broker.address, topic, right["messages"])
    if run.violations != (expected := flink_peer.as_flink_counts(right["violations"])):
        raise SystemExit(f"Flink counted {run.violations}, and the right counts are {expected}")
    return Run(run.cpu_seconds, run.wall_seconds, run.peak_bytes, right)


def compare(stipule: Stipule, broker: Broker, peers: Path, folder: Path, messages: int, rounds: int) -> Results:
    data, right = generate(folder, messages)
    topic = fill(broker, data)
    entrants = {
        "Kafka: stipule": (lambda: serve(stipule, broker, topic, messages), right),
        "Kafka: parsing alone": peer(only_decode(right), peers / "kafka-loop", broker.address, topic, str(PARTITIONS)),
    }
    runs = take_turns(entrants, rounds) | {"Kafka: Flink SQL": flink(broker, topic, right)}
    ours, theirs = runs["Kafka: stipule"], runs["Kafka: Flink SQL"]
    times, memory = ours.speed / theirs.speed, ours.peak_bytes / theirs.peak_bytes
    floor = ours.speed / runs["Kafka: parsing alone"].speed
    figures = [
        Figure("Speed from Kafka, relative to Flink SQL", f"{times:.1f} times"),
        Figure("Peak memory, relative to Flink SQL", f"{memory:.0%}"),
        Figure("Speed from Kafka, relative to a librdkafka loop that only parses", f"{floor:.0%}"),
    ]
    return Results(runs, figures)
