"""The plain command, Bun, and what belongs to the running test."""

import json
import shutil
import subprocess

import pytest

import replayer
from tests.control.conftest import NODE
from tests.recordings import exchange, write
from tests.support import ROOT

BUN = shutil.which("bun", path=ROOT / "examples" / "node" / "node_modules" / ".bin")
CHAT = "https://api.openai.com/v1/chat/completions"

pytestmark = pytest.mark.skipif(not shutil.which("node"), reason="needs Node")
needs_bun = pytest.mark.skipif(not BUN, reason="needs `npm install --prefix examples/node`")

CLIENTS = f"""
import {{ execFileSync }} from "node:child_process";
import http2 from "node:http2";
import https from "node:https";
import {{ Worker }} from "node:worker_threads";
const URL = "{CHAT}", SEND = `fetch("${{URL}}", {{ method: "POST", body: "{{}}" }})`;
const gateway = createServer((_, out) => ask("routed").catch(String).then((body) => out.end(JSON.stringify(body))));
await once(gateway.unref().listen(0, "127.0.0.1"), "listening");
const viaGateway = () => fetch(`http://127.0.0.1:${{gateway.address().port}}/v1/chat/completions`, {{ method: "POST" }})
  .then((reply) => reply.json());
let session;
const viaHttp2 = () => {{
  session ??= http2.connect("https://api.openai.com");
  return json(session.request({{ ":method": "POST", ":path": "/v1/chat/completions" }}).end("{{}}"));
}};
const clients = {{
  fetch: () => ask("q"),
  https: () => new Promise((go) => https.request(URL, {{ method: "POST" }}, go).end("{{}}")).then(json),
  gateway: viaGateway,
  "gateway again": viaGateway,
  http2: viaHttp2,
  "kept http2": () => viaHttp2().finally(() => session.close()),
  "child with no variables": () => execFileSync(process.execPath, ["-e", SEND], {{ env: {{}} }}),
  worker: () => once(new Worker(`require("https").request("${{URL}}", {{ method: "POST" }}, (reply) => reply.resume())
    .end("{{}}")`, {{ eval: true }}), "exit"),
}};
for (const [name, send] of Object.entries(clients)) test(name, cassette(async (replay) => {{
  await replay.expect({{ path: "/chat/completions" }});
  await send();
}}));
"""


def test_every_client_belongs_to_the_running_test_from_the_plain_command(run, provider):
    code, failed, said = run(
        CLIENTS
        + """
        describe("concurrent", { concurrency: true }, () => {
          let arrived = 0, go;
          const both = new Promise((resolve) => (go = resolve)), sent = both.then(viaGateway);
          for (const name of "ab") test(name, cassette({ problem: /while 2 of them were running/ }, async () => {
            if (++arrived === 2) go();
            await sent;
          }));
        });
        describe("one session", { concurrency: true }, () => {
          let shared, done;
          test("opens", cassette(() => {
            shared = http2.connect("https://api.openai.com");
            return new Promise((go) => (done = go)).then(() => shared.close());
          }));
          test("borrows", cassette(async () => {
            while (!done) await new Promise(setImmediate);
            assert.throws(() => shared.request({}), /another running test's/);
            done();
          }));
        });
        test("differs", cassette({ script: { expect: [{ path: "/completions", body: { model: "x" } }] } }, async () => {
          throw new Error((await ask("q")).error.message);
        }));
        """,
        plain=True,
    )
    assert (code, failed, said.count("$.model"), provider.connections) == (1, ["differs"], 1, 0), said


@needs_bun
@pytest.mark.parametrize("plain", [True, False])
def test_so_it_does_under_bun(run, provider, plain):
    source = """
        import WS from "ws";
        for (const Socket of [WebSocket, WS]) test("socket", cassette(async (replay) => {
          await replay.expect({ method: "WS", path: "/responses", frames: [{ server: "hello" }] });
          const socket = new Socket("wss://api.openai.com/v1/responses");
          assert.equal(await new Promise((go) => (socket.onmessage = socket.onerror = (e) => go(e.data))), "hello");
          socket.close();
        }));
        describe("outer", () => describe.concurrent("inner", () => {
          for (const name of "ab") test(name, cassette(() => ask(name)));
        }));
    """
    code, failed, said = run(CLIENTS + source, runner=(BUN, "test"), plain=plain)
    assert (code, sorted(set(failed)), provider.connections) == (1, ["outer > inner > a", "outer > inner > b"], 0), said
    assert "cassettes/a.test/outer.inner.b~" in said


@needs_bun
def test_a_bun_child_of_a_python_test_is_captured():
    program = """
        const socket = new WebSocket("wss://api.openai.com/v1/responses");
        socket.onmessage = ({ data }) => { console.log(data); socket.close(); };
    """
    with replayer.use() as replay:
        replay.expect("WS", "/responses", frames=[{"server": "hello"}])
        assert subprocess.check_output([BUN, "-e", program], text=True, timeout=60) == "hello\n"


def test_the_plain_command_says_why_it_has_no_server(run, tmp_path):
    node = ("node", "a.test.mjs")
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin" / "node").symlink_to(shutil.which("node"))
    assert "uv tool install" in run("", runner=node, plain=True, VIRTUAL_ENV="", PATH=str(tmp_path / "bin"))[2]
    (tmp_path / "package.json").write_text('{"replayer": {"ignores": []}}')
    assert "package.json \"replayer\": unknown setting 'ignores'" in run("", runner=node, plain=True)[2]


