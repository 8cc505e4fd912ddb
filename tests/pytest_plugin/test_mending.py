"""`record` pays only for what changed."""

import asyncio
import re
import subprocess
import sys
from contextlib import suppress
from types import SimpleNamespace

import pytest

import replayer
from replayer import Reply, ToolCall, Usage
from replayer.cassette.order import busy_periods
from replayer.runs import under_way

HELPERS = """
    pytestmark = pytest.mark.cassette
    MORE = bool(os.environ.get("MORE"))
    CHAT = "https://llm.test/v1/chat/completions"

    def say(text):
        return {"model": "m", "messages": [{"role": "user", "content": text}]}

    def chat(text):
        return ask(say(text), "/v1/chat/completions")["choices"][0]["message"]
"""


@pytest.fixture
def project(project, provider, monkeypatch):
    write_tests = project.write_tests
    project.write_tests = lambda source, **more: write_tests(HELPERS + source, **more)

    def record(*options, more=False, **outcomes):
        """Returns the result, with the requests that went live."""
        provider.requests.clear()
        monkeypatch.setenv("MORE", "1" * more)
        result = project.run_tests("--cassettes=record", *options)
        result.assert_outcomes(**outcomes)
        result.calls = list(provider.requests)
        return result

    project.record = record
    return project


def said(result):
    return [call.json["messages"][-1]["content"] if "chat" in call.path else call.path for call in result.calls]


def files(project):
    return {path: path.read_bytes() for path in (project.path / "cassettes").rglob("*.json")}


def test_an_added_turn_costs_one_call_and_gets_ids_of_its_own(project, provider):
    provider.reply = Reply(tool_calls=[ToolCall("look")], usage=Usage(1000, 7))
    provider.headers = {"set-cookie": "visit=Zq8Xw3Zq8Xw3Zq8Xw3; Path=/"}
    project.write_tests("""
    import httpx, uuid

    def test_turns():
        client = httpx.Client(headers={"authorization": "Bearer " + os.environ["ACME_TOKEN"]})
        body = say("go") | {"metadata": {}, "session_id": str(uuid.uuid4())}
        for turn in range(2 + MORE):
            message = client.post(CHAT, json=body).raise_for_status().json()["choices"][0]["message"]
            result = {"role": "tool", "tool_call_id": message["tool_calls"][0]["id"], "content": str(turn)}
            body["messages"] += [message, result]
        assert not os.environ.get("FAIL")
    """)
    project.record(passed=1).stdout.fnmatch_lines(["m: 2 live calls (2,000 tokens in, 14 out)"])
    result = project.record(more=True, passed=1)
    result.stdout.fnmatch_lines(["m: 1 live call (1,000 tokens in, 7 out), 2 reused"])
    (call,) = result.calls
    assert call.headers["authorization"] == f"Bearer {project.key}"
    assert "cookie" not in call.headers
    items = replayer.load(project.cassettes / "test_turns.json").interactions
    assert len({item.response.json["choices"][0]["message"]["tool_calls"][0]["id"] for item in items}) == 3
    assert len({item.request.json["session_id"] for item in items}) == 1
    project.run_tests().assert_outcomes(passed=1)

    assert project.record(passed=1).calls == []
    assert len(replayer.load(project.cassettes / "test_turns.json").interactions) == 2


@pytest.mark.slow
def test_with_no_change_the_recorder_is_not_started_and_nothing_is_written(project, monkeypatch):
    project.write_tests("""
    @pytest.fixture(scope="session")
    def quiet(): pass

    def test_calls(quiet): chat("a"), ask({})
    def test_silent(quiet): pass
    def test_scripted(replay): replay.answer_any(); chat("b")

    def test_last():
        from replayer.session.recording import live
        assert bool(live._recorders) != MORE
    """)
    project.record(passed=4)
    before = files(project)
    assert "live call" not in project.record(more=True, passed=4).stdout.str()
    assert files(project) == before


