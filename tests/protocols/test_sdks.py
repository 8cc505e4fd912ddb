import json
from functools import partial

import pytest

from replayer.cassette import Request, Response
from replayer.errors import CassetteError
from replayer.protocols.build import build_frames, build_response
from replayer.protocols.detect import protocol_of
from replayer.protocols.fold import fold, is_finished, stream_problems
from replayer.protocols.reply import Error, Reply, ToolCall, Usage
from replayer.store.files import find_recordings, load
from tests.protocols.sdks import SDKS, openai_client

CALLS = [ToolCall("weather", {"city": "São Paulo"}, "call_a"), ToolCall("clock", {}, "call_b")]
FULL = Reply("Sunny in 東京: yes", "Let me think", "c2lnbmVk", CALLS, usage=Usage(12, 7))
every_sdk = pytest.mark.parametrize("sdk", SDKS.values(), ids=SDKS)


@every_sdk
@pytest.mark.parametrize("streamed", [True, False])
@pytest.mark.parametrize("reply", [FULL, Reply("Hi"), Reply(tool_calls=CALLS)], ids=["full", "text", "calls"])
def test_sdks_validate_and_accumulate_built_replies(sdk, streamed, reply):
    assert sdk(partial(build_response, reply), streamed) == reply


@every_sdk
def test_sdks_raise_built_errors(sdk):
    with pytest.raises(Exception, match="No such thing"):
        sdk(partial(build_response, Reply(error=Error(400, "No such thing"))), True)


@every_sdk
def test_sdks_raise_an_error_inside_a_stream(sdk):
    with pytest.raises(Exception, match="Overloaded"):
        sdk(partial(build_response, Reply("So far", error=Error(200, "Overloaded"))), True)


def test_realtime_frames_are_valid_events():
    from openai.types.realtime import RealtimeServerEvent
    from pydantic import TypeAdapter

    adapter = TypeAdapter(RealtimeServerEvent)
    frames = build_frames(FULL, Request("GET", "/v1/realtime"), b"{}")
    assert [adapter.validate_python(json.loads(frame)).type for frame in frames][-1] == "response.done"


def test_default_replies_to_other_calls():
    client = openai_client(partial(build_response, Reply("Hi", usage=Usage(5))), strict=False)
    assert [
        len(item.embedding) for item in client.embeddings.create(model="m", input=["a", "b"], dimensions=3).data
    ] == [3, 3]
    assert client.responses.input_tokens.count(model="m", input="a").input_tokens == 5
    assert [chunk.choices[0].text for chunk in client.completions.create(model="m", prompt="a", stream=True)] == ["Hi"]
    assert list(client.models.list()) == []


def test_folds_agree_with_the_sdks_on_real_streams(corpus):
    checked = set()
    for path in find_recordings([corpus / "opencode", corpus / "vcr"]):
        try:
            interactions = load(path).interactions
        except CassetteError:
            continue
        for item in interactions:
            replies, protocol = fold(item), getattr(protocol_of(item.request), "name", None)
            framing = item.response and item.response.framing
            if protocol not in SDKS or framing != ("aws" if protocol == "converse" else "sse") or replies[0].error:
                continue
            if not is_finished(item.request, item.response):
                continue
            # Snowflake really does send none.
            assert set(stream_problems(item.request, item.response)) <= {"no chunk has a finish_reason"}, path.name
            response = Response(200, {"content-type": "text/event-stream"}, item.response.chunks)
            try:
                ours, theirs = replies[0], SDKS[protocol](lambda _, response=response: response, True, strict=False)
            except TypeError:
                continue  # OpenAI's accumulator can't take a tool call with no index, which other providers send.
            assert (ours.text, ours.tool_calls) == (theirs.text, theirs.tool_calls), path.name
            assert theirs.reasoning in ("", ours.reasoning), path.name
            assert theirs.usage in (Usage(), ours.usage), path.name
            checked.add(protocol)
    assert checked == set(SDKS)
