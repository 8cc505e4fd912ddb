"""A loopback server whose every reply the test writes, and blocks that record it and replay it."""

import json
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

import replayer


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        self.json = json.loads(body) if body else None
        with suppress(ConnectionError):
            self.server.answer(self)

    do_POST = do_HEAD = do_GET

    def send(self, body, status=200, headers=()):
        data = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        for name, value in {"content-type": "application/json", "content-length": len(data), **dict(headers)}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(b"" if self.command == "HEAD" else data)

    def say(self, text):
        message = {"role": "assistant", "content": text}
        self.send({"object": "chat.completion", "choices": [{"message": message, "finish_reason": "stop"}]})

    def log_message(self, *_):
        pass


class Stage:
    def __init__(self, server, folder):
        self.server, self.folder = server, folder
        self.url = f"http://127.0.0.1:{server.server_port}"
        self.chat = f"{self.url}/v1/chat/completions"
        self.path = folder / "cassettes" / "it.json"

    def recording(self, answer, name="it", mode="rerecord", **settings):
        self.server.answer = answer
        return self._use(name, mode, settings)

    def replaying(self, name="it", **settings):
        self.server.answer = None
        return self._use(name, "replay", settings)

    def _use(self, name, mode, settings):
        return replayer.use(self.path.with_stem(name), mode=mode, local=[self.url[7:]], **settings)


@pytest.fixture
def stage(tmp_path, monkeypatch):
    (tmp_path / "pyproject.toml").touch()
    monkeypatch.chdir(tmp_path)
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield Stage(server, tmp_path)
        server.shutdown()
