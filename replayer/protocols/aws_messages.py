"""The events of an AWS event stream that runs both ways, as the JSON that a conversation's frames hold."""

from base64 import b64decode, b64encode

import msgspec

from replayer.cassette import Frame, Sender, aws
from replayer.cassette.jsontext import compact
from replayer.cassette.limits import MAX_BODY, check_size
from replayer.protocols import framing

_PRELUDE = 12
_CHECKSUM = 4


class _Message(msgspec.Struct, omit_defaults=True, forbid_unknown_fields=True):
    headers: dict[str, str]
    # The payload is in one of these two.
    json: msgspec.Raw = msgspec.Raw()
    base64: str = ""
    # The model's own event, which Bedrock nests as base64 in the payload's "bytes".
    nested: msgspec.Raw = msgspec.field(default=msgspec.Raw(), name="bytes")


class EventReader:
    """Cuts one side's bytes into frames."""

    def __init__(self, sender: Sender) -> None:
        self._sender = sender
        self.unread = b""

    def feed(self, data: bytes) -> list[Frame]:
        check_size(len(self.unread) + len(data), MAX_BODY, "an event")
        events, self.unread = aws.split(self.unread + data), b""
        if events and len(events[-1]) < max(_PRELUDE, int.from_bytes(events[-1][:4])):
            self.unread = events.pop()
        return [self._frame(event) for event in map(_unsigned, events) if event]

    def _frame(self, event: bytes) -> Frame:
        if (decoded := aws.decode(event)) is None:
            return Frame(self._sender, event, binary=True)
        headers, payload = decoded
        message = _Message(headers, base64=b64encode(payload).decode())
        outer, inner = framing.unwrap(payload)
        if _is_bare_json(outer) and (not inner or _is_bare_json(inner)):
            message = _Message(headers, json=msgspec.Raw(outer))
            if inner:
                message.nested = msgspec.Raw(inner)
        return Frame(self._sender, msgspec.json.encode(message))


def event_of(frame: Frame) -> bytes:
    if frame.binary:
        return frame.data
    message = msgspec.json.decode(frame.data, type=_Message)
    payload = framing.wrap(bytes(message.json), bytes(message.nested)) or b64decode(message.base64)
    return aws.encode(message.headers, payload)


def _unsigned(event: bytes) -> bytes:
    """A client wraps each event in one that holds only the time and a signature. The last of those is empty."""
    start = _PRELUDE + int.from_bytes(event[4:8])
    return event[start:-_CHECKSUM] if b"\x10:chunk-signature\x06" in event[_PRELUDE:start] else event


def _is_bare_json(data: bytes) -> bool:
    """Space around it would not survive inside another object."""
    return data.startswith(b"{") and data.endswith(b"}") and compact(data) is not None
