"""The parts of a URL, as matching and interception need them. These run for every request, so they stay cheap."""

import re
from fnmatch import fnmatchcase
from functools import lru_cache

from replayer.cassette import Cassette, Request, stdio
from replayer.portable.loopback import is_loopback


def split_origin(url: str) -> tuple[str, str]:
    """`https://host/a?b` gives (`https://host`, `/a?b`). A base-URL request has an empty origin."""
    if url.startswith("/"):
        return "", url
    scheme, _, rest = url.partition("://")
    authority = rest.partition("/")[0].partition("?")[0]
    target = rest[len(authority) :]
    return f"{scheme}://{authority}", target if target.startswith("/") else f"/{target}"


@lru_cache(maxsize=1024)
def address_of(origin: str) -> tuple[str, int]:
    scheme, _, authority = origin.lower().rpartition("://")
    authority = authority.rpartition("@")[2]
    host, colon, port = authority.rpartition(":")
    if not (colon and port.isdecimal()):
        host, port = authority, "443" if scheme in ("https", "wss") else "80"
    return host.strip("[]"), int(port)


@lru_cache(maxsize=1024)
def normal_origin(origin: str) -> str:
    """One spelling for origins that mean the same. A WebSocket's scheme counts as that of its handshake."""
    if origin.startswith(stdio.SCHEME):
        return origin
    host, port = address_of(origin)
    scheme, usual_port = ("https", 443) if origin.lower().startswith(("https", "wss")) else ("http", 80)
    host = "localhost" if is_loopback(host) else host if host.isascii() else host.encode("idna").decode()
    # S3 leaves this one region out of its host name.
    host = re.sub(r"\bs3(?=\.amazonaws\.com$)", "s3.us-east-1", host)
    return f"{scheme}://{host}" if port == usual_port else f"{scheme}://{host}:{port}"


def addresses_in(cassette: Cassette) -> set[tuple[str, int]]:
    return {address_of(origin) for item in cassette.interactions if (origin := split_origin(item.request.url)[0])}


def is_repeatable(patterns: tuple[str, ...], request: Request) -> bool:
    """Whether the `repeat` setting names a request: by its path or URL, with or without its method."""
    if not patterns or "*" in patterns:
        return bool(patterns)
    names = [name for place in (request.path, request.url) for name in (place, f"{request.method} {place}")]
    return any(fnmatchcase(name, pattern) for name in names for pattern in patterns)
