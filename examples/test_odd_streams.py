"""Streams that some provider has sent, faults, and cancelling."""

import pytest
from anthropic import Anthropic
from openai import APIError, AsyncOpenAI, OpenAI

from replayer import Reply, subset

CALL = {"model": "m", "messages": [{"role": "user", "content": "Hello"}], "stream": True}


def read_stream():
    """An adapter's stream reader."""
    said = {"text": "", "calls": {}, "stop": None, "tokens": None}
    for chunk in filter(None, OpenAI().chat.completions.create(**CALL)):
        for choice in chunk.choices:
            said["text"] += choice.delta.content or ""
            said["stop"] = choice.finish_reason or said["stop"]
            said["tokens"] = getattr(choice, "usage", {}).get("total_tokens", said["tokens"])
            for part in choice.delta.tool_calls or ():
                said["calls"].setdefault(part.index, [part.id, ""])[1] += part.function.arguments
    return said


def chunk(finish_reason=None, usage=None, **delta):
    return {
        "choices": [{"index": 0, "delta": delta, "finish_reason": finish_reason} | ({"usage": usage} if usage else {})]
    }


def call(index, call_id, arguments):
    return chunk(tool_calls=[{"index": index, "id": call_id, "function": {"arguments": arguments}}])


ODD_STREAMS = {
    "a null chunk": ([chunk(content="a"), None, chunk("stop", content="b")], {"text": "ab"}),
    "no finish reason": ([chunk(content="a")], {"text": "a", "stop": None}),
    "an unknown finish reason": ([chunk("network_error")], {"stop": "network_error"}),
    "ids that change": ([call(0, "first", "{"), call(0, "second", "}")], {"calls": {0: ["first", "{}"]}}),
    "interleaved calls": (
        [call(0, "a", "[1"), call(1, "b", "[2"), call(0, None, "]"), call(1, None, "]")],
        {"calls": {0: ["a", "[1]"], 1: ["b", "[2]"]}},
    ),
    "usage inside a choice": ([chunk("stop", usage={"total_tokens": 7})], {"tokens": 7}),
}


@pytest.mark.parametrize(("events", "expected"), ODD_STREAMS.values(), ids=ODD_STREAMS)
def test_odd_streams(replay, events, expected):
    replay.expect("POST", "/chat/completions", events=[*events, "[DONE]"])
    assert read_stream() == subset(expected)


@pytest.mark.cassette(chunk=["event", "byte", 7, "random:1"])
def test_any_chunking(replay):
    replay.answer_any("Grüße aus 東京")
    assert read_stream()["text"] == "Grüße aus 東京"


def test_overloaded_and_then_success(replay):
    replay.answer_any("Hi")
    replay.faults.status(529, times=2)
    assert Anthropic().messages.create(model="m", messages=CALL["messages"], max_tokens=9).content[0].text == "Hi"
    assert len(replay.requests) == 3


def test_an_error_inside_a_200(replay):
    replay.answer_any(Reply("Never finished"))
    replay.faults.error_event(after=1, message="Overloaded")
    with pytest.raises(APIError, match="Overloaded"):
        read_stream()


@pytest.mark.asyncio
async def test_cancelling_closes_the_connection(replay):
    replay.answer_any()
    replay.faults.hold(after=1)
    async with await AsyncOpenAI().chat.completions.create(**CALL) as stream:
        await anext(stream)
    await replay.wait_for_hangup_async()
