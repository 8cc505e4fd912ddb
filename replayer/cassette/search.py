"""Searching texts of many megabytes, where a plain marker is quicker to find than a pattern."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import takewhile
from operator import eq

# Start, end, and what replaces the bytes between them.
Span = tuple[int, int, bytes]


def holds(text: bytes, *markers: bytes) -> bool:
    return any(marker in text for marker in markers)


def shared_start(first: Sequence[object], second: Sequence[object]) -> int:
    """How many items both begin with."""
    return sum(takewhile(bool, map(eq, first, second)))


def starts_of(marker: bytes, text: bytes) -> Iterator[int]:
    """Each place where `marker` starts, but for those inside an earlier one."""
    start = text.find(marker)
    while start >= 0:
        yield start
        start = text.find(marker, start + len(marker))


def matches(marker: bytes, pattern: re.Pattern[bytes], text: bytes) -> Iterator[re.Match[bytes]]:
    """What `pattern.finditer` gives, for a pattern whose every match starts with `marker`."""
    start = text.find(marker)
    while start >= 0:
        if found := pattern.match(text, start):
            yield found
        start = text.find(marker, found.end() if found else start + 1)


def splice(text: bytes, spans: Iterable[Span]) -> bytes:
    """`spans` are in order and do not overlap."""
    pieces: list[bytes] = []
    position = 0
    for start, end, new in spans:
        pieces += (text[position:start], new)
        position = end
    return b"".join([*pieces, text[position:]]) if pieces else text
