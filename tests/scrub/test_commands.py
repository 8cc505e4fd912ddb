import gzip
import json
from datetime import UTC, datetime, timedelta

import pytest
import yaml
from msgspec.structs import replace

from replayer.cassette import Cassette
from replayer.cassette.writer import encode_cassette
from replayer.cli import main
from replayer.store.files import load
from tests.scrub.making import KEY, SECRET, SHAPED_KEY, URL, exchange
from tests.support import ROOT

CLEAN, LEAKY = exchange({"content": "Badge ACME-1234"}), exchange(headers={"authorization": f"Bearer {KEY}"})


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "package.json").write_text('{"name": "app"}')
    (tmp_path / "compose.yaml").write_text("services: {}")
    return tmp_path


@pytest.fixture
def write(project):
    def write(name, *interactions, **fields):
        (project / name).write_bytes(encode_cassette(Cassette(list(interactions), **fields)))
        return project / name

    return write


def vcr_file(folder, headers, comment=""):
    request = {"method": "GET", "uri": URL, "headers": headers, "body": None}
    response = {"status": {"code": 200, "message": "OK"}, "headers": {}, "body": {"string": "hi"}}
    path = folder / "old.yaml"
    path.write_text(
        f"# {comment}\n" + yaml.safe_dump({"version": 1, "interactions": [{"request": request, "response": response}]})
    )
    return path


def test_check_passes_a_clean_tree_and_skips_other_files(write, capsys):
    write("a.json", CLEAN)
    assert main(["check", "."]) == 0
    assert capsys.readouterr() == ("", "replayer: 1 checked, 2 other files searched for keys, nothing found\n")


@pytest.mark.parametrize(("beside", "code"), [("ci.yml", 1), (".gitignore", 0), ("pyvenv.cfg", 0)])
def test_check_searches_a_hidden_folder_that_may_be_committed(project, write, beside, code):
    write("a.json", CLEAN)
    (project / ".hidden").mkdir()
    (project / ".hidden" / beside).touch()
    (project / ".hidden" / "notes").write_text(SHAPED_KEY)
    assert main(["check", "."]) == code


def test_check_lists_secrets_and_unverified_interactions(write, capsys):
    write("a.json", LEAKY)
    write("b.json", CLEAN, replace(CLEAN, unverified=True))
    assert main(["check", "."]) == 1
    assert capsys.readouterr().out.splitlines() == [
        "secret: a.json: interaction 1, request header authorization",
        "unverified: b.json: no provider has seen 1 of its 2 requests",
    ]


def test_check_goes_on_after_an_unreadable_file(write, capsys):
    path = write("a.json", CLEAN)
    path.write_bytes(path.read_bytes()[:-30])
    write("b.json", LEAKY)
    assert main(["check", "."]) == 2
    assert [line.split(":")[0] for line in capsys.readouterr().out.splitlines()] == ["unreadable", "secret"]


def test_check_reads_all_of_another_tools_file(project, capsys):
    assert main(["check", str(vcr_file(project, {}))]) == 0
    assert main(["check", str(vcr_file(project, {}, comment=SHAPED_KEY))]) == 1
    assert SHAPED_KEY not in "".join(capsys.readouterr())


@pytest.mark.parametrize(
    ("name", "encode"),
    [
        ("test_me", str.encode),
        ("ruby.yml", str.encode),
        ("notes.txt", lambda text: text.encode("utf-16")),
        ("log.gz", lambda text: gzip.compress(text.encode())),
    ],
)
def test_check_searches_files_that_it_cannot_parse(project, write, capsys, name, encode):
    write("a.json", CLEAN)
    (project / "picture.png").write_bytes(bytes(range(256)))
    (project / name).write_bytes(encode(f"http_interactions:\n- a: b\n- c: Bearer {SHAPED_KEY}\n- d: e\n"))
    assert main(["check", "."]) == 1
    out, err = capsys.readouterr()
    assert out == f"key: {name}: line 3\n"
    assert "1 checked, 3 other files searched" in err


def test_check_names_headers_and_cookies_and_leaves_out_a_cdns(project, capsys):
    edge = f"__cf_bm={KEY[::-1]}"
    assert main(["check", str(vcr_file(project, {"cookie": [edge]}))]) == 0
    headers = {"cookie": [f"{edge}; session={KEY}"], "x-note": [f"see {SHAPED_KEY}"], "accept": ["*/*"]}
    assert main(["check", str(vcr_file(project, headers))]) == 1
    places = "interaction 1, request header cookie session; interaction 1, request header x-note\n"
    assert capsys.readouterr().out.endswith(f": {places}")


def test_age_counts_only_on_request(write, capsys):
    write("a.json", CLEAN, recorded_at=(datetime.now(UTC) - timedelta(days=40)).isoformat())
    assert [main(["check", ".", *more]) for more in ([], ["--max-age", "41"], ["--max-age", "39"])] == [0, 0, 1]
    assert "recorded 40 days ago" in capsys.readouterr().out
    write("a.json", CLEAN)
    assert main(["check", ".", "--max-age", "41"]) == 1


@pytest.mark.parametrize("command", ["check", "scrub"])
@pytest.mark.parametrize("path", [".", "missing.json", "package.json"])
def test_nothing_to_work_on_is_an_error(command, path):
    assert main([command, path]) == 2


def test_scrub_applies_new_rules_and_leaves_the_rest_untouched(project, write, capsys):
    (project / "pyproject.toml").write_text("[tool.replayer]\nsecret_patterns = ['ACME-\\d+']")
    changed, untouched = write("a.json", CLEAN), write("b.json", exchange({"n": 1}))
    untouched.write_text(formatted := json.dumps(json.loads(untouched.read_text()), indent=7))
    assert main(["scrub", "."]) == 0
    assert capsys.readouterr().err == "replayer: scrubbed a.json\nreplayer: 1 changed, 1 unchanged\n"
    assert load(changed).interactions[0].request.json == {"content": f"Badge {SECRET}"}
    assert untouched.read_text() == formatted
    assert main(["check", "."]) == 0


def test_scrub_does_not_rewrite_another_tools_file(project, capsys):
    path = vcr_file(project, {"x-api-key": [KEY]})
    before = path.read_bytes()
    assert main(["scrub", "."]) == 2
    assert path.read_bytes() == before
    assert "replayer import" in capsys.readouterr().err


def test_scrub_says_when_it_upgrades_version_1(project, capsys):
    request = {"method": "GET", "url": f"{URL}?key=abc", "headers": {}, "body": ""}
    item = {"transport": "http", "request": request, "response": {"status": 200, "headers": {}, "body": ""}}
    (project / "a.json").write_text(json.dumps({"version": 1, "interactions": [item]}))
    assert main(["scrub", "a.json"]) == 0
    assert "from format version 1" in capsys.readouterr().err
    assert load("a.json").interactions[0].request.query == {"key": SECRET}


def test_the_pre_commit_hook_runs_check(write):
    (hook,) = yaml.safe_load((ROOT / ".pre-commit-hooks.yaml").read_text())
    assert main([*hook["entry"].split()[1:], str(write("a.json", LEAKY))]) == 1
