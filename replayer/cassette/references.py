"""References from a JSON body to what an earlier one holds: how they are spelled, and putting the values back.

    {"$same": "request 1 $.tools"}                            that value
    [{"$same": "request 2 $.messages[:-1]"}, ...]             those items, in this array
    {"$join": [{"$same": "request 2 $.prompt[:]"}, "more"]}   one string, from those lines and this text

All JSON here is text with no whitespace between its tokens, so every spelling survives.
"""

import re
from functools import lru_cache

import msgspec
from msgspec import Raw

from replayer.cassette.jsonpath import JsonPath, format_path, parse_path
from replayer.cassette.limits import JSON_STRING, MAX_BODY, MAX_FILE, check_size
from replayer.cassette.packing import BlockPool, Packed, unpack
from replayer.cassette.search import holds
from replayer.errors import CassetteError

LINE_END = rb"\n"

decode_object = msgspec.json.Decoder(dict[str, Raw]).decode
decode_array = msgspec.json.Decoder(list[Raw]).decode

_PIECE = re.compile(rb'\{"\$same":(?P<target>%b)\}|%b' % (JSON_STRING, JSON_STRING))
_PIECES = rb'(?:(?:\{"\$same":%b\}|%b),?)*+' % (JSON_STRING, JSON_STRING)
_REFERENCE = re.compile(rb'\{"\$(?:same":(?P<target>%b)|join":\[(?P<pieces>%b)\])\}' % (JSON_STRING, _PIECES))
_TARGET = re.compile(r"(?P<label>[^$]+) (?P<path>\$.*?)(?:\[(?P<start>\d{1,9})?(?P<colon>:)(?P<stop>-?\d{1,9})?\])?")
_WHOLE = slice(0, None)


def same(label: str, path: JsonPath) -> bytes:
    return msgspec.json.encode({"$same": f"{label} {format_path(path)}"})


def same_range(label: str, path: JsonPath, skipped: int, dropped: int) -> bytes:
    """The end is counted from the end, so that an edit inside the range moves neither bound."""
    return msgspec.json.encode({"$same": f"{label} {format_path(path)}[{skipped or ''}:{-dropped or ''}]"})


def join(pieces: list[bytes]) -> bytes:
    return b'{"$join":[%b]}' % b",".join(pieces)


def has_reserved_key(tokens: bytes) -> bool:
    """Such a body can't be stored as JSON, where its own key would be read as a reference."""
    return holds(tokens, b'"$same":', b'"$join":')


class Expander:
    """Takes one cassette's JSON bodies in the file's order."""

    def __init__(self) -> None:
        self.blocks = BlockPool()
        self._bodies: dict[str, Packed] = {}
        self._values: dict[tuple[str, JsonPath], Packed] = {}
        self._added_to_body = self._added_to_file = 0

    def expand(self, tokens: bytes, label: str | None) -> bytes:
        if b"$" in tokens:
            self._added_to_body = 0
            tokens = _REFERENCE.sub(self._replacement, tokens)
        if label is not None:
            if label in self._bodies:
                raise CassetteError(f'two bodies have the label "{label}"')
            self._bodies[label] = self.blocks.pack(tokens)
        return tokens

    def _replacement(self, found: re.Match[bytes]) -> bytes:
        if found["target"]:
            return self._resolve(found["target"], found.string[found.start() - 1 : found.start()])
        pieces = _PIECE.finditer(found["pieces"])
        return b'"%b"' % b"".join(
            self._resolve(each["target"], b'"') if each["target"] else each[0][1:-1] for each in pieces
        )

    def _resolve(self, spelled: bytes, follows: bytes) -> bytes:
        """`follows` is the byte before the place to fill: a quote inside a string."""
        try:
            label, path, bounds = _read_target(spelled)
            data = self._value(label, path)
            if bounds or follows == b'"':
                data = _range_of(data, bounds or _WHOLE, follows)
        except (ValueError, LookupError):
            raise CassetteError(
                f'the "$same" reference to {spelled.decode()} finds nothing in an earlier body with that label, '
                "or does not fit where it stands. Undo the edit, or record it again"
            ) from None
        self._added_to_body += len(data)
        self._added_to_file += len(data)
        check_size(self._added_to_body, MAX_BODY, "a body")
        check_size(self._added_to_file, MAX_FILE, "the repeated data")
        return data

    def _value(self, label: str, path: JsonPath) -> bytes:
        if (label, path) not in self._values:
            value = Raw(unpack(self._bodies[label]))
            for step in path:
                value = decode_array(value)[step] if isinstance(step, int) else decode_object(value)[step]
            self._values[label, path] = self.blocks.pack(bytes(value))
        return unpack(self._values[label, path])


@lru_cache(maxsize=1024)
def _read_target(spelled: bytes) -> tuple[str, JsonPath, slice | None]:
    if not (target := _TARGET.fullmatch(msgspec.json.decode(spelled))):
        raise ValueError
    bounds = slice(int(target["start"] or 0), int(target["stop"] or 0) or None) if target["colon"] else None
    return target["label"], parse_path(target["path"]), bounds


def _range_of(value: bytes, bounds: slice, follows: bytes) -> bytes:
    """Some items of an array or lines of a string, with no brackets or quotes around them."""
    if (follows, value[:1]) not in ((b'"', b'"'), (b"[", b"["), (b",", b"[")):
        raise ValueError
    if bounds == _WHOLE:
        data = value[1:-1]
    elif follows == b'"':
        data = b"".join(lines_of(value[1:-1])[bounds])
    else:
        data = b",".join(decode_array(value)[bounds])
    if not data:
        raise ValueError
    return data


def lines_of(spelled: bytes) -> list[bytes]:
    """The inside of a JSON string, cut after each line end. No cut falls inside an escape."""
    *ended, last = spelled.split(LINE_END)
    return [*(line + LINE_END for line in ended), last]
