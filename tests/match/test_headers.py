"""Which headers fail a replay when they change, for cassettes of each origin."""

import pytest

from replayer.cassette import Cassette, Interaction, Request, Response
from replayer.cassette.reader import decode_cassette
from replayer.cassette.writer import encode_cassette
from replayer.diff.compare import compare
from replayer.match.merging import merge
from replayer.playback.playback import Playback
from replayer.playback.sent import SentRequest
from replayer.scrub.scrubber import Scrubber
from replayer.settings import Settings
from tests.match.replaying import Replay
from tests.recordings import JSON, exchange
from tests.scrub.making import KEY, scrub

OPTIONS = {
    "range": "bytes=0-9",
    "content-range": "bytes 0-9/10",
    "prefer": "wait",
    "x-goog-upload-command": "upload, finalize",
    "x-amzn-bedrock-trace": "ENABLED",
    "x-amzn-bedrock-service-tier": "flex",
    "x-amzn-bedrock-performanceconfig-latency": "optimized",
    "x-vertex-ai-llm-request-type": "shared",
}
CONTEXT = {
    "if-none-match": '"abc"',
    "if-modified-since": "Wed, 21 Oct 2015 07:28:00 GMT",
    "x-amz-copy-source-if-match": '"abc"',
    "last-event-id": "7",
    "mcp-session-id": "abc",
    "x-amzn-bedrock-guardrailidentifier": "gr1abc",
    "x-amzn-bedrock-guardrailversion": "1",
    "x-amzn-sagemaker-target-variant": "b",
    "x-amz-server-side-encryption": "AES256",
    "azureml-model-deployment": "blue",
    "content-disposition": "attachment",
    "x-goog-fieldmask": "places.id",
    "x-portkey-provider": "openai",
    "helicone-cache-enabled": "true",
    "accept": "application/vnd.github.diff",
}
ACCOUNTS = {
    "openai-organization": "org-abc",
    "openai-project": "proj_abc",
    "anthropic-workspace-id": "wrkspc_abc",
    "x-goog-user-project": "demo",
}
TELEMETRY = """user-agent accept accept-encoding x-stainless-package-version x-stainless-runtime-version traceparent
    x-stainless-helper x-goog-api-client x-amz-user-agent amz-sdk-request x-amz-checksum-mode x-fern-sdk-version
    x-amzn-trace-id x-amzn-bedrock-agentcore-runtime-session-id anthropic-worker-id x-server-timeout
    cache-control x-portkey-package-version helicone-session-id"""
EARLIER = {"format 2": {"recorded_format": 2}, "another tool": {"partial_headers": True}}


def recording(headers, **origin):
    cassette = Scrubber(Settings(), {}).scrub(Cassette([exchange({}, headers=JSON | headers)], **origin))
    return decode_cassette(encode_cassette(cassette))


def failure(cassette, headers, **options):
    request = cassette.interactions[0].request
    playback = Playback(cassette, "c.json", Settings().override(options, "test"))
    playback.answer(SentRequest(request.method, request.url, JSON | headers, request.body))
    return playback.close().message()


@pytest.mark.parametrize(("name", "value"), (OPTIONS | CONTEXT | ACCOUNTS).items())
def test_a_header_that_changes_what_the_provider_does_may_not_come_or_go(name, value):
    assert failure(recording({name: value}), {name: value}) == ""
    assert f"header.{name}" in failure(recording({name: value}), {})
    assert f"header.{name}" in failure(recording({}), {name: value})
    assert [change.path for change in compare("", recording({}), recording({name: value}), Settings())] == [
        f"header.{name}"
    ]


@pytest.mark.parametrize(("name", "value"), (OPTIONS | CONTEXT).items())
def test_nor_may_its_value_change(name, value):
    assert f"header.{name}" in failure(recording({name: value}), {name: value + "1"})


@pytest.mark.parametrize("name", ["helicone-auth", "x-xsrf-token", "x-access-token"])
def test_a_second_credential_may_change_but_not_go(name):
    cassette = recording({name: KEY})
    assert failure(cassette, {name: "another"}) == ""
    assert f"header.{name}" in failure(cassette, {})


@pytest.mark.parametrize("name", ["x-tenant-id", "x-acme-account-id", "stripe-account"])
def test_another_apis_tenant_is_compared(name):
    def call(tenant):
        return Interaction(Request("GET", "https://shop.test/orders", {name: tenant}), Response(200))

    assert not Replay(scrub(call("acme"))).problem(call("acme"))
    assert f"header.{name}" in Replay(scrub(call("acme"))).problem(call("globex"))


def test_cache_control_counts_where_it_is_stored():
    def upload(value):
        return Interaction(Request("PUT", "https://files.test/a", {"cache-control": value}), Response(200))

    assert "header.cache-control" in Replay(Cassette([upload("no-store")])).problem(upload("public"))


@pytest.mark.parametrize("name", TELEMETRY.split())
def test_telemetry_changes_nothing(name):
    assert failure(recording({name: "1"}), {name: "2"}) == failure(recording({}), {name: "2"}) == ""
    assert compare("", recording({name: "1"}), recording({name: "2"}), Settings()) == []


@pytest.mark.parametrize("origin", EARLIER)
def test_an_earlier_cassette_replays_for_any_account_or_none(origin):
    context = CONTEXT | ACCOUNTS
    cassette = recording(context, **EARLIER[origin])
    assert failure(cassette, {}) == failure(cassette, dict.fromkeys(context, "other")) == ""
    assert failure(merge([cassette]), {}) == ""
    assert failure(recording({}, **EARLIER[origin]), context) == ""
    assert compare("", cassette, recording({}), Settings()) == compare("", recording({}), cassette, Settings()) == []


@pytest.mark.parametrize("origin", EARLIER)
def test_an_earlier_cassette_still_catches_an_option_and_a_header_that_the_user_named(origin):
    cassette = recording({"range": "bytes=0-9", "if-match": "a"}, **EARLIER[origin])
    assert "header.range" in failure(cassette, {"range": "bytes=1-9"})
    assert "header.if-match" in failure(cassette, {"range": "bytes=0-9"}, match_headers=["if-match"])
