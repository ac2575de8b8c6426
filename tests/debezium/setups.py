"""The ways in which Debezium is set up."""

import itertools
from dataclasses import dataclass, replace

DECIMAL_MODES = ["precise", "string", "double"]
TIME_MODES = {
    "postgres": ["adaptive", "adaptive_time_microseconds", "connect", "isostring", "microseconds", "nanoseconds"],
    "mysql": ["adaptive_time_microseconds", "connect", "isostring", "microseconds", "nanoseconds"],
}
# JSON with Connect's wrapper, JSON without it, and Avro.
CONVERTERS = ["wrapped", "bare", "avro"]
# With the default settings of Confluent's converter, and with `optional.for.nullables`.
PROTOBUF = ["protobuf", "protobuf_optional"]


@dataclass(frozen=True)
class Setup:
    database: str
    converter: str
    decimals: str = "precise"
    times: str = ""
    deletes: str = ""
    """If rows are flattened, what `delete.tombstone.handling.mode` is."""

    @property
    def name(self) -> str:
        """Also the prefix of its topics."""
        return "_".join(filter(None, [self.database, self.converter, self.decimals, self.times, self.deletes]))

    @property
    def envelope(self) -> str:
        return "debezium_unwrapped" if self.deletes else "debezium"


def _relational(database: str) -> list[Setup]:
    modes = list(zip(itertools.cycle(DECIMAL_MODES), TIME_MODES[database]))
    setups = [Setup(database, converter, *mode) for converter in CONVERTERS for mode in modes]
    flattened = zip([*CONVERTERS, "bare"], ["tombstone", "tombstone", "rewrite", "rewrite"], strict=True)
    return [*setups, *(Setup(database, converter, deletes=deletes) for converter, deletes in flattened)]


# What Kafka Connect runs.
CONNECTORS = [
    *_relational("postgres"),
    *_relational("mysql"),
    Setup("postgres", "cloudevents"),
    *(Setup("mongo", converter) for converter in CONVERTERS),
    Setup("mongo", "bare", deletes="tombstone"),
]
# What is written again as Protobuf, each with the connector that it is from.
REWRITTEN = {
    replace(setup, converter=converter): setup
    for setup in CONNECTORS
    if setup.converter == "wrapped"
    for converter in PROTOBUF
}
SETUPS = [*CONNECTORS, *REWRITTEN]
