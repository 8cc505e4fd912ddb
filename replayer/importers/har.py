"""HAR, as browsers, proxies, Polly.js and Playwright write it."""

import os
import re
from base64 import b64decode
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Literal
from urllib.parse import urlencode

import msgspec
from msgspec import Struct, field

from replayer.cassette import (
    Cassette,
    Close,
    Ending,
    Frame,
    Headers,
    Interaction,
    Order,
    Request,
    Response,
    Unanswered,
    media_type,
    stored,
)
from replayer.errors import CassetteError
from replayer.importers.importer import Importer, as_bytes, foreign_headers, frame_timing, read_time
from replayer.store.disk import read_bytes

_HOLDS_GRPC = "it holds gRPC calls, whose trailers and two-way streams HAR does not keep"
_OTHER_CHARSET = re.compile(r'charset="?+(?!utf-?8)([\w.:-]+)"?', re.IGNORECASE)
# HAR wants absolute URLs, so this stands for the origin of a request that has none.
NO_ORIGIN = "http://origin.invalid"
TEXT_OPCODE, BINARY_OPCODE = 1, 2


class Extras(Struct, omit_defaults=True, rename="camel"):
    """What HAR has no field for. Our export keeps it under `_replayer` in each entry."""

    request_only: bool = False
    unverified: bool = False
    end: Ending = "complete"
    close: stored.Close | None = None
    timing: list[int] = field(default_factory=list)
    unanswered: Unanswered | None = None
    order: list[Order] = field(default_factory=list)


class _Pair(Struct):
    name: str
    value: Any = None


class _Content(Struct, rename="camel"):
    mime_type: str | None = None
    size: float | None = None
    text: str | None = None
    params: list[_Pair] | None = None
    encoding: str | None = None
    # HAR gives a request's body no `encoding`, so writers add their own.
    own_encoding: str | None = field(name="_encoding", default=None)
    is_hex: bool = field(name="_isBinary", default=False)
    file: str | None = field(name="_file", default=None)
    sha1: str | None = field(name="_sha1", default=None)


class _Request(Struct, rename="camel"):
    method: str
    url: str
    headers: list[_Pair] | None = None
    post_data: _Content | None = None


class _Response(Struct):
    status: int = 0
    headers: list[_Pair] | None = None
    content: _Content | None = None


class _Message(Struct):
    type: Literal["send", "receive", "error"]
    data: str = ""
    opcode: int = TEXT_OPCODE
    time: float = 0


class _Entry(Struct, rename="camel"):
    request: _Request
    response: _Response | None = None
    started_date_time: str | None = None
    messages: list[_Message] | None = field(name="_webSocketMessages", default=None)
    extras: Extras = field(name="_replayer", default_factory=Extras)


class _Log(Struct):
    entries: list[_Entry]
    metadata: stored.Metadata | None = field(name="_replayer", default=None)


class _File(Struct):
    log: _Log


def recognises(document: Any) -> bool:
    return isinstance(document, dict) and isinstance(document.get("log"), dict) and "entries" in document["log"]


def read(document: dict[str, Any], folder: Path) -> Cassette:
    """`folder` holds the side-car files."""
    log = msgspec.convert(document, _File).log
    starts = [read_time(entry.started_date_time) for entry in log.entries]
    order = list(range(len(starts)))
    if all(starts):
        # Polly.js sorts entries by a hash of the request.
        order.sort(key=lambda index: starts[index] or datetime.min.replace(tzinfo=UTC))
    importer = Importer()
    for index in order:
        entry = log.entries[index]
        if reason := _why_left_out(entry):
            importer.warnings.append(f"HAR entry {index + 1} is left out: {reason}")
        else:
            importer.interactions.append(_interaction(importer, entry, folder))
    if log.entries and all(_why_left_out(entry) == _HOLDS_GRPC for entry in log.entries):
        raise CassetteError(_HOLDS_GRPC)
    cassette = importer.cassette(starts[order[0]] if order else None)
    if log.metadata:
        cassette.recorded_at, cassette.credential_env = log.metadata.recorded_at, log.metadata.credential_env
        cassette.recorded_format = log.metadata.recorded_format
    return cassette


def _why_left_out(entry: _Entry) -> str | None:
    status = entry.response.status if entry.response else 0
    if not re.match(r"(http|ws)s?://", entry.request.url, re.IGNORECASE) or entry.request.method == "CONNECT":
        return "it is no HTTP or WebSocket exchange"
    if re.match(r"application/grpc(\+|$)", media_type(_headers(entry.request.headers, None))):
        return _HOLDS_GRPC
    if not 100 <= status <= 999 and not entry.extras.request_only:
        return f"the request got no reply (status {status})"
    return None


