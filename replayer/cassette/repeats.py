"""Finding what a JSON body repeats from earlier ones, so that a cassette grows with what was said."""

from collections.abc import Iterator

import msgspec
from msgspec import Struct

from replayer.cassette import references
from replayer.cassette.jsonpath import JsonPath
from replayer.cassette.references import decode_array, decode_object, lines_of

# From this many bytes on, a reference is easier to read than a copy.
_LONG = 100
# Shorter values are often equal by chance.
_DISTINCTIVE = 24
# Each level parses its value again, so this bounds the time that a deep body takes.
_DEEPEST = 10
# A longer array is a table of data. Runs of its rows are shared, but looking into each would take too long.
_MOST_ITEMS = 10_000
# A reply echoes settings at its top, or inside one wrapper such as "response".
_DEEPEST_ECHO = 2


class _Place(Struct, gc=False):
    label: str
    path: JsonPath


class _Run(Struct, gc=False):
    """The items of an earlier array, from `start` on."""

    place: _Place
    items: list[bytes]
    start: int


class _Known:
    """What bodies hold, by content."""

    def __init__(self) -> None:
        self.values: dict[object, _Place] = {}
        # By an item: the first array that holds it, and the latest.
        self.first_runs: dict[bytes, _Run] = {}
        self.latest_runs: dict[bytes, _Run] = {}
        # By its first bytes, and by its last: the inside of the latest such string.
        self.openings: dict[bytes, tuple[_Place, bytes]] = {}
        self.endings: dict[bytes, tuple[_Place, bytes]] = {}

    def add(self, later: "_Known") -> None:
        self.values.update(later.values)
        self.first_runs.update(later.first_runs)
        self.latest_runs.update(later.latest_runs)
        self.openings.update(later.openings)
        self.endings.update(later.endings)


