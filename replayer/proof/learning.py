"""A second run of the same code shows which values vary. Those become placeholders as the cassette plays."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from itertools import chain
from math import ceil, floor

from msgspec.structs import replace

from replayer.cassette import Cassette, Frame, Interaction, Request
from replayer.cassette.order import stays_open
from replayer.match.comparer import Comparer, Comparison
from replayer.match.matcher import Matcher, Recording
from replayer.match.values import Difference
from replayer.placeholders import MARK, Number, read
from replayer.proof.credentials import Credentials
from replayer.proof.marking import Mark, Quotes, with_marks
from replayer.proof.moments import Moments, Source
from replayer.proof.options import is_learnable
from replayer.proof.variations import Variation, Variations
from replayer.scrub.numbering import Numbering
from replayer.scrub.text.literals import unescaped
from replayer.scrub.text.opening import Opened
from replayer.scrub.text.traffic import Traffic
from replayer.trials import Brief, Doubt, Period, Spot

_WORD = re.compile(rb"[A-Za-z0-9]{6,}")
_TOKEN = re.compile(rb"[\w+.:-]+")
_MAY_BE_DRAWN = re.compile(rb"[A-Za-z]\d|\d[A-Za-z]|\d[.:]\d|\d{7}|%b" % MARK.encode())
# The moved clock is this many times further off than the skewed one, at the least.
_CLOCK_RATIO = 10_000

_Compare = Callable[[Interaction], Comparison]


class Learning:
    def __init__(
        self,
        cassette: Cassette,
        matcher: Matcher,
        comparer: Comparer,
        *,
        fixtures: Cassette,
        namespace: str,
        recording: Period,
        brief: Brief | None,
    ) -> None:
        """`fixtures` is what the shared fixtures have played. Outside a proof there is no `brief`.

        The code may have been edited then, so only what is known to come from chance or from a clock may differ.
        """
        self._cassette = cassette
        self._matcher = matcher
        self._comparer = comparer
        self._fixtures = fixtures
        self._namespace = namespace
        self._brief = brief
        self._credentials = Credentials(comparer.bindings) if brief else None
        moments = Moments(comparer.bindings.machine, recording, brief.skew if brief else 0)
        self._variations = Variations(comparer.bindings, moments.source_of)
        self._quotes = Quotes(short_ones_too=brief is not None and brief.quotes_short_values)
        # The recording's number, the position of the frame if any, and what was marked there.
        self._marked: list[tuple[int, int | None, list[Mark]]] = []
        self._quoted: set[Recording] = set()
        self._first_unplayed = 0

    @property
    def learned(self) -> dict[str, str]:
        """The kind of each recorded value that has become a placeholder."""
        return {item.old: item.source.kind for *_, marks in self._marked for item, _ in marks if item.source}

    @property
    def may_quote_more(self) -> bool:
        return self._quotes.has_left_one

    @property
    def doubts(self) -> dict[Spot, Doubt]:
        return {
            (number, frame, item.path, item.old): Doubt(item.source.kind, item.new)
            for number, frame, marks in self._marked
            for item, _ in marks
            if item.source and item.source.may_be_settable
        }

    def cassette(self) -> Cassette:
        """It keeps the recording's clock only if that has made a difference."""
        survey, kinds = self._brief and self._brief.survey, {spot: doubt.kind for spot, doubt in self.doubts.items()}
        keeps_clock = survey is not None and (
            survey.is_blamed
            or not survey.is_whole
            or any(kinds.get(spot) != doubt.kind for spot, doubt in survey.doubts.items())
        )
        items = [item.interaction for item in self._matcher.recordings]
        learned = replace(self._cassette, interactions=items, clock=self._cassette.clock if keeps_clock else None)
        return self._credentials.noted_in(learned) if self._credentials else learned

    def to_go_on_with(self, *, with_doubts: bool) -> Cassette | None:
        """For another run: the cassette with what that run might not show again, if there is any such thing."""
        sources = (mark.variation.source for *_, marks in self._marked for mark in marks)
        if not any(_is_kept(source, with_doubts=with_doubts) for source in sources):
            return None
        quotes, items = Quotes(short_ones_too=self._quotes.short_ones_too), list(self._cassette.interactions)
        for number, frame, marks in self._marked:
            kept = [mark for mark in marks if _is_kept(mark.variation.source, with_doubts=with_doubts)]
            item = with_marks(items[number - 1], frame, kept) if kept else items[number - 1]
            items[number - 1] = quotes.marked_in(item, kept)
        first = min((number for number, *_ in self._marked), default=len(items))
        items[first:] = [quotes.marked_in(item, []) for item in items[first:]]
        return replace(self._cassette, interactions=items)

    def from_next(self, request: Request, *, socket: bool) -> bool:
        """Most requests come in order, so no other recording need be looked at. Returns whether it learned."""
        recording = next(self._unplayed(socket), None)
        return recording is not None and self._learn(recording, None, self._comparing(request), only_known=True)

    def from_request(self, request: Request, *, socket: bool) -> bool:
        """For a request that matched nothing. Returns whether it matches a recording now."""
        compare, twins = self._comparing(request), self._twins.get(_outline(request), ())
        candidates = chain((item for item in twins if _waits(item, socket)), self._unplayed(socket))
        return any(self._learn(recording, None, compare) for recording in candidates)

    def from_frame(self, recording: Recording, position: int, frame: Frame) -> bool:
        def compare(item: Interaction) -> Comparison:
            assert item.frames
            return self._comparer.compare_frames(item.frames[position], frame, afresh=False)

        return self._learn(recording, position, compare)

    def note_mismatch(self, recording: Recording, comparison: Comparison) -> None:
        """What can be told of it still counts for the next run."""
        pieces = self._variations.among(comparison.differences)
        known = [item for item in pieces if item.source and item.source.is_known and not item.source.may_be_settable]
        if known and not recording.played:
            self._marked.append((recording.number, None, self._marks(known)))

    def note_match(self, recording: Recording, request: Request) -> None:
        """Its reply may quote what earlier requests sent, or a header that is not compared."""
        if recording in self._quoted:
            return
        self._quoted.add(recording)
        item, marks = recording.interaction, []
        for name, sent in request.headers.items():
            if (recorded := item.request.headers.get(name, sent)) != sent and MARK not in recorded and item.response:
                pieces = list(self._variations.among([Difference(("header", name), recorded, sent)]))
                if all(piece.source and piece.source.is_known for piece in pieces):
                    reply = item.response.body + str(item.response.headers).encode(errors="replace")
                    marks += self._marks([piece for piece in pieces if piece.old.encode() in reply])
        self._keep(recording, None, with_marks(item, None, marks) if marks else item, marks)

    def _comparing(self, request: Request) -> _Compare:
        comparer, sent = self._comparer, self._comparer.view(request)
        return lambda item: comparer.compare(comparer.view(item.request), sent)

    def _unplayed(self, socket: bool) -> Iterator[Recording]:
        recordings = self._matcher.recordings
        while self._first_unplayed < len(recordings) and recordings[self._first_unplayed].played:
            self._first_unplayed += 1
        rest = map(recordings.__getitem__, range(self._first_unplayed, len(recordings)))
        return (item for item in rest if _waits(item, socket))

    def _learn(self, recording: Recording, frame: int | None, compare: _Compare, *, only_known: bool = False) -> bool:
        item, pieces = recording.interaction, list[Variation]()
        for piece in self._variations.among(compare(item).differences):
            if not (piece.source and (piece.source.is_known or (self._brief and not only_known))):
                return False
            if not is_learnable(piece, item, frame) or self._was_only_picked(piece):
                return False
            pieces.append(self._within_range(piece, (recording.number, frame, piece.path, piece.old)))
        if Counter(piece.old for piece in pieces) == Counter(piece.new for piece in pieces):
            return False  # There are none, or they came in another order.
        marks = self._marks(pieces)
        marked = with_marks(item, frame, marks)
        # The comparer has the last word, so what is learned does replay.
        if compare(marked).differences:
            return False
        self._keep(recording, frame, marked, marks)
        return True

    def _keep(self, recording: Recording, frame: int | None, item: Interaction, marks: list[Mark]) -> None:
        if (item := self._quotes.marked_in(item, marks)) is not recording.interaction:
            self._matcher.rewrite(recording, item)
        self._marked += [(recording.number, frame, marks)] if marks else []

    def _marks(self, pieces: Sequence[Variation]) -> list[Mark]:
        """Values that were equal in both runs get one placeholder."""
        marks = []
        for piece in pieces:
            assert piece.source
            kind = piece.source.kind
            # A fixture may have one for this value already, and so may the older part of a continued cassette.
            name = self._comparer.bindings.owners.get(("client", piece.new)) if kind.startswith("varied") else None
            if name is None:
                number = self._numbering.placeholder(f"{kind} {piece.old} {piece.new}".encode(), str)
                name = f"{MARK}{kind}-{int(number)}x"
            marks.append(Mark(piece, name))
        return marks

    def _was_only_picked(self, piece: Variation) -> bool:
        """A token that the recording knows too, or in the place of one that a reply gave, was not drawn anew."""
        if not (piece.source and piece.source.kind.startswith("varied")):
            return False
        old, new = (_WORD.findall(value.encode()) or [b""] for value in (piece.old, piece.new))
        return all(word in self._words for word in new) or all(map(self._words.get, old))

    def _within_range(self, piece: Variation, spot: Spot) -> Variation:
        """A number that follows the clock, such as the minutes until some day, is only as far off as the clock is."""
        earlier = self._brief.survey.doubts.get(spot) if self._brief and self._brief.survey else None
        if not (earlier and piece.source and piece.is_a_number):
            return piece
        old = float(piece.old)
        skewed, moved = abs(float(piece.new) - old), abs(float(earlier.sent) - old)
        if not skewed * _CLOCK_RATIO < moved < 1e18:
            return piece
        kind = Number.kind(piece.old, piece.new, within=(floor(old - 4 * skewed), ceil(old + 4 * skewed)))
        return piece._replace(source=piece.source._replace(kind=kind))

    @cached_property
    def _traffic(self) -> Traffic:
        return Traffic(Opened(Cassette([*self._fixtures.interactions, *self._cassette.interactions])).texts)

    @cached_property
    def _words(self) -> dict[bytes, bool]:
        """Those of the recording, each with whether a reply had it before any request could."""
        words: dict[bytes, bool] = {}
        for text in self._traffic.texts:
            is_given = not (text.sent or text.exchange.item.order or stays_open(text.exchange.item))
            for word in _WORD.findall(unescaped(text.data)):
                words.setdefault(word, is_given)
        return words

    @cached_property
    def _numbering(self) -> Numbering:
        taken = (read(name).found.groupdict().get("number") for name in self._traffic.placeholders)
        return Numbering((number.encode() for number in taken if number), self._namespace)

    @cached_property
    def _twins(self) -> dict[bytes, list[Recording]]:
        twins = defaultdict(list)
        for recording, item in zip(self._matcher.recordings, self._cassette.interactions, strict=True):
            twins[_outline(item.request)].append(recording)
        return twins


def _waits(recording: Recording, socket: bool) -> bool:
    return not recording.played and (recording.interaction.frames is not None) == socket


def _is_kept(source: Source | None, *, with_doubts: bool) -> bool:
    return source is not None and not source.kind.startswith("varied") and (with_doubts or not source.may_be_settable)


def _outline(request: Request) -> bytes:
    """Alike for two runs' requests that differ only in tokens and times. Calls that overlap come in any order."""
    words = _TOKEN.findall(request.path.encode(errors="replace") + b" " + request.body)
    return b" ".join(word for word in words if not _MAY_BE_DRAWN.search(word))
