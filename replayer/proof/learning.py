"""A second run of the same code shows which values vary. Those become placeholders as the cassette plays."""

import re
import time
from collections.abc import Callable, Iterable
from functools import cached_property

from msgspec.structs import replace

from replayer import placeholders
from replayer.cassette import Cassette, Frame, Interaction, Request
from replayer.match.comparer import Comparer, Comparison
from replayer.match.matcher import Matcher, Recording
from replayer.match.values import Difference
from replayer.placeholders import shapes
from replayer.placeholders.filling import FORM_ENCODING_NOTE, encoding_note
from replayer.proof.credentials import Credentials
from replayer.proof.naming import Named, Naming
from replayer.proof.variations import Variation, Variations
from replayer.scrub.identifiers.times import moment_of
from replayer.scrub.text.literals import Literals, Span, disjoint
from replayer.scrub.text.opening import Opened
from replayer.scrub.text.traffic import Traffic

_REACH = 40
_ESCAPE = re.compile(rb"%[0-9A-Fa-f]{2}|\\u[0-9A-Fa-f]{4}|\\.")
_WHOLE_VALUES = [
    re.compile(pattern.encode())
    for pattern in (shapes.UUID, r"(?:\d{4}-\d\d-\d\d[T ])?\d\d:\d\d:\d\d(?:\.\d+)?", r"\d+\.\d+", "[0-9a-f]+")
]


class Learning:
    def __init__(
        self, cassette: Cassette, matcher: Matcher, comparer: Comparer, fixtures: Cassette, namespace: str
    ) -> None:
        """`fixtures` is what the shared fixtures have played, with placeholders for what they have learned."""
        self._cassette = cassette
        self._matcher = matcher
        self._comparer = comparer
        self._fixtures = fixtures
        self._naming = Naming(cassette, comparer.bindings, namespace)
        self._credentials = Credentials(comparer.bindings)
        # The shape of each recorded value that has become a placeholder.
        self.learned: dict[str, str] = {}

    def cassette(self) -> Cassette:
        return replace(self._cassette, interactions=[item.interaction for item in self._matcher.recordings])

    def proved_cassette(self) -> Cassette:
        return self._credentials.noted_in(self.cassette())

    def from_request(self, request: Request, *, socket: bool) -> bool:
        """For a request that matched nothing. Returns whether it matches a recording now."""
        comparer = self._comparer
        sent = comparer.view(request)
        return any(
            self._learn(recording, lambda item: comparer.compare(comparer.view(item.request), sent))
            for recording in self._matcher.recordings
            if not recording.played and (recording.interaction.frames is not None) == socket
        )

    def from_frame(self, recording: Recording, position: int, frame: Frame) -> bool:
        def compare(item: Interaction) -> Comparison:
            assert item.frames
            return self._comparer.compare_frames(item.frames[position], frame, afresh=False)

        return self._learn(recording, compare)

    def from_mirrored_headers(self, recording: Recording, request: Request) -> None:
        """A header that is not compared still matters if the reply quotes it."""
        self._naming.note_call()
        for name, sent in request.headers.items():
            recorded = recording.interaction.request.headers.get(name, sent)
            if recorded != sent:
                variations = self._variations([Difference(("header", name), recorded, sent)], recording) or []
                reply = self._contents[recording][1]
                quoted = (item for item in variations if item.old.encode() in reply)
                self._keep(self._naming.names(quoted, are_in_order=False), recording)

    def _learn(self, recording: Recording, compare: Callable[[Interaction], Comparison]) -> bool:
        found = compare(recording.interaction).differences
        unordered = self._comparer.unordered
        holders = (item.path[:depth] for item in found for depth in range(len(item.path)))
        are_in_order = not (unordered and any(map(unordered, holders)))
        names = self._naming.names(self._variations(found, recording) or (), are_in_order=are_in_order)
        # The comparer has the last word, so what is learned does replay.
        if not names or compare(*_rewritten([recording.interaction], names)).differences:
            return False
        self._keep(names, recording)
        return True

    def _variations(self, found: Iterable[Difference], recording: Recording) -> list[Variation] | None:
        # The test may have set the clock back.
        age = max(0, time.time() - moment_of(self._cassette)) if self._cassette.recorded_at else None
        variations = Variations(self._comparer.bindings, age).explaining(found)
        return variations if variations and all(self._is_drawn(item, recording) for item in variations) else None

    def _is_drawn(self, variation: Variation, recording: Recording) -> bool:
        """A value that a reply gave, or that both runs know, was only picked or ordered differently."""
        if variation.shape in shapes.TIMES or self._naming.is_a_start(variation):
            return True
        old, new = ((variation.lead + value).encode() for value in (variation.old, variation.new))
        return not any(
            new in content or (old in content and item is not recording and (item is None or self._is_over(item)))
            for item, contents in self._contents.items()
            for content in contents
        )

    def _keep(self, names: list[Named], recording: Recording) -> None:
        if not names:
            return
        to_come = [item for item in self._matcher.recordings if item is recording or not self._is_over(item)]
        for item, new in zip(to_come, _rewritten([item.interaction for item in to_come], names), strict=True):
            if new != item.interaction:
                self._matcher.rewrite(item, new)
        self._naming.keep(names)
        self.learned |= {item.variation.old: item.variation.shape for item in names}

    @staticmethod
    def _is_over(recording: Recording) -> bool:
        return recording.played and recording.interaction.frames is None

    @cached_property
    def _contents(self) -> dict[Recording | None, list[bytes]]:
        """What each side said when recording. The fixtures' traffic is under None."""
        contents: dict[Recording | None, list[bytes]] = {None: [Traffic(Opened(self._fixtures).texts).content()]}
        for recording, interaction in zip(self._matcher.recordings, self._cassette.interactions, strict=True):
            traffic = Traffic(Opened(Cassette([interaction])).texts)
            contents[recording] = [traffic.content(traffic.requests), traffic.content(traffic.replies)]
        return contents


