"""Putting placeholders where values vary: in that place of a request, and in the replies that quote them."""

import re
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

from msgspec.structs import replace

from replayer.cassette import Cassette, Interaction
from replayer.cassette.jsonpath import JsonPath
from replayer.match.rewriting import Rewriting
from replayer.match.view import frame_view, request_view
from replayer.placeholders import NUMBER
from replayer.placeholders.filling import FORM_ENCODING_NOTE, encoding_note
from replayer.proof.variations import Variation
from replayer.scrub.text.literals import Literals, Span, disjoint, unescaped
from replayer.scrub.text.opening import Opened
from replayer.scrub.text.traffic import Traffic

# A shorter value may stand in a reply by chance.
_SHORTEST_QUOTE = 7
_WORD = re.compile(rb"[A-Za-z0-9]+")
_MORE_BEFORE, _MORE_AFTER = re.compile(rb"\d[.:]?\Z"), re.compile(rb"[.:T]?\d")
_GLUED_BEFORE, _GLUED_AFTER = re.compile(rb"(?:(?<!\\)\w|-)\Z"), re.compile(rb"\w")


class Mark(NamedTuple):
    variation: Variation
    placeholder: str


def with_marks(item: Interaction, frame: int | None, marks: Sequence[Mark]) -> Interaction:
    """`frame` is the position of the client's frame that has them, if the request doesn't."""
    frames = list(item.frames or ())
    view = frame_view(frames[frame]) if frame is not None else request_view(item.request, ())
    view["header"] = item.request.headers
    texts: dict[bool, dict[JsonPath, str]] = {False: {}, True: {}}
    for (path, start, old, _, _, is_in_a_key, _), placeholder in sorted(marks, key=lambda mark: -mark.variation.start):
        value = texts[is_in_a_key].get(path, path[-1] if is_in_a_key else _at(view, path))
        marked = f"{str(value)[:start]}{placeholder}{str(value)[start + len(old) :]}"
        texts[is_in_a_key][path] = marked if isinstance(value, str) else NUMBER + marked
    rewriting = Rewriting(texts[False], texts[True])
    if frame is None:
        return replace(item, request=rewriting.request(item.request))
    frames[frame] = rewriting.frame(frames[frame])
    return replace(item, frames=frames)


def _at(value: Any, path: JsonPath) -> Any:
    for step in path:
        value = value[step]
    return value


class Quotes:
    """The values that have been marked so far."""

    def __init__(self, *, short_ones_too: bool) -> None:
        self.short_ones_too = short_ones_too
        # Whether a reply has held a short one, which was left as it was.
        self.has_left_one = False
        # By their longest words, so that a reply's cost does not grow with their number.
        self._by_word = defaultdict[bytes, dict[bytes, bytes]](dict)

    def marked_in(self, item: Interaction, new: Sequence[Mark]) -> Interaction:
        latest = {
            spelling.encode(): mark.placeholder.encode()
            for mark in new
            for spelling in (mark.variation.old, mark.variation.old.replace(" ", "+"))
        }
        for value, placeholder in latest.items():
            self._by_word[max(_WORD.findall(value), key=len, default=b"")][value] = placeholder
        if not self._by_word:
            return item
        # Its request tells which protocol the reply speaks.
        opened = Opened(Cassette([item]))
        traffic = Traffic(opened.texts)
        words = dict.fromkeys(_WORD.findall(unescaped(traffic.content(traffic.replies))))
        table = {value: name for word in words for value, name in self._by_word.get(word, {}).items()} | latest
        long = _Values({value: name for value, name in table.items() if len(value) >= _SHORTEST_QUOTE})
        short = _Values({value: name for value, name in table.items() if len(value) < _SHORTEST_QUOTE})
        has_changed = bool(long.table and traffic.replace(long.spans, traffic.replies))
        if short.table:
            before = opened.close().interactions[0] if has_changed else item
            has_short = traffic.replace_content(short.spans, traffic.replies)
            if not self.short_ones_too:
                self.has_left_one |= has_short
                return before
            has_changed |= has_short
        return opened.close().interactions[0] if has_changed else item


class _Values(Literals):
    def spans(self, text: bytes) -> list[Span]:
        """A request is decoded before it is compared. A reply must get this run's value encoded as it was."""

        def note(written: bytes, value: bytes) -> bytes:
            if b"+" in written and value.replace(b"+", b" ") in self.table.keys() - {value}:
                return FORM_ENCODING_NOTE.encode()
            return encoding_note(separators_too=True).encode() if b"%" in written else b""

        found = (span for span in self.occurrences(text) if _is_whole(text, *span))
        return disjoint((start, end, self.table[value] + note(text[start:end], value)) for start, end, value in found)


def _is_whole(text: bytes, start: int, end: int, value: bytes) -> bool:
    """A time to the second is not the time with its fraction, and the 1 of "call_1" is no row's id."""
    before = text[max(0, start - 6) : start]
    if len(value) < _SHORTEST_QUOTE and (_GLUED_BEFORE.search(before) or _GLUED_AFTER.match(text, end)):
        return False
    goes_on = value[-1:].isdigit() and _MORE_AFTER.match(text, end)
    return not (goes_on or (value[:1].isdigit() and _MORE_BEFORE.search(unescaped(before))))
