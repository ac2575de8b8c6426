"""Measures large and long-lived state under default settings, and prints the tables of docs/performance.md."""

import argparse
import tempfile
from contextlib import ExitStack
from pathlib import Path

import neighbours
from filled import FilledBench
from harness import Broker, Stipule
from keys import MILLION, KeyBench

OF_CHECK = ["millions", "billion"]
OF_SERVE = ["pauses", "days", "serve", "neighbours", "history", "restart"]


def run_checks(keys: KeyBench, wanted: list[str]) -> None:
    print("| Case | CPU seconds | Wall seconds | Messages a second | Peak memory |\n|---|--:|--:|--:|--:|")
    keys.unique("bigint", 2 * MILLION)
    if "millions" in wanted:
        keys.unique("bigint", 60 * MILLION)
        keys.duckdb(60 * MILLION)
        keys.unique("uuid", 2 * MILLION)
        keys.unique("uuid", 200 * MILLION)
        keys.references(200 * MILLION)
    if "billion" in wanted:
        keys.unique("bigint", 1_000 * MILLION)


def run_servers(keys: KeyBench, filled: FilledBench, broker: Broker, wanted: list[str]) -> None:
    print("\n| Case | Result |\n|---|--:|")
    if "pauses" in wanted:
        filled.pauses()
    if "days" in wanted:
        filled.days(100)
    if "serve" in wanted:
        keys.serve(broker, 10 * MILLION)
    if "neighbours" in wanted:
        neighbours.compressed_backlog(keys.stipule, broker, 250, 4 * MILLION)
        neighbours.compressed_backlog(keys.stipule, broker, 7_000, 500_000)
        neighbours.slow_pattern(keys.stipule, broker)
    if "restart" in wanted:
        filled.restart(broker, 1_000 * MILLION)
    if "history" in wanted:
        filled.history(broker, 1_000)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers", type=Path, required=True, help="the folder of the peers' binaries")
    parser.add_argument("--fill", type=Path, required=True, help="the binary of fill.rs")
    parser.add_argument("--only", choices=OF_CHECK + OF_SERVE, nargs="+", default=OF_CHECK + OF_SERVE)
    arguments = parser.parse_args()
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        stipule = Stipule(folder, stack)
        keys = KeyBench(arguments.peers / "keys", stipule)
        if set(arguments.only) & set(OF_CHECK):
            run_checks(keys, arguments.only)
        if set(arguments.only) & set(OF_SERVE):
            broker = stack.enter_context(Broker(folder / "kafka"))
            run_servers(keys, FilledBench(arguments.fill, keys, stipule), broker, arguments.only)


if __name__ == "__main__":
    main()
