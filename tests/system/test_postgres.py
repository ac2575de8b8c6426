"""The Postgres protocol, through real psql, psycopg, SQLAlchemy, the JDBC driver and pgx, against the demo."""

import json
import os
import socket
import struct
import subprocess
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from pathlib import Path
from typing import Any

import pandas
import psycopg
import pytest
import sqlalchemy

from harness import Certificates, Server, Stipule, free_port

CLIENTS = Path(__file__).parent / "clients"
ENDLESS = "SELECT levenshtein(repeat('ab', 900000), repeat('cd', 900000))"
ENDLESS_IN_THE_CATALOG = (
    "SELECT 1 FROM pg_attribute a, pg_attribute b, pg_attribute c WHERE a.attnum + b.attnum + c.attnum < 0"
)
# By the name that HTTP gives a type: PostgreSQL's, and what psycopg, JDBC and pgx make of a value.
TYPES = {
    "string": ("text", str, "String", "string"),
    "boolean": ("bool", bool, "Boolean", "bool"),
    "int": ("int4", int, "Integer", "int32"),
    "bigint": ("int8", int, "Long", "int64"),
    "double": ("float8", float, "Double", "float64"),
    "decimal": ("numeric", Decimal, "BigDecimal", "pgtype.Numeric"),
    "timestamp": ("timestamptz", datetime, "Timestamp", "time.Time"),
}
VALUES = [
    ("'é\"\\'", 'é"\\'),
    ("true", True),
    ("CAST(-7 AS int)", -7),
    ("9007199254740993", 9007199254740993),
    ("CAST(0.1 AS double)", 0.1),
    ("CAST('-Infinity' AS double)", float("-inf")),
    ("-12345678901234567890.0001200", Decimal("-12345678901234567890.0001200")),
    ("0.00005", Decimal("0.00005")),
    ("CAST(100000000 AS decimal(12,2))", Decimal("100000000.00")),
    ("0.0", Decimal("0.0")),
    ("TIMESTAMP '1969-12-31 23:59:59.25'", datetime(1969, 12, 31, 23, 59, 59, 250_000, UTC)),
    ("DATE '2024-02-29'", date(2024, 2, 29)),
    ("TIME '01:02:03.000004'", time(1, 2, 3, 4)),
    ("INTERVAL '2 days 90 minutes'", timedelta(days=2, minutes=90)),
    ("TIMESTAMP '2024-01-01 00:00:00' - TIMESTAMP '2024-01-02 01:00:00.5'", -timedelta(days=1, seconds=3600.5)),
    ("X'00ff'", b"\x00\xff"),
    ("[1, NULL, 3]", [1, None, 3]),
    ("['a,b', 'NULL', '', '\"']", ["a,b", "NULL", "", '"']),
]


@dataclass
class Demo:
    server: Server
    port: int
    views: dict[str, list[tuple[str, str]]]
    """The columns of each view of `monitor`, with their types as HTTP names them."""


def address(port: int) -> str:
    return f"postgres://anyone@127.0.0.1:{port}/stipule"


def psql(url: str, *commands: str) -> str:
    arguments = [word for command in commands for word in ("-c", command)]
    done = subprocess.run(["psql", "-XAtw", url, *arguments], capture_output=True, text=True, timeout=120, check=False)
    return done.stdout + done.stderr


@pytest.fixture(scope="module")
def demo(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Demo]:
    port = free_port()
    with Server(tmp_path_factory.mktemp("demo"), "demo", "--postgres", f"127.0.0.1:{port}") as server:
        server.wait_for(lambda: server.value("SELECT count(*) FROM violations"), "a violation", seconds=180)
        views: dict[str, list[tuple[str, str]]] = {}
        for row in server.sql("SELECT * FROM information_schema.columns WHERE table_schema = 'monitor'"):
            views.setdefault(row["table_name"], []).append((row["column_name"], row["data_type"].split("(")[0]))
        assert {"violations", "slos", "incidents", "history"} < set(views)
        yield Demo(server, port, views)


@pytest.fixture
def connection(demo: Demo) -> Iterator[psycopg.Connection[Any]]:
    with psycopg.connect(address(demo.port)) as connection:
        yield connection


