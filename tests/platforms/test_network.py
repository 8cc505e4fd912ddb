"""Windows' event loop, its proxy settings and its certificate store."""

import asyncio
import signal
import socket
import ssl
from urllib import request

import pytest
import trustme

import replayer
from replayer import authority
from replayer.hosts.way_out import Target, proxy_for
from replayer.server.loop import ServerLoop
from tests.platforms.console import windows_only

pytestmark = windows_only


def test_a_port_outlives_a_client_that_died_before_it_was_accepted(monkeypatch):
    accept, failures = asyncio.IocpProactor.accept, []

    async def fail():
        failures.append(OSError(0, "The specified network name is no longer available", None, 64))
        raise failures[0]

    with replayer.use() as replay:
        replay.answer_any()
        monkeypatch.setattr(
            asyncio.IocpProactor, "accept", lambda *args: accept(*args) if failures else asyncio.ensure_future(fail())
        )
        for _ in range(3):
            assert request.urlopen(f"{replay.url}/v1/chat/completions", b"{}", timeout=10).status == 200
    assert failures


def test_the_server_leaves_signal_wake_ups_to_the_tests_own_loop():
    ours, other = socket.socketpair()
    with ours, other:
        ours.setblocking(False)
        before = signal.set_wakeup_fd(ours.fileno())
        ServerLoop()
        assert signal.set_wakeup_fd(before) == ours.fileno()


@pytest.mark.parametrize(
    ("host", "environ", "port"),
    [("api.test", {}, 3128), ("intranet.test", {}, None), ("api.test", {"HTTPS_PROXY": "proxy.test:8080"}, 8080)],
)
def test_the_systems_proxy_counts_where_no_variable_names_one(monkeypatch, host, environ, port):
    monkeypatch.setattr(request, "getproxies_registry", lambda: {"https": "http://proxy.test:3128"})
    monkeypatch.setattr(request, "proxy_bypass_registry", lambda name: name == "intranet.test")
    proxy = proxy_for(Target("https", host, 443, "/"), environ)
    assert (proxy and proxy.address.port) == port


def test_a_companys_authority_in_the_store_is_among_the_usual_roots(monkeypatch):
    company = ssl.PEM_cert_to_DER_cert(trustme.CA().cert_pem.bytes().decode())
    monkeypatch.setattr(ssl, "enum_certificates", lambda store: [(company, "x509_asn", True)])
    authority._windows_roots.cache_clear()
    try:
        context = ssl.create_default_context(cafile=authority.usual_roots()[-1])
    finally:
        authority._windows_roots.cache_clear()
    assert company in context.get_ca_certs(binary_form=True)
