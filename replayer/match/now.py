"""Dates and times of day that were a recording's own. Two runs on one day can't show that these vary."""

import re
import time
from collections.abc import Iterator
from contextvars import ContextVar
from datetime import UTC, datetime, timedelta, timezone, tzinfo

from replayer.match.anchors import days_until
from replayer.runs import STARTED

# Their names are stored in cassettes.
DATES = {
    "date": "{0:%Y-%m-%d}",
    "slashes": "{0:%Y/%m/%d}",
    "digits": "{0:%Y%m%d}",
    "monthfirst": "{0:%m/%d/%Y}",
    "monthfirstshort": "{0.month}/{0.day}/{0.year}",
    "dayfirst": "{0:%d/%m/%Y}",
    "dayfirstdashes": "{0:%d-%m-%Y}",
    "dots": "{0:%d.%m.%Y}",
    "long": "{0:%B} {0.day}, {0.year}",
    "longpadded": "{0:%B %d, %Y}",
    "longplain": "{0:%B %d %Y}",
    "short": "{0:%b} {0.day}, {0.year}",
    "shortpadded": "{0:%b %d, %Y}",
    "shortplain": "{0:%b %d %Y}",
    "british": "{0.day} {0:%B %Y}",
    "britishpadded": "{0:%d %B %Y}",
    "mail": "{0:%d %b %Y}",
    "ctime": "{0:%a %b} {0.day:2}",
    "ctimepadded": "{0:%a %b %d}",
    "month": "{0:%B %Y}",
}
WEEKDAYS = {"weekday": "{0:%A}", "shortweekday": "{0:%a}"}
MINUTES = {"minute": "{0:%H:%M}", "ampm": "{0:%I:%M %p}", "shortampm": "{hour}:{0:%M %p}"}
HOURS = {"hour": "{0:%H}:00", "shorthour": "{0.hour}:00", "hourampm": "{0:%I %p}", "shorthourampm": "{hour} {0:%p}"}
CALENDAR = {"monthname": "{0:%B}", "year": "{0.year}"}
OFFSET = "offset"
FORMS = DATES | WEEKDAYS | MINUTES | HOURS | CALENDAR
# The pieces of any other format, by their directives for `strftime`.
PIECES = {
    "%Y": "year",
    "%y": "shortyear",
    "%G": "isoyear",
    "%B": "monthname",
    "%b": "shortmonthname",
    "%m": "monthnumber",
    "%V": "isoweek",
    "%U": "sundayweek",
    "%W": "mondayweek",
    "%j": "dayofyear",
    "%d": "day",
    "%A": "weekday",
    "%a": "shortweekday",
    "%u": "isoweekday",
    "%w": "weekdaynumber",
    "%H": "hourofday",
    "%I": "houroftwelve",
    "%p": "halfofday",
    "%M": "minuteofhour",
}
# Windows' `strftime` knows none of these.
_UNPADDED = {
    "%-m": ("shortmonthnumber", "{0.month}"),
    "%-d": ("shortday", "{0.day}"),
    "%e": ("spacedday", "{0.day:2}"),
    "%-H": ("shorthourofday", "{0.hour}"),
    "%-I": ("shorthouroftwelve", "{hour}"),
}
_TEMPLATES = {form: f"{{0:{directive}}}" for directive, form in PIECES.items()} | dict(_UNPADDED.values()) | FORMS
PIECES |= {directive: form for directive, (form, _) in _UNPADDED.items()}
_OF_THE_CLOCK = {*MINUTES, *HOURS, *(PIECES[directive] for directive in ("%H", "%I", "%p", "%M", "%-H", "%-I"))}

FURTHEST_ZONE = timedelta(hours=14)
_LONGEST_RUN_MINUTES = 24 * 60

is_spelling = ContextVar("is_spelling", default=False)


def spelled(form: str, moment: datetime) -> str:
    if form == OFFSET:
        return moment.isoformat()[-6:]
    token = is_spelling.set(True)
    try:
        return _TEMPLATES.get(form, "").format(moment, hour=moment.hour % 12 or 12)
    finally:
        is_spelling.reset(token)


def moment_of(stamp: str) -> datetime | None:
    """What a placeholder's stamp says, or None if an edit has spoiled it."""
    day, sign, zone = re.split("([pm]|$)", stamp, maxsplit=1)
    offset = timedelta(hours=int(zone[:2] or 0), minutes=int(zone[2:] or 0))
    try:
        return datetime.fromisoformat(day).replace(tzinfo=timezone(-offset if sign == "m" else offset))
    except ValueError:
        return None


def own_values(form: str, recorded: datetime, days: int | None = 0, anchors: tuple[str, ...] = ()) -> set[str]:
    """What this run's clock gives in place of a recorded value: in UTC, locally, or in the recorder's zone."""
    # "May 14, 2027" doesn't say whether June would be cut short, or the 4th padded.
    forms = {form, *(other for other in FORMS if form in FORMS and spelled(other, recorded) == spelled(form, recorded))}
    # Any zone but UTC may have summer time.
    offset = recorded.utcoffset() or timedelta()
    is_seasonal = form in _OF_THE_CLOCK and abs(offset) <= FURTHEST_ZONE
    seasons = [timezone(offset + timedelta(hours=hours)) for hours in (-1, 1)] if offset and is_seasonal else []
    own = [
        moment + timedelta(away)
        for moment in moments(UTC, None, recorded.tzinfo, *seasons)
        for away in days_until(anchors, moment.date()) | (set() if days is None else {days})
    ]
    return {spelled(other, moment) for other in forms for moment in own}


def stamp_of(form: str, moment: datetime) -> str:
    day, clock, zone = moment.isoformat()[:10], moment.isoformat()[10:16], moment.isoformat()[-6:]
    zone = zone.replace("+", "p").replace("-", "m") if moment.utcoffset() else ""
    return re.sub("[-:]", "", day + clock * (form in _OF_THE_CLOCK) + zone)


def moments(*zones: tzinfo | None) -> Iterator[datetime]:
    """Each minute of this process so far, since code may read the clock as it is imported."""
    now = time.time()
    minutes = min(max(0, int(now - STARTED) // 60 + 1), _LONGEST_RUN_MINUTES)
    for seconds in (max(now - 60 * minute, min(STARTED, now)) for minute in range(minutes + 1)):
        yield from (datetime.fromtimestamp(seconds, UTC).astimezone(zone) for zone in zones)
