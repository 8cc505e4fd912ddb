import json

import pytest
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect

import replayer
from replayer import VerificationError
from replayer.cassette import Close, Response
from tests.recordings import conversation, write

TALK = (("server", {"hello": 1}), ("client", {"ask": 1}), ("server", {"a": 1}), ("server", b"\x00\xff"))


@pytest.fixture(params=["proxy", "redirect", "base URL"])
def dial(request):
    def dial(replay, **options):
        origin = replay.url.replace("http", "ws") if request.param == "base URL" else "wss://llm.test"
        return connect(f"{origin}/v1/responses", proxy=True if request.param == "proxy" else None, **options)

    return dial


@pytest.fixture
def playing(tmp_path):
    return lambda *interactions, **settings: replayer.use(write(tmp_path / "c.json", *interactions), **settings)


def closing_of(socket):
    with pytest.raises(ConnectionClosed) as raised:
        socket.recv()
    return raised.value.rcvd and (raised.value.rcvd.code, raised.value.rcvd.reason)


def test_server_frames_wait_for_the_next_client_frame(playing, dial):
    with playing(conversation(*TALK)) as replay, dial(replay) as socket:
        assert socket.recv() == '{"hello":1}'
        with pytest.raises(TimeoutError):
            socket.recv(timeout=0.05)
        socket.send(['{"ask"', ": 1.0}"])
        assert [socket.recv(), socket.recv()] == ['{"a":1}', b"\x00\xff"]
        assert [frame.json for frame in replay.frames] == [{"ask": 1}]


def test_a_changed_frame_names_its_path(playing, dial):
    with pytest.raises(VerificationError, match=r"client frame 1 differs.*\n\n  \$\.ask\n"):
        with playing(conversation(*TALK[1:])) as replay, dial(replay) as socket:
            socket.send('{"ask": 2}')
            assert "$.ask" in json.loads(socket.recv())["error"]["message"]
            assert closing_of(socket)[0] == 1008


@pytest.mark.parametrize(("count", "complaint"), [(0, "sent only 0 of its 1 client frames"), (2, "frame 2 is extra")])
def test_missing_and_extra_frames_fail(playing, dial, count, complaint):
    with (
        pytest.raises(VerificationError, match=complaint),
        playing(conversation(*TALK)) as replay,
        dial(replay) as socket,
    ):
        for _ in range(count):
            socket.send('{"ask": 1}')


def test_text_for_binary_is_a_mismatch(playing, dial):
    with pytest.raises(VerificationError, match='recorded: "binary"'):
        with playing(conversation(("client", b"abc"))) as replay, dial(replay) as socket:
            socket.send("abc")


@pytest.mark.parametrize(
    ("close", "seen"), [(Close("server", 4001, "bye"), (4001, "bye")), (Close("server", 1006), None)]
)
def test_subprotocols_and_close_codes(playing, dial, close, seen):
    offered, chosen = {"sec-websocket-protocol": "a, b"}, {"sec-websocket-protocol": "b"}
    with (
        playing(conversation(close=close, headers=offered, chosen=chosen)) as replay,
        dial(replay, subprotocols=["a", "b"]) as socket,
    ):
        assert socket.subprotocol == "b"
        assert closing_of(socket) == seen


def test_a_refused_handshake(playing, dial):
    refused = conversation()
    refused.response = Response(401, {}, [b"who?"])
    with playing(refused) as replay, pytest.raises(InvalidStatus) as raised:
        dial(replay).__enter__()
    assert (raised.value.response.status_code, raised.value.response.body) == (401, b"who?")


def test_twin_connections_may_open_in_any_order(playing, dial):
    twins = [conversation(("client", {"setup": 1}), ("client", {"n": n}), ("server", [n])) for n in range(3)]
    with playing(*twins) as replay, dial(replay) as first, dial(replay) as second:
        for socket in (first, second):
            socket.send('{"setup": 1}')
        for socket, n in ((first, 1), (second, 2)):
            socket.send(json.dumps({"n": n}))
            assert socket.recv() == f"[{n}]"
        with dial(replay) as third:
            third.send('{"setup": 1}')
            third.send('{"n": 0}')
            assert third.recv() == "[0]"
        assert len(replay.connections) == 3


def test_an_abnormal_close_and_a_reconnect(playing, dial):
    with playing(conversation(*TALK)) as replay:
        replay.faults.close(after=1)
        with dial(replay) as socket:
            socket.recv()
            assert closing_of(socket) is None
        with dial(replay) as socket:
            socket.send('{"ask": 1}')
            assert [socket.recv() for _ in range(3)][-1] == b"\x00\xff"


def test_a_scripted_conversation(dial):
    with replayer.use() as replay:
        frames = [
            {"client": {"type": "ping"}},
            {"server": lambda frame: [frame.json["n"], "text"]},
            {"client": b"\x01"},
        ]
        replay.expect("WS", "/responses", frames=frames)
        with dial(replay) as socket:
            socket.send('{"type": "ping", "n": 5}')
            assert [socket.recv(), socket.recv()] == ["5", "text"]
            socket.send(b"\x01")


def test_answer_any_on_a_socket(dial):
    with replayer.use() as replay:
        replay.answer_any("Hi")
        with dial(replay) as socket:
            socket.send('{"type": "response.create", "model": "m"}')
            done = next(event for event in map(json.loads, socket) if event["type"] == "response.completed")
        assert done["response"]["output"][0]["content"][0]["text"] == "Hi"
        replay.wait_for_hangup()


def test_answer_any_greets_a_realtime_client():
    from openai import OpenAI

    with replayer.use() as replay:
        replay.answer_any("Hi")
        with OpenAI().realtime.connect(model="gpt-realtime") as socket:
            assert socket.recv().session.model == "gpt-realtime"
            socket.session.update(session={"type": "realtime", "instructions": "Be brief."})
            assert socket.recv().session.instructions == "Be brief."
            socket.response.create()
            assert next(event for event in socket if event.type == "response.output_text.done").text == "Hi"


def test_a_request_only_capture_gets_default_frames(playing, dial):
    capture = conversation(("client", {"type": "response.create"}))
    capture.response = None
    with playing(capture) as replay, dial(replay) as socket:
        socket.send('{"type": "response.create"}')
        assert json.loads(socket.recv(10))["type"] == "response.created"
