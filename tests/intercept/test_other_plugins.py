"""The guard beside others that patch sockets, or run tests again."""

import asyncio
import socket
import ssl
import sys
import time

import httpx
import pytest

import replayer


@pytest.mark.slow
def test_gevent(project, provider):
    pytest.importorskip("gevent")
    project.makeconftest("from gevent import monkey; monkey.patch_all()")
    project.write_tests("""
        import gevent, requests, subprocess, sys

        @pytest.mark.cassette
        def test_a():
            jobs = [gevent.spawn(requests.post, "https://llm.test/echo", str(n)) for n in range(3)]
            assert [job.get().json()["echo"] for job in jobs] == ["0", "1", "2"]
            subprocess.run([sys.executable, "-c", "import client; client.ask(1)"], check=True)
    """)
    project.run_tests("--cassettes=record").assert_outcomes(passed=1)
    provider.reset()
    project.run_tests().assert_outcomes(passed=1)
    assert provider.connections == 0


def test_pytest_socket(project, provider):
    project.write_tests("""
        @pytest.fixture
        def cleaning_up():
            yield
            ask({"teardown": True})

        def test_unit(): pass

        @pytest.mark.cassette
        def test_a(cleaning_up): ask({})

        @pytest.mark.allow_hosts(["127.0.0.1"])
        @pytest.mark.cassette
        def test_b(): ask({})
    """)
    options = ("-p", "pytest_socket", "--disable-socket")
    project.run_tests(*options, "--cassettes=record").assert_outcomes(passed=3)
    provider.reset()
    project.run_tests(*options).assert_outcomes(passed=3)
    assert provider.connections == 0


def test_blockbuster_reports_the_projects_blocking_calls_and_none_of_ours(monkeypatch, tmp_path):
    blockbuster = pytest.importorskip("blockbuster")

    async def slow_body():
        time.sleep(0.001)
        yield b""

    @replayer.use()
    async def work():
        # A variable that is new has its bundle written.
        monkeypatch.setenv("CURL_CA_BUNDLE", str(tmp_path / "roots.pem"))
        ssl.create_default_context()
        await (await asyncio.create_subprocess_exec(sys.executable, "-S", "-c", "")).wait()
        async with replayer.use() as replay, httpx.AsyncClient() as client:
            replay.expect("GET", "/", json=[1])
            assert (await client.get("https://llm.test/")).json() == [1]
            with pytest.raises(blockbuster.BlockingError, match=r"time\.sleep"):
                await client.post("https://llm.test/", content=slow_body())
            with socket.socket() as blocking, pytest.raises(blockbuster.BlockingError, match=r"socket\.connect"):
                blocking.connect(("llm.test", 80))

    # Its first client imports httpcore.
    httpx.Client().close()
    with blockbuster.blockbuster_ctx():
        asyncio.run(work())


def test_each_try_of_a_rerun_gets_the_whole_cassette(project):
    project.write_tests("""
        tries = []

        @pytest.mark.flaky(reruns=2)
        def test_flaky(replay):
            replay.expect("POST", "/echo", json=[1])
            tries.append(ask({}))
            assert len(tries) == 2

        @pytest.mark.flaky(reruns=1)
        @pytest.mark.cassette
        def test_swallowed(): swallow({})
    """)
    outcomes = project.run_tests("-p", "pytest_rerunfailures").parseoutcomes()
    assert outcomes == {"passed": 1, "failed": 1, "rerun": 2}


def test_a_rerun_does_not_forgive_a_shared_fixture(project):
    project.write_tests("""
        @pytest.fixture(scope="session")
        def warmed_up(): swallow({})

        @pytest.mark.cassette
        def test_a(warmed_up): pass
    """)
    assert project.run_tests("-p", "pytest_rerunfailures", "--reruns=1").parseoutcomes() == {"failed": 1, "rerun": 1}


def test_a_plugin_that_drops_reports_cannot_make_the_run_green(project):
    project.makeconftest("""
        from _pytest.runner import runtestprotocol

        def pytest_runtest_protocol(item, nextitem):
            item.ihook.pytest_runtest_logreport(report=runtestprotocol(item, log=False, nextitem=nextitem)[-1])
            return True
    """)
    project.write_tests("@pytest.mark.cassette\ndef test_a(): swallow({})")
    result = project.run_tests()
    assert result.ret == 1
    result.stdout.fnmatch_lines(["*there is no cassette*"])


def test_a_connection_past_the_redirect_is_stopped_and_fails_the_block(provider):
    with (
        pytest.raises(replayer.VerificationError, match="could not be captured"),
        replayer.use(local=[f"localhost:{provider.port}"]),
        socket.socket() as client,
        pytest.raises(ConnectionRefusedError),
    ):
        super(socket.socket, client).connect(("127.0.0.1", provider.port))
