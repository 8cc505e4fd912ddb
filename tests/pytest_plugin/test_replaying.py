import os
import subprocess
import sys

import pytest

from tests.recordings import JSON, exchange, write

HEADERS = JSON | {"authorization": "Bearer replayer-secret"}


def recorded(project, name, *bodies, **fields):
    interactions = [exchange(body, url="https://llm.test/echo", headers=HEADERS) for body in bodies]
    return write(project.cassettes / f"{name}.json", *interactions, **fields)


def test_each_failure_is_reported_once_with_our_explanation_first(project, provider):
    project.write_tests("""
        pytestmark = pytest.mark.cassette

        @pytest.fixture
        def cleanup():
            yield
            swallow({"n": 9})

        def test_raised(): ask({"n": 2})
        def test_swallowed(): swallow({"n": 2})
        def test_skipped_on_error(): swallow({"n": 2}) or pytest.skip("provider is down")
        def test_in_teardown(cleanup): pass
        def test_unplayed(): pass
        def test_without_cassette(): swallow({})
        def test_sends_nothing(): pass
        def test_teardown_traffic(cleanup): pass
    """)
    for name in ("raised", "swallowed", "skipped_on_error", "in_teardown", "unplayed"):
        recorded(project, f"test_{name}", {"n": 1})
    recorded(project, "test_teardown_traffic", {"n": 9})
    result = project.run_tests("-rN")
    result.assert_outcomes(failed=6, passed=2)
    for name in ("raised", "swallowed", "skipped_on_error", "in_teardown"):
        expected = [f"*_ test_{name} _*", "POST https://llm.test/echo differs*", "", "  $.n"]
        result.stdout.fnmatch_lines(expected, consecutive=True)
    assert result.stdout.str().count("differs from") == 4
    result.stdout.fnmatch_lines(
        [
            "*never came*",
            "Record it with `pytest -p replayer.pytest_plugin test_it.py::test_without_cassette --cassettes=record`",
            "1 replayed, 5 failed",
            "3 tests failed for one cause: changed $.n",
            "  recorded: 1",
            "  sent:     2",
        ]
    )
    assert provider.connections == 0


def test_an_unreadable_cassette_gets_one_message(project):
    project.write_tests("""
        @pytest.mark.cassette
        @pytest.mark.parametrize("kind", ["cut", "conflict", "newer"])
        def test_a(kind, tmp_path): ask({})

        @pytest.mark.cassette(ignor=[])
        def test_b(): pass
    """)
    whole = recorded(project, "test_a[cut]", {}).read_text()
    (project.cassettes / "test_a[cut].json").write_text(whole[:90])
    (project.cassettes / "test_a[conflict].json").write_text(
        whole.replace('  "metadata"', '<<<<<<< HEAD\n  "metadata"')
    )
    (project.cassettes / "test_a[newer].json").write_text(whole.replace('"version": 3', '"version": 5'))
    result = project.run_tests()
    result.assert_outcomes(errors=4)
    result.stdout.fnmatch_lines(
        ["*is truncated*", "*line 3*merge conflict*", "*Upgrade Replayer*", "*Did you mean 'ignore'?"]
    )
    assert "Traceback" not in result.stdout.str()
    assert ".py:" not in result.stdout.str().replace(".py::", "")


def test_dummy_keys_replace_real_ones_for_the_length_of_a_test(project, monkeypatch):
    monkeypatch.setenv("MISTRAL_API_KEY", "real")
    project.makepyprojecttoml("[tool.replayer]\ndummy_env = ['EARLY_KEY']")
    project.write_tests("""
        assert "replayer-dummy" in os.environ["EARLY_KEY"]

        @pytest.mark.cassette
        def test_marked():
            for name in ("ACME_TOKEN", "LLM_API_KEY", "MISTRAL_API_KEY"):
                assert "replayer-dummy" in os.environ[name]
            ask({})

        def test_unmarked():
            assert os.environ["MISTRAL_API_KEY"] == "real" and "LLM_API_KEY" not in os.environ
    """)
    recorded(project, "test_marked", {}, credential_env=["ACME_TOKEN"])
    project.run_tests().assert_outcomes(passed=2)


def test_dummy_env_is_filled_before_a_plugin_loads_the_application(project):
    project.makepyprojecttoml("[tool.replayer]\ndummy_env = ['EARLY_KEY']")
    seen = []

    class Loader:
        @pytest.hookimpl(tryfirst=True)
        def pytest_load_initial_conftests(self):
            seen.append(os.environ.get("EARLY_KEY"))

    project.inline_run("-p", "replayer.pytest_plugin", plugins=[Loader()])
    assert seen == ["replayer-dummy-EARLY_KEY-key"]


def test_a_client_that_refuses_its_missing_key_gets_the_dummy_env_line(project):
    project.write_tests("""
        @pytest.mark.cassette
        @pytest.mark.parametrize("message", ["Missing credentials", "No such table"], ids=["key", "other"])
        def test_client(message): raise RuntimeError(message)
    """)
    sent = exchange({}, headers={"authorization": "Bearer replayer-secret-of-ACME_API_KEY-x"})
    for case in ("key", "other"):
        write(project.cassettes / f"test_client[{case}].json", sent)
    for case, is_advised in (("key", True), ("other", False)):
        assert ("dummy_env = ['ACME_API_KEY']" in project.run_tests("-k", f"[{case}]").stdout.str()) == is_advised


