"""Record with the command, stop the provider, and replay with the command."""

import asyncio
import os
import shutil
import subprocess
import sys

import httpx
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import replayer
from replayer.capture.recorder import Recorder
from replayer.scrub.scrubber import Scrubber
from replayer.settings import Settings
from replayer.store.files import save
from tests.capture.servers import LAST_CHUNK, SSE_HEAD, Servers, chunk

NODE = """
const reply = await fetch(process.env.REPLAYER_URL + "/v1/messages", {method: "POST", body: '{"stream": true}'});
console.log((await reply.text()).match(/"text":"[^"]+"/g).join());
"""
OPENAI_SOCKET = """
from openai import OpenAI
with OpenAI().responses.connect() as socket:
    socket.response.create(model="m", input="Weather?")
    print(socket.recv_bytes().decode())
"""
PROGRAMS = {
    "node": ["node", "--input-type=module", "-e", NODE],
    "curl": ["curl", "-sSN", "--json", '{"stream": true}', "https://llm.test/v1/models/m:streamGenerateContent"],
    "openai websocket": [sys.executable, "-c", OPENAI_SOCKET],
}


@pytest.mark.parametrize("program", PROGRAMS.values(), ids=PROGRAMS)
@pytest.mark.slow
def test_a_program_records_and_then_replays_with_no_key(program, provider, tmp_path):
    if not shutil.which(program[0]):
        pytest.skip(f"{program[0]} is not installed")

    def run(*arguments, **variables):
        command = [sys.executable, "-m", "replayer", *arguments, "--", *program]
        result = subprocess.run(
            command,
            cwd=tmp_path,
            env=os.environ | provider.environ | variables,
            capture_output=True,
            timeout=120,
            check=False,
        )
        assert result.returncode == 0, result.stderr
        return result.stdout

    assert b"Sunny" in run("record", "c.json", "--upstream", "https://llm.test", OPENAI_API_KEY="sk-" + "Zq8Xw3" * 5)
    provider.reset()
    assert b"Sunny" in run("serve", "c.json")
    assert provider.connections == 0


@pytest.fixture(scope="module")
def wire():
    """A provider that sends whatever `pieces` holds, and a recorder in front of it."""
    servers, pieces = Servers(), []

    async def send(request, writer):
        for piece in pieces:
            writer.write(chunk(piece))
            await asyncio.sleep(0)

    port = servers.http(SSE_HEAD, send, LAST_CHUNK)
    with Recorder(os.environ) as recorder:
        yield pieces, lambda: recorder.open(upstream=f"http://127.0.0.1:{port}")
    servers.close()


LINES = st.sampled_from(
    ['data: {"t":"é\\u00e9","n":1.50}', "data:東京", "data: ", "event: e", "id: 7", "retry: 5", ": hi", ""]
)
STREAMS = st.lists(st.tuples(LINES, st.sampled_from(["\n", "\r\n", "\r"])), max_size=14)


@settings(derandomize=True, max_examples=60, deadline=None, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(STREAMS, st.integers(1, 30), st.sampled_from(["event", "byte", "5", "random:3"]), st.booleans())
def test_record_then_replay_is_the_identity_whatever_the_chunking(wire, tmp_path, lines, size, delivery, by_server):
    pieces, open_capture = wire
    body = "".join(line + end for line, end in lines).encode()
    pieces[:] = [body[start : start + size] for start in range(0, len(body), size)]
    capture = open_capture()
    with httpx.Client(trust_env=False, verify=False) as client:
        assert client.get(f"http://127.0.0.1:{capture.port}/events").content == body
        (recorded,) = capture.close().interactions
        save(tmp_path / "c.json", replayer.Cassette([recorded]), Scrubber(Settings(), {}))
        with replayer.use(tmp_path / "c.json", chunk=delivery) as replay:
            assert client.get(f"{replay.url}/events" if by_server else recorded.request.url).content == body
