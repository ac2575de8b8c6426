"""No query harms the server: each of these is refused by a limit that it names, and all within 1 GB."""

import json
import os
import signal
import threading
import time
import urllib.request
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import pytest

from harness import Server, Stipule, get, wait_for

CAP_BYTES = 10**9
# Time enough for a debug build to reach any other limit first.
PATIENT = 120
DIGITS = "WITH d(n) AS (VALUES (0), (1), (2), (3), (4), (5), (6), (7), (8), (9))"
ROWS = "d a, d b, d c, d e, d f"
NUMBER = "a.n + 10 * b.n + 100 * c.n + 1000 * e.n + 10000 * f.n"
MANY = f"{DIGITS}, many AS (SELECT {NUMBER} AS n FROM {ROWS})"
MEMORY, BYTES, SECONDS = "query_memory_bytes", "result_bytes", "query_seconds"


def doubled(first: str, step: str, times: int = 40) -> str:
    steps = (f"t{n + 1} AS ({step.format(last=f't{n}')})" for n in range(times))
    return f"WITH t0 AS (SELECT {first} AS x FROM contracts), {', '.join(steps)} SELECT * FROM t{times}"


def nested(first: str, step: str) -> str:
    query = f"SELECT {first} AS x FROM contracts"
    for _ in range(40):
        query = f"SELECT {step} AS x FROM ({query})"
    return query


# Each with the words of which its refusal has one.
QUERIES = {
    "cross join": (f"{MANY} SELECT * FROM many x, many y", ["result_rows"]),
    "cross join, summed": (f"{MANY} SELECT sum(x.n * y.n % 7) FROM many x, many y, many z", [SECONDS]),
    "cross join, sorted": (f"{MANY} SELECT x.n, repeat('x', 20000) || y.n FROM many x, many y ORDER BY 2", [MEMORY]),
    "repeat": ("SELECT repeat('x', 2000000000)", [BYTES]),
    "repeat of a column": ("SELECT repeat(repeat(contract, 100000), 100000) FROM contracts", [BYTES]),
    "lpad": ("SELECT lpad(contract, 2000000000, 'x') FROM contracts", [BYTES]),
    "|| in CTEs": (doubled("contract", "SELECT x || x AS x FROM {last}"), [MEMORY]),
    "|| in subqueries": (nested("contract", "x || x"), [MEMORY]),
    "concat": (nested("contract", "concat(x, x)"), [BYTES, MEMORY]),
    "array_concat": (doubled("[messages]", "SELECT array_concat(x, x) AS x FROM {last}"), [BYTES]),
    "arrays of arrays": (nested("repeat(contract, 1000000)", "[x, x]"), [MEMORY]),
    "a constant in each row": (f"{MANY} SELECT repeat('x', 9000000), n FROM many", [MEMORY, BYTES]),
    "a constant in a join": (f"{MANY} SELECT max(x || n) FROM (SELECT repeat('x', 9000000) x), many", [SECONDS]),
    "a long name in each row": (f"{MANY} SELECT n AS {'x' * 100_000} FROM many", [BYTES]),
    "string_agg": (f"{MANY} SELECT string_agg(repeat('x', 9000) || n, '') FROM many", [MEMORY]),
    "array_agg": (f"{MANY} SELECT array_agg(repeat('x', 50000) || n) FROM many", [MEMORY]),
    "array_agg in a window": (f"{MANY} SELECT array_agg(n) OVER () FROM many", [MEMORY]),
    "a long loop in a function": ("SELECT levenshtein(repeat('ab', 900000), repeat('cd', 900000))", [SECONDS]),
    "a chain of 1 MB": ("SELECT 1" + "+1" * 500_000, ["sql_bytes"]),
    "a chain": ("SELECT 1" + "+1" * 100_000, ["sql_depth"]),
    "brackets": ("SELECT " + "(" * 100_000 + "1" + ")" * 100_000, ["sql_depth"]),
    "subqueries": ("SELECT * FROM (" * 400 + "SELECT 1" + ")" * 400, ["nests"]),
    "NOT": ("SELECT " + "NOT " * 50_000 + "true", ["syntax error"]),
    "a plan that doubles": (doubled("1", "SELECT x FROM {last} UNION ALL SELECT x FROM {last}"), ["steps", MEMORY]),
    "an expression that doubles": (
        doubled("messages", "SELECT x + x AS x FROM {last}").replace(
            "SELECT * FROM t40", "SELECT * FROM t40 WHERE x = 7 OR 1 / x > 0"
        ),
        [MEMORY],
    ),
}


