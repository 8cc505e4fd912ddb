"""How two learned values stand to each other: the order of two times or their gap, or that one id starts the other.

A placeholder names such links to those that were learned before it, by how much lower their numbers are.
"""

import time
from collections import defaultdict
from collections.abc import Iterator
from datetime import timedelta
from typing import NamedTuple

from replayer import placeholders
from replayer.match.distance import Distance, calendar_slack, distance_in, own_zone
from replayer.placeholders import shapes, time_notes
from replayer.runs import STARTED

_HOUR, _DAY = 3600, 24 * 3600
# Their names are stored in cassettes.
_MEANINGS = {
    "gt": "later than",
    "ge": "no earlier than",
    "lt": "earlier than",
    "le": "no later than",
    "of": "the start of",
    "has": "a value that starts with",
}
# Before Python 3.13, Windows' clock stands still for longer than a replayed call takes.
_CLOCK_IS_COARSE = time.get_clock_info("time").resolution > 1e-5


class Learned(NamedTuple):
    placeholder: str
    shape: str
    distance: Distance | None


class Link(NamedTuple):
    own: Learned
    relation: str
    other: Learned

    def objection(self, own: str, other: str) -> str | None:
        if own == self.own.placeholder or other == self.other.placeholder or self._holds(own, other):
            return None
        return f"{self.own.placeholder} is {_MEANINGS[self.relation]} {self.other.placeholder}"

    def _holds(self, own: str, other: str) -> bool:
        if self.relation in ("of", "has"):
            return other.startswith(own) if self.relation == "of" else own.startswith(other)
        gap = gap_between(self.own.shape, own, self.other.shape, other)
        if gap is None:
            return False
        gap = self._in_recorded_zones(gap) * (1 if self.relation.startswith("g") else -1)
        may_tie = self.relation.endswith("e") or (_CLOCK_IS_COARSE and self.own.shape not in shapes.COARSE_TIMES)
        return gap > 0 or (gap == 0 and may_tie)

    def _in_recorded_zones(self, gap: float) -> float:
        """One of the two may be a local time, which moves with the machine's zone or with summer time."""
        own, other = self.own.distance, self.other.distance
        if own is None or other is None:
            return gap
        recorded = 60 * (own.ahead - other.ahead)
        texts = [(item.shape, at) for item, at in ((self.own, own), (self.other, other)) if shapes.is_text(item.shape)]
        shifts = {60 * (own_zone(shape) - at.zone) for shape, at in texts}
        shifts |= {_HOUR} if texts and abs(recorded) < _HOUR / 4 else set()
        readings = [gap, *(gap + sign * shift for shift in shifts for sign in (1, -1))]
        return min(readings, key=lambda reading: abs(reading - recorded))


class GapLink(NamedTuple):
    own: Learned
    gap: time_notes.Gap
    other: Learned

    def objection(self, own: str, other: str) -> str | None:
        if own == self.own.placeholder or other == self.other.placeholder or self._holds(own, other):
            return None
        apart, side = timedelta(minutes=abs(self.gap.minutes)), "later" if self.gap.minutes > 0 else "earlier"
        return f"{self.own.placeholder} is {apart} {side} than {self.other.placeholder}"

    def _holds(self, own: str, other: str) -> bool:
        sent, recorded = gap_between(self.own.shape, own, self.other.shape, other), 60 * self.gap.minutes
        if sent is None:
            return False
        # Of two readings, one may be as old as the process.
        slack = 2 + calendar_slack(abs(recorded)) + (0 if self.gap.is_exact else abs(time.time() - STARTED))
        seasons = (-_HOUR, 0, _HOUR) if self.gap.is_seasonal else (0,)
        moves = {first - second for first in _moves(self.own) for second in _moves(self.other)}
        return any(abs(sent - recorded - move - season) <= slack for move in moves for season in seasons)


def _moves(item: Learned) -> set[int]:
    """By how many seconds a time may have moved with the machine's zone."""
    return {0, 60 * (own_zone(item.shape) - item.distance.zone)} if item.distance else {0}


def gap_between(shape: str, value: str, other_shape: str, other: str) -> float | None:
    """How many seconds later the first time is. None unless both are times, and both have a date or neither has."""
    is_undated = shape.startswith("clock")
    if not (shape in shapes.TIMES and other_shape in shapes.TIMES) or is_undated != other_shape.startswith("clock"):
        return None
    first, second = shapes.seconds_in(shape, value), shapes.seconds_in(other_shape, other)
    if first is None or second is None:
        return None
    return (first - second + _DAY / 2) % _DAY - _DAY / 2 if is_undated else first - second


class Links:
    """Those of the placeholders that a playback has met. Either end of a link may be met first."""

    def __init__(self) -> None:
        self._by_number: dict[int, Learned] = {}
        # By the number of each end: the placeholder that names the link, its relation, and the other's number.
        self._named: defaultdict[int, list[tuple[Learned, str | time_notes.Gap, int]]] = defaultdict(list)

    def meet(self, placeholder: str) -> None:
        found = placeholders.read(placeholder).found
        assert found
        number, gap = time_notes.number_of(placeholder), time_notes.gap_in(found)
        learned = self._by_number[number] = Learned(placeholder, found["shape"], distance_in(found))
        links: list[tuple[str | time_notes.Gap, int]] = [*time_notes.links_in(found)]
        for relation, lower in [*links, (gap, gap.lower)] if gap else links:
            for end in (number, number - lower):
                self._named[end].append((learned, relation, number - lower))

    def of(self, placeholder: str) -> Iterator[Link | GapLink]:
        for own, relation, number in self._named.get(time_notes.number_of(placeholder), ()):
            if other := self._by_number.get(number):
                yield Link(own, relation, other) if isinstance(relation, str) else GapLink(own, relation, other)
