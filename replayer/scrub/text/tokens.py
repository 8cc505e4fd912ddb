"""Where the values lie in a text, and under which names. Nothing is parsed into objects, so no byte is lost."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum, auto
from functools import lru_cache
from itertools import accumulate

from replayer.cassette.limits import MAX_NESTING
from replayer.cassette.spelling import to_text

# The keys as they are written, and a 0 for each step into an array, so that few paths are distinct.
Path = tuple[bytes | int, ...]


class Syntax(Enum):
    JSON = auto()
    # A URL, a form, or a message that may quote either.
    QUERY = auto()
    XML = auto()
    # An event whose data is not JSON.
    LINES = auto()
    HEADERS = auto()
    PLAIN = auto()


@dataclass(frozen=True, slots=True, eq=False)
class Slot:
    """Where a value stands. Equal ones are mostly one object, which makes a cheap key for a cache."""

    path: Path
    is_string: bool
    # How many brackets are open around it.
    depth: int


slot = lru_cache(maxsize=16384)(Slot)
OUTSIDE = slot((), False, 0)

# Any byte but a quote, a backslash or a line feed. `re` takes twice as long over a negated set.
_UNESCAPED = rb"[\0-\t\x0b-!#-\[\]-\xff]*+"
_CHARACTERS = rb"%b(?:\\.%b)*+" % (_UNESCAPED, _UNESCAPED)
_KEY = rb'"%b"\s*+:\s*+' % _CHARACTERS
_ENDS_A_NUMBER = rb"(?=\s*+(?:[,\]}]|\Z))"
# Digits inside a word are none: where JSON is broken, that word must stay whole to be searched.
_NUMBER = rb"(?<![\w.+/=%\\-])-?\d[-+.0-9eE]*+" + _ENDS_A_NUMBER
# A row of numbers, such as an embedding, is one value.
_NUMBERS = rb"%b(?:[-+.0-9eE, \r\n\t]*[-+.0-9eE]%b)?+" % (_NUMBER, _ENDS_A_NUMBER)
# All that is neither a string nor a number: brackets, keys, constants, and whatever is not JSON.
_NO_VALUE = rb'[^"0-9-]++|%b(?=[{\[]|true|false|null)|(?!%b)[0-9-]' % (_KEY, _NUMBER)
# A string may break off before its closing quote.
_CLOSING_QUOTE = rb'(?:(?!\A)")?+'
_GAP = rb'%b(?:%b)*+(?:%b(?="|%b))?+(?P<quote>")?+' % (_CLOSING_QUOTE, _NO_VALUE, _KEY, _NUMBER)
_GAP_AND_VALUE = re.compile(rb"(?!\Z)(%b)((?(quote)%b|(?:%b|\Z)))" % (_GAP, _CHARACTERS, _NUMBERS))
_IN_A_GAP = re.compile(
    rb'(?:"(?P<key>%b)"\s*+:\s*+)?(?:(?P<opening>[{\[])|true|false|null|(?P<end>"?\Z))|(?P<closing>[}\]])|(?P<comma>,)'
    % _CHARACTERS
)

_FLAT_TOKENS = {
    Syntax.QUERY: re.compile(rb"(?:^|[?&])(?P<key>[\w.%-]{1,64}+)=(?P<string>[^&#\s\"'<>]*+)"),
    Syntax.XML: re.compile(rb"<(?P<key>\w{1,64}+)>(?P<string>[^<]*+)"),
    Syntax.LINES: re.compile(rb"(?m)^(?P<key>data): ?(?P<string>[^\r\n]*+)"),
}


def cut(data: bytes, syntax: Syntax, after: Slot = OUTSIDE) -> tuple[list[bytes], list[Slot]]:
    """The pieces, in which gaps and values take turns from a gap to a gap, and the slot of each value.

    A string's quotes belong to the gaps. `after` is for a part of some JSON, and says what is open where it starts.
    """
    if syntax is Syntax.JSON:
        return _cut_json(data, after)
    if syntax is Syntax.PLAIN:
        return [b"", data, b""], [slot((), True, 0)]
    pieces: list[bytes] = []
    slots, position = [], 0
    for found in _FLAT_TOKENS[syntax].finditer(data):
        pieces += (data[position : found.start("string")], found["string"])
        slots.append(slot((found["key"],), True, 0))
        position = found.end()
    return [*pieces, data[position:]], slots


def _cut_json(data: bytes, after: Slot) -> tuple[list[bytes], list[Slot]]:
    # Each match gives four items: the nothing before it, its gap, the quote that ends that gap, and its value.
    pieces = _GAP_AND_VALUE.split(data)
    ends_in_a_gap = pieces[-3:-1] == [None, b""]
    del pieces[::2]
    pieces[len(pieces) - ends_in_a_gap :] = [] if ends_in_a_gap else [b""]
    slots = list(accumulate(pieces[:-1:2], _next_slot, initial=after))[1:]
    return (pieces, slots) if all(each.depth for each in set(slots)) else _inside_brackets(pieces, slots)


@lru_cache(maxsize=16384)
def _next_slot(previous: Slot, gap: bytes) -> Slot:
    """Traffic has few distinct gaps, so nearly every value is placed by one look-up."""
    depth, around = previous.depth, previous.path[:-1]
    for found in _marks_in(gap, previous):
        path = (*around, 0 if found["key"] is None else found["key"]) if depth else ()
        if found["opening"]:
            depth, around = depth + 1, path[:MAX_NESTING]
        elif found["closing"]:
            depth = max(depth - 1, 0)
            around = around[: max(depth - 1, 0)]
        elif found["end"] is not None:
            break
    return slot(path, bool(found["end"]), depth)


def _marks_in(gap: bytes, previous: Slot) -> Iterator[re.Match[bytes]]:
    return _IN_A_GAP.finditer(gap, previous.is_string and gap.startswith(b'"'))


def _inside_brackets(pieces: list[bytes], slots: list[Slot]) -> tuple[list[bytes], list[Slot]]:
    """What lies outside all brackets, such as an event's name, is part of a gap."""
    kept: list[bytes] = []
    start = 0
    for index in (2 * number + 1 for number, each in enumerate(slots) if each.depth):
        kept += (b"".join(pieces[start:index]), pieces[index])
        start = index + 1
    return [*kept, b"".join(pieces[start:])], [each for each in slots if each.depth]


def json_values(data: bytes) -> Iterator[tuple[Slot, int, int]]:
    """Each with its start and end, inside any quotes."""
    pieces, slots = cut(data, Syntax.JSON)
    ends = list(accumulate(map(len, pieces)))
    return zip(slots, ends[::2], ends[1::2], strict=False)


def indexed_paths(data: bytes) -> Iterator[Path]:
    """The path of each value in some JSON, with the real index for each step into an array."""
    pieces, slots = cut(data, Syntax.JSON)
    # For each open bracket.
    commas: list[int] = []
    for previous, gap, here, value in zip([OUTSIDE, *slots], pieces[::2], slots, pieces[1::2], strict=False):
        for found in _marks_in(gap, previous):
            if found["opening"]:
                commas.append(0)
            elif found["closing"]:
                del commas[-1:]
            elif found["comma"] and commas:
                commas[-1] += 1
        yield tuple(index if step == 0 else step for step, index in zip(here.path, commas, strict=False))
        if commas and not here.is_string:
            commas[-1] += value.count(b",")


def json_unquote(content: bytes) -> str:
    text = to_text(content)
    try:
        return str(json.loads(f'"{text}"', strict=False)) if "\\" in text else text
    except ValueError:
        return text
