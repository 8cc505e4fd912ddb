"""Base64 and compression, which hide their content from a search."""

import binascii
import gzip
import io
import re
from base64 import b64encode
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import NamedTuple

from replayer.cassette.compression import Decoder
from replayer.cassette.limits import MAX_BODY, check_size
from replayer.errors import CassetteError, LimitError

_TO_STANDARD = bytes.maketrans(b"-_", b"+/")
_TO_URL_SAFE = bytes.maketrans(b"+/", b"-_")
_ALPHABET = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/-_"
_MASK = bytes(byte in _ALPHABET for byte in range(256))
_SHORTEST_RUN = b"\1" * 12
_LINE_BREAK = rb"(?:\r?\n|(?:\\r)?\\n)"
_RUN = re.compile(rb"(?:(?:[\w+/]{76}|[\w+/]{64})%b(?=[\w+/]))*+[\w+/-]*+={0,2}" % _LINE_BREAK)
_BINARY = re.compile(rb"[\0-\x08\x0e-\x1f\xf5-\xff]")
# How three ASCII characters or a compressed stream begin. This spares decoding most ids and words.
_MAY_START_TEXT = re.compile(rb"[C-Za-f][A-HQ-Xg-nw-z0-3][ABEFIJMNQRUVYZcdghklopstwx014589]|H4sI|KLUv|e[JN]|UEsD")
_CODINGS = {b"\x1f\x8b\x08": "gzip", b"\x28\xb5\x2f\xfd": "zstd", b"\x78\x9c": "deflate", b"\x78\xda": "deflate"}
_ZIP = b"PK\x03\x04"
COMPRESSED = (*_CODINGS, _ZIP)


class Wrapper(NamedTuple):
    outer: bytes
    inner: bytes
    wrap: Callable[[bytes], bytes]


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
        run = _RUN.match(text, start + (text[start - 1 : start] == b"\\" and text[start] in b"nrt"))
        assert run
        runs.add(run[0])
        end = run.end()
    return runs


def open_base64(run: bytes) -> Wrapper | None:
    """What a run holds, if that is text or compressed. Images, audio and ciphertext are told by their first bytes."""
    if not _MAY_START_TEXT.match(run):
        return None
    head = _decode(run[:48])
    if not head.startswith(COMPRESSED) and (_BINARY.search(head) or not head[:3].isascii()):
        return None
    alphabet = _TO_URL_SAFE if b"-" in run or b"_" in run else None
    return Wrapper(run, _decode(re.sub(_LINE_BREAK, b"", run)), lambda inner: b64encode(inner).translate(alphabet))


def open_compressed(data: bytes) -> Wrapper | None:
    """Whatever the compression was, `wrap` makes gzip."""
    try:
        if data.startswith(_ZIP):
            inner = b"\n".join(_zip_members(data))
        else:
            inner = Decoder(next(name for magic, name in _CODINGS.items() if data.startswith(magic)))(data)
    except LimitError:
        raise
    except CassetteError:  # It only began like compressed data.
        return None
    return Wrapper(data, inner, lambda inner: gzip.compress(inner, mtime=0))


def _decode(run: bytes) -> bytes:
    digits = run.rstrip(b"=").translate(_TO_STANDARD)
    with suppress(binascii.Error):
        return binascii.a2b_base64((digits[:-1] if len(digits) % 4 == 1 else digits) + b"==")
    return b""


def _zip_members(data: bytes) -> Iterator[bytes]:
    import zipfile
    import zlib

    damaged = (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, ValueError)
    with suppress(*damaged), zipfile.ZipFile(io.BytesIO(data)) as archive:
        check_size(sum(member.file_size for member in archive.infolist()), MAX_BODY, "a decompressed body")
        yield from map(archive.read, archive.infolist())
