"""The npm package under `node --test`. examples/node runs it under vitest and Bun too."""

import shutil
import socket

import pytest

pytestmark = pytest.mark.skipif(not shutil.which("node"), reason="needs Node")


def test_concurrent_tests_on_one_host_keep_to_their_own_playbacks(run, provider):
    code, failed, said = run("""
        describe("all", { concurrency: true }, () => {
          for (let n = 0; n < 12; n++) test(`t${n}`, cassette({ script: { answer_any: `a${n}` } }, async (replay) => {
            for (let turn = 0; turn < 6; turn++) assert.equal((await ask(`q${n}`)).choices[0].message.content, `a${n}`);
            const asked = (await replay.requests()).map((request) => request.json.messages[0].content);
            assert.deepEqual(asked, Array(6).fill(`q${n}`));
          }));
        });
        const agent = new Agent({ keepAlive: true, maxSockets: 1 });
        describe("queued", { concurrency: true }, () => {
          for (const n of "123") test(`q${n}`, cassette({ script: { answer_any: n } }, async () => {
            const url = "http://api.openai.com/v1/chat/completions";
            const reply = await new Promise((go) => request(url, { agent, method: "POST" }, go).end("{}"));
            assert.equal((await json(reply)).choices[0].message.content, n);
          }));
        });
        test("obeys the proxy variable", cassette({ script: { answer_any: "x" } }, async (replay) => {
          const options = { method: "POST", path: "https://api.openai.com/v1/responses" };
          const reply = await new Promise((go) => request(process.env.HTTPS_PROXY, options, go).end("{}"));
          assert.deepEqual([reply.resume().statusCode, (await replay.requests()).length], [200, 1]);
        }));
        test("needs no local server", cassette({ script: { answer_any: "x" } }, async () => {
          const server = createServer();
          await once(server.listen(0, "127.0.0.1"), "listening");
          const url = `http://127.0.0.1:${server.address().port}/v1/responses`;
          await once(server.close(), "close");
          assert.equal((await fetch(url, { method: "POST", body: "{}" })).status, 200);
        }));
        let leftover, wake;
        test("leaves", cassette(() => { leftover = new Promise((go) => (wake = go)).then(() => ask("late")); }));
        test("strays", cassette(async (replay) => {
          wake();
          assert.match(JSON.stringify(await leftover), /outside any playback/);
          assert.deepEqual(await replay.requests(), []);
        }));
        test("has none", async () => assert.match(JSON.stringify(await ask("q")), /outside any playback/));
    """)
    assert (code, failed, provider.connections) == (1, [], 0), said


def test_the_verdict_fails_the_test_and_only_a_passing_test_makes_a_cassette(run, provider, tmp_path):
    pytest.importorskip("mitmproxy")
    code, failed, said = run(
        """
        test("kept", cassette(() => ask("one")));
        test("throws", cassette(async () => { await ask("stale"); throw undefined; }));
        test("skips", cassette(async (replay, t) => { await ask("one"); t.skip(); }));
        test("slow", { timeout: 300 }, cassette(async () => { await new Promise((go) => setTimeout(go, 600)); }));
        test("needs a fault", cassette(async (replay) => {
          await replay.faults.status({ code: 429 });
          assert.ok((await ask("one")).error);
          assert.ok((await ask("one")).choices);
        }));
        """,
        "--cassettes=record",
    )
    folder = tmp_path / "cassettes" / "a.test"
    assert (code, failed) == (1, ["throws", "slow"]), said
    assert sorted(path.name.partition("~")[0] for path in folder.glob("*.json")) == ["kept", "needs_a_fault"]

    provider.reset()
    code, failed, said = run('test("throws", cassette(() => ask("new")));', "--cassettes=record")
    assert (code, len(provider.requests), len(list(folder.glob("*.json")))) == (0, 1, 3), said

    code, failed, said = run("""
        test("kept", cassette(() => ask("changed")));
        test("throws", cassette({ problem: /messages/ }, () => ask("new")));
    """)
    assert (code, failed, "$.messages[0].content" in said) == (1, ["kept", "throws"], True), said
    assert "`replayer serve --control cassettes --cassettes=accept -- node --test-reporter=tap a.test.mjs`" in said


