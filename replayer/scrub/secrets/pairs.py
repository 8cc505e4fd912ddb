"""Secrets whose name is itself a value: in lists of headers or variables, and in the maps of a gRPC message."""

import re
from collections.abc import Iterator
from itertools import chain

from replayer.cassette.search import matches, starts_of
from replayer.scrub.secrets.places import is_secret_in_content, shortest_secret_under
from replayer.scrub.text.literals import unescaped
from replayer.scrub.text.texts import Text
from replayer.scrub.text.tokens import Syntax

# Every credential's name holds one of these. A search for one at a time can skip ahead to it.
NAME_STEMS = (b"key", b"token", b"secret", b"pass", b"pwd", b"_pat", b"auth", b"credential", b"jwt")
REST_OF_A_NAME = rb"[\w-]{0,24}+"
_LONGEST_NAME = 48
# How far before its name a value may start.
_REACH = 2000

# These read JSON at any depth of nesting, Python's `repr` and YAML.
_QUOTE = rb"""\\{0,7}["']"""
_SPACE = rb"(?:\s|\\{1,4}[nrt]){0,80}+"
_COLON = rb"(?:%b)?\s?:\s?(?:%b)?" % (_QUOTE, _QUOTE)
_NEXT = rb"(?:%b)?,?%b(?:%b)?" % (_QUOTE, _SPACE, _QUOTE)
# Such as `"type": "plain"`, between the two.
_OTHERS = rb"(?:(?!(?:name|key)\b)\w{1,24}+%b[\w.-]{1,40}+%b){0,2}?" % (_COLON, _NEXT)
_SECRET = rb"""(?:[A-Za-z-]{3,12} )?(?P<secret>[^\s"'\\]{12,}+)"""
# By number, an entry has its value in field 2, and a Struct's string is one level further down.
_VALUE = rb"(?:[a-z_]{0,16}value|2)%b(?:\{%b(?:3|string_?value)%b)?%b" % (_COLON, _QUOTE, _COLON, _SECRET)

_NAME_ENDS = {stem: re.compile(stem + REST_OF_A_NAME + rb"""(?=["'\\\r\n])""") for stem in NAME_STEMS}
_NAME = re.compile(rb"(?:\\[nrt])?([\w-]+)\Z")
_VALUE_AFTER = re.compile(_NEXT + _OTHERS + _VALUE, re.IGNORECASE)
_SECOND_OF_TWO = re.compile(rb"%b,%bb?%b%b%b%b[\])]" % (_QUOTE, _SPACE, _QUOTE, _SECRET, _QUOTE, _SPACE))
_FIRST_OF_TWO = re.compile(rb"[\[(]%bb?%b\Z" % (_SPACE, _QUOTE))
_VALUE_BEFORE = re.compile(
    rb"value%b%b%b%b[a-z_]{0,16}(?:name|key)%b\Z" % (_COLON, _SECRET, _NEXT, _OTHERS, _COLON), re.IGNORECASE
)


def secrets_in_pairs(text: bytes, lowered: bytes) -> Iterator[bytes]:
    for stem, pattern in _NAME_ENDS.items():
        for end in (found.end() for found in matches(stem, pattern, lowered)):
            name = name_ending_at(text, end)
            if name and _may_name_one(name[1]):
                found = _value_of(text, *name.span(1))
                if found and is_secret_in_content(name[1], found["secret"]):
                    yield found["secret"]


def secrets_across_fields(texts: list[Text]) -> Iterator[bytes]:
    """The search of all traffic sees each JSON value alone, so a text that has such a name is searched whole."""
    texts = [text for text in texts if text.syntax is Syntax.JSON]
    strings = [[field.value for field in text.fields if field.is_string] for text in texts]
    short = [value for value in chain.from_iterable(strings) if len(value) <= _LONGEST_NAME]
    names = set(filter(_may_name_one, set(_with_a_stem(short))))
    for text, values in zip(texts, strings, strict=True) if names else ():
        if not names.isdisjoint(values):
            whole = unescaped(b"".join(text.pieces))
            yield from secrets_in_pairs(whole, whole.lower())


def _with_a_stem(pieces: list[bytes]) -> Iterator[bytes]:
    """There may be millions, so they are searched as one text."""
    joined = b"\0".join([*pieces, b""])
    lowered = joined.lower()
    for start in chain.from_iterable(starts_of(stem, lowered) for stem in NAME_STEMS):
        yield joined[joined.rfind(b"\0", 0, start) + 1 : joined.index(b"\0", start)]


def name_ending_at(text: bytes, end: int) -> re.Match[bytes] | None:
    return _NAME.search(text, max(0, end - _LONGEST_NAME), end)


def _value_of(text: bytes, start: int, end: int) -> re.Match[bytes] | None:
    if _FIRST_OF_TWO.search(text, max(0, start - 100), start):
        return _SECOND_OF_TWO.match(text, end)
    return _VALUE_AFTER.match(text, end) or _VALUE_BEFORE.search(text, max(0, start - _REACH), start)


def _may_name_one(name: bytes) -> bool:
    """A bare "key" is far more often the name of a pair's first member."""
    return name.lower() != b"key" and shortest_secret_under(name) is not None
