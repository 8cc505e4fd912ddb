"""What is done for speed changes no result."""

import json
import random

import pytest

from replayer import Cassette, Interaction, Request, Response
from replayer.cassette.limits import nesting
from replayer.scrub.scrubber import Scrubber
from replayer.scrub.text import opening, traffic
from replayer.scrub.text.opening import Opened
from replayer.scrub.text.parts import in_parts
from replayer.scrub.text.tokens import Syntax, cut
from replayer.settings import Settings

URL = "https://api.openai.com/v1/chat/completions"
JSON = {"content-type": "application/json"}
KEY = "sk-proj-" + "Zq7Xw2Lk9Vb4" * 4
NUMERIC_KEY = "90417356281904"


def scrubber():
    return Scrubber(Settings(), {"SHOP_API_KEY": NUMERIC_KEY})


def call(sent, reply=b"{}"):
    return Interaction(Request("POST", URL, JSON, sent), Response(200, JSON, [reply]))


def conversation(turns, **spacing):
    messages, items = [{"role": "user", "content": f"Use {KEY}."}], []
    tools = [{"type": "function", "function": {"name": "find", "parameters": {"id": 1}}}]
    for turn in range(turns):
        sent = {"user": f"u{turn}", "messages": messages[-7:], "model": "m", "tools": tools, "seed": int(NUMERIC_KEY)}
        answer = {"role": "assistant", "tool_calls": [{"id": f"call_Hq4Zt8Wn2Xk7Vb9Lm3Rd6Y{turn:02}"}]}
        items.append(
            call(json.dumps(sent, **spacing).encode(), json.dumps({"choices": [{"message": answer}]}).encode())
        )
        messages += [answer, {"role": "tool", "tool_call_id": answer["tool_calls"][0]["id"], "content": f"{turn}"}]
    return Cassette(items, "2026-01-01T00:00:00Z")


@pytest.mark.parametrize("spacing", [{}, {"indent": 2}, {"separators": (",", ":")}])
def test_a_repeat_is_scrubbed_as_it_would_be_in_a_whole_body(spacing, monkeypatch):
    cassette = conversation(12, **spacing)
    shared = scrubber().scrub(cassette)
    monkeypatch.setattr(opening, "_parts_by_item", lambda exchanges: {})
    assert shared == scrubber().scrub(cassette)
    for real in (KEY, NUMERIC_KEY, "Hq4Zt8"):
        assert all(real not in item.request.text for item in shared.interactions)


def test_a_repeat_is_opened_once():
    values = [field.value for text in Opened(conversation(12)).texts if text.sent for field in text.fields]
    assert values.count(b"find") == values.count(b"8") == 1


def test_a_leak_names_each_request_that_repeats_it():
    assert scrubber().leaks(conversation(3)) == [f"interaction {number}, request body" for number in (1, 2, 3)]


@pytest.mark.parametrize(
    "body",
    [
        b' { "a" : [ {"b":"}"} , 1 , [2], {} ] , "c\\"" : 3 }\n',
        b'{"a":12,"b":[{"c":1}],"a":1}',
        b'{"a":[{"b":1}],"a":[{"c":2},{"d":3}]}',
        b'{"a":[{"b":NaN}]}',
        b'{"a":[{"b":"cut',
        b'[{"a":1}]',
        b"",
    ],
)
def test_parts_hold_a_bodys_values_under_the_same_paths(body):
    def values(parts):
        cuts = [cut(data, Syntax.JSON, after) for after, data in parts]
        return [(slot.path, value) for pieces, slots in cuts for slot, value in zip(slots, pieces[1::2], strict=True)]

    other = b' { "a" : [ {"b":"}"} , 4, {} ] , "c\\"" : 3 }\n'
    parts = in_parts([other, body])[1]
    assert b"".join(data for _, data in parts) == body
    assert values(parts) == values(in_parts([body])[0])


def test_a_body_that_is_searched_in_blocks_is_scrubbed_alike(monkeypatch):
    cassette = conversation(5)
    usual = scrubber().scrub(cassette)
    monkeypatch.setattr(traffic, "_MOST_PIECES", 0)
    monkeypatch.setattr(traffic, "_BLOCK", 3)
    assert scrubber().scrub(cassette) == usual


def test_a_known_secret_leaves_a_long_row_of_numbers():
    reply = json.dumps({"data": [{"embedding": [*[0.125] * 200, int(NUMERIC_KEY), 0.5]}]}).encode()
    scrubbed = scrubber().scrub(Cassette([call(b"{}", reply)]))
    assert scrubbed.interactions[0].response.json["data"][0]["embedding"] == [*[0.125] * 200, 0, 0.5]


@pytest.mark.parametrize(
    ("written", "stays"),
    [
        (f"%20{NUMERIC_KEY}", False),
        (f"\\u2019{NUMERIC_KEY}", False),
        (f"\\u2019\\u0039{NUMERIC_KEY[1:]}", False),
        (f"1{NUMERIC_KEY}", True),
        (f"%31{NUMERIC_KEY}", True),
    ],
)
def test_an_escapes_last_digit_does_not_hide_a_number(written, stays):
    scrubbed = scrubber().scrub(Cassette([call(b'{"messages":[{"content":"a%b"}]}' % written.encode())]))
    assert (NUMERIC_KEY[1:] in scrubbed.interactions[0].request.text) == stays


def test_nesting_counts_no_bracket_in_a_string():
    draw = random.Random(0)
    for depth in range(1, 200):
        value = 0
        for _ in range(depth):
            text = "".join(draw.choices('[]{}"\\a', k=draw.randrange(5)))
            value = draw.choice([[text, value], {text: value}])
        assert nesting(json.dumps(value).encode()) == depth
