"""gRPC calls of each kind do the same live, while recording, and in replay."""

import asyncio
import json
import queue
import subprocess
import sys
from base64 import b64encode
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest

import replayer
from replayer import VerificationError
from replayer.cli import main
from replayer.grpc.protobuf import closed
from tests.http2.service import Note, stub

KEY = "xai-" + "madeUp0Key1For2Tests3Only4" * 3


def connect(server, *, typed=True, **options):
    return stub(grpc.insecure_channel(f"localhost:{server.port}", **options), typed=typed)


def outcome(call, *, streamed=True):
    """All that a client can learn from a call."""
    texts = []
    try:
        for note in call if streamed else [call.result()]:
            texts.append(note.text)
    except grpc.RpcError:
        pass
    return texts, call.code(), call.details() or "", tuple(call.initial_metadata()), tuple(call.trailing_metadata())


def whole(future):
    return outcome(future, streamed=False)


def notes(*texts):
    return iter([Note(text=text) for text in texts])


def in_turns(talk, *texts):
    sending = queue.Queue()
    call = talk.Chat(iter(sending.get, None), metadata=[("greet", "yes")], timeout=10)
    heard = [next(call).text]
    for text in texts:
        sending.put(Note(text=text))
        heard.append(next(call).text)
    sending.put(None)
    return heard, outcome(call)


def leave_early(talk):
    call = talk.Spell(Note(text="one hang"))
    first = next(call).text
    call.cancel()
    return first


def at_once(talk):
    with ThreadPoolExecutor(6) as pool:
        return list(pool.map(lambda n: [note.text for note in talk.Chat(notes(f"a{n}", f"b{n}"))], range(6)))


CALLS = {
    "unary": lambda talk: whole(talk.Ask.future(Note(text="Zürich", max_words=3))),
    "empty": lambda talk: whole(talk.Ask.future(Note())),
    "large": lambda talk: talk.Ask(Note(text="word " * 600_000)).text == "WORD " * 600_000,
    "bytes": lambda talk: talk.Ask(Note(blob=bytes(range(256)))).blob,
    "compressed": lambda talk: talk.Ask(Note(text="a" * 5000), compression=grpc.Compression.Gzip).text,
    "an error": lambda talk: whole(talk.Ask.future(Note(text="fail"))),
    "a deadline": lambda talk: whole(talk.Ask.future(Note(text="hang"), timeout=0.4))[1],
    "server stream": lambda talk: outcome(talk.Spell(Note(text="one two three"))),
    "empty stream": lambda talk: outcome(talk.Spell(Note())),
    "an error in a stream": lambda talk: outcome(talk.Spell(Note(text="one fail"))),
    "a deadline in a stream": lambda talk: outcome(talk.Spell(Note(text="one hang"), timeout=0.4))[:2],
    "a cancelled stream": leave_early,
    "client stream": lambda talk: whole(talk.Join.future(notes("a", "b", "c"))),
    "empty client stream": lambda talk: whole(talk.Join.future(notes())),
    "two-way": lambda talk: outcome(talk.Chat(notes("a", "b"))),
    "two-way in turns": lambda talk: in_turns(talk, "a", "b"),
    "two-way that fails at once": lambda talk: outcome(talk.Chat(notes("fail", "b"))),
    "two-way that fails later": lambda talk: outcome(talk.Chat(notes("a", "fail", "c"))),
    "a two-way deadline": lambda talk: outcome(talk.Chat(notes("hang"), timeout=0.4))[:2],
    "two-way calls at once": at_once,
}


@pytest.mark.parametrize("name", CALLS)
def test_a_call_is_the_same_live_recorded_and_replayed(name, server, use):
    live = CALLS[name](connect(server))
    with use("rerecord"):
        assert CALLS[name](connect(server)) == live
    server.calls.clear()
    with use():
        assert CALLS[name](connect(server)) == live
    assert not server.calls


