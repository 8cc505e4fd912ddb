"""A piece of traffic cut into named fields, whatever its syntax. Joining the pieces gives back the same bytes."""

import json
import re
from collections.abc import Callable, Iterator
from enum import Enum
from os import urandom
from typing import NamedTuple

from replayer.cassette import Interaction
from replayer.cassette.jsonpath import JsonPath
from replayer.cassette.limits import JSON_STRING
from replayer.scrub.roles import USER_DATA, USER_LISTS, Role, role_of
from replayer.scrub.shapes import PLACEHOLDER

# Joins events or headers into one text, so that one scan covers them all. No traffic holds it, and no value spans it.
SEPARATOR = b"\n\0%b\n" % bytes(14 + byte % 14 for byte in urandom(12))

_STRING = rb'[^"\\\n]*+(?:\\.[^"\\\n]*+)*+'
_OBJECT_DEPTH = 24
_OBJECT = (rb'\{(?:[^{}"]++|"%b"|' % _STRING) * _OBJECT_DEPTH + rb"(?!)" + rb")*+\}" * _OBJECT_DEPTH
_USER_LEAD = rb'(?:%b)"\s*+:\s*+(?=\{)|(?:%b)"\s*+:\s*+\[\s*+(?=\{)' % (
    "|".join(USER_DATA).encode(),
    "|".join(USER_LISTS).encode(),
)
_JSON_LEAD = rb'"(?:[\w.$-]{1,64}+"\s*+:\s*+(?:"|(?=[-\d\[]))|%b)' % _USER_LEAD
_JSON_TOKEN = re.compile(JSON_STRING + rb"(?:\s*+:)?|[\[\]{},]", re.DOTALL)
_UNQUOTED_PLACEHOLDER = re.compile(rb"[:,\[]\s*-?replayer-")
_ERROR_NAMES = frozenset({"error", "message", "error_message", "error_description", "detail"})
_STRING_OR_NUMBER = re.compile(JSON_STRING + rb"|-?(%b)[\d.]*" % PLACEHOLDER.pattern)


class Syntax(Enum):
    """Each pattern has two groups: a field's lead, which is its name with the punctuation, and its value."""

    JSON = rb'(%b)((?<=")%b|-?\d[\d.eE+-]*+|\[\s*+"[\w\s",-]*+\]|(?:%b(?:\s*+,\s*+(?=\{))?)++)' % (
        _JSON_LEAD,
        _STRING,
        _OBJECT,
    )
    QUERY = rb"((?:^|[?&])[\w.%-]{1,64}+=)([^&#\s\"'<>]*+)"
    HEADERS = rb"(?s)((?<![^\n]):?[^\0\n:]{1,200}+: )((?:[^\n]++|\n(?!\0))*+)"
    XML = rb"(<\w{1,64}+>)([^<]*+)"
    LINES = rb"((?<![^\n])data: ?)([^\r\n]*+)"
    # An error in plain words is one field with no name.
    PROSE = rb"(?s)(\A)(.+)"
    PLAIN = rb"((?!))()"


class Field(NamedTuple):
    role: Role
    name: str
    lead: bytes
    value: bytes

    @property
    def is_string(self) -> bool:
        """Only JSON has other types."""
        return self.lead.endswith(b'"') or not self.lead.startswith(b'"')


