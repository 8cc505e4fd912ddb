import pytest

from replayer.hosts.rules import HostRules, PortOwner, Route
from replayer.settings import Settings

CHAT, HEALTH = ("POST", "/v1/chat/completions?x=1"), ("GET", "/health")
OWNERS = {1000: PortOwner.TESTS, 2000: PortOwner.OTHER}


def rules(recorded=(), calls="llm", environ=None, **settings):
    return HostRules(
        Settings().override(settings, "test"),
        recorded,
        loopback_calls=calls,
        owner_of=lambda host, port, to_capture: OWNERS.get(port, PortOwner.NOBODY),
        environ=lambda: environ or {},
    )


@pytest.mark.parametrize(
    ("given", "port", "request_line", "route"),
    [
        ({}, 1000, CHAT, Route.DIRECT),
        ({}, 1000, (), Route.DIRECT),
        ({}, 2000, (), Route.BY_REQUEST),
        ({}, 2000, CHAT, Route.CAPTURE),
        ({}, 2000, HEALTH, Route.DIRECT),
        ({}, 3000, (), Route.DIRECT),
        ({}, 3000, CHAT, Route.CAPTURE),
        ({}, 3000, ("GET", "/v1/models"), Route.DIRECT),
        ({"local": ["127.0.0.1:1000"]}, 1000, HEALTH, Route.CAPTURE),
        ({"local": ["127.0.0.1:1000"]}, 3000, HEALTH, Route.DIRECT),
        ({"recorded": [("::1", 1000)]}, 1000, HEALTH, Route.CAPTURE),
        ({"passthrough": ["127.0.0.1:2000"]}, 2000, CHAT, Route.DIRECT),
        ({"calls": "all"}, 2000, HEALTH, Route.CAPTURE),
        ({"calls": "all"}, 1000, CHAT, Route.DIRECT),
        ({"calls": "none", "recorded": [("localhost", 2000)]}, 2000, CHAT, Route.DIRECT),
        ({"environ": {"HTTPS_PROXY": "http://127.0.0.1:1000/"}}, 1000, (), Route.CAPTURE),
    ],
)
def test_loopback(given, port, request_line, route):
    assert rules(**given).route("localhost", port, *request_line) is route


def test_a_port_that_served_an_llm_call_is_captured_whole():
    chosen = rules()
    assert [chosen.route("localhost", 2000, *line) for line in (HEALTH, CHAT, HEALTH)] == [
        Route.DIRECT,
        Route.CAPTURE,
        Route.CAPTURE,
    ]


def test_an_open_connection_on_the_company_proxys_port_must_go_whatever_name_it_shows():
    chosen = rules(passthrough=["wiki.test"], environ={"https_proxy": "http://proxy.corp.test:3128"})
    addresses = [("10.0.0.7", 3128), ("llm.test", 3128), ("wiki.test", 3128), ("10.0.0.7", 5432)]
    assert [chosen.is_known_provider(*address) for address in addresses] == [True, True, False, False]


def test_passthrough_names_hosts_and_ports_but_never_the_company_proxy():
    chosen = rules(
        passthrough=["*.corp.test", "db.test:5432"], environ={"https_proxy": "http://u:p@proxy.corp.test:80"}
    )
    addresses = [
        ("wiki.corp.test", 443),
        ("db.test", 5432),
        ("db.test", 443),
        ("corp.test", 443),
        ("proxy.corp.test", 80),
    ]
    assert [chosen.captures(*address) for address in addresses] == [False, False, True, True, True]
