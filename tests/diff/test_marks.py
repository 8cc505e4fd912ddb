"""What the HTML report marks: each listed change, and nothing else."""

import json
import random
from base64 import b64encode

import pytest
from msgspec.structs import replace

from replayer.cassette import Cassette, Interaction, Request, Response
from replayer.match.values import leaves
from replayer.protocols.reply import Error, Reply
from tests.diff.adapters import PROTOCOLS, call, calling, record
from tests.diff.pages import Page, png, write_pair

JSON = {"content-type": "application/json"}


@pytest.fixture
def page_of(tmp_path):
    def page_of(old, new, **settings):
        write_pair(tmp_path, "a.json", old, new)
        page = Page.of_folders(tmp_path, **settings)
        assert page.marked == page.listed
        return page

    return page_of


def exchange(sent=None, answer=None, url="https://api.example.com/v1/things", headers=JSON):
    sent, answer = (value if isinstance(value, bytes) else json.dumps(value or {}).encode() for value in (sent, answer))
    return Cassette([Interaction(Request("POST", url, headers, sent), Response(200, JSON, [answer]))])


def chat(answer="Sunny", **fields):
    return record("chat", [Reply(answer)], edit=lambda body: body.update(fields))


def asking(text):
    return chat(messages=[{"role": "user", "content": text}])


def test_one_word_of_a_long_prompt_is_marked_and_the_rest_is_folded(page_of):
    words = [f"word{number % 40}" for number in range(600)]
    page = page_of(*(asking(" ".join([*words[:300], word, *words[300:]])) for word in ("always", "never")))
    assert (page.words("del"), page.words("ins")) == (["always"], ["never"])
    assert sum(len(fold.split()) for fold in page.folds) > 2 * 500


def test_words_far_apart_in_a_document(page_of):
    chance = random.Random(1)
    words = [f"w{chance.randrange(2000)}{'.' * (chance.random() < 0.1)}" for _ in range(20_000)]
    page = page_of(*(asking(" ".join([word, *words, word, *words[:9]])) for word in ("first", "second")))
    assert (page.words("del"), page.words("ins")) == (["first"] * 2, ["second"] * 2)


@pytest.mark.parametrize(
    ("old", "new", "removed", "added"),
    [
        ("100", 100, ['"100"'], ["100"]),
        ("true", True, ['"true"'], ["true"]),
        ({"limit": "100"}, {"limit": 100}, ['"100"'], ["100"]),
        (None, "", ["null"], ['""']),
        ({"a": 1}, {"a": 1, "b": [2]}, [], ['"b": [2]']),
        (["a", "c"], ["a", "b", "c"], [], ['"b"']),
        ("今天天气很好", "今天天气不好", ["很"], ["不"]),
    ],
)
def test_values(page_of, old, new, removed, added):
    page = page_of(chat(option=old), chat(option=new))
    assert (page.words("del"), page.words("ins")) == (removed, added)


def test_an_address(page_of):
    urls = "https://a.example.com/v1/things?x=1&y=2", "https://b.example.com/v2/things?y=3"
    page = page_of(*(exchange({"name": "thing"}, url=url) for url in urls))
    assert (page.words("del"), page.words("ins")) == (["a", "v1", "x=1", "2"], ["b", "v2", "3"])


def test_what_only_moved_has_no_mark(page_of):
    first, second, third = ({"name": name, "about": f"The {name}"} for name in ("clock", "map", "weather"))
    old = exchange({"a": 1, "b": {"x": 1, "y": 2}, "tags": ["p", "q"], "tools": [second, third]})
    new = exchange(
        {"tools": [first, second, third | {"about": "The sky"}], "tags": ["q", "p"], "b": {"y": 2, "x": 1}, "a": 1}
    )
    page = page_of(old, new, unordered=("$.tags",))
    assert (page.words("del"), page.words("ins")) == (["weather"], [json.dumps(first), "sky"])


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_ids_and_echoes_have_no_mark(page_of, protocol):
    old, new = (
        record(protocol, [calling(call(city=city), signature="s"), Reply(f"{city} is warm"), Reply("Bye")])
        for city in ("Paris", "Rome")
    )
    page = page_of(old, new)
    assert (page.words("del"), page.words("ins")) == (["Paris"] * 2, ["Rome"] * 2)
    assert {mark.kind for mark in page.marks} == {"model"}


def test_a_wrong_id_is_shown_as_the_place_that_made_it(page_of):
    def answer_the_first_call_twice(body):
        results = [message for message in body["messages"] if message["role"] == "tool"]
        for result in results:
            result["tool_call_id"] = results[0]["tool_call_id"]

    replies = [calling(call(city="Paris"), call(city="Paris")), Reply("Sunny")]
    page = page_of(record("chat", replies), record("chat", replies, edit=answer_the_first_call_twice))
    assert (page.words("del"), page.words("ins")) == (["2"], ["1"])
    assert "&lt;reply 1, " in page.html


def test_a_change_of_shape_shows_the_values(page_of):
    old = exchange(answer={"count": "100", "gone": [1], "inner": {"before": 1}})
    new = exchange(answer={"count": 100, "fresh": {"a": True}, "inner": {"after": 1}})
    page = page_of(old, new)
    assert sorted(page.words("del")) == ['"100"', "[1]", "before"]
    assert sorted(page.words("ins")) == ["100", "after", '{"a": true}']
    assert {mark.kind for mark in page.marks} == {"provider"}


