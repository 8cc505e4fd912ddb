"""The places of what differs from run to run: drawn ids, times and the user's variables."""

import re
import time
from collections.abc import Iterator
from datetime import timedelta

from replayer.match import now
from replayer.match.distance import distance_in, process_age
from replayer.match.holes.base import Hole, Shaped
from replayer.match.links import gap_between
from replayer.match.zones import local_offset, offset_at
from replayer.scrub import placeholders, shapes
from replayer.scrub.folders import folders_of
from replayer.settings import Settings

_DAY = 24 * 3600
# Any two zones are a multiple of this apart.
_ZONE_STEP = 15 * 60


class Varied(Shaped):
    def __init__(self, found: re.Match[str], settings: Settings) -> None:
        super().__init__(found, settings)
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

    def allows(self, value: str, *, is_whole: bool) -> bool:
        if value == self.placeholder:
            return True
        # All zeros is what code sends when it has no id.
        if not (value.strip("0-") and super().allows(value, is_whole=is_whole)):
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


class Now(Hole):
    def __init__(self, found: re.Match[str], settings: Settings) -> None:
        super().__init__(found, settings)
        self._recorded = now.moment_of(found["stamp"])
        self.usual = now.spelled(found["now"], self._recorded) if self._recorded else None
        self._days = placeholders.days_in(found)
        self._anchors = placeholders.anchors_in(found)
        own = [] if self._days is None else ["date or time" + f" {self._days:+} days" * bool(self._days)]
        self.meaning = f"{self.usual}, or this run's own {' or '.join([*own, *self._anchors])}"

    def _values(self) -> set[str]:
        own = now.own_values(self._found["now"], self._recorded, self._days, self._anchors) if self._recorded else ()
        return set(filter(None, [self.usual, *own]))

    def ends(self, sent: str, start: int) -> Iterator[int]:
        return (start + len(value) for value in self._values() if sent.startswith(value, start))

    def allows(self, value: str, *, is_whole: bool) -> bool:
        return value in (self.placeholder, self.usual) or value in self._values()

    def replaces_echo(self, earlier: str | None, value: str) -> bool:
        """The minute may have changed since an earlier request."""
        return earlier is None or value != self.usual

    def echo_of(self, value: str) -> str | None:
        return value


class Offset(Hole):
    def __init__(self, found: re.Match[str], settings: Settings) -> None:
        super().__init__(found, settings)
        self._offsets = placeholders.offsets_in(found)
        self.usual = self._offsets[0]
        self.meaning = "the offset " + " or ".join(dict.fromkeys(self._values()))

    def _values(self) -> list[str]:
        # The time before it may lie in any season.
        year = (time.time() + days * _DAY for days in (0, 122, 244))
        local = map(local_offset, year) if self._found["offset_is_local"] else ()
        return [*self._offsets, *map(placeholders.written_offset, local)]

    def ends(self, sent: str, start: int) -> Iterator[int]:
        yield start + len("+00:00")

    def allows(self, value: str, *, is_whole: bool) -> bool:
        return value == self.placeholder or value in self._values()

    def echo_of(self, value: str) -> str | None:
        return value


class AnyClientId(Hole):
    group = "client"


class Variable(Hole):
    def __init__(self, found: re.Match[str], settings: Settings) -> None:
        super().__init__(found, settings)
        name = found["variable"]
        self.group = f"variable {name}"
        # Format 2 wrote folders as variables, and let `root` and `home` be anyone's.
        self._rule = settings.variables.get(name) or folders_of(settings).get(name)
        self._is_anyones = name in ("root", "home") and name not in settings.variables
        self.is_folder = self._rule is not None and name not in settings.variables
        self.usual = self._rule if isinstance(self._rule, str) else None
        self._matched: str | None = None

    def ends(self, sent: str, start: int) -> Iterator[int]:
        if isinstance(self._rule, str) and sent.startswith(self._rule, start):
            yield start + len(self._rule)
        elif isinstance(self._rule, re.Pattern) and (found := self._rule.match(sent, start)):
            # The pattern may look at the text around its match, so this is the only place where it can be judged.
            self._matched = found[0]
            yield found.end()

    def allows(self, value: str, *, is_whole: bool) -> bool:
        if self._rule is None:
            return super().allows(value, is_whole=is_whole)
        return self._is_anyones or value in (self.placeholder, self._rule, self._matched)
