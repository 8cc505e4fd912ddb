"""What a shared app does after it has answered still belongs to the test that asked."""

import pytest

import replayer

TESTS = """
    import http.server, threading, time, httpx

    class App(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(204)
            self.end_headers()
            threading.Timer(0.3, lambda: [ask({"title": self.path}), ask({"step": %r})]).start()

    @pytest.fixture(scope="module")
    def app():
        with http.server.HTTPServer(("127.0.0.1", 0), App) as server:
            threading.Thread(target=server.serve_forever, args=[0.01]).start()
            yield f"http://127.0.0.1:{server.server_port}"
            server.shutdown()

    @pytest.mark.cassette
    def test_asks(app):
        httpx.get(app + "/a").raise_for_status()

    def test_unmarked(app):
        time.sleep(0.5)
"""


@pytest.mark.slow
def test_its_calls_are_recorded_replayed_and_compared(project, provider):
    project.write_tests(TESTS % "one")
    project.run_tests("--cassettes=record").assert_outcomes(passed=2)
    [path] = project.cassettes.rglob("test_asks.json")
    assert [item.request.json for item in replayer.load(path).interactions] == [{"title": "/a"}, {"step": "one"}]

    project.run_tests().assert_outcomes(passed=2)
    project.write_tests(TESTS % "another")
    result = project.run_tests()
    assert (result.ret, "$.step" in result.stdout.str(), len(provider.requests)) == (1, True, 2)
