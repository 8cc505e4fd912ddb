"""What the providers' gRPC replies fold into, and the replies that are built for them."""

import json

import grpc
import pytest
import xai_sdk
from xai_sdk.chat import system, user

import replayer
from replayer import Error, Reply, ToolCall, Usage, VerificationError
from replayer.cassette import Interaction, Request, Response
from replayer.protocols.build import build_response
from replayer.protocols.fold import fold

HEADERS = {"content-type": "application/grpc"}


def test_an_xai_stream():
    call = {"id": "call_1", "function": {"name": "weather", "arguments": '{"city":"Oslo"}'}}
    events = [
        {"outputs": [{"delta": {"reasoning_content": "Hm", "content": "One "}}]},
        {"outputs": [{"delta": {"content": "moment", "tool_calls": [call]}}]},
        {"outputs": [{"finish_reason": "REASON_TOOL_CALLS"}], "usage": {"prompt_tokens": 5, "completion_tokens": 3}},
    ]
    response = Response(200, HEADERS, [json.dumps(event).encode() + b"\n" for event in events], "ndjson")
    request = Request("POST", "https://api.x.ai/xai_api.Chat/GetCompletionChunk", HEADERS, b"{}")
    calls = [ToolCall("weather", {"city": "Oslo"}, "call_1")]
    assert fold(Interaction(request, response)) == [Reply("One moment", "Hm", tool_calls=calls, usage=Usage(5, 3))]


def test_a_reply_built_for_vertex_has_one_message_on_each_line():
    request = Request("POST", "/google.cloud.aiplatform.v1.PredictionService/StreamGenerateContent", HEADERS, b"{}")
    response = build_response(Reply("Sunny in Oslo"), request)
    assert all("candidates" in json.loads(line) for line in response.body.splitlines())
    assert fold(Interaction(request, response))[0].text == "Sunny in Oslo"


def xai_chat(*messages):
    return xai_sdk.Client(api_key="made-up", timeout=10).chat.create(model="grok", messages=messages)


@pytest.mark.parametrize("streamed", [True, False])
def test_xai_sdk_reads_a_built_reply(streamed):
    with replayer.use() as replay:
        replay.answer_any(
            Reply("Sunny now", "Hm", "sig", [ToolCall("weather", {"city": "Oslo"})], usage=Usage(5, 3, 2))
        )
        chat = xai_chat(user("Weather?"))
        got = list(chat.stream())[-1][0] if streamed else chat.sample()
    assert (got.content, got.reasoning_content, got.encrypted_content) == ("Sunny now", "Hm", "sig")
    assert [(call.function.name, call.function.arguments) for call in got.tool_calls] == [
        ("weather", '{"city":"Oslo"}')
    ]
    assert (got.finish_reason, got.usage.total_tokens, got.usage.cached_prompt_text_tokens) == (
        "REASON_TOOL_CALLS",
        8,
        2,
    )


def test_an_error_inside_a_built_stream_is_the_calls_status():
    heard = []
    with replayer.use() as replay, pytest.raises(grpc.RpcError) as raised:
        replay.answer_any(Reply("So far", error=Error(200, "Überlastet")))
        for _, chunk in xai_chat(user("Hi")).stream():
            heard.append(chunk.content)
    assert (heard, raised.value.code().name, raised.value.details()) == (["So", " far"], "INTERNAL", "Überlastet")


def test_stable_prefix_on_xai():
    def converse(later_rules):
        with replayer.use(stable_prefix=True) as replay:
            replay.answer_any()
            first = xai_chat(system("It is 09:00."), user("Hi")).sample()
            xai_chat(system(later_rules), user("Hi")).append(first).append(user("More")).sample()

    converse("It is 09:00.")
    with pytest.raises(VerificationError, match=r"(?s)stable_prefix.*messages\[0\]\.content\[0\]\.text"):
        converse("It is 09:01.")
