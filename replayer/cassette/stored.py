"""The shape of a file in format 4, which extends formats 2 and 3. docs/ has a JSON Schema made from these types."""

from typing import Annotated, Any, Literal

from msgspec import Meta, Raw, Struct, field

from replayer.cassette.model import FORMAT, Clock, Coding, Ending, Framing, Order, Sender, Types, Unanswered

MAX_INDENT = 8
MAX_PAD = 255
# Empty bytes act like an empty Raw, which msgspec can't put in a schema.
NO_JSON: Any = b""

Status = Annotated[int, Meta(ge=100, le=999)]
CloseCode = Annotated[int, Meta(ge=1000, le=4999)]


class _Stored(Struct, kw_only=True, omit_defaults=True, forbid_unknown_fields=True, gc=False):
    pass


class Latin1(_Stored, kw_only=True):
    """Bytes that are not UTF-8, as one character each."""

    latin1: Annotated[str, Meta(pattern=r"^[\x00-\xff]*$")]


HeadText = str | Latin1
Headers = dict[str, HeadText | list[HeadText]]


class Spacing(_Stored, kw_only=True):
    """The whitespace that a JSON body had."""

    indent: Annotated[int, Meta(ge=0, le=MAX_INDENT)] = 0
    after: Literal["", ":", ":,"] = ""
    pad: Annotated[int, Meta(ge=0, le=MAX_PAD)] = 0
    start: str = ""
    end: str = ""


class Encoded(_Stored, kw_only=True):
    """A stored object's own compressed bytes."""

    coding: Coding
    base64: str


class Content(_Stored, kw_only=True):
    """At most one of `json`, `text` and `base64` holds the bytes."""

    label: str | None = None
    json: Raw = NO_JSON
    spacing: Spacing | None = None
    text: str | None = None
    # Not `bytes`, because it may be a reference to an attachment.
    base64: str | None = None


class Event(Content, kw_only=True):
    """One event of a stream. `before` and `after` replace the usual framing around its data."""

    event: str | None = None
    headers: dict[str, str] | None = None
    before: str | None = None
    after: str | None = None


class Part(Content, kw_only=True):
    """One part of a multipart body."""

    headers: dict[str, str] = {}


class Frame(Content, kw_only=True):
    """One WebSocket message."""

    sender: Sender = field(name="from")
    binary: bool = False


class Close(_Stored, kw_only=True):
    sender: Sender = field(name="from")
    code: CloseCode
    reason: str = ""


class Request(Content, kw_only=True):
    method: str
    url: str
    headers: Headers = {}
    parts: list[Part] | None = None


class Response(Content, kw_only=True):
    status: Status
    reason: HeadText | None = None
    headers: Headers = {}
    stream: Framing | None = None
    newline: Literal["\n", "\r\n"] = "\n"
    events: list[Event] = []
    encoded: Encoded | None = None
    trailers: Headers = {}
    end: Ending = "complete"


class Interaction(_Stored, kw_only=True):
    transport: Literal["http", "websocket", "grpc", "duplex", "stdio"]
    unverified: bool = False
    request: Request
    response: Response | None = None
    unanswered: Unanswered | None = None
    frames: list[Frame] = []
    close: Close | None = None
    order: list[Order] = []
    timing: list[int] = []
    at: Annotated[int, Meta(ge=0, le=10**10)] | None = None
    types: Types | None = None


class Cassette(_Stored, kw_only=True):
    """A Replayer cassette."""

    schema: str | None = field(name="$schema", default=None)
    version: Literal[2, 3, 4]
    metadata: dict[str, Any] = {}
    interactions: list[Interaction]
    attachments: dict[str, str] = {}


class Metadata(Struct, rename="camel"):
    """The keys of `metadata` that Replayer itself reads."""

    recorded_at: str | None = None
    credential_env: list[str] = []
    partial_headers: bool = False
    route_env: dict[str, str] | None = None
    recorded_format: int = FORMAT
    clock: Clock | None = None


def usual_framing(framing: Framing | None, newline: bytes) -> tuple[bytes, bytes]:
    """What stands before and after an event's data unless the event says otherwise."""
    return (b"data: ", newline * 2) if framing == "sse" else (b"", newline)
