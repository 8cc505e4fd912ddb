"""From what another tool stored to the model, undoing what such tools do to headers and bodies."""

import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime
from itertools import pairwise
from typing import Any

from replayer.cassette import (
    Cassette,
    Ending,
    Headers,
    Interaction,
    Request,
    Response,
    aws,
    head_text,
    headers_from,
    jsontext,
    media_type,
)
from replayer.cassette.compression import GZIP_MAGIC, ZSTD_MAGIC, Decoder
from replayer.cassette.limits import MAX_BODY, check_size
from replayer.cassette.validation import read_headers, read_url
from replayer.cassette.wire import make_request, make_response
from replayer.errors import CassetteError, LimitError
from replayer.placeholders import SECRET

# The key in a cassette's notes that lists what the source lacked or what was left out.
IMPORT_WARNINGS = "importWarnings"
HOLDS_FRAMES_WITHOUT_URL = "it holds WebSocket frames with no URL, so no connection could be matched to them"

_MASK = r"(?:[*<\[_]|%2A|%3C|%5B)*(?:redacted|filtered|scrubbed|censored|masked|x{4,}|\*{3,})(?:[*>\]_]|%2A|%3E|%5D)*"
_MASKED = re.compile(_MASK, re.IGNORECASE)
# In a query, a plain lower-case word may be what the client really sent.
_MASKED_IN_QUERY = re.compile(rf"(?<==)(?![a-z]+(?:&|$))(?i:{_MASK})(?=&|$)")
# A stand-in for a whole `authorization` header hides which scheme the client used.
_STAND_IN = re.compile(r"<[^>]*>|x+|(?:\S*[-_])?(?:dummy|fake|test|mock|placeholder|redacted)(?:[-_]\S*)?", re.I)
_BYTES_REPR = re.compile(r"b'([^'\\]*)'")
_OPENING_BOUNDARY = re.compile(rb"--([!#-~]{1,70})\r\ncontent-", re.IGNORECASE)


class Importer:
    """Collects one foreign file's interactions, and warnings about them that quote nothing recorded."""

    def __init__(self) -> None:
        self.interactions: list[Interaction] = []
        self.warnings: list[str] = []

    def warn(self, problem: str) -> None:
        """Report a problem with the interaction that is about to be added."""
        self.warnings.append(f"interaction {len(self.interactions) + 1}: {problem}")

    def request(self, method: str, url: str, headers: Headers, content: str | bytes) -> Request:
        body = _decompressed(headers, as_bytes(content))[0]
        if not body and re.fullmatch(r"[1-9]\d*", headers.get("content-length", "")):
            self.warn("the source did not keep the request's body, so a request that has one will not match")
        # A masked header is as unknown as a dropped one.
        known = {
            name: value
            for name, value in headers.items()
            if not _MASKED.fullmatch(value) and not (name == "authorization" and _STAND_IN.fullmatch(value))
        }
        media = media_type(known) or "multipart/form-data"
        if media.startswith("multipart/") and (opening := _OPENING_BOUNDARY.match(body)):
            boundary = opening[1].decode()
            if boundary not in known.get("content-type", ""):
                known["content-type"] = f'{media}; boundary="{boundary}"'
        return make_request(method, read_url(_MASKED_IN_QUERY.sub(SECRET, url)), known, body)

    def response(self, request: Request, status: int, headers: Headers, content: str | bytes) -> Response:
        headers = {
            name: value
            for name, value in headers.items()
            if not (name.startswith("content-") and _MASKED.fullmatch(value))
        }
        body, end = _decompressed(headers, as_bytes(content))
        if request.method == "HEAD" or status in (101, 204, 304):
            body = b""  # Browsers store their cached copy here.
        if end == "cut":
            self.warn("the reply's compressed body is cut short")
        if media_type(headers) == aws.MEDIA_TYPE and isinstance(content, str) and not _is_aws_stream(body):
            one_byte_each = content.encode("latin-1", "replace")
            if _is_aws_stream(one_byte_each):
                body = one_byte_each
            else:
                self.warn("the source stored an AWS event stream as text, which damaged it. Record it again")
        return make_response(request, status, headers, body, end)

    def cassette(self, recorded_at: datetime | None = None) -> Cassette:
        stamp = f"{recorded_at:%Y-%m-%dT%H:%M:%SZ}" if recorded_at else None
        notes = {IMPORT_WARNINGS: self.warnings} if self.warnings else {}
        return Cassette(self.interactions, stamp, [], partial_headers=True, notes=notes, foreign=True)


def as_bytes(content: str | bytes) -> bytes:
    data = content if isinstance(content, bytes) else content.encode(errors="surrogatepass")
    check_size(len(data), MAX_BODY, "a body")
    return data


def as_json(value: Any) -> bytes:
    """The body that a tool stored as the value `value`."""
    try:
        return jsontext.dump(value)
    except TypeError:
        raise CassetteError("a parsed body holds binary data, which JSON can't") from None


def foreign_headers(pairs: Iterable[tuple[str, Any]]) -> Headers:
    """Validated headers, from names with one value or a list of them. Pseudo-headers and nulls are no headers."""
    lines = [
        (name, _header_text(line))
        for name, value in pairs
        for line in (value if isinstance(value, list) else [value])
        if line is not None and not name.startswith(":")
    ]
    return read_headers(dict(headers_from(lines)))


def read_time(text: str | None) -> datetime | None:
    with suppress(ValueError, OverflowError):
        moment = datetime.fromisoformat(text or "")
        return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
    return None


def frame_timing(milliseconds: list[float]) -> list[int]:
    """An interaction's timing, from the moments of its frames."""
    return [0, *(max(0, round(late - early)) for early, late in pairwise(milliseconds[:1] + milliseconds))]


def _header_text(value: Any) -> str:
    if isinstance(value, dict | list):
        raise CassetteError("a header's value is not text")
    text = head_text(value if isinstance(value, bytes) else as_bytes(str(value)))
    # Some serializers call str() on botocore's header values, which are bytes.
    return quoted[1] if (quoted := _BYTES_REPR.fullmatch(text)) else text


def _is_aws_stream(body: bytes) -> bool:
    return all(map(aws.decode, aws.split(body)))


def _decompressed(headers: Headers, body: bytes) -> tuple[bytes, Ending]:
    """Tools keep `content-encoding` over a body that they decoded, and drop it from one that they didn't."""
    coding = headers.get("content-encoding", "")
    is_certain = body.startswith((GZIP_MAGIC, ZSTD_MAGIC))
    if not coding and is_certain and re.search(r"^$|^text/|json$", media_type(headers)):
        coding = "gzip" if body.startswith(GZIP_MAGIC) else "zstd"
    try:
        decoder = Decoder(coding)
        decoded = decoder(body)
    except CassetteError as error:
        if is_certain or isinstance(error, LimitError):
            raise
        return body, "complete"
    if is_certain:
        return decoded, "complete" if decoder.finished else "cut"
    return decoded if decoded and decoder.finished else body, "complete"
