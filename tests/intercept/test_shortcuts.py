"""requests, boto3 and aiohttp get plain replies with no socket, and can't tell."""

import asyncio
import http.client
import io

import aiohttp
import boto3
import pytest
import requests
import urllib3

import replayer
from replayer.server.gate import Gate
from tests.playback.other_clients import until_closed
from tests.recordings import JSON, URL, exchange, stream, write

MODEL = "https://bedrock-runtime.us-east-1.amazonaws.com/model/m/invoke"
HEADERS = JSON | {"set-cookie": "a=1\nb=2", "x-note": "café"}
LARGE = {"text": "x" * 3_000_000}


@pytest.fixture
def connections(monkeypatch):
    """The hosts that were connected to."""
    hosts, steer = [], Gate.steer

    def noting(gate, token, host, port, **options):
        hosts.append(host)
        return steer(gate, token, host, port, **options)

    monkeypatch.setattr(Gate, "steer", noting)
    return hosts


def by_requests():
    with requests.Session() as session:
        reply = session.post(URL, b"{}", headers=JSON, stream=True)
        head = reply.status_code, reply.reason, list(reply.raw.headers.items()), reply.raw.version
        return head, list(reply.iter_content(None)), session.cookies.get_dict()


def by_aiohttp():
    async def call():
        async with aiohttp.ClientSession() as session, session.post(URL, data=b"{}", headers=JSON) as reply:
            head = reply.status, reply.reason, reply.raw_headers, reply.version
            return head, await reply.read(), {cookie.key: cookie.value for cookie in session.cookie_jar}

    return asyncio.run(call())


def by_boto3():
    client = boto3.client("bedrock-runtime", "us-east-1", aws_access_key_id="a", aws_secret_access_key="b")
    reply = client.invoke_model(modelId="m", body=b"{}", contentType="application/json")
    reply["body"].set_socket_timeout(5)
    return reply["ResponseMetadata"], reply["body"].read(3), reply["body"].read()


@pytest.mark.parametrize(
    "recorded",
    [exchange({}, reply_headers=HEADERS), exchange({}, LARGE), stream({}, [{"n": 1}, {"n": 2}])],
    ids=["cookies", "large", "stream"],
)
@pytest.mark.parametrize("call", [by_requests, by_aiohttp, by_boto3])
def test_both_sides_see_what_they_would_over_the_socket(tmp_path, connections, call, recorded):
    recorded.request.url = MODEL if call is by_boto3 else URL
    path = write(tmp_path / "c.json", recorded, partial_headers=True)
    with replayer.use(path) as short:
        got = call()
    assert connections == []
    with replayer.use(path) as long:
        # Only the server plays scripts to these clients.
        long.expect("GET", "/other", json={})
        assert call() == got
        requests.get("https://llm.test/other")
    assert len(connections) == 2

    varying = ("authorization", "x-amz-date", "amz-sdk-invocation-id", "user-agent")
    first, second = ({**replay.requests[0].headers, **dict.fromkeys(varying)} for replay in (short, long))
    assert (short.requests[0].url, first) == (long.requests[0].url, second)


def test_a_changed_request_is_reported_once(tmp_path):
    path = write(tmp_path / "c.json", exchange({"n": 1}))
    with pytest.raises(replayer.VerificationError, match=r"\$\.n") as failure, replayer.use(path) as replay:
        assert requests.post(URL, json={"n": 2}).status_code == 400
    assert len(replay.requests) == str(failure.value).count("differs from") == 1


def test_urllib3_still_retries(tmp_path):
    session = requests.Session()
    retry = urllib3.Retry(1, status_forcelist=[503], allowed_methods=None)
    session.mount("https://", requests.adapters.HTTPAdapter(max_retries=retry))
    with session, replayer.use(write(tmp_path / "c.json", exchange({}, status=503), exchange({}))):
        assert session.post(URL, json={}).json() == {"ok": True}


def test_a_body_from_a_file_is_compared(tmp_path):
    with replayer.use(write(tmp_path / "c.json", exchange({"n": 1}))):
        assert requests.post(URL, io.BytesIO(b'{"n":1}'), headers=JSON).ok


def test_urllib3_still_warns_of_an_unverified_host(tmp_path):
    path = write(tmp_path / "c.json", exchange({}))
    with replayer.use(path), pytest.warns(urllib3.exceptions.InsecureRequestWarning):
        assert requests.post(URL, json={}, verify=False).ok


def test_the_machines_own_roots_cost_no_connection(project, monkeypatch):
    write(project.path / "c.json", exchange({}))
    monkeypatch.setenv("AWS_CA_BUNDLE", str(project.makefile(".pem", company="")))
    program = f"""
        import os, requests, replayer
        roots = os.environ["AWS_CA_BUNDLE"]
        with replayer.use("c.json"):
            assert requests.post({URL!r}, json={{}}, verify=roots).raw.connection is None
    """
    assert project.runpython(project.makepyfile(program=program)).ret == 0


