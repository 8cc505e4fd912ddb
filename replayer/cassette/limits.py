"""The stated limits on input. Each is far above what real traffic needs."""

import re
from itertools import accumulate

from replayer.errors import LimitError

MAX_BODY = 256 << 20
MAX_HEADERS = 256 << 10
MAX_FILE = 1 << 30
MAX_NESTING = 200
MAX_ALIASED = 64 << 20

JSON_STRING = rb'"(?:[^"\\]++|\\.)*+"'
_NEITHER_BRACKET_NOR_QUOTE = bytes(set(range(256)) - set(b'[]{}"'))
_QUOTED = re.compile(rb'"[^"]*+"?')
# As signed bytes: one level down, or one up.
_AS_STEPS = bytes.maketrans(b"[{]}", b"\x01\x01\xff\xff")


def check_size(size: int, limit: int, what: str) -> None:
    if size > limit:
        shown = f"{limit >> 20} MiB" if limit >> 20 else f"{limit >> 10} KiB"
        raise LimitError(f"{what} is larger than the limit of {shown}")


def check_nesting(data: bytes, limit: int = MAX_NESTING) -> None:
    """Refuse JSON that is too deep to walk recursively."""
    if data.count(b"[") + data.count(b"{") > limit and nesting(data) > limit:
        raise LimitError(f"JSON is nested deeper than the limit of {MAX_NESTING} levels")


def nesting(data: bytes) -> int:
    if b"\\" in data:
        data = data.replace(b"\\\\", b"").replace(b'\\"', b"")
    # Two quotes in a row change nothing about what is quoted, and most strings hold no bracket.
    marks = data.translate(_AS_STEPS, _NEITHER_BRACKET_NOR_QUOTE).replace(b'""', b"")
    return max(accumulate(memoryview(_QUOTED.sub(b"", marks)).cast("b")), default=0)
