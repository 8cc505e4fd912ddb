"""Real recordings, replayed through the server and the real SDKs. Skipped where the corpus is absent."""

import json
import re

import httpx
import pytest
from websockets.sync.client import connect

import replayer
from replayer import CassetteError
from replayer.cassette import jsontext
from replayer.cassette.writer import encode_cassette
from replayer.match.urls import split_origin
from replayer.placeholders import PLACEHOLDER, with_stand_ins
from replayer.playback.playback import Playback
from replayer.playback.sent import SentRequest
from replayer.protocols.auth import is_token_exchange
from replayer.protocols.fold import fold
from replayer.scrub.scrubber import Scrubber
from replayer.settings import Settings
from replayer.store.files import find_recordings
from tests.support import CORPUS

FILES = find_recordings([CORPUS]) if CORPUS.is_dir() else []


def each(files):
    return pytest.mark.parametrize("path", files, ids=lambda path: str(path.relative_to(CORPUS)))


def imported(path, folder):
    try:
        source = replayer.load(path)
    except CassetteError as refusal:
        assert re.search("gRPC|no URL", str(refusal))
        pytest.skip("refused with its reason")
    (folder / "c.json").write_bytes(encode_cassette(Scrubber(Settings(), {}).scrub(source)))
    return folder / "c.json"


def echo_all(replay, interactions):
    with httpx.Client(base_url=replay.url) as client:
        for item in interactions:
            request, target = item.request, split_origin(item.request.url)[1]
            headers = {name: value.replace("\n", ", ").encode() for name, value in request.headers.items()}
            if item.frames is not None:
                with connect(
                    replay.url.replace("http", "ws") + target, additional_headers=request.headers, max_size=None
                ) as socket:
                    for frame in item.frames:
                        data = frame.data if frame.binary else frame.text
                        if frame.sender == "client":
                            socket.send(data)
                        else:
                            assert socket.recv(10) == data
            else:
                reply = client.request(request.method, target, headers=headers, content=request.body)
                assert reply.status_code == item.response.status, reply.text
                body = with_stand_ins(item.response.body.decode("latin-1")).encode("latin-1")
                assert reply.content == body or is_token_exchange(request)


@each([path for path in FILES if path.parent.name == "opencode"])
def test_version_1_replays_its_own_requests(path):
    with replayer.use(path) as replay:
        echo_all(replay, replayer.load(path).interactions)


@each(FILES)
def test_an_import_replays_for_a_client_that_echoes(path, tmp_path):
    path = imported(path, tmp_path)
    with replayer.use(path) as replay:
        echo_all(replay, replayer.load(path).interactions)


def leaves(value, path=()):
    if isinstance(value, dict | list):
        for key, child in value.items() if isinstance(value, dict) else enumerate(value):
            yield from leaves(child, (*path, key))
    else:
        yield path, value


def with_leaf(value, path, leaf):
    if not path:
        return leaf
    copy = value.copy()
    copy[path[0]] = with_leaf(value[path[0]], path[1:], leaf)
    return copy


@each(FILES)
def test_changing_any_one_value_is_a_mismatch(path, tmp_path):
    cassette = replayer.load(imported(path, tmp_path))
    for item in cassette.interactions:
        request, body = item.request, jsontext.parse(item.request.body)
        if body is jsontext.NOT_JSON or is_token_exchange(request):
            continue
        playback = Playback(replayer.Cassette([item], partial_headers=True), "c", Settings())

        def matches(value, request=request, playback=playback):
            sent = SentRequest(request.method, request.url, request.headers, json.dumps(value).encode())
            return playback.recordings.find(sent, socket=False) is not None

        for place, leaf in leaves(body):
            if not PLACEHOLDER.fullmatch(str(leaf)):
                assert not matches(with_leaf(body, place, f"changed {leaf}")), place
        assert matches(body)


def through_openai(request):
    from openai import OpenAI

    chunks = OpenAI().chat.completions.create(**request.json)
    return "".join(choice.delta.content or "" for chunk in chunks for choice in chunk.choices)


def through_anthropic(request):
    from anthropic import Anthropic

    required = {name: request.json[name] for name in ("model", "messages", "max_tokens", "stream")}
    events = Anthropic(default_headers=request.headers).messages.create(**required, extra_body=request.json)
    return "".join(event.delta.text for event in events if event.type == "content_block_delta")


def through_gemini(request):
    from google import genai

    model = re.search(r"models/(.*):", request.url)[1]
    config = {"http_options": {"extra_body": request.json, "api_version": "v1beta"}}
    with genai.Client() as client:
        chunks = client.models.generate_content_stream(model=model, contents=request.json["contents"], config=config)
        return "".join(chunk.text for chunk in chunks)


def through_bedrock(request):
    from urllib.parse import unquote

    import boto3

    model = unquote(re.search(r"model/(.*)/converse", request.url)[1])
    reply = boto3.Session().client("bedrock-runtime").converse(modelId=model, **request.json)
    return "".join(block.get("text", "") for block in reply["output"]["message"]["content"])


@pytest.mark.parametrize(
    ("name", "send", "in_place"),
    [
        ("opencode/openai-chat--drives-a-tool-loop-end-to-end.json", through_openai, True),
        ("opencode/openai-chat--drives-a-tool-loop-end-to-end.json", through_openai, False),
        ("opencode/anthropic-messages--streams-text.json", through_anthropic, True),
        ("opencode/anthropic-messages--streams-text.json", through_anthropic, False),
        ("opencode/gemini--streams-text.json", through_gemini, False),
        ("vcr/pydantic-ai--bedrock--bedrock_model_thinking_part_anthropic.yaml", through_bedrock, False),
    ],
)
def test_samples_replay_through_the_real_sdks_with_no_key(corpus, tmp_path, name, send, in_place):
    path = corpus / name if in_place else imported(corpus / name, tmp_path)
    with replayer.use(path):
        said = [send(item.request) for item in replayer.load(path).interactions]
    assert said == [reply.text for item in replayer.load(corpus / name).interactions for reply in fold(item)]
    assert any(said)
