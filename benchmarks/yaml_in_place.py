"""What a test pays to read vcrpy's YAML in place: `python -m benchmarks.yaml_in_place`. It needs pytest-recording.

Each real cassette gets one test, which sends its requests through an httpx2 client that was built beforehand, with
bodies compared. A cost is the CPU time of the tests, less that of the same tests on a transport that does nothing.
An untimed first test pays for each tool's imports.
"""

import os
import pickle
import re
import shutil
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.samples import CORPUS
from replayer import CassetteError, load
from replayer.cassette import media_type

ROUNDS = 3
# vcrpy compares these spellings as they are.
NOT_FROM_HTTPX = re.compile(rb"method: post|uri: \S+#")
SUITE = """
import os, pickle, httpx2, pytest

CALLS = pickle.load(open("calls.pickle", "rb"))
nothing = httpx2.MockTransport(lambda request: httpx2.Response(200))
client = httpx2.Client(transport=nothing if os.environ["TOOL"] == "none" else None, trust_env=False)

@pytest.fixture(scope="module")
def vcr_config():
    return {"match_on": ["method", "uri", "body"]}

@pytest.mark.vcr
@pytest.mark.parametrize("number", range(len(CALLS)))
def test_calls(number):
    for method, url, body in CALLS[number]:
        assert client.request(method, url, content=body, headers={"content-type": "application/json"}).is_success
"""
TIMER = """
import pathlib, time, pytest

seconds = []

@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_protocol():
    start = time.process_time()
    yield
    seconds.append(time.process_time() - start)
    return True

def pytest_sessionfinish():
    pathlib.Path("seconds").write_text(" ".join(map(str, seconds[1:])))
"""
# For pydantic-ai's files, which keep JSON bodies as YAML. Like that suite's own, it parses in pure Python.
SERIALIZER = """
import json, yaml

class Parsed:
    def deserialize(text):
        document = yaml.safe_load(text)
        for item in document["interactions"]:
            if "parsed_body" in (sent := item["request"]):
                sent["body"] = json.dumps(sent.pop("parsed_body"))
            if "parsed_body" in (reply := item["response"]):
                reply["body"] = {"string": json.dumps(reply.pop("parsed_body"))}
        return document

@pytest.hookimpl(optionalhook=True)
def pytest_recording_configure(vcr):
    vcr.register_serializer("yaml", Parsed)
"""
PLUGINS = {"none": [], "vcrpy": ["-p", "recording"], "replayer": ["-p", "replayer"]}


def calls_in(path):
    """None unless they are all successful JSON calls, which both tools can play to httpx2."""
    try:
        items = load(path).interactions
    except CassetteError:
        return None
    is_usable = not NOT_FROM_HTTPX.search(path.read_bytes()) and all(
        item.response.status == 200 and item.request.body and media_type(item.request.headers) == "application/json"
        for item in items
    )
    return [(item.request.method, item.request.url, item.request.body) for item in items] if is_usable else None


def prepare(folder, files, conftest):
    (cassettes := folder / "cassettes" / "test_suite").mkdir(parents=True)
    files = [files[0], *files]
    for number, path in enumerate(files):
        shutil.copy(path, cassettes / f"test_calls[{number}].yaml")
    (folder / "calls.pickle").write_bytes(pickle.dumps(list(map(calls_in, files))))
    (folder / "test_suite.py").write_text(SUITE)
    (folder / "conftest.py").write_text(conftest)
    (folder / "pyproject.toml").write_text("[tool.replayer]\nvcr = true\n[tool.pytest.ini_options]\nmarkers = ['vcr']")


def seconds_of_tests(folder, tool):
    environ = os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "TOOL": tool}
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", *PLUGINS[tool]], cwd=folder, env=environ, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout
    return list(map(float, (folder / "seconds").read_text().split()))


def costs(folder):
    """Milliseconds for each test, by tool. Each test counts with its quickest round."""
    rounds = [{tool: seconds_of_tests(folder, tool) for tool in PLUGINS} for _ in range(ROUNDS)]
    best = {tool: list(map(min, *(times[tool] for times in rounds))) for tool in PLUGINS}
    return {tool: 1000 * (sum(times) - sum(best["none"])) / len(times) for tool, times in best.items()}


def suites():
    files = [path for path in sorted((CORPUS / "vcr").glob("*.yaml")) if calls_in(path)]
    parsed = [path for path in files if b"parsed_body:" in path.read_bytes()]
    yield "vcrpy's serializer", [path for path in files if path not in parsed], TIMER
    # A third of them, since vcrpy takes so long.
    yield "the suite's own serializer", parsed[::3], TIMER + SERIALIZER


def main():
    print("| Files read by | Tests | Mean size | vcrpy | Replayer |\n|---|---|---|---|---|")
    for name, files, conftest in suites():
        with TemporaryDirectory() as folder:
            prepare(Path(folder), files, conftest)
            cost = costs(Path(folder))
        size = sum(path.stat().st_size for path in files) / len(files) / 1000
        ours = f"{cost['replayer']:.2f} ms ({cost['replayer'] / cost['vcrpy']:.0%})"
        print(f"| {name} | {len(files)} | {size:.0f} kB | {cost['vcrpy']:.2f} ms | {ours} |", flush=True)


if __name__ == "__main__":
    if not CORPUS.is_dir():
        sys.exit(f"This needs real vcrpy cassettes in {CORPUS / 'vcr'}")
    main()
