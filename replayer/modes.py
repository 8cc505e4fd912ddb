"""The table of modes. Every pytest run loads this file."""

from enum import StrEnum
from typing import Literal, Self

from replayer.errors import UsageError

# Whose traffic is kept from the network.
Guarded = Literal["everyone", "marked tests", "nobody"]


class Mode(StrEnum):
    # name, replays, goes live, writes, guards
    REPLAY = "replay", True, False, False, "marked tests"
    OFFLINE = "offline", True, False, False, "everyone"
    RECORD = "record", True, True, True, "marked tests"
    RERECORD = "rerecord", False, True, True, "marked tests"
    ACCEPT = "accept", True, False, True, "marked tests"
    DRIFT = "drift", False, True, False, "marked tests"
    OFF = "off", False, True, False, "nobody"

    # The cassette answers requests.
    replays: bool
    # A provider may answer them.
    goes_live: bool
    # The cassette may be replaced.
    writes: bool
    guards: Guarded

    def __new__(cls, name: str, *row: object) -> Self:
        mode = str.__new__(cls, name)
        mode._value_ = name
        vars(mode).update(zip(("replays", "goes_live", "writes", "guards"), row, strict=True))
        return mode

    @property
    def mends(self) -> bool:
        """It starts from what is on disk, which may take several attempts."""
        return self.replays and self.writes

    @property
    def reuses(self) -> bool:
        """It goes live only for what has changed."""
        return self.replays and self.goes_live

    @property
    def accepts(self) -> bool:
        """It takes a changed request with the recorded reply."""
        return self.writes and not self.goes_live

    @property
    def compares(self) -> bool:
        """It judges live replies by the cassette's."""
        return self.goes_live and not self.writes and self.guards != "nobody"


MODE_NAMES = [mode.value for mode in Mode]


def mode_named(name: str, source: str = "") -> Mode:
    if name not in MODE_NAMES:
        raise UsageError(f"{source}the mode {name!r} is not one of {', '.join(MODE_NAMES)}")
    return Mode(name)


def days(text: str) -> float:
    """Reads `--max-age`."""
    if not 0 <= (number := float(text)) < 1e6:
        raise ValueError(text)
    return number
