"""Numbers for placeholders."""

import re
from base64 import b64decode, b64encode
from collections.abc import Callable, Iterable
from itertools import count
from zlib import crc32

from replayer.scrub.looks import UUID

# A fixture's numbers start somewhere above this, far from a test's own and from another fixture's.
_FIXTURE_NUMBERS = 1_000_000
_BLOB_MARK = b"replayer-blob-:"

# A provider id's placeholder is digits, which are in every alphabet. Its number stands at the end, and its last three
# digits also stand backwards at the start, so that ids still differ when a client cuts them short at either end.
_DIGITS = rb"(?<!\d)(?P<ones>[1-9])(?P<tens>\d)(?P<hundreds>\d)00\d{0,200}(?P=hundreds)(?P=tens)(?P=ones)(?!\d)"
_DIGITS_IN_FORMAT_2 = rb"(?<!\d)1000\d{4,28}(?!\d)"
_UUID = rb"[1-9]\d\d00000-0000-4000-8000-\d{12}"
BLOB_PLACEHOLDER = b64encode(_BLOB_MARK) + rb"\w{12}"
PROVIDER_PLACEHOLDER = re.compile(b"|".join((_UUID, _DIGITS, _DIGITS_IN_FORMAT_2, BLOB_PLACEHOLDER)))
# How many numbers have three last digits of their own. None ends in 0, with which no id that is a number may start.
_ENDINGS = 900


def _first_number(namespace: str) -> int:
    return _FIXTURE_NUMBERS + crc32(namespace.encode()) % 9_000_000 if namespace else 1


class Numbering:
    """Gives each value one placeholder, numbered by first appearance. Those already in use are skipped."""

    def __init__(self, taken: Iterable[bytes] = (), namespace: str = "") -> None:
        self.placeholders: dict[bytes, bytes] = {}
        self._taken = set(taken)
        self._first = _first_number(namespace)
        self._series: dict[str, count[int]] = {}

    def inherit(self, other: "Numbering") -> None:
        """A value whose placeholder already stands for another here will get a new one."""
        own = set(self.placeholders.values())
        inherited = {value: new for value, new in other.placeholders.items() if new not in own}
        self.placeholders = inherited | self.placeholders
        self._taken |= other._taken

    def placeholder(self, value: bytes, make: Callable[[int], str], series: str = "") -> bytes:
        while value not in self.placeholders:
            number = next(self._series.setdefault(series, count(self._first)))
            if (new := make(number).encode()) not in self._taken:
                self._taken.add(new)
                self.placeholders[value] = new
        return self.placeholders[value]


class IdNumbering:
    """Gives each provider id a placeholder of its length, which no other in the cassette begins or ends like."""

    def __init__(self, taken: Iterable[bytes], namespace: str) -> None:
        self.placeholders: dict[bytes, bytes] = {}
        self._taken = set(taken)
        self._endings = set(map(_ending_of, self._taken))
        self._numbers = count(_first_number(namespace))

    def inherit(self, other: "IdNumbering") -> None:
        self.placeholders |= other.placeholders
        self._taken |= other._taken
        self._endings |= other._endings

    def placeholder(self, value: bytes, *, is_blob: bool) -> bytes:
        while value not in self.placeholders:
            number = next(self._numbers)
            has_room = len(self._endings) < _ENDINGS
            new = _spelled(number, value, is_blob=is_blob, may_cut=has_room)
            if number % 10 and new not in self._taken and not (has_room and _ending_of(new) in self._endings):
                self._taken.add(new)
                self._endings.add(_ending_of(new))
                self.placeholders[value] = new
        return self.placeholders[value]


def _ending_of(placeholder: bytes) -> bytes:
    return (placeholder if placeholder[:1].isdigit() else b64decode(placeholder))[-3:]


def _spelled(number: int, value: bytes, *, is_blob: bool, may_cut: bool) -> bytes:
    if is_blob:
        # This encodes to letters and digits with no padding, which is the same in both base64 alphabets.
        return b64encode(b"%b%09d" % (_BLOB_MARK, number))
    start = (b"%03d" % number)[:-4:-1]
    if UUID.fullmatch(value):
        return b"%b00000-0000-4000-8000-%012d" % (start, number)
    room = max(3, len(value) - 5)
    # A fixture's number is too long for a short id, which takes its last digits while those tell it apart.
    return b"%b00%0*d" % (start, room, number % 10**room if may_cut else number)
