import json
import re
import uuid

import pytest

from replayer.cassette import Cassette
from replayer.scrub.scrubber import Scrubber
from replayer.settings import Settings
from tests.scrub.making import HEX, exchange, noise, scrub, scrub_one, scrubber

UUID = str(uuid.UUID(noise(32, alphabet=HEX)))


def short(text):
    return re.sub(r"replayer-account-([a-z]+)-[\w-]+?-(\d+)x", r"<\1\2>", text)


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("acme.openai.azure.com/openai/deployments/gpt-4o/x", "<host1>.openai.azure.com/openai/deployments/gpt-4o/x"),
        ("acme.services.ai.azure.com/api/projects/demo", "<host1>.services.ai.azure.com/api/projects/<project1>"),
        ("org-acct.snowflakecomputing.com/api", "<host1>.snowflakecomputing.com/api"),
        (
            "bedrock-runtime.eu-west-3.amazonaws.com/model/eu.a/x",
            "bedrock-runtime.<region1>.amazonaws.com/model/eu.a/x",
        ),
        (
            "a.example/model/arn%3Aaws%3Abedrock%3Aus-east-1%3A210987654321%3Aprofile%2Fp/converse",
            "a.example/model/arn%3Aaws%3Abedrock%3A<region1>%3A<account1>%3Aprofile%2Fp/converse",
        ),
        (
            "us-east5-aiplatform.googleapis.com/v1/projects/demo/locations/us-east5/models/m",
            "<region1>-aiplatform.googleapis.com/v1/projects/<project1>/locations/<region1>/models/m",
        ),
        (
            "aiplatform.googleapis.com/v1/projects/demo/locations/global/x",
            "aiplatform.googleapis.com/v1/projects/<project1>/locations/global/x",
        ),
        (
            f"api.cloudflare.com/v4/accounts/{noise(32, alphabet=HEX)}/ai",
            "api.cloudflare.com/v4/accounts/<account1>/ai",
        ),
        ("a.example/chat/completions?project_id=demo&n=1", "a.example/chat/completions?project_id=<project1>&n=1"),
        (
            "management.azure.com/resourceGroups/rg/providers/M.C/accounts/ai",
            "management.azure.com/resourceGroups/<group1>/providers/M.C/accounts/<host1>",
        ),
        (
            "iam.googleapis.com/bot@demo.iam.gserviceaccount.com",
            "iam.googleapis.com/<user1>@<project1>.iam.gserviceaccount.com",
        ),
        ("shop.test/accounts/123456789/x?project_id=demo", "shop.test/accounts/123456789/x?project_id=demo"),
        ("api.openai.com/models/hf:user/model", "api.openai.com/models/hf:user/model"),
        ("api.fireworks.ai/accounts/fireworks/models/m", "api.fireworks.ai/accounts/fireworks/models/m"),
    ],
)
@pytest.mark.parametrize("ids", ["scrub", "keep"])
def test_urls(url, expected, ids):
    assert short(scrub_one(exchange(url=f"https://{url}"), ids=ids).request.url) == f"https://{expected}"


def test_a_word_is_replaced_only_in_its_place():
    prompt = {"content": "Is pydantic in us-east-1? See https://demo.openai.azure.com"}
    item = scrub_one(exchange(prompt, reply_headers={"openai-organization": "pydantic", "x-groq-region": "us-east-1"}))
    assert item.request.json == prompt
    assert short(" ".join(item.response.headers.values())) == "<organization1> <region1>"


def test_a_random_identifier_is_replaced_everywhere():
    reply = {"message": f"Limit reached in org-{noise(24)} for team-7f3k2a9q", "account": 210987654321}
    sent = {"content": "Ask arn:aws:iam::210987654321:role/x"}
    item = scrub_one(exchange(sent, reply, headers={"x-goog-user-project": "team-7f3k2a9q"}))
    assert short(item.request.json["content"]) == "Ask arn:aws:iam::<account1>:role/x"
    assert short(item.response.json["message"]) == "Limit reached in <organization1> for <project1>"
    assert short(item.response.json["account"]) == "#<account1>"


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        (
            "Denied on project demo, a demo of projects/demo",
            "Denied on project <project1>, a demo of projects/<project1>",
        ),
        ("Not used in project 583920174655 before", "Not used in project <project2> before"),
        (f"Over your organization's ({UUID}) limit", "Over your organization's (<organization1>) limit"),
        ("Your account balance is low", "Your account balance is low"),
        (
            "arn:aws:sts::210987654321:assumed-role/Admin/ann@acme.com is not",
            "arn:aws:sts::<account1>:assumed-role/<role1>/<user1> is not",
        ),
    ],
)
def test_an_error_names_the_account(message, expected):
    headers = {"x-goog-user-project": "demo", "x-api-key": "swordfish"}
    item = scrub_one(exchange(reply={"message": f"swordfish: {message}"}, headers=headers, status=403))
    assert short(item.response.json["message"]) == f"replayer-secret: {expected}"


