import json
import re

import httpx
import pytest

import replayer
from replayer import RecordingError, Reply, ToolCall, VerificationError
from replayer.cassette import Frame
from replayer.playback.prefixes import report_changed_prefixes
from replayer.playback.sent import SentRequest
from replayer.playback.verdict import Verdict
from replayer.protocols.build import build_response
from replayer.settings import Settings
from tests.protocols.calls import BEDROCK, CHAT, COHERE, GEMINI, INTERACTIONS, MESSAGES, OLLAMA, RESPONSES

MARKER = {"cache_control": {"type": "ephemeral"}}


def dialogue(*texts, model="assistant", spell=lambda text: {"content": text}):
    return [{"role": model if index % 2 else "user", **spell(text)} for index, text in enumerate(texts)]


def turn(url, reply="OK", **body):
    sent = SentRequest("POST", url, {}, json.dumps({"model": "m"} | body).encode())
    return sent, build_response(Reply(reply) if isinstance(reply, str) else reply, sent)


def chat(*texts, reply="OK", **body):
    return turn(CHAT.url, reply, **{"messages": dialogue(*texts)} | body)


def socket(url, *messages):
    return SentRequest("GET", url, frames=[Frame("client", json.dumps(sent).encode()) for sent in messages]), None


def paths(*exchanges):
    verdict = Verdict(Settings(), dict)
    report_changed_prefixes(exchanges, verdict)
    return [re.search(r"\$\S*", problem.text)[0] for problem in verdict.problems]


def steps(*texts):
    kinds = ("user_input", "model_output")
    return [{"type": kinds[index % 2], "content": [{"type": "text", "text": text}]} for index, text in enumerate(texts)]


def parts(*texts):
    return dialogue(*texts, model="model", spell=lambda text: {"parts": [{"text": text}]})


def blocks(*texts):
    return dialogue(*texts, spell=lambda text: {"content": [{"text": text}]})


@pytest.mark.parametrize(
    ("url", "key", "history", "head", "inner"),
    [
        (CHAT.url, "messages", dialogue, "tools", "content"),
        (RESPONSES.url, "input", dialogue, "instructions", "content"),
        (MESSAGES.url, "messages", dialogue, "system", "content"),
        (f"{BEDROCK}/converse", "messages", blocks, "system", "content[0].text"),
        (f"{GEMINI}:generateContent", "contents", parts, "systemInstruction", "parts[0].text"),
        (INTERACTIONS, "input", steps, "system_instruction", "content"),
        (COHERE, "messages", dialogue, "documents", "content"),
        (f"{OLLAMA}/chat", "messages", dialogue, "tools", "content"),
    ],
)
def test_each_protocol(url, key, history, head, inner):
    def say(*texts, first="a"):
        return turn(url, **{key: history(*texts), head: first, "temperature": len(texts)})

    start = say("1"), say("1", "OK", "2")
    assert paths(*start, say("1", "OK", "2", "OK", "3")) == []
    assert paths(*start, say("1", "OK", "2", "OK", "3", first="b")) == [f"$.{head}"]
    assert paths(*start, say("1", "OK", "two", "OK", "3")) == [f"$.{key}[2].{inner}"]
    assert paths(say("1"), say("one", "OK", "2")) == [f"$.{key}[0].{inner}"]


@pytest.mark.parametrize(
    ("later", "path"),
    [
        pytest.param(chat("2", "OK", "3"), "$.messages[0].content", id="sliding window"),
        pytest.param(chat("1", "edited", "2", "OK", "3"), "$.messages[1].content", id="edited answer"),
        pytest.param(chat("1", "OK", "2", "by hand", "3", tools=[1]), "$.tools", id="history written by hand"),
    ],
)
def test_rewritten_histories(later, path):
    assert paths(chat("1"), chat("1", "OK", "2"), later) == [path]


def test_a_question_that_changed_in_a_history_written_by_hand():
    assert paths(chat("1", "a", "2"), chat("1", "a", "two", "b", "3")) == ["$.messages[2].content"]


def test_a_tool_calls_id_links_turns_that_share_nothing_else():
    calling = chat("1", "a", "2", reply=Reply(tool_calls=[ToolCall("f", id="call_7")]))
    later = [*dialogue("A summary"), {"role": "assistant", "tool_calls": [{"id": "call_7"}]}, {"role": "tool"}]
    assert paths(calling, chat(messages=later)) == ["$.messages[0].content"]


@pytest.mark.parametrize(
    "exchanges",
    [
        pytest.param([chat("a"), chat("b"), chat("a", "OK", "2"), chat("b", "OK", "2")], id="interleaved"),
        pytest.param([chat("a", tools=[1]), chat("a"), chat("a", "OK", "2", tools=[1])], id="the same question"),
        pytest.param([chat("a"), chat("b", "seeded", "c")], id="a seeded history"),
        pytest.param([chat("a"), chat("a", "OK", "b"), chat("a", "OK", "c"), chat("a", "OK", "b")], id="branches"),
        pytest.param([chat("x", "OK", "a"), chat("x", "OK", "b"), chat("y", "OK", "c")], id="examples in a prompt"),
        pytest.param([chat("a", "{", reply="}"), chat("a", "{}", "b")], id="a prefilled answer"),
        pytest.param([chat("a"), chat("a", "OK", "b", model="other", tools=[1])], id="another model"),
        pytest.param([chat(messages=7), chat(messages=[None, {}, {"role": "assistant"}, {}])], id="nonsense"),
    ],
)
def test_what_is_no_violation(exchanges):
    assert paths(*exchanges) == []


