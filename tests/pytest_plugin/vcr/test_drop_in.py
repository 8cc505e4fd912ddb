"""What users of vcrpy, pytest-recording and pytest-vcr rely on."""

import hashlib
import json
import subprocess
import sys

import pytest
import yaml

from tests.pytest_plugin.vcr.samples import call

ARN = "arn:aws:bedrock:eu-west-1:481516234200:guardrail/demo"


def test_the_fixtures_and_the_choice_among_recordings(project, provider):
    project.write_tests(f"""
        import httpx

        def test_unmarked(vcr, record_mode, disable_recording, pytestconfig):
            assert (vcr, record_mode, disable_recording) == (None, "none", False)
            assert pytestconfig.getoption("record_mode") is None

        @pytest.mark.vcr("extra.yaml")
        def test_played(vcr):
            assert type(vcr).__mro__[-2].__module__ == "vcr.cassette" and vcr._path.endswith("test_played.yaml")
            assert (len(vcr), vcr.play_count, vcr.all_played, vcr.record_mode) == (2, 0, False, "none")
            assert ask({{"n": 2}}) == "extra" and vcr.play_counts == {{1: 1}}
            assert ask({{}}) == "own" and vcr.all_played
            assert vcr.requests[1].body == b'{{"n": 2}}' and vcr.responses[0]["body"]["string"] == b'"own"'
            vcr.rewind()
            assert ask({{}}) == "own"

        @pytest.mark.vcr(allow_playback_repeats=True)
        def test_repeats(vcr):
            assert [ask({{}}), ask({{}})] == [1, 1] and vcr.play_counts == {{0: 2}}

        @pytest.mark.vcr
        def test_leftovers():
            assert [ask({{"n": 1}}), ask({{}})] == [3, 2]

        @pytest.mark.vcr
        def test_another_account():
            url = "https://bedrock-runtime.eu-west-1.amazonaws.com/model/m/converse"
            reply = httpx.post(url, json={{"arn": "{ARN.replace("481516234200", "271828182845")}"}})
            assert reply.json() == {{"arn": "{ARN}"}} and reply.cookies["flavour"] == "lemon"

        @pytest.mark.vcr(match_on=["method", "host", "path"])
        def test_any_port():
            assert ask({{}}) == "port"
            assert httpx.get("https://llm.test/.well-known/config").status_code == 404

        @pytest.mark.vcr(record_mode="all")
        def test_missing():
            swallow({{}})
    """)
    project.save("test_played.yaml", call("own"))
    project.save("extra.yaml", call("extra", {"n": 2}))
    project.save("test_repeats.yaml", call(1), call(2))
    project.save("test_leftovers.yaml", call(1), call(2), call(3, {"n": 1}))
    bedrock = "https://bedrock-runtime.eu-west-1.amazonaws.com/model/m/converse"
    project.save("test_another_account.yaml", call({"arn": ARN}, {"arn": ARN}, bedrock))
    project.save("test_any_port.yaml", call("port", uri="https://llm.test:8443/echo"))
    result = project.run_tests()
    result.assert_outcomes(passed=6, failed=1)
    result.stdout.fnmatch_lines(["*there is no cassette at*test_missing.json*"])
    result.stdout.fnmatch_lines(["vcr: 3 interaction(s) stayed unplayed, in 3 test(s)."])
    assert not provider.requests


def test_the_suites_own_code(project, provider):
    project.makeconftest("""
        import json

        class Backwards:
            def deserialize(text): return json.loads(text[::-1])

        def last_step(sent, recorded):
            assert sent.path.split("/")[-1] == recorded.path.split("/")[-1]

        def pytest_recording_configure(config, vcr):
            vcr.register_matcher("last_step", last_step)
            vcr.register_serializer("backwards", Backwards)
    """)
    project.write_tests("""
        def without_query(request):
            request.uri = request.uri.split("?")[0]
            return None if "ping" in request.uri else request

        def shouting(response):
            response["body"]["string"] = response["body"]["string"].upper()
            return response

        @pytest.mark.vcr(match_on=["last_step"])
        def test_matcher(): assert ask({}, "/7/echo") == "a"

        @pytest.mark.default_cassette("test_matcher")
        @pytest.mark.vcr(match_on=["last_step"])
        def test_matcher_objects(): ask({}, "/7/other")

        @pytest.mark.vcr(before_record_request=without_query, before_record_response=shouting)
        def test_hooks():
            assert ask({}, "/echo?at=1") == "A"
            with pytest.raises(OSError, match="403"):
                ask({}, "/ping")

        @pytest.mark.vcr(serializer="backwards", path_transformer=lambda name: name + ".txt")
        def test_serializer(): assert ask({}) == "a"
    """)
    project.save("test_matcher.yaml", call("a"))
    project.save("test_hooks.yaml", call("a"))
    project.save("test_serializer.txt", call("a"), dump=lambda document: json.dumps(document)[::-1])
    result = project.run_tests()
    result.assert_outcomes(passed=3, failed=1)
    result.stdout.fnmatch_lines(["*matcher.last_step*", "vcr: requests to llm.test were refused*"])
    assert not provider.requests


