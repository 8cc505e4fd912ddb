"""`replayer record`, as a user runs it."""

import asyncio
import json
import os
import resource
import shutil
import signal
import subprocess
import sys
import threading
import time

import httpx
import pytest

from replayer.capture.autosave import Autosave
from replayer.cassette import Cassette, Interaction, Request, Response
from replayer.cassette.writer import encode_cassette
from replayer.cli import main
from replayer.placeholders.trimmed import TRIMMED
from replayer.store.drafts import draft_path
from replayer.store.files import load
from tests.capture.processes import descendants, ending, linux_only
from tests.capture.servers import LAST_CHUNK, SSE_HEAD, chunk, tls, whole
from tests.support import ROOT

KEY = "sk-" + "proj-" + "aB3dE6gH9jK2mN5pQ8sT1vW4yZ7cF0iL"
OLD = encode_cassette(Cassette([Interaction(Request("GET", "https://api.test/v1/x"), Response(200))]))
FETCH = """
import http.client, os
connection = http.client.HTTPConnection(os.environ["REPLAYER_URL"].removeprefix("http://"))
connection.request("GET", "/v1/x")
connection.getresponse().read()
"""


@pytest.fixture
def path(tmp_path):
    return tmp_path / "cassette.json"


@pytest.fixture
def record(path, environ, recorder, monkeypatch, capfd):
    """Runs the command in this process, on the module's recorder, which saves starting one for each test."""

    def run(*words, python=None):
        code = main(["record", str(path), *words, *(["--", sys.executable, "-c", python] if python else [])])
        return code, capfd.readouterr().err

    monkeypatch.setattr("replayer.session.recording.live._recorders", [recorder])
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    monkeypatch.chdir(path.parent)
    return run


@pytest.fixture
def upstream(servers):
    return ["--upstream", f"http://127.0.0.1:{servers.http(whole())}"]


@pytest.fixture
def start(path, environ):
    """Starts scripts/capture_proxy.py, in a process group of its own as a terminal would."""
    started = []

    def run(*words, **options):
        process = subprocess.Popen(
            [sys.executable, ROOT / "scripts" / "capture_proxy.py", path, *words],
            env=environ | {"TMPDIR": str(path.parent)},
            cwd=path.parent,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            process_group=0,
            **options,
        )
        started.append(process)
        return process, next(line for line in process.stdout if "REPLAYER_URL" in line).strip().partition("=")[2]

    yield run
    for process in started:
        process.kill()
        process.communicate()


@pytest.mark.skipif(not shutil.which("curl"), reason="needs curl")
def test_curl_records_through_the_proxy_and_no_key_is_shown_or_saved(record, path, servers):
    url = f"https://localhost:{servers.http(whole(), ssl=tls())}/v1/{KEY}/x?key={KEY}"
    code, said = record("--", "curl", "-sS", "--fail", "-H", f"authorization: Bearer {KEY}", url)
    assert code == 0
    assert "/v1/replayer-secret/x 200" in said
    assert "other: 1 live call" in said
    assert KEY not in said + path.read_text()
    assert load(path).interactions[0].response.json == {"ok": True}
    assert [entry.name for entry in path.parent.iterdir()] == [path.name]


@pytest.mark.skipif(not shutil.which("node"), reason="needs Node")
def test_nodes_fetch_records_through_the_base_url(record, path, upstream):
    assert (
        record(*upstream, "--", "node", "-e", "fetch(process.env.REPLAYER_URL + '/v1/x').then(r => r.text())")[0] == 0
    )
    assert load(path).interactions[0].request.url == f"{upstream[1]}/v1/x"


OPENAI = """
import os, openai
client = openai.OpenAI(base_url=os.environ["BASE_URL"])
stream = client.chat.completions.create(model="m", messages=[{"role": "user", "content": "é" * 500}], stream=True)
assert "".join(chunk.choices[0].delta.content or "" for chunk in stream if chunk.choices) == "Hi"
with client.responses.connect() as socket:
    socket.send({"type": "response.create", "model": "m", "input": "é" * 500})
    assert next(event for event in socket if event.type == "response.output_text.done").text == "Hi"
"""