def test_markers_may_move_and_deferred_tools_may_come():
    def marked(text):
        return {"role": "user", "content": [{"type": "text", "text": text, **MARKER}]}

    first = turn(MESSAGES.url, messages=[marked("1")], tools=[{"name": "f", **MARKER}])
    tools = [{"name": "f"}, {"name": "g", "defer_loading": True}]
    assert paths(first, turn(MESSAGES.url, messages=[*dialogue("1", "OK"), marked("2")], tools=tools)) == []


def test_a_path_counts_the_markers_before_it():
    def say(*system, texts):
        return turn(f"{BEDROCK}/converse", system=system, messages=blocks(*texts))

    point, a, b = {"cachePoint": {"type": "default"}}, {"text": "a"}, {"text": "b"}
    assert paths(say(a, b, point, texts=["1"]), say(a, point, b, texts=["1", "OK", "2"])) == []
    assert paths(say(a, b, point, texts=["1"]), say(a, point, a, texts=["1", "OK", "2"])) == ["$.system[2].text"]


def test_the_first_change_is_named_and_a_schemas_keys_keep_their_order():
    def say(tool, *texts, system="a"):
        return turn(MESSAGES.url, system=system, messages=dialogue(*texts), tools=[tool])

    first = say({"name": "f", "input_schema": {"a": 1, "b": 2}}, "1")
    assert paths(first, say({"input_schema": {"a": 1, "b": 2}, "name": "f"}, "1", "OK", "2")) == []
    later = say({"name": "f", "input_schema": {"b": 2, "a": 1}}, "1", "OK", "2", system="b")
    assert paths(first, later) == ["$.tools[0].input_schema"]


def test_histories_that_the_provider_keeps():
    first = turn(RESPONSES.url, input="1", instructions="a")
    follows = {"input": "2", "previous_response_id": first[1].json["id"]}
    assert paths(first, turn(RESPONSES.url, **follows, instructions="a")) == []
    assert paths(first, turn(RESPONSES.url, **follows)) == ["$.instructions"]
    assert paths(first, turn(RESPONSES.url, input=dialogue("1", "OK", "2"), instructions="a")) == []
    named = [turn(RESPONSES.url, conversation=name, instructions=text) for name, text in ("xa", "yb", "xa", "yc")]
    assert paths(*named) == ["$.instructions"]


def test_turns_on_a_socket():
    create = {"type": "response.create"}
    later = create | {"input": "2", "previous_response_id": "resp_1"}
    assert paths(socket("/v1/responses", create | {"input": "1"}, later, later | {"tools": [1]})) == ["$.tools"]
    a, b = ({"type": "session.update", "session": {"instructions": text}} for text in "ab")
    assert paths(socket("/v1/realtime", a, b, create, b, create), socket("/v1/realtime", a, create)) == []
    assert paths(socket("/v1/realtime", a, create, b, create)) == ["$.session.instructions"]


def test_it_fails_a_recording_a_replay_and_a_script(provider, tmp_path, monkeypatch):
    for name, value in provider.environ.items():
        monkeypatch.setenv(name, value)

    def converse(mode, *, script=False, **settings):
        with replayer.use(tmp_path / "chat.json", mode=mode, **settings) as replay, httpx.Client() as client:
            if script:
                replay.answer_any()
            url = "https://llm.test/v1/chat/completions"
            said = client.post(url, json={"model": "m", "messages": dialogue("At 9: hello")}).json()
            history = dialogue("At 10: hello", said["choices"][0]["message"]["content"], "More")
            client.post(url, json={"model": "m", "messages": history})

    names_the_path = r"(?s)changes what requests\[0\] sent.*\$\.messages\[0\]\.content"

    def fails(mode, **options):
        with pytest.raises(RecordingError if mode == "record" else VerificationError, match=names_the_path):
            converse(mode, stable_prefix=True, **options)

    fails("offline", script=True)
    fails("record")
    assert not (tmp_path / "chat.json").exists()
    converse("record")
    fails("offline")


@pytest.mark.parametrize(("last", "expected"), [({}, []), ({"system": "a"}, []), ({"system": "b"}, ["$.system"])])
def test_a_thread_keeps_its_system_prompt(last, expected):
    turns = [turn(MESSAGES.url, messages=dialogue("1"), system="a", thread={"type": "create"})]
    for more in ({}, last):
        thread = {"type": "continue", "previous_message_id": turns[-1][1].json["id"]}
        turns.append(turn(MESSAGES.url, messages=dialogue(str(len(turns))), thread=thread, **more))
    assert paths(*turns) == expected


@pytest.mark.parametrize(
    ("url", "key", "place"),
    [
        *((CHAT.url, "messages", place) for place in ("reasoning_effort", "verbosity", "prompt_cache_key")),
        *((RESPONSES.url, "input", place) for place in ("reasoning.effort", "text.verbosity", "text.format.type")),
        (RESPONSES.url, "input", "service_tier"),
    ],
)
def test_settings_that_spoil_openais_cache(url, key, place):
    def say(value, *texts):
        for step in reversed(place.split(".")):
            value = {step: value}
        return turn(url, **{key: dialogue(*texts)}, **value)

    assert paths(say("low", "1"), say("low", "1", "OK", "2")) == []
    assert paths(say("low", "1"), say("high", "1", "OK", "2")) == [f"$.{place}"]