def test_psql_lists_and_describes(demo: Demo) -> None:
    url = address(demo.port)
    assert psql(url, r"\dt") == "".join(
        f"public|{name}|table|stipule\n" for name in ["orders", "page_views", "payments", "shipments"]
    )
    assert psql(url, r"\dv monitor.*") == "".join(f"monitor|{name}|view|stipule\n" for name in sorted(demo.views))
    assert psql(url, r"\d").count("\n") == demo.server.value("SELECT count(*) FROM information_schema.tables")
    assert psql(url, r"\dn", r"\l").startswith("monitor|stipule\npublic|stipule\nstipule|stipule|UTF8|")
    assert psql(url, r"\l+ sti*", r"\l other").count("\n") == 1 and "ERROR" not in psql(url, r"\l+ sti*")
    assert "|numeric(10,2)|" in psql(url, r"\d orders") and "ERROR" not in psql(
        url, r"\d+ orders", r"\d+ slos", r"\dt+"
    )
    assert "Did not find" in psql(url, r"\d nothing")
    for view, columns in demo.views.items():
        described = psql(url, rf"\d monitor.{view}").splitlines()
        assert [line.split("|")[0] for line in described] == [name for name, _ in columns]
    assert "ERROR" not in psql(url, *(f"SELECT * FROM monitor.{view} LIMIT 5" for view in demo.views))
    error = psql(url, "SELECT 'é'; SELECT contrct FROM slos").splitlines()
    assert error[0] == "é" and error[2].index("contrct") == error[3].index("^") and "`contract`" in error[4]


def test_psqls_other_commands_find_no_error(demo: Demo) -> None:
    kinds = "A Ac a b C c config D d dp es et eu ew F Fd f g i L l m O o P p Rp Rs rds s T u X x y"
    assert "ERROR" not in psql(address(demo.port), *(rf"\d{kind}+ *" for kind in kinds.split()))
    assert "FROM orders GROUP BY country" in psql(address(demo.port), r"\sv revenue_by_country")
    assert psql(address(demo.port), r"\d stipule.mon*.sl?s") == psql(address(demo.port), r"\d slos")


@pytest.mark.parametrize("driver", ["psycopg", "psycopg2"])
def test_sqlalchemy_inspects_with_its_defaults(demo: Demo, driver: str) -> None:
    url = f"postgresql+{driver}://anyone@127.0.0.1:{demo.port}/stipule"
    engine = sqlalchemy.create_engine(url, poolclass=sqlalchemy.NullPool)
    inspector = sqlalchemy.inspect(engine)
    assert inspector.get_schema_names() == ["information_schema", "monitor", "public"]
    assert sorted(inspector.get_table_names()) == ["orders", "page_views", "payments", "shipments"]
    assert sorted(inspector.get_view_names("monitor")) == sorted(demo.views)
    assert inspector.has_table("slos", "monitor") and not inspector.has_table("slos", "public")
    assert inspector.get_pk_constraint("orders")["constrained_columns"] == []
    assert inspector.get_foreign_keys("orders") == inspector.get_indexes("orders") == []

    orders = sqlalchemy.Table("orders", sqlalchemy.MetaData(), autoload_with=engine)
    assert orders.comment == demo.server.value("SELECT description FROM contracts WHERE contract = 'orders'")
    assert orders.comment
    assert str(orders.c.price.type) == "NUMERIC(10, 2)" and orders.c.created_at.type.timezone
    metadata = sqlalchemy.MetaData()
    metadata.reflect(engine, schema="monitor", views=True)
    for view, columns in demo.views.items():
        found = [(column.name, column.type.python_type) for column in metadata.tables[f"monitor.{view}"].columns]
        assert found == [(name, TYPES[kind][1]) for name, kind in columns]
    assert sorted(pandas.read_sql("contracts", engine)["contract"]) == ["orders", "page_views", "payments", "shipments"]
    emails = pandas.read_sql(sqlalchemy.select(orders.c.email).where(orders.c.email.is_not(None)).limit(3), engine)
    assert list(emails["email"]) == ["***"] * 3


def test_descriptions_are_comments_and_names_stay_text(stipule: Stipule) -> None:
    name = 'a\'; "b" --'
    contract = {"name": "odd.one", "schema": [{"name": name, "type": "string", "description": "It's <odd>"}]}
    port = free_port()
    stipule.serve_alone(str(stipule.write("odd.json", json.dumps(contract))), "--postgres", f"127.0.0.1:{port}")
    engine = sqlalchemy.create_engine(f"postgresql://anyone@127.0.0.1:{port}/stipule", poolclass=sqlalchemy.NullPool)
    table = sqlalchemy.Table("odd.one", sqlalchemy.MetaData(), autoload_with=engine)
    assert table.c[name].comment == "It's <odd>"
    assert pandas.read_sql(table.select(), engine).columns[0] == name


