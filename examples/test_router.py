"""Capture what an agent sends, with no provider, and play it at a router of your own."""

import json
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

import replayer

AGENT = """
from openai import OpenAI
tools = [{"type": "function", "function": {"name": f"tool_{n}", "description": "道具 🛠️ " * 200}} for n in range(30)]
messages = [{"role": "user", "content": "Grüße"}]
OpenAI(api_key="unused").chat.completions.create(model="auto", messages=messages, tools=tools)
"""


class Router(BaseHTTPRequestHandler):
    """Chooses a model by the number of tools."""

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        self.server.routed.append(("large" if len(request["tools"]) > 10 else "small", request))
        self.send_response(200)
        self.send_header("content-type", "application/json")
        self.end_headers()
        self.wfile.write(b'{"choices": [{"message": {"role": "assistant", "content": "Hi"}, "finish_reason": "stop"}]}')


@pytest.fixture
def router():
    with ThreadingHTTPServer(("127.0.0.1", 0), Router) as server:
        server.routed = []
        threading.Thread(target=server.serve_forever).start()
        yield server
        server.shutdown()


def run_replayer(*arguments):
    subprocess.run([sys.executable, "-m", "replayer", *arguments], check=True)


def test_a_trimmed_capture_reaches_the_router(router, tmp_path):
    capture = tmp_path / "agent.json"
    run_replayer(
        "record", capture, "--requests-only", "--reply", "OK", "--trim", "5", "--", sys.executable, "-c", AGENT
    )
    description = replayer.load(capture).interactions[0].request.json["tools"][0]["function"]["description"]
    assert description.startswith("道具 🛠️…[replayer-trimmed 1200 ")

    run_replayer("send", capture, "--to", f"http://127.0.0.1:{router.server_port}")
    ((model, request),) = router.routed
    assert (model, request["messages"][0]["content"]) == ("large", "Grüße")
