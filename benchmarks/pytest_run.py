"""Whole pytest runs: `python -m benchmarks.pytest_run`.

500 tests on the openai SDK, each with a cassette of its own, under Replayer, vcrpy and cassetter with bodies matched.
Only the plugin under test is loaded. Then what installing Replayer adds to a run that uses no cassette.
"""

import os
import shutil
import statistics
import subprocess
import sys
import venv
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.samples import ROOT, median_seconds

TESTS = 500
SUITE = f"""
import pytest
from openai import OpenAI

@pytest.fixture(scope="module")
def vcr_config():
    return {{"match_on": ["method", "uri", BODY]}}

@pytest.mark.MARKER
@pytest.mark.parametrize("number", range({TESTS}))
def test_chat(number):
    messages = [{{"role": "user", "content": "What is the weather? " * 50}}]
    with OpenAI(api_key="test") as client:
        chunks = client.chat.completions.create(model="gpt-4o", messages=messages, stream=number % 2 == 0)
        assert list(chunks)
"""
# Tool: its plugin, marker, name for body matching, and option to record.
TOOLS = {
    "replayer": ("replayer", "cassette", "", "--cassettes=record"),
    "vcrpy": ("recording", "vcr", "body", "--record-mode=once"),
    "cassetter": ("cassetter", "vcr", "json_body", "--record-mode=once"),
}
ENVIRON = os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}


def pytest(folder, *options, prefix=()):
    command = [*prefix, sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", *options]
    subprocess.run(command, cwd=folder, env=ENVIRON, check=True, capture_output=True)


def prepare(folder, plugin, marker, body, record):
    """Each tool records two tests from a scripted provider, and the others get copies."""
    folder.mkdir()
    (folder / "test_sdk.py").write_text(SUITE.replace("MARKER", marker).replace("BODY", repr(body)))
    (folder / "provider.yaml").write_text(f"answer_any: {'It is mild in Paris today. ' * 10}")
    provider = [sys.executable, "-m", "replayer", "serve", "provider.yaml", "--"]
    pytest(folder, "-p", plugin, record, "test_sdk.py::test_chat[0]", "test_sdk.py::test_chat[1]", prefix=provider)
    recorded = sorted((folder / "cassettes" / "test_sdk").iterdir())
    for number in range(2, TESTS):
        shutil.copy(recorded[number % 2], recorded[0].with_stem(f"test_chat[{number}]"))


def added_by_installing(folder):
    """Two new environments that differ only in Replayer itself take turns."""
    (plain := folder / "plain").mkdir()
    (plain / "pyproject.toml").write_text("[tool.replayer]\nignore = ['$.seed']")
    (plain / "test_plain.py").write_text("".join(f"def test_{number}(): pass\n" for number in range(100)))
    for name in ("with", "without"):
        venv.create(folder / name, with_pip=True)
        subprocess.run([folder / name / "bin" / "pip", "install", "-q", ROOT], check=True, capture_output=True)
    subprocess.run([folder / "without" / "bin" / "pip", "uninstall", "-qy", "llm-replayer"], check=True)

    def seconds(name):
        command = [folder / name / "bin" / "pytest", "-p", "no:cacheprovider"]
        return median_seconds(lambda: subprocess.run(command, cwd=plain, check=True, capture_output=True), 1)

    return statistics.median(seconds("with") - seconds("without") for _ in range(120))


def main():
    with TemporaryDirectory() as name:
        for tool, setup in TOOLS.items():
            prepare(Path(name, tool), *setup)
            seconds = median_seconds(lambda tool=tool, setup=setup: pytest(Path(name, tool), "-p", setup[0]), 3)
            print(f"{TESTS} SDK tests, {tool}: {seconds:.1f} s", flush=True)

        print(f"100 tests with no cassette: {added_by_installing(Path(name)) * 1000:.1f} ms added")


if __name__ == "__main__":
    main()
