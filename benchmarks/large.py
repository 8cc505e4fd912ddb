"""Recording large traffic, as a user does. `benchmarks.recording` prints these rows.

Each figure is a whole process's time, from its start until it has saved the cassette. About a second of that
is the same for any recording, and the row for one small call shows it. The provider is a loopback server that answers
at once. All text is drawn at random, so that nothing repeats unless a real client would repeat it.
"""

import json
import os
import pickle
import random
import subprocess
import sys
import threading
import time
from base64 import b64encode
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from pydoc_data.topics import topics
from tempfile import TemporaryDirectory
from typing import Any

from benchmarks.samples import cpu_of_children

SIZE = 50_000_000
TURNS = 300
# A path, a request's body and its reply's. A later request is given as the messages that it adds to the one before.
Call = tuple[str, bytes, bytes]

CLIENT = """
import pickle, re, httpx2

def call_provider():
    headers = {"content-type": "application/json", "authorization": "Bearer sk-" + "Qz7w" * 12}
    with open("calls.pickle", "rb") as file, httpx2.Client(timeout=600, headers=headers) as client:
        reply = None
        for url, new in pickle.load(file):
            if reply:
                call_id = re.search(rb'"(call_[0-9A-Za-z]+)"', reply.content)[1]
                new = body.removesuffix(b"]}") + new.replace(b"CALL_ID", call_id) + b"]}"
            reply = client.post(url, content=(body := new)).raise_for_status()
"""
WAYS = {
    "replayer.use": (
        "import replayer\nwith replayer.use('cassette.json', mode='record'):\n    call_provider()",
        ["test_it.py"],
    ),
    "pytest": (
        "import pytest\n@pytest.mark.cassette\ndef test_it():\n    call_provider()",
        ["-m", "pytest", "-q", "-p", "replayer", "--cassettes=record"],
    ),
    "replayer record": (
        "call_provider()",
        ["-m", "replayer", "record", "cassette.json", "--", sys.executable, "test_it.py"],
    ),
}

draw = random.Random(0)


def dump(value: Any) -> bytes:
    return json.dumps(value, separators=(",", ":")).encode()


