import json
import os
import subprocess
import sys

import pytest

from replayer.cassette import Cassette, Close, Frame, jsontext
from replayer.cassette.limits import MAX_FILE, MAX_HEADERS, MAX_NESTING
from replayer.errors import CassetteError, LimitError, MissingCassetteError, NotARecordingError
from replayer.store import files
from replayer.store.disk import write_atomically
from tests.support import ROOT

GOLDEN_PATH = ROOT / "tests" / "cassette" / "golden-v2.json"
GOLDEN = GOLDEN_PATH.read_bytes()


def cassette_with(request=None, version=2, **fields):
    item = {"transport": "http", "request": {"method": "GET", "url": "https://example.com/", **(request or {})}}
    return json.dumps({"version": version, "interactions": [item | fields]}).encode()


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "is empty"),
        (GOLDEN[:10], "is truncated"),
        (GOLDEN[:900], "is truncated"),
        (GOLDEN.replace(b'  "meta', b'<<<<<<< HEAD\n  "meta'), "line 3 starts an unresolved merge conflict"),
        (b"<<<<<<< HEAD\n" + GOLDEN, "line 1 starts an unresolved merge conflict"),
        (GOLDEN.replace(b'"version": 2', b'"version": 5'), "format version 5.*Upgrade"),
        (GOLDEN.replace(b'"version": 2,', b""), '"version" is not 1 to 4'),
        (GOLDEN.replace(b'"version": 2,', b'"version": 2'), "line 3: JSON is malformed"),
        (GOLDEN.decode().encode("utf-16"), "not UTF-8"),
        (GOLDEN.decode().encode("latin-1"), "not UTF-8"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\n", "git lfs pull"),
        (cassette_with({"jsno": {}}), r"unknown field `jsno` - at `\$.interactions\[0\].request`"),
        (cassette_with(response={"status": 42}), r"\$.interactions\[0\].response.status"),
        (cassette_with(response={"status": 200, "events": [{}]}), 'no "stream"'),
        (cassette_with(frames=[{"from": "client"}]), 'transport is "http"'),
        (cassette_with(response={"status": 200}, unanswered="cut"), 'has a "response"'),
        (cassette_with(response={"status": 200, "reason": "OK\na: b"}), "HTTP forbids"),
        (cassette_with({"headers": {"a": {"latin1": "€"}}}), "latin1"),
        (cassette_with({"parts": []}), "boundary"),
        (cassette_with({"base64": "?"}), "base64"),
        (cassette_with({"headers": {"a": "b\r\nc: d"}}), "HTTP forbids"),
        (cassette_with({"headers": {"a b": "c"}}), "HTTP forbids"),
        (cassette_with({"url": "https://[oops/"}), "no URL"),
        (cassette_with({"url": "https://example.com:99999/"}), "no URL"),
        (cassette_with({"url": "example.com"}), "no URL"),
        (cassette_with(version=1), "missing required field `response`"),
        (cassette_with({"body": "A", "bodyEncoding": "base64"}, 1, response={"status": 200}), "base64"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_damaged_cassette_gets_one_clear_message(data, message):
    with pytest.raises(CassetteError, match=f"^a.json can't be read: .*{message}") as caught:
        files.parse(data, "a.json")
    assert not isinstance(caught.value, NotARecordingError)


def test_a_missing_file_and_a_folder(tmp_path):
    with pytest.raises(MissingCassetteError, match="does not exist"):
        files.load(tmp_path / "a.json")
    with pytest.raises(CassetteError, match="can't be read"):
        files.load(tmp_path)


def test_version_1_is_read_directly():
    reply = {"status": 200, "headers": {"Content-Type": "text/event-stream"}, "body": "data: 1\n\ndata: 2\n\n"}
    socket = {
        "transport": "websocket",
        "connection": {"url": "wss://example.com/", "protocols": ["a", "b"], "close": {"code": 1011}},
        "events": [{"direction": "server", "kind": "binary", "body": "AP8=", "bodyEncoding": "base64"}],
    }
    document = json.loads(cassette_with({"body": "{ }"}, 1, response=reply))
    document["interactions"].append(socket)
    cassette = files.parse(json.dumps(document).encode(), "a.json")
    http, connection = cassette.interactions
    assert (cassette.foreign, cassette.partial_headers) == (True, True)
    assert (http.request.body, http.response.chunks) == (b"{ }", [b"data: 1\n\n", b"data: 2\n\n"])
    assert (connection.frames, connection.close) == ([Frame("server", b"\0\xff", True)], Close("server", 1011))
    assert connection.response.headers == {"sec-websocket-protocol": "a"}


def test_version_2_loads_no_importer():
    script = "import sys; from replayer.store.files import load; load(sys.argv[1]); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", script, GOLDEN_PATH], text=True).split()
    assert not {"yaml", "tomllib", "replayer.importers.foreign", "replayer.cassette.writer"} & set(modules)


