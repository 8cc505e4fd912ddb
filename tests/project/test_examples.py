"""The examples' life cycle, and the main job against a real LLM server where one is running."""

import json
import os
import re
import shutil
import subprocess
import sys
from contextlib import contextmanager

import pytest

from tests.support import LATER, LIBFAKETIME, ROOT

LOOPS = "examples/test_tool_loops.py"


@pytest.fixture
def copy(project):
    for folder in ("examples", "cassettes"):
        shutil.copytree(ROOT / folder, project.path / folder, ignore=shutil.ignore_patterns("node", "__pycache__"))
    project.replayer = lambda *arguments: project.run(sys.executable, "-m", "replayer", *arguments)
    return project


@contextmanager
def stand_in_provider(folder):
    """Answers as the recordings do, whatever the input's items look like. Yields its URL."""
    (folder / "pyproject.toml").write_text("[tool.replayer]\nignore = ['$.input[*].type', '$.messages[*].name']")
    command = [sys.executable, "-m", "replayer", "serve", ROOT / "cassettes", "--repeat"]
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield server.stdout.readline().strip().partition("=")[2]
        finally:
            server.terminate()


@pytest.mark.slow
def test_change_accept_check_and_record(copy, tmp_path, monkeypatch):
    adapter = copy.path / "examples" / "adapter.py"
    adapter.write_text(adapter.read_text().replace('items = [{"role"', 'items = [{"type": "message", "role"'))
    copy.run_tests(LOOPS, "-k", "responses").stdout.fnmatch_lines(["  $.input[[]0].type", "*1 failed*"])

    accepted = copy.run_tests(LOOPS, "--cassettes=accept")
    accepted.stdout.fnmatch_lines(["2 replayed, 1 accepted", "2 unverified*", "request  added $.input[[]*].type*"])
    checked = copy.replayer("check", "cassettes")
    assert checked.ret == 1
    assert re.findall(r"unverified: cassettes/(.*json)", checked.stdout.str()) == ["responses-tool-loop.json"]

    with stand_in_provider(tmp_path) as url:
        adapter.write_text(adapter.read_text().replace("http://127.0.0.1:18081", url))
        monkeypatch.setenv("OPENAI_API_KEY", "sk-" + "Zq8Xw3" * 5)
        copy.run_tests(LOOPS, "-k", "responses", "--cassettes=record").stdout.fnmatch_lines(["1 recorded"])
    assert copy.replayer("check", "cassettes").ret == 0
    copy.run_tests(LOOPS, "-k", "responses").assert_outcomes(passed=1)


def without_timing_and_usage(value):
    if isinstance(value, dict):
        return {
            key: without_timing_and_usage(item)
            for key, item in value.items()
            if key not in ("recordedAt", "timing", "timings", "usage")
        }
    return list(map(without_timing_and_usage, value)) if isinstance(value, list) else value


@pytest.mark.skipif("REPLAYER_LIVE_KEY" not in os.environ, reason="needs llama.cpp running: see cassettes/README.md")
def test_two_live_recordings_differ_only_in_timing_and_usage(copy, monkeypatch):
    key, recordings = os.environ["REPLAYER_LIVE_KEY"], []
    for name in ("OPENAI_API_KEY", "ANTHROPIC_API_KEY"):
        monkeypatch.setenv(name, key)
    for _ in range(2):
        shutil.rmtree(copy.path / "cassettes")
        copy.run_tests(LOOPS, "--cassettes=record").assert_outcomes(passed=3)
        texts = [path.read_text() for path in sorted((copy.path / "cassettes").iterdir())]
        assert not re.search(rf"{key}|[A-Za-z0-9]{{32}}", "".join(texts))
        recordings.append([without_timing_and_usage(json.loads(text)) for text in texts])
    assert recordings[0] == recordings[1]


@pytest.mark.slow
def test_breaking_the_apps_handler_fails_its_tests(copy):
    app = copy.path / "examples" / "app.py"
    app.write_text(app.read_text().replace("{question.country}?", "{question}?"))
    result = copy.run_tests("examples/test_app.py")
    result.assert_outcomes(failed=2, passed=1)
    result.stdout.fnmatch_lines(["  $.messages[[]0].content"])


AGENT = "examples/test_coding_agent.py"


@pytest.mark.skipif(not LIBFAKETIME, reason="libfaketime is not installed")
def test_the_coding_agent_replays_elsewhere_on_a_later_day_without_its_server(copy, monkeypatch):
    (copy.path / "examples" / "tracker.py").unlink()
    for name, value in LATER.items():
        monkeypatch.setenv(name, value)
    copy.run_tests(AGENT).assert_outcomes(passed=1)


@pytest.mark.skipif(os.name != "posix", reason="the agent needs a POSIX shell")
@pytest.mark.parametrize(
    ("old", "new", "place"),
    [
        ('"content": result}', '"content": None if "OK" in result else result}', "$.messages[6].content"),
        ("zip(ids, ", "zip(ids[::-1], ", "$.messages[2].tool_call_id"),
    ],
    ids=["lost result", "swapped ids"],
)
def test_breaking_the_coding_agent_fails_its_test(copy, old, new, place):
    agent = copy.path / "examples" / "coding_agent.py"
    agent.write_text(agent.read_text().replace(old, new))
    result = copy.run_tests(AGENT)
    result.assert_outcomes(failed=1)
    assert f"  {place}" in result.outlines
