"""What a client sees of a reply is the same while recording and in replay, through a socket or the httpx shortcut."""

import gzip
import http.client
import socket
import threading

import httpx
import pytest

import replayer
from replayer.cassette import Request
from replayer.cassette.wire import stored_object

TEXT = b'{"a": 1}\n{"b": 2}\n'
FILE = gzip.compress(TEXT, compresslevel=1, mtime=7)
ZIPPED = b'Content-Type: application/x-ndjson\r\ncontent-encoding: gzip\r\nETag: "1"\r\n'
REPLIES = {
    "/odd": (b"418 Th\xe9i\xe8re\r\nX-Latin: caf\xe9\r\nx-utf8: caf\xc3\xa9\r\n", b'{\n  "a": [\n    1\n  ]\n}\n'),
    "/unnamed": (b"200 \r\n", b"x"),
    "/object": (b"200 OK\r\n" + ZIPPED, FILE),
    "/range": (b"206 Partial Content\r\n" + ZIPPED, FILE[5:20]),
}
CALLS = [*(("GET", path) for path in REPLIES), ("HEAD", "/object")]
SENT = {"x-name": b"Z\xfcrich"}
# Replay frames the body in its own way.
FRAMING = (b"connection", b"content-length", b"transfer-encoding")


@pytest.fixture
def port():
    def serve():
        for _ in CALLS:
            with listener.accept()[0] as client, client.makefile("rb") as incoming:
                method, path, _ = incoming.readline().decode().split()
                list(iter(incoming.readline, b"\r\n"))
                head, body = REPLIES[path]
                client.sendall(b"HTTP/1.1 %bConnection: close\r\nContent-Length: %d\r\n\r\n" % (head, len(body)))
                client.sendall(b"" if method == "HEAD" else body)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=serve, daemon=True).start()
        yield listener.getsockname()[1]


def by_socket(port, method, path):
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=20)
    connection.request(method, path, headers=SENT)
    with connection.getresponse() as reply:
        lines = [(name.encode(), value.encode("latin-1")) for name, value in reply.getheaders()]
        seen = reply.reason.encode("latin-1"), end_to_end(lines), reply.read()
    connection.close()
    return seen


def by_httpx(port, method, path):
    with httpx.stream(method, f"http://127.0.0.1:{port}{path}", headers=SENT) as reply:
        return reply.extensions["reason_phrase"], end_to_end(reply.headers.raw), b"".join(reply.iter_raw())


def end_to_end(lines):
    return {name: value for name, value in lines if name.lower() not in FRAMING}


def test_a_reply_comes_back_byte_for_byte(port, tmp_path):
    path, settings = tmp_path / "a.json", {"local": [f"127.0.0.1:{port}"], "match_headers": ["x-name"]}
    with replayer.use(path, mode="record", **settings):
        live = [by_socket(port, *call) for call in CALLS]
    assert live[0][:2] == (b"Th\xe9i\xe8re", {b"X-Latin": b"caf\xe9", b"x-utf8": b"caf\xc3\xa9"})
    assert [body for _, _, body in live[:-1]] == [body for _, body in REPLIES.values()]
    for client in (by_socket, by_httpx):
        with replayer.use(path, **settings):
            assert [client(port, *call) for call in CALLS] == live
    assert replayer.load(path).interactions[2].response.body == TEXT


@pytest.mark.parametrize(
    ("method", "offered", "headers", "mtime", "is_kept"),
    [
        ("POST", "gzip, br", {"etag": '"1"'}, 7, False),
        ("GET", "gzip", {"etag": 'W/"1"'}, 0, False),
        ("GET", "identity", {"content-type": "text/event-stream"}, 0, False),
        ("GET", "identity", {}, 0, True),
        ("GET", "gzip", {"etag": '"1"'}, 0, True),
        ("GET", "gzip", {"x-goog-stored-content-encoding": "gzip"}, 0, True),
        ("GET", "gzip", {}, 7, True),
    ],
)
def test_compressed_bytes_are_kept_only_for_a_stored_object(method, offered, headers, mtime, is_kept):
    request, data = Request(method, "/", {"accept-encoding": offered}), gzip.compress(TEXT, mtime=mtime)
    assert bool(stored_object(request, headers | {"content-encoding": "gzip"}, data)) is is_kept
