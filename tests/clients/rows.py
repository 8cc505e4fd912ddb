"""A user's test module, with one test for each row of the client table. test_table.py records and replays it."""

import asyncio
import json
import multiprocessing
import os
import shutil
import subprocess
import sys
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec
from pathlib import Path

import aiohttp
import httpx
import httpx2
import pytest
import requests

pytestmark = pytest.mark.cassette

ANSWER = "Sunny in Zürich"
URL = "https://llm.test/echo"
MESSAGES = [{"role": "user", "content": "Weather?"}]
BUILT_AT_IMPORT = {library: library.Client() for library in (httpx, httpx2)}


def exercise_httpx(library):
    async def call():
        async with library.AsyncClient() as client:
            return await client.get(URL)

    clients = [
        library.Client(),
        library.Client(trust_env=False),
        library.Client(transport=library.HTTPTransport(retries=1)),
    ]
    replies = [client.get(URL) for client in (*clients, BUILT_AT_IMPORT[library])] + [asyncio.run(call())]
    assert [reply.json()["text"] for reply in replies] == [ANSWER] * 5


async def call_aiohttp():
    async with aiohttp.ClientSession() as session, session.post(URL, json={}) as reply:
        return (await reply.json())["text"]


def output_of(*command):
    if not shutil.which(command[0]):
        pytest.skip(f"{command[0]} is not installed")
    return subprocess.check_output(command, encoding="utf-8", timeout=60)


def test_httpx():
    exercise_httpx(httpx)


def test_httpx2():
    exercise_httpx(httpx2)


def test_requests():
    session = requests.Session()
    session.trust_env = False
    for client in (requests, session):
        assert (
            client.post(URL, files={"file": ("a.bin", b"\xff\x00")}, data={"purpose": "test"}).json()["text"] == ANSWER
        )


def test_urllib3():
    import urllib3

    assert urllib3.PoolManager().request("POST", URL, json={}).json()["text"] == ANSWER


def test_urllib():
    for url in (URL, URL.replace("https", "http")):
        assert json.load(urllib.request.urlopen(url, b"a=1"))["text"] == ANSWER


def test_aiohttp():
    assert asyncio.run(call_aiohttp()) == ANSWER


def test_websockets():
    from websockets.asyncio.client import connect as connect_async
    from websockets.sync.client import connect

    async def talk():
        async with connect_async("wss://llm.test/talk", proxy=None) as socket:
            await socket.send('{"n": 2}')
            return await socket.recv()

    with connect("wss://llm.test/talk") as socket:
        socket.send('{"n": 1}')
        assert json.loads(socket.recv()) == json.loads(asyncio.run(talk())) == {"text": ANSWER}


def test_openai():
    from openai import AsyncOpenAI, OpenAI

    chunks = OpenAI().chat.completions.create(model="m", messages=MESSAGES, stream=True)
    assert "".join(chunk.choices[0].delta.content or "" for chunk in chunks if chunk.choices) == ANSWER
    assert asyncio.run(AsyncOpenAI().responses.create(model="m", input="Weather?")).output_text == ANSWER


def test_anthropic():
    from anthropic import Anthropic

    with Anthropic().messages.stream(model="m", max_tokens=9, messages=MESSAGES) as stream:
        assert stream.get_final_text() == ANSWER


def test_google_genai():
    from google import genai

    async def live():
        async with client.aio.live.connect(model="m", config={"response_modalities": ["TEXT"]}) as session:
            await session.send_client_content(turns={"parts": [{"text": "Weather?"}]})
            return [message.text async for message in session.receive()]

    async def both():
        return (await client.aio.models.generate_content(model="m", contents="Weather?")).text, await live()

    client = genai.Client()
    assert (
        "".join(chunk.text or "" for chunk in client.models.generate_content_stream(model="m", contents="Weather?"))
        == ANSWER
    )
    assert asyncio.run(both()) == (ANSWER, [ANSWER])


def test_vertex_ai():
    from google import genai

    client = genai.Client(vertexai=True)
    assert client.models.generate_content(model="m", contents="Weather?").text == ANSWER


