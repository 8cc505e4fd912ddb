"""Cutting a conversation's requests into parts, so that what one repeats from another is scrubbed once."""

import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import groupby

from replayer.cassette.limits import JSON_STRING
from replayer.cassette.references import decode_array, decode_object
from replayer.scrub.tokens import OUTSIDE, Slot, slot

# Some JSON, after what is open where it starts.
Part = tuple[Slot, bytes]

_BEFORE_A_MEMBER = re.compile(rb"\s*[{,]\s*(%b)\s*:\s*" % JSON_STRING)
_BEFORE_AN_ITEM = re.compile(rb"\s*[\[,]\s*")
_AFTER_A_MEMBER = re.compile(rb"\s*[,}]")
_AT_THE_TOP = slot((0,), False, 1)


def in_parts(bodies: list[bytes]) -> list[list[Part]]:
    """Each body as parts that join to it again. What comes and goes together, such as a list of tools, is one part."""
    # For each small part, the first body that holds it and the last.
    lives: dict[Part, list[int]] = {}
    cuts = []
    for number, body in enumerate(bodies):
        start, after, own = 0, OUTSIDE, []
        for end, following in (*_cuts_in(body), (len(body), OUTSIDE)):
            life = lives.setdefault((after, body[start:end]), [number, number])
            life[1] = number
            own.append((life, after, start, end))
            start, after = end, following
        cuts.append(own)
    known: dict[Part, Part] = {}

    def merged(body: bytes, run: list[tuple[list[int], Slot, int, int]]) -> Part:
        (_, after, start, _), (*_, end) = run[0], run[-1]
        return known.setdefault(part := (after, body[start:end]), part)

    return [
        [merged(body, list(run)) for _, run in groupby(own, lambda cut: cut[0])]
        for body, own in zip(bodies, cuts, strict=True)
    ]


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
