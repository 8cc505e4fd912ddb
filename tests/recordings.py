"""Small cassettes, built in place."""

import json

from replayer.cassette import Cassette, Frame, Interaction, Request, Response
from replayer.cassette.writer import encode_cassette

URL = "https://llm.test/v1/chat/completions"
JSON = {"content-type": "application/json"}


def dump(value):
    return value if isinstance(value, bytes) else json.dumps(value, separators=(",", ":"), ensure_ascii=False).encode()


def exchange(body, reply=None, *, url=URL, method="POST", headers=JSON, status=200, reply_headers=JSON):
    request = Request(method, url, dict(headers), dump(body))
    data = dump({"ok": True} if reply is None else reply)
    return Interaction(request, Response(status, dict(reply_headers), [data] if data else []))


def stream(body, events, *, url=URL, end="complete", timing=()):
    chunks = [b"data: %b\n\n" % dump(event) for event in events]
    response = Response(200, {"content-type": "text/event-stream"}, chunks, "sse", end)
    return Interaction(Request("POST", url, dict(JSON), dump(body)), response, timing=list(timing))


def conversation(*frames, url="wss://llm.test/v1/responses", close=None, headers=(), chosen=()):
    """Each frame is ("client" or "server", JSON or bytes)."""
    lines = [Frame(sender, dump(data), isinstance(data, bytes)) for sender, data in frames]
    return Interaction(Request("GET", url, dict(headers)), Response(101, dict(chosen)), lines, close)


def write(path, *interactions, **fields):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(encode_cassette(Cassette(list(interactions), **fields)))
    return path
