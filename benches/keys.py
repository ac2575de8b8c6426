"""Measures `unique` and `references` with very many keys, under default settings. It fails if a count is not exact."""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from harness import Broker, Stipule
from harness.http import get
from measure import Counts, Run, counts_of_peer, cpu_seconds_of, measure, memory_of, require, written_by

MILLION = 1_000_000
REPEAT_EVERY = 10_000
UNIQUE = "name: keys\nschema: [{{name: id, type: {kind}, unique: true}}]\n"
CUSTOMERS = "name: customers\nschema: [{name: id, type: bigint}]\n"
ORDERS = "name: orders\nschema: [{name: id, type: bigint, references: customers.id}]\n"
DUCKDB = """
import duckdb, json, sys
query = "SELECT count(*), count(*) - count(DISTINCT id) FROM read_ndjson(?, columns = {id: 'BIGINT'})"
duckdb.sql("SET enable_progress_bar = false")
[(messages, repeats)] = duckdb.sql(query, params=sys.argv[1:]).fetchall()
print(json.dumps({"messages": messages, "violations": {"id.unique": repeats}}))
"""


def counts_of_all(report: Counts) -> Counts:
    rules = [rule for contract in report["contracts"] for rule in contract["rules"] if rule["violations"]]
    messages = sum(contract["messages"] for contract in report["contracts"])
    return {"messages": messages, "violations": {rule["rule"]: rule["violations"] for rule in rules}}


def show(case: str, run: Run, right: Counts) -> None:
    require(run.counts == right, f"{case} counted {run.counts}, and the right counts are {right}")
    speed = right["messages"] / run.wall_seconds
    times = f"{run.cpu_seconds:.1f} | {run.wall_seconds:.1f} | {speed:,.0f}"
    print(f"| {case} | {times} | {run.peak_bytes / 1e6:,.0f} MB |", flush=True)


class KeyBench:
    def __init__(self, generator: Path, stipule: Stipule) -> None:
        self.generator = generator
        self.stipule = stipule

    def keys(self, kind: str, first: int, count: int) -> subprocess.Popen[bytes]:
        return subprocess.Popen([self.generator, kind, str(first), str(count)], stdout=subprocess.PIPE)

    def check(self, kind: str, count: int, *arguments: str | Path) -> Run:
        with self.keys(kind, 0, count) as keys:
            return measure([os.environ["STIPULE"], "check", *arguments, "--format", "json"], counts_of_all, keys.stdout)

    def unique(self, kind: str, count: int) -> None:
        contract = self.stipule.write("keys.yaml", UNIQUE.format(kind="string" if kind == "uuid" else kind))
        right = {"messages": count, "violations": {"id.unique": count // REPEAT_EVERY}}
        runs = [self.check(kind, count, contract, "--input", "-") for _ in range(5 if count < 10 * MILLION else 1)]
        runs.sort(key=lambda run: run.wall_seconds)
        show(f"`unique`, {count:,} {kind} keys", runs[len(runs) // 2], right)

    def duckdb(self, count: int) -> None:
        with tempfile.NamedTemporaryFile() as keys:
            subprocess.run([self.generator, "bigint", "0", str(count)], stdout=keys, check=True)
            run = measure([sys.executable, "-c", DUCKDB, keys.name], counts_of_peer)
        right = {"messages": count, "violations": {"id.unique": count // REPEAT_EVERY}}
        show(f"DuckDB's `count(DISTINCT)`, {count:,} bigint keys", run, right)

    def references(self, count: int) -> None:
        """A million orders of known customers, and a thousand of unknown ones."""
        orders = self.stipule.folder / "orders.jsonl"
        known = subprocess.check_output([self.generator, "bigint", "0", str(MILLION)])
        unknown = subprocess.check_output([self.generator, "bigint", str(count), "1000"])
        orders.write_bytes(known + unknown)
        contracts = [self.stipule.write("customers.yaml", CUSTOMERS), self.stipule.write("orders.yaml", ORDERS)]
        run = self.check("bigint", count, *contracts, "--input", "customers=-", "--input", f"orders={orders}")
        right = {"messages": count + MILLION + 1_000, "violations": {"id.references": 1_000}}
        show(f"`references`, {count:,} bigint keys", run, right)

    def serve(self, broker: Broker, count: int) -> None:
        """Fills a server from Kafka, lets it idle, and edits another contract."""
        for name, contract in {"keys": UNIQUE.format(kind="bigint"), "customers": CUSTOMERS}.items():
            broker.create_topic(name)
            self.stipule.write(f"contracts/{name}.yaml", contract)
        server = self.stipule.serve(self.stipule.folder / "contracts", "--brokers", broker.address)
        producer = broker.producer({"linger.ms": 50, "queue.buffering.max.messages": MILLION})
        with self.keys("bigint", 0, count) as keys:
            for number, line in enumerate(keys.stdout or []):
                producer.produce("keys", line)
                if number % 500_000 == 0:
                    producer.flush(60)
        require(producer.flush(60) == 0, "every message is produced")
        server.wait_for(lambda: server.messages("keys") == count, "every message", seconds=600)
        time.sleep(25)
        loaded = written_by(server.pid)
        state = server.value("SELECT sum(disk_bytes) FROM views")
        print(f"| Written for {state / 1e6:.0f} MB of keys | {loaded / 1e6:.0f} MB, or {loaded / state:.1f} times |")
        time.sleep(60)
        print(f"| Written in an idle minute | {(written_by(server.pid) - loaded) / 1e6:.2f} MB |")

        self.stipule.write("contracts/customers.yaml", CUSTOMERS.replace("bigint", "bigint, range: [0, 9]"))
        cpu_seconds = cpu_seconds_of(server.pid)
        resident = memory_of(server.pid, "VmRSS")
        started = time.perf_counter()
        require(json.loads(get(f"{server.url}/api/v1/reload", {}))["changed"], "the edit is loaded")
        edit = f"{(time.perf_counter() - started) * 1e3:.0f} ms, {cpu_seconds_of(server.pid) - cpu_seconds:.2f} CPU s"
        print(f"| An edit of another contract | {edit}, {(memory_of(server.pid, 'VmRSS') - resident) / 1e6:+.0f} MB |")
        print(f"| Peak memory with those keys | {memory_of(server.pid) / 1e6:.0f} MB |")
        server.kill()
