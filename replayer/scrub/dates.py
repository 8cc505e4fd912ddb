"""Dates as Unix times."""

from contextlib import suppress
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime


def http_date(text: str) -> float | None:
    with suppress(ValueError):
        return timestamp(parsedate_to_datetime(text.replace("-", " ")))
    return None


def timestamp(moment: datetime) -> float:
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
