"""The time from producing a bad message on a real broker to the arrival of the page at a webhook.

STIPULE=target/release/stipule tests/system/run --script benches/paging/latency.py
"""

import statistics
import tempfile
import time
from collections.abc import Mapping
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from harness import Broker, Sink, Stipule, wait_for

TRIALS = 20
GOOD, BAD = '{"amount": 5}', '{"amount": "five"}'
# No multiple of the server's own periods, so that the trials fall anywhere within them.
STAGGER_SECONDS = 0.537


def measure(stipule: Stipule, broker: Broker, extra: str, config: Mapping[str, object], sustained: bool) -> list[float]:
    """Each trial breaks a contract of its own. A sustained fault is one bad message every half second."""
    topics = [broker.create_topic() for _ in range(TRIALS)]
    contracts = [
        stipule.write(f"{it}.yaml", f"name: {it}\nschema: [{{name: amount, type: double}}]\n{extra}") for it in topics
    ]
    with Sink() as sink:
        config = {**config, "receivers": [{"name": "hook", "webhook": {"url": sink.url}}]}
        server = stipule.serve(*contracts, "--brokers", broker.address, config=config)
        producer = broker.producer({"linger.ms": 0})
        for topic in topics:
            producer.produce(topic, GOOD)
        producer.flush(60)
        for topic in topics:
            wait_for(partial(server.messages, topic), "the first message")
            server.wait_for_status(topic, "amount.type", "ok")

        def pages() -> dict[str, float]:
            critical = [it for it in reversed(sink.requests) if it.json()["severity"] == "critical"]
            return {request.json()["contract"]: request.arrived for request in critical}

        began: dict[str, float] = {}
        deadline = time.monotonic() + 120
        while len(pages()) < TRIALS:
            assert time.monotonic() < deadline, f"only {len(pages())} of {TRIALS} faults paged"
            due = [*began] if sustained else []
            for topic in topics[len(began) : len(began) + 1]:
                began[topic] = time.monotonic()
                due.insert(0, topic)
            for topic in due:
                producer.produce(topic, BAD)
            producer.flush(60)
            time.sleep(STAGGER_SECONDS)
        server.kill()
        return [arrived - began[topic] for topic, arrived in pages().items()]


def main() -> None:
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        broker, stipule = stack.enter_context(Broker(folder / "kafka")), Stipule(folder, stack)
        at_once = "overrides: {amount.type: {severity: critical, for: 0}}"
        runs = {
            "one bad message, no grouping": measure(stipule, broker, at_once, {"group_wait": 0}, sustained=False),
            "a sustained fault, all defaults": measure(stipule, broker, "", {}, sustained=True),
        }
    for name, seconds in runs.items():
        print(f"{name}: median {statistics.median(seconds):.3f} s, worst {max(seconds):.3f} s of {len(seconds)}")


if __name__ == "__main__":
    main()
