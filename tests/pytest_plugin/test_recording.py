import json
import signal

import pytest

import replayer

LOOP = """
    @pytest.mark.cassette
    def test_loop(replay):
        made = ask({"turn": 1})["id"]
        assert ask({"file": made})["text"]
        assert replay.requests[1].json == {"file": made}
        assert not os.environ.get("FAIL")
"""


def test_record_then_replay_with_no_key_then_rerecord(project, provider, monkeypatch):
    project.write_tests(LOOP)
    path = project.cassettes / "test_loop.json"
    project.run_tests("--cassettes=record").stdout.fnmatch_lines(
        ["1 recorded", "recorded cassettes/test_it/test_loop.json"]
    )
    first = path.read_text()
    assert provider.requests[0].headers["authorization"] == f"Bearer {project.key}"
    assert project.key not in first
    assert provider.requests[1].json["file"] not in first

    project.run_tests("--cassettes=rerecord").stdout.fnmatch_lines(["1 recorded with no change"])
    assert (path.read_text(), len(provider.requests)) == (first, 4)

    provider.reset()
    monkeypatch.delenv("ACME_TOKEN")
    for mode in ("replay", "record"):
        project.run_tests(f"--cassettes={mode}").assert_outcomes(passed=1)
    assert provider.connections == 0


def test_a_failed_recording_is_a_draft_that_record_promotes_offline(project, provider, monkeypatch):
    project.write_tests(LOOP)
    monkeypatch.setenv("FAIL", "1")
    result = project.run_tests("--cassettes=record", "--showlocals")
    result.assert_outcomes(failed=1)
    assert project.key not in result.stdout.str()
    assert sorted(path.name for path in project.cassettes.rglob("*")) == [".drafts", ".gitignore", "test_loop.json"]
    assert not (project.cassettes / "test_loop.json").exists()

    provider.reset()
    monkeypatch.delenv("FAIL")
    result = project.run_tests("--cassettes=record")
    result.assert_outcomes(passed=1)
    result.stdout.fnmatch_lines(["1 promoted from a draft"])
    assert [path.name for path in project.cassettes.iterdir()] == ["test_loop.json"]
    assert provider.connections == 0


@pytest.mark.slow
def test_a_draft_that_no_longer_fits_is_recorded_over(project, provider):
    project.write_tests("@pytest.mark.cassette\ndef test_a(): assert not ask({'v': 1})")
    project.run_tests("--cassettes=record").assert_outcomes(failed=1)
    project.write_tests("@pytest.mark.cassette\ndef test_a(): assert ask({'v': 2})")
    project.run_tests("--cassettes=record").assert_outcomes(passed=1)
    assert replayer.load(project.cassettes / "test_a.json").interactions[0].request.json == {"v": 2}
    assert len(provider.requests) == 2


@pytest.mark.slow
def test_a_new_429_stays_a_draft_though_the_test_passes(project, provider):
    project.write_tests("@pytest.mark.cassette\ndef test_a(): swallow({})")
    project.run_tests("--cassettes=record")
    before = (project.cassettes / "test_a.json").read_bytes()
    provider.status = 429
    project.run_tests("--cassettes=rerecord").stdout.fnmatch_lines(["*kept as the draft*answered 429*"])
    project.run_tests("--cassettes=record").stdout.fnmatch_lines(["1 replayed"])
    assert (project.cassettes / "test_a.json").read_bytes() == before


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_leaves_a_draft_and_the_old_cassette(project, number):
    project.write_tests(f"""
        import signal, threading

        # A shell's background job starts with this signal ignored.
        signal.signal(signal.SIGINT, signal.default_int_handler)

        @pytest.mark.cassette
        def test_a():
            ask({{}})
            os.kill(os.getpid(), {int(number)})
            threading.Event().wait(60)
    """)
    project.cassettes.mkdir(parents=True)
    (project.cassettes / "test_a.json").write_text("old")
    assert project.run_tests("--cassettes=rerecord").ret == pytest.ExitCode.INTERRUPTED
    assert (project.cassettes / "test_a.json").read_text() == "old"
    assert len(replayer.load(project.cassettes / ".drafts" / "test_a.json").interactions) == 1


