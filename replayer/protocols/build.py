"""Building the reply that a provider would send. The protocol, the model and the framing come from the request."""

import re
from urllib.parse import quote, unquote, urlsplit

from replayer.cassette import Request, Response, grpc, jsontext
from replayer.cassette.wire import json_response
from replayer.errors import UsageError
from replayer.protocols import media
from replayer.protocols.call import Call
from replayer.protocols.detect import protocol_of, protocols
from replayer.protocols.framing import DONE
from replayer.protocols.loose import Json, obj, string
from replayer.protocols.record import Builder, Socket
from replayer.protocols.registry import chat, realtime, responses
from replayer.protocols.reply import Error, Reply

_MEDIA = {
    "sse": "text/event-stream",
    "aws": "application/vnd.amazon.eventstream",
    "array": "application/json",
    "ndjson": "application/x-ndjson",
}
_MODEL_IN_PATH = re.compile(r"/(?:models?|deployments)/([^/:]+)")


def builder_of(request: Request) -> Builder | None:
    protocol = protocol_of(request)
    return protocol.builder if protocol else None


def socket_of(request: Request) -> Socket:
    """A WebSocket at an unknown path is taken to work as OpenAI's do, with no greeting."""
    builder = builder_of(request)
    return (builder and builder.socket) or Socket(responses.asks_for_reply, realtime.acknowledgement)


def asks_for_reply(request: Request, client_frame: bytes | None) -> bool:
    return client_frame is not None and socket_of(request).asks_for_reply(obj(jsontext.parse(client_frame)))


def routine_frames(request: Request, client_frame: bytes | None) -> list[bytes]:
    """What the server says first of all, or to a frame that asks for no reply."""
    socket = socket_of(request)
    said = (
        socket.greeting(request) if client_frame is None else socket.acknowledgement(obj(jsontext.parse(client_frame)))
    )
    return [jsontext.dump(said)] if said else []


def build_response(reply: Reply, request: Request, *, serial: int = 0) -> Response:
    """`serial` makes the ids of one turn differ from another's."""
    own = builder_of(request)
    if own and not own.over_http:
        raise UsageError(f"a Reply can't answer {request.method} {request.path}, which is a WebSocket's path")
    # Calls that are no conversation stream and fail as Chat Completions does.
    builder, error = own or chat.BUILDER, reply.error
    if not (own or error) and (response := media.answer(reply, request)):
        return response
    framing = builder.framing_of(request)
    call = _call(request, request.body, framing is not None, serial)
    if error and (error.status != 200 or not framing):
        return json_response(error.status, builder.error_body(error))
    if not framing:
        return json_response(200, own.whole(reply, call) if own else _answer(reply, call, request))
    if own:
        events = _events(own, reply, call)
    else:
        events = [_answer(reply, call, request), builder.error_event(error) if error else {"type": DONE}]
    chunks = [builder.chunk(framing, event) for event in events]
    if error and grpc.is_grpc(request.headers):
        # The error is the call's status, and no message.
        status = grpc.status_headers("INTERNAL") | {"grpc-message": quote(error.message)}
        return Response(200, {"content-type": _MEDIA[framing]}, chunks[:-1], framing, trailers=status)
    if framing == "array":
        chunks = [b"[" + chunks[0].removeprefix(b",\r\n"), *chunks[1:], b"]"]
    return Response(200, {"content-type": _MEDIA[framing]}, chunks, framing)


def build_frames(reply: Reply, request: Request, client_frame: bytes, *, serial: int = 0) -> list[bytes]:
    """The server frames that answer `client_frame` on the WebSocket that `request` opened."""
    builder = builder_of(request)
    if builder is None or not builder.socket:
        known = (found.name.title() for found in protocols() if found.builder and found.builder.socket)
        raise UsageError(
            f"a Reply can't answer a WebSocket at {request.path}, which is not one of {', '.join(known)}."
            " Give its frames instead"
        )
    if reply.error and reply.error.status != 200:
        return [jsontext.dump(builder.error_event(reply.error) | {"status": reply.error.status})]
    return [jsontext.dump(event) for event in _events(builder, reply, _call(request, client_frame, True, serial))]


def error_event(request: Request, message: str) -> bytes:
    """One framed chunk that reports an error inside a stream that began well."""
    builder = builder_of(request) or chat.BUILDER
    return builder.chunk(builder.framing_of(request) or "sse", builder.error_event(Error(200, message)))


def _answer(reply: Reply, call: Call, request: Request) -> Json:
    for protocol in protocols():
        if protocol.answer and (document := protocol.answer(reply, call)):
            return document
    known = (found.name.title() for found in protocols() if found.builder and found.builder.over_http)
    raise UsageError(
        f"a Reply can't answer {request.method} {request.path}, which is not one of {', '.join(known)}."
        " Give its JSON or its events instead"
    )


def _events(builder: Builder, reply: Reply, call: Call) -> list[Json]:
    events = list(builder.stream(reply, call))
    if reply.error:
        position = {builder.counter: len(events)} if builder.counter else {}
        events.append(builder.error_event(reply.error) | position)
    return events


def _call(request: Request, sent: bytes, streamed: bool, serial: int) -> Call:
    body = obj(jsontext.parse(sent))
    parties = f"{urlsplit(request.url).hostname} {request.headers.get('user-agent', '')}"
    return Call(body, model_of(request, body) or "model", streamed, serial, request.path, parties)


def model_of(request: Request, body: Json) -> str:
    """Empty if the request names none."""
    in_path = _MODEL_IN_PATH.search(request.path)
    return string(body.get("model")) or (unquote(in_path[1]) if in_path else request.query.get("model", ""))
