"""Cutting the differences between two runs into pieces that vary: random tokens, times and numbers."""

import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

from replayer.cassette.jsonpath import JsonPath
from replayer.cassette.search import shared_start
from replayer.match.bindings import Bindings, BindingTrial
from replayer.match.values import ABSENT, Difference, differences
from replayer.placeholders import MARK, PLACEHOLDER, Number, Time, shapes, time_forms
from replayer.proof.drawn_tokens import drawn_at
from replayer.proof.moments import Source
from replayer.scrub.numbering import PROVIDER_PLACEHOLDER

# No piece begins further than this before its first differing character, or is longer than that.
_REACH, _LONGEST = 60, 1100
# A value that can't be told by its shape ends where this much of the text after it begins.
_ANCHOR = 8
_BLOCK = 512
_NUMBER = re.compile(rf"(?:(?<![\w.])|(?=\d)){shapes.NUMBER}", re.ASCII)
_WORD_START = re.compile(r"(?<!\d)\d|(?<![A-Za-z])[A-Z]")
_REST_OF_A_WORD = re.compile(r"\w*")
_MOST_UNEXPLAINED = 50


class Variation(NamedTuple):
    path: JsonPath
    # Where it begins in the recorded string, number or key.
    start: int
    old: str
    new: str
    # None if it is none of those kinds.
    source: Source | None
    is_in_a_key: bool = False
    is_in_a_string: bool = True

    @property
    def is_a_number(self) -> bool:
        return self.source is not None and self.source.kind.startswith(tuple(Number.PATTERNS))


def any_time(form: str, old: str, new: str) -> Source | None:
    return None if time_forms.is_a_number(form) else Source(Time.kind(form), is_known=False, may_be_settable=True)


