"""The times in providers' replies. Their placeholders keep their form, their order and their side of now."""

import re
import time
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from decimal import Decimal
from itertools import chain
from typing import NamedTuple

from replayer.cassette import Cassette
from replayer.cassette.search import matches
from replayer.placeholders import MARK
from replayer.protocols.auth import FAR_FUTURE
from replayer.protocols.fields import Role
from replayer.scrub.dates import http_date, timestamp
from replayer.scrub.text.literals import Literals
from replayer.scrub.text.texts import Field, Text
from replayer.scrub.text.tokens import Syntax
from replayer.scrub.text.traffic import SEPARATOR, Traffic

# Times count up in seconds from one of these: 2025-01-01 and 2100-01-01.
_PAST, _FUTURE = 1735689600, FAR_FUTURE
_DAY = 86400
# Seconds, and then the digits of milliseconds, microseconds or nanoseconds.
_EPOCH = re.compile(rb"(?P<seconds>[1-4]\d{9})(?P<smaller>(?:\d{3}){0,3})(?:\.(?P<fraction>\d+))?")
_SCIENTIFIC = re.compile(rb"[1-4]\.\d{1,17}[eE]\+?0?9")
_ISO = re.compile(
    rb"(?P<seconds>\d{4}-\d\d-\d\d(?P<gap>[T ])\d\d:\d\d:\d\d)(?:\.(?P<fraction>\d+))?(?P<zone>Z|[+-]\d\d:?\d\d)?"
)
_CREATED = re.compile(rb'"(?:created|created_at|createTime)":\s*"?(?P<time>[\w:.+-]+)')


def moment_of(cassette: Cassette) -> float:
    """When the recording began, as well as it can tell."""
    replies = [item.response for item in cassette.interactions if item.response]
    dates = (http_date(reply.headers.get("date", "")) for reply in replies)
    creations = (next(matches(b'"create', _CREATED, reply.body), None) for reply in replies)
    stated = (_instant(found["time"]) for found in creations if found)
    known = chain(dates, [_instant((cassette.recorded_at or "").encode())], stated)
    return float(next(filter(None, known), None) or time.time())


class _Time(NamedTuple):
    text: Text
    field: Field
    instant: Decimal
    # _PAST or _FUTURE.
    side: int


class Times:
    def __init__(self, inherited: list["Times"]) -> None:
        self._seconds: dict[tuple[Decimal, int], int] = {
            key: new for other in inherited for key, new in other._seconds.items()
        }

    def replace(self, traffic: Traffic, now: float, *, keep: bool) -> None:
        """A token's expiry is replaced even where the user keeps ids, or the client would ask for another."""
        times = [
            found
            for text in traffic.replies
            if text.exchange.is_token_exchange or (text.exchange.is_provider and not keep)
            for found in _times_in(text, now)
        ]
        moving = _moving([found for found in times if not _is_placeholder(found.instant, found.side)], traffic)
        for side in (_PAST, _FUTURE):
            taken = [int(found.instant) for found in times if _is_placeholder(found.instant, side)]
            self._number({found.instant for found in moving if found.side == side}, side, taken)
        for found in moving:
            found.field.value = _spelled(self._seconds[found.instant, found.side], found.field.value)

    def _number(self, instants: set[Decimal], side: int, taken: list[int]) -> None:
        start = max([side - 1, *taken, *(new for (_, other), new in self._seconds.items() if other == side)]) + 1
        new = sorted(instant for instant in instants if (instant, side) not in self._seconds)
        self._seconds |= {(instant, side): seconds for seconds, instant in enumerate(new, start)}


def _is_placeholder(instant: Decimal, side: int) -> bool:
    return 0 <= instant - side < _DAY


