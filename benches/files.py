"""`stipule check` on the reference workload, beside DuckDB with the same rules and beside parsing alone."""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

WORKLOAD = Path(__file__).parent / "workload"
Counts = dict[str, Any]


@dataclass
class Run:
    cpu_seconds: float
    wall_seconds: float
    peak_bytes: int
    counts: Counts


def measure(command: Sequence[str | Path], read: Callable[[Any], Counts]) -> Run:
    """Runs a command that prints JSON, and takes its own use of the machine from the kernel."""
    with tempfile.TemporaryFile() as output:
        started = time.perf_counter()
        child = subprocess.Popen(command, stdout=output)
        _, status, usage = os.wait4(child.pid, 0)
        wall_seconds = time.perf_counter() - started
        child.returncode = os.waitstatus_to_exitcode(status)
        if child.returncode not in (0, 1):
            raise SystemExit(f"{command[0]} ended with {child.returncode}")
        output.seek(0)
        printed = json.load(output)
    # DuckDB times its query alone, so that starting Python is not held against it.
    cpu_seconds = printed.get("cpu_seconds", usage.ru_utime + usage.ru_stime)
    return Run(cpu_seconds, wall_seconds, usage.ru_maxrss * 1024, read(printed))


def counts_of_report(report: Any) -> Counts:
    (contract,) = report["contracts"]
    violations = {rule["rule"]: rule["violations"] for rule in contract["rules"] if rule["violations"]}
    return {"messages": contract["messages"], "violations": violations}


def counts_of_peer(printed: Any) -> Counts:
    return {"messages": printed["messages"], "violations": printed["violations"]}


def generate(folder: Path, messages: int, fault_rate: float) -> tuple[Path, Counts]:
    """The file and its right counts, made once."""
    data = folder / f"orders-{messages}-{fault_rate}.jsonl"
    expected = data.with_suffix(".json")
    if not expected.exists():
        folder.mkdir(parents=True, exist_ok=True)
        command = [
            sys.executable,
            str(WORKLOAD / "generate.py"),
            str(messages),
            str(data),
            f"--fault-rate={fault_rate}",
        ]
        expected.write_bytes(subprocess.run(command, capture_output=True, check=True).stdout)
    return data, json.loads(expected.read_text())


def check(data: Path, threads: int) -> list[str | Path]:
    options = ["--format", "json", "--threads", str(threads)]
    return [os.environ["STIPULE"], "check", WORKLOAD / "orders.yaml", "--input", data, *options]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parse-only", type=Path, required=True)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--messages", type=int, default=1_000_000)
    parser.add_argument("--rounds", type=int, default=5)
    arguments = parser.parse_args()

    data, right = generate(arguments.data, arguments.messages, 0.01)
    faulty, faulty_right = generate(arguments.data, arguments.messages, 0.5)
    tiny, tiny_right = generate(arguments.data, 10, 0.01)
    only_decode = {"messages": right["messages"], "violations": {"decode": right["violations"]["decode"]}}
    entrants: dict[str, tuple[Sequence[str | Path], Callable[[Any], Counts], Counts]] = {
        "stipule, one thread": (check(data, 1), counts_of_report, right),
        "DuckDB, one thread": ([sys.executable, WORKLOAD / "duckdb_peer.py", data], counts_of_peer, right),
        "Parsing alone (sonic-rs)": ([arguments.parse_only, data], counts_of_peer, only_decode),
        "stipule, two threads": (check(data, 2), counts_of_report, right),
        "stipule, half violating": (check(faulty, 1), counts_of_report, faulty_right),
        "stipule, ten lines": (check(tiny, 1), counts_of_report, tiny_right),
    }
    # The first round warms the file cache and is dropped. Entrants take turns, so that noise falls on all alike.
    runs: dict[str, list[Run]] = {name: [] for name in entrants}
    for _ in range(arguments.rounds + 1):
        for name, (command, read, expected) in entrants.items():
            runs[name].append(measure(command, read))
            if runs[name][-1].counts != expected:
                raise SystemExit(f"{name} counted {runs[name][-1].counts}, and the right counts are {expected}")

    cpu = {name: statistics.median(run.cpu_seconds for run in each[1:]) for name, each in runs.items()}
    wall = {name: statistics.median(run.wall_seconds for run in each[1:]) for name, each in runs.items()}
    print("| Program | CPU seconds | Wall seconds | Messages per CPU second | Peak memory |\n|---|--:|--:|--:|--:|")
    for name, each in runs.items():
        rate, peak = each[0].counts["messages"] / cpu[name], max(run.peak_bytes for run in each)
        print(f"| {name} | {cpu[name]:.3f} | {wall[name]:.3f} | {rate:,.0f} | {peak / 1e6:.0f} MB |")
    one = "stipule, one thread"
    print(f"\nAgainst DuckDB: {cpu['DuckDB, one thread'] / cpu[one]:.1f} times as fast.")
    print(f"Against parsing alone: {cpu['Parsing alone (sonic-rs)'] / cpu[one]:.0%} of its speed.")
    print(f"Two threads against one, by the clock: {wall[one] / wall['stipule, two threads']:.2f} times.")
    print(f"Half violating against 1%: {cpu[one] / cpu['stipule, half violating']:.0%} of the speed.")


if __name__ == "__main__":
    main()
