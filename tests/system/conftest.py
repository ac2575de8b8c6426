from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

import pytest

from harness import Broker, Stipule


@pytest.fixture(scope="session")
def shared_broker(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Broker]:
    with Broker(tmp_path_factory.mktemp("kafka")) as broker:
        yield broker


@pytest.fixture
def broker(shared_broker: Broker) -> Broker:
    """The one broker of the run, started. A test makes topics of its own, and may leave it stopped."""
    if not shared_broker.is_running:
        shared_broker.start()
    return shared_broker


@pytest.fixture
def stipule(tmp_path: Path) -> Iterator[Stipule]:
    with ExitStack() as stack:
        yield Stipule(tmp_path, stack)
