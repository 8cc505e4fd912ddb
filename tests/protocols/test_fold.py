import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from replayer.cassette import Frame, Interaction, Request, Response
from replayer.cassette.streams import sse_event
from replayer.protocols.build import build_response
from replayer.protocols.detect import is_llm_path, protocol_of
from replayer.protocols.events import stream_events
from replayer.protocols.fold import fold, stream_problems
from replayer.protocols.reply import Reply, ToolCall, Usage
from tests.protocols.calls import CHAT, MESSAGES, RESPONSES, STREAMED, post


def sse(*events):
    return Response(200, {}, [sse_event(json.dumps(event).encode()) for event in events], "sse")


def delta(**fields):
    return {"choices": [{"index": 0, "delta": fields}]}


def piece(arguments, name=None, **fields):
    return delta(tool_calls=[{**fields, "function": {"name": name, "arguments": arguments}}])


@pytest.mark.parametrize(
    ("path", "protocol"),
    [
        ("/openai/deployments/x/chat/completions?api-version=1", "chat"),
        ("/v1/projects/p/locations/l/publishers/anthropic/models/claude@1:streamRawPredict", "messages"),
        ("/v1/messages?beta=true", "messages"),
        ("/model/arn:aws:bedrock:r:1:inference-profile/x/converse-stream", "converse"),
        ("/ws/google.ai.generativelanguage.v1beta.GenerativeService.BidiGenerateContent", "gemini live"),
        ("/v1beta1/projects/p/locations/global/interactions", "interactions"),
        # An application's own, since they name no model.
        ("/api/chat", None),
        ("/v2/chat", None),
        ("/v1/threads/t/messages", None),
        ("/v1/messages/count_tokens", None),
        ("/model/titan/invoke", None),
    ],
)
def test_protocol_of(path, protocol):
    assert getattr(protocol_of(post(path)), "name", None) == protocol


def test_llm_paths():
    assert all(map(is_llm_path, ["/api/chat", "/v1/embeddings", "/completion", "/v1/responses"]))
    assert not any(map(is_llm_path, ["/health", "/api/users", "/v1/responses-archive"]))


@pytest.mark.parametrize(
    "events",
    [
        [
            piece('{"x"', "f", index=0, id="a"),
            piece("{", "g", index=1, id="b"),
            piece(":1}", index=0),
            piece("}", index=1),
        ],
        [piece('{"x"', "f", index=0, id="a"), piece(":1}", index=0, id="z"), None, piece("{}", "g", index=1, id="b")],
        [piece('{"x":1}', "f", index=0, id="a"), piece("{}", "g", index=0, id="b")],
        [piece('{"x"', "f", id="a"), piece(":1}"), piece("", "g", id="b")],
        [piece('{"x"', "f", index=0, id="a"), piece(":1}", "f", index=0, id="a"), piece("{}", "g", index=1, id="b")],
    ],
    ids=["interleaved", "changing id and null", "one index", "no index", "repeated name"],
)
def test_odd_chat_tool_calls(events):
    assert fold(Interaction(CHAT, sse(*events)))[0].tool_calls == [ToolCall("f", {"x": 1}, "a"), ToolCall("g", {}, "b")]


def test_chat_content_as_parts_and_usage_inside_a_choice():
    thinking = [{"type": "thinking", "thinking": [{"type": "text", "text": "Hm"}]}]
    usage = {"choices": [{"usage": {"prompt_tokens": 1, "completion_tokens": 2}}]}
    events = sse(delta(content=""), delta(content=thinking), delta(content=thinking), delta(content="Hi"), usage)
    assert fold(Interaction(CHAT, events)) == [Reply("Hi", "HmHm", stop="", usage=Usage(1, 2))]


def test_gemini_live():
    frames = [
        ("client", {"setup": {}}),
        ("server", {"setupComplete": {}}),
        ("server", {"toolCall": {"functionCalls": [{"name": "f", "args": {"a": 1}, "id": "c"}]}}),
        ("client", {"toolResponse": {}}),
        ("server", {"serverContent": {"modelTurn": {"parts": [{"inlineData": {"data": "AAAA"}}]}}}),
        ("server", {"serverContent": {"outputTranscription": {"text": "Sun"}}}),
        ("server", {"serverContent": {"outputTranscription": {"text": "ny"}}}),
        ("server", {"serverContent": {"turnComplete": True}, "usageMetadata": {"responseTokenCount": 3}}),
    ]
    socket = [Frame(sender, json.dumps(data).encode(), binary=True) for sender, data in frames]
    assert fold(Interaction(Request("GET", "/ws/x.BidiGenerateContent"), Response(101), socket)) == [
        Reply(tool_calls=[ToolCall("f", {"a": 1}, "c")]),
        Reply("Sunny", usage=Usage(0, 3)),
    ]


def test_shell_and_patch_calls_are_tool_calls_unless_the_provider_ran_them():
    output = [
        {"type": "shell_call", "call_id": "hosted", "action": {"commands": ["pwd"]}},
        {"type": "shell_call_output", "call_id": "hosted", "output": []},
        {"type": "shell_call", "call_id": "a", "action": {"commands": ["ls"]}},
        {"type": "local_shell_call", "call_id": "b", "action": {"command": ["ls"]}},
        {"type": "apply_patch_call", "call_id": "c", "operation": {"type": "delete_file", "path": "x"}},
    ]
    done = {"type": "response.completed", "response": {"status": "completed", "output": output}}
    calls = [
        ToolCall("shell", {"commands": ["ls"]}, "a"),
        ToolCall("local_shell", {"command": ["ls"]}, "b"),
        ToolCall("apply_patch", {"type": "delete_file", "path": "x"}, "c"),
    ]
    assert fold(Interaction(RESPONSES, sse(done))) == [Reply(tool_calls=calls)]


def test_an_unknown_api_is_read_by_its_field_names():
    lines = [b'{"message":{"content":"Sun"}}\n', b'{"message":{"content":"ny"},"done_reason":"stop"}\n']
    assert fold(Interaction(post("/api/chat"), Response(200, {}, lines, "ndjson"))) == [Reply("Sunny")]


@pytest.mark.parametrize(
    ("request_", "dropped", "problem"),
    [
        (MESSAGES, "content_block_start", "content_block_delta comes for block 0, which is not open"),
        (MESSAGES, "content_block_stop", "block 0 has no content_block_stop"),
        (RESPONSES, "response.created", "it does not begin with response.created"),
        (RESPONSES, "response.output_item.done", "an output item has no response.output_item.done"),
    ],
)
def test_stream_problems(request_, dropped, problem):
    events = stream_events(build_response(Reply("Hi"), request_))
    assert problem in stream_problems(request_, sse(*(event for event in events if event["type"] != dropped)))


def places(value):
    children = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    for key, child in children:
        yield value, key
        yield from places(child)


@settings(derandomize=True, deadline=None, max_examples=300, database=None)
@given(st.sampled_from(list(STREAMED)), st.randoms(use_true_random=False))
def test_no_value_of_the_wrong_type_breaks_a_fold(name, random):
    request = STREAMED[name]
    events = stream_events(build_response(Reply("a b", "c", "d", [ToolCall("f", {"x": 1})]), request))
    for holder, key in random.sample(list(places(events)), 8):
        holder[key] = random.choice([None, 1, "x", [], {}, [None], [{}], {"type": []}, True])
    assert isinstance(fold(Interaction(request, sse(*events)))[0].text, str)
    assert isinstance(stream_problems(request, sse(*events)), list)
