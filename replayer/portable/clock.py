"""Setting this process's clock and zone, and those of its Python and JavaScript children.

A clock that a test sets for itself, with time-machine or freezegun, lies over these. Other programs keep the machine's.
"""

from __future__ import annotations

import os
import sys
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

from .native import process_environ

# For a child: how many seconds its clock is ahead, and after a space any zone to take. js/clock.cjs reads it.
VARIABLE = "REPLAYER_CLOCK"
CAN_SET_ZONE = hasattr(time, "tzset")

# In a tuple, where freezegun does not look for them.
_UNFROZEN = (time.time, time.localtime, time.monotonic)
# The last one is in force.
_clocks: list[SetClock] = []


def real_time() -> float:
    machine = sys.modules.get("time_machine")
    is_travelling = machine is not None and hasattr(machine, "escape_hatch") and machine.escape_hatch.is_travelling()
    return float(machine.escape_hatch.time.time()) if machine and is_travelling else _UNFROZEN[0]()


def steady_time() -> float:
    return _UNFROZEN[2]()


def shift_in_force() -> float:
    return _clocks[-1].shift if _clocks else 0


def local_offset(moment: float) -> int:
    """In seconds east of UTC."""
    return _UNFROZEN[1](moment).tm_gmtoff


def machine_clock() -> tuple[float, int]:
    """The shift that this process began with, and its zone's offset."""
    shift = _clocks[0].shift if _clocks and _clocks[0].is_inherited else 0
    return shift, local_offset(real_time() + shift)


def local_zone() -> str:
    """Its name, if it has one that another machine may know."""
    if CAN_SET_ZONE:
        with suppress(OSError):
            name = process_environ.get("TZ") or os.readlink("/etc/localtime")  # noqa: PTH115 - pathlib is slow to import
            return "" if (name := name.lstrip(":").rpartition("zoneinfo/")[2]).startswith("/") else name
    return ""


class SetClock:
    """It ticks from `start`, also while it is not in force. With no `offset`, the zone stays as it is."""

    def __init__(self, start: float, zone: str = "", offset: int | None = None) -> None:
        self.start = start
        self.shift = start - real_time()
        self.is_inherited = False
        self.on_move: Callable[[], None] = lambda: None
        self._zone = zone
        self._offset = offset
        self._replaced_zone: str | None = None
        if offset is not None and not CAN_SET_ZONE:
            # Most code reads the local time, so that is the one to get right.
            self.shift += offset - local_offset(start)
            self.start, self._zone, self._offset = self.shift + real_time(), "", None

    @property
    def elapsed(self) -> float:
        return real_time() + self.shift - self.start

    def move_on(self, elapsed: float) -> None:
        """It never goes back."""
        if (ahead := elapsed - self.elapsed) > 0:
            self.shift += ahead
            self.on_move()
            _travel.update()

    def enter(self) -> None:
        self._replaced_zone = process_environ.get("TZ")
        if self._zone:
            _set_zone(self._zone)
        if self._offset is not None and local_offset(self.start) != self._offset:
            # This machine lacks the zone, or has other rules for it. POSIX counts to the west.
            clock = f"{abs(self._offset) // 3600:02}:{abs(self._offset) // 60 % 60:02}"
            east, west = "-+" if self._offset < 0 else "+-"
            self._zone = f"<{east}{clock.replace(':', '')}>{west}{clock}"
            _set_zone(self._zone)
        _clocks.append(self)
        _travel.update()

    def leave(self) -> None:
        if self in _clocks:
            _clocks.remove(self)
            if self._zone and process_environ.get("TZ") == self._zone:
                _set_zone(self._replaced_zone)
            _travel.update()

    def variables_for(self, environ: Mapping[str, str]) -> dict[str, str]:
        """Only a child that takes the clock takes its zone."""
        zone = self._zone if environ.get("TZ", self._zone) == self._zone else ""
        machines = {"TZ": self._replaced_zone} if zone and self._replaced_zone else {}
        return {VARIABLE: f"{self.shift} {zone}", **machines}


def variables_for_child(environ: Mapping[str, str]) -> dict[str, str]:
    return _clocks[-1].variables_for(environ) if _clocks else {}


def follow_parent() -> None:
    """In a child, as it starts and whenever it gets another test's job."""
    for clock in _clocks[::-1]:
        clock.leave()
    shift, _, zone = process_environ.get(VARIABLE, "").partition(" ")
    # Another interpreter may not have time-machine, and then counts as any other program.
    with suppress(ImportError):
        if shift:
            _time_machine()
            clock = SetClock(real_time() + float(shift), zone)
            clock.is_inherited = True
            clock.enter()


def _set_zone(name: str | None) -> None:
    if name is None:
        process_environ.pop("TZ", None)
    else:
        process_environ["TZ"] = name
    if sys.platform != "win32":
        time.tzset()


def _time_machine() -> Any:
    import time_machine

    # pytest warns of a plugin that was imported before it could be rewritten.
    time_machine.__doc__ = time_machine.__doc__ or "PYTEST_DONT_REWRITE"
    return time_machine


class _Travel:
    """One journey of time-machine's serves all our clocks. It stays at the bottom of that library's stack."""

    def __init__(self) -> None:
        self._journey: Any = None
        self._traveller: Any = None

    def update(self) -> None:
        if _clocks and self._journey is None:
            with suppress(RuntimeError):  # freezegun is at work, and has the last word anyway.
                journey = _time_machine().travel(0)
                self._traveller, self._journey = journey.start(), journey
                stack = _time_machine().traveller_stack
                stack.insert(0, stack.pop())
        if self._journey and _clocks:
            self._traveller.shift(real_time() + shift_in_force() - self._traveller.time_ns() / 1e9)
        elif self._journey:
            stack = _time_machine().traveller_stack
            stack.append(stack.pop(stack.index(self._traveller)))
            self._journey.stop()
            self._journey = None
        # For the children that no hook sees, such as those of `os.system`.
        variable = variables_for_child(process_environ).get(VARIABLE, process_environ.get(VARIABLE))
        os.putenv(VARIABLE, variable) if variable else os.unsetenv(VARIABLE)


_travel = _Travel()
