import json
import subprocess
from base64 import b32encode
from hashlib import sha256
from html import unescape
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

from replayer.cassette.writer import encode_cassette
from replayer.cli import main
from replayer.protocols.reply import Reply
from tests.diff.adapters import calling, record

HOSTILE = "\x1b[2J\u202e`` </details></td><script>document.title='owned'</script> [x](http://a.b) @team\n# [red]"


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def run(capfd):
    def run(*words):
        code = main(list(words))
        return (code, *capfd.readouterr())

    return run


def write(name, answer="Sunny", protocol="chat", **fields):
    cassette = record(protocol, [calling(), Reply(answer)], edit=lambda body: body.update(fields))
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_bytes(encode_cassette(cassette))


def git(*words):
    subprocess.run(
        ["git", "-c", "user.name=t", "-c", "user.email=t@example.com", *words], check=True, capture_output=True
    )


def test_exit_codes(run):
    write("old.json")
    write("same.json")
    write("worded.json", "Warm")
    write("seeded.json", seed=1)
    assert run("diff", "old.json", "same.json") == (0, "No changes.\n", "")
    assert run("diff", "old.json", "worded.json")[0] == 0
    assert run("diff", "old.json", "worded.json", "--fail-on", "provider,model")[0] == 1
    assert run("diff", "old.json", "seeded.json")[0] == 1
    assert run("diff", "old.json", "seeded.json", "--fail-on", "none")[0] == 0


def test_trees(run):
    for name in "ab":
        write(f"old/{name}.json")
        write(f"new/{name}.json", seed=1)
    write("old/gone.json", protocol="gemini")
    write("new/fresh.json", protocol="converse")
    write("old/before.json", protocol="messages")
    write("new/sub/after.json", "Warm", protocol="messages")
    Path("new/package.json").write_text('{"name": "x"}')
    report = json.loads(run("diff", "old", "new", "--format", "json")[1])
    first = report["changes"][0]
    assert [first[key] for key in ("kind", "op", "path", "cassettes")] == [
        "request",
        "added",
        "$.seed",
        ["a.json", "b.json"],
    ]
    assert (report["added"], report["removed"]) == (["fresh.json"], ["gone.json"])
    assert report["renamed"] == [{"old": "before.json", "new": "sub/after.json"}]
    assert report["changes"][-1]["cassettes"] == ["sub/after.json"]


def test_two_formats(run):
    write("old/a.json")
    assert run("export", "old", "--out", "new")[0] == 0
    assert run("diff", "old", "new")[:2] == (0, "renamed  a.json -> a.har\n1 cassette renamed.\n")


def test_a_git_base(run, monkeypatch):
    git("init")
    write("tests/é a.json")
    write("tests/gone.json", protocol="gemini")
    write("other/b.json")
    git("add", ".")
    git("commit", "-m", "First")
    assert run("diff", "--base", "HEAD")[0] == 0
    write("tests/é a.json", seed=1)
    write("other/b.json", top_p=1)
    write("tests/untracked.json", protocol="messages")
    Path("tests/gone.json").unlink()
    monkeypatch.chdir("other")
    changes = json.loads(run("diff", "--base", "HEAD", "../tests", "--format", "json")[1])["changes"]
    assert {(change["op"], change["path"], *change["cassettes"]) for change in changes} == {
        ("added", "cassette", "tests/untracked.json"),
        ("removed", "cassette", "tests/gone.json"),
        ("added", "$.seed", "tests/é a.json"),
    }
    assert "Git knows no commit 'nope'" in run("diff", "--base", "nope")[2]
    assert "typo exists neither here nor in HEAD" in run("diff", "--base", "HEAD", "typo")[2]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["old/a.json"], "give two files or two folders"),
        (["old", "new/a.json"], "not one of each"),
        (["old", "nowhere"], "nowhere does not exist"),
        (["old", "new"], "truncated"),
        (["new/a.json", "new/a.json"], "truncated"),
    ],
)
def test_bad_input(run, words, message):
    write("old/a.json")
    write("new/a.json")
    Path("new/a.json").write_bytes(Path("old/a.json").read_bytes()[:300])
    code, out, error = run("diff", *words)
    assert (code, out) == (2, "")
    assert message in error


