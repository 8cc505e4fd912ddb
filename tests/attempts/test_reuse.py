"""Which recorded calls may stand in for live ones."""

import json
from base64 import b64encode
from random import Random

import pytest

from replayer import Reply, Request, ToolCall
from replayer.cassette import Cassette, Interaction
from replayer.protocols.build import build_response
from replayer.scrub.scrubber import Scrubber
from replayer.session.recording.reuse import is_stateless, provider_only
from replayer.settings import Settings

CHAT, RESPONSES = "https://api.openai.com/v1/chat/completions", "https://api.openai.com/v1/responses"
MESSAGES = "https://api.anthropic.com/v1/messages"
GEMINI = "https://generativelanguage.googleapis.com/v1beta/models/m:generateContent"


def post(url, **body):
    return Request("POST", url, {"content-type": "application/json"}, json.dumps({"model": "m"} | body).encode())


@pytest.mark.parametrize(
    ("url", "tool", "is_reused"),
    [
        (RESPONSES, {"type": "function", "name": "container"}, True),
        (RESPONSES, {"type": "code_interpreter", "container": {"type": "auto"}}, True),
        (RESPONSES, {"type": "code_interpreter", "container": "cntr_1"}, False),
        (RESPONSES, {"type": "shell", "environment": {"type": "container_auto"}}, True),
        (RESPONSES, {"type": "shell", "environment": {"type": "container_reference", "container_id": "c"}}, False),
        (RESPONSES, {"type": "mcp", "server_url": "https://shop.test"}, False),
        (CHAT, {"type": "function", "function": {"name": "mcp"}}, True),
        (CHAT, {"type": "mcp", "server_url": "https://shop.test"}, False),
        (GEMINI, {"googleSearch": {}}, True),
        (GEMINI, {"mcpServers": [{"name": "shop"}]}, False),
        (GEMINI, {"mcp_servers": [{"name": "shop"}]}, False),
    ],
)
def test_a_tool_that_the_provider_runs_may_leave_state(url, tool, is_reused):
    assert is_stateless(post(url, tools=[tool])) == is_reused


@pytest.mark.parametrize("url", [CHAT, MESSAGES])
def test_a_call_in_an_existing_container_leaves_state(url):
    assert is_stateless(post(url))
    assert not is_stateless(post(url, container="container_1"))


@pytest.mark.parametrize("size", [0, 30, 31, 54, 2000])
def test_a_signature_in_a_tool_calls_id_is_the_providers_own(size):
    signature = b64encode(Random(size).randbytes(size)).decode()
    call = ToolCall("look", id="call_e4136b307fb5acd04dbe1a875731" + f"__thought__{signature}" * bool(size))
    first = Interaction(post(CHAT), build_response(Reply(tool_calls=[call]), post(CHAT)))
    second = Interaction(post(CHAT, messages=[{"role": "tool", "tool_call_id": call.id}]), None)
    first, second = Scrubber(Settings(), {}).scrub(Cassette([first, second])).interactions
    saved = first.response.json["choices"][0]["message"]["tool_calls"][0]["id"]
    assert saved == second.request.json["messages"][0]["tool_call_id"]
    assert all(part not in saved for part in call.id.split("__thought__"))
    assert any(value in second.request.body for value in provider_only([first])) == bool(size)
