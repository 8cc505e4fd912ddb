"""What a coding agent sent, saved as `{"harness", "capturedAtMs", "headers", "body"}`, with no URL and no reply."""

from datetime import UTC, datetime
from typing import Any
from urllib.parse import quote

import msgspec

from replayer.cassette import Cassette, Headers, Interaction, jsontext
from replayer.importers.importer import Importer, as_bytes, as_json, foreign_headers


class _Capture(msgspec.Struct, rename="camel"):
    body: Any
    headers: dict[str, Any] | list[tuple[str, Any]]
    harness: str | None = None
    captured_at_ms: float | None = None


def recognises(document: Any) -> bool:
    first = document[0] if isinstance(document, list) and document else document
    return isinstance(first, dict) and "body" in first and ("harness" in first or "capturedAtMs" in first)


def read(document: Any) -> Cassette:
    """Takes one capture or a list of them."""
    captures = msgspec.convert(document if isinstance(document, list) else [document], list[_Capture])
    importer = Importer()
    for capture in captures:
        given = dict(capture.headers)
        headers = foreign_headers(given.items())
        body = as_bytes(capture.body) if isinstance(capture.body, str) else as_json(capture.body)
        path = str(given.get(":path") or _likely_path(headers, jsontext.parse(body)))
        if path == "/":
            importer.warn("the body is of no API that Replayer knows, so the request's path is /")
        importer.interactions.append(Interaction(importer.request("POST", path, headers, body), None))
    first = captures[0]
    cassette = importer.cassette(
        datetime.fromtimestamp(first.captured_at_ms / 1000, UTC) if first.captured_at_ms else None
    )
    if first.harness:
        cassette.notes["harness"] = first.harness
    return cassette


def _likely_path(headers: Headers, body: Any) -> str:
    match body:
        case {"contents": _}:
            # Gemini names the model in the path, so a capture seldom has it.
            model = str(body.get("model", "unknown")).removeprefix("models/")
            return f"/v1beta/models/{quote(model)}:generateContent"
        case {"messages": _} if any(name.startswith("anthropic-") for name in headers):
            return "/v1/messages"
        case {"messages": _, "system": _} | {"messages": _, "tools": [{"input_schema": _}, *_]}:
            return "/v1/messages"
        case {"messages": _}:
            return "/v1/chat/completions"
        case {"input": _, "model": str(model)} if "embed" in model:
            return "/v1/embeddings"
        case {"input": _}:
            return "/v1/responses"
        case {"prompt": _}:
            return "/v1/completions"
    return "/"