@pytest.mark.slow
def test_every_way_in_goes_live_midway(project):
    project.write_tests("""
    import asyncio, httpx, subprocess, sys
    from websockets.sync.client import connect

    def by_socket(): chat("socket")
    def by_shortcut(): httpx.post(CHAT, json=say("shortcut")).raise_for_status()
    def by_async(): asyncio.run(httpx.AsyncClient().post(CHAT, json=say("async"))).raise_for_status()

    def by_chunks():
        urllib.request.urlopen(urllib.request.Request(CHAT, iter([json.dumps(say("chunks")).encode()]))).read()

    def by_child():
        code = f"import client; client.ask({say('child')}, '/v1/chat/completions')"
        subprocess.run([sys.executable, "-c", code], check=True)

    def by_websocket():
        with connect("wss://llm.test/socket") as socket:
            socket.send("{}")
            assert "Sunny" in socket.recv(20)

    @pytest.mark.parametrize("way", [by_socket, by_shortcut, by_async, by_chunks, by_child, by_websocket])
    def test_way(way):
        chat("start")
        if MORE:
            way()

    @pytest.mark.cassette(upstream="https://llm.test")
    def test_base_url(replay):
        for text in ["start", "base"][: 1 + MORE]:
            httpx.post(replay.url + "/v1/chat/completions", json=say(text)).raise_for_status()
    """)
    project.record(passed=7)
    assert said(project.record(more=True, passed=7)) == [
        "socket",
        "shortcut",
        "async",
        "chunks",
        "child",
        "/socket",
        "base",
    ]
    project.run_tests().assert_outcomes(passed=7)


@pytest.mark.slow
def test_the_recorder_starts_midway_under_gevent(project):
    pytest.importorskip("gevent")
    project.makeconftest("from gevent import monkey; monkey.patch_all()")
    project.write_tests("""
    def test_a(): chat("a"), MORE and chat("b")
    """)
    project.record(passed=1)
    assert said(project.record(more=True, passed=1)) == ["b"]


@pytest.mark.slow
def test_a_test_that_mocks_processes_can_go_live(project):
    project.write_tests("""
    def test_a(monkeypatch): monkeypatch.setattr("subprocess.Popen", None), chat("a")
    """)
    assert said(project.record(passed=1)) == ["a"]


@pytest.mark.slow
def test_what_only_the_provider_can_make_is_never_sent_from_a_recording(project, provider):
    provider.reply = Reply("Hi", reasoning="Hm", signature="c2lnbmVkQnlUaGVQcm92aWRlcjEyMzQ1Njc4OTBhYmNYWVo=")
    project.write_tests("""
    import replayer

    def test_signature():
        body = say("signed") | {"max_tokens": 9}
        content = ask(body, "/v1/messages")["content"]
        if MORE:
            ask(body | {"messages": [*body["messages"], {"role": "assistant", "content": content}]}, "/v1/messages")

    def test_signature_that_is_not_sent_back():
        for text in ["one", "two"][: 1 + MORE]:
            ask(say(text) | {"max_tokens": 9}, "/unsent/v1/messages")

    def test_stored_response():
        made = ask({"model": "m", "input": "a"}, "/v1/responses")["id"]
        MORE and ask({"model": "m", "previous_response_id": made}, "/v1/responses")

    def test_upload():
        chat("before")
        made = ask({}, "/v1/files")["id"]
        chat("between")
        MORE and chat("last") and ask({"file": made}, "/use")

    def test_dropped_write():
        MORE or ask({}, "/add")
        ask({}, "/total")
    """)
    project.makepyfile(
        test_unmarked="""
        import replayer
        from test_it import MORE, ask, chat

        def test_block():
            with replayer.use("block.json"):
                ask({}, "/block"), MORE and chat("block")
        """
    )
    project.record(passed=6)
    result = project.record(more=True, passed=6)
    assert said(result) == [
        *["/v1/messages"] * 2,
        "/unsent/v1/messages",
        *["/v1/responses"] * 2,
        *["/v1/files", "last", "/use"],
        "/total",
        *["/block", "block"],
    ]
    assert provider.reply.signature in result.calls[1].text
    assert not re.search(r"0{12}", "".join(call.text for call in result.calls))
    assert [item.request.path for item in replayer.load(project.cassettes / "test_upload.json").interactions] == [
        *["/v1/chat/completions", "/v1/files", "/v1/chat/completions", "/v1/chat/completions", "/use"]
    ]
    project.run_tests().assert_outcomes(passed=6)


