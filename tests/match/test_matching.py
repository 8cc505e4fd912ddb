import json
import re
from pathlib import Path
from unittest.mock import ANY

import pytest
from dirty_equals import IsStr
from hypothesis import given, settings
from hypothesis import strategies as st

from replayer import ABSENT, Cassette, UsageError, placeholders, subset
from replayer.cassette import Interaction, Request, Response
from replayer.match.values import differences
from replayer.placeholders.trimmed import trim_digest, trimmed
from replayer.playback.playback import Playback
from replayer.playback.sent import SentRequest
from replayer.settings import Settings
from tests.recordings import JSON, URL, dump


def post(body=b"", url=URL, **headers):
    return Request("POST", url, JSON | {name.replace("_", "-"): value for name, value in headers.items()}, dump(body))


def play(recorded, sent, partial_headers=False, **options):
    """The failure, or "" if the requests match one for one."""
    recorded, sent = (side if isinstance(side, list) else [side] for side in (recorded, sent))
    cassette = Cassette([Interaction(request, Response(200)) for request in recorded], partial_headers=partial_headers)
    playback = Playback(cassette, "c.json", Settings().override(options, "test"))
    for request in sent:
        playback.answer(SentRequest(request.method, request.url, request.headers, request.body))
    return playback.close().message()


@pytest.mark.parametrize(
    ("recorded", "sent"),
    [
        (post(url=f"{URL}?a=1&b=x%20y"), post(url=f"{URL}?b=x+y&a=1")),
        (post(url="https://h.test/m%3A0"), post(url="https://H.test:443/m:0")),
        (post(url="http://localhost:8/x"), post(url="http://127.0.0.1:8/x")),
        (post(), post(url="/v1/chat/completions")),
        (post(url="https://bücher.test/"), post(url="https://xn--bcher-kva.test/")),
        (post(b'{"a":100,"b":-0.0,"c":"\\u00e9"}'), post(b'{ "c":"\xc3\xa9", "b":0, "a":1e2 }')),
        (post(b'{"a":"\\ud83d","b":NaN}'), post(b'{"b":NaN,"a":"\\ud83d"}')),
        (post({}), post({}, content_type="application/JSON; charset=utf-8", user_agent="new")),
        (post({"pin": "replayer-secret"}), post({"pin": 1234})),
        (post({"a": "see replayer-secret."}), post({"a": "see QUJD\nREVG."})),
        (post(anthropic_beta="a,b"), post(anthropic_beta="b, a")),
        (post(authorization="Bearer replayer-secret"), post(authorization="bearer anything")),
        (post(x_amz_security_token="replayer-secret", cookie="a=b"), post()),
        (post(url=f"{URL}?key=replayer-secret"), post(url=f"{URL}?key=a%20b")),
        (
            post(url="https://replayer-account-host-1x.ai.test/projects/replayer-account-project-1x/m"),
            post(url="https://mine.ai.test/projects/other/m"),
        ),
        (
            post(b"a=1&b=2", content_type="application/x-www-form-urlencoded"),
            post(b"b=2&a=%31", content_type="application/x-www-form-urlencoded"),
        ),
    ],
)
def test_these_are_the_same_request(recorded, sent):
    assert play(recorded, sent) == ""


@pytest.mark.parametrize(
    ("recorded", "sent", "place"),
    [
        (post(), Request("PUT", URL, JSON), "method"),
        (post(), post(url=URL.replace("llm.test", "other.test")), "host"),
        (post(), post(url=URL.replace("https", "http")), "host"),
        (post(url="https://h.test/a%2Fb"), post(url="https://h.test/a/b"), "path"),
        (post(url=f"{URL}?a=1&a=2"), post(url=f"{URL}?a=1"), "query.a"),
        (post({}), post({}, content_type="text/plain"), "header.content-type"),
        (post(anthropic_version="1"), post(anthropic_version="2"), "header.anthropic-version"),
        (post(), post(openai_beta="x"), "header.openai-beta"),
        (post(api_key="replayer-secret"), post(authorization="Bearer k"), "header.api-key"),
        (post(authorization="Bearer replayer-secret"), post(authorization="Basic k"), "header.authorization"),
        (post(b""), post({}), "$"),
        (post(b"\xff\x01"), post(b"\xff\x02"), "$"),
        (post({"a": 2**63}), post({"a": 2**63 + 1}), "$.a"),
        (post({"a": "x.0"}), post({"a": "x"}), "$.a"),
        (post({"a b": [1]}), post({"a b": [2]}), '$["a b"][0]'),
        (post(url="https://h.test/p/replayer-account-project-1x/m"), post(url="https://h.test/p/a/more/m"), "path"),
        (post({"a": "key replayer-secret"}), post({"a": "key k and more"}), "$.a"),
        (post({"a": "replayer-client-1x"}), post({"a": None}), "$.a"),
    ],
)
def test_these_differ(recorded, sent, place):
    assert f"\n  {place}\n" in play(recorded, sent)


