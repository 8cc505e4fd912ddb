from base64 import b64encode

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from replayer.cassette import Frame, Interaction, Request, Response
from replayer.cassette.wire import make_response
from replayer.errors import UsageError
from replayer.protocols.build import build_frames, build_response, error_event
from replayer.protocols.detect import protocol_of
from replayer.protocols.fold import fold, is_finished, stream_problems
from replayer.protocols.reply import Error, Reply, ToolCall, Usage
from tests.protocols.calls import CHAT, LIVE, RESPONSES, STREAMED, WHOLE, as_carried, post

EVERY = STREAMED | WHOLE
words = st.text(max_size=20)
names = st.from_regex(r"[a-z]{1,8}", fullmatch=True)
calls = st.builds(ToolCall, names, st.dictionaries(words, words | st.integers(-9, 9) | st.none(), max_size=2), names)
replies = st.builds(
    Reply,
    words,
    words,
    st.binary(max_size=9).map(lambda blob: b64encode(blob).decode()),
    st.lists(calls, max_size=3),
    st.sampled_from([None, "length", "content_filter", "unheard_of"]),
    st.builds(Usage, *[st.integers(0, 999)] * 4),
)


def folded(request, response):
    # Through the bytes, as a client would get it.
    return fold(Interaction(request, make_response(request, response.status, response.headers, response.body)))


@settings(derandomize=True, deadline=None, max_examples=100, database=None)
@given(replies)
def test_folding_a_built_reply_gives_back_its_input(reply):
    for name, request in EVERY.items():
        response = build_response(reply, request)
        assert folded(request, response) == [as_carried(reply, protocol_of(request).name)], name
        assert stream_problems(request, response) == [], name


@pytest.mark.parametrize("request_", EVERY.values(), ids=EVERY)
def test_errors(request_):
    has_codes = protocol_of(request_).name not in ("cohere", "ollama")
    reply = Reply(error=Error(429, "Slow down", "too_fast" if has_codes else ""))
    assert folded(request_, build_response(reply, request_)) == [reply]


@pytest.mark.parametrize("request_", STREAMED.values(), ids=STREAMED)
def test_an_error_inside_a_stream(request_):
    [reply] = folded(request_, build_response(Reply("So far", error=Error(200, "Overloaded")), request_))
    assert (reply.text, reply.stop, reply.error.status, reply.error.message) == ("So far", "", 200, "Overloaded")
    whole = build_response(Reply("Hi there"), request_)
    broken = Response(200, whole.headers, [whole.chunks[0], error_event(request_, "Oops")], whole.framing)
    assert folded(request_, broken)[0].error.message == "Oops"


@pytest.mark.parametrize("request_", STREAMED.values(), ids=STREAMED)
def test_a_stream_is_finished_only_at_its_last_event(request_):
    whole = build_response(Reply("Sunny and warm"), request_)
    has_a_tail = whole.framing == "array" or protocol_of(request_).name in ("cohere", "interactions")
    cut = msgspec.structs.replace(whole, chunks=whole.chunks[: -2 if has_a_tail else -1])
    assert is_finished(request_, whole)
    assert not is_finished(request_, cut)
    assert "it ends before its last event" in stream_problems(request_, cut)
    assert folded(request_, cut)[0].text.startswith("Sunny and")


@pytest.mark.parametrize("path", ["/v1/responses", "/v1/realtime", LIVE])
def test_websocket_turns(path):
    request = Request("GET", path)
    turns = [Reply(tool_calls=[ToolCall("f", {"a": 1}, "c")]), Reply("Done", usage=Usage(3, 4, 2))]
    frames, asked = [], b'{"type":"response.create"}'
    for serial, reply in enumerate(turns):
        answer = build_frames(reply, request, asked, serial=serial)
        frames += [Frame("client", asked), *(Frame("server", data) for data in answer)]
    assert fold(Interaction(request, Response(101), frames)) == turns


def test_ids_differ_between_turns_and_not_between_runs():
    reply = Reply(tool_calls=[ToolCall("f"), ToolCall("f")])
    first, again, second = (folded(CHAT, build_response(reply, CHAT, serial=n))[0] for n in (0, 0, 1))
    assert first == again
    assert len({call.id for call in first.tool_calls + second.tool_calls}) == 4


def test_broken_arguments_are_sent_as_they_are_where_the_protocol_can():
    reply = Reply(tool_calls=[ToolCall("f", '{"a": ', "c")])
    assert folded(RESPONSES, build_response(reply, RESPONSES)) == [reply]
    with pytest.raises(UsageError, match="those of f are not"):
        build_response(reply, WHOLE["whole gemini"])


def test_misuse_is_named():
    with pytest.raises(UsageError, match="can't answer POST /v1/files"):
        build_response(Reply(), post("/v1/files"))
    with pytest.raises(UsageError, match=r"usage=Usage\(input, output\)"):
        Reply(usage=(1, 2))
    with pytest.raises(msgspec.ValidationError, match="txt"):
        msgspec.convert({"txt": "Hi"}, Reply)


def test_a_reply_converts_from_plain_data():
    data = {"tool_calls": [{"name": "f", "arguments": {"a": 1}}], "usage": {"input": 2}}
    assert msgspec.convert(data, Reply) == Reply(tool_calls=[ToolCall("f", {"a": 1})], usage=Usage(2))
