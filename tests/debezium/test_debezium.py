"""What real Debezium writes is healthy, its faults are found, and the live table is the database's."""

import base64
import datetime
import json
import re
from decimal import Decimal

import pytest
from capture import topic
from databases import TABLES
from protobuf import Converter
from setups import REWRITTEN, SETUPS

from harness import wait_for

RELATIONAL = [setup for setup in SETUPS if setup.database != "mongo"]
TYPED = [setup for setup in RELATIONAL if setup.converter in ("avro", "protobuf", "protobuf_optional")]
FAULTS = {"priced": 1, "recent": 1, "state.enum": 1, "label.length": 1, "email.required": 1, "attrs.color.enum": 1}
# They are compared as Debezium writes them, since stipule has no type for them.
OPAQUE = {"bits", "spot"}


@pytest.fixture
def serve(stipule, broker, captured, apicurio, protobuf_registry):
    def serve(setup, contracts):
        """Serves the contracts until they have read their topics."""
        captured(setup.database)
        registry = protobuf_registry if setup in REWRITTEN else apicurio
        if setup in REWRITTEN and not broker.partitions(topic(setup, "things")):
            rewrite(setup, broker, Converter(registry.url, setup.converter == "protobuf_optional"))
        for name, contract in contracts.items():
            stipule.write(f"contracts/{name}.yaml", json.dumps(contract))
        config = {"kafka": broker.plain(), "registry": {"url": registry.url}}
        server = stipule.serve(stipule.folder / "contracts", config=config)
        for row in server.sql("SELECT contract, topic FROM monitor.contracts"):
            count = len(broker.read(row["topic"]))
            query = f"SELECT messages + tombstones FROM monitor.contracts WHERE contract = '{row['contract']}'"
            server.wait_for(lambda query=query, count=count: server.value(query) >= count, row["topic"])
        assert server.value("SELECT sum(unreadable_messages) FROM monitor.contracts") == 0
        return server

    return serve


def rewrite(setup, broker, converter):
    producer = broker.producer()
    for table in TABLES:
        name = broker.create_topic(topic(setup, table))
        for record in broker.read(topic(REWRITTEN[setup], table)):
            producer.produce(name, converter.convert(record.value, name), converter.convert(record.key, name, "key"))
    assert producer.flush(60) == 0


def seconds(interval):
    days, hours, minutes, rest = re.fullmatch("P0Y0M(.+)DT(.+)H(.+)M(.+)S", interval).groups()
    return ((int(days) * 24 + int(hours)) * 60 + int(minutes)) * 60 + float(rest)


def moment(text):
    if text[2] == ":":
        text = f"2000-01-01T{text}"
    parsed = datetime.datetime.fromisoformat(text)
    return parsed.astimezone(datetime.UTC).replace(tzinfo=None) if parsed.tzinfo else parsed


def same(stored, read):
    """Whether stipule's value is the database's, whatever text each has for it."""
    match stored, read:
        case _ if stored == read:
            return True
        case list(), list():
            return len(stored) == len(read) and all(map(same, stored, read))
        case int() | float(), str() if read.startswith("P"):
            return seconds(read) == stored
        case int() | float(), int() | float() | str():
            return Decimal(str(stored)) == Decimal(str(read).strip('"'))
        case str(), str() if re.match(r"\d{4}-\d\d-\d\d|\d\d:\d\d:\d\d(\.|\+|$)", stored):
            return moment(stored) == moment(read)
        case str(), bool():
            return stored == str(int(read))
        case str(), str() if re.fullmatch(r"(\\x)?[0-9a-fA-F]+", stored):
            return bytes.fromhex(stored.removeprefix("\\x")) == base64.b64decode(read)
        case _, str():
            return json.loads(read) == stored
    return False


def differences(setup, stored_rows, read_rows, left_out=()):
    assert len(read_rows) == len(stored_rows) > 0
    found = []
    for stored, read in zip(stored_rows, read_rows, strict=True):
        assert stored.keys() <= read.keys()
        for column in stored.keys() - set(left_out):
            # By its defaults, the Protobuf converter sends NULL and zero alike.
            is_lost = setup.converter == "protobuf" or setup.converter == "protobuf_optional" and read[column] == []
            if is_lost and not stored[column] and not read[column]:
                continue
            try:
                is_same = same(stored[column], read[column])
            except (ValueError, ArithmeticError):
                is_same = False
            if not is_same:
                found.append((column, str(stored[column])[:60], str(read[column])[:60]))
    return sorted(set(found))


def breached(server):
    return {(row["contract"], row["slo"]) for row in server.sql("SELECT * FROM monitor.slos WHERE status = 'breached'")}


