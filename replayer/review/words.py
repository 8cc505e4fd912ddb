"""Narrowing a change of a text down to its words."""

import re
from collections.abc import Iterator
from difflib import SequenceMatcher
from functools import lru_cache
from typing import NamedTuple

from replayer.cassette.search import shared_start
from replayer.diff.transcript import MEDIA
from replayer.review.images import IMAGE

_SENTENCE = re.compile(r".+?(?:[.!?,](?=\s)|\n|\Z)", re.DOTALL)
# Chinese and Japanese have no spaces, so there each character is a word.
_LETTERS = r"(?:[^\W\u2e80-\u9fff]+[\u0300-\u036f]*)+"
# Cut apart, an emoji would show its joiners as escapes.
_EMOJI = r"[\u2190-\u2bff\U0001f000-\U0001faff][\U0001f3fb-\U0001f3ff]?\ufe0f?"
_WORD = re.compile(rf"\s*(?:(?a:{IMAGE.pattern}|{MEDIA.pattern})|{_LETTERS}|{_EMOJI}(?:\u200d{_EMOJI})*|\S)|\s+")
# An exact comparison takes quadratic time. Past this length, only rare words anchor it.
_MOST_COMPARED_EXACTLY = 1000


class Stretch(NamedTuple):
    """A part of the old text, and what the new one has in its place."""

    old: str
    new: str

    @property
    def is_changed(self) -> bool:
        return self.old != self.new


# Each turn of a conversation repeats its changed prompt.
@lru_cache(maxsize=32)
def stretches(old: str, new: str) -> list[Stretch]:
    """Both texts, cut where they start and stop to differ."""
    found: list[Stretch] = []
    for sentences in _compared(old, new, _SENTENCE):
        for stretch in _compared(*sentences, _WORD) if sentences.is_changed else [sentences]:
            # Changed words with only a mark of punctuation between them read better as one change.
            if stretch.is_changed and len(found) > 1 and len(found[-1].old) < 3 and not _has_word(found[-1]):
                between, first = found.pop(), found.pop()
                stretch = Stretch(first.old + between.old + stretch.old, first.new + between.new + stretch.new)
            found.append(stretch)
    return [part for stretch in found for part in _without_shared_space(stretch)]


def _has_word(stretch: Stretch) -> bool:
    return stretch.is_changed or any(map(str.isalnum, stretch.old))


def _compared(old: str, new: str, unit: re.Pattern[str]) -> Iterator[Stretch]:
    before, after = unit.findall(old), unit.findall(new)
    head = shared_start(before, after)
    tail = shared_start(before[head:][::-1], after[head:][::-1])
    start, end = "".join(before[:head]), "".join(before[len(before) - tail :])
    before, after = before[head : len(before) - tail], after[head : len(after) - tail]
    matcher = SequenceMatcher(None, before, after, autojunk=len(after) > _MOST_COMPARED_EXACTLY)
    middle = (Stretch("".join(before[a:b]), "".join(after[c:d])) for _, a, b, c, d in matcher.get_opcodes())
    return filter(any, (Stretch(start, start), *middle, Stretch(end, end)))


def _without_shared_space(stretch: Stretch) -> list[Stretch]:
    if stretch.is_changed and stretch.old[:1] == stretch.new[:1] == " ":
        return [Stretch(" ", " "), Stretch(stretch.old[1:], stretch.new[1:])]
    return [stretch]
