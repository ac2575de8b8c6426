"""Measures what blame costs on the reference workload: the share of perf's samples that have it on their stack.

    STIPULE=target/release/stipule tests/system/run --script benches/paging/blame.py [MESSAGES]

Needs Linux's perf and a binary with its symbols. `serve` reads the messages as they are produced, so its batches are
small, which is the dearer case. Exits 1 at 5% or more.
"""

import os
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

from harness import Broker, Server, Stipule, Workload

LIMIT = 0.05
BLAME = ("stipule_monitor::alerts::blame", "stipule_monitor::monitor::evidence::sample")


def record(data: Path) -> list[str]:
    return ["perf", "record", "--event=cpu-clock", "--freq=999", "--call-graph=dwarf", f"--output={data}"]


def samples(data: Path) -> tuple[int, int]:
    """Those in blame, and all."""
    script = ["perf", "script", "--no-inline", "--fields=comm,ip,sym", f"--input={data}"]
    stacks = subprocess.check_output(script, text=True).strip().split("\n\n")
    in_blame = sum(any(name in stack for name in BLAME) for stack in stacks)
    assert in_blame, "no sample is in blame: is the binary stripped?"
    return in_blame, len(stacks)


def check(stipule: Stipule, workload: Workload) -> tuple[int, int]:
    data, contract = stipule.folder / "perf.data", stipule.write("orders.yaml", Workload.contract("orders"))
    command = [*record(data), os.environ["STIPULE"], "check", str(contract), "--input", str(workload.file)]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 1, done.stderr
    return samples(data)


def serve(stipule: Stipule, workload: Workload, broker: Broker) -> tuple[int, int]:
    data, topic = stipule.folder / "perf.data", broker.create_topic(partitions=4)
    contract = stipule.write("orders.yaml", Workload.contract(topic))
    server = Server(stipule.folder / topic, "serve", contract, "--brokers", broker.address, "--from=earliest")
    server.command[:0] = record(data)
    has_read = f'stipule_messages_total{{contract="orders"}} {len(workload.messages)}\n'
    try:
        server.start()
        broker.produce(topic, workload.messages)
        server.wait_for(lambda: has_read in server.metrics(), "all messages", seconds=600)
    finally:
        # perf passes SIGTERM on, which it could not do with SIGKILL.
        server.stop()
    return samples(data)


def main() -> int:
    shares = []
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        broker, stipule = stack.enter_context(Broker(folder / "kafka")), Stipule(folder, stack)
        for fault_rate in (0.01, 0.5):
            workload = Workload(folder, int(sys.argv[1]) if sys.argv[1:] else 1_000_000, fault_rate)
            measured = {"check": check(stipule, workload), "serve": serve(stipule, workload, broker)}
            for command, (in_blame, every) in measured.items():
                shares.append(in_blame / every)
                print(f"{command}, {fault_rate:.0%} violating: {shares[-1]:.1%} of {every:,} samples", flush=True)
    return int(max(shares) >= LIMIT)


if __name__ == "__main__":
    sys.exit(main())
