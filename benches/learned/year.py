"""Backtests a simulated healthy year of 50 topics, and counts the incidents that their learned objectives open.

    benches/learned/run year [SEED [SHAPE...]]

Each of 25 shapes runs at two rates, in one of five time zones, with a field that is sometimes NULL. Exits 1 on a page, or if a
topic has 12 warnings or more.
"""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

ZONES = ["UTC", "America/New_York", "Europe/Berlin", "Asia/Kolkata", "Australia/Sydney"]
NULL_SHARES = [0, 0.001, 0.02, 0.3]
SCALES = [0.3, 3.0]
MINUTES = 365 * 1_440
Series = NDArray[np.float64]


class Year:
    """The minutes of a year in one time zone, and the parts that shapes are made of."""

    def __init__(self, rng: np.random.Generator, zone: str) -> None:
        start = pd.Timestamp("2025-01-01", tz="UTC") + pd.Timedelta(hours=int(rng.integers(7 * 24)))
        local = pd.date_range(start, periods=MINUTES, freq="min").tz_convert(zone).tz_localize(None)
        self.rng = rng
        self.start = int(start.timestamp())
        self.minute = np.arange(MINUTES)
        self.hour = np.asarray(local.hour + local.minute / 60)
        self.weekday = np.asarray(local.dayofweek)
        self.day = np.asarray((local.normalize() - local.normalize()[0]).days)
        self.day_of_month = np.asarray(local.day)
        self.wave = 1 + 0.7 * np.sin((self.hour - 9) / 24 * 2 * np.pi)
        self.week = np.where(self.weekday < 5, 1, 0.6)

    def each_day(self, deviation: float) -> Series:
        return np.asarray(self.rng.normal(0, deviation, self.day[-1] + 1)[self.day])

    def drifting(self, deviation: float, minutes: int) -> Series:
        knots = self.rng.normal(0, deviation, MINUTES // minutes + 2)
        return np.asarray(np.exp(np.interp(self.minute / minutes, np.arange(len(knots)), knots)))

    def hours(self, first: float, last: float, jitter: float = 0) -> Series:
        return np.asarray(
            (self.hour >= first + self.each_day(jitter)) & (self.hour < last + self.each_day(jitter)), float
        )

    def office(self, jitter: float = 0) -> Series:
        return np.asarray(self.hours(8, 18, jitter) * (self.weekday < 5))

    def batch(self, hour: float, jitter: float) -> Series:
        since = self.hour - hour - self.each_day(jitter)
        return np.asarray(((since >= 0) & (since < 0.1)) * 100 * np.exp(self.each_day(0.15)))

    def on_and_off(self, on_minutes: float, off_minutes: float) -> Series:
        lengths = self.rng.exponential([on_minutes, off_minutes], (MINUTES // 10, 2)).ravel()
        return np.asarray(np.searchsorted(np.cumsum(lengths), self.minute) % 2 == 0, float)


# The mean number of messages in each minute.
SHAPES: dict[str, Callable[[Year], Series]] = {
    "steady": lambda y: np.ones(MINUTES),
    "hourly-few": lambda y: np.full(MINUTES, 2 / 60),
    "daily-few": lambda y: np.full(MINUTES, 4 / 1_440),
    "day-and-night": lambda y: y.wave * y.week * np.exp(y.each_day(0.1)),
    "drifting": lambda y: y.wave * np.exp(y.each_day(0.15)) * y.drifting(0.2, 60),
    "dead-night": lambda y: 2 * np.maximum(np.sin((y.hour - 6) / 18 * np.pi), 0) ** 2 * y.week + 0.003,
    "office": lambda y: 2 * y.office() * np.exp(y.each_day(0.15)),
    "loose-office": lambda y: 2 * y.office(0.4),
    "lunch-break": lambda y: 2 * y.office() * (1 - y.hours(12, 13)),
    "half-saturday": lambda y: 2 * (y.office() + y.hours(8, 13) * (y.weekday == 5)),
    "sunday-to-thursday": lambda y: 2 * y.hours(8, 18) * ((y.weekday < 4) | (y.weekday == 6)),
    "closed-at-weekends": lambda y: y.drifting(0.2, 60) * (y.weekday < 5),
    "weekends-only": lambda y: 2 * y.hours(10, 24) * (y.weekday >= 5),
    "nightly-batch": lambda y: y.batch(4, 0.5),
    "weekday-batch": lambda y: y.batch(6, 0.25) * (y.weekday < 5),
    "weekly-batch": lambda y: y.batch(5, 0.25) * (y.weekday == 6),
    "batch-and-trickle": lambda y: y.batch(4, 0.3) + 0.3 * y.wave,
    "every-hour": lambda y: 40 * (y.minute % 60 == 7) * np.exp(y.each_day(0.1)),
    "every-7-minutes": lambda y: 7.0 * (y.minute % 7 == 0),
    "bursts": lambda y: y.rng.poisson(0.05, MINUTES) * y.rng.lognormal(2.5, 1, MINUTES),
    "on-and-off": lambda y: 2 * y.on_and_off(30, 20),
    "uneven": lambda y: y.wave * y.rng.gamma(0.5, 2, MINUTES),
    "growing": lambda y: y.wave * y.week * 3 ** (y.minute / MINUTES - 0.5),
    "shrinking": lambda y: y.wave * y.week * 3 ** (0.5 - y.minute / MINUTES),
    "payday": lambda y: y.wave * np.where(y.day_of_month == 1, 1.8, 1),
}


def backtest(folder: Path, seed: int, number: int, shape: str, scale: float) -> tuple[int, int, int]:
    """The messages, the pages and the warnings of one topic."""
    rng = np.random.default_rng([seed, number])
    zone = ZONES[(seed + number) % len(ZONES)]
    year = Year(rng, zone)
    minutes = np.repeat(year.minute, rng.poisson(scale * SHAPES[shape](year)))
    times = np.sort(year.start + 60 * minutes + rng.integers(60, size=len(minutes)))
    is_null = rng.random(len(times)) < NULL_SHARES[(seed + number // 2) % len(NULL_SHARES)]
    contract, messages = folder / "topic.yaml", folder / "topic.jsonl"
    contract.write_text(
        f"name: topic\nsource: {{event_time: at}}\nsla: {{timezone: {zone}, volume: learned, freshness: learned}}\n"
        "schema:\n  - {name: at, type: timestamp, encoding: epoch_seconds}\n  - {name: note, type: int, max_null_rate: learned}\n"
    )
    with messages.open("w") as out:
        rows = zip(times.tolist(), is_null.tolist(), strict=True)
        out.writelines(f'{{"at":{at}}}\n' if lacks_note else f'{{"at":{at},"note":1}}\n' for at, lacks_note in rows)
    command = [os.environ["STIPULE"], "backtest", str(contract), "--input", str(messages), "--format", "json"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode not in (0, 1):
        raise SystemExit(done.stderr)
    report = json.loads(done.stdout)
    return len(times), report["pages"], sum(incident["severity"] == "warning" for incident in report["incidents"])


def main() -> None:
    seed = int(sys.argv[1]) if len(sys.argv) > 1 else 1
    topics = [(shape, scale) for shape in SHAPES for scale in SCALES]
    results = []
    with tempfile.TemporaryDirectory() as folder:
        for number, (shape, scale) in enumerate(topics):
            if shape in (sys.argv[2:] or SHAPES):
                results.append(backtest(Path(folder), seed, number, shape, scale))
                print(
                    "{:<20} x{}: {:>9,} messages, {} pages, {:>2} warnings".format(shape, scale, *results[-1]),
                    flush=True,
                )
    _, pages, warnings = zip(*results, strict=True)
    print(f"{len(results)} topics: {sum(pages)} pages, {sum(warnings)} warnings, at most {max(warnings)} for one topic")
    sys.exit(int(sum(pages) > 0 or max(warnings) >= 12))


if __name__ == "__main__":
    main()
