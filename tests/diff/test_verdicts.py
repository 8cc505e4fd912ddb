"""A model's choice is never blamed on us or the provider, and never hides a change that is."""

import json
from itertools import combinations, count, permutations

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from replayer.cassette import Cassette, Close, Frame, Interaction, Request, Response
from replayer.cassette.wire import make_response
from replayer.diff.compare import compare, only_noise, reply_changes
from replayer.protocols.build import build_frames
from replayer.protocols.reply import Error, Reply, ToolCall, Usage
from replayer.settings import Settings
from tests.diff.adapters import PROTOCOLS, call, calling, causes, failing, record
from tests.protocols.calls import post
from tests.protocols.test_fold import places

every_protocol = pytest.mark.parametrize("protocol", PROTOCOLS)
THINKS = {"reasoning": "Let me see", "signature": "yes"}
LOOP = [calling(), Reply("Sunny"), Reply("Bye")]
RUNS = {
    "plain": LOOP,
    "other words": [calling(call(city="Rome")), Reply("It is warm", usage=Usage(9, 9)), Reply("Ciao")],
    "reasons first": [calling(**THINKS), Reply("Sunny", **THINKS), Reply("Bye")],
    "speaks first": [calling(text="Checking"), Reply("Sunny"), Reply("Bye", **THINKS)],
    "other tool": [calling(call("clock")), Reply("Noon"), Reply("Bye")],
    "parallel": [calling(call("clock"), call(city="Paris")), Reply("Sunny"), Reply("Bye")],
    "extra turn": [calling(), calling(call(city="Rome")), Reply("Both sunny"), Reply("Bye")],
    "no tool": [Reply("No idea"), Reply("Bye")],
    "late tool": [Reply("No idea"), calling(), Reply("Sunny")],
    "runs out": [calling(), Reply("Sun", stop="length"), Reply("B", stop="length")],
    "says nothing": [calling(call(city="Paris"), call("clock")), calling(), Reply(), Reply("Bye")],
    "repeats us": [Reply("Question 2?"), Reply("user")],
}


@every_protocol
@pytest.mark.parametrize("streamed", [True, False])
@pytest.mark.slow
def test_whatever_the_model_chooses_is_a_model_change(protocol, streamed):
    recordings = {name: record(protocol, replies, streamed=streamed) for name, replies in RUNS.items()}
    for number, pair in enumerate(combinations(RUNS, 2)):
        old, new = pair[:: 1 if (number + streamed) % 2 else -1]
        found = causes(recordings[old], recordings[new])
        assert {kind for kind, _, _ in found} == {"model"}, (old, new, found)


@every_protocol
@pytest.mark.parametrize("first", [[], [call(city="Paris")]])
def test_another_result_for_a_call_that_the_model_has_moved_is_ours(protocol, first):
    def edit(body):
        body |= json.loads(json.dumps(body).replace("clock says", "clock claims"))

    old = record(protocol, [calling(call("clock"), *first), Reply("Sunny")])
    moved = [calling(call(city="Paris"), call("clock")), Reply("Sunny")]
    assert not failing(old, record(protocol, moved))
    assert failing(old, record(protocol, moved, edit=edit))
    assert failing(record(protocol, moved, edit=edit), old)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("R c c . c .", "P P . R c ."),
        ("R P c .", "c R P ."),
        ("cR P . .", "RP . P ."),
    ],
)
def test_repeated_calls_with_no_ids_are_told_apart(old, new):
    calls = {"R": call(city="Rome"), "P": call(city="Paris"), "c": call("clock")}

    def recording(run):
        return record(
            "gemini", [Reply("Done") if turn == "." else calling(*map(calls.get, turn)) for turn in run.split()]
        )

    assert failing(recording(old), recording(new)) == []


@every_protocol
def test_ids_are_noise(protocol):
    old, new = (record(protocol, RUNS["reasons first"]) for _ in range(2))
    assert old != new
    assert only_noise(old, new, Settings())
    assert only_noise(old, new, Settings(ids="keep"))