def test_absent_null_false_zero_and_empty_all_differ():
    bodies = [{}, *({"a": value} for value in (None, False, 0, "", [], {}, "0"))]
    assert [(old, new) for old in bodies for new in bodies if not play(post(old), post(new))] == list(
        zip(bodies, bodies, strict=True)
    )


def test_headers_that_another_tool_dropped_are_unknown():
    sent = post({}, authorization="Bearer k", anthropic_version="2")
    assert play(Request("POST", URL, {"authorization": "DUMMY"}, b"{}"), sent, partial_headers=True) == ""
    assert "header.anthropic-version" in play(post({}, anthropic_version="1"), sent, partial_headers=True)


def test_match_headers():
    assert play(post(x_team="a"), post(x_team="b")) == ""
    assert "header.x-team" in play(post(x_team="a"), post(x_team="b"), match_headers=["X-Team"])


def test_multipart_is_compared_by_part():
    def upload(boundary, content):
        part = 'Content-Disposition: form-data; name="file"; filename="a.txt"'
        body = f"--{boundary}\r\n{part}\r\n\r\n{content}\r\n--{boundary}--\r\n"
        return post(body.encode(), content_type=f"multipart/form-data; boundary={boundary}")

    assert play(upload("one", "hi"), upload("two", "hi")) == ""
    assert "$.file.content" in play(upload("one", "hi"), upload("two", "ho"))


def test_ignored_places():
    recorded = post({"seed": 1, "input": [{"id": 1, "x": {"at": 1}}]}, f"{URL}?t=1", openai_beta="a")
    sent = post({"input": [{"id": 2, "x": {"at": 2}}]}, f"{URL}?t=2")
    ignore = ["$.seed", "$.input[*].id", "$..at", "query.t", "header.OpenAI-Beta"]
    assert play(recorded, sent, ignore=ignore) == ""
    assert all(play(recorded, sent, ignore=[other for other in ignore if other != left_out]) for left_out in ignore)


@pytest.mark.parametrize("place", ["seed", "$.a[", "$.a[x]"])
def test_a_malformed_ignore_is_refused(place):
    with pytest.raises(UsageError, match="not a JSON path"):
        play([], [], ignore=[place])


def test_client_ids_are_bound_one_to_one():
    one, two = placeholders.AnyClientId.write(1), placeholders.AnyClientId.write(2)
    recorded = [post({"ids": [one, two]}), post({"reply_to": one})]
    assert play(recorded, [post({"ids": ["a", "b"]}), post({"reply_to": "a"})]) == ""
    assert 'recorded: "a"\n    sent:     "b"' in play(recorded, [post({"ids": ["a", "b"]}), post({"reply_to": "b"})])
    assert "$.ids[1]" in play(recorded, [post({"ids": ["a", "a"]})])


def test_a_failed_comparison_binds_nothing():
    recorded = [post({"id": placeholders.AnyClientId.write(1), "n": 1}, openai_beta=beta) for beta in "ab"]
    assert play(recorded, [post({"id": "x", "n": 1}, openai_beta=beta) for beta in "ba"]) == ""


@pytest.mark.parametrize(
    ("rule", "sent", "matches"),
    [
        ({"pattern": r"\d+ \w+"}, "Today is 3 May. Go.", True),
        ({"pattern": r"\d+ \w+"}, "Today is unknown. Go.", False),
        ({"pattern": r"\d+ \w+"}, "Today is 3 May. Stop.", False),
        ("3 May", "Today is 3 May. Go.", True),
        ("3 May", "Today is 4 May. Go.", False),
    ],
)
def test_a_variable_keeps_to_its_rule(rule, sent, matches):
    recorded = post({"p": f"Today is {placeholders.Variable.write('day', 1)}. Go."})
    assert (play(recorded, post({"p": sent}), variables={"day": rule}) == "") == matches


def test_a_trimmed_string_matches_only_its_original():
    original = f"Zürich {placeholders.Variable.write('home', 1)} " * 50
    recorded = post({"p": original[:5] + trimmed(len(original), trim_digest(original))})
    assert play(recorded, post({"p": f"Zürich {Path.home()} " * 50})) == ""
    assert "$.p" in play(recorded, post({"p": f"Zürich {Path.home()} " * 51}))


def test_the_hook_changes_what_is_sent_as_it_changed_the_recording():
    def hook(interaction):
        interaction.request.body = re.sub(rb"patient \d+", b"patient N", interaction.request.body)

    assert play(post({"p": "patient N"}), post({"p": "patient 17"}), scrub_hook=hook) == ""


def test_the_message_shows_the_nearest_recording_and_only_the_differing_part():
    recorded = [post({"p": "other"}), post({"p": f"{'a ' * 500}on 2026-03-01{' z' * 500}"})]
    message = play(recorded, post({"p": f"{'a ' * 500}on 2026-03-02{' z' * 500}"}))
    assert "interaction 2 of c.json" in message
    assert re.search(r"recorded: ….{,30}2026-03-01.{,30}…\n", message)
    assert "variables" not in message