class Variations:
    def __init__(self, bindings: Bindings, source_of: Callable[[str, str, str], Source | None] = any_time) -> None:
        """`source_of` is given a time's form, and its two values."""
        self._bindings = bindings
        self._source_of = source_of

    def among(self, found: Iterable[Difference]) -> Iterator[Variation]:
        found = list(found)
        added = [item for item in found if item.old is ABSENT]
        for path, old, new in (item for item in found if item.old is not ABSENT):
            yield from self._in_keys(path, old, added) if new is ABSENT else self._in_values(path, old, new)
        yield from (Variation(item.path, 0, "", "", None) for item in added)

    def _in_keys(self, path: JsonPath, value: Any, added: list[Difference]) -> list[Variation]:
        """A key that varies is one that went and one that came. The latter is taken out of `added`."""
        for other in added if isinstance(path[-1], str) else ():
            if other.path[:-1] == path[:-1]:
                same = BindingTrial(self._bindings, afresh=False).same
                pieces = [item._replace(is_in_a_key=True) for item in self._in_values(path, path[-1], other.path[-1])]
                pieces += self.among(differences(value, other.new, same=same, path=path))
                if all(item.source for item in pieces):
                    added.remove(other)
                    return pieces
        return [Variation(path, 0, "", "", None)]

    def _in_values(self, path: JsonPath, old: Any, new: Any) -> list[Variation]:
        kinds = {type(old), type(new)}
        pieces = list(self._in_texts(path, str(old), str(new))) if kinds == {str} or kinds <= {int, float} else []
        return [item._replace(is_in_a_string=kinds == {str}) for item in pieces] or [Variation(path, 0, "", "", None)]

    def _in_texts(self, path: JsonPath, old: str, new: str) -> Iterator[Variation]:
        # Where the two are in step.
        i = j = unexplained = 0
        for place in (*(PLACEHOLDER.finditer(old) if MARK in old else ()), None):
            stop = place.start() if place else len(old)
            while (same := _shared_length(old, i, stop, new, j)) < stop - i or (not place and j + same < len(new)):
                # What stands before the piece is the same in both, as far as it matters here.
                lead = old[max(0, i + same - _REACH) : i + same]
                ours, theirs = lead + old[i + same : min(stop, i + same + _LONGEST)], lead + new[j + same :][:_LONGEST]
                start, old_end, new_end, source = self._piece(ours, theirs, len(lead), earliest=len(lead) - same)
                yield Variation(path, i + same - len(lead) + start, ours[start:old_end], theirs[start:new_end], source)
                i, j = i + same - len(lead) + old_end, j + same - len(lead) + new_end
                unexplained += source is None
                if unexplained > _MOST_UNEXPLAINED or max(old_end, new_end) <= len(lead):
                    return
            if place:
                if (end := self._end_of(place, new, j + stop - i)) is None:
                    yield Variation(path, stop, "", "", None)
                    return
                i, j = place.end(), end

    def _end_of(self, place: re.Match[str], sent: str, start: int) -> int | None:
        rule = self._bindings.rule(place[0])
        known = (self._bindings.values.get(place[0]), place[0], None if rule.pattern else rule.usual)
        ends = [start + len(value) for value in known if value and sent.startswith(value, start)]
        anchor = place.string[place.end() : place.end() + _ANCHOR]
        ends += [*rule.ends(sent, start), sent.find(anchor, start + 1) if anchor else len(sent)]
        return next((end for end in ends if end > start), None)

    def _piece(self, old: str, new: str, first: int, *, earliest: int) -> tuple[int, int, int, Source | None]:
        """Where the piece that holds the first difference starts, where it ends in each text, and what it is."""
        drawn = drawn_at(old, new, first)
        drawn = drawn if drawn and drawn[0] >= earliest else None
        is_surely_drawn = drawn is not None and drawn[3] == "uuid"
        for found in () if is_surely_drawn else _WORD_START.finditer(old, max(0, earliest), first + 1):
            start = found.start()
            form, one, other = time_forms.form_at(old[start:], new[start:]) or ("", "", "")
            # A hash may begin like a year.
            is_longest = drawn is None or start + len(one) >= drawn[1] or ":" in one
            if (
                is_longest
                and start + max(len(one), len(other)) > first
                and (source := self._source_of(form, one, other))
            ):
                return start, start + len(one), start + len(other), source
        if drawn:
            return *drawn[:3], _unless_providers(old, new, *drawn[:3], Source(f"varied-{drawn[3]}", True, False))
        start = next((it.start() for it in _NUMBER.finditer(old, max(0, earliest)) if it.end() >= first), first)
        start = min(start, first)
        if (before := _NUMBER.match(old, start)) and (after := _NUMBER.match(new, start)) and before[0] != after[0]:
            kind = Number.kind(before[0], after[0])
            # The clock was moved by more than a year, which no decimal would show as so little.
            is_noise = kind == "decimal" and abs(float(before[0]) - float(after[0])) < 1
            ends = before.end(), after.end()
            return start, *ends, _unless_providers(old, new, start, *ends, Source(kind, False, not is_noise))
        start = max(earliest, first - len(_rest(old[:first][::-1], 0)))
        return start, first + len(_rest(old, first)), first + len(_rest(new, first)), None


def _rest(text: str, start: int) -> str:
    return found[0] if (found := _REST_OF_A_WORD.match(text, start)) else ""


def _shared_length(old: str, i: int, stop: int, new: str, j: int) -> int:
    same = 0
    while (block := old[i + same : min(stop, i + same + _BLOCK)]) and new.startswith(block, j + same):
        same += len(block)
    return same + shared_start(block, new[j + same : j + same + _BLOCK])


def _unless_providers(old: str, new: str, start: int, old_end: int, new_end: int, source: Source) -> Source | None:
    """What stands for a provider's id is the same in every replay, so sending another one is a real change."""
    values = (old[start:old_end], new[start:new_end])
    return None if any(PROVIDER_PLACEHOLDER.fullmatch(value.encode()) for value in values) else source
