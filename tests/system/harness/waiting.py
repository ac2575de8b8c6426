"""Waiting for a condition, with a deadline that is generous because a busy machine is no failure."""

import time
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")

DEADLINE_SECONDS = 60.0
PAUSE_SECONDS = 0.2


def wait_for(probe: Callable[[], T | None], what: str, seconds: float = DEADLINE_SECONDS) -> T:
    """The first true result of `probe`. A connection that fails counts as not yet."""
    deadline = time.monotonic() + seconds
    while True:
        try:
            result = probe()
            if result:
                return result
            last: object = result
        except OSError as error:
            last = error
        if time.monotonic() > deadline:
            raise AssertionError(f"waited {seconds:g} s for {what}; the last result was {last!r}")
        time.sleep(PAUSE_SECONDS)


def wait_until_equal(probe: Callable[[], object], expected: object, seconds: float = DEADLINE_SECONDS) -> None:
    deadline = time.monotonic() + seconds
    while (found := probe()) != expected:
        if time.monotonic() > deadline:
            raise AssertionError(f"waited {seconds:g} s for {expected!r}, and still have {found!r}")
        time.sleep(PAUSE_SECONDS)


def stays(probe: Callable[[], object], expected: object, seconds: float) -> None:
    """Fails as soon as `probe` gives anything else within `seconds`."""
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        if (found := probe()) != expected:
            raise AssertionError(f"expected {expected!r} to stay, but it became {found!r}")
        time.sleep(PAUSE_SECONDS)
