"""What a released Replayer recorded replays for ever, for someone with no account, and still catches a change."""

import os
import re
import shutil
from pathlib import Path

import pytest

HERE = Path(__file__).parent
RECORDED = HERE / "format2"
TESTS = 33


@pytest.fixture
def cassettes(project, monkeypatch):
    for name in list(os.environ):
        if re.match("AWS_(?!EC2)|GOOGLE_|OPENAI_|ANTHROPIC_|AZURE_|.*_API_KEY", name):
            monkeypatch.delenv(name)
    shutil.copy(HERE / "suite2.py", project.path / "test_suite.py")
    project.makepyprojecttoml("[tool.replayer]")
    # pytester makes the project its home too, and the recorder's was another folder.
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(project.mkdir(name.lower())))
    return shutil.copytree(RECORDED, project.path / "cassettes" / "test_suite", ignore=shutil.ignore_patterns("drafts"))


def files_in(folder):
    return {path.name: path.read_bytes() for path in folder.glob("*.json")}


def test_they_replay_and_are_not_rewritten(project, cassettes, provider):
    project.run_tests("-k", "not test_draft").assert_outcomes(passed=TESTS - 1)
    assert provider.connections == 0
    assert files_in(cassettes) == files_in(RECORDED)


@pytest.mark.slow
def test_a_changed_request_is_caught(project, cassettes, provider, monkeypatch):
    shutil.copy(RECORDED / "drafts" / "test_draft.json", cassettes)
    monkeypatch.setenv("CHANGED", "1")
    result = project.run_tests("--tb=short")
    outcomes = result.parseoutcomes()
    assert (outcomes["failed"], outcomes.get("passed", 0)) == (TESTS, 0)
    for name in files_in(cassettes):
        if not name.startswith("fixture.") or name == "fixture.child.json":
            assert re.search(rf"(differs|frame).*{re.escape(name)}", result.stdout.str()), name
    assert provider.connections == 0


def test_the_draft_is_promoted_with_no_live_call(project, cassettes, provider):
    shutil.copytree(RECORDED / "drafts", cassettes / ".drafts")
    project.run_tests("--cassettes=record", "-k", "test_draft").assert_outcomes(passed=1)
    assert provider.connections == 0
    assert (cassettes / "test_draft.json").exists()
    assert not files_in(cassettes / ".drafts")
