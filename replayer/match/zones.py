"""What summer time may do to a time that code writes in a zone of its own."""

import re
import sys
import time
from contextlib import suppress
from datetime import UTC, datetime, timedelta, tzinfo
from functools import cache
from typing import Any, NamedTuple

from replayer.placeholders.time_notes import written_offset

# In minutes.
EITHER_WAY = frozenset({-60, 60})
_ZONE_FILE = re.compile(r"zoneinfo[/\\]([A-Z][\w+/\\-]*)\Z")
_OFFSET = re.compile(r"Z(?![A-Za-z0-9])|(?: (?=.\d{4}))?(?P<hours>[+-](?:0\d|1[0-4])):?(?P<minutes>00|30|45)(?!\d)")

# The zones whose files this process has opened.
_loaded: set[str] = set()


class State(NamedTuple):
    """What a zone is called at some moment, and its offset in minutes."""

    name: str
    offset: int

    def label_like(self, other: str) -> str:
        if other.isalpha():
            return self.name
        written = written_offset(self.offset)
        return written if ":" in other else written.replace(":", "")


@cache
def watch_zones() -> None:
    """zoneinfo, pytz and dateutil all open a zone's file. An audit hook can't be removed, so there is only one."""

    def note(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and (found := _ZONE_FILE.search(str(arguments[0]))):
            _loaded.add(found[1].replace("\\", "/"))

    sys.addaudithook(note)


def local_offset(moment: float) -> int:
    # Under freezegun, `localtime` has no offset unless it is given the time. Windows knows none before 1970.
    return time.localtime(max(0, moment)).tm_gmtoff // 60


def offset_at(text: str, position: int) -> int | None:
    """The offset from UTC, in minutes, that a time which ends there goes on to state."""
    if not (found := _OFFSET.match(text, position)):
        return None
    hours = found["hours"] or "+0"
    return 60 * int(hours) + int(hours[0] + (found["minutes"] or "0"))


def state_at(name: str, moment: float) -> State | None:
    """With no name, it is this machine's zone."""
    if not name:
        return State(time.localtime(max(0, moment)).tm_zone, local_offset(moment))
    return _state(_moment(moment).astimezone(zone)) if (zone := _zone(name)) else None


def state_at_wall_time(name: str, wall: datetime) -> State | None:
    return _state(wall.replace(tzinfo=zone)) if (zone := _zone(name)) else None


def _state(moment: datetime) -> State:
    return State(moment.tzname() or "", (moment.utcoffset() or timedelta()) // timedelta(minutes=1))


def loaded_with_summer_time() -> list[str]:
    """Only those whose names a placeholder can hold."""
    names = (name for name in sorted(_loaded) if re.fullmatch(r"\w+(?:/\w+){0,2}", name, re.ASCII))
    return [name for name in names if (zone := _zone(name)) and _shifts(zone, time.time())]


def shifts_of_loaded_zones(now: float) -> frozenset[int]:
    """By how many minutes their clocks will differ from today's in another season."""
    zones = map(_zone, tuple(_loaded))
    return frozenset(shift for zone in zones if zone for shift in _shifts(zone, now))


def shifts_of_zones_at(offset: int, now: float) -> frozenset[int]:
    """The same for the zones that have this offset now. A child process may have loaded any."""
    zones = [zone for zone in _all_zones() if _offset(zone, _moment(now)) == offset]
    return frozenset(shift for zone in zones for shift in _shifts(zone, now)) if _all_zones() else EITHER_WAY


def _moment(seconds: float) -> datetime:
    return datetime.fromtimestamp(max(0, seconds), UTC)


def _shifts(zone: tzinfo, now: float) -> set[int]:
    moment = _moment(now)
    seasons = (datetime(moment.year, month, 15, tzinfo=UTC) for month in (1, 7))
    shifts = {_offset(zone, season) - _offset(zone, moment) for season in seasons}
    return {shift for shift in shifts if 0 < abs(shift) <= 60}


def _offset(zone: tzinfo, moment: datetime) -> int:
    return (moment.astimezone(zone).utcoffset() or timedelta()) // timedelta(minutes=1)


@cache
def _all_zones() -> list[tzinfo]:
    """Empty on a machine with no database of them."""
    from zoneinfo import available_timezones

    by_the_code = _loaded.copy()
    zones = [zone for zone in map(_zone, available_timezones()) if zone]
    _loaded.intersection_update(by_the_code)
    return zones


def _zone(name: str) -> tzinfo | None:
    from zoneinfo import ZoneInfo

    with suppress(KeyError, ValueError, OSError):
        # A cached one would hide that the code loads it later.
        return ZoneInfo.no_cache(name)
    return None
