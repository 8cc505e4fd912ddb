"""Noting where a run's code writes the present with `strftime`.

"Monday" in a prompt may be today or any Monday. That the code made the word from the clock tells the two apart.
"""

import re
import time
from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, datetime, timedelta, timezone
from typing import Any, NamedTuple

from replayer.match.now import DATES, FURTHEST_ZONE, PIECES, is_spelling, spelled, stamp_of
from replayer.scrub import placeholders

_SHORTHANDS = {"%F": "%Y-%m-%d", "%D": "%m/%d/%y", "%R": "%H:%M", "%h": "%b", "%#": "%-"}
_DIRECTIVE = re.compile(r"(%-?.)")
_QUARTER = timedelta(minutes=15)
_JUST_READ = timedelta(seconds=2)
_MOST_NOTED = 1000
_MOST_DAYS = 36_600
# A test that mocks these may count the calls.
_clock, _local_fields = time.time, time.localtime


class _Reading(NamedTuple):
    moment: datetime
    # How many whole days the code has added to the present.
    days: int


# Each text that was written, with its format.
_written: dict[str, tuple[str, _Reading]] = {}


def watch_strftime() -> Callable[[], None]:
    """`datetime` and `date` format through this function too. Returns what ends the watch."""
    real = time.strftime

    def strftime(format: str, /, *fields: Any) -> str:
        text = real(format, *fields)
        # Our own spelling of the present is no evidence.
        if not is_spelling.get() and (reading := _reading(format, fields[0] if fields else _local_fields())):
            _written.pop(text, None)
            _written[text] = format, reading
            if len(_written) > _MOST_NOTED:
                _written.pop(next(iter(_written)), None)
        return text

    def undo() -> None:
        time.strftime = real
        _written.clear()

    time.strftime = strftime
    return undo


def written_from_the_clock() -> Iterator[tuple[str, str]]:
    """Each text, and the same as one placeholder or with one for each of its pieces."""
    for text, (format, (moment, days)) in list(_written.items()):
        whole = [(form, text) for form in DATES if spelled(form, moment) == text]
        parts: Sequence[tuple[str | None, str]] = whole[:1] or [(PIECES.get(part), part) for part in _parts(format)]
        if "".join(spelled(form, moment) if form else part for form, part in parts) == text:
            marked = (placeholders.now(form, stamp_of(form, moment), days) if form else part for form, part in parts)
            yield text, "".join(marked)


def _parts(format: str) -> list[str]:
    for short, long in _SHORTHANDS.items():
        format = format.replace(short, long)
    return _DIRECTIVE.split(format)


def _reading(format: str, fields: tuple[int, ...]) -> _Reading | None:
    """None unless the fields come from the clock. A time with seconds is left for the proof to learn."""
    if "%S" in format or "%" not in format:
        return None
    now = datetime.fromtimestamp(_clock(), UTC)
    try:
        named = datetime(*fields[:6], tzinfo=UTC)  # type: ignore[misc,arg-type]
    except ValueError:
        return None
    offset = round((named - now) / _QUARTER) * _QUARTER
    # A round time is more likely a constant that the clock is passing.
    if abs(named - now - offset) <= _JUST_READ and (named.second or named.minute % 15):
        for zone in (now.astimezone().utcoffset() or timedelta(), timedelta()):
            days, rest = divmod(offset - zone, timedelta(1))
            if not rest and abs(days) <= _MOST_DAYS:
                return _Reading(named.replace(tzinfo=timezone(zone)), days)
        if abs(offset) <= FURTHEST_ZONE:
            return _Reading(named.replace(tzinfo=timezone(offset)), 0)
    return next((_Reading(moment, 0) for moment in (now.astimezone(), now) if moment.date() == named.date()), None)
