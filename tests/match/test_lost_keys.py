"""Code that sends what is plainly no key, where the recording sent a variable's."""

import importlib.util
import sys
from base64 import b64encode
from urllib.parse import quote

import pytest
from msgspec.structs import replace

from replayer import runs
from replayer.cassette import Cassette
from replayer.match.identities import with_identities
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


def import_shop(source, tmp_path, monkeypatch):
    (file := tmp_path / "shop.py").write_text(source)
    module = importlib.util.module_from_spec(importlib.util.spec_from_file_location("shop", file))
    monkeypatch.setitem(sys.modules, "shop", module)


def recorded(place, key=SHAPED_KEY):
    return replace(scrub(place(key), environ={NAME: SHAPED_KEY}), route_env={})


@pytest.mark.parametrize("place", PLACES.values(), ids=PLACES)
def test_any_key_passes_and_a_mistake_does_not(place):
    cassette = recorded(place)
    for key in (DUMMY, KEY, SHAPED_KEY, "test-key", "none", "EMPTY", "<your-key>", "replayer-secret"):
        Replay(cassette).send(place(key))
    for key in MISTAKES:
        assert f"the secret in {NAME}" in Replay(cassette).problem(place(key)), key
    assert "but the code sent a mask" in Replay(cassette).problem(place("**********"))


def test_an_empty_key_passes_only_where_the_variable_is_empty(at_start):
    place = PLACES["header"]
    assert "an empty value" in Replay(recorded(place)).problem(place(""))
    at_start[NAME] = ""
    Replay(recorded(place)).send(place(""))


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


@pytest.mark.parametrize(
    ("source", "is_honest"),
    [
        ("KEY = os.getenv('SHOP_API_KEY')", True),
        ("class Client:\n  def ask(self, key=os.environ.get('SHOP_API_KEY')): ...", True),
        ("def key(): return dotenv_values().get('SHOP_API_KEY')", True),
        ("class Own(BaseSettings):\n  api_key: str = None\n  model_config = dict(env_prefix='shop_')", True),
        ("KEY = os.getenv('SHOP_APIKEY')", False),
        ("def key(): return os.getenv('SHOP_API_KEY')", False),
        ("live = pytest.mark.skipif(not os.getenv('SHOP_API_KEY'), reason='')", False),
        ("if os.getenv('SHOP_API_KEY'): ...", False),
    ],
)
def test_none_passes_where_an_unset_variable_is_read_early(source, is_honest, tmp_path, monkeypatch, at_start):
    import_shop(source, tmp_path, monkeypatch)

    def problem(**settings):
        return Replay(recorded(BEARER), Settings(root=tmp_path, **settings)).problem(BEARER("None"))

    assert not problem() if is_honest else f"dummy_env = ['{NAME}']" in problem()
    assert "the code sent None" in problem(dummy_env=(NAME,))
    at_start[NAME] = KEY
    assert "the code sent None" in problem()
    assert "dummy_env" not in problem()


@pytest.mark.parametrize(
    ("place", "sent"),
    [
        (PLACES["query"], PLACES["query"]("")),
        (PLACES["query"], exchange()),
        (PLACES["body"], PLACES["body"](None)),
        (PLACES["body"], PLACES["body"]("")),
        (PLACES["header"], exchange()),
        (BEARER, exchange(headers={"authorization": "Bearer"})),
    ],
)
def test_a_key_that_is_left_out_gets_the_line_that_fills_it(place, sent, at_start):
    assert f"dummy_env = ['{NAME}']" in Replay(recorded(place)).problem(sent)
    at_start[NAME] = KEY
    problem = Replay(recorded(place)).problem(sent)
    assert f"the secret in {NAME}, but the code sent" in problem
    assert "dummy_env" not in problem


@pytest.mark.parametrize(("own", "is_own"), [("src/shop", True), ("shop", True), ("src/shop/other", False)])
def test_an_installed_copy_of_the_project_is_its_code(own, is_own, tmp_path, monkeypatch):
    root, installed = tmp_path / "project", tmp_path / "site-packages" / "shop"
    for folder in (root / own, installed):
        folder.mkdir(parents=True)
        (folder / "__init__.py").touch()
        import_shop("KEY = os.getenv('SHOP_API_KEY')", folder, monkeypatch)
    assert bool(Replay(recorded(BEARER), Settings(root=root)).problem(BEARER("None"))) != is_own


def test_basic_authentication_in_a_body(tmp_path, monkeypatch):
    def call(user, key):
        headers = {"Authorization": f"Basic {b64encode(f'{user}:{key}'.encode()).decode()}"}
        return exchange({"tools": [{"type": "mcp", "headers": headers}]}, url="https://api.openai.com/v1/responses")

    import_shop("USERS = ['ann@shop.test', 'bob@shop.test']", tmp_path, monkeypatch)
    settings, sent = Settings(root=tmp_path), call("ann@shop.test", SHAPED_KEY)
    cassette = replace(scrub(sent, environ={NAME: SHAPED_KEY}), route_env={})
    cassette = with_identities(cassette, Cassette([sent]), {}, settings)
    for user in ("ann@shop.test", "from-a-setting@shop.test"):
        Replay(cassette, settings).send(call(user, DUMMY))
    assert "another user's name" in Replay(cassette, settings).problem(call("bob@shop.test", DUMMY))
    assert "the code sent None" in Replay(cassette, settings).problem(call("ann@shop.test", None))
