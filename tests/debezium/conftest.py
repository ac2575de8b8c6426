from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import cache
from pathlib import Path

import pytest
from capture import Captured, capture

from harness import Broker, Stipule
from harness.registry import Apicurio, Registry


@pytest.fixture(scope="session")
def broker(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Broker]:
    with Broker(tmp_path_factory.mktemp("kafka")) as broker:
        yield broker


@pytest.fixture(scope="session")
def apicurio(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Apicurio]:
    with Apicurio(tmp_path_factory.mktemp("apicurio")) as apicurio:
        yield apicurio


@pytest.fixture(scope="session")
def protobuf_registry() -> Iterator[Registry]:
    with Registry() as registry:
        yield registry


@pytest.fixture(scope="session")
def captured(tmp_path_factory: pytest.TempPathFactory, broker: Broker, apicurio: Apicurio) -> Callable[[str], Captured]:
    """Runs the connectors of a database, the first time that it is asked for."""
    return cache(lambda database: capture(database, tmp_path_factory.mktemp(database), broker, apicurio.own_url))


@pytest.fixture
def stipule(tmp_path: Path) -> Iterator[Stipule]:
    with ExitStack() as stack:
        yield Stipule(tmp_path, stack)