@pytest.mark.slow
def test_calls_that_overlap_are_reused_and_still_overlap(project, provider):
    provider.barrier = asyncio.Barrier(2)
    project.write_tests("""
    import asyncio, httpx

    def at_once(*texts):
        async def send():
            async with httpx.AsyncClient() as client:
                await asyncio.gather(*(client.post(CHAT, json=say(f"{text} together")) for text in texts))
        asyncio.run(send())

    def test_a():
        at_once("a", "b")
        chat("between")
        at_once("c", "new" if MORE else "old")
    """)
    project.record(passed=1)
    provider.barrier = SimpleNamespace(wait=lambda: asyncio.sleep(0.3))
    assert said(project.record(more=True, passed=1)) == ["new together"]
    items = replayer.load(project.cassettes / "test_a.json").interactions
    assert len(items) == 5
    assert range(3, 5) in busy_periods(items)


@pytest.mark.slow
def test_outside_pytest_a_block_goes_live_midway_or_asks_to_be_recorded_whole(project, provider):
    project.makepyfile(
        script="""
        import sys, replayer, client
        with replayer.use("c.json", mode="record"):
            for path in sys.argv[1:]:
                client.ask({"model": "m", "messages": []}, path)
        """
    )
    paths = ["/v1/chat/completions", "/upload", "/use"]
    results = [project.run(sys.executable, "script.py", *paths[:count]) for count in (1, 2, 3)]
    assert [result.ret for result in results] == [0, 0, 1]
    assert [request.path for request in provider.requests] == paths[:2]
    results[2].stderr.fnmatch_lines(['*Record it whole with replayer.use(..., mode="rerecord")'])


def test_nothing_is_paid_for_by_accident(project):
    project.write_tests("""
    @pytest.fixture
    def tidy():
        yield
        MORE and swallow({"after": "a failure"})

    def test_own_failure(tidy):
        chat("a")
        assert not MORE

    def test_fallback_after_a_fault(replay):
        MORE and replay.faults.status(500)
        try:
            chat("a")
        except OSError:
            chat("fallback")

    @pytest.mark.xfail
    def test_expected_failure(): chat(str(MORE)); assert False

    @pytest.mark.cassette("shared.json")
    @pytest.mark.parametrize("is_second", [False, True])
    def test_shared(is_second): chat(str(MORE and is_second))
    """)
    project.record(passed=4, xfailed=1)
    before = files(project)
    result = project.record(more=True, passed=1, failed=3, xfailed=1)
    assert (result.calls, files(project)) == ([], before)
    result.stdout.fnmatch_lines(["*test_fallback_after_a_fault --cassettes=rerecord*"])


@pytest.mark.slow
def test_a_failure_after_going_live_leaves_the_old_cassette(project):
    project.write_tests("""
    def test_a(): assert chat("a") and not (MORE and chat("b"))
    """)
    project.record(passed=1)
    path = project.cassettes / "test_a.json"
    before = path.read_bytes()
    assert said(project.record(more=True, failed=1)) == ["b"]
    assert path.read_bytes() == before
    assert len(replayer.load(project.cassettes / ".drafts" / path.name).interactions) == 2


def test_the_key_goes_nowhere_on_a_cassettes_word_alone(project, monkeypatch):
    project.write_tests("""
    import httpx

    def test_a():
        url = os.environ.get("OPENAI_BASE_URL", "https://llm.test/v1") + "/chat/completions"
        for text in ["a", "b"][: 1 + MORE]:
            httpx.post(url, json=say(text)).raise_for_status()
    """)
    monkeypatch.setenv("OPENAI_BASE_URL", "https://old-gateway.test/v1")
    project.record(passed=1)
    monkeypatch.delenv("OPENAI_BASE_URL")
    assert [call.headers["host"] for call in project.record(more=True, passed=1).calls] == ["llm.test"] * 2


@pytest.mark.parametrize("mode", ["record", "rerecord"])
def test_no_call_is_made_if_its_cassette_cannot_be_written(project, provider, mode):
    project.write_tests("""
    def test_a(): open("cassettes", "w").close(), chat("a")
    """)
    result = project.run_tests(f"--cassettes={mode}")
    result.assert_outcomes(failed=1)
    result.stdout.fnmatch_lines(["*test_a.json can't be written*"])
    assert provider.requests == []


