"""Finding any number of byte strings at once, in linear time, also where they are written with escapes."""

import re
import sys
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Mapping
from itertools import compress, count, repeat
from typing import Literal

from replayer.cassette.search import Span, holds, matches, splice, starts_of

__all__ = ["Literals", "Span", "disjoint", "splice", "unescaped"]

# Up to this many values, one search for each is faster than an index.
_FEW = 48
_WORD_FORMATS: dict[int, Literal["Q", "I"]] = {8: "Q", 4: "I"}
# A character as JSON or a URL may write it, at any depth of nesting. Surrogates and control characters stay escaped.
_JSON_ESCAPE = re.compile(rb"\\\\{0,7}(?:/|u(?!00[01]|[dD][89a-fA-F])([0-9a-fA-F]{4}))")
_ASCII_JSON_ESCAPE = re.compile(rb"\\\\{0,7}(?:/|u(00[2-7][0-9a-fA-F]))")
_ENDS_IN_AN_ESCAPE = re.compile(rb"(?:\\u(?!003\d)[0-9a-fA-F]{4}|%(?!3\d)[0-9a-fA-F]{2})\Z")
_URL_ESCAPE = re.compile(rb"%(?:25){0,3}([0-9a-fA-F]{2})")


class Literals:
    """A table of values and their replacements."""

    def __init__(self, table: Mapping[bytes, bytes]) -> None:
        self.table = table
        # No such value holds the escape of any other character, of which some languages have millions.
        self._is_ascii = all(value.isascii() for value in table)
        self._searched: list[bytes] = []
        # Word width -> word -> the offset and length of each value that holds the word.
        self._index: dict[int, dict[int, tuple[tuple[int, int], ...]]] = {}
        for value in table:
            width = 8 if len(value) >= 15 else 4
            if len(table) <= _FEW or len(value) < 7:
                self._searched.append(value)
                continue
            # Wherever the value lies, one of these consecutive words is aligned in the text.
            words, first = self._index.setdefault(width, {}), (len(value) + 1) // 2 - width
            for offset in range(first, first + width):
                word = int.from_bytes(value[offset : offset + width], sys.byteorder)
                if (place := (offset, len(value))) not in (places := words.get(word, ())):
                    words[word] = (*places, place)

    def occurrences(self, text: bytes) -> list[Span]:
        """Every occurrence with its value, overlapping ones too, in no order."""
        found = list(self._find(text))
        if self.table and (escapes := _escapes(text, only_ascii=self._is_ascii)):
            # Where each escape lies in the plain text, and how much longer the original is up to there.
            places, extra = [], [0]
            for start, end, plain in escapes:
                places.append(start - extra[-1])
                extra.append(extra[-1] + end - start - len(plain))
            for start, end, value in self._find(splice(text, escapes)):
                before, through = bisect_left(places, start), bisect_left(places, end)
                if before < through:
                    found.append((start + extra[before], end + extra[through], value))
        return found

    def spans(self, text: bytes) -> list[Span]:
        return disjoint((start, end, self.table[value]) for start, end, value in self.occurrences(text))

    def replace(self, text: bytes) -> bytes:
        return splice(text, self.spans(text))

    def _find(self, text: bytes) -> Iterator[Span]:
        for start, value in self._starts(text):
            end = start + len(value)
            # A number inside a longer number is another number.
            if not (value.isdigit() and (_follows_a_digit(text, start) or text[end : end + 1].isdigit())):
                yield start, end, value

    def _starts(self, text: bytes) -> Iterator[tuple[int, bytes]]:
        for value in self._searched:
            yield from zip(starts_of(value, text), repeat(value))
        for width, index in self._index.items():
            words = memoryview(text)[: len(text) - len(text) % width].cast(_WORD_FORMATS[width])
            for number in compress(count(), map(index.__contains__, words)):
                for offset, length in index[words[number]]:
                    start = number * width - offset
                    if start >= 0 and (value := text[start : start + length]) in self.table:
                        yield start, value


def _follows_a_digit(text: bytes, start: int) -> bool:
    """The last digit of an escape, as in "%20" or "\\u2019", is none."""
    return text[start - 1 : start].isdigit() and not _ENDS_IN_AN_ESCAPE.search(text, max(0, start - 6), start)


def _escapes(text: bytes, *, only_ascii: bool = False) -> list[Span]:
    pattern, marker = (_ASCII_JSON_ESCAPE, b"\\u00") if only_ascii else (_JSON_ESCAPE, b"\\u")
    in_json = pattern.finditer(text) if holds(text, b"\\/", marker) else ()
    in_urls = matches(b"%", _URL_ESCAPE, text)
    return sorted(
        [(*found.span(), chr(int(found[1] or b"2f", 16)).encode()) for found in in_json]
        + [(*found.span(), bytes([int(found[1], 16)])) for found in in_urls]
    )


def unescaped(text: bytes) -> bytes:
    return splice(text, _escapes(text)) if b"\\" in text or b"%" in text else text


def disjoint(spans: Iterable[Span]) -> list[Span]:
    """The spans in order. One inside another is dropped, and one that reaches past another is shortened."""
    kept, position = [], 0
    for start, end, new in sorted(spans, key=lambda span: (span[0], -span[1])):
        if end > position:
            kept.append((max(start, position), end, new))
            position = end
    return kept
