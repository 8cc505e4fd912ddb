"""A reply's chunks and a socket's frames as JSON objects, whatever framing carried them."""

from base64 import b64decode

from replayer.cassette import Frame, Response, jsontext, streams
from replayer.protocols.framing import DONE
from replayer.protocols.loose import Json

# The type of an event whose data is no JSON object. Its text is under "text".
TEXT = "(text)"
BINARY = "(binary)"


def stream_events(response: Response) -> list[Json]:
    """An event with no `type` of its own gets its name in the framing as one. Comments and `null` are left out."""
    events = []
    for chunk in response.chunks if response.framing else ():
        name, data = streams.read_event(response.framing or "sse", chunk)
        if data and (event := _decode(data)) is not None:
            if response.framing == "aws" and name == "chunk":
                event = _unwrap(event)
            elif name and event.get("type", TEXT) == TEXT:
                event["type"] = name
            events.append(event)
    return events


def frame_event(frame: Frame) -> Json:
    """Gemini Live sends its JSON in binary frames."""
    event = _decode(frame.data) or {}
    return {"type": BINARY} if frame.binary and event.get("type") == TEXT else event


def _decode(data: bytes) -> Json | None:
    value = jsontext.parse(data)
    if isinstance(value, dict):
        return value
    text = data.decode(errors="replace")
    if text.strip() == "null":
        return None
    return {"type": DONE} if text.strip() == DONE else {"type": TEXT, "text": text}


def _unwrap(event: Json) -> Json:
    """Bedrock's invoke nests the model's own event as base64."""
    try:
        return _decode(b64decode(event["bytes"])) or event
    except (KeyError, TypeError, ValueError):
        return event