def test_settings_names_and_load(run, tmp_path):
    (tmp_path / "package.json").write_text(json.dumps({"replayer": {"cassettes": "tapes", "ignore": ["$.seed"]}}))
    first = {"model": "m", "messages": [{"role": "user", "content": "long " * 200}]}
    sent = (exchange(body, url=CHAT, headers={"content-type": "text/plain"}) for body in (first, first | {"n": 2}))
    assert "$same" in write(tmp_path / "tapes" / "c.json", *sent).read_text()
    source = """
        const bodies = load("tapes/c.json").interactions.map(({ request }) => request.json);
        assert.deepEqual(bodies[1].messages, bodies[0].messages);
        const replies = await withCassette("any", { path: "c.json" }, async () => [
          await ask("", { ...bodies[0], seed: 1 }), await ask("", bodies[1]),
        ]);
        assert.deepEqual(replies, [{ ok: true }, { ok: true }]);
        await assert.rejects(withCassette("my name", () => ask("q")), /no cassette at tapes.my_name~/);
        assert.throws(() => load("none.json"), /none.json does not exist/);
    """
    code, _, said = run(source, plain=True)
    assert code == 0, said


def test_nothing_in_a_script_is_dropped(run):
    source = r"""
        const containing = (sample) => ({ asymmetricMatch() {}, sample, toString: () => "StringContaining" });
        for (const [wanted, right, wrong] of [
          [undefined, undefined, null],
          [/^(?<word>HIGH)$/i, "high", "high\n"],
          [{ asymmetricMatch() {}, toString: () => "Anything" }, 0, null],
          [/high/, "very high", { effort: "high" }],
          [containing("a.b"), "xa.b", "a-b"],
          [[new Date(0)], ["1970-01-01T00:00:00.000Z"], [{}]],
        ]) {
          const script = { expect: [{ path: "/completions", body: { user: wanted } }] };
          test("right", cassette({ script }, () => ask("q", { user: right })));
          test("wrong", cassette({ script, problem: /\$\.user/ }, () => ask("q", { user: wrong })));
        }
        test("headers", cassette({ problem: /x-trace/ }, async (replay) => {
          await replay.expect({ path: "/completions", request_headers: new Headers({ "x-trace": "on" }) });
          await ask("q");
        }));
        test("can't be sent", cassette(async (replay) => {
          for (const part of [{ reply: () => "x" }, { body: { n: NaN } }, { body: new Map() }, { json: /x/ }]) {
            assert.throws(() => replay.expect({ path: "/x", ...part }), /script.expect\[0\].* can't be sent/);
          }
          await assert.rejects(replay.expect({ path: "/x", body: /\p{L}/u }), /can't be used/);
        }));
        test("lent", cassette(() => assert.match(process.env.GEMINI_API_KEY, /dummy/)));
        test("taken back", () => assert.equal(process.env.GEMINI_API_KEY, undefined));
    """
    code, failed, said = run(source)
    assert (code, failed) == (0, []), said


def test_an_edited_test_records_again_while_the_server_runs(run, provider, tmp_path):
    pytest.importorskip("mitmproxy")
    source = 'test("t", cassette(() => ask(process.argv[2]).then(() => assert.notEqual(process.argv[2], "bad"))));'
    watch = "for (const word of ['one', 'bad', 'two']) child_process.spawnSync('node', ['a.test.mjs', word])"
    code, _, said = run(source, "--cassettes=record", runner=("node", "-e", watch, "--", "--watch"), proved=True)
    (path,) = (tmp_path / "cassettes" / "a.test").glob("*.json")
    assert (code, len(provider.requests), '"two"' in path.read_text()) == (0, 3, True), said


EACH_RUNTIME = pytest.mark.parametrize(
    "runner", [NODE, pytest.param((BUN, "test"), marks=needs_bun)], ids=["node", "bun"]
)


@EACH_RUNTIME
def test_a_call_that_is_not_awaited_is_its_own_tests(run, runner):
    source = """
        test("first", cassette({ problem: /late/ }, () => void Promise.resolve().then(() => fetch("https://late.test/"))));
        test("second", cassette({ script: { expect: [{ path: "/completions" }] } }, () => ask("q")));
    """
    code, failed, said = run(source * 5, runner=runner, plain=True)
    assert (code, failed) == (0, []), said


@EACH_RUNTIME
@pytest.mark.slow
def test_a_test_that_waits_in_vain_after_a_mismatch_fails_with_it(run, runner):
    source = """
        test("waits", cassette(() => new Promise((go) => ask(process.env.Q).then((reply) => reply.choices && go()))));
    """
    assert run(source, "--cassettes=record", runner=runner, Q="one")[0] == 0
    code, _, said = run(source, runner=runner, Q="two")
    assert (code, "$.messages[0].content" in said) == (1, True), said


@needs_bun
@pytest.mark.slow
def test_a_changed_frame_is_recorded_again_though_the_test_waits_for_its_answer(run, tmp_path):
    source = """
        test("socket", cassette(async () => {
          const socket = new WebSocket("wss://api.openai.com/v1/responses");
          socket.onopen = () => socket.send(JSON.stringify({ type: "response.create", input: process.env.Q }));
          await new Promise((go) => (socket.onmessage = ({ data }) => {
            assert.notEqual(JSON.parse(data).type, "error");
            if (JSON.parse(data).text) go();
          }));
          socket.close();
        }));
    """
    for question in ("Paris?", "Rome?"):
        code, _, said = run(source, "--cassettes=record", runner=(BUN, "test"), Q=question)
        assert code == 0, said
        assert question in next((tmp_path / "cassettes").rglob("*.json")).read_text()
