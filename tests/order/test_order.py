"""Calls that overlapped replay in their order. Recorded waits are stretched to an hour, so taking one would hang."""

import asyncio
import hashlib
import queue
import sys
import threading
import time
import uuid
from concurrent.futures import ThreadPoolExecutor, as_completed

import httpx
import pytest
import requests
from msgspec.structs import replace
from websockets.sync.client import connect

import replayer
from replayer.capture.order import Moment, Timed, with_order
from replayer.cassette import Order
from replayer.cassette.order import rearranged
from replayer.errors import VerificationError
from tests.recordings import URL, conversation, exchange, stream, write

HOUR = 3_600_000


def stretch(path):
    items = replayer.load(path).interactions
    write(path, *(replace(item, timing=[HOUR] * len(item.timing)) for item in items))


def prompt(text):
    return {"model": "m", "messages": [{"role": "user", "content": text}]}


def said(response):
    return response.json().get("choices", [{"message": {}}])[0]["message"].get("content")


def in_threads(library):
    def fan_in(url, words):
        with ThreadPoolExecutor() as pool:
            jobs = [pool.submit(lambda word: said(library.post(url, json=prompt(word))), word) for word in words]
            return [job.result() for job in as_completed(jobs)]

    return fan_in


def in_tasks(url, words):
    async def fan_in():
        async with httpx.AsyncClient() as client:
            tasks = [asyncio.create_task(client.post(url, json=prompt(word))) for word in words]
            return [said(await task) for task in asyncio.as_completed(tasks)]

    return asyncio.run(fan_in())


def finishing(*words):
    """A provider that waits for all of them, and then answers in this order."""
    everyone = threading.Barrier(len(words))

    def answer(handler):
        word = handler.json["messages"][0]["content"]
        everyone.wait()
        time.sleep(0.05 * words.index(word))
        handler.say(word)

    return answer


def test_replies_finish_in_their_recorded_order(stage):
    with stage.recording(finishing("c", "a", "b")):
        in_tasks(stage.chat, "abc")
    stretch(stage.path)
    for fan_in in (in_tasks, in_threads(httpx), in_threads(requests)):
        with stage.replaying():
            assert fan_in(stage.chat, "abc") == ["c", "a", "b"]


def test_a_new_order_alone_is_worth_recording(stage):
    for order in ("ab", "ba"):
        with stage.recording(finishing(*order)):
            in_tasks(stage.chat, "ab")
    with stage.replaying():
        assert in_tasks(stage.chat, "ab") == ["b", "a"]


def test_calls_keep_their_places_when_recorded_again(stage):
    def record(words, suffix):
        arrived, everyone = threading.Semaphore(0), threading.Barrier(len(words))

        def answer(handler):
            arrived.release()
            everyone.wait()
            handler.say(handler.json["messages"][0]["content"] + suffix)

        with stage.recording(answer), ThreadPoolExecutor() as pool:
            for word in words:
                pool.submit(httpx.post, stage.chat, json=prompt(word))
                arrived.acquire()
        return [said_in(item) for item in replayer.load(stage.path).interactions]

    def said_in(item):
        return item.response.json["choices"][0]["message"]["content"]

    assert record(["red", "green", "blue"], "") == ["red", "green", "blue"]
    assert record(["blue", "red", "green"], "!") == ["red!", "green!", "blue!"]


def test_sequential_calls_have_no_order(stage):
    with stage.recording(lambda handler: handler.say("ok")), httpx.Client() as client:
        for word in "abcdef":
            client.post(stage.chat, json=prompt(word))
    assert '"order"' not in stage.path.read_text()


