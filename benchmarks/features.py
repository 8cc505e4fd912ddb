"""The proof, continued recordings and gRPC: `python -m benchmarks.features [PART...]`.

The provider is a local server that answers at once, so each figure is Replayer's own cost, and shows nothing of the
waiting that a reused call saves. A pytest run's figure is the CPU time of all its processes. The proof's are medians of
three rounds, and gRPC's are medians by the clock.
"""

import asyncio
import multiprocessing
import os
import re
import shutil
import statistics
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import grpc
from google.protobuf.wrappers_pb2 import StringValue

import replayer
from benchmarks.samples import cpu_of_children
from benchmarks.server import ANSWER, running

REPLAYER = [sys.executable, "-m", "replayer"]
PYTEST_SUITE = """
import datetime, os
import pytest
from openai import OpenAI

@pytest.mark.cassette
@pytest.mark.parametrize("number", range(int(os.environ["TESTS"])))
def test_chat(number):
    messages = []
    if os.environ["USES"] == "the clock":
        messages.append({"role": "system", "content": f"Due on {datetime.date.today() + datetime.timedelta(30)}."})
    with OpenAI() as client:
        for turn in range(int(os.environ["TURNS"])):
            messages.append({"role": "user", "content": f"Question {turn} of test {number}. " * 20})
            reply = client.chat.completions.create(model="gpt-4o", messages=messages)
            messages.append({"role": "assistant", "content": reply.choices[0].message.content})
"""
# Each process that runs tests leaves a mark.
CONFTEST = "def pytest_sessionstart(): open('runs', 'a').write('.')"
PROOF_ROUNDS = 3
GRPC_CALLS, GRPC_EVENTS, GRPC_ROUNDS = 20, 100, 9


