"""Code that names another account, user or scope fails. Another machine's own settings don't."""

import json

import pytest

from replayer.match.source_code import is_hard_coded
from replayer.settings import Settings

SOURCE = """
import httpx

pytestmark = pytest.mark.cassette
CHANGED = "CHANGED" in os.environ
AT_IMPORT = os.environ.get("AWS_REGION", "ap-south-1")
SUPPORTED = ["eu-west-1", "ap-south-1", "sa-east-1"]

def invoke(region):
    httpx.post(f"https://bedrock-runtime.{region}.amazonaws.com/echo", json={})

def log_in(scope):
    httpx.post("https://shop.test/oauth/token", data={"grant_type": "client_credentials", "scope": scope})

def test_literal():
    invoke("us-west-2" if CHANGED else "eu-west-1")

def test_variable():
    invoke("us-west-2" if CHANGED else os.environ["AWS_REGION"])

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
    monkeypatch.setenv("AWS_REGION", "eu-west-1")
    project.run_tests("--cassettes=record").assert_outcomes(passed=6)
    noted = json.loads((project.cassettes / "test_user.json").read_text())["metadata"]
    assert "reader" not in str(noted)
    monkeypatch.setenv("AWS_REGION", "sa-east-1")
    project.run_tests().assert_outcomes(passed=6)

    monkeypatch.delenv("AWS_REGION")
    monkeypatch.setenv("CHANGED", "1")
    result = project.run_tests("-rp")
    result.assert_outcomes(failed=4, passed=2)
    result.stdout.fnmatch_lines(
        ["*than the one that the code names now.", "*such as CI or STAGE*", "*another user's name*", "  $.scope"]
    )
    result.stdout.fnmatch_lines(["PASSED*honest_import", "PASSED*honest_scopes"])

    project.run_tests("--cassettes=accept", "-k", "literal or variable").assert_outcomes(passed=2)
    project.run_tests("--cassettes=record").assert_outcomes(passed=6)
    project.run_tests().assert_outcomes(passed=6)
    monkeypatch.delenv("CHANGED")
    project.run_tests("-k", "literal or user or test_scope").assert_outcomes(failed=3)


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("URL = 'https://eu-x1-aiplatform.test'", True),
        ("def connect(region='eu-x1'): ...", True),
        ("'Mentions eu-x1.'  # eu-x1", False),
        ("OTHER = 'eu-x12'", False),
        ("import os; A = os.getenv('R') or 'eu-x1'; B = 'eu-x1'", False),
        ("A = dict(default='eu-x1')", False),
        ("BaseSettings = object\nclass S(BaseSettings):\n region: str = 'eu-x1'", False),
    ],
)
def test_a_fallback_is_not_hard_coded(pytester, line, expected):
    pytester.makepyfile(settled=line)
    pytester.syspathinsert()
    __import__("settled")
    assert is_hard_coded("eu-x1", Settings(root=pytester.path)) is expected


FIXED = """
import httpx

pytestmark = pytest.mark.cassette
SUPPORTED = ["eu-west-3", "ca-central-1"]
with open(os.path.expanduser("~/.aws/config")) as file:
    FROM_LOGIN = file.read().split()[-1]
if not (CONDITIONAL := os.environ.get("AWS_DEFAULT_REGION")) or os.getenv("NEVER"):
    CONDITIONAL = "ap-east-1"

def invoke(region):
    signature = f"AWS4-HMAC-SHA256 Credential=AKIAZQ8XW3LM0PV7ZQ8X/20270101/{region}/bedrock/aws4_request"
    httpx.post(f"https://bedrock-runtime.{region}.amazonaws.com/echo", json={}, headers={"authorization": signature})

def test_constant(): invoke("eu-west-1")
def test_dropped(): invoke("eu-north-1")

def test_template(stage="live"):
    httpx.post(f"https://aiplatform.googleapis.com/v1/projects/shop-{stage}/locations/global/echo", json={})

def test_honest_login(): invoke(FROM_LOGIN)
def test_honest_condition(): invoke(CONDITIONAL)
def test_honest_sdk_default(): invoke(os.environ.get("AWS_REGION", "ca-" + "central-1"))
"""


def test_an_account_that_the_code_alone_chose_is_fixed(project, monkeypatch):
    pytest.importorskip("mitmproxy")
    (login := project.path / ".aws" / "config").parent.mkdir()
    login.write_text("region = eu-west-3")
    for name in ("AWS_REGION", "AWS_DEFAULT_REGION"):
        monkeypatch.delenv(name, raising=False)
    project.write_tests(FIXED)
    project.run_proved("--cassettes=record").assert_outcomes(passed=6)

    login.write_text("region = sa-east-1")
    monkeypatch.setenv("AWS_DEFAULT_REGION", "us-east-1")
    project.run_tests().assert_outcomes(passed=6)
    changed = FIXED.replace("eu-west-1", "us-east-1").replace('"eu-north-1"', 'os.environ["AWS_REGION"]')
    project.write_tests(changed.replace('"live"', '"test"'))
    result = project.run_tests("-k", "not honest")
    result.assert_outcomes(failed=3)
    result.stdout.fnmatch_lines(["*the code now leaves it to the machine."])
    project.run_proved("--cassettes=accept", "-k", "constant or dropped").assert_outcomes(passed=2)
    project.run_tests().assert_outcomes(passed=5, failed=1)
