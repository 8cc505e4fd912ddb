"""How far from the present a learned time lies. Any time has the shape of "a week ago", so that is checked too."""

import time
from typing import NamedTuple

from replayer.runs import STARTED
from replayer.scrub import shapes

# In seconds. A distance is rounded to this, so that recording again gives the same placeholder.
_STEP = 300
_SLACK = 2 * _STEP
# Code may write the time in a zone of its own, which has summer time.
_SUMMER_TIME = 3600
# "A month ago" is 28 to 31 days.
_SHARE = 1 / 8


class Distance(NamedTuple):
    """In minutes. A time that is written as text is read as UTC."""

    ahead: int
    # The recorder's offset from UTC. A time of day may be local, and then it moves with the machine's zone.
    zone: int = 0

    @property
    def likeliest(self) -> int:
        """Whether the time was in UTC or local is not known. The nearer reading is taken."""
        return min(self.ahead, self.ahead - self.zone, key=abs)

    def allows(self, shape: str, value: str) -> bool:
        seconds, now = shapes.seconds_in(shape, value), time.time()
        if seconds is None:
            return False
        slack = _SLACK + 60 * abs(self.likeliest) * _SHARE + _SUMMER_TIME * shapes.is_text(shape)
        shifts = (0, own_zone(shape) - self.zone)
        readings = (seconds - 60 * (self.ahead + shift) for shift in shifts)
        # The code may have read the clock as it was imported.
        return any(min(STARTED, now) - slack <= reading <= now + slack for reading in readings)


def distance_of(shape: str, value: str) -> Distance | None:
    """For a value that was just sent. None if it is no date, or if it may have been read long before it was sent."""
    is_dated = shape in shapes.TIMES and not shape.startswith("clock")
    seconds, now = shapes.seconds_in(shape, value) if is_dated else None, time.time()
    if seconds is None:
        return None
    found = Distance(round((seconds - now) / _STEP) * _STEP // 60, own_zone(shape))
    away = 60 * abs(found.likeliest)
    return None if away and now - STARTED > _STEP + away * _SHARE else found


def is_present(shape: str, value: str) -> bool:
    return Distance(0).allows(shape, value)


def own_zone(shape: str) -> int:
    # Under freezegun, `localtime` has no offset unless it is given the time.
    return time.localtime(time.time()).tm_gmtoff // 60 if shapes.is_text(shape) else 0