def processes(server: Server) -> list[int]:
    """The server and then its workers."""
    found = [server.pid]
    for status in Path("/proc").glob("[0-9]*/status"):
        with suppress(OSError):
            if f"\nPPid:\t{server.pid}\n" in status.read_text():
                found.append(int(status.parent.name))
    return found


def private_bytes(pid: int) -> int:
    with suppress(OSError, IndexError):
        return int(Path(f"/proc/{pid}/status").read_text().split("RssAnon:")[1].split()[0]) * 1024
    return 0


@pytest.fixture
def server(stipule: Stipule, seconds: int) -> Iterator[Server]:
    """With the default limits but for the time. It is killed once it and its workers hold more than the cap."""
    server = stipule.serve_alone(limits={SECONDS: seconds})
    done, peak = threading.Event(), 0

    def watch() -> None:
        nonlocal peak
        while not done.wait(0.05) and peak <= CAP_BYTES:
            peak = max(peak, sum(map(private_bytes, processes(server))))
        if peak > CAP_BYTES:
            server.kill()

    with ThreadPoolExecutor(1) as pool:
        watching = pool.submit(watch)
        yield server
        done.set()
        watching.result()
    print(f"at most {peak / 1e6:.0f} MB")
    assert peak <= CAP_BYTES and server.is_running and "panicked" not in server.output()


def refusal(server: Server, query: str) -> str:
    with pytest.raises(OSError, match=r"answered 4\d\d") as refused:
        get(f"{server.url}/api/v1/sql", {"query": query})
    return json.loads(str(refused.value).split(": ", 1)[1])["error"]["message"]


@pytest.mark.parametrize("seconds", [1, PATIENT])
def test_each_is_refused_by_a_limit(server: Server, seconds: int) -> None:
    wrong = {}
    for name, (query, expected) in QUERIES.items():
        if (expected == [SECONDS]) == (seconds == PATIENT):
            continue
        start = time.monotonic()
        try:
            message = refusal(server, query)
        except (AssertionError, pytest.fail.Exception) as error:
            message = str(error)
        print(f"{time.monotonic() - start:5.2f} s  {name}: {message[:200]}")
        if not any(words in message for words in expected):
            wrong[name] = message
    assert not wrong
    server.wait_for(lambda: server.value("SELECT count(*) FROM contracts") == 1, "an answer")


@pytest.mark.parametrize("seconds", [5])
def test_many_at_once(server: Server) -> None:
    with ThreadPoolExecutor(len(QUERIES)) as pool:
        refusals = [pool.submit(refusal, server, query) for query, _ in QUERIES.values()]
        assert "stipule_messages_total" in server.metrics()
        assert len([refused.result() for refused in refusals]) == len(QUERIES)
    server.wait_for(lambda: server.value("SELECT count(*) FROM contracts") == 1, "an answer")


def test_results_that_nobody_reads_are_bounded(stipule: Stipule) -> None:
    server = stipule.serve_alone(limits={BYTES: "24 MB", SECONDS: PATIENT})
    url, query = f"{server.url}/api/v1/sql", b"SELECT repeat('x', 20000000)"
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with opener.open(f"{url}?format=arrow", query), opener.open(f"{url}?format=arrow", query):
        assert "still being sent" in refusal(server, query.decode())
        assert server.value("SELECT 1") == 1
    server.wait_for(lambda: len(server.value(query.decode())) == 20_000_000, "room for the result")


def test_a_long_query_gives_way_and_its_worker_ends_with_the_server(stipule: Stipule) -> None:
    server = stipule.serve_alone()
    endless, own = QUERIES["a long loop in a function"][0], os.getpriority(os.PRIO_PROCESS, server.pid)

    def running() -> int:
        def lowered() -> list[int]:
            return [pid for pid in processes(server)[1:] if os.getpriority(os.PRIO_PROCESS, pid) == min(own + 5, 19)]

        server.wait_for(lowered, "a worker to give way")
        return lowered()[0]

    with ThreadPoolExecutor(1) as pool:
        asked = pool.submit(server.sql, endless)
        os.kill(running(), signal.SIGKILL)
        assert "its worker ended" in str(asked.exception())
        pool.submit(server.sql, endless)
        worker = running()
        server.kill()
        wait_for(lambda: private_bytes(worker) == 0, "the worker to end")
