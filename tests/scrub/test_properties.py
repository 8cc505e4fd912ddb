import json

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from replayer.cassette import Cassette, Frame, Interaction, Request, Response
from replayer.match.bindings import Bindings
from replayer.scrub.text.literals import Literals
from replayer.scrub.text.opening import Opened
from replayer.settings import Settings
from tests.scrub.making import (
    HEX,
    KEY,
    SECRET,
    SHAPED_KEY,
    URL,
    events,
    exchange,
    noise,
    scrub,
    scrub_one,
    scrubber,
    streamed,
)

seeded = settings(
    derandomize=True, database=None, deadline=None, max_examples=120, suppress_health_check=list(HealthCheck)
)

ids = st.builds(
    lambda prefix, length, seed, alphabet: prefix + noise(length, seed, alphabet),
    st.sampled_from(["", "call_", "chatcmpl-", "msg_bdrk_"]),
    st.integers(20, 50),
    st.integers(0, 30),
    st.sampled_from([HEX, "abcXYZ0189"]),
)
names = st.sampled_from(
    [
        "id",
        "call_id",
        "content",
        "input",
        "api_key",
        "token",
        "created",
        "expires_at",
        "signature",
        "project_id",
        "p",
        "model",
        "data",
    ]
)
scalars = st.one_of(
    st.none(),
    st.integers(0, 2 * 10**9),
    st.text(max_size=12),
    ids,
    st.sampled_from([KEY, SHAPED_KEY, "2026-01-02T03:04:05Z", "arn:aws:s3:us-east-1:210987654321:a", "\\", '"id":"']),
)
values = st.recursive(
    scalars, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(names, inner, max_size=4), max_leaves=10
)
documents = st.dictionaries(names, values, max_size=5)


def types_of(value):
    if isinstance(value, dict):
        return [(key, types_of(item)) for key, item in value.items()]
    return [types_of(item) for item in value] if isinstance(value, list) else type(value)


@seeded
@given(st.lists(st.tuples(documents, documents, st.lists(documents, max_size=3)), min_size=1, max_size=2))
def test_scrubbing_is_stable_and_replies_keep_their_types(turns):
    items = [item for sent, reply, deltas in turns for item in (exchange(sent, reply), streamed(sent, deltas))]
    scrubbed = scrub(*items).interactions
    for (_, reply, deltas), whole, stream in zip(turns, scrubbed[::2], scrubbed[1::2], strict=True):
        fill = Bindings(Settings()).fill_response
        assert types_of(fill(whole.response).json) == types_of(reply)
        assert types_of(events(replace(stream, response=fill(stream.response)))) == types_of(deltas)


@seeded
@given(st.lists(ids, min_size=1, max_size=70, unique=True), st.randoms(use_true_random=False))
def test_references_are_kept(made, random):
    order = [random.randrange(len(made)) for _ in range(5)]
    first, second = scrub(
        exchange(reply=[{"id": value} for value in made]), exchange([{"call_id": made[index]} for index in order])
    ).interactions
    new = [item["id"] for item in first.response.json]
    assert len(set(new) - set(made)) == len(made)
    assert [item["call_id"] for item in second.request.json] == [new[index] for index in order]


@seeded
@given(st.text(max_size=9), st.text(max_size=9), st.sets(st.integers(0, 54)))
def test_a_secret_goes_however_it_is_cut(before, after, cuts):
    text = f"{before} {KEY} {after}"
    deltas = [{"text": text[start:end]} for start, end in zip([0, *sorted(cuts)], [*sorted(cuts), None], strict=True)]
    item = scrub_one(streamed({}, deltas), environ={"A_TOKEN": KEY})
    assert "".join(event["text"] for event in events(item)) == f"{before} {SECRET} {after}"


fragments = st.sampled_from(
    [b'{"', b'"id":', b'"input":{', b'"', b"\\", b"}", b"\n", b"%", b"\xff", b"\x1f\x8b\x08", b"PK\3\4", b"=", b"\0"]
)
garbage = st.lists(fragments | st.binary(max_size=4), max_size=12).map(b"".join)


@seeded
@given(garbage, st.lists(garbage, max_size=3), st.sampled_from(["sse", "ndjson", "aws"]), st.text(max_size=9))
def test_any_bytes_come_back_as_they_were(body, chunks, framing, header):
    frames = [Frame("client", chunk) for chunk in chunks]
    request = Request("POST", URL, {"x-note": header}, body)
    cassette = Cassette([Interaction(request, Response(200, {}, chunks, framing), frames)])
    assert Opened(cassette).close() == cassette
    assert scrubber().scrub(cassette) == cassette


@seeded
@given(
    st.sets(st.text("ab", min_size=7, max_size=20), min_size=60, max_size=70), st.text("ab", min_size=30, max_size=90)
)
def test_the_index_finds_what_a_plain_search_finds(values, text):
    found = Literals({value.encode(): b"" for value in values}).occurrences(text.encode())
    expected = {(start, value) for value in values for start in range(len(text)) if text.startswith(value, start)}
    assert {(start, value.decode()) for start, _, value in found} == expected


def test_deep_tool_data_is_still_searched():
    deep = json.loads('{"a":' * 60 + json.dumps(SHAPED_KEY) + "}" * 60)
    assert SHAPED_KEY not in scrub_one(exchange({"input": deep})).request.text
