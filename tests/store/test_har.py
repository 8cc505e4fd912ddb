import gzip
import json
from base64 import b64encode

import pytest
from msgspec.structs import replace

from replayer.cassette import Frame, Request
from replayer.errors import CassetteError
from replayer.importers.har_export import encode_har
from replayer.importers.importer import IMPORT_WARNINGS
from replayer.store.files import load, parse
from tests.store.samples import URL, har_entry, har_file, pairs
from tests.support import ROOT

ZIPPED = gzip.compress(b"ok")
GOLDEN = load(ROOT / "tests" / "cassette" / "golden-v2.json")


def read(*entries, path="a.har"):
    return parse(har_file(*entries), path)


@pytest.mark.parametrize(
    "content",
    [
        {"text": "ok"},
        {"text": "b2\ns=", "encoding": "base64"},
        {"text": json.dumps([b64encode(ZIPPED[:7]).decode(), b64encode(ZIPPED[7:]).decode()]), "encoding": "base64"},
        {"text": json.dumps([ZIPPED[:7].hex(), ZIPPED[7:].hex()]), "_isBinary": True},
    ],
)
def test_bodies(content):
    cassette = read(har_entry(response={"content": content, "headers": pairs({"Content-Encoding": "gzip"})}))
    assert cassette.interactions[0].response.body == b"ok"
    assert cassette.recorded_at == "2026-01-02T03:04:05Z"


@pytest.mark.parametrize(
    ("named", "text", "label", "body"),
    [
        ("ISO-8859-1", "café", "ISO-8859-1", b"caf\xe9"),
        ('"shift_jis"', "猫", '"shift_jis"', b"\x94L"),
        ("ISO-8859-1", "5 €", "utf-8", "5 €".encode()),
        ("unheard-of", "é", "unheard-of", "é".encode()),
        ("ISO-8859-1", "Ã©", "ISO-8859-1", "é".encode()),
    ],
)
def test_text_is_played_in_the_charset_that_its_header_names(named, text, label, body):
    headers = pairs({"Content-Type": f"text/plain; charset={named}"})
    cassette = read(har_entry(response={"content": {"text": text}, "headers": headers}))
    for copy in (cassette, parse(encode_har(cassette), "a.har")):
        reply = copy.interactions[0].response
        assert (reply.headers["content-type"], reply.body) == (f"text/plain; charset={label}", body)


def test_pseudo_headers_form_parameters_and_fragments():
    form = {"mimeType": "application/x-www-form-urlencoded", "params": pairs({"a": "b c"})}
    headers = [*pairs({":authority": "x", "Accept": "a"}), *pairs({"accept": "b"})]
    (item,) = read(
        har_entry({"method": "post", "url": URL + "#top", "headers": headers, "postData": form})
    ).interactions
    assert item.request == Request("POST", URL, {"accept": "a\nb", "content-type": form["mimeType"]}, b"a=b+c")


def test_a_browser_s_cached_copy_is_not_the_body_of_a_304():
    assert read(har_entry(response={"status": 304})).interactions[0].response.chunks == []


def test_entries_come_in_the_order_they_started():
    cassette = read(har_entry({"url": URL + "/2"}), har_entry({"url": URL + "/1"}, startedDateTime="2025-01-01T00:00Z"))
    assert [item.request.url[-1] for item in cassette.interactions] == ["1", "2"]


def test_nothing_is_dropped_silently():
    grpc = har_entry({"headers": pairs({"content-type": "application/grpc"})})
    failed, inline = har_entry(response={"status": 0, "content": {}}), har_entry({"url": "data:,x"})
    cassette = read(failed, inline, grpc, har_entry(response={"content": {"size": 9}}))
    assert len(cassette.interactions) == 1
    assert cassette.notes[IMPORT_WARNINGS] == [
        "HAR entry 1 is left out: the request got no reply (status 0)",
        "HAR entry 2 is left out: it is no HTTP or WebSocket exchange",
        "HAR entry 3 is left out: it holds gRPC calls, whose trailers and two-way streams HAR does not keep",
        "interaction 1: the source did not keep the reply's body",
    ]
    with pytest.raises(CassetteError, match="gRPC"):
        read(grpc)


def test_websocket_messages():
    messages = [
        {"type": "send", "time": 10.0, "opcode": 1, "data": "é"},
        {"type": "receive", "time": 10.25, "opcode": 2, "data": "AP8="},
    ]
    socket, http = read(
        har_entry(response={"status": 101}, _webSocketMessages=messages), har_entry(_webSocketMessages=[])
    ).interactions
    assert socket.request.url == "wss://api.example.com/v1/chat"
    assert socket.frames == [Frame("client", "é".encode()), Frame("server", b"\0\xff", True)]
    assert (socket.timing, http.frames) == ([0, 0, 250], None)


@pytest.fixture
def side_car(tmp_path):
    folder = tmp_path / "har"
    (folder / "resources").mkdir(parents=True)
    (folder / "resources" / "body").write_bytes(b"\xff")
    (tmp_path / "private").write_bytes(b"private")
    (folder / "link").symlink_to(tmp_path / "private")
    (folder / "up").symlink_to(tmp_path)
    (folder / "loop").symlink_to("loop")
    return lambda name: read(har_entry(response={"content": {"_file": name}}), path=folder / "a.har")


def test_a_side_car_file(side_car):
    assert side_car("resources/body").interactions[0].response.body == b"\xff"


@pytest.mark.parametrize("name", ["../private", "link", "up/private", "{}/private"])
def test_a_side_car_cannot_leave_its_folder(side_car, tmp_path, name):
    with pytest.raises(CassetteError, match="outside the HAR file's folder"):
        side_car(name.format(tmp_path))


def test_a_name_outside_the_folder_is_not_even_looked_up(side_car, tmp_path, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(CassetteError, match="outside"):
        patch.setattr("os.path.realpath", None)
        side_car(str(tmp_path / "private"))


@pytest.mark.parametrize("name", ["absent", "resources", "loop", "x" * 300])
def test_a_missing_side_car(side_car, name):
    with pytest.raises(CassetteError, match="is missing"):
        side_car(name)


def test_export_then_import_gives_the_same_traffic():
    items = [replace(item) for item in GOLDEN.interactions]
    items[1].response = replace(items[1].response, headers={"content-type": "application/vnd.amazon.eventstream"})
    cassette = replace(GOLDEN, interactions=items, notes={})
    assert parse(encode_har(cassette), "a.har") == replace(cassette, foreign=True)


def test_an_export_has_every_field_that_har_requires():
    log = json.loads(encode_har(GOLDEN))["log"]
    assert (log["version"], set(log["creator"])) == ("1.2", {"name", "version"})
    shared = {"httpVersion", "cookies", "headers", "headersSize", "bodySize"}
    for entry in log["entries"]:
        assert {name for name in entry if name[0] != "_"} == {
            "startedDateTime",
            "time",
            "request",
            "response",
            "cache",
            "timings",
        }
        assert entry["request"].keys() - {"postData"} == shared | {"method", "url", "queryString"}
        assert entry["response"].keys() == shared | {"status", "statusText", "content", "redirectURL"}
        assert {"size", "mimeType"} <= entry["response"]["content"].keys()
        assert entry["time"] == sum(entry["timings"].values())
        assert "://" in entry["request"]["url"]
    assert [message["opcode"] for message in log["entries"][2]["_webSocketMessages"]] == [1, 2]
