"""A connection to the gate stays open, and never carries a request to another test's cassette."""

import asyncio
import http.client
import threading
from contextlib import closing, contextmanager

import aiohttp
import httpcore
import pytest

import replayer
from tests.intercept.test_shortcuts import connections  # noqa: F401
from tests.recordings import JSON, URL, exchange, write

PATH = "/v1/chat/completions"


@contextmanager
def by_http_client():
    with closing(http.client.HTTPSConnection("llm.test")) as connection:

        def post():
            connection.request("POST", PATH, b"{}", JSON)
            return connection.getresponse().read()

        yield post


@contextmanager
def by_httpcore():
    with httpcore.ConnectionPool() as pool:
        yield lambda: pool.request("POST", URL, headers=JSON, content=b"{}").content


@contextmanager
def by_aiohttp():
    async def start():
        # A trace keeps it off the shortcut.
        return aiohttp.ClientSession(trace_configs=[aiohttp.TraceConfig()])

    async def post():
        async with session.post(URL, json={}) as reply:
            return await reply.read()

    # Its loop stands still between calls, so it learns of no closed connection.
    with closing(asyncio.new_event_loop()) as loop:
        session = loop.run_until_complete(start())
        yield lambda: loop.run_until_complete(post())
        loop.run_until_complete(session.close())


@pytest.fixture(params=[by_http_client, by_httpcore, by_aiohttp])
def post(request):
    with request.param() as send:
        yield send


@pytest.fixture
def answering(tmp_path):
    return lambda word, times=1: replayer.use(write(tmp_path / f"{word}.json", *[exchange({}, word.encode())] * times))


def test_one_connection_serves_a_whole_test(post, answering, connections):  # noqa: F811
    with answering("a", 3):
        assert [post(), post(), post()] == [b"a"] * 3
    assert connections == ["llm.test"]


def test_a_pool_goes_from_test_to_test(post, answering):
    for word in "abc":
        with answering(word):
            assert post() == word.encode()


def test_a_pool_goes_into_a_block_and_out_again(post, answering):
    with answering("outer", 2):
        assert post() == b"outer"
        with answering("inner"):
            assert post() == b"inner"
        assert post() == b"outer"


def test_threads_with_blocks_of_their_own_may_share_a_connection(answering):
    def in_another_block():
        with answering("theirs"):
            got.append(post())

    got = []
    with by_http_client() as post:
        other = threading.Thread(target=lambda: may_start.wait() and in_another_block())
        may_start = threading.Event()
        other.start()
        with answering("mine", 2):
            got.append(post())
            may_start.set()
            other.join()
            got.append(post())
    assert got == [b"mine", b"theirs", b"mine"]


@pytest.mark.slow
def test_an_app_that_tests_share_keeps_its_connection_but_not_its_cassette(project, provider):
    project.makepyfile(
        app="""
        import http.client, json, sys, urllib.request
        connection = http.client.HTTPSConnection(urllib.request.getproxies()["https"].rpartition("/")[2])
        connection.set_tunnel("llm.test")
        for word in sys.stdin:
            was_open = connection.sock is not None
            connection.request("POST", "/echo", json.dumps(word.strip()), {"content-type": "application/json"})
            print(was_open, connection.getresponse().read().count(b"Sunny"), flush=True)
        """
    )
    project.write_tests(
        """
        import subprocess, sys

        @pytest.fixture(scope="module")
        def tell():
            with subprocess.Popen([sys.executable, "app.py"], stdin=-1, stdout=-1, text=True) as app:
                yield lambda word: print(word, file=app.stdin, flush=True) or app.stdout.readline().split()

        @pytest.mark.cassette
        @pytest.mark.parametrize("word", ["a", "b"])
        def test_marked(tell, word, pytestconfig):
            is_kept = word == "b" and pytestconfig.getoption("cassettes") == "replay"
            assert tell(word) == [str(is_kept), "1"]

        def test_unmarked(tell):
            assert tell("live")[1] == "1"
        """
    )
    project.run_tests("--cassettes=record").assert_outcomes(passed=3)
    provider.reset()
    project.run_tests().assert_outcomes(passed=3)
    assert [request.json for request in provider.requests] == ["live"]


def test_a_connection_to_the_real_server_gives_way_to_a_test(provider, tmp_path):
    url = f"http://127.0.0.1:{provider.port}/echo"
    path = write(tmp_path / "c.json", exchange(b"", b"replayed", url=url, method="GET", headers={}))
    with closing(http.client.HTTPConnection("127.0.0.1", provider.port)) as connection:

        def get():
            connection.request("GET", "/echo")
            return connection.getresponse().read()

        get()
        with replayer.use(path):
            with replayer.use(passthrough=[f"127.0.0.1:{provider.port}"]):
                get()
            assert get() == b"replayed"
    assert len(provider.requests) == 2


def test_an_app_is_told_that_its_connection_ends_with_a_live_reply(project):
    project.makepyfile(
        app="""
        import http.client, sys
        connection = http.client.HTTPConnection("127.0.0.1", int(sys.argv[1]))
        for _ in sys.stdin:
            connection.request("GET", "/")
            print(connection.getresponse().read().decode(), connection.sock is not None, flush=True)
        """
    )
    project.write_tests(
        """
        import socket, subprocess, sys, threading

        server = socket.create_server(("127.0.0.1", 0))
        port = server.getsockname()[1]

        def close_without_saying_so():
            with server, server.accept()[0] as client:
                client.recv(4096)
                client.sendall(b"HTTP/1.1 200 OK\\r\\ncontent-length: 1\\r\\n\\r\\n2")

        @pytest.fixture(scope="module")
        def call():
            threading.Thread(target=close_without_saying_so, daemon=True).start()
            with subprocess.Popen([sys.executable, "app.py", str(port)], stdin=-1, stdout=-1, text=True) as app:
                yield lambda: print(file=app.stdin, flush=True) or app.stdout.readline().split()

        @pytest.mark.cassette(local=[f"127.0.0.1:{port}"])
        def test_marked(call, replay):
            replay.expect("GET", "/", json=1)
            assert call() == ["1", "True"]

        def test_unmarked(call):
            assert call() == ["2", "False"]
        """
    )
    project.run_tests().assert_outcomes(passed=2)


def test_what_one_test_lets_through_does_not_carry_an_app_past_the_next(project, provider):
    # httpcore announces no request, so this loopback port is to it what a remote host is to any client.
    project.makepyfile(
        app=f"""
        import httpcore, json, sys
        pool, url = httpcore.ConnectionPool(), "http://127.0.0.1:{provider.port}/v1/chat/completions"
        for word in sys.stdin:
            print(pool.request("POST", url, headers={JSON}, content=json.dumps(word.strip()).encode()).status)
        """
    )
    project.write_tests(
        f"""
        import subprocess, sys

        @pytest.fixture(scope="module")
        def tell():
            with subprocess.Popen([sys.executable, "-u", "app.py"], stdin=-1, stdout=-1, text=True) as app:
                yield lambda word: print(word, file=app.stdin, flush=True) or app.stdout.readline()

        @pytest.mark.cassette(passthrough=["127.0.0.1:{provider.port}"])
        def test_let_through(tell):
            tell("live")

        def test_captured(tell, replay):
            replay.expect("POST", "/v1/chat/completions", status=202)
            assert tell("scripted") == "202\\n"
        """
    )
    project.run_tests().assert_outcomes(passed=2)
    assert [request.json for request in provider.requests] == ["live"]
