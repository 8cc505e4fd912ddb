"""What a test costs on each common client, beside cassetter and vcrpy: `python -m benchmarks.per_client`.

The calls are real JSON requests and replies, and each test has a cassette of its own. Each tool records them from
`replayer serve`, and replays them with bodies verified, in a process that has no other tool's plugin. Clients are built
beforehand. In the `imported` blocks, Replayer plays what `replayer import` made of cassetter's files, and each block
has an aiohttp session of its own.

A machine's speed drifts, so the processes stay up and take turns at a row's tests. Each turn gives the median CPU time
of its tests. A time is the median of the turns, and a share is the median of the shares in each turn.
"""

import json
import os
import shutil
import statistics
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from operator import sub, truediv
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.clients import CHAT, CLIENTS, MODEL, REPLY_HEADERS
from benchmarks.samples import ROOT, json_cassettes
from replayer.cassette import Cassette, Interaction, Request, Response
from replayer.cassette.writer import encode_cassette

TESTS, ROUNDS = 20, int(os.environ.get("ROUNDS", "15"))
CALLS = (1, 10)
WHOLE_CALLS, BLOCKS = 3, ("own", "imported")
NOTHING = "nothing"
ENVIRON = os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTHONPATH": str(ROOT)}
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

TURNS = """
import os, statistics, time

def take_turns(rows):
    '''Each row has a list of functions. With nobody to say whose turn it is, each row runs once.'''
    asked, answers = map(int, os.environ.get("TURNS", "0 2").split())
    for row in map(str.strip, open(asked) if asked else rows):
        seconds = []
        for test in rows[row]:
            start = time.process_time()
            test()
            seconds.append(time.process_time() - start)
        os.write(answers, b"%f\\n" % (statistics.median(seconds) * 1000))
"""
CONFTEST = """
from functools import partial
from turns import take_turns

def pytest_runtestloop(session):
    rows, run = {}, session.config.hook.pytest_runtest_protocol
    for item, following in zip(session.items, [*session.items[1:], session.items[0]]):
        row = "{client}, {calls}".format(**item.callspec.params)
        rows.setdefault(row, []).append(partial(run, item=item, nextitem=following))
    take_turns(rows)
    return True
"""
COMMON = """
import sys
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
from functools import partial
from benchmarks.clients import by_aiohttp
from turns import take_turns

MODE, KIND = sys.argv[1:]
if KIND == "imported":
    POSTS["aiohttp"] = by_aiohttp({idle}, is_new_each_time=True)

def block(client, number):
    path = f"{{KIND}}/{{client}}-{{number}}"
    with {opening}:
        play(client, {whole}, number)

take_turns({{f"{{name}}, {{KIND}}": [partial(block, name, n) for n in range({tests})] for name in CLIENTS}})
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
        (project / "turns.py").write_text(TURNS)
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
    done = subprocess.run(command, cwd=project, env=ENVIRON, capture_output=True, text=True, check=False)
    assert done.returncode == 0, (done.stdout + done.stderr)[-3000:]


@contextmanager
def waiting(command, project):
    """Gives a function that has the process run a row, and returns its milliseconds."""
    (asked, ask), (hear, answers) = os.pipe(), os.pipe()
    environ = ENVIRON | {"TURNS": f"{asked} {answers}"}
    with (log := project / "output.txt").open("w") as output:
        child = subprocess.Popen(
            command, cwd=project, env=environ, stdout=output, stderr=output, pass_fds=(asked, answers)
        )
    os.close(asked)
    os.close(answers)
    with os.fdopen(ask, "w") as questions, os.fdopen(hear) as replies:

        def turn(row):
            print(row, file=questions, flush=True)
            return float(replies.readline() or "nan")

        yield turn
    assert child.wait() == 0, log.read_text()[-3000:]


def record(folder):
    serve = [sys.executable, "-m", "replayer", "serve", folder / "provider.json", "--repeat", "--"]
    for tool in [name for name in TOOLS if name != NOTHING]:
        for command in commands(tool, recording=True):
            run([*serve, *command], folder / tool)
    source, imported = folder / "cassetter" / "imported", folder / "replayer" / "imported"
    shutil.rmtree(imported)
    run([sys.executable, "-m", "replayer", "import", source, "--out", imported], imported.parent)


def measure(folder):
    """By row and tool, the milliseconds of each turn."""
    times = {}
    for position, kinds in enumerate([CALLS, *([kind] for kind in BLOCKS)]):
        rows = [f"{client}, {kind}" for kind in kinds for client in CLIENTS]
        times |= {row: {tool: [] for tool in TOOLS} for row in rows}
        with ExitStack() as stack:
            turns = {
                tool: stack.enter_context(waiting(commands(tool, recording=False)[position], folder / tool))
                for tool in TOOLS
            }
            for row in rows * ROUNDS:
                for tool, turn in turns.items():
                    times[row][tool].append(turn(row))
    return times


def show(times):
    print(f"Under pytest, by calls: the time above `{NOTHING}`. A block of {WHOLE_CALLS} calls: its whole time.")
    print(f"{'':20}{''.join(f'{tool:>12}' for tool in TOOLS)}   share of cassetter's")
    for row, turns in times.items():
        if not row.endswith(BLOCKS):
            turns |= {tool: list(map(sub, turns[tool], turns[NOTHING])) for tool in TOOLS if tool != NOTHING}
        share = statistics.median(map(truediv, turns["replayer"], turns["cassetter"]))
        print(f"{row:20}{''.join(f'{statistics.median(turns[tool]):9.2f} ms' for tool in TOOLS)}   {share:.2f}")


if __name__ == "__main__":
    with TemporaryDirectory() as name:
        write_projects(Path(name), real_calls())
        record(Path(name))
        show(measure(Path(name)))
