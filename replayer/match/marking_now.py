"""Finding the dates and times in a new recording that name the present."""

import re
from datetime import UTC, datetime

from replayer.cassette import Cassette
from replayer.match.distance import is_present
from replayer.match.now import DATES, FORMS, MINUTES, OFFSET, WEEKDAYS, moments, spelled, stamp_of
from replayer.scrub import placeholders, shapes
from replayer.scrub.literals import Literals, Span, disjoint, unescaped
from replayer.scrub.opening import NO_EXCHANGE, Opened
from replayer.scrub.tokens import Syntax
from replayer.scrub.traffic import Traffic

_NEARBY = 24
_SECONDS_AFTER = re.compile(rb"[T ](?P<minute>\d\d:\d\d):(?P<seconds>\d\d(?:\.\d+)?)")
_SECONDS_BEFORE = re.compile(rb"(?P<minute>\d\d:\d\d):\d\d(?:\.\d+)?\Z")
_ESCAPE_BEFORE = re.compile(rb"(?:\\[nrt]|\\u[0-9a-fA-F]{4}|%[0-9a-fA-F]{2})\Z")


def with_now_marked(cassette: Cassette) -> Cassette:
    """Placeholders stand where requests name the present, and where replies echo that."""
    opened = Opened(cassette)
    traffic = Traffic([text for text in opened.texts if text.exchange is not NO_EXCHANGE])
    marker = _Marker()
    traffic.replace(marker.in_request, [text for text in traffic.requests if text.syntax is not Syntax.HEADERS])
    if not marker.has_marked:
        return cassette
    traffic.replace(marker.in_reply, [text for text in traffic.replies if text.syntax is not Syntax.HEADERS])
    return opened.close()


class _Marker:
    def __init__(self) -> None:
        self._meanings: dict[bytes, tuple[str, datetime]] = {}
        for moment in moments(None, UTC):
            for form in (*FORMS, *([OFFSET] if moment.utcoffset() else [])):
                self._meanings.setdefault(spelled(form, moment).encode(), (form, moment))
        self._literals = Literals(
            {
                value: placeholders.now(form, stamp_of(form, moment)).encode()
                for value, (form, moment) in self._meanings.items()
            }
        )
        self._echoed: set[bytes] = set()
        self.has_marked = False

    def in_request(self, text: bytes) -> list[Span]:
        spans = self._find(text)
        self.has_marked |= bool(spans)
        self._echoed.update(value for _, _, value in spans if self._meanings[value][0] in DATES)
        return [(start, end, self._literals.table[value]) for start, end, value in spans]

    def in_reply(self, text: bytes) -> list[Span]:
        table = self._literals.table
        return [(start, end, table[value]) for start, end, value in self._find(text) if value in self._echoed]

    def _find(self, text: bytes) -> list[Span]:
        return disjoint(span for span in self._literals.occurrences(text) if self._names_now(text, *span))

    def _names_now(self, text: bytes, start: int, end: int, value: bytes) -> bool:
        form = self._meanings[value][0]
        before, after = text[max(0, start - _NEARBY) : start], unescaped(text[end : end + _NEARBY])
        if form == OFFSET:
            clock = _SECONDS_BEFORE.search(unescaped(before))
            return clock is not None and clock["minute"] in self._meanings
        is_glued = before[-1:].isalnum() and not _ESCAPE_BEFORE.search(before)
        if form in MINUTES:
            is_part = unescaped(before).endswith((b":", b"+", b"-")) or re.match(rb":?\d", after)
            return not (is_part or (is_glued and not before.endswith(b"T")))
        if is_glued or after[:1].isdigit() or after[:1].islower() or re.search(rb"\d\.\Z", before):
            return False
        if form in WEEKDAYS:
            around = before + value + after
            dates = (found for found, (other, _) in self._meanings.items() if other in DATES)
            return b"today" in before.lower() or any(date in around for date in dates)
        # A reading of the clock to the second differs in the proof, which learns it together with its date.
        stamp = shapes.pattern_of("filesecond").match((value + after).decode(errors="replace"))
        if stamp and is_present("filesecond", stamp[0]):
            return False
        clock = _SECONDS_AFTER.match(after) if form == "date" else None
        return clock is None or (clock["minute"] not in self._meanings and clock["seconds"][:2] in (b"00", b"59"))
