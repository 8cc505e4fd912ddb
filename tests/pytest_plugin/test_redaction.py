"""No secret reaches what pytest writes: ids, file names, reports, warnings, logs and uncaptured output."""

import pytest

SHAPED = "sk-proj-" + "Zq8Xw3Lm" * 6
# Nothing but its place in a request shows this one to be a secret.
UNSHAPED = "4be1a0c97d3f42e8a6b5c1d09e7f3a21"

CHATTY = """
import logging, pathlib, sys, warnings

logging.getLogger().addHandler(logging.StreamHandler(sys.stderr))

def chatter(record_property):
    key = pathlib.Path("key.txt").read_text()
    ask({}, f"/echo?api_key={key}")
    print("printed", key)
    logging.warning("logged %s", key)
    warnings.warn(f"warned {key}")
    record_property("noted", f"noted {key}")
    return key

@pytest.mark.cassette
def test_passes(record_property, caplog):
    assert chatter(record_property) in caplog.text

@pytest.mark.cassette("cassettes/test_it/test_passes.json")
def test_fails(record_property):
    raise ValueError(f"raised {chatter(record_property)}")

def test_with_a_block(record_property):
    import replayer

    with replayer.use("cassettes/block.json"):
        chatter(record_property)

def test_unmarked():
    print("untouched api_key=4711abcd4711abcd")
"""
LOUD = ("--log-file=run.log", "--junitxml=report.xml", "-o", "junit_logging=all", "-o", "junit_family=legacy", "-rA")


def all_written(project, result):
    files = [path for path in project.path.rglob("*") if path.is_file() and path.suffix != ".py"]
    texts = [f"{path}\n{path.read_text(errors='replace')}" for path in files if path.name != "key.txt"]
    return "\n".join([*texts, result.stdout.str(), result.stderr.str()])


def test_a_key_that_a_test_sent_is_in_nothing_that_pytest_writes(project):
    project.write_tests(CHATTY)
    (project.path / "key.txt").write_text(UNSHAPED)
    for options in (
        ["--cassettes=record", "-s", "--showlocals"],
        ["-o", "log_cli=true", "--tb=no", "--capture=tee-sys"],
        ["-p", "xdist.plugin", "-n", "1"],
    ):
        result = project.run_tests(*LOUD, *options)
        result.assert_outcomes(passed=3, failed=1, warnings=3)
        written = all_written(project, result)
        assert UNSHAPED not in written
        for how in ("printed", "logged", "warned", "noted", "raised"):
            assert f"{how} replayer-secret" in written
        assert "logged replayer-secret" in (project.path / "run.log").read_text()
        assert "test_fails - ValueError: raised replayer-secret" in result.stdout.str()
        assert "untouched api_key=4711abcd4711abcd" in written


PARAMETERS = f"""
pytestmark = pytest.mark.cassette
KEY, OTHER = os.environ.get("ONE_API_KEY"), os.environ.get("TWO_API_KEY", "")

@pytest.mark.parametrize("key", [{SHAPED!r}, "wrong"])
def test_literal(key):
    ask({{"api_key": key}})

@pytest.mark.parametrize("n", [1, 2])
@pytest.mark.parametrize(("model", "key"), [("a/b", KEY), ("a/b", OTHER)])
def test_exported(model, key, n):
    ask({{"model": model, "n": n, "first": key is KEY}})

@pytest.mark.parametrize(("key", "n"), [(KEY, 1), (None, 1)])
def test_beside_none(key, n, request):
    ask({{"first": request.node.callspec.indices["key"] == 0}})

@pytest.mark.parametrize("config", [{{"key": KEY}}], ids=str)
def test_in_a_chosen_id(config):
    ask({{}})

@pytest.mark.parametrize("key", [KEY], ids=["mine"])
def test_named(key):
    ask({{}})

@pytest.fixture(scope="module", params=[KEY])
def account(request):
    ask({{"fixture": True}})

def test_fixture(account):
    ask({{}})
"""


