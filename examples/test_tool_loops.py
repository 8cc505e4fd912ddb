"""The main job: each test replays a recorded conversation, and fails if the adapter's requests have changed."""

import adapter
import pytest

from replayer import ABSENT, subset

QUESTION = "What is the time in Paris?"


@pytest.mark.cassette("../cassettes/chat-tool-loop.json")
def test_chat_completions(replay):
    assert "noon" in adapter.ask_chat(QUESTION)
    assert replay.requests[0].json == subset({"tool_choice": "required", "reasoning_effort": ABSENT})


@pytest.mark.cassette("../cassettes/responses-tool-loop.json")
def test_responses():
    assert "noon" in adapter.ask_responses(QUESTION)


@pytest.mark.cassette("../cassettes/messages-tool-loop.json")
def test_messages():
    assert "noon" in adapter.ask_messages(QUESTION)
