"""The binary under test."""

import itertools
import json
import os
import socket
import subprocess
import textwrap
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from .certificates import Certificates
from .http import get
from .process import Process, free_port


class Server(Process):
    """A command that listens: `serve` or `demo`. It can be killed and started again on the same port and state."""

    def __init__(self, folder: Path, *arguments: str | Path) -> None:
        self.address = f"127.0.0.1:{free_port()}"
        self.url = f"http://{self.address}"
        super().__init__([os.environ["STIPULE"], *arguments, "--listen", self.address], folder / "stipule.log")

    def answers(self) -> bool:
        if self.url.startswith("https"):
            return "listening on" in self.output()
        get(f"{self.url}/healthz")
        return True

    def sql(self, query: str) -> list[dict[str, Any]]:
        rows: list[dict[str, Any]] = json.loads(get(f"{self.url}/api/v1/sql", {"query": query}))["rows"]
        return rows

    def value(self, query: str) -> Any:
        """The first column of the first row, or None if there is no row."""
        return next((value for row in self.sql(query) for value in row.values()), None)

    def metrics(self) -> str:
        return get(f"{self.url}/metrics")

    def messages(self, contract: str) -> int:
        return self.value(f"SELECT messages FROM monitor.contracts WHERE contract = '{contract}'") or 0

    def violations(self, contract: str) -> dict[str, int]:
        """The count of each rule that has any."""
        rows = self.sql(f"SELECT rule, violations FROM monitor.rules WHERE contract = '{contract}' AND violations > 0")
        return {row["rule"]: row["violations"] for row in rows}

    def slo(self, contract: str, slo: str) -> dict[str, Any]:
        """The objective's row of `monitor.slos`."""
        (row,) = self.sql(f"SELECT * FROM monitor.slos WHERE contract = '{contract}' AND slo = '{slo}'")
        return row

    def wait_for_status(self, contract: str, slo: str, status: str, reason: str = "") -> None:
        """Waits until the objective has that status, with a reason that holds those words."""
        rows: list[dict[str, Any]] = []

        def holds() -> bool:
            rows[:] = self.sql(f"SELECT * FROM monitor.slos WHERE contract = '{contract}' AND slo = '{slo}'")
            return any(row["status"] == status and reason in (row["reason"] or "") for row in rows)

        try:
            self.wait_for(holds, f"{slo} of {contract} to be {status} {reason}")
        except AssertionError as error:
            raise AssertionError(f"{error}\n{rows}") from None


class Stipule:
    """Runs commands in `folder`. The servers that it starts are killed when `stack` closes."""

    def __init__(self, folder: Path, stack: ExitStack) -> None:
        self.folder = folder
        self._stack = stack
        self._numbers = itertools.count(1)

    def write(self, name: str, text: str) -> Path:
        """Writes a file, without the indentation that it has in the test."""
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text))
        return path

    def config(self, config: Mapping[str, object]) -> Path:
        return self.write(f"config-{next(self._numbers)}.yaml", json.dumps(config, default=str))

    def run(self, *arguments: str | Path, seconds: float = 120) -> subprocess.CompletedProcess[str]:
        command = [os.environ["STIPULE"], *arguments]
        return subprocess.run(command, cwd=self.folder, capture_output=True, text=True, timeout=seconds, check=False)

    def serve(self, *arguments: str | Path, config: Mapping[str, object] | None = None) -> Server:
        """Starts `stipule serve` in a folder of its own, where it keeps its state."""
        options: list[str | Path] = [] if config is None else ["--config", self.config(config)]
        server = Server(self.folder / f"server-{next(self._numbers)}", "serve", *arguments, *options)
        return self._stack.enter_context(server)

    def serve_alone(self, *arguments: str, certificates: Certificates | None = None, **config: object) -> Server:
        """Serves one contract with no messages: in the place of a broker is a port that never answers."""
        silent = self._stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        contract = self.write("orders.yaml", "name: orders\nschema: [{name: id, type: bigint}]\n")
        if certificates:
            config["tls"] = {"certificate": certificates.certificate, "key": certificates.key}
        options = ["--brokers", f"127.0.0.1:{silent.getsockname()[1]}", "--config", str(self.config(config))]
        server = Server(self.folder / f"server-{next(self._numbers)}", "serve", contract, *options, *arguments)
        server.url = f"https://{server.address}" if certificates else server.url
        return self._stack.enter_context(server)
