"""`answer_any` for what is no conversation. The SDKs check each reply against their own types."""

import io
import json
import struct
import wave
import zlib

import httpx
import pytest

from replayer.cassette import Request
from replayer.protocols.storage import takes

SOUND = ("a.wav", b"RIFF")


@pytest.fixture
def openai(replay):
    replay.answer_any("Hi there")
    return pytest.importorskip("openai").OpenAI(_strict_response_validation=True)


def test_images(openai):
    assert len(openai.images.generate(model="gpt-image-1", prompt="A cat", n=2).data) == 2
    assert openai.images.edit(model="gpt-image-1", image=b"x", prompt="Blue", n=3).data[2].b64_json
    assert [event.type for event in openai.images.edit(image=b"x", prompt="Blue", stream=True)] == [
        "image_edit.completed"
    ]
    png = httpx.get(openai.images.generate(model="dall-e-3", prompt="A cat").data[0].url).content
    (size,) = struct.unpack(">I", png[33:37])
    assert zlib.decompress(png[41 : 41 + size]) == b"\0\xff\xff\xff"
    assert struct.pack(">I", zlib.crc32(png[37 : 41 + size])) == png[41 + size : 45 + size]


@pytest.mark.filterwarnings("ignore:deprecated")
def test_speech_and_transcripts(openai):
    speech = openai.audio.speech.create(model="tts-1", voice="alloy", input="Hi", response_format="wav")
    with wave.open(io.BytesIO(speech.content)) as sound:
        assert sound.getnframes() == 2400
    for form in ("json", "verbose_json", "diarized_json", "text", "srt", "vtt"):
        heard = openai.audio.transcriptions.create(model="whisper-1", file=SOUND, response_format=form)
        assert "Hi there" in getattr(heard, "text", heard)
    assert openai.audio.translations.create(model="whisper-1", file=SOUND).text == "Hi there"
    events = list(openai.audio.transcriptions.create(model="m", file=SOUND, stream=True))
    assert "".join(event.delta for event in events[:-1]) == events[-1].text == "Hi there"


def test_openai_files_and_batches(openai):
    line = {"custom_id": "a", "method": "POST", "url": "/v1/chat/completions", "body": {"model": "m", "messages": []}}
    file = openai.files.create(file=("in.jsonl", json.dumps(line).encode()), purpose="batch")
    assert (file.filename, file.purpose, list(openai.files.list())) == ("in.jsonl", "batch", [file])
    batch = openai.batches.create(input_file_id=file.id, endpoint="/v1/chat/completions", completion_window="24h")
    assert openai.batches.retrieve(batch.id) == batch
    result = openai.files.content(batch.output_file_id).json()
    assert (result["custom_id"], result["response"]["body"]["choices"][0]["message"]["content"]) == ("a", "Hi there")
    assert openai.batches.retrieve("batch_made_elsewhere").status == "completed"
    assert openai.files.delete(file.id).deleted
    with pytest.raises(Exception, match="has been deleted"):
        openai.files.retrieve(file.id)


def test_anthropic_files_and_batches(replay):
    replay.answer_any(lambda request: f"To {request.json['model']}")
    client = pytest.importorskip("anthropic").Anthropic(_strict_response_validation=True)
    file = client.beta.files.upload(file=("a.txt", b"abc", "text/plain"))
    assert (file.size_bytes, file.mime_type, client.beta.files.download(file.id).read()) == (3, "text/plain", b"abc")
    assert client.beta.files.delete(file.id).id == file.id
    asked = [{"custom_id": name, "params": {"model": name, "max_tokens": 9, "messages": []}} for name in "ab"]
    batch = client.messages.batches.create(requests=asked)
    assert list(client.messages.batches.list()) == [batch]
    results = client.messages.batches.results(batch.id)
    assert {item.custom_id: item.result.message.content[0].text for item in results} == {"a": "To a", "b": "To b"}
    assert client.messages.batches.delete(batch.id).id == batch.id


def test_gemini_images_files_and_batches(replay):
    replay.answer_any("Hi")
    client = pytest.importorskip("google.genai").Client()
    content = json.dumps({"key": "a", "request": {"contents": []}}).encode()
    file = client.files.upload(file=io.BytesIO(content), config={"mime_type": "application/jsonl"})
    assert client.files.get(name=file.name).size_bytes == len(content)
    batch = client.batches.get(name=client.batches.create(model="gemini-3-pro", src=file.name).name)
    assert json.loads(client.files.download(file=batch.dest.file_name))["key"] == "a"
    batch = client.batches.create(model="gemini-3-pro", src=[{"contents": "Hello"}])
    assert (batch.state, batch.dest.inlined_responses[0].response.text) == ("JOB_STATE_SUCCEEDED", "Hi")
    client.files.delete(name=file.name)
    url = "https://generativelanguage.googleapis.com/v1beta/models/imagen-4:predict"
    assert len(httpx.post(url, json={"parameters": {"sampleCount": 2}}).json()["predictions"]) == 2


def test_an_applications_own_files_are_not_answered():
    assert not takes(Request("GET", "https://shop.test/v1/files", {}, b""))
