"""Base64, compression and UTF-16, which hide their content from a search."""

import binascii
import bz2
import gzip
import io
import lzma
import re
import zipfile
import zlib
from base64 import b64encode
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import NamedTuple

from replayer.cassette.compression import Decoder
from replayer.cassette.limits import MAX_BODY, check_size
from replayer.errors import CassetteError, LimitError
from replayer.scrub.text.literals import unescaped

_TO_STANDARD = bytes.maketrans(b"-_", b"+/")
_TO_URL_SAFE = bytes.maketrans(b"+/", b"-_")
_ALPHABET = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/-_"
_MASK = bytes(byte in _ALPHABET for byte in range(256))
_SHORTEST_RUN = b"\1" * 12
_LINE_BREAK = rb"(?:\r?\n|(?:\\r)?\\n)"
_WRAPPED_LINES = re.compile(rb"(?:(?:[\w+/]{76}|[\w+/]{64})%b(?=[\w+/]))*+" % _LINE_BREAK)
_BINARY = re.compile(rb"[\0-\x08\x0e-\x1f\xf5-\xff]")
# How three ASCII characters or a compressed stream begin. This spares decoding most ids and words.
_MAY_START_TEXT = re.compile(
    rb"[C-Za-f][A-HQ-Xg-nw-z0-3][ABEFIJMNQRUVYZcdghklopstwx014589]|H4sI|KLUv|e[JN]|UEsD|/Td6|//[4-7]|/v8"
)
_CODINGS = {b"\x1f\x8b\x08": "gzip", b"\x28\xb5\x2f\xfd": "zstd", b"\x78\x9c": "deflate", b"\x78\xda": "deflate"}
_ZIP = b"PK\x03\x04"
# Stands before each member's content, so that its name is compared too.
_ZIP_HEADING = b"[zip member] "
_ZIP_HEADINGS = re.compile(rb"(?m)^%b.*\n" % re.escape(_ZIP_HEADING))
_PDF = b"%PDF-"
_PDF_STREAM = re.compile(rb"stream\r?\n(?=\x78)")
_UTF_16 = (b"\xff\xfe", b"\xfe\xff")
_OTHER_CODINGS: dict[bytes, Callable[[], bz2.BZ2Decompressor | lzma.LZMADecompressor]] = {
    b"BZh91AY&SY": bz2.BZ2Decompressor,
    b"\xfd7zXZ\0": lzma.LZMADecompressor,
}
_PACKED = (*_CODINGS, *_OTHER_CODINGS, _ZIP, _PDF, *_UTF_16)
_MOST_LAYERS = 32


class Wrapper(NamedTuple):
    outer: bytes
    inner: bytes
    wrap: Callable[[bytes], bytes]


class Layer(NamedTuple):
    content: bytes
    # The same, without escapes.
    plain: bytes
    # Its base64, whatever that holds.
    runs: set[bytes]
    # What in it hides the next layer.
    wrappers: list[Wrapper]


def is_packed(data: bytes) -> bool:
    return data.startswith(_PACKED)


def unwrap(content: bytes, bodies: list[bytes], separator: bytes) -> list[Layer]:
    """`content`, then all that is wrapped in it, and so on. `bodies` are the parts of it that may be packed."""
    layers: list[Layer] = []
    known: set[bytes] = set()
    while True:
        plain = unescaped(content)
        runs = base64_runs(plain) - known
        known |= runs
        opened = [*filter(None, map(open_base64, sorted(runs))), *filter(None, map(open_packed, dict.fromkeys(bodies)))]
        layers.append(Layer(content, plain, runs, opened))
        if not opened:
            return layers
        if len(layers) > _MOST_LAYERS:
            raise LimitError(f"data is wrapped in more than the limit of {_MOST_LAYERS} layers")
        bodies = [wrapper.inner for wrapper in opened]
        content = separator.join(bodies)
        check_size(len(content), MAX_BODY, "the decompressed data")


