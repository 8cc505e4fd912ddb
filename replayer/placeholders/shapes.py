"""The shapes that a bound placeholder can name. To add one, add it to `_SHAPES`.

A shape is spelled as the value's prefix, if it has one, a name, and a length if that counts: `org-a24` is "org-" and
24 letters or digits.
"""

import re
from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple
from zlib import crc32

UUID = r"[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}"
NUMBER = r"-?\d{1,100}(?:\.\d+)?(?:[eE][-+]?\d{1,3})?"
AWS_REGION = r"[a-z]{2}(?:-gov|-iso[a-z]?)?-[a-z]{4,9}-\d{1,12}"
GOOGLE_REGION = r"[a-z]{2,12}-[a-z]{4,9}\d{1,12}"


class _ExampleSeed(NamedTuple):
    """What an example is made from."""

    kind: str
    number: str
    length: int

    def digits(self, length: int) -> str:
        # Digits are in every alphabet. They follow from the placeholder, so that every process makes the same.
        checksum = f"{crc32(f'{self.kind} {self.number}'.encode()):010}"[::-1]
        return f"10{checksum}".ljust(length, "0")[:length]


class _Shape(NamedTuple):
    # For a whole value, or for each character where the length counts.
    pattern: str
    example: Callable[[_ExampleSeed], str]
    has_length: bool = False
    # A region keeps its continent for the code that reads it, yet any other region matches.
    prefix_counts: bool = True


def _digits(seed: _ExampleSeed) -> str:
    return seed.digits(seed.length)


def _constant(pattern: str, example: str) -> _Shape:
    return _Shape(pattern, lambda seed: example)


_SHAPES = {
    # Only format 3 has these two.
    "number": _Shape(r"\d{4,40}", lambda seed: seed.digits(9)),
    "fraction": _constant(r"\d+\.\d{6,}(?:e-\d+)?", "0.500001"),
    "port": _constant(r"\d{4,5}", "50000"),
    "address": _constant(r"[0-9a-fA-F]{6,16}(?!\w)", "7f0000000010"),
    "tempname": _Shape(r"[a-z0-9_]{8}", lambda seed: seed.digits(8)),
    "uuid": _Shape(UUID, lambda seed: f"{seed.digits(8)}-0000-4000-8000-{seed.digits(12)}"),
    "aws": _Shape(AWS_REGION, lambda seed: f"replayer-{seed.number}", prefix_counts=False),
    "gcp": _Shape(GOOGLE_REGION, lambda seed: f"replayer{seed.number}", prefix_counts=False),
    "d": _Shape(r"\d", _digits, has_length=True),
    "h": _Shape(r"[0-9a-f]", _digits, has_length=True),
    "a": _Shape(r"[\w-]", _digits, has_length=True),
    "b": _Shape(r"[\w+/-]", _digits, has_length=True),
    "name": _Shape(r"[^\s/]+", lambda seed: f"replayer-{seed.kind}-{seed.number}"),
}
_PREFIX = r"(?:[a-z]{2,15}[_-]){0,2}?"
_NAMES = "|".join(name + r"\d{1,3}" * shape.has_length for name, shape in _SHAPES.items())
SPELLING = rf"{_PREFIX}(?:{_NAMES})"

_PARTS = re.compile(r"(?P<prefix>.*[_-])?(?P<name>[a-z]+)(?P<length>\d*)")
_SEVERAL_WORDS = re.compile(r"[a-z]+(?:[_-][a-z]+)+")
# The identifiers that providers issue, such as OpenAI's "org-…" and Anthropic's "wrkspc_…".
_ISSUED = re.compile(r"(?P<prefix>[a-z]{2,15}[_-])(?P<rest>(?=[a-z]*[A-Z\d])[A-Za-z0-9]{20,64})")


def of_random(value: str) -> str:
    """The shape of a value that is drawn anew in each run. The next may use more of its alphabet than this one did."""
    if re.fullmatch(UUID, value):
        return "uuid"
    if len(value) >= 16 and value.isdigit():
        return f"d{len(value)}"
    return f"{'h' if re.fullmatch('[0-9a-f]+', value) else 'a'}{len(value)}"


def of_account(value: str) -> str:
    if re.fullmatch(AWS_REGION, value):
        return f"{value.rsplit('-', 2)[0]}-aws"
    if re.fullmatch(GOOGLE_REGION, value) and re.search("north|south|east|west|central", value):
        return f"{value.partition('-')[0]}-gcp"
    if re.fullmatch(r"[0-9]{6,64}", value):
        return f"d{len(value)}"
    if re.fullmatch(rf"{UUID}|[0-9a-f]{{32,64}}", value):
        return of_random(value)
    issued = _ISSUED.fullmatch(value)
    return f"{issued['prefix']}a{len(issued['rest'])}" if issued else "name"


@lru_cache(maxsize=256)
def pattern_of(spelling: str) -> re.Pattern[str]:
    prefix, shape, length = _parts(spelling)
    pattern = f"{shape.pattern}{{{length}}}" if shape.has_length else shape.pattern
    return re.compile(f"{prefix if shape.prefix_counts else ''}{pattern}", re.ASCII)


def fits(spelling: str, value: str) -> bool:
    _, shape, _ = _parts(spelling)
    is_a_phrase = shape.has_length and _SEVERAL_WORDS.fullmatch(value)
    return not is_a_phrase and pattern_of(spelling).fullmatch(value) is not None


@lru_cache(maxsize=256)
def example(spelling: str, kind: str, number: str) -> str:
    """A made-up value of the shape. Another kind or number gives another."""
    prefix, shape, length = _parts(spelling)
    return prefix + shape.example(_ExampleSeed(kind, number, length))


def _parts(spelling: str) -> tuple[str, _Shape, int]:
    parts = _PARTS.fullmatch(spelling)
    assert parts
    return parts["prefix"] or "", _SHAPES[parts["name"]], int(parts["length"] or 0)
