"""The replies that stand in for login services, as the real libraries read them."""

import json
import time
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest
from botocore.credentials import ContainerProvider
from google.auth import compute_engine
from google.auth.compute_engine import _metadata

from replayer.cassette import Request, Response
from replayer.protocols.auth import (
    TOKEN,
    is_token_exchange,
    returns_bare_token,
    short_lived,
    token_reply,
    without_saved_token,
)


def answer(url, headers=None, method="GET"):
    request = Request(method, url, {name.lower(): value for name, value in (headers or {}).items()})
    assert is_token_exchange(request), url
    return token_reply(request)


def google_transport(url, method="GET", headers=None, **_):
    reply = answer(url, headers, method)
    return SimpleNamespace(status=reply.status, headers=reply.headers, data=reply.body)


def test_google_auth_finds_a_whole_machine(monkeypatch):
    monkeypatch.setattr(_metadata, "_GCE_METADATA_HOST", "127.0.0.1:1")
    monkeypatch.setenv("GCE_METADATA_IP", "127.0.0.1:1")
    assert _metadata.ping(google_transport)
    assert _metadata.get_project_id(google_transport) == "replayer-dummy-project"
    assert _metadata.get_universe_domain(google_transport) == "googleapis.com"
    credentials = compute_engine.Credentials()
    credentials.refresh(google_transport)
    assert credentials.valid and credentials.token == TOKEN


@pytest.mark.parametrize("path", ["/v1/credentials", "/v2/credentials/6f3d9a10-27c4"])
def test_botocore_reads_a_containers_credentials(path):
    fetcher = SimpleNamespace(retrieve_full_uri=lambda url, headers: answer(url).json)
    provider = ContainerProvider({"AWS_CONTAINER_CREDENTIALS_FULL_URI": f"http://127.0.0.1:1{path}"}, fetcher)
    assert provider.load().get_frozen_credentials().token == TOKEN


def test_another_apis_credentials_are_no_token_exchange():
    assert not is_token_exchange(Request("GET", "https://api.shop.test/v1/credentials"))


@pytest.mark.parametrize(
    ("path", "is_secret"), [("instance/service-accounts/default/identity", True), ("universe/universe-domain", False)]
)
def test_not_all_that_a_metadata_service_says_is_a_token(path, is_secret):
    assert returns_bare_token(Request("GET", f"/computeMetadata/v1/{path}")) is is_secret


@pytest.mark.parametrize(("sent", "kept"), [(b"refresh_token=mine", {"refresh_token": "mine"}), (b"", {})])
def test_a_short_lived_token_leaves_a_saved_login_usable(sent, kept):
    recorded = {"access_token": "a", "expires_in": 3599, "refresh_token": "scrubbed", "instance": None}
    reply = short_lived(Request("POST", "/oauth/token", {}, sent), Response(200, {}, [json.dumps(recorded).encode()]))
    assert reply.json == {"access_token": "a", "expires_in": 1, "instance": None} | kept


def test_a_client_that_may_go_live_discovers_its_own_tenant():
    request = Request("GET", "https://login.microsoftonline.com/mine/v2.0/.well-known/openid-configuration")
    reply = short_lived(request, Response(200, {}, [b'{"token_endpoint": "the recorded one"}']))
    assert reply.json["token_endpoint"] == "https://login.microsoftonline.com/mine/oauth2/v2.0/token"


def test_short_lived_aws_credentials_are_valid_and_due_for_renewal():
    role = Request("GET", "https://portal.sso.us-east-2.amazonaws.com/federation/credentials")
    assert 0 < short_lived(role, token_reply(role)).json["roleCredentials"]["expiration"] / 1000 - time.time() < 600
    sts = Request("POST", "https://sts.amazonaws.com/", {}, b"Action=AssumeRole")
    expiry = short_lived(sts, token_reply(sts)).text.partition("<Expiration>")[2].partition("<")[0]
    assert timedelta() < datetime.fromisoformat(expiry) - datetime.now(UTC) < timedelta(minutes=10)


@pytest.mark.parametrize(
    ("method", "url", "token"),
    [
        ("POST", "https://huggingface.co/api/repos/create", "hf_a"),
        ("GET", "https://api.shop.test/", "hf_a"),
        ("GET", "https://huggingface.co/api/models", "sk-a"),
    ],
)
def test_only_the_hubs_own_token_on_a_read_is_overlooked(method, url, token):
    assert without_saved_token(Request(method, url, {"authorization": f"Bearer {token}"})) is None
