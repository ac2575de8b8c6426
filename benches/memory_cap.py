"""A cap on the memory of a program and all that it starts, on Linux."""

import os
import shlex
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Self

SAMPLE_SECONDS = 0.02
# For each version of cgroups: its controller in /proc/self/cgroup, its mount, its limit, and where it counts kills.
VERSIONS = [
    ("memory", "/sys/fs/cgroup/memory", "memory.limit_in_bytes", "memory.oom_control"),
    ("", "/sys/fs/cgroup", "memory.max", "memory.events"),
]


def descendants(pid: int) -> Iterator[int]:
    with suppress(OSError):
        for children in Path(f"/proc/{pid}/task").glob("*/children"):
            for child in map(int, children.read_text().split()):
                yield child
                yield from descendants(child)


class MemoryCap:
    """Whatever is started through `launcher` shares one cgroup, made inside this process's own, if that is allowed.

    Resident memory is sampled either way, since the peak of a cgroup also counts the files that were read or written.
    """

    def __init__(self, program: Path, cap_bytes: int, folder: Path) -> None:
        self.launcher = folder / "capped"
        self._program, self._cap_bytes = program.resolve(), cap_bytes
        self._events: Path | None = None
        self._peak = 0
        self._done = threading.Event()
        self._sampler = threading.Thread(target=self._sample)

    def __enter__(self) -> Self:
        self._events = self._create_cgroup()
        join = f"echo $$ >{shlex.quote(str(self._events.with_name('cgroup.procs')))}\n" if self._events else ""
        self.launcher.write_text(f'#!/bin/sh -e\n{join}exec {shlex.quote(str(self._program))} "$@"\n')
        self.launcher.chmod(0o700)
        self._sampler.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._done.set()
        self._sampler.join()
        if self._events:
            # The workers of a killed server take a moment to notice.
            while self._events.with_name("cgroup.procs").read_text():
                time.sleep(SAMPLE_SECONDS)
            self._events.parent.rmdir()

    def __str__(self) -> str:
        how = "enforced by a cgroup" if self._events else "not enforced, as no cgroup could be made, but sampled"
        return f"A cap of {self._cap_bytes / 1e6:,.0f} MB, {how}"

    def take_peak(self) -> int:
        """The most bytes that were resident at once since the last call. Ends the run if the cap did not hold."""
        peak, self._peak = self._peak, 0
        if self._events:
            held = "oom_kill 0" in self._events.read_text().splitlines()
        else:
            held = peak <= self._cap_bytes
        if not held:
            raise SystemExit(f"the cap did not hold: {peak:,} bytes were seen")
        return peak

    def _create_cgroup(self) -> Path | None:
        own = dict(line.split(":", 2)[1:] for line in Path("/proc/self/cgroup").read_text().splitlines())
        for controller, mount, limit, events in VERSIONS:
            parent = Path(mount + own.get(controller, ""))
            if controller not in own or not (parent / "cgroup.procs").exists():
                continue
            cgroup = parent / f"stipule-{os.getpid()}"
            with suppress(OSError):
                cgroup.mkdir()
                if (cgroup / limit).exists():
                    (cgroup / limit).write_text(str(self._cap_bytes))
                    return cgroup / events
                cgroup.rmdir()
        return None

    def _sample(self) -> None:
        while not self._done.wait(SAMPLE_SECONDS):
            private, mapped = 0, 0
            for pid in descendants(os.getpid()):
                with suppress(OSError):
                    if Path(f"/proc/{pid}/exe").readlink() == self._program:
                        resident, shared = map(int, Path(f"/proc/{pid}/statm").read_text().split()[1:3])
                        # All processes map the same program, which is in memory once.
                        private, mapped = private + resident - shared, max(mapped, shared)
            self._peak = max(self._peak, (private + mapped) * os.sysconf("SC_PAGE_SIZE"))
