"""A user's test module. Its cassettes were recorded by a released Replayer, so what it sends must never change.

With CHANGED set, every test sends something that differs from its recording.
"""

import base64
import json
import os
import subprocess
import sys
import urllib.request
import uuid
from datetime import datetime
from pathlib import Path

import httpx
import pytest

pytestmark = pytest.mark.cassette

ANSWER = "Sunny in Zürich"
API = "https://llm.test"
QUESTION = "Snow?" if os.environ.get("CHANGED") else "Weather?"
MESSAGES = [{"role": "user", "content": QUESTION}]
# The recorder's names and numbers are not those of whoever replays.
NAME = os.environ.get("WHOSE_NAME", "visitor")
NUMBER = os.environ.get("WHOSE_NUMBER", "210987654321")
GUID = f"0b7c2f1e-5a3d-4c8e-9f60-{NUMBER}"


def post(path="/echo", **body):
    return httpx.post(API + path, json=body).raise_for_status().json()


def stream(path):
    with httpx.stream("POST", API + path, json={"q": QUESTION}) as reply:
        return reply.raise_for_status().read()


def test_openai_with_organization_and_project():
    from openai import OpenAI

    client = OpenAI()
    chunks = list(client.chat.completions.create(model="m", messages=MESSAGES, stream=True))
    assert "".join(chunk.choices[0].delta.content or "" for chunk in chunks if chunk.choices) == ANSWER
    first = client.responses.create(model="m", input=QUESTION)
    assert client.responses.create(model="m", input="More", previous_response_id=first.id).output_text == ANSWER


def test_azure():
    from openai import AzureOpenAI

    client = AzureOpenAI(azure_endpoint=f"https://{NAME}.openai.azure.com", api_version="2025-04-01-preview")
    assert client.chat.completions.create(model="m", messages=MESSAGES).choices[0].message.content == ANSWER


def test_anthropic_echoes_a_signature_and_a_tool_id():
    from anthropic import Anthropic

    client, tools = Anthropic(), [{"name": "weather", "input_schema": {"type": "object"}}]
    with client.messages.stream(model="m", max_tokens=9, messages=MESSAGES, tools=tools) as events:
        thinking, call = events.get_final_message().content
    said = [
        {"type": "thinking", "thinking": thinking.thinking, "signature": thinking.signature},
        {"type": "tool_use", "id": call.id, "name": call.name, "input": call.input},
    ]
    result = [{"type": "tool_result", "tool_use_id": call.id, "content": "20"}]
    messages = [*MESSAGES, {"role": "assistant", "content": said}, {"role": "user", "content": result}]
    assert client.messages.create(model="m", max_tokens=9, messages=messages, tools=tools).content[0].text == ANSWER


def test_bedrock():
    import boto3

    client = boto3.Session().client("bedrock-runtime")
    model = f"arn:aws:bedrock:{client.meta.region_name}:{NUMBER}:inference-profile/us.nova"
    events = client.converse_stream(modelId=model, messages=[{"role": "user", "content": [{"text": QUESTION}]}])
    deltas = [event["contentBlockDelta"]["delta"] for event in events["stream"] if "contentBlockDelta" in event]
    assert "".join(delta["text"] for delta in deltas) == ANSWER
    body = json.dumps({"anthropic_version": "bedrock-2023-05-31", "max_tokens": 9, "messages": MESSAGES})
    guarded = client.invoke_model(modelId="anthropic.c", body=body, guardrailIdentifier="strict", guardrailVersion="1")
    assert guarded["body"].read()


def test_vertex():
    from google import genai

    client = genai.Client(vertexai=True)
    assert client.models.generate_content(model="m", contents=QUESTION).text == ANSWER


def test_other_kinds_of_account():
    urls = [
        f"https://management.azure.com/subscriptions/{GUID}/resourceGroups/{NAME}-group/providers/A.B/accounts/{NAME}",
        f"https://gateway.ai.cloudflare.com/v1/{NAME}-account/{NAME}-gateway/echo",
        f"https://login.microsoftonline.com/{NAME}.example/discovery/keys",
    ]
    for url in urls:
        assert httpx.get(url, params={"q": QUESTION}).json()["text"] == ANSWER
    caller = f"arn:aws:sts::{NUMBER}:assumed-role/{NAME}-role/{NAME}-user"
    ids = {f"{kind}_id": f"{kind}-{NUMBER}" for kind in ("workspace", "space", "subscription", "team", "tenant")}
    assert post(caller=caller, **ids)["text"] == ANSWER


def test_secrets():
    token = os.environ["ACME_TOKEN"]
    reply = httpx.post(f"{API}/echo?key={token}", headers={"x-api-key": token}, json={"api_key": token, "q": QUESTION})
    assert reply.json()["text"] == ANSWER


def test_provider_ids_and_times():
    made = post("/made", q=QUESTION)
    assert made["created"] < made["expires_at"]
    for name in ("id", "job_id", "batch_id", "call_id"):
        assert httpx.get(f"{API}/things/{made[name]}").json()["text"] == ANSWER


