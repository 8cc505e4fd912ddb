"""What every kind of placeholder can do, and the kind that takes any value of a shape."""

import re
import time
from collections.abc import Iterator, Mapping, Sequence
from typing import ClassVar, NamedTuple

from replayer.placeholders import shapes

# Every placeholder starts so.
MARK = "replayer-"
# Stands before a placeholder that fills a JSON string, where the traffic had a number.
NUMBER = "#"
COUNT = r"-(?P<number>\d+)x"

_ONE_WORD = re.compile(r"\S+|[\w+/=\r\n-]+|-----BEGIN .+", re.DOTALL)


class Present(NamedTuple):
    """The machine's own clock, beneath any that is set for a test."""

    # The real time at which the run began, and the real time now.
    started: float
    now: float
    # In seconds: how far a proof has moved the clock, and how far its zone is east of UTC.
    shift: float
    offset: float


class Machine:
    """What a rule may ask of the machine that replays. This one knows nothing, which does for reading a placeholder."""

    @property
    def variables(self) -> Mapping[str, str | re.Pattern[str]]:
        """The setting of that name."""
        return {}

    @property
    def folders(self) -> Mapping[str, str]:
        """This run's own, by name."""
        return {}

    @property
    def facts(self) -> Mapping[str, str]:
        """The names of its user, its host and its kernel."""
        return {}

    def secrets_in(self, variables: Sequence[str]) -> list[str]:
        """Each spelling of what these variables hold, the longest first."""
        return []

    def holds_a_key(self, text: str) -> bool:
        return False

    @property
    def seconds_replayed(self) -> float:
        return 0

    @property
    def present(self) -> Present:
        return Present(time.time(), time.time(), 0, 0)


class Place(NamedTuple):
    """Where a value stands in a string that was sent."""

    text: str
    start: int
    end: int
    # The placeholder is all of the recorded string, so no text beside it could be swallowed.
    is_whole: bool

    @property
    def value(self) -> str:
        # A slice of binary data's digest would lose the data.
        return self.text if self.end - self.start == len(self.text) else self.text[self.start : self.end]


class PlaceholderRule:
    # A regular expression for what follows the mark.
    SPELLING: ClassVar[str]

    # The placeholders of one group are bound one to one with their values. None if this one is not bound.
    group: str | None = None
    # False where two of the group may have one value.
    is_one_to_one = True
    # Whether a path goes on after it, in which "/" and "\" are the same.
    is_folder = False
    is_secret = False
    # For a secret: the variables that held it.
    holders: Sequence[str] = ()
    # For an account: a word such as "project".
    account: str | None = None
    # The shape of the values that a client draws in its place, if it does.
    shape: str | None = None
    # What a value must look like, where a run draws it or reads it from a clock.
    pattern: re.Pattern[str] | None = None
    # What it stands for, for a failure's message.
    meaning = ""

    def __init__(self, found: re.Match[str], machine: Machine) -> None:
        self.placeholder = found[0]
        self.found = found
        self._machine = machine

    @property
    def usual(self) -> str | None:
        """What a reply gets in its place while no request has given it a value."""
        return None

    @property
    def plain(self) -> str:
        """Its spelling without what depends on who recorded it, or with which version."""
        return self.placeholder

    @property
    def details(self) -> set[str]:
        """Two placeholders in one place that have details, and share none, don't stand for the same."""
        return set(self.holders)

    def ends(self, sent: str, start: int) -> Iterator[int]:
        """Where a value that begins at `start` may end, as far as that is known without the text after it."""
        return iter(())

    def allows(self, place: Place) -> bool:
        return place.is_whole or is_one_word(place.value)

    def other_origin(self, value: str) -> str | None:
        """For a secret: where the value is from, if that is known and is not where the recorded one was from."""
        return None

    def binds(self, value: str) -> bool:
        return self.group is not None

    def agrees(self, bound: str, value: str) -> bool:
        return value == bound

    def replaces_echo(self, earlier: str | None, value: str) -> bool:
        return earlier in (None, self.usual)

    def echo_of(self, value: str) -> str | None:
        """What replies are to say, once a request has sent a value that is not bound."""
        return None


class Shaped(PlaceholderRule):
    """Its spelling has a group named `shape`."""

    group: str | None = "client"

    def __init__(self, found: re.Match[str], machine: Machine) -> None:
        super().__init__(found, machine)
        self.shape = self._shape = found["shape"]
        self.pattern = shapes.pattern_of(self._shape)
        self.meaning = f"one value of the shape {self._shape}"

    def ends(self, sent: str, start: int) -> Iterator[int]:
        if found := shapes.pattern_of(self._shape).match(sent, start):
            yield found.end()

    def allows(self, place: Place) -> bool:
        return place.value == self.placeholder or shapes.fits(self._shape, place.value)


def is_one_word(value: str) -> bool:
    return _ONE_WORD.fullmatch(value) is not None


def signed(number: int) -> str:
    return f"{'m' if number < 0 else 'p'}{abs(number)}"


def unsigned(text: str) -> int:
    return int(text.replace("p", "").replace("m", "-"))