def _interaction(importer: Importer, entry: _Entry, folder: Path) -> Interaction:
    sent, reply, extras = entry.request, entry.response or _Response(), entry.extras
    is_socket = reply.status == 101 or bool(entry.messages or (entry.messages == [] and sent.url.startswith("ws")))
    url = sent.url.removeprefix(NO_ORIGIN) if sent.url.startswith(f"{NO_ORIGIN}/") else sent.url
    request = _request(importer, sent, re.sub(r"^http", "ws", url) if is_socket else url, folder)
    response = None if extras.request_only else _response(importer, request, reply, folder)
    if response and extras.end != "complete":
        response.end = extras.end
    item = Interaction(request, response, None, None, extras.timing, extras.unverified, extras.unanswered, extras.order)
    if is_socket:
        messages = [message for message in entry.messages or [] if message.opcode in (TEXT_OPCODE, BINARY_OPCODE)]
        item.frames = list(map(_frame, messages))
        item.close = Close(extras.close.sender, extras.close.code, extras.close.reason) if extras.close else None
        if len({message.time for message in messages}) > 1 and not item.timing:
            item.timing = frame_timing([message.time * 1000 for message in messages])
    return item


def _response(importer: Importer, request: Request, reply: _Response, folder: Path) -> Response:
    body = _body(reply.content, folder)
    has_content = reply.content and (reply.content.size or 0) > 0 and request.method != "HEAD" and reply.status != 304
    if body is None and has_content:
        importer.warn("the source did not keep the reply's body")
    headers = _headers(reply.headers, reply.content if body else None)
    return importer.response(request, reply.status, *in_its_charset(headers, body or b""))


def _request(importer: Importer, sent: _Request, url: str, folder: Path) -> Request:
    headers = _headers(sent.headers, sent.post_data)
    body = _body(sent.post_data, folder)
    if not body and sent.post_data and sent.post_data.params and not media_type(headers).startswith("multipart/"):
        body = urlencode([(pair.name, pair.value or "") for pair in sent.post_data.params])
    return importer.request(sent.method, url, *in_its_charset(headers, body or b""))


def in_its_charset(headers: Headers, body: str | bytes) -> tuple[Headers, str | bytes]:
    """HAR holds text decoded. If the charset that it came in can't spell it, the header is made to say UTF-8."""
    label = headers.get("content-type", "")
    if isinstance(body, bytes) or not (charset := _OTHER_CHARSET.search(label)):
        return headers, body
    try:
        return headers, body.encode(charset[1])
    except UnicodeError:
        return headers | {"content-type": label.replace(charset[0], "charset=utf-8")}, body
    except LookupError:
        return headers, body


def _frame(message: _Message) -> Frame:
    binary = message.opcode == BINARY_OPCODE
    data = b64decode(message.data) if binary else as_bytes(message.data)
    return Frame("client" if message.type == "send" else "server", data, binary)


def _headers(pairs: list[_Pair] | None, content: _Content | None) -> Headers:
    headers = foreign_headers((pair.name, pair.value) for pair in pairs or [])
    if content and "/" in (content.mime_type or ""):
        return headers | foreign_headers([("content-type", headers.get("content-type", content.mime_type))])
    return headers


def _body(content: _Content | None, folder: Path) -> str | bytes | None:
    if content is None:
        return None
    if not content.text and (name := content.file or content.sha1):
        return _side_car(folder, name)
    if content.text is None or not (content.is_hex or "base64" in (content.encoding, content.own_encoding)):
        return content.text
    # Polly.js keeps a compressed body as a JSON array of its chunks.
    chunks = msgspec.json.decode(content.text, type=list[str]) if content.text[:1] == "[" else [content.text]
    if content.is_hex:
        return bytes.fromhex("".join(chunks))
    return b"".join(b64decode("".join(chunk.split()), validate=True) for chunk in chunks)


def _side_car(folder: Path, name: str) -> bytes:
    # The name is judged before its links are followed, since Windows logs in to any server that a path names.
    for normal in (os.path.abspath, os.path.realpath):
        if not Path(normal(folder / name)).is_relative_to(normal(folder)):
            raise CassetteError(f"the side-car file {name!r} is outside the HAR file's folder")
    if not os.path.isfile(folder / name):  # noqa: PTH113 - Path.is_file raises for an over-long name
        raise CassetteError(f"the side-car file {name!r} is missing")
    return read_bytes(folder / name)
