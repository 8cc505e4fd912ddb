"""Any one edit to what the code wrote in a request is reported, whatever else has changed."""

import json
from copy import deepcopy
from random import Random

import pytest
from msgspec.structs import replace

from replayer.cassette import Cassette, Frame, jsontext
from replayer.diff.compare import PairedCassettes
from replayer.protocols.loose import obj
from replayer.protocols.reply import Reply
from replayer.settings import Settings
from replayer.store.files import load
from tests.diff.adapters import PROTOCOLS, failing, record
from tests.diff.test_verdicts import RUNS
from tests.protocols.test_fold import places

# Most are words that replies have too.
FIELDS = [("type", "message"), ("status", "completed"), ("name", "weather"), ("index", 0), ("note", None)]
THOUGHT = {"type": "thinking", "thinking": "Hm"}
ECHOES = ("previous_response_id", "container")


def is_result(item):
    item = obj(item)
    has_type = str(item.get("type")).endswith(("tool_result", "call_output"))
    return has_type or item.get("role") == "tool" or bool(item.keys() & {"functionResponse", "toolResult"})


def parts_of(message):
    parts = obj(message).get("content") or obj(message).get("parts")
    return parts if isinstance(parts, list) else []


def edits_of(body, *, calls_are_same, is_paired):
    """Each as a name and a function. The model's choices leave some unknowable, such as a result of another call."""
    key = next((key for key in ("messages", "input", "contents") if isinstance(body.get(key), list)), None)
    history = body[key] if key else []
    users = [item for item in history if obj(item).get("role") == "user"]
    results = [(held, item) for held in (history, *map(parts_of, users)) for item in held if is_result(item)]
    asked = [item for item in users if not any(map(is_result, parts_of(item)))]
    ours = [(body, name) for name in body if name not in (key, *ECHOES) and (is_paired or name == "model")]
    ours += [place for item in (asked if is_paired else asked[:1]) for place in places(item)]
    if is_paired and calls_are_same:
        ours += [place for _, item in results for place in places(item)]
    for holder, name in ours:
        yield f"change {name}", lambda holder=holder, name=name: holder.__setitem__(name, "other")
        if is_paired:
            yield f"delete {name}", lambda holder=holder, name=name: holder.__delitem__(name)
    for item in asked if is_paired else asked[:1]:
        for name, value in FIELDS:
            if name not in item:
                yield f"add {name}", lambda item=item, name=name, value=value: item.update({name: value})
    if not is_paired:
        return
    for item in filter(obj, history):
        yield "add a field", lambda item=item: item.update(note="Ours")
    for index in range(len(history) + 1):
        yield "insert", lambda index=index: history.insert(index, {"role": "user", "content": "Sunny"})
    for held, item in results:
        if calls_are_same and "status" not in item:
            yield "add status", lambda item=item: item.update(status="completed")
        for other in history:
            if (parts := parts_of(other)) and parts is not held and other is not item and not is_result(other):
                yield "move", lambda held=held, item=item, parts=parts: parts.append(held.pop(held.index(item)))


def reported(old, new):
    found = PairedCassettes(old, new, Settings()).findings("")
    return {(turn.index, repr(one)) for turn, one in found if one.change.kind == "request"}


