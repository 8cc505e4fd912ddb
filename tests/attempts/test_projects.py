"""What `record` pays for and keeps, as a project changes."""

import json
import re
import shutil
import subprocess
from datetime import UTC, datetime, timedelta

import pytest

import replayer
from replayer.cli import main

SHARED = """
    pytestmark = pytest.mark.cassette

    @pytest.fixture(scope="session")
    def summary(): return ask("sum up")

    @pytest.mark.parametrize("name", ["one", "two", "three"])
    def test_it(summary, name):
        if name == os.environ.get("CTRL_C"):
            raise KeyboardInterrupt
        ask(name, summary)
"""


def test_one_edited_document_of_six_is_embedded_alone(suite, provider):
    suite.write("""
        @pytest.mark.cassette
        def test_it():
            for text in "a b c d e f".split():
                post("/v1/embeddings", model="m", input=text)
    """)
    suite.passes("record")
    for old, new, paid in [("a b c", "a B c", ["B"]), ("a B c d", "d new c a", ["new"])]:
        suite.edit(old, new)
        provider.requests.clear()
        suite.passes("record")
        assert [request.json["input"] for request in provider.requests] == paid
    assert "5 reused" in suite.last.output
    items = replayer.load(suite.cassettes / "test_it.json").interactions
    assert [item.request.json["input"] for item in items] == ["d", "new", "c", "a", "e", "f"]
    suite.passes("replay")


@pytest.mark.parametrize("is_signed", [False, True])
def test_a_signed_tool_call_is_not_sent_back_from_a_recording(suite, provider, is_signed):
    call = "call_e4136b307fb5acd04dbe1a875731" + "__thought__EjQKMgEMOdbHq3Zk8Xw1Lr7Vn4Tb9Yc2Pd6Sf0Gh" * is_signed
    suite.answer = lambda request: replayer.Reply(tool_calls=[replayer.ToolCall("look", id=call)])
    suite.write("""
        @pytest.mark.cassette
        def test_it():
            message = post("/v1/chat/completions", model="m", messages=[])["choices"][0]["message"]
            post("/v1/chat/completions", model="old", messages=[message])
    """)
    suite.passes("record")
    suite.edit('"old"', '"new"')
    provider.requests.clear()
    suite.passes("record")
    assert (len(provider.requests), call in provider.requests[-1].text) == (1 + is_signed, is_signed)


def git(*words):
    identity = ["-c", "user.name=t", "-c", "user.email=t@example.com", "-c", "commit.gpgsign=false"]
    return subprocess.run(["git", *identity, *words], capture_output=True, check=False).returncode


@pytest.mark.skipif(not shutil.which("git"), reason="git is not installed")
def test_a_merge_conflict_is_named_and_mended(suite):
    suite.write("""
        @pytest.mark.cassette
        def test_it():
            ask("same")
            ask(
                "brief",
                # So that git can merge the two edits.
                "French",
            )
            ask("last")
    """)
    git("init", "-q")
    for branch, edit in [("base", None), ("ours", ("brief", "kind")), ("theirs", ("French", "Dutch"))]:
        git("checkout", "-qB", branch, *["base"] * bool(edit))
        if edit:
            suite.edit(*edit)
        suite.passes("record")
        git("add", "."), git("commit", "-qm", branch)

    def merge(*, is_staged):
        git("reset", "-q", "--hard", "theirs")
        assert git("-c", "merge.conflictStyle=diff3", "merge", "ours") == 1
        if is_staged:  # Only the markers are left to go by.
            git("add", ".")

    merge(is_staged=False)
    replay = suite.run("replay")
    assert replay.status == 1
    assert re.search(r"test_it.json has a merge conflict.\n.*--cassettes=accept`\n.*--cassettes=record`", replay.output)
    for is_staged in (False, True):
        for mode, paid in [("accept", []), ("record", ["kind Dutch"])]:
            merge(is_staged=is_staged)
            assert suite.passes(mode) == paid
            assert ("unverified" in suite.last.output) == (mode == "accept")
            suite.passes("replay")
    # The code of either side needs no call.
    for side in ("ours", "theirs"):
        merge(is_staged=False)
        git("checkout", side, "--", str(suite.path))
        assert suite.passes("record") == []
        suite.passes("replay")


def test_max_age_goes_by_the_oldest_reply(suite):
    suite.write("""
        pytestmark = pytest.mark.cassette
        def test_young(): ask("young")
        def test_old(): ask("old")
        def test_continued(): ask("start"), ask("end")
    """)
    suite.passes("record")
    for name in ("test_old.json", "test_continued.json"):
        document = json.loads(suite.files()[name])
        document["metadata"]["recordedAt"] = f"{datetime.now(UTC) - timedelta(days=40):%Y-%m-%dT%H:%M:%SZ}"
        (suite.cassettes / name).write_text(json.dumps(document))
    suite.edit('"end"', '"finish"')
    assert suite.passes("record", "--max-age=50") == ["finish"]
    assert main(["check", "--max-age=30", str(suite.cassettes / "test_continued.json")]) == 1
    assert suite.passes("record", "--max-age=30") == ["old", "start", "finish"]
    assert suite.passes("record", "--max-age=30") == []
    for mode, days in [("replay", "30"), ("record", "-1"), ("record", "nan")]:
        assert suite.run(mode, f"--max-age={days}").status == pytest.ExitCode.USAGE_ERROR


