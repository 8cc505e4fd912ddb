"""Made-up replies to the calls for images, speech and transcripts."""

import struct
from base64 import b64decode, b64encode

from replayer.cassette import Request, Response, jsontext, multipart, streams
from replayer.cassette.wire import json_response
from replayer.protocols.call import CREATED, asked_for, deltas
from replayer.protocols.loose import Json, obj
from replayer.protocols.reply import Reply

# One pixel.
_PNG_BASE64 = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAIAAACQd1PeAAAADElEQVR4nGP4//8/AAX+Av4N70a4AAAAAElFTkSuQmCC"
PNG, IMAGE_FILE = b64decode(_PNG_BASE64), "file-image"
# Each is a tenth of a second of silence.
_PCM = bytes(4800)
_WAV_HEAD = (b"RIFF", 36 + len(_PCM), b"WAVEfmt ", 16, 1, 1, 24000, 48000, 2, 16, b"data", len(_PCM))
_AUDIO = {
    "mp3": ("audio/mpeg", (b"\xff\xfb\x90\x64" + bytes(413)) * 4),
    "pcm": ("audio/pcm", _PCM),
    "wav": ("audio/wav", struct.pack("<4sI8sIHHIIHH4sI", *_WAV_HEAD) + _PCM),
}


def answer(reply: Reply, request: Request) -> Response | None:
    """None if it is none of these calls."""
    match request.path.replace(":", "/").rstrip("/").split("/"):
        case [*_, "images", "generations" | "edits" | "variations" as kind]:
            return _images(kind, options_of(request))
        case [*_, model, "predict"] if model.startswith("imagen"):
            count = asked_for(obj(options_of(request).get("parameters")).get("sampleCount"), usual=1)
            image = {"bytesBase64Encoded": _PNG_BASE64, "mimeType": "image/png"}
            return json_response(200, {"predictions": [image] * count})
        case [*_, "audio", "speech"]:
            return _speech(options_of(request))
        case [*_, "audio", "transcriptions" | "translations"]:
            return _transcript(reply.text, options_of(request))
    return None


def parts_of(request: Request) -> dict[str, multipart.Part]:
    boundary = multipart.boundary_of(request.headers)
    parts = multipart.split(request.body, boundary) if boundary else None
    return {part.disposition("name") or "": part for part in parts or ()}


def options_of(request: Request) -> Json:
    """From JSON or from a form."""
    parts = ((name, part) for name, part in parts_of(request).items() if not part.disposition("filename"))
    form = {name: part.data.decode(errors="replace") for name, part in parts}
    typed = {name: int(value) if value.isdecimal() else value == "true" or value for name, value in form.items()}
    return typed or obj(jsontext.parse(request.body))


def whole(media_type: str, body: bytes) -> Response:
    return Response(200, {"content-type": media_type}, [body])


def _stream(*events: Json) -> Response:
    chunks = [streams.sse_event(jsontext.dump(event), event["type"]) for event in events]
    return Response(200, {"content-type": "text/event-stream"}, chunks, "sse")


def _images(kind: str, options: Json) -> Response:
    image = {"b64_json": _PNG_BASE64}
    if options.get("stream") is True:
        usage: Json = {"input_tokens": 1, "output_tokens": 1, "total_tokens": 2}
        usage["input_tokens_details"] = {"image_tokens": 0, "text_tokens": 1}
        event = {"type": f"image_{'edit' if kind == 'edits' else 'generation'}.completed", "created_at": CREATED}
        looks = {"background": "auto", "output_format": "png", "quality": "auto", "size": "auto", "usage": usage}
        return _stream(event | image | looks)
    usual = "b64_json" if "gpt-image" in str(options.get("model")) else "url"
    if options.get("response_format", usual) == "url":
        image = {"url": f"https://api.openai.com/v1/files/{IMAGE_FILE}/content"}
    return json_response(200, {"created": CREATED, "data": [image] * asked_for(options.get("n"), usual=1)})


def _speech(options: Json) -> Response:
    media_type, audio = _AUDIO.get(str(options.get("response_format", "mp3")), _AUDIO["wav"])
    if options.get("stream_format") != "sse":
        return whole(media_type, audio)
    return _stream({"type": "speech.audio.delta", "audio": b64encode(audio).decode()}, {"type": "speech.audio.done"})


def _transcript(text: str, options: Json) -> Response:
    if options.get("stream") is True:
        pieces = ({"type": "transcript.text.delta", "delta": piece} for piece in deltas(text))
        return _stream(*pieces, {"type": "transcript.text.done", "text": text})
    head, segment = {"task": "transcribe", "duration": 1.0, "text": text}, {"start": 0.0, "end": 1.0, "text": text}
    match options.get("response_format"):
        case "text":
            return whole("text/plain", f"{text}\n".encode())
        case "srt":
            return whole("text/plain", f"1\n00:00:00,000 --> 00:00:01,000\n{text}\n\n".encode())
        case "vtt":
            return whole("text/plain", f"WEBVTT\n\n00:00:00.000 --> 00:00:01.000\n{text}\n\n".encode())
        case "verbose_json":
            segment |= dict.fromkeys(("id", "seek", "avg_logprob", "compression_ratio", "no_speech_prob"), 0)
            segments = [segment | {"temperature": 0, "tokens": []}]
            return json_response(200, head | {"language": "english", "segments": segments, "words": []})
        case "diarized_json":
            segments = [segment | {"id": "seg_0", "speaker": "A", "type": "transcript.text.segment"}]
            return json_response(200, head | {"segments": segments})
    return json_response(200, {"text": text})
