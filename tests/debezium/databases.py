"""The three databases, each with the same life: rows before the snapshot, and changes and faults after it."""

import datetime
import json
import os
import subprocess
import uuid
from pathlib import Path
from typing import Any

import bson
import pymongo

from harness import Process, free_port
from harness.postgres import Postgres

HERE = Path(__file__).parent
TABLES = ["owners", "things", "specials", "faults"]

Row = dict[str, Any]

# An update that leaves the large values alone, a new key, and a delete.
_CHANGES = """
    CALL fill(100);
    UPDATE things SET quantity = 5 WHERE id IN (4, 103);
    UPDATE things SET id = 50 WHERE id = 3;
    DELETE FROM things WHERE id = 102;
"""
# The first row is healthy, and each of the others breaks one rule.
_FAULTS = """
    INSERT INTO faults (id, price, state, label, email, serial, at, attrs) VALUES
        (1, 1, 'ok', 'abc', 'a', 1, '2026-03-01', '{"color": "red"}'),
        (2, -0.01, 'ok', 'abc', 'a', 2, '2026-03-01', NULL),
        (3, 1, 'angry', 'abc', 'a', 3, '2026-03-01', NULL),
        (4, 1, 'ok', 'abcd', 'a', 4, '2026-03-01', NULL),
        (5, 1, 'ok', 'abc', NULL, 5, '2026-03-01', NULL),
        (6, 1, 'ok', 'abc', 'a', 1, '2026-03-01', NULL),
        (7, 1, 'ok', 'abc', 'a', 7, '1999-12-31 23:59:59', NULL),
        (8, 1, 'ok', 'abc', 'a', 8, '2026-03-01', '{"color": "pink"}');
"""
_LAST = "INSERT INTO owners VALUES (999, 'last@example.org');"


class Postgresql(Postgres):
    schema = "public"

    def __init__(self, folder: Path) -> None:
        super().__init__(folder / "postgres.log")
        settings = ["wal_level=logical", "max_replication_slots=64", "max_wal_senders=64", "max_connections=200"]
        self.command += [f"--{setting}" for setting in settings]

    def sql(self, text: str) -> str:
        done = self.run(text)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def prepare(self) -> str:
        """Gives the dump, and then lets the table `faults` take rows that break it."""
        self.sql(
            (HERE / "postgres.sql").read_text() + "CALL fill(1); CREATE PUBLICATION dbz_publication FOR ALL TABLES;"
        )
        command = ["pg_dump", "--schema-only", "-h", "127.0.0.1", "-p", str(self.port), "-U", "postgres"]
        dump = subprocess.run(command, capture_output=True, text=True, check=True).stdout
        self.sql("""
            ALTER TABLE faults DROP CONSTRAINT priced, DROP CONSTRAINT recent, DROP CONSTRAINT faults_serial_key,
                ALTER email DROP NOT NULL, ALTER state TYPE text, ALTER label TYPE text;
        """)
        return dump

    def change(self) -> None:
        self.sql(_CHANGES + _FAULTS + _LAST)

    def things(self) -> list[Row]:
        others = "jsonb_build_object('cash', cash::numeric, 'span', extract(epoch FROM span))"
        rows = self.sql(f"SET timezone = 'UTC'; SELECT to_jsonb(things) || {others} FROM things ORDER BY id")
        return [json.loads(row) for row in rows.splitlines()]

    def connector(self, name: str) -> dict[str, object]:
        return {
            "connector.class": "io.debezium.connector.postgresql.PostgresConnector",
            "database.hostname": "127.0.0.1",
            "database.port": self.port,
            "database.user": "postgres",
            "database.password": "unused",
            "database.dbname": "postgres",
            "plugin.name": "pgoutput",
            "slot.name": name,
        }


