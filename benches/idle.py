"""What 1,000 contracts cost `stipule serve` while nothing arrives."""

import time

from confluent_kafka.cimpl import NewTopic

from harness import Broker, Stipule, Workload, get, wait_for
from measure import Figure, Results, cpu_seconds_of, memory_of

CONTRACTS = 1_000
# Holds three checkpoints.
SECONDS = 30


def create_topics(broker: Broker, topics: list[str]) -> None:
    for made in broker.admin.create_topics([NewTopic(topic, 1, 1) for topic in topics]).values():
        made.result(300)
    # The broker goes on making the topics' folders after it has answered.
    files = [broker.log.parent / "data" / f"{topic}-0" / "partition.metadata" for topic in topics]
    wait_for(lambda: all(file.exists() for file in files), "logs", 300)
    time.sleep(5)


def compare(stipule: Stipule, broker: Broker) -> Results:
    topics = [f"idle_{number}" for number in range(CONTRACTS)]
    create_topics(broker, topics)
    for topic in topics:
        stipule.write(f"idle/{topic}.yaml", Workload.contract(topic).replace("name: orders", f"name: {topic}"))

    started = time.perf_counter()
    server = stipule.serve(stipule.folder / "idle", "--brokers", broker.address)
    server.wait_for(lambda: get(f"{server.url}/readyz"), "readiness")
    ready = time.perf_counter() - started
    readable = "SELECT count(*) FROM slos WHERE slo = 'source.readable' AND status = 'ok'"
    server.wait_for(lambda: server.value(readable) == CONTRACTS, "every topic")
    reading = time.perf_counter() - started
    time.sleep(5)
    before = cpu_seconds_of(server.pid)
    time.sleep(SECONDS)
    share, memory = (cpu_seconds_of(server.pid) - before) / SECONDS, memory_of(server.pid) / 1e6
    server.kill()
    subject = f"{CONTRACTS:,} contracts of 12 fields on idle topics"
    figures = [
        Figure(f"{subject}: ready", f"{ready:.1f} s (reading all after {reading:.1f})"),
        Figure("The same: peak memory", f"{memory:.0f} MB"),
        Figure("The same: share of a core", f"{share:.1%}"),
    ]
    return Results({}, figures)