@pytest.mark.parametrize("order", ["xy", "yx"])
def test_calls_that_start_alike_get_each_reply_once(order, server, use):
    with use("record"):
        talk = connect(server)
        in_turns(talk, "setup", "x")
        in_turns(talk, "setup", "y")
    file = json.loads(use.path.read_text())
    # As if the second client had not waited for the answer to its first message.
    frames = file["interactions"][1]["frames"]
    frames[2], frames[3] = frames[3], frames[2]
    use.path.write_text(json.dumps(file))
    with use():
        for text in order:
            call = talk.Chat(notes("setup", text), timeout=10)
            assert [note.text for note in call] == ["hello", "SETUP", text.upper(), "bye"]


def test_the_async_client(server, use):
    async def converse():
        async with grpc.aio.insecure_channel(f"localhost:{server.port}") as channel:
            talk = stub(channel)
            chat = talk.Chat()
            await chat.write(Note(text="a"))
            heard = [await chat.read()]
            await chat.done_writing()
            heard += [await chat.read(), await talk.Ask(Note(text="b")), await talk.Join(notes("c", "d"))]
            heard += [note async for note in talk.Spell(Note(text="e f"))]
            return [note.text for note in heard], await chat.code()

    for mode in ("record", "replay"):
        with use(mode):
            assert asyncio.run(converse()) == (["A", "bye", "B", "c+d", "e", "f"], grpc.StatusCode.OK)
    assert len(server.calls) == 4


def test_the_cassette_is_readable_and_the_server_gets_only_the_clients_metadata(server, use):
    with use("record") as replay:
        talk = connect(server)
        talk.Ask(Note(text="a", max_words=3), metadata=[("team", "blue")], timeout=30)
        list(talk.Chat(notes("b")))
        assert replay.requests[0].json == {"text": "a", "max_words": 3}
    asked, chat = json.loads(use.path.read_text())["interactions"]
    assert (asked["transport"], asked["request"]["json"]) == ("grpc", {"text": "a", "max_words": 3})
    assert asked["response"]["json"] == {"text": "A"}
    assert "grpc-timeout" not in asked["request"]["headers"]
    assert [frame["json"] for frame in chat["frames"] if frame["from"] == "client"] == [{"text": "b"}, {"@end": True}]
    assert [set(call) for call in server.calls] == [{"team", "user-agent"}, {"user-agent"}]


@pytest.mark.parametrize(
    ("changed", "complaint"),
    [
        (lambda talk: talk.Ask(Note(parts=[Note(text="b")])), r"\$\.parts\[0\]\.text"),
        (lambda talk: talk.Ask(Note(parts=[Note(text="a")], max_words=1)), r"\$\.max_words"),
        (lambda talk: talk.Join(notes("a", "c")), r"(?s)gRPC call .*client frame 2.*\$\.text"),
        (lambda talk: talk.Join(notes("a")), "client frame 2"),
        (lambda talk: talk.Join(notes("a", "b", "c")), "client frame 3"),
        (lambda talk: list(talk.Spell(Note())), "/talk.Talk/Spell"),
    ],
)
def test_a_changed_call_fails_with_its_field(changed, complaint, server, use):
    with use("record"):
        talk = connect(server)
        talk.Ask(Note(parts=[Note(text="a")]))
        talk.Join(notes("a", "b"))
    with pytest.raises(VerificationError, match=complaint), use():
        with pytest.raises(grpc.RpcError) as raised:
            changed(talk)
    assert raised.value.code() is grpc.StatusCode.INVALID_ARGUMENT


@pytest.mark.parametrize("mode", ["accept", "record"])
def test_a_change_is_taken(mode, server, use):
    for text, step in [("a", "record"), ("b", mode), ("b", "replay")]:
        with use(step):
            talk = connect(server)
            talk.Ask(Note(text="first", max_words=ord(text)))
            talk.Join(iter([Note(text="a", max_words=ord(text))]))
    assert len(server.calls) == (2 if mode == "accept" else 4)
    assert [item.types.request for item in replayer.load(use.path).interactions] == ["talk.Note"] * 2


