"""How far from the present a learned time lies. Any time has the shape of "a week ago", so that is checked too."""

import re
import time
from datetime import UTC, date, datetime
from math import ceil
from typing import NamedTuple

from replayer.match import zones
from replayer.match.anchors import days_until
from replayer.placeholders import shapes, time_notes
from replayer.placeholders.time_notes import Precision
from replayer.runs import STARTED, STARTED_MONOTONIC

# In seconds. A distance is rounded to this, so that recording again gives the same placeholder.
_STEP = 300
_SLACK = 2 * _STEP
# For a distance that is known to the minute.
_EXACT_SLACK = 90
# A time that was read for a request is sent within this.
_JUST_READ = 5
_SUMMER_TIME = 3600
# "A month ago" is 28 to 31 days.
_SHARE = 1 / 8
_SHORTEST_MONTH = 27 * 24 * 3600
# Across the night in which clocks change, "this time tomorrow" is 23 or 25 hours away.
OVERNIGHT = 6 * 3600
_DAY_MINUTES = 24 * 60


class Distance(NamedTuple):
    """In minutes. A time that is written as text is read as UTC."""

    ahead: int
    # The offset from UTC that the time stated, or else the recorder's. A local time moves with the machine's zone.
    zone: int = 0
    precision: Precision = "at"
    is_zone_stated: bool = False
    # What summer time may add to it.
    shifts: frozenset[int] = frozenset()
    # Its day may have been counted by the calendar instead. See anchors.py.
    anchors: tuple[str, ...] = ()

    @property
    def likeliest(self) -> int:
        """Where it is not known whether the time was in UTC or local, the nearer reading is taken."""
        return self.ahead - self.zone if self.is_zone_stated else min(self.ahead, self.ahead - self.zone, key=abs)

    def allows(self, shape: str, value: str, offset: int | None = None, slack: float | None = None) -> bool:
        """`offset` is the one that the value states."""
        seconds, now = shapes.seconds_in(shape, value), time.time()
        if seconds is None:
            return False
        offsets = {offset} if self.is_zone_stated and offset is not None else {self.zone, own_zone(shape)}
        shifts = {0, *self.shifts, *_clock_change_within(self.likeliest)}
        moves = {zone - self.zone + shift for zone in offsets for shift in shifts}
        if not self.is_zone_stated and 60 * abs(self.likeliest) < OVERNIGHT:
            # It is either local or in a zone of the code's own, and the shifts are that zone's.
            moves = shifts | {zone - self.zone + shift for zone in offsets for shift in shifts - self.shifts}
        if self.anchors:
            days = {days for today in _todays(now) for days in days_until(self.anchors, today)}
            anchored = {
                _DAY_MINUTES * away - self.likeliest + shift for away in days for shift in (0, *zones.EITHER_WAY)
            }
            moves |= {zone - self.zone + move for zone in offsets for move in anchored}
        readings = (seconds - 60 * (self.ahead + move) for move in moves)
        slack = self._slack(shape) if slack is None else slack
        # The code may have read the clock as it was imported.
        return any(min(STARTED, now) - slack <= reading <= now + slack for reading in readings)

    def _slack(self, shape: str) -> float:
        away = 60 * abs(self.likeliest)
        if self.precision == "just":
            return _EXACT_SLACK + calendar_slack(away)
        return _SLACK + away * _SHARE + _SUMMER_TIME * (self.precision == "at" and shapes.is_text(shape))


def distance_in(found: re.Match[str]) -> Distance | None:
    """For a match of PLACEHOLDER."""
    fields = time_notes.distance_in(found)
    return Distance(*fields) if fields else None


def calendar_slack(seconds: float) -> float:
    return seconds * _SHARE if seconds >= _SHORTEST_MONTH else 0