def test_a_long_tail_is_cut_short(run):
    write("old.json")
    write("new.json", **{f"field_{number}": "x" * 200 for number in range(900)})
    assert len(run("diff", "old.json", "new.json")[1].splitlines()) <= 60
    assert "field_899" in run("diff", "old.json", "new.json", "--all")[1]
    assert len(run("diff", "old.json", "new.json", "--format", "markdown")[1]) < 65_536


def test_recorded_text_stays_text_and_secrets_stay_out(run, monkeypatch):
    secret = "sk-" + "proj-" + b32encode(sha256(b"test").digest()).decode()[:48].title()
    write("old.json")
    write("new.json", HOSTILE, **{HOSTILE: 1, "note": secret})
    reports = {
        name: run("diff", "old.json", "new.json", "--format", name)[1] for name in ("text", "markdown", "json", "html")
    }
    for report in [*reports.values(), run("show", "new.json")[1]]:
        assert "owned" in report
        assert not any(text in report for text in ("\x1b", "\u202e", secret))
    assert "\n# [red]" not in reports["text"]
    rendered = MarkdownIt().render(reports["markdown"])
    assert not any(tag in rendered for tag in ("<script", "<a ", "</details>", "<h1"))
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.delenv("NO_COLOR", raising=False)
    coloured = run("diff", "old.json", "new.json")[1]
    assert "\x1b[1;31mrequest" in coloured
    assert "\x1b[2J" not in coloured


def test_show_takes_a_file_of_any_name(run):
    write("XyZ_blob")
    code, out, _ = run("show", "XyZ_blob")
    assert code == 0
    assert "XyZ" not in out
    assert out.count("> user: Question 1?") == 1
    assert '< tool call: weather({"city":"Paris"})' in out
    assert "< text: Sunny" in out


def test_a_filter_by_kind_shortens_each_report_and_keeps_the_exit_code(run):
    write("old/a.json")
    write("new/a.json", "Warm", seed=1)
    write("old/b.json")
    write("new/b.json", seed=1)
    last_line = "1 model change in 1 cassette. Not shown: 1 request change."
    for name in ("text", "markdown", "json", "html"):
        code, report, _ = run("diff", "old", "new", "--kinds", "provider,model", "--format", name)
        assert code == 1
        assert "Warm" in report
        assert "$.seed" not in report
        assert "b.json" not in report
        assert name == "json" or last_line in report
    assert run("diff", "old", "new", "--kinds", "provider")[1] == "Not shown: 1 request change, 1 model change.\n"


def test_an_unknown_kind_is_refused(capfd):
    with pytest.raises(SystemExit):
        main(["diff", "old", "new", "--kinds", "none"])
    assert "'none' is not one of request, provider and model" in capfd.readouterr().err


@pytest.mark.parametrize("name", ["markdown", "html"])
def test_an_unreadable_file_is_in_the_headline(run, name):
    write("old/a.json")
    write("new/a.json")
    Path("new/a.json").write_bytes(Path("old/a.json").read_bytes()[:300])
    code, report, _ = run("diff", "old", "new", "--format", name)
    assert code == 2
    assert "1 file can't be read." in unescape(report)
    assert "No changes" not in report


@pytest.mark.parametrize(
    ("old", "new", "shown"),
    [
        ('"content": "Question 1?"', '"content": [{"type": "text", "text": "Question 1?"}]', "> user (one part): Q"),
        ("[DONE]", "[OVER]", "< event types: data, (text)"),
        ('"index":1,"delta":{"content":"Sun', '"index":1,"delta":{"content":"Fun', "< choice 2: Fun"),
        ("replayer-secret-of-FIRST_KEY-x", "replayer-secret-of-OTHER_KEY-x", "OTHER_KEY"),
        ("1700000000", "1700000001", "# file checksum"),
    ],
)
def test_show_differs_whenever_the_file_does(run, old, new, shown):
    cassette = record("chat", [Reply("Sunny")], edit=lambda body: body.update(n=2))
    cassette.interactions[0].request.headers["authorization"] = "Bearer replayer-secret-of-FIRST_KEY-x"
    text = encode_cassette(cassette).decode()
    Path("old.json").write_text(text)
    Path("new.json").write_text(text.replace(old, new))
    before, after = (run("show", name)[1].splitlines() for name in ("old.json", "new.json"))
    assert any(shown in line for line in after if line not in before)
