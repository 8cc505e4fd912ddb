"""vcrpy's cassettes, and the dialects that its users' serializers write."""

from typing import Any
from urllib.parse import quote, unquote, urlencode

import msgspec

from replayer.cassette import Cassette, Headers, Interaction, head_bytes, media_type
from replayer.cassette.stored import Status
from replayer.cassette.validation import read_reason
from replayer.cassette.wire import with_spelling
from replayer.errors import CassetteError
from replayer.importers.importer import (
    HOLDS_FRAMES_WITHOUT_URL,
    Importer,
    as_bytes,
    as_json,
    foreign_headers,
    read_time,
)

_HOLDS_GRPC = "it holds gRPC calls with no host or method path, so no request could match them. Record it again"
# The origin of a request whose URL a hook replaced with other text, as LangChain's does with `**REDACTED**`.
_MASKED_ORIGIN = "https://masked.invalid/"
# Replayer records neither, but vcrpy gave them back, and tests assert on a reply's headers.
_OF_THE_CONNECTION = ("connection", "keep-alive")


class _Message(msgspec.Struct, kw_only=True):
    headers: dict[str, Any] | None = None
    body: Any = None
    parsed_body: Any = None


class _Request(_Message, kw_only=True):
    method: str
    uri: str


class _Status(msgspec.Struct):
    code: Status
    message: Any = None


class _Response(_Message, kw_only=True):
    status: _Status | None = None
    # Older releases stored replies to httpx under these two.
    status_code: Status | None = None
    content: Any = None
    unverified: bool = False


class _Interaction(msgspec.Struct):
    request: _Request
    response: _Response
    recorded_at: str | None = None


class _File(msgspec.Struct):
    interactions: list[_Interaction]


def recognises(document: Any) -> bool:
    if not isinstance(document, dict):
        return False
    match document:
        case {"interactions": [*items]}:
            # opencode's files and ours have the same envelope, but name a transport and a "url".
            is_ours = any(isinstance(item, dict) and "transport" in item for item in items)
            return not is_ours and document.get("version", 1) == 1
        case {"requests": [{"uri": _}, *_]} | {"requests": [], "responses": []}:
            return True
    return False


def read(document: dict[str, Any]) -> Cassette:
    """One interaction for each of the file's, in the same order."""
    items = msgspec.convert({"interactions": stored_interactions(document)}, _File).interactions
    importer = Importer()
    for item in items:
        sent, reply = item.request, item.response
        headers = foreign_headers((sent.headers or {}).items())
        request = importer.request(sent.method, url_of(sent.uri), headers, _content(sent, sent.body, headers))
        if (status := reply.status.code if reply.status else reply.status_code) is None:
            raise CassetteError(f"reply {len(importer.interactions) + 1} has no status. The file may be truncated")
        headers = foreign_headers((reply.headers or {}).items())
        stored = reply.body.get("string") if isinstance(reply.body, dict) else reply.body or reply.content
        if stored is None and isinstance(reply.body, dict) and reply.body.keys() - {"string"}:
            raise CassetteError(f'the body of reply {len(importer.interactions) + 1} has no "string"')
        response = importer.response(request, status, headers, _content(reply, stored, headers))
        response.headers |= {name: headers[name] for name in _OF_THE_CONNECTION if name in headers}
        phrase = reply.status.message if reply.status else None
        reason = head_bytes(read_reason(phrase)) if phrase and isinstance(phrase, str) else None
        response = with_spelling(response, reason, [(head_bytes(name), b"") for name in reply.headers or ()])
        importer.interactions.append(Interaction(request, response, unverified=reply.unverified))
    return importer.cassette(read_time(items[0].recorded_at) if items else None)


def url_of(uri: str) -> str:
    """Masks that differ give URLs that differ."""
    return uri if "://" in uri or uri.startswith("/") else _MASKED_ORIGIN + quote(uri, safe="/?&=*")


def uri_of(url: str) -> str:
    return unquote(url.removeprefix(_MASKED_ORIGIN)) if is_masked(url) else url


def is_masked(url: str) -> bool:
    return url.startswith(_MASKED_ORIGIN)


def stored_interactions(document: dict[str, Any]) -> list[Any]:
    """The file's own request and response mappings, in pairs."""
    if "interactions" not in document:
        # LangChain keeps two parallel lists.
        requests, responses = document["requests"], document.get("responses")
        if not isinstance(responses, list) or len(requests) != len(responses):
            raise CassetteError("its requests and responses differ in number. The file may be truncated")
        return [{"request": sent, "response": reply} for sent, reply in zip(requests, responses, strict=True)]
    items: list[Any] = document["interactions"]
    for item in items:
        if isinstance(item, dict) and "request" not in item:
            if "direction" in item:
                raise CassetteError(HOLDS_FRAMES_WITHOUT_URL)
            # A gRPC call is stored as protobuf bytes, under a key that names a function of its SDK.
            if any(key.startswith("request_") and isinstance(value, dict) for key, value in item.items()):
                raise CassetteError(_HOLDS_GRPC)
    return items


def is_plain(item: Any) -> bool:
    """Whether vcrpy could read an interaction without a serializer of the suite's."""
    match item:
        case {"request": {"method": str(), "uri": str()} as sent, "response": dict(reply)}:
            return "parsed_body" not in sent and "parsed_body" not in reply
    return False


def _content(message: _Message, body: Any, headers: Headers) -> str | bytes:
    if message.parsed_body is not None:
        return as_json(message.parsed_body)
    if body is None or isinstance(body, str | bytes):
        return body or b""
    if isinstance(body, list) and body and all(isinstance(piece, str | bytes) for piece in body):
        return b"".join(map(as_bytes, body))  # The pieces of an iterator.
    # aiohttp's `data=` or `json=` argument, before it was encoded.
    if isinstance(body, dict) and media_type(headers) == "application/x-www-form-urlencoded":
        return urlencode(body, doseq=True)
    return as_json(body) if body != [] else b""
