"""Equal requests that overlapped get their answers in any order, so a later request may quote them in another."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property

from msgspec.structs import replace

from replayer.cassette import Interaction, Request, jsontext
from replayer.cassette.order import named_by, stays_open
from replayer.match.matcher import Recording
from replayer.placeholders import LEARNED, PLACEHOLDER_BYTES
from replayer.placeholders.filling import Filler
from replayer.protocols.fold import fold


class Twins:
    """Equal requests that overlapped, and how their answers are spelled where another request quotes them."""

    def __init__(self, items: Sequence[Interaction], indexes: list[int]) -> None:
        self.indexes = indexes
        self._items = items
        # Pairs of an answer that was sent, and the one that the recording had in its place.
        self.trades: set[tuple[int, int]] = set()

    @cached_property
    def _spellings(self) -> dict[bytes, tuple[int, set[int]]]:
        """For each spelling: whose answer it is, and the ways of quoting that give it."""
        spellings: dict[bytes, tuple[int, set[int]]] = {}
        for index in self.indexes:
            if text := "".join(reply.text for reply in fold(self._items[index])).strip():
                # A prompt may hold it as it is, in JSON, or in a printed list.
                quoted = (json.dumps(text), json.dumps(text, ensure_ascii=False), repr(text))
                for way, spelling in enumerate((text, *(literal[1:-1] for literal in quoted))):
                    spellings.setdefault(jsontext.dump(spelling)[1:-1], (index, set()))[1].add(way)
        return spellings

    @cached_property
    def _quote(self) -> re.Pattern[bytes]:
        answers = b"|".join(map(re.escape, sorted(self._spellings, key=len, reverse=True))) or b"(?!)"
        return re.compile(rb"(?:(?<!\w)|(?<=\\[nt]))(?:%b)(?!\w)" % answers)

    def quoted_in(self, body: bytes) -> list[int]:
        """Whose answers it quotes, in order."""
        return [self._spellings[quote][0] for quote in self._quote.findall(body)]

    def traded_back(self, sent: bytes, recorded: bytes) -> bytes:
        """Only their order may differ. Code that picks another answer than it did has changed."""
        new, old = self.quoted_in(sent), self.quoted_in(recorded)
        trades = {pair for pair in zip(new, old, strict=False) if pair[0] != pair[1]}
        if len(new) != len(old) or (sorted(new) != sorted(old) and not trades <= self.trades):
            return sent
        originals = iter(self._quote.findall(recorded))

        def traded(quote: re.Match[bytes]) -> bytes:
            original = next(originals)
            is_quoted_alike = self._spellings[original][1] & self._spellings[quote[0]][1]
            return original if is_quoted_alike else quote[0]

        return self._quote.sub(traded, sent)

    def keep_trades(self, sent: bytes, recorded: bytes) -> None:
        """A judge that names an answer by its position now names another."""
        self.trades.update(zip(self.quoted_in(sent), self.quoted_in(recorded), strict=False))


def twins_in(items: Sequence[Interaction]) -> list[Twins]:
    equal = defaultdict(list)
    for index, item in enumerate(items):
        if item.response and item.frames is None:
            equal[
                item.request.method,
                _unnumbered(item.request.url.encode(errors="replace")),
                _unnumbered(item.request.body),
            ].append(index)
    found = []
    for indexes in (indexes for indexes in equal.values() if len(indexes) > 1):
        overlapping = set()
        for index in indexes:
            if others := _awaited_by(items, index).intersection(indexes) - {index}:
                overlapping |= {index, *others}
        if overlapping:
            found.append(Twins(items, sorted(overlapping)))
    return found


def _unnumbered(text: bytes) -> bytes:
    """Requests that differ only in values that vary can't be told apart either."""
    return PLACEHOLDER_BYTES.sub(
        lambda found: found[0].rpartition(b"-")[0] if found[0].decode().startswith(LEARNED) else found[0], text
    )


def compact(body: bytes) -> bytes:
    """With one spelling for each string."""
    value = jsontext.parse(body)
    return body if value is jsontext.NOT_JSON else jsontext.dump(value)


class Trading:
    def __init__(self, recordings: list[Recording], values: Mapping[str, str]) -> None:
        """`values` are those that placeholders have been bound to. Answers and their quotes may hold them."""
        self._recordings = recordings
        self._values = values
        self._filler = Filler(values.get)
        self._twins: list[Twins] = []
        self._values_seen: dict[str, str] | None = None

    def _find_twins(self) -> None:
        items = [recording.interaction for recording in self._recordings]
        filled = [replace(item, response=item.response and self._filler.response(item.response)) for item in items]
        trades = {tuple(twins.indexes): twins.trades for twins in self._twins}
        self._twins, self._values_seen = twins_in(filled), dict(self._values)
        for twins in self._twins:
            twins.trades |= trades.get(tuple(twins.indexes), set())

    def variants(self, request: Request) -> Iterator[Request]:
        """The request as it would be with the answers where an unplayed recording has them."""
        if self._values_seen != self._values:
            self._find_twins()
        if not self._twins:
            return
        sent = compact(request.body)
        for recording in self._recordings:
            if not recording.played and recording.interaction.request.path == request.path:
                body, recorded = sent, compact(self._filler.body(recording.interaction.request.body))
                for twins in self._twins:
                    body = twins.traded_back(body, recorded)
                if body != sent:
                    yield replace(request, body=body)

    def keep(self, request: Request, variant: Request) -> None:
        for twins in self._twins:
            twins.keep_trades(compact(request.body), variant.body)


def _awaited_by(items: Sequence[Interaction], index: int) -> set[int]:
    """Those that a call's order names, and those that it leaves out because one of these implies them."""
    reached, pending = {index}, [index]
    while pending:
        for other in set(named_by(items, pending.pop())) - reached:
            reached.add(other)
            if not stays_open(items[other]):
                pending.append(other)
    return reached
