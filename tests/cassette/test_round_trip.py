import base64
import gzip
import json

import jsonschema
import pytest
from botocore.eventstream import EventStreamBuffer

from replayer.cassette import (
    Cassette,
    Close,
    Encoded,
    Frame,
    Interaction,
    Order,
    Request,
    Response,
    aws,
    head_text,
    streams,
)
from replayer.cassette.compression import Decoder
from replayer.cassette.reader import decode_cassette
from replayer.cassette.wire import make_response
from replayer.cassette.writer import encode_cassette
from replayer.errors import CassetteError
from tests.cassette import schema
from tests.support import ROOT

URL = "https://api.example.com/v1/chat"
GOLDEN = ROOT / "tests" / "cassette" / "golden-v2.json"
GOLDEN_3 = GOLDEN.with_name("golden-v3.json")
VALIDATOR = jsonschema.Draft202012Validator(json.loads(schema.PATH.read_text()))


def exchange(media, body, url=URL):
    headers = {"content-type": media} if media else {}
    request = Request("POST", url, headers, body)
    return Interaction(request, make_response(request, 200, headers, body))


def written(*interactions):
    data = encode_cassette(Cassette(list(interactions)))
    VALIDATOR.validate(json.loads(data))
    return data


def again(interaction):
    return decode_cassette(written(interaction)).interactions[0]


