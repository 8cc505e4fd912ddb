"""Between bytes and text, with no byte lost, and the ways in which JSON writes a value."""

import json
import re


def json_spellings(value: bytes, depth: int = 3) -> set[bytes]:
    """A value as it is, and as JSON strings write it, nested up to `depth` deep."""
    spellings = {value}
    if not value.isascii() or re.search(rb'["\\\0-\x1f]', value):
        for _ in range(depth):
            spellings |= {
                to_bytes(json.dumps(to_text(inner), ensure_ascii=escaped)[1:-1])
                for inner in spellings
                for escaped in (True, False)
            }
    return spellings


def to_bytes(text: str) -> bytes:
    try:
        return text.encode(errors="surrogateescape")
    except UnicodeEncodeError:  # Half of a surrogate pair, from JSON.
        return text.encode(errors="backslashreplace")


def to_text(data: bytes) -> str:
    return data.decode(errors="surrogateescape")
