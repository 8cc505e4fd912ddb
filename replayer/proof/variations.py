"""Telling whether two runs differ only in values of a volatile shape: times, random tokens and temporary names."""

import re
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from replayer.cassette.jsonpath import JsonPath
from replayer.cassette.search import shared_start
from replayer.match.bindings import Bindings, BindingTrial
from replayer.match.distance import is_clock_set
from replayer.match.values import ABSENT, Difference, differences
from replayer.match.zones import offset_at
from replayer.placeholders import MARK, PLACEHOLDER, shapes
from replayer.proof.drawn_tokens import TOKEN, drawn_at_start, mostly_differ
from replayer.scrub.numbering import PROVIDER_PLACEHOLDER

_DAY = 24 * 3600
# Code may have read the clock this long before its recording began: at import, or in a fixture.
_SLACK = 1800
# No volatile value begins further than this before its first differing character.
_REACH = 40
# A value that can't be told by its shape ends where this much of the text after it begins.
_ANCHOR = 8
_LOOPBACK = re.compile(r"(?:localhost|127\.0\.0\.1|\[::1\]):\Z")
_BEFORE_A_TEMPORARY_NAME = re.compile(r"(?:tmp|[/\\](?:tmp|T|Temp)[/\\][\w.-]*)\Z")
_NAME_GOES_ON = re.compile(r"[a-z0-9_]")


class Variation(NamedTuple):
    old: str
    new: str
    shape: str
    # What stands before it, where the value alone is too short to be known again.
    lead: str = ""
    # The offset from UTC that a time states, in minutes.
    offset: int | None = None


class Variations:
    """`age` is how many seconds lie between the recording and now, if that is known."""

    def __init__(self, bindings: Bindings, age: float | None) -> None:
        self._bindings = bindings
        self._age = age

    def explaining(self, found: Iterable[Difference]) -> list[Variation] | None:
        """None unless volatile values explain every difference."""
        variations, found = [], list(found)
        added = [item for item in found if item.old is ABSENT]
        for item in found:
            if item.old is not ABSENT:
                parts = self._in_keys(item, added) if item.new is ABSENT else self._in_values(item.old, item.new)
                if is_fixed(item.path) or parts is None:
                    return None
                variations += parts
        return None if added else list(dict.fromkeys(variations))

    def _in_keys(self, removed: Difference, added: list[Difference]) -> list[Variation] | None:
        """A key that varies is one that went and one that came. The latter is taken out of `added`."""
        holder, key = removed.path[:-1], removed.path[-1]
        for other in added if isinstance(key, str) else ():
            if other.path[:-1] == holder and (in_key := self._in_values(key, other.path[-1])):
                same = BindingTrial(self._bindings, afresh=False).same
                within = self.explaining(differences(removed.old, other.new, same=same, path=removed.path))
                if within is not None:
                    added.remove(other)
                    return in_key + within
        return None

    def _in_values(self, old: Any, new: Any) -> list[Variation] | None:
        if old is ABSENT or new is ABSENT or type(old) is not type(new) or type(old) not in (str, int, float):
            return None
        return self._in_texts(str(old), str(new))

    def _in_texts(self, old: str, new: str) -> list[Variation] | None:
        variations: list[Variation] = []
        # Where the two are in step, and the text just before that.
        i = j = 0
        while True:
            place = PLACEHOLDER.search(old, i) if MARK in old else None
            literal = old[i : place.start() if place else None]
            same = shared_start(literal, new[j : j + len(literal)])
            if same == len(literal) and place:
                end = self._end_of(place, new, j + same)
                if end is None:
                    return None
                i, j = place.end(), end
            elif same == len(literal) and j + same == len(new):
                return variations
            elif found := self._around(literal, new[j:], same, new[max(0, j - _REACH) : j]):
                start, variation = found
                variations.append(variation)
                i, j = i + start + len(variation.old), j + start + len(variation.new)
            else:
                return None

    def _end_of(self, place: re.Match[str], sent: str, start: int) -> int | None:
        rule = self._bindings.rule(place[0])
        known = (self._bindings.values.get(place[0]), place[0], rule.usual)
        ends = [start + len(value) for value in known if value and sent.startswith(value, start)]
        anchor = place.string[place.end() : place.end() + _ANCHOR]
        ends += [*rule.ends(sent, start), sent.find(anchor, start + 1) if anchor else len(sent)]
        return next((end for end in ends if end > start), None)

    def _around(self, old: str, new: str, first: int, earlier: str) -> tuple[int, Variation] | None:
        """The volatile value that holds the first difference, and where it starts."""
        starts = range(max(0, first - _REACH), first + 1)
        kinds: tuple[Callable[[str, str, str], Variation | None], ...] = (_uuid, self._time, _temporary_name, _number)
        for kind in kinds:
            for start in starts:
                found = kind(old[start : start + 2 * _REACH], new[start : start + 2 * _REACH], earlier + old[:start])
                if found and found.old != found.new and start + max(len(found.old), len(found.new)) > first:
                    return start, found
        start = next((start for start in range(first, 0, -1) if not TOKEN.match(old[start - 1])), 0)
        return _token(old[start:], new[start:], start)

    def _time(self, old: str, new: str, before: str) -> Variation | None:
        """Only a value that has moved with the clock is a reading of it."""
        for shape in () if before[-1:].isdigit() else shapes.TIMES:
            if (pair := _both(shape, old, new)) and not _ends_in_a_column(shape, *pair):
                then, now = (shapes.seconds_in(shape, value) for value in pair)
                if then is None or now is None:
                    return None
                moved = (now - then) % _DAY if shape.startswith("clock") else now - then
                has_moved = moved > 0 and (self._age is None or moved <= self._age + _SLACK)
                # A fake clock ticks from the same start in both runs, and the recording waited for replies.
                has_moved = has_moved or (0 < then - now <= _SLACK and is_clock_set())
                offset = offset_at(new, len(pair[1])) if shape.startswith(("iso", "date")) else None
                return Variation(*pair, shape, offset=offset) if has_moved else None
        return None