@every_protocol
@settings(derandomize=True, deadline=None, max_examples=40, database=None)
@given(st.sampled_from(list(RUNS)), st.randoms(use_true_random=False))
def test_any_single_request_change_is_reported(protocol, run, random):
    old = record(protocol, RUNS[run])
    assert causes(old, old) == []
    position = random.randrange(len(old.interactions))
    item = old.interactions[position]
    body = item.request.json
    holder, key = random.choice(list(places(body)))
    if random.random() < 0.3:
        del holder[key]
    else:
        holder[key] = random.choice([value for value in ("other", 7, None, False, "", []) if value != holder[key]])
    items = list(old.interactions)
    items[position] = replace(item, request=replace(item.request, body=json.dumps(body).encode()))
    assert "request" in {kind for kind, _, _ in causes(old, Cassette(items))}


def add_type(body):
    for item in body["input"]:
        item.setdefault("type", "message")


def drop_reasoning(body):
    body["input"] = [item for item in body["input"] if item.get("type") != "reasoning"]


def drop_ids(body):
    for item in body["input"]:
        item.pop("id", None)


def add_system(body):
    body["input"].insert(0, {"role": "system", "content": "Be brief"})


@pytest.mark.parametrize("run", ["reasons first", "thinks more"])
@pytest.mark.parametrize(
    ("edit", "expected"),
    [
        (add_type, ("request", "added", "$.input[*].type")),
        (drop_reasoning, ("request", "removed", "$.input[*]")),
        (drop_ids, ("request", "removed", "$.input[*].id")),
        (add_system, ("request", "added", "$.input[*]")),
        (lambda body: body.update(temperature=True), ("request", "changed", "$.temperature")),
    ],
)
def test_a_request_change_is_one_cause_whatever_the_model_did(run, edit, expected):
    more = [calling(text="Wait", **THINKS), calling(call("clock")), Reply("Noon", **THINKS), Reply("Ciao")]
    new = record("responses", RUNS.get(run, more), edit=edit)
    assert failing(record("responses", RUNS["reasons first"]), new) == [expected]


def test_swapped_ids_and_another_result_for_the_same_call_are_ours():
    def swap(body):
        if results := [message for message in body["messages"] if message["role"] == "tool"]:
            results[0]["tool_call_id"], results[1]["tool_call_id"] = (item["tool_call_id"] for item in results[::-1])

    def shout(body):
        for message in body["messages"]:
            if message["role"] == "tool":
                message["content"] = message["content"].upper()

    old = record("chat", RUNS["parallel"])
    swapped = record("chat", RUNS["parallel"], edit=swap)
    assert causes(old, swapped) == [("request", "changed", "$.messages[*].tool_call_id")]
    assert all("<reply 1, " in change.new for change in compare("", old, swapped, Settings()))
    assert causes(old, record("chat", RUNS["parallel"], edit=shout)) == [
        ("request", "changed", "$.messages[*].content")
    ]


@every_protocol
def test_a_different_number_of_requests_is_ours_unless_the_model_asked(protocol):
    for old, new in [(LOOP[:1], LOOP[:2]), (LOOP[:2], LOOP), (LOOP[:2], RUNS["extra turn"])]:
        [(kind, op, path)] = failing(record(protocol, old), record(protocol, new))
        assert (kind, op, path[:12]) == ("request", "added", "request POST")


def test_an_answer_quoted_in_a_later_prompt():
    def chain(answer, template):
        [first], [second] = (record("chat", [Reply(text)]).interactions for text in (answer, "Done"))
        second.request = post(
            second.request.url, stream=True, messages=[{"role": "user", "content": template % answer}]
        )
        return Cassette([first, second])

    assert failing(chain("Sunny", "Translate: %s"), chain("Cold", "Translate: %s")) == []
    assert failing(chain("Sunny", "Translate: %s"), chain("Cold", "Rate: %s")) == [
        ("request", "changed", "$.messages[*].content")
    ]


def rewritten(cassette, old, new, times=-1):
    items = []
    for item in cassette.interactions:
        body = item.response.body.replace(old, new, times)
        items.append(replace(item, response=make_response(item.request, 200, item.response.headers, body)))
    assert items != cassette.interactions
    return Cassette(items)


