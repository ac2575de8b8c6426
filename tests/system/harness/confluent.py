"""A stand-in for Confluent's API with contexts, compatibility and ACLs, after the source of Confluent and Redpanda."""

import json
from collections.abc import Callable
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

from .http import Loopback, Request

Answer = tuple[int, object]
FORBIDDEN: Answer = 403, {"error_code": 403, "message": "Forbidden (missing required ACLs)"}


def _missing(code: int) -> Answer:
    return 404, {"error_code": code, "message": "Not found"}


def _context(subject: str) -> str:
    return subject[: subject.index(":", 1) + 1] if subject.startswith(":.") else ""


def _content(schema: dict[str, Any]) -> tuple[object, ...]:
    return tuple(schema.get(key) or None for key in ["schema", "schemaType", "references", "metadata"])


def record(*fields: str, kind: object = "long") -> dict[str, Any]:
    """An Avro record whose fields are all of one type, as it is posted."""
    schema = {"type": "record", "name": "R", "fields": [{"name": name, "type": kind} for name in fields]}
    return {"schema": json.dumps(schema)}


def framed(schema_id: int, body: bytes) -> bytes:
    return b"\0" + schema_id.to_bytes(4) + body


class StrictRegistry(Loopback):
    """Each context counts its own ids. By default a subject takes no schema that is longer than its latest."""

    def __init__(self) -> None:
        super().__init__()
        self.requests: list[Request] = []
        self.versions: list[dict[str, Any]] = []
        self.levels: dict[str, str] = {}
        self.accepts: Callable[[Request], bool] = lambda _: True
        self.is_read_only = False
        self.readable: set[str] | None = None
        """The subjects that Redpanda's ACLs allow, if it has ACLs."""

    def add(self, subject: str, posted: dict[str, Any]) -> int:
        """Registers a schema whatever the subject's level, and gives its id."""
        peers = [known for known in self.versions if _context(known["subject"]) == _context(subject)]
        equal = [known["id"] for known in peers if _content(known) == _content(posted)]
        schema_id: int = equal[0] if equal else len({known["id"] for known in peers}) + 1
        if schema_id not in self.ids(subject):
            self.versions.append({**posted, "subject": subject, "id": schema_id, "version": len(self.ids(subject)) + 1})
        return schema_id

    def ids(self, subject: str) -> list[int]:
        """Of its versions, in their order."""
        return [known["id"] for known in self._of(subject)]

    def _of(self, subject: str) -> list[dict[str, Any]]:
        return [known for known in self.versions if known["subject"] == subject]

    def _holders(self, schema_id: int, subject: str) -> list[dict[str, Any]]:
        with_id = [known for known in self.versions if known["id"] == schema_id]
        context = _context(subject)
        if subject != context:
            named = [known["subject"] for known in with_id if subject in (known["subject"], _bare(known["subject"]))]
            if not named:
                return []
            context = _context(subject if subject in named else named[0])
        return [known for known in with_id if _context(known["subject"]) == context]

    def _register(self, subject: str, posted: dict[str, Any]) -> Answer:
        known = self._of(subject)
        if known and self.levels.get(subject) != "NONE" and len(posted["schema"]) > len(known[-1]["schema"]):
            return 409, {"error_code": 409, "message": "Schema being registered is incompatible"}
        return 200, {"id": self.add(subject, posted)}

    def answer(self, request: Request) -> Answer:
        self.requests.append(request)
        url = urlsplit(request.path)
        asked = dict(parse_qsl(url.query)).get("subject", "")
        match request.method, *map(unquote, url.path.split("/")[1:]):
            case _ if not self.accepts(request):
                return 401, {"error_code": 401, "message": "Unauthorized"}
            case "GET", "schemas", "ids", schema_id, *rest:
                holders = self._holders(int(schema_id), asked)
                if self.readable is not None and not self.readable & {known["subject"] for known in holders}:
                    return FORBIDDEN
                if not holders:
                    return _missing(40403)
                if rest:
                    return 200, [{key: known[key] for key in ["subject", "version"]} for known in holders]
                return 200, {key: value for key, value in holders[0].items() if key not in ["subject", "version"]}
            case _, "subjects", subject, *_ if self.readable is not None and subject not in self.readable:
                return FORBIDDEN
            case "GET", "subjects", subject, "versions":
                return (
                    (200, [known["version"] for known in self._of(subject)]) if self._of(subject) else _missing(40401)
                )
            case "GET", "subjects", subject, "versions", version:
                found = [known for known in self._of(subject) if version in ("latest", str(known["version"]))]
                return (200, found[-1]) if found else _missing(40401)
            case "POST", "subjects", subject:
                found = [known for known in self._of(subject) if _content(known) == _content(request.json())]
                return (200, found[0]) if found else _missing(40403 if self._of(subject) else 40401)
            case "GET", "config", subject:
                return (
                    (200, {"compatibilityLevel": self.levels[subject]}) if subject in self.levels else _missing(40408)
                )
            case "POST" | "PUT", *_ if self.is_read_only:
                return 403, {"error_code": 40301, "message": "User is denied operation Write"}
            case "POST", "subjects", subject, "versions":
                return self._register(subject, request.json())
            case "PUT", "config", subject:
                self.levels[subject] = request.json()["compatibility"]
                return 200, request.json()
        return _missing(404)


def _bare(subject: str) -> str:
    return subject.removeprefix(_context(subject))
