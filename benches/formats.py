"""`stipule check` on the reference workload in JSON, Avro and Protobuf, from a real Kafka.

STIPULE=target/release/stipule tests/system/run --script benches/formats.py [--copies N] [--rounds N]
"""

import argparse
import os
import statistics
import tempfile
from contextlib import ExitStack
from pathlib import Path

from harness import Broker, Stipule, Workload
from harness.registry import Registry
from harness.serializers import FORMATS, serialize
from measure import counts_of_report, measure

# Confluent's serializers are slow, so these many are written by them and then sent again and again.
DISTINCT = 10_000


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--copies", type=int, default=100)
    parser.add_argument("--rounds", type=int, default=5)
    arguments = parser.parse_args()
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        broker, registry = stack.enter_context(Broker(folder / "kafka")), stack.enter_context(Registry())
        stipule, workload = Stipule(folder, stack), Workload(folder, DISTINCT)
        config = stipule.config({"kafka": broker.plain(), "registry": {"url": registry.url}})
        # Every copy would repeat every key, so `unique` is left out.
        violations = {rule: n * arguments.copies for rule, n in workload.violations.items() if "unique" not in rule}
        right = {"messages": DISTINCT * arguments.copies, "violations": violations}
        commands = {}
        for name in FORMATS:
            topic, producer = broker.create_topic(name), broker.producer({"linger.ms": 50})
            payloads = [payload for payload, _ in serialize(workload.messages, name, registry.url, topic, False)]
            for _ in range(arguments.copies):
                for payload in payloads:
                    producer.produce(topic, payload)
                producer.flush(60)
            contract = stipule.write(f"{name}.yaml", Workload.contract(topic).replace("unique: true", "unique: false"))
            options = ["--config", str(config), "--from", "earliest", "--threads", "1", "--format", "json"]
            commands[name] = [os.environ["STIPULE"], "check", str(contract), *options]
        seconds: dict[str, list[float]] = {name: [] for name in FORMATS}
        for _ in range(arguments.rounds):
            for name, command in commands.items():
                run = measure(command, counts_of_report)
                if run.counts != right:
                    raise SystemExit(f"{name} counted {run.counts}, and the right counts are {right}")
                seconds[name].append(run.cpu_seconds)
    print("| Format | CPU seconds | Messages per CPU second |\n|---|--:|--:|")
    for name, each in seconds.items():
        median = statistics.median(each)
        print(f"| {name} | {median:.3f} | {DISTINCT * arguments.copies / median:,.0f} |")


if __name__ == "__main__":
    main()
