"""Cassettes as HAR 1.2, for browsers' developer tools and other viewers."""

from base64 import b64encode
from datetime import UTC, datetime
from importlib.metadata import version
from itertools import accumulate, chain, repeat
from typing import Any
from urllib.parse import parse_qsl, urlsplit

import msgspec

from replayer.cassette import (
    FORMAT,
    Cassette,
    Frame,
    Headers,
    Interaction,
    Request,
    Response,
    head_bytes,
    header_lines,
    stored,
)
from replayer.cassette.jsontext import as_text
from replayer.cassette.wire import reason_of
from replayer.importers.har import BINARY_OPCODE, NO_ORIGIN, TEXT_OPCODE, Extras, in_its_charset
from replayer.importers.importer import read_time

_Fields = dict[str, Any]
_NO_REPLY = Response(0)

_OWN_VERSION = version("llm-replayer")


def encode_har(*cassettes: Cassette) -> bytes:
    entries = []
    for cassette in cassettes:
        # A cassette knows when its recording began, but not when each exchange did.
        start = read_time(cassette.recorded_at) or datetime.fromtimestamp(0, UTC)
        entries += [_entry(item, start) for item in cassette.interactions]
    variables = sorted({name for cassette in cassettes for name in cassette.credential_env})
    oldest = min((cassette.recorded_format for cassette in cassettes), default=FORMAT)
    log = {
        "version": "1.2",
        "creator": {"name": "Replayer", "version": _OWN_VERSION},
        "entries": entries,
        "_replayer": stored.Metadata(
            cassettes[0].recorded_at if cassettes else None, variables, recorded_format=oldest
        ),
    }
    return msgspec.json.format(msgspec.json.encode({"log": log})) + b"\n"


def _entry(item: Interaction, start: datetime) -> _Fields:
    response = item.response or _NO_REPLY
    close = (
        stored.Close(sender=item.close.sender, code=item.close.code, reason=item.close.reason) if item.close else None
    )
    wait, receive = sum(item.timing[:1]), sum(item.timing[1:])
    entry = {
        "startedDateTime": start.isoformat(timespec="milliseconds"),
        "time": wait + receive,
        "request": _request(item.request),
        "response": _response(response),
        "cache": {},
        "timings": {"send": 0, "wait": wait, "receive": receive},
        "_replayer": Extras(
            item.response is None, item.unverified, response.end, close, item.timing, item.unanswered, item.order
        ),
    }
    if item.frames is not None:
        moments = accumulate(chain(item.timing[1:], repeat(0)))
        entry["_resourceType"] = "websocket"
        entry["_webSocketMessages"] = [
            _message(frame, start.timestamp() + (wait + moment) / 1000)
            for frame, moment in zip(item.frames, moments, strict=False)
        ]
    return entry


def _request(request: Request) -> _Fields:
    query = parse_qsl(urlsplit(request.url).query, keep_blank_values=True)
    fields = {
        "method": request.method,
        "url": NO_ORIGIN + request.url if request.url.startswith("/") else request.url,
        "queryString": [{"name": name, "value": value} for name, value in query],
    } | _message_head(request.headers, request.body)
    if request.body:
        fields["postData"] = _content(request.headers, request.body, "_encoding")
    return fields


def _response(response: Response) -> _Fields:
    return {
        "status": response.status,
        "statusText": _head_text(reason_of(response)),
        **_message_head(response.headers, response.body),
        "content": {"size": len(response.body)} | _content(response.headers, response.body, "encoding"),
        "redirectURL": _head_text(response.headers.get("location", "")),
    }


def _message_head(headers: Headers, body: bytes) -> _Fields:
    return {
        "httpVersion": "HTTP/1.1",
        "cookies": [],
        "headers": [{"name": name, "value": _head_text(value)} for name, value in header_lines(headers)],
        "headersSize": -1,
        "bodySize": len(body),
    }


def _head_text(text: str) -> str:
    """HAR has no way to hold a byte that is not UTF-8."""
    return head_bytes(text).decode(errors="replace")


def _content(headers: Headers, body: bytes, encoding_key: str) -> _Fields:
    text = as_text(body)
    if text is not None and in_its_charset(headers, text) not in ((headers, text), (headers, body)):
        text = None
    content = {"text": b64encode(body).decode(), encoding_key: "base64"} if text is None else {"text": text}
    return {"mimeType": _head_text(headers.get("content-type", ""))} | content


def _message(frame: Frame, time: float) -> _Fields:
    return {
        "type": "send" if frame.sender == "client" else "receive",
        "time": time,
        "opcode": BINARY_OPCODE if frame.binary else TEXT_OPCODE,
        "data": b64encode(frame.data).decode() if frame.binary else frame.text,
    }
