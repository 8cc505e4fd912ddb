"""How cost grows with the work: `python -m benchmarks.growth [CASE ...]`.

Each case is a pytest run, made at one size and at ten times that. A figure is the CPU time of the run and its children,
less that of the same case at size 1, which is the cost of starting. Each is the least of its rounds.
`screenshots` gives the peak memory of a replay instead.
"""

import base64
import os
import shutil
import subprocess
import sys
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory

ROUNDS, SCREENSHOTS, SCREENSHOT_BYTES = int(os.environ.get("ROUNDS", "3")), 50, 150_000
ENVIRON = os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
PYTEST = [sys.executable, "-m", "pytest", "-q", "--tb=line", "-p", "no:cacheprovider", "-p", "replayer"]
PROVIDER = [sys.executable, "-m", "replayer", "serve", "provider.yaml", "--"]
RECORD = [*PROVIDER, *PYTEST, "--cassettes=record"]
HEAD = """
import httpx, pathlib, pytest, uuid
pytestmark = pytest.mark.cassette
client = httpx.Client()

def ask(*contents):
    body = {"model": "m", "messages": [{"role": "user", "content": content} for content in contents]}
    assert client.post("https://api.openai.com/v1/chat/completions", json=body).is_success
"""
UUIDS = """
def test_it():
    for number in range({size}):
        ask(f"Ticket {{uuid.uuid4()}} is number {{number}}")
"""
LOOKS = """
def test_it():
    seen = []
    for file in sorted(pathlib.Path().glob("*.b64")):
        seen.append([{"type": "image_url", "image_url": {"url": "data:image/png;base64," + file.read_text()}}])
        ask(*seen)
"""


def usage_of(command, folder, status=0, environ=ENVIRON):
    with (log := folder / "output.txt").open("w") as output:
        child = subprocess.Popen(command, cwd=folder, env=environ, stdout=output, stderr=output)
    _, ending, usage = os.wait4(child.pid, 0)
    child.returncode = os.waitstatus_to_exitcode(ending)
    assert child.returncode == status, log.read_text()[-3000:]
    return usage


def project(folder, tests):
    folder.mkdir(exist_ok=True)
    (folder / "pyproject.toml").write_text("[tool.replayer]")
    (folder / "provider.yaml").write_text("answer_any: It is mild.")
    (folder / "test_it.py").write_text(HEAD + tests)


def suite(folder, size, *, recorded_as="test_ask", place=".", asks="Question"):
    """One-call tests, whose cassettes are made from that of the first."""
    if not (seed := folder.parent / "seed").exists():
        project(seed, "def test_seed(): ask('Question 0')")
        usage_of([*RECORD, "--no-proof"], seed)
    text = (seed / "cassettes/test_it/test_seed.json").read_text()
    project(folder, "".join(f"def test_ask_{number}(): ask('{asks} {number}')\n" for number in range(size)))
    (home := folder / "cassettes/test_it" / place).mkdir(parents=True)
    for number in range(size):
        (home / f"{recorded_as}_{number}.json").write_text(text.replace("Question 0", f"Question {number}"))


def replay(folder, size):
    suite(folder, size)
    return usage_of(PYTEST, folder)


def promotion(folder, size):
    suite(folder, size, place=".drafts")
    return usage_of([*PYTEST, "--cassettes=record"], folder)


def renames(folder, size):
    suite(folder, size, recorded_as="test_former")
    return usage_of([*PYTEST, "--cassettes=record"], folder)


def new_among_orphans(folder, size):
    suite(folder, size, recorded_as="test_former", asks="Riddle")
    return usage_of(PYTEST, folder, status=1)


def proof_with_uuids(folder, size):
    project(folder, UUIDS.format(size=size))
    return usage_of(RECORD, folder)


def screenshots(folder):
    project(folder, LOOKS)
    for number in range(SCREENSHOTS):
        image = b"\x89PNG\r\n\x1a\n" + Random(number).randbytes(SCREENSHOT_BYTES)
        (folder / f"{number:02}.b64").write_bytes(base64.b64encode(image))
    usage_of([*RECORD, "--no-proof"], folder)
    usage, size = usage_of(PYTEST, folder), (folder / "cassettes/test_it/test_it.json").stat().st_size
    megabytes = usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e6 / 1024)
    print(f"{SCREENSHOTS} screenshots in {size / 1e6:.0f} MB replay in {megabytes:.0f} MB, {seconds_in(usage):.1f} s")


def seconds_in(usage):
    return usage.ru_utime + usage.ru_stime


def measure(case, folder, size=100):
    def once(size):
        shutil.rmtree(folder, ignore_errors=True)
        return seconds_in(case(folder, size))

    rounds = [[once(1), once(size), once(10 * size)] for _ in range(ROUNDS)]
    start, small, large = map(min, zip(*rounds, strict=True))
    small, large = small - start, large - start
    figures = f"{size}: {small:5.2f} s, {10 * size}: {large:5.2f} s, {large / small:4.1f} times"
    print(f"{case.__name__:20} start: {start:.2f} s, {figures}", flush=True)


if __name__ == "__main__":
    with TemporaryDirectory() as name:
        for case in (replay, promotion, renames, new_among_orphans, proof_with_uuids, screenshots):
            if case.__name__ in (sys.argv[1:] or [case.__name__]):
                folder = Path(name, case.__name__)
                screenshots(folder) if case is screenshots else measure(case, folder)
