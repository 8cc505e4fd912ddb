import gzip
import json

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from replayer.cassette.reader import decode_cassette
from replayer.cassette.writer import encode_cassette
from replayer.errors import CassetteError, NotARecordingError
from replayer.importers.importer import IMPORT_WARNINGS
from replayer.store.files import parse
from tests.cassette.fuzzing import mutated, seeded, spliced
from tests.store.samples import URL, capture, har_entry, har_file, pairs, vcr_file, vcr_item

VCR = vcr_file(vcr_item({"headers": {"a": ["b"]}}, {"body": {"string": "data: é\n\n"}}))
HAR = har_file(
    har_entry({"headers": pairs({"a": "b"}), "postData": {"mimeType": "a/b", "params": pairs({"a": "b"})}}),
    har_entry(
        response={"content": {"text": "", "_file": None}},
        _webSocketMessages=[{"type": "send", "time": 1}, {"type": "send", "data": "a"}],
    ),
)
TOML = b'version = 1\n[[interactions]]\nrequest = {method = "GET", uri = "/"}\nresponse = {status = 200}\n'
CAPTURE = json.dumps(capture({"contents": [], "model": "m"}, a="b"), indent=1).encode()
BODY = {"type": "binary", "content": "03e8"}
CASSETTER = {
    "interactions": [{"request": {"method": "GET", "uri": URL}, "response": {"status": 200, "body": BODY}}],
    "ws_interactions": [{"uri": URL, "frames": [{"direction": "recv", "frame_type": "close", "body": BODY}]}],
}


@pytest.mark.parametrize("data", [VCR, HAR, TOML, CAPTURE], ids=["vcr", "har", "toml", "capture"])
@pytest.mark.parametrize(
    "rewrite", [lambda data: b"\xef\xbb\xbf" + data, lambda data: b"\n" + data.replace(b"\n", b"\r\n"), gzip.compress]
)
def test_a_bom_crlf_or_gzip_changes_nothing(data, rewrite):
    assert parse(rewrite(data), "a") == parse(data, "a")


def test_yaml_in_flow_style_is_not_mistaken_for_broken_json():
    assert parse(yaml.dump(yaml.safe_load(VCR), default_flow_style=True).encode(), "a") == parse(VCR, "a")


@pytest.mark.parametrize(
    "data",
    [
        b'{"name": "app", "version": "1.0.0"}',
        b'{"version": 2, "builds": []}',
        b'{\n  // a comment\n  "compilerOptions": {}\n}',
        b"[1, 2]",
        b'"text"',
        b"version: 3\nservices: {}\n",
        b"a: 1\n---\nb: !Ref c\n",
        b"requests:\n  cpu: 1\n",
        b'[project]\nname = "app"\n',
        b"\x89PNG\r\n",
    ],
)
def test_other_files_are_not_recordings(data):
    with pytest.raises(NotARecordingError):
        parse(data, "a")


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (VCR[: VCR.index(b"    status")], "has no status. The file may be truncated"),
        (VCR[: VCR.index(b"  response")], "missing required field `response`.*truncated"),
        (VCR[: VCR.index(b"data:")], "line 11: .*truncated"),
        (VCR[:14], "truncated"),
        (VCR.replace(b"    uri", b"<<<<<<< HEAD\n    uri"), "line 8 starts an unresolved merge conflict"),
        (VCR.replace(b"version: 1", b"version: 2"), "not in vcrpy's or cassetter's form"),
        (VCR.replace(URL.encode(), b"https://<HOST>:<PORT>/"), "no URL"),
        (VCR.replace(b"- b", b'- "b\\r\\nc: d"'), "HTTP forbids"),
        (VCR.decode().encode("utf-16"), "not UTF-8"),
        (gzip.compress(VCR)[:-9], "truncated"),
        (HAR[:200], "truncated"),
        (HAR.replace(b'"GET"', b"1"), r"not a valid HAR file: .*\$.log.entries\[0\].request.method"),
        (har_file(har_entry(response={"content": {"text": "?", "encoding": "base64"}})), "not encoded as it says"),
        (TOML[:-3], "not valid TOML"),
        (b"requests:\n- uri: /\nresponses: []\n", "differ in number"),
        (b"interactions:\n- {kind: message, direction: sent, data: {}}\n", "no URL"),
        (b"interactions:\n- request_sample: {raw: !!binary AA==}\n", "gRPC"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_damaged_or_unusable_recording_is_refused_with_its_reason(data, message):
    with pytest.raises(CassetteError, match=f"^a can't be read: .*{message}") as caught:
        parse(data, "a")
    assert not isinstance(caught.value, NotARecordingError)


@pytest.mark.parametrize(
    ("body", "headers", "path"),
    [
        ({"messages": []}, {}, "/v1/chat/completions"),
        ({"messages": []}, {"Anthropic-Version": "1"}, "/v1/messages"),
        ({"messages": [], "system": ""}, {}, "/v1/messages"),
        ({"messages": [], "tools": [{"input_schema": {}}]}, {}, "/v1/messages"),
        ('{"input": "é"}', {}, "/v1/responses"),
        ({"input": "", "model": "text-embedding-3"}, {}, "/v1/embeddings"),
        ({"contents": [], "model": "models/g"}, {}, "/v1beta/models/g:generateContent"),
        ({"messages": []}, {":path": "/own?a=1"}, "/own?a=1"),
        ({}, {}, "/"),
    ],
)
def test_a_request_capture_gets_a_likely_path(body, headers, path):
    cassette = parse(json.dumps(capture(body, **headers)).encode(), "a")
    (item,) = cassette.interactions
    assert (item.request.url, item.response) == (path, None)
    assert item.request.json == (json.loads(body) if isinstance(body, str) else body)
    assert (cassette.recorded_at, cassette.notes["harness"]) == ("2026-01-02T03:04:05Z", "agent")
    assert (IMPORT_WARNINGS in cassette.notes) == (path == "/")


@seeded
@given(
    st.sampled_from([VCR, HAR, TOML, CAPTURE]).flatmap(spliced)
    | st.sampled_from([yaml.safe_load(VCR), json.loads(HAR), json.loads(CAPTURE), CASSETTER])
    .flatmap(mutated)
    .map(lambda document: json.dumps(document).encode())
)
def test_a_damaged_recording_is_refused_or_makes_a_readable_cassette(data):
    try:
        cassette = parse(data, "a")
        written = encode_cassette(cassette)
    except CassetteError:
        return
    assert len(decode_cassette(written).interactions) == len(cassette.interactions)
