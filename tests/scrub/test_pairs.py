"""Keys that only a name beside them reveals."""

import json
import string

import pytest

from replayer.cassette import Cassette
from replayer.scrub.looks import is_key_like
from tests.match.replaying import Replay
from tests.scrub.making import ALPHANUMERIC, HEX, SHOP, exchange, noise, scrub, scrub_one, scrubber, unnumbered

KEY = noise(24, "pair")
PAIRS = [
    lambda name, value: [{"name": "LEVEL", "value": "debug"}, {"name": name, "value": value}],
    lambda name, value: {"value": value, "name": name},
    lambda name, value: {"Key": name, "Type": "plain", "Value": value},
    lambda name, value: {"ParameterKey": name, "ParameterValue": value},
    lambda name, value: {"key": name, "value": {"stringValue": value}},
    lambda name, value: [["accept", "*/*"], [name, value]],
    lambda name, value: {"text": json.dumps([{"name": name, "value": value}], indent=2)},
    lambda name, value: {"text": repr([(name, value)])},
    lambda name, value: {"text": f"env:\n  - name: {name}\n    value: {value}\n"},
]


@pytest.mark.parametrize("pair", PAIRS)
def test_a_key_beside_a_credentials_name_goes_and_all_else_stays(pair):
    for name, scheme in (("api_key", ""), ("X-Api-Key", ""), ("DEPLOY_TOKEN", ""), ("Authorization", "Bearer ")):
        body, expected = pair(name, scheme + KEY), pair(name, scheme + "replayer-secret")
        item = scrub_one(exchange(body, body, url=SHOP))
        assert [json.loads(unnumbered(side.text)) for side in (item.request, item.response)] == [expected] * 2
    for name, value in (("sort_key", KEY), ("CACHE_KEY", KEY), ("key", KEY), ("api_key", "${SHOP_API_KEY_NAME}")):
        item = exchange(pair(name, value), pair(name, value), url=SHOP)
        assert scrub_one(item) == item


def test_a_neighbours_value_stays():
    item = exchange([{"name": "build", "value": KEY}, {"name": "api_key"}, {"name": "run", "value": KEY}], url=SHOP)
    assert scrub_one(item) == item


@pytest.mark.parametrize(
    "alphabet",
    [
        HEX,
        ALPHANUMERIC + "-_",
        ALPHANUMERIC + "+/",
        string.ascii_uppercase + "234567",
        string.ascii_lowercase + string.digits,
    ],
)
def test_a_short_key_is_seldom_taken_for_a_name(alphabet):
    assert sum(not is_key_like(noise(16, seed, alphabet).encode()) for seed in range(2000)) <= 8


@pytest.mark.parametrize(
    "name", ["gpt-4o-2024-08-06", "AWS4-HMAC-SHA256", "generateOAuth2AccessToken", "my_db_password_v2"]
)
def test_a_name_is_no_key(name):
    assert not is_key_like(name.encode(), 12)


def test_an_issued_key_keeps_its_prefix():
    def calls(key):
        url = "https://api.openai.com/v1/realtime"
        return (
            exchange({}, {"value": key, "client_secret": key}, url=f"{url}/client_secrets"),
            exchange({"key": key}, {}, url=f"{url}/calls", headers={"authorization": f"Bearer {key}"}),
        )

    first, _ = real = calls("ek_" + noise(32, "ek", HEX))
    replay = Replay(scrub(*real))
    given = json.loads(replay.send(first).body)
    assert given == {"value": "ek_replayer-secret", "client_secret": "ek_replayer-secret"}
    replay.send(calls(given["value"])[1])


