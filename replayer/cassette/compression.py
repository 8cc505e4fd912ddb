"""Content codings. Decoding is incremental, so a cut body yields what it has and a bomb is refused early."""

import io
import zlib
from collections.abc import Callable

from replayer.cassette.limits import MAX_BODY, check_size
from replayer.errors import CassetteError

Decoder = Callable[[bytes], bytes]


def decoder(content_encoding: str) -> Decoder:
    """A function that takes a body's pieces in order and returns what each one adds to the decoded body."""
    codings = [name for name in content_encoding.lower().replace(",", " ").split() if name != "identity"]
    if unknown := set(codings) - _CODINGS.keys():
        raise CassetteError(f"the content encoding {unknown.pop()!r} is not supported")
    stages = [_CODINGS[name]() for name in reversed(codings)]
    total = 0

    def decode(piece: bytes) -> bytes:
        nonlocal total
        for stage in stages:
            try:
                piece = stage(piece) if piece else b""
            except CassetteError:
                raise
            except Exception as error:  # Each library has an error class of its own.
                raise CassetteError(f"a body is not valid {content_encoding}: {error}") from None
            check_size(total + len(piece), MAX_BODY, "a decompressed body")
        total += len(piece)
        return piece

    return decode


def _zlib() -> Decoder:
    stream = zlib.decompressobj(zlib.MAX_WBITS | 32)

    def decode(piece: bytes) -> bytes:
        nonlocal stream
        decoded = bytearray(stream.decompress(piece, MAX_BODY + 1))
        # A gzip body may be several members, one after the other.
        while stream.unused_data and len(decoded) <= MAX_BODY:
            rest, stream = stream.unused_data, zlib.decompressobj(zlib.MAX_WBITS | 32)
            decoded += stream.decompress(rest, MAX_BODY + 1 - len(decoded))
        return bytes(decoded)

    return decode


def _brotli() -> Decoder:
    import brotli

    stream = brotli.Decompressor()
    return lambda piece: stream.process(piece, output_buffer_limit=MAX_BODY + 1)


class _BoundedSink(io.BytesIO):
    def write(self, data: bytes, /) -> int:  # type: ignore[override]
        check_size(self.tell() + len(data), MAX_BODY, "a decompressed body")
        return super().write(data)


def _zstd() -> Decoder:
    import zstandard

    sink = _BoundedSink()
    stream = zstandard.ZstdDecompressor().stream_writer(sink)

    def decode(piece: bytes) -> bytes:
        sink.seek(0)
        sink.truncate()
        stream.write(piece)
        return sink.getvalue()

    return decode


_CODINGS: dict[str, Callable[[], Decoder]] = {
    "gzip": _zlib,
    "x-gzip": _zlib,
    "deflate": _zlib,
    "br": _brotli,
    "zstd": _zstd,
}
