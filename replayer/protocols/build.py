"""Building the reply that a provider would send. The protocol, the model and the framing come from the request."""

import re
from base64 import b64encode
from collections.abc import Iterator
from typing import Protocol
from urllib.parse import unquote

from replayer.cassette import Framing, Request, Response, aws, jsontext, streams
from replayer.cassette.wire import json_response
from replayer.errors import UsageError
from replayer.protocols import auxiliary, chat, converse, gemini, messages, realtime, responses
from replayer.protocols.call import Call
from replayer.protocols.detect import protocol_of
from replayer.protocols.loose import Json, obj, string
from replayer.protocols.reply import Error, Reply


class Builder(Protocol):
    """The writing half of a protocol's module."""

    def whole(self, reply: Reply, call: Call) -> Json: ...

    def stream(self, reply: Reply, call: Call) -> Iterator[Json]:
        """Every event of the reply. If it has an error, the closing events are left out."""

    def error_body(self, error: Error) -> Json: ...

    def error_event(self, error: Error) -> Json: ...


_BUILDERS: dict[str | None, Builder] = {
    "chat": chat,
    "responses": responses,
    "realtime": realtime,
    "messages": messages,
    "gemini": gemini,
    "converse": converse,
}
_MEDIA = {"sse": "text/event-stream", "aws": "application/vnd.amazon.eventstream", "array": "application/json"}
_MODEL_IN_PATH = re.compile(r"/(?:models?|deployments)/([^/:]+)")


def build_response(reply: Reply, request: Request, *, serial: int = 0) -> Response:
    """`serial` makes the ids of one turn differ from another's."""
    builder = _BUILDERS.get(protocol_of(request))
    framing, error = _framing(request), reply.error
    call = _call(request, request.body, framing is not None, serial)
    if error and (error.status != 200 or not framing):
        return json_response(error.status, _error_format(request).error_body(error))
    if builder:
        if not framing:
            return json_response(200, builder.whole(reply, call))
        events = _events(builder, reply, call)
    elif document := auxiliary.whole(reply, call, request.path):
        if not framing:
            return json_response(200, document)
        events = [document, chat.error_event(error) if error else {"type": chat.DONE}]
    else:
        raise UsageError(
            f"a Reply can't answer {request.method} {request.path}, which is not Chat Completions, Responses,"
            " Messages, Gemini or Converse. Give its JSON or its events instead"
        )
    chunks = [_chunk(request, framing, event) for event in events]
    if framing == "array":
        chunks = [b"[" + chunks[0].removeprefix(b",\r\n"), *chunks[1:], b"]"]
    return Response(200, {"content-type": _MEDIA[framing]}, chunks, framing)


def build_frames(reply: Reply, request: Request, client_frame: bytes, *, serial: int = 0) -> list[bytes]:
    """The server frames that answer `client_frame` on the WebSocket that `request` opened."""
    builder = _BUILDERS.get(protocol_of(request))
    if builder is None or builder not in (responses, realtime):
        raise UsageError(
            f"a Reply can't answer a WebSocket at {request.path}, which is not Responses or Realtime."
            " Give its frames instead"
        )
    if reply.error and reply.error.status != 200:
        return [jsontext.dump(builder.error_event(reply.error) | {"status": reply.error.status})]
    return [jsontext.dump(event) for event in _events(builder, reply, _call(request, client_frame, True, serial))]


def error_event(request: Request, message: str) -> bytes:
    """One framed chunk that reports an error inside a stream that began well."""
    return _chunk(request, _framing(request) or "sse", _error_format(request).error_event(Error(200, message)))


def _events(builder: Builder, reply: Reply, call: Call) -> list[Json]:
    events = list(builder.stream(reply, call))
    if reply.error:
        position = {"sequence_number": len(events)} if builder is responses else {}
        events.append(builder.error_event(reply.error) | position)
    return events


def _call(request: Request, sent: bytes, streamed: bool, serial: int) -> Call:
    body = obj(jsontext.parse(sent))
    in_path = _MODEL_IN_PATH.search(request.path)
    return Call(body, string(body.get("model")) or (unquote(in_path[1]) if in_path else "model"), streamed, serial)


def _error_format(request: Request) -> Builder:
    return _BUILDERS.get(protocol_of(request), chat)


def _framing(request: Request) -> Framing | None:
    if request.path.endswith(("/converse-stream", "/invoke-with-response-stream")):
        return "aws"
    if request.path.endswith("streamGenerateContent"):
        return "sse" if request.query.get("alt") == "sse" else "array"
    return "sse" if obj(jsontext.parse(request.body)).get("stream") is True else None


def _chunk(request: Request, framing: Framing, event: Json) -> bytes:
    kind, data = event.get("type"), jsontext.dump(event)
    if framing == "array":
        return b",\r\n" + data
    if framing == "sse":
        if protocol_of(request) == "gemini":
            return b"data: %b\r\n\r\n" % data
        return streams.sse_event(kind.encode()) if kind == chat.DONE else streams.sse_event(data, kind)
    if "error" in event:
        # Bedrock reports its own exceptions, whichever model it fronts.
        event = converse.error_event(Error(200, event["error"]["message"]))
    elif protocol_of(request) != "converse":
        event = {"type": "chunk", "bytes": b64encode(data).decode()}
    name, payload = event["type"], jsontext.dump({key: value for key, value in event.items() if key != "type"})
    if "message" in event:
        return aws.encode({":exception-type": name, ":message-type": "exception"}, payload)
    return aws.encode(aws.event_headers(name), payload)
