"""Cassettes move between systems.

recorded_on/ holds what suite.py recorded on each. To renew this system's, run with REPLAYER_RENEW=1.
"""

import os
import shutil
import sys
from pathlib import Path

import pytest

HERE = Path(__file__).parent
THIS, OTHER = ("windows", "linux") if sys.platform == "win32" else ("linux", "windows")
TESTS = 8


@pytest.fixture
def suite(project, tmp_path_factory, monkeypatch):
    shutil.copy(HERE / "suite.py", project.path / "test_suite.py")
    project.makepyprojecttoml("")
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(tmp_path_factory.getbasetemp() / "home"))
    return project


@pytest.mark.slow
def test_what_records_here_replays_here(suite, provider, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("OPENAI_API_KEY", "sk-" + "Zq8Xw3" * 5)
        suite.run_tests("--cassettes=record").assert_outcomes(passed=TESTS)
    provider.reset()
    suite.run_tests().assert_outcomes(passed=TESTS)
    assert provider.connections == 0
    assert not any(b"\r" in file.read_bytes() for file in suite.path.glob("cassettes/*/*"))
    if os.environ.get("REPLAYER_RENEW"):
        shutil.rmtree(HERE / "recorded_on" / THIS, ignore_errors=True)
        shutil.copytree(suite.path / "cassettes" / "test_suite", HERE / "recorded_on" / THIS, copy_function=shutil.copy)


def test_the_other_systems_cassettes_replay_and_catch_another_path(suite, provider, monkeypatch):
    (folder := suite.path / "cassettes" / "test_suite").mkdir(parents=True)
    for file in (HERE / "recorded_on" / OTHER).iterdir():
        # As Git checks them out on Windows.
        (folder / file.name).write_bytes(file.read_bytes().replace(b"\n", b"\r\n"))
    suite.run_tests().assert_outcomes(passed=TESTS)
    monkeypatch.setenv("FILE_NAME", "other.txt")
    result = suite.run_tests("-k", "test_a_path")
    result.assert_outcomes(failed=3)
    result.stdout.fnmatch_lines(["  $.prompt*"])
    assert provider.connections == 0