@pytest.mark.parametrize("setup", RELATIONAL, ids=lambda setup: setup.name)
def test_the_dump_is_the_contract(setup, serve, stipule, captured):
    database = captured(setup.database)
    stipule.write("dump.sql", database.dump)
    source = {"topic_prefix": setup.name, "envelope": setup.envelope}
    color = {"name": "attrs.color", "type": "string", "enum": ["red", "blue"]}
    faults = {
        "name": "planted",
        "schema": {"file": "../dump.sql", "table": "faults"},
        "source": source,
        "fields": [color],
    }
    server = serve(setup, {"all": {"schema": "../dump.sql", "source": source}, "faults": faults})

    for table in ["owners", "things", "specials"]:
        assert server.sql(f"SELECT rule, observed, message FROM violations WHERE contract = '{table}'") == []
    assert server.sql("SELECT * FROM monitor.schema_drift WHERE field IS NOT NULL") == []
    assert not any(contract in ("owners", "things", "specials") for contract, _ in breached(server))

    wait_for(lambda: ("planted", "serial.unique") in breached(server), "the repeated value")
    expected = FAULTS | {"serial.unique": 1}
    if setup.converter == "protobuf":
        # The converter has made an empty text of the NULL.
        del expected["email.required"]
    found = server.sql("SELECT rule, count(*) AS count FROM violations WHERE contract = 'planted' GROUP BY rule")
    assert {row["rule"]: row["count"] for row in found} == expected

    # PostgreSQL sends a generated column in the snapshot only.
    left_out = OPAQUE | ({"doubled"} if setup.database == "postgres" else set())
    assert differences(setup, database.things, server.sql("SELECT * FROM things ORDER BY id"), left_out) == []

    if setup.database == "postgres":
        years = "SELECT id, extract(year FROM at), extract(year FROM at3), extract(year FROM instant), extract(year FROM day)"
        rows = [
            list(row.values()) for row in server.sql(f"{years} FROM specials WHERE id IN (1, 2, 100, 101) ORDER BY id")
        ]
        if setup.converter.startswith("protobuf") and setup.times == "connect":
            rows = [[*row[:-1], row[1]] for row in rows]
        assert rows == [[1, *[9999] * 4], [2, *[0] * 4], [100, *[9999] * 4], [101, *[0] * 4]]


@pytest.mark.parametrize("setup", TYPED, ids=lambda setup: setup.name)
def test_the_subject_is_the_contract(setup, serve, captured):
    def contract(table):
        name = topic(setup, table)
        return {
            "name": table,
            "schema": {"subject": f"{name}-value"},
            "source": {"topic": name, "envelope": setup.envelope},
        }

    server = serve(setup, {table: contract(table) for table in ["things", "specials"]})
    assert server.sql("SELECT rule, observed, message FROM violations") == []
    assert breached(server) == set()
    # Protobuf keeps none of the names that tell a time from a number.
    columns = ["id", "quantity", "price", "note", "label"] + (
        ["at", "day", "clock", "instant", "attrs"] if setup.converter == "avro" else []
    )
    stored = [{column: row[column] for column in columns} for row in captured(setup.database).things]
    assert differences(setup, stored, server.sql(f"SELECT {', '.join(columns)} FROM things ORDER BY id")) == []


@pytest.mark.parametrize(
    "setup", [setup for setup in SETUPS if setup.database == "mongo"], ids=lambda setup: setup.name
)
def test_documents(setup, serve, captured):
    kinds = {"_id": "string", "quantity": "int", "large": "bigint", "price": "decimal(6,2)", "wide": "double"}
    kinds |= {"at": "timestamp", "token": "string", "blob": "bytes", "lines": "array<struct<sku: string, count: int>>"}
    fields = [{"name": name, "type": kind, "nullable": False} for name, kind in kinds.items()]
    least = {"name": "quantity", "type": "int", "range": [0, None]}
    contracts = {
        table: {
            "name": table,
            "schema": schema,
            "primary_key": ["_id"],
            "source": {"topic": topic(setup, table), "envelope": setup.envelope},
        }
        for table, schema in [("things", fields), ("faults", [fields[0], least])]
    }
    server = serve(setup, contracts)
    assert server.violations("things") == {}
    assert server.violations("faults") == {"quantity.range": 1}
    stored = [row | {"price": float(row["price"])} for row in captured("mongo").things]
    read = [row | {"wide": float(row["wide"])} for row in server.sql("SELECT * FROM things ORDER BY _id")]
    # Unwrapped, a UUID is only bytes.
    assert differences(setup, stored, read, ["token"] if setup.deletes else []) == []
