"""Code that names another account, user or scope fails. Another machine's own settings don't."""

import json

import pytest
from msgspec.structs import replace

from replayer.settings import Settings
from tests.match.replaying import Replay
from tests.scrub.making import exchange, scrub

SOURCE = """
import httpx

pytestmark = pytest.mark.cassette
CHANGED = "CHANGED" in os.environ
AT_IMPORT = os.environ.get("AWS_DEFAULT_REGION", "ap-south-1")

EARLY_KEY = os.environ.get("EARLY_API_KEY")

def invoke(region):
    signature = f"AWS4-HMAC-SHA256 Credential=AKIAZQ8XW3LM0PV7ZQ8X/20270101/{region}/bedrock/aws4_request"
    httpx.post(f"https://bedrock-runtime.{region}.amazonaws.com/echo", json={}, headers={"authorization": signature})

def log_in(scope):
    httpx.post("https://shop.test/oauth/token", data={"grant_type": "client_credentials", "scope": scope})

def test_literal():
    invoke("sa-east-1" if CHANGED else "eu-west-3")

def test_dropped():
    invoke(os.environ["AWS_REGION"] if CHANGED else "eu-north-1")

def test_key():
    key = os.getenv("EARLY_KEY" if CHANGED else "EARLY_API_KEY")
    httpx.post("https://shop.test/echo", json={}, headers={"x-api-key": str(key)})

def test_honest_key():
    httpx.post("https://shop.test/echo", json={}, headers={"x-api-key": EARLY_KEY} if EARLY_KEY else {})

def test_variable():
    invoke("us-west-2" if CHANGED else os.environ["AWS_DEFAULT_REGION"])

def test_user():
    httpx.post("https://shop.test/echo", json={}, auth=("admin" if CHANGED else "reader", "Zq8Xw3Lm0Pv7"))

def test_scope():
    log_in("read write admin" if CHANGED else "read write")

def test_honest_import():
    invoke(AT_IMPORT)

def test_honest_scopes():
    log_in("write read" if CHANGED else "read write")
    if CHANGED:
        log_in("cached when recording")
"""


def test_only_a_change_in_the_code_fails(project, monkeypatch):
    pytest.importorskip("mitmproxy")
    project.write_tests(SOURCE)
    monkeypatch.setenv("AWS_DEFAULT_REGION", "eu-west-1")
    monkeypatch.setenv("EARLY_API_KEY", "Lm0Pv7Zq8Xw3Lm0Pv7Zq8Xw3")
    project.run_tests("--cassettes=record").assert_outcomes(passed=9)
    noted = json.loads((project.cassettes / "test_user.json").read_text())["metadata"]
    assert "reader" not in str(noted)
    monkeypatch.delenv("EARLY_API_KEY")
    monkeypatch.setenv("AWS_DEFAULT_REGION", "sa-east-1")
    project.run_tests().assert_outcomes(passed=9)

    monkeypatch.setenv("CHANGED", "1")
    result = project.run_tests("-rp")
    result.assert_outcomes(failed=6, passed=3)
    for reason in ("another account than", "leaves it to the machine", "sent None", "another user's name", "  $.scope"):
        assert reason in result.stdout.str()
    result.stdout.fnmatch_lines(["PASSED*honest_key", "PASSED*honest_import", "PASSED*honest_scopes"])

    monkeypatch.delenv("AWS_DEFAULT_REGION")
    project.run_tests("--cassettes=accept", "-k", "literal or variable").assert_outcomes(passed=2)
    project.run_tests("--cassettes=record", "-k", "user or test_scope").assert_outcomes(passed=2)
    project.run_tests("-k", "not dropped and not test_key").assert_outcomes(passed=7)
    monkeypatch.delenv("CHANGED")
    project.run_tests("-k", "literal or user or test_scope").assert_outcomes(failed=3)


NAME = "replayer-account-region-eu-aws-1x"
# Of eu-west-1.
CRC = "4782"


@pytest.mark.parametrize(
    ("notes", "routes", "passing"),
    [
        ({}, {}, "recorded other login variable own stand-in"),
        ({"accounts": {NAME: ["supplied"]}}, {}, "login variable own stand-in"),
        ({"identities": {NAME: []}}, {"AWS_REGION": NAME}, "recorded other login variable own stand-in"),
        ({"identities": {NAME: [CRC]}}, {"AWS_REGION": NAME}, "recorded other login variable own stand-in"),
        ({"identities": {NAME: [CRC]}}, {}, "recorded login variable own stand-in"),
        ({"identities": {NAME: [CRC]}, "fixedIdentities": {NAME: CRC}}, {"AWS_REGION": NAME}, "recorded own"),
    ],
)
def test_what_each_note_lets_pass(notes, routes, passing, tmp_path):
    def call(region):
        return exchange(url=f"https://bedrock-runtime.{region}.amazonaws.com/echo")

    (tmp_path / ".aws").mkdir()
    (tmp_path / ".aws" / "config").write_text("region = sa-east-1")
    environ = {"HOME": str(tmp_path), "AWS_REGION": "us-east-1", "SHOP_REGION": "us-east-2"}
    regions = {"recorded": "eu-west-1", "other": "eu-west-2", "login": "sa-east-1", "variable": "us-east-1"}
    regions |= {"own": "us-east-2", "stand-in": "eu-replayer-1"}
    cassette = replace(scrub(call("eu-west-1")), notes=notes, route_env=routes)
    settings = Settings().within(environ_at_start=environ)
    assert [kind for kind in regions if not Replay(cassette, settings).problem(call(regions[kind]))] == passing.split()