@pytest.mark.parametrize("run", ["plain", "reasons first", "extra turn"])
@pytest.mark.parametrize(
    ("protocol", "old", "new", "expected"),
    [
        ("chat", b'"created":1700000000', b'"created":"1700000000"', ("changed", "$.created")),
        ("chat", b'"logprobs":null,', b'"logprobs":null,"reasons":[],', ("added", "$.choices[*].reasons")),
        ("responses", b'"input_tokens":', b'"prompt_tokens":', ("renamed", "$.response.usage.input_tokens")),
        ("responses", b"response.in_progress", b"response.begun", ("renamed", "event response.in_progress")),
        ("messages", b'"output_tokens":0', b'"output_tokens":"0"', ("changed", "$.usage.output_tokens")),
        ("messages", b'"output_tokens"', b'"out"', ("renamed", "$.usage.output_tokens")),
        (
            "messages",
            b"event: message_stop",
            b'event: hint\ndata: {"a":1}\n\nevent: message_stop',
            ("added", "event hint"),
        ),
        ("gemini", b"promptTokenCount", b"inputTokenCount", ("renamed", "$.usageMetadata.promptTokenCount")),
    ],
)
def test_a_shape_change_is_one_provider_change_whatever_the_model_did(run, protocol, old, new, expected):
    changed = rewritten(record(protocol, RUNS[run]), old, new)
    assert failing(record(protocol, LOOP), changed) == [("provider", *expected)]


@every_protocol
@pytest.mark.parametrize(("status", "expected"), [(500, ("changed", "status")), (200, ("added", "error"))])
def test_a_failure_is_one_change(protocol, status, expected):
    old, new = record(protocol, [Reply("Hi")]), record(protocol, [Reply(error=Error(status))])
    assert causes(old, new) == [("provider", *expected)]


def test_missing_reordered_and_cut_events():
    old = record("responses", [Reply("Hi")])
    [item] = old.interactions
    chunks = item.response.chunks

    def changes(**fields):
        return [
            change.description
            for change in reply_changes(item, replace(item, response=replace(item.response, **fields)))
        ]

    assert changes(chunks=[c for c in chunks if b"output_text.done" not in c]) == [
        "removed event response.output_text.done"
    ]
    assert changes(chunks=[chunks[1], chunks[0], *chunks[2:]])[0].startswith("changed event order")
    assert changes(chunks=chunks[:3], end="cut") == ["changed ending: complete -> cut"]
    assert changes(chunks=chunks[:3], end="abandoned") == []


def get(path, document=None, **headers):
    request = Request("GET", f"https://example.com{path}", headers)
    return Interaction(request, make_response(request, 200, {}, json.dumps(document or {}).encode()))


def test_requests_in_any_order_and_one_inserted():
    items = [get(f"/{name}", {"name": name}) for name in "abcd"]
    assert causes(Cassette(items), Cassette(items[::-1])) == []
    assert causes(Cassette(items), Cassette([get("/z"), *items])) == [
        ("request", "added", "request GET https://example.com/z")
    ]
    assert causes(Cassette(items), Cassette([get("/a"), *items][1:] + items[:1]), repeat=("GET /a",)) == []


def test_an_unknown_api_is_compared_by_structure():
    old = Cassette([get("/search", {"hits": [{"score": 1, "url": "a"}]})])
    assert {
        kind for kind, _, _ in causes(old, Cassette([get("/search", {"hits": [{"score": 0.5, "url": "b"}] * 2})]))
    } == {"model"}
    assert causes(old, Cassette([get("/search", {"hits": [{"score": "1", "url": "a"}]})])) == [
        ("provider", "changed", "$.hits[*].score")
    ]


def test_where_an_unknown_stream_was_cut_is_noise():
    def ollama(*pieces):
        lines = [b'{"message":{"content":"%b"},"eval_duration":%d}\n' % (piece, len(piece)) for piece in pieces]
        return Cassette([Interaction(post("/api/chat"), Response(200, {}, lines, "ndjson"))])

    assert causes(ollama(b"Su", b"nny"), ollama(b"S", b"unn", b"y")) == []


