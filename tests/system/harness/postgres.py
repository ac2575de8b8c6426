"""A PostgreSQL server of its own, on loopback."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

from .process import Process, free_port

# PostgreSQL refuses to run as root.
_AS_USER = ["setpriv", "--reuid=nobody", "--regid=nogroup", "--clear-groups"] if os.geteuid() == 0 else []


class Postgres(Process):
    """Its data is removed when its `with` block ends. Its one user and database are `postgres`."""

    def __init__(self, log: Path) -> None:
        debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
        initdb = debian[-1] if debian else Path(shutil.which("initdb") or "initdb")
        self.port = free_port()
        self._folder = tempfile.mkdtemp(prefix="stipule-postgres-")
        if _AS_USER:
            shutil.chown(self._folder, "nobody")
        create = [*_AS_USER, str(initdb), "--no-sync", "--username=postgres", "--encoding=UTF8", self._folder]
        subprocess.run(create, cwd=self._folder, check=True, capture_output=True)
        options = ["-D", self._folder, "-k", self._folder, "-h", "127.0.0.1", "-p", str(self.port), "-F"]
        super().__init__([*_AS_USER, initdb.with_name("postgres"), *options], log)

    def __exit__(self, *_: object) -> None:
        self.stop()
        shutil.rmtree(self._folder)

    def answers(self) -> bool:
        return self.run("SELECT 1").returncode == 0

    def run(self, sql: str) -> subprocess.CompletedProcess[str]:
        """Runs the statements, stopping at the first error. Rows come one a line."""
        command = ["psql", "-XAtq", "-v", "ON_ERROR_STOP=1", "-h", "127.0.0.1", "-p", str(self.port), "-U", "postgres"]
        return subprocess.run(command, input=sql, capture_output=True, text=True, timeout=60, check=False)