class Text:
    """A URL, a block of headers, a body, or a run of events or frames."""

    __slots__ = ("_edits", "exchange", "fields", "in_token_exchange", "parts", "place", "sent", "stream", "syntax")

    def __init__(self, data: bytes, syntax: Syntax, place: str, *, sent: bool, stream: object = None) -> None:
        self.syntax = syntax
        self.place = place
        self.sent = sent
        # Shared by the texts whose deltas may continue each other.
        self.stream = stream
        self.exchange: Interaction | None = None
        self.in_token_exchange = False
        # What lies between fields, then a lead, then its value, and so on.
        self.parts: list[bytes] = [data] if syntax is Syntax.PLAIN else re.split(syntax.value, data)
        # Each distinct one, once. `Field(...)` would add a Python call for each.
        self.fields = [tuple.__new__(Field, role_of(pair[0]) + pair) for pair in dict.fromkeys(self._pairs())]
        self._edits: dict[tuple[bytes, bytes], bytes] = {}

    def _pairs(self) -> Iterator[tuple[bytes, bytes]]:
        return zip(self.parts[1::3], self.parts[2::3], strict=True)

    @property
    def pieces(self) -> list[bytes]:
        """Where to look for values. In a URL or form, a value may itself hold the "&" and "=" that divide fields."""
        return [b"".join(self.parts)] if self.syntax is Syntax.QUERY else self.parts

    @property
    def error_fields(self) -> list[Field]:
        """Where a provider says what went wrong. That is neither prompt nor answer, and it quotes ids and keys."""
        reply = self.exchange and self.exchange.response
        if self.sent or not reply or self.syntax is Syntax.HEADERS:
            return []
        if reply.status >= 400:
            return [field for field in self.fields if field.role is Role.OTHER or field.name in _ERROR_NAMES]
        said = [field for field in self.fields if field.name in _ERROR_NAMES]
        return said if said and b'error"' in b"".join(self.parts) else []

    def edit(self, field: Field, value: bytes) -> None:
        """Give a field another value, once `apply_edits` runs. The first rule to ask wins."""
        self._edits.setdefault((field.lead, field.value), value)

    def amend(self, field: Field, change: Callable[[bytes], bytes]) -> None:
        """Change a part of a field, on top of what other rules did to it."""
        key = field.lead, field.value
        if (new := change(self._edits.get(key, field.value))) != field.value:
            self._edits[key] = new

    def apply_edits(self) -> None:
        if self._edits:
            self.parts[2::3] = map(self._edits.get, self._pairs(), self.parts[2::3])
            self._edits = {}
        if self.syntax is Syntax.QUERY:
            self.parts[:] = self.pieces

    def rewrite(self, data: bytes) -> None:
        self.parts[:] = re.split(self.syntax.value, data)

    @property
    def data(self) -> bytes:
        data = b"".join(self.parts)
        if self.syntax is Syntax.JSON and b"replayer-" in data and _UNQUOTED_PLACEHOLDER.search(data):
            # A placeholder took a number's place. The matcher needs it as a string, and an SDK needs a number.
            return _STRING_OR_NUMBER.sub(
                lambda found: (b'"%b"' % found[1] if self.sent else b"0") if found[1] else found[0], data
            )
        return data


def json_strings(data: bytes) -> Iterator[tuple[JsonPath, int, int]]:
    """The path of each string value, and where it lies inside its quotes. Slow, so only for the user's own rules."""
    path: list[str | int] = []
    for token in _JSON_TOKEN.finditer(data):
        text = token[0]
        if text in (b"{", b"["):
            path.append("" if text == b"{" else 0)
        elif text.endswith(b'"'):
            yield tuple(path), token.start() + 1, token.end() - 1
        elif not path:
            continue
        elif text in (b"}", b"]"):
            path.pop()
        elif text != b",":
            path[-1] = json_unquote(text[1 : text.rindex(b'"')])
        elif isinstance(path[-1], int):
            path[-1] += 1


def json_unquote(content: bytes) -> str:
    text = to_text(content)
    try:
        return str(json.loads(f'"{text}"', strict=False)) if "\\" in text else text
    except ValueError:
        return text


def json_spellings(value: bytes, depth: int = 3) -> set[bytes]:
    """A value as it is, and as JSON strings write it, nested up to `depth` deep."""
    spellings = {value}
    if not value.isascii() or re.search(rb'["\\\0-\x1f]', value):
        for _ in range(depth):
            spellings |= {
                to_bytes(json.dumps(to_text(inner), ensure_ascii=escaped)[1:-1])
                for inner in spellings
                for escaped in (True, False)
            }
    return spellings


def to_bytes(text: str) -> bytes:
    try:
        return text.encode(errors="surrogateescape")
    except UnicodeEncodeError:  # Half of a surrogate pair, from JSON.
        return text.encode(errors="backslashreplace")


def to_text(data: bytes) -> str:
    return data.decode(errors="surrogateescape")
