"""A token or cookie that a reply gave must come back, and no other in its place."""

import re
from base64 import b64encode

import pytest

from replayer.cassette import Cassette
from replayer.providers import dummy_key
from replayer.settings import Settings
from tests.match.replaying import Replay
from tests.scrub.making import KEY, SHOP, exchange, noise, scrub, scrubber
from tests.scrub.test_cookies_and_tokens import token

USES = {
    "header": lambda value: exchange(headers={"authorization": f"Bearer {value}"}, url=f"{SHOP}/me"),
    "query": lambda value: exchange(url=f"{SHOP}/me?token={value}"),
    "body": lambda value: exchange({"note": f"as {value}"}, url=f"{SHOP}/me"),
}
FORMS = {"opaque": lambda user: noise(30, user), "jwt": lambda user: token({"sub": user}, noise(43, user))}


def login(user, value, url=f"{SHOP}/login"):
    return exchange({"user": user}, {"access_token": value}, url=url)


@pytest.mark.parametrize("use", USES.values(), ids=USES)
@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
@pytest.mark.parametrize("recorded", ["ann", "bob"])
@pytest.mark.parametrize("sent", ["ann", "bob", dummy_key("A_KEY"), "None"])
def test_one_users_token_does_not_pass_for_anothers(use, form, recorded, sent):
    logins = {user: login(user, form(user)) for user in ("ann", "bob")}
    replay = Replay(scrub(*logins.values(), use(form(recorded))))
    tokens = {user: replay.send(item).json["access_token"] for user, item in logins.items()}
    assert bool(replay.problem(use(tokens.get(sent, sent)))) == (sent != recorded)


def test_a_token_from_an_exchange_may_be_another_tests():
    cassette = scrub(login("ann", KEY, f"{SHOP}/oauth/token"), USES["header"](KEY))
    assert not Replay(cassette).problem(USES["header"]("replayer-secret-2x"))


@pytest.mark.parametrize("origin", [{"recorded_format": 1}, {"partial_headers": True}, {"foreign": True}])
def test_an_earlier_or_another_tools_recording_takes_any_token(origin):
    items = [login("ann", KEY), USES["header"](KEY)]
    assert not Replay(scrubber().scrub(Cassette(items, **origin))).problem(*items)


def test_a_token_that_the_client_encodes():
    def uses(value):
        basic = b64encode(f"ann:{value}".encode()).decode()
        return exchange({"hex": value.encode().hex()}, headers={"authorization": f"Basic {basic}"}, url=SHOP)

    replay = Replay(scrub(login("ann", KEY), uses(KEY)))
    replay.send(uses(replay.send(login("ann", KEY)).json["access_token"]))


def test_a_key_that_a_reply_only_echoes_is_still_the_clients():
    echo = exchange(reply={"api_key": KEY}, headers={"authorization": f"Bearer {KEY}"}, url=f"{SHOP}/me")
    assert not Replay(scrub(echo, echo)).problem(*[USES["header"](dummy_key("A_KEY"))] * 2)


def test_an_accepted_request_matches_the_jwt_that_it_sent():
    first = login("ann", FORMS["jwt"]("ann"))
    recorded = scrub(first).interactions[0]
    use = USES["header"](recorded.response.json["access_token"])
    assert not Replay(scrub(recorded, use)).problem(first, use)


def sets(user, cookie, **options):
    return exchange({"user": user}, reply_headers={"set-cookie": f"{cookie}; Path=/"}, url=f"{SHOP}/login", **options)


def sends(cookie, url=f"{SHOP}/me"):
    return exchange(headers={"cookie": cookie} if cookie else {}, url=url)


@pytest.mark.parametrize(
    ("sent", "problem"),
    [
        ("{ann}", None),
        ("other=1; {ann}", None),
        ("{bob}", "sid: secret 2 from the replies"),
        ("", "sid: absent"),
    ],
)
def test_a_session_cookie_must_come_back(sent, problem):
    logins = {user: sets(user, f"sid={noise(30, user)}") for user in ("ann", "bob")}
    replay = Replay(scrub(*logins.values(), sends(f"sid={noise(30, 'ann')}; earlier_session={noise(30)}")))
    jar = {user: replay.send(item).headers["set-cookie"].partition(";")[0] for user, item in logins.items()}
    found = replay.problem(sends(sent.format(**jar)))
    assert problem in found if problem else not found


@pytest.mark.parametrize(("ignore", "url"), [(("header.cookie",), f"{SHOP}/me"), ((), "/me")])
def test_a_session_cookie_is_not_asked_for_if_ignored_or_at_a_base_url(ignore, url):
    first = sets("ann", f"sid={KEY}")
    assert not Replay(scrub(first, sends(f"sid={KEY}")), Settings(ignore=ignore)).problem(first, sends("", url))


def test_a_renewed_session_may_lag():
    old, new = f"sid={noise(30, 1)}", f"sid={noise(30, 2)}"
    items = [sets("ann", old), sets("ann", new, headers={"cookie": old}), sends(new)]
    assert not Replay(Cassette(scrub(*items).interactions[2:])).problem(sends("sid=replayer-secret"))


@pytest.mark.parametrize("spelled", ["{}%3D", "{}="])
def test_a_cookie_may_be_copied_in_either_spelling(spelled):
    def submit(value):
        return exchange(headers={"x-xsrf-token": value}, url=SHOP)

    first = sets("ann", f"XSRF-TOKEN={noise(30)}%3D")
    replay = Replay(scrub(first, submit(spelled.format(noise(30)))))
    replay.send(submit(re.search("=([^;]+)", replay.send(first).headers["set-cookie"])[1]))
