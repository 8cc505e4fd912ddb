import threading
from unittest.mock import ANY

import pytest

import replayer
from replayer import ABSENT, Reply, UsageError, VerificationError
from tests.recordings import URL, exchange


def test_scripts_answer_by_path_ending_and_partial_body(way):
    with way.playing() as replay:
        replay.expect("POST", "/completions", {"model": "a", "seed": ABSENT}, json={"from": "a"})
        replay.expect("POST", "/completions", {"model": ANY}, json=None, status=201, headers={"X-Note": "b"})
        second = way.post({"model": "b", "more": 1})
        assert (second.status_code, second.json(), second.headers["x-note"]) == (201, None, "b")
        assert way.post({"model": "a", "more": 1}).json() == {"from": "a"}


def test_raw_events(way):
    with way.playing() as replay:
        replay.expect("POST", "/completions", events=[{"a": 1}, None, ("ping", {}), b": raw\r\n\r\n", "[DONE]"])
        assert way.pieces({}) == [
            b'data: {"a":1}\n\n',
            b"data: null\n\n",
            b"event: ping\ndata: {}\n\n",
            b": raw\r\n\r\n",
            b"data: [DONE]\n\n",
        ]


def test_a_function_of_the_request(way):
    with way.playing() as replay:
        replay.expect("POST", "/completions", reply=lambda request: Reply(request.json["model"].upper()), times=2)
        texts = [way.post({"model": model}).json()["choices"][0]["message"]["content"] for model in "ab"]
    assert texts == ["A", "B"]


def test_a_function_that_raises_fails_the_test(way):
    with pytest.raises(VerificationError, match="KeyError: 'nope'"), way.playing() as replay:
        replay.expect("POST", "/completions", reply=lambda request: request.json["nope"])
        assert way.post({}).status_code == 400


def test_a_function_that_calls_pytest_fail_fails_the_test(way):
    with pytest.raises(VerificationError, match="Failed: no"), way.playing() as replay:
        replay.expect("POST", "/completions", reply=lambda request: pytest.fail("no"))
        assert way.post({}).status_code == 400


def test_scripts_and_recordings_share_a_playback(way):
    with way.playing(exchange({"n": 1}, ["recorded"])) as replay:
        replay.expect("POST", "/completions", {"n": 2}, json=["scripted"])
        assert [way.post({"n": n}).json() for n in (1, 2)] == [["recorded"], ["scripted"]]


def test_answer_any_answers_only_llm_calls(way):
    with pytest.raises(VerificationError, match=r"/telemetry has no script"), way.playing() as replay:
        replay.answer_any()
        assert way.post({}, "/v1/messages").json()["content"] == [{"type": "text", "text": "OK"}]
        assert way.post({}, "/telemetry").status_code == 400


def test_answer_any_takes_what_scripts_leave(way):
    with way.playing() as replay:
        replay.answer_any("any")
        replay.expect("POST", "/completions", {"n": 2}, reply="scripted")
        texts = [way.post({"n": n}).json()["choices"][0]["message"]["content"] for n in (1, 2, 2)]
    assert texts == ["any", "scripted", "any"]


def test_a_request_only_capture_is_verified_and_gets_default_replies(way):
    call, ping = (replayer.Interaction(exchange({}, url=url).request, None) for url in (URL, "https://llm.test/ping"))
    with way.playing(call, ping):
        assert (way.post({}).json()["object"], way.post({}, "/ping").json()) == ("chat.completion", {})


def test_a_partial_body_that_differs_names_the_path_once(way):
    with pytest.raises(VerificationError) as raised, way.playing() as replay:
        replay.expect("POST", "/completions", {"options": {"strict": ABSENT}})
        way.post({"options": {"strict": False}})
    assert str(raised.value).endswith("  $.options.strict\n    expected: (absent)\n    sent:     false")


def test_an_unplayed_script_fails(way):
    with pytest.raises(VerificationError, match="played 1 of 2 times"), way.playing() as replay:
        replay.expect("POST", "/completions", times=2)
        way.post({})


def test_waiting_for_a_request_from_another_thread(way):
    with way.playing() as replay:
        replay.answer_any()
        worker = threading.Thread(target=way.post, args=({"n": 1},))
        worker.start()
        assert replay.next_request().json == {"n": 1}
        worker.join()
        with pytest.raises(VerificationError, match="Request 2 did not come"):
            replay.next_request(timeout=0.01)


@pytest.mark.parametrize("backend", ["asyncio", "trio"])
def test_waiting_in_an_event_loop(backend):
    import anyio
    import httpx2

    async def main(replay):
        async with httpx2.AsyncClient() as client, anyio.create_task_group() as tasks:
            tasks.start_soon(client.get, "https://llm.test/v1/models?page=2")
            assert (await replay.next_request_async()).query == {"page": "2"}
            tasks.cancel_scope.cancel()
        await replay.wait_for_hangup_async()

    with replayer.use() as replay:
        replay.expect("GET", "/models", json={})
        replay.faults.stall()
        anyio.run(main, replay, backend=backend)


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ({"method": "/completions"}, "not an HTTP method"),
        ({"json": {}, "events": []}, "more than one"),
        ({"frames": []}, "must be WS"),
        ({"path": "/x?a=1"}, "end of a path"),
        ({"times": 0}, "1 or more"),
        ({"method": "WS", "frames": [{"type": "x"}]}, "each of frames"),
        ({"headers": {"a": "b\r\nc: d"}}, "line break"),
    ],
)
def test_a_malformed_script_is_refused_at_once(arguments, complaint):
    with replayer.use() as replay, pytest.raises(UsageError, match=complaint):
        replay.expect(**{"method": "POST", "path": "/x"} | arguments)
