"""What a time looks like. A form is a string of the codes below: "Y-m-dTH.M.S" is that of 2027-01-04T09:30:15.

Cassettes store forms, so a code never changes its meaning.
"""

import re
from calendar import timegm
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import cache, lru_cache
from typing import NamedTuple

MINUTE, HOUR, DAY = 60, 3600, 86400
_MONTHS = "January February March April May June July August September October November December".split()  # noqa: SIM905
_WEEKDAYS = "Monday Tuesday Wednesday Thursday Friday Saturday Sunday".split()  # noqa: SIM905


class _Code(NamedTuple):
    pattern: str
    # As `str.format` takes it, for a datetime.
    template: str
    # The part of a time that it states.
    field: str = ""
    number: Callable[[str], float] = int


def _names(names: list[str], template: str, field: str, first: int) -> _Code:
    pattern = "|".join(f"{name[:3]}(?:{name[3:]})?" if name[3:] else name for name in names)
    return _Code(
        f"(?:{pattern})(?![a-z])", template, field, lambda text: first + [n[:3] for n in names].index(text[:3])
    )


def _unix(more: str, template: str) -> _Code:
    return _Code(rf"[12]\d{{9}}{more}", "{unix}" + template, "unix", lambda text: float(f"{text[:10]}.{text[10:]}"))


_CODES = {
    "Y": _Code(r"(?:19|20)\d\d", "{0:%Y}", "year"),
    "y": _Code(r"\d\d", "{0:%y}", "year", lambda text: 2000 + int(text)),
    "m": _Code(r"(?:1[0-2]|0?[1-9])", "{0:%m}", "month"),
    "B": _names(_MONTHS, "{0:%B}", "month", 1),
    "d": _Code(r"(?:3[01]|[12]\d|[0 ]?[1-9])", "{0:%d}", "day"),
    "A": _names(_WEEKDAYS, "{0:%A}", "weekday", 0),
    "H": _Code(r"(?:2[0-3]|[01]?\d)", "{0:%H}", "hour"),
    "I": _Code(r"(?:1[0-2]|0?[1-9])", "{0:%I}", "hour", lambda text: int(text) % 12),
    "p": _Code(r"(?:[AP]M|[ap]m)(?![A-Za-z])", "{0:%p}", "afternoon", lambda text: text[0] in "Pp"),
    "M": _Code(r"[0-5]?\d", "{0:%M}", "minute"),
    "S": _Code(r"[0-5]?\d", "{0:%S}", "second"),
    # Fractions of a second: after a point, as Python's logging writes them, and as `repr` does.
    "f": _Code(r"\.\d+", ".{0:%f}", "fraction", float),
    "g": _Code(r",\d{3}(?:\d{3})?", ",001"),
    "r": _Code(r"(?:, \d\d?(?:, \d{1,6})?)?", ", {0.second}"),
    "z": _Code(r"(?:[A-Z]{1,5}(?:[+-][\d:]{1,5})?(?![A-Za-z])|[+-]\d\d(?::?\d\d)?)(?: \([A-Z][\w +:&-]+\))?", "+00:00"),
    # Seconds since 1970, and thousandths, millionths and billionths of them.
    "U": _unix("", ""),
    "L": _unix(r"\d{3}", "000"),
    "C": _unix(r"\d{6}", "000000"),
    "N": _unix(r"\d{9}", "000000000"),
    # Any other count, such as a week's number.
    "n": _Code(r"\d{1,3}", "1"),
    "D": _Code("(?:st|nd|rd|th)", "th"),
    "t": _Code("[T ]", " "),
    "q": _Code("[T_-]?", ""),
    "_": _Code(r"[ \u202f]{1,2}", " "),
    **{
        code: _Code(re.escape(text), text)
        for code, text in zip("-.oksuTavEFG", [*"-:.,/_T", "at", "of", *"年月日"], strict=True)
    },
}
SPELLING = f"[{re.escape(''.join(_CODES))}]+?"

# A time is made of such pieces. One that begins with another stands before it.
_PIECES = """
    Yk_mk_dk_Hk_Mr YmdTHMS YmduHMS Ymd-HMS YmdHMS Y-m-duH-M-S Y-m-dTH-M-S Y-m-d-H-M-S Y-m-duHMS
    Y-m-d Ysmsd Yomod YEmFdG msdsY dsmsY domoY d-m-Y m-d-Y msdsy dsmsy domoy d-B-Y dsBsY
    B_dDk_Y B_dk_Y B_d_Y dD_v_B_Y dD_B_Y d_Bk_Y d_B_Y B_Y B_dD B_d dD_v_B dD_B d_B Y-m
    I.M.S_p I.M_p I.Mp I_p Ip H.M.Sf H.M.Sg H.M.S H.M A B N C L Uf U Ymd Y
""".split()  # noqa: SIM905
_JOINTS = ("k_", "_a_", "_", "T", ".", "u")
_ZONES = ("_z", "z")
# `ls -l` gives the year in place of the hour once a file is half a year old.
_ALSO = {"B_d_H.M": "B_d_Y"}
_FIELDS = ("year", "month", "day", "hour", "minute", "second")
_GOES_ON = re.compile(r"[.:]?\d")


