"""Gives `serve` the worst that users can, from a real Kafka, and restarts it with ten million keys.

STIPULE=target/release/stipule tests/system/run --script benches/abuse.py [--messages N]

It fails if an answer is not the expected one, or if the process ever holds more than 1 GB.
"""

import argparse
import json
import os
import subprocess
import tempfile
import time
import urllib.error
import urllib.request
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

from harness import Broker, Server, Stipule

CAP_BYTES = 10**9
FLOOD = "name: flood\nunknown_fields: forbid\nschema: [{name: id, type: bigint, unique: true, range: [null, -1]}]"
CALM = "name: calm\nschema: [{name: id, type: bigint}]"
BOMB = "name: bomb\nx-0: &a0 [x, x]\n" + "".join(f"x-{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 60))
QUERIES = {
    "a huge cross join": "SELECT * FROM flood a, flood b, flood c ORDER BY a.id + b.id + c.id",
    "repeat": "SELECT repeat('x', 2000000000) FROM flood",
    "a 1 MB chain of operators": "SELECT 1" + "+1" * 500_000,
}


def require(holds: bool, what: object) -> None:
    if not holds:
        raise SystemExit(f"not as expected: {what}")


def refusal(server: Server, path: str, body: str) -> str:
    try:
        with urllib.request.urlopen(server.url + path, body.encode(), timeout=60) as answer:
            raise SystemExit(f"{body[:60]} was answered with {answer.status}")
    except urllib.error.HTTPError as error:
        return str(json.load(error)["error"]["message"])


def peak_megabytes(server: Server) -> float:
    lines = Path(f"/proc/{server.pid}/status").read_text().splitlines()
    peak = next(int(line.split()[1]) for line in lines if line.startswith("VmHWM")) * 1024
    require(peak <= CAP_BYTES, f"{peak} bytes of memory")
    return peak / 1e6


def timed(what: str, work: Callable[[], object]) -> None:
    started = time.monotonic()
    outcome = work()
    print(f"{what}: {time.monotonic() - started:.2f} s. {str(outcome or '')[:160]}", flush=True)


def long_line(stipule: Stipule) -> str:
    path = stipule.write("long.jsonl", "")
    with path.open("w") as file:
        file.writelines(['{"id": "', *["x" * 10**6] * 100, '"}\n{"id": 1}\n'])
    command = [os.environ["STIPULE"], "check", "contracts/calm.yaml", "--input", str(path), "--format", "json"]
    child = subprocess.Popen(command, cwd=stipule.folder, stdout=subprocess.PIPE)
    (report,) = json.loads(child.stdout.read() if child.stdout else "")["contracts"]
    peak = os.wait4(child.pid, 0)[2].ru_maxrss * 1024
    require((report["messages"], report["invalid_messages"]) == (2, 1) and peak <= CAP_BYTES, report)
    return f"{report['rules'][0]['examples'][0]['message']} ({peak / 1e6:.0f} MB)"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--messages", type=int, default=10_000_000)
    count = parser.parse_args().messages
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        broker, stipule = stack.enter_context(Broker(folder / "kafka")), Stipule(folder, stack)
        for name, contract in {"flood": FLOOD, "calm": CALM}.items():
            broker.create_topic(name)
            stipule.write(f"contracts/{name}.yaml", contract)
        server = stipule.serve(folder / "contracts", config={"kafka": broker.plain()})
        producer, calm = broker.producer({"linger.ms": 50}), broker.producer()
        waits: list[float] = []

        def stays_current() -> None:
            started, sent = time.monotonic(), len(waits) + 1
            calm.produce("calm", "{}")
            calm.flush(60)
            server.wait_for(lambda: server.messages("calm") == sent, "the other contract")
            waits.append(time.monotonic() - started)

        for start in range(0, count, 250_000):
            for number in range(start, min(count, start + 250_000)):
                producer.produce("flood", b'{"id":%d,"f%d":1}' % (number, number))
            producer.flush(60)
            stays_current()
        server.wait_for(lambda: server.messages("flood") == count, "the flood", seconds=600)
        require(server.violations("flood") == {"id.range": count, "unknown_fields": count}, server.violations("flood"))
        print(f"{count:,} messages, each with two violations and a new field: {peak_megabytes(server):.0f} MB at most")

        def deep() -> object:
            broker.produce("flood", ['{"id":' + "[" * 100_000 + "]" * 100_000 + "}"])
            server.wait_for(lambda: "decode" in server.violations("flood"), "the deep message")
            return server.value("SELECT message FROM violations WHERE rule = 'decode'")

        timed("Nesting 100,000 deep", deep)
        timed("A 100 MB line", lambda: long_line(stipule))
        bomb = stipule.write("contracts/bomb.yaml", BOMB)
        timed("A YAML alias bomb", lambda: refusal(server, "/api/v1/reload", ""))
        bomb.unlink()
        for name, query in QUERIES.items():
            timed(name.capitalize(), lambda query=query: refusal(server, "/api/v1/sql", query))  # type: ignore[misc]
            stays_current()
        print(f"The other contract was at most {max(waits):.2f} s behind. {peak_megabytes(server):.0f} MB at most.")

        require(server.stop() == 0, server.output())
        timed(f"Ready after a restart with {count:,} keys", server.start)
        broker.produce("flood", ['{"id": 0}'])
        server.wait_for(lambda: server.violations("flood").get("id.unique") == 1, "a repeat of the first key")
        print(f"{peak_megabytes(server):.0f} MB at most after the restart.")


if __name__ == "__main__":
    main()
