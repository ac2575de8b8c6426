"""A stand-in for Confluent's Protobuf converter, which cannot be installed. It follows that converter's source.

It takes what the JSON converter wrote with its schema, and writes the same as Protobuf.
"""

import base64
import datetime
import json
from typing import Any

from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.confluent import meta_pb2
from confluent_kafka.schema_registry.confluent.types import decimal_pb2
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
from confluent_kafka.serialization import MessageField, SerializationContext
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory, timestamp_pb2  # type: ignore[import-untyped, unused-ignore]
from google.type import date_pb2, timeofday_pb2

_CONNECT = "org.apache.kafka.connect.data."
_LOGICAL = {
    f"{_CONNECT}Decimal": decimal_pb2.Decimal,  # type: ignore[attr-defined]
    f"{_CONNECT}Date": date_pb2.Date,
    f"{_CONNECT}Time": timeofday_pb2.TimeOfDay,
    f"{_CONNECT}Timestamp": timestamp_pb2.Timestamp,
}
_SCALARS = {"int8": "INT32", "int16": "INT32", "boolean": "BOOL"}

Schema = dict[str, Any]


def _short_name(schema: Schema) -> str:
    name: str = schema.get("name", "ConnectDefault").rsplit(".", 1)[-1]
    return name


def _describe(schema: Schema, message: Any, outermost: Any, has_optionals: bool) -> None:
    for number, member in enumerate(schema["fields"], 1):
        is_list = member["type"] == "array"
        kind = member["items"] if is_list else member
        field = message.field.add(
            name=member["field"], number=number, label="LABEL_REPEATED" if is_list else "LABEL_OPTIONAL"
        )
        if logical := _LOGICAL.get(kind.get("name")):
            field.type_name = f".{logical.DESCRIPTOR.full_name}"
            if parameters := kind.get("parameters"):
                stated = {"scale": parameters["scale"], "precision": parameters.get("connect.decimal.precision")}
                meta = field.options.Extensions[meta_pb2.field_meta]  # type: ignore[attr-defined]
                meta.params.update({k: v for k, v in stated.items() if v})
        elif kind["type"] == "struct":
            field.type_name = _short_name(kind) + ("Message" if _short_name(kind) == field.name else "")
            if all(known.name != field.type_name for known in outermost.nested_type):
                _describe(kind, outermost.nested_type.add(name=field.type_name), outermost, has_optionals)
        else:
            field.type = getattr(field, f"TYPE_{_SCALARS.get(kind['type'], kind['type'].upper())}")
            if has_optionals and kind["optional"] and not is_list:
                field.proto3_optional = True
                field.oneof_index = len(message.oneof_decl)
                message.oneof_decl.add(name=f"_{field.name}")
        if field.type_name:
            field.type = field.TYPE_MESSAGE


def _message_class(schema: Schema, has_optionals: bool) -> Any:
    imports = [descriptor_pb2.DESCRIPTOR, meta_pb2.DESCRIPTOR, *(kind.DESCRIPTOR.file for kind in _LOGICAL.values())]
    file = descriptor_pb2.FileDescriptorProto(
        name="default", syntax="proto3", dependency=[it.name for it in imports[1:]]
    )
    message = file.message_type.add(name=_short_name(schema))
    _describe(schema, message, message, has_optionals)
    pool = descriptor_pool.DescriptorPool()
    for imported in imports:
        pool.AddSerializedFile(imported.serialized_pb)
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName(message.name))


def _value(schema: Schema, value: Any) -> Any:
    match schema.get("name", "").removeprefix(_CONNECT), schema["type"]:
        case "Decimal", _:
            return {"value": base64.b64decode(value), "scale": int(schema["parameters"]["scale"])}
        case "Date", _:
            # Python has no dates outside the years 1 to 9999.
            day = datetime.date.fromordinal(min(max(value + 719_163, 1), 3_652_059))
            return {"year": day.year, "month": day.month, "day": day.day}
        case "Time", _:
            clock = datetime.datetime.min + datetime.timedelta(milliseconds=value)
            return {
                "hours": clock.hour,
                "minutes": clock.minute,
                "seconds": clock.second,
                "nanos": clock.microsecond * 1_000,
            }
        case "Timestamp", _:
            return {"seconds": value // 1_000, "nanos": value % 1_000 * 1_000_000}
        case _, "struct":
            sent = (member for member in schema["fields"] if value.get(member["field"]) is not None)
            return {member["field"]: _value(member, value[member["field"]]) for member in sent}
        case _, "array":
            return [_value(schema["items"], item) for item in value]
        case _, "bytes":
            return base64.b64decode(value)
        case _, "float" | "double":
            return float(value)
        case _:
            return value


class Converter:
    def __init__(self, registry_url: str, has_optionals: bool) -> None:
        self._client = SchemaRegistryClient({"url": registry_url})
        self._has_optionals = has_optionals

    def convert(self, wrapped: bytes | None, topic: str, part: Any = MessageField.VALUE) -> bytes | None:
        message = json.loads(wrapped or "null")
        if message is None or message["payload"] is None:
            return None
        kind = _message_class(message["schema"], self._has_optionals)
        serializer = ProtobufSerializer(kind, self._client, {"skip.known.types": True})
        written: bytes | None = serializer(
            kind(**_value(message["schema"], message["payload"])), SerializationContext(topic, part)
        )
        return written
