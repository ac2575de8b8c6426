"""How soon `stipule serve --learn` watches a cluster with a week of traffic, and what that takes.

STIPULE=target/release/stipule tests/system/run --script benches/cluster.py [--topics 500] [--days 7]
"""

import argparse
import json
import math
import random
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from confluent_kafka.cimpl import NewTopic

from harness import Broker, Server, Stipule, wait_for
from measure import cpu_seconds_of, memory_of

HOUR, DAY, SLOT = 3_600, 86_400, 300
IDLE_SECONDS = 30
# One topic in this many is busy, with these messages an hour. The others have from 2 to 400.
BUSY_ONE_IN, BUSY_RATE = 100, 3_000

# The share of its mean rate that a topic has at an hour of the day and on a day of the week.
SHAPES: list[Callable[[float, int], float]] = [
    lambda hour, day: 1.0,
    lambda hour, day: 1 + 0.8 * math.sin((hour - 9) * math.pi / 12),
    lambda hour, day: 3.5 if 8 <= hour < 17 and day < 5 else 0.05,
    lambda hour, day: (1 + 0.6 * math.sin((hour - 13) * math.pi / 12)) * (1.5 if day >= 5 else 0.8),
    lambda hour, day: 48.0 if 2 <= hour < 2.5 else 0.0,
]
VALUES: dict[str, Callable[[random.Random], object]] = {
    "amount": lambda draw: round(draw.lognormvariate(3, 1), 2),
    "count": lambda draw: draw.randint(1, 20),
    "country": lambda draw: draw.choice(["US", "DE", "FR", "JP", "BR"]),
    "flag": lambda draw: draw.random() < 0.3,
    "ref": lambda draw: f"{draw.getrandbits(64):016x}",
    "coupon": lambda draw: None if draw.random() < 0.7 else f"C{draw.randint(1, 99)}",
    "email": lambda draw: f"user{draw.randint(1, 99_999)}@example.org",
}


@dataclass
class Topic:
    name: str
    partitions: int
    each_hour: float
    shape: Callable[[float, int], float]
    # The JSON of messages without their id and time, to draw from.
    bodies: list[str]

    @staticmethod
    def made(number: int, draw: random.Random) -> "Topic":
        kinds = draw.choices(list(VALUES), k=draw.randint(8, 18))
        bodies = [{f"{kind}_{place}": VALUES[kind](draw) for place, kind in enumerate(kinds)} for _ in range(1_000)]
        is_busy = number % BUSY_ONE_IN == 1
        rate = BUSY_RATE if is_busy else math.exp(draw.uniform(math.log(2), math.log(400)))
        shape = SHAPES[1] if is_busy else draw.choice(SHAPES)
        return Topic(f"events.{number:04}", draw.randint(1, 3), rate, shape, [json.dumps(body)[1:] for body in bodies])

    def arrivals(self, start: float, end: float, draw: random.Random) -> Iterator[float]:
        while start < end:
            slot_end = min(end, (start // SLOT + 1) * SLOT)
            rate = self.each_hour * self.shape(start % DAY / HOUR, time.gmtime(start).tm_wday) / HOUR
            while rate and (start := start + draw.expovariate(rate)) < slot_end:
                yield start
            start = slot_end


class Traffic:
    """Writes the messages of all topics up to the present, each time from where it left off."""

    def __init__(self, broker: Broker, topics: list[Topic], start: float, draw: random.Random) -> None:
        # Batches are as small as a live producer's would be at most.
        self.producer = broker.producer({"compression.type": "lz4", "batch.size": 16_384, "linger.ms": 50})
        self.topics, self.written_to, self.draw, self.messages = topics, start, draw, 0

    def catch_up(self) -> None:
        now = time.time()
        for topic in self.topics:
            for at in topic.arrivals(self.written_to, now, self.draw):
                self.messages += 1
                millis = int(at * 1_000)
                value = f'{{"id": {self.messages}, "created_at": {millis}, {self.draw.choice(topic.bodies)}'
                self.producer.produce(topic.name, value, partition=self.messages % topic.partitions, timestamp=millis)
                if self.messages % 100_000 == 0:
                    self.producer.flush(300)
        assert self.producer.flush(300) == 0
        self.written_to = now


def create(broker: Broker, topics: list[Topic]) -> None:
    for made in broker.admin.create_topics([NewTopic(it.name, it.partitions, 1) for it in topics]).values():
        made.result(300)
    # The broker goes on making the topics' folders after it has answered.
    data = broker.log.parent / "data"
    files = [data / f"{it.name}-{number}" / "partition.metadata" for it in topics for number in range(it.partitions)]
    wait_for(lambda: all(file.exists() for file in files), "logs", 300)


def watch(server: Server, traffic: Traffic, started: float, seconds: float) -> None:
    count = len(traffic.topics)
    goals = {
        "the first topic has a contract": ("SELECT count(*) FROM monitor.contracts", 1),
        "every topic has a contract": ("SELECT count(*) FROM monitor.contracts", count),
        "every volume has a band": (
            "SELECT count(DISTINCT contract) FROM baselines WHERE slo = 'sla.volume' AND high IS NOT NULL",
            count,
        ),
    }
    for goal, (query, wanted) in goals.items():
        while (found := server.value(query)) < wanted and time.perf_counter() - started < seconds:
            traffic.catch_up()
            time.sleep(1)
        result = f"{time.perf_counter() - started:.0f} s" if found >= wanted else f"not reached: {found} of {wanted}"
        print(f"Until {goal}: {result} ({cpu_seconds_of(server.pid):.0f} CPU seconds)", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--topics", type=int, default=500)
    parser.add_argument("--days", type=float, default=7)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--give-up-after", type=float, default=600, metavar="SECONDS")
    arguments = parser.parse_args()
    draw = random.Random(arguments.seed)
    topics = [Topic.made(number, draw) for number in range(arguments.topics)]
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        (folder / "kafka").mkdir()
        broker = stack.enter_context(Broker(folder / "kafka", heap="1g"))
        create(broker, topics)
        traffic = Traffic(broker, topics, time.time() - arguments.days * DAY, draw)
        traffic.catch_up()
        traffic.catch_up()
        print(f"{len(topics)} topics hold {traffic.messages:,} messages of {arguments.days:g} days", flush=True)

        started = time.perf_counter()
        server = Stipule(folder, stack).serve("--brokers", broker.address, "--learn")
        watch(server, traffic, started, arguments.give_up_after)
        before, idle_from = cpu_seconds_of(server.pid), time.perf_counter()
        while time.perf_counter() - idle_from < IDLE_SECONDS:
            traffic.catch_up()
            time.sleep(1)
        share = (cpu_seconds_of(server.pid) - before) / (time.perf_counter() - idle_from)
        print(f"CPU afterwards, as the traffic goes on: {share:.0%} of a core")
        print(f"Peak resident memory: {memory_of(server.pid) / 1e6:.0f} MB")
        incidents = server.sql("SELECT contract, slo, severity, summary FROM incidents")
        print(f"Incidents: {len(incidents)}", *incidents[:20], sep="\n  ")
        without = "SELECT contract, reason FROM slos WHERE slo = 'sla.volume' AND status = 'unknown' LIMIT 20"
        print("Volumes that are not judged:", *server.sql(without) or ["none"], sep="\n  ")
        print("The end of the log:", *server.output().splitlines()[-15:], sep="\n  ")


if __name__ == "__main__":
    main()
