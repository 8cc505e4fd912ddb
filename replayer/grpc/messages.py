"""gRPC messages as JSON: by field name where their types are known, and otherwise by field number."""

from base64 import b64decode, b64encode
from collections.abc import Callable, Iterator
from typing import Any

import msgspec

from replayer.cassette import jsontext
from replayer.cassette.model import Headers, head_bytes, header_lines, headers_from
from replayer.errors import CassetteError
from replayer.grpc import protobuf

# Protobuf gives its own types, such as Struct and StringValue, forms that are not objects of fields.
_OWN_PACKAGE, _VALUE = "google.protobuf", "@value"
# The fields that are newer than the client's types. It may send them back, so they are kept, by number.
_UNKNOWN = "@unknown"


def to_json(data: bytes, message_type: Any = None) -> bytes:
    named = _by_name(data, message_type) if message_type else None
    # Sorted, since protobuf's maps have another order in each process.
    return jsontext.dump(protobuf.opened(data)) if named is None else msgspec.json.encode(named, order="sorted")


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


def opened_metadata(headers: Headers) -> Headers:
    """Binary metadata is base64 on the wire. It mostly holds a message, such as an error's details."""
    return _convert_binary(headers, lambda value: to_json(b64decode(head_bytes(value) + b"==")).decode())


def closed_metadata(headers: Headers) -> Headers:
    def closed(value: str) -> str:
        # A placeholder may have taken the whole value's place.
        data = from_json(head_bytes(value), None) if value.startswith("{") else head_bytes(value)
        return b64encode(data).decode().rstrip("=")

    return _convert_binary(headers, closed)


def _convert_binary(headers: Headers, convert: Callable[[str], str]) -> Headers:
    return headers_from(
        (name, convert(value) if name.endswith("-bin") else value) for name, value in header_lines(headers)
    )


def _by_name(data: bytes, message_type: Any) -> dict[str, Any] | None:
    from google.protobuf import json_format
    from google.protobuf.message import DecodeError

    descriptor = message_type.DESCRIPTOR
    try:
        message = message_type.FromString(data)
        value: dict[str, Any] = json_format.MessageToDict(
            message,
            # As each provider's REST API spells them.
            preserving_proto_field_name=not descriptor.full_name.startswith("google."),
            descriptor_pool=descriptor.file.pool,
        )
    except (DecodeError, json_format.Error, TypeError, ValueError):  # Such as an Any of an unknown type.
        return None
    if descriptor.file.package == _OWN_PACKAGE:
        return {_VALUE: value} if data else {}
    for part, fields in _parts(message, value):
        for field, _ in part.ListFields():
            part.ClearExtension(field) if field.is_extension else part.ClearField(field.name)
        if rest := part.SerializePartialToString():
            fields[_UNKNOWN] = protobuf.opened(rest)
    return value


def _from_names(value: dict[str, Any], message_type: Any) -> bytes:
    if message_type is None:
        raise TypeError("it names its fields, and this process does not have its type")
    from google.protobuf import json_format
    from google.protobuf.message import DecodeError

    try:
        message = json_format.ParseDict(
            value.get(_VALUE, value),
            message_type(),
            # As a client does with the fields that its types lack.
            ignore_unknown_fields=True,
            descriptor_pool=message_type.DESCRIPTOR.file.pool,
        )
        for part, fields in _parts(message, value):
            part.MergeFromString(protobuf.closed(fields.get(_UNKNOWN, {})))
    except (DecodeError, json_format.Error) as error:
        raise ValueError(str(error)) from None
    return bytes(message.SerializePartialToString(deterministic=True))


def _parts(message: Any, value: Any) -> Iterator[tuple[Any, dict[str, Any]]]:
    """Each message within a message beside its JSON object, the innermost first."""
    if not (hasattr(message, "ListFields") and isinstance(value, dict)):
        return
    if message.DESCRIPTOR.file.package == _OWN_PACKAGE:
        return
    for field, content in message.ListFields():
        inner = value.get(field.name, value.get(field.json_name))
        if field.message_type is None or inner is None:
            continue
        if field.message_type.GetOptions().map_entry:
            pairs = [(content[key], inner.get(str(key))) for key in content]
        else:
            pairs = [(content, inner)] if hasattr(content, "ListFields") else list(zip(content, inner, strict=False))
        for pair in pairs:
            yield from _parts(*pair)
    yield message, value
