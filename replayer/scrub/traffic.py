"""All the texts of a cassette, searched and changed as one.

Traffic repeats itself: each event repeats its keys and ids, and each request repeats the history. So every search
runs over the distinct pieces only.
"""

from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterable
from functools import cached_property
from itertools import accumulate, chain, compress, count, filterfalse

from replayer.scrub.literals import Literals, Span
from replayer.scrub.roles import Role
from replayer.scrub.shapes import PLACEHOLDER
from replayer.scrub.texts import SEPARATOR, Field, Text

# The values of one field through a stream, such as every `delta`. Each is an index into a text's parts.
_Lane = list[tuple[list[bytes], int]]
# A repeated value as long as this is a snapshot or a constant, not a delta.
_LONGEST_REPEATED_DELTA = 12


class Traffic:
    def __init__(self, texts: list[Text]) -> None:
        self.texts = texts
        seen: set[bytes] = set()
        # For each text, the pieces that no earlier text holds.
        self._news = []
        for text in texts:
            new = list(filterfalse(seen.__contains__, dict.fromkeys(text.pieces)))
            seen.update(new)
            self._news.append(SEPARATOR.join([*new, b""]))

    @cached_property
    def content(self) -> bytes:
        """Everything that was said, as it was before any change, with each stream's deltas also put together."""
        return b"".join(self._news) + SEPARATOR.join(map(_joined, self._lanes))

    @cached_property
    def placeholders(self) -> set[bytes]:
        """Those that an earlier scrub left."""
        return {found[0] for found in PLACEHOLDER.finditer(self.content)}

    def first_holders(self, values: Iterable[bytes]) -> dict[bytes, Text]:
        """The first text that holds each value, in the order of appearance."""
        ends = list(accumulate(map(len, self._news)))
        holders: dict[bytes, Text] = {}
        for start, _, value in sorted(Literals(dict.fromkeys(values, b"")).occurrences(self.content)):
            if start < ends[-1] and value not in holders:
                holders[value] = self.texts[bisect_right(ends, start)]
        return holders

    def replace(self, literals: Literals, texts: list[Text]) -> list[Text]:
        """Replace values in `texts`, also where they are split across deltas. Returns the texts that changed."""
        before = [text.parts.copy() for text in texts]
        chosen = {id(text.parts) for text in texts}
        for lane in self._lanes:
            if id(lane[-1][0]) in chosen:
                _replace_across(lane, literals.spans(_joined(lane)))
        pieces = list(dict.fromkeys(chain.from_iterable(text.parts for text in texts)))
        # Pieces hold separators themselves, so a marked one goes between them.
        joint = b"\0" + SEPARATOR + b"\0"
        replaced = literals.replace(joint.join(pieces)).split(joint) if pieces else []
        if changes := {old: new for old, new in zip(pieces, replaced, strict=True) if old != new}:
            for text in texts:
                text.parts[:] = map(changes.get, text.parts, text.parts)
        return [text for text, parts in zip(texts, before, strict=True) if text.parts != parts]

    @cached_property
    def _lanes(self) -> list[_Lane]:
        lanes: defaultdict[object, _Lane] = defaultdict(list)
        for text in self.texts:
            if text.stream is not None:
                _extend_lanes(lanes, text)
        return [lane for lane in lanes.values() if len(lane) > 1]


def _extend_lanes(lanes: defaultdict[object, _Lane], text: Text) -> None:
    distinct = Counter(field.lead for field in text.fields)
    indexes = {lead for lead, values in distinct.items() if values > 1 and b'index"' in lead.lower()}
    deltas = {field.lead for field in text.fields if _may_be_delta(field)}
    parts, index = text.parts, b""
    for position in compress(count(2, 3), map((indexes | deltas).__contains__, parts[1::3])):
        lead, value = parts[position - 1], parts[position]
        if lead in indexes:
            index = value
            continue
        # Parallel calls and choices interleave, and an event may give its index before or after its delta.
        for key in (None, index) if indexes else (None,):
            lane = lanes[text.stream, lead, key]
            if len(value) < _LONGEST_REPEATED_DELTA or not lane or value != lane[-1][0][lane[-1][1]]:
                lane.append((parts, position))


def _may_be_delta(field: Field) -> bool:
    is_open_ended = field.role in (Role.CONTENT, Role.OTHER, Role.MAYBE_SECRET)
    return is_open_ended and field.is_string and field.name not in ("type", "object", "role", "service_tier")


def _joined(lane: _Lane) -> bytes:
    return b"".join([parts[position] for parts, position in lane])


def _replace_across(lane: _Lane, spans: list[Span]) -> None:
    """The replacement goes whole into the delta where the value starts, and the rest of the value is cut out."""
    if not spans:
        return
    starts = [0, *accumulate(len(parts[position]) for parts, position in lane)]
    for start, end, new in reversed(spans):
        first, last = bisect_right(starts, start) - 1, bisect_right(starts, end - 1) - 1
        for number in range(first, last + 1) if first < last else ():
            parts, position = lane[number]
            value, offset = parts[position], starts[number]
            parts[position] = (value[: start - offset] + new if number == first else b"") + value[end - offset :]