@pytest.mark.parametrize(
    ("media", "body"),
    [
        ("application/json", b""),
        ("application/json", b'{"z":1.50,"a":1E+3,"big":123456789012345678901234567890,"zero":-0.0,"z":2}'),
        ("application/json", '{"raw":"é😀","escaped":"\\u00e9\\/\\ud83d\\ude00","half":"\\ud83d"}'.encode()),
        ("application/json", b'{"vector":[1.0,-2e-3,3],"mixed":[1,"a b",[2,3]],"text":"[\\n 1,  2]"}'),
        ("application/json", b"null"),
        ("application/json", b'[{"$same":"request 1 $"},{"$join":["a"]}]'),
        ("application/json", b' "text"\n'),
        ("application/json", b'{"a": NaN}'),
        ("application/json", b'\xef\xbb\xbf{"a": 1}'),
        ("application/json", b'{"a": "\xff"}'),
        ("application/json", b'{"cut": "sho'),
        ("application/json", b"[" * 300 + b"]" * 300),
        ("application/octet-stream", b'{\n  "a file": "that happens to be JSON"\n}\n'),
        ("text/plain", b'{"a": 1}\n'),
        ("text/plain", "line\r\n\x1b[31m\u2028\ufeff".encode()),
        ("text/plain; charset=latin-1", b"caf\xe9"),
        ("application/x-www-form-urlencoded", b"a=1&a=2&b=%20"),
        ("image/png", bytes(range(256))),
        ("image/png", bytes(range(256)) * 20),
        ("", b"\0"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_body_comes_back_byte_for_byte(media, body):
    assert again(exchange(media, body)) == exchange(media, body)


VALUE = {"b": [1, 2], "a": "x,  y: z", "empty": [{}, []]}


@pytest.mark.parametrize(
    ("text", "spacing"),
    [
        (json.dumps(VALUE, separators=(",", ":")), None),
        (json.dumps(VALUE), {"after": ":,"}),
        (json.dumps(VALUE, separators=(",", ": ")), {"after": ":"}),
        (json.dumps(VALUE, indent=2) + "\n", {"indent": 2, "end": "\n"}),
        (json.dumps(VALUE, separators=(",", ":"))[:-1] + "   }", {"pad": 3}),
        ("\n  \n" + json.dumps(VALUE, indent=4), {"indent": 4, "start": "\n  \n"}),
    ],
)
def test_json_is_stored_as_json_with_its_whitespace_beside_it(text, spacing):
    item = exchange("application/json", text.encode())
    request = json.loads(data := written(item))["interactions"][0]["request"]
    assert (request["json"], request.get("spacing")) == (VALUE, spacing)
    assert b'"b": [1, 2],\n' in data
    assert again(item) == item


@pytest.mark.parametrize(
    "text", ['{ "b" : [1,2 ] }', '{\r\n\t"a": 1\r\n}', "[\n" + " " * 20 + "1]", "[1" + " " * 300 + "]"]
)
def test_json_with_irregular_whitespace_is_stored_as_text(text):
    item = exchange("application/json", text.encode())
    assert json.loads(written(item))["interactions"][0]["request"]["text"] == text
    assert again(item) == item


@pytest.mark.parametrize(
    ("chunks", "data"),
    [
        ([b'data: {"a":1}\n\n', b"data: [DONE]\n\n"], [b'{"a":1}', b"[DONE]"]),
        ([b"event: a\r\ndata: {}\r\n\r\n", b"data: {}\r\n\r\n"], [b"{}", b"{}"]),
        ([b"data: {}\r\r", b"data: x\r\r"], [b"{}", b"x"]),
        ([b"data: {}\r\n\r\n", b"event: a\ndata: {}\n\n"], [b"{}", b"{}"]),
        ([b": keep-alive\n\n", b":\ndata: {}\n\n"], [None, b"{}"]),
        ([b"event:a\ndata:{}\n\n"], [b"{}"]),
        ([b"id: 1\nevent: a\ndata: {}\n\n", b"data: {}\nid: 2\n\n"], [b"{}", b"{}"]),
        ([b"retry: 3000\n\n", b"data: {}\n\n"], [None, b"{}"]),
        ([b'data: {\ndata:  "a": 1\ndata: }\n\n'], [b'{\n "a": 1\n}']),
        ([b"data:  42\n\n", b"data: true \n\n", b"data: \n\n", b"data: null\n\n"], [b" 42", b"true ", b"", b"null"]),
        ([b"data: {}\n\n", b"data: {}\n"], [b"{}", b"{}"]),
        ([b"data: {}\n\n", b'data: {"a":"\xc3'], [b"{}", b'{"a":"\xc3']),
        ([b"\xef\xbb\xbfdata: {}\n\n", b"\ndata: {}\n\n", b"\n"], [b"{}", b"{}", None]),
        ([b"event: \ndata: {}\n\n", b"event: 100%b\ndata: %s\n\n"], [b"{}", b"%s"]),
    ],
)
def test_sse_framing_is_exact(chunks, data):
    response = again(exchange("text/event-stream", b"".join(chunks))).response
    assert response.chunks == chunks
    assert [streams.read_event("sse", chunk).data for chunk in chunks] == data


@pytest.mark.parametrize(
    ("media", "framing", "chunks"),
    [
        ("application/x-ndjson", "ndjson", [b'{"a":1}\n', b"\n", b'{"a":2}\r\n', b'{"a":3}']),
        ("application/json", "ndjson", [b'{"a":1}\n', b'{"a":2}\n']),
        ("application/json", "array", [b'[{"a":"]}\\""}', b',\r\n{"b":[{}]}', b"\n]"]),
        ("application/json", "array", [b'[{"a":1}', b',{"cut":"]']),
        ("", "sse", [b"data: {}\n\n"]),
        ("", "aws", [aws.encode(aws.event_headers("chunk"), b"{}")]),
    ],
)
def test_other_streams_keep_their_events(media, framing, chunks):
    response = again(exchange(media, b"".join(chunks), URL + ":streamGenerateContent")).response
    assert (response.framing, response.chunks) == (framing, chunks)


def test_each_event_has_one_line_and_timing_has_its_own():
    item = exchange("text/event-stream", b'event: a\ndata: {"x":[1,{"y":2}]}\n\ndata: [DONE]\n\n')
    item.timing = [100, 1, 2]
    lines = [line.strip() for line in written(item).splitlines()]
    assert {b'{"event":"a","json":{"x":[1,{"y":2}]}},', b'{"text":"[DONE]"}', b'"timing": [100,1,2]'} <= set(lines)


def test_aws_frames_get_checksums_that_botocore_accepts():
    failure = {":exception-type": "throttlingException", ":message-type": "exception"}
    body = aws.encode(aws.event_headers("delta"), '{"text": "é"}'.encode()) + aws.encode(failure, b"\xff")
    buffer = EventStreamBuffer()
    buffer.add_data(again(exchange(aws.MEDIA_TYPE, body)).response.body)
    assert [(message.headers, message.payload) for message in buffer] == [
        (aws.event_headers("delta"), '{"text": "é"}'.encode()),
        (failure, b"\xff"),
    ]


@pytest.mark.parametrize("spoil", [lambda frame: frame[:-5], lambda frame: frame[:-1] + b"!", lambda frame: b"\0" * 20])
def test_a_damaged_aws_frame_is_kept_as_it_is(spoil):
    frame = aws.encode(aws.event_headers("delta"), b"{}")
    assert again(exchange(aws.MEDIA_TYPE, frame + spoil(frame))).response.chunks == [frame, spoil(frame)]


MULTIPART = (
    b'--B\r\nContent-Disposition: form-data; name="purpose"\r\n\r\n{"a": 1}\r\n'
    b'--B\r\nContent-Disposition: form-data; name="file"; filename="\xc3\xa9.bin"\r\n\r\n\0\xff\r\n--\r\n--B--\r\n'
)


@pytest.mark.parametrize(
    ("body", "as_parts"), [(MULTIPART, True), (MULTIPART[:-2], False), (MULTIPART[:70], False), (b"--B--\r\n", False)]
)
def test_multipart_is_stored_by_part_when_that_loses_nothing(body, as_parts):
    item = exchange("multipart/form-data; boundary=B", body)
    assert (b'"parts"' in written(item)) == as_parts
    assert again(item) == item


def test_websocket_frames_keep_their_kind_and_binary_ones_their_bytes():
    payloads = [b'{"a":1}', b"", b"12 ", b"\0"]
    frames = [Frame("client", data) for data in payloads]
    frames += [Frame("server", data, True) for data in [*payloads, b'{\n  "a": 1\n}\n', b"\xff"]]
    item = Interaction(Request("GET", "wss://example.com"), Response(101), frames, Close("server", 1006))
    assert again(item) == item


@pytest.mark.parametrize(
    "item",
    [
        Interaction(Request("GET", "wss://example.com/x"), Response(403, {}, [b"no"]), []),
        Interaction(Request("POST", "/v1/messages"), None, unverified=True),
        Interaction(Request("GET", "http://[::1]:54321/"), Response(200, {"set-cookie": "a\nb"}, [], "sse", "cut")),
        Interaction(Request("POST", URL), None, timing=[500], unanswered="abandoned"),
        Interaction(Request("GET", "wss://example.com/x"), None, [], unanswered="cut"),
        Interaction(
            Request("GET", URL), Response(200), order=[Order("head", [1]), Order(0, [-1, 2]), Order("end", [], [1])]
        ),
        Interaction(Request("GET", URL), Response(200, trailers={"grpc-status": "5", "a": "1\n2"})),
        Interaction(Request("GET", URL), Response(200, reason="")),
        Interaction(Request("GET", URL), Response(404, reason=head_text(b"Non trouv\xe9"))),
        Interaction(Request("GET", URL), Response(200, {"etag": "1", "b": "2"}, spellings=("ETag",))),
        Interaction(Request("GET", URL, {"a": head_text(b"caf\xe9"), "b": "café", "c": head_text(b"1\n\xff")}), None),
    ],
)
def test_how_an_exchange_went_survives(item):
    assert again(item) == item


def test_a_stored_object_keeps_its_own_bytes_beside_its_text():
    encoded = Encoded("gzip", gzip.compress(b"Some text", mtime=7))
    item = Interaction(Request("GET", URL), Response(200, {}, [b"Some text"], encoded=encoded))
    assert b'"text": "Some text"' in written(item)
    assert again(item) == item


@pytest.mark.parametrize("coding", ["gzip", "deflate", "br", "zstd"])
def test_what_was_scrubbed_from_a_stored_object_leaves_its_compressed_bytes_too(coding):
    response = Response(200, {}, [b"scrubbed"], encoded=Encoded(coding, gzip.compress(b"secret")))
    assert Decoder(coding)(again(Interaction(Request("GET", URL), response)).response.encoded.data) == b"scrubbed"


IMAGE = base64.b64encode(bytes(range(256)) * 20)


def test_a_long_run_is_stored_once_at_the_end():
    item = exchange("application/json", b'{"a":"data:image/png;base64,%b","b":"%b"}' % (IMAGE, IMAGE))
    data = written(item)
    assert data.count(IMAGE) == 1
    assert data.index(IMAGE) > data.index(b'"attachments"')
    assert again(item) == item
    assert decode_cassette(data.replace(b"<", b"\\u003c").replace(b">", b"\\u003e")).interactions == [item]


def test_a_prompt_may_quote_a_reference_to_an_attachment():
    (name,) = json.loads(written(exchange("text/plain", IMAGE)))["attachments"]
    item = exchange("application/json", b'["[attachment %b]","%b"]' % (name.encode(), IMAGE))
    assert again(item) == item


@pytest.mark.parametrize("body", [b'["%b"]', b'["data:image/png;base64,%b"]', b'["{\\"a\\":\\"%b\\"}"]'])
def test_a_lost_attachment_is_refused(body):
    document = json.loads(written(exchange("application/json", body % IMAGE)))
    (name,) = document.pop("attachments")
    with pytest.raises(CassetteError, match=f"{name}. is missing"):
        decode_cassette(json.dumps(document).encode())


def test_the_golden_file_opens():
    cassette = decode_cassette(GOLDEN.read_bytes())
    sse = [b": hello\r\n\r\n", 'event: delta\r\ndata: {"text":"é"}\r\n\r\n'.encode(), b"id: 7\ndata:{}\n\n"]
    frames = [aws.encode(aws.event_headers("chunk"), b'{"a":1}'), aws.encode({":message-type": "exception"}, b"no")]
    upload = b'--B\r\nContent-Disposition: form-data; name="f"\r\n\r\n\0\xff\r\n--B--\r\n'
    headers = {"content-type": "application/json", "accept": "a/b\nc/d"}
    assert cassette.interactions == [
        Interaction(
            Request("POST", URL + "?a=1", headers, b'{"t":1.50,"image":"QUJD"}'),
            Response(200, {"content-type": "text/event-stream"}, [*sse, b"data: [DONE]\r\n\r\n"], "sse", "abandoned"),
            timing=[120, 0, 5, 5, 1],
            unverified=True,
        ),
        Interaction(
            Request("POST", "/upload", {"content-type": "multipart/form-data; boundary=B"}, upload),
            Response(200, {}, frames, "aws"),
        ),
        Interaction(
            Request("GET", "wss://api.example.com/live"),
            Response(101),
            [Frame("client", b'{"type":"hi"}'), Frame("server", b"\0\xff", True)],
            Close("server", 1011, "busy"),
        ),
        Interaction(Request("PUT", "/only", {}, b"a request"), None),
    ]
    assert (cassette.recorded_at, cassette.credential_env) == ("2026-01-02T03:04:05Z", ["EXAMPLE_API_KEY"])
    assert (cassette.partial_headers, cassette.foreign, list(cassette.notes)) == (True, False, ["purpose"])
    assert cassette.recorded_format == 2
    assert decode_cassette(encode_cassette(cassette)) == cassette
    VALIDATOR.validate(json.loads(GOLDEN.read_bytes()))


def test_the_golden_file_of_format_3_opens():
    cassette = decode_cassette(GOLDEN_3.read_bytes())
    first, second, third = cassette.interactions
    assert first.request.body == b'{"system": "One.\\nTwo.", "messages": ["a", "b", "c"]}'
    assert first.request.headers == {"x-name": head_text(b"caf\xe9")}
    assert first.response == Response(
        200,
        {"etag": "1"},
        [b'data: {"system":"One.\\nTwo."  }\n\n', b'data: {"a": 1,"b": 2}\n\n'],
        "sse",
        reason="Fine",
        trailers={"grpc-status": "0"},
        spellings=("ETag",),
    )
    assert first.order == [Order(1, [1]), Order("end", [2], [1])]
    assert second.request.json == {"system": "Zero.\nTwo.", "messages": ["b", "d"]}
    assert second.response.body == gzip.decompress(second.response.encoded.data) == b"\n[\n  1\n]\n"
    assert (third.request.json, third.response, third.unanswered) == (["b", "d"], None, "cut")
    assert cassette.recorded_format == 3
    assert decode_cassette(encode_cassette(cassette)) == cassette
    VALIDATOR.validate(json.loads(GOLDEN_3.read_bytes()))


@pytest.mark.parametrize("golden", [GOLDEN, GOLDEN_3], ids=["2", "3"])
@pytest.mark.parametrize(
    "rewrite",
    [
        lambda data: b"\xef\xbb\xbf" + data,
        lambda data: data.replace(b"\n", b"\r\n"),
        lambda data: data.replace(b"\n", b""),
        lambda data: data.replace(b"  ", b"\t").replace(b'{"', b'{\n  "'),
    ],
)
def test_a_reformatted_file_reads_the_same(rewrite, golden):
    assert decode_cassette(rewrite(golden.read_bytes())) == decode_cassette(golden.read_bytes())


def test_a_formatter_that_sorts_and_escapes_keeps_every_value():
    data = json.dumps(json.loads(GOLDEN.read_bytes()), sort_keys=True, indent=4).encode()
    first = decode_cassette(data).interactions[0]
    assert first.request.json == {"t": 1.5, "image": "QUJD"}
    assert first.response.chunks[1] == b'event: delta\r\ndata: {"text":"\\u00e9"}\r\n\r\n'


def test_the_published_schema_is_current_and_strict():
    assert VALIDATOR.schema == schema.generate(), "run: python -m tests.cassette.schema"
    assert not VALIDATOR.is_valid({"version": 2, "interactions": [{"transport": "http"}]})
