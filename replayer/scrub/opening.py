"""Opening a cassette into texts, in the order of the conversation, and putting it together again."""

import re
from base64 import b64decode, b64encode
from collections.abc import Callable
from itertools import groupby

import msgspec
from msgspec.structs import replace

from replayer.cassette import (
    Cassette,
    Close,
    Frame,
    Headers,
    Interaction,
    Request,
    Response,
    aws,
    media_type,
    multipart,
)
from replayer.protocols.auth import is_token_exchange
from replayer.scrub.texts import SEPARATOR, Syntax, Text, to_bytes, to_text
from replayer.scrub.wrappers import COMPRESSED

_STARTS_AS_JSON = re.compile(rb'(?:\xef\xbb\xbf)?\s*[\[{]\s*["\[{]')
_STARTS_AS_FORM = re.compile(rb"[\w.%-]+=\S*+\Z")
# Bedrock wraps each event of a model's own protocol in base64.
_WRAPPED_EVENT = re.compile(
    rb'("bytes":\s*")(eyJ[A-Za-z0-9+/](?:[A-Za-z0-9+/]{4})*+(?:[A-Za-z0-9+/]{2}[A-Za-z0-9+/=]=)?)(?=")'
)


class Opened:
    """Rules change `texts`. `close()` then gives a new cassette that holds them."""

    def __init__(self, cassette: Cassette) -> None:
        self.texts: list[Text] = []
        self._cassette = cassette
        self._interactions = [
            self._interaction(item, f"interaction {n}") for n, item in enumerate(cassette.interactions, 1)
        ]
        notes = msgspec.json.encode(cassette.notes)
        self._notes = self._text(notes, Syntax.JSON, "the metadata", sent=True) if cassette.notes else None

    def close(self) -> Cassette:
        notes = msgspec.json.decode(self._notes.data) if self._notes else {}
        return replace(self._cassette, interactions=[close() for close in self._interactions], notes=notes)

    def _text(self, data: bytes, syntax: Syntax, place: str, *, sent: bool, stream: object = None) -> Text:
        self.texts.append(text := Text(data, syntax, place, sent=sent, stream=stream))
        return text

    def _interaction(self, item: Interaction, place: str) -> Callable[[], Interaction]:
        first = len(self.texts)
        request = self._request(item.request, f"{place}, request")
        response = item.response and self._response(item.response, f"{place}, reply")
        runs = [self._frames(list(run), place) for _, run in groupby(item.frames or (), _run_of)]
        close = item.close and self._close(item.close, f"{place}, close reason")
        in_token_exchange = is_token_exchange(item.request)
        for text in self.texts[first:]:
            text.exchange, text.in_token_exchange = item, in_token_exchange
        return lambda: replace(
            item,
            request=request(),
            response=response() if response else None,
            frames=None if item.frames is None else [frame for run in runs for frame in run()],
            close=close() if close else None,
        )

    def _request(self, request: Request, place: str) -> Callable[[], Request]:
        url = self._text(to_bytes(request.url), Syntax.QUERY, f"{place} URL", sent=True)
        headers = self._headers(request.headers, f"{place} header", sent=True)
        body = self._body(request.headers, request.body, f"{place} body", sent=True)
        return lambda: Request(request.method, to_text(url.data), headers(), body())

    def _response(self, response: Response, place: str) -> Callable[[], Response]:
        headers = self._headers(response.headers, f"{place} header", sent=False)
        if response.framing is None:
            body = self._body(
                response.headers, response.body, f"{place} body", sent=False, failed=response.status >= 400
            )
            return lambda: replace(response, headers=headers(), chunks=[body()] if response.chunks else [])
        open_stream = self._aws_stream if response.framing == "aws" else self._stream
        chunks = open_stream(response.chunks, f"{place} stream")
        return lambda: replace(response, headers=headers(), chunks=chunks())

    def _headers(self, headers: Headers, place: str, *, sent: bool) -> Callable[[], Headers]:
        if not headers:
            return dict
        separator = SEPARATOR.decode()
        block = to_bytes(separator.join([f"{name}: {value}" for name, value in headers.items()]))
        text = self._text(block, Syntax.HEADERS, place, sent=sent)
        return lambda: {
            name: line.partition(": ")[2]
            for name, line in zip(headers, to_text(text.data).split(separator), strict=True)
        }

    def _body(
        self, headers: Headers, body: bytes, place: str, *, sent: bool, failed: bool = False
    ) -> Callable[[], bytes]:
        if not body:
            return bytes
        if (boundary := multipart.boundary_of(headers)) and (parts := multipart.split(body, boundary)):
            opened = [self._part(part, place, sent=sent) for part in parts]
            return lambda: body if (new := [close() for close in opened]) == parts else multipart.join(new, boundary)
        syntax = _syntax_of(media_type(headers), body)
        is_prose = failed and syntax is Syntax.PLAIN and not body.startswith(COMPRESSED)
        text = self._text(body, Syntax.PROSE if is_prose else syntax, place, sent=sent)
        return lambda: text.data

    def _part(self, part: multipart.Part, place: str, *, sent: bool) -> Callable[[], multipart.Part]:
        headers = self._headers(part.headers, f"{place} part header", sent=sent)
        if part.disposition("filename") is not None or part.data.startswith(COMPRESSED):
            text = self._text(part.data, Syntax.PLAIN, f"{place} file", sent=sent)
            return lambda: multipart.Part(headers(), text.data)
        if (name := part.disposition("name")) and _syntax_of("", part.data) is not Syntax.JSON:
            field = self._headers({(key := re.sub(r"\W", "_", name)): to_text(part.data)}, f"{place} part", sent=sent)
            return lambda: multipart.Part(headers(), to_bytes(field()[key]))
        body = self._body({}, part.data, f"{place} part", sent=sent)
        return lambda: multipart.Part(headers(), body())

    def _stream(self, events: list[bytes], place: str, *, sent: bool = False) -> Callable[[], list[bytes]]:
        if not events:
            return list
        data = SEPARATOR.join(events)
        syntax = Syntax.JSON if b'":' in data or b'" :' in data else Syntax.LINES
        syntax = Syntax.PLAIN if data.startswith(COMPRESSED) else syntax
        text = self._text(data, syntax, place, sent=sent, stream=place)
        return lambda: text.data.split(SEPARATOR)

    def _aws_stream(self, chunks: list[bytes], place: str) -> Callable[[], list[bytes]]:
        frames = [aws.decode(chunk) for chunk in chunks]
        # Two pieces for each frame: its payload, and the event that the payload wraps.
        pieces = [
            piece
            for frame, chunk in zip(frames, chunks, strict=True)
            for piece in _unwrap(frame[1] if frame else chunk)
        ]
        stream = self._stream(pieces, place)
        kinds = dict.fromkeys(tuple(frame[0].items()) for frame in frames if frame)
        headers = {kind: self._headers(dict(kind), f"{place} header", sent=False) for kind in kinds}

        def close() -> list[bytes]:
            new, new_headers = stream(), {kind: close_headers() for kind, close_headers in headers.items()}
            payloads = map(_wrap, new[::2], new[1::2])
            return [
                aws.encode(new_headers[tuple(frame[0].items())], payload) if frame else payload
                for frame, payload in zip(frames, payloads, strict=True)
            ]

        return close

    def _frames(self, frames: list[Frame], place: str) -> Callable[[], list[Frame]]:
        sender = frames[0].sender
        stream = self._stream([frame.data for frame in frames], f"{place}, {sender} frames", sent=sender == "client")
        return lambda: [Frame(sender, data, frame.binary) for frame, data in zip(frames, stream(), strict=True)]

    def _close(self, close: Close, place: str) -> Callable[[], Close]:
        reason = self._text(to_bytes(close.reason), Syntax.PLAIN, place, sent=close.sender == "client")
        return lambda: replace(close, reason=to_text(reason.data))


def _run_of(frame: Frame) -> object:
    """One side's frames in a row make one text. A compressed frame can be unpacked only on its own."""
    return object() if frame.data.startswith(COMPRESSED) else frame.sender


def _syntax_of(media: str, body: bytes) -> Syntax:
    if _STARTS_AS_JSON.match(body):
        return Syntax.JSON
    if media == "application/x-www-form-urlencoded" or (not media and _STARTS_AS_FORM.match(body)):
        return Syntax.QUERY
    return Syntax.XML if media in ("text/xml", "application/xml") else Syntax.PLAIN


def _unwrap(payload: bytes) -> tuple[bytes, bytes]:
    if wrapped := _WRAPPED_EVENT.search(payload):
        return payload[: wrapped.start(2)] + payload[wrapped.end(2) :], b64decode(wrapped[2])
    return payload, b""


def _wrap(payload: bytes, event: bytes) -> bytes:
    return (
        re.sub(rb'"bytes":\s*"(?=")', lambda lead: lead[0] + b64encode(event), payload, count=1) if event else payload
    )