def missed_edits(old, new, chance, tries):
    known, pair = reported(old, new), PairedCassettes(old, new, Settings())
    turns = pair.new
    # A request that is reported whole has nothing left to report.
    candidates = [turn for turn in turns.turns if turn.calls_a_model and (turn.partner or turn in turns.extra)]
    for turn in chance.choices(candidates, [turn.index + 1 for turn in candidates], k=tries):
        number = sum(earlier.is_last for earlier in turns.turns[: turn.index])
        edited = deepcopy(new)
        item = edited.interactions[number]
        sent = [frame for frame in item.frames or () if frame.sender == "client"]
        frame = sent[sum(one.interaction is turn.interaction for one in turns.turns[: turn.index])] if sent else None
        if not (body := obj(jsontext.parse(frame.data if frame else item.request.body))):
            continue
        calls = [
            [[(call.name, call.arguments) for call in one.reply.tool_calls] for one in side.turns[: turn.index]]
            for side in (pair.old, pair.new)
        ]
        by_name = {}
        for name, edit in edits_of(body, calls_are_same=calls[0] == calls[1], is_paired=bool(turn.partner)):
            by_name.setdefault(name, []).append(edit)
        name = chance.choice(list(by_name))
        chance.choice(by_name[name])()
        if frame:
            item.frames[item.frames.index(frame)] = Frame("client", json.dumps(body).encode())
        else:
            item.request = replace(item.request, body=json.dumps(body).encode())
        if reported(old, edited) == known:
            yield f"{name} in turn {turn.index + 1}: {json.dumps(body)[:2000]}"


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_made_up_pairs(protocol):
    chance = Random(protocol)
    for _ in range(10):
        runs = chance.choices(list(RUNS), k=2)
        old, new = (record(protocol, RUNS[run], streamed=False) for run in runs)
        assert list(missed_edits(old, new, chance, 6)) == [], runs


def test_real_pairs(corpus):
    for folder in sorted((corpus / "pairs").iterdir()):
        old, new = (load(next(folder.glob(f"{side}.*"))) for side in ("old", "new"))
        assert list(missed_edits(old, new, Random(folder.name), 4)) == [], folder.name


@pytest.mark.parametrize(("name", "value"), FIELDS)
def test_a_field_in_a_later_question_after_a_reply_that_gained_an_item(name, value):
    def edit(body):
        body["input"][-1].update({name: value} if len(body["input"]) == 7 else {})

    old, new = record("responses", RUNS["plain"]), record("responses", RUNS["reasons first"], edit=edit)
    assert failing(old, new) == [("request", "added", f"$.input[*].{name}")]


def test_a_question_that_came_or_went_in_a_turn_after_another_tool():
    def edit(body):
        body["messages"] += [{"role": "user", "content": "Hurry"}] * (len(body["messages"]) > 1)

    plain, hurried = record("chat", RUNS["plain"][:2]), record("chat", RUNS["other tool"][:2], edit=edit)
    assert [len(failing(*pair)) for pair in ((plain, hurried), (hurried, plain))] == [1, 1]


@pytest.mark.parametrize(
    "write",
    [
        lambda thought, text: f"<think>\n{thought}\n</think>\n\n{text}" if thought else text,
        lambda thought, text: [THOUGHT, {"type": "text", "text": text}] if thought else text,
    ],
    ids=["tags", "parts"],
)
def test_an_adapters_way_to_send_reasoning_back_is_no_edit(write):
    def edit(body):
        for message in body["messages"][1::2]:
            message["content"] = write(message.pop("reasoning_content", ""), message["content"])

    old, new = (record("chat", [first, Reply("Bye")], edit=edit) for first in (Reply("Sunny"), Reply("Warm", "Hm")))
    assert failing(old, new) == failing(new, old) == []


def test_a_replys_parts_may_come_in_any_order_and_with_new_fields():
    def recording(blocks, sent=None):
        first, second = record("messages", [Reply("Hi"), Reply("Bye")], streamed=False).interactions
        first.response.chunks = [json.dumps(first.response.json | {"content": blocks}).encode()]
        body = second.request.json
        body["messages"][1]["content"] = sent or blocks
        second.request.body = json.dumps(body).encode()
        return Cassette([first, second])

    def searching(*pages):
        found = [{"type": "web_search_result", "url": f"https://example.com/{page}"} for page in pages]
        use = {"type": "server_tool_use", "name": "web_search", "input": {"query": pages}}
        return [use, {"type": "web_search_tool_result", "content": found}]

    text = {"type": "text", "text": "Hi"}
    old = recording([text, *searching(1, 2, 3), *searching(4)])
    blocks = [*searching(5), text | {"is_final": True}, *searching(6, 7), *searching(8)]
    assert "request" not in {kind for kind, _, _ in failing(old, recording(blocks))}
    assert "request" in {kind for kind, _, _ in failing(old, recording(blocks, sent=blocks[:2] + blocks[3:]))}