def base64_forms(value: bytes) -> set[bytes]:
    """The characters that `value` alone decides inside longer base64, at each alignment and in both alphabets."""
    forms = {
        b64encode(b"\0" * shift + value)[(shift * 4 + 2) // 3 : (shift + len(value)) * 4 // 3] for shift in range(3)
    }
    return forms | {form.translate(_TO_URL_SAFE) for form in forms}


def base64_runs(text: bytes) -> set[bytes]:
    mask, runs, end = text.translate(_MASK), set(), 0
    while (start := mask.find(_SHORTEST_RUN, end)) >= 0:
        # The letter of an escape such as \n is not part of the run.
        start += text[start - 1 : start] == b"\\" and text[start] in b"nrt"
        end = mask.find(0, start)
        if end - start in (64, 76) and (lines := _WRAPPED_LINES.match(text, start)):
            end = mask.find(0, lines.end())
        end = len(text) if end < 0 else end + text.startswith(b"=", end) + text.startswith(b"==", end)
        runs.add(text[start:end])
    return runs


def open_base64(run: bytes) -> Wrapper | None:
    """What a run holds, if that is text or compressed. Images, audio and ciphertext are told by their first bytes."""
    if not _MAY_START_TEXT.match(run):
        return None
    head = _decode(run[:48])
    if not is_packed(head) and (_BINARY.search(head) or not head[:3].isascii()):
        return None
    return as_base64(run)


def as_base64(run: bytes) -> Wrapper:
    """What a run holds, whatever that is."""
    alphabet = _TO_URL_SAFE if b"-" in run or b"_" in run else None
    digits = re.sub(_LINE_BREAK, b"", run) if b"\n" in run or b"\\" in run else run
    return Wrapper(run, _decode(digits), lambda inner: b64encode(inner).translate(alphabet))


def open_packed(data: bytes) -> Wrapper | None:
    """Whatever the compression was, `wrap` makes gzip."""
    try:
        if data.startswith(_UTF_16):
            text = data.decode("utf-16").encode()
            return Wrapper(data, text, lambda inner: inner.decode(errors="replace").encode("utf-16"))
        inner = _unpacked(data)
    except LimitError:
        raise
    except (CassetteError, OSError, UnicodeError, lzma.LZMAError):  # It only began like packed data.
        return None
    return Wrapper(data, inner, lambda inner: gzip.compress(without_names(inner), mtime=0)) if inner else None


def without_names(inner: bytes) -> bytes:
    """An opened zip file with only its members' content."""
    return _ZIP_HEADINGS.sub(b"", inner) if inner.startswith(_ZIP_HEADING) else inner


def _unpacked(data: bytes) -> bytes:
    if data.startswith(_ZIP):
        return b"\n".join(_zip_members(data))
    if data.startswith(_PDF):
        return b"\n".join(_pdf_streams(data))
    for magic, decompressor in _OTHER_CODINGS.items():
        if data.startswith(magic):
            return decompressor().decompress(data, MAX_BODY + 1)
    for magic, coding in _CODINGS.items():
        if data.startswith(magic):
            return Decoder(coding)(data)
    # Brotli has no mark of its own, but data of any other kind fails within a few bytes.
    return Decoder("br")(data) if _BINARY.search(data[:256]) else b""


def _pdf_streams(data: bytes) -> Iterator[bytes]:
    """Those that are text. The others are fonts and images."""
    size = 0
    for found in _PDF_STREAM.finditer(data):
        with suppress(zlib.error):
            stream = zlib.decompressobj().decompress(
                memoryview(data)[found.end() : data.find(b"endstream", found.end())], MAX_BODY + 1
            )
            check_size(size := size + len(stream), MAX_BODY, "a decompressed body")
            if not _BINARY.search(stream[:64]):
                yield stream


def _decode(run: bytes) -> bytes:
    digits = run.rstrip(b"=").translate(_TO_STANDARD)
    with suppress(binascii.Error):
        return binascii.a2b_base64((digits[:-1] if len(digits) % 4 == 1 else digits) + b"==")
    return b""


def _zip_members(data: bytes) -> Iterator[bytes]:
    damaged = (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, ValueError)
    with suppress(*damaged), zipfile.ZipFile(io.BytesIO(data)) as archive:
        check_size(sum(member.file_size for member in archive.infolist()), MAX_BODY, "a decompressed body")
        for member in archive.infolist():
            name = member.filename.replace("\n", " ").encode(errors="replace")
            yield b"%b%b\n%b" % (_ZIP_HEADING, name, archive.read(member))
