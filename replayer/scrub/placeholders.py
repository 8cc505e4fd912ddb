"""The placeholders that stand for something in a recording. Scrubbing writes them, and replay matches and fills them.

They need no escaping in a host name, URL, header or JSON string, and a closing "x" keeps a following digit apart.
Each says all that replay needs to know, so one that an earlier version wrote keeps its own rule. Placeholders for
provider ids are not here: a client must echo those exactly, so matching treats them as plain text.
"""

import re
from base64 import urlsafe_b64decode, urlsafe_b64encode
from collections.abc import Iterable
from typing import Literal, NamedTuple, cast

from replayer.cassette.search import matches
from replayer.providers import DUMMY
from replayer.scrub import shapes

__all__ = ["DUMMY", "MARK", "NUMBER", "PLACEHOLDER", "PLACEHOLDER_BYTES", "SECRET", "TRIMMED"]

# Every placeholder starts so.
MARK = "replayer-"
# Matches any value.
SECRET = "replayer-secret"
# Starts those that the proof has learned.
VARIED = "replayer-varied-"
# Stands before a placeholder that fills a JSON string, where the traffic had a number.
NUMBER = "#"

_COUNT = r"-\d+x"
_SECRET = r"(?P<secret>secret)(?:-(?P<secret_number>\d+)x|-of-(?P<holders>\w+(?:-or-\w+)*)-x)?"
_WRAPPED = r"wrapped\.(?P<wrapped>(?:[\w-]{4})++(?:[\w-]{2,3})?)\.x"
_ACCOUNT = rf"account-(?P<account>[a-z]+)(?:-(?P<account_shape>{shapes.SPELLING}))?{_COUNT}"
_CLIENT_ID = rf"(?P<client>client)(?:-(?P<client_shape>{shapes.SPELLING}))?{_COUNT}"
_VARIABLE = rf"var-(?P<variable>\w+){_COUNT}"
_FOLDER = rf"folder-(?P<folder>\w+(?:-or-\w+)*?)(?:-at-(?P<usual_path>\w+(?:-\w+)*?))?{_COUNT}"
_TEMPORARY_FOLDER = rf"temp-(?P<temporary>\w+(?:-\w+)*?){_COUNT}"
_SHIFTS = r"(?:-or-[pm]\d{1,3}){0,4}"
_ANCHORS = r"(?:-or-(?:(?:last)?monthend|(?:(?:last|next)?month|year|(?:next)?week)start)){0,3}"
_ZONE = r"-(?P<zone_word>in|tz)-(?P<zone>[pm]\d{1,4})"
_DISTANCE = rf"-(?P<precision>at|about|just)-(?P<ahead>[pm]\d{{1,12}})(?:{_ZONE})?(?P<shifts>{_SHIFTS})"
_DISTANCE += rf"(?P<anchors>{_ANCHORS})"
_GAP = r"-(?P<gap_word>gap|near)(?P<gap_lower>\d{1,9})-(?P<gap>[pm]\d{1,12})(?P<gap_is_seasonal>-dst)?"
_LINKS = r"(?P<links>(?:-(?:[gl][te]|of|has)\d{1,9}){0,3})"
_VARIED = rf"varied-(?P<varied>{shapes.SPELLING})(?:{_DISTANCE})?{_LINKS}(?:{_GAP})?{_COUNT}"
_OFFSET = rf"offset-(?P<offset>[pm]\d{{1,4}})(?P<offset_shifts>{_SHIFTS})(?P<offset_is_local>-or-local)?x"
_ZONE_LABEL = r"zone-(?P<zone_label>[A-Z]{3,5}|[pm]\d\d_?\d\d)(?P<label_zones>(?:-or-\w+(?:\.\w+){0,2}){1,3})"
_ZONE_LABEL += r"-(?P<label_ahead>[pm]\d{1,9}|set)x"
_NOW = r"now-(?P<now>[a-z]+)-(?P<stamp>\d{8}(?:T\d{4})?(?:[pm]\d{4})?)(?:-(?P<days>[pm]\d{1,5}|only))?"
_NOW += rf"(?P<now_anchors>{_ANCHORS})x"

PLACEHOLDER = re.compile(
    f"{MARK}(?:{_SECRET}|{_WRAPPED}|{_ACCOUNT}|{_CLIENT_ID}|{_VARIABLE}|{_FOLDER}|{_TEMPORARY_FOLDER}|{_VARIED}"
    f"|{_NOW}|{_OFFSET}|{_ZONE_LABEL})",
    re.ASCII,
)
PLACEHOLDER_BYTES = re.compile(PLACEHOLDER.pattern.encode())
# A `separator_note`, and the rest of its path.
WINDOWS_PATH = rf"""-\[(?P<separator>\\+)\](?P<rest>(?:(?P=separator)(?:(?!{MARK})[^\\\s"'<>|])*)*)"""
# Follows a placeholder in a reply that had its value percent-encoded: all of it, all but its separators, or as a form.
ENCODING_NOTE = r"-\[(?P<encoded>%2F|%|\+)\]"
FORM_ENCODING_NOTE = "-[+]"
TRIMMED = re.compile(r"…\[replayer-trimmed (?P<length>\d+) sha256:(?P<digest>[0-9a-f]{16})\]\Z")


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


def standing_in(text: bytes) -> set[bytes]:
    return {found[0] for found in matches(MARK.encode(), PLACEHOLDER_BYTES, text)}


def secret(number: int) -> str:
    """In a reply or a message, where two secrets must not look like one."""
    return SECRET if number == 1 else f"{SECRET}-{number}x"


