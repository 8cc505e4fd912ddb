import gzip
import random
import zlib

import brotli
import pytest
import zstandard

from replayer.cassette import compression
from replayer.cassette.compression import Decoder
from replayer.errors import CassetteError, LimitError

TEXT = random.Random(0).randbytes(150_000).hex().encode()
CODINGS = [
    ("gzip", gzip.compress),
    ("deflate", zlib.compress),
    ("deflate", lambda data: zlib.compress(data, wbits=-15)),
    ("br", lambda data: brotli.compress(data, quality=4)),
    ("zstd", zstandard.compress),
    ("GZIP, identity, br", lambda data: brotli.compress(gzip.compress(data), quality=4)),
]
each_coding = pytest.mark.parametrize(("name", "compress"), CODINGS)


@each_coding
@pytest.mark.parametrize(("body", "step"), [(TEXT[:500], 1), (TEXT, 1000), (TEXT * 20, 1 << 30)], ids=["1", "k", "all"])
def test_any_chunking_gives_the_body(name, compress, body, step):
    data, decoder = compress(body), Decoder(name)
    assert b"".join(decoder(data[start : start + step]) for start in range(0, len(data), step)) == body
    assert decoder.finished
    assert decoder(b"") == b""


@each_coding
def test_a_cut_body_yields_its_start(name, compress):
    decoder = Decoder(name)
    start = decoder(compress(TEXT)[:-100])
    assert start
    assert TEXT.startswith(start)
    assert not decoder.finished


@pytest.mark.parametrize(("name", "compress"), [("gzip", gzip.compress), ("zstd", zstandard.compress)])
def test_several_members_and_padding(name, compress):
    assert Decoder(name)(compress(b"a") + compress(b"b") + b"\0\0") == b"ab"


@each_coding
def test_a_bomb_is_refused(name, compress, monkeypatch):
    monkeypatch.setattr(compression, "MAX_BODY", 1 << 20)
    with pytest.raises(LimitError, match="a decompressed body is larger than the limit of 1 MiB"):
        Decoder(name)(compress(bytes(4 << 20)))


def test_the_limit_counts_across_pieces(monkeypatch):
    monkeypatch.setattr(compression, "MAX_BODY", 1 << 20)
    decoder, member = Decoder("gzip"), gzip.compress(bytes(600_000))
    decoder(member)
    with pytest.raises(LimitError):
        decoder(member)


@pytest.mark.parametrize("name", ["gzip", "deflate", "br", "zstd"])
def test_garbage_is_named(name):
    with pytest.raises(CassetteError, match=f"not valid {name}"):
        Decoder(name)(b"\xff" * 40)


def test_an_unknown_coding_is_named():
    with pytest.raises(CassetteError, match="'lzma' is not supported"):
        Decoder("lzma")


@pytest.mark.parametrize("step", [1, 1000])
def test_aws_chunked(step):
    body = b"3;chunk-signature=ab\r\na\r\n\r\n1\r\nb\r\n0\r\nx-amz-checksum-crc32:AAAA\r\n\r\n"
    decode = Decoder("aws-chunked")
    assert b"".join(decode(body[start : start + step]) for start in range(0, len(body), step)) == b"a\r\nb"
    assert decode.finished