def test_an_event_waits_for_the_request_that_caused_it(stage):
    posted = queue.Queue()

    def answer(handler):
        if handler.command == "POST":
            posted.put(handler.json["n"])
            handler.send({}, 202)
            return
        handler.wfile.write(b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\n\r\n")
        for _ in range(2):
            handler.wfile.write(b"data: %d\n\n" % posted.get())

    def talk(lines):
        log = queue.Queue()
        reader = threading.Thread(target=lambda: [log.put(line) for line in lines if line])
        reader.start()
        for number in (1, 2):
            with pytest.raises(queue.Empty):
                log.get(timeout=0.03)
            httpx.post(f"{stage.url}/messages", json={"n": number})
            assert log.get(timeout=10) == f"data: {number}"
        reader.join()

    with stage.recording(answer), httpx.stream("GET", f"{stage.url}/sse") as events:
        talk(events.iter_lines())
    stretch(stage.path)
    with stage.replaying(), httpx.stream("GET", f"{stage.url}/sse") as events:
        talk(events.iter_lines())
    with stage.replaying(), requests.get(f"{stage.url}/sse", stream=True) as events:
        talk(events.iter_lines(decode_unicode=True))


def play(tmp_path, *interactions):
    return replayer.use(write(tmp_path / "cassette.json", *interactions))


def test_a_wait_ends_when_it_did_in_the_recording(tmp_path):
    slow = replace(exchange({"n": 1}), timing=[20, 0], order=[Order("head", replies=[1])])
    with play(tmp_path, slow, exchange({"n": 2})):
        for number in (1, 2):
            assert httpx.post(URL, json={"n": number}).headers["content-length"] == "11"


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux shows that a thread waits for a core")
@pytest.mark.parametrize("works", ["before its request", "after its reply"])
def test_a_thread_that_gets_no_core_keeps_its_place(tmp_path, monkeypatch, works):
    monkeypatch.setattr("replayer.playback.order.process_time", lambda: 0)
    recorded = 50 if works == "before its request" else HOUR
    slow = replace(exchange({"n": 1}), timing=[recorded, 0], order=[Order("head", replies=[1])])
    finished = []

    def branch(number):
        for moment in ("before its request", "after its reply"):
            if moment == "after its reply":
                client.post(URL, json={"n": number})
            until = time.monotonic() + 0.08 * (number == 2 and moment == works)
            while time.monotonic() < until:
                hashlib.pbkdf2_hmac("sha256", b"", b"", 5000)
        finished.append(number)

    with play(tmp_path, slow, exchange({"n": 2})), httpx.Client() as client, ThreadPoolExecutor() as pool:
        list(pool.map(branch, (1, 2)))
    assert finished == [2, 1]


def test_a_reply_does_not_wait_for_a_stream_that_its_own_thread_reads(tmp_path):
    nested = replace(exchange({"n": 2}), timing=[HOUR, 0], order=[Order("head", replies=[-1])])
    with play(tmp_path, stream({"n": 1}, [1, 2]), nested), httpx.stream("POST", URL, json={"n": 1}) as outer:
        assert httpx.post(URL, json={"n": 2}).json() == {"ok": True}
        assert outer.read() == b"data: 1\n\ndata: 2\n\n"


def test_a_frame_waits_for_the_request_that_caused_it(tmp_path):
    pushed = conversation(("client", {"subscribe": 1}), ("server", {"news": 1}))
    with (
        play(tmp_path, replace(pushed, timing=[0, 0, HOUR], order=[Order(1, [1])]), exchange({})),
        connect(pushed.request.url) as socket,
    ):
        socket.send('{"subscribe":1}')
        with pytest.raises(TimeoutError):
            socket.recv(0.03)
        httpx.post(URL, json={})
        assert socket.recv(10) == '{"news":1}'


def test_a_mismatch_ends_a_stream_that_waits(tmp_path):
    feed = stream({}, [1], url="https://mcp.test/sse", end="abandoned", timing=[0, HOUR])
    with (
        pytest.raises(VerificationError, match=r"\$\.n"),
        play(tmp_path, replace(feed, order=[Order(0, [1])]), exchange({"n": 1})),
        httpx.stream("POST", feed.request.url, json={}, timeout=None) as events,
    ):
        httpx.post(URL, json={"n": 2})
        with pytest.raises(httpx.RemoteProtocolError):
            events.read()


def call(text, answer, order=()):
    reply = {"object": "chat.completion", "choices": [{"message": {"role": "assistant", "content": answer}}]}
    return replace(exchange(prompt(text), reply), order=list(order))


def best_of_two(tmp_path, *later, overlapped=True):
    first = call("Guess", 'A "cat"', [Order("head", [1])] if overlapped else [])
    with play(tmp_path, first, call("Guess", "A dog"), call('A "cat" or A dog?', "1"), call('Draw A "cat"', "ok")):
        for text in ("Guess", "Guess", *later):
            httpx.post(URL, json=prompt(text))


def test_equal_requests_that_overlapped_may_trade_their_answers(tmp_path):
    best_of_two(tmp_path, 'A dog or A "cat"?', "Draw A dog")
    best_of_two(tmp_path, 'A dog or A "cat"?', 'Draw A "cat"')


@pytest.mark.parametrize(
    ("later", "overlapped"),
    [
        (['A dog or A "cat"?', "Draw A dog"], False),
        (["A dog or A dog?", 'Draw A "cat"'], True),
        (['A dog and A "cat"?', 'Draw A "cat"'], True),
        (['A "cat" or A dog?', "Draw A dog"], True),
    ],
)
def test_a_trade_hides_no_other_change(tmp_path, later, overlapped):
    with pytest.raises(VerificationError, match=r"\$\.messages\[0\]\.content"):
        best_of_two(tmp_path, *later, overlapped=overlapped)


def test_a_trade_holds_however_the_answers_are_quoted(tmp_path):
    def ask(answers, quote):
        guesses = call("Guess", "a\n1", [Order("head", [1])]), call("Guess", "b\n2")
        with play(tmp_path, *guesses, call(repr(["a\n1", "b\n2"]), "1"), call("Draw a\n1", "ok")):
            for text in ("Guess", "Guess", repr(answers), f"Draw {quote(answers[0])}"):
                httpx.post(URL, json=prompt(text))

    ask(["b\n2", "a\n1"], str)
    with pytest.raises(VerificationError, match="Draw"):
        ask(["b\n2", "a\n1"], lambda answer: answer.replace("\n", "\\n"))


def test_requests_that_differ_only_in_learned_ids_may_trade_their_answers(tmp_path):
    one, two = "replayer-varied-uuid-1x", "replayer-varied-uuid-2x"
    guesses = call(f"Guess {one}", f"Cat {one}", [Order("head", [1])]), call(f"Guess {two}", f"Dog {two}")

    def judge(first, second):
        with play(tmp_path, *guesses, call(f"Cat {one} or Dog {two}?", "1")):
            answers = [said(httpx.post(URL, json=prompt(f"Guess {uuid.uuid4()}"))) for _ in guesses]
            httpx.post(URL, json=prompt(f"{answers[first]} or {answers[second]}?"))

    judge(1, 0)
    with pytest.raises(VerificationError, match="Dog"):
        judge(1, 1)


def test_equal_requests_are_stored_in_the_order_that_their_answers_are_quoted(stage):
    everyone, answers = threading.Barrier(3), ["one", "two", "three"]

    def answer(handler):
        if handler.json == prompt("Guess"):
            word = answers.pop()
            everyone.wait()
            handler.say(word)
        else:
            handler.say("ok")

    with stage.recording(answer):
        httpx.post(stage.chat, json=prompt(" ".join(sorted(in_tasks(stage.chat, ["Guess"] * 3)))))
    stored = [item.response.json["choices"][0]["message"]["content"] for item in replayer.load(stage.path).interactions]
    assert stored == ["one", "three", "two", "ok"]


def test_a_reply_waits_for_a_request_that_was_never_answered():
    pending, answered = Timed(exchange({}), 0, [], None), Timed(exchange({}), 1, [Moment("head", 2)], 2)
    assert [item.order for item in with_order([pending, answered])] == [[], [Order("head", requests=[-1])]]


def test_parallel_calls_do_not_each_list_all_the_others():
    calls = [Timed(exchange({}), index, [Moment("head", 200 - index)], 200 - index) for index in range(50)]
    items = with_order(calls)
    assert items[-1].order == [Order("head", requests=list(range(-49, 0)))]
    assert all(item.order == [Order("head", replies=[1])] for item in items[:-1])
    assert [item.order for item in rearranged(items, [49, 47])] == [[Order("head", [1])], [Order("head", [], [-1])]]
