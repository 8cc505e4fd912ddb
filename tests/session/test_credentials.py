"""Which variables a recording notes, and what its replay makes of them on another machine."""

import os
from pathlib import Path

import pytest

from replayer.cassette import Cassette, Interaction, Request, Response
from replayer.providers import DUMMY, dummy_key
from replayer.scrub.scrubber import Scrubber
from replayer.session.variables.replaying import dummy_for, replay_variables, with_route
from replayer.settings import Settings

KEY = "sk-proj-" + "Zq8Xw3Lm5Tr7" * 3
BEARER = {"authorization": f"Bearer {KEY}"}
SIGNED = {"authorization": "AWS4-HMAC-SHA256 Credential=a/20260101/eu-west-1/bedrock/aws4_request, Signature=ab"}
CHAT = "https://api.openai.com/v1/chat/completions"
BEDROCK = "https://bedrock-runtime.eu-west-1.amazonaws.com/model/m/converse"


def record(url=CHAT, headers=BEARER, settings=None, **environ):
    recording = Cassette([Interaction(Request("POST", url, headers, b"{}"), Response(200))])
    scrubber = Scrubber(settings or Settings(), environ)
    return with_route(scrubber.scrub(recording), recording, environ, scrubber, settings and settings.root)


def replay(*cassettes, settings=None, keep_real=False, at_start=None, **environ):
    """The environment that the test sees."""
    changes = replay_variables(cassettes, settings or Settings(), environ, keep_real=keep_real, at_start=at_start)
    return {name: value for name, value in (environ | changes).items() if value is not None}


@pytest.mark.parametrize(
    ("name", "value", "url"),
    [
        ("OPENAI_BASE_URL", "https://llm.test/team/v1/", "https://llm.test/team/v1/responses"),
        ("OPENAI_BASE_URL", "https://llm.test/v1", "wss://llm.test/v1/realtime"),
        ("LLM_GATEWAY_URL", "http://localhost:4000", "http://localhost:4000/v1/messages"),
        ("OLLAMA_HOST", "gpu.test:11434", "http://gpu.test:11434/api/chat"),
        ("CHAT_DEPLOYMENT", "big", "https://llm.test/deployments/big/chat/completions"),
        ("LLM_ENDPOINT", "https://llm.test/chat?api-version=7", "https://llm.test/chat?api-version=7"),
    ],
)
def test_a_variable_that_chose_the_route_comes_back(name, value, url):
    cassette = record(url, **{name: value})
    assert replay(cassette) == replay(cassette, **{name: "https://other.test"}) == {name: value}


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("DB_HOST", "localhost"),
        ("APP_URL", "http://localhost:8000"),
        ("APP_URL", "http://localhost:4000/v"),
        ("APP_URL", "http://[broken"),
        ("EDITOR", "messages"),
    ],
)
def test_one_that_only_resembles_it_is_not_noted(name, value):
    cassette = record("http://localhost:4000/v1/messages", **{name: value})
    assert (cassette.route_env, cassette.credential_env) == ({}, [])


def test_a_blank_key_stays_blank():
    cassette = record(TAVILY_API_KEY="", GROQ_API_KEY="", POSTGRES_PASSWORD="")
    blank = {"TAVILY_API_KEY": "", "GROQ_API_KEY": ""}
    assert replay(cassette) == replay(cassette, TAVILY_API_KEY=KEY, GROQ_API_KEY="") == blank
    assert replay(record(), TAVILY_API_KEY="") == {"TAVILY_API_KEY": ""}
    assert replay(cassette, record(GROQ_API_KEY=KEY))["GROQ_API_KEY"] == dummy_key("GROQ_API_KEY")


def test_a_route_holds_only_what_the_scrubbed_requests_hold():
    def hide(item):
        item.request.url = item.request.url.replace("intranet", "hidden")

    base = f"https://me:{KEY}@intranet.test/{KEY}/v1"
    url = f"https://intranet.test/{KEY}/v1/responses"
    stored = record(url, settings=Settings(scrub_hook=hide), OPENAI_BASE_URL=base).route_env["OPENAI_BASE_URL"]
    assert "@hidden.test/" in stored and stored.endswith("/v1") and KEY not in stored


def test_the_value_of_an_unused_route_is_not_stored_and_any_will_do():
    cassette = record(AZURE_OPENAI_ENDPOINT="https://acme.openai.azure.com")
    assert cassette.route_env == {}
    assert DUMMY in replay(cassette)["AZURE_OPENAI_ENDPOINT"]


def test_routes_come_from_env_files_where_the_traffic_shows_them(tmp_path):
    lines = "GOOGLE_GENAI_USE_VERTEXAI=1\nexport GOOGLE_CLOUD_LOCATION='global'\nOPENAI_API_TYPE=azure\nHF_TOKEN=a\n"
    (tmp_path / ".env").write_text(lines)
    cassette = record("https://llm.test/v1/locations/global/m", settings=Settings(root=tmp_path))
    assert replay(cassette) == {"GOOGLE_GENAI_USE_VERTEXAI": "1", "GOOGLE_CLOUD_LOCATION": "global"}


def test_a_route_that_the_test_set_is_left_for_it_to_set_again():
    base = "https://acme.openai.azure.com"
    recording = Cassette([Interaction(Request("POST", f"{base}/responses"), Response(200))])
    scrubber = Scrubber(Settings(), {"AZURE_OPENAI_ENDPOINT": base})
    assert replay(with_route(scrubber.scrub(recording), recording, {}, scrubber)) == {}


