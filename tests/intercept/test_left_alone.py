import asyncio
import os
import socket
import socketserver
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler
from unittest import mock

import httpx
import pytest

import replayer
from replayer import VerificationError
from tests.recordings import exchange, write


@pytest.fixture
def database():
    class Echo(socketserver.StreamRequestHandler):
        def handle(self):
            for line in self.rfile:
                self.wfile.write(line)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Echo) as server:
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server.server_address
        server.shutdown()


def test_a_loopback_database_and_its_open_connection(database):
    with socket.create_connection(database) as early, replayer.use(), socket.create_connection(database) as late:
        for connection in (early, late):
            connection.sendall(b"PING\n")
            assert connection.recv(5) == b"PING\n"


def test_an_in_process_asgi_client():
    async def app(scope, receive, send):
        await send({"type": "http.response.start", "status": 204})
        await send({"type": "http.response.body"})

    with replayer.use() as replay:
        client = httpx.AsyncClient(transport=httpx.ASGITransport(app))
        assert asyncio.run(client.post("https://llm.test/v1/chat/completions")).status_code == 204
        assert replay.requests == []


def test_a_passthrough_host_keeps_its_traffic_and_its_key(provider, monkeypatch):
    monkeypatch.setenv("VECTORS_API_KEY", "real")
    with replayer.use(passthrough=[f"127.0.0.1:{provider.port}", "api.vectors.test"]):
        httpx.post(f"http://127.0.0.1:{provider.port}/v1/embeddings").raise_for_status()
        assert os.environ["VECTORS_API_KEY"] == "real"
    assert len(provider.requests) == 1


def test_a_connection_pooled_before_the_test_does_not_get_past_it(provider, tmp_path):
    import requests

    url, session = f"http://127.0.0.1:{provider.port}/echo", requests.Session()
    session.trust_env = False
    session.get(url)
    with replayer.use(write(tmp_path / "c.json", exchange(b"", ["replayed"], url=url, method="GET", headers={}))):
        assert session.get(url).json() == ["replayed"]
    assert len(provider.requests) == 1


def test_other_protocols_get_a_clear_refusal():
    with (
        pytest.raises(VerificationError, match=r"not HTTP.*`passthrough`"),
        replayer.use(),
        socket.create_connection(("db.test", 6379)) as client,
    ):
        client.sendall(b"*1\r\n$4\r\nPING\r\n")
        assert client.recv(12) == b"HTTP/1.1 400"


def test_a_server_that_speaks_first_is_refused_at_once():
    with pytest.raises(VerificationError, match=r"db\.test:3306 .*passthrough"), replayer.use(), pytest.raises(OSError):
        socket.create_connection(("db.test", 3306))


def test_the_environment_comes_back_when_blocks_end_out_of_order():
    before, entered, may_leave = dict(os.environ), threading.Event(), threading.Event()

    def other_thread():
        with replayer.use() as replay:
            replay.expect("GET", "/", json=["other"])
            entered.set()
            may_leave.wait()
            results.append(httpx.get("https://llm.test/").json())

    results, thread = [], threading.Thread(target=other_thread)
    with replayer.use() as replay:
        replay.expect("GET", "/", json=["main"])
        thread.start()
        entered.wait()
        results.append(httpx.get("https://llm.test/").json())
    may_leave.set()
    thread.join()
    assert (results, dict(os.environ)) == ([["main"], ["other"]], before)


@pytest.mark.parametrize("mode", ["record", "replay"])
@pytest.mark.parametrize("mocked", ["socket.create_connection", "socket.getaddrinfo", "socket.socket.connect"])
def test_an_outage_that_is_staged_with_a_mock(tmp_path, mode, mocked):
    outage = mock.patch(mocked, side_effect=OSError("down"))
    with replayer.use(tmp_path / "none.json", mode=mode), outage, pytest.raises(httpx.ConnectError, match="down"):
        httpx.get("https://llm.test/")


def test_respx_answers_its_own_routes_and_passes_the_others_on():
    import respx

    with replayer.use() as replay, respx.mock() as routes, httpx.Client(trust_env=False) as client:
        replay.expect("GET", "/scripted", json=["ours"])
        routes.get("https://llm.test/mocked").respond(json=["theirs"])
        routes.route().pass_through()
        assert [client.get(f"https://llm.test/{path}").json() for path in ("mocked", "scripted")] == [
            ["theirs"],
            ["ours"],
        ]


@pytest.mark.skipif(not hasattr(socket, "AF_UNIX"), reason="needs Unix sockets")
def test_httpx_reaches_its_unix_socket_whatever_the_host(tmp_path, monkeypatch):
    class Daemon(BaseHTTPRequestHandler):
        def do_GET(self):
            self.wfile.write(b"HTTP/1.0 200 OK\r\n\r\nthe daemon")

    # A socket's path must be short.
    monkeypatch.chdir(tmp_path)
    with socketserver.UnixStreamServer("daemon", Daemon) as server, replayer.use():
        threading.Thread(target=server.handle_request, daemon=True).start()
        with httpx.Client(transport=httpx.HTTPTransport(uds="daemon")) as client:
            assert client.get("http://llm.test/info").text == "the daemon"


@pytest.mark.skipif(sys.platform != "linux", reason="needs abstract sockets")
@pytest.mark.parametrize("target", ["unix-abstract:replayer-{port}", "ipv4:127.0.0.1:{port},127.0.0.1:{port}"])
def test_a_grpc_target_that_no_proxy_can_reach(target):
    grpc = pytest.importorskip("grpc")
    with ThreadPoolExecutor(1) as workers:
        server = grpc.server(workers)
        port = server.add_insecure_port("127.0.0.1:0")
        server.add_insecure_port(f"unix-abstract:replayer-{port}")
        server.start()
        with grpc.insecure_channel(target.format(port=port)) as channel, pytest.raises(grpc.RpcError) as answer:
            channel.unary_unary("/a.B/C")(b"", timeout=20)
        server.stop(0).wait()
    assert answer.value.code() == grpc.StatusCode.UNIMPLEMENTED


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:This process .* is multi-threaded:DeprecationWarning:multiprocessing.popen_fork")
def test_a_forked_child_can_run_blocks_of_its_own():
    import multiprocessing
    import urllib.request

    def child():
        with replayer.use() as replay:
            replay.expect("GET", "/", json=[1], times=2)
            assert (
                httpx.get("https://llm.test/").content == urllib.request.build_opener().open("https://llm.test/").read()
            )

    with replayer.use():
        pass
    process = multiprocessing.get_context("fork").Process(target=child)
    process.start()
    process.join(30)
    assert process.exitcode == 0
