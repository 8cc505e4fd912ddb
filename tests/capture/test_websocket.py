import pytest
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect

from replayer.cassette import Close, Frame
from tests.capture.clients import base_url, only, trusting
from tests.capture.servers import tls


async def echo(socket):
    async for message in socket:
        await socket.send(message)


def open_socket(recorder, port, **options):
    capture = recorder.open(upstream=f"ws://127.0.0.1:{port}", **options)
    return capture, connect(f"ws://127.0.0.1:{capture.port}/v1/realtime", proxy=None)


def test_text_binary_fragments_subprotocol_and_close_over_tls(recorder, servers):
    port, frames = servers.websocket(echo, ssl=tls(), subprotocols=["b"]), []
    capture = recorder.open(keep_alive=False, on_frame=lambda request, frame: frames.append(frame))
    url = f"wss://localhost:{port}/v1/realtime?model=m"
    with connect(url, proxy=base_url(capture), ssl=trusting(), subprotocols=["a", "b"]) as socket:
        socket.send(["hé", "llo"])
        assert socket.recv() == "héllo"
        socket.send(b"\xff\x00")
        assert socket.recv() == b"\xff\x00"
        assert socket.ping().wait(10)
        socket.close(4001, "bye")
    item = only(capture)
    assert (item.request.url, item.request.headers["sec-websocket-protocol"]) == (url, "a, b")
    assert (item.response.status, item.response.headers["sec-websocket-protocol"]) == (101, "b")
    assert item.frames == [
        Frame("client", "héllo".encode()),
        Frame("server", "héllo".encode()),
        Frame("client", b"\xff\x00", binary=True),
        Frame("server", b"\xff\x00", binary=True),
    ]
    assert (frames, item.close, len(item.timing)) == (item.frames, Close("client", 4001, "bye"), 5)


def test_the_providers_close_code_is_relayed(recorder, servers):
    async def overloaded(socket):
        await socket.send("hello")
        await socket.close(1013, "later")

    capture, socket = open_socket(recorder, servers.websocket(overloaded))
    with socket, pytest.raises(ConnectionClosed) as closed:
        assert socket.recv() == "hello"
        socket.recv()
    assert closed.value.rcvd.code == 1013
    assert only(capture).close == Close("server", 1013, "later")


def test_a_dropped_connection_reaches_the_client_as_one(recorder, servers):
    async def drop(socket):
        await socket.recv()
        socket.transport.abort()

    capture, socket = open_socket(recorder, servers.websocket(drop))
    with socket, pytest.raises(ConnectionClosed) as closed:
        socket.send("hi")
        socket.recv()
    assert closed.value.rcvd is None
    assert only(capture).close == Close("server", 1006)


def test_a_refused_handshake_keeps_its_reply(recorder, servers):
    port = servers.websocket(echo, process_request=lambda socket, request: socket.respond(401, "no key"))
    capture = recorder.open(upstream=f"http://127.0.0.1:{port}")
    with pytest.raises(InvalidStatus, match="401"), connect(f"ws://127.0.0.1:{capture.port}/x", proxy=None):
        pass
    item = only(capture)
    assert (item.response.status, item.response.body, item.frames) == (401, b"no key", [])


def test_a_socket_left_open_keeps_its_last_frame_and_has_no_close(recorder, servers):
    capture, socket = open_socket(recorder, servers.websocket(lambda socket: socket.wait_closed()))
    with socket:
        socket.send("last words")
        item = only(capture)
    assert (item.frames, item.close, item.response.end) == ([Frame("client", b"last words")], None, "complete")
