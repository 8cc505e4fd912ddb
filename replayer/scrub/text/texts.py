"""A part of the traffic, cut into pieces that rules can change one by one. Joined, they are the same bytes again."""

import io
import re
from collections.abc import Mapping
from functools import lru_cache
from itertools import count, repeat
from operator import attrgetter
from typing import NamedTuple

from msgspec import Struct

from replayer.cassette.search import holds
from replayer.cassette.spelling import to_bytes
from replayer.placeholders import MARK, NUMBER, PLACEHOLDER_BYTES, read
from replayer.protocols.fields import Fields, Role
from replayer.scrub.text.envelope import Exchange
from replayer.scrub.text.roles import ALL_ENVELOPE, Label, label_of
from replayer.scrub.text.tokens import OUTSIDE, Slot, Syntax, cut

_MARK = MARK.encode()
_ERROR_NAMES = frozenset({"error", "message", "error_message", "error_description", "detail"})
_PLACEHOLDER_AS_A_NUMBER = re.compile(rb"[-\d.]*(?P<whole>%b)[\d.eE+-]*" % PLACEHOLDER_BYTES.pattern)


class Source(NamedTuple):
    """Where a text comes from."""

    exchange: Exchange
    # In words, for a report of a leak.
    place: str
    sent: bool

    def at(self, part: str) -> "Source":
        return self._replace(place=f"{self.place} {part}")


class Field(Struct, eq=False, gc=False):
    """A value with its label. Setting `value` changes the text that holds it. A body may have millions."""

    label: Label
    is_string: bool
    _pieces: list[bytes]
    index: int

    @property
    def value(self) -> bytes:
        return self._pieces[self.index]

    @value.setter
    def value(self, new: bytes) -> None:
        self._pieces[self.index] = new

    @property
    def name(self) -> str:
        return self.label.name

    @property
    def role(self) -> Role:
        return self.label.role


def concatenated(pieces: list[bytes]) -> bytes:
    """`bytes.join` needs 80 bytes for each piece, and a body may have millions."""
    buffer = io.BytesIO()
    buffer.writelines(pieces)
    return buffer.getvalue()


@lru_cache(maxsize=16384)
def _label_at(slot: Slot, rules: Fields | None) -> Label:
    return label_of(slot.path, rules)


class Text:
    """A URL, a block of headers, a body, an event or a frame."""

    __slots__ = ("envelope", "fields", "pieces", "rules", "source", "stream", "syntax")

    def __init__(
        self,
        data: bytes,
        syntax: Syntax,
        source: Source,
        rules: Fields | None,
        stream: object = None,
        after: Slot = OUTSIDE,
    ):
        """With no `rules`, all of it is content. Texts whose deltas may continue each other share a `stream`."""
        self.syntax = syntax
        self.source = source
        self.rules = rules
        self.stream = stream
        # The values, and what lies between them.
        self.pieces: list[bytes] = []
        self.fields: list[Field] = []
        # The fields that are not content.
        self.envelope: list[Field] = []
        if syntax is not Syntax.HEADERS:
            self.read(data, after)

    @classmethod
    def of_headers(cls, headers: Mapping[str, str], source: Source, rules: Fields | None = ALL_ENVELOPE) -> "Text":
        """Its pieces are the values, in order."""
        text = cls(b"", Syntax.HEADERS, source, rules)
        text.pieces += map(to_bytes, headers.values())
        labels = (label_of((to_bytes(name),), rules) for name in headers)
        text._keep([Field(label, True, text.pieces, index) for index, label in enumerate(labels)])
        return text

    def read(self, data: bytes, after: Slot = OUTSIDE) -> None:
        """Hold `data` from now on. Earlier fields no longer belong to this text."""
        self.pieces, slots = cut(data, self.syntax, after)
        labels, are_strings = map(_label_at, slots, repeat(self.rules)), map(attrgetter("is_string"), slots)
        self._keep(list(map(Field, labels, are_strings, repeat(self.pieces), count(1, 2))))

    def _keep(self, fields: list[Field]) -> None:
        self.fields = fields
        self.envelope = [field for field in fields if not field.label.is_content]

    @property
    def sent(self) -> bool:
        return self.source.sent

    @property
    def exchange(self) -> Exchange:
        return self.source.exchange

    @property
    def data(self) -> bytes:
        data = concatenated(self.pieces)
        if self.syntax is not Syntax.JSON or not holds(data, _MARK):
            return data
        for field in self.fields:
            if not field.is_string and _MARK in field.value and b'"' not in field.value:
                field.value = _PLACEHOLDER_AS_A_NUMBER.sub(self._as_valid_json, field.value)
        return concatenated(self.pieces)

    def _as_valid_json(self, found: re.Match[bytes]) -> bytes:
        if not read(found["whole"]).is_secret:
            return b'"%b%b"' % (NUMBER.encode(), found["whole"])
        # Nothing is filled in for a secret, and an SDK needs a number.
        return b'"%b"' % found["whole"] if self.sent else b"0"

    @property
    def error_fields(self) -> list[Field]:
        """Where a server says what went wrong. That is neither prompt nor answer, and it quotes ids and keys."""
        if self.sent or self.syntax is Syntax.HEADERS:
            return []
        fields = self.fields if self.rules is None else self.envelope
        if self.exchange.failed:
            return [field for field in fields if field.role is Role.OTHER and field.is_string]
        said = [field for field in fields if field.label.name in _ERROR_NAMES]
        return said if said and b'error"' in concatenated(self.pieces) else []
