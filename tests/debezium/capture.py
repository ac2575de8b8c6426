"""Runs the connectors of a database through its life, and leaves their topics in the broker."""

import json
import threading
import urllib.request
from dataclasses import dataclass
from pathlib import Path

from connect import Connect, settings
from databases import TABLES, Mongo, Mysql, Postgresql, Row
from setups import CONNECTORS, Setup

from harness import Broker, Request
from harness.http import Loopback, opener

_API = "/apis/registry/v2"
_DATABASES: dict[str, type[Postgresql | Mysql | Mongo]] = {"postgres": Postgresql, "mysql": Mysql, "mongo": Mongo}


@dataclass(frozen=True)
class Captured:
    dump: str
    things: list[Row]
    """The rows that the table holds in the end."""


class OneAtATime(Loopback):
    """Passes requests on to Apicurio, whose store in memory fails when two register at once."""

    def __init__(self, target: str) -> None:
        super().__init__()
        self._target = target.removesuffix(_API)
        self._lock = threading.Lock()

    def answer(self, request: Request) -> tuple[int, object]:
        passed = urllib.request.Request(self._target + request.path, request.body or None, request.headers)
        with self._lock, opener.open(passed, timeout=60) as response:
            return response.status, json.load(response)


def topic(setup: Setup, table: str) -> str:
    return f"{setup.name}.{_DATABASES[setup.database].schema}.{table}"


def capture(name: str, folder: Path, broker: Broker, registry_url: str) -> Captured:
    setups = [setup for setup in CONNECTORS if setup.database == name]
    for setup in setups:
        for table in TABLES:
            broker.create_topic(topic(setup, table))
    with _DATABASES[name](folder) as database, OneAtATime(registry_url) as registry:
        dump = database.prepare()
        connectors = [database.connector(setup.name) | settings(setup, registry.url + _API) for setup in setups]
        with Connect(folder, broker.address, connectors) as connect:

            def wait_for_owners(count: int) -> None:
                for setup in setups:
                    owners = topic(setup, "owners")
                    connect.wait_for(lambda owners=owners: len(broker.read(owners)) == count, owners, seconds=300)  # type: ignore[misc]

            wait_for_owners(1)
            database.change()
            wait_for_owners(2 if name == "mongo" else 3)
            connect.stop()
        return Captured(dump, database.things())
