"""From the model to a file in format 3 or 4, laid out for review: bodies indented, one event or frame per line."""

import re
from base64 import b64encode
from collections.abc import Iterator
from typing import Any

import msgspec
from msgspec import Raw

from replayer.cassette import attachments, aws, multipart, stored, streams
from replayer.cassette.compression import refreshed
from replayer.cassette.grpc import is_grpc, transport_of
from replayer.cassette.jsontext import as_text, compact
from replayer.cassette.model import (
    FORMAT,
    LATEST_FORMAT,
    Cassette,
    Frame,
    Framing,
    Headers,
    Interaction,
    Request,
    Response,
    head_bytes,
    media_type,
)
from replayer.cassette.references import has_reserved_key
from replayer.cassette.repeats import Repeats
from replayer.cassette.search import holds
from replayer.cassette.spacing import spacing_of

_Fields = dict[str, Any]
_NUMBER_ARRAY = re.compile(rb"\[\n *+(-?\d[-+0-9.eE, \n]*+)\]")
_REFERENCE = re.compile(rb'\{\n\s*("\$same": ".*")\n\s*\}')
_NAMED_EVENT = re.compile(rb"event: ([^\r\n]*)(\r?\n)data: ")
# What the release that wrote format 3 would misread.
_METADATA_OF_FORMAT_4 = frozenset({"clock", "accounts", "readEarly"})
_KINDS_OF_FORMAT_4 = (b"time-", b"integer-", b"decimal-", b"machine-", b"program-", b"folder-python")
_PLACEHOLDERS_OF_FORMAT_4 = [b"replayer-" + kind for kind in _KINDS_OF_FORMAT_4]


class _Line:
    """A value to be written on one line."""

    def __init__(self, value: Any) -> None:
        self.value = value


def encode_cassette(cassette: Cassette) -> bytes:
    own = {
        "recordedAt": cassette.recorded_at,
        "credentialEnv": cassette.credential_env,
        "partialHeaders": cassette.partial_headers,
        "recordedFormat": cassette.recorded_format != FORMAT and cassette.recorded_format,
        "clock": cassette.clock and _Line(cassette.clock),
    }
    metadata = {key: value for key, value in own.items() if value} | cassette.notes
    if cassette.route_env is not None:
        metadata["routeEnv"] = cassette.route_env
    interactions = [_interaction(item, has_clock=bool(cassette.clock)) for item in cassette.interactions]
    _share_repeats(interactions)
    text, attached = attachments.extract(b"".join(_layout(interactions, b"\n  ")))
    is_latest = (
        not _METADATA_OF_FORMAT_4.isdisjoint(key for key, value in metadata.items() if value)
        or any(item["transport"] not in ("http", "websocket", "grpc") for item in interactions)
        or holds(text, *_PLACEHOLDERS_OF_FORMAT_4)
    )
    file = {"version": LATEST_FORMAT if is_latest else FORMAT, "metadata": metadata, "interactions": text}
    return b"".join([*_layout(file | ({"attachments": attached} if attached else {}), b"\n"), b"\n"])


def _share_repeats(interactions: list[_Fields]) -> None:
    repeats = Repeats()
    bodies = [
        body for number, item in enumerate(interactions, 1) for body in _bodies(item, number) if "json" in body[1]
    ]
    for label, fields, is_sent in bodies:
        shorten = repeats.in_request if is_sent else repeats.in_reply
        fields["json"] = Raw(shorten(bytes(fields["json"]), label))
    for label, fields, _ in bodies:
        if label in repeats.used_labels:
            # First, where a reader who follows a reference sees it.
            labelled = {"label": label} | fields
            fields.clear()
            fields.update(labelled)


def _bodies(item: _Fields, number: int) -> Iterator[tuple[str, _Fields, bool]]:
    """Each body in the order that the reader takes them, with its label and whether the client sent it."""
    yield f"request {number}", item["request"], True
    response = item.get("response", {})
    yield f"reply {number}", response, False
    for position, event in enumerate(response.get("events", ()), 1):
        yield f"event {number}.{position}", event.value, False
    for position, frame in enumerate(item.get("frames", ()), 1):
        yield f"frame {number}.{position}", frame.value, frame.value["from"] == "client"


def _layout(value: Any, newline: bytes) -> Iterator[bytes]:
    """In pieces, so that a large body is not copied at each level."""
    inner = newline + b"  "
    if isinstance(value, bytes):
        yield value
    elif isinstance(value, Raw):
        yield _indented(value).replace(b"\n", newline)
    elif isinstance(value, dict) and value:
        for position, (key, item) in enumerate(value.items()):
            yield b"%b%b%b: " % (b"," if position else b"{", inner, msgspec.json.encode(key))
            yield from _layout(item, inner)
        yield newline + b"}"
    elif isinstance(value, list) and value and isinstance(value[0], dict | _Line):
        for position, item in enumerate(value):
            yield (b"," if position else b"[") + inner
            yield from _layout(item, inner)
        yield newline + b"]"
    else:
        yield msgspec.json.encode(value.value if isinstance(value, _Line) else value)


def _indented(tokens: Raw) -> bytes:
    """A reference takes one line, and so does an array of numbers."""
    text = msgspec.json.format(tokens, indent=2)
    if holds(text, b'"$same": '):
        text = _REFERENCE.sub(rb"{\1}", text)
    return _NUMBER_ARRAY.sub(_on_one_line, text) if holds(text, b"[\n") else text


