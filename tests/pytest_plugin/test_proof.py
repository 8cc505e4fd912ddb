import os
import re
import secrets
import shlex
import socket

import pytest

# What differs between a recording and its proof, as a real change would.
IN_PROOF = "import sys\nIN_PROOF = any(word.startswith('--replayer-proof') for word in sys.argv)\n"


def suggested(result, mode):
    return shlex.split(re.findall(rf"`pytest ([^`]*--cassettes={mode})`", result.stdout.str())[-1])


def test_tests_fixtures_and_blocks_are_proved_with_no_key_no_call_and_no_trace(project, provider, monkeypatch):
    monkeypatch.setenv("PYTHONHASHSEED", "0")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        monkeypatch.setenv("PORT", str(probe.getsockname()[1]))
    project.makeconftest("def pytest_addoption(parser): parser.addoption('--city')")
    project.write_tests("""
        import datetime, socket, tempfile, uuid, replayer

        left_open = socket.create_server(("127.0.0.1", int(os.environ["PORT"])))

        def job():
            name = str(uuid.uuid4())
            reply = ask({"text": f"{datetime.datetime.now().isoformat()}: {name} in {tempfile.mktemp()}"})
            assert name in reply["echo"]

        @pytest.fixture(scope="module")
        def shared(): job()

        @pytest.fixture(autouse=True)
        def log(request, tmp_path):
            (tmp_path / "mine").touch()
            with open("log", "a") as file:
                print(request.node.name, os.environ["PYTHONHASHSEED"] == "0", file=file)

        @pytest.mark.cassette
        def test_marked(shared, pytestconfig):
            assert pytestconfig.getoption("city") == "Bern"
            job()

        @pytest.mark.cassette
        @pytest.mark.parametrize("key", [os.environ.get("ACME_API_KEY")])
        def test_key(key): ask({})

        def test_block():
            with replayer.use("cassettes/block.json"): job()

        def test_unmarked(): ask({})
        def test_failing(): assert False
    """)
    monkeypatch.setenv("ACME_API_KEY", "acme" + "-Kp4Vn7" * 4)
    temporary = project.path / "temporary"
    result = project.run_tests("--cassettes=record", "--city=Bern", "--junitxml=out.xml", f"--basetemp={temporary}")
    result.assert_outcomes(passed=4, failed=1)
    result.stdout.fnmatch_lines(
        [
            "*replaying 3 test(s)*...",
            "3 recorded",
            "shared fixtures: 1 recorded",
            "*learned what varies*1 time(s), 2 id(s).",
        ]
    )
    assert len(provider.requests) == 5
    assert (project.path / "log").read_text().splitlines()[5:] == [
        *("test_key[None] False", "test_block False", "test_marked False"),
        *("test_block False", "test_marked False"),
    ]
    assert 'tests="5"' in (project.path / "out.xml").read_text()
    assert (temporary / "test_failing0" / "mine").exists()
    assert "test_failing" in (project.path / ".pytest_cache/v/cache/lastfailed").read_text()
    assert not list(project.path.rglob(".drafts"))
    project.run_tests("--city=Bern", "-k", "not unmarked and not failing").assert_outcomes(passed=3)


@pytest.mark.slow
def test_a_failed_proof_keeps_the_old_cassettes_and_its_remedy_costs_no_call(project, provider):
    source = """
        import replayer

        def tools(): ask({"tools": list(TOOLS)})

        @pytest.fixture(scope="module")
        def shared(): tools()

        @pytest.mark.cassette
        def test_own(): tools()

        @pytest.mark.cassette
        def test_with_fixture(shared): ask({"n": len(TOOLS)})

        def test_block():
            with replayer.use("cassettes/test_it/block.json"): tools()
    """
    project.write_tests(f"{source}\n        TOOLS = 'ab'")
    project.run_tests("--cassettes=record").assert_outcomes(passed=3)
    old = {path: path.read_bytes() for path in project.cassettes.glob("*.json")}
    project.write_tests(f"{source}\n        TOOLS = set('abcdefghijklmnop')")
    result = project.run_tests("--cassettes=rerecord", "--junitxml=out.xml")
    result.assert_outcomes(failed=3)
    result.stdout.fnmatch_lines(["3 kept as a draft", "*fixtures: 1 kept as a draft"])
    assert {path: path.read_bytes() for path in old} == old
    for remedy in ('@pytest.mark.cassette(unordered=["$.tools"])', 'replayer.use(..., unordered=["$.tools"])'):
        assert remedy in result.stdout.str()
    assert "Only the order of $.tools differs" in (project.path / "out.xml").read_text()

    provider.reset()
    project.makepyprojecttoml("[tool.replayer]\n" + re.search(r"unordered = .*", result.stdout.str())[0])
    result = project.run_tests("--cassettes=record")
    result.assert_outcomes(passed=3)
    result.stdout.fnmatch_lines(["*3 promoted from a draft"])
    assert not provider.requests


