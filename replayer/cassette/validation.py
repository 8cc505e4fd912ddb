"""Checks on the headers and URLs that a file holds, in any format."""

import re
from collections.abc import Mapping
from urllib.parse import urlsplit

from replayer.cassette.limits import MAX_HEADERS, check_size
from replayer.cassette.model import Headers, head_text
from replayer.cassette.stored import HeadText, Latin1
from replayer.errors import CassetteError

_HEADER_NAMES = re.compile(r"[a-z0-9!#$%&'*+.^_`|~-]*")
# A shortcut past urlsplit, which is slow. The port may be a placeholder.
_USUAL_URL = re.compile(r"/(?!/)|(?:http|ws)s?://[\w.-]+(?::\d{1,4}|:replayer-[\w-]+)?(?:[/?]|$)", re.ASCII)


def read_headers(stored: Mapping[str, HeadText | list[HeadText] | list[str]]) -> Headers:
    """Refuses what could not be sent as a header, so that a recording can't write its own lines into a reply."""
    headers = {name.lower(): value if isinstance(value, str) else _text(value) for name, value in stored.items()}
    names, values = "".join(headers), "".join(headers.values())
    check_size(len(names) + len(values), MAX_HEADERS, "a block of headers")
    if "\r" in values or "\0" in values or "" in headers or not _HEADER_NAMES.fullmatch(names):
        raise CassetteError(f"one of the headers {sorted(headers)} holds a character that HTTP forbids")
    return headers


def read_reason(stored: HeadText) -> str:
    if re.search(r"[\r\n\0]", reason := _text(stored)):
        raise CassetteError('a "reason" holds a character that HTTP forbids')
    return reason


def _text(stored: HeadText | list[HeadText] | list[str]) -> str:
    if isinstance(stored, Latin1):
        return head_text(stored.latin1.encode("latin-1"))
    return stored if isinstance(stored, str) else "\n".join(map(_text, stored))


def read_url(url: str) -> str:
    if not _USUAL_URL.match(url):
        try:
            parts = urlsplit(url)
            has_origin = parts.scheme in ("http", "https", "ws", "wss", "stdio") and parts.hostname and parts.port != 0
            is_valid = has_origin or url.startswith("/")
        except ValueError:
            is_valid = False
        if not is_valid:
            raise CassetteError("a request has no URL with a valid scheme, host and port")
    return url
