"""Where the traffic of a vcrpy suite goes, apart from the calls that its cassettes answer."""

import json
import socket

import pytest

from tests.pytest_plugin.vcr.samples import call


def paths_in(file):
    return [item["request"]["url"].rpartition("/")[2] for item in json.loads(file.read_text())["interactions"]]


@pytest.mark.slow
def test_a_shared_fixture_is_refused_until_it_is_recorded_through_the_suites_filters(project, provider):
    project.write_tests("""
        pytestmark = pytest.mark.vcr

        @pytest.fixture(scope="session")
        def _base_vcr_config(): return {"filter_post_data_parameters": ["who"], "match_on": ["uri"]}

        @pytest.fixture
        def vcr_config(_base_vcr_config, vcr_config): return vcr_config | _base_vcr_config

        @pytest.fixture(scope="session")
        def account(): return swallow({"who": "walter", "n": os.environ.get("N")})

        def test_a(account): assert account and ask({}) == 1
    """)
    project.save("test_a.yaml", call(1))
    result = project.run_tests()
    result.assert_outcomes(failed=1)
    result.stdout.fnmatch_lines(["*no cassette at*fixture.account.json*", "Record it with `pytest*--cassettes=record`"])
    assert not provider.requests
    project.run_tests("--cassettes=record").assert_outcomes(passed=1)
    assert "walter" not in (project.cassettes / "fixture.account.json").read_text()
    project.run_tests("--prune-cassettes").assert_outcomes(passed=1)
    assert sorted(path.name for path in project.cassettes.iterdir()) == ["fixture.account.json", "test_a.yaml"]
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("N", "2")
        project.run_tests("--record-mode=once").assert_outcomes(failed=1)
    assert len(provider.requests) == 1


def test_a_suites_own_defaults_for_keys_and_regions_hold(project, monkeypatch):
    for name in ("OPENAI_API_KEY", "AWS_REGION"):
        monkeypatch.delenv(name, raising=False)
    project.write_tests("""
        @pytest.fixture(scope="session", autouse=True)
        def keys(): os.environ.setdefault("OPENAI_API_KEY", "test")

        @pytest.mark.vcr
        def test_region(): assert os.getenv("AWS_REGION", "eu-west-1") == "eu-west-1"

        def test_unmarked(): assert os.environ["OPENAI_API_KEY"] == "test"
    """)
    project.save("test_region.yaml", call(1, uri="https://bedrock-runtime.eu-west-1.amazonaws.com/model/m/converse"))
    project.run_tests().assert_outcomes(passed=2)


def test_local_servers_closed_ports_and_ignored_hosts_need_no_recording(project, provider):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        project.write_tests(f"""
            import http.server, re, threading, httpx, requests
            CLOSED = "http://127.0.0.1:{closed.getsockname()[1]}/v1/chat/completions"
            pytestmark = pytest.mark.vcr

            @pytest.fixture(scope="module")
            def vcr_config(): return {{"ignore_hosts": [re.compile(r"llm\\.t.st")]}}

            @pytest.fixture(scope="session")
            def statuses():
                server = http.server.HTTPServer(("127.0.0.1", 0), http.server.BaseHTTPRequestHandler)
                threading.Thread(target=server.serve_forever, daemon=True).start()
                ask({{}})
                return httpx.post(f"http://127.0.0.1:{{server.server_port}}/v1/messages").status_code

            def test_passed(statuses): assert statuses == 501 and ask({{"n": 1}})

            @pytest.mark.vcr(ignore_hosts=[re.compile("llm")], record_mode="none")
            def test_a_pattern_is_for_the_whole_name(): assert ask({{}}) == 1

            def test_refused():
                pytest.raises(httpx.ConnectError, httpx.post, CLOSED)
                pytest.raises(requests.ConnectionError, requests.post, CLOSED)

            @pytest.mark.vcr(match_on=["path"])
            def test_recorded_on_another_port(): assert httpx.post(CLOSED).json() == 2
        """)
        project.save("test_a_pattern_is_for_the_whole_name.yaml", call(1))
        project.save("test_recorded_on_another_port.yaml", call(2, uri="http://127.0.0.1:1/v1/chat/completions"))
        project.run_tests().assert_outcomes(passed=4)
        assert len(provider.requests) == 2
        project.run_tests("--record-mode=once").assert_outcomes(passed=4)
    assert not list(project.cassettes.glob("*.json"))