def test_what_cannot_replay_fails_with_its_cause(project, monkeypatch):
    monkeypatch.setenv("ACME_API_KEY", project.key)
    project.write_tests(f"""{IN_PROOF}
import replayer, uuid
pytestmark = pytest.mark.cassette

def test_real_change(): ask({{"text": "pears" if IN_PROOF else "apples"}})
def test_real_id(): assert not ask({{}})["id"].startswith("file-1000")

@pytest.mark.skipif("ACME_API_KEY" not in os.environ, reason="needs ACME_API_KEY")
def test_skipped_with_no_key(): ask({{}})

@pytest.mark.parametrize("run", [uuid.uuid4().hex[:4] + str(IN_PROOF)])
def test_new_id(run): ask({{}})

@pytest.mark.parametrize("text", ["steady", "unsteady"])
def test_failing_after_its_block(text):
    with replayer.use(f"cassettes/test_it/{{text}}.json"): ask({{"proof": IN_PROOF and text == "unsteady"}})
    assert False

@pytest.mark.xfail
def test_expected_failure(): assert not ask({{}})

@pytest.mark.cassette(prove=False)
def test_not_proved(): ask({{"proof": IN_PROOF}})
""")
    result = project.run_tests("--cassettes=record", "-rN")
    result.assert_outcomes(failed=6, passed=1, xfailed=1)
    for line in ('sent:     "pears"', "assert not True", "dummy_env = ['ACME_API_KEY']", "its id is another"):
        assert line in result.stdout.str()
    assert sorted(path.stem for path in project.cassettes.glob("*.json")) == [
        "steady",
        "test_expected_failure",
        "test_not_proved",
    ]


@pytest.mark.skipif(os.name == "nt", reason="os.kill ends a process there")
@pytest.mark.slow
def test_an_interrupted_proof_leaves_a_draft_that_costs_no_second_call(project, provider, monkeypatch):
    project.write_tests(f"""{IN_PROOF}
import signal, time

signal.signal(signal.SIGINT, signal.default_int_handler)

@pytest.mark.cassette
def test_a():
    ask({{}})
    if IN_PROOF and os.environ.get("INTERRUPT"):
        os.kill(os.getppid(), signal.SIGINT)
        time.sleep(60)
""")
    with monkeypatch.context() as patch:
        patch.setenv("INTERRUPT", "1")
        assert project.run_tests("--cassettes=record").ret == pytest.ExitCode.INTERRUPTED
    assert [path.parent.name for path in project.cassettes.rglob("*.json")] == [".drafts"]
    project.run_tests("--cassettes=record").assert_outcomes(passed=1)
    assert len(provider.requests) == 1


@pytest.mark.slow
def test_xdist_proves_too_and_catches_a_fixture_that_two_workers_recorded(project, provider):
    project.write_tests("""
        import uuid
        pytestmark = pytest.mark.cassette

        @pytest.fixture(scope="module")
        def answer(): return ask({"worker": "any"}, "/echo?n=1")["token"]

        @pytest.mark.parametrize("number", range(2))
        def test_quotes(answer, number): ask({"answer": answer, "job": str(uuid.uuid4())})
    """)

    class Overrides(dict):
        def __ror__(self, reply):
            return reply | ({"token": secrets.token_hex(8)} if "worker" in reply["echo"] else {})

    provider.overrides = Overrides()
    xdist = ("-p", "xdist.plugin", "-n2", "--cassettes=record")
    result = project.run_tests(*xdist)
    result.assert_outcomes(passed=1, failed=1)
    assert "`--dist loadfile`" in result.stdout.str()
    project.run_tests(*xdist, "--dist", "loadfile").assert_outcomes(passed=2)
    assert len(provider.requests) <= 7
    project.run_tests().assert_outcomes(passed=2)


@pytest.mark.slow
def test_a_continued_cassette_keeps_its_values_bound_and_is_unchanged_when_recorded_again(project, provider):
    source = """
        import uuid

        @pytest.mark.cassette
        def test_a():
            job = uuid.uuid4()
            for turn in range(TURNS):
                text = f"Turn {turn} of {uuid.uuid4() if turn == 1 and 'BROKEN' in os.environ else job}"
                ask({"model": "m", "messages": [{"role": "user", "content": text}]}, "/v1/chat/completions")
    """
    for turns in (1, 2):
        project.write_tests(f"{source}\n        TURNS = {turns}")
        project.run_tests("--cassettes=record").assert_outcomes(passed=1)
    assert len(provider.requests) == 2
    assert set(re.findall(r"replayer-varied-[\w-]+", (project.cassettes / "test_a.json").read_text())) == {
        "replayer-varied-uuid-1x"
    }
    project.run_tests("--cassettes=rerecord").stdout.fnmatch_lines(["1 recorded with no change"])