def test_limits(tmp_path):
    with (tmp_path / "huge.json").open("wb") as sparse:
        sparse.truncate(MAX_FILE + 1)
    with pytest.raises(LimitError, match="1024 MiB"):
        files.load(tmp_path / "huge.json")
    with pytest.raises(LimitError, match="256 KiB"):
        files.parse(cassette_with({"headers": {"a": "b" * MAX_HEADERS}}), "a.json")
    with pytest.raises(LimitError, match="nested"):
        files.parse(cassette_with({"json": 0}).replace(b"0}", b"[" * 200_000 + b"]" * 200_000 + b"}"), "a.json")
    with pytest.raises(LimitError, match="nested"):
        files.parse(b'{"version":2,"interactions":[],"metadata":{"a":%b}}' % (b"[" * 400 + b"]" * 400), "a.json")
    with pytest.raises(LimitError, match="nested"):
        jsontext.parse(b"[" * (MAX_NESTING + 1))
    assert jsontext.parse(b'["%b"]' % (b"[" * 1000)) == ["[" * 1000]


def test_indenting_cannot_multiply_past_the_limit():
    deep = b"[" * 190 + b"0," * 200_000 + b"0" + b"]" * 190
    with pytest.raises(LimitError, match="indented"):
        files.parse(cassette_with({"json": 0, "spacing": {"indent": 8}}, 3).replace(b" 0,", deep + b","), "a.json")


def test_attachments_cannot_multiply_past_the_limit():
    name = "a" * 16
    document = json.loads(cassette_with({"text": f"[attachment {name}]" * 2000}))
    document["attachments"] = {name: "A" * (1 << 20)}
    with pytest.raises(LimitError, match="attached data"):
        files.parse(json.dumps(document).encode(), "a.json")


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path, monkeypatch):
    def full_disk(descriptor):
        raise OSError(28, "No space left on device")

    path = tmp_path / "a.json"
    path.write_bytes(b"old")
    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(CassetteError, match="No space left"):
        write_atomically(path, b"new")
    assert [(file.name, file.read_bytes()) for file in tmp_path.iterdir()] == [("a.json", b"old")]


def test_a_write_goes_through_a_symlink(tmp_path):
    (tmp_path / "link.json").symlink_to("real.json")
    write_atomically(tmp_path / "link.json", b"new")
    assert (tmp_path / "real.json").read_bytes() == b"new"


def test_a_leak_stops_the_save(tmp_path):
    class Leaky:
        def scrub(self, cassette):
            return cassette

        def leaks(self, cassette):
            return ["request 1, $.key"]

    with pytest.raises(CassetteError, match=r"still hold a secret: request 1, \$.key"):
        files.save(tmp_path / "a.json", Cassette(), Leaky())
    assert not list(tmp_path.iterdir())


def test_finding_recordings_skips_hidden_folders(tmp_path):
    for name in ["b.json", "a/c.yaml.gz", "notes.md", ".drafts/b.json", "node_modules/d.json"]:
        write_atomically(tmp_path / name, b"")
    assert files.find_recordings([tmp_path]) == [tmp_path / "b.json", tmp_path / "a/c.yaml.gz"]