def test_a_killed_test_does_not_pay_again(project, provider, monkeypatch):
    project.write_tests("""
        import pathlib, threading

        @pytest.mark.cassette
        def test_a():
            ask({"model": "m", "messages": []}, "/v1/chat/completions")
            for _ in range(400 if "DIES" in os.environ else 0):
                if pathlib.Path("cassettes/test_it/.drafts/test_a.json").exists():
                    os._exit(9)
                threading.Event().wait(0.05)
            ask({"model": "other", "messages": []}, "/v1/chat/completions")
    """)
    monkeypatch.setenv("DIES", "1")
    assert project.run_tests("--cassettes=record").ret == 9
    monkeypatch.delenv("DIES")
    project.run_tests("--cassettes=record").assert_outcomes(passed=1)
    assert (len(provider.requests), len(replayer.load(project.cassettes / "test_a.json").interactions)) == (2, 2)


def test_an_unreachable_provider_fails_the_test_and_writes_nothing(project):
    project.makepyprojecttoml("[tool.replayer]\nlocal = ['127.0.0.1:1']")
    project.write_tests("""
        import httpx

        @pytest.mark.cassette
        def test_a(): httpx.get("http://127.0.0.1:1/x")
    """)
    result = project.run_tests("--cassettes=record")
    result.assert_outcomes(failed=1)
    result.stdout.fnmatch_lines(["The recording is incomplete:", "*127.0.0.1*"], consecutive=True)
    assert not project.cassettes.exists()


@pytest.mark.slow
def test_default_names_are_safe_and_never_collide(project):
    project.write_tests("""
        pytestmark = pytest.mark.cassette

        @pytest.mark.parametrize("value", ["a", "A", "../../x", "../..:x", "y" * 300, "y" * 301])
        def test_p(value): ask({"value": value})

        class TestGroup:
            def test_m(self): ask({})
    """)
    project.run_tests("--cassettes=record").assert_outcomes(passed=7)
    names = [path.name for path in project.cassettes.iterdir()]
    assert len({name.lower() for name in names}) == 7
    assert {"test_p[a].json", "TestGroup.test_m.json"} <= set(names)
    assert max(map(len, names)) < 120
    project.run_tests("test_it.py::test_p[A]").assert_outcomes(passed=1)


@pytest.mark.slow
def test_loopback_is_left_alone_unless_it_is_an_llm_or_listed(project, provider):
    project.write_tests(f"""
        import httpx
        pytestmark = pytest.mark.cassette
        client = httpx.Client(base_url="http://127.0.0.1:{provider.port}")

        def test_health(): client.get("/health")
        def test_llm(): client.post("/v1/chat/completions", json={{}})

        @pytest.mark.cassette(local=["localhost:{provider.port}"])
        def test_listed(): urllib.request.urlopen("http://127.0.0.1:{provider.port}/health")

        @pytest.mark.cassette(upstream="https://llm.test")
        def test_base_url(replay): httpx.get(replay.url + "/echo").raise_for_status()
    """)
    result = project.run_tests("--cassettes=record")
    result.stdout.fnmatch_lines([f"captured on loopback: localhost:{provider.port}"])
    assert sorted(path.stem for path in project.cassettes.iterdir()) == ["test_base_url", "test_listed", "test_llm"]
    provider.reset()
    project.run_tests().assert_outcomes(passed=4)
    assert [request.path for request in provider.requests] == ["/health"]
    result = project.run_tests("--cassettes=record", "-k", "health")
    result.stdout.fnmatch_lines([f"left alone on loopback*local = ?'localhost:{provider.port}'?*"])


def test_scripts_never_go_live_and_faults_record_in_one_run(project, provider):
    project.write_tests("""
        def test_scripted(replay):
            replay.expect("POST", "/echo", json=[1])
            assert ask({}) == [1]

        def test_fault(replay):
            replay.faults.cut(after=0)
            assert swallow({}) is None
    """)
    project.run_tests("--cassettes=record").assert_outcomes(passed=2)
    assert [path.name for path in project.cassettes.iterdir()] == ["test_fault.json"]
    assert len(provider.requests) == 1


@pytest.mark.slow
def test_blocked_hosts_neither_fail_a_test_nor_reach_anyone(project, provider):
    project.makepyprojecttoml("[tool.replayer]\nblock = ['*.telemetry.test']")
    project.write_tests("""
        @pytest.mark.cassette
        def test_a(replay):
            with pytest.raises(OSError, match="403"):
                urllib.request.build_opener().open("https://eu.telemetry.test/ping")
            ask({})
            assert len(replay.requests) == 1
    """)
    for mode in ("record", "replay"):
        project.run_tests(f"--cassettes={mode}").assert_outcomes(passed=1)
    assert [request.path for request in provider.requests] == ["/echo"]
    # What the cassette holds is played and recorded again, though `block` has come to cover it.
    project.makepyprojecttoml("[tool.replayer]\nblock = ['*.test']")
    for mode in ("rerecord", "replay"):
        project.run_tests(f"--cassettes={mode}").assert_outcomes(passed=1)
    assert [request.path for request in provider.requests] == ["/echo", "/echo"]


