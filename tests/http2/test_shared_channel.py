"""One TLS channel, built at import, through marked and unmarked tests."""

from pathlib import Path

import grpc
import pytest

from tests.http2.service import Server

SUITE = """
import os, grpc, pytest
from tests.http2.service import Note, stub

options = [("grpc.http_proxy", os.environ["OWN_PROXY"])] if "OWN_PROXY" in os.environ else []
talk = stub(grpc.secure_channel("api.x.ai:443", grpc.ssl_channel_credentials(), options))
roots = open(os.environ["OWN_ROOTS"], "rb").read()
pinned = stub(grpc.secure_channel("api.x.ai:443", grpc.ssl_channel_credentials(roots), options))

def ask(who):
    for client in (talk, pinned):
        try:
            assert client.Ask(Note(text=who), metadata=[("who", who)], timeout=20).text == who.upper()
        except grpc.RpcError as error:
            assert who.startswith("unmarked") and error.code().name == os.environ["UNMARKED_GETS"]
        else:
            assert who.startswith("marked") or os.environ["UNMARKED_GETS"] == "OK"

def test_1(): ask("unmarked1")

@pytest.mark.cassette
def test_2(): ask("marked2")

@pytest.mark.cassette
def test_3(): ask("marked3")

def test_4(): ask("unmarked4")

@pytest.mark.cassette
def test_5(): ask("marked5")
"""


@pytest.fixture
def server(provider, monkeypatch):
    certificate = provider.certificate_for("api.x.ai")
    pair = certificate.private_key_pem.bytes(), certificate.cert_chain_pems[0].bytes()
    server = Server(grpc.ssl_server_credentials([pair]))
    monkeypatch.setattr(provider, "tls_port", server.tls_port)
    yield server
    server.close()


def test_each_call_goes_where_its_test_does(project, server, provider, monkeypatch):
    def callers(*options, unmarked_gets="OK"):
        server.calls.clear()
        monkeypatch.setenv("UNMARKED_GETS", unmarked_gets)
        project.run_tests(*options).assert_outcomes(passed=5)
        return [call["who"] for call in server.calls[::2]]

    monkeypatch.setenv("OWN_ROOTS", provider.environ["SSL_CERT_FILE"])
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[2]))
    project.makepyfile(test_it=SUITE)
    project.makepyprojecttoml("[tool.replayer]")
    assert callers("--cassettes=record") == ["unmarked1", "marked2", "marked3", "unmarked4", "marked5"]
    assert callers() == ["unmarked1", "unmarked4"]
    # With no way out, the first test's failure must not make the channel wait to reconnect.
    monkeypatch.setenv("OWN_PROXY", "http://127.0.0.1:1")
    assert callers(unmarked_gets="UNAVAILABLE") == []