def test_only_the_last_attempts_subtests_count(suite):
    suite.write("""
        import unittest

        pytestmark = pytest.mark.cassette

        def visit(subtest, skip):
            made = post("/v1/files")["id"]
            for city in ("Atlantis", "Oslo", "Rome"):
                with subtest(city=city):
                    if city == "Atlantis":
                        skip("it has sunk")
                    post("/use", file=made, city=city)

        def test_fixture(subtests): visit(subtests.test, pytest.skip)

        class TestCities(unittest.TestCase):
            def test_it(self): visit(self.subTest, self.skipTest)
    """)
    suite.passes("record")
    # The upload was replayed, so the first attempt's last subtest is refused.
    suite.edit("Rome", "Bern")
    suite.passes("record", "-v", proves=True)
    assert "4 subtests passed" in suite.last.output
    assert all("Bern" in text for text in suite.files().values())
    suite.edit("Bern", "Riga")
    assert suite.run("replay").status == 1


def test_ctrl_c_loses_no_call_of_a_new_shared_fixture_and_rerecord_names_stale_tests(suite, monkeypatch):
    suite.write(SHARED)
    with monkeypatch.context() as patch:
        patch.setenv("CTRL_C", "three")
        assert len(suite.run("record", proves=True).paid) == 3
    assert suite.passes("record", proves=True) == ["three reply0"]
    assert not (suite.cassettes / ".drafts").exists()

    suite.passes("rerecord", "-k", "one", proves=True)
    assert re.search(r"2 test.* no longer replay .*fixture.summary.json:\n.*\[two]\n.*\[three]\n", suite.last.output)
    assert suite.passes("record") == ["two reply4", "three reply4"]


def test_a_fixture_whose_ids_have_new_numbers_is_saved_though_its_replies_are_the_same(suite):
    suite.write("""
        @pytest.fixture(scope="module")
        def file():
            ask("kept")
            ask("dropped")
            return post("/v1/files")["id"]

        @pytest.mark.cassette
        def test_it(file): ask("old", file_id=file)
    """)
    suite.passes("record")
    for old, new in [('ask("dropped")', ""), ('"old"', '"new"')]:
        suite.edit(old, new)
        suite.passes("record")
        suite.passes("replay")


def test_ctrl_c_in_a_fixtures_set_up_leaves_its_draft(suite):
    suite.write(SHARED.replace('return ask("sum up")', 'ask("sum up"); raise KeyboardInterrupt'))
    assert suite.run("record").status == pytest.ExitCode.INTERRUPTED
    assert list(suite.files()) == [".drafts/fixture.summary.json"]
    suite.write(SHARED)
    assert suite.passes("record", "-k", "one") == ["one reply0"]


@pytest.mark.parametrize("mode", ["replay", "record", "rerecord"])
def test_a_recorded_fixture_replays_for_an_unmarked_test(suite, mode):
    suite.write("""
        @pytest.fixture(scope="module")
        def summary(): return ask("sum up")

        @pytest.mark.cassette
        def test_marked(summary): pass

        def test_plain(summary): assert summary == "reply0"
    """)
    suite.passes("record")
    before = suite.files()
    assert (suite.passes(mode, "-k", "plain"), suite.files()) == ([], before)


def test_cassettes_move_when_their_parameters_change_places(suite):
    marks = ['@pytest.mark.parametrize("model", ["a", "b", "gpt_5"])', '@pytest.mark.parametrize("size", [1, 2])']
    body = '\n@pytest.mark.cassette\ndef test_it(model, size): ask("same start"), ask(f"{model} {size}")'
    suite.write("\n".join(marks) + body)
    suite.passes("record")
    suite.write("\n".join(marks[::-1]) + body)
    assert suite.passes("record") == []
    assert set(suite.files()) == {f"test_it[{model}-{size}].json" for model in ("a", "b", "gpt_5") for size in (1, 2)}


def test_a_parameter_of_another_platform_keeps_its_cassette(suite):
    suite.write("""
        @pytest.mark.cassette
        @pytest.mark.parametrize("pair", ["en-fr", "fr-en", "gpt_5", "gone"][:9])
        def test_it(pair): ask(pair)
    """)
    suite.passes("record")
    suite.edit(', "gone"][:9]', "][:1]")
    suite.passes("replay", "--prune-cassettes")
    assert set(suite.files()) == {f"test_it[{pair}].json" for pair in ("en-fr", "fr-en", "gpt_5")}