@pytest.mark.slow
def test_temporary_folders_are_this_runs_own(project, monkeypatch):
    project.write_tests("""
        @pytest.mark.cassette
        def test_a(tmp_path, tmp_path_factory):
            for _ in range(len(os.environ.get("MORE", ""))):
                tmp_path_factory.mktemp("data")
            prompt = f"Read {tmp_path}/notes.txt and {tmp_path_factory.mktemp('data')} now"
            assert prompt in ask({"prompt": prompt})["echo"]
    """)
    project.run_tests("--cassettes=record").assert_outcomes(passed=1)
    assert "replayer-folder-tmp_path" in (project.cassettes / "test_a.json").read_text()
    monkeypatch.setenv("MORE", "xx")
    project.run_tests().assert_outcomes(passed=1)


def test_off_goes_live_and_writes_nothing(project, provider):
    project.write_tests(
        LOOP + "\n    @pytest.mark.cassette\n    def test_plain(): assert ':x@' not in os.environ['https_proxy']"
    )
    project.run_tests("--cassettes=off").assert_outcomes(passed=2)
    assert len(provider.requests) == 2
    assert not project.cassettes.exists()


@pytest.mark.slow
def test_drift_fails_only_where_the_shape_changed(project, provider):
    project.write_tests("@pytest.mark.cassette\ndef test_a(): ask({})")
    project.run_tests("--cassettes=record")
    before = (project.cassettes / "test_a.json").read_bytes()
    provider.overrides = {"text": "Rainy"}
    project.run_tests("--cassettes=drift").assert_outcomes(passed=1)
    provider.overrides = {"text": 7}
    result = project.run_tests("--cassettes=drift")
    result.assert_outcomes(failed=1)
    result.stdout.fnmatch_lines(["*no longer have the recorded shape*", "*$.text*"])
    assert [path.read_bytes() for path in project.cassettes.rglob("*")] == [before]


def test_a_cassette_that_cannot_be_written_fails_the_test(project):
    project.write_tests("""
        @pytest.mark.cassette
        def test_a():
            ask({})
            open("cassettes", "w").close()
    """)
    result = project.run_tests("--cassettes=record")
    result.assert_outcomes(failed=1)
    result.stdout.fnmatch_lines(["*cassettes/test_it/* can't be written: Not a directory*"])


def test_use_records_and_replays_outside_pytest(project, provider):
    project.makepyfile(
        script="""
        import sys, replayer, client
        with replayer.use("c.json", mode=sys.argv[1]) as replay:
            print(client.ask({})["text"], len(replay.requests))
        """
    )
    import sys

    for mode in ("record", "replay"):
        assert project.run(sys.executable, "script.py", mode).outlines == ["Sunny in Zürich 1"]
    assert len(provider.requests) == len(json.loads((project.path / "c.json").read_text())["interactions"]) == 1


@pytest.mark.slow
def test_with_no_proof_the_suggested_marker_and_a_rerecording_settle_a_varying_value(project):
    test = "import uuid\n{}\ndef test_a(): ask({{'prompt': f'Ticket {{uuid.uuid4()}} is open'}})"
    project.makepyprojecttoml("[tool.replayer]\nprove = false")
    project.write_tests(test.format("@pytest.mark.cassette"))
    project.run_tests("--cassettes=record")
    (advice,) = (line for line in project.run_tests("-rN").outlines if "mark the test" in line)
    project.write_tests(test.format(advice.partition("record again: ")[2]))
    project.run_tests("--cassettes=rerecord").stdout.fnmatch_lines(["1 recorded"])
    project.run_tests().assert_outcomes(passed=1)


@pytest.mark.slow
def test_a_dead_recorder_fails_its_test_only_and_its_draft_is_never_promoted(project, provider, monkeypatch):
    project.write_tests("""
        from replayer.session.recording import live
        pytestmark = pytest.mark.cassette

        def test_a(replay):
            ask({})
            if replay.requests and os.environ.get("KILL"):
                os.killpg(live._recorders[-1].pid, 9)

        def test_b(): ask({})
    """)
    monkeypatch.setenv("KILL", "1")
    result = project.run_tests("--cassettes=record")
    result.assert_outcomes(failed=1, passed=1)
    result.stdout.fnmatch_lines(["*recorder process stopped*", "*traffic is missing from it*"])
    monkeypatch.delenv("KILL")
    project.run_tests("--cassettes=record").stdout.fnmatch_lines(["1 replayed, 1 recorded"])


