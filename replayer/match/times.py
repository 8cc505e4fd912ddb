"""What the placeholders of times match."""

import re
import time
from collections.abc import Iterator
from datetime import datetime, timedelta

from replayer.match import now, zones
from replayer.match.distance import distance_in, process_age
from replayer.match.links import gap_between
from replayer.match.zones import local_offset, offset_at
from replayer.placeholders import clock_times, drawn, shapes, time_notes
from replayer.placeholders.rule import Machine, Place, PlaceholderRule

_DAY = 24 * 3600
# Any two zones are a multiple of this apart.
_ZONE_STEP = 15 * 60


class Varied(drawn.Varied):
    def __init__(self, found: re.Match[str], machine: Machine) -> None:
        super().__init__(found, machine)
        self._first_met = time.monotonic()
        if self._shape in shapes.TIMES:
            # A replay is so quick that two readings of the clock may be one.
            self.group = self.placeholder
        self._distance = distance_in(found)
        self._offset: int | None = None
        if self._distance:
            ahead = self._distance.likeliest
            self.meaning += (
                f", about {timedelta(minutes=abs(ahead))} {'ago' if ahead < 0 else 'from now'}"
                if ahead
                else ", about now"
            )

    def ends(self, sent: str, start: int) -> Iterator[int]:
        for end in super().ends(sent, start):
            # Only here is the text after the value in sight.
            self._offset = offset_at(sent, end) if self._distance else None
            yield end

    def allows(self, place: Place) -> bool:
        value = place.value
        if value == self.placeholder:
            return True
        # All zeros is what code sends when it has no id.
        if not (value.strip("0-") and super().allows(place)):
            return False
        return self._distance is None or self._distance.allows(self._shape, value, self._offset)

    def agrees(self, bound: str, value: str) -> bool:
        """A clock that counts seconds may have ticked between two readings that were equal when recording."""
        if value == bound or self._shape not in shapes.COARSE_TIMES:
            return value == bound
        return abs(gap_between(self._shape, bound, self._shape, value) or _DAY) <= self._seconds_passed + 1

    def may_have_tied(self, first: str, second: str) -> bool:
        if self._shape not in shapes.COARSE_TIMES and self._shape not in shapes.COMMA_TIMES:
            return False
        apart = abs(gap_between(self._shape, first, self._shape, second) or _DAY)
        return apart <= process_age() + 1 and self._was_read(first) and self._was_read(second)

    def _was_read(self, value: str) -> bool:
        """Whether the clock gave it since the process began, with none of the usual slack."""
        if self._distance:
            return self._distance.allows(self._shape, value, self._offset, slack=1)
        seconds = shapes.seconds_in(self._shape, value)
        return seconds is not None and (time.time() - seconds) % _ZONE_STEP <= process_age() + 1

    @property
    def _seconds_passed(self) -> float:
        return time.monotonic() - self._first_met


class Now(clock_times.Now):
    def __init__(self, found: re.Match[str], machine: Machine) -> None:
        super().__init__(found, machine)
        self._recorded = now.moment_of(found["stamp"])
        self._days = time_notes.days_in(found)
        self._anchors = time_notes.anchors_in(found)
        own = [] if self._days is None else ["date or time" + f" {self._days:+} days" * bool(self._days)]
        self.meaning = f"{self.usual}, or this run's own {' or '.join([*own, *self._anchors])}"

    @property
    def usual(self) -> str | None:
        return now.spelled(self.found["now"], self._recorded) if self._recorded else None

    def _values(self) -> set[str]:
        own = now.own_values(self.found["now"], self._recorded, self._days, self._anchors) if self._recorded else ()
        return set(filter(None, [self.usual, *own]))

    def ends(self, sent: str, start: int) -> Iterator[int]:
        return (start + len(value) for value in self._values() if sent.startswith(value, start))

    def allows(self, place: Place) -> bool:
        value = place.value
        return value in (self.placeholder, self.usual) or value in self._values()

    def replaces_echo(self, earlier: str | None, value: str) -> bool:
        """The minute may have changed since an earlier request."""
        return earlier is None or value != self.usual

    def echo_of(self, value: str) -> str | None:
        return value


class Offset(clock_times.Offset):
    def __init__(self, found: re.Match[str], machine: Machine) -> None:
        super().__init__(found, machine)
        self._offsets = time_notes.offsets_in(found)
        self.meaning = "the offset " + " or ".join(dict.fromkeys(self._values()))

    def _values(self) -> list[str]:
        # The time before it may lie in any season.
        year = (time.time() + days * _DAY for days in (0, 122, 244))
        local = map(local_offset, year) if self.found["offset_is_local"] else ()
        return [*self._offsets, *map(time_notes.written_offset, local)]

    def ends(self, sent: str, start: int) -> Iterator[int]:
        yield start + len("+00:00")

    def allows(self, place: Place) -> bool:
        value = place.value
        return value == self.placeholder or value in self._values()

    def echo_of(self, value: str) -> str | None:
        return value


# Less than any two zones are apart, and more than a distance is rounded by.
_SLACK = 300
_REACH = 40
_CLOCK_BEFORE = re.compile(r"(?P<hour>\d\d?):(?P<minute>\d\d)(?::\d\d(?:[.,]\d+)?)?(?: ?(?P<half>[AP]M))? ?\Z")
_DATE_BEFORE = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d(?=[:.\d]* ?\Z)")


class ZoneLabel(clock_times.ZoneLabel):
    """Another label than the recorded one passes only if it is the true one for the time before it."""

    def __init__(self, found: re.Match[str], machine: Machine) -> None:
        super().__init__(found, machine)
        self._label = time_notes.zone_label_in(found)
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

    def allows(self, place: Place) -> bool:
        value = place.value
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


MATCHING: dict[type, type[PlaceholderRule]] = {kind.__bases__[0]: kind for kind in (Varied, Now, Offset, ZoneLabel)}