def test_custom_headers_come_back_without_their_secrets():
    headers = {"anthropic-beta": "files-1", "x-api-key": KEY}
    cassette = record(headers=headers, ANTHROPIC_CUSTOM_HEADERS=f"Anthropic-Beta: files-1\nX-Api-Key: {KEY}")
    restored = replay(cassette)["ANTHROPIC_CUSTOM_HEADERS"]
    assert restored.startswith("anthropic-beta: files-1\nx-api-key: ") and KEY not in restored


def test_replay_has_the_recorders_keys_and_no_others():
    cassette = record(OPENAI_API_KEY=KEY, MISTRAL_API_KEY="unused")
    seen = replay(cassette, ANTHROPIC_API_KEY=KEY, OPENAI_BASE_URL="https://other.test", POSTGRES_PASSWORD="mine")
    dummies = {name: dummy_key(name) for name in ("OPENAI_API_KEY", "MISTRAL_API_KEY")}
    assert seen == dummies | {"POSTGRES_PASSWORD": "mine"}


def test_a_key_that_the_code_gave_is_not_made_up():
    assert replay(record()) == {}


def test_an_unlisted_key_is_hidden_and_is_unset_where_its_api_was_called_without_it():
    seen = replay(record("https://api.shop.test/", {}), SHOP_API_KEY="a", WEATHER_API_KEY="b", LLM=KEY)
    assert seen == {name: dummy_key(name) for name in ("WEATHER_API_KEY", "LLM")}


def test_a_route_that_the_code_has_set_stays():
    cassette = record("https://llm.test/v1/responses", OPENAI_BASE_URL="https://llm.test/v1")
    wrong = {"OPENAI_BASE_URL": "https://wrong.test"}
    assert replay(cassette, at_start={}, OPENAI_API_KEY=KEY, **wrong) == wrong
    assert replay(cassette, at_start=wrong, **wrong) == {"OPENAI_BASE_URL": "https://llm.test/v1"}


def test_a_mocked_cloud_keeps_its_region_and_gets_keys():
    seen = replay(record(), AWS_DEFAULT_REGION="eu-west-1", AWS_ACCESS_KEY_ID="real")
    assert seen == {"AWS_DEFAULT_REGION": "eu-west-1", "AWS_ACCESS_KEY_ID": dummy_key("AWS_ACCESS_KEY_ID")}


@pytest.mark.parametrize(
    ("host", "stays"),
    [("api.cohere.com", {"CO_API_KEY"}), ("*.pinecone.io", {"PINECONE_API_KEY"}), ("db.database.azure.com", set())],
)
def test_only_a_passthrough_hosts_key_stays_real(host, stays):
    keys = dict.fromkeys(("CO_API_KEY", "PINECONE_API_KEY", "AZURE_OPENAI_API_KEY"), "real")
    seen = replay(record(**keys), settings=Settings(passthrough=(host,)), **keys)
    assert {name for name, value in seen.items() if value == "real"} == stays


@pytest.mark.parametrize("name", ["PATH", "https_proxy", "SSL_CERT_FILE", "PYTHONPATH", "REPLAYER_URL", "A=B"])
def test_a_cassette_cannot_set_what_the_run_depends_on(name):
    cassette = record()
    cassette.credential_env, cassette.route_env = [name], {name: "x", "BASH_ENV": "x", "OPENAI_BASE_URL": "a\0"}
    assert replay(cassette) == {}


def test_a_test_with_no_recording_gets_the_main_keys():
    assert replay(Cassette(), GROQ_API_KEY="real").keys() == {
        f"{name}_API_KEY" for name in ("OPENAI", "ANTHROPIC", "GEMINI", "GROQ")
    }


def test_the_first_cassettes_route_wins():
    first, second = (record(f"https://{host}/responses", OPENAI_BASE_URL=f"https://{host}") for host in "ab")
    assert replay(first, second) == {"OPENAI_BASE_URL": "https://a"}


def test_keeping_real_values_only_fills_what_is_missing():
    real = {"OPENAI_API_KEY": KEY, "OPENAI_BASE_URL": "https://other.test"}
    seen = replay(record(OPENAI_API_KEY=KEY, GROQ_API_KEY="a"), keep_real=True, **real)
    assert seen == real | {"GROQ_API_KEY": dummy_key("GROQ_API_KEY")}


def test_keeping_real_values_does_not_hide_a_saved_login(tmp_path):
    cassette = record(BEDROCK, SIGNED, AWS_SESSION_TOKEN="a")
    assert DUMMY in replay(cassette, keep_real=True, HOME=str(tmp_path))["AWS_ACCESS_KEY_ID"]
    (tmp_path / ".aws").mkdir()
    (tmp_path / ".aws" / "config").touch()
    assert replay(cassette, keep_real=True, HOME=str(tmp_path)) == {"HOME": str(tmp_path)}


def test_only_a_recorded_entra_login_puts_a_stand_in_az_on_the_path():
    url = "https://acme.openai.azure.com/openai/v1/responses"
    assert replay(record(url, OPENAI_API_KEY=KEY), PATH="mine")["PATH"] == "mine"
    first, rest = replay(record(url), PATH="mine")["PATH"].split(os.pathsep)
    assert (Path(first) / "az").is_file() and rest == "mine"


def test_a_dummy_suits_its_variable():
    assert dummy_for("AWS_REGION") == "us-east-1"
    assert dummy_for("AZURE_OPENAI_ENDPOINT").startswith("https://")
    assert DUMMY in Path(dummy_for("AZURE_FEDERATED_TOKEN_FILE")).read_text()
