"""Finding the dates and times in a new recording that name the present."""

import re
import time
from datetime import UTC, timedelta

from replayer import placeholders
from replayer.cassette import Cassette
from replayer.match import zones
from replayer.match.date_arithmetic import Arithmetic, projects_arithmetic
from replayer.match.distance import distance_in, is_present
from replayer.match.formatting import written_from_the_clock
from replayer.match.marking_zones import zone_labels_in
from replayer.match.now import CALENDAR, DATES, FORMS, HOURS, MINUTES, OFFSET, WEEKDAYS, moments, spelled, stamp_of
from replayer.placeholders import shapes, time_notes
from replayer.scrub.text.literals import Literals, Span, disjoint, unescaped
from replayer.scrub.text.opening import NO_EXCHANGE, Opened
from replayer.scrub.text.tokens import Syntax
from replayer.scrub.text.traffic import SEPARATOR, Traffic

_NEARBY = 24
_SECONDS_AFTER = re.compile(rb"[T ](?P<minute>\d\d:\d\d):(?P<seconds>\d\d(?:\.\d+)?)")
_SECONDS_BEFORE = re.compile(rb"(?P<minute>\d\d:\d\d):\d\d(?:\.\d+)?\Z")
_SECONDS = re.compile(rb":\d")
_NO_SECONDS = re.compile(rb":00(?!\.?\d)")
_MORE_BEFORE = re.compile(rb"(?:\d[-/:]|\d, |[0-9a-f]{4}-)\Z")
_MORE_AFTER = re.compile(rb"[-/:.]\d|, \d\d?, \d|-[0-9a-f]{4}|[A-Z]")
_SAYS_NOW = re.compile(rb"(?i)today|(?:\bcurrent \w+|\bnow|\bit is|\bit's)(?: is)?\W{1,4}\Z")
_STATED_OFFSET = re.compile(
    rb"(?P<time>replayer-varied-[a-z]+-[a-z]+-[pm]\d+-tz-[a-z\d-]+?-\d+x)"
    rb"(?P<offset>[+-]\d\d:\d\d|replayer-now-offset-[\dpm]+x)"
)
_WHOLE_DATES = [form for form in DATES if form not in ("month", "ctime", "ctimepadded")]
# What may lie between the day and the year, as in "Mon Jan  4 09:30:15 CET 2027".
_UNTIL_THE_YEAR = re.compile(
    rb"(?P<day>\w{3} \w{3} [ \d]\d)(?:,| \d\d:\d\d(?::\d\d)?(?: [A-Z]{3,5}| [+-]\d{2,4})?)? \Z"
)
_BLANK = b"_"
_PLAIN = re.compile(r'[^"\\\0-\x1f]+')
_SMALL = re.compile(rb"\d{1,3}")
_ESCAPE_BEFORE = re.compile(rb"(?:\\[nrt]|\\u[0-9a-fA-F]{4}|%[0-9a-fA-F]{2})\Z")


def with_now_marked(cassette: Cassette, *, is_proved: bool = False) -> Cassette:
    """Placeholders stand where requests name the present, and where replies echo that.

    Before the proof, a time with seconds is left for it to learn. One that is still there afterwards was cut to :00.
    """
    opened = Opened(cassette)
    traffic = Traffic([text for text in opened.texts if text.exchange is not NO_EXCHANGE])
    marker = _Marker(is_proved=is_proved)
    traffic.replace(marker.in_request, [text for text in traffic.requests if text.syntax is not Syntax.HEADERS])
    has_offsets = is_proved and _mark_offsets(traffic)
    if marker.marked:
        traffic.replace(marker.in_reply, [text for text in traffic.replies if text.syntax is not Syntax.HEADERS])
    has_labels = is_proved and _mark_zone_labels(traffic)
    return opened.close() if marker.marked or has_offsets or has_labels else cassette


def _mark_zone_labels(traffic: Traffic) -> bool:
    marked: set[bytes] = set()

    def in_request(text: bytes) -> list[Span]:
        spans = zone_labels_in(text)
        marked.update(placeholder for _, _, placeholder in spans)
        return spans

    traffic.replace(in_request, traffic.requests)
    if marked:
        traffic.replace(lambda text: [span for span in zone_labels_in(text) if span[2] in marked], traffic.replies)
    return bool(marked)


def _mark_offsets(traffic: Traffic) -> bool:
    """The offset after a learned time changes with summer time, and with the machine if it was the recorder's own."""
    marked = False

    def spans(text: bytes) -> list[Span]:
        nonlocal marked
        found = []
        for item in _STATED_OFFSET.finditer(text):
            learned = placeholders.PLACEHOLDER_BYTES.fullmatch(item["time"]) and placeholders.read(item["time"]).found
            if not (distance := learned and distance_in(learned)):
                continue
            recorded, named = distance.zone, time.time() + 60 * distance.likeliest
            # London's winter time looks like UTC.
            shifts = zones.shifts_of_zones_at(recorded, named)
            shifts &= shifts if recorded else zones.shifts_of_loaded_zones(named)
            is_local = recorded in map(zones.local_offset, (time.time(), named))
            if shifts or is_local:
                found.append((*item.span("offset"), time_notes.offset(recorded, shifts, is_local=is_local).encode()))
        marked |= bool(found)
        return found

    traffic.replace(spans, traffic.texts)
    return marked


