"""What a program takes of the machine, as the kernel counts it, and whether it counted right."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

WORKLOAD = Path(__file__).parent / "workload"
Counts = dict[str, Any]


@dataclass
class Run:
    cpu_seconds: float
    wall_seconds: float
    peak_bytes: int
    counts: Counts

    @property
    def speed(self) -> float:
        """Messages for each CPU second."""
        return float(self.counts["messages"] / self.cpu_seconds)


@dataclass
class Figure:
    """One row of the summary table: what was measured, and the result with its unit."""

    measure: str
    result: str


@dataclass
class Results:
    runs: dict[str, Run]
    figures: list[Figure]


# How to run a program once, and the counts that it must give.
Entrant = tuple[Callable[[], Run], Counts]


def require(holds: bool, what: object) -> None:
    if not holds:
        raise SystemExit(f"not as expected: {what}")


def measure(command: Sequence[str | Path], read: Callable[[Any], Counts], stdin: IO[bytes] | None = None) -> Run:
    """Runs a command that prints JSON."""
    with tempfile.TemporaryFile() as output:
        started = time.perf_counter()
        child = subprocess.Popen(command, stdin=stdin, stdout=output)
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


def cpu_seconds_of(pid: int) -> float:
    """Of a process that is still running."""
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def machine_ticks() -> tuple[int, int]:
    """The time for which the machine has had work, and how much of that a virtual machine's host withheld."""
    user, nice, system, _, _, irq, softirq, stolen = map(int, Path("/proc/stat").read_text().split()[1:9])
    return user + nice + system + irq + softirq + stolen, stolen


def memory_of(pid: int, which: str = "VmHWM") -> int:
    """The most that a running process has had resident, or with `VmRSS` what it has now."""
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(which)) * 1024


def written_by(pid: int) -> int:
    """The bytes that a running process has given to the disk."""
    lines = Path(f"/proc/{pid}/io").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith("write_bytes"))


def counts_of_report(report: Any) -> Counts:
    (contract,) = report["contracts"]
    violations = {rule["rule"]: rule["violations"] for rule in contract["rules"] if rule["violations"]}
    return {"messages": contract["messages"], "violations": violations}


def counts_of_peer(printed: Any) -> Counts:
    return {"messages": printed["messages"], "violations": printed["violations"]}


def only_decode(right: Counts) -> Counts:
    """What a program that only parses can count."""
    return {"messages": right["messages"], "violations": {"decode": right["violations"].get("decode", 0)}}


def generate(folder: Path, messages: int, fault_rate: float = 0.01, script: str = "generate") -> tuple[Path, Counts]:
    """A workload's file and its right counts, made once."""
    data = folder / f"{script}-{messages}-{fault_rate}.jsonl"
    expected = data.with_suffix(".json")
    if not expected.exists():
        folder.mkdir(parents=True, exist_ok=True)
        command = [sys.executable, f"{WORKLOAD / script}.py", str(messages), str(data), f"--fault-rate={fault_rate}"]
        expected.write_bytes(subprocess.check_output(command))
    return data, json.loads(expected.read_text())


def take_turns(entrants: Mapping[str, Entrant], rounds: int) -> dict[str, Run]:
    """The median times and the peak memory of each. They take turns, so that noise falls on all alike, and a first
    round that warms the caches is dropped."""
    runs: dict[str, list[Run]] = {name: [] for name in entrants}
    for _ in range(rounds + 1):
        for name, (run, right) in entrants.items():
            runs[name].append(run())
            if runs[name][-1].counts != right:
                raise SystemExit(f"{name} counted {runs[name][-1].counts}, and the right counts are {right}")
    return {
        name: Run(
            statistics.median(run.cpu_seconds for run in each),
            statistics.median(run.wall_seconds for run in each),
            max(run.peak_bytes for run in each),
            each[0].counts,
        )
        for name, (_, *each) in runs.items()
    }
