"""The placeholders for what a proof learns. They name only those links that both runs show to be reliable."""

import time
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import NamedTuple

from replayer import placeholders
from replayer.cassette import Cassette
from replayer.cassette.order import busy_periods
from replayer.match.bindings import Bindings
from replayer.match.distance import OVERNIGHT, Distance, distance_of, is_clock_set, own_zone
from replayer.match.links import gap_between
from replayer.match.zones import shifts_of_loaded_zones
from replayer.placeholders import shapes, time_notes
from replayer.proof.variations import Variation
from replayer.scrub.identifiers.times import moment_of
from replayer.scrub.numbering import Numbering
from replayer.scrub.text.opening import Opened
from replayer.scrub.text.traffic import Traffic

# A value is compared with this many of those before it.
_NEIGHBOURS = 50
# In seconds. Threads that read the clock closer together than this may do so in any order.
_SHORTEST_STEADY_GAP = 0.2
_STEADY_WITHIN = 1 / 8
_HOUR = 3600


class Named(NamedTuple):
    variation: Variation
    placeholder: str
    distance: Distance | None


class Naming:
    def __init__(self, cassette: Cassette, bindings: Bindings, namespace: str) -> None:
        self._cassette = cassette
        self._bindings = bindings
        self._namespace = namespace
        self._kept: list[Named] = []
        self._calls: list[float] = []

    def note_call(self) -> None:
        self._calls.append(time.time())

    def names(self, variations: Iterable[Variation], *, are_in_order: bool) -> list[Named]:
        """For the values of one request. Where their places in it may be traded, they have no order."""
        names: dict[tuple[str, str], Named] = {}
        for item in variations:
            if (item.lead, item.old) not in names:
                names[item.lead, item.old] = self._name(item, list(names.values()), are_in_order=are_in_order)
        return list(names.values())

    def keep(self, names: list[Named]) -> None:
        self._kept += names

    def is_a_start(self, variation: Variation) -> bool:
        """Whether it is the start of a value that has been learned."""
        return any(_starts(variation, item.variation) for item in self._kept)

    def _name(self, variation: Variation, beside: list[Named], *, are_in_order: bool) -> Named:
        distance = distance_of(variation.shape, variation.old, variation.new, variation.offset, self._recorded_at)
        # A fixture may have one for this value already, and so may the older part of a continued cassette.
        for placeholder, value in () if variation.shape in shapes.COARSE_TIMES else self._bindings.values.items():
            if value == variation.new and self._bindings.rule(placeholder).shape:
                return Named(variation, placeholder, distance)
        number = int(self._numbering.placeholder(variation.old.encode(), str))
        own = Named(variation, "", distance)
        related = [
            (relation, item)
            for item in (*self._kept, *beside)
            for relation, pair in (("of", (variation, item.variation)), ("has", (item.variation, variation)))
            if _starts(*pair)
        ][:1]
        related += self._in_time(own, beside[-_NEIGHBOURS:]) if are_in_order else []
        links = [
            (relation, lower)
            for relation, item in related
            if item.placeholder.startswith(placeholders.VARIED)
            and (lower := number - time_notes.number_of(item.placeholder)) > 0
        ]
        gaps = filter(None, (_gap(own, number, other) for other in beside[-_NEIGHBOURS:] if are_in_order))
        gap = min(gaps, key=lambda gap: (not gap.is_exact, abs(gap.minutes)), default=None)
        return own._replace(
            placeholder=placeholders.Varied.write(variation.shape, number, time_notes.spelled(distance, links, gap))
        )

    def _in_time(self, own: Named, beside: list[Named]) -> Iterator[tuple[str, Named]]:
        """The nearest time on each side of it."""
        # Requests that overlap may come in any order, and then each takes the first recording that fits.
        earlier = self._kept[-_NEIGHBOURS:] if self._is_sequential else []
        found = [
            (abs(order[1]), order[0], other)
            for others, is_beside in ((earlier, False), (beside, True))
            for other in others
            if (order := self._order(own, other, is_beside=is_beside))
        ]
        for side in "gl":
            if on_side := [entry for entry in found if entry[1].startswith(side)]:
                yield min(on_side, key=lambda entry: entry[0])[1:]

    def _order(self, own: Named, other: Named, *, is_beside: bool) -> tuple[str, float] | None:
        """The relation of two times and their gap, if the code made that gap or waited for a reply in it."""
        first, second = own.variation, other.variation
        then = gap_between(first.shape, first.old, second.shape, second.old)
        now = gap_between(first.shape, first.new, second.shape, second.new)
        if then is None or now is None or then * now <= 0 or _is_anchored(own, other):
            return None
        # Replay would take a fake clock's jump of about an hour for summer time.
        if not is_beside and abs(abs(now) - _HOUR) <= _HOUR / 2 and is_clock_set():
            return None
        side, tick = "g" if now > 0 else "l", int(not shapes.COARSE_TIMES.isdisjoint((first.shape, second.shape)))
        # With no distance, nothing would show in replay that one of them was a local time.
        if None in (own.distance, other.distance) and abs(abs(now) - 60 * abs(own_zone("clock"))) <= 1 < abs(now):
            return None
        if abs(now) >= _SHORTEST_STEADY_GAP + tick and abs(then - now) <= abs(now) * _STEADY_WITHIN + tick:
            return f"{side}t", now
        if is_beside and self._is_sequential and not tick and self._has_call_between(own, other):
            return side + ("t" if _has_microseconds(first) and _has_microseconds(second) else "e"), now
        return None

    def _has_call_between(self, *times: Named) -> bool:
        readings = [
            seconds - 60 * item.distance.ahead
            for item in times
            if item.distance and (seconds := shapes.seconds_in(item.variation.shape, item.variation.new))
        ]
        is_one_clock = len(readings) == 2 and times[0].distance == times[1].distance
        return is_one_clock and any(min(readings) < call < max(readings) for call in self._calls)

    @cached_property
    def _recorded_at(self) -> float:
        return moment_of(self._cassette)

    @cached_property
    def _is_sequential(self) -> bool:
        return all(len(period) == 1 for period in busy_periods(self._cassette.interactions))

    @cached_property
    def _numbering(self) -> Numbering:
        """Links name placeholders by their numbers, so no two learned ones may share a number."""
        taken = (name.decode() for name in Traffic(Opened(self._cassette).texts).placeholders)
        numbers = (time_notes.number_of(name) for name in taken if name.startswith(placeholders.VARIED))
        return Numbering((b"%d" % number for number in numbers), self._namespace)


