"""No name is ever looked up here: our proxy sends every tunnel to a loopback provider."""

from base64 import b64decode

import pytest

from replayer import placeholders
from replayer.capture.recorder import Recorder
from replayer.errors import UsageError
from replayer.hosts.way_out import Target, proxy_for
from replayer.providers import DUMMY
from tests.capture.clients import only, only_problem, proxied
from tests.capture.servers import Servers, tls, whole


@pytest.fixture(scope="module")
def company(environ):
    servers = Servers()
    port = servers.company_proxy(servers.http(whole(), ssl=tls("api.test")))
    with Recorder(environ | {"ALL_PROXY": f"http://me:p%40ss@127.0.0.1:{port}"}) as recorder:
        yield recorder, servers.seen
    servers.close()


@pytest.fixture
def capture(company):
    company[1].clear()
    return company[0].open()


@pytest.fixture
def seen(company):
    return company[1]


def test_tls_goes_through_a_tunnel_and_only_the_proxy_gets_the_password(capture, seen):
    with proxied(capture) as client:
        assert client.get("https://api.test/x").status_code == 200
    tunnel, request = seen
    assert tunnel.line == "CONNECT api.test:443 HTTP/1.1"
    assert b64decode(tunnel.headers["proxy-authorization"].removeprefix("Basic ")) == b"me:p@ss"
    assert "proxy-authorization" not in request.headers
    assert only(capture).request.url == "https://api.test/x"


def test_plain_http_needs_no_tunnel(capture, seen):
    with proxied(capture) as client:
        assert client.get("http://api.test/x").status_code == 200
    assert [request.line for request in seen] == ["GET http://api.test/x HTTP/1.1"]
    assert "proxy-authorization" not in only(capture).request.headers


@pytest.mark.parametrize(
    ("path", "key"),
    [("/x", DUMMY), ("/x", placeholders.SECRET), (f"/{placeholders.Account.write('org', 'd9', 1)}", "k")],
)
def test_dummies_and_placeholders_never_leave(capture, seen, path, key):
    with proxied(capture) as client:
        reply = client.get(f"https://api.test{path}", headers={"x-api-key": key})
    assert (reply.status_code, reply.headers["x-should-retry"], seen) == (400, "false", [])
    assert "dummy credential or a placeholder" in only_problem(capture)


@pytest.mark.parametrize("scheme", ["http", "https"])
def test_the_proxys_refusal_is_not_the_providers_reply(environ, servers, dead_port, scheme):
    port = servers.company_proxy(dead_port)
    with Recorder(environ | {f"{scheme}_proxy": f"127.0.0.1:{port}"}) as recorder:
        capture = recorder.open()
        with proxied(capture) as client:
            client.get(f"{scheme}://api.test/x")
        problem = only_problem(capture)
    assert f"through the proxy 127.0.0.1:{port}" in problem
    assert "407" in problem


@pytest.mark.parametrize(
    ("host", "no_proxy", "is_direct"),
    [
        ("api.test", "", False),
        ("api.test", "*", True),
        ("api.test", "other.test, API.test", True),
        ("eu.api.test", ".api.test", True),
        ("myapi.test", "api.test", False),
        ("api.test", "api.test:443", True),
        ("api.test", "api.test:80", False),
        ("192.0.2.7", "192.0.2.0/24", True),
        ("192.0.2.7", "198.51.100.0/24", False),
        ("localhost", "", True),
    ],
)
def test_no_proxy(host, no_proxy, is_direct):
    proxy = proxy_for(Target("https", host, 443, "/"), {"HTTPS_PROXY": "proxy.test:3128", "NO_PROXY": no_proxy})
    assert (proxy is None) == is_direct


def test_a_socks_proxy_is_refused_without_quoting_it():
    with pytest.raises(UsageError, match=r"^ALL_PROXY must name an http or https proxy$"):
        proxy_for(Target("https", "api.test", 443, "/"), {"all_proxy": "socks5://me:pw@proxy.test"})
