import difflib
import gzip
import io
import json
import zlib

import brotli
import pytest
import yaml
import zstandard
from vcr.request import Request as VcrRequest
from vcr.serialize import deserialize, serialize
from vcr.serializers import jsonserializer, yamlserializer

from replayer.cassette import Interaction, Request, Response, aws
from replayer.errors import CassetteError
from replayer.importers.importer import IMPORT_WARNINGS
from replayer.importers.vcr import uri_of
from replayer.importers.vcr_update import update_requests
from replayer.store.files import load, parse
from tests.store.samples import URL, read_vcr, vcr_file, vcr_item

JSON = {"Content-Type": ["application/json"]}
FRAME = aws.encode(aws.event_headers("delta"), b'{"a":1}')


def written_by_vcrpy(body, serializer=yamlserializer):
    request = VcrRequest(
        "POST", URL, body, {"Content-Type": b"text/plain" if serializer is yamlserializer else "text/plain"}
    )
    reply = {"status": {"code": 201, "message": ""}, "headers": {"Set-Cookie": ["a", "b"]}, "body": {"string": b"ok"}}
    return serialize({"requests": [request], "responses": [reply]}, serializer).encode()


@pytest.mark.parametrize(
    "data",
    [
        written_by_vcrpy("é!"),
        written_by_vcrpy("é!", jsonserializer),
        written_by_vcrpy(io.BytesIO("é!".encode())),
        written_by_vcrpy(iter([b"\xc3", b"\xa9!"])),
    ],
    ids=["yaml", "json", "file", "iterator"],
)
def test_what_vcrpy_writes(data):
    cassette = parse(data, "no-extension")
    request = Request("POST", URL, {"content-type": "text/plain"}, "é!".encode())
    assert cassette.interactions == [
        Interaction(request, Response(201, {"set-cookie": "a\nb"}, [b"ok"], spellings=("Set-Cookie",)))
    ]
    assert (cassette.foreign, cassette.partial_headers, cassette.notes) == (True, True, {})


@pytest.mark.parametrize(
    ("request_fields", "body"),
    [
        ({"body": None}, b""),
        ({"body": bytearray(b"\xff")}, b"\xff"),
        ({"body": None, "parsed_body": {"a": [None, "é"]}}, '{"a":[null,"é"]}'.encode()),
        ({"body": None, "parsed_body": {}}, b"{}"),
        ({"body": {"a": True}, "headers": JSON}, b'{"a":true}'),
        ({"body": {"a": "b c"}, "headers": {"content-type": ["application/x-www-form-urlencoded"]}}, b"a=b+c"),
        ({"body": gzip.compress(b"{}", mtime=0), "headers": {"Content-Encoding": ["gzip"]}}, b"{}"),
    ],
)
def test_request_bodies(request_fields, body):
    assert read_vcr(request_fields).interactions[0].request.body == body


def test_a_body_that_was_not_kept_is_reported():
    cassette = read_vcr({"body": None, "headers": {"Content-Length": ["12"]}})
    assert "interaction 1: the source did not keep the request's body" in cassette.notes[IMPORT_WARNINGS][0]


@pytest.mark.parametrize(
    ("coding", "stored", "body"),
    [
        ("gzip", gzip.compress(b"{}", mtime=0), b"{}"),
        ("br", brotli.compress(b"{}"), b"{}"),
        ("deflate", zlib.compress(b"{}"), b"{}"),
        ("zstd", zstandard.compress(b"{}"), b"{}"),
        (None, gzip.compress(b"{}", mtime=0), b"{}"),
        ("**REDACTED**", gzip.compress(b"{}", mtime=0), b"{}"),
        *((coding, text, text.encode()) for coding in ["gzip", "br", "deflate", "utf-8"] for text in ["{}", "3", ";"]),
        ("br", b"\x89PNG\r\n", b"\x89PNG\r\n"),
    ],
)
def test_content_encoding_and_length_are_not_trusted(coding, stored, body):
    headers = JSON | {"Content-Length": ["999"], "Content-Encoding": [coding]}
    response = read_vcr(response={"headers": headers, "body": {"string": stored}}).interactions[0].response
    assert response == Response(200, {"content-type": "application/json"}, [body], spellings=("Content-Type",))


