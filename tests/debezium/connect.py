"""Kafka Connect, as one standalone worker."""

import os
from collections.abc import Mapping
from pathlib import Path

from setups import Setup

from harness import Process, free_port

_JSON = "org.apache.kafka.connect.json.JsonConverter"


def _converter(setup: Setup, registry_url: str, part: str) -> dict[str, object]:
    match setup.converter:
        case "avro":
            return {
                "": "io.apicurio.registry.utils.converter.AvroConverter",
                ".apicurio.registry.url": registry_url,
                ".apicurio.registry.auto-register": "true",
                ".apicurio.registry.headers.enabled": "false",
                ".apicurio.registry.as-confluent": "true",
                ".apicurio.registry.use-id": "contentId",
            }
        case "cloudevents" if part == "value":
            return {"": "io.debezium.converters.CloudEventsConverter"}
        case "bare":
            return {"": _JSON, ".schemas.enable": "false"}
        case _:
            return {"": _JSON}


def settings(setup: Setup, registry_url: str) -> dict[str, object]:
    """Those of a connector that do not depend on its database."""
    chosen: dict[str, object] = {
        "name": setup.name,
        "topic.prefix": setup.name,
        "decimal.handling.mode": setup.decimals,
        "schema.name.adjustment.mode": "avro",
    }
    if setup.times:
        chosen["time.precision.mode"] = setup.times
    for part in ["key", "value"]:
        chosen |= {f"{part}.converter{key}": value for key, value in _converter(setup, registry_url, part).items()}
    if setup.deletes:
        documents = "connector.mongodb.transforms.ExtractNewDocumentState"
        chosen |= {
            "transforms": "flat",
            "transforms.flat.type": f"io.debezium.{documents if setup.database == 'mongo' else 'transforms.ExtractNewRecordState'}",
            "transforms.flat.delete.tombstone.handling.mode": setup.deletes,
        }
    if setup.deletes == "rewrite":
        chosen["transforms.flat.add.fields"] = "op,table,source.ts_ms"
    return chosen


class Connect(Process):
    def __init__(self, folder: Path, brokers: str, connectors: list[dict[str, object]]) -> None:
        worker = {
            "bootstrap.servers": brokers,
            "key.converter": _JSON,
            "value.converter": _JSON,
            "offset.storage.file.filename": folder / "offsets",
            "listeners": f"http://127.0.0.1:{free_port()}",
            "plugin.discovery": "service_load",
            "connector.client.config.override.policy": "All",
        }
        files = [_write(folder / f"{number}.properties", values) for number, values in enumerate([worker, *connectors])]
        java = ["java", "-Xmx3g", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-Duser.timezone=UTC"]
        program = ["-cp", f"{os.environ['STIPULE_CONNECT_JARS']}/*", "org.apache.kafka.connect.cli.ConnectStandalone"]
        super().__init__(
            [*java, "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn", *program, *files], folder / "connect.log"
        )


def _write(path: Path, values: Mapping[str, object]) -> Path:
    path.write_text("".join(f"{key}={value}\n" for key, value in values.items()))
    return path
