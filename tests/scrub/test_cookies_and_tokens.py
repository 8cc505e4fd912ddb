import base64
import json
import uuid
from http.cookies import SimpleCookie

import pytest

from tests.scrub.making import HEX, KEY, SECRET, SHOP, URL, exchange, noise, scrub, scrub_one, written

DATE = {"date": "Mon, 01 Sep 2025 00:00:00 GMT"}
NOW = 1756684800


def test_a_cookie_keeps_its_name_and_attributes():
    session, csrf = noise(30), noise(9)
    lines = [f"sid={session}; Path=/; HttpOnly", f'csrf="{csrf}"', "lang=en-US", "user=ann_smith"]
    first, second = scrub(
        exchange(
            reply={"echo": session, "name": "ann_smith"}, reply_headers={"set-cookie": "\n".join(lines)}, url=SHOP
        ),
        exchange({"csrf": csrf}, headers={"cookie": f"sid={session}; lang=en-US", "x-csrf": csrf}, url=SHOP),
    ).interactions
    assert first.response.headers["set-cookie"].split("\n") == [
        f"sid={SECRET}; Path=/; HttpOnly",
        f'csrf="{SECRET}-2x"',
        "lang=en-US",
        f"user={SECRET}-3x",
    ]
    assert first.response.json == {"echo": SECRET, "name": "ann_smith"}
    assert second.request.headers == {"cookie": f"sid={SECRET}-1x; lang=en-US", "x-csrf": SECRET}
    assert second.request.json == {"csrf": SECRET}


@pytest.mark.parametrize(
    ("expiry", "stored"),
    [
        ("Mon, 01-Sep-25 00:30:00 GMT", "Fri, 01 Jan 2100 00:00:00 GMT"),
        ("Thu, 01 Jan 1970 00:00:00 GMT", "Thu, 01 Jan 1970 00:00:00 GMT"),
    ],
)
def test_a_cookie_keeps_its_side_of_now(expiry, stored):
    item = scrub_one(exchange(reply_headers={"set-cookie": f"sid={noise(30)}; Expires={expiry}", **DATE}, url=SHOP))
    assert SimpleCookie(item.response.headers["set-cookie"])["sid"]["expires"] == stored


def test_the_cookies_of_a_providers_network_go():
    edge = f"__cf_bm={noise(40)}"
    item = scrub_one(exchange(headers={"cookie": edge}, reply_headers={"set-cookie": f"{edge}\nsid={noise(30)}"}))
    assert (item.request.headers, item.response.headers) == ({}, {"set-cookie": f"sid={SECRET}"})


def token(claims, signature):
    parts = (base64.urlsafe_b64encode(json.dumps(part).encode()).rstrip(b"=") for part in ({"alg": "HS256"}, claims))
    return f"{b'.'.join(parts).decode()}.{signature}"


def decoded(jwt):
    header, claims, signature = (base64.urlsafe_b64decode(part + "==") for part in jwt.split("."))
    assert json.loads(header) == {"alg": "HS256"}
    assert base64.urlsafe_b64encode(signature).rstrip(b"=").decode() == jwt.split(".")[2]
    return json.loads(claims)


@pytest.mark.parametrize(("expiry", "stored"), [(NOW + 60, 4102444800), (NOW - 60, NOW - 60)])
@pytest.mark.parametrize("where", ["access_token", "note"])
def test_a_jwt_still_decodes(where, expiry, stored):
    real = token({"sub": "u-1", "exp": expiry, "key": KEY}, noise(43))
    first, second = scrub(
        exchange(reply={where: real}, reply_headers=DATE, url=SHOP, headers={"api-key": KEY}),
        exchange({"jwt": real}, headers={"authorization": f"Bearer {real}"}, url=SHOP),
    ).interactions
    claims = decoded(first.response.json[where])
    assert (claims["sub"], claims["exp"], claims["key"].startswith(SECRET)) == ("u-1", stored, True)
    assert noise(43) not in first.response.text
    assert second.request.headers == {"authorization": f"Bearer {SECRET}-1x"}
    assert second.request.json == {"jwt": f"{SECRET}-1x"}


def test_a_providers_jwt_names_no_account():
    tenant = str(uuid.UUID(noise(32, alphabet=HEX)))
    claims = {"iss": f"https://sts.test/{tenant}/", "tid": tenant, "email": "ann@acme.com", "plan": "plus"}
    new = decoded(scrub_one(exchange(reply={"id_token": token(claims, noise(43))}, url=URL)).response.json["id_token"])
    assert uuid.UUID(new["tid"]) != uuid.UUID(tenant)
    assert (new["iss"], new["plan"]) == (f"https://sts.test/{new['tid']}/", "plus")
    assert new["email"].endswith("@example.com")


@pytest.mark.parametrize("make", [lambda seed: noise(30, seed), lambda seed: token({"sub": "u1"}, noise(43, seed))])
def test_a_refreshed_token_is_another(make):
    cassette = scrub(*(exchange(reply={"access_token": make(seed)}, url=SHOP) for seed in (1, 2, 1)))
    first, second, third = (item.response.json["access_token"] for item in cassette.interactions)
    assert first == third != second
    assert make(1) not in written(cassette)
