"""Numbers for placeholders."""

from collections.abc import Callable, Iterable
from zlib import crc32

# A fixture's numbers start somewhere above this, far from a test's own and from another fixture's.
FIXTURE_NUMBERS = 1_000_000


class Numbering:
    """Gives each value one placeholder, numbered by first appearance. Those already in use are skipped."""

    def __init__(self, taken: Iterable[bytes] = (), namespace: str = "") -> None:
        self.placeholders: dict[bytes, bytes] = {}
        self._taken = set(taken)
        self._start = FIXTURE_NUMBERS + crc32(namespace.encode()) % 9_000_000 if namespace else 0
        self._last: dict[str, int] = {}

    def inherit(self, other: "Numbering") -> None:
        self.placeholders |= other.placeholders
        self._taken |= other._taken

    def placeholder(self, value: bytes, make: Callable[[int], str], series: str = "") -> bytes:
        while value not in self.placeholders:
            number = self._last[series] = self._last.get(series, self._start) + 1
            if (new := make(number).encode()) not in self._taken:
                self._taken.add(new)
                self.placeholders[value] = new
        return self.placeholders[value]