@pytest.mark.slow
def test_recording_by_the_old_flags_runs_the_filters_and_prints_no_value(project, provider):
    project.write_tests("""
        WHO = "someone@shop.test"

        def no_logins(request):
            return None if "login" in request.uri else request

        @pytest.mark.vcr(filter_sensitive_data={"<WHO>": WHO}, before_record_request=no_logins)
        def test_a(vcr):
            swallow({"user": WHO, "n": os.environ.get("N")})
            with pytest.raises(OSError) if vcr.record_mode == "none" else open(os.devnull):
                ask({}, "/echo?login")
            assert len(vcr) == 1

        @pytest.mark.vcr(record_mode="none")
        def test_protected(): ask({})
    """)
    project.run_tests("--record-mode=once").assert_outcomes(passed=1, failed=1)
    text = (project.cassettes / "test_a.json").read_text()
    assert ("<WHO>" in text, "someone" in text, "login" in text, len(provider.requests)) == (True, False, False, 2)
    project.run_tests("-k", "test_a").assert_outcomes(passed=1)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("N", "2")
        result = project.run_tests("-k", "test_a", "--vcr-record=once", "--vcr-todo")
        result.assert_outcomes(failed=1)
        assert "someone" not in result.stdout.str() and len(provider.requests) == 2
        project.run_tests("-k", "test_protected", "--disable-recording").assert_outcomes(passed=1)


def test_block_network(project, provider):
    project.write_tests(f"""
        import socket

        def connect():
            socket.create_connection(("127.0.0.1", {provider.port})).close()

        def test_by_flag():
            for action in (connect, lambda: ask({{}})):
                with pytest.raises(RuntimeError, match="Network is disabled for host"):
                    action()

        @pytest.mark.block_network(allowed_hosts=["127.0.0.1"])
        def test_allowed(): connect()

        @pytest.mark.vcr(ignore_localhost=True)
        def test_with_a_cassette():
            assert ask({{}}) == 1
            with pytest.raises(RuntimeError):
                connect()
    """)
    project.save("test_with_a_cassette.yaml", call(1))
    project.run_tests("--block-network").assert_outcomes(passed=3)
    assert not provider.requests


def test_pytest_vcrs_fixtures_and_names(project, provider):
    project.write_tests("""
        @pytest.fixture(scope="module")
        def vcr(vcr):
            vcr.register_matcher("any", lambda sent, recorded: True)
            vcr.match_on = ["any"]
            return vcr

        @pytest.fixture(scope="module")
        def shared(vcr):
            with vcr.use_cassette("shared") as cassette:
                return ask({}, "/other"), cassette.play_count

        @pytest.mark.parametrize("name", ["a:b" if os.name != "nt" else "a b"])
        def test_a(name, shared, vcr_cassette):
            assert (shared, ask({"n": 1}), vcr_cassette.all_played) == ((1, 1), 2, True)

        def test_missing(vcr):
            with vcr.use_cassette("missing"):
                swallow({})
    """)
    project.save("../shared.yaml", call(1))
    project.save(f"../test_a[{'a b' if sys.platform == 'win32' else 'a:b'}].yaml", call(2))
    project.run_tests().assert_outcomes(passed=1, failed=1)
    assert not provider.requests