def _rewritten(interactions: list[Interaction], names: list[Named]) -> list[Interaction]:
    table = {
        (item.lead + spelling).encode(): (item.lead + placeholder).encode()
        for item, placeholder, _ in names
        for spelling in (item.old, item.old.replace(" ", "+"))
    }
    opened, values = Opened(Cassette(interactions)), _WholeValues(table)
    traffic = Traffic(opened.texts)
    traffic.replace(values.spans, traffic.requests)
    traffic.replace(values.spans_in_reply, traffic.replies)
    return opened.close().interactions


class _WholeValues(Literals):
    """The start of a UUID is not that UUID, and a time to the second is not the time with its fraction."""

    def occurrences(self, text: bytes) -> list[Span]:
        return [span for span in super().occurrences(text) if not _is_a_part(text, span[0], span[1])]

    def spans_in_reply(self, text: bytes) -> list[Span]:
        """A request is decoded before it is compared. A reply must get this run's value encoded as it was."""

        def note(written: bytes, value: bytes) -> bytes:
            if b"+" in written and value.replace(b"+", b" ") in self.table.keys() - {value}:
                return FORM_ENCODING_NOTE.encode()
            is_encoded = b"%" in written and self.table[value].startswith(placeholders.MARK.encode())
            return encoding_note(separators_too=True).encode() if is_encoded else b""

        found = self.occurrences(text)
        return disjoint((start, end, self.table[value] + note(text[start:end], value)) for start, end, value in found)


def _is_a_part(text: bytes, start: int, end: int) -> bool:
    offset = max(0, start - _REACH)
    around = _ESCAPE.sub(lambda found: b" " * len(found[0]), text[offset : end + _REACH])
    start, end = start - offset, end - offset
    wholes = (found.span() for pattern in _WHOLE_VALUES for found in pattern.finditer(around))
    return any(first <= start and end <= last and last - first > end - start for first, last in wholes)
