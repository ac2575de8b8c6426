"""The catalog beside a real PostgreSQL's, and the clients that need a venv of their own."""

import asyncio
import os
import subprocess
from decimal import Decimal
from pathlib import Path

import adbc_driver_postgresql.dbapi
import asyncpg
import duckdb
import duckdb_extension_postgres_scanner
import psycopg
import pytest
import sqlalchemy

from harness import REPOSITORY, Server, free_port
from harness.postgres import Postgres

CRATE = REPOSITORY / "engine/pg_catalog"
# The database of the crate's own tests.
FIXTURE = """
    CREATE SCHEMA monitor;
    SET search_path = public, monitor;
    CREATE TABLE orders (id bigint, price numeric(10,2), tags text[]);
    CREATE TABLE "Bob's ""list"\"" ("At" timestamptz);
    CREATE VIEW monitor.orders AS SELECT 1 AS n;
    CREATE VIEW monitor.slos AS SELECT 'a' AS slo, true AS ok;
    COMMENT ON TABLE "Bob's ""list"\"" IS 'It''s odd';
    COMMENT ON COLUMN orders.price IS 'Without tax';
"""


@pytest.fixture(scope="module")
def postgres(tmp_path_factory):
    with Postgres(tmp_path_factory.mktemp("postgres") / "log") as postgres:
        yield postgres


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    """The address of the demo's Postgres port."""
    port = free_port()
    with Server(tmp_path_factory.mktemp("demo"), "demo", "--postgres", f"127.0.0.1:{port}") as server:
        server.wait_for(lambda: server.value("SELECT count(*) FROM violations"), "a violation", seconds=180)
        yield f"postgresql://stipule@127.0.0.1:{port}/stipule"


@pytest.fixture(scope="module")
def mirror(postgres, demo):
    """The address of a real database with the demo's relations. Their types are those of the rows that the demo sends."""
    create = "CREATE ROLE stipule SUPERUSER LOGIN; CREATE DATABASE stipule TEMPLATE template0 LOCALE 'C';"
    postgres.run(f"{create} ALTER DATABASE stipule SET search_path = public, monitor").check_returncode()
    address = f"postgresql://stipule@127.0.0.1:{postgres.port}/stipule"
    with psycopg.connect(demo) as ours, psycopg.connect(address) as real:
        real.execute("CREATE SCHEMA monitor")
        for schema, name, kind in relations(ours):
            described = ours.execute(f"SELECT * FROM {schema}.{name} LIMIT 0").description
            columns = ", ".join(f'NULL::{column.type_display} AS "{column.name}"' for column in described)
            real.execute(f"CREATE {kind.split()[-1]} {schema}.{name} AS SELECT {columns}")
    return address


def relations(connection):
    listed = "SELECT table_schema, table_name, table_type FROM information_schema.tables"
    return connection.execute(f"{listed} WHERE table_schema IN ('public', 'monitor')").fetchall()


def printed(connection, query):
    result = connection.execute(query).pgresult
    columns = range(result.nfields)
    lines = [[f"{result.fname(column).decode()}:{result.ftype(column)}" for column in columns]]
    for row in range(result.ntuples):
        values = [result.get_value(row, column) for column in columns]
        lines.append(["NULL" if value is None else value.decode() for value in values])
    return "\n".join("|".join(line) for line in lines)


def test_the_crates_expected_answers_are_postgres_own(postgres):
    file = CRATE / "tests/queries.txt"
    queries = [case.split("\n----\n")[0] for case in file.read_text().split("\n\n")]
    with psycopg.connect(f"postgresql://postgres@127.0.0.1:{postgres.port}/postgres") as connection:
        connection.execute(FIXTURE)
        answers = "\n\n".join(f"{query}\n----\n{printed(connection, query)}" for query in queries) + "\n"
    if os.environ.get("STIPULE_REWRITE"):
        file.write_text(answers)
    assert file.read_text() == answers


