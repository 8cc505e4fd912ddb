"""The placeholder of a time that differs from run to run."""

import re
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Literal

from replayer.placeholders import time_forms
from replayer.placeholders.rule import COUNT, MARK, Machine, Place, PlaceholderRule, signed, unsigned
from replayer.placeholders.time_forms import Reading

Zone = Literal["local", "utc"]
# In seconds: how far a time may lie from where it is expected.
TOLERANCE = 120
# Two readings of the clock that are closer may have been equal by chance when recording.
_ONE_READING = 1e-4
_STAMP = "%Y%m%dT%H%M%S"


class Time(PlaceholderRule):
    """Any time of a form. A note may say that it lies near a moment, or how far from the machine's present."""

    SPELLING = (
        rf"time-(?P<form>{time_forms.SPELLING})"
        rf"(?:-near-(?P<near>\d{{8}}T\d{{6}})|-(?P<zone>local|utc)-(?P<ahead>[pm]\d{{1,10}}))?{COUNT}"
    )

    is_one_to_one = False

    @staticmethod
    def kind(form: str, *, near: float | None = None, ahead: tuple[Zone, int] | None = None) -> str:
        """Its spelling, less the mark and the number."""
        if near is not None:
            return f"time-{form}-near-{datetime.fromtimestamp(near, UTC):{_STAMP}}"
        return f"time-{form}-{ahead[0]}-{signed(ahead[1])}" if ahead else f"time-{form}"

    def __init__(self, found: re.Match[str], machine: Machine) -> None:
        super().__init__(found, machine)
        self._form = found["form"]
        self.pattern = time_forms.pattern_of(self._form)
        self._near = Reading("YmdTHMS", found["near"]).near(0) if found["near"] else None
        self._ahead = unsigned(found["ahead"] or "0")
        # A coarser one is often equal to the next by chance.
        self.group = "time" if set("fCN") & set(self._form) else None
        self.meaning = f"a time {'like' if self._window() is None else 'of about'} {self.usual}"

    @property
    def usual(self) -> str:
        window = self._window()
        return time_forms.written(self._form, self._near or (window[1] - TOLERANCE if window else 1577836800))

    @property
    def plain(self) -> str:
        return f"{MARK}time-{self._form}-0x"

    def ends(self, sent: str, start: int) -> Iterator[int]:
        if found := time_forms.pattern_of(self._form).match(sent, start):
            yield found.end()

    def allows(self, place: Place) -> bool:
        if not time_forms.pattern_of(self._form).fullmatch(place.value):
            return place.value == self.placeholder
        window = self._window()
        return window is None or Reading(self._form, place.value).fits(*window)

    def agrees(self, bound: str, value: str) -> bool:
        first, second = (Reading(self._form, text).near(0) for text in (bound, value))
        is_in_milliseconds = re.search(r"\.\d{4}|\d{16}", bound + " " + value) is None
        return is_in_milliseconds or (first is not None and second is not None and abs(first - second) < _ONE_READING)

    def echo_of(self, value: str) -> str:
        return value

    def replaces_echo(self, earlier: str | None, value: str) -> bool:
        return True

    def _window(self) -> tuple[float, float] | None:
        if self._near is not None:
            # A slow machine reads the clock later.
            return self._near - TOLERANCE, self._near + TOLERANCE + self._machine.seconds_replayed
        if not self.found["zone"]:
            return None
        started, now, shift, offset = self._machine.present
        ahead = self._ahead + shift + (offset if self.found["zone"] == "local" else 0)
        return started + ahead - TOLERANCE, now + ahead + TOLERANCE
