"""All the texts of a cassette, searched and changed as one.

Traffic repeats itself: each event repeats its keys and ids, and each request repeats the history. So every search
runs over the distinct pieces only.
"""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cached_property
from itertools import accumulate, chain, groupby
from os import urandom

from replayer.placeholders import standing_in
from replayer.protocols.fields import Role
from replayer.scrub.text.literals import Literals, Span, splice
from replayer.scrub.text.roles import Label
from replayer.scrub.text.texts import Field, Text, concatenated
from replayer.scrub.text.tokens import Syntax

# Joins pieces, so that one scan covers them all. No traffic holds it, and no value spans it.
SEPARATOR = b"\n\0%b\n" % bytes(14 + byte % 14 for byte in urandom(12))

# The values of one field through a stream, such as every `delta`.
Lane = list[Field]
# A repeated value as long as this is a snapshot or a constant, not a delta.
_LONGEST_REPEATED_DELTA = 12
_WORDS = frozenset({"content", "text", "delta", "arguments", "partial_json", "input", "thinking", "reasoning_content"})
# A text with more pieces than this is searched in blocks, since one table of them all would be slow to build.
_MOST_PIECES, _BLOCK = 100_000, 4096
_NEVER_DELTAS = frozenset({"type", "object", "role", "service_tier"})


class Traffic:
    def __init__(self, texts: list[Text]) -> None:
        self.texts = texts
        self.requests = [text for text in texts if text.sent]
        self.replies = [text for text in texts if not text.sent]
        self.with_providers = [text for text in texts if text.exchange.is_provider]

    def said(self, texts: list[Text] | None = None) -> list[bytes]:
        """The distinct pieces, with each stream's deltas also put together."""
        texts = self.texts if texts is None else texts
        pieces = chain.from_iterable(map(_searched, texts))
        return list(dict.fromkeys(chain(pieces, map(joined, self._lanes_in(texts)))))

    def content(self, texts: list[Text] | None = None) -> bytes:
        return SEPARATOR.join(self.said(texts))

    @cached_property
    def placeholders(self) -> set[bytes]:
        """Those that stood in the traffic when this was first asked, so that no new one gets the same number."""
        texts = (
            b" ".join(text.pieces) if text.syntax is Syntax.HEADERS else concatenated(text.pieces)
            for text in self.texts
        )
        return standing_in(b" ".join([*texts, *(joined(lane) for _, lane, _ in self._lanes)]))

    def first_holders(self, values: Iterable[bytes]) -> dict[bytes, Text]:
        """The first text that holds each value, in the order of appearance."""
        if not (table := dict.fromkeys(values, b"")):
            return {}
        owners: dict[bytes, Text] = {}
        for text in self.texts:
            for piece in _searched(text):
                owners.setdefault(piece, text)
        holders: dict[bytes, Text] = {}
        for piece, spans in _found_in(list(owners), lambda content: sorted(Literals(table).occurrences(content))):
            for _, _, value in spans:
                holders.setdefault(value, owners[piece])
        return holders

    def replace_values(self, table: Mapping[bytes, bytes], texts: list[Text]) -> list[Text]:
        return self.replace(Literals(table).spans, texts) if table else []

    def replace(self, find: Callable[[bytes], list[Span]], texts: list[Text]) -> list[Text]:
        """Replace what `find` finds in `texts`, also where it is split across deltas. Returns those that changed."""
        before = [text.pieces.copy() for text in texts]
        for lane in self._lanes_in(texts):
            if spans := find(joined(lane)):
                _assign(lane, _replaced(lane, spans, within_too=False))
        pieces = list(dict.fromkeys(chain.from_iterable(map(_searched, texts))))
        changes = {piece: splice(piece, spans) for piece, spans in _found_in(pieces, find)}
        for block in [piece for piece in changes if SEPARATOR in piece]:
            changes.update(zip(block.split(SEPARATOR), changes[block].split(SEPARATOR), strict=True))
        for text in texts if changes else ():
            if text.syntax is not Syntax.QUERY:
                text.pieces[:] = map(changes.get, text.pieces, text.pieces)
            elif text.data in changes:
                text.read(changes[text.data])
        return [text for text, pieces in zip(texts, before, strict=True) if text.pieces != pieces]

    def replace_words(self, find: Callable[[bytes], list[Span]], texts: list[Text]) -> None:
        """For what is known by the text around it. A delta alone would mislead: "/app" may go on as "lication"."""
        chosen = set(texts)
        answers = [lane for text, lane, is_words in self._lanes if is_words and text in chosen]
        results = [_replaced(lane, find(joined(lane)), within_too=True) for lane in answers]
        self.replace(find, texts)
        for lane, values in zip(answers, results, strict=True):
            _assign(lane, values)

    def replace_content(self, find: Callable[[bytes], list[Span]], texts: list[Text]) -> bool:
        """Only in what a model or a user said, and in no index or count. Returns whether it found anything."""

        def is_said(field: Field) -> bool:
            return field.label.is_content or (field.is_string and field.role is Role.OTHER)

        bodies = [text for text in texts if text.syntax is not Syntax.HEADERS]
        lanes = [lane for lane in self._lanes_in(bodies) if is_said(lane[0])]
        in_lanes = set(chain.from_iterable(lanes))
        lanes += [[field] for text in bodies for field in text.fields if is_said(field) and field not in in_lanes]
        found = [(lane, _replaced(lane, spans, within_too=True)) for lane in lanes if (spans := find(joined(lane)))]
        for lane, values in found:
            _assign(lane, values)
        return bool(found)

    def _lanes_in(self, texts: list[Text]) -> list[Lane]:
        chosen = set(texts)
        return [lane for text, lane, _ in self._lanes if text in chosen]

    @cached_property
    def _lanes(self) -> list[tuple[Text, Lane, bool]]:
        """Each with the text in which it starts, and whether it is surely the deltas of one run of a model's words."""
        lanes: defaultdict[object, Lane] = defaultdict(list)
        starts: dict[object, tuple[Text, bool]] = {}
        for text in (text for text in self.texts if text.stream):
            # Parallel calls and choices interleave. Their indexes tell them apart.
            indexes = tuple([field.value for field in text.fields if field.label.name.endswith("index")])
            for field in text.fields:
                if not (field.is_string and _may_be_delta(label := field.label)):
                    continue
                value = field.value
                for own in (indexes, ()) if indexes else ((),):
                    lane = lanes[key := (text.stream, label.path, own)]
                    if not lane:
                        starts[key] = text, text.exchange.is_provider and label.name in _WORDS and own == indexes
                    if len(value) < _LONGEST_REPEATED_DELTA or not lane or value != lane[-1].value:
                        lane.append(field)
        return [(starts[key][0], lane, starts[key][1]) for key, lane in lanes.items() if len(lane) > 1]