def test_ignored_paths_token_exchanges_and_unknown_headers():
    old, new = record("chat", LOOP), record("chat", LOOP, edit=lambda body: body.update(seed=1))
    token = Interaction(post("https://oauth2.googleapis.com/token"), Response(200))
    assert causes(old, Cassette([token, *new.interactions]), ignore=("$.seed",)) == []
    plain, beta = Cassette([get("/a")]), Cassette([get("/a", **{"anthropic-beta": "x"})])
    assert causes(plain, beta) == [("request", "added", "header.anthropic-beta")]
    assert causes(replace(plain, partial_headers=True), beta) == []


def test_websocket_frames_and_close_codes():
    def socket(reply, close=None, **fields):
        request, sent = Request("GET", "wss://api.openai.com/v1/responses"), {"type": "response.create", **fields}
        data = json.dumps(sent).encode()
        frames = [Frame("client", data), *(Frame("server", frame) for frame in build_frames(reply, request, data))]
        return Cassette([Interaction(request, Response(101), frames, close or Close("client"))])

    old = socket(Reply("Hi"))
    assert failing(old, socket(Reply("Hello", "Hm"), store=False)) == [("request", "added", "$.store")]
    assert causes(old, socket(Reply("Hi"), Close("server", 1011))) == [("provider", "changed", "ending")]
    assert causes(old, socket(Reply("Hi"), Close("server"))) == []


CALL_IDS = ["call_34338164", "call_8340192", "call_1", "toolu_4Fh7Kq2Lm9Xc5Vb8Nz1A"]


@pytest.mark.parametrize("protocol", ["chat", "responses", "messages"])
@pytest.mark.parametrize("ids", list(permutations(CALL_IDS, 2)))
def test_a_call_id_never_shows_even_if_too_short_to_scrub(protocol, ids):
    old, new = (record(protocol, [calling(ToolCall("weather", {}, one)), Reply("Sunny")]) for one in ids)
    assert causes(old, new) == []


def answered(path, document, media="application/json"):
    request = post(path, model="m")
    return Cassette([Interaction(request, Response(200, {"content-type": media}, [json.dumps(document).encode()]))])


def emptied(cassette, **fields):
    [item] = cassette.interactions
    return answered(item.request.path, item.response.json | fields)


@pytest.mark.parametrize(
    ("protocol", "key"),
    [("chat", "choices"), ("gemini", "candidates"), ("messages", "content"), ("responses", "output")],
)
def test_a_reply_that_lost_its_answer_is_the_providers_change(protocol, key):
    whole = emptied(record(protocol, [Reply("Sunny", usage=Usage(5, 40))], streamed=False))
    assert causes(whole, emptied(whole, **{key: []})) == [("provider", "removed", f"answer in $.{key}")]
    assert failing(emptied(whole, **{key: []}), whole) == [("provider", "added", f"answer in $.{key}")]


@pytest.mark.parametrize(
    ("protocol", "fields"),
    [
        ("messages", {"content": [], "usage": {"input_tokens": 5, "output_tokens": 3}}),
        ("messages", {"content": [], "stop_reason": "refusal"}),
        ("gemini", {"candidates": [], "promptFeedback": {"blockReason": "SAFETY"}}),
        ("responses", {"output": [], "status": "in_progress"}),
    ],
)
def test_a_reply_that_accounts_for_its_silence_lost_nothing(protocol, fields):
    whole = emptied(record(protocol, [Reply("Sunny", usage=Usage(5, 40))], streamed=False))
    assert not any("answer" in path for _, _, path in causes(whole, emptied(whole, **fields)))


@pytest.mark.parametrize(
    ("path", "old", "new", "place"),
    [
        ("/v1/embeddings", [{"embedding": [1]}] * 2, [{"embedding": [1]}, {"embedding": []}], "$.data[*].embedding"),
        ("/v1/embeddings", [{"embedding": "AAAA"}], [{"embedding": ""}], "$.data[*].embedding"),
        ("/v1/embeddings", [{"embedding": [1]}], [], "$.data"),
        ("/shop/orders", [{"item": 1}], [], None),
    ],
)
def test_an_empty_embedding_is_a_lost_answer_and_an_empty_list_of_orders_is_not(path, old, new, place):
    expected = [("provider", "removed", f"answer in {place}")] if place else []
    assert failing(answered(path, {"data": old}), answered(path, {"data": new})) == expected