def distance_of(shape: str, old: str, new: str, offset: int | None, recorded_at: float) -> Distance | None:
    """For a value that was just sent. None if it is no date, or if it may have been read long before it was sent."""
    is_dated = shape in shapes.TIMES and not shape.startswith("clock")
    then, seconds = (shapes.seconds_in(shape, value) if is_dated else None for value in (old, new))
    if then is None or seconds is None:
        return None
    now = time.time()
    found = Distance(round((seconds - now) / _STEP) * _STEP // 60, own_zone(shape))
    # A time that was cut to the minute or the hour does not keep pace with the clock.
    if keeps_pace := (seconds - then >= 0.5 or _may_start_anew(seconds - then)) and bool(then % 60 or seconds % 60):
        found = _with_zone(found._replace(precision="about"), shape, offset)
    exact = _whole_minutes(seconds - now, now - STARTED, then - recorded_at) if keeps_pace else None
    if exact is not None:
        return _with_anchors(_with_shifts(found._replace(ahead=exact, precision="just"), shape))
    away = 60 * abs(found.likeliest)
    if away and now - STARTED > _STEP + away * _SHARE:
        return None
    return _with_anchors(_with_shifts(found, shape)) if keeps_pace else found


def _may_start_anew(moved: float) -> bool:
    return 0 < abs(moved) < _SLACK and is_clock_set()


def _whole_minutes(ahead: float, process_age: float, ahead_when_recording: float) -> int | None:
    """What the code added to the clock, if only one whole number of minutes fits."""
    if 0 <= process_age <= 60:
        minutes = ceil((ahead - 1) / 60)
        return minutes if 60 * minutes <= ahead + process_age + 1 else None
    # It counts only if both runs read it in the test itself.
    seconds = ceil((ahead - 1) / _STEP) * _STEP
    return seconds // 60 if seconds <= min(ahead + _JUST_READ, ahead_when_recording + 1) else None


def _with_zone(found: Distance, shape: str, offset: int | None) -> Distance:
    # Many a program puts "Z" after its local time.
    if offset is None or (offset == 0 and found.zone and not (found.ahead - found.zone) % _DAY_MINUTES):
        return found
    return found._replace(zone=offset, is_zone_stated=True)


def _with_shifts(found: Distance, shape: str) -> Distance:
    now = time.time()
    loaded, shifts = zones.shifts_of_loaded_zones(now), _clock_change_within(found.likeliest)
    if shapes.is_text(shape) and not found.is_zone_stated:
        shifts |= loaded
        # It may be the present in a zone of the code's own, or whole days from that.
        for offset in {found.ahead % _DAY_MINUTES, found.ahead % -_DAY_MINUTES} - {0}:
            shifts |= set() if loaded or abs(offset) > 14 * 60 else zones.shifts_of_zones_at(offset, now)
    is_in_another_zone = found.is_zone_stated and found.zone != 0
    if 60 * abs(found.likeliest) >= OVERNIGHT and (loaded or is_in_another_zone):
        shifts |= zones.EITHER_WAY
    return found._replace(shifts=frozenset(shifts))


def _with_anchors(found: Distance) -> Distance:
    days, rest = divmod(found.likeliest, _DAY_MINUTES)
    # The present itself is held strictly, even on the first of a month.
    if rest or not days:
        return found
    # Only a proof needs it.
    from replayer.match.date_arithmetic import projects_arithmetic

    arithmetic = projects_arithmetic()
    anchors = {name for today in _todays(time.time()) for name in arithmetic.anchors_at(days, today)}
    return found._replace(anchors=tuple(sorted(anchors))[:3])


def _todays(now: float) -> set[date]:
    return {datetime.fromtimestamp(now + 60 * zone, UTC).date() for zone in (0, zones.local_offset(now))}


def _clock_change_within(minutes: int) -> set[int]:
    """By how much this machine's own zone changes in that time. Code may count by either clock."""
    if not 0 < 60 * abs(minutes) < _SHORTEST_MONTH:
        return set()
    now = time.time()
    before, after = map(zones.local_offset, (now, now + 60 * minutes))
    return {after - before, before - after} - {0}


def is_clock_set() -> bool:
    """Whether a test has moved the clock, as time-machine and freezegun do. It may then start anew in each run."""
    return abs(time.time() - STARTED - (time.monotonic() - STARTED_MONOTONIC)) > _EXACT_SLACK


def process_age() -> float:
    return max(0, time.time() - STARTED)


def is_present(shape: str, value: str) -> bool:
    return Distance(0).allows(shape, value)


def own_zone(shape: str) -> int:
    return zones.local_offset(time.time()) if shapes.is_text(shape) else 0
