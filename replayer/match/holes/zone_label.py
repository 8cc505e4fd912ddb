"""The place of a zone's name or offset after a time, as in "09:30:15 EST". It changes with the season and machine."""

import re
import time
from collections.abc import Iterator
from datetime import datetime

from replayer.match import zones
from replayer.match.distance import process_age
from replayer.match.holes.base import Hole
from replayer.scrub import placeholders
from replayer.settings import Settings

_DAY = 24 * 3600
# Less than any two zones are apart, and more than a distance is rounded by.
_SLACK = 300
_REACH = 40
_CLOCK_BEFORE = re.compile(r"(?P<hour>\d\d?):(?P<minute>\d\d)(?::\d\d(?:[.,]\d+)?)?(?: ?(?P<half>[AP]M))? ?\Z")
_DATE_BEFORE = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d(?=[:.\d]* ?\Z)")


class ZoneLabel(Hole):
    """Another label than the recorded one passes only if it is the true one for the time before it."""

    def __init__(self, found: re.Match[str], settings: Settings) -> None:
        super().__init__(found, settings)
        self._label = placeholders.zone_label_in(found)
        self.usual = self._label.text
        own = [name or "this machine's zone" for name in self._label.zones]
        self.meaning = f"{self.usual}, or what that time has in {' or '.join(own)}"
        self._true: list[str] = []

    def ends(self, sent: str, start: int) -> Iterator[int]:
        # Only here is the time before the value in sight.
        self._true = list(self._true_after(sent[max(0, start - _REACH) : start]))
        return (start + len(label) for label in self._true if sent.startswith(label, start))

    def _true_after(self, before: str) -> Iterator[str]:
        recorded, names, ahead = self._label
        for name in names:
            if ahead is None:
                wall = _wall_time_in(before)
                state = zones.state_at_wall_time(name, wall) if wall and name else None
            else:
                moment = time.time() + 60 * ahead
                state = zones.state_at(name, moment)
                state = state if state and _shows(before, moment + 60 * state.offset) else None
            if state:
                yield state.label_like(recorded)

    def allows(self, value: str, *, is_whole: bool) -> bool:
        return value in (self.placeholder, self.usual, *self._true)

    def echo_of(self, value: str) -> str | None:
        return value


def _wall_time_in(before: str) -> datetime | None:
    try:
        return datetime.fromisoformat(found[0]) if (found := _DATE_BEFORE.search(before)) else None
    except ValueError:
        return None


def _shows(before: str, seconds: float) -> bool:
    """Whether the text ends in that time of day, or in one as much earlier as the process is old."""
    if not (clock := _CLOCK_BEFORE.search(before)):
        return False
    hour = int(clock["hour"]) % 12 + 12 * (clock["half"] == "PM") if clock["half"] else int(clock["hour"])
    return (seconds + _SLACK - 3600 * hour - 60 * int(clock["minute"])) % _DAY <= process_age() + 2 * _SLACK
