"""The reference workload as Confluent's own serializers write it, with the same faults in each format.

A typed format cannot hold a value of the wrong type, so such a message is written with another version of the schema.
"""

import json
from collections.abc import Iterable, Iterator
from datetime import datetime
from decimal import Decimal
from functools import cache
from typing import Any

from confluent_kafka.schema_registry import SchemaRegistryClient, header_schema_id_serializer
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.schema_registry.json_schema import JSONSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
from confluent_kafka.serialization import MessageField, SerializationContext
from google.protobuf import (  # type: ignore[import-untyped, unused-ignore]
    descriptor_pb2,
    descriptor_pool,
    message_factory,
    timestamp_pb2,
)

FORMATS = ["json", "avro", "protobuf"]

Order = dict[str, Any]
Types = tuple[tuple[str, str], ...]
Headers = list[tuple[str, bytes]]

_SHIPPING: Types = (("country", "string"), ("city", "string"))
_ORDER: Types = (
    ("order_id", "long"),
    ("customer_id", "string"),
    ("email", "string"),
    ("status", "string"),
    ("sku", "string"),
    ("quantity", "int"),
    ("unit_price", "money"),
    ("total", "money"),
    ("currency", "string"),
    ("shipping", "shipping"),
    ("gift", "boolean"),
    ("coupon", "string"),
    ("created_at", "time"),
)


def _avro_record(name: str, types: Types) -> dict[str, Any]:
    def avro_type(kind: str) -> Any:
        money = {"type": "bytes", "logicalType": "decimal", "precision": 12, "scale": 2}
        named = {"money": money, "time": {"type": "long", "logicalType": "timestamp-millis"}}
        return _avro_record("Shipping", _SHIPPING) if kind == "shipping" else named.get(kind, kind)

    fields = [{"name": field, "type": ["null", avro_type(kind)], "default": None} for field, kind in types]
    return {"type": "record", "name": name, "fields": fields}


def _protobuf_class(types: Types) -> Any:
    file = descriptor_pb2.FileDescriptorProto(name="order.proto", dependency=[timestamp_pb2.DESCRIPTOR.name])
    scalars = {"long": "INT64", "int": "INT32", "string": "STRING", "boolean": "BOOL", "money": "DOUBLE"}
    messages = {"shipping": ".Shipping", "time": ".google.protobuf.Timestamp"}
    for name, members in [("Shipping", _SHIPPING), ("Order", types)]:
        message = file.message_type.add(name=name)
        for number, (field, kind) in enumerate(members, 1):
            wire_type = f"TYPE_{scalars.get(kind, 'MESSAGE')}"
            message.field.add(
                name=field, number=number, label="LABEL_OPTIONAL", type=wire_type, type_name=messages.get(kind)
            )
    pool = descriptor_pool.DescriptorPool()
    pool.AddSerializedFile(timestamp_pb2.DESCRIPTOR.serialized_pb)
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("Order"))


def _typed(order: Order) -> tuple[Order, Types]:
    """The order with its time as a time, and the types that its values have."""
    if order["created_at"][0].isdigit():
        order = {**order, "created_at": datetime.fromisoformat(order["created_at"])}
    return order, tuple((field, "string" if isinstance(order.get(field), str) else kind) for field, kind in _ORDER)


def serialize(
    lines: Iterable[bytes], wire_format: str, url: str, topic: str, in_headers: bool = False
) -> Iterator[tuple[bytes, Headers]]:
    """The payload and the headers of each line. A line that was cut short becomes a message that is."""
    client = SchemaRegistryClient({"url": url})
    settings: dict[str, Any] = {"subject.name.strategy": lambda *_: f"{topic}-{wire_format}"}
    if in_headers:
        settings["schema.id.serializer"] = header_schema_id_serializer

    @cache
    def serializer(types: Types) -> Any:
        if wire_format == "json":
            schema = {"$schema": "http://json-schema.org/draft-07/schema#", "title": "Order", "type": "object"}
            return JSONSerializer(json.dumps(schema), client, conf={**settings, "validate": False})
        if wire_format == "avro":
            return AvroSerializer(client, json.dumps(_avro_record("Order", types)), conf=settings)
        message = _protobuf_class(types)
        write = ProtobufSerializer(message, client, settings)
        return lambda order, context: write(message(**order), context)

    last: tuple[bytes, Headers] = (b"", [])
    for line in lines:
        try:
            order = json.loads(line, parse_float=Decimal if wire_format == "avro" else float)
        except ValueError:
            yield last[0][:-1], last[1]
            continue
        order, types = (order, ()) if wire_format == "json" else _typed(order)
        headers: Any = []
        last = serializer(types)(order, SerializationContext(topic, MessageField.VALUE, headers)), headers
        yield last
