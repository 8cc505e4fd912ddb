"""What a test costs on each common client, beside cassetter and vcrpy: `python -m benchmarks.per_client`.

The calls are real JSON requests and replies, and each test has a cassette of its own. Each tool records them from
`replayer serve`, and replays them with bodies verified, in a process that has no other tool's plugin. Clients are built
beforehand. The figures are CPU times: medians over the tests, and the least of the rounds.
The tools take turns in each round. In the `imported` blocks Replayer plays what `replayer import` made of vcrpy's
files, and each block has an aiohttp session of its own.
"""

import json
import os
import shutil
import statistics
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.clients import CHAT, CLIENTS, MODEL, REPLY_HEADERS
from benchmarks.samples import ROOT, json_cassettes
from replayer.cassette import Cassette, Interaction, Request, Response
from replayer.cassette.writer import encode_cassette

TESTS, ROUNDS = 20, int(os.environ.get("ROUNDS", "3"))
CALLS = (1, 10)
WHOLE_CALLS, BLOCKS = 3, ("own", "imported")
NOTHING = "nothing"
# Each tool's plugin, its marker, how it opens a cassette by itself, and the options with which it records.
TOOLS = {
    NOTHING: ([], "", "nullcontext()", []),
    "replayer": (
        ["-p", "replayer.pytest_plugin"],
        "@pytest.mark.cassette",
        "__import__('replayer').use(path + '.json', mode={'all': 'record', 'none': 'replay'}[MODE])",
        ["--cassettes=record", "--no-proof"],
    ),
    "cassetter": (
        ["-p", "cassetter.pytest_plugin"],
        "@pytest.mark.vcr(match_on=JSON_PARTS)",
        "__import__('cassetter').use_cassette(path + '.yaml', record_mode=MODE, match_on=JSON_PARTS)",
        ["--record-mode=all"],
    ),
    "vcrpy": (
        ["-p", "pytest_recording.plugin"],
        "@pytest.mark.vcr(match_on=PARTS)",
        "__import__('vcr').use_cassette(path + '.yaml', record_mode=MODE, match_on=PARTS)",
        ["--record-mode=all"],
    ),
}

CONFTEST = """
import json, time, pytest
seconds = {}

def pytest_runtestloop(session):
    for item, following in zip(session.items, [*session.items[1:], None]):
        start = time.process_time()
        session.config.hook.pytest_runtest_protocol(item=item, nextitem=following)
        seconds.setdefault("{client} {calls}".format(**item.callspec.params), []).append(time.process_time() - start)
    json.dump(seconds, open("seconds.json", "w"))
    return True
"""
COMMON = """
import json, sys, time
from contextlib import nullcontext
from pathlib import Path
from benchmarks.clients import CLIENTS, read_calls

PARTS, JSON_PARTS = ["method", "uri", "body"], ["method", "uri", "json_body"]
REPLIES = read_calls(Path("../calls.json"))
BODIES = list(REPLIES) * 10
POSTS = {{name: build({idle}) for name, build in CLIENTS.items()}}

def play(client, calls, number):
    start = number * len(REPLIES) // {tests}
    assert all(reply.startswith(b"{{") for reply in POSTS[client](BODIES[start : start + calls]))
"""
UNDER_PYTEST = """
import pytest

{marker}
@pytest.mark.parametrize("number", range({tests}))
@pytest.mark.parametrize("calls", {calls})
@pytest.mark.parametrize("client", CLIENTS)
def test_calls(client, calls, number):
    play(client, calls, number)
"""
ALONE = """
import benchmarks.clients
MODE, KIND, seconds = *sys.argv[1:], {{}}
if KIND == "imported":
    POSTS["aiohttp"] = benchmarks.clients.by_aiohttp({idle}, is_new_each_time=True)
for client in CLIENTS:
    for number in range({tests}):
        start, path = time.process_time(), f"{{KIND}}/{{client}}-{{number}}"
        with {opening}:
            play(client, {whole}, number)
        seconds.setdefault(f"{{client}} {{KIND}}", []).append(time.process_time() - start)
json.dump(seconds, open("seconds.json", "w"))
"""


