"""cassetter's cassettes, in YAML or TOML."""

from typing import Any, Literal

import msgspec

from replayer.cassette import Cassette, Close, Frame, Interaction, Sender
from replayer.cassette.stored import CloseCode, Status
from replayer.errors import CassetteError
from replayer.importers.importer import Importer, as_bytes, as_json, foreign_headers, frame_timing, read_time
from replayer.placeholders import SECRET

_HOLDS_GRPC = "it holds gRPC calls, of which cassetter keeps neither the host nor whether they streamed"
_BodyType = Literal["json", "text", "binary", "none"]


class _Body(msgspec.Struct):
    type: _BodyType
    content: Any = None


class _Message(msgspec.Struct, kw_only=True):
    headers: dict[str, Any] = msgspec.field(default_factory=dict)
    body: _Body | None = None
    # TOML has no null, so there a body is flattened and JSON is kept as text.
    body_type: _BodyType = "none"
    body_content: str = ""

    def data(self, *, is_sent: bool = False) -> bytes:
        kind, content = (self.body.type, self.body.content) if self.body else (self.body_type, self.body_content)
        if kind == "none":
            return b""
        if kind == "binary":
            return bytes.fromhex(str(content))
        data = as_json(content) if kind == "json" and self.body else as_bytes(msgspec.convert(content, str))
        # cassetter masks secret fields, and a client will send the real thing.
        return data.replace(b'"[FILTERED]"', f'"{SECRET}"'.encode()) if is_sent else data


class _Request(_Message, kw_only=True):
    method: str
    uri: str


class _Response(_Message, kw_only=True):
    status: Status
    unverified: bool = False


class _Http(msgspec.Struct):
    request: _Request
    response: _Response
    recorded_at: Any = None


class _Frame(_Message, kw_only=True):
    direction: Literal["send", "recv"]
    frame_type: Literal["text", "binary", "close"]
    offset_ms: float = 0


class _WebSocket(_Message, kw_only=True):
    uri: str
    frames: list[_Frame]
    recorded_at: Any = None


class _File(msgspec.Struct):
    interactions: list[_Http] = msgspec.field(default_factory=list)
    ws_interactions: list[_WebSocket] = msgspec.field(default_factory=list)
    grpc_interactions: list[Any] = msgspec.field(default_factory=list)


def recognises(document: Any) -> bool:
    match document:
        case {"ws_interactions": _} | {"grpc_interactions": _}:
            return True
        case {"interactions": [{"request": {"uri": _}, "response": {"status": int()}}, *_]}:
            return True
    return False


def read(document: dict[str, Any]) -> Cassette:
    """The HTTP interactions in the file's order, then the WebSocket ones."""
    file = msgspec.convert(document, _File)
    items = [*file.interactions, *file.ws_interactions]
    importer = Importer()
    if file.grpc_interactions:
        if not items:
            raise CassetteError(f"{_HOLDS_GRPC}. Record it again")
        importer.warnings.append(f"{_HOLDS_GRPC}: {len(file.grpc_interactions)} left out")
    for item in file.interactions:
        sent, reply = item.request, item.response
        request = importer.request(
            sent.method, sent.uri, foreign_headers(sent.headers.items()), sent.data(is_sent=True)
        )
        response = importer.response(request, reply.status, foreign_headers(reply.headers.items()), reply.data())
        importer.interactions.append(Interaction(request, response, unverified=reply.unverified))
    for connection in file.ws_interactions:
        importer.interactions.append(_connection(importer, connection))
    first = file.interactions or file.ws_interactions
    return importer.cassette(read_time(str(first[0].recorded_at)) if first else None)


def _connection(importer: Importer, item: _WebSocket) -> Interaction:
    headers = foreign_headers(item.headers.items())
    # cassetter files the subprotocol that the server chose with the request's headers, and loses the client's offer.
    chosen = {name: headers.pop(name) for name in ["sec-websocket-protocol"] if name in headers}
    request = importer.request("GET", item.uri, headers, b"")
    frames, moments, close = [], [], None
    for frame in item.frames:
        sender: Sender = "client" if frame.direction == "send" else "server"
        data = frame.data(is_sent=sender == "client")
        if frame.frame_type == "close":
            code = msgspec.convert(int.from_bytes(data[:2]) or 1005, CloseCode)
            close = close or Close(sender, code, data[2:].decode(errors="replace"))
        else:
            frames.append(Frame(sender, data, frame.frame_type == "binary"))
            moments.append(frame.offset_ms)
    return Interaction(request, importer.response(request, 101, chosen, b""), frames, close, frame_timing(moments))