def test_a_downloaded_archive_stays_compressed():
    archive = gzip.compress(b"x")
    cassette = read_vcr(response={"headers": {"content-type": ["application/gzip"]}, "body": {"string": archive}})
    assert cassette.interactions[0].response.body == archive


def test_a_cut_compressed_reply_is_marked_and_reported():
    cassette = read_vcr(response={"body": {"string": gzip.compress(b"hello")[:-4]}})
    assert cassette.interactions[0].response == Response(200, {}, [b"hello"], end="cut")
    assert "cut short" in cassette.notes[IMPORT_WARNINGS][0]


def test_old_httpx_keys_and_a_redirect_s_final_url():
    item = vcr_item() | {"response": {"status_code": 200, "content": "ok", "headers": {}, "url": "https://other.test/"}}
    (read,) = parse(vcr_file(item), "a.yaml").interactions
    assert (read.request.url, read.response) == (URL, Response(200, {}, [b"ok"]))


def test_masked_values_are_unknown():
    headers = {
        "authorization": ["DUMMY"],
        "anthropic-version": ["**REDACTED**"],
        "api-key": ["XXXXXX"],
        "cookie": [None],
        "content-type": ["b'application/json'"],
        "x-env": "test",
        "x-count": [3],
    }
    request = (
        read_vcr({"headers": headers, "uri": URL + "?sig=%5BFILTERED%5D&q=filtered+water"}).interactions[0].request
    )
    assert request.headers == {"content-type": "application/json", "x-env": "test", "x-count": "3"}
    assert request.query == {"sig": "replayer-secret", "q": "filtered water"}


def test_an_ordinary_word_in_a_query_is_no_mask():
    assert read_vcr({"uri": URL + "?view=filtered"}).interactions[0].request.query == {"view": "filtered"}


@pytest.mark.parametrize("headers", [{}, {"content-type": ["multipart/form-data; boundary=normalised"]}])
def test_multipart_gets_its_boundary_back(headers):
    body = '--abc\r\nContent-Disposition: form-data; name="a"\r\n\r\n1\r\n--abc--\r\n'
    request = read_vcr({"body": body, "headers": headers}).interactions[0].request
    assert request.headers == {"content-type": 'multipart/form-data; boundary="abc"'}


@pytest.mark.parametrize(
    ("media", "stored"),
    [(aws.MEDIA_TYPE, FRAME * 2), ("**REDACTED**", FRAME * 2), (aws.MEDIA_TYPE, FRAME.decode("latin-1") * 2)],
)
def test_aws_streams(media, stored):
    cassette = read_vcr(response={"headers": {"Content-Type": media}, "body": {"string": stored}})
    assert cassette.interactions[0].response.chunks == [FRAME, FRAME]


def test_an_aws_stream_ruined_by_decoding_is_reported():
    reply = {"headers": {"Content-Type": aws.MEDIA_TYPE}, "body": {"string": FRAME.decode(errors="replace")}}
    assert "damaged" in read_vcr(response=reply).notes[IMPORT_WARNINGS][0]


def parallel_lists(*items):
    lists = {"requests": [item["request"] for item in items], "responses": [item["response"] for item in items]}
    return gzip.compress(yaml.dump(lists).encode())


def test_langchain_s_lists():
    assert parse(parallel_lists(vcr_item()), "a.yaml.gz") == read_vcr()


NEW = Request("POST", URL + "?v=2", {"content-type": "application/json", "x-new": "1"}, '{"q":"é\\n2"}'.encode())


def update(path, changed):
    old = load(path).interactions
    update_requests(path, {index: (old[index].request, new) for index, new in changed.items()})


