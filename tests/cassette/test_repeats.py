"""What a body repeats from an earlier one is stored once, and comes back as it was."""

import json
from difflib import ndiff

import pytest
from hypothesis import given
from hypothesis import strategies as st

from replayer.cassette import Cassette
from replayer.cassette.reader import decode_cassette
from replayer.cassette.writer import encode_cassette
from replayer.errors import CassetteError, LimitError
from tests.cassette.fuzzing import seeded
from tests.recordings import conversation, exchange, stream

PROMPT = "You are a careful agent. " * 20
TOOLS = [{"name": name, "description": f"Looks up the {name}", "parameters": {"$ref": "#/a"}} for name in "ab"]


def said(turn, who="user"):
    return {"role": who, "content": f"Step {turn:03} of {who}. " * 10}


def history(turn, who="user"):
    return [item for earlier in range(turn + 1) for item in (said(earlier, who), {"role": "tool", "content": "ok"})]


def chat(turn, prompt):
    return {"model": "m", "messages": [{"role": "system", "content": prompt}, *history(turn)], "tools": TOOLS}


def with_cache_marker(turn, prompt):
    *earlier, last = history(turn)
    return {"system": [{"text": prompt}], "messages": [*earlier, last | {"cache_control": {"type": "ephemeral"}}]}


def transcript(turn, prompt, joint="\n"):
    return joint.join([prompt, *(said(earlier)["content"] for earlier in range(turn + 1))])


def echoing(turn, prompt):
    echo = {"type": "response.created", "response": {"instructions": prompt, "tools": [*TOOLS, {"strict": True}]}}
    return stream({"instructions": prompt, "tools": TOOLS, "input": history(turn)}, [echo, echo])


def each_turn(make):
    return lambda turns, prompt: [exchange(make(turn, prompt)) for turn in range(turns)]


STYLES = {
    "chat": each_turn(chat),
    "spaced": each_turn(lambda turn, prompt: json.dumps(chat(turn, prompt)).encode()),
    "indented": each_turn(lambda turn, prompt: json.dumps(chat(turn, prompt), indent=2).encode()),
    "a moving cache marker": each_turn(with_cache_marker),
    "a sliding window": each_turn(lambda turn, prompt: {"system": prompt, "messages": history(turn)[turn:]}),
    "two agents in turn": each_turn(
        lambda turn, prompt: {"messages": [{"content": prompt}, *history(turn // 2, "ab"[turn % 2])]}
    ),
    "equal turns": each_turn(lambda turn, prompt: {"system": prompt, "messages": [said(0)] * turn}),
    "one growing line": each_turn(lambda turn, prompt: {"prompt": transcript(turn, prompt * 10, " ")}),
    "growing lines before a cue": each_turn(lambda turn, prompt: {"prompt": transcript(turn, prompt * 10) + "\nAI:"}),
    "a first line that varies": each_turn(lambda turn, prompt: {"system": f"Turn {turn}\n{prompt * 10}"}),
    "replies that echo": lambda turns, prompt: [echoing(turn, prompt) for turn in range(turns)],
    "frames": lambda turns, prompt: [conversation(*(("client", chat(turn, prompt)) for turn in range(turns)))],
}


def written(interactions):
    data = encode_cassette(Cassette(interactions))
    assert decode_cassette(data).interactions == interactions
    return data.decode()


@pytest.mark.parametrize("style", STYLES)
def test_ten_times_the_turns_take_about_ten_times_the_bytes(style):
    short, long = (written(STYLES[style](turns, PROMPT)) for turns in (10, 100))
    assert len(long) < 12 * len(short)
    assert long.count("Looks up the a") <= 2


@pytest.mark.parametrize("prompt", [PROMPT, "Be very brief. "], ids=["long", "short"])
@pytest.mark.parametrize("style", STYLES)
def test_editing_the_system_prompt_changes_one_line(style, prompt):
    edited = prompt.replace(" ", " quite ", 1)
    before, after = (written(STYLES[style](6, text)) for text in (prompt, edited))
    assert [line[0] for line in ndiff(before.splitlines(), after.splitlines()) if line[0] in "+-"] == ["-", "+"]
    assert decode_cassette(before.replace(prompt, edited).encode()).interactions == STYLES[style](6, edited)


def test_a_later_request_shows_its_settings_and_what_is_new():
    requests = [item["request"] for item in json.loads(written(STYLES["chat"](3, PROMPT)))["interactions"]]
    assert [request.get("label") for request in requests] == ["request 1", "request 2", None]
    assert requests[2]["json"] == {
        "model": "m",
        "messages": [{"$same": "request 2 $.messages[:]"}, *history(2)[-2:]],
        "tools": {"$same": "request 1 $.tools"},
    }


def test_a_prompt_is_stored_once_under_any_providers_name_for_it():
    prompt = "You are a helpful assistant."
    assert written([exchange({"system": prompt}), exchange({"instructions": prompt})]).count(prompt) == 1


def test_an_answer_stays_where_it_was_given():
    assert written([exchange({"q": n}, {"answer": PROMPT}) for n in range(3)]).count(PROMPT) == 3


def edited(change):
    document = json.loads(written([exchange({"other": 1}), *STYLES["chat"](3, PROMPT)]))
    change(document["interactions"])
    return decode_cassette(json.dumps(document, indent=4).encode()).interactions


def test_references_survive_an_inserted_message_and_a_deleted_interaction():
    def change(items):
        del items[0]
        items[0]["request"]["json"]["messages"].insert(1, "new")

    messages = chat(2, PROMPT)["messages"]
    assert edited(change)[-1].request.json["messages"] == [messages[0], "new", *messages[1:]]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda items: items.pop(1), r'"request 2 \$.messages\[:\]" finds nothing'),
        (lambda items: items.reverse(), "finds nothing"),
        (lambda items: items[1]["request"]["json"].pop("tools"), r'"request 2 \$.tools" finds nothing'),
        (lambda items: items[1]["request"]["json"].update(messages=[]), "finds nothing"),
        (lambda items: items[1]["request"]["json"].update(messages="text"), "does not fit"),
        (lambda items: items[2]["request"]["json"].update(a={"$same": "request 2 $.messages[:]"}), "does not fit"),
        (lambda items: items[2]["request"]["json"].update(a={"$same": "request 2 $.tools[*]"}), "finds nothing"),
        (lambda items: items.append(items[1]), 'two bodies have the label "request 2"'),
    ],
)
def test_an_edit_that_breaks_a_reference_is_named(change, message):
    with pytest.raises(CassetteError, match=message):
        edited(change)


