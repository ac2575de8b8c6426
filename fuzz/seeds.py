"""Writes the first inputs of a fuzz target. The first byte of each picks its format."""

import re
import sys
from pathlib import Path

PROJECT = Path(__file__).resolve().parents[1]
EXTENSIONS = ["yaml", "json", "sql", "avsc", "proto"]
IMAGE = (
    '{"i":7,"s":"a\\u00e9\\ud83d\\ude00","d":19.99,"q":"1e-3","t":"2026-03-29 02:30:00.5","u":1.5e9,"f":-0.0,"b":true,'
    '"a":"2024-02-29","c":"08:30:00","y":"AAA=","j":[{}],"o":{"i":1,"s":"x","z":0},"l":[{"i":2},null],"m":{"k":1}}'
)
MESSAGES = [
    (0, f"{IMAGE}\n{IMAGE}".encode()),
    (1, f'{{"schema":{{"fields":[]}},"payload":{{"op":"u","before":{IMAGE},"after":{IMAGE},"source":{{}}}}}}'.encode()),
    (2, IMAGE.encode()),
    (3, b"\x02\x02\x02a\x02\x05\x80\x01\x02\x00\x00\x02\x02k\x00\x00\x80?\x00\x02\x04\x00"),
    (4, b'\x08\x02\x12\x01a"\x02\x08\x04*\x05\x15\x00\x00\x80?0\x01B\x02\x08\x06J\x04\x01\x00\x00\x00P\x00'),
]


def contracts() -> list[tuple[int, bytes]]:
    found = []
    for case in sorted(PROJECT.glob("*/**/*.case")):
        parts = re.split(r"^--- (.*)\n", case.read_text(errors="replace"), flags=re.MULTILINE)
        for title, body in zip(parts[1::2], parts[2::2], strict=True):
            extension = title.rpartition(".")[2]
            if extension in EXTENSIONS:
                found.append((EXTENSIONS.index(extension), body.encode()))
    return found


for number, (form, content) in enumerate(contracts() if sys.argv[1] == "contracts" else MESSAGES):
    (Path(sys.argv[2]) / f"seed-{number}").write_bytes(bytes([form]) + content)