@pytest.mark.parametrize("typed", [True, False])
@pytest.mark.parametrize("field", ["text", "blob"])
def test_no_secret_reaches_the_disk(typed, field, server, use, monkeypatch):
    def ask(key):
        secret = {"text": f"my key is {key}", "blob": b"\xff\0" + key.encode()}[field]
        note = Note(parts=[Note(**{field: secret}), Note(text="after")])
        sent = note if typed else note.SerializeToString()
        reply = connect(server, typed=typed).Ask(sent, metadata=[("authorization", f"Bearer {key}")])
        return (reply if typed else Note.FromString(reply)).parts[1].text

    with use("record"):
        ask(KEY)
    stored = use.path.read_bytes()
    assert not any(
        form in stored for form in [KEY[4:].encode(), *(b64encode(KEY[n : 40 + n].encode())[:-4] for n in range(3))]
    )
    with use():
        assert ask("xai-short") == "after"


@pytest.mark.parametrize("in_struct", [True, False])
def test_a_credential_in_a_map_is_scrubbed_from_a_message_by_number(in_struct, server, use):
    def sent(value):
        inner = {"3": value} if in_struct else value
        return closed({"9": [{"1": "api_key", "2": inner}, {"1": "trace", "2": kept}]})

    secret, kept = "Zq8Xw3Lp9Rt2Vb7Nm4Kd6Hs1", "Hs1Kd6Nm4Vb7Rt2Lp9Xw3Zq8"
    with use("record"):
        connect(server, typed=False).Ask(sent(secret))
    assert (secret in use.path.read_text(), kept in use.path.read_text()) == (False, True)
    with use():
        connect(server, typed=False).Ask(sent("made-up"))


def test_an_errors_details_still_decode_without_the_secret_that_they_quoted(server, use):
    for mode in ("record", "replay"):
        with use(mode):
            call = connect(server).Ask.future(Note(text="refuse"), metadata=[("authorization", f"Bearer {KEY}")])
            details = Note.FromString(dict(call.trailing_metadata())["grpc-status-details-bin"])
            assert [part.text for part in details.parts] == [call.details(), "after"]
    assert call.details().startswith("bad Bearer replayer-secret")


def test_show_gives_the_messages_and_the_status(server, use, capsys):
    with use("record"):
        whole(connect(server).Ask.future(Note(text="fail")))
        outcome(connect(server).Chat(notes("a", "fail")))
    assert main(["show", str(use.path)]) == 0
    shown = capsys.readouterr().out
    assert shown.count("error: NOT_FOUND: no such thing: Zürich") == 2
    assert "/talk.Talk/Chat" in shown and "text: A" in shown and "WebSocket" not in shown


def test_messages_with_no_types_are_compared_whole(server, use):
    sent = Note(text="a", max_words=3).SerializeToString()
    with use("record"):
        reply = connect(server, typed=False).Ask(sent)
    with use():
        assert connect(server, typed=False).Ask(sent) == reply
    with use():
        assert connect(server).Ask(Note(text="a", max_words=3)).text == "A"
    with pytest.raises(VerificationError, match="differs"), use(), pytest.raises(grpc.RpcError):
        connect(server, typed=False).Ask(sent + sent)


CHILD = """
import sys, grpc
from tests.http2.service import Note, stub
from tests.http2.test_grpc import in_turns, notes
talk = stub(grpc.insecure_channel(sys.argv[1]))
replies = talk.Ask(Note(text="a")), talk.Join(notes("a")), talk.Join(notes("a", "b"))
print(*(reply.text for reply in replies), *in_turns(talk, "c")[0])
"""


def test_a_child_process(server, use):
    for mode in ("record", "replay"):
        with use(mode):
            command = [sys.executable, "-c", CHILD, f"localhost:{server.port}"]
            assert subprocess.check_output(command, text=True, timeout=30).strip() == "A a a+b hello C"
    assert len(server.calls) == 4
    assert replayer.load(use.path).interactions[0].request.json == {"text": "a"}


