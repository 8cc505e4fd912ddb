"""Whole pytest runs: `python -m benchmarks.pytest_run`.

500 tests on the openai SDK, each with a cassette of its own, under Replayer, vcrpy and cassetter with bodies matched.
Only the plugin under test is loaded, and each figure is one run's CPU time. Then what installing Replayer adds to a run
that uses no cassette: in a project that has nothing to do with it, and in one that has `[tool.replayer]`, where the
guard goes up. The argument `added` gives that alone.
"""

import os
import shutil
import statistics
import subprocess
import sys
import venv
from operator import sub
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.growth import seconds_in, usage_of
from benchmarks.samples import ROOT, cpu_of_children

TESTS, ROUNDS = 500, 15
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
PROJECTS = {"unrelated": "[project]\nname = 'plain'", "configured": "[tool.replayer]\nignore = ['$.seed']"}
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
    """In a new environment, with Replayer's metadata there and hidden by turns. Gives medians of CPU time."""
    venv.create(folder / "environment", with_pip=True)
    programs = folder / "environment" / "bin"
    subprocess.run([programs / "pip", "install", "-q", ROOT], check=True, capture_output=True)
    metadata = next(folder.glob("environment/lib/*/site-packages/llm_replayer-*.dist-info"))
    for name, settings in PROJECTS.items():
        (folder / name).mkdir()
        (folder / name / "pyproject.toml").write_text(settings)
        (folder / name / "test_plain.py").write_text("".join(f"def test_{number}(): pass\n" for number in range(100)))

    def seconds(name):
        command = [programs / "pytest", "-p", "no:cacheprovider"]
        return seconds_in(usage_of(command, folder / name, environ=os.environ))

    def one_round():
        hidden = metadata.rename(folder / "hidden")
        without = seconds("unrelated")
        hidden.rename(metadata)
        return without, *map(seconds, PROJECTS)

    without, *installed = zip(*(one_round() for _ in range(ROUNDS)), strict=True)
    print(f"100 tests with no cassette, Replayer not installed: {statistics.median(without) * 1000:.0f} ms")
    for name, times in zip(PROJECTS, installed, strict=True):
        print(f"  added in a project that is {name}: {statistics.median(map(sub, times, without)) * 1000:.0f} ms")


def main():
    with TemporaryDirectory() as name:
        for tool, setup in () if "added" in sys.argv else TOOLS.items():
            prepare(Path(name, tool), *setup)
            used = cpu_of_children()
            pytest(Path(name, tool), "-p", setup[0])
            print(f"{TESTS} SDK tests, {tool}: {cpu_of_children() - used:.1f} s", flush=True)
        added_by_installing(Path(name))


if __name__ == "__main__":
    main()