def test_an_assertion_that_is_not_awaited_still_counts(run):
    code, failed, said = run("""
        const script = { answer_any: "x" };
        test("forgets", cassette({ script }, async (replay) => {
          await ask("q");
          replay.waitForHangup({ timeout: 0.2 });
        }));
        test("as in vitest", () => {
          const task = { name: "t", file: { filepath: "a.test.mjs", tasks: [] }, promises: [] };
          return cassette({ script: { expect: [{ path: "/chat/completions" }] } }, () => {
            task.promises.push(new Promise((go) => setTimeout(go, 50)).then(() => ask("q")));
          })({ task });
        });
    """)
    assert (code, failed, "outside any playback" in said) == (1, ["forgets"], False), said


def test_a_route_that_only_a_cassette_names_is_replayed_and_never_called(run, provider):
    pytest.importorskip("mitmproxy")
    old, new = 'test("old", cassette(() => ask("one")));', 'test("new", cassette(() => ask("two")));'
    assert run(old, "--cassettes=record", OPENAI_BASE_URL=f"http://127.0.0.1:{provider.port}/v1")[0] == 0
    code, failed, said = run(old + new, "--cassettes=record")
    assert (code, failed, len(provider.requests), "Or set OPENAI_BASE_URL" in said) == (1, ["new"], 1, True), said


def test_a_renamed_test_gets_its_cassette_while_the_local_server_is_down(run, provider, tmp_path):
    pytest.importorskip("mitmproxy")
    test = 'test("%s", cassette(() => ask("one").catch(() => {})));'
    assert run(test % "old", "--cassettes=record", OPENAI_BASE_URL=f"http://127.0.0.1:{provider.port}/v1")[0] == 0
    (path,) = (tmp_path / "cassettes" / "a.test").glob("*.json")
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        path.write_text(path.read_text().replace(f":{provider.port}", f":{closed.getsockname()[1]}"))
        code, failed, said = run(test % "new")
        assert (code, failed, "seems to have been renamed" in said) == (1, ["new"], True), said
        code, failed, said = run(test % "new", "--cassettes=record")
        assert (code, "copied from" in said, len(provider.requests)) == (0, True, 1), said


def test_a_failure_after_the_function_has_ended_keeps_the_cassette(run, tmp_path):
    pytest.importorskip("mitmproxy")
    source = """
        import { afterEach } from "node:test";
        const word = process.env.WORD, check = () => assert.equal(word, "good");
        describe("suite", () => {
          afterEach(check);
          test("afterEach", cassette(() => ask(word)));
        });
        test("after", cassette((replay, t) => { t.after(check); return ask(word); }));
        test("subtest", cassette(async (replay, t) => { await ask(word); await t.test("inner", check); }));
        test("fewer", cassette(async (replay, t) => {
          t.after(check);
          await ask("good");
          if (word === "good") await ask("more");
        }));
        test("as in vitest", async () => {
          const task = { name: "t", file: { filepath: "a.test.mjs", tasks: [] }, result: { state: "run" } };
          await cassette(() => ask(word))({ task });
          task.result.state = word === "good" ? "pass" : "fail";
          await task.onFinished[0]();
        });
    """
    code, _, said = run(source, "--cassettes=record", WORD="good")
    folder = tmp_path / "cassettes" / "a.test"
    before = {path: path.read_bytes() for path in folder.glob("*.json")}
    assert (code, len(before)) == (0, 5), said
    code, _, said = run(source, "--cassettes=record", WORD="bad")
    assert {path: path.read_bytes() for path in folder.glob("*.json")} == before
    assert (code, len(list(folder.glob(".drafts/*.json"))), "never closed" in said) == (1, 4, False), said


def test_code_that_names_another_account_fails(run):
    pytest.importorskip("mitmproxy")
    source = """
        const send = (project) => fetch("https://api.openai.com/v1/chat/completions", {
          method: "POST", headers: { "openai-project": project }, body: "{}",
        }).then((reply) => reply.text());
        test("literal", cassette(() => send("%s")));
        test("fallback", cassette(() => send(process.env.OWN_PROJECT ?? "anyones")));
    """
    assert run(source % "first", "--cassettes=record", OWN_PROJECT="own")[0] == 0
    assert run(source % "first")[:2] == (0, [])
    assert run(source % "second")[:2] == (1, ["literal"])
