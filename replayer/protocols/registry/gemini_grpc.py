"""Gemini's generateContent over gRPC, on Vertex AI or Google AI. As JSON, its messages are those of the REST API."""

from dataclasses import replace

from replayer.cassette import Framing, Request, jsontext
from replayer.protocols.loose import Json
from replayer.protocols.registry import gemini


def framing_of(request: Request) -> Framing | None:
    return "ndjson" if request.path.endswith("StreamGenerateContent") else None


def chunk(framing: Framing, event: Json) -> bytes:
    return jsontext.dump(event) + b"\n"


assert gemini.PROTOCOL.builder
PROTOCOL = replace(
    gemini.PROTOCOL,
    name="gemini-grpc",
    paths=r"/google\.[\w.]+\.(?:Prediction|Generative)Service/(?:Stream)?GenerateContent",
    builder=gemini.PROTOCOL.builder._replace(framing_of=framing_of, chunk=chunk),
)