def test_the_openai_sdk_records_a_stream_and_a_websocket(record, path, servers, monkeypatch):
    event = b'data: {"choices":[{"index":0,"delta":{"content":"Hi"},"finish_reason":"stop"}]}\n\n'
    chat = servers.http(SSE_HEAD + chunk(event) + chunk(b"data: [DONE]\n\n") + LAST_CHUNK, ssl=tls())

    async def respond(socket):
        async for _ in socket:
            await socket.send('{"type":"response.output_text.done","text":"Hi"}')

    monkeypatch.setenv("BASE_URL", f"https://localhost:{chat}/v1")
    sockets = f"wss://localhost:{servers.websocket(respond, ssl=tls())}/v1"
    code, said = record(python=OPENAI.replace("OpenAI(", f"OpenAI(websocket_base_url={sockets!r}, "))
    assert code == 0, said
    stream, socket = load(path).interactions
    assert (len(stream.response.chunks), stream.response.end) == (2, "complete")
    assert (socket.request.url, [frame.sender for frame in socket.frames]) == (
        f"{sockets}/responses",
        ["client", "server"],
    )
    assert KEY not in path.read_text()


def test_a_canned_reply_needs_no_provider(record, path, dead_port, monkeypatch):
    monkeypatch.setenv("BASE_URL", f"https://localhost:{dead_port}/v1")
    code, said = record("--requests-only", "--reply", "Hi", "--trim", "10", python=OPENAI)
    assert code == 0, said
    stream, socket = load(path).interactions
    assert (stream.response, socket.response, len(socket.frames)) == (None, None, 1)
    for text in (stream.request.json["messages"][0]["content"], socket.frames[0].json["input"]):
        assert (TRIMMED.sub("", text), TRIMMED.search(text)["length"]) == ("é" * 10, "500")


def test_requests_only_still_forwards(record, path, upstream, servers):
    assert record(*upstream, "--requests-only", python=FETCH)[0] == 0
    assert (len(servers.seen), load(path).interactions[0].response) == (1, None)


def test_a_secret_is_scrubbed_before_it_is_cut(record, path, upstream):
    send = FETCH.replace('"GET", "/v1/x"', f'"POST", "/v1/x", {json.dumps({"a": f"{KEY} {KEY[::-1] * 9}"})!r}')
    assert record(*upstream, "--trim", "40", python=send)[0] == 0
    assert load(path).interactions[0].request.json["a"].startswith("replayer-secret-of-")


@pytest.mark.parametrize(
    ("python", "code", "cause"), [("pass", 1, "ignores proxy variables"), ("exit(7)", 7, "with 7")]
)
def test_capturing_nothing_is_an_error(record, path, python, code, cause):
    result, said = record(python=python)
    assert (result, path.exists()) == (code, False)
    assert "nothing was captured" in said
    assert cause in said


@pytest.mark.parametrize(
    ("status", "python", "code", "why"),
    [
        (200, FETCH + "exit(7)", 7, "exited with 7"),
        (429, FETCH, 1, "answered 429"),
        (200, FETCH + "connection.request('GET', '/', headers={'content-encoding': 'x'})", 1, "incomplete"),
    ],
    ids=["failed command", "new failure", "problem"],
)
def test_a_bad_recording_is_only_a_draft(record, path, servers, status, python, code, why):
    path.write_bytes(OLD)
    result, said = record("--upstream", f"http://127.0.0.1:{servers.http(whole(status=status))}", python=python)
    assert (result, path.read_bytes()) == (code, OLD)
    assert why in said
    assert load(draft_path(path)).interactions[0].response.status == status


def test_an_unreachable_upstream_is_one_message(record, path, dead_port):
    code, said = record("--upstream", f"http://127.0.0.1:{dead_port}", python=FETCH * 2)
    assert (code, said.count("\n"), path.exists()) == (1, 1, False)
    assert "can't be reached" in said


def test_a_busy_port_is_one_message(record, servers):
    code, said = record("--port", str(servers.http()), python=FETCH)
    assert (code, said.count("\n")) == (2, 1)
    assert "already in use" in said


@pytest.mark.parametrize("words", [["--reply", "Hi"], ["--trim", "-1"], ["--", "no-such-command"]])
def test_bad_usage(record, words):
    code, said = record(*words)
    assert (code, said.count("\n")) == (2, 1)


