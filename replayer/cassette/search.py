"""Searching texts of many megabytes. StringZilla finds plain text ten times faster than `bytes.find` and `re` do."""

import re
from collections.abc import Iterable, Iterator
from itertools import repeat

import stringzilla

# Start, end, and what replaces the bytes between them.
Span = tuple[int, int, bytes]


def find(marker: bytes, text: bytes, start: int = 0) -> int:
    return int(stringzilla.find(text, marker, start))


def holds(text: bytes, *markers: bytes) -> bool:
    return any(map(stringzilla.contains, repeat(text), markers))


def holds_only(text: bytes, alphabet: bytes) -> bool:
    return bool(stringzilla.find_first_not_of(text, alphabet) < 0)


def starts_of(marker: bytes, text: bytes) -> Iterator[int]:
    """Each place where `marker` starts, but for those inside an earlier one."""
    start = find(marker, text)
    while start >= 0:
        yield start
        start = find(marker, text, start + len(marker))


def matches(marker: bytes, pattern: re.Pattern[bytes], text: bytes) -> Iterator[re.Match[bytes]]:
    """What `pattern.finditer` gives, for a pattern whose every match starts with `marker`."""
    start = find(marker, text)
    while start >= 0:
        if found := pattern.match(text, start):
            yield found
        start = find(marker, text, found.end() if found else start + 1)


def splice(text: bytes, spans: Iterable[Span]) -> bytes:
    """`spans` are in order and do not overlap."""
    pieces: list[bytes] = []
    position = 0
    for start, end, new in spans:
        pieces += (text[position:start], new)
        position = end
    return b"".join([*pieces, text[position:]]) if pieces else text