class Repeats:
    """Takes one cassette's JSON bodies in the file's order, and gives each back with references for its repeats."""

    def __init__(self) -> None:
        self.used_labels: set[str] = set()
        self._sent = _Known()
        self._echoed: dict[object, _Place] = {}
        self._field_names: set[str] = set()
        # A body refers only to earlier ones, so what it holds waits here until its end.
        self._new = _Known()

    def in_request(self, tokens: bytes, label: str) -> bytes:
        self._new = _Known()
        shortened = self._shorten_inside(tokens, _Place(label, ()))
        self._sent.add(self._new)
        return shortened

    def in_reply(self, tokens: bytes, label: str) -> bytes:
        """Only a field that a request also had is shared, so that answers stay where they were given."""
        self._new = _Known()
        shortened = self._shorten_echoes(tokens, _Place(label, ()))
        self._echoed.update(self._new.values)
        return shortened

    def _shorten(self, value: bytes, place: _Place) -> bytes:
        if not _is_worth_sharing(value):
            return value
        key = _key(value, place)
        if source := self._sent.values.get(key):
            return self._same(source)
        self._new.values.setdefault(key, place)
        return self._shorten_inside(value, place) if len(place.path) < _DEEPEST else value

    def _shorten_inside(self, value: bytes, place: _Place) -> bytes:
        if members := _members(value):
            if len(place.path) < _DEEPEST_ECHO:
                self._field_names.update(members)
            shortened = {name: self._shorten(item, _below(place, name)) for name, item in members.items()}
            return value if shortened == members else _object(shortened)
        # An array of numbers is a vector, which is repeated whole or not at all.
        if value.startswith((b"[{", b"[[", b'["')):
            items = list(map(bytes, decode_array(value)))
            kept = list(self._shorten_items(items, place))
            return value if kept == items else b"[%b]" % b",".join(kept)
        if value.startswith(b'"') and len(value) > _LONG:
            return self._shorten_string(value[1:-1], place) or value
        return value

    def _shorten_items(self, items: list[bytes], place: _Place) -> Iterator[bytes]:
        position = 0
        while position < len(items):
            run, length = self._longest_run(items, position)
            repeated = run.items[run.start : run.start + length] if run else []
            if run and length > 1 and _is_worth_sharing(b",".join(repeated)):
                yield self._same_range(run.place, run.start, len(run.items) - run.start - length)
                # Keeping the earlier copies keeps memory in step with the file.
                items[position : position + length] = repeated
                position += length
            else:
                item = items[position]
                yield item if len(items) > _MOST_ITEMS else self._shorten(item, _below(place, position))
                position += 1
        for start in reversed(range(len(items))):
            self._new.latest_runs[items[start]] = run = _Run(place, items, start)
            if items[start] not in self._sent.first_runs:
                self._new.first_runs[items[start]] = run

    def _longest_run(self, items: list[bytes], position: int) -> tuple[_Run | None, int]:
        """A tie goes to the first array, where a reader finds the items written out."""
        longest: tuple[_Run | None, int] = None, 0
        for runs in (self._sent.first_runs, self._sent.latest_runs):
            if run := runs.get(items[position]):
                length = _common(items, position, run.items, run.start)
                longest = (run, length) if length > longest[1] else longest
        return longest

    def _shorten_string(self, text: bytes, place: _Place) -> bytes | None:
        """For a transcript that grows inside one string, or a prompt in which one line varies."""
        self._new.openings[text[:_LONG]] = self._new.endings[text[-_LONG:]] = place, text
        opening, rest = self._shared_opening(text)
        rest, ending = self._shared_ending(rest)
        pieces = [opening, b'"%b"' % rest if rest else b"", ending]
        return references.join(list(filter(None, pieces))) if opening or ending else None

    def _shared_opening(self, text: bytes) -> tuple[bytes, bytes]:
        if known := self._sent.openings.get(text[:_LONG]):
            source, earlier = known
            if text.startswith(earlier):
                return self._same_range(source, 0, 0), text[len(earlier) :]
            lines = lines_of(earlier)
            count = _common(lines, 0, lines_of(text), 0)
            if (size := sum(map(len, lines[:count]))) >= _LONG:
                return self._same_range(source, 0, len(lines) - count), text[size:]
        return b"", text

    def _shared_ending(self, text: bytes) -> tuple[bytes, bytes]:
        if known := self._sent.endings.get(text[-_LONG:]):
            source, earlier = known
            lines = lines_of(earlier)[::-1]
            count = _common(lines, 0, lines_of(text)[::-1], 0)
            if (size := sum(map(len, lines[:count]))) >= _LONG:
                return text[:-size], self._same_range(source, len(lines) - count, 0)
        return text, b""

    def _shorten_echoes(self, value: bytes, place: _Place) -> bytes:
        if not _is_worth_sharing(value):
            return value
        if place.path and place.path[-1] in self._field_names:
            key = _key(value, place)
            if source := self._sent.values.get(key) or self._echoed.get(key):
                return self._same(source)
            self._new.values.setdefault(key, place)
        if len(place.path) < _DEEPEST_ECHO and (members := _members(value)):
            shortened = {name: self._shorten_echoes(item, _below(place, name)) for name, item in members.items()}
            return value if shortened == members else _object(shortened)
        return value

    def _same(self, source: _Place) -> bytes:
        self.used_labels.add(source.label)
        return references.same(source.label, source.path)

    def _same_range(self, source: _Place, skipped: int, dropped: int) -> bytes:
        self.used_labels.add(source.label)
        return references.same_range(source.label, source.path, skipped, dropped)


def _is_worth_sharing(value: bytes) -> bool:
    """Prose is shared however short it is, so that an edit to it changes one line. Names and ids stay in sight."""
    return len(value) >= _LONG or b" " in value


def _key(value: bytes, place: _Place) -> object:
    """A value that is not distinctive must also have the same name."""
    if len(value) >= _DISTINCTIVE:
        return value
    return value, next((step for step in reversed(place.path) if isinstance(step, str)), "")


def _below(place: _Place, step: str | int) -> _Place:
    return _Place(place.label, (*place.path, step))


def _common(first: list[bytes], first_start: int, second: list[bytes], second_start: int) -> int:
    most = min(len(first) - first_start, len(second) - second_start)
    return next((n for n in range(most) if first[first_start + n] != second[second_start + n]), most)


def _members(value: bytes) -> dict[str, bytes]:
    """An object's members, unless putting them together again would lose a repeated key or a key's spelling."""
    members = {name: bytes(item) for name, item in decode_object(value).items()} if value.startswith(b"{") else {}
    position = 1
    for name, item in members.items():
        if not value.startswith(key := msgspec.json.encode(name), position):
            return {}
        position += len(key) + len(item) + len(b":,")
    return members if position == len(value) else {}


def _object(members: dict[str, bytes]) -> bytes:
    return b"{%b}" % b",".join(b"%b:%b" % (msgspec.json.encode(name), item) for name, item in members.items())
