"""Numbers for placeholders."""

import re
from collections.abc import Callable, Iterable
from zlib import crc32


class Numbering:
    """Gives each value one placeholder, numbered by first appearance. Numbers already in use are skipped."""

    def __init__(self, taken: Iterable[int] = (), namespace: str = "") -> None:
        self.placeholders: dict[bytes, bytes] = {}
        self._taken = set(taken)
        # A fixture's numbers start far from a test's own, and from another fixture's.
        self._last = 1000 * (1 + crc32(namespace.encode()) % 99_999) if namespace else 0

    def inherit(self, other: "Numbering") -> None:
        self.placeholders |= other.placeholders
        self._taken |= other._taken

    def placeholder(self, value: bytes, make: Callable[[int], str]) -> bytes:
        if value not in self.placeholders:
            self._last += 1
            while self._last in self._taken:
                self._last += 1
            self._taken.add(self._last)
            self.placeholders[value] = make(self._last).encode()
        return self.placeholders[value]


def numbers_in(content: bytes, kind: bytes) -> Iterable[int]:
    """The numbers of the account, client or var placeholders that an earlier scrub left."""
    return map(int, re.findall(rb"replayer-%b-(?:\w+-)?(\d{1,18})x" % kind, content))