@pytest.mark.slow
def test_accept_leaves_a_cassette_alone_that_an_unselected_test_still_needs(project):
    source = "@pytest.mark.cassette('both.json')\ndef test_a(): ask({'text': %r})"
    project.write_tests(source % "apples")
    project.write_tests(source % "apples", "test_other")
    project.run_tests("--cassettes=record")
    old = (project.path / "both.json").read_bytes()
    project.write_tests(source % "pears")
    result = project.run_tests(*suggested(project.run_tests(), "accept"))
    assert result.ret == 1
    result.stdout.fnmatch_lines(["*still sends the old request*", "FAILED test_other.py::test_a*"])
    assert (project.path / "both.json").read_bytes() == old
    assert not list(project.path.rglob(".drafts"))


@pytest.mark.slow
def test_one_cause_is_shown_once_with_a_command_that_mends_every_test(project):
    source = """
        @pytest.mark.cassette
        @pytest.mark.parametrize("n", range(6))
        def test_%s(n): ask({"text": f"Be %s. Task {n}"})
    """
    project.write_tests(source % ("a", "brief"))
    project.run_tests("--cassettes=record")
    project.write_tests(source % ("a", "very kind"))
    result = project.run_tests("-rN")
    result.stdout.fnmatch_lines(
        ["6 tests failed for one cause: changed $.text", "  recorded: brief.", "  sent:     very kind."]
    )
    assert result.stdout.str().count("very kind") == 2
    project.run_tests(*suggested(result, "accept")).assert_outcomes(passed=6)

    project.write_tests(source % ("b", "very kind"))
    result = project.run_tests("-k", "3")
    result.stdout.fnmatch_lines(["It seems to have been renamed: cassettes?test_it?test_a[[]3].json has that request*"])


@pytest.mark.parametrize(("setting", "shown"), [("ids = 'keep'", "Qx"), ("variables = {}", "Lausanne")])
@pytest.mark.slow
def test_rerecord_applies_a_loosened_setting(project, setting, shown):
    project.write_tests("@pytest.mark.cassette\ndef test_a(): ask({'city': 'Lausanne'})")
    before = "" if "ids" in setting else "variables.city = 'Lausanne'"
    for line, mode in ((before, "record"), (setting, "rerecord")):
        project.makepyprojecttoml(f"[tool.replayer]\n{line}")
        project.run_tests(f"--cassettes={mode}").assert_outcomes(passed=1)
        assert (shown in (project.cassettes / "test_a.json").read_text()) is (mode == "rerecord")


@pytest.mark.slow
def test_what_a_fixture_drew_is_the_same_value_in_its_tests(project, provider, monkeypatch):
    source = """
        import uuid

        @pytest.fixture(scope="module")
        def tenant():
            name = str(uuid.uuid4())
            ask({"text": f"Open {name}"})
            return name

        @pytest.mark.cassette
        def test_quotes(tenant): ask({"text": f"Use {uuid.uuid4() if os.environ.get('BROKEN') else tenant}"})

        @pytest.mark.cassette
        def test_draws(tenant): ask({"text": f"Make {tenant if os.environ.get('BROKEN') else uuid.uuid4()}"})
    """
    # The second recording of the fixture numbers its values otherwise.
    for text in (source, source.replace("Open {name}", "In {uuid.uuid4()}, open {name}")):
        project.write_tests(text)
        project.run_tests("--cassettes=record").assert_outcomes(passed=2)
    project.run_tests().assert_outcomes(passed=2)
    monkeypatch.setenv("BROKEN", "1")
    project.run_tests().assert_outcomes(failed=2)


@pytest.mark.slow
def test_a_fixture_that_a_drafts_try_tore_down_still_knows_its_earlier_tests(project, provider):
    source = """
        pytestmark = pytest.mark.cassette

        @pytest.fixture(scope="module")
        def count(): return ask({"open": True})["count"]

        def test_first(count): ask({"first": count})
    """

    class Counting(dict):
        def __ror__(self, reply):
            return reply | {"count": len(provider.requests)}

    provider.overrides = Counting()
    project.write_tests(source + "\n        def test_last(count): ask({'last': count}); assert False")
    project.run_tests("--cassettes=record").assert_outcomes(passed=1, failed=1)
    project.write_tests(source + "\n        def test_last(count): ask({'mended': count})")
    project.run_tests("--cassettes=record").assert_outcomes(passed=2)
    project.run_tests().assert_outcomes(passed=2)
