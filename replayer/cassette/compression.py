"""Content codings. Decoding is incremental, so a cut body yields what it has and a bomb is refused early."""

import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any, Protocol

from replayer.cassette.limits import MAX_BODY, check_size
from replayer.cassette.model import Encoded
from replayer.errors import CassetteError

GZIP_MAGIC = b"\x1f\x8b"
ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"


class Decoder:
    """Call it with a body's pieces in order. It returns what each one adds to the decoded body."""

    def __init__(self, content_encoding: str) -> None:
        codings = [name for name in content_encoding.lower().replace(",", " ").split() if name != "identity"]
        if unknown := set(codings) - _CODINGS.keys():
            raise CassetteError(f"the content encoding {unknown.pop()!r} is not supported")
        self._name = content_encoding
        self._stages = [_CODINGS[name]() for name in reversed(codings)]
        self._total = 0

    def __call__(self, piece: bytes) -> bytes:
        for stage in self._stages:
            parts, size = [], self._total
            try:
                for part in stage.feed(piece):
                    check_size(size := size + len(part), MAX_BODY, "a decompressed body")
                    parts.append(part)
            except CassetteError:
                raise
            except Exception as error:  # Each library has an error class of its own.
                raise CassetteError(f"a body is not valid {self._name}: {error}") from None
            piece = b"".join(parts)
        self._total += len(piece)
        return piece

    @property
    def finished(self) -> bool:
        """Whether the pieces so far make a whole body."""
        return all(stage.finished for stage in self._stages)


def refreshed(encoded: Encoded, body: bytes) -> Encoded:
    """`encoded` if it still holds `body`. After a scrub or an edit it doesn't, and `body` is compressed anew."""
    with suppress(CassetteError):
        if Decoder(encoded.coding)(encoded.data) == body:
            return encoded
    return Encoded(encoded.coding, _compressed(encoded.coding, body))


def _compressed(coding: str, body: bytes) -> bytes:
    if coding == "br":
        import brotli

        return bytes(brotli.compress(body, quality=5))
    if coding == "zstd":
        import zstandard

        return zstandard.compress(body)
    return zlib.compress(body, wbits=zlib.MAX_WBITS | (16 if coding == "gzip" else 0))


class _Stage(Protocol):
    finished: bool

    def feed(self, piece: bytes) -> Iterator[bytes]:
        """The decoded bytes, in parts of a few MiB at most."""


class _Members:
    """gzip and zstd bodies may be several members, one after the other. Small steps of input bound the output."""

    def __init__(self, start: Callable[[int], Any], step: int) -> None:
        self._start, self._step = start, step
        self._member: Any = None
        self.finished = False

    def feed(self, piece: bytes) -> Iterator[bytes]:
        for offset in range(0, len(piece), self._step):
            rest = piece[offset : offset + self._step]
            # Zeros may pad the end of a member.
            while rest := rest.lstrip(b"\0") if self.finished else rest:
                if self._member is None or self.finished:
                    self._member = self._start(rest[0])
                yield self._member.decompress(rest)
                self.finished, rest = self._member.eof, self._member.unused_data


class _Brotli:
    def __init__(self) -> None:
        import brotli

        self._stream = brotli.Decompressor()
        self.finished = False

    def feed(self, piece: bytes) -> Iterator[bytes]:
        while not self.finished and (part := self._stream.process(piece, output_buffer_limit=1 << 20)):
            yield part
            piece, self.finished = b"", self._stream.is_finished()
        self.finished = self._stream.is_finished()


def _gzip() -> _Stage:
    return _Members(lambda first: zlib.decompressobj(zlib.MAX_WBITS | 32), 8192)


def _deflate() -> _Stage:
    # The standard asks for zlib's header, whose low bits name method 8. Some servers send bare deflate.
    return _Members(lambda first: zlib.decompressobj(zlib.MAX_WBITS if first & 15 == 8 else -zlib.MAX_WBITS), 8192)


def _zstd() -> _Stage:
    import zstandard

    decompressor = zstandard.ZstdDecompressor()
    return _Members(lambda first: decompressor.decompressobj(), 256)


class _AwsChunked:
    """boto3 uploads to S3 in sized chunks, followed by a checksum that a cassette doesn't keep."""

    def __init__(self) -> None:
        self._pending = b""
        self.finished = False

    def feed(self, piece: bytes) -> Iterator[bytes]:
        data, start = self._pending + piece, 0
        while not self.finished and (line_end := data.find(b"\r\n", start)) >= 0:
            size = int(data[start:line_end].partition(b";")[0], 16)
            if size < 0:
                raise ValueError("a chunk's size is negative")
            end = line_end + 2 + size
            if size and end + 2 > len(data):
                break
            yield data[line_end + 2 : end]
            start, self.finished = end + 2, size == 0
        self._pending = data[start:]


_CODINGS: dict[str, Callable[[], _Stage]] = {
    "gzip": _gzip,
    "x-gzip": _gzip,
    "deflate": _deflate,
    "br": _Brotli,
    "aws-chunked": _AwsChunked,
    "zstd": _zstd,
}