def test_json_under_another_content_type():
    old = answered("/a", {"a": 1})
    assert causes(old, answered("/a", {"a": 1}, "text/html")) == [("provider", "changed", "content type")]
    assert causes(old, answered("/a", {"a": 1}, "application/vnd.api+json; charset=utf-8")) == []


@pytest.mark.parametrize("first", [Reply("Sun", stop="length"), Reply(error=Error(500))])
def test_an_unfinished_reply_does_not_explain_a_request_to_another_api(first):
    new = Cassette([*record("chat", [first]).interactions, get("/customers?all=1")])
    expected = ("request", "added", "request GET https://example.com/customers?all=1")
    assert expected in causes(record("chat", [Reply("Sunny")]), new)


def test_a_tools_own_request_is_named():
    new = Cassette([*record("chat", [calling()]).interactions, get("/forecast")])
    assert ("model", "added", "turn GET https://example.com/forecast") in causes(record("chat", [Reply("Hi")]), new)


def in_turn(number, change):
    turns = count(1)
    return lambda body: change(body) if next(turns) == number else None


@pytest.mark.parametrize("protocol", ["responses", "stored"])
@pytest.mark.parametrize(
    ("change", "place"),
    [
        (lambda body: body.update(model="other"), "$.model"),
        (lambda body: body.update(top_p=0.5), "$.top_p"),
        (add_system, "system prompt"),
    ],
)
def test_the_model_does_not_choose_an_extra_turns_options(protocol, change, place):
    old, new = record(protocol, [Reply("Hi")]), record(protocol, LOOP[:2], edit=in_turn(2, change))
    [found] = [one for one in compare("", old, new, Settings()) if one.kind != "model"]
    assert (found.kind, found.note) == ("request", f"after a call to weather, with other {place}")


def test_options_that_an_extra_turn_may_have():
    def hand_over(body):
        if len(body["messages"]) > 1:
            body["model"] = "other"
        else:
            body["tool_choice"] = "required"
        body["seed"] = len(body["messages"])

    old = record("chat", [Reply("No idea"), Reply("Bye")], edit=hand_over)
    new = record("chat", LOOP, edit=hand_over)
    assert failing(old, new, ignore=("$.seed",)) == []


@pytest.mark.parametrize(
    ("option", "expected"),
    [
        (lambda word: {"reasoning_effort": word}, [("request", "changed", "$.reasoning_effort")]),
        (lambda word: {"reasoning": {"effort": word}}, [("request", "changed", "$.reasoning.effort")]),
        (lambda word: {"system": f"The risk is {word}."}, []),
    ],
)
def test_an_option_that_equals_the_answer_is_still_ours(option, expected):
    old, new = (
        record("chat", [Reply(word), Reply("Done")], edit=in_turn(2, lambda body, word=word: body.update(option(word))))
        for word in ("low", "high")
    )
    assert failing(old, new) == expected


def test_a_refusal_is_the_models():
    old = emptied(record("chat", [Reply("Sure")], streamed=False))
    [choice] = old.interactions[0].response.json["choices"]
    new = emptied(old, choices=[choice | {"message": {"role": "assistant", "content": None, "refusal": "I cannot"}}])
    assert causes(old, new) == causes(new, old) == [("model", "changed", "text")]


def test_a_list_of_one_is_still_shown_as_a_list():
    [change] = compare("", answered("/a", {"items": ["a", "b"]}), answered("/a", {"items": ["b"]}), Settings())
    assert change.values == '["a", "b"] -> ["b"]'


def test_results_that_moved_with_their_ids_have_no_wrong_id():
    def reverse(body):
        body["messages"][2:4] = body["messages"][2:4][::-1]

    found = causes(record("chat", RUNS["parallel"]), record("chat", RUNS["parallel"], edit=reverse))
    assert {(kind, path) for kind, _, path in found} == {("request", "$.messages[*]")}
