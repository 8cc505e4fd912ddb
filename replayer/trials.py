"""One run of a proof: what it is told, and what it finds."""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from replayer.cassette.jsonpath import JsonPath

# A recording's number, the position of a frame if it is in one, the place, and the recorded value.
Spot = tuple[int, int | None, JsonPath, str]


class Period(NamedTuple):
    """When the clock was read, at the earliest and at the latest."""

    start: float
    end: float
    # Of the local zone, in seconds east of UTC.
    offset: float

    def shown(self, zone: str, ahead: float = 0) -> tuple[float, float]:
        ahead += self.offset if zone == "local" else 0
        return self.start + ahead - 1, self.end + ahead + 1


class Doubt(NamedTuple):
    """A value that varied, and that the recording's clock might give back."""

    kind: str
    sent: str

    @property
    def is_a_time(self) -> bool:
        return self.kind.startswith("time")


class Survey(NamedTuple):
    """What a run found in one cassette."""

    key: Path
    # A request differed in what can't be learned, came unasked or never came.
    is_blamed: bool
    # It shows all that the clock changes. Every recorded request came, for one thing.
    is_whole: bool
    doubts: Mapping[Spot, Doubt]
    may_set_clock: bool
    # A reply holds a short value that varies, which it may have quoted.
    may_quote_more: bool
    # What another run is to play: with only what is beyond doubt, and with all that was learned.
    copies: tuple[Path, Path]


class Brief(NamedTuple):
    """How a run is to play one cassette that waits for its proof."""

    recording: Period
    # The earlier run's, if that calls for the recording's clock. Only then is it set.
    survey: Survey | None = None
    quotes_short_values: bool = False
    # In seconds: how far that clock is put ahead, so that what shows its minutes and seconds is seen to vary.
    skew: float | None = None


class Trial(NamedTuple):
    """A runner starts a new process with `environ`, and has it run `tests` offline, in a Run whose `trial` this is."""

    # By their ids. What comes after the last of `wanted` may be left out.
    tests: list[str]
    wanted: frozenset[str]
    # If not, no test is to keep its place. See proof/order.py.
    keeps_order: bool
    # For the line that tells the user of it.
    purpose: str
    environ: Mapping[str, str]
    # How far that process's clock is ahead, and its zone's offset. None if they are this machine's.
    machine_clock: tuple[float, int] | None
    # By cassette, the copy to play in its place. One that has no brief is proved already.
    copies: Mapping[Path, Path]
    briefs: Mapping[Path, Brief]
    # The cassettes that further tests may need, each with the name of its fixture, if any. Those tests run too.
    shared: Mapping[Path, str]
    # All that the recording run played, in which a read that has moved may be.
    neighbours: tuple[Path, ...]
