"""Runs `serve` on steady, faulty traffic from a real Kafka while it is queried and scraped, and prints its memory.

STIPULE=target/release/stipule tests/system/run --script benches/soak.py [--minutes 30]

It fails unless the counts are right and the last third of the run takes at most 10% more memory than the middle one.
"""

import argparse
import json
import statistics
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

from harness import Broker, Stipule
from measure import memory_of

RATE = 1_000
# Every window and every cap on kept rows fills within the first third.
CONTRACT = """
    name: orders
    schema:
      - {name: id, type: bigint, nullable: false, unique: {within: 3 minutes}}
      - {name: customer, type: int}
      - {name: amount, type: double, range: [0, null]}
      - {name: step, type: string, enum: [paid, shipped]}
    rules:
      - {name: not_zeroed, check: avg(amount) > 1, by: [step], window: 2 minutes}
    sla: {window: 2 minutes, freshness: 1 minute, volume: {min: 1, per: 2 minutes}}
    views:
      - name: spend
        sql: >
          SELECT customer, sum(amount) AS amount FROM orders WHERE _arrived_at > now() - INTERVAL '1 minute'
          GROUP BY 1 ORDER BY 2 DESC LIMIT 10
        metric: {labels: [customer], values: [amount]}
      - name: unshipped
        sql: >
          SELECT p.id FROM orders p WHERE p.step = 'paid' AND p._arrived_at > now() - INTERVAL '2 minutes'
          AND NOT EXISTS (SELECT 1 FROM orders s WHERE s.step = 'shipped' AND s.id = p.id + 1
                          AND s._arrived_at >= p._arrived_at)
"""


def message(number: int) -> str:
    """One in ten is out of range, and one in twenty cannot be decoded."""
    order = {"id": number, "customer": number * 7 % 500, "amount": -1 if number % 10 == 0 else number % 97}
    return "{cut" if number % 20 == 1 else json.dumps(order | {"step": ["paid", "shipped"][number % 2]})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=int, default=30)
    seconds = parser.parse_args().minutes * 60
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        broker = stack.enter_context(Broker(folder / "kafka"))
        broker.create_topic("orders", partitions=3)
        stipule, producer = Stipule(folder, stack), broker.producer()
        server = stipule.serve(stipule.write("orders.yaml", CONTRACT), config={"kafka": broker.plain()})
        started, samples = time.monotonic(), []
        for second in range(seconds):
            for number in range(second * RATE, (second + 1) * RATE):
                producer.produce("orders", message(number))
            producer.poll(0)
            if second % 10 == 9:
                server.metrics()
                server.sql("SELECT * FROM slos")
                samples.append(memory_of(server.pid, "VmRSS") / 1e6)
            if second % 60 == 59:
                state = server.value("SELECT sum(state_bytes) FROM views") / 1e6
                print(f"minute {second // 60 + 1}: {samples[-1]:.0f} MB resident, {state:.1f} MB of state", flush=True)
            time.sleep(max(0.0, started + second + 1 - time.monotonic()))
        producer.flush(60)
        sent = seconds * RATE
        server.wait_for(lambda: server.messages("orders") == sent, "every message")
        if (found := server.violations("orders")) != {"amount.range": sent // 10, "decode": sent // 20}:
            raise SystemExit(f"wrong counts: {found}")
    third = len(samples) // 3
    middle, last = statistics.median(samples[third:-third]), statistics.median(samples[-third:])
    print(f"{sent:,} messages. Median memory: {middle:.0f} MB in the middle third, {last:.0f} MB in the last.")
    if last > middle * 1.1:
        raise SystemExit("memory is not flat")


if __name__ == "__main__":
    main()