ASSIGNMENTS = [
    lambda name, value: {name: value},
    lambda name, value: {"text": f"DEBUG=1\n{name}={value}\nPORT=80"},
    lambda name, value: {"text": f"export {name}='{value}' # mine"},
    lambda name, value: {"text": f"env:\n  {name}: {value}\n"},
    lambda name, value: {"text": json.dumps({name: value})},
    lambda name, value: {"text": f"docker run -e {name}={value} app"},
]
OPTIONS = [
    lambda name, value: {"text": f"deploy {name} {value} --yes"},
    lambda name, value: {"text": f"deploy {name}={value} --yes"},
    lambda name, value: {"text": repr(["deploy", name, value, "--yes"])},
]


def assert_goes(form, name, value=KEY):
    item = exchange(form(name, value), form(name, value), url=SHOP)
    assert scrubber().leaks(Cassette([item])), name
    item = scrub_one(item)
    for side in (item.request, item.response):
        assert json.loads(unnumbered(side.text)) == form(name, "replayer-secret")


def assert_stays(form, name, value=KEY):
    item = exchange(form(name, value), form(name, value), url=SHOP)
    assert scrub_one(item) == item


@pytest.mark.parametrize("form", [*PAIRS, *ASSIGNMENTS])
def test_one_rule_decides_for_every_form(form):
    for name in ("GITHUB_TOKEN", "TOKEN", "JWT_SECRET", "ENCRYPTION_KEY", "MYSQL_PWD", "SMTP_PASS", "GH_PAT"):
        assert_goes(form, name)
    for name in ("PGPASSWORD", "SECRET_KEY_BASE", "STRIPE_KEY_PROD", "client_secret", "token"):
        assert_goes(form, name)
    for name in ("NEXT_PAGE_TOKEN", "CACHE_KEY", "IDEMPOTENCY_KEY", "S3_KEY", "KMS_KEY_ID", "TOKEN_HASH", "PWD"):
        assert_stays(form, name)
    for name in ("SPREADSHEET_KEY", "SONAR_PROJECT_KEY"):
        assert_stays(form, name)
    for name in ("AZURE_OPENAI_KEY", "REDIS_KEY", "GPG_KEY", "DETA_PROJECT_KEY"):
        assert_goes(form, name)
    assert_stays(form, "REDIS_KEY", "rate:v2:u8f3a9c2e71b")
    assert_stays(form, "GPG_KEY", "7169605F62C751356D054A26A821E680E5FA6305")
    for name in ("nextPageToken", "idempotency_key", "share_token", "AUTHOR", "KEYWORD"):
        assert_stays(form, name)
    for value in (
        "${{secrets.DEPLOY_TOKEN}}",
        "settings.OAUTH2_DEPLOY_TOKEN",
        "your-token-here",
        "io.modelcontextprotocol/logLevel",
    ):
        assert_stays(form, "DEPLOY_TOKEN", value)


@pytest.mark.parametrize("form", OPTIONS)
def test_a_commands_option(form):
    for name in ("--token", "--api-key", "--deploy-token", "--password"):
        assert_goes(form, name)
    for name in ("--key", "--starting-token", "--cache-key", "--token-file", "--commit"):
        assert_stays(form, name)


@pytest.mark.parametrize("form", ASSIGNMENTS[:3])
def test_a_password_with_punctuation_goes_whole(form):
    assert_goes(form, "DJANGO_SECRET_KEY", f"{noise(14)}#k2!{noise(15)}*z")


def test_what_follows_a_key_stays():
    assert_goes(lambda name, value: {"text": f"{name}={value}&page=2\n"}, "TOKEN")
    assert_stays(ASSIGNMENTS[1], "TOKEN", "b64decode(blob2x9k7q4w8e)")


def test_a_variable_named_pwd_holds_a_password_unless_it_is_a_folder(tmp_path):
    environ = {"MYSQL_PWD": "Winter2026!", "PWD": "/srv/build-4711", "OLDPWD": "/srv/build-4712"}
    said = scrubber(environ | {"HOOK_PWD": str(tmp_path)}).scrub_text(f"{' '.join(environ.values())} {tmp_path}")
    assert said == f"replayer-secret /srv/build-4711 /srv/build-4712 {tmp_path}"
