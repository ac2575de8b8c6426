"""Runs stipule on each file that a tool has judged, and compares: `compare.py STIPULE FOLDER...`."""

import json
import subprocess
import sys
from collections import Counter
from pathlib import Path
from typing import Literal

from verdicts import NOW, ROWS, Verdict, load

LEAST_AGREEING = 0.91

Result = Literal["agree", "skipped", "differ"]


def compare(stipule: str, folder: Path, verdict: Verdict) -> tuple[Result, str]:
    command = [stipule, "check", str(folder / verdict.file), f"--input={ROWS}", f"--now={NOW}", "--format=json"]
    ended = subprocess.run([*command, "--threads=1"], capture_output=True, text=True, check=False)
    if ended.returncode not in (0, 1):
        return "differ", f"stipule refuses it: {ended.stderr.splitlines()[0]}"
    [report] = json.loads(ended.stdout)["contracts"]
    breached = [slo for slo in report["slos"] if slo["status"] == "breached"]
    said = f"{verdict.outcome} there; here {[(slo['slo'], slo['severity'], slo['reason']) for slo in breached]}"
    if breached and verdict.outcome == "pass":
        return "differ", said
    if verdict.outcome == "warn" and any(slo["severity"] == "critical" for slo in breached):
        return "differ", said
    for slo in report["slos"]:
        if slo["status"] == "unknown":
            return "differ", f"{slo['slo']} is unknown: {slo['reason']}"
        if slo["status"] == "skipped":
            return "skipped", slo["reason"]
    if not breached and verdict.outcome != "pass":
        return "differ", said
    # A rule over a window finds a group, and no rows.
    examples = [example for rule in report["rules"] for example in rule["examples"]]
    finds_rows = any(example["kafka_offset"] is not None for example in examples)
    if finds_rows and verdict.failing_rows not in (None, report["invalid_messages"]):
        return "differ", f"{verdict.failing_rows} rows fail there, and {report['invalid_messages']} here"
    return "agree", ""


def main(stipule: str, folders: list[Path]) -> int:
    total: Counter[str] = Counter()
    lines = []
    for folder in folders:
        counts: Counter[str] = Counter()
        for verdict in load(folder):
            result, why = compare(stipule, folder, verdict) if verdict.outcome else ("no verdict", "")
            counts[result] += 1
            counts["broken"] += verdict.outcome in ("warn", "fail")
            if result != "agree":
                print(f"{result}: {folder.name}: {verdict.check}\n    {why}".rstrip())
        lines.append(summary(folder.name, counts))
        total += counts
    print("", *lines, summary("all", total), sep="\n")
    compared = total["agree"] + total["skipped"] + total["differ"]
    return int(total["differ"] > 0 or total["agree"] < LEAST_AGREEING * max(compared, 1))


def summary(name: str, counts: Counter[str]) -> str:
    results = f"{counts['agree']} agree, {counts['skipped']} skipped, {counts['differ']} differ"
    return f"{name}: {results}. The tool fails or warns on {counts['broken']}, and gives no verdict on {counts['no verdict']}"


if __name__ == "__main__":
    sys.exit(main(sys.argv[1], [Path(folder) for folder in sys.argv[2:]]))
