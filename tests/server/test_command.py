import shutil
import socket
import ssl
import subprocess
import sys

import httpx
import pytest

from tests.recordings import URL, exchange, stream, write

PATH = "/v1/chat/completions"


def replayer(folder, *arguments):
    command = [sys.executable, "-m", "replayer", "serve", *map(str, arguments)]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=60, check=False)


def talk(port, data, tls=None):
    with socket.create_connection(("127.0.0.1", port), timeout=10) as plain:
        with tls.wrap_socket(plain, server_hostname="llm.test") if tls else plain as client:
            client.sendall(data)
            return client.makefile("rb").read()


def post(body=b"{}", extra=b"connection: close\r\n", host=b"llm.test"):
    head = b"POST %b HTTP/1.1\r\nhost: %b\r\ncontent-type: application/json\r\n" % (PATH.encode(), host)
    return head + b"content-length: %d\r\n%b\r\n%b" % (len(body), extra, body)


@pytest.fixture
def cassette(tmp_path):
    return write(tmp_path / "c.json", exchange({}, ["hi"]), credential_env=["ACME_TOKEN"])


def test_every_route_is_on_one_port(serve, tmp_path):
    plain = URL.replace("https", "http")
    served = serve(write(tmp_path / "c.json", *(exchange({}, [n], url=plain if n == 0 else URL) for n in range(4))))
    trust = ssl.create_default_context(cafile=served.variables["SSL_CERT_FILE"])
    with httpx.Client(proxy=served.variables["HTTPS_PROXY"], verify=trust) as client:
        assert [client.post(url, json={}).json() for url in (URL, plain)] == [[1], [0]]
    assert talk(served.port, post(), trust).endswith(b"[2]")
    assert httpx.post(served.url + PATH, json={}).json() == [3]
    assert served.stop() == (
        f"replayer: serving 4 interactions on {served.url}. Ctrl-C ends it.\nreplayer: 4 request(s) replayed\n",
        0,
    )


@pytest.mark.parametrize(
    ("program", "options", "code", "said"),
    [
        ("send({})", [], 0, "1 request(s) replayed"),
        ("send({}); exit(7)", [], 7, "1 request(s) replayed"),
        ("send({'n': 1})", [], 1, "  $.n\n"),
        ("exit(7)", [], 1, "never came"),
        ("send({}); send({})", [], 1, "extra request"),
        ("send({}); send({})", ["--repeat"], 0, "2 request(s) replayed"),
        ("assert 'replayer-dummy' in os.environ['ACME_TOKEN']", ["--repeat"], 0, "0 request(s)"),
    ],
)
def test_exit_codes(tmp_path, cassette, program, options, code, said):
    prelude = f"import httpx, os; send = lambda body: httpx.post({URL!r}, json=body); "
    result = replayer(tmp_path, cassette, *options, "--", sys.executable, "-c", prelude + program)
    assert (result.returncode, said in result.stderr) == (code, True), result.stderr


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["gone.json"], "gone.json does not exist"),
        (["cut.json"], "truncated"),
        (["c.json", "--port", "BUSY"], "Address already in use"),
        (["c.json", "--chunk", "0"], "expected 'event'"),
        (["c.json", "--", "no-such-program"], "can't be run"),
        (["bad.yaml"], "bad.yaml is not a valid script: Object contains unknown field `replies`"),
        ([], "name a cassette"),
    ],
)
def test_bad_usage_gets_one_line(tmp_path, cassette, arguments, said):
    (tmp_path / "cut.json").write_bytes(cassette.read_bytes()[:50])
    (tmp_path / "bad.yaml").write_text("expect:\n- {path: /x, replies: hi}")
    with socket.create_server(("127.0.0.1", 0)) as busy:
        result = replayer(tmp_path, *(busy.getsockname()[1] if word == "BUSY" else word for word in arguments))
    (line,) = result.stderr.splitlines()
    assert (result.returncode, said in line) == (2, True), line


@pytest.mark.parametrize(("options", "turns"), [([], "ab"), (["--repeat"], "abab")])
def test_client_ids_of_other_cassettes_and_of_repeats_are_bound_apart(serve, tmp_path, options, turns):
    for name in "ab":
        write(tmp_path / f"{name}.json", stream({"name": name, "id": "replayer-client-1x"}, [["replayer-client-1x"]]))
    served = serve("a.json", "b.json", *options)
    for number, name in enumerate(turns):
        assert httpx.post(served.url + PATH, json={"name": name, "id": f"{number}"}).text == f'data: ["{number}"]\n\n'
    assert served.stop()[1] == 0


