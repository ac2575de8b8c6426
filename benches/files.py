"""`stipule check` on files, beside DuckDB with the same rules and beside parsing alone."""

import os
import sys
from pathlib import Path

from measure import (
    WORKLOAD,
    Counts,
    Entrant,
    Figure,
    Results,
    counts_of_peer,
    counts_of_report,
    generate,
    measure,
    only_decode,
    take_turns,
)


def check(data: Path, right: Counts, threads: int = 1, contract: Path = WORKLOAD / "orders.yaml") -> Entrant:
    options = ["--input", str(data), "--format", "json", "--threads", str(threads)]
    return lambda: measure([os.environ["STIPULE"], "check", contract, *options], counts_of_report), right


def peer(right: Counts, *command: str | Path) -> Entrant:
    return lambda: measure(command, counts_of_peer), right


def compare(peers: Path, folder: Path, messages: int, rounds: int) -> Results:
    data, right = generate(folder, messages)
    faulty, faulty_right = generate(folder, messages, 0.5)
    wide, wide_right = generate(folder, messages // 13, script="wide")
    duckdb, parse = (sys.executable, WORKLOAD / "duckdb_peer.py"), peers / "parse-only"
    entrants = {
        "File: stipule": check(data, right),
        "File: DuckDB": peer(right, *duckdb, data),
        "File: parsing alone": peer(only_decode(right), parse, data),
        "File: stipule, two threads": check(data, right, threads=2),
        "Half violating: stipule": check(faulty, faulty_right),
        "Half violating: DuckDB": peer(faulty_right, *duckdb, faulty),
        "Wide: stipule": check(wide, wide_right, contract=wide.with_suffix(".yaml")),
        "Wide: parsing alone": peer(only_decode(wide_right), parse, wide),
        "ten lines": check(*generate(folder, 10)),
    }
    runs = take_turns(entrants, rounds)
    one, tiny = runs["File: stipule"], runs.pop("ten lines").wall_seconds
    duck, floor = one.speed / runs["File: DuckDB"].speed, one.speed / runs["File: parsing alone"].speed
    two = one.wall_seconds / runs["File: stipule, two threads"].wall_seconds
    half = runs["Half violating: stipule"].speed / one.speed
    figures = [
        Figure("Speed from a file on one thread, relative to DuckDB", f"{duck:.2f} times"),
        Figure("The same, relative to parsing alone", f"{floor:.0%}"),
        Figure("Speed on two threads relative to one, by wall time", f"{two:.2f} times"),
        Figure("Speed with half of the messages invalid, relative to 1%", f"{half:.0%}"),
        Figure("`check` of ten lines, start to exit", f"{tiny * 1000:.0f} ms"),
    ]
    return Results(runs, figures)