@pytest.mark.slow
def test_stale_bodies_and_both_ways_on(project):
    source = """
        @pytest.mark.vcr
        @pytest.mark.parametrize("n", [1, 2, 3])
        def test_a(n): assert ask({"n": n}) == "first"
    """
    project.write_tests(source)
    paths = [project.save(f"test_a[{n}].yaml", call("first", {"m": 0}), call("later", {"n": 0})) for n in (1, 2, 3)]
    project.run_tests().stdout.fnmatch_lines(["vcr: 3 tests failed only on*", "*=accept*", '*ignore = ?"body"?*'])
    project.makepyprojecttoml("[tool.replayer]\nvcr = true\nignore = ['body']")
    project.run_tests().assert_outcomes(passed=3)
    project.write_tests(source + "\n        pytestmark = pytest.mark.vcr(additional_matchers=['body'])")
    project.run_tests().assert_outcomes(failed=3)
    project.makepyprojecttoml("[tool.replayer]\nvcr = true")
    project.write_tests(source + "\n        IS_REACHABLE = swallow({})")
    project.run_tests("--cassettes=accept").assert_outcomes(passed=3)
    bodies = [item["request"]["body"] for item in yaml.safe_load(paths[0].read_text())["interactions"]]
    assert bodies == ['{"n": 1}', '{"n": 0}']


@pytest.mark.skipif(sys.platform == "win32", reason="the longest name makes too long a path")
@pytest.mark.slow
def test_after_an_import_every_test_finds_its_cassette(project):
    source = """
        @pytest.mark.vcr(filter_headers=["x-badge"])
        @pytest.mark.parametrize("name", ["a: b/c", "x" * 300, "flat"], ids=str)
        def test_a(name): assert ask({}) == 1
    """
    project.write_tests(source)
    long = f"test_a[{'x' * 300}]"
    names = ["test_a[a- b-c]", f"{long[:215]}...{hashlib.md5(long.encode()).hexdigest()}", "../test_a[flat]"]
    paths = [project.save(f"{name}.yaml", call(1)) for name in names]
    result = project.run_tests("--vcr-todo")
    result.stdout.fnmatch_lines(["*run `replayer import cassettes --out cassettes` (3 test(s))", "*`filter_headers`*"])
    subprocess.run([sys.executable, "-m", "replayer", "import", "cassettes", "--out", "cassettes"], check=True)
    for path in paths:
        path.unlink()
    project.run_tests().assert_outcomes(passed=3)
    project.makepyprojecttoml("[tool.replayer]")
    project.write_tests(source.replace('vcr(filter_headers=["x-badge"])', "cassette"))
    project.run_tests("--prune-cassettes").assert_outcomes(passed=3)
    assert all(path.with_suffix(".json").exists() for path in paths)
    project.write_tests(source.replace('vcr(filter_headers=["x-badge"])', "cassette").replace(" == 1", ""))
    project.run_tests("--cassettes=rerecord", "-k", "flat").stdout.fnmatch_lines(["*place of *test_a?flat?.json*"])


def test_without_vcrpy_and_with_fixtures_in_a_plugin(project):
    project.makepyfile(shared="import pytest\n@pytest.fixture\ndef vcr_config(): return {'match_on': ['uri']}")
    project.makeconftest("import sys\nsys.modules['vcr'] = None\npytest_plugins = ['shared']")
    project.write_tests("""
        @pytest.mark.vcr(before_record_response=dict)
        def test_a(vcr):
            assert ask({"n": 1}) == 1 and vcr.all_played and vcr.requests[0].uri == "https://llm.test/echo"
    """)
    project.save("test_a.yaml", call(1))
    result = project.run_tests()
    result.assert_outcomes(passed=1)
    result.stdout.fnmatch_lines(["vcr: the suite's hooks and matchers were not run*"])


def test_a_loopback_server_on_a_random_port_is_replayed_and_never_reached(project):
    project.write_tests("""
        import http.server, threading, httpx

        @pytest.fixture(scope="module")
        def url():
            server = http.server.HTTPServer(("127.0.0.1", 0), http.server.BaseHTTPRequestHandler)
            threading.Thread(target=server.serve_forever, daemon=True).start()
            return f"http://127.0.0.1:{server.server_port}/echo"

        @pytest.mark.vcr(match_on=["method", "host", "path"])
        def test_recorded(url): assert httpx.post(url).json() == 1

        @pytest.mark.vcr(ignore_localhost=True)
        def test_ignored(url): assert httpx.post(url).status_code == 501

        @pytest.mark.vcr
        def test_missing(url): httpx.post(url)
    """)
    project.save("test_recorded.yaml", call(1, uri="http://127.0.0.1:1/echo"))
    result = project.run_tests()
    result.assert_outcomes(passed=2, failed=1)
    result.stdout.fnmatch_lines(["*there is no cassette at*test_missing.json*"])


