"""Format 3 from the outside: its placeholders replay on any day and in any zone, and the text around them counts."""

import os
import re
import shutil
from pathlib import Path

import pytest

from tests.support import LATER, LIBFAKETIME

HERE = Path(__file__).parent
RECORDED = HERE / "format3"
TESTS = sorted(path.name for path in RECORDED.glob("test_suite/test_*.json"))


@pytest.fixture
def run(project, provider, monkeypatch):
    for name in list(os.environ):
        if re.match("AWS_(?!EC2)|GOOGLE_|OPENAI_|.*_API_KEY", name):
            monkeypatch.delenv(name)
    shutil.copy(HERE / "suite3.py", project.path / "test_suite.py")
    project.makepyprojecttoml("[tool.replayer]")
    # pytester makes the project its home too, and the recorder's was another folder.
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(project.mkdir(name.lower())))
    cassettes = shutil.copytree(RECORDED, project.path / "cassettes")

    def run(**variables):
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        result = project.run_tests("--tb=short")
        assert provider.connections == 0
        assert files_in(cassettes) == files_in(RECORDED)
        return result

    return run


def files_in(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*.json")}


def test_they_replay(run):
    run().assert_outcomes(passed=len(TESTS))


@pytest.mark.skipif(not LIBFAKETIME, reason="libfaketime is not installed")
def test_they_replay_on_a_later_day_in_another_zone(run):
    run(**LATER).assert_outcomes(passed=len(TESTS))


@pytest.mark.parametrize("side", ["before", pytest.param("after", marks=pytest.mark.slow)])
def test_a_changed_character_beside_a_placeholder_is_caught(run, side):
    result = run(CHANGED=side)
    outcomes = result.parseoutcomes()
    assert (outcomes["failed"], outcomes.get("passed", 0)) == (len(TESTS), 0)
    output = result.stdout.str()
    assert [name for name in TESTS if not re.search(rf"(differs|frame).*{re.escape(name)}", output)] == []
