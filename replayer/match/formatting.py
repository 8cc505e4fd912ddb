"""Noting where a run's code writes the present with `strftime`.

"Monday" in a prompt may be today or any Monday. That the code made the word from the clock tells the two apart.
"""

import re
import time
from collections.abc import Callable, Iterator
from datetime import UTC, datetime, timedelta, timezone
from typing import Any

from replayer.match.now import FURTHEST_ZONE, PIECES, is_spelling, spelled, stamp_of
from replayer.scrub import placeholders

_SHORTHANDS = {"%F": "%Y-%m-%d", "%D": "%m/%d/%y", "%R": "%H:%M", "%h": "%b", "%#": "%-"}
_DIRECTIVE = re.compile(r"(%-?.)")
_QUARTER = timedelta(minutes=15)
_JUST_READ = timedelta(seconds=2)
_MOST_NOTED = 1000
# A test that mocks these may count the calls.
_clock, _local_fields = time.time, time.localtime

# Each text that was written, with its format and its moment.
_written: dict[str, tuple[str, datetime]] = {}


def watch_strftime() -> Callable[[], None]:
    """`datetime` and `date` format through this function too. Returns what ends the watch."""
    real = time.strftime

    def strftime(format: str, /, *fields: Any) -> str:
        text = real(format, *fields)
        # Our own spelling of the present is no evidence.
        if not is_spelling.get() and (moment := _present(format, fields[0] if fields else _local_fields())):
            _written.pop(text, None)
            _written[text] = format, moment
            if len(_written) > _MOST_NOTED:
                _written.pop(next(iter(_written)), None)
        return text

    def undo() -> None:
        time.strftime = real
        _written.clear()

    time.strftime = strftime
    return undo


def written_from_the_clock() -> Iterator[tuple[str, str]]:
    """Each text, and the same with a placeholder for each of its pieces."""
    for text, (format, moment) in list(_written.items()):
        forms = [(PIECES.get(part), part) for part in _parts(format)]
        if "".join(spelled(form, moment) if form else part for form, part in forms) == text:
            yield (
                text,
                "".join(placeholders.now(form, stamp_of(form, moment)) if form else part for form, part in forms),
            )


def _parts(format: str) -> list[str]:
    for short, long in _SHORTHANDS.items():
        format = format.replace(short, long)
    return _DIRECTIVE.split(format)


def _present(format: str, fields: tuple[int, ...]) -> datetime | None:
    """The present, in the zone in which the fields name it or its day. The proof learns a time that has seconds."""
    if "%S" in format or "%" not in format:
        return None
    now = datetime.fromtimestamp(_clock(), UTC)
    try:
        named = datetime(*fields[:6], tzinfo=UTC)  # type: ignore[misc,arg-type]
    except ValueError:
        return None
    offset = round((named - now) / _QUARTER) * _QUARTER
    # A round time is more likely a constant that the clock is passing than a reading in some zone.
    is_round = not (named.second or named.minute % 15)
    if abs(offset) <= FURTHEST_ZONE and abs(named - now - offset) <= _JUST_READ and not is_round:
        return named.replace(tzinfo=timezone(offset))
    return next((moment for moment in (now.astimezone(), now) if moment.date() == named.date()), None)
