"""A project that turns warnings into errors meets none of ours."""

import pytest

SUITE = """
import asyncio, gc, subprocess, sys

import aiohttp, httpx, pytest, requests, websockets.asyncio.client, websockets.sync.client

pytestmark = pytest.mark.cassette
URL, SOCKET = "https://llm.test/echo", "wss://llm.test/socket"

@pytest.fixture(autouse=True)
def what_was_left_open_is_found():
    yield
    gc.collect()

def test_blocking_clients():
    assert httpx.post(URL, json={"by": "httpx"}).json()["text"]
    assert requests.post(URL, json={"by": "requests"}).json()["text"]
    with websockets.sync.client.connect(SOCKET) as socket:
        socket.send("{}")
        assert socket.recv()

def test_asyncio_clients():
    async def ask():
        async with httpx.AsyncClient() as client:
            assert (await client.post(URL, json={"by": "httpx"})).json()["text"]
        async with aiohttp.ClientSession() as client, client.post(URL, json={"by": "aiohttp"}) as reply:
            assert (await reply.json())["text"]
        async with websockets.asyncio.client.connect(SOCKET) as socket:
            await socket.send("{}")
            assert await socket.recv()

    asyncio.run(ask())

def test_a_child():
    child = subprocess.run([sys.executable, "-c", "import client; client.ask({})"], capture_output=True, text=True)
    assert (child.returncode, child.stderr) == (0, "")
"""


@pytest.mark.slow
def test_recording_proving_and_replaying_warn_of_nothing(project, provider, monkeypatch):
    project.makeini("[pytest]\nfilterwarnings = error")
    # For the children, and for what is found only as a process ends.
    monkeypatch.setenv("PYTHONWARNINGS", "error")
    project.write_tests(SUITE)
    for options in (["--cassettes=record"], []):
        provider.reset()
        result = project.run_tests(*options)
        result.assert_outcomes(passed=3, warnings=0)
        assert (result.ret, result.errlines) == (0, [])
        assert len(provider.requests) == (7 if options else 0)