def _on_one_line(array: re.Match[bytes]) -> bytes:
    return b"[%b]" % array[1].translate(None, b" \n").replace(b",", b", ")


def _content(data: bytes, *, as_json: bool) -> _Fields:
    # Only objects and arrays: in a stream of plain text, the space in " 42" is content.
    if as_json and data.lstrip()[:1] in (b"{", b"[") and (tokens := compact(data)) and not has_reserved_key(tokens):
        if tokens == data:
            return {"json": Raw(tokens)}
        if spacing := spacing_of(data, tokens):
            return {"json": Raw(tokens), "spacing": spacing}
    text = as_text(data)
    return {"base64": b64encode(data).decode()} if text is None else {"text": text}


def _may_be_json(headers: Headers) -> bool:
    """A file that only happens to parse as JSON stays text, which no formatter respells."""
    media = media_type(headers)
    return not media or is_grpc(headers) or ("json" in media and not streams.LINE_TYPES.search(media))


def _headers(headers: Headers, spellings: tuple[str, ...] = ()) -> _Fields:
    spelled = {name.lower(): name for name in spellings}
    return {
        spelled.get(name, name): list(map(_head_text, value.split("\n"))) if "\n" in value else _head_text(value)
        for name, value in headers.items()
    }


def _head_text(text: str) -> stored.HeadText:
    data = head_bytes(text)
    return text if as_text(data) is not None else stored.Latin1(latin1=data.decode("latin-1"))


def _interaction(item: Interaction, *, has_clock: bool) -> _Fields:
    fields: _Fields = {"transport": transport_of(item)}
    if item.unverified:
        fields["unverified"] = True
    fields["request"] = _request(item.request)
    if item.response:
        fields["response"] = _response(item.response)
    elif item.unanswered:
        fields["unanswered"] = item.unanswered
    if item.frames:
        fields["frames"] = [_Line(_frame(frame)) for frame in item.frames]
    if item.close:
        fields["close"] = _Line({"from": item.close.sender, "code": item.close.code, "reason": item.close.reason})
    if item.order:
        fields["order"] = list(map(_Line, item.order))
    if item.timing:
        fields["timing"] = item.timing
    if has_clock and item.at is not None:
        fields["at"] = item.at
    if item.types:
        fields["types"] = item.types
    return fields


def _request(request: Request) -> _Fields:
    fields: _Fields = {"method": request.method, "url": request.url, "headers": _headers(request.headers)}
    boundary = multipart.boundary_of(request.headers)
    parts = multipart.split(request.body, boundary) if boundary else None
    if boundary and parts and multipart.join(parts, boundary) == request.body:
        fields["parts"] = [{"headers": part.headers} | _content(part.data, as_json=False) for part in parts]
    elif request.body:
        # `curl -d` labels JSON as a form, and `fetch` labels it as text.
        is_default = media_type(request.headers) in ("application/x-www-form-urlencoded", "text/plain")
        fields |= _content(request.body, as_json=_may_be_json(request.headers) or is_default)
    return fields


def _response(response: Response) -> _Fields:
    fields: _Fields = {"status": response.status}
    if response.reason is not None:
        fields["reason"] = _head_text(response.reason)
    fields["headers"] = _headers(response.headers, response.spellings)
    if response.framing:
        fields["stream"] = response.framing
        newline = b"\n"
        if response.framing != "aws" and response.chunks and response.chunks[0].endswith(b"\r\n"):
            fields["newline"], newline = "\r\n", b"\r\n"
        fields["events"] = [_Line(_event(response.framing, chunk, newline)) for chunk in response.chunks]
    elif body := response.body:
        fields |= _content(body, as_json=_may_be_json(response.headers))
    if response.encoded:
        encoded = refreshed(response.encoded, response.body)
        fields["encoded"] = {"coding": encoded.coding, "base64": b64encode(encoded.data).decode()}
    if response.trailers:
        fields["trailers"] = _headers(response.trailers)
    if response.end != "complete":
        fields["end"] = response.end
    return fields


def _event(framing: Framing, chunk: bytes, newline: bytes) -> _Fields:
    if framing == "aws":
        return _aws_event(chunk)
    whole = _content(chunk, as_json=False)
    span = streams.data_span(framing, chunk)
    if span is None or "base64" in whole:
        return {"before": ""} | whole
    before, after = chunk[: span[0]], chunk[span[1] :]
    content = _content(chunk[span[0] : span[1]], as_json=True)
    usual_before, usual_after = stored.usual_framing(framing, newline)
    if after == usual_after:
        if before == usual_before:
            return content
        if (named := _NAMED_EVENT.fullmatch(before)) and named[2] == newline and framing == "sse":
            return {"event": named[1].decode()} | content
    return {"before": before.decode()} | content | ({"after": after.decode()} if after else {})


def _aws_event(chunk: bytes) -> _Fields:
    if (frame := aws.decode(chunk)) is None:
        return _content(chunk, as_json=False)
    headers, payload = frame
    name = headers.get(":event-type", "")
    is_ordinary = list(headers.items()) == list(aws.event_headers(name).items())
    head: _Fields = {"event": name} if is_ordinary else {"headers": headers}
    return head | _content(payload, as_json=True)


def _frame(frame: Frame) -> _Fields:
    content = _content(frame.data, as_json=True)
    if not frame.binary and "base64" in content:
        content = {"text": frame.text}
    return {"from": frame.sender} | ({"binary": True} if frame.binary else {}) | content
