"""How format 3 spells what it knows of a time."""

import re
from collections.abc import Iterable
from typing import Literal, NamedTuple, cast

from replayer.placeholders.rule import MARK

_SHIFTS = r"(?:-or-[pm]\d{1,3}){0,4}"
_ANCHORS = r"(?:-or-(?:(?:last)?monthend|(?:(?:last|next)?month|year|(?:next)?week)start)){0,3}"
_ZONE = r"-(?P<zone_word>in|tz)-(?P<zone>[pm]\d{1,4})"
_DISTANCE = rf"-(?P<precision>at|about|just)-(?P<ahead>[pm]\d{{1,12}})(?:{_ZONE})?(?P<shifts>{_SHIFTS})"
_DISTANCE += rf"(?P<anchors>{_ANCHORS})"
_GAP = r"-(?P<gap_word>gap|near)(?P<gap_lower>\d{1,9})-(?P<gap>[pm]\d{1,12})(?P<gap_is_seasonal>-dst)?"
_LINKS = r"(?P<links>(?:-(?:[gl][te]|of|has)\d{1,9}){0,3})"
SPELLING = rf"(?:{_DISTANCE})?{_LINKS}(?:{_GAP})?"
OFFSET = rf"offset-(?P<offset>[pm]\d{{1,4}})(?P<offset_shifts>{_SHIFTS})(?P<offset_is_local>-or-local)?x"
ZONE_LABEL = r"zone-(?P<zone_label>[A-Z]{3,5}|[pm]\d\d_?\d\d)(?P<label_zones>(?:-or-\w+(?:\.\w+){0,2}){1,3})"
ZONE_LABEL += r"-(?P<label_ahead>[pm]\d{1,9}|set)x"
NOW = r"now-(?P<now>[a-z]+)-(?P<stamp>\d{8}(?:T\d{4})?(?:[pm]\d{4})?)(?:-(?P<days>[pm]\d{1,5}|only))?"
NOW += rf"(?P<now_anchors>{_ANCHORS})x"

# How well a time's distance from the clock is known, from the least to the best.
Precision = Literal["at", "about", "just"]
# The fields of match/distance.py's Distance.
_Distance = tuple[int, int, Precision, bool, frozenset[int], tuple[str, ...]]


class Gap(NamedTuple):
    """How many minutes a time lies after another one in its request, whose number is `lower` lower."""

    lower: int
    minutes: int
    # Whether the code made both from one reading of the clock.
    is_exact: bool
    # Whether summer time may add or take an hour.
    is_seasonal: bool


class ZoneLabel(NamedTuple):
    """A zone's name or offset after a time."""

    text: str
    # The zones that gave it when recording. The machine's own has no name.
    zones: tuple[str, ...]
    # How many minutes the time lies ahead of the clock. None if the code set its hour.
    ahead: int | None


def spelled(distance: _Distance | None, links: Iterable[tuple[str, int]], gap: Gap | None) -> str:
    """For a time's `distance`, see match/distance.py. For `links`, see match/links.py."""
    notes = []
    if distance:
        ahead, zone, precision, is_zone_stated, shifts, anchors = distance
        notes.append(f"-{precision}-{_signed(ahead)}")
        notes.append(f"-tz-{_signed(zone)}" if is_zone_stated else f"-in-{_signed(zone)}" if zone else "")
        notes.append(_spelled_shifts(shifts) + _spelled_anchors(anchors))
    notes += [f"-{relation}{lower}" for relation, lower in links]
    if gap:
        notes.append(f"-{'gap' if gap.is_exact else 'near'}{gap.lower}-{_signed(gap.minutes)}")
        notes.append("-dst" * gap.is_seasonal)
    return "".join(notes)


def gap_in(found: re.Match[str]) -> Gap | None:
    if not found["gap"]:
        return None
    is_exact, is_seasonal = found["gap_word"] == "gap", bool(found["gap_is_seasonal"])
    return Gap(int(found["gap_lower"]), _unsigned(found["gap"]), is_exact, is_seasonal)


def offset(minutes: int, shifts: Iterable[int], *, is_local: bool) -> str:
    """After a learned time: that offset from UTC, or what summer time makes of it. A local one may be the replay's."""
    return f"{MARK}offset-{_signed(minutes)}{_spelled_shifts(shifts)}{'-or-local' * is_local}x"


def offsets_in(found: re.Match[str]) -> list[str]:
    """The recorded one is the first."""
    recorded = _unsigned(found["offset"])
    return [written_offset(recorded + shift) for shift in (0, *sorted(_shifts_in(found["offset_shifts"])))]


def zone_label(label: ZoneLabel) -> str:
    text = label.text.translate(str.maketrans("+-:", "pm_"))
    zones = "".join(f"-or-{name.replace('/', '.') or 'local'}" for name in label.zones)
    return f"{MARK}zone-{text}{zones}-{'set' if label.ahead is None else _signed(label.ahead)}x"


def zone_label_in(found: re.Match[str]) -> ZoneLabel:
    zones = tuple("" if name == "local" else name.replace(".", "/") for name in found["label_zones"].split("-or-")[1:])
    ahead = None if found["label_ahead"] == "set" else _unsigned(found["label_ahead"])
    return ZoneLabel(found["zone_label"].translate(str.maketrans("pm_", "+-:")), zones, ahead)


def written_offset(minutes: int) -> str:
    return f"{'-' if minutes < 0 else '+'}{abs(minutes) // 60:02}:{abs(minutes) % 60:02}"


def _spelled_shifts(shifts: Iterable[int]) -> str:
    return "".join(f"-or-{_signed(shift)}" for shift in sorted(shifts))


def _shifts_in(text: str) -> frozenset[int]:
    return frozenset(map(_unsigned, text.split("-or-")[1:]))


def links_in(found: re.Match[str]) -> list[tuple[str, int]]:
    return [(relation, int(lower)) for relation, lower in re.findall(r"([a-z]+)(\d+)", found["links"])]


def number_of(varied: str) -> int:
    return int(varied.rpartition("-")[2].removesuffix("x"))


def distance_in(found: re.Match[str]) -> _Distance | None:
    """What `varied` was given, for a match of PLACEHOLDER."""
    if not found.groupdict().get("ahead"):
        return None
    ahead, zone, precision = _unsigned(found["ahead"]), _unsigned(found["zone"]), cast(Precision, found["precision"])
    return ahead, zone, precision, found["zone_word"] == "tz", _shifts_in(found["shifts"]), anchors_in(found)


def now(form: str, stamp: str, days: int | None = 0, anchors: Iterable[str] = ()) -> str:
    """The moment of the stamp, or the one that many days after the replay's own, written in the form.

    The day may be at an anchor instead. With None for `days`, it must be.
    """
    away = "-only" if days is None else f"-{_signed(days)}" if days else ""
    return f"{MARK}now-{form}-{stamp}{away}{_spelled_anchors(anchors)}x"


def anchors_in(found: re.Match[str]) -> tuple[str, ...]:
    """See match/anchors.py."""
    return tuple((found.groupdict().get("anchors") or found.groupdict().get("now_anchors") or "").split("-or-")[1:])


def _spelled_anchors(anchors: Iterable[str]) -> str:
    return "".join(f"-or-{name}" for name in anchors)


def days_in(found: re.Match[str]) -> int | None:
    return None if found["days"] == "only" else _unsigned(found["days"])


def _signed(number: int) -> str:
    return f"{'m' if number < 0 else 'p'}{abs(number)}"


def _unsigned(text: str | None) -> int:
    return int((text or "0").replace("p", "").replace("m", "-"))
