"""Secrets and accounts that only their source gives away: a cloud's services, and parts of variables."""

import json
from base64 import b64decode, b64encode
from xml.sax.saxutils import escape

import pytest

from tests.scrub.making import SECRET, SHOP, exchange, noise, scrub, scrub_one, written

VALUE, ACCOUNT = noise(24, "stored"), "482910375566"
ENCODED = b64encode(VALUE.encode()).decode()


def aws(operation, reply, sent="{}"):
    return exchange(sent, reply, url="https://service.eu-west-1.amazonaws.com/", headers={"x-amz-target": operation})


@pytest.mark.parametrize(
    "item",
    [
        aws("secretsmanager.GetSecretValue", {"SecretString": VALUE}),
        aws("secretsmanager.GetSecretValue", {"SecretBinary": ENCODED}),
        aws("AmazonSSM.GetParameter", {"Parameter": {"Type": "SecureString", "Value": VALUE}}),
        exchange(reply={"payload": {"data": ENCODED}}, url="https://secretmanager.googleapis.com/v1/a:access"),
        exchange(reply={"value": VALUE}, url="https://acme.vault.azure.net/secrets/db/"),
    ],
)
def test_what_a_secret_store_hands_out_goes_everywhere(item):
    text = written(scrub(item, exchange(url=f"{SHOP}/v1/{VALUE}")))
    assert VALUE not in text
    assert ENCODED not in text


def test_a_stored_object_still_parses_and_keeps_its_settings():
    stored = {"engine": "postgres", "port": 5432, "pw": "correct horse battery", "weather": VALUE}
    reply = scrub_one(aws("secretsmanager.GetSecretValue", {"SecretString": json.dumps(stored)})).response
    assert json.loads(reply.json["SecretString"]) == stored | {"pw": SECRET, "weather": f"{SECRET}-2x"}


def test_a_binary_key_still_decodes():
    item = aws("TrentService.GenerateDataKey", {"Plaintext": b64encode(bytes(range(200, 232))).decode()})
    assert b64decode(scrub_one(item).response.json["Plaintext"], validate=True) == SECRET.encode()


def test_a_plain_parameter_beside_a_secure_one_stays():
    parameters = [{"Type": "SecureString", "Value": VALUE}, {"Type": "String", "Value": noise(24)}]
    reply = scrub_one(aws("AmazonSSM.GetParameters", {"Parameters": parameters})).response
    assert [parameter["Value"] for parameter in reply.json["Parameters"]] == [SECRET, noise(24)]


@pytest.mark.parametrize(
    "item",
    [
        aws("secretsmanager.DescribeSecret", {"ARN": f"arn:aws:secretsmanager:eu-west-1:{ACCOUNT}:secret:db"}),
        aws("AmazonSQS.SendMessage", {}, {"QueueUrl": f"https://sqs.eu-west-1.amazonaws.com/{ACCOUNT}/jobs"}),
        exchange(url="https://docs.s3.amazonaws.com/a", headers={"x-amz-expected-bucket-owner": ACCOUNT}),
    ],
)
def test_a_clouds_other_services_name_no_account(item):
    assert ACCOUNT not in written(scrub(item))


def test_an_arn_in_a_table_is_data():
    item = aws("DynamoDB_20120810.GetItem", {"Item": {"role_arn": {"S": f"arn:aws:iam::{ACCOUNT}:role/a"}}})
    assert scrub_one(item).response.body == item.response.body


def test_the_callers_identity_names_no_one():
    role = "AROA" + "MADEUP00000000001"
    reply = f"<Result><UserId>{role}:ann@acme.test</UserId></Result>"
    item = exchange("", reply, url="https://sts.amazonaws.com/", reply_headers={"content-type": "text/xml"})
    text = written(scrub(item))
    assert (role in text, "ann@" in text) == (False, False)


@pytest.mark.parametrize(
    ("form", "secret"),
    [
        ("https://{}@o1.ingest.test/1", VALUE),
        ("AccountName=acme;AccountKey={};EndpointSuffix=core", VALUE),
        ("Server=db;Pwd={}", VALUE),
        ('{{"user": "app", "key": "{}"}}', VALUE),
        ("7123456789:{}", "AA" + noise(33)),
    ],
)
def test_a_secret_inside_any_variable(form, secret):
    value = form.format(secret)
    sent = value if value[0].isdigit() else secret
    assert secret not in written(scrub(exchange(url=f"{SHOP}/v1/{sent}"), environ={"SERVICE": value}))


def test_a_password_in_xml():
    password = f"{VALUE}&<'x"
    for spelled in (escape(password), escape(password, {"'": "&apos;"})):
        assert VALUE not in written(scrub(exchange(f"<p>{spelled}</p>", url=SHOP), environ={"A_PASSWORD": password}))


def test_a_password_in_another_script():
    password = "δυνατόςκωδικός"
    assert password not in written(scrub(exchange(f"use {password}", url=SHOP), environ={"A_PASSWORD": password}))


def test_a_coins_address_is_no_token():
    item = exchange(url=f"{SHOP}/price?token=0x{noise(40, alphabet='0123456789abcdefABCDEF')}")
    assert scrub_one(item).request == item.request