def file_of(bodies, version=3):
    requests = [{"method": "POST", "url": "/", "label": str(n), "json": body} for n, body in enumerate(bodies)]
    interactions = [{"transport": "http", "request": request} for request in requests]
    return json.dumps({"version": version, "interactions": interactions}).encode()


def test_references_cannot_multiply_past_the_limit():
    with pytest.raises(LimitError, match="256 MiB"):
        decode_cassette(file_of([["x" * 1000], *([{"$same": f"{n} $"}] * 1000 for n in range(3))]))


def test_format_2_has_no_references():
    body = [{"$same": "0 $"}, {"$join": ["a"]}]
    assert decode_cassette(file_of([body], version=2)).interactions[0].request.json == body


TEXTS = st.lists(
    st.sampled_from([PROMPT, "é" * 60, "\n", "\\", "n", "a b", '"', "{", '{"$same":"x $"}']), max_size=5
).map("".join)
KEYS = st.sampled_from(["a", "b", "é", "a.b[0:1]", "", "$", "*", "$same"])
VALUES = st.recursive(
    TEXTS | st.integers(0, 1),
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(KEYS, inner, max_size=3),
    max_leaves=8,
)


@seeded
@given(st.lists(VALUES, min_size=1, max_size=4), st.data())
def test_any_bodies_come_back_byte_for_byte(values, data):
    pieces = st.sampled_from(values)
    bodies = st.dictionaries(KEYS, pieces | st.lists(pieces, max_size=5), max_size=3)
    spelled = st.builds(json.dumps, bodies, ensure_ascii=st.booleans()).map(str.encode)
    written(data.draw(st.lists(st.builds(exchange, spelled, spelled), min_size=2, max_size=5)))


@seeded
@given(st.lists(TEXTS, min_size=2, max_size=6))
def test_strings_that_overlap_come_back_byte_for_byte(texts):
    written([exchange([text]) for text in texts])


def test_a_growing_table_shares_its_rows():
    rows = [{"row": number} for number in range(10_050)]
    cassette = Cassette([exchange({"rows": rows[:-1]}), exchange({"rows": rows})])
    data = encode_cassette(cassette)
    assert json.loads(data)["interactions"][1]["request"]["json"]["rows"] == [
        {"$same": "request 1 $.rows[:]"},
        rows[-1],
    ]
    assert decode_cassette(data) == cassette