def three(**request):
    return [vcr_item({"headers": {"Content-Type": ["application/json"]}} | request) for _ in range(3)]


@pytest.mark.parametrize("newline", [b"\n", b"\r\n"])
@pytest.mark.parametrize("indexes", [[0], [1], [2], [0, 1, 2]])
def test_updating_touches_only_the_changed_requests(tmp_path, newline, indexes):
    def text(changed):
        request = "  request:\n    body: %s\n    headers: {}\n    method: POST\n    uri: %s\n"
        old = request % ('"{\\"q\\":\n      1}"', URL) + "  response:\n"
        new = request % ('"{\\"q\\":\n      \\"new\\"}"', URL) + "  response:\n    unverified: true\n"
        reply = '    body: {string: "é\\u2028"}   # kept\n    headers: {}\n    status: {code: 200, message: OK}\n'
        items = ["-" + (new if index in changed else old)[1:] + reply for index in range(3)]
        return f"# A comment\ninteractions:\n{''.join(items)}version: 1\n".encode().replace(b"\n", newline)

    path = tmp_path / "a.yaml"
    path.write_bytes(text([]))
    for _ in range(2):
        update(path, dict.fromkeys(indexes, Request("POST", URL, {}, b'{"q": "new"}')))
        assert path.read_bytes() == text(indexes)


SHARED = three()[0]


@pytest.mark.parametrize(
    "data",
    [
        vcr_file(*three()),
        vcr_file(*three(body=None, parsed_body={"q": 1})),
        vcr_file(*three(body={"q": 1})),
        vcr_file(SHARED, SHARED, SHARED),
        yaml.dump({"interactions": three()}, default_flow_style=True).replace("{", "# flow\n{", 1).encode(),
        json.dumps({"version": 1, "interactions": three()}).encode(),
        parallel_lists(*three(body=b"{}")),
    ],
    ids=["plain", "parsed", "aiohttp", "aliases", "flow", "json", "lists"],
)
def test_updating_each_dialect(tmp_path, data):
    path = tmp_path / "a"
    path.write_bytes(data)
    before = load(path).interactions
    update(path, {1: NEW})
    kept = Request("POST", NEW.url, {"content-type": "application/json"}, NEW.body)
    first, changed, last = load(path).interactions
    assert changed.request.json == NEW.json
    kept.body = changed.request.body
    assert [first, changed, last] == [before[0], Interaction(kept, before[1].response, unverified=True), before[2]]
    assert path.read_bytes()[:1] == data[:1] or data.startswith(b"#")
    assert path.read_bytes().count(b"parsed_body") == data.count(b"parsed_body")


def test_vcrpy_reads_an_updated_file_whose_filters_still_hold(tmp_path):
    path = tmp_path / "a.yaml"
    path.write_bytes(vcr_file(vcr_item({"headers": {"authorization": ["DUMMY"], "Content-Length": ["7"]}})))
    update(path, {0: Request("POST", "/v2", {"authorization": "Bearer real", "cookie": "real"}, b"\xff")})
    (request,), _ = deserialize(path.read_text(), yamlserializer)
    assert (request.uri, request.body) == ("https://api.example.com/v2", b"\xff")
    assert dict(request.headers) == {"authorization": "DUMMY", "Content-Length": "1"}


def test_other_formats_are_not_updated(tmp_path):
    path = tmp_path / "a.json"
    path.write_text('{"version": 2, "interactions": [{"transport": "http", "request": {"method": "GET", "url": "/"}}]}')
    with pytest.raises(CassetteError, match="can't be changed in place"):
        update(path, {0: NEW})


def changed_lines(tmp_path, data, old, new):
    """`old` is the first request of the file, scrubbed."""
    path = tmp_path / "a.yaml"
    path.write_bytes(data)
    update_requests(path, {0: (old, new)}, lambda place: place == ("query", "token"))
    lines = difflib.ndiff(data.decode().splitlines(), path.read_text().splitlines())
    return [" ".join(line.split()) for line in lines if line[0] in "+-" and "unverified" not in line]


