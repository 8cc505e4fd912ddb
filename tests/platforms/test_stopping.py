"""Ctrl-C and Ctrl-Break on Windows. They reach every process of the console, the command and the recorder included."""

import httpx
import pytest

import replayer
from replayer.store.drafts import draft_path
from tests.platforms.console import CTRL_BREAK, CTRL_C, Console, windows_only
from tests.support import ROOT

pytestmark = windows_only
either_key = pytest.mark.parametrize("key", [CTRL_C, CTRL_BREAK], ids=["Ctrl-C", "Ctrl-Break"])

CASSETTE = ROOT / "cassettes" / "responses-tool-loop.json"
CALL_AND_WAIT = """
import time, urllib.request
urllib.request.urlopen("https://llm.test/echo", b"{}").read()
print("called", flush=True)
time.sleep(30)
"""
STUBBORN = """
import signal, time
signal.signal(signal.SIGINT, lambda *_: print("staying", flush=True))
print("started", flush=True)
time.sleep(30)
print("outlived both")
"""


@either_key
def test_a_key_is_the_normal_end_of_a_recording(project, key):
    with Console("-m", "replayer", "record", "c.json", "--upstream", "https://llm.test") as console:
        httpx.post(f"{console.wait_for('REPLAYER_URL=')}/echo", json={}, trust_env=False).raise_for_status()
        console.press(key)
        assert console.exit_code() == 0, console.output
    assert len(replayer.load("c.json").interactions) == 1


def test_an_interrupted_command_leaves_a_draft(project):
    with Console("-m", "replayer", "record", "c.json", "--", "python", "-c", CALL_AND_WAIT) as console:
        console.wait_for("called")
        console.press(CTRL_C)
        assert console.exit_code() == 130, console.output
    assert "the command was interrupted" in console.output
    assert not (project.path / "c.json").exists()
    assert len(replayer.load(draft_path(project.path / "c.json")).interactions) == 1


@either_key
def test_a_key_ends_the_server_with_its_verdict(key):
    with Console("-m", "replayer", "serve", CASSETTE) as console:
        console.wait_for("REPLAYER_URL=")
        console.press(key)
        assert console.exit_code() == 1
    assert "0 request(s) replayed" in console.output


def test_a_second_ctrl_c_ends_a_command_that_ignored_the_first():
    with Console("-m", "replayer", "serve", CASSETTE, "--repeat", "--", "python", "-c", STUBBORN) as console:
        console.wait_for("started")
        console.press(CTRL_C)
        console.wait_for("staying")
        console.press(CTRL_C)
        assert console.exit_code() != 0
    assert "outlived both" not in console.output


@pytest.mark.parametrize("key", ["Ctrl-C", "Ctrl-Break"])
def test_an_interrupted_test_leaves_a_draft(project, key):
    program = CALL_AND_WAIT
    if key == "Ctrl-Break":
        # Raised from inside, so that this runs under Wine too.
        program = program.replace("time.sleep(30)", "import signal; signal.raise_signal(signal.SIGBREAK)")
    project.makepyfile(test_it=f"import pytest\n@pytest.mark.cassette\ndef test_it():\n    exec({program!r})")
    with Console("-m", "pytest", "-p", "replayer.pytest_plugin", "-s", "--cassettes=record") as console:
        console.wait_for("called")
        if key == "Ctrl-C":
            console.press(CTRL_C)
        assert console.exit_code() == pytest.ExitCode.INTERRUPTED, console.output
    cassette = project.path / "cassettes" / "test_it" / "test_it.json"
    assert not cassette.exists()
    assert len(replayer.load(draft_path(cassette)).interactions) == 1
