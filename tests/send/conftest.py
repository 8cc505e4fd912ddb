import threading
from contextlib import ExitStack
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from websockets.sync.server import serve

from replayer.cassette import Cassette, Request, headers_from
from replayer.cassette.writer import encode_cassette
from replayer.cli import main


@pytest.fixture
def cleanup():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def gateway(cleanup):
    """Starts an HTTP server that answers with `answer(request)`. Gives its URL and the requests that it got."""

    def start(answer):
        received = []

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = self.rfile.read(int(self.headers.get("content-length", 0)))
                received.append(Request(self.command, self.path, headers_from(self.headers.items()), body))
                response = answer(received[-1])
                self.send_response(response.status)
                for name, value in response.headers.items():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(response.body)

            do_GET = do_POST

            def log_message(self, *args):
                pass

        server = cleanup.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), Handler))
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        cleanup.callback(server.shutdown)
        return f"http://127.0.0.1:{server.server_port}", received

    return start


@pytest.fixture
def socket_gateway(cleanup):
    def start(handler, **options):
        server = cleanup.enter_context(serve(handler, "127.0.0.1", 0, **options))
        threading.Thread(target=server.serve_forever).start()
        return f"ws://127.0.0.1:{server.socket.getsockname()[1]}"

    return start


@pytest.fixture
def send(tmp_path, monkeypatch, capsys):
    """Runs the command on these interactions. Gives its exit code and all that it printed."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("no_proxy", "127.0.0.1")

    def run(interactions, url, *options):
        (tmp_path / "a.json").write_bytes(encode_cassette(Cassette(interactions)))
        return main(["send", "a.json", "--to", url, *options]), "".join(capsys.readouterr())

    return run
