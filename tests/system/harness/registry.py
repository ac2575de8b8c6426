"""A stand-in for Confluent's schema registry, built from the documentation of its API."""

import json
import threading
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Self
from urllib.parse import unquote, urlsplit

Answer = tuple[int, dict[str, Any]]


class Registry:
    """Within a `with` block, registers schemas and serves them by id, GUID and subject, unless it `is_down`."""

    def __init__(self) -> None:
        self.is_down = False
        self._schemas: list[dict[str, Any]] = []
        answer = self._answer

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self) -> None:
                posted = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "null")
                status, body = answer([unquote(part) for part in urlsplit(self.path).path.split("/")[1:]], posted)
                reply = json.dumps(body).encode()
                self.send_response(status)
                self.send_header("Content-Type", "application/vnd.schemaregistry.v1+json")
                self.send_header("Content-Length", str(len(reply)))
                self.end_headers()
                self.wfile.write(reply)

            do_POST = do_GET

            def log_message(self, format: str, *args: object) -> None:
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}"

    def _register(self, subject: str, posted: dict[str, Any]) -> dict[str, Any]:
        versions = [schema for schema in self._schemas if schema["subject"] == subject]
        for schema in versions:
            if schema["schema"] == posted["schema"]:
                return schema
        names = {"id": len(self._schemas) + 1, "guid": str(uuid.uuid4()), "version": len(versions) + 1}
        self._schemas.append({**posted, **names, "subject": subject})
        return self._schemas[-1]

    def _answer(self, path: list[str], posted: Any) -> Answer:
        match path:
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

    def __enter__(self) -> Self:
        threading.Thread(target=self._server.serve_forever, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._server.shutdown()
        self._server.server_close()