@pytest.mark.slow
def test_renamed_tests_and_fixtures_take_their_orphans(project):
    source = """
    @pytest.fixture(scope="module")
    def file(): return ask({})["id"]

    @pytest.mark.parametrize("n", [1, 2])
    def test_old(file, n): chat("same start"), ask({"file": file, "n": n})
    """
    project.write_tests(source)
    project.record(passed=2)
    (project.path / "test_it.py").unlink()
    project.write_tests(source.replace("test_old", "test_new"), name="test_moved")
    assert project.record("test_moved.py::test_new", passed=2).calls == []
    assert sorted(path.relative_to(project.cassettes.parent).as_posix() for path in files(project)) == [
        f"test_moved/{name}.json" for name in ("fixture.file", "test_new[1]", "test_new[2]")
    ]
    assert not project.cassettes.exists()
    project.run_tests().assert_outcomes(passed=2)


@pytest.mark.slow
def test_a_session_fixture_goes_live_only_for_the_test_that_needs_its_id(project):
    project.makeconftest("""
        import pytest
        from client import ask

        @pytest.fixture(scope="session")
        def file():
            ask({"model": "m", "messages": [{"role": "user", "content": "fixture"}]}, "/v1/chat/completions")
            made = ask({}, "/upload")["id"]
            yield made
            ask({"file": made}, "/delete")
    """)
    old = """
    def test_old(file): ask(say("old") | {"file_id": file}, "/v1/chat/completions")
    """
    project.write_tests(old, name="test_a")
    project.write_tests(old, name="test_z")
    project.record(passed=2)
    before = files(project)
    project.write_tests('\n    def test_plain(file): chat("plain")\n', name="test_b")
    assert said(project.record(passed=3)) == ["plain"]
    project.write_tests(old.replace("old", "new"), name="test_c")
    result = project.record(passed=4)
    assert said(result) == ["/upload", "new", "/delete"]
    assert result.calls[1].json["file_id"] == result.calls[2].json["file"]
    assert before.items() <= files(project).items()
    project.run_tests().assert_outcomes(passed=4)


@pytest.mark.slow
def test_tests_that_ran_before_a_fixture_changed_are_mended_too(project, provider):
    source = """
    @pytest.fixture(scope="module")
    def file(): return ask({}, "/upload")

    def test_quotes(file): chat(file["text"])
    """
    project.write_tests(source)
    project.record(passed=1)
    provider.overrides = {"text": "Rainy"}
    project.write_tests(source + '\n    def test_new(file): ask({"file": file["id"]}, "/use")\n')
    result = project.record(passed=2)
    assert said(result) == ["/upload", "Rainy", "/use"]
    result.stdout.fnmatch_lines(["recorded cassettes/test_it/test_quotes.json"])
    project.run_tests().assert_outcomes(passed=2)


@pytest.mark.slow
def test_xdist_adds_up_what_its_workers_spent(project, provider):
    provider.reply = Reply("Hi", usage=Usage(10, 1))
    project.write_tests("""
    @pytest.mark.parametrize("n", range(4))
    def test_a(n): chat(str(n))
    """)
    result = project.record("-p", "xdist", "-n", "2", passed=4)
    result.stdout.fnmatch_lines(["m: 4 live calls (40 tokens in, 4 out)"])


@pytest.mark.slow
def test_a_first_recording_that_broke_off_goes_on_from_its_draft(project, provider, monkeypatch):
    project.write_tests("""
    import uuid

    def test_story():
        job = uuid.uuid4()
        chat(f"one {job}")
        chat(f"two {job}")
        assert MORE
        chat(f"three {job}")
    """)
    # The second run gets fresh replies, since the first one's may be why it failed.
    for more, calls in [("", 2), ("", 4), ("1", 5)]:
        monkeypatch.setenv("MORE", more)
        project.run_tests("--cassettes=record").assert_outcomes(passed=bool(more), failed=not more)
        assert len(provider.requests) == calls
    project.run_tests().assert_outcomes(passed=1)


@pytest.mark.parametrize("cause", ["code", "provider"])
@pytest.mark.slow
def test_added_turns_that_broke_off_are_not_paid_for_again(project, provider, monkeypatch, cause):
    project.write_tests("""
    def test_story():
        chat("one")
        if MORE:
            chat("two")
            assert os.environ["BROKEN"] != "code"
            chat("three together")
    """)

    async def fail():
        provider.status = 500

    provider.barrier = SimpleNamespace(wait=fail)
    project.record(passed=1)
    monkeypatch.setenv("BROKEN", cause)
    project.record(more=True, failed=1)
    monkeypatch.setenv("BROKEN", "")
    provider.reset()
    assert said(project.record(more=True, passed=1)) == ["three together"]
    project.run_tests().assert_outcomes(passed=1)
    assert not (project.cassettes / ".drafts").exists()