def test_a_yaml_script(serve, tmp_path):
    (tmp_path / "script.yaml").write_text("""
        expect:
          - path: /chat/completions
            body: {model: <any>, seed: <absent>}
            reply: {tool_calls: [{name: weather, arguments: {city: Oslo}}]}
        faults:
          - {kind: status, code: 429}
        answer_any: Hello
    """)
    served = serve("script.yaml")
    refused, reply = (httpx.post(served.url + PATH, json={"model": "m"}) for _ in range(2))
    assert refused.status_code == 429
    assert reply.json()["choices"][0]["message"]["tool_calls"][0]["function"]["name"] == "weather"
    assert httpx.post(served.url + "/v1/messages", json={}).json()["content"][0]["text"] == "Hello"
    assert served.stop()[1] == 0


@pytest.mark.skipif(not shutil.which("curl"), reason="curl is not installed")
def test_curl_offering_http2_and_expecting_continue(tmp_path, cassette):
    command = f"curl -sS --http2 -H 'expect: 100-continue' --expect100-timeout 100 --json {{}} $REPLAYER_URL{PATH}"
    result = replayer(tmp_path, cassette, "--", "sh", "-c", command)
    assert (result.stdout, result.returncode) == ('["hi"]', 0)


def test_pipelined_requests_are_answered_in_order_and_byte_by_byte_input_parses(serve, tmp_path):
    served = serve(
        write(tmp_path / "c.json", stream([1], ["one"]), exchange([2], ["two"])), "--repeat", "--chunk", "99"
    )
    host = b"127.0.0.1:%d" % served.port
    requests = post(b"[1]", b"", host) + post(b"[2]", host=host)
    whole = talk(served.port, requests)
    assert whole.index(b"one") < whole.index(b"two")
    with socket.create_connection(("127.0.0.1", served.port)) as client:
        client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        for byte in requests:
            client.send(bytes([byte]))
        assert client.makefile("rb").read() == whole


@pytest.mark.parametrize(
    ("request_bytes", "status"),
    [
        (b"POST / HTTP/1.1\r\ncontent-length: 999999999999\r\n\r\n", b"413"),
        (b"GET / HTTP/1.1\r\nx: " + b"a" * (257 << 10), b"413"),
        (post(b"not gzip", b"content-encoding: gzip\r\nconnection: close\r\n"), b"400"),
        (b"\x00\x01nonsense\r\n\r\n", b"400"),
    ],
    ids=["body", "head", "coding", "nonsense"],
)
def test_bad_requests_are_refused_and_the_server_goes_on(serve, cassette, request_bytes, status):
    served = serve(cassette)
    assert talk(served.port, request_bytes).split()[1] == status
    assert httpx.post(served.url + PATH, json={}).json() == ["hi"]
    said, code = served.stop()
    assert (code, "Traceback" in said) == (1, False)


def test_a_client_that_distrusts_the_certificate_is_named(serve, cassette):
    served = serve(cassette, "--repeat")
    with pytest.raises(httpx.ConnectError):
        httpx.post(URL, proxy=served.url, verify=ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT))
    assert "refused our certificate for llm.test" in served.stop()[0]


def test_the_authority_is_private_short_lived_and_keeps_its_key_off_the_disk(serve, cassette):
    from datetime import timedelta
    from pathlib import Path

    from cryptography import x509

    served = serve(cassette, "--repeat")
    certificate_file = Path(served.variables["SSL_CERT_FILE"])
    talk(served.port, post(), ssl.create_default_context(cafile=certificate_file))
    certificate = x509.load_pem_x509_certificate(certificate_file.read_bytes())
    assert certificate.not_valid_after_utc - certificate.not_valid_before_utc < timedelta(days=8)
    assert certificate_file.parent.stat().st_mode & 0o077 == 0
    assert [path for path in certificate_file.parent.iterdir() if b"PRIVATE" in path.read_bytes()] == []
    served.stop()
    assert not certificate_file.parent.exists()
