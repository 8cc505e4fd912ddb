"""A suite that passes on vcrpy passes on Replayer, or is told what was played otherwise."""

from replayer.cassette import Response
from replayer.server import replies
from tests.pytest_plugin.vcr.samples import call
from tests.recordings import exchange, write


def altered(item, side, **fields):
    return item | {side: item[side] | fields}


def test_ignoring_bodies_compares_only_what_vcrpy_did(project):
    project.write_tests("""
        import httpx, requests, socket
        URL = "https://llm.test/echo"
        pytestmark = pytest.mark.vcr

        def test_headers():
            assert httpx.post(URL, data={"a": 1}, headers={"anthropic-version": "2"}).json() == 1

        def test_query():
            assert httpx.post(URL + "?a=2&a=1").json() == 1

        @pytest.mark.vcr(match_on=["path", "body"])
        def test_same_bytes():
            assert httpx.post(URL + "?new", data={"a": 1}).json() == 1

        def test_tokens(vcr):
            tokens = [httpx.post("https://llm.test/token", data={"grant_type": "x"}).json() for _ in range(3)]
            assert tokens == [1, 2, 2] and vcr.all_played

        @pytest.mark.vcr(allow_playback_repeats=True)
        def test_counts(vcr):
            client = requests.Session()
            client.trust_env = False
            statuses = [client.post("http://llm.test/echo", json={}).status_code for _ in range(2)]
            assert statuses == [404, 404] and vcr.play_count == 2

        def test_connection():
            for post in (httpx.post, requests.post):
                assert post(URL, json={}).headers["connection"] == "keep-alive"
            with socket.create_connection(("llm.test", 80), timeout=10) as raw:
                raw.sendall(b"POST /echo HTTP/1.1\\r\\nhost: llm.test\\r\\n\\r\\n")
                reply = raw.makefile("rb").read()
            assert b"Connection: close" in reply and reply.lower().count(b"connection") == 1

        @pytest.mark.default_cassette("test_query")
        @pytest.mark.vcr(match_on=["uri"])
        def test_uri_has_an_order(): httpx.post(URL + "?a=2&a=1")

        @pytest.mark.default_cassette("test_headers")
        @pytest.mark.vcr(additional_matchers=["headers"])
        def test_chosen_headers(): httpx.post(URL, json={})
    """)
    project.makepyprojecttoml("[tool.replayer]\nvcr = true\nignore = ['body']")
    stale = {"content-type": ["text/plain"], "anthropic-beta": ["old"], "anthropic-version": ["1"]}
    project.save("test_headers.yaml", altered(call(1), "request", headers=stale))
    project.save("test_query.yaml", call(1, uri="https://llm.test/echo?a=1&a=2"))
    project.save("test_same_bytes.yaml", altered(call(1), "request", headers={}, body="a=1"))
    tokens = (call(number, {"grant_type": "y"}, "https://llm.test/token") for number in (1, 2))
    project.save("test_tokens.yaml", *tokens)
    plain = call(1, uri="http://llm.test/echo")
    project.save("test_counts.yaml", altered(plain, "response", status={"code": 404, "message": "Not Found"}))
    kept = altered(call(1), "response", headers={"Connection": ["keep-alive"]})
    closed = altered(plain, "response", headers={"Connection": ["close"]})
    project.save("test_connection.yaml", kept, kept, closed)
    result = project.run_tests()
    result.assert_outcomes(passed=6, failed=2)
    result.stdout.fnmatch_lines(["*_ test_uri_has_an_order _*", "*query.a*", "*_ test_chosen_headers _*", "*header.*"])


def test_a_connection_that_ends_says_so_once_and_the_body_stays():
    response = Response(200, {"connection": "keep-alive"}, [b"\r\nconnection: body"])
    assert replies.closing(replies.whole_reply("GET", response)) == (
        b"HTTP/1.1 200 OK\r\nconnection: close\r\ncontent-length: 18\r\n\r\n\r\nconnection: body"
    )


def test_a_failure_names_what_vcrpy_would_have_played(project):
    project.write_tests("""
        @pytest.mark.vcr
        def test_other(): assert ask({"n": 2}) == 1

        @pytest.mark.default_cassette("test_other")
        @pytest.mark.vcr
        def test_then_a_mismatch(): ask({"n": 2}), ask({"n": 3})

        @pytest.mark.default_cassette("test_other")
        @pytest.mark.vcr(allow_playback_repeats=True)
        def test_repeats(): assert ask({"n": 1}) == ask({"n": 2})

        def test_block(vcr):
            with vcr.use_cassette("test_it/test_other"):
                assert ask({"n": 2}) == 1

        @pytest.mark.default_cassette("test_other")
        @pytest.mark.vcr
        def test_the_same(): assert ask({"n": 1}) == 2

        @pytest.mark.vcr
        def test_successor(): assert ask({}) == "old"
    """)
    project.save("test_other.yaml", call(1, {"n": 1}), call(2, {"n": 2}))
    write(
        project.save("test_successor.yaml", call("old")).with_suffix(".json"), exchange({}, url="https://llm.test/echo")
    )
    result = project.run_tests("-rN")
    result.assert_outcomes(failed=6)
    other = "Replayer played interaction 2 of *test_other.yaml, * vcrpy would have played interaction 1 of *other.yaml."
    result.stdout.fnmatch_lines([*[other] * 4, "*_ test_the_same _*"])
    result.stdout.fnmatch_lines(["Replayer played *test_successor.json. vcrpy would have played test_successor.yaml*"])
    assert result.stdout.str().count("vcrpy would have played") == 5