class _Marker:
    def __init__(self, *, is_proved: bool) -> None:
        self._is_proved = is_proved
        self._forms: dict[bytes, str] = {}
        table: dict[bytes, bytes] = {}
        arithmetic = projects_arithmetic()
        for moment in moments(None, UTC):
            for form in (*FORMS, *([OFFSET] if moment.utcoffset() else [])):
                if (value := spelled(form, moment).encode()) not in table:
                    anchors = arithmetic.anchors_at(0, moment.date()) if form in DATES else ()
                    self._forms[value] = form
                    table[value] = time_notes.now(form, stamp_of(form, moment), 0, anchors).encode()
        # Those in which JSON would escape nothing.
        written = {
            text.encode(): new.encode() for text, new in written_from_the_clock(arithmetic) if _PLAIN.fullmatch(text)
        }
        self._written = written.keys()
        self._dates = [value for value, form in self._forms.items() if form in DATES]
        self._minutes = {value for value, form in self._forms.items() if form == "minute"}
        # Before the proof, such a date may be the start of a time that it will learn.
        counted = self._counted_from_today(arithmetic) if is_proved else {}
        self._literals = Literals(counted | written | table)
        self.marked: set[bytes] = set()

    def _counted_from_today(self, arithmetic: Arithmetic) -> dict[bytes, bytes]:
        table = {}
        now = next(moments(None))
        for days in sorted(arithmetic.days_from(now.date())):
            moment, counted = now + timedelta(days), arithmetic.counted(days, now.date())
            for form in _WHOLE_DATES:
                if (value := spelled(form, moment).encode()) not in self._forms:
                    self._forms[value] = form
                    table[value] = time_notes.now(form, stamp_of(form, moment), *counted).encode()
        return table

    def in_request(self, text: bytes) -> list[Span]:
        spans = self._find(text)
        self.marked.update(value for _, _, value in spans)
        return [(start, end, self._literals.table[value]) for start, end, value in spans]

    def in_reply(self, text: bytes) -> list[Span]:
        """A bare number is too likely to be something else."""
        echoes = (span for span in self._find(text) if span[2] in self.marked and not _SMALL.fullmatch(span[2]))
        return [(start, end, self._literals.table[value]) for start, end, value in echoes]

    def _find(self, text: bytes) -> list[Span]:
        # A placeholder's stamp is a date too. Blanking it keeps every position.
        text = placeholders.PLACEHOLDER_BYTES.sub(lambda found: _BLANK * len(found[0]), text)
        return disjoint(span for span in self._literals.occurrences(text) if self._names_now(text, *span))

    def _names_now(self, text: bytes, start: int, end: int, value: bytes) -> bool:
        form = self._forms.get(value)
        before = text[max(0, start - _NEARBY) : start].rpartition(SEPARATOR)[2]
        after = unescaped(text[end : end + _NEARBY].partition(SEPARATOR)[0])
        if form == OFFSET:
            clock = _SECONDS_BEFORE.search(unescaped(before))
            return clock is not None and clock["minute"] in self._minutes
        day = _UNTIL_THE_YEAR.search(text, max(0, start - 2 * _NEARBY), start) if form == "year" else None
        if day and day["day"] in self._dates and not after[:1].isalnum():
            return True
        is_glued = before[-1:].isalnum() and not _ESCAPE_BEFORE.search(before)
        if form in MINUTES or form in HOURS:
            is_part = unescaped(before).endswith((b":", b"+", b"-")) or (is_glued and not before.endswith(b"T"))
            if is_part or after[:1].isdigit() or (value[-1:].isalpha() and after[:1].isalpha()):
                return False
            if _SECONDS.match(after):
                is_cut = self._is_proved or value not in self._minutes
                return is_cut and _NO_SECONDS.match(after) is not None and self._is_near_a_date(before)
            return form in MINUTES or self._is_shown_to_be_now(before, value, after)
        if is_glued or after[:1].isdigit() or after[:1].islower() or re.search(rb"\d\.\Z", before):
            return False
        if form in DATES:
            return self._is_a_date_alone(value, after)
        if value.isdigit() and not (before or after):
            return False
        # The rest of a date, a time or an id may stand around it.
        is_next_in_a_list = value in self._written and value[:1].isalpha() and before.endswith(b", ")
        if (_MORE_BEFORE.search(before) and not is_next_in_a_list) or _MORE_AFTER.match(after):
            return form in WEEKDAYS and self._is_shown_to_be_now(before, value, after)
        return self._is_shown_to_be_now(before, value, after)

    def _is_shown_to_be_now(self, before: bytes, value: bytes, after: bytes) -> bool:
        """For what a prompt may well say at any time, such as "Monday" or "15:00"."""
        is_dated = self._forms.get(value) not in CALENDAR and self._is_near_a_date(before + value + after)
        return value in self._written or is_dated or _SAYS_NOW.search(before) is not None

    def _is_near_a_date(self, text: bytes) -> bool:
        return any(date in text for date in self._dates)

    def _is_a_date_alone(self, value: bytes, after: bytes) -> bool:
        """A reading of the clock to the second differs in the proof, which learns it together with its date."""
        stamp = shapes.pattern_of("filesecond").match((value + after).decode(errors="replace"))
        if stamp and is_present("filesecond", stamp[0]):
            return False
        clock = _SECONDS_AFTER.match(after) if self._forms[value] == "date" else None
        if clock and clock["minute"] in self._minutes:
            return self._is_proved and clock["seconds"] == b"00"
        if clock is None or (clock["minute"], clock["seconds"][:2]) in ((b"00:00", b"00"), (b"23:59", b"59")):
            return True
        # "In half an hour" has those seconds too, now and then.
        return self._is_proved and clock["seconds"][:2] in (b"00", b"59")