def test_a_changed_model_or_version_suggests_no_rule():
    message = play(
        post({"model": "m-2026-01-01"}, a_version="2023-06-01"), post({"model": "m-2026-02-02"}, a_version="2026-10-21")
    )
    assert ("$.model" in message, "variables" in message) == (True, False)


def test_an_unrelated_request_suggests_block_and_then_is_blocked():
    probe = Request("GET", "https://llm.test/.well-known/config")
    assert "block = ['llm.test/.well-known/config']" in play(post(), [probe, post()])
    assert play(post(), [probe, post()], block=["*/.well-known/*"]) == ""


def test_telemetry_is_blocked_unless_it_is_recorded_or_asked_for():
    trace, other = (post({"n": n}, "https://api.openai.com/v1/traces/ingest") for n in (1, 2))
    assert play(post(), [trace, post()]) == play(post(), [trace, post()], block=["ads.test"]) == ""
    assert "/v1/traces/ingest" in play(post(), [trace, post()], block=[])
    assert "$.n" in play(trace, other)


def test_block_hides_no_request_that_the_cassette_holds():
    held, changed = (post({"n": n}, "https://ads.test/traces?v=1") for n in (1, 2))
    others = [post(url="https://ads.test/v2/traces"), post(url="https://eu.ads.test/traces")]
    assert play(held, [*others, held, changed], block=["*ads.test"]) == ""
    assert play(held, [held, held], block=["*ads.test"], repeat=["*"]) == ""
    assert "$.n" in play(held, changed, block=["*ads.test"])
    key, real = (post(url=f"https://ads.test/{step}/traces") for step in (placeholders.SECRET, "abc"))
    assert play(key, real, block=["ads.test"]) == ""


def test_a_loopback_server_on_a_random_port_suggests_ignore():
    assert "ignore = ['host']" in play(post(url="http://localhost:4001/"), post(url="http://127.0.0.1:4002/"))


def test_recorded_text_cannot_drive_the_terminal():
    assert not re.search("[\x1b\x9b\u202e]", play(post({"\x1b[2J": "\x9b\u202e"}), post({})))


def test_an_inserted_item_is_one_difference():
    old = [{"role": "user", "text": text} for text in "abc"]
    found = list(differences(old, [old[0], {"role": "system"}, old[1] | {"text": "B"}, old[2]]))
    assert [(item.op, item.path) for item in found] == [("added", (1,)), ("changed", (2, "text"))]


def test_subset():
    body = {"a": {"b": 1, "c": [{"d": "x", "e": 0}]}, "t": True}
    assert body == subset({"a": {"b": 1.0, "c": [{"d": IsStr()}]}, "t": ANY, "z": ABSENT})
    for other in ({"t": 1}, {"a": {"b": True}}, {"z": ANY}, {"z": None}, {"t": ABSENT}, {"a": {"c": []}}):
        assert body != subset(other)


VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text(max_size=8),
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(st.text(max_size=4), inner, max_size=4),
    max_leaves=12,
)


def single_changes(value):
    yield [value]
    if isinstance(value, dict):
        yield value | {"added key": None}
        for key, child in value.items():
            yield {other: item for other, item in value.items() if other != key}
            yield from (value | {key: changed} for changed in single_changes(child))
    elif isinstance(value, list):
        yield [*value, None]
        for index, child in enumerate(value):
            yield value[:index] + value[index + 1 :]
            yield from ([*value[:index], changed, *value[index + 1 :]] for changed in single_changes(child))
    else:
        yield int(value) if isinstance(value, bool) else f"{value}x"


@settings(derandomize=True, max_examples=60, deadline=None)
@given(VALUES)
def test_a_request_matches_itself_respelled_and_no_single_change_of_it(value):
    recorded = post({"v": value})
    assert play(recorded, post(json.dumps({"v": value}, sort_keys=True, indent=1).encode())) == ""
    for changed in single_changes(value):
        assert "\n  $.v" in play(recorded, post({"v": changed}))


REQUESTS = st.builds(
    Request,
    st.sampled_from(["GET", "DELETE"]),
    st.sampled_from(["https://a.test/x", "https://b.test/x", "https://a.test/x?q=1", "https://a.test/y"]),
    st.sampled_from([{}, {"a-beta": "1"}]),
    st.sampled_from([b"", b'{"a":1}', b'{"a":1.0}', b'{"a":"1.0"}', b'{"a":"1"}', b'{"a":1,"seed":2}']),
)


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.lists(REQUESTS, max_size=8), st.randoms(), st.sampled_from([[], ["$.seed"], ["query", "body"]]))
def test_the_recorded_requests_match_in_any_order(recorded, random, ignore):
    assert play(recorded, random.sample(recorded, len(recorded)), ignore=ignore) == ""


def test_a_repeated_request_still_has_its_headers_compared():
    usual, changed = post({"a": 1}, anthropic_beta="one"), post({"a": 1}, anthropic_beta="two")
    assert play(usual, [usual] * 4, repeat=["*"]) == ""
    assert "anthropic-beta" in play(usual, [*[usual] * 3, changed], repeat=["*"])
