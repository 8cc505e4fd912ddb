"""The binary framing of AWS event streams, which Bedrock uses."""

import struct
from zlib import crc32

MEDIA_TYPE = "application/vnd.amazon.eventstream"

_PRELUDE = struct.Struct(">III")
_STRING_HEADER = 7
_OVERHEAD = _PRELUDE.size + 4


def starts_stream(body: bytes) -> bool:
    """Whether `body` opens with a frame's prelude, checksum and all."""
    return len(body) >= _OVERHEAD and crc32(body[:8]).to_bytes(4) == body[8:12]


def split(body: bytes) -> list[bytes]:
    """Cut a stream into frames. Bytes that are no whole frame come last, as they are."""
    frames, start = [], 0
    while start < len(body):
        size = int.from_bytes(body[start : start + 4])
        end = start + size if size >= _OVERHEAD else len(body)
        frames.append(body[start:end])
        start = end
    return frames


def encode(headers: dict[str, str], payload: bytes) -> bytes:
    block = b""
    for name, value in headers.items():
        key, text = name.encode(), value.encode()
        block += bytes([len(key)]) + key + struct.pack(">BH", _STRING_HEADER, len(text)) + text
    sizes = struct.pack(">II", _OVERHEAD + len(block) + len(payload), len(block))
    message = sizes + crc32(sizes).to_bytes(4) + block + payload
    return message + crc32(message).to_bytes(4)


def decode(frame: bytes) -> tuple[dict[str, str], bytes] | None:
    """A frame's headers and payload, or None if it is damaged or has a header that is not a string."""
    headers = {}
    try:
        position, end = _PRELUDE.size, _PRELUDE.size + _PRELUDE.unpack_from(frame)[1]
        while position < end:
            name_end = position + 1 + frame[position]
            value_end = name_end + 3 + int.from_bytes(frame[name_end + 1 : name_end + 3])
            headers[frame[position + 1 : name_end].decode()] = frame[name_end + 3 : value_end].decode()
            position = value_end
        payload = frame[end:-4]
        return (headers, payload) if encode(headers, payload) == frame else None
    except (struct.error, IndexError, ValueError):
        return None


def event_headers(event_type: str) -> dict[str, str]:
    """The headers of an ordinary JSON event."""
    return {":event-type": event_type, ":content-type": "application/json", ":message-type": "event"}
