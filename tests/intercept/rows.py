"""A user's suite, in which each test sends its traffic in another way. test_whole_run.py records and replays it."""

import asyncio
import functools
import json
import multiprocessing
import os
import queue
import shlex
import shutil
import socket
import subprocess
import sys
import threading
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from unittest import mock

import pytest
import requests
from client import ask

pytestmark = [pytest.mark.cassette, pytest.mark.filterwarnings("ignore:.*fork")]
CHANGE = "!" * ("BROKEN" in os.environ)
METHODS = multiprocessing.get_all_start_methods()
LOCAL_MODEL = os.environ["LOCAL_MODEL"]
PYTHON_APP = "import client, sys\nfor line in sys.stdin: print(client.swallow(line), flush=True)"
NODE_APP = """require("readline").createInterface(process.stdin).on("line", async (body) =>
  console.log((await (await fetch("https://llm.test/echo", {method: "POST", body})).json()).text ?? ""))"""


def say(word):
    return ask(word + CHANGE)["text"]


def start(*command, **options):
    environ = options.pop("env", os.environ | {"PYTHONUTF8": "1"})
    return subprocess.Popen(command, stdin=-1, stdout=-1, encoding="utf-8", env=environ, **options)


def tell(child, word):
    print(word + CHANGE, file=child.stdin, flush=True)
    assert "Sunny" in child.stdout.readline()


def work_forever(jobs):
    for word, answers in iter(jobs.get, None):
        try:
            answers.put(say(word))
        except OSError:
            answers.put("")


THREADS, JOBS = ThreadPoolExecutor(1), queue.Queue()
if multiprocessing.parent_process() is None:
    threading.Thread(target=work_forever, args=[JOBS], daemon=True).start()


@pytest.fixture(scope="session")
def uploaded():
    file = ask("upload")["id"]
    yield file
    ask({"delete": file})


@pytest.fixture(scope="package")
def greeting():
    return ask("greeting")["text"]


@pytest.fixture(scope="session")
def asked_for_late():
    return ask("late")["id"]


@pytest.fixture(scope="session")
def python_app():
    with start(sys.executable, "-c", PYTHON_APP) as child:
        yield child
        child.terminate()


@pytest.fixture(scope="session")
def node_app():
    with start(shutil.which("node") or pytest.skip("needs Node"), "-e", NODE_APP) as child:
        yield child
        child.terminate()


class Gateway(BaseHTTPRequestHandler):
    def do_POST(self):
        reply = say(self.rfile.read(int(self.headers["content-length"])).decode()).encode()
        self.send_response(200)
        self.send_header("content-length", str(len(reply)))
        self.end_headers()
        self.wfile.write(reply)


@pytest.fixture(scope="session")
def gateway():
    with ThreadingHTTPServer(("127.0.0.1", 0), Gateway) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


twice = pytest.mark.parametrize("turn", ["first", "second"])


@twice
def test_wide_fixtures(uploaded, greeting, turn):
    assert ask({"file": uploaded, "greeting": greeting, "turn": turn + CHANGE})["id"] != uploaded


def test_a_fixture_that_is_asked_for_late(request):
    say(request.getfixturevalue("asked_for_late"))


@twice
def test_a_python_app(python_app, turn):
    tell(python_app, turn)


@twice
def test_a_node_app(node_app, turn):
    tell(node_app, turn)


@twice
def test_an_own_gateway(gateway, turn):
    assert "Sunny" in requests.post(f"{gateway}/v1/chat/completions", turn).text


@twice
def test_a_thread_from_import(turn):
    JOBS.put((turn, answers := queue.Queue()))
    assert answers.get(timeout=30)


@functools.cache
def executor(method):
    return ProcessPoolExecutor(1, multiprocessing.get_context(method))


@twice
@pytest.mark.parametrize("method", METHODS)
def test_a_pool_that_outlives_its_test(method, turn):
    assert executor(method).submit(try_to_say, turn).result()


def try_to_say(word):
    try:
        return say(word)
    except OSError:
        return None


@twice
@pytest.mark.parametrize("method", METHODS)
def test_a_process(method, turn):
    process = multiprocessing.get_context(method).Process(target=say, args=[turn])
    process.start()
    process.join()
    assert process.exitcode == 0


def test_a_multiprocessing_pool():
    with multiprocessing.get_context(METHODS[0]).Pool(1) as pool:
        assert all(pool.map(try_to_say, ["a", "b"]))


