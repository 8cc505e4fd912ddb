"""Noting where a run's code writes the present with `strftime`.

"Monday" in a prompt may be today or any Monday. That the code made the word from the clock tells the two apart.
"""

import re
import time
from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, datetime, timedelta, timezone
from typing import Any, NamedTuple

from replayer.match.date_arithmetic import Arithmetic
from replayer.match.now import DATES, FURTHEST_ZONE, PIECES, is_spelling, spelled, stamp_of
from replayer.placeholders import time_notes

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
    is_from_the_clock: bool = True


# Each text that was written, with its format.
_written: dict[str, tuple[str, _Reading]] = {}
# The same for other days with no time of day. Only the code's arithmetic tells these from constants.
_other_days: dict[str, tuple[str, _Reading]] = {}


def watch_strftime() -> Callable[[], None]:
    """`datetime` and `date` format through this function too. Returns what ends the watch."""
    real = time.strftime

    def strftime(format: str, /, *fields: Any) -> str:
        text = real(format, *fields)
        # Our own spelling of the present is no evidence.
        if not is_spelling.get() and (reading := _reading(format, fields[0] if fields else _local_fields())):
            noted = _written if reading.is_from_the_clock else _other_days
            noted.pop(text, None)
            noted[text] = format, reading
            if len(noted) > _MOST_NOTED:
                noted.pop(next(iter(noted)), None)
        return text

    def undo() -> None:
        time.strftime = real
        _written.clear()
        _other_days.clear()

    time.strftime = strftime
    return undo


def written_from_the_clock(arithmetic: Arithmetic) -> Iterator[tuple[str, str]]:
    """Each text, and the same as one placeholder or with one for each of its pieces."""
    for text, (format, (moment, days, is_from_the_clock)) in [*_other_days.items(), *_written.items()]:
        today = moment.date() - timedelta(days)
        if not (is_from_the_clock or days in arithmetic.days_from(today)):
            continue
        counted = arithmetic.counted(days, today)
        whole = [(form, text) for form in DATES if spelled(form, moment) == text]
        parts: Sequence[tuple[str | None, str]] = whole[:1] or [(PIECES.get(part), part) for part in _parts(format)]
        if "".join(spelled(form, moment) if form else part for form, part in parts) == text:
            marked = (time_notes.now(form, stamp_of(form, moment), *counted) if form else part for form, part in parts)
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
    if today := next((moment for moment in (now.astimezone(), now) if moment.date() == named.date()), None):
        return _Reading(today, 0)
    days = (named.date() - now.astimezone().date()).days
    is_a_date = not (named.hour or named.minute or named.second) and abs(days) <= _MOST_DAYS
    # A time of day in the format would be midnight, whatever the clock says.
    if is_a_date and not re.search("%[-#]?[HIMRp]", format):
        return _Reading(now.astimezone() + timedelta(days), days, is_from_the_clock=False)
    return None
