"""Dates and times of day that were a recording's own. Two runs on one day can't show that these vary."""

import re
import time
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta, timezone, tzinfo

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
    "month": "{0:%B %Y}",
}
WEEKDAYS = {"weekday": "{0:%A}", "shortweekday": "{0:%a}"}
MINUTES = {"minute": "{0:%H:%M}", "ampm": "{0:%I:%M %p}"}
OFFSET = "offset"
FORMS = DATES | WEEKDAYS | MINUTES

_LONGEST_RUN_MINUTES = 24 * 60


def spelled(form: str, moment: datetime) -> str:
    return moment.isoformat()[-6:] if form == OFFSET else FORMS.get(form, "").format(moment)


def moment_of(stamp: str) -> datetime | None:
    """What a placeholder's stamp says, or None if an edit has spoiled it."""
    day, sign, zone = re.split("([pm]|$)", stamp, maxsplit=1)
    offset = timedelta(hours=int(zone[:2] or 0), minutes=int(zone[2:] or 0))
    try:
        return datetime.fromisoformat(day).replace(tzinfo=timezone(-offset if sign == "m" else offset))
    except ValueError:
        return None


def own_values(form: str, recorded: datetime) -> set[str]:
    """What this run's clock gives in place of a recorded value: in UTC, locally, or in the recorder's zone."""
    # "May 14, 2027" doesn't say whether June would be cut short, or the 4th padded.
    forms = [other for other in (*FORMS, OFFSET) if spelled(other, recorded) == spelled(form, recorded)]
    return {spelled(other, moment) for other in forms for moment in moments(UTC, None, recorded.tzinfo)}


def stamp_of(form: str, moment: datetime) -> str:
    zone = f"{moment:%z}".replace("+", "p").replace("-", "m") if moment.utcoffset() else ""
    return f"{moment:%Y%m%d{'T%H%M' if form in MINUTES else ''}}{zone}"


def moments(*zones: tzinfo | None) -> Iterator[datetime]:
    """Each minute of this process so far, since code may read the clock as it is imported."""
    now = time.time()
    minutes = min(max(0, int(now - STARTED) // 60 + 1), _LONGEST_RUN_MINUTES)
    for seconds in (max(now - 60 * minute, min(STARTED, now)) for minute in range(minutes + 1)):
        yield from (datetime.fromtimestamp(seconds, UTC).astimezone(zone) for zone in zones)