def prose(size: int) -> str:
    """Words of Python's manual, with its punctuation, code and line ends."""
    words = _words()
    return " ".join(draw.choices(words, k=size // 6))[:size]


@cache
def _words() -> list[str]:
    return [word for text in topics.values() for word in text.split(" ") if word]


def token(length: int) -> str:
    return "".join(draw.choices("ABCDEFGHJKLMNPQRSTUVWXYZabcdefghijkmnopqrstuvwxyz23456789", k=length))


def chat(*messages: Any) -> bytes:
    return dump({"model": "gpt-5", "messages": messages})


def completion(message: Any) -> bytes:
    choice = {"index": 0, "message": message, "finish_reason": "stop"}
    usage = {"prompt_tokens": 9, "completion_tokens": 9}
    head = {"id": f"chatcmpl-{token(29)}", "object": "chat.completion", "created": 1760000000, "model": "gpt-5"}
    return dump(head | {"choices": [choice], "usage": usage})


def floats() -> tuple[str, bytes]:
    pool = [b"%.9f" % draw.gauss(0, 0.03) for _ in range(100_000)]
    row = b'{"object":"embedding","index":%d,"embedding":[%b]}'
    rows = (row % (index, b",".join(draw.choices(pool, k=1536))) for index in range(SIZE // 19_200))
    return "/v1/embeddings", b'{"model":"m","input":"a","data":[%b]}' % b",".join(rows)


def image() -> tuple[str, bytes]:
    url = "data:image/png;base64," + b64encode(b"\x89PNG\r\n\x1a\n" + draw.randbytes(SIZE * 3 // 4)).decode()
    return "/v1/chat/completions", chat({"role": "user", "content": [{"type": "image_url", "image_url": {"url": url}}]})


def objects() -> tuple[str, bytes]:
    text = prose(SIZE // 3)
    rows = [
        {"index": number, "score": round(draw.random(), 6), "document": {"text": text[start : start + 30]}, "ok": True}
        for number, start in enumerate(range(0, len(text), 30))
    ]
    return "/v1/chat/completions", dump({"model": "gpt-5", "messages": [], "results": rows})


def long_text() -> tuple[str, bytes]:
    return "/v1/chat/completions", chat({"role": "user", "content": prose(SIZE)})


def conversation() -> list[Call]:
    """An agent's: each request holds all that came before, and each turn calls a tool."""
    sent, calls = chat({"role": "system", "content": prose(2000)}, {"role": "user", "content": prose(200)}), []
    for _ in range(TURNS):
        function = {"name": "search", "arguments": json.dumps({"query": prose(40)})}
        call = {"id": "CALL_ID", "type": "function", "function": function}
        answer = {"role": "assistant", "content": prose(200), "tool_calls": [call]}
        reply = completion(answer).replace(b"CALL_ID", b"call_" + token(24).encode())
        calls.append(("/v1/chat/completions", sent, reply))
        sent = b",%b,%b" % (dump(answer), dump({"role": "tool", "tool_call_id": "CALL_ID", "content": prose(600)}))
    return calls


def one_call(path: str, sent: bytes = b"", reply: bytes = b"") -> list[Call]:
    sent = sent or b'{"model":"gpt-5","input":"Go.","messages":[]}'
    return [(path, sent, reply or completion({"role": "assistant", "content": "Done."}))]


@contextmanager
def provider(replies: list[bytes]) -> Iterator[str]:
    waiting = iter(replies)

    class Handler(BaseHTTPRequestHandler):
        protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

        def do_POST(self) -> None:
            self.rfile.read(int(self.headers["content-length"]))
            body = next(waiting)
            head = b"HTTP/1.1 200 OK\r\ncontent-type: application/json\r\ncontent-length: %d\r\n\r\n"
            self.wfile.write(head % len(body) + body)

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def seconds_to_record(way: str, calls: list[Call]) -> tuple[float, float]:
    """By the clock, and of CPU in all its processes."""
    code, arguments = WAYS[way]
    with TemporaryDirectory() as name, provider([reply for _, _, reply in calls]) as url:
        folder = Path(name)
        (folder / "pyproject.toml").write_text("[tool.replayer]\n")
        (folder / "test_it.py").write_text(CLIENT + code)
        (folder / "calls.pickle").write_bytes(pickle.dumps([(url + path, body) for path, body, _ in calls]))
        command = [sys.executable, *arguments]
        # Whatever other plugins an environment has would count against Replayer.
        environ = os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
        started, used = time.perf_counter(), cpu_of_children()
        result = subprocess.run(command, cwd=folder, env=environ, capture_output=True, text=True, check=False)
        seconds = time.perf_counter() - started
        assert result.returncode == 0 and any(folder.rglob("*.json")), result.stdout[-3000:] + result.stderr[-3000:]
    return seconds, cpu_of_children() - used


def show(name: str, way: str, calls: list[Call]) -> None:
    seconds, cpu = seconds_to_record(way, calls)
    print(f"{name:<36} {way:<16} {seconds:5.1f} s ({cpu:4.1f} s of CPU)", flush=True)


def show_conversation() -> None:
    calls = conversation()
    for way in WAYS:
        show("one small call", way, one_call("/v1/chat/completions"))
        show(f"{TURNS} turns of 1 KB", way, calls)


def show_bodies(way: str, *, in_request: bool) -> None:
    kinds = {"floats": floats, "base64": image, "text": long_text, "small objects": objects}
    for name, make in kinds.items():
        path, body = make()
        calls = one_call(path, sent=body) if in_request else one_call(path, reply=body)
        show(f"{len(body) / 1e6:.0f} MB of {name}, {'sent' if in_request else 'received'}", way, calls)
