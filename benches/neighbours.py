"""Measures what one contract's messages cost the process, and the contracts beside it."""

import json
import time

from harness import Broker, Stipule, get
from measure import memory_of, require

SLOW = "name: slow\nsource: {{topic: {}}}\nschema: [{{name: text, type: string, pattern: '^(?=.*x)(\\w+\\s?)+$'}}]\n"
PLAIN = "name: {}\nsource: {{topic: {}}}\nschema: [{{name: text, type: string}}]\n"
SLOW_SECONDS = 30


def compressed_backlog(stipule: Stipule, broker: Broker, message_bytes: int, messages: int) -> None:
    topic = broker.create_topic(partitions=3)
    producer = broker.producer({"compression.type": "zstd", "linger.ms": 200, "batch.num.messages": 1_000_000})
    message = json.dumps({"text": "a" * (message_bytes - 12)})
    for number in range(messages):
        producer.produce(topic, message, partition=number * 3 // messages)
        if number % 100_000 == 0:
            producer.flush(60)
    require(producer.flush(60) == 0, "every message is produced")
    stored = sum(log.stat().st_size for log in broker.log.parent.glob(f"data/{topic}-*/*.log"))
    server = stipule.serve(stipule.write(f"{topic}.yaml", PLAIN.format("packed", topic)), "--brokers", broker.address)
    server.wait_for(lambda: server.messages("packed") == messages, "every message", seconds=300)
    total = message_bytes * messages
    case = f"A backlog of {total / 1e9:.0f} GB that compresses {total / stored:,.0f} times"
    print(f"| {case} | {memory_of(server.pid) / 1e6:.0f} MB |", flush=True)
    server.kill()


def slow_pattern(stipule: Stipule, broker: Broker) -> None:
    """Each of the 20,000 values takes the pattern to its limit on steps."""
    slow, healthy = broker.create_topic(), broker.create_topic()
    stipule.write("neighbours/slow.yaml", SLOW.format(slow))
    stipule.write("neighbours/healthy.yaml", PLAIN.format("healthy", healthy))
    server = stipule.serve(stipule.folder / "neighbours", "--brokers", broker.address)
    server.wait_for_status("healthy", "source.readable", "ok")
    producer = broker.producer({"linger.ms": 0})
    message = json.dumps({"text": "x" + "a" * 40 + "!"})
    for _ in range(20):
        broker.produce(slow, [message] * 1_000)
    delays: list[float] = []
    end = time.perf_counter() + SLOW_SECONDS
    while (started := time.perf_counter()) < end:
        producer.produce(healthy, "{}")
        server.wait_for(lambda: server.messages("healthy") > len(delays), "a healthy message", seconds=300)
        delays.append(time.perf_counter() - started)
    require(server.messages("slow") < 20_000, "the slow contract is still at work")
    case = f"Beside 20,000 values that exhaust a pattern, the longest wait of {len(delays)} healthy messages"
    print(f"| {case} | {max(delays):.2f} s |")

    stipule.write("neighbours/slow.yaml", PLAIN.format("slow", slow))
    started = time.perf_counter()
    get(f"{server.url}/api/v1/reload", {})
    server.wait_for(lambda: server.messages("slow") == 20_000, "the rest")
    print(f"| From an edit that removes the pattern until all are counted | {time.perf_counter() - started:.2f} s |")
    server.kill()
