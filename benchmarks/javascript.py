"""What is added to a run of vitest and of Bun, beside nock: `python -m benchmarks.javascript`.

Needs `npm install --prefix benchmarks`. Each test makes one 4 KB call with `fetch`, and has a cassette of its own. The
baseline replaces `fetch` with a function that answers at once. nock uses `nock.back` in lockdown mode, which compares
bodies too. A figure is the CPU time of all a run's processes, Replayer's server among them, which needs Linux. The
tools take turns, and what one adds is the median of its differences from the baseline in each turn.
"""

import ctypes
import json
import os
import shutil
import statistics
import subprocess
import sys
from contextlib import suppress
from operator import sub
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.samples import cpu_of_children
from replayer import Cassette, Interaction, Reply, Request
from replayer.cassette.jsontext import dump
from replayer.cassette.writer import encode_cassette
from replayer.protocols.build import build_response

PEERS = Path(__file__).parent / "node_modules"
RUNNERS = {"vitest": ("vitest", ["vitest", "run"]), "Bun": ("bun:test", ["bun", "test"])}
# A reserved name, in case a tool lets a request through.
ORIGIN, PATH = "https://llm.invalid", "/v1/chat/completions"
HEADERS = {"content-type": "application/json"}
TESTS, ROUNDS = 200, 9
PR_SET_CHILD_SUBREAPER = 36
WRAPPERS = {
    "nothing": """
        globalThis.fetch = async () => new Response(REPLY);
        const wrap = (name, body) => body;
    """,
    "Replayer": """
        import { cassette } from "./js/index.js";
        const wrap = (name, body) => cassette(name, body);
    """,
    "nock": """
        import nock from "nock";
        nock.back.fixtures = "nock";
        nock.back.setMode("lockdown");
        const wrap = (name, body) => async () => {
          const { nockDone, context } = await nock.back(name);
          await body();
          context.assertScopesFinished();
          nockDone();
        };
    """,
}
SUITE = """
for (let n = 0; n < process.env.TESTS; n++) test(`t${n}`, wrap(`${n}.json`, async () => {
  const body = JSON.stringify({ model: "gpt-5", messages: [{ role: "user", content: `Question ${n}. `.repeat(300) }] });
  const reply = await fetch(URL, { method: "POST", headers: { "content-type": "application/json" }, body });
  expect((await reply.json()).choices).toHaveLength(1);
}));
"""


def write_recordings(folder):
    for name in ("cassettes", "nock"):
        (folder / name).mkdir()
    for number in range(TESTS):
        body = {"model": "gpt-5", "messages": [{"role": "user", "content": f"Question {number}. " * 300}]}
        request = Request("POST", ORIGIN + PATH, HEADERS, dump(body))
        reply = build_response(Reply("The weather is mild. " * 20), request)
        (folder / "cassettes" / f"{number}.json").write_bytes(encode_cassette(Cassette([Interaction(request, reply)])))
        scope = {"scope": ORIGIN, "method": "POST", "path": PATH, "body": body, "status": 200, "response": reply.json}
        (folder / "nock" / f"{number}.json").write_text(json.dumps([scope]))
    return reply.text


def milliseconds(folder, command, source, tests):
    """NaN if the tool does not work there."""
    (folder / "a.test.mjs").write_text(source)
    environ = {name: value for name, value in os.environ.items() if not name.lower().endswith("_proxy")}
    environ |= {"TESTS": str(tests), "VIRTUAL_ENV": sys.prefix}
    used = cpu_of_children()
    done = subprocess.run(command, cwd=folder, env=environ, capture_output=True, check=False)
    with suppress(ChildProcessError):
        while True:
            os.wait()
    return float("nan") if done.returncode else 1000 * (cpu_of_children() - used)


def measure(folder, command, head):
    """By tool, a run of one test and a run of all: the baseline's whole, and what each other tool adds."""
    times = {(tool, tests): [] for tests in (1, TESTS) for tool in WRAPPERS}
    for tool, tests in list(times) * ROUNDS:
        times[tool, tests].append(milliseconds(folder, command, head + WRAPPERS[tool] + SUITE, tests))

    def figure(tool, tests):
        own = times[tool, tests]
        return statistics.median(own if tool == "nothing" else map(sub, own, times["nothing", tests]))

    return {tool: (figure(tool, 1), figure(tool, TESTS)) for tool in WRAPPERS}


def main():
    # The server outlives its runner by a moment. This makes it our child then, so that its time counts.
    assert ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) == 0
    print(f"{'':20}{'1 test':>12}{f'{TESTS} tests':>12}{'each further':>14}")
    with TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "node_modules").symlink_to(PEERS)
        shutil.copytree(PEERS.parents[1] / "js", folder / "js")
        constants = f"const URL = {json.dumps(ORIGIN + PATH)}, REPLY = {json.dumps(write_recordings(folder))};"
        for runner, (module, (program, *words)) in RUNNERS.items():
            head = f'import {{ expect, test }} from "{module}";' + constants
            for tool, (one, many) in measure(folder, [PEERS / ".bin" / program, *words], head).items():
                each = (many - one) / (TESTS - 1)
                print(f"{f'{runner}, {tool}':20}{one:9.0f} ms{many:9.0f} ms{each:11.2f} ms", flush=True)


if __name__ == "__main__":
    main()
