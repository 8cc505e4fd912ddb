"""Traffic never lands in another test's cassette."""

from contextlib import nullcontext

import pytest

import replayer
from replayer.portable.director import exempted
from tests.recordings import JSON, exchange, write

MODULE_FIXTURE = """
    pytestmark = pytest.mark.cassette

    @pytest.fixture(scope="module")
    def uploaded():
        file = ask({"upload": True})["id"]
        yield file
        ask({"delete": file})

    @pytest.mark.parametrize("n", [1, 2])
    def test_uses(uploaded, n):
        own = ask({"file": uploaded, "n": n})["id"]
        assert own != uploaded

    def test_silent(uploaded): pass
"""


def bodies(path):
    return [item.request.json for item in replayer.load(path).interactions]


@pytest.mark.slow
def test_a_module_fixture_has_its_own_cassette_and_goes_live_for_a_test_that_needs_its_id(project, provider):
    project.write_tests(MODULE_FIXTURE)
    project.run_tests("--cassettes=record").assert_outcomes(passed=3)
    _, delete = bodies(project.cassettes / "fixture.uploaded.json")
    assert bodies(project.cassettes / "test_uses[2].json") == [{"file": delete["delete"], "n": 2}]

    provider.reset()
    project.run_tests("-k", "2").assert_outcomes(passed=1)
    project.run_tests("--cassettes=record").assert_outcomes(passed=3)
    assert provider.connections == 0

    (project.cassettes / "test_uses[2].json").unlink()
    project.run_tests("--cassettes=record").assert_outcomes(passed=3)
    assert [next(iter(request.json)) for request in provider.requests] == ["upload", "file", "delete"]
    project.run_tests().assert_outcomes(passed=3)

    project.write_tests(MODULE_FIXTURE.replace('ask({"delete": file})', 'swallow({"remove": file})'))
    result = project.run_tests()
    result.assert_outcomes(passed=2, failed=1)
    result.stdout.fnmatch_lines(["*differs*fixture.uploaded.json*"])


@pytest.mark.slow
def test_a_shared_client_and_its_pooled_connection_follow_the_running_test(project, provider):
    project.write_tests(
        """
        from concurrent.futures import ThreadPoolExecutor
        import httpx, requests

        early = requests.Session()
        early.trust_env, early.verify = False, os.environ["SSL_CERT_FILE"]
        early.proxies = {"https": os.environ["https_proxy"]}
        early.post("https://llm.test/echo", json={"at": "import"})
        pool = ThreadPoolExecutor(1)

        @pytest.fixture(scope="module")
        def shared():
            return httpx.Client(headers={"authorization": "Bearer " + os.environ["ACME_TOKEN"]})

        @pytest.mark.cassette
        @pytest.mark.parametrize("n", [1, 2])
        def test_a(shared, n):
            for send in (early.post, shared.post):
                pool.submit(send, "https://llm.test/echo", json={"n": n}).result().raise_for_status()
    """
    )
    project.run_tests("--cassettes=record").assert_outcomes(passed=2)
    assert [bodies(project.cassettes / f"test_a[{n}].json") for n in (1, 2)] == [[{"n": n}] * 2 for n in (1, 2)]
    provider.reset()
    project.run_tests().assert_outcomes(passed=2)
    assert [request.json for request in provider.requests] == [{"at": "import"}]


def test_a_leaked_thread_or_child_is_turned_away(project, provider):
    project.write_tests("""
        import subprocess, sys, threading
        pytestmark = pytest.mark.cassette
        go, results, leaked = threading.Event(), [], []

        def test_leaks():
            leaked.append(threading.Thread(target=lambda: (go.wait(), results.append(swallow({"n": 1})))))
            leaked[0].start()
            child = "import client; input(); print(client.swallow({'n': 1}))"
            leaked.append(subprocess.Popen([sys.executable, "-c", child], stdin=-1, stdout=-1, text=True))

        def test_next():
            go.set()
            leaked[0].join()
            assert (results, leaked[1].communicate("\\n")[0]) == ([None], "None\\n")
            ask({"n": 1})
    """)
    for mode in ("record", "replay"):
        result = project.run_tests(f"--cassettes={mode}")
        result.assert_outcomes(passed=2)
        result.stdout.fnmatch_lines(["*test_it.py::test_leaks left behind*refused*"])
    assert bodies(project.cassettes / "test_next.json") == [{"n": 1}]
    assert len(provider.requests) == 1