@pytest.mark.parametrize("binary", [False, True])
def test_the_catalog_has_postgres_types(connection: psycopg.Connection[Any], binary: bool) -> None:
    query = "SELECT oid, typname, typlen, ARRAY[typname], 1.5::real FROM pg_type WHERE oid = %s"
    cursor = connection.execute(query, [psycopg.types.numeric.Oid(23)], binary=binary)
    assert cursor.fetchall() == [(23, "int4", 4, ["int4"], 1.5)]
    assert [column.type_display for column in cursor.description] == ["oid", "name", "int2", "name[]", "float4"]


def test_copy_sends_rows_in_each_format(connection: psycopg.Connection[Any]) -> None:
    def copied(statement: str) -> bytes:
        with connection.cursor().copy(statement) as copy:
            return b"".join(copy)

    row = "(SELECT 7 AS n, NULL AS nothing, '' AS blank, concat('a,\"\\', chr(10)) AS odd)"
    assert copied(f"COPY {row} TO STDOUT") == b'7\t\\N\t\ta,"\\\\\\n\n'
    assert copied(f"COPY {row} TO STDOUT WITH CSV HEADER") == b'n,nothing,blank,odd\n7,,"","a,""\\\n"\n'
    with connection.cursor().copy(f"COPY {row} TO STDOUT (FORMAT binary)") as copy:
        copy.set_types(["int8", "text", "text", "text"])
        assert list(copy.rows()) == [(7, None, "", 'a,"\\\n')]
    assert copied("COPY (SELECT 1 WHERE false) TO STDOUT BINARY") == b"PGCOPY\n\xff\r\n" + bytes(9) + b"\xff\xff"
    assert set(copied("COPY public.orders (email) TO STDOUT").split()) - {b"\\N"} == {b"***"}
    with pytest.raises(psycopg.errors.FeatureNotSupported, match="delimiter"):
        copied("COPY orders TO STDOUT (DELIMITER ';')")


def test_duckdbs_literals_mean_what_they_do_in_postgres(connection: psycopg.Connection[Any]) -> None:
    query = r"""SELECT 1 WHERE (1 = 1) = 'true' AND X'6162' = '\x6162'::BYTEA AND 'a' > 'B' COLLATE "C" """
    assert connection.execute(query).fetchone() == (1,)


@pytest.mark.parametrize("binary", [False, True])
def test_psycopg_reads_every_view(demo: Demo, connection: psycopg.Connection[Any], binary: bool) -> None:
    for view, columns in demo.views.items():
        cursor = connection.execute(f"SELECT * FROM monitor.{view} LIMIT %s", [20], binary=binary)
        assert [(it.name, it.type_display) for it in cursor.description] == [(n, TYPES[t][0]) for n, t in columns]
        for row in cursor:
            assert all(value is None or type(value) is TYPES[t][1] for value, (_, t) in zip(row, columns, strict=True))


@pytest.mark.parametrize("binary", [False, True])
def test_values_come_and_go_unchanged(connection: psycopg.Connection[Any], binary: bool) -> None:
    def row(items: list[str], parameters: list[object] | None = None) -> str:
        columns = ", ".join(f"{item} AS c{place}" for place, item in enumerate(items))
        found = connection.execute(f"SELECT {columns}", parameters, binary=binary).fetchone()
        return repr([value.astimezone(UTC) if isinstance(value, datetime) else value for value in found])

    values = [value for _, value in VALUES]
    assert row([sql for sql, _ in VALUES]) == repr(values)
    values = [*values[:-1], None, "'); --$1"]
    assert row(["%b" if binary else "%t"] * len(values), values) == repr(values)
    assert row(["named_struct('a', [1.50])", "[[1], []]", "chr(0)"]) == repr([{"a": [1.5]}, [[1], []], "\ufffd"])


def test_parameters_take_the_type_of_their_place(connection: psycopg.Connection[Any]) -> None:
    query = "SELECT count(*) FROM contracts WHERE contract = ANY(%s) AND messages >= %s AND now() > %s"
    for prepare in [False, True, True]:
        assert connection.execute(query, [["orders", "x y"], "-1", "2020-01-01"], prepare=prepare).fetchone() == (1,)
    assert connection.execute("SELECT 10 > %s", ["9"]).fetchone() == (True,)