@pytest.mark.parametrize(
    ("file", "source"),
    [
        ("conftest", "os.environ['SHOP_JWT_SECRET']"),
        ("test_keys", "os.getenv('SHOP_JWT_SECRET').encode()"),
        ("test_keys", "assert os.getenv('SHOP_JWT_SECRET')"),
        (
            "test_keys",
            "import pydantic\n"
            "class Own(pydantic.BaseModel):\n model_config = {'env_prefix': 'shop_'}\n"
            " jwt_secret: str\n port: int\nOwn()",
        ),
    ],
)
def test_an_import_that_lacks_a_secret_gets_the_dummy_env_line(project, file, source):
    project.makepyprojecttoml("[tool.replayer]")
    project.makepyfile(**{file: f"import os\n{source}"})
    result = project.run_tests()
    assert "dummy_env = ['SHOP_JWT_SECRET']" in result.stdout.str() + result.stderr.str()


def test_only_offline_keeps_unmarked_tests_and_session_fixtures_off_the_network(project, provider):
    project.write_tests("""
        @pytest.fixture(scope="session")
        def warm(): swallow({})

        @pytest.mark.cassette
        def test_marked(): pass
        def test_unmarked(): swallow({})
        def test_with_fixture(warm): pass
        def test_quiet(): pass
    """)
    result = project.run_tests("--cassettes=offline")
    result.assert_outcomes(passed=2, failed=2)
    result.stdout.fnmatch_lines(["*was not sent: --cassettes=offline allows no network*"])
    assert provider.connections == 0
    project.run_tests().assert_outcomes(passed=4)
    assert len(provider.requests) == 2


def test_async_tests_under_each_runner(project):
    project.write_tests("""
        import httpx
        pytestmark = pytest.mark.cassette("cassettes/test_it/shared.json")

        async def call():
            async with httpx.AsyncClient(headers={"authorization": "Bearer k"}) as client:
                assert (await client.post("https://llm.test/echo", json={})).json() == {"ok": True}

        @pytest.mark.asyncio
        async def test_asyncio(): await call()

        @pytest.fixture(scope="module", params=["asyncio", "trio"])
        def anyio_backend(request): return request.param

        @pytest.fixture(scope="module")
        async def keeps_the_runner(anyio_backend): yield

        @pytest.mark.anyio
        @pytest.mark.parametrize("turn", [1, 2])
        async def test_anyio(keeps_the_runner, turn): await call()
    """)
    recorded(project, "shared", {})
    project.run_tests("-p", "anyio.pytest_plugin", "-p", "pytest_asyncio.plugin").assert_outcomes(passed=5)


def test_one_test_under_several_chunkings_has_one_cassette(project):
    project.write_tests("""
        import httpx

        @pytest.mark.cassette(chunk=["event", "byte", 3])
        @pytest.mark.parametrize("word", ["é"])
        def test_naive_parser(word):
            with httpx.stream("GET", "https://llm.test/word") as response:
                assert "".join(piece.decode() for piece in response.iter_raw()) == f'["{word}"]'
    """)
    project.run_tests("--collect-only")
    from replayer.store.names import file_name

    name = file_name(r"test_naive_parser[\xe9]", needs_digest=False)
    write(project.cassettes / name, exchange(b"", ["é"], method="GET", url="https://llm.test/word", headers={}))
    result = project.run_tests("-v")
    result.stdout.fnmatch_lines(
        ["*chunk=event* PASSED*", "*chunk=byte* FAILED*", "*chunk=3* FAILED*", "*UnicodeDecodeError*"]
    )


def test_subset_failures_are_shown_by_path(project):
    project.write_tests("""
        from replayer import ABSENT, subset

        def test_a(): assert {"a": [{"b": 1}], "c": None} == subset({"a": [{"b": 2}], "c": ABSENT})
    """)
    lines = ["E*$.a[[]0].b", "E*expected: 2", "E*actual:   1", "E*$.c", "E*expected: (absent)"]
    project.run_tests().stdout.fnmatch_lines(lines, consecutive=True)


def test_an_unknown_setting_stops_the_run(project):
    project.makepyprojecttoml("[tool.replayer]\nmatch_on = []")
    result = project.run_tests()
    assert result.ret == 4
    result.stderr.fnmatch_lines(["ERROR: *unknown setting 'match_on'*"])


def test_importing_the_plugin_loads_nothing_heavy():
    program = "import sys, replayer.pytest_plugin; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", program], text=True).split())
    assert not loaded & {
        "msgspec",
        "httpx",
        "httpx2",
        "websockets",
        "yaml",
        "mitmproxy",
        "cryptography",
        "uvloop",
        "rich",
    }
    assert {name for name in loaded if name.startswith("replayer") and ".portable" not in name} == {
        "replayer",
        "replayer.errors",
        "replayer.modes",
        "replayer.runs",
        "replayer.pytest_plugin",
        "replayer.pytest_plugin.marks",
        "replayer.pytest_plugin.run_config",
    }


def test_it_runs_beside_cassetter(project):
    project.write_tests("@pytest.mark.cassette\ndef test_a(): ask({})")
    recorded(project, "test_a", {})
    project.run_tests("-p", "cassetter").assert_outcomes(passed=1)