def issued_secret(in_reply: str) -> str:
    """In a request that sends back what a reply gave. It matches only what replay gives in that place."""
    return f"{SECRET}-1x" if in_reply == SECRET else in_reply


def secret_of(variables: Iterable[str]) -> str:
    """In a request. It matches any value but the dummy of a variable that did not hold it."""
    names = "-or-".join(sorted(name for name in variables if re.fullmatch(r"\w+", name, re.ASCII)))
    return f"{SECRET}-of-{names}-x" if names else SECRET


def wrapped(content: bytes) -> bytes:
    """In a request. It matches base64 or compressed data whose content fits `content`, which has placeholders."""
    return b"%bwrapped.%b.x" % (MARK.encode(), urlsafe_b64encode(content).rstrip(b"="))


def content_of(wrapped: re.Match[str]) -> bytes:
    return urlsafe_b64decode(wrapped["wrapped"] + "==")


def account(kind: str, shape: str, number: int) -> str:
    """Bound to one identifier of the shape, anyone's. `kind` is one lower-case word, such as "project"."""
    return f"{MARK}account-{kind}-{shape}-{number}x"


def client_id(number: int, shape: str | None = None) -> str:
    """Bound one to one to the value that the client first sends in its place."""
    return f"{MARK}client-{shape}-{number}x" if shape else f"{MARK}client-{number}x"


def varied(
    shape: str, number: int, distance: _Distance | None, links: Iterable[tuple[str, int]], gap: Gap | None
) -> str:
    """Bound to one value of the shape. Two runs of the same code sent different ones.

    For a time's `distance`, see match/distance.py. For `links`, see match/links.py.
    """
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
    return f"{VARIED}{shape}{''.join(notes)}-{number}x"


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
    if not found["ahead"]:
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
    return tuple((found["anchors"] or found["now_anchors"] or "").split("-or-")[1:])


def _spelled_anchors(anchors: Iterable[str]) -> str:
    return "".join(f"-or-{name}" for name in anchors)


def days_in(found: re.Match[str]) -> int | None:
    return None if found["days"] == "only" else _unsigned(found["days"])


def _signed(number: int) -> str:
    return f"{'m' if number < 0 else 'p'}{abs(number)}"


def _unsigned(text: str | None) -> int:
    return int((text or "0").replace("p", "").replace("m", "-"))


def variable(name: str, number: int) -> str:
    """Bound like a client id, to a value that the variable's rule allows."""
    return f"{MARK}var-{name}-{number}x"


def folder(names: Iterable[str], usual_path: str | None) -> str:
    """This run's own folder of one of these names. `usual_path` is what it was, if prompts may well say that too."""
    at = f"-at{usual_path.replace('/', '-')}" if usual_path else ""
    return f"{MARK}folder-{'-or-'.join(names)}{at}-1x"


def temporary_folder(name: str, number: int) -> str:
    """Bound to a folder that pytest made of this name and a counter."""
    return f"{MARK}temp-{name}-{number}x"


def separator_note(backslashes: str) -> str:
    """Follows a Windows folder's placeholder in a reply. Each JSON string around a path doubles its backslashes."""
    return f"-[{backslashes}]"


def encoding_note(*, separators_too: bool) -> str:
    return "-[%2F]" if separators_too else "-[%]"


def stand_in(placeholder: str) -> str | None:
    """What code gets to read for an account that this run has not named: a made-up one of the same shape."""
    found = PLACEHOLDER.fullmatch(placeholder)
    if not found or not found["account_shape"]:
        return None
    number = placeholder.rpartition("-")[2].removesuffix("x")
    return shapes.example(found["account_shape"], found["account"], number)


def with_stand_ins(text: str) -> str:
    return PLACEHOLDER.sub(lambda found: stand_in(found[0]) or found[0], text)


def without_details(text: str) -> str:
    """The text with placeholders that don't depend on who recorded it, nor with which version."""

    def plain(found: re.Match[str]) -> str:
        count = found[0].rpartition("-")[2]
        if found["folder"]:
            return variable(found["folder"].partition("-")[0], 1)
        if found["wrapped"]:
            return wrapped(without_details(content_of(found).decode("latin-1")).encode("latin-1")).decode()
        if found["now"]:
            anchors = anchors_in(found)
            return now(found["now"], "00000000", 0 if anchors else days_in(found), anchors)
        if found["account"]:
            return f"{MARK}account-{found['account']}-{count}"
        return SECRET if found["secret"] else found[0]

    return PLACEHOLDER.sub(plain, text) if MARK in text else text


def contradict(old: str, new: str) -> bool:
    """Whether two texts have placeholders in the same place of which one would not match what the other stood for."""

    def details(found: re.Match[str]) -> set[str]:
        shape = found["account_shape"] or found["client_shape"]
        return {shapes.pattern_of(shape).pattern} if shape else set(holders(found))

    pairs = zip(*(map(details, PLACEHOLDER.finditer(text)) for text in (old, new)), strict=False)
    return any(first and second and first.isdisjoint(second) for first, second in pairs)


def holders(secret: re.Match[str]) -> list[str]:
    """The variables that a match of PLACEHOLDER names."""
    return secret["holders"].split("-or-") if secret["holders"] else []


def trimmed(length: int, digest: str) -> str:
    """Follows the start of a shortened string. `length` counts the original's characters."""
    return f"…[replayer-trimmed {length} sha256:{digest}]"


def trim_digest(text: str) -> str:
    from hashlib import sha256

    return sha256(without_details(text).encode(errors="surrogatepass")).hexdigest()[:16]
