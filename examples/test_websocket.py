"""Responses over WebSocket, on the real SDK: one recorded conversation, and what a provider won't do on demand."""

from contextlib import closing

import pytest
from adapter import MODEL, PARAMETERS, TOOL, get_time
from openai import OpenAI, omit
from socket_adapter import Conversation
from socket_server import PORT

from replayer import ABSENT, Error, Reply, subset

FIRST_TURN = [{"client": {"previous_response_id": ABSENT}}, {"server": Reply("One")}]
FULL_CONTEXT = {"previous_response_id": ABSENT, "input": [{"role": "user"}, {"role": "assistant"}, {"content": "Two?"}]}


@pytest.mark.cassette("../cassettes/responses-websocket.json", local=[f"localhost:{PORT}"])
def test_a_tool_call_is_continued_on_one_socket(replay):
    client = OpenAI(base_url=f"http://127.0.0.1:{PORT}/v1")
    with closing(Conversation(client, MODEL, [{"type": "function", **TOOL, "parameters": PARAMETERS}])) as conversation:
        assert "noon" in conversation.ask("What is the time in Paris?", get_time)
    assert len(replay.connections) == 1
    assert replay.frames[1].json == subset({"input": [{"type": "function_call_output", "output": "noon"}]})


def test_a_reconnect_sends_the_full_context(replay):
    replay.expect("WS", "/responses", frames=[*FIRST_TURN, {"client": {}}, {"close": 1006}])
    replay.expect("WS", "/responses", frames=[{"client": FULL_CONTEXT}, {"server": Reply("Two")}])
    with closing(Conversation(OpenAI(), "gpt-5")) as conversation:
        assert [conversation.ask("One?"), conversation.ask("Two?")] == ["One", "Two"]
    assert len(replay.connections) == 2


def test_a_rejected_continuation_is_sent_again_in_full(replay):
    rejection = Reply(error=Error(400, "Not found.", code="previous_response_not_found"))
    second_turn = [{"client": {"input": [{"content": "Two?"}]}}, {"server": rejection}]
    replay.expect(
        "WS", "/responses", frames=[*FIRST_TURN, *second_turn, {"client": FULL_CONTEXT}, {"server": Reply("Two")}]
    )
    with closing(Conversation(OpenAI(), "gpt-5")) as conversation:
        assert [conversation.ask("One?"), conversation.ask("Two?")] == ["One", "Two"]


def test_azure_headers(replay):
    replay.answer_any()
    client = OpenAI(base_url="https://example.openai.azure.com/openai/v1")
    Conversation(client, "gpt-5", extra_headers={"api-key": "test", "Authorization": omit}).close()
    assert replay.connections[0].headers == subset({"api-key": "test", "openai-beta": ABSENT, "authorization": ABSENT})
