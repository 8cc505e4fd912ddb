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
_NOT_BRACKETS = re.compile(JSON_STRING + rb'|[^\[\]{}"]++|".*', re.DOTALL)


def check_size(size: int, limit: int, what: str) -> None:
    if size > limit:
        shown = f"{limit >> 20} MiB" if limit >> 20 else f"{limit >> 10} KiB"
        raise LimitError(f"{what} is larger than the limit of {shown}")


def check_nesting(data: bytes, limit: int = MAX_NESTING) -> None:
    """Refuse JSON that is too deep to walk recursively."""
    if data.count(b"[") + data.count(b"{") > limit and nesting(data) > limit:
        raise LimitError(f"JSON is nested deeper than the limit of {MAX_NESTING} levels")


def nesting(data: bytes) -> int:
    return max(accumulate(1 if bracket in b"[{" else -1 for bracket in _NOT_BRACKETS.sub(b"", data)), default=0)