@pytest.mark.parametrize("endless", [ENDLESS, ENDLESS_IN_THE_CATALOG])
def test_a_session_goes_on_after_commands_errors_and_a_cancel(
    connection: psycopg.Connection[Any], endless: str
) -> None:
    notices: list[str] = []
    connection.add_notice_handler(lambda notice: notices.append(notice.message_primary))
    connection.execute("SET application_name = 'tests'; SET TIME ZONE 'Asia/Tokyo'")
    assert connection.execute("SHOW application_name").fetchone() == ("tests",) and notices == ["timezone stays UTC"]
    assert connection.info.transaction_status.name == "INTRANS"
    for query, error in [
        ("DELETE FROM orders", psycopg.errors.ReadOnlySqlTransaction),
        ("SELECT * FROM nothing", psycopg.errors.UndefinedTable),
        ("SELECT repeat('x', 2000000000)", psycopg.errors.ProgramLimitExceeded),
        ("SELECT relnam FROM pg_catalog.pg_class", psycopg.errors.UndefinedColumn),
        ("SELECT oid FROM pg_am, generate_series(1, 2000000000)", psycopg.errors.ProgramLimitExceeded),
        ("COPY orders FROM STDIN", psycopg.errors.ReadOnlySqlTransaction),
    ]:
        for prepare in [False, True]:
            with pytest.raises(error):
                connection.execute(query, prepare=prepare)
            connection.rollback()
    ended = threading.Event()
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(connection.execute, endless)
        running.add_done_callback(lambda _: ended.set())
        while not ended.wait(0.2):
            connection.cancel_safe()
        assert "was cancelled" in str(running.exception())
    assert connection.execute("SELECT version()").fetchone()[0].startswith("PostgreSQL 15.0 (stipule ")


def test_wrong_passwords_are_slowed_together_with_those_over_http(stipule: Stipule) -> None:
    port = free_port()
    server = stipule.serve_alone("--postgres", f"127.0.0.1:{port}", tokens=[{"token": "s3cret", "role": "read"}])
    answers = (psql(f"{address(port)}?sslmode=disable&password=guess{number}", "SELECT 1") for number in range(30))
    assert next(number for number, said in enumerate(answers) if "not a known token" not in said) >= 10
    assert "too many wrong tokens" in psql(f"{address(port)}?sslmode=disable&password=s3cret", "SELECT 1")
    assert "too many wrong tokens" in stipule.run("status", "--url", server.url, "--token", "s3cret").stderr


def test_tokens_tls_and_sizes_hold_here_too(stipule: Stipule) -> None:
    certificates, port = Certificates(stipule.folder / "tls"), free_port()
    tokens = [{"token": "s3cret", "role": "read"}]
    server = stipule.serve_alone("--postgres", f"127.0.0.1:{port}", certificates=certificates, tokens=tokens)
    secure = f"{address(port)}?sslmode=verify-full&sslrootcert={certificates.authority}"
    assert psql(f"{secure}&password=s3cret", "SELECT contract FROM contracts") == "orders\n"
    assert "not a known token" in psql(f"{secure}&password=s3cre", "SELECT 1")
    assert "no password supplied" in psql(secure, "SELECT 1")
    assert "only TLS" in psql(f"{address(port)}?sslmode=disable&password=s3cret", "SELECT 1")
    with psycopg.connect(f"{secure}&password=s3cret") as connection, pytest.raises(psycopg.Error, match="sql_bytes"):
        connection.execute("SELECT 1" + " " * 300_000)
    with socket.create_connection(("127.0.0.1", port), timeout=60) as stranger:
        stranger.sendall(struct.pack("!II", 10**9, 3 << 16))
        assert b"a message has over 10000 bytes" in stranger.recv(1_000)
    assert "s3cret" not in server.output()


def check_views(demo: Demo, answers: list[dict[str, Any]], language: int) -> None:
    for (view, columns), answer in zip(demo.views.items(), answers, strict=True):
        assert answer["columns"] == [f"{name} {TYPES[kind][0]}" for name, kind in columns], view
        assert set(answer["classes"]) <= {f"{name} {TYPES[kind][language]}" for name, kind in columns}, view
    assert sum(len(answer["classes"]) for answer in answers) > 50


def ask(command: list[str | Path], queries: list[str], folder: Path) -> list[dict[str, Any]]:
    """A client takes a query on each line, and answers each with a line."""
    done = subprocess.run(
        command, cwd=folder, input="\n".join(queries), capture_output=True, text=True, timeout=600, check=False
    )
    assert done.returncode == 0, done.stderr
    return [json.loads(line) for line in done.stdout.splitlines()]


def test_jdbc_reads_every_view(demo: Demo) -> None:
    jars = f"{os.environ['STIPULE_JDBC_JARS']}/*"
    command = ["java", "-cp", jars, "Ask.java", f"jdbc:postgresql://127.0.0.1:{demo.port}/stipule?user=anyone"]
    queries = [f"SELECT * FROM monitor.{view} LIMIT ?" for view in demo.views]
    check_views(demo, ask(command, queries, CLIENTS / "jdbc"), 2)


