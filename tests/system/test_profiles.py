"""`monitor.profiles` of a backlog in several partitions, through kills."""

import json
import random
import time
from collections import Counter

from harness import Broker, Stipule, wait_until_equal

CONTRACT = "name: t\nsource: {{topic: {}}}\nschema: [{{name: id, type: bigint}}, {{name: size, type: int}}]\n"
# The estimates of `id` depend on how the partitions take turns.
ROWS = """
    SELECT field, period_start, period_seconds, messages, nulls, distinct_values, min, max, exact,
        CASE WHEN exact THEN p50 END AS p50, CASE WHEN exact THEN top_values END AS top_values
    FROM profiles ORDER BY 1, 2
"""
TOTALS = "SELECT sum(messages) AS messages, sum(nulls) AS nulls FROM profiles WHERE field = 'size'"


def test_a_backlog_through_kills_equals_a_backtest(stipule: Stipule, broker: Broker) -> None:
    chance, producer = random.Random(1), broker.producer()
    topic = broker.create_topic(partitions=3)
    contract = stipule.write("t.yaml", CONTRACT.format(topic))
    now = int(time.time())
    sizes = [chance.choice([None, 1, 2, 2, 30]) for _ in range(12_000)]
    for number, size in enumerate(sizes):
        at = now - 4 * 86_400 + number // 50 * 1_440
        producer.produce(topic, json.dumps({"id": number, "size": size}), partition=number % 3, timestamp=at * 1_000)
    assert producer.flush(60) == 0

    options = ["--brokers", broker.address, "--from", "earliest"]
    server = stipule.serve(contract, *options, config={"checkpoint_interval": "100ms"})
    for _ in range(3):
        restored = server.messages("t")
        server.wait_for(lambda seen=restored: server.messages("t") >= min(seen + 2_000, len(sizes)), "news")
        server.kill()
        server.start()
    totals = [{"messages": len(sizes), "nulls": Counter(sizes)[None]}]
    wait_until_equal(lambda: server.sql(TOTALS), totals)

    for command in "backtest", "check":
        replayed = stipule.run(command, contract, *options, "--format", "json", "--sql", ROWS)
        assert json.loads(replayed.stdout)["rows"] == server.sql(ROWS), command
    assert {row["period_seconds"] for row in server.sql(ROWS)} == {3_600, 86_400}


def test_a_checkpoint_does_not_write_closed_periods_again(stipule: Stipule, broker: Broker) -> None:
    topic, now = broker.create_topic(), int(time.time())
    for hours_ago in 5, 4, 0:
        messages = [json.dumps({"id": number, "size": number}) for number in range(300)]
        broker.produce(topic, messages, timestamp=(now - hours_ago * 3_600) * 1_000)
    options = ["--brokers", broker.address, "--from", "earliest"]
    # Without kept rows, the profiles are all that has files.
    config = {"checkpoint_interval": "100ms", "limits": {"stream_rows": 1}}
    server = stipule.serve(stipule.write("t.yaml", CONTRACT.format(topic)), *options, config=config)
    wait_until_equal(lambda: server.sql(TOTALS), [{"messages": 900, "nulls": 0}])
    state = server.log.parent / "stipule-state"

    def newest_file_after_a_message() -> str:
        broker.produce(topic, ["{}"])
        last = max(state.glob("checkpoint-*"), default=state)
        server.wait_for(lambda: min(state.glob("checkpoint-*"), default=last) > last, "two checkpoints")
        return max(state.glob("segments/*")).name

    # An hour may end meanwhile.
    assert len({newest_file_after_a_message() for _ in range(6)}) <= 2