def test_block_takes_what_the_cassette_does_not_hold(tmp_path):
    path = write(tmp_path / "c.json", exchange({}))
    with replayer.use(path, block=["llm.test"]):
        assert [requests.post(url, json={}).status_code for url in (f"{URL}/other", URL, URL)] == [403, 200, 403]


def post_by_urllib3(headers=(), *, is_closed=False, **options):
    with urllib3.HTTPSConnectionPool("llm.test", retries=False, **options) as pool:
        if is_closed:
            pool.close()
        headers = JSON | {"User-Agent": "app", "Content-Length": "2"} | dict(headers)
        return pool.urlopen("POST", "/v1/chat/completions", b"{}", headers).status


def post_by_aiohttp(headers=(), **options):
    async def call():
        async with aiohttp.ClientSession(headers=JSON | dict(headers)) as session:
            return (await session.post(URL, data=b"{}", **options)).status

    with asyncio.Runner() as runner:
        try:
            return runner.run(call())
        finally:
            runner.run(until_closed())


@pytest.mark.parametrize(
    ("post", "options", "error"),
    [
        (post_by_urllib3, {"headers": {"x-note": "a\r\nb: c"}}, ValueError),
        (post_by_urllib3, {"headers": {"x-note:": "a"}}, ValueError),
        (post_by_urllib3, {"headers": {"x-note": None}}, TypeError),
        (post_by_urllib3, {"is_closed": True}, urllib3.exceptions.ClosedPoolError),
        (post_by_urllib3, {"ca_certs": __file__}, urllib3.exceptions.SSLError),
        (post_by_urllib3, {"cert_file": __file__}, urllib3.exceptions.SSLError),
        (post_by_urllib3, {"assert_fingerprint": "00" * 32}, urllib3.exceptions.SSLError),
        (post_by_aiohttp, {"headers": {"x-note": "a\nb"}}, ValueError),
        (post_by_aiohttp, {"headers": {"x-note": None}}, TypeError),
        # After the mismatch, aiohttp looks for the gate's address among the host's, and may fail at that.
        (post_by_aiohttp, {"ssl": aiohttp.Fingerprint(bytes(32))}, (aiohttp.ServerFingerprintMismatch, ValueError)),
    ],
)
def test_a_request_that_its_client_would_not_send_plays_no_recording(tmp_path, post, options, error):
    with replayer.use(write(tmp_path / "c.json", exchange({}))) as replay:
        with pytest.raises(error):
            post(**options)
        assert replay.requests == []
        assert post() == 200


def test_a_body_is_cut_at_its_declared_length(tmp_path):
    with pytest.raises(replayer.VerificationError), replayer.use(write(tmp_path / "c.json", exchange({}))):
        assert post_by_urllib3({"Content-Length": "1"}) == 400


def test_urllib3_still_logs(tmp_path, caplog):
    caplog.set_level("DEBUG", "urllib3")
    with replayer.use(write(tmp_path / "c.json", exchange({}))):
        requests.post(URL, json={})
    assert '"POST /v1/chat/completions HTTP/1.1" 200' in caplog.text


@pytest.mark.parametrize(
    ("watched", "step"), [(http.client.HTTPConnection, "getresponse"), (urllib3.HTTPConnectionPool, "_make_request")]
)
def test_a_tracer_below_the_pool_still_sees_the_call(tmp_path, monkeypatch, watched, step):
    calls, original = [], getattr(watched, step)
    monkeypatch.setattr(watched, step, lambda *args, **options: calls.append(step) or original(*args, **options))
    with replayer.use(write(tmp_path / "c.json", exchange({}))):
        assert requests.post(URL, json={}).ok
    assert calls == [step]


def test_aiohttp_gets_a_large_reply_only_as_it_reads(tmp_path):
    async def read_too_late():
        async with aiohttp.ClientSession() as session:
            reply = await session.post(URL, json={})
        async with reply:
            await reply.read()

    with replayer.use(write(tmp_path / "c.json", exchange({}, LARGE))), pytest.raises(aiohttp.ClientError):
        asyncio.run(read_too_late())


def test_aiohttp_does_not_take_a_slow_reader_for_a_slow_server(tmp_path):
    async def read_slowly():
        timeout = aiohttp.ClientTimeout(sock_read=0.05)
        async with aiohttp.ClientSession(timeout=timeout) as session, session.post(URL, json={}) as reply:
            await asyncio.sleep(0.1)
            return await reply.json()

    with replayer.use(write(tmp_path / "c.json", exchange({}, LARGE))):
        assert asyncio.run(read_slowly()) == LARGE


def test_a_call_that_is_cancelled_as_it_connects_plays_no_recording(tmp_path):
    async def call_twice():
        async with aiohttp.ClientSession() as session:
            first = asyncio.create_task(session.post(URL, json={}))
            await asyncio.sleep(0)
            first.cancel()
            return await (await session.post(URL, json={})).json()

    with replayer.use(write(tmp_path / "c.json", exchange({}))):
        assert asyncio.run(call_twice()) == {"ok": True}