@contextmanager
def project():
    """Yields a folder, and a function that runs a command there and gives its CPU seconds and output."""
    with TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "provider.yaml").write_text(f"answer_any: {ANSWER}")
        with running([*REPLAYER, "serve", "provider.yaml"], folder) as (url, _, _):
            own = {"OPENAI_BASE_URL": f"{url}/v1", "OPENAI_API_KEY": "test", "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}

            def run(*command, tests=1, turns=1, uses="nothing"):
                environ = os.environ | own | {"TESTS": str(tests), "TURNS": str(turns), "USES": uses}
                used = cpu_of_children()
                done = subprocess.run(command, cwd=folder, env=environ, capture_output=True, text=True, check=False)
                assert done.returncode == 0, done.stdout + done.stderr
                return cpu_of_children() - used, done.stdout

            yield folder, run


def pytest(*options):
    return [sys.executable, "-m", "pytest", "-q", "-p", "replayer", *options]


def proof():
    titles = ("no proof", "proved", "proof runs", "a replay")
    print(f"\n{'Recording, on the openai SDK':32}" + "".join(f"{title:>12}" for title in titles))
    with project() as (folder, run):
        (folder / "test_sdk.py").write_text(PYTEST_SUITE)
        (folder / "conftest.py").write_text(CONFTEST)

        def one_round(**suite):
            times = []
            for options in (["--no-proof"], []):
                shutil.rmtree(folder / "cassettes", ignore_errors=True)
                (folder / "runs").write_text("")
                times.append(run(*pytest("--cassettes=record", *options), **suite)[0])
            return *times, len((folder / "runs").read_text()) - 1, run(*pytest(), **suite)[0]

        cases = [(tests, uses) for tests in (1, 100) for uses in ("nothing", "the clock")]
        rounds = [[one_round(tests=tests, uses=uses) for tests, uses in cases] for _ in range(PROOF_ROUNDS)]
        for (tests, uses), *rows in zip(cases, *rounds, strict=True):
            figures = map(statistics.median, zip(*rows, strict=True))
            print("{:32}{:10.2f} s{:10.2f} s{:12}{:10.2f} s".format(f"{tests} test(s) of {uses}", *figures))


def continuing():
    print(f"\n{'Recording, with the proof':32}{'whole':>10}{'one more':>11}{'live calls':>12}")
    with project() as (folder, run):
        (folder / "test_sdk.py").write_text(PYTEST_SUITE)
        for turns in (12, 100):
            shutil.rmtree(folder / "cassettes", ignore_errors=True)
            whole, _ = run(*pytest("--cassettes=record"), turns=turns)
            continued, summary = run(*pytest("--cassettes=record"), turns=turns + 1)
            live = re.search(r"(\d+) live call", summary)[1]
            print(f"{f'{turns} turns':32}{whole:8.2f} s{continued:9.2f} s{f'{live} of {turns + 1}':>12}", flush=True)


def grpc_server():
    coding = (StringValue.FromString, StringValue.SerializeToString)
    handlers = {
        "Ask": grpc.unary_unary_rpc_method_handler(lambda *_: StringValue(value=ANSWER), *coding),
        "Stream": grpc.unary_stream_rpc_method_handler(
            lambda *_: (StringValue(value=f"Word {number} ") for number in range(GRPC_EVENTS)), *coding
        ),
    }
    server = grpc.server(ThreadPoolExecutor(1), [grpc.method_handlers_generic_handler("talk.Talk", handlers)])
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    return server, f"localhost:{port}"


async def grpc_test(address):
    """The seconds that a channel's first call, each further one and a stream take. cassetter has only grpc.aio."""
    coding = (StringValue.SerializeToString, StringValue.FromString)
    marks = [time.perf_counter()]
    async with grpc.aio.insecure_channel(address) as channel:
        ask = channel.unary_unary("/talk.Talk/Ask", *coding)
        for number in range(GRPC_CALLS):
            assert (await ask(StringValue(value=f"Question {number}. " * 20))).value == ANSWER
            marks.append(time.perf_counter())
        events = [event async for event in channel.unary_stream("/talk.Talk/Stream", *coding)(StringValue(value="Go"))]
        marks.append(time.perf_counter())
    assert len(events) == GRPC_EVENTS
    return marks[1] - marks[0], (marks[-2] - marks[1]) / (GRPC_CALLS - 1), marks[-1] - marks[-2]


def grpc_row(tool, address, folder):
    if tool == "cassetter":
        import cassetter

        use = partial(cassetter.use_cassette, f"{folder}/grpc.yaml", intercept=["grpc"], match_on=["method", "body"])
        recording, replaying = partial(use, record_mode="once"), partial(use, record_mode="none")
    elif tool == "replayer":
        replaying = partial(replayer.use, f"{folder}/grpc.json", local=[address])
        recording = partial(replaying, mode="record")
    else:
        recording = replaying = nullcontext

    async def rounds():
        rows = []
        for opened in (recording, *[replaying] * GRPC_ROUNDS):
            started = time.perf_counter()
            with opened():
                times = await grpc_test(address)
            rows.append((*times, time.perf_counter() - started))
        return [statistics.median(column) for column in zip(*rows[1:], strict=True)]

    return asyncio.run(rounds())


def grpc_replay():
    titles = ("first call", "each further", f"{GRPC_EVENTS} events", "whole test")
    print(f"\n{f'gRPC: {GRPC_CALLS} calls and a stream':32}" + "".join(f"{title:>14}" for title in titles))
    server, address = grpc_server()
    with TemporaryDirectory() as folder:
        for tool in ("replayer", "cassetter", "the server itself"):
            # So that none pays for another's patches.
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
                row = process.submit(grpc_row, tool, address, folder).result()
            print(f"{tool:32}" + "".join(f"{seconds * 1000:11.2f} ms" for seconds in row), flush=True)
    server.stop(0)


PARTS = {"proof": proof, "continuing": continuing, "grpc": grpc_replay}

if __name__ == "__main__":
    for part in sys.argv[1:] or PARTS:
        PARTS[part]()
