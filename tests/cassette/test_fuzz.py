import json
from contextlib import suppress

from hypothesis import example, given
from hypothesis import strategies as st

from replayer.cassette import Cassette, Interaction, Request, Response, aws, streams
from replayer.cassette.compression import Decoder
from replayer.cassette.jsonpath import format_path, parse_path, path_matcher
from replayer.cassette.reader import decode_cassette
from replayer.cassette.writer import encode_cassette
from replayer.errors import CassetteError
from tests.cassette.fuzzing import mutated, seeded, soup, spliced
from tests.support import ROOT

GOLDEN = [path.read_bytes() for path in sorted((ROOT / "tests" / "cassette").glob("golden-*.json"))]
FRAME = aws.encode(aws.event_headers("delta"), b'{"a":1}')
SSE = soup(
    b"data: ", b"data:", b"event: ", b"id: 1", b":", b"\n", b"\n\n", b"\r\n", b"\r", b'{"a":1}', b"1 ", b"\xff", b"\0"
)
BRACKETS = soup(b"[", b"]", b"{", b"}", b'"', b"\\", b",", b"\n", b"\r\n", b'{"a":[1]}', b"\xff")
PARTS = soup(b"--B\r\n", b"\r\n--B--\r\n", b"\r\n", b"A: b\r\n", b"a: \xff\r\n", b"x", b"--B\r\nA: b\r\n\r\n")


def again(item):
    return decode_cassette(encode_cassette(Cassette([item]))).interactions[0]


@seeded
@given(st.tuples(st.just("aws"), spliced(FRAME * 2)) | st.tuples(st.sampled_from(["ndjson", "array"]), BRACKETS))
def test_a_stream_survives_splitting_and_storing(case):
    framing, body = case
    chunks = streams.split(framing, body)
    assert b"".join(chunks) == body
    stored = again(Interaction(Request("GET", "/"), Response(200, {}, chunks, framing))).response.chunks
    assert stored == chunks


@seeded
@given(SSE)
def test_sse_survives_byte_for_byte(body):
    chunks = streams.split("sse", body)
    assert b"".join(chunks) == body
    assert again(Interaction(Request("GET", "/"), Response(200, {}, chunks, "sse"))).response.chunks == chunks


@seeded
@given(st.lists(soup(b" ", b"\n", b"  ", b"\t").map(lambda gap: gap[:3]), min_size=10, max_size=10))
def test_json_keeps_any_whitespace(gaps):
    item = Interaction(Request("POST", "/", {}, b'%b{%b"a"%b:%b[%b1%b,%b2%b]%b}%b' % tuple(gaps)), None)
    assert again(item) == item


@seeded
@given(PARTS)
def test_multipart_survives_byte_for_byte(body):
    item = Interaction(Request("POST", "/", {"content-type": "multipart/form-data; boundary=B"}, body), None)
    assert again(item) == item


@seeded
@given(st.one_of(spliced(data) | mutated(json.loads(data)).map(json.dumps).map(str.encode) for data in GOLDEN))
def test_a_damaged_cassette_is_refused_or_can_be_written_again(data):
    try:
        cassette = decode_cassette(data)
    except CassetteError:
        return
    assert len(decode_cassette(encode_cassette(cassette)).interactions) == len(cassette.interactions)


@seeded
@given(st.sampled_from(["gzip", "deflate", "br", "zstd"]), st.binary(max_size=40))
def test_decoders_raise_only_our_error(name, data):
    with suppress(CassetteError):
        Decoder(name)(data)


@seeded
@given(st.lists(st.integers(0, 20) | st.text("ab.[]\"'\\ é*", max_size=4), max_size=4).map(tuple))
@example(("a", 0))
def test_a_path_in_a_message_can_be_pasted_into_a_setting(path):
    matches = path_matcher((format_path(path),))
    assert matches(path)
    assert parse_path(format_path(path)) == path
    assert not matches((*path, "more"))