class Mysql(Process):
    schema = "shop"

    def __init__(self, folder: Path) -> None:
        self.port = free_port()
        self._programs = Path(os.environ["STIPULE_MYSQL"])
        server = [str(self._programs / "mysqld"), "--no-defaults", f"--datadir={folder / 'mysql'}"]
        server += ["--user=root"] if os.geteuid() == 0 else []
        subprocess.run([*server, "--initialize-insecure"], capture_output=True, check=True)
        options = [f"--port={self.port}", "--bind-address=127.0.0.1", "--socket=mysql.sock", "--mysqlx=OFF"]
        super().__init__([*server, *options, "--default-time-zone=+00:00"], folder / "mysql.log")

    def _client(self, program: str, *arguments: str, text: str = "") -> subprocess.CompletedProcess[str]:
        login = ["--no-defaults", "-h127.0.0.1", f"-P{self.port}", "-uroot", "--default-character-set=utf8mb4"]
        command = [str(self._programs / program), *login, *arguments]
        return subprocess.run(command, input=text, capture_output=True, text=True, check=False)

    def answers(self) -> bool:
        return self._client("mysql", text="SELECT 1").returncode == 0

    def sql(self, text: str) -> str:
        done = self._client("mysql", "--skip-column-names", "--raw", text=text)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def prepare(self) -> str:
        """Gives the dump, and then lets the table `faults` take rows that break it."""
        self.sql((HERE / "mysql.sql").read_text() + "CALL fill(1);")
        self.sql("CREATE USER debezium IDENTIFIED BY 'debezium'; GRANT ALL ON *.* TO debezium;")
        dump = self._client("mysqldump", "--no-data", "--routines", "shop").stdout
        self.sql("""
            ALTER TABLE shop.faults DROP CHECK priced, DROP CHECK recent, DROP KEY faults_serial_key,
                MODIFY email text, MODIFY state text, MODIFY label text;
        """)
        return dump

    def change(self) -> None:
        self.sql("USE shop;" + _CHANGES + _FAULTS + _LAST)

    def things(self) -> list[Row]:
        columns = self.sql(
            "SELECT column_name, data_type FROM information_schema.columns WHERE table_schema = 'shop' AND table_name = 'things'"
        )
        forms = {
            "binary": "hex({})",
            "varbinary": "hex({})",
            "blob": "hex({})",
            "bit": "{} + 0",
            "point": "ST_AsText({})",
        }
        pairs = (line.split("\t") for line in columns.splitlines())
        members = ", ".join(f"'{name}', " + forms.get(kind, "{}").format(f"`{name}`") for name, kind in pairs)
        rows = self.sql(f"SELECT json_object({members}) FROM shop.things ORDER BY id")
        return [json.loads(row) for row in rows.splitlines()]

    def connector(self, name: str) -> dict[str, object]:
        return {
            "connector.class": "io.debezium.connector.mysql.MySqlConnector",
            "database.hostname": "127.0.0.1",
            "database.port": self.port,
            "database.user": "debezium",
            "database.password": "debezium",
            "database.server.id": free_port(),
            "database.include.list": "shop",
            "include.schema.changes": "false",
            "schema.history.internal": "io.debezium.relational.history.MemorySchemaHistory",
        }


class Mongo(Process):
    schema = "shop"

    def __init__(self, folder: Path) -> None:
        self.address = f"127.0.0.1:{free_port()}"
        (folder / "mongo").mkdir()
        options = ["--bind_ip=127.0.0.1", f"--port={self.address.split(':')[1]}", "--nounixsocket", "--replSet=one"]
        super().__init__(
            [f"{os.environ['STIPULE_MONGO']}/mongod", f"--dbpath={folder / 'mongo'}", *options], folder / "mongo.log"
        )
        self._client: Any = pymongo.MongoClient(self.address, directConnection=True, uuidRepresentation="standard")

    def answers(self) -> bool:
        return bool(self._client.admin.command("ping"))

    def _fill(self, first: int) -> None:
        for number in range(first, first + 3):
            self._client.shop.things.insert_one({
                "_id": bson.ObjectId(f"{number:024x}"),
                "quantity": number,
                "large": bson.Int64(2**62 + 1),
                "price": bson.Decimal128("1234" if number == first else "19.99"),
                "wide": float("inf") if number == first else 2.25,
                "at": datetime.datetime(1970 + number, 1, 21, 10),
                "token": uuid.UUID(int=number),
                "blob": b"\xde\xad",
                "lines": [{"sku": "1234", "count": bson.Int64(2)}],
            })  # fmt: skip

    def prepare(self) -> str:
        """It has no dump."""
        self._client.admin.command("replSetInitiate", {"_id": "one", "members": [{"_id": 0, "host": self.address}]})
        self.wait_for(lambda: self._client.admin.command("hello")["isWritablePrimary"], "its election")
        self._fill(1)
        self._client.shop.owners.insert_one({"_id": 1})
        return ""

    def change(self) -> None:
        self._fill(100)
        self._client.shop.things.update_one({"quantity": 2}, {"$set": {"quantity": 5}})
        self._client.shop.things.delete_one({"quantity": 3})
        self._client.shop.things.update_one({"quantity": 101}, {"$set": {"quantity": 6}})
        self._client.shop.things.delete_one({"quantity": 6})
        self._client.shop.faults.insert_many([{"_id": "a", "quantity": 1}, {"_id": "b", "quantity": -1}])
        self._client.shop.owners.insert_one({"_id": 999})

    def things(self) -> list[Row]:
        def plain(value: object) -> str:
            return value.hex() if isinstance(value, bytes) else str(value)

        return [json.loads(json.dumps(row, default=plain)) for row in self._client.shop.things.find().sort("_id")]

    def connector(self, name: str) -> dict[str, object]:
        return {
            "connector.class": "io.debezium.connector.mongodb.MongoDbConnector",
            "mongodb.connection.string": f"mongodb://{self.address}/?replicaSet=one",
            "database.include.list": "shop",
        }
