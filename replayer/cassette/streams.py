"""Cutting a streamed body into events, and reading the data of one event."""

import re
from itertools import pairwise
from typing import NamedTuple

from replayer.cassette import aws, grpc
from replayer.cassette.jsontext import as_text, compact
from replayer.cassette.limits import JSON_STRING
from replayer.cassette.model import Frame, Framing, Sender

_EOL = rb"(?:\r\n|\n|\r(?!\n))"
_BLANK_LINE = re.compile(_EOL + _EOL)
# A field's name alone on a line gives it an empty value.
_SSE_COLON = rb"(?:: ?|(?![^\r\n]))"
_SSE_FIELD = rb"(?:^(?:\xef\xbb\xbf)?|[\r\n])%b" + _SSE_COLON + rb"([^\r\n]*)"
_SSE_DATA, _SSE_NAME = re.compile(_SSE_FIELD % b"data"), re.compile(_SSE_FIELD % b"event")
_ARRAY_TOKEN = re.compile(JSON_STRING + rb'|[\[\]{}]|".*', re.DOTALL)
LINE_TYPES = re.compile(r"ndjson|jsonl|json-?lines|stream\+json")


class Event(NamedTuple):
    name: str | None
    # None where a chunk is only framing, such as a comment or the bracket that closes an array.
    data: bytes | None


def framing_of(media: str, url: str, body: bytes) -> Framing | None:
    """How a reply's body divides into events, if it does."""
    if media == "text/event-stream" or (media in ("", "text/plain") and body.startswith((b"data:", b"event:"))):
        return "sse"
    if media == aws.MEDIA_TYPE or (not media and aws.starts_stream(body)):
        return "aws"
    if LINE_TYPES.search(media) or (grpc.is_grpc({"content-type": media}) and body.endswith(b"\n")):
        return "ndjson"
    if media in ("", "application/json"):
        if body.startswith(b"[") and "stream" in url.partition("?")[0].rpartition("/")[2].lower():
            return "array"
        first, _, rest = body.partition(b"\n")
        if rest.strip() and first.startswith(b"{") and compact(first):
            return "ndjson"
    return None


def split(framing: Framing, body: bytes) -> list[bytes]:
    """One chunk per event. Joined, the chunks are `body` again, even if it was cut short."""
    if framing == "aws":
        return aws.split(body)
    if framing == "sse":
        ends = [blank.end() for blank in _BLANK_LINE.finditer(body)]
    elif framing == "ndjson":
        ends = [newline.end() for newline in re.finditer(rb"\n", body)]
    else:
        ends, depth = [], 0
        for token in _ARRAY_TOKEN.finditer(body):
            mark = body[token.start()]
            depth += (mark in b"[{") - (mark in b"]}")
            if depth == 1 and mark in b"]}":
                ends.append(token.end())
    return [body[start:end] for start, end in pairwise([0, *ends, len(body)]) if start < end]


def data_span(framing: Framing, chunk: bytes) -> tuple[int, int] | None:
    """Where a text event's data lies in its chunk, if it lies in one piece."""
    if framing == "sse":
        lines = list(_SSE_DATA.finditer(chunk))
        return lines[0].span(1) if len(lines) == 1 else None
    start = chunk.find(b"{") if framing == "array" else len(chunk) - len(chunk.lstrip())
    end = len(chunk.rstrip())
    return (start, end) if 0 <= start < end else None


def read_event(framing: Framing, chunk: bytes) -> Event:
    if framing == "aws":
        if (frame := aws.decode(chunk)) is None:
            return Event(None, None)
        return Event(frame[0].get(":event-type") or frame[0].get(":exception-type"), frame[1])
    if framing == "sse":
        names, lines = _SSE_NAME.findall(chunk) if b"event" in chunk else [], _SSE_DATA.findall(chunk)
        return Event(names[-1].decode(errors="replace") if names else None, b"\n".join(lines) if lines else None)
    span = data_span(framing, chunk)
    return Event(None, chunk[span[0] : span[1]] if span else None)


def bare_frame(sender: Sender, data: bytes) -> Frame:
    """A message of a call that has no framing to say whether it is text."""
    return Frame(sender, data, binary=as_text(data) is None)


def sse_event(data: bytes, name: str | None = None) -> bytes:
    head = b"event: %b\n" % name.encode() if name else b""
    return b"%bdata: %b\n\n" % (head, data.replace(b"\n", b"\ndata: "))