def test_jdbc_lists_tables_and_columns(demo: Demo) -> None:
    url = f"jdbc:postgresql://127.0.0.1:{demo.port}/stipule?user=anyone"
    command = ["java", "-cp", f"{os.environ['STIPULE_JDBC_JARS']}/*", "Browse.java", url]
    told: dict[str, list[str]] = {}
    for line in subprocess.check_output(command, cwd=CLIENTS / "jdbc", text=True, timeout=600).splitlines():
        call, row = line.split(" ", 1)
        told.setdefault(call, []).append(row)
    assert told["catalog"] == ["stipule"] and told["schema"] == [
        "information_schema",
        "monitor",
        "pg_catalog",
        "public",
    ]
    assert {"public orders TABLE", *(f"monitor {view} VIEW" for view in demo.views)} < set(told["table"])
    views = sorted(demo.views.items())
    assert told["column"] == [f"{view} {name} {TYPES[kind][0]}" for view, columns in views for name, kind in columns]
    assert told["price"] == ["10 2"] and {"int8 -5", "_text 2003"} < set(told["type"]) and "none" not in told
    assert (told["name_length"], told["keywords"]) == (["63"], ["true"])


def test_pgx_reads_every_view(demo: Demo) -> None:
    queries = [f"SELECT * FROM monitor.{view} LIMIT $1" for view in demo.views]
    check_views(demo, ask([os.environ["STIPULE_PGX"], address(demo.port), "extended"], queries, CLIENTS), 3)


def test_grafanas_queries_pass_through_pgx(demo: Demo) -> None:
    """They are what its PostgreSQL data source sends: for the query editor, and for a panel's macros."""
    path = "string_to_array(current_setting('search_path'),',')"
    on_path = (
        "quote_ident(table_schema) IN (SELECT CASE WHEN trim(s[i]) = '\"$user\"' THEN user ELSE trim(s[i]) END "
        f"FROM generate_series(array_lower({path},1), array_upper({path},1)) as i, {path} s)"
    )
    name = "parse_ident('monitor.traffic')"
    queries = [
        "SELECT current_setting('server_version_num')::int/100 as version",
        "SELECT extversion FROM pg_extension WHERE extname = 'timescaledb'",
        "SELECT schema_name AS \"name\" FROM information_schema.schemata WHERE schema_name NOT IN ('pg_catalog') ORDER BY schema_name",
        (
            f"SELECT CASE WHEN {on_path} THEN quote_ident(table_name) ELSE quote_ident(table_schema) || '.' || "
            'quote_ident(table_name) END AS "table" FROM information_schema.tables WHERE quote_ident(table_schema) '
            f"NOT IN ('information_schema', 'pg_catalog') ORDER BY CASE WHEN {on_path} THEN 0 ELSE 1 END, 1"
        ),
        "SELECT quote_ident(table_name) AS \"table\" FROM information_schema.tables WHERE quote_ident(table_schema) = 'monitor' ORDER BY 1",
        (
            'SELECT quote_ident(column_name) AS "column", data_type AS "type" FROM information_schema.columns WHERE '
            f"CASE WHEN array_length({name},1) = 2 THEN quote_ident(table_schema) = ({name})[1] AND quote_ident(table_name) "
            f"= ({name})[2] ELSE quote_ident(table_name) = 'monitor.traffic' AND {on_path} END"
        ),
        (
            'SELECT floor(extract(epoch from minute)/60)*60 AS "time", sum(messages) FROM traffic '
            "WHERE minute BETWEEN '2020-01-01T00:00:00.123Z' AND '2200-01-01T00:00:00Z' GROUP BY 1 ORDER BY 1"
        ),
    ]
    answers = ask([os.environ["STIPULE_PGX"], address(demo.port), "simple"], queries, CLIENTS)
    version, timescale, schemas, tables, own, columns, panel = (answer["rows"] for answer in answers)
    assert (version, timescale, schemas) == ([["1500"]], [], [["information_schema"], ["monitor"], ["public"]])
    assert ["orders"] in tables and ["violations"] in tables
    assert [name.strip('"') for (name,) in own] == sorted(demo.views)
    assert ["minute", "timestamp with time zone"] in columns and len(columns) == len(demo.views["traffic"])
    assert answers[-1]["columns"][0] == "time float8" and float(panel[0][0]) % 60 == 0 and int(panel[0][1]) > 0