def test_boto3():
    import boto3

    client = boto3.Session().client("bedrock-runtime")
    account = os.environ.get("WHOSE_ACCOUNT", "210987654321")
    model = f"arn:aws:bedrock:{client.meta.region_name}:{account}:inference-profile/us.nova"
    events = client.converse_stream(modelId=model, messages=[{"role": "user", "content": [{"text": "Weather?"}]}])
    assert (
        "".join(
            event["contentBlockDelta"]["delta"]["text"] for event in events["stream"] if "contentBlockDelta" in event
        )
        == ANSWER
    )
    boto3.Session().client("s3").put_object(Bucket="batches", Key="input.jsonl", Body=b'{"n": 1}')


@pytest.fixture
def tokenizer_table(tmp_path, monkeypatch):
    """litellm's Windows wheel has it with other line ends, so it fails its checksum and would be downloaded."""
    bundled = Path(find_spec("litellm").origin).parent / "litellm_core_utils" / "tokenizers"
    for file in filter(Path.is_file, bundled.iterdir()):
        (tmp_path / file.name).write_bytes(file.read_bytes().replace(b"\r\n", b"\n"))
    monkeypatch.setenv("CUSTOM_TIKTOKEN_CACHE_DIR", str(tmp_path))


def test_litellm(tokenizer_table):
    import litellm

    assert litellm.completion("anthropic/claude-x", MESSAGES).choices[0].message.content == ANSWER
    assert asyncio.run(litellm.acompletion("openai/gpt-x", MESSAGES)).choices[0].message.content == ANSWER


@pytest.mark.parametrize("turn", [1, 2])
def test_langchain(turn):
    from langchain_anthropic import ChatAnthropic
    from langchain_openai import ChatOpenAI

    for model in (ChatOpenAI(model="m"), ChatAnthropic(model="m")):
        assert model.invoke(f"Weather {turn}?").text == ANSWER


def test_threads():
    with ThreadPoolExecutor(4) as pool:
        echoes = pool.map(lambda n: requests.post(URL, str(n)).json()["echo"], range(8))
    assert list(echoes) == list("01234567")


def test_trio():
    import trio

    try:
        trio.run(trio.sleep, 0)
    except OSError:
        pytest.skip("trio can't start under Wine")

    async def call():
        async with httpx.AsyncClient(trust_env=False) as client:
            return (await client.get(URL)).json()["text"]

    assert trio.run(call) == ANSWER


def test_uvloop():
    uvloop = pytest.importorskip("uvloop", reason="Windows has no uvloop")

    async def by_stream():
        reader, writer = await asyncio.open_connection("llm.test", 443, ssl=True)
        writer.write(b"GET /echo HTTP/1.1\r\nhost: llm.test\r\n\r\n")
        return await reader.readline()

    assert uvloop.run(call_aiohttp()) == ANSWER
    assert uvloop.run(by_stream()).startswith(b"HTTP/1.1 200")


def fetch_text():
    return httpx.get(URL).json()["text"]


@pytest.mark.filterwarnings("ignore:.*fork")
def test_python_children():
    program = f"""
import aiohttp, asyncio
async def main():
    async with aiohttp.ClientSession() as session, session.get({URL!r}) as reply:
        print(await reply.text())
asyncio.run(main())
"""
    assert json.loads(output_of(sys.executable, "-c", program))["text"] == ANSWER
    with multiprocessing.get_context("spawn" if os.name == "nt" else "fork").Pool(1) as pool:
        assert pool.apply(fetch_text) == ANSWER


def test_node():
    assert (
        output_of("node", "-e", f"fetch({URL!r}).then(r => r.json()).then(r => console.log(r.text))").strip() == ANSWER
    )


def test_curl():
    # Windows' curl ignores the CA variables.
    trust = ["--cacert", os.environ["SSL_CERT_FILE"], "--ssl-revoke-best-effort"] if os.name == "nt" else []
    assert json.loads(output_of("curl", *trust, "-sS", "--json", '{"a": 1}', URL))["text"] == ANSWER