@pytest.mark.parametrize(
    ("prepare", "why"),
    [
        (lambda path: path.mkdir(), "can't be written"),
        (lambda path: path.symlink_to(path.parent / "file" / "below"), "can't be written"),
        (lambda path: path.write_text("my notes"), "left alone"),
    ],
    ids=["folder", "below a file", "another file"],
)
def test_a_bad_destination_is_refused_before_any_live_call(record, path, upstream, servers, prepare, why):
    (path.parent / "file").touch()
    prepare(path)
    code, said = record(*upstream, python=FETCH)
    assert (code, servers.seen) == (2, [])
    assert why in said


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_is_the_normal_end_and_loses_nothing(start, path, servers, number):
    port = servers.http(SSE_HEAD + chunk(b"data: 1\n\n"), asyncio.Event())
    process, url = start("--upstream", f"http://127.0.0.1:{port}")
    with httpx.stream("GET", f"{url}/mcp", trust_env=False) as reply:
        next(pieces := reply.iter_raw())
        os.killpg(process.pid, number)
        assert process.wait() == 0
        pieces.close()
    assert load(path).interactions[0].response.chunks == [b"data: 1\n\n"]


def test_an_interrupted_command_leaves_a_draft(start, path, upstream):
    wait = "import signal; print('REPLAYER_URL=', flush=True); signal.pause()"
    process, _ = start(*upstream, "--", sys.executable, "-c", FETCH + wait)
    process.terminate()
    assert (process.wait(), path.exists(), len(load(draft_path(path)).interactions)) == (143, False, 1)


@linux_only
def test_kill_9_leaves_the_old_cassette_a_draft_no_secret_and_no_child(start, path, upstream):
    path.write_bytes(OLD)
    process, url = start(*upstream)
    httpx.get(f"{url}/v1/x", headers={"authorization": f"Bearer {KEY}"}, trust_env=False)
    deadline = time.monotonic() + 20
    while not draft_path(path).exists():
        assert time.monotonic() < deadline
        time.sleep(0.01)
    with ending(descendants(process.pid)):
        process.kill()
    assert (path.read_bytes(), len(load(draft_path(path)).interactions)) == (OLD, 1)
    on_disk = b"".join(file.read_bytes() for file in path.parent.rglob("*") if file.is_file())
    assert KEY.encode() not in on_disk
    assert b"PRIVATE KEY" not in on_disk


@linux_only
def test_a_dead_recorder_ends_the_capture_as_a_draft(start, path, upstream):
    process, url = start(*upstream)
    httpx.get(f"{url}/v1/x", trust_env=False)
    next(line for line in process.stderr if "/v1/x 200" in line)
    os.kill(descendants(process.pid)[-1], signal.SIGKILL)
    assert (process.wait(), path.exists(), draft_path(path).exists()) == (1, False, True)
    assert "stopped unexpectedly" in process.stderr.read()


@linux_only
def test_a_full_disk_is_a_clear_failure(start, path, upstream):
    path.write_bytes(OLD)
    process, url = start(*upstream)
    resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (100, 100))
    httpx.get(f"{url}/v1/x", trust_env=False)
    next(line for line in process.stderr if "only in memory" in line)
    process.terminate()
    assert (process.wait(), path.read_bytes()) == (2, OLD)
    assert process.stderr.read().endswith(f"error: {path} can't be written: File too large\n")


def test_changes_during_a_save_share_the_next_one():
    saves, proceed = threading.Semaphore(0), threading.Event()
    with Autosave(lambda: (saves.release(), proceed.wait())) as autosave:
        autosave.changed()
        assert saves.acquire(timeout=10)
        for _ in range(1000):
            autosave.changed()
        proceed.set()
        assert saves.acquire(timeout=10)
    assert not saves.acquire(blocking=False)


def test_another_tools_file_is_never_replaced(upstream, record, path, capfd):
    old = path.with_suffix(".yaml")
    old.write_text("version: 1\ninteractions: []\n")
    assert main(["record", str(old), *upstream, "--", sys.executable, "-c", FETCH]) == 0
    assert (old.read_text(), len(load(path).interactions)) == ("version: 1\ninteractions: []\n", 1)


def test_a_draft_from_which_traffic_is_missing_is_marked(upstream, record, path):
    assert (
        record(
            *upstream, python=f"{FETCH}\nimport httpx; httpx.get('https://llm.test', params={{'k': 'replayer-secret'}})"
        )[0]
        == 1
    )
    assert load(path.parent / ".drafts" / path.name).notes["incomplete"]


def test_a_request_that_names_a_loopback_server_only_in_its_host_header_is_kept(servers, record, path):
    host = f"127.0.0.1:{servers.http(whole())}"
    assert (
        record(python=f"import httpx, os; httpx.get(os.environ['REPLAYER_URL'], headers={{'host': {host!r}}})")[0] == 0
    )
    assert load(path).interactions[0].request.url == f"http://{host}/"