def test_a_client_that_kept_our_proxy_still_reaches_a_server_from_an_unmarked_test(project, provider):
    project.write_tests(f"""
        kept = []

        @pytest.mark.cassette(local=["localhost:1"])
        def test_marked(): kept.append(__import__("httpx").Client())

        def test_unmarked():
            assert kept[0].post("http://127.0.0.1:{provider.port}/echo", content="hi").json()["echo"] == "hi"
    """)
    project.run_tests().assert_outcomes(passed=2)


@pytest.mark.slow
def test_xdist_records_a_shared_cassette_once_and_prunes_only_true_orphans(project, provider):
    project.write_tests("""
        pytestmark = pytest.mark.cassette

        @pytest.mark.cassette("cassettes/test_it/test_shared_file.json")
        @pytest.mark.parametrize("n", range(4))
        def test_shared(n): ask({})

        @pytest.mark.parametrize("model", ["small"])
        def test_own(model): ask({})

        @pytest.mark.skip
        def test_skipped(): pass

        def test_deselected(): pass

        if os.name == "elsewhere":
            def test_other_platform(): pass
    """)
    project.write_tests("pytest.importorskip('not_installed')", "test_uncollected")
    kept = [
        "test_it/test_skipped",
        "test_it/test_deselected",
        "test_it/test_other_platform",
        "test_it/notes",
        "test_uncollected/test_a",
    ]
    orphans = ["test_it/test_renamed", "test_it/test_own[large]", "test_it/TestGone.test_own", "test_deleted/test_a"]
    paths = {name: project.path / "cassettes" / f"{name}.json" for name in kept + orphans}
    for path in paths.values():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("{}")
    options = ["-p", "xdist.plugin", "-n2", "-k", "not deselected"]
    result = project.run_tests(*options, "--cassettes=rerecord")
    result.stdout.fnmatch_lines(["3 replayed, 2 recorded", "4 orphaned cassette(s)*--prune-cassettes*"])
    assert len(provider.requests) == 2
    assert all(path.exists() for path in paths.values())
    project.run_tests(*options, "--prune-cassettes").assert_outcomes(passed=5, skipped=2)
    assert [name for name, path in paths.items() if path.exists()] == kept
    assert (project.cassettes / "test_shared_file.json").exists()


@pytest.mark.parametrize(("then", "is_a_runs_child"), [("pass", False), ("gc.freeze()", False), ("pass", True)])
def test_a_connection_from_before_the_guard_is_not_reused(project, provider, then, is_a_runs_child):
    write(project.path / "c.json", exchange({}, url="https://llm.test/echo"))
    program = f"""
        import gc, io, os, requests, replayer
        session = requests.Session()
        # Otherwise the guard's variables would make requests use another pool.
        session.trust_env, session.verify = False, os.environ["SSL_CERT_FILE"]
        session.proxies = {{"https": os.environ["https_proxy"]}}
        session.post("https://llm.test/echo", json="before")
        {then}
        with replayer.use("c.json"):
            # A body from a file goes by the socket.
            reply = session.post("https://llm.test/echo", io.BytesIO(b"{{}}"), headers={JSON})
        assert reply.json() == {{"ok": True}}
        assert (gc.get_freeze_count() > 1000) == {then != "pass"}
    """
    with nullcontext() if is_a_runs_child else exempted():
        assert project.runpython(project.makepyfile(program=program)).ret == 0
    assert len(provider.requests) == 1