@pytest.mark.cassette(client_ids=["$.job"])
def test_client_ids():
    session, job = str(uuid.uuid4()), uuid.uuid4().hex
    for _ in range(2):
        assert session in post(session_id=session, job=job, q=QUESTION)["echo"]


@pytest.mark.cassette(variables={"now": {"pattern": r"\d\d:\d\d:\d\d\.\d{6}"}, "who": NAME})
def test_variables_and_folders(tmp_path):
    text = f"{NAME} at {datetime.now():%H:%M:%S.%f} reads {tmp_path}/a, {Path.cwd()}/b and {Path.home()}/c"
    assert str(tmp_path) in post(text=text, q=QUESTION)["echo"]


def test_text_and_bytes():
    assert httpx.post(f"{API}/echo", content=f"{QUESTION}\r\n").json()["echo"] == "Weather?\r\n"
    assert httpx.post(f"{API}/echo", data={"q": "a b"}).json()["echo"] == "q=a+b"
    assert httpx.post(f"{API}/mirror", content=b"\xff\x00\x01").content == b"\xff\x00\x01"
    assert httpx.get(f"{API}/file.txt", headers={"range": "bytes=0-8"}).content == b'{ "a": 1}'


def test_parts():
    files = {"file": ("a.bin", b"\xff\x00"), "notes": ("b.txt", QUESTION)}
    assert httpx.post(f"{API}/upload", files=files, data={"purpose": "test"}).json()["bytes"] == 1


def test_attachments():
    image = base64.b64encode(bytes(range(256)) * 7).decode()
    assert httpx.post(f"{API}/mirror", json={"q": QUESTION, "url": f"data:image/png;base64,{image}"}).text.count(image)


def test_odd_sse():
    assert stream("/sse") == b': hello\r\n\r\nid: 7\r\ndata:{"a":1}\r\n\r\ndata: x\r\ndata: y\r\n\r\ndata: [DONE]'


def test_ndjson():
    assert stream("/ndjson") == b'{"n":1}\n{"n":2}\n'


def test_array():
    assert json.loads(stream("/array:streamGenerateContent")) == [{"n": 1}, {"n": 2}]


def test_cut():
    seen = []
    with pytest.raises(httpx.TransportError), httpx.stream("POST", f"{API}/cut", json={"q": QUESTION}) as reply:
        for line in reply.iter_lines():
            seen.append(line)
    assert seen[0] == 'data: {"n":1}'


def test_abandoned():
    with httpx.stream("POST", f"{API}/endless", json={"q": QUESTION}) as reply:
        assert next(reply.iter_lines()) == 'data: {"n":1}'


def test_websocket():
    from websockets.sync.client import connect

    with connect("wss://llm.test/talk") as socket:
        socket.send(json.dumps({"setup": {}}))
        assert socket.recv() == b'{"setupComplete": {}}'
        socket.send(json.dumps({"q": QUESTION}).encode())
        assert json.loads(socket.recv()) == {"text": ANSWER}


def test_unverified():
    assert post(q=os.environ.get("BEFORE_ACCEPTING", QUESTION))["text"] == ANSWER


def test_trimmed():
    assert post(q="Some words. " * 40 + QUESTION)["text"] == ANSWER


def test_draft():
    assert post(previous=post(q=QUESTION)["id"])["text"] == ANSWER
    assert not os.environ.get("FAIL_AFTER_CALLING")


@pytest.mark.parametrize("city", ["Bern", "São Paulo/SP", "x" * 300], ids=str)
def test_parameters(city):
    assert post(city=city, q=QUESTION)["text"] == ANSWER


@pytest.fixture
def function_file():
    file = post(scope="function")["id"]
    yield file
    post(delete=file)


@pytest.fixture(scope="class")
def class_file():
    file = post(scope="class")["id"]
    yield file
    post(delete=file)


@pytest.fixture(scope="module")
def module_file():
    file = post(scope="module")["id"]
    yield file
    post(delete=file)


@pytest.fixture(scope="module", params=["small", "large"])
def sized_file(request):
    return post(size=request.param)["id"]


@pytest.fixture(scope="module")
def child():
    with subprocess.Popen([sys.executable, __file__], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as app:
        assert app.stdout.readline() == "ready\n"
        yield app


def test_function_fixture(function_file):
    assert post(file=function_file, q=QUESTION)["text"] == ANSWER


class TestClass:
    @pytest.mark.parametrize("turn", [1, 2])
    def test_class_fixture(self, class_file, turn):
        assert post(file=class_file, turn=turn, q=QUESTION)["text"] == ANSWER


def test_module_fixture(module_file):
    assert post(file=module_file, q=QUESTION)["text"] == ANSWER


def test_parametrised_fixture(sized_file):
    assert post(file=sized_file, q=QUESTION)["text"] == ANSWER


@pytest.mark.parametrize("turn", [1, 2])
def test_child_of_a_fixture(child, turn):
    print(turn, QUESTION, file=child.stdin, flush=True)
    assert child.stdout.readline() == f"{turn} Weather?\n"


if __name__ == "__main__":
    print("ready", flush=True)
    for line in sys.stdin:
        print(json.load(urllib.request.urlopen(f"{API}/echo", line.strip().encode()))["echo"], flush=True)
