"""Which clock a time was read from, judged by how it moved between the recording and this run."""

import time
from collections.abc import Iterator
from typing import NamedTuple

from replayer.placeholders import Time
from replayer.placeholders.rule import Machine
from replayer.placeholders.time_forms import DAY, HOUR, MINUTE, Reading, is_a_number
from replayer.placeholders.times import TOLERANCE, Zone
from replayer.portable.clock import real_time, shift_in_force
from replayer.trials import Period

# In seconds: how much sooner or later than the recording a run may come to read the clock.
_DRIFT = 45
_ZONES: tuple[Zone, ...] = ("local", "utc")


class Source(NamedTuple):
    # The placeholder's spelling, less its mark and number.
    kind: str
    is_known: bool
    # Whether the recording's clock might give the value back.
    may_be_settable: bool


class Moments:
    def __init__(self, machine: Machine, recording: Period, skew: float | None) -> None:
        """`skew` is how far the set clock is ahead of the recording's. It is None if no clock is set."""
        self._machine = machine
        self._recording = recording
        self._skew = skew

    def source_of(self, form: str, old: str, new: str) -> Source | None:
        """None for a mere number."""
        then, now = Reading(form, old), Reading(form, new)
        started, present, shift, offset = self._machine.present
        machine = Period(started + shift, present + shift, offset)
        # In a draft's try the clock has moved only by the draft's age.
        has_moved = shift or started > self._recording.end + DAY / 4
        if has_moved and (ahead := next(self._distances(then, now, machine), None)):
            return Source(Time.kind(form, ahead=ahead), is_known=True, may_be_settable=True)
        if (near := self._near(then, now)) is not None:
            return Source(Time.kind(form, near=near), is_known=True, may_be_settable=False)
        # Files, databases and other programs keep the real clock. It did not move, so nothing shows a distance.
        real = Period(started, present, offset)
        if any(then.fits(*self._recording.shown(zone)) and now.fits(*real.shown(zone)) for zone in _ZONES):
            return Source(Time.kind(form), is_known=True, may_be_settable=False)
        return None if is_a_number(form) else Source(Time.kind(form), is_known=False, may_be_settable=True)

    def _distances(self, then: Reading, now: Reading, machine: Period) -> Iterator[tuple[Zone, int]]:
        """Those from the machine's clock that both runs show, the roundest first."""
        for unit in (0, DAY, HOUR, 15 * MINUTE, MINUTE):
            for zone in _ZONES if not unit or unit >= now.resolution else ():
                present = machine.shown(zone)[1]
                steps = int(((now.near(present) or present) - present) // unit) if unit else 0
                for ahead in (steps * unit, (steps + 1) * unit):
                    if now.fits(*machine.shown(zone, ahead)) and then.fits(*self._recording.shown(zone, ahead)):
                        yield zone, ahead

    def _near(self, then: Reading, now: Reading) -> float | None:
        """The recorded time, if it was read from a clock that starts at the same moment in every run."""
        recorded = then.near(0)
        if recorded is None or now.resolution > MINUTE:
            return None
        if abs(time.time() - real_time() - shift_in_force()) > TOLERANCE:
            # The test's own, which does not move on with the replies.
            return recorded if now.fits(recorded - TOLERANCE, recorded + _DRIFT) else None
        if self._skew is None:
            return None
        expected = recorded + self._skew
        return recorded if now.fits(expected - _DRIFT, expected + then.resolution + _DRIFT) else None
