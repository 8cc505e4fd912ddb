"""Where the values lie in a text, and under which names. Nothing is parsed into objects, so no byte is lost."""

import json
import re
from collections.abc import Iterator
from enum import Enum, auto

from replayer.cassette.limits import MAX_NESTING

# The keys as they are written, and a number for each step into an array.
Path = tuple[bytes | int, ...]
# A value's path, its start and end inside any quotes, and whether it is a string.
Token = tuple[Path, int, int, bool]


class Syntax(Enum):
    JSON = auto()
    # A URL, a form, or a message that may quote either.
    QUERY = auto()
    XML = auto()
    # An event whose data is not JSON.
    LINES = auto()
    HEADERS = auto()
    PLAIN = auto()


_CHARACTERS = rb'[^"\\\n]*+(?:\\.[^"\\\n]*+)*+'
_KEY = rb'"(?P<key>%b)"\s*+:\s*+' % _CHARACTERS
# A text may break off before the closing quote.
_STRING = rb'"(?P<string>%b)"?' % _CHARACTERS
# Digits inside a word are none: where JSON is broken, that word must stay whole to be searched.
_NUMBER = rb"(?<![\w.+/=%\\-])-?\d[\d.eE+-]*+(?=\s*+(?:[,\]}]|\Z))"
# A row of numbers, such as an embedding, is one token.
_NUMBERS = rb"(?P<numbers>%b(?:\s*+,\s*+%b)*+)" % (_NUMBER, _NUMBER)
_CONSTANT = rb"(?P<constant>true|false|null)"
_OPENING, _CLOSING = rb"(?P<opening>[{\[])", rb"(?P<closing>[}\]])"
_JSON_TOKEN = re.compile(rb"(?:%b)?(?:%b|%b|%b|%b)|%b" % (_KEY, _STRING, _NUMBERS, _CONSTANT, _OPENING, _CLOSING))

_FLAT_TOKENS = {
    Syntax.QUERY: re.compile(rb"(?:^|[?&])(?P<key>[\w.%-]{1,64}+)=(?P<string>[^&#\s\"'<>]*+)"),
    Syntax.XML: re.compile(rb"<(?P<key>\w{1,64}+)>(?P<string>[^<]*+)"),
    Syntax.LINES: re.compile(rb"(?m)^(?P<key>data): ?(?P<string>[^\r\n]*+)"),
}


def tokens(data: bytes, syntax: Syntax) -> Iterator[Token]:
    if syntax is Syntax.JSON:
        return json_tokens(data)
    if syntax is Syntax.PLAIN:
        return iter([((), 0, len(data), True)])
    return (((found["key"],), *found.span("string"), True) for found in _FLAT_TOKENS[syntax].finditer(data))


def json_tokens(data: bytes, *, count_items: bool = False) -> Iterator[Token]:
    """What lies outside all brackets, such as an event's name, is passed over.

    Every array index is 0 unless `count_items` asks, so that few paths are distinct.
    """
    outer: list[tuple[Path, int]] = []
    path: Path = ()
    index = 0
    for found in _JSON_TOKEN.finditer(data):
        kind, key = found.lastgroup, found["key"]
        if kind == "closing":
            path, index = outer.pop() if outer else ((), 0)
            continue
        here = (*path, index if key is None else key) if outer else ()
        if count_items:
            index += 1 + (found["numbers"] or b"").count(b",")
        if kind == "opening":
            outer.append((path, index))
            path, index = here[:MAX_NESTING], 0
        elif outer and kind in ("string", "numbers"):
            yield here, *found.span(kind), kind == "string"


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