def is_fixed(path: JsonPath) -> bool:
    """Model names and API versions hold dates and hashes too, and a change in one is real."""
    return path[0] in ("method", "host") or re.search("model|version", str(path[-1]), re.IGNORECASE) is not None


def _both(shape: str, old: str, new: str) -> tuple[str, str] | None:
    """The values of the shape with which both texts begin, unless they are the start of a longer number."""
    before, after = (shapes.pattern_of(shape).match(text) for text in (old, new))
    if not (before and after) or any(re.match(r"\.?\d", found.string[found.end() :]) for found in (before, after)):
        return None
    return before[0], after[0]


def _ends_in_a_column(shape: str, old: str, new: str) -> bool:
    """Digits after a comma that are the same in both runs are no fraction, but the next value of a row."""
    return shape in shapes.COMMA_TIMES and old.partition(",")[2] == new.partition(",")[2]


def _uuid(old: str, new: str, before: str) -> Variation | None:
    found = [shapes.pattern_of("uuid").match(text) for text in (old, new)]
    return _unless_providers(Variation(found[0][0], found[1][0], "uuid")) if found[0] and found[1] else None


def _temporary_name(old: str, new: str, before: str) -> Variation | None:
    """What Python's `tempfile` draws."""
    pair = _both("tempname", old, new) if _BEFORE_A_TEMPORARY_NAME.search(before[-_REACH:]) else None
    if not pair or not mostly_differ(*pair):
        return None
    if before.endswith("tmp"):
        return Variation(*pair, "tempname")
    # Eight letters may as well be a word.
    is_drawn = not (_NAME_GOES_ON.match(old, len(pair[0])) or "".join(pair).isalpha())
    return Variation(*pair, "tempname") if is_drawn else None


def _number(old: str, new: str, before: str) -> Variation | None:
    if re.search(r"[A-Za-z0-9]\Z|\d\.\Z", before[-2:]):
        return None
    if (host := _LOOPBACK.search(before[-_REACH:])) and (pair := _both("port", old, new)):
        return Variation(*pair, "port", host[0])
    if pair := _both("fraction", old, new):
        return Variation(*pair, "fraction")
    pair = _both("number", old, new)
    if not pair or any(text[len(value) :][:1].isalpha() for text, value in zip((old, new), pair, strict=True)):
        return None
    # An amount has few digits or round ones, and a counter changes only its last.
    is_drawn = sum(map(len, pair)) >= 14 and mostly_differ(*pair) and not all(value.endswith("00") for value in pair)
    return _unless_providers(Variation(*pair, "number")) if is_drawn else None


def _token(old: str, new: str, start: int) -> tuple[int, Variation] | None:
    drawn = drawn_at_start(old, new)
    variation = drawn and _unless_providers(Variation(drawn.old, drawn.new, drawn.shape))
    return (start + drawn.start, variation) if drawn and variation and shapes.fits(drawn.shape, drawn.new) else None


def _unless_providers(variation: Variation) -> Variation | None:
    """What stands for a provider's id is the same in every replay, so sending another one is a real change."""
    ids = (PROVIDER_PLACEHOLDER.fullmatch(value.encode()) for value in (variation.old, variation.new))
    return None if any(ids) else variation
