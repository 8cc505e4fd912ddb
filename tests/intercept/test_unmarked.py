"""Unmarked tests behave as they do without Replayer."""

import json
import shutil
import sys

import pytest


def test_they_reach_the_network_through_the_company_proxy_and_fail_as_usual(project, provider, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", project.key)
    project.write_tests(f"""
        import functools, socket, ssl, subprocess, sys, threading, http.server
        import httpx, requests, trustme
        real_proxy = {provider.environ["https_proxy"]!r}

        @functools.cache
        def shared():
            return httpx.Client(headers={{"authorization": "Bearer " + os.environ["OPENAI_API_KEY"]}})

        def test_marked(replay):
            replay.expect("GET", "/echo", json=[1])
            assert shared().get("https://llm.test/echo").json() == [1]

        def test_a_client_from_a_marked_test(): shared().get("https://llm.test/shared").raise_for_status()
        def test_python_sees_the_real_proxy(): assert urllib.request.getproxies()["https"] == real_proxy

        def test_its_own_proxy_settings(monkeypatch):
            monkeypatch.delenv("https_proxy")
            monkeypatch.setenv("HTTPS_PROXY", "http://other.test:1")
            assert urllib.request.getproxies()["https"] == "http://other.test:1"

        def test_a_closed_port():
            with socket.socket() as bound, pytest.raises(httpx.ConnectError):
                bound.bind(("127.0.0.1", 0))
                httpx.post(f"http://127.0.0.1:{{bound.getsockname()[1]}}/v1/chat/completions")

        def test_its_own_roots(tmp_path):
            authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            authority.issue_cert("127.0.0.1").configure_cert(context)
            with http.server.HTTPServer(("127.0.0.1", 0), http.server.BaseHTTPRequestHandler) as server:
                server.socket = context.wrap_socket(server.socket, server_side=True)
                threading.Thread(target=server.handle_request).start()
                session = requests.Session()
                with authority.cert_pem.tempfile() as session.verify:
                    assert session.get(f"https://127.0.0.1:{{server.server_port}}").status_code == 501

        def test_a_childs_environment_is_what_it_was_given():
            program = "import os; print([name for name in os.environ if 'PROXY' in name.upper()])"
            given = {{name: os.environ[name] for name in ["SYSTEMROOT"] if name in os.environ}}
            assert subprocess.check_output([sys.executable, "-c", program], env=given).strip() == b"[]"

        def test_a_python_child():
            subprocess.run([sys.executable, "-c", "import client; client.ask(1, '/child')"], check=True)
    """)
    for name in ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"):
        monkeypatch.delenv(name, raising=False)
    project.run_tests().assert_outcomes(passed=8)
    assert [request.path for request in provider.requests] == ["/shared", "/child"]
    assert provider.requests[0].headers["authorization"] == f"Bearer {project.key}"


@pytest.mark.skipif(not shutil.which("curl"), reason="needs curl")
def test_a_native_client_gets_through_the_gate(project, provider):
    project.makepyprojecttoml("[tool.replayer]")
    project.write_tests(f"""
        import subprocess

        @pytest.mark.parametrize("url", ["https://llm.test", "http://llm.test", "http://127.0.0.1:{provider.port}"])
        def test_curl(url):
            with subprocess.Popen(["curl", "-sf", url + "/v1/models", url + "/echo"], stdout=-1) as curl:
                assert curl.stdout.read().count(b"Sunny") == 2

        def test_closed(): assert subprocess.Popen(["curl", "-s", "http://127.0.0.1:1/"]).wait()
    """)
    project.run_tests().assert_outcomes(passed=4)
    assert (provider.connections, len(provider.requests)) == (2, 6)


def test_a_childs_pooled_connection_does_not_carry_a_marked_test_to_the_provider(project, provider):
    project.write_tests("""
        import subprocess, sys
        APP = "import httpx, sys\\nclient = httpx.Client()\\nfor line in sys.stdin: "
        APP += "print(client.get('https://llm.test/' + line.strip()).status_code, flush=True)"

        @pytest.fixture(scope="session")
        def app():
            with subprocess.Popen([sys.executable, "-c", APP], stdin=-1, stdout=-1, text=True) as child:
                yield lambda path: (print(path, file=child.stdin, flush=True), int(child.stdout.readline()))[1]

        def test_before(app): assert app("before") == 200

        def test_marked(app, replay):
            replay.expect("GET", "/marked", status=202)
            assert app("marked") == 202

        def test_after(app): assert app("after") == 200
    """)
    project.run_tests().assert_outcomes(passed=3)
    assert [request.path for request in provider.requests] == ["/before", "/after"]
    assert provider.proxy_saw == ["CONNECT llm.test:443"] * 2


def test_nor_does_a_pool_workers(project, provider):
    project.write_tests("""
        import functools, httpx
        from concurrent.futures import ProcessPoolExecutor
        pool, client = ProcessPoolExecutor(1), functools.cache(httpx.Client)

        def get(path): return client().get("https://llm.test/" + path).status_code
        def test_before(): assert pool.submit(get, "before").result() == 200

        def test_marked(replay):
            replay.expect("GET", "/marked", status=202)
            assert pool.submit(get, "marked").result() == 202
    """)
    project.run_tests().assert_outcomes(passed=2)
    assert [request.path for request in provider.requests] == ["/before"]


def test_they_see_the_process_as_it_is_without_replayer(project):
    project.makepyprojecttoml("[tool.replayer]")
    project.makeconftest("import gc; gc.freeze()")
    project.write_tests("""
        import gc, json, logging, multiprocessing, pickle, signal, socket, ssl, subprocess, sys, threading
        import time, warnings
        SHOW = "import json, os; print(json.dumps(dict(os.environ)))"

        def environ(): return dict(os.environ)

        def test_marked(replay): pass

        def test_it():
            with subprocess.Popen([sys.executable, "-c", SHOW], stdout=-1, env=os.environ | {"A": "1"}) as child:
                given = json.load(child.stdout)
            with subprocess.Popen([sys.executable, "-c", SHOW], stdout=-1) as child:
                inherited = json.load(child.stdout)
            with multiprocessing.Pool(1) as pool:
                workers = pool.apply(environ), pool.apply(socket.gethostbyname, ["127.0.0.1"])

            class Resolver:
                resolve = socket.gethostbyname

            seen = {
                "environments": [environ(), given, inherited, workers],
                "a child that is waited for": json.loads(subprocess.check_output([sys.executable, "-S", "-c", SHOW])),
                "roots": ssl.create_default_context().cert_store_stats(),
                "builtins": [Resolver().resolve("127.0.0.1"), pickle.loads(pickle.dumps(os.system)) is os.system],
                "frozen": gc.get_freeze_count() > 1000,
                "on interrupt": getattr(signal.getsignal(signal.SIGINT), "__name__", None),
                "on termination": signal.getsignal(signal.SIGTERM),
                "threads": [thread.name for thread in threading.enumerate()],
                "filters": repr(warnings.filters),
                "logging": [logging.root.level, len(logging.root.handlers)],
                "time": time.strftime("%d %b", time.gmtime(0)),
            }
            with open("seen.json", "w") as file:
                json.dump(seen, file)
    """)

    def seen(mode, *options):
        assert project.run_tests(f"--cassettes={mode}", "-W", "ignore::DeprecationWarning", *options).ret == 0
        return json.loads((project.path / "seen.json").read_text())

    without = seen("off", "-k", "not marked")
    assert seen("replay") == without
    assert seen("record") == without


def test_an_app_that_one_starts_stays_guarded(project, provider):
    project.write_tests("""
        import subprocess, sys
        APP, apps = "import client, sys\\nfor line in sys.stdin: print(client.swallow(line), flush=True)", []

        OWN = {"NO_PROXY": "db.test"}

        def tell(app): return print(file=app.stdin, flush=True) or app.stdout.readline()

        @pytest.mark.parametrize("env", [lambda: None, lambda: os.environ | {"A": "1"}, lambda: os.environ | OWN])
        def test_starts(env):
            apps.append(subprocess.Popen([sys.executable, "-c", APP], stdin=-1, stdout=-1, text=True, env=env()))
            assert tell(apps[-1]) != "None\\n"

        @pytest.mark.cassette
        def test_marked():
            assert [app.communicate("\\n")[0] for app in apps] == ["None\\n"] * 3
    """)
    project.run_tests().assert_outcomes(passed=4)
    assert len(provider.requests) == 3


def test_a_run_that_does_not_use_replayer_is_untouched(project, provider):
    project.write_tests(f"""
        import sys

        def test_a():
            assert os.environ["https_proxy"] == {provider.environ["https_proxy"]!r}
            assert "replay" + "er.intercept" not in sys.modules
    """)
    project.run_tests().assert_outcomes(passed=1)


def test_the_guard_is_up_for_conftest_and_down_after_the_run(project, provider):
    project.makeconftest("""
        import os
        # As `load_dotenv(override=True)` does.
        os.environ["https_proxy"] = os.environ["REAL_PROXY"]

        def native_proxy():
            os.system(f'"{os.sys.executable}" -S proxy.py')
            with open("proxy.txt") as file:
                return file.read()

        AT_IMPORT = native_proxy()
    """)
    project.makepyfile(proxy="import os; open('proxy.txt', 'w').write(os.environ['https_proxy'])")
    project.write_tests("""
        from conftest import AT_IMPORT, native_proxy

        def test_leaves_its_own_proxy():
            os.environ["https_proxy"] += "/"
            assert native_proxy() == os.environ["https_proxy"]

        @pytest.mark.cassette
        def test_a():
            assert AT_IMPORT == native_proxy() != os.environ["REAL_PROXY"]
            os.environ["https_proxy"] = os.environ["REAL_PROXY"]
            assert AT_IMPORT == native_proxy()
    """)
    program = """
import os, pytest, threading
os.environ["REAL_PROXY"] = os.environ["https_proxy"]
del os.environ["PYTEST_CURRENT_TEST"]
before, start = dict(os.environ), threading.Thread.start
assert pytest.main(["-p", "replayer.pytest_plugin"]) == 0
assert dict(os.environ) == before, os.environ.items() ^ before.items()
assert threading.Thread.start is start
from conftest import native_proxy
assert native_proxy() == os.environ["REAL_PROXY"]
"""
    assert project.run(sys.executable, "-c", program).ret == 0
