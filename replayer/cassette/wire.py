"""Between the wire and the model, where bodies are decompressed and cut into events, and have no transfer headers."""

from collections.abc import Iterable
from http import HTTPStatus
from typing import get_args

from msgspec.structs import replace

from replayer.cassette import jsontext, streams
from replayer.cassette.compression import Decoder, refreshed
from replayer.cassette.model import (
    Coding,
    Encoded,
    Ending,
    Headers,
    Request,
    Response,
    head_bytes,
    head_text,
    header_lines,
    headers_from,
    media_type,
)

# These describe one connection, or bytes that a cassette does not keep as they were.
TRANSFER_HEADERS = frozenset(
    """connection keep-alive proxy-connection proxy-authorization te trailer transfer-encoding upgrade expect host
    content-length content-encoding content-md5 content-digest repr-digest digest x-amz-crc32 x-goog-hash
    x-amz-checksum-crc32 x-amz-checksum-crc32c x-amz-checksum-crc64nvme x-amz-checksum-sha1 x-amz-checksum-sha256
    sec-websocket-key sec-websocket-accept sec-websocket-version sec-websocket-extensions
    grpc-encoding grpc-accept-encoding grpc-timeout grpc-previous-rpc-attempts replayer-grpc""".split()  # noqa: SIM905
)


USUAL_REASONS = {status.value: status.phrase for status in HTTPStatus}
# Python's versions disagree on the phrases of these, so a cassette always names them.
_RENAMED_STATUSES = (413, 414, 416, 422)

HeaderLines = Iterable[tuple[bytes, bytes]]


def decode_headers(lines: HeaderLines) -> Headers:
    return headers_from((head_text(name), head_text(value)) for name, value in lines)


def encode_headers(headers: Headers, spellings: tuple[str, ...] = ()) -> list[tuple[bytes, bytes]]:
    spelled = {name.lower(): name for name in spellings}
    return [(head_bytes(spelled.get(name, name)), head_bytes(value)) for name, value in header_lines(headers)]


def reason_of(response: Response) -> str:
    return USUAL_REASONS.get(response.status, "") if response.reason is None else response.reason


def with_spelling(response: Response, reason: bytes | None, lines: HeaderLines) -> Response:
    """`response` with the reason phrase and the header names of its head. HTTP/2 has no reason phrase."""
    phrase = None if reason is None else head_text(reason)
    is_usual = phrase == USUAL_REASONS.get(response.status, "") and response.status not in _RENAMED_STATUSES
    names = {name.lower(): name for name in (head_text(name) for name, _ in lines)}
    spellings = tuple(names[name] for name in response.headers if names.get(name, name) != name)
    return replace(response, reason=None if is_usual else phrase, spellings=spellings)


def coding_to_undo(request: Request, status: int, headers: Headers) -> str:
    """A reply's content coding, unless its body is a mere part of the compressed bytes, or only describes them."""
    return "" if status == 206 or request.method == "HEAD" else headers.get("content-encoding", "")


def stored_object(request: Request, headers: Headers, data: bytes) -> Encoded | None:
    """A whole reply's compressed bytes, if they are the content itself and not one way of sending it."""
    coding = headers.get("content-encoding", "").lower()
    if coding not in get_args(Coding) or not data or media_type(headers) == "text/event-stream":
        return None
    offered = request.headers.get("accept-encoding", "").lower()
    # A server that compresses on the fly weakens its etag, and has no file name or date for gzip's header.
    is_a_file = (
        headers.get("etag", "").startswith('"')
        or headers.get("x-goog-stored-content-encoding") == coding
        or (coding == "gzip" and any(data[3:8]))
    )
    is_unasked = coding not in offered and "*" not in offered
    return Encoded(coding, data) if is_unasked or (request.method == "GET" and is_a_file) else None


def as_sent(response: Response) -> Response:
    """The reply with a stored object's own bytes in place of its decompressed body."""
    if response.encoded is None:
        return response
    encoded = refreshed(response.encoded, response.body)
    headers = response.headers | {"content-encoding": encoded.coding}
    return replace(response, headers=headers, chunks=[encoded.data], framing=None, encoded=None)


def decompressed(headers: Headers, body: bytes) -> bytes:
    return Decoder(headers["content-encoding"])(body) if "content-encoding" in headers else body


def make_request(method: str, url: str, headers: Headers, body: bytes) -> Request:
    """`body` is already decompressed. A URL's fragment never crosses the wire, though some tools store it."""
    return Request(method.upper(), url.partition("#")[0], _end_to_end(headers), body)


def make_response(request: Request, status: int, headers: Headers, body: bytes, end: Ending = "complete") -> Response:
    """`body` is already decompressed."""
    kept = _end_to_end(headers)
    if request.method == "HEAD" and "content-length" in headers:
        kept["content-length"] = headers["content-length"]
    framing = streams.framing_of(media_type(headers), request.url, body)
    chunks = streams.split(framing, body) if framing else [body] if body else []
    return Response(status, kept, chunks, framing, end)


def json_response(status: int, value: object) -> Response:
    return Response(status, {"content-type": "application/json"}, [jsontext.dump(value)])


def cookies_in(header: str) -> dict[str, str]:
    pairs = (cookie.partition("=") for cookie in header.replace("\n", ";").split(";"))
    return {name.strip(): value.strip() for name, _, value in pairs}


def opens_websocket(headers: Headers) -> bool:
    return headers.get("upgrade", "").lower() == "websocket"


def _end_to_end(headers: Headers) -> Headers:
    return {name: value for name, value in headers.items() if name not in TRANSFER_HEADERS and name[:1] != ":"}