@pytest.mark.slow
def test_a_key_that_is_a_parameter_is_in_no_id_and_the_test_replays_without_it(project, monkeypatch):
    keys = {"ONE_API_KEY": UNSHAPED, "TWO_API_KEY": UNSHAPED[::-1]}
    project.write_tests(PARAMETERS)
    with monkeypatch.context() as recorder:
        for name, key in keys.items():
            recorder.setenv(name, key)
        result = project.run_tests("--cassettes=record", "-v", *LOUD)
    result.assert_outcomes(passed=11)
    assert [key for key in (SHAPED, *keys.values()) if key in all_written(project, result)] == []
    names = {path.stem for path in project.cassettes.iterdir()}
    assert {"test_literal[key0]", "test_literal[wrong]", "test_named[mine]", "fixture.account[param0]"} <= names
    assert "test_exported[a/b-key1-2] PASSED" in result.stdout.str()

    # As an earlier Replayer named it.
    (project.cassettes / "test_literal[key0].json").rename(project.cassettes / f"test_literal[{SHAPED}].json")
    project.run_tests("--prune-cassettes").assert_outcomes(passed=11)
    assert len(list(project.cassettes.iterdir())) == len(names)


@pytest.mark.slow
def test_a_test_never_takes_the_cassette_of_another(project):
    project.write_tests("""
        @pytest.mark.cassette
        @pytest.mark.parametrize("word", [pytest.param("a", id="first"), pytest.param("b", id="a")])
        def test_it(word):
            ask({})
        """)
    project.run_tests("--cassettes=record", "test_it.py::test_it[a]").assert_outcomes(passed=1)
    project.run_tests().assert_outcomes(passed=1, failed=1)


UNCAPTURED = """
import subprocess, sys

KEY = os.environ["SHOP_PASSWORD"]

def say(word):
    subprocess.run([sys.executable, "-c", f"import sys; print('{word}', '{KEY}'); sys.stderr.write('{word} {KEY}')"])

@pytest.mark.cassette
def test_child():
    print("first")
    say("child")
    os.write(1, b"native " + KEY[:9].encode())
    os.write(1, KEY[9:].encode() + b"\\n")
    print("last")

@pytest.mark.cassette
def test_capfd(capfd):
    say("taken")
    assert KEY in capfd.readouterr().out

def test_block():
    import replayer

    with replayer.use():
        say("block")

def test_unmarked():
    os.write(1, b"untouched api_key=4711abcd4711abcd\\n")
"""


def test_what_is_shown_at_once_under_tee_sys(project, monkeypatch):
    monkeypatch.setenv("SHOP_PASSWORD", UNSHAPED)
    config = {"key": UNSHAPED[::-1], "cache_key": "4711abcd4711abcd", "note": SHAPED}
    (project.path / "config.txt").write_text(repr(config))
    prints = "with open('config.txt') as file: print(file.read())"
    project.write_tests(f"{UNCAPTURED}\n@pytest.mark.cassette\ndef test_config():\n    {prints}")
    result = project.run_tests("--capture=tee-sys")
    result.assert_outcomes(passed=5)
    shown = result.stdout.str() + result.stderr.str()
    assert [key for key in (UNSHAPED[9:], config["key"], SHAPED) if key in shown] == []
    result.stdout.fnmatch_lines(["*first", "child replayer-secret", "last", "*'cache_key': '4711abcd4711abcd'*"])


def test_what_a_child_prints_under_no_capture(project, monkeypatch):
    monkeypatch.setenv("SHOP_PASSWORD", UNSHAPED)
    project.write_tests(UNCAPTURED)
    result = project.run_tests("-s")
    result.assert_outcomes(passed=4)
    assert UNSHAPED[9:] not in result.stdout.str() + result.stderr.str()
    said = ["*first", "child replayer-secret", "native replayer-secret", "last", "*block replayer-secret"]
    result.stdout.fnmatch_lines([*said, "*untouched api_key=4711abcd4711abcd"])
    assert "child replayer-secret" in result.stderr.str()
