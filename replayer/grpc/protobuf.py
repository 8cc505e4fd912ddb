"""Any bytes as a JSON object and back, exactly. Protobuf is opened by field number, with no need for its types.

Text inside a message is then text in the cassette, so a secret can be replaced with no harm to the lengths around it.
"""

import re
from base64 import b64decode, b64encode
from collections.abc import Iterator
from itertools import groupby
from typing import Any

from replayer.cassette.jsontext import as_text

_VARINT, _FIXED_64, _DELIMITED, _FIXED_32 = 0, 1, 2, 5
_FIXED = {_FIXED_64: ("@fixed64", 8), _FIXED_32: ("@fixed32", 4)}
_TEXT, _BASE64 = "@text", "@base64"
_CONTROL = re.compile(rb"[\0-\x08\x0b\x0c\x0e-\x1f]")
_A_VARINT = re.compile(rb"[\x80-\xff]{0,9}[\0-\x7f]")
_DEEPEST = 40

_Field = tuple[int, int, int | bytes]


def is_numbered(message: dict[str, Any]) -> bool:
    """Whether it has the form that `opened` gives. An empty message does."""
    return all(key.isdecimal() or key in (_TEXT, _BASE64) for key in message)


def opened(data: bytes) -> dict[str, Any]:
    value = _value(data, 0) if data else {}
    return {_TEXT: value} if isinstance(value, str) else value


def closed(message: dict[str, Any]) -> bytes:
    """Raises ValueError or TypeError for what `opened` could not have given."""
    if _TEXT in message:
        return str.encode(message[_TEXT])
    if _BASE64 in message:
        return b64decode(message[_BASE64], validate=True)
    return b"".join(
        _write(int(number), value)
        for number, values in message.items()
        for value in (values if isinstance(values, list) else [values])
    )


def _value(data: bytes, depth: int) -> str | dict[str, Any]:
    text = None if _CONTROL.search(data) else as_text(data)
    fields = _fields(data) if data and depth < _DEEPEST else None
    # Plain words often parse as a message by chance. Cut up like one, a secret would not be found. So text counts as
    # a message only if it holds nothing but field 1, whose tag is a line break.
    if fields and (text is None or all(field[:2] == (1, _DELIMITED) for field in fields)):
        runs = [(number, list(run)) for number, run in groupby(fields, lambda field: field[0])]
        # An object can't keep the order of a field that comes back after another.
        if len(runs) == len(dict(runs)):
            values = ((number, [_field_value(field, depth + 1) for field in run]) for number, run in runs)
            return {str(number): items if len(items) > 1 else items[0] for number, items in values}
    text = as_text(data)
    return {_BASE64: b64encode(data).decode()} if text is None else text


def _field_value(field: _Field, depth: int) -> object:
    _, kind, content = field
    if isinstance(content, int):
        return content
    return _value(content, depth) if kind == _DELIMITED else {_FIXED[kind][0]: content.hex()}


def _fields(data: bytes) -> list[_Field] | None:
    try:
        return list(_read(data))
    except ValueError:
        return None


def _read(data: bytes) -> Iterator[_Field]:
    position = 0
    while position < len(data):
        tag, position = _read_varint(data, position)
        number, kind = divmod(tag, 8)
        if not number or kind not in (_VARINT, _DELIMITED, *_FIXED):
            raise ValueError
        size, position = (_FIXED[kind][1], position) if kind in _FIXED else _read_varint(data, position)
        if kind == _VARINT:
            yield number, kind, size
            continue
        if position + size > len(data):
            raise ValueError
        yield number, kind, data[position : position + size]
        position += size


def _read_varint(data: bytes, position: int) -> tuple[int, int]:
    found = _A_VARINT.match(data, position)
    value = sum((byte & 0x7F) << 7 * place for place, byte in enumerate(found[0])) if found else 0
    # Only the shortest spelling would come back the same.
    if not found or value >> 64 or found[0] != _varint(value):
        raise ValueError
    return value, found.end()


def _write(number: int, value: Any) -> bytes:
    if isinstance(value, int):
        return _varint(number * 8 + _VARINT) + _varint(value)
    for kind, (key, _) in _FIXED.items():
        if isinstance(value, dict) and key in value:
            return _varint(number * 8 + kind) + bytes.fromhex(value[key])
    content = closed(value) if isinstance(value, dict) else str.encode(value)
    return _varint(number * 8 + _DELIMITED) + _varint(len(content)) + content


def _varint(value: int) -> bytes:
    if value < 0:
        raise ValueError("a field holds a negative number")
    groups = [value >> shift & 0x7F for shift in range(0, max(value.bit_length(), 1), 7)]
    return bytes([*(group | 0x80 for group in groups[:-1]), groups[-1]])
