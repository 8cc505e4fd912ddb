import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.server.conftest import serve  # noqa: F401
from tests.support import ROOT

PREAMBLE = f"""
import assert from "node:assert/strict";
import {{ once }} from "node:events";
import {{ Agent, createServer, request }} from "node:http";
import {{ json }} from "node:stream/consumers";
import {{ describe, test }} from "node:test";
import {{ cassette, load, withCassette }} from "{(ROOT / "js" / "index.js").as_uri()}";
const BASE = process.env.OPENAI_BASE_URL ?? "https://api.openai.com/v1";
const ask = (content, more) => fetch(`${{BASE}}/chat/completions`, {{
  method: "POST", body: JSON.stringify({{ model: "m", messages: [{{ role: "user", content }}], ...more }}),
}}).then((reply) => reply.json());
"""
NODE = ("node", "--test-reporter=tap", "a.test.mjs")


@pytest.fixture
def run(tmp_path, provider):
    (tmp_path / "cassettes").mkdir()

    def run(source, *options, runner=NODE, plain=False, proved=False, **variables):
        """Returns the exit code, the names of the tests that failed, and all that was said."""
        preamble = PREAMBLE if runner[0] == "node" else PREAMBLE.replace("node:test", "bun:test")
        (tmp_path / "a.test.mjs").write_text(preamble + source)
        # The proof takes further processes, which only its own tests need.
        options += () if proved else ("--no-proof",)
        server = [] if plain else [sys.executable, "-m", "replayer", "serve", "--control", "cassettes", *options, "--"]
        environ = {name: value for name, value in os.environ.items() if not name.endswith("_API_KEY")}
        environ |= provider.environ | {"VIRTUAL_ENV": str(Path(sys.executable).parents[1])} | variables
        done = subprocess.run(
            [*server, *runner], cwd=tmp_path, env=environ, capture_output=True, encoding="utf-8", timeout=120
        )
        said = done.stdout + done.stderr
        return done.returncode, re.findall(r"(?m)(?:not ok \d+ -|^\(fail\)) (.*?)(?: \[.*)?$", said), said

    return run
