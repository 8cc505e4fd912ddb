"""A Node child, and a loopback port that nobody listens on."""

import shutil
import socket
import subprocess

import pytest

import replayer

pytestmark = pytest.mark.skipif(not shutil.which("node"), reason="needs Node")

CHILD = """
const [first, closed, second] = process.argv.slice(1), options = { method: "POST", body: '{"model":"m"}' };
const asking = {
  fetch: (url) => fetch(url, options).then((reply) => reply.status, (error) => error.cause.code),
  http: (url) => new Promise((go) => require("node:http")
    .request(url, options, (reply) => go(reply.resume().statusCode))
    .on("error", (error) => go(error.code)).end(options.body)),
};
(async () => console.log(
  await asking.fetch(`http://127.0.0.1:${closed}/orders`),
  await asking.fetch(`http://127.0.0.1:${first}/api/chat`),
  await asking.http(`http://127.0.0.1:${second}/v1/responses`),
))();
"""


@pytest.mark.parametrize(("has_script", "answer"), [(True, "200"), (False, "ECONNREFUSED")])
def test_a_script_answers_its_llm_calls_and_no_others(has_script, answer):
    with socket.socket() as one, socket.socket() as two, socket.socket() as three, replayer.use() as replay:
        ports = [bound.bind(("127.0.0.1", 0)) or str(bound.getsockname()[1]) for bound in (one, two, three)]
        if has_script:
            replay.answer_any()
        said = subprocess.check_output(["node", "-e", CHILD, *ports], text=True, timeout=30)
    assert said.split() == ["ECONNREFUSED", answer, answer]
