"""From what crossed the wire to the model: bodies decompressed and cut into events, transfer headers dropped."""

from replayer.cassette import jsontext, streams
from replayer.cassette.compression import Decoder
from replayer.cassette.model import Ending, Headers, Request, Response, media_type

# These describe one connection, or bytes that a cassette does not keep as they were.
TRANSFER_HEADERS = frozenset(
    """connection keep-alive proxy-connection proxy-authorization te trailer transfer-encoding upgrade expect host
    content-length content-encoding content-md5 content-digest repr-digest digest x-amz-crc32 x-goog-hash
    x-amz-checksum-crc32 x-amz-checksum-crc32c x-amz-checksum-crc64nvme x-amz-checksum-sha1 x-amz-checksum-sha256
    sec-websocket-key sec-websocket-accept sec-websocket-version sec-websocket-extensions""".split()  # noqa: SIM905
)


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


def opens_websocket(headers: Headers) -> bool:
    return headers.get("upgrade", "").lower() == "websocket"


def _end_to_end(headers: Headers) -> Headers:
    return {name: value for name, value in headers.items() if name not in TRANSFER_HEADERS and name[:1] != ":"}
