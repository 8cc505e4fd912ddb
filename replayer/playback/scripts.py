"""Scripted replies: expectations that need no cassette."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple
from urllib.parse import unquote

from replayer.cassette import Close, Frame, Request, Response, headers_from, jsontext, streams
from replayer.cassette.wire import json_response
from replayer.errors import UsageError
from replayer.match.subset import subset
from replayer.match.values import ABSENT, Difference
from replayer.match.view import body_value
from replayer.playback.faults import close_code
from replayer.protocols.build import asks_for_reply, build_frames, build_response, builder_of, routine_frames, socket_of
from replayer.protocols.reply import Error, Reply

_METHODS = re.compile(r"GET|HEAD|POST|PUT|PATCH|DELETE|OPTIONS|WS")


class Line(NamedTuple):
    """One entry of a WebSocket script: what the client should send, or what the server says."""

    sender: Literal["client", "server"]
    content: Any


@dataclass
class Script:
    """docs/scripts.md describes each field."""

    method: str
    path: str
    body: Any = ABSENT
    reply: str | Reply | Callable[[Any], Any] | None = None
    json: Any = ABSENT
    events: Sequence[Any] | None = None
    frames: Sequence[Mapping[str, Any]] | None = None
    status: int | None = None
    headers: Mapping[str, str] = field(default_factory=dict)
    # None: any number of times, or never.
    times: int | None = 1
    request_headers: Mapping[str, Any] = field(default_factory=dict)

    played: int = field(default=0, init=False)
    # A mismatch has named this script, and saying that it is unplayed would add nothing.
    blamed: bool = field(default=False, init=False)
    _retries: int = field(default=0, init=False)
    lines: list[Line] = field(default_factory=list, init=False)

    def __post_init__(self) -> None:
        self.method = self.method.upper()
        if not _METHODS.fullmatch(self.method):
            raise UsageError(f"{self.method!r} is not an HTTP method, nor WS for a WebSocket")
        if re.search(r"\?|://", self.path):
            raise UsageError(f"{self.path!r} must be the end of a path. Assert on the rest through `replay.requests`")
        if self.times is not None and self.times < 1:
            raise UsageError(f"{self}: times must be 1 or more, or None. A request with no script fails by itself")
        given = [self.reply is not None, self.json is not ABSENT, self.events is not None, self.frames is not None]
        if sum(given) > 1:
            raise UsageError(f"{self} has more than one of reply, json, events and frames")
        if self.frames is not None and self.method != "WS":
            raise UsageError(f"{self} has frames, so its method must be WS")
        if isinstance(self.events, str | bytes | Mapping):
            raise UsageError(f"{self}: events must be a list")
        if any(re.search(r"[\r\n\0]", f"{name}{value}") for name, value in self.headers.items()):
            raise UsageError(f"{self} has a line break in a header")
        for entry in self.frames or ():
            if not isinstance(entry, Mapping) or list(entry) not in (["client"], ["server"], ["close"]):
                raise UsageError(f"{self}: each of frames must have one key: client, server or close")
            ((key, content),) = entry.items()
            if key == "close":
                content = Close("server", close_code(content))
            self.lines.append(Line("client" if key == "client" else "server", content))

    def __str__(self) -> str:
        return f"the script for {self.method} …{self.path}"

    @property
    def is_spent(self) -> bool:
        return self.times is not None and self.played >= self.times + self._retries

    @property
    def is_due(self) -> bool:
        return self.played < (self.times or 0) and not self.blamed

    def spend(self, *, may_be_retried: bool) -> None:
        self.played += 1
        self._retries += may_be_retried

    def is_for(self, request: Request, *, socket: bool) -> bool:
        return self.method == ("WS" if socket else request.method) and unquote(request.path).endswith(
            unquote(self.path)
        )

    def differences(self, request: Request) -> list[Difference]:
        headers = subset({name.lower(): value for name, value in self.request_headers.items()})
        found = [item._replace(path=("header", *item.path[1:])) for item in headers.differences(request.headers)]
        if self.body is not ABSENT:
            found += subset(self.body).differences(body_value(request.headers, request.body))
        return found

    def response(self, request: Request, serial: int) -> Response:
        if self.method == "WS" and self.status in (None, 101):
            offered = request.headers.get("sec-websocket-protocol", "").partition(",")[0]
            response = Response(101, {"sec-websocket-protocol": offered} if offered else {})
        elif self.events is not None:
            response = _stream(self.events, request)
        elif self.json is not ABSENT:
            response = json_response(200, self.json)
        elif self.reply is None and self.status is not None:
            response = json_response(200, {}) if self.status < 400 else error_response(request, self.status)
        else:
            response = respond(self.reply, request, serial)
        headers = response.headers | headers_from((name, str(value)) for name, value in self.headers.items())
        return Response(
            self.status or response.status, headers, response.chunks, response.framing, trailers=response.trailers
        )


def respond(reply: Any, request: Request, serial: int) -> Response:
    """`reply` is text, a Reply, JSON, a Response, or a function of the request that returns one of them."""
    reply = reply(request) if callable(reply) else "OK" if reply is None else reply
    if isinstance(reply, Response):
        return reply
    if isinstance(reply, str | Reply):
        return build_response(Reply(reply) if isinstance(reply, str) else reply, request, serial=serial)
    if isinstance(reply, dict | list):
        return json_response(200, reply)
    raise UsageError(f"a reply must be text, a Reply or JSON, not {type(reply).__name__}")


def error_response(request: Request, status: int) -> Response:
    from http.client import responses

    message = responses.get(status, "Overloaded")
    if not ((builder := builder_of(request)) and builder.over_http):
        return json_response(status, {"error": {"message": message}})
    return build_response(Reply(error=Error(status, message)), request)


def server_frames(content: Any, request: Request, asked: Frame | None, serial: int) -> Iterable[Frame]:
    """`content` is a Reply, JSON, text, bytes, or a function of the last client frame that returns one or a list."""
    if callable(content):
        result = content(asked)
        items = result if isinstance(result, list) else [result]
        return [frame for item in items for frame in server_frames(item, request, asked, serial)]
    if isinstance(content, Reply):
        built = build_frames(content, request, asked.data if asked else b"{}", serial=serial)
        return [Frame("server", data, socket_of(request).is_binary) for data in built]
    return [Frame("server", _data(content), isinstance(content, bytes))]


def default_frames(reply: Any, request: Request, asked: Frame | None) -> list[Any]:
    """What a server with no script says to a frame, or first of all. Each item is for `server_frames`."""
    sent = asked.data if asked else None
    if asks_for_reply(request, sent):
        reply = reply(asked) if callable(reply) else reply
        return [Reply(reply) if isinstance(reply, str) else reply]
    return [data if socket_of(request).is_binary else data.decode() for data in routine_frames(request, sent)]


def frame_differences(expected: Any, frame: Frame) -> list[Difference]:
    value = frame.data if isinstance(expected, bytes) else frame.text if isinstance(expected, str) else None
    return list(subset(expected).differences(body_value({}, frame.data) if value is None else value))


def _stream(events: Sequence[Any], request: Request) -> Response:
    is_named = (builder := builder_of(request)) and builder.names_events

    def chunk(event: Any) -> bytes:
        if isinstance(event, bytes):
            return event
        if isinstance(event, tuple):
            return streams.sse_event(_data(event[1]), event[0])
        return streams.sse_event(_data(event), event.get("type") if is_named and isinstance(event, dict) else None)

    return Response(200, {"content-type": "text/event-stream"}, list(map(chunk, events)), "sse")


def _data(content: Any) -> bytes:
    return (
        content
        if isinstance(content, bytes)
        else content.encode()
        if isinstance(content, str)
        else jsontext.dump(content)
    )
