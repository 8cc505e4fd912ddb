"""Calls that are not gRPC, and read before they have finished sending."""

import json
import os
import struct
import time
from base64 import b64encode
from random import Random
from zlib import crc32

import pytest

from replayer import VerificationError
from replayer.cassette import aws
from replayer.protocols.aws_messages import EventReader, event_of
from replayer.server import http2_duplex
from tests.http2.peers import Client, Reset

KEY = "sk-proj-" + "madeUp0Key1For2Tests3Only4AbCdEfGhIjKlMnOpQrStUv"
EVENTS = {"content-type": aws.MEDIA_TYPE}
AUDIO = aws.encode({":event-type": "AudioEvent"}, Random(0).randbytes(3000))


@pytest.fixture(autouse=True)
def _short_moment(monkeypatch):
    monkeypatch.setattr(http2_duplex, "_MOMENT", 0.05)


def chunk(event):
    payload = b'{"bytes":"%b","p":"abc"}' % b64encode(json.dumps(event).encode())
    return aws.encode(aws.event_headers("chunk"), payload)


def signed(event):
    block = b"\x05:date\x08" + time.time_ns().to_bytes(8) + b"\x10:chunk-signature\x06\0\x20" + os.urandom(32)
    sizes = struct.pack(">II", 16 + len(block) + len(event), len(block))
    message = sizes + crc32(sizes).to_bytes(4) + block + event
    return message + crc32(message).to_bytes(4)


def echo(headers=None, answer=lambda piece: piece, turns=None):
    def play(caller):
        stream = caller.accept()
        for turn, piece in enumerate(iter(lambda: caller.read(stream), b""), 1):
            if turn == 1:
                caller.respond(stream, **headers or {})
            caller.send(stream, answer(piece))
            if turn == turns:
                break
        caller.send(stream, b"", ends=True)

    return play


def talk(port, messages, headers=None, *, ends=True):
    with Client(port) as client:
        stream, answers = client.request("/talk?a=1", **headers or {}), []
        for message in messages:
            client.send(stream, message)
            answers.append(client.read(stream))
        if ends:
            client.send(stream, b"", ends=True)
        assert client.read(stream) == b""
        return answers


@pytest.mark.parametrize(
    ("media", "messages", "changed", "named"),
    [
        (None, [b"one\n", b"two\n"], b"too\n", "too"),
        (None, [b"one", b"two"], b"two!", "two!"),
        (None, [b"\0\1\n\2", b"\0\xff"], b"\0\xfe", "client frame 2"),
        ("application/x-ndjson", [b'{"a":1}\n', b'{"a":2}\n'], b'{"a":3}\n', r"\$\.a"),
        ("text/event-stream", [b"data: 1\n\n", b"data: 2\n\n"], b"data: 3\n\n", "data: 3"),
    ],
)
@pytest.mark.parametrize("ends", [True, False], ids=["the client ends", "the server ends"])
def test_it_records_and_replays_and_a_changed_message_fails(bare, use_bare, media, messages, changed, named, ends):
    headers = {"content-type": media} if media else {}
    bare.play = echo(headers, turns=None if ends else 2)
    for mode in ("record", "replay"):
        with use_bare(mode) as replay:
            assert talk(bare.port, messages, headers, ends=ends) == messages
            assert [frame.data for frame in replay.frames][:2] == messages
    with pytest.raises(VerificationError, match=named), use_bare(), pytest.raises(Reset):
        talk(bare.port, [messages[0], changed], headers, ends=ends)
    assert bare.connections == 1


def test_replay_does_not_depend_on_how_the_bytes_are_cut(bare, use_bare):
    bare.play = echo()
    with use_bare("record"):
        talk(bare.port, [b"one", b"two\n", b"three"])
    with use_bare(), Client(bare.port) as client:
        stream = client.request("/talk?a=1")
        for piece in (b"o", b"netw", b"o\nthree"):
            client.send(stream, piece)
        client.send(stream, b"", ends=True)
        assert client.read_all(stream) == b"onetwo\nthree"


def test_signed_events_replay_under_other_signatures_and_keep_no_secret(bare, use_bare):
    def events(text):
        return [signed(AUDIO), signed(chunk({"text": text, "key": KEY}))]

    answers = [AUDIO, chunk({"text": "Hello"})]
    bare.play = echo(EVENTS, lambda piece: answers[len(piece) < len(AUDIO)])
    for mode in ("record", "replay"):
        with use_bare(mode):
            assert talk(bare.port, events("Hi"), EVENTS) == answers
    stored = use_bare.path.read_text()
    assert "Hello" in stored
    assert not any(word in stored for word in (KEY, ":date", "signature"))
    with pytest.raises(VerificationError, match=r"\$\.bytes\.text"), use_bare(), pytest.raises(Reset):
        talk(bare.port, events("Ho"), EVENTS)


def test_events_come_back_byte_for_byte():
    payloads = [b"", b"{}", b'{"a": 1} ', b"{oops}", b'{"bytes":""}', b'{"bytes":"%b"}' % b64encode(b'{"a":1}\n')]
    events = [AUDIO, chunk({"a": "é"}), AUDIO[:-1] + b"?", *(aws.encode({"a": "b"}, payload) for payload in payloads)]
    reader, stream = EventReader("server"), b"".join(events)
    assert [event_of(frame) for byte in stream for frame in reader.feed(bytes([byte]))] == events
    assert EventReader("client").feed(signed(b"")) == []


def test_a_request_that_is_only_slow_stays_a_request(bare, use_bare):
    def play(caller):
        body = caller.read_all(stream := caller.accept())
        caller.respond(stream)
        caller.send(stream, body, ends=True)

    bare.play = play
    for mode, pause in (("record", 0.15), ("replay", 0), ("replay", 0.15)):
        with use_bare(mode) as replay, Client(bare.port) as client:
            client.send(stream := client.request(), b'{"a":')
            time.sleep(pause)
            client.send(stream, b"1}", ends=True)
            assert client.read_all(stream) == b'{"a":1}'
            assert (replay.requests[0].json, replay.frames) == ({"a": 1}, [])


def test_a_client_that_waits_with_no_recording_fails_and_does_not_hang(bare, use_bare, monkeypatch):
    monkeypatch.setattr(http2_duplex, "_PATIENCE", 0.05)
    with pytest.raises(VerificationError, match="/talk"), use_bare():
        assert b"replayer_mismatch" in talk(bare.port, [b"one\n"], ends=False)[0]
