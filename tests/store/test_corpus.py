"""Real recordings, checked against what plain PyYAML and json read from them."""

import gzip
import json
from base64 import b64decode

import pytest
import yaml

from replayer.cassette.reader import decode_cassette
from replayer.cassette.writer import encode_cassette
from replayer.cli import main
from replayer.errors import CassetteError
from replayer.importers.har_export import encode_har
from replayer.store.files import find_recordings, load
from tests.support import CORPUS

PATHS = find_recordings([CORPUS]) if CORPUS.is_dir() else []
REFUSED = {"-ws--": "no URL", "-grpc--": "gRPC"}


def plain(body):
    data = body.encode() if isinstance(body, str) else body or b""
    return gzip.decompress(data) if data.startswith(b"\x1f\x8b") else data


def vcr_bodies(document):
    items = [item.values() for item in document.get("interactions", [])]
    for sent, reply in items or zip(document["requests"], document["responses"], strict=True):
        request = sent.get("parsed_body", sent.get("body"))
        yield request if isinstance(request, dict) else plain(request)
        yield reply["parsed_body"] if "parsed_body" in reply else plain(reply.get("content") or reply["body"]["string"])


def har_bodies(document, folder):
    for entry in document["log"]["entries"]:
        status, content = entry["response"]["status"], entry["response"]["content"]
        if status:
            yield plain(entry["request"].get("postData", {}).get("text"))
            body = (folder / content["_file"]).read_bytes() if "_file" in content else content["text"]
            if content.get("encoding"):
                body = b"".join(map(b64decode, json.loads(body) if body[0] == "[" else [body]))
            yield b"" if status == 304 else plain(body)


def source_bodies(path):
    if path.suffix == ".har":
        return har_bodies(json.loads(path.read_bytes()), path.parent)
    if path.suffix != ".json":
        return vcr_bodies(yaml.load(plain(path.read_bytes()), yaml.CSafeLoader))
    items = json.loads(path.read_bytes())["interactions"]
    messages = [item.get(side, {"body": ""}) for item in items for side in ("request", "response")]
    return [b64decode(m["body"]) if m.get("bodyEncoding") == "base64" else plain(m["body"]) for m in messages]


@pytest.mark.parametrize("path", PATHS, ids=lambda path: str(path.relative_to(CORPUS)))
def test_each_file_is_read_whole_or_refused_with_its_reason(path, tmp_path):
    if reason := next((reason for mark, reason in REFUSED.items() if mark in path.name), None):
        with pytest.raises(CassetteError, match=reason):
            load(path)
        return
    cassette = load(path)
    messages = [message for item in cassette.interactions for message in (item.request, item.response)]
    for message, body in zip(messages, source_bodies(path), strict=True):
        assert (message.body if isinstance(body, bytes) else message.json) == body
    written = encode_cassette(cassette)
    assert decode_cassette(written).interactions == cassette.interactions
    assert encode_cassette(decode_cassette(written)) == written
    (tmp_path / "a.har").write_bytes(encode_har(cassette))
    exported = load(tmp_path / "a.har").interactions
    assert [(item.request, item.response.body, item.frames) for item in exported] == [
        (item.request, item.response.body, item.frames) for item in cassette.interactions
    ]


def test_the_whole_tree_imports(corpus, tmp_path, capsys):
    refused = sum(any(mark in path.name for mark in REFUSED) for path in PATHS)
    assert main(["import", str(corpus), "--out", str(tmp_path)]) == 2
    assert capsys.readouterr().err.endswith(f"{len(PATHS) - refused} written to {tmp_path}, {refused} refused\n")
