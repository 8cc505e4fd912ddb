"""A GOAWAY with no error lets open streams finish. Any other end of a reply must not look like its last byte."""

import os
from contextlib import contextmanager

import pytest
from h2.errors import ErrorCodes
from h2.settings import SettingCodes

from replayer.capture.recorder import Recorder
from replayer.cassette import Interaction, Request, Response
from tests.http2.peers import Client, Reset
from tests.recordings import write


@pytest.fixture(scope="module")
def recorder():
    with Recorder(
        {name: value for name, value in os.environ.items() if not name.lower().endswith("_proxy")}
    ) as started:
        yield started


@pytest.fixture(params=["recording", "unmarked", "recorder alone"])
def connect(request, bare, use_bare):
    """Each way on which Replayer stands between a client and its real server."""

    @contextmanager
    def connect():
        if request.param == "recording":
            with use_bare("record"), Client(bare.port) as client:
                yield client
        elif request.param == "unmarked":
            with use_bare():
                client = Client(bare.port)
                client.until(lambda: client.h2.remote_settings.max_concurrent_streams < 1 << 32)
            with client:
                yield client
        else:
            capture = request.getfixturevalue("recorder").open()
            with Client(bare.port, through=capture.port) as client:
                yield client
            capture.close()

    connect.saves = request.param == "recording"
    return connect


def whole(caller, body=b"whole"):
    caller.respond(stream := caller.accept())
    caller.send(stream, body, ends=True)


def test_a_servers_goaway_lets_its_reply_finish_and_the_next_call_gets_a_new_connection(connect, bare):
    def play(caller):
        caller.respond(stream := caller.accept())
        caller.send(stream, b"one ")
        caller.go_away(2**31 - 1)
        caller.go_away(stream)
        caller.send(stream, b"two", ends=True)

    bare.play = play
    with connect() as client:
        assert [client.read_all(client.request(method="GET")) for _ in range(2)] == [b"one two"] * 2
    assert bare.connections == 2


def test_a_clients_goaway_lets_its_reply_finish(connect, bare):
    bare.play = whole
    with connect() as client:
        stream = client.request(**{"content-length": "2"})
        client.go_away()
        client.send(stream, b"hi", ends=True)
        assert client.read_all(stream) == b"whole"


def test_a_clients_goaway_in_replay(bare, use_bare):
    reply = Response(200, {"content-type": "text/event-stream"}, [b"data: 1\n\n"] * 40, "sse")
    write(use_bare.path, Interaction(Request("GET", f"http://localhost:{bare.port}/a"), reply))
    with use_bare(), Client(bare.port) as client:
        stream = client.request(method="GET")
        client.go_away()
        assert client.read_all(stream) == reply.body


def test_a_call_after_the_servers_last_is_refused_and_only_its_retry_is_recorded(connect, bare, use_bare):
    bare.play = lambda caller: whole(caller) if bare.connections > 1 else (caller.accept(), caller.go_away(0))
    with connect() as client:
        with pytest.raises(Reset) as reset:
            client.read(client.request(method="GET"))
        assert reset.value.args == (ErrorCodes.REFUSED_STREAM,)
        assert client.read_all(client.request(method="GET")) == b"whole"
    if connect.saves:
        with use_bare(), Client(bare.port) as client:
            assert client.read_all(client.request(method="GET")) == b"whole"


def test_a_call_that_waits_for_a_free_stream_is_refused_too(recorder, bare):
    def play(caller):
        caller.do("update_settings", {SettingCodes.MAX_CONCURRENT_STREAMS: 1})
        caller.respond(stream := caller.accept())
        callers.append((caller, stream))

    bare.play, callers, capture = play, [], recorder.open()
    with Client(bare.port, through=capture.port) as client:
        first = client.request(method="GET")
        client.until(lambda: first in client.heads)
        second = client.request(method="GET")
        capture.sync()
        [(caller, stream)] = callers
        caller.go_away(stream)
        with pytest.raises(Reset) as reset:
            client.read(second)
        assert reset.value.args == (ErrorCodes.REFUSED_STREAM,)
        caller.send(stream, b"whole", ends=True)
        assert client.read_all(first) == b"whole"
    capture.close()


@pytest.mark.parametrize("code", [ErrorCodes.INTERNAL_ERROR, ErrorCodes.NO_ERROR])
def test_a_reply_that_a_goaway_does_not_let_finish_is_cut(connect, bare, code):
    def play(caller):
        caller.respond(stream := caller.accept())
        caller.send(stream, b"half")
        caller.go_away(stream, code)
        if not code:
            caller.socket.shutdown(1)

    bare.play = play
    with connect() as client, pytest.raises(Reset) as reset:
        client.read_all(client.request(method="GET"))
    # Node reports no error for NO_ERROR, for CANCEL, or for a connection that only closes.
    assert reset.value.args == (ErrorCodes.INTERNAL_ERROR,)


def test_a_reply_that_its_server_cancels_is_cut_when_recording_as_in_replay(bare, use_bare):
    def play(caller):
        caller.respond(stream := caller.accept())
        caller.send(stream, b"half")
        caller.do("reset_stream", stream, ErrorCodes.CANCEL)

    bare.play = play
    for mode in ("record", "replay"):
        with use_bare(mode), Client(bare.port) as client, pytest.raises(Reset) as reset:
            client.read_all(client.request(method="GET"))
        assert reset.value.args == (ErrorCodes.INTERNAL_ERROR,)
