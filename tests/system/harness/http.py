"""Asking a local server, and being one."""

import json
import threading
import time
import urllib.error
import urllib.request
from collections.abc import Mapping
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Self

# A proxy from the environment has no business with loopback.
opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def get(url: str, body: object = None, headers: Mapping[str, str] | None = None) -> str:
    """The text at `url`, or the answer to posting `body` as JSON. Any failure is an `OSError`."""
    data = None if body is None else json.dumps(body).encode()
    request = urllib.request.Request(url, data, {"Content-Type": "application/json", **(headers or {})})
    try:
        with opener.open(request, timeout=30) as response:
            text: str = response.read().decode()
    except urllib.error.HTTPError as error:
        raise OSError(f"{url} answered {error.code}: {error.read().decode()}") from None
    return text


@dataclass(frozen=True)
class Request:
    path: str
    headers: dict[str, str]
    """By their names in lower case."""
    body: bytes
    method: str = "POST"
    arrived: float = field(default_factory=time.monotonic)

    def json(self) -> Any:
        return json.loads(self.body)


class Loopback:
    """Within a `with` block, answers each request to `url` with the status and the JSON or bytes that `answer` gives."""

    def __init__(self) -> None:
        answer = self.answer

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self) -> None:
                body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                headers = {name.lower(): text for name, text in self.headers.items()}
                status, content = answer(Request(self.path, headers, body, self.command))
                reply = content if isinstance(content, bytes) else json.dumps(content).encode()
                self.send_response(status)
                self.send_header("Content-Type", "application/json")
                self.send_header("Content-Length", str(len(reply)))
                self.end_headers()
                self.wfile.write(reply)

            do_GET = do_PUT = do_POST

            def log_message(self, format: str, *args: object) -> None:
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}"

    def answer(self, request: Request) -> tuple[int, object]:
        raise NotImplementedError

    def __enter__(self) -> Self:
        threading.Thread(target=self._server.serve_forever, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._server.shutdown()
        self._server.server_close()


class Sink(Loopback):
    """Keeps whatever is sent to it, and gives `answer` to each."""

    def __init__(self, answer: object = None) -> None:
        super().__init__()
        self.requests: list[Request] = []
        self._answer = answer

    def answer(self, request: Request) -> tuple[int, object]:
        self.requests.append(request)
        return 200, self._answer
