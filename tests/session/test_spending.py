import json

import pytest

from replayer.cassette import Frame, Interaction, Request, Response
from replayer.session.recording.spending import spending_lines, spending_on
from tests.proof.runs import answer, post


def lines(*live):
    return spending_lines(spending_on(live, [], str))


@pytest.mark.parametrize(
    ("url", "reply"),
    [
        (
            "https://api.anthropic.com/v1/messages",
            {
                "usage": {
                    "input_tokens": 1,
                    "cache_read_input_tokens": 90,
                    "cache_creation_input_tokens": 9,
                    "output_tokens": 30,
                }
            },
        ),
        (
            "https://generativelanguage.googleapis.com/v1beta/models/m:generateContent",
            {
                "usageMetadata": {
                    "promptTokenCount": 100,
                    "cachedContentTokenCount": 90,
                    "candidatesTokenCount": 5,
                    "thoughtsTokenCount": 25,
                }
            },
        ),
        (
            "https://api.openai.com/v1/chat/completions",
            {"usage": {"prompt_tokens": 100, "prompt_tokens_details": {"cached_tokens": 90}, "completion_tokens": 30}},
        ),
        (
            "https://api.x.ai/v1/chat/completions",
            {
                "usage": {"prompt_tokens": 100, "completion_tokens": 5, "total_tokens": 130}
                | {"completion_tokens_details": {"reasoning_tokens": 25}}
            },
        ),
        (
            "https://api.anthropic.com/v1/messages",
            {
                "usage": {"input_tokens": 10, "output_tokens": 5}
                | {
                    "iterations": [
                        {"type": "compaction", "input_tokens": 80, "cache_read_input_tokens": 10, "output_tokens": 25},
                        {"type": "message", "input_tokens": 10, "output_tokens": 5},
                    ]
                }
            },
        ),
    ],
)
def test_cached_and_thinking_tokens_count_once(url, reply):
    assert lines(Interaction(post({"model": "m"}, url), answer(reply))) == ["m: 1 live call (100 tokens in, 30 out)"]


def test_each_turn_on_a_websocket_is_a_call_to_the_model_that_it_names():
    done = {"type": "response.completed", "response": {"usage": {"input_tokens": 10, "output_tokens": 2}}}
    turn = [("client", {"type": "response.create", "model": "m"}), ("server", done)]
    frames = [Frame(sender, json.dumps(event).encode()) for sender, event in turn * 2]
    socket = Interaction(Request("GET", "wss://api.openai.com/v1/responses"), Response(101), frames)
    assert lines(socket) == ["m: 2 live calls (20 tokens in, 4 out)"]
