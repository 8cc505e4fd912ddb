"""Whatever makes a recording incomplete is one clear problem, and never a made-up reply."""

import ssl
from contextlib import suppress

import httpx
import pytest
import trustme
from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect as connect_websocket

from replayer.capture.recorder import Recorder
from replayer.errors import UsageError
from tests.capture.clients import base_url, connect, direct, only_problem, proxied, read_to_end
from tests.capture.servers import LAST_CHUNK, SSE_HEAD, chunk, tls, whole


def problem_with(recorder, upstream, **request):
    capture = recorder.open(upstream=upstream)
    with direct(capture) as client, suppress(httpx.HTTPError):
        client.post("/x", **request)
    return only_problem(capture)


def test_an_unreachable_upstream_is_reported_once(recorder, dead_port):
    capture = recorder.open(upstream=f"http://127.0.0.1:{dead_port}")
    with direct(capture) as client:
        assert [client.get("/x").status_code for _ in range(3)] == [502] * 3
    assert only_problem(capture).startswith(f"127.0.0.1:{dead_port}: it can't be reached")


@pytest.mark.parametrize("context", [tls(ca=trustme.CA()), tls("other.test")], ids=["unknown CA", "wrong name"])
def test_the_providers_certificate_is_verified(recorder, servers, context):
    problem = problem_with(recorder, f"https://localhost:{servers.http(whole(), ssl=context)}")
    assert "certificate is not trusted" in problem
    assert servers.seen == []


@pytest.mark.parametrize("reply", [b"hunter2", b"hunter2\r\n\r\n", b"HTTP/1.1 200 OK\r\nhunter2\r\n\r\n"])
def test_a_reply_that_is_not_http_is_not_quoted(recorder, servers, reply):
    problem = problem_with(recorder, f"http://127.0.0.1:{servers.http(reply, 'close')}")
    assert "gave no reply" in problem
    assert "hunter2" not in problem


@pytest.mark.parametrize(("coding", "said"), [(b"gzip", "not valid gzip"), (b"snappy", "not supported")])
def test_a_body_that_cannot_be_decoded(recorder, servers, coding, said):
    port = servers.http(whole(headers=b"content-encoding: %b\r\n" % coding))
    assert said in problem_with(recorder, f"http://127.0.0.1:{port}")


def test_a_provider_that_never_finishes_its_handshake(recorder, servers, monkeypatch):
    monkeypatch.setattr("replayer.capture.recorder._CONNECT_SECONDS", 0.1)
    port = servers.tcp(lambda reader, writer: reader.read())
    assert "can't be reached" in problem_with(recorder, f"https://localhost:{port}")


def test_a_client_that_gives_up_before_the_provider_is_reached(recorder, servers):
    port = servers.tcp(lambda reader, writer: reader.read())
    assert "there was no connection yet" in problem_with(recorder, f"https://localhost:{port}", timeout=0.2)


def test_a_client_that_distrusts_the_ca(recorder, dead_port):
    capture = recorder.open()
    distrusting = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    with httpx.Client(proxy=base_url(capture), verify=distrusting) as client, pytest.raises(httpx.ConnectError):
        client.get(f"https://localhost:{dead_port}/")
    assert "does not trust Replayer's CA" in only_problem(capture)


def test_a_base_url_request_with_no_upstream(recorder):
    assert "no upstream is set" in problem_with(recorder, None)


def test_an_upstream_that_is_the_recorder(recorder, dead_port):
    capture = recorder.open(upstream=f"http://localhost:{dead_port}", base_url_ports={dead_port})
    with direct(capture) as client:
        assert client.get("/x").status_code == 400
    assert "own port" in only_problem(capture)


@pytest.mark.parametrize("upstream", ["api.test", "ftp://api.test", "https://api.test?key=k", "https://api.test:x"])
def test_a_bad_upstream(recorder, upstream):
    with pytest.raises(UsageError, match="must be an http or https URL"):
        recorder.open(upstream=upstream)


def test_a_blocked_host_is_refused_and_not_recorded(recorder, servers):
    port = servers.http(whole())
    capture = recorder.open(block=(f"127.0.0.1:{port}",))
    with proxied(capture) as client:
        assert client.get(f"https://127.0.0.1:{port}/").status_code == 403
    captured = capture.close()
    assert (captured.interactions, captured.problems, servers.seen) == ([], [], [])


def test_a_grpc_request_with_no_message_is_refused(recorder, dead_port):
    capture = recorder.open()
    with proxied(capture, http2=True) as client:
        client.post(f"https://localhost:{dead_port}/a.B/C", headers={"content-type": "application/grpc+proto"})
    assert "does not hold exactly one message" in only_problem(capture)


@pytest.mark.parametrize(
    ("sent", "said"),
    [
        (b"GET / HTTP/1.1\r\nx: " + b"a" * 300_000, "larger than the limit of 256 KiB"),
        (b"POST / HTTP/1.1\r\nhost: localhost:PORT\r\ncontent-length: 300000000\r\n\r\n", "limit of 256 MiB"),
    ],
    ids=["endless headers", "huge body"],
)
def test_requests_that_are_refused_before_they_end(recorder, sent, said):
    capture = recorder.open()
    with connect(capture) as connection, suppress(ConnectionError):
        connection.sendall(sent.replace(b"PORT", b"%d" % capture.port))
        read_to_end(connection)
    assert said in only_problem(capture)


def test_a_reply_that_announces_too_much(recorder, servers):
    port = servers.http(b"HTTP/1.1 200 OK\r\ncontent-length: 300000000\r\n\r\n")
    assert "limit of 256 MiB" in problem_with(recorder, f"http://127.0.0.1:{port}")


def test_a_stream_that_grows_too_large(recorder, servers, monkeypatch):
    monkeypatch.setattr("replayer.capture.exchange.MAX_BODY", 1024)
    port = servers.http(SSE_HEAD + chunk(b"a" * 1025) + LAST_CHUNK)
    assert "limit of 1 KiB" in problem_with(recorder, f"http://127.0.0.1:{port}")


def test_a_websocket_message_that_grows_too_large(environ, servers, monkeypatch):
    monkeypatch.setattr("replayer.capture.recorder.MAX_BODY", 1 << 20)
    with Recorder(environ) as recorder:
        capture = recorder.open(upstream=f"ws://127.0.0.1:{servers.websocket(lambda socket: socket.wait_closed())}")
        with connect_websocket(f"ws://127.0.0.1:{capture.port}", proxy=None) as socket, pytest.raises(ConnectionClosed):
            socket.send(b"a" * (2 << 20))
            socket.recv()
        assert capture.close().problems == ["a WebSocket message is larger than the limit of 1 MiB"]


def test_a_failing_callback_is_a_problem_that_quotes_nothing(recorder, servers):
    def fail(item):
        raise ValueError(item.request.url)

    capture = recorder.open(upstream=f"http://127.0.0.1:{servers.http(whole())}", on_exchange=fail)
    with direct(capture) as client:
        client.get("/hunter2")
    (problem,) = capture.close().problems
    assert problem.endswith("recording failed with ValueError")
