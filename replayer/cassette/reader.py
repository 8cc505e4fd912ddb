"""From a cassette file's bytes to the model."""

import codecs
import re
from base64 import b64decode
from typing import Any

import msgspec

from replayer.cassette import aws, multipart, stored
from replayer.cassette.attachments import expand
from replayer.cassette.limits import MAX_NESTING, check_nesting
from replayer.cassette.model import (
    FORMAT,
    LATEST_FORMAT,
    Cassette,
    Close,
    Encoded,
    Frame,
    Interaction,
    Request,
    Response,
)
from replayer.cassette.packing import BlockPool
from replayer.cassette.references import Expander
from replayer.cassette.spacing import spaced
from replayer.cassette.validation import read_headers, read_reason, read_url
from replayer.cassette.version1 import decode_version1
from replayer.errors import CassetteError

_decode = msgspec.json.Decoder(stored.Cassette).decode
_OWN_METADATA = frozenset(stored.Metadata.__struct_encode_fields__)
_NOT_UTF8 = "it is not UTF-8. Save it as UTF-8"


class _Envelope(msgspec.Struct):
    version: Any = None


def decode_cassette(data: bytes) -> Cassette:
    """Read a cassette in format 1, 2, 3 or 4."""
    data = data.removeprefix(codecs.BOM_UTF8)
    try:
        if not data.isascii():
            data.decode()  # msgspec does not check the bytes of an embedded body.
        # Compacting first makes every embedded body the same bytes, however the file was formatted.
        text = msgspec.json.format(data, indent=-1)
        try:
            file = _decode(text)
        except msgspec.ValidationError:
            version = msgspec.json.decode(text, type=_Envelope).version
            if version in (2, FORMAT, LATEST_FORMAT):
                raise
            return _other_version(version, text)
        if (expanded := expand(text, file.attachments)) is not text:
            file = _decode(expanded)
        # Most files have no dollar sign, and so no reference to look for.
        reader = _InteractionReader(Expander() if file.version >= 3 and b"$" in text else None)
        return _with_metadata(list(map(reader.read, file.interactions)), file.metadata, file.version)
    except msgspec.ValidationError as error:
        raise CassetteError(f"it is not a valid cassette: {error}") from None
    except RecursionError:
        check_nesting(data, MAX_NESTING)
        raise
    except ValueError as error:
        raise CassetteError(_why_not_json(data, error)) from None


def _with_metadata(interactions: list[Interaction], metadata: dict[str, Any], version: int) -> Cassette:
    own = msgspec.convert(metadata, stored.Metadata)
    notes = {key: value for key, value in metadata.items() if key not in _OWN_METADATA}
    if notes:
        check_nesting(msgspec.json.encode(notes))
    return Cassette(
        interactions,
        own.recorded_at,
        own.credential_env,
        own.partial_headers,
        notes,
        route_env=own.route_env,
        recorded_format=min(version, own.recorded_format),
        clock=own.clock,
    )


def _other_version(version: Any, text: bytes) -> Cassette:
    if version == 1:
        return msgspec.structs.replace(_with_metadata(*decode_version1(text), version), foreign=True)
    if isinstance(version, int) and version > LATEST_FORMAT:
        known = f"this Replayer reads 1 to {LATEST_FORMAT}"
        raise CassetteError(f"it has format version {version}, and {known}. Upgrade Replayer")
    raise CassetteError('it is not a cassette: "version" is not 1 to 4. `replayer import` converts other formats')


def damage(data: bytes) -> str | None:
    """What git or an editor did to a text file, if that shows without parsing it."""
    if not data or data.isspace():
        return "the file is empty"
    if (conflict := (b"\n" + data).find(b"\n<<<<<<< ")) >= 0:
        line = data.count(b"\n", 0, conflict) + 1
        return f"line {line} starts an unresolved merge conflict. Take one side whole, or record it again"
    if data.startswith(b"version https://git-lfs"):
        return "it is a Git LFS pointer. Run `git lfs pull`"
    return _NOT_UTF8 if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else None