def test_a_whole_cassette(page_of):
    assert page_of(None, chat()).words("ins") == ["a.json"]


def test_a_changed_image_is_shown_on_both_sides(page_of):
    urls = [f"data:image/png;base64,{b64encode(png(shade)).decode()}" for shade in (0, 255)]
    expected = [("del", urls[0]), ("ins", urls[1])]
    assert page_of(*(chat(image={"url": url}) for url in urls)).images == expected
    assert page_of(*(exchange(answer={"b64_json": url.partition(",")[2]}) for url in urls)).images[-2:] == expected
    assert (
        page_of(*(exchange(png(shade), headers={"content-type": "image/png"}) for shade in (0, 255))).images == expected
    )


def test_no_other_kind_of_source_becomes_an_image(page_of):
    svg = b64encode(b'<svg xmlns="http://www.w3.org/2000/svg"><script>alert(1)</script></svg>').decode()
    sound = b64encode(b"RIFF\0\0\0\0WAVE" + bytes(40)).decode()
    sources = [f"data:image/svg+xml;base64,{svg}", f"data:image/png;base64,{svg}", sound, "https://example.com/a.png"]
    assert page_of(chat(), chat(images=sources)).images == []


def _random_value(chance, depth):
    if depth and chance.random() < 0.7:
        children = [_random_value(chance, depth - 1) for _ in range(chance.randint(1, 3))]
        return children if chance.random() < 0.5 else {f"key{at}": child for at, child in enumerate(children)}
    return " ".join(f"word{chance.randrange(10**4)}" for _ in range(chance.randint(1, 6)))


@pytest.mark.parametrize("seed", range(36))
def test_the_marks_are_the_edits(page_of, seed):
    """The edits are made here, so this does not take the comparison's word for what changed."""
    chance = random.Random(seed)
    before = {name: _random_value(chance, 3) for name in ("tools", "extra", "options")}
    after = json.loads(json.dumps(before))
    places = list(leaves(after))
    removed, added = set(), set()
    for number, (path, text, holders) in enumerate(chance.sample(places, 3)):
        if isinstance(holders[-1], dict) and len(path) > 1 and chance.random() < 0.4:
            holders[-1][f"fresh{number}"] = number
            added.add(f'"fresh{number}": {number}')
        else:
            word = chance.choice(text.split())
            holders[-1][path[-1]] = " ".join(f"edit{number}" if one == word else one for one in text.split())
            removed.add(word)
            added.add(f"edit{number}")
    protocol, replies = PROTOCOLS[seed % len(PROTOCOLS)], [calling(), Reply("Sunny"), Reply("Bye")]
    old = record(protocol, replies, edit=lambda body: body.update(before))
    page = page_of(old, record(protocol, replies, edit=lambda body: body.update(reversed(after.items()))))
    assert ({*page.words("del")}, {*page.words("ins")}) == (removed, added)


@pytest.mark.parametrize("seed", range(36))
def test_unrelated_conversations(page_of, seed):
    chance = random.Random(seed)
    replies = [Reply("Sunny"), Reply("Warm", reasoning="Hm"), calling(), calling(call("clock"), call(city="Rome"))]

    def conversation(protocol):
        ending = chance.choice([Reply("Bye"), Reply("By", stop="length"), Reply(error=Error(429))])
        fields = {"extra": _random_value(chance, 2)}
        turns = [*chance.choices(replies, k=chance.randrange(4)), ending]
        return record(protocol, turns, streamed=chance.random() < 0.7, edit=lambda body: body.update(fields))

    protocol = PROTOCOLS[seed % len(PROTOCOLS)]
    old, new = conversation(protocol), conversation(protocol if seed % 5 else "chat")
    if seed % 7 == 0:
        new = Cassette([replace(new.interactions[0], response=None, unanswered="cut"), *new.interactions[1:]])
    assert page_of(old, new).listed


@pytest.mark.parametrize(
    ("old", "new", "added"),
    [
        ("pay", "pa\u200by", r"pa\u200by"),
        ("x y", "x\xa0y", r"\xa0y"),
        ("caf\xe9", "cafe\u0301", r"cafe\u0301"),
        ("Go", "Go\U000e0041", r"\U000e0041"),
        ("👨\u200d👩\u200d👧", "👨\u200d👩\u200d👦", "👨\u200d👩\u200d👦"),
    ],
)
def test_a_mark_shows_what_can_t_be_seen(page_of, old, new, added):
    page = page_of(asking(old), asking(new))
    assert "".join(page.words("ins")) == added


def test_a_line_break_is_drawn_after_its_carriage_return(page_of):
    assert '\\r<span class="break"></span>\n</ins>' in page_of(asking("a\nb"), asking("a\r\nb")).html


def test_both_sides_show_the_place_of_an_inserted_word(page_of):
    words = [f"word{number}" for number in range(600)]
    page = page_of(asking(" ".join(words)), asking(" ".join([*words[:300], "never", *words[300:]])))
    assert len(page.folds) == 4
    assert not any("word299" in fold or "word300" in fold for fold in page.folds)


def test_an_added_turn_spells_its_host_like_the_others(page_of):
    first, second = (exchange(url=f"http://127.0.0.1:8000/{name}").interactions[0] for name in "ab")
    assert page_of(Cassette([first]), Cassette([first, second])).words("ins") == ["POST http://localhost:8000/b"]