def _found_in(pieces: list[bytes], find: Callable[[bytes], list[Span]]) -> Iterator[tuple[bytes, list[Span]]]:
    """Each piece in which `find` finds something, with those spans. It searches all at once, and answers in order."""
    if not pieces or not (spans := find(SEPARATOR.join(pieces))):
        return
    starts = list(accumulate(map(len(SEPARATOR).__add__, map(len, pieces)), initial=0))
    for number, own in groupby(spans, lambda span: bisect_right(starts, span[0]) - 1):
        yield pieces[number], [(start - starts[number], end - starts[number], new) for start, end, new in own]


def _searched(text: Text) -> list[bytes]:
    """In a URL or form, a value may itself hold the "&" and "=" that divide fields."""
    if text.syntax is Syntax.QUERY:
        return [text.data]
    if len(pieces := text.pieces) <= _MOST_PIECES:
        return pieces
    return [SEPARATOR.join(dict.fromkeys(pieces[start : start + _BLOCK])) for start in range(0, len(pieces), _BLOCK)]


def _may_be_delta(label: Label) -> bool:
    is_open_ended = label.is_content or label.role in (Role.OTHER, Role.MAYBE_SECRET)
    return is_open_ended and label.name not in _NEVER_DELTAS


def joined(lane: Lane) -> bytes:
    return b"".join([field.value for field in lane])


def _assign(lane: Lane, values: list[bytes]) -> None:
    for field, value in zip(lane, values, strict=True):
        field.value = value


def _replaced(lane: Lane, spans: list[Span], *, within_too: bool) -> list[bytes]:
    """A replacement goes whole into the delta where its value starts, and the rest of the value is cut out."""
    deltas = [field.value for field in lane]
    starts = [0, *accumulate(map(len, deltas))]
    for start, end, new in reversed(spans):
        first, last = bisect_right(starts, start) - 1, bisect_right(starts, end - 1) - 1
        for number in range(first, last + 1) if within_too or first < last else ():
            delta, offset = deltas[number], starts[number]
            deltas[number] = (delta[: start - offset] + new if number == first else b"") + delta[end - offset :]
    return deltas
