"""The ways in which protocols put events on the wire."""

import re
from base64 import b64decode, b64encode

from replayer.cassette import Framing, Request, aws, jsontext, streams
from replayer.protocols.loose import Json, obj
from replayer.protocols.reply import Error

# The type of the event that ends a stream with no JSON.
DONE = "[DONE]"

_BASE64_JSON = rb"eyJ[A-Za-z0-9+/](?:[A-Za-z0-9+/]{4})*+(?:[A-Za-z0-9+/]{2}[A-Za-z0-9+/=]=)?"
_WRAPPED_EVENT = re.compile(rb'"bytes":\s*"(?P<event>%b)"' % _BASE64_JSON)
_NO_EVENT = re.compile(rb'"bytes":\s*"(?=")')


def as_asked(request: Request) -> Framing | None:
    if request.path.endswith(("/converse-stream", "/invoke-with-response-stream")):
        return "aws"
    return "sse" if obj(jsontext.parse(request.body)).get("stream") is True else None


def event_chunk(framing: Framing, event: Json) -> bytes:
    """Bedrock's invoke sends the same events, each wrapped in a frame of its own."""
    kind, data = event.get("type"), jsontext.dump(event)
    if framing == "sse":
        return streams.sse_event(DONE.encode()) if kind == DONE else streams.sse_event(data, kind)
    if "error" in event:
        # Bedrock reports its own exceptions, whichever model it fronts.
        return bedrock_chunk(framing, bedrock_exception(Error(200, event["error"]["message"])))
    return bedrock_chunk(framing, {"type": "chunk", "bytes": b64encode(data).decode()})


def bedrock_chunk(framing: Framing, event: Json) -> bytes:
    name, payload = event["type"], jsontext.dump({key: value for key, value in event.items() if key != "type"})
    if "message" in event:
        return aws.encode({":exception-type": name, ":message-type": "exception"}, payload)
    return aws.encode(aws.event_headers(name), payload)


def bedrock_exception(error: Error) -> Json:
    return {"type": error.code or "internalServerException", "message": error.message}


def unwrap(payload: bytes) -> tuple[bytes, bytes]:
    """A Bedrock frame's payload without the model's own event, and that event, if it wraps one."""
    if wrapped := _WRAPPED_EVENT.search(payload):
        return payload[: wrapped.start("event")] + payload[wrapped.end("event") :], b64decode(wrapped["event"])
    return payload, b""


def wrap(payload: bytes, event: bytes) -> bytes:
    return _NO_EVENT.sub(lambda lead: lead[0] + b64encode(event), payload, count=1) if event else payload
