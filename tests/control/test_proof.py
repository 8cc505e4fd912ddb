"""The proof and the recording's clock, under `node --test`."""

import json
import shutil
import subprocess

import pytest

pytestmark = pytest.mark.skipif(not shutil.which("node"), reason="needs Node")
pytest.importorskip("mitmproxy")


def test_what_varies_is_learned_or_given_back(run, provider, tmp_path):
    source = """
        import { execFileSync } from "node:child_process";
        const more = process.env.MORE ?? "";
        test("id", cassette(async () => {
          await ask(`Run ${crypto.randomUUID()}${more}`);
          assert.ok(Math.abs(Date.now() - performance.timeOrigin) < 6e5 || process.env.REPLAYER_CLOCK);
        }));
        test("day", cassette(async (replay, t) => {
          const inChild = execFileSync("node", ["-p", "new Date().toDateString()"]);
          const before = Date.now();
          await ask(`${new Intl.DateTimeFormat("en", { weekday: "long" }).format()}, ${inChild}${more}`);
          console.log(`moved on by ${Math.round((Date.now() - before) / 36e5)} hours`);
          t.mock.timers.enable({ apis: ["Date"], now: 5 });
          assert.equal(Date.now(), 5);
        }));
    """
    code, _, said = run(source, "--cassettes=record", proved=True)
    assert (code, len(provider.requests), "1 id(s)" in said) == (0, 2, True), said
    (path,) = (tmp_path / "cassettes" / "a.test").glob("day*")
    cassette = json.loads(path.read_text())
    cassette["interactions"][0]["at"] = 5 * 3600_000
    path.write_text(json.dumps(cassette))

    code, _, said = run(source, plain=True, TZ="Pacific/Pago_Pago")
    assert (code, "moved on by 5 hours" in said) == (0, True), said
    assert run(source, plain=True, MORE="!")[:2] == (1, ["id", "day"])
    code, _, said = run(source, "--cassettes=accept", proved=True, MORE="!")
    assert (code, "2 accepted" in said) == (0, True), said


@pytest.mark.skipif(not shutil.which("git"), reason="needs git")
def test_a_recording_that_needs_this_machine_or_another_test_is_only_a_draft(run, tmp_path):
    subprocess.run(["git", "init", "-q"], cwd=tmp_path, check=True)
    (tmp_path / ".gitignore").write_text(".env")
    (tmp_path / ".env").write_text("PERSONA=a pirate")
    source = """
        process.loadEnvFile();
        const history = [];
        for (const name of ["first", "second"]) test(name, cassette({ clock: false }, () => {
          history.push(name);
          return ask(history.join(" and "));
        }));
        test("persona", cassette({ clock: false }, () => ask(`Be ${process.env.PERSONA}`)));
    """
    code, _, said = run(source, "--cassettes=record", proved=True)
    kept = [path.name.partition("~")[0] for path in (tmp_path / "cassettes" / "a.test").glob("*.json")]
    assert (code, kept) == (1, ["first"]), said
    assert "depends on the tests before it" in said
    assert "ran without PERSONA" in said


@pytest.mark.skipif(not shutil.which("git"), reason="needs git")
def test_a_route_from_an_ignored_file_is_restored(run, tmp_path):
    subprocess.run(["git", "init", "-q"], cwd=tmp_path, check=True)
    (tmp_path / ".gitignore").write_text(".env")
    (tmp_path / ".env").write_text("OPENAI_BASE_URL=https://llm.test/v1")
    runner = ("node", "--env-file=.env", "a.test.mjs")
    code, _, said = run('test("a", cassette(() => ask("q")));', "--cassettes=record", proved=True, runner=runner)
    assert code == 0, said
    assert "https://llm.test/v1/chat" in next((tmp_path / "cassettes").rglob("*.json")).read_text()
