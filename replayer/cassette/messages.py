"""gRPC messages as JSON: by field name where this process has their types, and otherwise by field number."""

from dataclasses import dataclass
from typing import Any

from replayer.cassette import jsontext, protobuf
from replayer.errors import CassetteError

# Protobuf gives its own types, such as Struct and StringValue, forms that are not objects of fields.
_VALUE = "@value"


@dataclass
class Method:
    """What a client's stub shows of a method. The types are protobuf's classes."""

    client_streams: bool
    server_streams: bool
    reply_type: Any = None
    request_type: Any = None


# By path, those that this process has made a stub for.
methods: dict[str, Method] = {}


def to_json(data: bytes, message_type: Any = None) -> bytes:
    named = _by_name(data, message_type) if message_type else None
    return jsontext.dump(protobuf.opened(data) if named is None else named)


def from_json(text: bytes, message_type: Any) -> bytes:
    message = jsontext.parse(text)
    try:
        if not isinstance(message, dict):
            raise TypeError("it is not a JSON object")
        return protobuf.closed(message) if protobuf.is_numbered(message) else _from_names(message, message_type)
    except (TypeError, ValueError) as error:
        raise CassetteError(f"a message of its reply can't be encoded: {error}") from None


def has_names(text: bytes) -> bool:
    message = jsontext.parse(text)
    return isinstance(message, dict) and not protobuf.is_numbered(message)


def _by_name(data: bytes, message_type: Any) -> Any:
    from google.protobuf import json_format, message

    descriptor = message_type.DESCRIPTOR
    try:
        value = json_format.MessageToDict(
            message_type.FromString(data),
            # As each provider's REST API spells them.
            preserving_proto_field_name=not descriptor.full_name.startswith("google."),
            descriptor_pool=descriptor.file.pool,
        )
    except (message.DecodeError, json_format.Error, TypeError, ValueError):  # Such as an Any of an unknown type.
        return None
    return {_VALUE: value} if descriptor.file.package == "google.protobuf" and data else value


def _from_names(message: dict[str, Any], message_type: Any) -> bytes:
    if message_type is None:
        raise TypeError("it names its fields, and this process does not have its type")
    from google.protobuf import json_format

    try:
        parsed = json_format.ParseDict(
            message.get(_VALUE, message),
            message_type(),
            # As a client does with the fields that are newer than its types.
            ignore_unknown_fields=True,
            descriptor_pool=message_type.DESCRIPTOR.file.pool,
        )
    except json_format.Error as error:
        raise ValueError(str(error)) from None
    return bytes(parsed.SerializeToString(deterministic=True))
