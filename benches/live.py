"""How soon `stipule serve` shows a message, and how soon it answers, at 50,000 messages a second from real Kafka."""

import itertools
import multiprocessing
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from harness import Broker, Server, Stipule, Workload
from measure import Figure, Results, generate

RATE = 50_000
PARTITIONS = 3
# The first seconds are left out. Those that count hold three checkpoints.
WARM_SECONDS, SECONDS = 5, 30
POLL_SECONDS = 0.005
VIEW = "views: [{name: newest, sql: 'SELECT _partition AS part, max(_offset) AS last FROM orders GROUP BY 1'}]\n"


def produce(broker: Broker, topic: str, data: Path, start: float) -> None:
    """Message `n` is due at `start + n / RATE`, and its delay counts from then, however late it is sent."""
    producer, sent = broker.producer(), 0
    with data.open("rb") as lines:
        while sent < (WARM_SECONDS + SECONDS) * RATE:
            time.sleep(0.001)
            due = min(int((time.monotonic() - start) * RATE), (WARM_SECONDS + SECONDS) * RATE)
            for line in itertools.islice(lines, max(0, due - sent)):
                producer.produce(topic, line[:-1], partition=sent % PARTITIONS)
                sent += 1
    assert producer.flush(60) == 0


def delays(server: Server, start: float) -> list[float]:
    """For each message, from when it was due to the arrival of the first answer that has it."""
    seen, all_delays = [0] * PARTITIONS, list[float]()
    while sum(seen) < (WARM_SECONDS + SECONDS) * RATE:
        rows, now = server.sql("SELECT * FROM newest"), time.monotonic() - start
        assert now < WARM_SECONDS + SECONDS + 60, "it does not keep up"
        for row in rows:
            numbers = range(seen[row["part"]] * PARTITIONS + row["part"], (row["last"] + 1) * PARTITIONS, PARTITIONS)
            all_delays += [now - number / RATE for number in numbers if number >= WARM_SECONDS * RATE]
            seen[row["part"]] = row["last"] + 1
        time.sleep(POLL_SECONDS)
    return all_delays


def answers(ask: Callable[[], object], start: float) -> list[float]:
    time.sleep(start + WARM_SECONDS - time.monotonic())
    seconds = []
    while (asked := time.monotonic()) < start + WARM_SECONDS + SECONDS:
        ask()
        seconds.append(time.monotonic() - asked)
        time.sleep(0.05)
    return seconds


def latency(measure: str, seconds: list[float]) -> Figure:
    seconds.sort()
    median, p99 = (seconds[int(len(seconds) * share)] * 1000 for share in (0.5, 0.99))
    return Figure(f"{measure}, 99th percentile", f"{p99:.0f} ms (median {median:.0f})")


def compare(stipule: Stipule, broker: Broker, folder: Path) -> Results:
    data, _ = generate(folder, 2_000_000)
    topic = broker.create_topic(partitions=PARTITIONS)
    server = stipule.serve(stipule.write("orders.yaml", Workload.contract(topic) + VIEW), "--brokers", broker.address)
    server.wait_for_status("orders", "source.readable", "ok")
    start = time.monotonic() + 1
    producer = multiprocessing.get_context("fork").Process(
        target=produce, args=(broker, topic, data, start), daemon=True
    )
    producer.start()
    with ThreadPoolExecutor() as pool:
        metrics = pool.submit(answers, server.metrics, start)
        slos = pool.submit(answers, lambda: server.sql("SELECT * FROM monitor.slos"), start)
        shown = delays(server, start)
    producer.join()
    assert server.messages("orders") == (WARM_SECONDS + SECONDS) * RATE
    server.kill()
    figures = [
        latency(f"From produce to visible in SQL at {RATE:,} messages a second", shown),
        latency("`/metrics` under that load", metrics.result()),
        latency("A query on `monitor.slos` under that load", slos.result()),
    ]
    return Results({}, figures)
