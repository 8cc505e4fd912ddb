import textwrap

import pytest

YAML = textwrap.dedent("""\
    interactions:
    - request:
        body: '{"n": 1}'
        headers: {content-type: [application/json]}
        method: POST
        uri: https://llm.test/echo
      response:
        body: {string: '{"id": "chatcmpl-8Qx3Lm9Zt2Vb7Kd1Rw5YhGf4Np6Js", "created": 1700000000}'}
        headers: {content-type: [application/json]}
        status: {code: 200, message: OK}
    version: 1
""")


@pytest.fixture
def suite(project):
    def make(config, source, *names):
        fixtures = f"""
            @pytest.fixture(scope="module")
            def vcr_config(): return {config}

            @pytest.fixture(scope="module")
            def vcr_cassette_dir(): return "_vcr"
        """
        project.write_tests(textwrap.dedent(fixtures) + textwrap.dedent(source))
        (project.path / "_vcr").mkdir(exist_ok=True)
        for name in names:
            (project.path / "_vcr" / f"{name}.yaml").write_text(YAML)

    return make


@pytest.mark.slow
def test_yaml_is_read_in_place_with_its_ids_and_options(project, suite):
    source = """
        @pytest.mark.vcr
        @pytest.mark.parametrize("name", ["a/b"])
        def test_ids(name):
            reply = ask({"n": 1}, "/echo?token=1")
            assert reply == {"id": "chatcmpl-8Qx3Lm9Zt2Vb7Kd1Rw5YhGf4Np6Js", "created": 1700000000}

        @pytest.mark.vcr(match_on=["method", "uri"])
        def test_loose(): ask({"n": 2})

        @pytest.mark.vcr
        def test_stale(): ask({"n": 2})
    """
    config = "{'filter_query_parameters': ['token']}"
    suite(config, source, "test_ids[a-b]", "test_loose", "test_stale")
    result = project.run_tests()
    result.assert_outcomes(passed=2, failed=1)
    result.stdout.fnmatch_lines(["  $.n"])

    project.run_tests("--cassettes=accept").assert_outcomes(passed=3)
    assert (project.path / "_vcr" / "test_loose.yaml").read_text() == YAML
    project.run_tests().stdout.fnmatch_lines(["3 replayed", "1 unverified*"])

    project.run_tests("--cassettes=record").stdout.fnmatch_lines(["recorded _vcr/test_stale.json"])
    result = project.run_tests()
    result.assert_outcomes(passed=3)
    assert "unverified" not in result.stdout.str()


def test_a_new_recording_with_a_vcrpy_name_is_no_orphan(project):
    project.makepyprojecttoml("[tool.replayer]\nvcr = true")
    project.write_tests("@pytest.mark.vcr\n@pytest.mark.parametrize('x', ['ü: x'])\ndef test_a(x): ask({})")
    project.run_tests("--cassettes=record", "--prune-cassettes").assert_outcomes(passed=1)
    assert len(list(project.cassettes.iterdir())) == 1


def test_ignored_hosts_are_left_alone(project, suite, provider):
    source = f"""
        @pytest.mark.vcr
        def test_a():
            import httpx
            httpx.post("http://127.0.0.1:{provider.port}/v1/messages", json={{}}).raise_for_status()
            httpx.get("https://example.test/echo").raise_for_status()
    """
    suite("{'ignore_localhost': True, 'ignore_hosts': ['example.test']}", source)
    (project.path / "_vcr" / "test_a.yaml").write_text(
        YAML.replace("https://llm.test", f"http://localhost:{provider.port}")
    )
    result = project.run_tests()
    result.assert_outcomes(passed=1)
    result.stdout.fnmatch_lines(["vcr: 1 interaction(s) stayed unplayed, in 1 test(s)."])
    assert len(provider.requests) == 2


@pytest.mark.slow
def test_filtered_headers_stay_out_and_drafts_are_tried(project, suite, provider, monkeypatch):
    project.makeconftest("def pytest_recording_configure(config, vcr): pass")
    source = """
        @pytest.mark.vcr
        @pytest.mark.block_network
        def test_a():
            import httpx
            httpx.get("https://llm.test/echo", headers={"x-badge": "employee 4711"})
            assert not os.environ.get("FAIL")
    """
    suite("{'filter_headers': ['X-Badge', 'content-type']}", source)
    monkeypatch.setenv("FAIL", "1")
    project.run_tests("--cassettes=record").assert_outcomes(failed=1)
    monkeypatch.delenv("FAIL")
    project.run_tests("--cassettes=record").stdout.fnmatch_lines(["1 promoted from a draft"])
    text = (project.path / "_vcr" / "test_a.json").read_text()
    assert ("4711" in text, "application/json" in text, len(provider.requests)) == (False, True, 1)
