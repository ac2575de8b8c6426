"""Gives `serve` the worst that users can, from a real Kafka, and restarts it with ten million keys.

STIPULE=target/release/stipule tests/system/run --script benches/abuse.py [--messages N]

It fails if an answer is not the expected one, or if stipule and its workers together need more than 1 GB. All the
while a second contract gets a message now and then, and the time until it is counted is measured.
"""

import argparse
import json
import os
import tempfile
import time
import urllib.error
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from harness import Broker, Stipule
from harness.http import opener
from measure import require
from memory_cap import MemoryCap

CAP_BYTES = 10**9
FLOOD = "name: flood\nunknown_fields: forbid\nschema: [{name: id, type: bigint, unique: true, range: [null, -1]}]"
CALM = "name: calm\nschema: [{name: id, type: bigint}]"
BOMB = "name: bomb\nx-0: &a0 [x, x]\n" + "".join(f"x-{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 60))
DEEP = '{"id":' + "[" * 100_000 + "]" * 100_000 + "}"
LONG = '{"id":"' + "x" * 10**8 + '"}'
CROSS_JOIN = "SELECT a.id, b.id, c.id FROM flood a, flood b, flood c"
REPEAT = "SELECT repeat('x', 2000000000 + id % 2) FROM flood"
# Each query, and words that its refusal must hold.
QUERIES = {
    "A cross join of 10^12 rows": (CROSS_JOIN, "result_"),
    "The same, sorted": (f"{CROSS_JOIN} ORDER BY a.id + b.id + c.id", "query_memory_bytes"),
    "The same, summed": ("SELECT sum(a.id % (b.id + c.id)) FROM flood a, flood b, flood c", "query_seconds"),
    "`repeat` to 2 GB": (REPEAT, "the limit"),
    "A 1 MB chain of operators": ("SELECT 1" + "+1" * 500_000, "sql_bytes"),
    "A 200 KB chain of operators": ("SELECT 1" + "+1" * 100_000, "sql_depth"),
}


class Abuse:
    """One server, and the things that are done to it. Each returns stipule's answer."""

    def __init__(self, broker: Broker, stipule: Stipule) -> None:
        self.broker, self.stipule = broker, stipule
        for name, contract in {"flood": FLOOD, "calm": CALM}.items():
            broker.create_topic(name)
            stipule.write(f"contracts/{name}.yaml", contract)
        self.server = stipule.serve(stipule.folder / "contracts", config={"kafka": broker.plain()})
        self._calm, self._calm_sent = broker.producer({"linger.ms": 0}), 0

    def calm_delay(self) -> float:
        """The seconds from the broker's taking a message of the other contract until /metrics counts it."""
        self._calm.produce("calm", "{}")
        require(self._calm.flush(60) == 0, "the broker takes no message")
        self._calm_sent += 1
        started, counted = time.monotonic(), f'stipule_messages_total{{contract="calm"}} {self._calm_sent}\n'
        while counted not in self.server.metrics():
            require(time.monotonic() - started < 60, "the other contract stands still")
            time.sleep(0.02)
        return time.monotonic() - started

    def flood(self, count: int) -> str:
        producer = self.broker.producer({"linger.ms": 50, "compression.type": "lz4"})
        for number in range(count):
            producer.produce("flood", b'{"id":%d,"f%d":1}' % (number, number))
            if number % 250_000 == 0:
                producer.flush(60)
        producer.flush(60)
        self.server.wait_for(lambda: self.server.messages("flood") == count, "the flood", seconds=900)
        violations = self.server.violations("flood")
        require(violations == {"id.range": count, "unknown_fields": count}, violations)
        return f"{violations}, and {self.server.value('SELECT count(*) FROM schema_drift')} rows of drift"

    def undecodable(self, message: str, words: str) -> str:
        expected = self.server.violations("flood").get("decode", 0) + 1
        # Packed, the longest message is within what a broker takes by default.
        self.broker.produce("flood", [message], {"compression.type": "zstd", "message.max.bytes": 2 * len(LONG)})
        self.server.wait_for(lambda: self.server.violations("flood").get("decode") == expected, "the violation")
        answer = self.server.value("SELECT message FROM violations WHERE rule = 'decode' ORDER BY kafka_offset DESC")
        require(words in answer, answer)
        return str(answer)

    def long_line(self) -> str:
        path = self.stipule.folder / "long.jsonl"
        path.write_text(LONG + '\n{"id": 1}\n')
        checked = self.stipule.run("check", "contracts/calm.yaml", "--input", path, "--format", "json")
        (report,) = json.loads(checked.stdout)["contracts"]
        require((report["messages"], report["invalid_messages"]) == (2, 1), report)
        return str(next(rule for rule in report["rules"] if rule["rule"] == "decode")["examples"][0]["message"])

    def refusal(self, path: str, body: str, words: str) -> str:
        try:
            with opener.open(self.server.url + path, body.encode(), timeout=120) as answer:
                raise SystemExit(f"{body[:60]} was answered with {answer.status}")
        except urllib.error.HTTPError as error:
            message = str(json.load(error)["error"]["message"])
        require(words in message, message)
        return message

    def query(self, query: str, words: str) -> str:
        return self.refusal("/api/v1/sql", query, words)

    def queries_at_once(self) -> str:
        with ThreadPoolExecutor(8) as pool:
            return " / ".join(set(pool.map(self.query, [REPEAT, QUERIES["The same, sorted"][0]] * 4, [""] * 8)))

    def alias_bomb(self) -> str:
        bomb = self.stipule.write("contracts/bomb.yaml", BOMB)
        message = self.refusal("/api/v1/reload", "", "alias")
        bomb.unlink()
        return message.replace(f"{self.stipule.folder}/", "")

    def restart(self) -> float:
        """The seconds from the start of the process until it has found a repeat of the very first key."""
        require(self.server.stop() == 0, self.server.output())
        self.broker.produce("flood", ['{"id": 0}'])
        started = time.monotonic()
        self.server.start()
        self.server.wait_for(lambda: self.server.violations("flood").get("id.unique") == 1, "the repeat")
        return time.monotonic() - started


def measure(abuse: Abuse, cap: MemoryCap, name: str, work: Callable[[], str]) -> None:
    def timed() -> tuple[str, float]:
        started = time.monotonic()
        return work(), time.monotonic() - started

    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(timed)
        delays = [abuse.calm_delay()]
        while wait([running], timeout=0.25).not_done:
            delays.append(abuse.calm_delay())
    answer, seconds = running.result()
    figures = f"{seconds:.2f} | {cap.take_peak() / 1e6:.0f} | {max(delays):.2f}"
    print(f"| {name} | {figures} | {' '.join(answer.split())[:200]} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--messages", type=int, default=10_000_000, help="at least 10,000")
    count = parser.parse_args().messages
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        cap = stack.enter_context(MemoryCap(Path(os.environ["STIPULE"]), CAP_BYTES, folder))
        os.environ["STIPULE"] = str(cap.launcher)
        abuse = Abuse(stack.enter_context(Broker(folder / "kafka")), Stipule(folder, stack))
        cases: dict[str, Callable[[], str]] = {
            f"{count:,} messages that all violate, each with a new field": partial(abuse.flood, count),
            "Nesting 100,000 deep": partial(abuse.undecodable, DEEP, "128"),
            "A 100 MB message": partial(abuse.undecodable, LONG, "bytes"),
            "A 100 MB line, to `check`": abuse.long_line,
            "A YAML alias bomb": abuse.alias_bomb,
            **{name: partial(abuse.query, *query) for name, query in QUERIES.items()},
            "Eight such queries at once": abuse.queries_at_once,
        }
        print(f"{cap}.\n\n| Case | Seconds | Peak MB | Longest delay of the other contract, s | Answer |")
        print("|---|--:|--:|--:|---|", flush=True)
        for name, work in cases.items():
            measure(abuse, cap, name, work)
        seconds = abuse.restart()
        print(f"\nA restart with {count:,} keys took {seconds:.2f} s and {cap.take_peak() / 1e6:.0f} MB.")


if __name__ == "__main__":
    main()
