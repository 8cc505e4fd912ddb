"""The placeholders of what a request says of its machine, other than its folders."""

import re
from collections.abc import Iterator
from zlib import crc32

from replayer.cassette.spelling import to_bytes
from replayer.placeholders.rule import MARK, Machine, Place, PlaceholderRule

_WORD_ENDS = re.compile(r"(?<=\S)(?!\w)")
_LONGEST_FACT = 200


def _checksum(value: str) -> str:
    return f"{crc32(to_bytes(value)) & 0xFFFF:04x}"


class Fact(PlaceholderRule):
    """The name of this machine's user, host or kernel. The recorded one passes too: the code may spell it out."""

    SPELLING = r"machine-(?P<name>[a-z]+)-(?P<checksum>[0-9a-f]{4})x"

    @staticmethod
    def write(name: str, value: str) -> str:
        return f"{MARK}machine-{name}-{_checksum(value)}x"

    def __init__(self, found: re.Match[str], machine: Machine) -> None:
        super().__init__(found, machine)
        self.meaning = f"the name of this machine's {found['name']}"

    @property
    def usual(self) -> str | None:
        return self._machine.facts.get(self.found["name"])

    @property
    def plain(self) -> str:
        return self.write(self.found["name"], "")

    def ends(self, sent: str, start: int) -> Iterator[int]:
        return (found.end() for found in _WORD_ENDS.finditer(sent, start, start + _LONGEST_FACT))

    def allows(self, place: Place) -> bool:
        return place.value in (self.placeholder, self.usual) or _checksum(place.value) == self.found["checksum"]

    def echo_of(self, value: str) -> str | None:
        return value


class ProgramsWords(PlaceholderRule):
    """What a known program says of its machine, in its own words. Anything passes."""

    SPELLING = r"program-(?P<name>[a-z]+)-x"

    @staticmethod
    def write(name: str) -> str:
        return f"{MARK}program-{name}-x"

    def allows(self, place: Place) -> bool:
        return True
