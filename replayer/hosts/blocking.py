"""Which requests are refused without failing the test."""

from fnmatch import fnmatchcase
from functools import lru_cache
from urllib.parse import unquote

from replayer.hosts.rules import is_listed
from replayer.match.urls import address_of, normal_origin, split_origin
from replayer.placeholders import MARK
from replayer.providers.programs import PROGRAMS
from replayer.settings import Settings

BLOCKED = "this request is blocked: see the `block` setting"
_TELEMETRY = tuple(place for program in PROGRAMS for place in program.telemetry.split())


def blocked_places(settings: Settings) -> tuple[str, ...]:
    return (*settings.block, *_TELEMETRY) if settings.blocks_telemetry else settings.block


def is_blocked(places: tuple[str, ...], host: str, port: int, path: str) -> bool:
    """Each place is a host, with or without a path."""
    for place in places:
        hosts, slash, paths = place.partition("/")
        if is_listed((hosts.lower(),), host, port) and fnmatchcase(path.partition("?")[0], slash + paths or "*"):
            return True
    return False


@lru_cache(maxsize=256)
def is_blocked_url(places: tuple[str, ...], url: str) -> bool:
    origin, target = split_origin(url)
    return is_blocked(places, *address_of(origin), target)


def is_telemetry(url: str) -> bool:
    return is_blocked_url(_TELEMETRY, url)


def is_same_place(recorded_url: str, url: str) -> bool:
    """Whether a recording has a request's host and path. `block` does not hide such a request."""
    ours, theirs = _steps(recorded_url), _steps(url)
    if not (ours[0] and theirs[0]):  # A request to a base URL has no host.
        del ours[0], theirs[0]
    return len(ours) == len(theirs) and all(old == new or MARK in old for old, new in zip(ours, theirs, strict=True))


def _steps(url: str) -> list[str]:
    origin, target = split_origin(url)
    host = address_of(normal_origin(origin))[0] if origin else ""
    return [host, *map(unquote, target.partition("?")[0].split("/"))]