def _moving(real: list[_Time], traffic: Traffic) -> list[_Time]:
    """Those of the replies' times that can be replaced, and the requests' fields that echo them."""
    by_field = {(found.field.name, found.field.value): found for found in real}
    echoes, said = [], []
    for text in traffic.requests if real else ():
        for field in text.fields:
            if not field.label.is_content and (echoed := by_field.get((field.label.name, field.value))):
                echoes.append(echoed._replace(text=text, field=field))
            elif text.syntax is not Syntax.HEADERS and field.label.role not in (Role.BLOB, Role.MODEL):
                said.append(field.value)
    # A request that quotes a time would not match once the client had read another. For the order to hold,
    # the others on its side of now stay with it.
    quotes = Literals({quote: b"%d" % found.side for found in real for quote in _quotes(found)})
    staying = {int(side) for _, _, side in quotes.spans(SEPARATOR.join(dict.fromkeys(said)))}
    return [found for found in (*real, *echoes) if found.side not in staying or found.text.exchange.is_token_exchange]


def _times_in(text: Text, now: float) -> Iterator[_Time]:
    exchange = text.exchange
    roles = (Role.EXPIRY, Role.TIME, Role.OTHER) if text.syntax is Syntax.HEADERS else (Role.EXPIRY, Role.TIME)
    for field in (field for field in text.envelope if field.label.role in roles):
        role = field.label.role
        is_in_a_header = role is Role.OTHER and b":" in field.value
        is_a_time = role is Role.EXPIRY or ((role is Role.TIME or is_in_a_header) and exchange.is_provider)
        if is_a_time and (instant := _instant(field.value)) is not None:
            if _is_placeholder(instant, _PAST):
                is_ahead = False
            elif role is Role.EXPIRY:
                is_ahead = exchange.is_token_exchange or instant > now
            else:
                # What was made during the recording lies after its start, and clocks differ.
                is_ahead = instant > max(now, time.time()) + _DAY
            yield _Time(text, field, instant, _FUTURE if is_ahead else _PAST)


def _instant(value: bytes) -> Decimal | None:
    if epoch := _EPOCH.fullmatch(value):
        return Decimal((b"%b.%b%b0" % (epoch["seconds"], epoch["smaller"], epoch["fraction"] or b"")).decode())
    if _SCIENTIFIC.fullmatch(value):
        return Decimal(value.decode())
    if iso := _ISO.fullmatch(value):
        with suppress(ValueError, OverflowError):
            seconds = int(timestamp(datetime.fromisoformat((iso["seconds"] + (iso["zone"] or b"")).decode())))
            # The years 1 and 1970 stand for "never".
            return seconds + Decimal((b"0.%b0" % (iso["fraction"] or b"")).decode()) if seconds > _DAY else None
    return None


def _quotes(found: _Time) -> set[bytes]:
    """How a client may pass a time on: as a number, or by its date."""
    value = found.field.value
    date = datetime.fromtimestamp(min(int(found.instant), _FUTURE), UTC).date().isoformat().encode()
    # The proof's placeholders stand where the date did, so a second scrubbing must decide as the first.
    marks = {
        b"-" + date.replace(b"-", b""),
        *(f"{MARK}{start}".encode() for start in ("time-Y", "varied-iso", "varied-date")),
    }
    return {date, b"%d" % found.instant, value[:10] if b":" in value else value.partition(b".")[0].rjust(10), *marks}


def _spelled(seconds: int, like: bytes) -> bytes:
    found = _ISO.fullmatch(like) or _EPOCH.fullmatch(like)
    if found is None:
        return b"%d.0" % seconds
    fraction = b"." + b"0" * len(found["fraction"]) if found["fraction"] else b""
    if found.re is _EPOCH:
        return b"%d%b%b" % (seconds, b"0" * len(found["smaller"]), fraction)
    zone = found["zone"] or b""
    local = datetime.fromtimestamp(seconds, datetime.fromisoformat((found["seconds"] + zone).decode()).tzinfo or UTC)
    return local.replace(tzinfo=None).isoformat(found["gap"].decode()).encode() + fraction + zone