def test_a_child_with_an_empty_environment():
    needed = {name: os.environ[name] for name in ("SYSTEMROOT",) if name in os.environ}
    with start(sys.executable, "-X", "utf8", "-c", PYTHON_APP, env=needed) as child:
        tell(child, "bare")


@pytest.mark.parametrize("replace", [True, False])
def test_a_mocked_environment(replace):
    kept = {name: os.environ[name] for name in ("SYSTEMROOT",) if name in os.environ}
    with mock.patch("os.environ", kept) if replace else mock.patch.dict(os.environ, kept, clear=True):
        assert requests.post("https://llm.test/echo", "mocked" + CHANGE).ok
        with start(sys.executable, "-X", "utf8", "-c", PYTHON_APP, env=None) as child:
            tell(child, "mocked")


@pytest.mark.skipif(os.name != "posix", reason="needs posix_spawn")
def test_a_shell_and_a_spawn_in_a_cleared_environment():
    command = [sys.executable, "-c", f"import client; client.swallow('cleared{CHANGE}')"]
    with mock.patch.dict(os.environ, clear=True):
        os.system(shlex.join(command))
        os.waitpid(os.posix_spawn(sys.executable, command, {}), 0)


@twice
def test_a_callback_in_a_pool_that_outlives_its_test(turn):
    may_end, answers = threading.Event(), queue.Queue()
    THREADS.submit(may_end.wait).add_done_callback(lambda job: answers.put(try_to_say(turn)))
    may_end.set()
    assert answers.get(timeout=30)


DAEMON = """
import client, http.server, os
class Gateway(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        client.swallow(self.rfile.read(int(self.headers["content-length"])).decode())
        self.send_error(418)
server = http.server.HTTPServer(("127.0.0.1", 0), Gateway)
server.timeout = 30
os._exit(print(server.server_port, flush=True) or 0) if os.fork() else server.handle_request()
"""


@pytest.mark.skipif(os.name != "posix", reason="needs fork")
def test_a_daemon_is_the_code_under_test():
    with start(sys.executable, "-c", DAEMON) as parent:
        port = int(parent.stdout.readline())
    assert requests.post(f"http://127.0.0.1:{port}/v1/chat/completions", "daemon" + CHANGE).status_code == 418


@pytest.mark.parametrize(
    "look_up",
    [
        socket.gethostbyname,
        lambda name: socket.gethostbyname_ex(name)[2][0],
        lambda name: socket.gethostbyname(socket.getfqdn(name)),
        lambda name: socket.gethostbyname(socket.getnameinfo((socket.gethostbyname(name), 80), 0)[0]),
        lambda name: socket.getaddrinfo(name, None)[0][4][0],
    ],
    ids=["name", "aliases", "fqdn", "reverse", "no port"],
)
def test_a_lookup(look_up):
    with socket.create_connection((look_up("llm.test"), 80)) as client:
        client.sendall(f"GET /echo{CHANGE} HTTP/1.1\r\nhost: llm.test\r\nconnection: close\r\n\r\n".encode())
        assert client.makefile("rb").read().startswith(b"HTTP/1.1 200")


def by_aiohttp(url, body):
    import aiohttp

    async def call():
        async with aiohttp.ClientSession() as session, session.post(url, data=body) as reply:
            reply.raise_for_status()

    asyncio.run(call())


def by_curl(url, body):
    subprocess.run([shutil.which("curl") or pytest.skip("needs curl"), "-sf", "-d", body, url], check=True)


def by_child(url, body):
    program = f"import urllib.request; urllib.request.urlopen({url!r}, {body.encode()!r})"
    subprocess.run([sys.executable, "-c", program], check=True)


@pytest.mark.parametrize("send", [requests.post, by_aiohttp, by_curl, by_child])
def test_a_model_on_loopback(send):
    assert requests.get(f"{LOCAL_MODEL}/health").ok
    send(f"{LOCAL_MODEL}/v1/chat/completions", json.dumps({"model": "m" + CHANGE}))


@pytest.mark.parametrize("scheme", ["http", "https"])
def test_a_proxy_that_is_given_in_code(scheme):
    session = requests.Session()
    session.trust_env, session.proxies = False, dict.fromkeys(("http", "https"), os.environ["OTHER_PROXY"])
    assert session.post(f"{scheme}://llm.test/echo", "proxied" + CHANGE).ok
