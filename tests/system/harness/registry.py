"""Schema registries: a real Apicurio, and a stand-in for Confluent's, built from the documentation of its API."""

import json
import os
import threading
import uuid
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from .http import Loopback, Request, get
from .process import Process, free_port


class Apicurio(Process):
    """Apicurio Registry 2, with its own API at `own_url` and Confluent's at `url`. It keeps its schemas in memory."""

    def __init__(self, folder: Path) -> None:
        port = free_port()
        self.own_url, self.url = (f"http://127.0.0.1:{port}/apis/{api}" for api in ["registry/v2", "ccompat/v6"])
        (jar,) = Path(os.environ["STIPULE_APICURIO"]).glob("*-runner.jar")
        options = [
            "-Xmx512m",
            "-XX:TieredStopAtLevel=1",
            "-Dquarkus.http.host=127.0.0.1",
            f"-Dquarkus.http.port={port}",
        ]
        super().__init__(["java", *options, "-jar", jar], folder / "apicurio.log")

    def answers(self) -> bool:
        get(f"{self.url}/subjects")
        return True

    def create(self, group: str, artifact: str, kind: str, text: str, references: object = ()) -> int:
        """Registers a schema through its own API, and gives the global id."""
        headers = {
            "Content-Type": "application/create.extended+json",
            "X-Registry-ArtifactId": artifact,
            "X-Registry-ArtifactType": kind,
        }
        answer = get(f"{self.own_url}/groups/{group}/artifacts", {"content": text, "references": references}, headers)
        return int(json.loads(answer)["globalId"])


class Registry(Loopback):
    """Registers schemas and serves them by id, GUID and subject, unless it `is_down`. It hangs while `awake` is clear."""

    def __init__(self) -> None:
        super().__init__()
        self.is_down = False
        self.awake = threading.Event()
        self.awake.set()
        self._schemas: list[dict[str, Any]] = []

    def _register(self, subject: str, posted: dict[str, Any]) -> dict[str, Any]:
        versions = [schema for schema in self._schemas if schema["subject"] == subject]
        for schema in versions:
            if schema["schema"] == posted["schema"]:
                return schema
        names = {"id": len(self._schemas) + 1, "guid": str(uuid.uuid4()), "version": len(versions) + 1}
        self._schemas.append({**posted, **names, "subject": subject})
        return self._schemas[-1]

    def answer(self, request: Request) -> tuple[int, object]:
        self.awake.wait(30)
        posted = request.json() if request.body else None
        match [unquote(part) for part in urlsplit(request.path).path.split("/")[1:]]:
            case _ if self.is_down:
                return 503, {"error_code": 50301, "message": "Unavailable"}
            case ["subjects", subject, "versions"] | ["subjects", subject] if posted:
                return 200, self._register(subject, posted)
            case ["subjects", subject, "versions", version]:
                found = [
                    s for s in self._schemas if s["subject"] == subject and version in (str(s["version"]), "latest")
                ]
            case ["schemas", "ids" | "guids", name]:
                found = [schema for schema in self._schemas if name in (str(schema["id"]), schema["guid"])]
            case _:
                return 404, {"error_code": 404, "message": "HTTP 404 Not Found"}
        return (200, found[-1]) if found else (404, {"error_code": 40403, "message": "Schema not found"})
