import re
from base64 import b64encode
from collections import Counter

import pytest

from replayer import providers
from replayer.providers import dummy_key, holds_credential, is_route, is_secret, provider_of, with_real_keys

RANDOM = "Zq8Xw3Lm5Tr7" * 8


@pytest.mark.parametrize(
    ("host", "name"),
    [
        ("api.openai.com", "OpenAI"),
        ("acme.openai.azure.com", "Azure"),
        ("europe-west4-aiplatform.googleapis.com", "Google"),
        ("bedrock-runtime.eu-west-1.amazonaws.com", "AWS"),
        ("abc123.execute-api.eu-west-1.amazonaws.com", None),
        ("notopenai.com", None),
        ("api.openai.com.example.org", None),
    ],
)
def test_a_host_belongs_to_its_provider(host, name):
    assert getattr(provider_of(host), "name", None) == name


def test_no_variable_is_listed_twice():
    counts = Counter(name for provider in providers.PROVIDERS for name in provider.variables)
    assert [name for name, count in counts.items() if count > 1] == []


@pytest.mark.parametrize(
    "key",
    [
        *(f"{prefix}{RANDOM[:50]}" for prefix in ("AQ.", "pcsk_", "vck_", "pa-", "jina_", "sk-proj-")),
        f"{RANDOM[:52]}JQQJ9{RANDOM[:27]}",
        f"abc8Q~{RANDOM[:34]}",
    ],
)
def test_keys_have_a_shape(key):
    assert any(re.fullmatch(shape.pattern, key) for shape in providers.KEY_SHAPES)


@pytest.mark.parametrize(
    "name", ["OPENAI_ADMIN_KEY", "MY_OPENAI_KEY", "OPENAI_API_KEY_PROD", "ACME_API_KEY", "IDENTITY_HEADER", "hf_token"]
)
def test_credentials_are_known_by_name(name):
    assert holds_credential(name, "x") and is_secret(name) and not is_route(name)


def test_a_credential_is_known_by_its_shape_under_any_name():
    assert holds_credential("LLM", f"sk-proj-{RANDOM}")
    assert not holds_credential("LLM", "gpt-5")


@pytest.mark.parametrize("name", ["POSTGRES_PASSWORD", "DJANGO_SECRET_KEY", "AWS_KMS_KEY_ID", "OPENAI_TOKEN_BUDGET"])
def test_other_secrets_are_not_a_providers(name):
    assert is_secret(name) and not holds_credential(name, "x")


def test_a_dummy_names_its_variable():
    assert providers.DUMMY_KEY.search(f"Bearer {dummy_key('ACME_KEY_2')}9")["variable"] == "ACME_KEY_2"


@pytest.mark.parametrize(
    ("template", "real"),
    [("Bearer {}", "Bearer a+b"), ("https://a.test/?key={}&n=1", "https://a.test/?key=a%2Bb&n=1")],
)
def test_a_dummy_gives_way_to_its_own_variables_key(template, real):
    sent = template.format(dummy_key("A_KEY"))
    assert with_real_keys(sent, {"A_KEY": "a+b", "B_KEY": "other"}) == real
    assert with_real_keys(sent, {"B_KEY": "other"}) == sent


def test_a_dummy_is_found_inside_basic_authentication():
    sent, real = (f"Basic {b64encode(f'me:{key}'.encode()).decode()}" for key in (dummy_key("A_KEY"), "real"))
    assert with_real_keys(sent, {"A_KEY": "real"}) == real
    assert with_real_keys("Basic abcde", {}) == "Basic abcde"


def test_a_signed_request_keeps_its_dummy_so_that_it_is_refused():
    signed = f"AWS4-HMAC-SHA256 Credential={dummy_key('AWS_ACCESS_KEY_ID')}/20260101, Signature=ab"
    assert with_real_keys(signed, {"AWS_ACCESS_KEY_ID": "real"}) == signed
