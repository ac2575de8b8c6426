"""Backtests seeded weeks on a real broker: each once healthy, and once with a bad release and a silence planted.

    STIPULE=target/release/stipule tests/system/run --script benches/paging/weeks.py [WEEKS]

Traffic follows the time of day. Of six partitions one is always idle and one at night, 1% of messages are up to two
hours late, and one in 20,000 has a stray mistyped value. Exits 1 on a page too many or too few.
"""

import json
import math
import random
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

from harness import Broker, Stipule

MINUTE, HOUR, DAY = 60, 3_600, 86_400
START = 1_772_409_600  # Monday 2 March 2026
MESSAGES_PER_MINUTE = 6
CONTRACT = Path(__file__).with_suffix(".yaml").read_text()
CURRENCIES = {"DE": "EUR", "FR": "EUR", "GB": "GBP", "US": "USD"}


@dataclass
class Message:
    at: float
    partition: int
    version: str
    body: dict[str, Any]
    is_cut_short: bool = False


# What blame must name, and which messages of the fault's time it picks.
Cause = tuple[tuple[str, str | None, str], Callable[[Message, random.Random], bool]]
CAUSES: list[Cause] = [
    (("header", "app_version", "4.2.0"), lambda message, _: message.version == "4.2.0"),
    (("partition", None, "2"), lambda message, rng: message.partition == 2 and rng.random() < 0.9),
    (("field", "channel", "android"), lambda message, rng: message.body["channel"] == "android" and rng.random() < 0.9),
]
DAMAGE: list[Callable[[Message], object]] = [
    lambda message: message.body.update(amount="$5"),
    lambda message: message.body.pop("amount"),
    lambda message: message.body.update(status="PAID"),
    lambda message: setattr(message, "is_cut_short", True),
]


def healthy(rng: random.Random) -> Iterator[Message]:
    at, order_id = float(START), 0
    while at < START + 7 * DAY:
        daylight = -math.cos(2 * math.pi * (at - 3 * HOUR) / DAY)
        country, order_id = rng.choice(list(CURRENCIES)), order_id + 1
        lateness = rng.uniform(MINUTE, 2 * HOUR) if rng.random() < 0.01 else rng.uniform(0, 2)
        body = {
            "order_id": order_id,
            "created_at": int((at - lateness) * 1000),
            "amount": "n/a" if rng.random() < 1 / 20_000 else round(rng.uniform(1, 200), 2),
            "email": f"customer{rng.randrange(5_000)}@example.org",
            "status": rng.choice(["placed", "paid", "shipped"]),
            "channel": rng.choice(["web", "web", "ios", "android"]),
            "country": country,
            "currency": CURRENCIES[country],
        }
        yield Message(at, rng.randrange(5 if daylight > -0.5 else 4), rng.choice(["4.1.6", "4.1.7", "4.1.7"]), body)
        at += rng.expovariate(MESSAGES_PER_MINUTE * (1 + 0.7 * daylight) / MINUTE)


def faulty(seed: int, release_at: int, silence_at: int) -> Iterator[Message]:
    """The healthy week, with two hours of damage and an hour without messages."""
    rng = random.Random(f"faults {seed}")
    (dimension, _, _), picks = CAUSES[seed % len(CAUSES)]
    # A message that cannot be decoded has no field to blame.
    damage = rng.choice(DAMAGE[:-1] if dimension == "field" else DAMAGE)
    for message in healthy(random.Random(seed)):
        if release_at <= message.at < release_at + 2 * HOUR:
            if dimension == "header" and rng.random() < 0.3:
                message.version = "4.2.0"
            if picks(message, rng):
                damage(message)
        if not silence_at <= message.at < silence_at + HOUR:
            yield message


def backtest(stipule: Stipule, broker: Broker, messages: Iterator[Message], contracts: str = CONTRACT) -> Any:
    topic, producer = broker.create_topic(partitions=6), broker.producer({"compression.type": "lz4"})
    for message in messages:
        value = json.dumps(message.body)[: 30 if message.is_cut_short else None]
        headers: Any = {"app_version": message.version}
        producer.produce(topic, value, partition=message.partition, timestamp=int(message.at * 1000), headers=headers)
    assert producer.flush(60) == 0
    contract = stipule.write("orders.yaml", contracts.replace("TOPIC", topic))
    done = stipule.run(
        "backtest", contract, "--brokers", broker.address, "--from=earliest", "--format=json", seconds=900
    )
    assert done.returncode in (0, 1), done.stderr
    broker.delete_topic(topic)
    return json.loads(done.stdout)


def pages(report: Any, start: float = 0, length: float = math.inf) -> list[Any]:
    every = [notification for notification in report["notifications"] if notification["is_page"]]
    return [page for page in every if start <= datetime.fromisoformat(page["at"]).timestamp() < start + length]


def first_cause(incident: Any) -> tuple[str, str | None, str] | None:
    return next(((cause["dimension"], cause["name"], cause["value"]) for cause in incident["blame"]), None)


def fault_times(seed: int) -> tuple[int, int]:
    rng = random.Random(f"times {seed}")
    release_at, silence_at = (START + day * DAY + rng.randrange(20 * HOUR) for day in rng.sample(range(1, 7), 2))
    return release_at, silence_at


def week(stipule: Stipule, broker: Broker, seed: int) -> dict[str, bool]:
    release_at, silence_at = fault_times(seed)
    quiet = backtest(stipule, broker, healthy(random.Random(seed)))
    report = backtest(stipule, broker, faulty(seed, release_at, silence_at))
    of_release, of_silence = pages(report, release_at, 3 * HOUR), pages(report, silence_at, 2 * HOUR)
    planted = CAUSES[seed % len(CAUSES)][0]
    paged = [page["incidents"][0] for page in of_release[:1]]
    recorded = [incident for incident in report["incidents"] if incident["id"] in [it["id"] for it in paged]]
    return {
        "the healthy week pages nobody": not pages(quiet),
        "the release pages once": len(of_release) == 1,
        "the silence pages once": len(of_silence) == 1,
        "nothing else pages": len(pages(report)) == len(of_release) + len(of_silence),
        "the incident blames the planted cause first": [*map(first_cause, recorded)] == [planted],
        "the page already does": [*map(first_cause, paged)] == [planted],
        "the page blames nothing else": all(first_cause(incident) in (planted, None) for incident in paged),
    }


def main() -> int:
    results = []
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        broker, stipule = stack.enter_context(Broker(folder / "kafka")), Stipule(folder, stack)
        for seed in range(int(sys.argv[1]) if sys.argv[1:] else 20):
            results.append(week(stipule, broker, seed))
            missed = [claim for claim, holds in results[-1].items() if not holds]
            print(f"week {seed}: {'not so: ' + '; '.join(missed) if missed else 'all holds'}", file=sys.stderr)
    for claim in results[0]:
        print(f"{sum(result[claim] for result in results):3} of {len(results)}  {claim}")
    pages_hold = all(holds for result in results for claim, holds in result.items() if "pages" in claim)
    blamed = sum(result["the incident blames the planted cause first"] for result in results)
    return int(not pages_hold or blamed < 0.95 * len(results))


if __name__ == "__main__":
    sys.exit(main())
