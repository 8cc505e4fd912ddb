"""Clients that speak only HTTP/2, and those that speak only HTTP/1.0."""

import socket
import ssl
from concurrent.futures import ThreadPoolExecutor

import httpcore
import pytest

import replayer
from replayer import VerificationError
from replayer.cassette import Interaction, Request, Response
from replayer.intercept.guard import guard
from tests.recordings import write

EVENTS = [b"data: 1\n\n", b"data: 2\n\n"]
STREAM = Response(200, {"content-type": "text/event-stream"}, EVENTS, "sse")


class OnlyHttp2(ssl.SSLContext):
    def set_alpn_protocols(self, protocols):
        super().set_alpn_protocols(["h2"])


@pytest.fixture(params=["no TLS", "only h2 offered", "both offered"])
def way(request):
    """The origin, and a client below httpx, so that no shortcut answers it."""
    context = (OnlyHttp2 if request.param == "only h2 offered" else ssl.SSLContext)(ssl.PROTOCOL_TLS_CLIENT)
    with httpcore.ConnectionPool(context, http1=False, http2=True) as client:
        yield "http://llm.test" if request.param == "no TLS" else "https://llm.test", client


def test_each_request_on_a_connection_goes_to_the_cassette_of_its_time(way, tmp_path):
    origin, client = way
    for body in (b"first", b"second" * 500_000):
        recorded = Interaction(Request("PUT", f"{origin}/a?b=1", {}, body), Response(201, {"x-a": "1\n2"}, [body]))
        with replayer.use(write(tmp_path / "c.json", recorded)):
            reply = client.request("PUT", f"{origin}/a?b=1", content=body)
        assert (reply.status, reply.content, reply.extensions["http_version"]) == (201, body, b"HTTP/2")
        assert reply.headers == [(b"x-a", b"1"), (b"x-a", b"2"), (b"content-length", b"%d" % len(body))]
    assert "Request Count: 2" in client.connections[0].info()


def test_a_changed_request_fails(way, tmp_path):
    origin, client = way
    cassette = write(tmp_path / "c.json", Interaction(Request("POST", f"{origin}/a", {}, b'{"a":1}'), STREAM))
    with pytest.raises(VerificationError, match=r"\$\.a"), replayer.use(cassette):
        assert client.request("POST", f"{origin}/a", content=b'{"a":2}').status == 400


def test_a_cut_ends_only_its_own_stream(way, tmp_path):
    origin, client = way
    with replayer.use(write(tmp_path / "c.json", Interaction(Request("GET", f"{origin}/a"), STREAM))) as replay:
        replay.faults.cut(after=1)
        pieces = []
        with pytest.raises(httpcore.RemoteProtocolError), client.stream("GET", f"{origin}/a") as reply:
            pieces += reply.iter_stream()
        assert pieces == EVENTS[:1]
        assert client.request("GET", f"{origin}/a").content == b"".join(EVENTS)


def test_a_hang_up_is_noticed(way, tmp_path):
    origin, client = way
    with replayer.use(write(tmp_path / "c.json", Interaction(Request("GET", f"{origin}/a"), STREAM))) as replay:
        replay.faults.stall(after=1)
        with client.stream("GET", f"{origin}/a") as reply:
            assert next(reply.iter_stream()) == EVENTS[0]
        client.close()
        replay.wait_for_hangup()


def test_what_is_no_http2_after_all_is_reported():
    with pytest.raises(VerificationError, match="HTTP/2 could not be read"), replayer.use():
        with socket.create_connection(("llm.test", 80)) as client:
            client.sendall(b"PRI * HTTP/2.0\r\n\r\nsomething else entirely")
            client.makefile("rb").read()


@pytest.mark.parametrize("chunk", ["event", "byte"])
def test_http_1_0_gets_no_chunks(chunk, tmp_path):
    cassette = write(tmp_path / "c.json", Interaction(Request("GET", "http://llm.test/a"), STREAM))
    with replayer.use(cassette, chunk=chunk), socket.create_connection(("llm.test", 80)) as client:
        client.sendall(b"GET /a HTTP/1.0\r\nHost: llm.test\r\nConnection: keep-alive\r\n\r\n")
        head, _, body = client.makefile("rb").read().partition(b"\r\n\r\n")
    assert body == b"".join(EVENTS)
    assert b"chunked" not in head


@pytest.mark.parametrize("agent", [b"grpc-c/1", b"other"])
def test_a_tunnel_whose_server_spoke_first_is_closed_when_a_test_starts(agent, server, use):
    settings, ping = b"\0\0\0\4\0\0\0\0\0", b"\0\0\x08\6\0\0\0\0\0in touch"
    with socket.create_connection(("127.0.0.1", guard().gate.port), timeout=5) as client:
        client.sendall(b"CONNECT localhost:%d HTTP/1.1\r\nUser-Agent: %b\r\n\r\n" % (server.port, agent))
        heard = b""
        while not heard.partition(b"\r\n\r\n")[2]:
            heard += client.recv(1024)
        for data in (b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n", settings + ping):
            client.sendall(data)
            guard().gate.settle()
        while b"in touch" not in heard:
            heard += client.recv(1024)
        with ThreadPoolExecutor() as pool:
            closed = pool.submit(lambda: (client.makefile("rb").read(), client.close()))
            with use():
                closed.result()
