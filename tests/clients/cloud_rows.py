"""A user's tests that leave credentials and routes to their SDKs. test_clouds.py records each on another machine."""

from functools import cache

import pytest

pytestmark = pytest.mark.cassette

ANSWER = "Sunny in Zürich"
MESSAGES = [{"role": "user", "content": "Weather?"}]
SCOPE = "https://cognitiveservices.azure.com/.default"


def ask_openai(client):
    assert client.chat.completions.create(model="m", messages=MESSAGES).choices[0].message.content == ANSWER


def ask_claude(kind="Anthropic", **options):
    import anthropic

    client = getattr(anthropic, kind)(**options)
    assert client.messages.create(model="m", max_tokens=9, messages=MESSAGES).content[0].text == ANSWER


def gemini_client():
    from google import genai

    return genai.Client()


def ask_gemini(client=None):
    client = client or gemini_client()
    assert client.models.generate_content(model="m", contents="Weather?").text == ANSWER


def ask_bedrock():
    import boto3

    messages = [{"role": "user", "content": [{"text": "Weather?"}]}]
    reply = boto3.Session().client("bedrock-runtime").converse(modelId="m", messages=messages)
    assert reply["output"]["message"]["content"] == [{"text": ANSWER}]


def entra(kind="DefaultAzureCredential"):
    from azure import identity

    return identity.get_bearer_token_provider(getattr(identity, kind)(), SCOPE)


def azure_client(kind="DefaultAzureCredential"):
    from openai import AzureOpenAI

    return AzureOpenAI(azure_ad_token_provider=entra(kind))


shared_azure_client, shared_gemini_client = cache(azure_client), cache(gemini_client)


def test_openai_beside_an_unused_client():
    from openai import AzureOpenAI, OpenAI

    AzureOpenAI()
    ask_openai(OpenAI())


def test_openai_through_a_gateway():
    from openai import OpenAI

    ask_openai(OpenAI())


def test_azure_key():
    from openai import AzureOpenAI

    ask_openai(AzureOpenAI())


def test_azure_shared_client_first():
    ask_openai(shared_azure_client())


def test_azure_shared_client_second():
    ask_openai(shared_azure_client())


def test_azure_after_az_login():
    ask_openai(azure_client())


def test_azure_cli_credential():
    ask_openai(azure_client("AzureCliCredential"))


def test_azure_app_service():
    ask_openai(azure_client("ManagedIdentityCredential"))


def test_azure_workload_identity():
    ask_openai(azure_client("WorkloadIdentityCredential"))


def test_anthropic_key():
    ask_claude()


def test_anthropic_workload_identity():
    ask_claude()


def test_anthropic_profile():
    ask_claude()


def test_foundry_key():
    ask_claude("AnthropicFoundry")


def test_foundry_after_az_login():
    ask_claude("AnthropicFoundry", azure_ad_token_provider=entra())


def test_anthropic_on_google_cloud():
    ask_claude("AnthropicGoogleCloud")


def test_anthropic_on_vertex():
    ask_claude("AnthropicVertex")


def test_gemini_key():
    ask_gemini()


def test_vertex_by_a_variable():
    ask_gemini()


def test_vertex_shared_client_first():
    ask_gemini(shared_gemini_client())


def test_vertex_shared_client_second():
    ask_gemini(shared_gemini_client())


def test_vertex_on_compute_engine():
    ask_gemini()


def test_bedrock_profile():
    ask_bedrock()


def test_bedrock_on_ecs():
    ask_bedrock()


def test_bedrock_on_eks():
    ask_bedrock()


def test_hub_token_file():
    from huggingface_hub import HfApi

    assert HfApi().model_info("acme/m").id == "acme/m"


def test_hub_anonymous():
    from huggingface_hub import HfApi

    assert HfApi().model_info("acme/m").id == "acme/m"
