"""A user's test module, whose cassettes must replay on every system. test_moving.py runs it."""

import asyncio
import json
import os
import subprocess
import sys
import urllib.request
from pathlib import Path

import aiohttp
import httpx
import pytest
from openai import OpenAI
from websockets.asyncio.client import connect

pytestmark = pytest.mark.cassette

ANSWER = "Sunny in Zürich"
URL = "https://llm.test/echo"
FILE_NAME = os.environ.get("FILE_NAME", "notes.txt")


def test_an_sdk_that_names_its_system_in_headers():
    question = [{"role": "user", "content": "Weather in 東京?\r\n"}]
    chunks = OpenAI().chat.completions.create(model="m", messages=question, stream=True)
    assert "".join(chunk.choices[0].delta.content or "" for chunk in chunks if chunk.choices) == ANSWER


def test_the_default_event_loop():
    async def talk():
        async with aiohttp.ClientSession() as session, session.post(URL, json={}) as reply:
            assert (await reply.json())["text"] == ANSWER
        async with connect("wss://llm.test/talk", proxy=None) as socket:
            await socket.send("{}")
            assert json.loads(await socket.recv()) == {"text": ANSWER}

    asyncio.run(talk())


def test_a_child_that_ignores_proxy_variables():
    program = f"import urllib3; print(urllib3.request('GET', {URL!r}).status)"
    assert subprocess.check_output([sys.executable, "-c", program], input=b"").strip() == b"200"


@pytest.mark.parametrize("name", ['a:b\\c/d*?"<>|', "long" * 80], ids=str)
def test_an_awkward_name(name):
    assert json.load(urllib.request.urlopen(URL, name.encode()))["echo"] == name


@pytest.mark.parametrize("folder", ["root", "home", "temporary"])
def test_a_path(folder, tmp_path):
    path = {"root": Path.cwd(), "home": Path.home(), "temporary": tmp_path}[folder] / "data" / FILE_NAME
    echo = httpx.post(URL, json={"prompt": f"Read {path}, please"}).json()["echo"]
    assert Path(json.loads(echo)["prompt"].removeprefix("Read ").removesuffix(", please")) == path
