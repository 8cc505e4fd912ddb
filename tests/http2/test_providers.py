"""What the providers' gRPC replies fold into."""

import json

from replayer import Reply, ToolCall, Usage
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
