"""Debian's Prometheus and Alertmanager."""

import json
import urllib.parse
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from .http import get
from .process import Process, free_port


class _Service(Process):
    def __init__(self, program: str, folder: Path, config: object, *flags: str) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.address = f"127.0.0.1:{free_port()}"
        self.url = f"http://{self.address}"
        file = folder / "config.yml"
        file.write_text(json.dumps(config))
        command = [program, f"--config.file={file}", f"--web.listen-address={self.address}", *flags]
        super().__init__(command, folder / f"{program}.log")

    def answers(self) -> bool:
        get(f"{self.url}/-/ready")
        return True


class Prometheus(_Service):
    """Scrapes `targets` (host and port) as job `stipule`, and evaluates `rules`, every second."""

    def __init__(
        self, folder: Path, targets: Sequence[str], rules: Sequence[Path] = (), alertmanagers: Sequence[str] = ()
    ) -> None:
        config = {
            "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
            "scrape_configs": [{"job_name": "stipule", "static_configs": [{"targets": targets}]}],
            "rule_files": [str(file) for file in rules],
            "alerting": {"alertmanagers": [{"static_configs": [{"targets": alertmanagers}]}]},
        }
        super().__init__("prometheus", folder, config, f"--storage.tsdb.path={folder / 'data'}")

    def query(self, expression: str) -> list[tuple[dict[str, str], float]]:
        """The labels and the value of each series."""
        answer = json.loads(get(f"{self.url}/api/v1/query?{urllib.parse.urlencode({'query': expression})}"))
        return [(series["metric"], float(series["value"][1])) for series in answer["data"]["result"]]


class Alertmanager(_Service):
    """Posts each alert, when it fires and when it resolves, to `webhook`, unless it has a `config` of its own."""

    def __init__(self, folder: Path, webhook: str, config: object = None) -> None:
        config = config or {
            "route": {"receiver": "pager", "group_by": ["..."], "group_wait": "1s", "group_interval": "1s"},
            "receivers": [{"name": "pager", "webhook_configs": [{"url": webhook, "send_resolved": True}]}],
        }
        flags = f"--storage.path={folder / 'data'}", "--cluster.listen-address="
        super().__init__("prometheus-alertmanager", folder, config, *flags)

    def alerts(self) -> list[dict[str, Any]]:
        alerts: list[dict[str, Any]] = json.loads(get(f"{self.url}/api/v2/alerts"))
        return alerts