@pytest.mark.slow
def test_a_suite_that_masks_its_urls_and_compares_bodies_itself(project, provider):
    project.makeconftest("""
        import json, pytest

        def masked(request):
            request.uri = "**REDACTED**"
            return request

        def pytest_recording_configure(config, vcr):
            vcr.register_matcher("json", lambda one, other: json.loads(one.body) == json.loads(other.body))

        @pytest.fixture
        def vcr_config():
            return {"before_record_request": masked, "match_on": ["uri", "json"], "allow_playback_repeats": True}
    """)
    project.write_tests("""
        pytestmark = pytest.mark.vcr

        def test_same(vcr): assert ask({"n": 1}) == "a" and vcr.requests[0].uri == "**REDACTED**"

        def test_changed(): assert ask({"n": 2}) == ask({"n": 2}) == "a"

        def test_new(): ask({"n": 3}), ask({"n": 3})

        def test_login(vcr):
            assert ask({"grant_type": "client_credentials"}, "/oauth/token") == "a" and vcr.all_played
    """)
    _, path = (project.save(f"test_{name}.yaml", call("a", {"n": 1}, "**REDACTED**")) for name in ("same", "changed"))
    project.save("test_login.yaml", call("a", {"grant_type": "client_credentials"}, "**REDACTED**"))
    project.run_tests("--record-mode=once").assert_outcomes(passed=3, failed=1)
    assert len(provider.requests) == 2 and "llm.test" not in (project.cassettes / "test_new.json").read_text()
    project.run_tests("--cassettes=accept").assert_outcomes(passed=4)
    request = yaml.safe_load(path.read_text())["interactions"][0]["request"]
    assert (request["uri"], request["body"]) == ("**REDACTED**", '{"n": 2}')


@pytest.mark.slow
def test_the_fixture_shows_a_new_recording_filtered_and_repeats_hide_no_dropped_request(project, provider):
    project.write_tests("""
        @pytest.mark.vcr(filter_post_data_parameters=["who"], allow_playback_repeats=True)
        def test_a(vcr):
            ask({"who": "someone", "n": 1})
            assert vcr.requests[0].body == b'{"n": 1}' and vcr.dirty == (vcr.record_mode == "once")
            if not os.environ.get("FEWER"):
                ask({"n": 2})
    """)
    project.run_tests("--record-mode=once").assert_outcomes(passed=1)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FEWER", "1")
        project.run_tests().stdout.fnmatch_lines(["*1 of the 2 requests*never came*"])


def test_accept_keeps_an_id_that_the_client_makes_anew_in_each_run(project):
    source = """
        import uuid

        @pytest.mark.vcr
        def test_a():
            messages = [{"role": "tool", "tool_call_id": "pyd_ai_" + uuid.uuid4().hex, "content": "mild"}]
            assert [ask({"messages": messages * n}, "/v1/chat/completions") for n in (1, 2)] == [1, 2]
    """
    project.write_tests(source)
    messages = [{"role": "tool", "tool_call_id": "pyd_ai_ad025dbe97d74d7f8693ee8fe14fa558", "content": "mild"}]
    uri = "https://llm.test/v1/chat/completions"
    path = project.save("test_a.yaml", *(call(n, {"messages": messages}, uri) for n in (1, 2)))
    project.run_tests("--cassettes=accept").assert_outcomes(passed=1)
    bodies = [json.loads(item["request"]["body"]) for item in yaml.safe_load(path.read_text())["interactions"]]
    assert bodies == [{"messages": messages * n} for n in (1, 2)]


def test_a_process_may_run_pytest_twice(project):
    project.write_tests("def test_it(vcr): assert vcr is None")
    options = ["-p", "replayer.pytest_plugin", "-W", "error"]
    script = project.makepyfile(
        twice=f"import pytest; raise SystemExit(pytest.main({options}) or pytest.main({options}))"
    )
    assert project.runpython(script).ret == 0
