#!/usr/bin/env python3
"""Write a wide, nested workload as JSON Lines, with its contract beside it, and print its right answer.

    wide.py 100000 wide.jsonl > expected.json

A message has 100 fields in eight objects and an array, and about 4 KB. Each faulty one breaks exactly one rule.
"""

import argparse
import json
import random
import uuid
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

SECTIONS = ["buyer", "seller", "billing", "delivery", "payment", "risk", "device", "campaign"]
TEXT = "parcel left with the neighbour at number twelve Straße gate code ring twice fragile 大阪 thanks"
WORDS = TEXT.split()
Draw = Callable[[random.Random], object]


def text(rng: random.Random, words: int) -> str:
    return " ".join(rng.choices(WORDS, k=words))


# Each field's keys in the contract, and how a valid value is drawn.
FIELDS: dict[str, tuple[dict[str, object], Draw]] = {
    "id": ({"type": "string", "nullable": False, "format": "uuid"}, lambda r: str(uuid.UUID(int=r.getrandbits(128)))),
    "code": ({"type": "string", "pattern": "^[A-Z]{2}-[0-9]+$"}, lambda r: f"EU-{r.randrange(10**6)}"),
    "tier": ({"type": "string", "enum": ["basic", "plus", "pro"]}, lambda r: r.choice(["basic", "plus", "pro"])),
    "name": ({"type": "string", "nullable": False}, lambda r: text(r, 3)),
    "note": ({"type": "string"}, lambda r: text(r, 19)),
    "count": ({"type": "int", "range": [0, 1000]}, lambda r: r.randrange(1000)),
    "amount": ({"type": "decimal(10,2)", "range": [0, None]}, lambda r: r.randrange(10**6) / 100),
    "score": ({"type": "double"}, lambda r: round(r.random(), 6)),
    "verified": ({"type": "boolean"}, lambda r: r.random() < 0.9),
    "updated_at": ({"type": "timestamp"}, lambda r: f"2026-03-01T{r.randrange(24):02}:{r.randrange(60):02}:00Z"),
}
LINE = ["code", "tier", "name", "count", "amount", "score", "verified", "updated_at", "id"]
FAULTS: dict[str, tuple[str, object]] = {
    "id.format": ("id", "guest"),
    "code.pattern": ("code", "eu"),
    "tier.enum": ("tier", "PRO"),
    "name.required": ("name", None),
    "count.range": ("count", -1),
    "amount.type": ("amount", "$1"),
}


def contract() -> dict[str, object]:
    def fields(names: list[str]) -> list[dict[str, object]]:
        return [{"name": name, **FIELDS[name][0]} for name in names]

    schema = [{"name": "number", "type": "bigint", "nullable": False, "unique": True}, *fields([*FIELDS])]
    schema += [{"name": name, "type": "object", "fields": fields([*FIELDS])} for name in SECTIONS]
    schema += [{"name": "lines", "type": "array", "items": {"type": "object", "fields": fields(LINE)}}]
    return {"name": "wide", "oncall": "@wide", "unknown_fields": "forbid", "schema": schema}


def draw(rng: random.Random, names: list[str]) -> dict[str, Any]:
    return {name: FIELDS[name][1](rng) for name in names}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("messages", type=int)
    parser.add_argument("output", type=Path)
    parser.add_argument("--fault-rate", type=float, default=0.01)
    arguments = parser.parse_args()
    arguments.output.with_suffix(".yaml").write_text(json.dumps(contract()))

    rng, violations = random.Random(1), Counter[str]()
    # Drawing every value anew would take minutes, so messages are put together from these.
    sections, lines = [draw(rng, [*FIELDS]) for _ in range(20_000)], [draw(rng, LINE) for _ in range(20_000)]
    with arguments.output.open("w", encoding="utf-8") as out:
        for index in range(arguments.messages):
            message = {"number": (index + 1) * 2_654_435_761 % 2**40, **rng.choice(sections)}
            message |= {name: rng.choice(sections) for name in SECTIONS}
            message["lines"] = rng.choices(lines, k=rng.randint(2, 6))
            if rng.random() < arguments.fault_rate:
                section, (rule, (name, value)) = rng.choice(SECTIONS), rng.choice([*FAULTS.items()])
                message[section] = message[section] | {name: value}
                violations[f"{section}.{rule}"] += 1
            out.write(json.dumps(message, ensure_ascii=False, separators=(",", ":")) + "\n")
    print(json.dumps({"messages": arguments.messages, "violations": dict(sorted(violations.items()))}, indent=2))


if __name__ == "__main__":
    main()