def _why_not_json(data: bytes, error: ValueError) -> str:
    if reason := damage(data):
        return reason
    if isinstance(error, UnicodeError):
        return _NOT_UTF8
    if "truncated" in str(error):
        return "the file is truncated. Restore it, or record it again"
    if offset := re.search(r" \(byte (\d+)\)", str(error)):
        line = data.count(b"\n", 0, int(offset[1])) + 1
        return f"line {line}: {str(error)[: offset.start()]}"
    return str(error)


class _InteractionReader:
    """Reads one file's interactions in order, since a body may refer to earlier ones."""

    def __init__(self, expander: Expander | None) -> None:
        self._expander = expander
        self._blocks = expander.blocks if expander else BlockPool()

    def read(self, item: stored.Interaction) -> Interaction:
        request = self._request(item.request)
        response = self._response(item.response) if item.response else None
        if response and item.unanswered:
            raise CassetteError('an interaction is "unanswered" but has a "response"')
        frames = close = None
        if item.transport in ("websocket", "duplex", "stdio") or (
            item.transport == "grpc" and (item.frames or item.close)
        ):
            frames = [
                Frame(frame.sender, self._content(frame), frame.binary or frame.base64 is not None)
                for frame in item.frames
            ]
            close = Close(item.close.sender, item.close.code, item.close.reason) if item.close else None
        elif item.frames:
            raise CassetteError('an interaction has "frames" but its transport is "http"')
        as_stored = item.timing, item.unverified, item.unanswered, item.order, item.types, item.at
        return Interaction(request, response, frames, close, *as_stored)

    def _request(self, item: stored.Request) -> Request:
        request = Request(item.method, read_url(item.url), read_headers(item.headers), self._content(item))
        if item.parts is not None:
            if (boundary := multipart.boundary_of(request.headers)) is None:
                raise CassetteError('a request has "parts" but no content-type that names their boundary')
            parts = [multipart.Part(part.headers, self._content(part)) for part in item.parts]
            request.body = multipart.join(parts, boundary)
        self._blocks.pack_request(request)
        return request

    def _response(self, item: stored.Response) -> Response:
        if item.stream is None:
            if item.events:
                raise CassetteError('a reply has "events" but no "stream" that names their framing')
            chunks = [body] if (body := self._content(item)) else []
        elif item.stream == "aws":
            chunks = [self._aws_chunk(event) for event in item.events]
        else:
            chunks = self._text_chunks(item)
        response = Response(item.status, read_headers(item.headers), chunks, item.stream, item.end)
        if item.headers.keys() != response.headers.keys():
            response.spellings = tuple(name for name in item.headers if name not in response.headers)
        if item.reason is not None:
            response.reason = read_reason(item.reason)
        if item.trailers:
            response.trailers = read_headers(item.trailers)
        if item.encoded:
            response.encoded = Encoded(item.encoded.coding, _from_base64(item.encoded.base64))
        return response

    def _text_chunks(self, item: stored.Response) -> list[bytes]:
        newline = item.newline.encode()
        before, after = stored.usual_framing(item.stream, newline)
        named = b"event: %b" + newline + before + b"%b" + after
        unnamed = before + b"%b" + after
        chunks = []
        for event in item.events:
            data = self._content(event) if self._expander or event.spacing or not event.json else event.json
            if event.before is not None or event.after is not None:
                chunks.append(b"%b%b%b" % ((event.before or "").encode(), data, (event.after or "").encode()))
            elif event.event is None:
                chunks.append(unnamed % data)
            else:
                chunks.append(named % (event.event.encode(), data))
        return chunks

    def _aws_chunk(self, event: stored.Event) -> bytes:
        headers = aws.event_headers(event.event) if event.event is not None else event.headers
        return self._content(event) if headers is None else aws.encode(headers, self._content(event))

    def _content(self, item: stored.Content) -> bytes:
        if item.base64 is not None:
            return _from_base64(item.base64)
        if not item.json:
            return (item.text or "").encode()
        tokens = self._expander.expand(bytes(item.json), item.label) if self._expander else bytes(item.json)
        return spaced(tokens, item.spacing) if item.spacing else tokens


def _from_base64(text: str) -> bytes:
    try:
        return b64decode(text, validate=True)
    except ValueError:
        raise CassetteError('a "base64" value is not base64') from None