@pytest.mark.slow
def test_a_change_that_is_taken_back_leaves_the_cassette_to_answer(project):
    project.write_tests("""
    def test_a():
        chat("one"), chat("new" if MORE else "old")
        assert not MORE
    """)
    project.record(passed=1)
    project.record(more=True, failed=1)
    assert project.record(passed=1).calls == []


@pytest.mark.parametrize("has_cassette", [False, True])
@pytest.mark.slow
def test_a_draft_that_fails_stable_prefix_is_paid_for_once(project, has_cassette):
    project.write_tests("""
    @pytest.mark.cassette(stable_prefix=True)
    def test_a():
        messages = [{"role": "user", "content": "one"}]
        for system in ["a", "b"][: 1 + MORE]:
            body = {"model": "m", "messages": [{"role": "system", "content": system}, *messages]}
            messages += [ask(body, "/v1/chat/completions")["choices"][0]["message"], {"role": "user", "content": "two"}]
    """)
    if has_cassette:
        project.record(passed=1)
    project.record(more=True, failed=1)
    result = project.record(more=True, failed=1)
    assert (result.calls, "stable_prefix: requests[1]" in result.stdout.str()) == ([], True)


@pytest.mark.slow
def test_a_renamed_class_takes_its_fixtures_cassette(project):
    source = """
    class TestOld:
        @pytest.fixture(scope="class")
        def file(self): return ask({})["id"]

        def test_a(self, file): ask({"file": file})
    """
    project.write_tests(source)
    project.record(passed=1)
    project.write_tests(source.replace("Old", "New"))
    assert project.record(passed=1).calls == []
    assert sorted(path.name for path in files(project)) == ["TestNew.test_a.json", "fixture.TestNew.file.json"]


@pytest.mark.slow
def test_a_suggested_command_has_the_options_that_pytest_needs(project):
    project.makepyfile(extra="import pytest\n@pytest.fixture\ndef word(): return 'a'")
    project.makefile(".ini", other="[pytest]\npython_functions = check_*\npythonpath = .")
    project.write_tests("\n    def check_a(word): chat(word)\n")
    output = project.run_tests("-c", "other.ini", "-pextra", "--rootdir=.", "-x").stdout.str()
    (command,) = set(re.findall(r"Record it with `pytest (.*?)`", output))
    assert "-x" not in command.split()
    project.run_tests(*command.split()).assert_outcomes(passed=1)


@pytest.mark.slow
def test_a_cassette_is_never_emptied_and_dropped_calls_are_counted(project):
    project.write_tests("""
    import pdb, sys

    def test_silent(): MORE or chat("a")

    def test_fewer():
        chat("a"), MORE or (chat("b"), chat("c"))
        if any(word.startswith("--replayer-proof") for word in sys.argv):
            breakpoint(), pdb.set_trace(), pytest.set_trace()
    """)
    project.record(passed=2)
    silent = project.cassettes / "test_silent.json"
    before = silent.read_bytes()
    result = project.record(more=True, passed=1, failed=1)
    result.stdout.fnmatch_lines(["2 recorded call(s) dropped from 1 cassette(s)", "*test_fewer.json: dropped 2 *"])
    assert silent.read_bytes() == before
    subprocess.run(re.findall("delete the cassette with `(.*)`", result.stdout.str())[0], shell=True, check=True)
    project.run_tests().assert_outcomes(passed=2)


@pytest.mark.parametrize("mode", ["record", "accept", "rerecord"])
@pytest.mark.parametrize("logs_in", [False, True])
def test_a_block_that_makes_no_call_keeps_its_cassette(project, mode, logs_in):
    import httpx

    def log_in():
        httpx.post("https://shop.test/oauth/token", data={"grant_type": "client_credentials"})

    path = project.path / "c.json"
    with replayer.use(path, mode="record"):
        log_in()
        httpx.post("https://shop.test/echo", json={})
    before = path.read_bytes()
    with suppress(replayer.VerificationError), replayer.use(path, mode=mode):
        if logs_in:
            log_in()
    outcome = under_way[-1].outcomes.pop()
    assert "delete the cassette" in (outcome.notes[0] if mode == "rerecord" else outcome.failure)
    assert path.read_bytes() == before
