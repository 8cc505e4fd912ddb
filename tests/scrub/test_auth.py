from datetime import UTC, datetime

import botocore.parsers
import botocore.session
import pytest

from replayer.cassette import Request
from replayer.protocols.auth import is_token_exchange, token_reply
from replayer.providers import DUMMY
from tests.scrub.making import KEY, SECRET, exchange, noise, scrub, scrub_one, written

FORM = {"content-type": "application/x-www-form-urlencoded"}


@pytest.mark.parametrize(
    ("url", "body"),
    [
        ("https://oauth2.googleapis.com/token", b""),
        ("https://sts.googleapis.com/v1/token", b"grant_type=x"),
        ("https://iamcredentials.googleapis.com/v1/projects/-/serviceAccounts/a:generateAccessToken", b""),
        ("https://login.microsoftonline.com/tenant/oauth2/v2.0/token", b""),
        ("https://iam.cloud.ibm.com/identity/token", b""),
        ("https://sts.us-east-1.amazonaws.com/", b"Action=AssumeRole&Version=2011-06-15"),
        ("https://portal.sso.us-east-2.amazonaws.com/federation/credentials?role_name=a", b""),
        ("https://oidc.us-east-1.amazonaws.com/token", b'{"grantType":"refresh_token"}'),
        ("/computeMetadata/v1/instance/service-accounts/default/token?scopes=a", b""),
        ("/metadata/identity/oauth2/token?api-version=1", b""),
        ("/latest/meta-data/iam/security-credentials/role", b""),
    ],
)
def test_every_token_exchange_gets_dummy_credentials(url, body):
    request = Request("POST", url, {}, body)
    assert is_token_exchange(request)
    assert DUMMY in token_reply(request).text


@pytest.mark.parametrize(
    "url",
    ["https://a.example/v1/messages/count_tokens", "/tokenize", "/v1/token", "/credentials", "/?Action=ListUsers"],
)
def test_other_requests_are_none(url):
    assert not is_token_exchange(Request("POST", url, {}, b"{}"))


@pytest.mark.parametrize("action", ["AssumeRole", "AssumeRoleWithWebIdentity"])
def test_botocore_reads_the_sts_reply(action):
    reply = token_reply(Request("POST", "https://sts.amazonaws.com/", {}, f"Action={action}".encode()))
    shape = botocore.session.get_session().get_service_model("sts").operation_model(action).output_shape
    parsed = botocore.parsers.create_parser("query").parse(
        {"body": reply.body, "headers": {}, "status_code": 200}, shape
    )
    assert parsed["Credentials"]["Expiration"] > datetime.now(UTC)


@pytest.mark.parametrize("ids", ["scrub", "keep"])
def test_a_recorded_exchange_holds_no_token_and_never_expires(ids):
    sent = f"grant_type=refresh_token&client_id=mine&assertion={noise(40)}"
    reply = {"access_token": KEY, "token_type": "Bearer", "expires_in": 3599, "expires_on": "1760000000"}
    item = scrub_one(exchange(sent, reply, url="https://oauth2.googleapis.com/token", headers=FORM), ids=ids)
    assert item.request.text == f"grant_type=refresh_token&client_id=replayer-account-client-name-1x&assertion={SECRET}"
    assert item.response.json == reply | {"access_token": SECRET, "expires_on": "4102444800"}


def test_a_recorded_sts_exchange():
    form = "<SecretAccessKey>{0}</SecretAccessKey><SessionToken>{0}</SessionToken><Expiration>{1}</Expiration>"
    reply = form.format(KEY, "2026-01-02T03:04:05Z")
    item = exchange("Action=AssumeRole", reply, headers=FORM, reply_headers={"content-type": "text/xml"})
    assert scrub_one(item).response.text == form.format(SECRET, "2100-01-01T00:00:00Z")


def test_a_bare_token():
    assert KEY not in written(scrub(exchange(reply=KEY, url="https://a.example/sts/v1.0/issueToken")))


def test_a_recorded_failure_stays():
    item = exchange(
        reply={"error": "invalid_grant", "code": "expired"}, url="https://oauth2.googleapis.com/token", status=400
    )
    assert scrub_one(item) == item