def posted(value, url=URL):
    return Request("POST", url, {"content-type": "application/json"}, json.dumps(value).encode())


def test_one_changed_word_of_a_folded_body_changes_one_line(tmp_path):
    old = {"prompt": " ".join(f"word{number}" for number in range(200))}
    data = vcr_file(vcr_item({"headers": JSON, "body": json.dumps(old)}))
    new = {"prompt": old["prompt"].replace("word20 ", "a much longer word ")}
    removed, added = changed_lines(tmp_path, data, posted(old), posted(new))
    assert added[1:] == removed[1:].replace("word20", "a much longer word")


def test_a_parsed_body_keeps_its_order_and_its_own_values(tmp_path):
    def body(account, *more):
        return {"z": f"for {account}", "items": [{"a": 1}, *more, {"b": True}], "y": 1.0}

    hidden = "replayer-account-aws-1x"
    data = vcr_file(vcr_item({"headers": JSON, "body": None, "parsed_body": body("481516234200")}))
    new = body(hidden, {"c": None}) | {"z": f"to {hidden}"}
    lines = changed_lines(tmp_path, data, posted(body(hidden)), posted(new))
    assert sorted(lines) == ["+ - c: null", "+ z: to 481516234200", "- z: for 481516234200"]


def test_a_url_gets_no_placeholder_and_no_filtered_parameter(tmp_path):
    url = "https://a.test/%s/projects/%s/run?key=%s"
    data = vcr_file(vcr_item({"uri": url % ("v1beta", "acme", "DUMMY"), "headers": JSON, "body": "{}"}))
    old = posted({}, url % ("v1beta", "replayer-account-project-1x", "replayer-secret"))
    new = posted({}, url % ("v1", "replayer-account-project-2x", "replayer-secret-of-KEY-x") + "&token=1")
    assert changed_lines(tmp_path, data, old, new)[1] == "+ uri: " + url % ("v1", "acme", "DUMMY")


@pytest.mark.parametrize("body", [io.BytesIO(b"old"), iter([b"o", b"ld"])], ids=["file", "iterator"])
def test_updating_a_body_under_a_python_tag(tmp_path, body):
    path = tmp_path / "a.yaml"
    path.write_bytes(written_by_vcrpy(body))
    update_requests(path, {0: (Request("POST", URL, {}, b"old"), Request("POST", URL, {}, b"new"))})
    (request,), _ = deserialize(path.read_text(), yamlserializer)
    assert request.body == b"new"


def test_a_dict_body_keeps_its_order_and_a_masked_length_its_mask(tmp_path):
    data = vcr_file(vcr_item({"headers": {"content-length": ["**REDACTED**"]}, "body": {"a": 1, "z": 1}}))
    assert changed_lines(tmp_path, data, posted({"a": 1, "z": 1}), posted({"z": 2, "a": 1})) == ["- z: 1", "+ z: 2"]


def test_masked_urls_are_told_apart():
    masks = ["**REDACTED**", "", "<ENDPOINT>/v1/chat?a=%20"]
    cassette = parse(vcr_file(*(vcr_item({"uri": mask}) for mask in masks)), "a.yaml")
    assert [uri_of(item.request.url) for item in cassette.interactions] == masks


def test_aiohttp_s_form_stays_a_mapping(tmp_path):
    form = {"content-type": "application/x-www-form-urlencoded"}
    data = vcr_file(vcr_item({"headers": form, "body": {"n": 1, "q": "old", "tags": ["a", "b"]}}))
    old, new = (Request("POST", URL, form, b"n=1&q=%s&tags=a&tags=b" % word) for word in (b"old", b"new+one"))
    assert changed_lines(tmp_path, data, old, new) == ["- q: old", "+ q: new one"]
