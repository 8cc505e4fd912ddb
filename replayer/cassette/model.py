"""Recorded traffic in memory. Bodies are decompressed wire bytes, so replay has nothing left to encode.

Treat these objects as immutable, and derive new ones with `msgspec.structs.replace`.
"""

import json
from collections.abc import Iterable
from datetime import datetime
from typing import Annotated, Any, Literal
from urllib.parse import parse_qsl, urlsplit

from msgspec import Meta, Struct

# The format that Replayer writes, and the one for the cassettes that need more than it has.
FORMAT, LATEST_FORMAT = 3, 4

# Names are in lower case. A repeated header's values are joined by "\n", which no value can hold.
# A byte that is not UTF-8 is a lone surrogate: `head_text` and `head_bytes` convert.
Headers = dict[str, str]
Framing = Literal["sse", "ndjson", "array", "aws"]
# "cut": the provider broke off. "abandoned": the client left while the stream was still open.
Ending = Literal["complete", "cut", "abandoned"]
Coding = Literal["gzip", "deflate", "br", "zstd"]
Sender = Literal["client", "server"]
# Why a call got no reply. "cut": the provider dropped the connection. "abandoned": the client gave up.
Unanswered = Literal["cut", "abandoned"]


def head_text(data: bytes) -> str:
    """A header or a reason phrase, as the model holds it."""
    return data.decode(errors="surrogateescape")


def head_bytes(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


def headers_from(lines: Iterable[tuple[str, str]]) -> Headers:
    headers: Headers = {}
    for name, value in lines:
        name = name.lower()
        headers[name] = f"{headers[name]}\n{value}" if name in headers else value
    return headers


def header_lines(headers: Headers) -> list[tuple[str, str]]:
    return [(name, line) for name, value in headers.items() for line in value.split("\n")]


def media_type(headers: Headers) -> str:
    return headers.get("content-type", "").partition(";")[0].strip().lower()


class _Content(Struct):
    def _bytes(self) -> bytes:
        raise NotImplementedError

    @property
    def text(self) -> str:
        return self._bytes().decode(errors="replace")

    @property
    def json(self) -> Any:
        return json.loads(self._bytes())


class Request(_Content):
    """An HTTP request or WebSocket handshake. A URL that starts with "/" has no known origin."""

    method: str
    url: str
    headers: Headers = {}
    body: bytes = b""

    def _bytes(self) -> bytes:
        return self.body

    @property
    def path(self) -> str:
        return urlsplit(self.url).path

    @property
    def query(self) -> dict[str, str]:
        return dict(parse_qsl(urlsplit(self.url).query, keep_blank_values=True))


class Encoded(Struct):
    """A stored object's own compressed bytes. The body may change, so use them through `compression.refreshed`."""

    coding: str
    data: bytes


class Response(_Content):
    """A reply. A stream has a `framing` and one chunk per event; any other body is at most one chunk."""

    status: int
    headers: Headers = {}
    chunks: list[bytes] = []
    framing: Framing | None = None
    end: Ending = "complete"
    # None for the status's usual phrase.
    reason: str | None = None
    trailers: Headers = {}
    # The header names that were not sent in lower case, as they were spelled.
    spellings: tuple[str, ...] = ()
    encoded: Encoded | None = None

    def _bytes(self) -> bytes:
        return self.body

    @property
    def body(self) -> bytes:
        return b"".join(self.chunks)


class Frame(_Content):
    """One whole WebSocket message."""

    sender: Sender
    data: bytes
    binary: bool = False

    def _bytes(self) -> bytes:
        return self.data


class Close(Struct):
    """Who ended a WebSocket first. Code 1006 means that the connection dropped with no close frame."""

    sender: Sender
    code: int = 1000
    reason: str = ""


class Order(Struct, forbid_unknown_fields=True, omit_defaults=True):
    """What other interactions did while a reply was pending. Each is named by its distance: 1 is the next one."""

    # A chunk or frame by its position, or the reply's head or end.
    before: int | Literal["head", "end"]
    # Those whose requests came, and those whose replies ended, since this reply's previous entry.
    requests: list[int] = []
    replies: list[int] = []


class Types(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True, kw_only=True):
    """The types of a gRPC call's messages, by their full names. `descriptors` is a FileDescriptorSet: zlib, base64."""

    request: str = ""
    reply: str = ""
    descriptors: str


class Interaction(Struct):
    """One HTTP exchange, or one WebSocket connection (`frames` is a list, empty after a refused handshake)."""

    request: Request
    # None in a request-only capture, and if the call was `unanswered`.
    response: Response | None
    frames: list[Frame] | None = None
    close: Close | None = None
    # Milliseconds: the wait for the reply's head, then the wait before each chunk or frame. Empty if unknown.
    timing: list[int] = []
    # The request was accepted offline, so no provider has seen it.
    unverified: bool = False
    unanswered: Unanswered | None = None
    order: list[Order] = []
    types: Types | None = None
    # Milliseconds on the cassette's clock until its reply had come.
    at: int | None = None


class Clock(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """When a recording began, with its zone's offset, and the name of that zone."""

    start: Annotated[datetime, Meta(tz=True)]
    zone: Annotated[str, Meta(pattern=r"^(?:[\w<][\w<>+:,/-]*(?:\.\d[\w:,/]*)*)?$")] = ""


class Cassette(Struct):
    interactions: list[Interaction] = []
    # ISO 8601, in UTC.
    recorded_at: str | None = None
    # The names of the environment variables that held credentials or account identifiers.
    credential_env: list[str] = []
    # Another tool made the recording and may have dropped request headers, so a missing one is unknown.
    partial_headers: bool = False
    # Any other metadata, kept as it is.
    notes: dict[str, Any] = {}
    # Read in place from another tool's file, so our scrubber has not seen it. Never stored.
    foreign: bool = False
    # The variables that chose where the requests went, with scrubbed values. None if the recording doesn't say.
    route_env: dict[str, str] | None = None
    # The format of the Replayer that recorded it, whose rules it keeps when it is rewritten in a later one.
    recorded_format: int = FORMAT
    # Replay sets it. A recording has one until its proof has shown that no request depends on it.
    clock: Clock | None = None

    @property
    def unverified(self) -> int:
        """How many of its requests no provider has seen."""
        return sum(item.unverified for item in self.interactions)
