"""`answer_any` and `replayer record --reply` say the same on a WebSocket."""

import asyncio
import json

import pytest
from websockets.sync.client import connect

from replayer import Reply, ToolCall, Usage
from replayer.capture.canned import CannedProvider
from replayer.cassette import Request
from replayer.errors import UsageError
from replayer.protocols.build import build_frames
from replayer.protocols.reply import Error
from tests.protocols.calls import LIVE

LIVE_PATH = "/ws/x.BidiGenerateContent"


def test_a_tool_loop_on_gemini_live(replay):
    from google import genai

    calling = Reply(tool_calls=[ToolCall("weather", {"city": "Oslo"})])
    replay.answer_any(lambda frame: Reply("It rains", usage=Usage(3, 2)) if "tool_response" in frame.json else calling)

    async def converse():
        async with asyncio.timeout(10), genai.Client(api_key="k").aio.live.connect(model="m") as session:
            await session.send_client_content(turns={"parts": [{"text": "Hello"}]}, turn_complete=False)
            await session.send_realtime_input(text="Weather?")
            [call] = (await anext(session.receive())).tool_call.function_calls
            await session.send_tool_response(function_responses={"id": call.id, "name": call.name, "response": {}})
            return call, [message async for message in session.receive()]

    call, messages = asyncio.run(converse())
    assert (call.name, call.args) == ("weather", {"city": "Oslo"})
    assert "".join(message.text or "" for message in messages) == "It rains"
    assert messages[-1].usage_metadata.response_token_count == 2


def test_gemini_live_has_no_error_frame():
    with pytest.raises(UsageError, match="by closing"):
        build_frames(Reply(error=Error(429)), Request("GET", LIVE), b"{}")


@pytest.mark.parametrize(
    ("path", "sent", "first", "last"),
    [
        (
            LIVE_PATH,
            [{"setup": {}}, {"realtimeInput": {"audio": {}}}, {"clientContent": {"turnComplete": True}}],
            "setupComplete",
            "turnComplete",
        ),
        (
            "/v1/realtime",
            [{"type": "session.update", "session": {}}, {"type": "response.cancel"}, {"type": "response.create"}],
            "session.created",
            "response.done",
        ),
    ],
)
def test_the_canned_provider_agrees_with_answer_any(replay, path, sent, first, last):
    def heard_from(url):
        with connect(url.replace("http", "ws", 1) + path, proxy=None) as socket:
            for message in sent:
                socket.send(json.dumps(message))
            heard = [socket.recv(10)]
            while last not in str(heard[-1]):
                heard.append(socket.recv(10))
        assert first in str(heard[0])
        return [(type(frame), json.loads(frame).get("type"), list(json.loads(frame))) for frame in heard]

    replay.answer_any("Hi")
    with CannedProvider("Hi") as canned:
        assert heard_from(canned.answer(Request("GET", path), True)) == heard_from(replay.url)
