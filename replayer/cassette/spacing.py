"""The whitespace between a JSON body's tokens, kept apart from them so that a cassette can lay them out for reading."""

import re
from contextlib import suppress

import msgspec

from replayer.cassette.limits import MAX_BODY, check_size, nesting
from replayer.cassette.stored import MAX_INDENT, MAX_PAD, Spacing
from replayer.errors import LimitError

# No JSON string holds a raw line feed, so this finds only what lies between tokens.
_LINE_START = re.compile(rb"\n *")


def spaced(tokens: bytes, spacing: Spacing) -> bytes:
    """`tokens` is JSON with no whitespace between its tokens."""
    if spacing.indent:
        tokens = _indented(tokens, spacing.indent)
    elif spacing.after == ":,":
        tokens = msgspec.json.format(tokens, indent=0)
    elif spacing.after == ":":
        tokens = _LINE_START.sub(b"", _indented(tokens, 1))
    if spacing.pad:
        tokens = tokens[:-1] + b" " * spacing.pad + tokens[-1:]
    return spacing.start.encode() + tokens + spacing.end.encode()


def spacing_of(data: bytes, tokens: bytes) -> Spacing | None:
    """What turns `tokens` into `data`, or None if its whitespace follows no rule that a cassette can state."""
    inner = data.strip()
    start, end = data[: len(data) - len(data.lstrip())].decode(), data[len(data.rstrip()) :].decode()
    if line_start := _LINE_START.search(inner):
        indent = len(line_start[0]) - 1
        candidates = [Spacing(indent=indent, start=start, end=end)] if indent <= MAX_INDENT else []
    else:
        pad = min(len(inner) - 1 - len(inner[:-1].rstrip()), MAX_PAD)
        candidates = [Spacing(after=after, pad=pad, start=start, end=end) for after in ("", ":,", ":")]
    with suppress(LimitError):
        return next((spacing for spacing in candidates if spaced(tokens, spacing) == data), None)
    return None


def _indented(tokens: bytes, indent: int) -> bytes:
    # Indenting multiplies a deep body's size. The count of brackets bounds its depth, and is quicker to get.
    brackets = tokens.count(b"[") + tokens.count(b"{")
    bytes_per_level = (tokens.count(b",") + 2 * brackets) * indent
    if bytes_per_level * brackets > MAX_BODY:
        check_size(bytes_per_level * nesting(tokens), MAX_BODY, "an indented body")
    return msgspec.json.format(tokens, indent=indent)
