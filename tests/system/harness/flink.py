"""A real Apache Flink, in one JVM, from jars that Maven fetches once."""

import functools
import hashlib
import os
import subprocess
from collections.abc import Mapping
from pathlib import Path

from .process import Process
from .workload import REPOSITORY

LOOPBACK = dict.fromkeys(("rest.bind-address", "jobmanager.bind-host", "taskmanager.bind-host"), "127.0.0.1")


def flink_class_path() -> str:
    """Flink with its SQL planner, and the Kafka connector."""
    pom = REPOSITORY / "tests" / "flink" / "pom.xml"
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "stipule"
    jars = cache / f"flink-{hashlib.sha256(pom.read_bytes()).hexdigest()[:12]}"
    if not (jars / "complete").exists():
        copy = ["dependency:copy-dependencies", "-DincludeScope=runtime", f"-DoutputDirectory={jars}"]
        subprocess.run(["mvn", "--quiet", "--batch-mode", "--file", str(pom), *copy], check=True, stdout=2)
        (jars / "complete").touch()
    return f"{jars}/*"


@functools.cache
def _job_class_path() -> str:
    """With stipule's functions, built as users build them, and the program that submits a script."""
    functions, flink = REPOSITORY / "deploy" / "flink", flink_class_path()
    subprocess.run(["mvn", "--quiet", "--batch-mode", "--file", functions / "pom.xml", "package"], check=True, stdout=2)
    submit = functions / "target" / "submit"
    source = REPOSITORY / "tests" / "flink" / "Submit.java"
    subprocess.run(["javac", "-proc:none", "-cp", flink, "-d", submit, source], check=True)
    return f"{submit}:{functions / 'target' / 'stipule-flink.jar'}:{flink}"


class FlinkJob(Process):
    """Runs a script of `compile --target flink`. Started again, it goes on from its last checkpoint."""

    def __init__(self, folder: Path, script: str, options: Mapping[str, object], java: list[str]) -> None:
        folder.mkdir(parents=True)
        (folder / "job.sql").write_text(script)
        self._checkpoints = folder / "checkpoints"
        options = {
            **LOOPBACK,
            "execution.checkpointing.dir": self._checkpoints.as_uri(),
            "execution.checkpointing.externalized-checkpoint-retention": "RETAIN_ON_CANCELLATION",
            "restart-strategy.type": "none",
            **options,
        }
        java = ["java", *java, f"-Djava.io.tmpdir={folder}", "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn"]
        settings = [f"{key}={value}" for key, value in options.items()]
        self._first_command = [*java, "-cp", _job_class_path(), "Submit", "job.sql", *settings]
        self._starts = 0
        super().__init__(self._first_command, folder / "flink.log")

    def cpu_seconds(self) -> float:
        user, system = Path(f"/proc/{self.pid}/stat").read_text().rpartition(")")[2].split()[11:13]
        return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")

    def start(self) -> None:
        found = sorted(self._checkpoints.glob("*/chk-*/_metadata"), key=lambda file: file.stat().st_mtime)
        self.command = self._first_command + [f"execution.state-recovery.path={file.parent}" for file in found[-1:]]
        self._starts += 1
        self.spawn()
        self.wait_for(lambda: self.output().count("the job is submitted") == self._starts, "the job", seconds=600)