@lru_cache(maxsize=512)
def pattern_of(form: str) -> re.Pattern[str]:
    """It has a group for each code."""
    own = "".join(f"({_CODES[code].pattern})" for code in form)
    return re.compile(f"{own}|{pattern_of(_ALSO[form]).pattern}" if form in _ALSO else own, re.ASCII)


def written(form: str, seconds: float) -> str:
    moment = datetime.fromtimestamp(seconds, UTC)
    return "".join(_CODES[code].template.format(moment, unix=int(seconds)) for code in form)


def is_a_number(form: str) -> bool:
    return form in ("N", "C", "L", "Uf", "U", "Ymd", "Y")


def form_at(old: str, new: str) -> tuple[str, str, str] | None:
    """The form of the times with which both texts begin, and those times."""
    if not (_any_piece().match(old) and _any_piece().match(new)):
        return None
    found: tuple[str, str, str] | None = None
    while longer := _extended(found[0] if found else "", old, new):
        found = longer
    return found


def _extended(form: str, old: str, new: str) -> tuple[str, str, str] | None:
    stated = {_CODES[code].field for code in form} - {""}
    joints = [joint for joint in _JOINTS if pattern_of(form + joint).match(old)] if form else [""]
    pieces = [piece for piece in _PIECES if stated.isdisjoint(_CODES[code].field for code in piece)]
    # A count of seconds says it all.
    endings = [joint + piece for joint in joints for piece in pieces if not (form and set(form + piece) & set("ULCN"))]
    for ending in (*(_ZONES if "minute" in stated and "z" not in form else ()), *endings):
        before, after = (_whole(form + ending, text) for text in (old, new))
        if not (before and after):
            continue
        # What follows a time may be a log's level, or a row's next value. It is part of the time if it moved too.
        is_doubtful = ending in _ZONES or ending.endswith("g")
        if not is_doubtful or before[len(form + ending)] != after[len(form + ending)] or _has_year_next(ending, before):
            return form + ending, before[0], after[0]
    return None


def _has_year_next(ending: str, found: re.Match[str]) -> bool:
    """As `date` writes it, with the zone before the year."""
    return ending == "_z" and pattern_of("_Y").match(found.string, found.end()) is not None


def _whole(form: str, text: str) -> re.Match[str] | None:
    found = pattern_of(form).match(text)
    is_whole = found and found[len(form)] is not None and not (found[0][-1].isdigit() and _goes_on(form, found))
    return found if is_whole and found and Reading(form, found[0]).near(0) is not None else None


def _goes_on(form: str, found: re.Match[str]) -> bool:
    """A web server's log has the hour after the year and a colon."""
    return _GOES_ON.match(found.string, found.end()) is not None and not form.endswith("sBsY")


@cache
def _any_piece() -> re.Pattern[str]:
    return re.compile("|".join(pattern_of(piece).pattern for piece in _PIECES), re.ASCII)


class Reading:
    """What a text of some form says. Times are in seconds, with any zone taken for UTC."""

    def __init__(self, form: str, text: str) -> None:
        found = pattern_of(form).fullmatch(text)
        parts = zip(map(_CODES.__getitem__, form), found.groups() if found else (), strict=False)
        self._fields = {code.field: code.number(part) for code, part in parts if code.field and part}
        if self._fields.pop("afternoon", 0) and "hour" in self._fields:
            self._fields["hour"] += 12

    @property
    def resolution(self) -> float:
        sizes = {"fraction": 0, "unix": 1, "second": 1, "minute": MINUTE, "hour": HOUR, "day": DAY, "weekday": DAY}
        return next((size for field, size in sizes.items() if field in self._fields), float("inf"))

    def near(self, reference: float) -> float | None:
        """Where it begins, with what it leaves unsaid taken from `reference`. None if there is no such time."""
        return _start_of(self._fields, reference)

    def fits(self, earliest: float, latest: float) -> bool:
        """Whether a clock showed it at some moment between those."""
        moment = datetime.fromtimestamp(earliest, UTC)
        shown = {field: getattr(moment, field) for field in _FIELDS} | {"weekday": moment.weekday(), "unix": earliest}
        lowest = _start_of({field: shown.get(field, 0) for field in self._fields}, earliest) or earliest
        return any((start := self.near(end)) is not None and lowest <= start <= latest for end in (earliest, latest))


def _start_of(fields: dict[str, float], reference: float) -> float | None:
    if "unix" in fields:
        return fields["unix"] + fields.get("fraction", 0)
    # 2000 had a 29 February.
    moment = datetime.fromtimestamp(reference or 946684800, UTC)
    if "weekday" in fields and "day" not in fields:
        moment += timedelta((fields["weekday"] - moment.weekday()) % 7)
    stated: Sequence[int] = [
        index for index, field in enumerate(_FIELDS) if field in fields or (index == 2 and "weekday" in fields)
    ]
    parts = [
        int(fields.get(field, getattr(moment, field) if index <= max(stated, default=0) else index < 3))
        for index, field in enumerate(_FIELDS)
    ]
    with suppress(ValueError):
        weekday = datetime(*parts).weekday()  # type: ignore[arg-type]
        if "year" not in fields or "day" not in fields or fields.get("weekday", weekday) == weekday:
            return timegm((*parts, 0, 0, 0)) + fields.get("fraction", 0)
    return None
