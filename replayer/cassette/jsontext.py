"""JSON as text: these helpers keep key order and the spelling of numbers and strings."""

import json
from typing import Any

import msgspec

from replayer.cassette.limits import check_nesting


class _NotJson:
    def __repr__(self) -> str:
        return "NOT_JSON"


NOT_JSON: Any = _NotJson()


def compact(data: bytes) -> bytes | None:
    """`data` without the whitespace between its tokens, or None if it is not strict JSON in UTF-8."""
    try:
        if not data.isascii():
            data.decode()
        return msgspec.json.format(data, indent=-1)
    except (ValueError, RecursionError):
        return None


def parse(data: bytes) -> Any:
    """The value of a JSON object or array, or NOT_JSON. Raises LimitError if it is nested too deeply."""
    if data.lstrip()[:1] not in (b"{", b"["):
        return NOT_JSON
    check_nesting(data)
    try:
        return msgspec.json.decode(data)
    except ValueError:
        pass
    try:
        # Clients do send what strict parsers refuse: NaN, a BOM, half of a surrogate pair.
        return json.loads(data)
    except ValueError:
        return NOT_JSON


def parse_members(data: bytes, *names: str) -> dict[str, Any]:
    """Those members of a JSON object. The others are skipped, which is far quicker than parsing them."""
    try:
        members = msgspec.json.decode(data, type=dict[str, msgspec.Raw])
        return {name: msgspec.json.decode(members[name]) for name in names if name in members}
    except (ValueError, RecursionError):
        value = parse(data)
        return {name: value[name] for name in names if name in value} if isinstance(value, dict) else {}


def dump(value: Any) -> bytes:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode(errors="backslashreplace")


def as_text(data: bytes) -> str | None:
    """`data` as a string, or None if it is binary."""
    try:
        return None if b"\0" in data else data.decode()
    except UnicodeDecodeError:
        return None
