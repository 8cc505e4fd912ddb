"""Code that sends what is plainly no key, where the recording sent a variable's."""

from base64 import b64encode
from urllib.parse import quote

import pytest
from msgspec.structs import replace

from replayer import runs
from replayer.cassette import Cassette
from replayer.match.identities import with_identities
from replayer.match.lost_keys import with_early_keys
from replayer.proof.credentials import Credentials
from replayer.providers import dummy_key
from replayer.settings import Settings
from tests.match import replaying
from tests.scrub.making import KEY, SHAPED_KEY, URL, exchange, scrub

NAME = "SHOP_API_KEY"
DUMMY = dummy_key(NAME)
PLACES = {
    "bearer": lambda key: exchange(headers={"authorization": f"Bearer {key}"}),
    "basic": lambda key: exchange(headers={"authorization": f"Basic {b64encode(f'ann:{key}'.encode()).decode()}"}),
    "header": lambda key: exchange(headers={"x-goog-api-key": key}),
    "own header": lambda key: exchange(headers={"x-subscription-token": key}),
    "query": lambda key: exchange(url=f"{URL}?key={quote(key)}"),
    "body": lambda key: exchange({"api_key": key}),
}
AT_START = {}
BEARER = PLACES["bearer"]
MISTAKES = [
    *("None", "undefined", "**********", "SecretStr('**********')", "{key}", "${KEY}", "$SHOP_API_KEY", "%s"),
    *("<function key at 0x7f20>", "[object Promise]", f'"{DUMMY}"', f"b'{DUMMY}'", f"{DUMMY};", "('test-key',)"),
]


@pytest.fixture(autouse=True)
def at_start(monkeypatch):
    monkeypatch.setattr(runs.under_way[-1], "environ_at_start", AT_START)
    AT_START.clear()
    return AT_START


def Replay(cassette, settings=None):
    return replaying.Replay(cassette, (settings or Settings()).within(is_pytest=True, environ_at_start=AT_START))


def recorded(place, key=SHAPED_KEY, early=()):
    return with_early_keys(replace(scrub(place(key), environ={NAME: SHAPED_KEY}), route_env={}), early)


@pytest.mark.parametrize("place", PLACES.values(), ids=PLACES)
def test_any_key_passes_and_a_mistake_does_not(place):
    cassette = recorded(place)
    for key in (DUMMY, KEY, SHAPED_KEY, "test-key", "none", "EMPTY", "<your-key>", "replayer-secret"):
        Replay(cassette).send(place(key))
    for key in MISTAKES:
        assert f"the secret in {NAME}" in Replay(cassette).problem(place(key)), key
    assert "but the code sent a mask" in Replay(cassette).problem(place("**********"))


def test_an_empty_key_fails_also_where_the_variable_is_empty(at_start):
    place = PLACES["header"]
    at_start[NAME] = ""
    assert "an empty value" in Replay(recorded(place)).problem(place(""))
    Replay(recorded(place, early=[NAME])).send(place(""))


def test_this_machines_own_value_passes_but_not_with_more_around_it(at_start):
    at_start[NAME] = "${SHOP_API_KEY}"
    Replay(recorded(BEARER)).send(BEARER("${SHOP_API_KEY}"))
    at_start[NAME] = KEY
    problem = Replay(recorded(BEARER)).problem(BEARER(f"Bearer {KEY}"))
    assert "other text around it" in problem
    assert KEY not in problem


def test_a_recording_that_had_no_key_or_is_not_ours_takes_anything():
    cassette = recorded(BEARER)
    for other in (recorded(BEARER, "None"), replace(cassette, route_env=None), replace(cassette, recorded_format=2)):
        Replay(other).send(BEARER("None"))


@pytest.mark.parametrize("notes", [{"readEarly": [NAME]}, {}], ids=["read early", "format 3"])
def test_none_passes_only_while_the_variable_is_unset(notes, at_start):
    def problem(**settings):
        return Replay(replace(recorded(BEARER), notes=notes), Settings(**settings)).problem(BEARER("None"))

    assert not problem()
    assert "the code sent None" in problem(dummy_env=(NAME,))
    at_start[NAME] = KEY
    assert "the code sent None" in problem()
    assert "dummy_env" not in problem()


@pytest.mark.parametrize(
    ("place", "sent"),
    [
        (PLACES["query"], PLACES["query"]("")),
        (BEARER, BEARER("None")),
        (PLACES["basic"], PLACES["basic"]("None")),
        (PLACES["query"], exchange()),
        (PLACES["body"], PLACES["body"](None)),
        (PLACES["body"], PLACES["body"]("")),
        (PLACES["header"], exchange()),
        (BEARER, exchange(headers={"authorization": "Bearer"})),
    ],
)
def test_a_missing_key_fails_unless_the_proof_saw_it_missing(place, sent, at_start):
    for request, early in ((place(DUMMY), []), (sent, [NAME])):
        proof = Replay(recorded(place))
        credentials = Credentials(proof.playback.recordings.comparer.bindings)
        proof.send(request)
        proved = credentials.noted_in(recorded(place))
        assert proved.notes["readEarly"] == early
    Replay(proved).send(sent)
    Replay(proved).send(place(DUMMY))

    assert f"dummy_env = ['{NAME}']" in Replay(recorded(place)).problem(sent)
    at_start[NAME] = KEY
    problem = Replay(recorded(place)).problem(sent)
    assert f"the secret in {NAME}, but the code sent" in problem
    assert "dummy_env" not in problem


def test_basic_authentication_in_a_body(at_start):
    def call(user, key):
        headers = {"Authorization": f"Basic {b64encode(f'{user}:{key}'.encode()).decode()}"}
        return exchange({"tools": [{"type": "mcp", "headers": headers}]}, url="https://api.openai.com/v1/responses")

    sent = call("ann@shop.test", SHAPED_KEY)
    scrubbed = with_early_keys(replace(scrub(sent, environ={NAME: SHAPED_KEY}), route_env={}), ())
    cassette = with_identities(scrubbed, Cassette([sent]), {}, {}, Settings())
    Replay(cassette).send(call("ann@shop.test", DUMMY))
    assert "another user's name" in Replay(cassette).problem(call("bob@shop.test", DUMMY))
    assert "the code sent None" in Replay(cassette).problem(call("ann@shop.test", None))
    from_a_variable = with_identities(scrubbed, Cassette([sent]), {}, {"SHOP_USER": "ann@shop.test"}, Settings())
    Replay(from_a_variable).send(call("bob@shop.test", DUMMY))
