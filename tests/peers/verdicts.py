"""The rows that every tool gets, and the form in which a tool's verdicts are handed to `compare.py`."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Literal

HERE = Path(__file__).parent
ROWS = HERE / "rows.jsonl"
NOW = "2026-03-01T12:00:00+00:00"
# The tools see these types. stipule sees only what each check says.
COLUMNS = {
    **dict.fromkeys(["id", "qty", "net", "tax", "total", "seat", "year", "note"], "BIGINT"),
    **dict.fromkeys(["status", "email", "code", "country", "name", "hall", "token"], "VARCHAR"),
    **dict.fromkeys(["created_at", "shipped_at"], "TIMESTAMP"),
    "price": "DOUBLE",
    "active": "BOOLEAN",
    "day": "DATE",
}
SELECT_ROWS = f"SELECT * FROM read_json('{ROWS}', columns = {COLUMNS})"

Outcome = Literal["pass", "warn", "fail"]


@dataclass
class Verdict:
    check: str
    # The tool's own file with only this check.
    file: str
    # None if the tool gives no verdict.
    outcome: Outcome | None
    # None unless the tool counts rows that fail by themselves.
    failing_rows: int | None = None


def save(folder: Path, verdicts: list[Verdict]) -> None:
    (folder / "verdicts.json").write_text(json.dumps([asdict(verdict) for verdict in verdicts]))


def load(folder: Path) -> list[Verdict]:
    return [Verdict(**verdict) for verdict in json.loads((folder / "verdicts.json").read_text())]
