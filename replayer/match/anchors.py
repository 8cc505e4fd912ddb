"""The days that code counts from today by the calendar, such as the first of the month."""

from collections.abc import Callable, Iterable
from datetime import date, timedelta

_DAY = timedelta(1)


def _month_start(day: date, months: int = 0) -> date:
    year, month = divmod(12 * day.year + day.month - 1 + months, 12)
    return date(year, month + 1, 1)


# Their names are stored in cassettes.
ANCHORS: dict[str, Callable[[date], date]] = {
    "monthstart": _month_start,
    "monthend": lambda today: _month_start(today, 1) - _DAY,
    "lastmonthstart": lambda today: _month_start(today, -1),
    "lastmonthend": lambda today: _month_start(today) - _DAY,
    "nextmonthstart": lambda today: _month_start(today, 1),
    "yearstart": lambda today: date(today.year, 1, 1),
    "weekstart": lambda today: today - today.weekday() * _DAY,
    "nextweekstart": lambda today: today + (7 - today.weekday()) * _DAY,
}


def days_until(anchors: Iterable[str], today: date) -> set[int]:
    return {(ANCHORS[name](today) - today).days for name in anchors}
