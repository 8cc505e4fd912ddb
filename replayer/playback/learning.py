"""A second run of the same code shows which values vary. Those become placeholders as the cassette plays."""

import re
import time
from collections.abc import Callable, Iterable
from functools import cached_property, partial

from msgspec.structs import replace

from replayer.cassette import Cassette, Frame, Interaction, Request
from replayer.match.comparer import Comparer, Comparison
from replayer.match.distance import distance_of
from replayer.match.matcher import Matcher, Recording
from replayer.match.values import Difference
from replayer.match.variations import Variation, Variations
from replayer.scrub import placeholders, shapes
from replayer.scrub.literals import Literals, Span
from replayer.scrub.numbering import Numbering
from replayer.scrub.opening import Opened
from replayer.scrub.times import moment_of
from replayer.scrub.traffic import Traffic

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
        self._namespace = namespace
        # The shape of each recorded value that has become a placeholder.
        self.learned: dict[str, str] = {}

    def cassette(self) -> Cassette:
        return replace(self._cassette, interactions=[item.interaction for item in self._matcher.recordings])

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
        for name, sent in request.headers.items():
            recorded = recording.interaction.request.headers.get(name, sent)
            if recorded != sent:
                variations = self._variations([Difference(("header", name), recorded, sent)], recording) or []
                reply = self._contents[recording][1]
                self._keep([item for item in variations if item.old.encode() in reply], recording)

    def _learn(self, recording: Recording, compare: Callable[[Interaction], Comparison]) -> bool:
        variations = self._variations(compare(recording.interaction).differences, recording)
        # The comparer has the last word, so what is learned does replay.
        if not variations or compare(*self._rewritten([recording.interaction], variations)).differences:
            return False
        self._keep(variations, recording)
        return True

    def _variations(self, found: Iterable[Difference], recording: Recording) -> list[Variation] | None:
        # The test may have set the clock back.
        age = max(0, time.time() - moment_of(self._cassette)) if self._cassette.recorded_at else None
        variations = Variations(self._comparer.bindings, age).explaining(found)
        return variations if variations and all(self._is_drawn(item, recording) for item in variations) else None

    def _is_drawn(self, variation: Variation, recording: Recording) -> bool:
        """A value that a reply gave, or that both runs know, was only picked or ordered differently."""
        if variation.shape in shapes.TIMES:
            return True
        old, new = ((variation.lead + value).encode() for value in (variation.old, variation.new))
        return not any(
            new in content or (old in content and item is not recording and (item is None or self._is_over(item)))
            for item, contents in self._contents.items()
            for content in contents
        )

    def _keep(self, variations: list[Variation], recording: Recording) -> None:
        if not variations:
            return
        to_come = [item for item in self._matcher.recordings if item is recording or not self._is_over(item)]
        for item, new in zip(to_come, self._rewritten([item.interaction for item in to_come], variations), strict=True):
            if new != item.interaction:
                self._matcher.rewrite(item, new)
        self.learned |= {item.old: item.shape for item in variations}

    def _rewritten(self, interactions: list[Interaction], variations: list[Variation]) -> list[Interaction]:
        table = {(item.lead + item.old).encode(): item.lead.encode() + self._placeholder(item) for item in variations}
        opened = Opened(Cassette(interactions))
        Traffic(opened.texts).replace(_WholeValues(table).spans, opened.texts)
        return opened.close().interactions

    def _placeholder(self, variation: Variation) -> bytes:
        """A fixture may have one for this value already, and so may the older part of a continued cassette."""
        bindings = self._comparer.bindings
        for placeholder, value in () if variation.shape in shapes.COARSE_TIMES else bindings.values.items():
            if value == variation.new and bindings.hole(placeholder).shape:
                return placeholder.encode()
        spell = partial(placeholders.varied, variation.shape, distance=distance_of(variation.shape, variation.new))
        return self._numbering.placeholder(variation.old.encode(), spell)

    @staticmethod
    def _is_over(recording: Recording) -> bool:
        return recording.played and recording.interaction.frames is None

    @cached_property
    def _numbering(self) -> Numbering:
        return Numbering(Traffic(Opened(self._cassette).texts).placeholders, self._namespace)

    @cached_property
    def _contents(self) -> dict[Recording | None, list[bytes]]:
        """What each side said when recording. The fixtures' traffic is under None."""
        contents: dict[Recording | None, list[bytes]] = {None: [Traffic(Opened(self._fixtures).texts).content()]}
        for recording, interaction in zip(self._matcher.recordings, self._cassette.interactions, strict=True):
            traffic = Traffic(Opened(Cassette([interaction])).texts)
            contents[recording] = [traffic.content(traffic.requests), traffic.content(traffic.replies)]
        return contents


class _WholeValues(Literals):
    """The start of a UUID is not that UUID, and a time to the second is not the time with its fraction."""

    def occurrences(self, text: bytes) -> list[Span]:
        return [span for span in super().occurrences(text) if not _is_a_part(text, span[0], span[1])]


def _is_a_part(text: bytes, start: int, end: int) -> bool:
    offset = max(0, start - _REACH)
    around = _ESCAPE.sub(lambda found: b" " * len(found[0]), text[offset : end + _REACH])
    start, end = start - offset, end - offset
    wholes = (found.span() for pattern in _WHOLE_VALUES for found in pattern.finditer(around))
    return any(first <= start and end <= last and last - first > end - start for first, last in wholes)
