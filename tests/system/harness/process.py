"""A child process whose output goes to a file, and a port for it to listen on."""

import random
import socket
import subprocess
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Self

from .waiting import wait_for

# Below the range that the kernel gives to outgoing connections, one of which could take a port during a restart.
_ports = iter(random.SystemRandom().sample(range(20_000, 32_000), 12_000))


def free_port() -> int:
    for port in _ports:
        with socket.socket() as probe:
            try:
                probe.bind(("127.0.0.1", port))
            except OSError:
                continue
        return port
    raise RuntimeError("no port is free")


class Process:
    """Runs between `start` and `stop` or `kill`, any number of times, or for the length of a `with` block."""

    def __init__(self, command: Sequence[str | Path], log: Path) -> None:
        self.command = [str(word) for word in command]
        self.log = log
        self._child: subprocess.Popen[bytes] | None = None

    def __enter__(self) -> Self:
        try:
            self.start()
        except BaseException:
            self.kill()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()

    @property
    def is_running(self) -> bool:
        return self._child is not None and self._child.poll() is None

    @property
    def pid(self) -> int:
        assert self._child is not None, "it was never started"
        return self._child.pid

    def output(self) -> str:
        """Standard output and error of every run so far."""
        return self.log.read_text(errors="replace")

    def spawn(self) -> None:
        """Starts it without waiting for it to answer."""
        assert not self.is_running, "it is running already"
        self.log.parent.mkdir(parents=True, exist_ok=True)
        with self.log.open("ab") as log:
            self._child = subprocess.Popen(
                self.command, cwd=self.log.parent, stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )

    def start(self) -> None:
        self.spawn()
        self.wait_for(self.answers, "its first answer", seconds=120)

    def answers(self) -> bool:
        """Whether it has started far enough to be used."""
        return True

    def wait_for(self, probe: Callable[[], object], what: str, seconds: float = 60) -> None:
        """Like `wait_for`, but fails at once, with the end of the output, if the process has ended."""

        def probe_while_running() -> object:
            assert self.is_running, (
                f"{self.command[0]} ended with {self.wait()} before {what}:\n{self.output()[-4000:]}"
            )
            return probe()

        wait_for(probe_while_running, f"{what} (see {self.log})", seconds)

    def wait(self, seconds: float = 60) -> int:
        """The exit status, once it has ended."""
        assert self._child is not None, "it was never started"
        return self._child.wait(seconds)

    def stop(self) -> int:
        """Sends SIGTERM, and gives the exit status."""
        assert self._child is not None, "it was never started"
        self._child.terminate()
        return self.wait()

    def kill(self) -> None:
        if self._child is not None:
            self._child.kill()
            self._child.wait()