@pytest.mark.slow
def test_a_failed_subtest_keeps_the_old_cassette_and_a_mismatch_is_told_once(project, monkeypatch):
    project.write_tests("""
        @pytest.mark.cassette
        def test_a(subtests):
            for n in range(2):
                with subtests.test(n=n):
                    assert os.environ.get("BREAK") != f"subtest {n}"
                    swallow({"n": n, "changed": os.environ.get("BREAK") == "request" and n == 0})
    """)
    project.run_tests("--cassettes=record")
    before = (project.cassettes / "test_a.json").read_bytes()
    monkeypatch.setenv("BREAK", "subtest 0")
    assert project.run_tests("--cassettes=rerecord").ret == 1
    assert (project.cassettes / "test_a.json").read_bytes() == before
    monkeypatch.setenv("BREAK", "request")
    result = project.run_tests("-rN")
    assert (result.ret, result.stdout.str().count("differs from")) == (1, 1)


@pytest.mark.slow
def test_an_xfail_test_is_recorded_and_a_mismatch_that_it_hides_is_named(project, monkeypatch):
    project.write_tests("""
        @pytest.mark.cassette
        @pytest.mark.xfail
        def test_a(): assert not swallow({"q": os.environ.get("Q")}) and False
    """)
    project.run_tests("--cassettes=record").stdout.fnmatch_lines(["1 recorded"])
    monkeypatch.setenv("Q", "changed")
    result = project.run_tests()
    result.assert_outcomes(xfailed=1)
    result.stdout.fnmatch_lines(["*expected failure hides this: POST https://llm.test/echo differs*"])


def test_no_report_holds_the_key(project):
    project.write_tests("""
        pytestmark = pytest.mark.cassette
        KEY = os.environ["ACME_TOKEN"]

        @pytest.fixture(scope="module")
        def broken():
            print(KEY, ask({}))
            raise ValueError(KEY)

        def test_fixture(broken): pass
        def test_skip(): pytest.skip(KEY)
        def test_xfail(): pytest.xfail(KEY)
        def test_prints(): print(KEY)
    """)
    result = project.run_tests("--cassettes=record", "-rA", "--junitxml=j.xml", "-o", "junit_logging=all")
    result.assert_outcomes(errors=1, skipped=1, xfailed=1, passed=1)
    assert project.key not in result.stdout.str() + (project.path / "j.xml").read_text()


@pytest.mark.slow
def test_an_http2_client_shared_by_two_tests(project):
    project.write_tests("""
        import httpx
        client = httpx.Client(http2=True)

        @pytest.mark.cassette
        @pytest.mark.parametrize("n", [1, 2])
        def test_a(n): client.get("https://llm.test/echo").raise_for_status()
    """)
    for mode in ("record", "replay"):
        project.run_tests(f"--cassettes={mode}").assert_outcomes(passed=2)


@pytest.mark.slow
def test_use_in_a_fixture_knows_that_its_test_failed_and_a_skip_hides_no_mismatch(project, monkeypatch):
    project.write_tests("""
        import replayer

        @pytest.fixture
        def cassette():
            with replayer.use("c.json"):
                yield

        def test_a(cassette):
            ask({"n": 1})
            assert not os.environ.get("FAIL")
            ask({"n": 2})

        def test_skips():
            with replayer.use("c.json", mode="replay"):
                swallow({"n": 3}) or pytest.skip()
    """)
    project.run_tests("--cassettes=record").assert_outcomes(passed=1, failed=1)
    monkeypatch.setenv("FAIL", "1")
    project.run_tests("--cassettes=rerecord").assert_outcomes(failed=2)
    assert [len(replayer.load(project.path / name).interactions) for name in ("c.json", ".drafts/c.json")] == [2, 1]


def test_a_script_after_live_traffic_is_refused_and_the_traffic_is_kept(project):
    project.write_tests("def test_a(replay): ask({}), replay.answer_any()")
    project.run_tests("--cassettes=record").stdout.fnmatch_lines(["*can't join a live recording*", "1 kept as a draft"])