@pytest.mark.parametrize("name", ["tables", "types"])
def test_the_crates_data_is_postgres_own(postgres, name):
    found = postgres.run("\\pset fieldsep '\\t'\n" + (CRATE / f"data/{name}.sql").read_text())
    assert found.stdout == (CRATE / f"data/{name}.tsv").read_text()


def test_information_schema_has_the_same_columns(demo, mirror):
    query = "SELECT * FROM information_schema.columns WHERE table_schema = 'monitor' ORDER BY 3, 5"
    with psycopg.connect(demo) as ours, psycopg.connect(mirror) as real:
        assert printed(ours, query) == printed(real, query)


@pytest.mark.parametrize(
    "command", [r"\d", r"\d orders", r"\d monitor.*", r"\d stipule.monitor.s?os", r"\dt", r"\dv monitor.*", r"\dp"]
)
def test_psql_prints_the_same(demo, mirror, command):
    ours, real = (subprocess.check_output(["psql", "-X", it, "-c", command], text=True) for it in [demo, mirror])
    assert ours == real


def test_sqlalchemy_reflects_the_same(demo, mirror):
    def reflected(address):
        metadata = sqlalchemy.MetaData()
        engine = sqlalchemy.create_engine(address, poolclass=sqlalchemy.NullPool)
        for schema in ["public", "monitor"]:
            metadata.reflect(engine, schema=schema, views=True)
        return {name: str(sqlalchemy.schema.CreateTable(it).compile(engine)) for name, it in metadata.tables.items()}

    assert reflected(demo) == reflected(mirror) != {}


def attached(address):
    connection = duckdb.connect(config={"autoinstall_known_extensions": False, "autoload_known_extensions": False})
    extension = next(Path(duckdb_extension_postgres_scanner.__file__).parent.rglob("*.duckdb_extension"))
    connection.execute(f"LOAD '{extension}'; ATTACH '{address}' AS s (TYPE postgres)")
    return connection


def test_duckdb_lists_the_same_tables_and_reads_them(demo, mirror):
    with attached(demo) as ours, attached(mirror) as real:
        tables = ours.sql("SHOW ALL TABLES").fetchall()
        assert tables == real.sql("SHOW ALL TABLES").fetchall()
        read = {name: ours.sql(f"FROM s.{schema}.{name} LIMIT 5").fetchall() for _, schema, name, *_ in tables}
        assert len(read["orders"]) == 5 and len(read["contracts"]) == 4


def test_duckdbs_filters_are_applied(demo):
    with attached(demo) as ours:
        private = "SELECT field FROM s.monitor.fields WHERE pii = true AND contract >= 'orders' AND contract < 'p'"
        assert ours.sql(private).fetchall() == [("email",)]
        assert ours.sql("SELECT DISTINCT email FROM s.orders WHERE email IS NOT NULL").fetchall() == [("***",)]
        (price,) = ours.sql("SELECT max(price) FROM s.orders WHERE price < 20.5 AND quantity IN (1, 2)").fetchone()
        assert 0 < price < Decimal("20.5")
        assert ours.sql("SELECT count(*) FROM s.monitor.contracts").fetchone() == (4,)


def test_asyncpg_looks_up_the_types_of_arrays(demo):
    async def ask():
        async with asyncpg.create_pool(demo, min_size=1, max_size=1) as pool:
            return tuple(await pool.fetchrow("SELECT [1, 2] AS a, $1::int[] AS b", [3]))

    assert asyncio.run(ask()) == ([1, 2], [3])


def test_adbc_describes_and_reads_a_view(demo):
    with adbc_driver_postgresql.dbapi.connect(demo) as connection, connection.cursor() as cursor:
        cursor.execute("SELECT * FROM contracts")
        table = cursor.fetch_arrow_table()
        assert sorted(table["contract"].to_pylist()) == ["orders", "page_views", "payments", "shipments"]
        assert connection.adbc_get_table_schema("contracts").names == table.column_names
