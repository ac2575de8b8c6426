"""Measures state that would take hours or weeks to come through Kafka. `fill.rs` makes it, and `serve` opens it."""

import json
import shutil
import statistics
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

from harness import Broker, Server, Stipule, Workload
from idle import create_topics
from keys import MILLION, REPEAT_EVERY, UNIQUE, KeyBench
from measure import memory_of, require

ORDER = {
    "order_id": "$id",
    "customer_id": "7311d8a3-c2ce-4f44-bed4-d57b1e2feb89",
    "email": "shopper$id@example.org",
    "status": "paid",
    "sku": "BKS-12302",
    "quantity": 3,
    "unit_price": 374.02,
    "total": 1122.06,
    "currency": "USD",
    "shipping": {"country": "FR", "city": "Lyon"},
    "gift": True,
    "created_at": "$time",
}
# As the console asks them.
CHART = """SELECT date_bin(INTERVAL '720 minutes', minute) AS time, sum(messages) AS messages, sum(invalid_messages)
    FROM monitor.traffic WHERE contract = 'history_7' AND minute > now() - INTERVAL '35 days' GROUP BY 1 ORDER BY 1"""
OVERVIEW = """SELECT contract, sum(messages) AS messages, sum(invalid_messages) FROM monitor.traffic
    WHERE minute > now() - INTERVAL '30 minutes' GROUP BY contract"""
# Each with the number of keys that gives it over 1 GB of state.
VIEWS = {
    "join": (4_500_000, "SELECT count(*) FROM keys a JOIN keys b ON a.id = b.id"),
    "aggregate": (5_000_000, "SELECT id, count(*) FROM keys GROUP BY id"),
    "top-N": (
        11_000_000,
        """SELECT id FROM keys WHERE _arrived_at > now() - INTERVAL '1 hour'
        QUALIFY row_number() OVER (PARTITION BY id % 100 ORDER BY id) <= 3""",
    ),
}


class FilledBench:
    def __init__(self, fill: Path, keys: KeyBench, stipule: Stipule) -> None:
        self.program = fill
        self.keys = keys
        self.stipule = stipule

    def fill(self, name: str, *history: str, stdin: IO[bytes] | None = None) -> Iterator[dict[str, Any]]:
        """Fills the state of the contracts in the folder `name`, and tells of each checkpoint."""
        command: list[str | Path] = [self.program, self.stipule.folder / name, self.state(name), *history]
        with subprocess.Popen(command, stdin=stdin, stdout=subprocess.PIPE) as child:
            for line in child.stdout or []:
                try:
                    yield json.loads(line) | {"memory": memory_of(child.pid, "VmRSS")}
                except (StopIteration, OSError):
                    # It has ended.
                    yield json.loads(line)
        require(child.returncode == 0, "the state is filled")

    def state(self, name: str) -> Path:
        return self.stipule.folder / f"{name}-state"

    def serve(self, name: str, broker: Broker) -> Server:
        return self.stipule.serve(self.stipule.folder / name, "--brokers", broker.address, "--state", self.state(name))

    def pauses(self) -> None:
        for kind, (count, sql) in VIEWS.items():
            self.stipule.write("pauses/keys.yaml", "name: keys\nschema: [{name: id, type: bigint}]\n")
            self.stipule.write("pauses/views.sql", f"CREATE MATERIALIZED VIEW measured AS {sql};")
            with self.keys.keys("bigint", 0, count) as keys:
                checkpoints = list(self.fill("pauses", stdin=keys.stdout))
            last = checkpoints[-1]
            require(last["messages"] == count and last["view_bytes"] > 1e9, f"{last} has 1 GB of state")
            pause = max(checkpoint["pause_seconds"] for checkpoint in checkpoints)
            case = f"The longest of {len(checkpoints)} checkpoint pauses, up to {last['view_bytes'] / 1e9:.1f} GB of {kind}"
            print(f"| {case} | {pause * 1e3:.1f} ms |", flush=True)
            shutil.rmtree(self.state("pauses"))

    def restart(self, broker: Broker, count: int) -> None:
        topic = broker.create_topic()
        self.stipule.write("restart/keys.yaml", UNIQUE.format(kind="bigint") + f"source: {{topic: {topic}}}\n")
        with self.keys.keys("bigint", 0, count) as keys:
            require(list(self.fill("restart", stdin=keys.stdout))[-1]["messages"] == count, "every key is taken")
        broker.produce(topic, [subprocess.check_output([self.keys.generator, "bigint", "0", "1"])])
        started = time.perf_counter()
        server = self.serve("restart", broker)
        repeats = {"id.unique": count // REPEAT_EVERY + 1}
        server.wait_for(lambda: server.violations("keys") == repeats, "a repeat of the first key")
        result = f"{time.perf_counter() - started:.1f} s, {memory_of(server.pid) / 1e6:,.0f} MB"
        print(
            f"| From a start with {count // MILLION:,} million keys until a repeat of the first is counted | {result} |"
        )
        server.kill()
        shutil.rmtree(self.state("restart"))

    def fill_history(self, name: str, contracts: int, days: int) -> list[dict[str, Any]]:
        for topic in (f"{name}_{number}" for number in range(contracts)):
            self.stipule.write(
                f"{name}/{topic}.yaml", Workload.contract(topic).replace("name: orders", f"name: {topic}")
            )
        return list(self.fill(name, str(days), json.dumps(ORDER).replace('"$id"', "$id")))

    def history(self, broker: Broker, contracts: int) -> None:
        last = self.fill_history("history", contracts, 35)[-1]
        require(last["messages"] == contracts * 35 * 1_440, "every message is taken")
        create_topics(broker, [f"history_{number}" for number in range(contracts)])
        server = self.serve("history", broker)
        readable = "SELECT count(*) FROM slos WHERE slo = 'source.readable' AND status = 'ok'"
        server.wait_for(lambda: server.value(readable) == contracts, "every topic")
        require(sum(row["messages"] for row in server.sql(CHART)) > 35 * 1_440 - 60, "the chart has 35 days")
        require(len(server.sql(OVERVIEW)) == contracts, "the overview has every contract")
        # Holds three checkpoints.
        time.sleep(30)
        for case, query in {"A contract's chart of 35 days": CHART, "The last 30 minutes of all": OVERVIEW}.items():
            print(
                f"| {case}, median of nine | {statistics.median(timed(server, query) for _ in range(9)) * 1e3:.0f} ms |"
            )
        sizes = f"{memory_of(server.pid) / 1e6:,.0f} MB at the peak, {last['folder_bytes'] / 1e9:.1f} GB on disk"
        print(f"| {contracts:,} contracts with 35 days of one message a minute | {sizes} |", flush=True)
        server.kill()
        shutil.rmtree(self.state("history"))

    def days(self, contracts: int) -> None:
        """Compares two stretches after the 35 days of history are full."""
        checkpoints = [it for it in self.fill_history("days", contracts, 90) if "memory" in it]
        for first, last in [(40, 65), (65, 90)]:
            own = [it for it in checkpoints if first < it["messages"] / contracts / 1_440 <= last]
            memory, disk = (statistics.median(it[key] for it in own) / 1e6 for key in ["memory", "folder_bytes"])
            print(
                f"| {contracts} such contracts, median of days {first} to {last} | {memory:.0f} MB, {disk:,.0f} MB on disk |"
            )
        shutil.rmtree(self.state("days"))


def timed(server: Server, query: str) -> float:
    started = time.perf_counter()
    server.sql(query)
    return time.perf_counter() - started
