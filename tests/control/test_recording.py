"""The modes, through the control API."""

import json
from contextlib import ExitStack

import httpx
import pytest

import replayer

pytest.importorskip("mitmproxy")

KEY = "sk-proj-" + "Zq8Xw3" * 6


@pytest.fixture
def suite(serve, provider, tmp_path):
    """Starts a server. Its `run` is one try of a test that asks these questions, and gives the verdict."""
    with ExitStack() as clients:

        def start(*arguments):
            served = serve("--control", "cassettes", *arguments)
            client = served.client = clients.enter_context(httpx.Client(timeout=60))
            served.api = f"{served.url}/__replayer/playbacks"

            def run(*questions, passed=True, **opening):
                opening = {"cassette": "c.json", "upstream": f"http://127.0.0.1:{provider.port}"} | opening
                playback = client.post(served.api, json=opening).raise_for_status().json()
                for question in questions:
                    body = {"model": "m", "messages": [{"role": "user", "content": question}]}
                    client.post(f"{playback['url']}/v1/chat/completions", json=body, headers={"x-api-key": KEY})
                return client.delete(f"{served.api}/{playback['id']}", params={"passed": passed}).json()

            served.run = run
            return served

        yield start


def questions_in(path):
    return [json.loads(item.request.body)["messages"][0]["content"] for item in replayer.load(path).interactions]


def test_a_cassette_from_draft_to_accepted_change(suite, provider, tmp_path):
    served, path = suite("--cassettes=record"), tmp_path / "cassettes" / "c.json"
    draft = path.parent / ".drafts" / "c.json"
    served.run("stale", passed=False)
    assert (path.exists(), questions_in(draft)) == (False, ["stale"])
    assert served.run("one")["again"]
    assert "again" not in served.run("one", passed=False)
    assert served.run("one") == {"ok": True, "problems": []}
    assert (len(provider.requests), draft.exists(), KEY in path.read_text()) == (2, False, False)

    assert "only replays it" in served.run("another test's")["message"]
    assert served.run("one", "two", mode="record")["ok"]
    assert (len(provider.requests), questions_in(path)) == (3, ["one", "two"])
    assert served.run("one", "2", mode="accept")["ok"]
    assert (len(provider.requests), questions_in(path)) == (3, ["one", "2"])

    left_open = served.client.post(served.api, json={"cassette": "open.json"})
    said = served.stop()[0]
    assert left_open.status_code == 201
    for words in ("1 promoted from a draft", "1 accepted", "3 live call", "open.json was never closed"):
        assert words in said


def test_drift_goes_live_fails_on_a_new_shape_and_writes_nothing(suite, provider, tmp_path):
    served, folder = suite("--cassettes=drift"), tmp_path / "cassettes"
    assert served.run("one", mode="record")["ok"]
    before = (folder / "c.json").read_bytes()
    provider.reply = replayer.Reply("Other words")
    assert served.run("one") == {"ok": True, "problems": []}
    provider.status = 500
    assert "no longer have the recorded shape" in served.run("one")["message"]
    said, code = served.stop()
    assert (code, len(provider.requests), "no longer have the recorded shape" in said) == (1, 3, True)
    assert [path.read_bytes() for path in folder.rglob("*")] == [before]


def test_off_goes_live_and_neither_reads_nor_writes(suite, provider, tmp_path):
    served, folder = suite("--cassettes=off"), tmp_path / "cassettes"
    assert served.run("one", mode="record")["ok"]
    before = (folder / "c.json").read_bytes()
    assert served.run("changed")["ok"]
    assert served.run("new", cassette="new.json")["ok"]
    assert served.run("unnamed", cassette=None)["ok"]
    assert [request.headers["x-api-key"] for request in provider.requests] == [KEY] * 4
    assert (served.stop()[1], [path.read_bytes() for path in folder.rglob("*")]) == (0, [before])


def test_offline_allows_no_live_mode_and_rerecord_replaces_only_cassettes(suite, tmp_path):
    (tmp_path / "cassettes").mkdir()
    (tmp_path / "cassettes" / "package.json").write_text("{}")
    served = suite("--cassettes=offline")
    for opening, words in (({"mode": "record"}, "offline"), ({"mode": "recrod"}, "is not one of")):
        assert words in served.client.post(served.api, json=opening).json()["error"]
    served = suite()
    refused = served.client.post(served.api, json={"mode": "rerecord", "cassette": "package.json"})
    assert "left alone" in refused.json()["error"]


def test_a_test_that_sends_nothing_fails_at_once_and_keeps_its_cassette(suite, tmp_path):
    served, path = suite("--cassettes=record"), tmp_path / "cassettes" / "c.json"
    served.run("one")
    playback = served.client.post(served.api, json={"cassette": "c.json", "mode": "record"}).json()
    verdict = served.client.delete(f"{served.api}/{playback['id']}", params={"provisional": True}).json()
    assert "delete the cassette" in verdict["message"]
    assert questions_in(path) == ["one"]
