"""Runs stipule and its peers, checks what each counts, and prints the figures. A run of all parts writes the docs."""

import argparse
import tempfile
from contextlib import ExitStack
from pathlib import Path

import files
import idle
import live
import page
import topics
from harness import Broker, Stipule
from measure import Results, machine_ticks

PARTS = ["files", "topics", "live", "idle"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers", type=Path, required=True, help="the folder of the peers' binaries")
    parser.add_argument("--data", type=Path, required=True, help="where workloads are kept")
    parser.add_argument("--messages", type=int, default=2_000_000)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--only", choices=PARTS, nargs="+")
    arguments = parser.parse_args()
    wanted, workload = arguments.only or PARTS, (arguments.peers, arguments.data, arguments.messages, arguments.rounds)

    before = machine_ticks()
    parts = [files.compare(*workload)] if "files" in wanted else []
    if wanted != ["files"]:
        with ExitStack() as stack:
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            broker, stipule = stack.enter_context(Broker(folder / "kafka")), Stipule(folder, stack)
            parts += [topics.compare(stipule, broker, *workload)] if "topics" in wanted else []
            parts += [live.compare(stipule, broker, arguments.data)] if "live" in wanted else []
            parts += [idle.compare(stipule, broker)] if "idle" in wanted else []
    runs = {name: run for part in parts for name, run in part.runs.items()}
    results = Results(runs, [figure for part in parts for figure in part.figures])
    busy, stolen = (now - then for now, then in zip(machine_ticks(), before, strict=True))
    print(page.tables(results, stolen / busy))
    if arguments.only is None:
        page.write(results, stolen / busy)


if __name__ == "__main__":
    main()
