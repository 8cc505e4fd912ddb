"""Version 1 is opencode's format: the same envelope, with each body as one string."""

import re
from base64 import b64decode
from typing import Any, Literal

import msgspec

from replayer.cassette.model import Close, Frame, Interaction, Sender
from replayer.cassette.stored import CloseCode, Status
from replayer.cassette.validation import read_headers, read_url
from replayer.cassette.wire import make_request, make_response

_StoredHeaders = dict[str, str | list[str]]
# opencode writes a mask such as {account} for a step of the path.
_MASK = re.compile(r"(?<=/)\{([a-zA-Z][\w-]*)\}(?=[/?]|$)")


class _Body(msgspec.Struct, kw_only=True, rename="camel"):
    body: str = ""
    body_encoding: Literal["text", "base64"] = "text"

    @property
    def data(self) -> bytes:
        return b64decode(self.body) if self.body_encoding == "base64" else self.body.encode()


class _Request(_Body, kw_only=True):
    method: str
    url: str
    headers: _StoredHeaders = {}


class _Response(_Body, kw_only=True):
    status: Status
    headers: _StoredHeaders = {}


class _Frame(_Body, kw_only=True):
    direction: Sender
    kind: Literal["text", "binary"] = "text"


class _Close(msgspec.Struct):
    code: CloseCode = 1000
    reason: str = ""


class _Connection(msgspec.Struct):
    url: str
    headers: _StoredHeaders = {}
    protocols: list[str] = []
    close: _Close | None = None


class _Http(msgspec.Struct, tag_field="transport", tag="http"):
    request: _Request
    response: _Response


class _WebSocket(msgspec.Struct, tag_field="transport", tag="websocket"):
    connection: _Connection
    events: list[_Frame] = []


class _File(msgspec.Struct):
    interactions: list[_Http | _WebSocket]
    metadata: dict[str, Any] = {}


def decode_version1(text: bytes) -> tuple[list[Interaction], dict[str, Any]]:
    file = msgspec.json.decode(text, type=_File)
    interactions = []
    for item in file.interactions:
        if isinstance(item, _Http):
            sent, reply = item.request, item.response
            request = make_request(sent.method, _url(sent.url), read_headers(sent.headers), sent.data)
            response = make_response(request, reply.status, read_headers(reply.headers), reply.data)
            interactions.append(Interaction(request, response))
        else:
            interactions.append(_connection(item))
    return interactions, {**file.metadata, "partialHeaders": True}


def _url(stored: str) -> str:
    return read_url(_MASK.sub(lambda mask: f"replayer-account-{re.sub('[^a-z]', '', mask[1].lower())}-1x", stored))


def _connection(item: _WebSocket) -> Interaction:
    connection = item.connection
    headers, chosen = dict(connection.headers), {}
    if connection.protocols:
        headers["sec-websocket-protocol"] = ", ".join(connection.protocols)
        chosen["sec-websocket-protocol"] = connection.protocols[0]
    request = make_request("GET", _url(connection.url), read_headers(headers), b"")
    frames = [Frame(event.direction, event.data, event.kind == "binary") for event in item.events]
    close = None
    if ending := connection.close:
        # The format doesn't say who closed. A normal close is the client's; an error code is the server's.
        close = Close("client" if ending.code in (1000, 1005) else "server", ending.code, ending.reason)
    return Interaction(request, make_response(request, 101, chosen, b""), frames, close)
