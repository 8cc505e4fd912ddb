"""Reads that clients cache are stored once, and tie no test to an order or a machine."""

import hashlib
import os
import subprocess
import sys

import httpx
import pytest

import replayer
from replayer.errors import VerificationError

TABLE = b"YQ== 0\nYg== 1\n"
COMMIT = "3f9a" * 10
FILE = bytes(range(256))
DIGEST = hashlib.sha256(FILE).hexdigest()


def listing(*answers):
    """Lists these models, one after another, and then stays with the last."""
    left = list(answers)

    def answer(handler):
        if handler.command == "POST":
            handler.say("ok")
        else:
            handler.send({"data": [{"id": left.pop(0) if left[1:] else left[0], "object": "model"}]})

    return answer


def model(stage, target="/v1/models"):
    return httpx.get(stage.url + target).json().get("data", [{}])[0].get("id")


def stored(stage):
    return sorted((stage.folder / "cassettes" / "lookups").glob("*"))


def test_any_test_may_send_a_lookup_any_number_of_times(stage):
    with stage.recording(listing("m")):
        assert [model(stage), model(stage)] == ["m", "m"]
        httpx.post(stage.chat, json={})
    assert len(stored(stage)) == 1
    assert [item.request.method for item in replayer.load(stage.path).interactions] == ["POST"]
    with stage.replaying():
        httpx.post(stage.chat, json={})
    with stage.replaying("never recorded") as replay:
        assert [model(stage) for _ in range(3)] == ["m"] * 3
        assert len(replay.requests) == 3
    with pytest.raises(VerificationError, match="limit=1"), stage.replaying("never recorded"):
        model(stage, "/v1/models?limit=1")


def test_a_test_keeps_the_answers_that_only_it_saw(stage):
    for name, answers in (("first", ["old"]), ("second", ["other"]), ("third", ["old", "new"])):
        with stage.recording(listing(*answers), name):
            assert [model(stage) for _ in answers] == answers
    for name, answers in (("first", ["old", "old"]), ("second", ["other"]), ("third", ["old", "new", "new"])):
        with stage.replaying(name):
            assert [model(stage) for _ in answers] == answers


@pytest.mark.parametrize(
    ("mode", "passes", "shared"), [("record", True, "old"), ("rerecord", False, "old"), ("rerecord", True, "new")]
)
def test_only_a_passing_rerecord_replaces_a_lookup(stage, mode, passes, shared):
    with stage.recording(listing("old")):
        model(stage)
    os.utime(*stored(stage), (0, 0))
    try:
        with stage.recording(listing("new"), "later", mode):
            assert model(stage) == "new" and passes
    except AssertionError:
        assert not passes
    with stage.replaying():
        assert model(stage) == shared


def test_record_fetches_a_missing_lookup_and_reuses_the_rest(stage):
    with stage.recording(listing("m")):
        httpx.post(stage.chat, json={"model": "m", "messages": []})
    with stage.recording(lambda handler: handler.command == "GET" and listing("m")(handler), mode="record"):
        assert model(stage) == "m"
        httpx.post(stage.chat, json={"model": "m", "messages": []})
    assert (len(stored(stage)), len(replayer.load(stage.path).interactions)) == (1, 1)


def test_another_apis_models_are_a_lookup_only_if_the_setting_names_them(stage):
    def cars(handler):
        handler.send({"data": [{"id": "estate"}]})

    with stage.recording(cars):
        model(stage)
    with pytest.raises(VerificationError, match="never came"), stage.replaying():
        pass
    with stage.recording(cars, "named", lookups=["GET /v1/models"]):
        model(stage)
    with stage.replaying("other", lookups=["GET /v1/models"]):
        assert model(stage) == "estate"
    with pytest.raises(VerificationError, match="no cassette"), stage.replaying("other"):
        model(stage)


def test_a_conversation_is_never_a_lookup(stage):
    with stage.recording(listing("m"), lookups=["*"]):
        httpx.post(stage.chat, json={"model": "m", "messages": []})
    assert stored(stage) == []


def serve_files(handler):
    if handler.path.endswith(".tiktoken"):
        handler.send(TABLE)
    elif "/resolve/" in handler.path:
        location = f"http://localhost:{handler.server.server_port}/{DIGEST}?Signature={os.urandom(20).hex()}"
        headers = {"location": location, "x-repo-commit": COMMIT, "x-linked-etag": DIGEST, "x-linked-size": len(FILE)}
        handler.send(b"", 302, headers)
    else:
        handler.send(FILE)


FETCH = """
import sys
from pathlib import Path
from huggingface_hub import hf_hub_download
from tiktoken.load import load_tiktoken_bpe

url, cache = sys.argv[1:]
assert load_tiktoken_bpe(f"{url}/encodings/tiny.tiktoken") == {b"a": 0, b"b": 1}
path = hf_hub_download("owner/model", "spm.model", revision="3f9a" * 10, endpoint=url, cache_dir=cache)
assert Path(path).read_bytes() == bytes(range(256))
"""


def test_disk_caches_may_be_warm_when_recording_and_cold_in_replay(stage, monkeypatch):
    def fetch(cache):
        monkeypatch.setenv("TIKTOKEN_CACHE_DIR", cache)
        subprocess.run([sys.executable, "-c", FETCH, stage.url, cache], check=True)

    monkeypatch.setenv("HF_HOME", str(stage.folder / "hub"))
    monkeypatch.setenv("HF_ENDPOINT", stage.url)
    stage.server.answer = serve_files
    fetch("warm")
    with stage.recording(serve_files):
        fetch("warm")
    assert not any("Signature" in path.read_text() for path in stored(stage))
    with stage.replaying():
        fetch("cold")
