"""From a cassette file's bytes to the model."""

import codecs
import re
from base64 import b64decode
from typing import Any
from urllib.parse import urlsplit

import msgspec

from replayer.cassette import aws, multipart, stored
from replayer.cassette.limits import MAX_HEADERS, MAX_NESTING, check_nesting, check_size
from replayer.cassette.model import Cassette, Close, Frame, Headers, Interaction, Request, Response
from replayer.errors import CassetteError

_decode = msgspec.json.Decoder(stored.Cassette).decode
_OWN_METADATA = frozenset(stored.Metadata.__struct_encode_fields__)
_HEADER_NAMES = re.compile(r"[a-z0-9!#$%&'*+.^_`|~-]*")
# A shortcut past urlsplit, which is slow. The port may be a placeholder.
_USUAL_URL = re.compile(r"/(?!/)|(?:http|ws)s?://[\w.-]+(?::\d{1,4}|:replayer-[\w-]+)?(?:[/?]|$)", re.ASCII)
_NOT_UTF8 = "it is not UTF-8. Save it as UTF-8"


class _Envelope(msgspec.Struct):
    version: Any = None


def decode_cassette(data: bytes) -> Cassette:
    """Read a version 1 or version 2 cassette."""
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
            if version == stored.VERSION:
                raise
            return _other_version(version, text)
        if file.attachments:
            from replayer.cassette.attachments import expand

            file = _decode(expand(text, file.attachments))
        return with_metadata([_interaction(item) for item in file.interactions], file.metadata)
    except msgspec.ValidationError as error:
        raise CassetteError(f"it is not a valid cassette: {error}") from None
    except RecursionError:
        check_nesting(data, MAX_NESTING)
        raise
    except ValueError as error:
        raise CassetteError(_why_not_json(data, error)) from None


def with_metadata(interactions: list[Interaction], metadata: dict[str, Any]) -> Cassette:
    own = msgspec.convert(metadata, stored.Metadata)
    notes = {key: value for key, value in metadata.items() if key not in _OWN_METADATA}
    if notes:
        check_nesting(msgspec.json.encode(notes))
    return Cassette(
        interactions, own.recorded_at, own.credential_env, own.partial_headers, notes, route_env=own.route_env
    )


def read_headers(stored_headers: dict[str, str | list[str]]) -> Headers:
    """Refuses what could not be sent as a header, so that a recording can't write its own lines into a reply."""
    headers = {
        name.lower(): value if isinstance(value, str) else "\n".join(value) for name, value in stored_headers.items()
    }
    names, values = "".join(headers), "".join(headers.values())
    check_size(len(names) + len(values), MAX_HEADERS, "a block of headers")
    if "\r" in values or "\0" in values or "" in headers or not _HEADER_NAMES.fullmatch(names):
        raise CassetteError(f"one of the headers {sorted(headers)} holds a character that HTTP forbids")
    return headers


def read_url(url: str) -> str:
    if not _USUAL_URL.match(url):
        try:
            parts = urlsplit(url)
            has_origin = parts.scheme in ("http", "https", "ws", "wss") and parts.hostname and parts.port != 0
            is_valid = has_origin or url.startswith("/")
        except ValueError:
            is_valid = False
        if not is_valid:
            raise CassetteError("a request has no URL with a valid scheme, host and port")
    return url


def _other_version(version: Any, text: bytes) -> Cassette:
    if version == 1:
        from replayer.cassette.version1 import decode_version1

        return msgspec.structs.replace(with_metadata(*decode_version1(text)), foreign=True)
    if isinstance(version, int) and version > stored.VERSION:
        raise CassetteError(f"it has format version {version}, and this Replayer reads 1 and 2. Upgrade Replayer")
    raise CassetteError('it is not a cassette: "version" is not 1 or 2. `replayer import` converts other formats')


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


def _content(item: stored.Content) -> bytes:
    if item.base64 is None:
        return bytes(item.json) or (item.text or "").encode()
    try:
        return b64decode(item.base64, validate=True)
    except ValueError:
        raise CassetteError('a "base64" value is not base64, or refers to an attachment that is gone') from None


def _interaction(item: stored.Interaction) -> Interaction:
    sent = item.request
    request = Request(sent.method, read_url(sent.url), read_headers(sent.headers), _content(sent))
    if sent.parts is not None:
        if (boundary := multipart.boundary_of(request.headers)) is None:
            raise CassetteError('a request has "parts" but no content-type that names their boundary')
        request.body = multipart.join([multipart.Part(part.headers, _content(part)) for part in sent.parts], boundary)
    response = _response(item.response) if item.response else None
    interaction = Interaction(request, response, None, None, item.timing, item.unverified)
    if item.transport == "websocket":
        interaction.frames = [
            Frame(frame.sender, _content(frame), frame.binary or frame.base64 is not None) for frame in item.frames
        ]
        interaction.close = Close(item.close.sender, item.close.code, item.close.reason) if item.close else None
    elif item.frames:
        raise CassetteError('an interaction has "frames" but its transport is not "websocket"')
    return interaction


def _response(item: stored.Response) -> Response:
    if item.stream is None:
        if item.events:
            raise CassetteError('a reply has "events" but no "stream" that names their framing')
        chunks = [body] if (body := _content(item)) else []
    elif item.stream == "aws":
        chunks = [_aws_chunk(event) for event in item.events]
    else:
        chunks = _text_chunks(item)
    return Response(item.status, read_headers(item.headers), chunks, item.stream, item.end)


def _text_chunks(item: stored.Response) -> list[bytes]:
    newline = item.newline.encode()
    before, after = stored.usual_framing(item.stream, newline)
    named = b"event: %b" + newline + before + b"%b" + after
    unnamed = before + b"%b" + after
    chunks = []
    for event in item.events:
        data = event.json or _content(event)
        if event.before is not None or event.after is not None:
            chunks.append(b"%b%b%b" % ((event.before or "").encode(), data, (event.after or "").encode()))
        elif event.event is None:
            chunks.append(unnamed % data)
        else:
            chunks.append(named % (event.event.encode(), data))
    return chunks


def _aws_chunk(event: stored.Event) -> bytes:
    headers = aws.event_headers(event.event) if event.event is not None else event.headers
    return _content(event) if headers is None else aws.encode(headers, _content(event))