def test_the_command_of_replayer_record_is_stored_by_name(server, tmp_path):
    path, client = tmp_path / "c.json", [sys.executable, "-c", CHILD, f"localhost:{server.port}"]
    for command in ("record", "serve"):
        said = subprocess.check_output([sys.executable, "-m", "replayer", command, path, "--", *client], timeout=60)
        assert (said.strip(), len(server.calls)) == (b"A a a+b hello C", 4)
    assert replayer.load(path).interactions[0].request.json == {"text": "a"}


UNTYPED_CHILD = """
import sys, grpc
from tests.http2.service import Note, stub
talk = stub(grpc.insecure_channel(sys.argv[1]), typed=False)
talk.Join(iter([]))
replies = talk.Ask(Note(text=sys.argv[2]).SerializeToString()), talk.Join(iter([Note(text="b").SerializeToString()]))
print(*(Note.FromString(reply).text for reply in replies))
"""


def test_the_server_replays_a_cassette_by_name_for_a_client_with_no_types(server, use):
    def served(text):
        client = [sys.executable, "-c", UNTYPED_CHILD, f"localhost:{server.port}", text]
        command = [sys.executable, "-m", "replayer", "serve", use.path, "--", *client]
        return subprocess.run(command, capture_output=True, text=True, timeout=60)

    with use("record"):
        connect(server).Ask(Note(text="a"))
        connect(server).Join(notes())
        connect(server).Join(notes("b"))
    same, changed = served("a"), served("changed")
    assert (same.returncode, same.stdout.strip(), len(server.calls)) == (0, "A b", 3), same.stderr
    assert (changed.returncode, "$.text" in changed.stderr) == (1, True)


@pytest.mark.parametrize("typed", [True, False])
def test_a_cassette_by_name_with_no_types_needs_those_of_its_client(typed, server, use):
    with use("record"):
        connect(server).Ask(Note(text="a"))
    file = json.loads(use.path.read_text())
    del file["interactions"][0]["types"]
    use.path.write_text(json.dumps(file))
    if typed:
        with use():
            assert connect(server).Ask(Note(text="a")).text == "A"
    else:
        with pytest.raises(VerificationError, match='no "types"'), use(), pytest.raises(grpc.RpcError):
            connect(server, typed=False).Ask(Note(text="a").SerializeToString())


@pytest.mark.parametrize(
    ("fault", "expected"),
    [
        (lambda faults: faults.status(429), ([], "RESOURCE_EXHAUSTED")),
        (lambda faults: faults.cut(after=1), (["a"], "UNAVAILABLE")),
        (lambda faults: faults.stall(after=1), (["a"], "DEADLINE_EXCEEDED")),
        (lambda faults: faults.error_event(after=1), (["a"], "INTERNAL")),
    ],
)
def test_faults(fault, expected, server, use):
    with use("record"):
        list(connect(server).Spell(Note(text="a b")))
    with use(chunk="byte") as replay:
        fault(replay.faults)
        texts, code, *_ = outcome(connect(server).Spell(Note(text="a b"), timeout=0.4))
        assert (texts, code.name) == expected
        assert outcome(connect(server).Spell(Note(text="a b")))[0] == ["a", "b"]


def test_a_script_answers_by_field_name():
    with replayer.use() as replay:
        replay.expect("POST", "/talk.Talk/Ask", json={"text": "scripted"})
        talk = stub(grpc.insecure_channel("talk.test:50051"))
        assert talk.Ask(Note(text="a"), timeout=10).text == "scripted"


@pytest.mark.parametrize("options", [[("grpc.enable_http_proxy", 0)], [("grpc.http_proxy", "http://127.0.0.1:1")]])
def test_no_option_takes_a_channel_past_the_guard(options, server, use):
    with pytest.raises(VerificationError, match="no cassette"), use(), pytest.raises(grpc.RpcError):
        connect(server, options=options).Ask(Note(), timeout=10)
    assert not server.calls


def test_the_tests_own_server_is_left_alone(server):
    with replayer.use() as replay:
        assert connect(server).Ask(Note(text="a")).text == "A"
        assert not replay.requests
