import gzip
import json
import os
from pathlib import Path

import pytest

from replayer.cli import main
from replayer.store.disk import write_atomically
from replayer.store.files import load
from tests.store.samples import har_entry, har_file, vcr_file, vcr_item

KEY = "sk-" + "proj-" + "a1B2c3D4" * 6
SOURCE = vcr_file(vcr_item({"headers": {"authorization": [f"Bearer {KEY}"]}}, {"body": {"string": f"you sent {KEY}"}}))
OTHER = vcr_file(vcr_item({"body": "other"}))


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def make(contents):
    for name, data in contents.items():
        write_atomically(Path(name), data)


def below(folder):
    return sorted(path.relative_to(folder).as_posix() for path in Path(folder).rglob("*") if path.is_file())


def test_a_tree_keeps_its_layout_and_loses_its_secrets(capsys):
    make(
        {
            "src/a--gpt-5.4.yaml": SOURCE,
            "src/deep/b.yaml.gz": gzip.compress(SOURCE),
            "src/package.json": b"{}",
            "c-1.5": OTHER,
        }
    )
    assert main(["import", "src", "c-1.5", "--out", "out"]) == 0
    assert below("out") == ["a--gpt-5.4.json", "c-1.5.json", "deep/b.json"]
    assert KEY not in Path("out/deep/b.json").read_text()
    cassette = load("out/deep/b.json")
    assert (cassette.foreign, cassette.partial_headers) == (False, True)
    assert capsys.readouterr().err == "replayer: 3 written to out, 1 skipped as not recordings\n"


@pytest.mark.parametrize("out", ["out", "src", "src/out"])
def test_importing_twice_changes_nothing(out, capsys):
    make({"src/a.yaml": SOURCE})
    assert main(["import", "src", "--out", out]) == 0
    before = below(".")
    assert main(["import", "src", "--out", out]) == 0
    assert below(".") == before
    assert "0 written" in capsys.readouterr().err


def test_a_copy_that_git_gave_windows_line_ends_is_already_there(capsys):
    make({"a.yaml": SOURCE})
    assert main(["import", "a.yaml", "--out", "out"]) == 0
    copy = Path("out/a.json")
    copy.write_bytes(copy.read_bytes().replace(b"\n", b"\r\n"))
    assert main(["import", "a.yaml", "--out", "out"]) == 0
    assert "1 already there" in capsys.readouterr().err


def test_two_sources_for_one_name_lose_nothing(capsys):
    make({"one/a.yaml": OTHER, "two/a.yml": SOURCE})
    assert main(["import", "one", "two", "--out", "out"]) == 2
    assert load("out/a.json").interactions[0].request.body == b"other"
    assert "two/a.yml was not converted, because out/a.json holds one/a.yaml" in capsys.readouterr().err.replace(
        os.sep, "/"
    )


def test_an_existing_file_is_never_replaced_even_if_it_is_the_source(capsys):
    source = har_file(har_entry())
    make({"a.json": source})
    assert main(["import", "a.json", "--out", "."]) == 2
    assert Path("a.json").read_bytes() == source
    assert "exists and differs" in capsys.readouterr().err


def test_one_bad_file_does_not_stop_a_long_run(capsys):
    make({f"src/{number:03}.yaml": OTHER for number in range(100)} | {"src/050.yaml": OTHER[:60]})
    assert main(["import", "src", "--out", "out"]) == 2
    assert len(below("out")) == 99
    messages = capsys.readouterr().err
    assert all(part in messages for part in ["050.yaml can't be read", "importing 100/100", "1 refused"])


def test_what_is_left_out_is_reported(capsys):
    make({"a.har": har_file(har_entry(response={"status": 0}), har_entry())})
    assert main(["import", "a.har", "--out", "out"]) == 0
    assert "warning: a.har: HAR entry 1 is left out" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("import absent.yaml --out out", "does not exist"),
        ("import src/package.json --out out", "it is not a cassette"),
        ("import src --out out", "no recordings in src"),
        ("import a.har --out a.har", "not a folder"),
        ("export src", "no recordings in src"),
        ("export a.har --out a.har", "one of the recordings"),
    ],
)
def test_bad_usage(words, message, capsys):
    make({"src/package.json": b"{}", "a.har": har_file(har_entry())})
    assert main(words.split()) == 2
    assert message in capsys.readouterr().err


def test_export_is_scrubbed_wherever_it_goes(capsys):
    make({"src/a.yaml": SOURCE, "src/deep/b.yaml": OTHER})
    assert [main(["export", "src", *out]) for out in ([], ["--out", "all.har"], ["--out", "each"])] == [0, 0, 0]
    printed = capsys.readouterr().out
    assert printed == Path("all.har").read_text()
    assert len(json.loads(printed)["log"]["entries"]) == 2
    assert below("each") == ["a.har", "deep/b.har"]
    assert KEY not in printed + Path("each/a.har").read_text()


def test_export_then_import_gives_the_same_file():
    make({"a.yaml": SOURCE})
    for words in ["import a.yaml --out first", "export first --out har", "import har --out second"]:
        assert main(words.split()) == 0
    assert Path("second/a.json").read_bytes() == Path("first/a.json").read_bytes()
