"""What is added to a run of vitest and of Bun, beside nock: `python -m benchmarks.javascript`.

Needs `npm install --prefix benchmarks`. Each test makes one 4 KB call with `fetch`, and has a cassette of its own. The
baseline replaces `fetch` with a function that answers at once. nock uses `nock.back` in lockdown mode, which compares
bodies too. Each figure is the least of five runs. "Each test" is measured inside the runner, over tests 2 to 200.
"""

import json
import os
import re
import shutil
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from replayer import Cassette, Interaction, Reply, Request
from replayer.cassette.jsontext import dump
from replayer.cassette.writer import encode_cassette
from replayer.protocols.build import build_response

PEERS = Path(__file__).parent / "node_modules"
RUNNERS = {"vitest": ("vitest", ["vitest", "run"]), "Bun": ("bun:test", ["bun", "test"])}
# A reserved name, in case a tool lets a request through.
ORIGIN, PATH = "https://llm.invalid", "/v1/chat/completions"
HEADERS = {"content-type": "application/json"}
TESTS, ROUNDS = 200, 5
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
let started;
for (let n = 0; n < process.env.TESTS; n++) test(`t${n}`, wrap(`${n}.json`, async () => {
  if (n === 1) started = performance.now();
  const body = JSON.stringify({ model: "gpt-5", messages: [{ role: "user", content: `Question ${n}. `.repeat(300) }] });
  const reply = await fetch(URL, { method: "POST", headers: { "content-type": "application/json" }, body });
  expect((await reply.json()).choices).toHaveLength(1);
}));
afterAll(() => console.log(`each: ${(performance.now() - started) / (process.env.TESTS - 1)}`));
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


def measure(folder, command, tests):
    """The run's seconds, and each test's milliseconds. None if the tool does not work there."""
    environ = {name: value for name, value in os.environ.items() if not name.lower().endswith("_proxy")}
    environ |= {"TESTS": str(tests), "VIRTUAL_ENV": sys.prefix}
    runs = []
    for _ in range(ROUNDS):
        started = time.perf_counter()
        done = subprocess.run(command, cwd=folder, env=environ, capture_output=True, text=True)
        if done.returncode:
            return None
        runs.append((time.perf_counter() - started, float(re.search(r"each: (\S+)", done.stdout)[1])))
    return [min(column) for column in zip(*runs, strict=True)]


def main():
    print(f"{'':20}{'1 test':>10}{f'{TESTS} tests':>12}{'each test':>12}")
    with TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "node_modules").symlink_to(PEERS)
        shutil.copytree(PEERS.parents[1] / "js", folder / "js")
        constants = f"const URL = {json.dumps(ORIGIN + PATH)}, REPLY = {json.dumps(write_recordings(folder))};"
        for runner, (module, (program, *words)) in RUNNERS.items():
            for tool, wrapper in WRAPPERS.items():
                head = f'import {{ afterAll, expect, test }} from "{module}";'
                (folder / "a.test.mjs").write_text(head + constants + wrapper + SUITE)
                one, many = (measure(folder, [PEERS / ".bin" / program, *words], tests) for tests in (1, TESTS))
                figures = f"{one[0]:8.2f} s{many[0]:10.2f} s{many[1]:9.2f} ms" if one and many else "     fails"
                print(f"{f'{runner}, {tool}':20}{figures}", flush=True)


if __name__ == "__main__":
    main()