def real_calls():
    """First turns, which quote no id of an earlier reply, in an order that mixes small and large."""
    firsts = (cassette.interactions[0] for cassette in json_cassettes())
    pairs = {item.request.text: item.response.text for item in firsts if item.response.body.startswith(b"{")}
    return sorted(pairs.items(), key=lambda pair: len(pair[0]) % 101)


def write_projects(folder, calls):
    (folder / "calls.json").write_text(json.dumps(calls), "utf-8")
    served = [
        Interaction(
            Request("POST", url, REPLY_HEADERS, request.encode()), Response(200, REPLY_HEADERS, [reply.encode()])
        )
        for url in (CHAT, MODEL)
        for request, reply in calls
    ]
    (folder / "provider.json").write_bytes(encode_cassette(Cassette(served, partial_headers=True)))
    for tool, (_, marker, opening, _) in TOOLS.items():
        (project := folder / tool).mkdir()
        fields = {"idle": "REPLIES.get" if tool == NOTHING else None, "tests": TESTS, "calls": CALLS}
        fields |= {"marker": marker, "opening": opening, "whole": WHOLE_CALLS}
        (project / "conftest.py").write_text(CONFTEST)
        (project / "pytest.ini").touch()
        for kind in BLOCKS:
            (project / kind).mkdir()
        (project / "test_calls.py").write_text((COMMON + UNDER_PYTEST).format(**fields))
        (project / "alone.py").write_text((COMMON + ALONE).format(**fields))


def commands(tool, *, recording):
    plugin, _, _, options = TOOLS[tool]
    return [
        [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", *plugin, *(options if recording else [])],
        *([sys.executable, "alone.py", "all" if recording else "none", kind] for kind in BLOCKS),
    ]


def run(command, project):
    environ = os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTHONPATH": str(ROOT)}
    # A pipe would wake this process for each test's dot.
    with (log := project / "output.txt").open("w") as output:
        done = subprocess.run(command, cwd=project, env=environ, stdout=output, stderr=output, check=False)
    assert done.returncode == 0, log.read_text()[-3000:]
    return json.loads((project / "seconds.json").read_text())


def record(folder):
    serve = [sys.executable, "-m", "replayer", "serve", folder / "provider.json", "--repeat", "--"]
    for tool in [name for name in TOOLS if name != NOTHING]:
        for command in commands(tool, recording=True):
            run([*serve, *command], folder / tool)
    shutil.rmtree(imported := folder / "replayer" / "imported")
    run([sys.executable, "-m", "replayer", "import", folder / "vcrpy" / "imported", "--out", imported], imported.parent)


def measure(folder):
    """Milliseconds by tool, and by client and number of calls."""
    times = {tool: {} for tool in TOOLS}
    for _ in range(ROUNDS):
        for tool, cells in times.items():
            for command in commands(tool, recording=False):
                for cell, seconds in run(command, folder / tool).items():
                    cells[cell] = min(cells.get(cell, float("inf")), statistics.median(seconds) * 1000)
    return times


def show(times):
    idle, tools = times[NOTHING], [tool for tool in TOOLS if tool != NOTHING]
    for title, counts in (("under pytest, above nothing", CALLS), (f"a block of {WHOLE_CALLS} calls, whole", BLOCKS)):
        print(f"\n{title:30}{''.join(f'{tool:>12}' for tool in (NOTHING, *tools))}   share of cassetter's")
        for cell in (f"{client} {calls}" for client in CLIENTS for calls in counts):
            costs = [times[tool][cell] - (idle[cell] if counts is CALLS else 0) for tool in tools]
            figures = "".join(f"{cost:9.2f} ms" for cost in (idle[cell], *costs))
            print(f"{cell.replace(' ', ', '):30}{figures}   {costs[0] / costs[1]:.2f}")


if __name__ == "__main__":
    with TemporaryDirectory() as name:
        write_projects(Path(name), real_calls())
        record(Path(name))
        show(measure(Path(name)))