@pytest.mark.slow
def test_vcrpys_own_blocks_record_and_replay_inside_a_session(project, provider):
    project.write_tests("""
        import httpx, vcr as vcrpy
        from concurrent.futures import ThreadPoolExecutor
        pytestmark = pytest.mark.vcr

        def post(name): return httpx.post(f"https://llm.test/echo?{name}", json={}).status_code

        @pytest.fixture(scope="module")
        def held_open():
            with vcrpy.use_cassette("fixture.yaml"):
                yield post("fixture")

        def test_nested():
            post("before")
            with vcrpy.use_cassette("inner.yaml"):
                assert post("inner") == 200
            post("after")

        def test_below_a_block(held_open):
            with ThreadPoolExecutor() as pool:
                assert held_open == pool.submit(post, "own").result() == 200
    """)
    project.run_tests().assert_outcomes(failed=2)
    assert not provider.requests and not list(project.path.glob("*.yaml"))
    project.run_tests("--record-mode=once").assert_outcomes(passed=2)
    assert {path.name: paths_in(path) for path in project.cassettes.iterdir()} == {
        "test_nested.json": ["echo?before", "echo?after"],
        "test_below_a_block.json": ["echo?own"],
    }
    assert len(provider.requests) == 5


@pytest.mark.slow
def test_a_dropped_request_is_sent_only_while_recording_and_is_no_change(project, provider):
    project.write_tests("""
        import httpx

        @pytest.mark.vcr(before_record_request=lambda request: None if "login" in request.uri else request)
        def test_a(record_mode):
            reply = httpx.post("https://llm.test/echo?login", json={})
            if record_mode == "none":
                assert reply.status_code == 403 and "before_record_request leaves" in reply.text
            else:
                assert reply.status_code == 200
            assert ask({}) == 1
    """)
    project.save("test_a.yaml", call(1))
    for mode in ("replay", "accept"):
        project.run_tests(f"--cassettes={mode}").assert_outcomes(passed=1)
    assert not provider.requests
    project.run_tests("--record-mode=new_episodes").assert_outcomes(passed=1)
    assert len(provider.requests) == 1 and [path.name for path in project.cassettes.iterdir()] == ["test_a.yaml"]


@pytest.mark.slow
def test_a_persister_reads_the_suites_files(project):
    project.makeconftest("""
        import pathlib
        from vcr.persisters.filesystem import CassetteNotFoundError
        from vcr.serialize import deserialize

        class Elsewhere:
            def load_cassette(path, serializer):
                file = pathlib.Path(path).with_suffix(".kept")
                if not file.exists():
                    raise CassetteNotFoundError
                return deserialize(file.read_text(), serializer)

        def pytest_recording_configure(config, vcr):
            vcr.register_persister(Elsewhere)
    """)
    project.write_tests("""
        pytestmark = pytest.mark.vcr

        def test_kept(vcr): assert ask({}) == 1 and len(vcr.requests) == 1

        def test_missing(): ask({})
    """)
    project.save("test_kept.kept", call(1))
    result = project.run_tests()
    result.assert_outcomes(passed=1, failed=1)
    result.stdout.fnmatch_lines(["*there is no cassette at*test_missing.json*"])
    project.run_tests("--record-mode=once").assert_outcomes(passed=2)
    assert [path.name for path in project.cassettes.glob("*.json")] == ["test_missing.json"]


def test_blockbuster_objects_to_the_projects_blocking_calls_alone(project):
    project.write_tests("""
        import asyncio, socket, aiohttp, httpx
        from blockbuster import BlockingError, blockbuster_ctx

        async def calls(session, client):
            async with session() as opened, opened.post("https://llm.test/echo", json={}) as reply:
                assert await reply.json() == 1
            assert (await client.post("https://llm.test/echo", json={})).json() == 2
            with socket.socket() as blocking:
                pytest.raises(BlockingError, blocking.connect, ("llm.test", 443))

        @pytest.mark.vcr
        def test_a():
            client = httpx.AsyncClient()
            with blockbuster_ctx():
                asyncio.run(calls(aiohttp.ClientSession, client))
    """)
    project.save("test_a.yaml", call(1), call(2))
    project.run_tests().assert_outcomes(passed=1)
