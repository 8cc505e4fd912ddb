"""Timeouts, dropped connections and retries."""

import asyncio
import threading
import time

import httpx
import pytest
import requests
from msgspec.structs import replace

import replayer
from replayer.cassette import Interaction
from replayer.diff.compare import compare
from replayer.errors import VerificationError
from replayer.settings import Settings
from replayer.store.drafts import objection_to
from tests.recordings import URL, exchange, stream, write


def unanswered(why, milliseconds):
    return Interaction(exchange({}).request, None, timing=[milliseconds], unanswered=why)


def play(tmp_path, *interactions):
    return replayer.use(write(tmp_path / "cassette.json", *interactions))


def test_a_timeout_and_a_dropped_connection_record_and_replay(stage):
    done = threading.Event()

    def fail(library, timed_out, dropped):
        with pytest.raises(timed_out):
            library.post(stage.chat, json={"slow": True}, timeout=(5, 0.3))
        with pytest.raises(dropped):
            library.post(stage.chat, json={"slow": False})

    with stage.recording(lambda handler: handler.json["slow"] and done.wait()):
        fail(httpx, httpx.ReadTimeout, httpx.RemoteProtocolError)
    done.set()
    assert [item.unanswered for item in replayer.load(stage.path).interactions] == ["abandoned", "cut"]
    with stage.replaying():
        fail(httpx, httpx.ReadTimeout, httpx.RemoteProtocolError)
    with stage.replaying():
        fail(requests, requests.ReadTimeout, requests.ConnectionError)


def test_the_shortcut_does_not_sit_through_a_recorded_timeout(tmp_path):
    async def post():
        async with httpx.AsyncClient(timeout=3600) as client:
            await client.post(URL, json={})

    stalled = stream({}, [1], end="abandoned", timing=[0, 0, 3_599_990])
    with play(tmp_path, *[unanswered("abandoned", 3_599_990)] * 2, stalled):
        for send in (lambda: asyncio.run(post()), *[lambda: httpx.post(URL, json={}, timeout=3600)] * 2):
            with pytest.raises(httpx.ReadTimeout):
                send()


@pytest.mark.parametrize("timeout", [0.05, 3600])
def test_a_call_that_was_cancelled_is_cancelled_again(tmp_path, timeout):
    async def post():
        async with httpx.AsyncClient(timeout=timeout) as client:
            await asyncio.wait_for(client.post(URL, json={}), 0.04)

    with play(tmp_path, unanswered("abandoned", 40)), pytest.raises(TimeoutError):
        asyncio.run(post())


def test_a_client_that_no_longer_gives_up_fails(tmp_path, monkeypatch):
    monkeypatch.setattr("replayer.playback.replying._PATIENCE_WITHOUT_REPLY", 0)
    with (
        pytest.raises(VerificationError, match="where it gave up when recording"),
        play(tmp_path, unanswered("abandoned", 5)),
        pytest.raises(httpx.RemoteProtocolError),
    ):
        httpx.post(URL, json={}, timeout=None)


def test_a_lost_reply_is_a_change():
    old, new = (replayer.Cassette([item]) for item in (exchange({}), unanswered("cut", 1)))
    assert [(change.old, change.new) for change in compare("", old, new, Settings())] == [("200", "no reply (cut)")]
    assert "got no reply where the cassette has a success" in objection_to(new, old)
    assert objection_to(new, replayer.Cassette(old.interactions + new.interactions)) is None


def openai_call():
    import openai

    return openai.OpenAI(api_key="k", base_url="https://llm.test/v1").chat.completions.create(model="m", messages=[])


def anthropic_call():
    import anthropic

    return anthropic.Anthropic(api_key="k").messages.create(model="m", messages=[], max_tokens=1)


def google_call():
    from google import genai

    with genai.Client(api_key="k", http_options={"retry_options": {"attempts": 3}}) as client:
        return client.models.generate_content(model="m", contents="Hi")


def bedrock_call(mode):
    import boto3
    from botocore.config import Config

    keys = {"aws_access_key_id": "a", "aws_secret_access_key": "b", "region_name": "us-east-1"}
    return boto3.client("bedrock-runtime", config=Config(retries={"mode": mode}), **keys).converse(modelId="m")


@pytest.mark.parametrize(
    "send",
    [openai_call, anthropic_call, google_call, lambda: bedrock_call("legacy"), lambda: bedrock_call("adaptive")],
    ids=["openai", "anthropic", "google", "boto3 legacy", "boto3 adaptive"],
)
def test_an_sdk_does_not_wait_to_retry(tmp_path, monkeypatch, send):
    with replayer.use() as replay:
        replay.answer_any()
        send()
    (sent,) = replay.requests
    request = replayer.Request(sent.method, sent.url, sent.headers, sent.body)
    limited = exchange({}, {"error": {"code": 429}}, status=429, reply_headers={"retry-after": "30"})
    waits = []
    monkeypatch.setattr(time, "sleep", waits.append)
    # google-genai does not retry a dropped connection.
    calls = [limited, limited if send is google_call else unanswered("cut", 1), exchange({}, {})]
    with play(tmp_path, *(replace(item, request=request) for item in calls)):
        send()
    assert len(waits) == 2
    assert max(waits) <= 0.001


def test_only_an_error_that_was_retried_tells_an_sdk_to_hurry(tmp_path):
    limited = exchange({}, status=429, reply_headers={"retry-after": "30"})
    with play(tmp_path, limited, limited):
        replies = [httpx.post(URL, json={}, headers={"x-stainless-retry-count": "0"}).headers for _ in range(2)]
    assert [(found["retry-after"], found.get("retry-after-ms")) for found in replies] == [("30", "1"), ("30", None)]