def _gap(own: Named, number: int, other: Named) -> time_notes.Gap | None:
    """For two times in one request, if both runs put the same whole number of minutes between them."""
    first, second = own.variation, other.variation
    then = gap_between(first.shape, first.old, second.shape, second.old)
    now = gap_between(first.shape, first.new, second.shape, second.new)
    if then is None or now is None or _is_anchored(own, other) or not other.placeholder.startswith(placeholders.VARIED):
        return None
    minutes, lower = round(now / 60), number - time_notes.number_of(other.placeholder)
    error = max(abs(gap - 60 * minutes) for gap in (then, now))
    texts = [item.distance for item in (own, other) if shapes.is_text(item.variation.shape)]
    known = [distance for distance in texts if distance]
    # With no distance, nothing would show in replay that one of them was a local time.
    if not minutes or lower <= 0 or error > 1 or len(known) < len(texts):
        return None
    is_exact = error < 1e-6 and _has_microseconds(first) and _has_microseconds(second)
    stated = [distance.zone for distance in known if distance.is_zone_stated]
    in_two_zones = any(stated) and (len(stated) == 1 or stated[0] != stated[1])
    may_be_in_two = len(stated) < len(known) and bool(shifts_of_loaded_zones(time.time()))
    return time_notes.Gap(lower, minutes, is_exact, in_two_zones or may_be_in_two or abs(now) >= OVERNIGHT)


def _is_anchored(*times: Named) -> bool:
    """The first of the month lies at another distance each day, and may be today."""
    return any(item.distance and item.distance.anchors for item in times)


def _starts(part: Variation, whole: Variation) -> bool:
    is_shorter = part.shape not in shapes.TIMES and len(part.old) < len(whole.old)
    return is_shorter and whole.old.startswith(part.old) and whole.new.startswith(part.new)


def _has_microseconds(variation: Variation) -> bool:
    readings = (shapes.seconds_in(variation.shape, value) or 0 for value in (variation.old, variation.new))
    return any(round(seconds * 1e6) % 1000 for seconds in readings)