def test_a_prompt_that_an_error_repeats_names_no_account():
    prompt = "How is project alpha7x9k2m?"
    item = exchange({"content": prompt}, {"detail": [{"input": prompt}]}, status=422)
    assert scrub_one(item) == item


@pytest.mark.parametrize(
    "pack",
    [
        lambda *ids: "user_{}_account_{}_session_{}".format(*ids),
        lambda *ids: json.dumps(dict(zip(("device_id", "account_uuid", "session_id"), ids, strict=True))),
    ],
)
def test_ids_packed_into_a_user_id(pack):
    item = scrub_one(
        exchange(
            {"metadata": {"user_id": pack(noise(64, alphabet=HEX), UUID, str(uuid.UUID(UUID[::-1])))}},
            url="https://api.anthropic.com/v1/messages",
        )
    )
    assert short(item.request.json["metadata"]["user_id"]) == pack(
        "<installation1>", "<installation2>", "replayer-client-uuid-1x"
    )


def test_tool_arguments_name_no_account():
    item = exchange(reply={"args": {"project_id": "demo", "region": "us-east-1"}, "region": "Alsace"})
    assert scrub_one(item) == item


def test_the_variables_that_named_the_account_are_kept():
    environ = {
        "AZURE_OPENAI_ENDPOINT": "https://acme.openai.azure.com/",
        "OPENAI_ORG_ID": "acme",
        "USER": "acme",
        "AWS_REGION": "x",
    }
    cassette = scrub(
        exchange(url="https://acme.openai.azure.com/x", headers={"openai-organization": "acme"}), environ=environ
    )
    assert cassette.credential_env == ["AZURE_OPENAI_ENDPOINT", "OPENAI_ORG_ID"]


def test_an_account_that_only_content_names_stays():
    said = f"arn:aws:iam::123456789012:role/Admin, projects/demo/locations/us-east1 and org-{noise(24)}"
    url = "https://bedrock-runtime.us-east-1.amazonaws.com/model/m/converse"
    item = exchange({"text": f"{said} arn:aws:s3:us-east-1::a"}, {"text": said}, url=url)
    scrubbed = scrub_one(item)
    assert (scrubbed.request.body, scrubbed.response) == (item.request.body, item.response)


def test_a_word_is_replaced_where_a_prompt_quotes_its_resource():
    url = "https://aiplatform.googleapis.com/v1/projects/demo/locations/us-east5/models/m:generateContent"
    item = scrub_one(exchange({"text": "A demo of projects/demo/locations/us-east5/x"}, url=url))
    assert short(item.request.json["text"]) == "A demo of projects/<project1>/locations/<region1>/x"


def test_a_variable_shows_the_account_in_a_gateways_own_path():
    item = exchange({"content": "For acme-labs"}, url="https://gateway.test/acme-labs/chat/completions")
    scrubbed = scrub_one(item, environ={"GATEWAY_TENANT_ID": "acme-labs", "MY_PROJECT": "completions"})
    assert short(scrubbed.request.url) == "https://gateway.test/<tenant1>/chat/completions"
    assert short(scrubbed.request.json["content"]) == "For <tenant1>"


def test_a_variables_value_gets_the_placeholder_that_the_traffic_got():
    host, shop = "https://bedrock-runtime.eu-west-3.amazonaws.com", "https://shop.test/accounts/123456789"
    one = scrubber()
    stored = one.scrub(Cassette([exchange(url=host), exchange(url=shop)])).interactions
    assert [one.scrub_text(url) for url in (host, shop)] == [item.request.url for item in stored]
    assert one.scrub_text("eu-west-3") == "replayer-account-region-eu-aws-1x"


def test_the_accounts_of_two_fixtures_stay_apart():
    def call(region):
        return exchange(url=f"https://bedrock-runtime.{region}.amazonaws.com/")

    fixtures = [scrubber(), scrubber()]
    for fixture, region in zip(fixtures, ("us-east-1", "us-west-2"), strict=True):
        fixture.scrub(Cassette([call(region)]))
    test = Scrubber(Settings(), {}, inherit=fixtures).scrub(Cassette([call("us-east-1"), call("us-west-2")]))
    assert len({item.request.url for item in test.interactions}) == 2


def test_a_providers_header_names_an_account_on_any_host():
    item = exchange(url="https://app.test/", reply_headers={"openai-organization": "acme", "x-tenant-id": "acme"})
    assert list(map(short, scrub_one(item).response.headers.values())) == ["<organization1>", "acme"]
