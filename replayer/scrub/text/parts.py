"""Cutting a conversation's requests into parts, so that what one repeats from another is scrubbed once."""

import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from itertools import chain, groupby
from operator import attrgetter

from msgspec import Struct

from replayer.cassette.limits import JSON_STRING
from replayer.cassette.references import decode_array, decode_object
from replayer.scrub.text.tokens import OUTSIDE, Slot, slot

# Some JSON, after what is open where it starts.
Part = tuple[Slot, bytes]

_BEFORE_A_MEMBER = re.compile(rb"\s*[{,]\s*(%b)\s*:\s*" % JSON_STRING)
_BEFORE_AN_ITEM = re.compile(rb"\s*[\[,]\s*")
_AFTER_A_MEMBER = re.compile(rb"\s*[,}]")
_AT_THE_TOP = slot((0,), False, 1)


class _Stretch(Struct, eq=False, gc=False):
    """What lies between two cuts."""

    after: Slot
    data: bytes
    first_body: int
    last_body: int


def in_parts(bodies: list[bytes]) -> list[list[Part]]:
    """Each body as parts that join to it again. What comes and goes together, such as a list of tools, is one part."""
    known: dict[Part, _Stretch] = {}
    by_body = [list(_stretches(body, number, known)) for number, body in enumerate(bodies)]

    @cache
    def merged(*run: _Stretch) -> Part:
        return run[0].after, b"".join([stretch.data for stretch in run])

    holders = attrgetter("first_body", "last_body")
    return [[merged(*run) for _, run in groupby(stretches, holders)] for stretches in by_body]


def _stretches(body: bytes, number: int, known: dict[Part, _Stretch]) -> Iterator[_Stretch]:
    start, after = 0, OUTSIDE
    for end, following in chain(_cuts_in(body), [(len(body), OUTSIDE)]):
        if (stretch := known.get(part := (after, body[start:end]))) is None:
            stretch = known[part] = _Stretch(*part, number, number)
        stretch.last_body = number
        yield stretch
        start, after = end, following


def _cuts_in(body: bytes) -> Iterator[tuple[int, Slot]]:
    """After each member of a JSON object, and after each object in a member that is an array."""
    end = 0
    with suppress(ValueError, RecursionError):
        for value in decode_object(body).values():
            key = _BEFORE_A_MEMBER.match(body, end)
            assert key
            position, end = key.end(), key.end() + len(value)
            # Where a key is repeated, the decoder gives its last value.
            if not (body.startswith(memoryview(value), position) and _AFTER_A_MEMBER.match(body, end)):
                return
            in_the_array = slot((key[1][1:-1], 0), False, 2)
            for item in decode_array(value) if body.startswith(b"[", position) else ():
                gap = _BEFORE_AN_ITEM.match(body, position)
                assert gap
                position = gap.end() + len(item)
                if body.startswith(b"}", position - 1):
                    yield position, in_the_array
            yield end, _AT_THE_TOP
