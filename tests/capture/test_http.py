import asyncio
import gzip
import queue
import zlib

import brotli
import httpx
import pytest
import zstandard
from msgspec.structs import replace

from replayer.capture.exchange import Exchange
from replayer.cassette import Request, Response, grpc
from tests.capture.clients import base_url, connect, direct, only, proxied, read_to_end, trusting
from tests.capture.servers import LAST_CHUNK, SSE_HEAD, chunk, tls, whole
from tests.http2.peers import Client

ONE, TWO, DONE = b'data: {"n":1}\n\n', b'data: {"n":2}\n\n', b"data: [DONE]\n\n"


def test_a_base_url_request_goes_below_the_upstreams_path(recorder, servers):
    port = servers.http(whole(headers=b"Set-Cookie: a\r\nSet-Cookie: b\r\n"), ssl=tls())
    capture = recorder.open(upstream=f"https://localhost:{port}/openai/")
    with direct(capture) as client:
        assert client.post("/v1/x?a=%2F", content=b"hi").json() == {"ok": True}
    item = only(capture)
    assert (item.request.url, item.request.body) == (f"https://localhost:{port}/openai/v1/x?a=%2F", b"hi")
    assert item.response == Response(
        200, {"set-cookie": "a\nb"}, [b'{"ok":true}'], reason="X", spellings=("Set-Cookie",)
    )
    assert servers.seen[0].line == "POST /openai/v1/x?a=%2F HTTP/1.1"
    assert servers.seen[0].headers["host"] == f"localhost:{port}"


def test_the_base_url_works_through_the_proxy_variables_too(recorder, servers):
    port = servers.http(whole())
    capture = recorder.open(upstream=f"http://127.0.0.1:{port}")
    with proxied(capture) as client:
        client.get(f"{base_url(capture)}/x")
    assert only(capture).request.url == f"http://127.0.0.1:{port}/x"


@pytest.mark.parametrize("scheme", ["http", "https"])
def test_proxy_requests_lose_their_proxy_credentials(recorder, servers, scheme):
    port = servers.http(whole(), ssl=tls() if scheme == "https" else None)
    capture = recorder.open()
    with httpx.Client(proxy=f"http://me:pw@127.0.0.1:{capture.port}", verify=trusting(), trust_env=False) as client:
        assert client.get(f"{scheme}://127.0.0.1:{port}/x").status_code == 200
    assert only(capture).request.url == f"{scheme}://127.0.0.1:{port}/x"
    assert "proxy-authorization" not in servers.seen[0].headers


@pytest.mark.parametrize("scheme", ["http", "https"])
def test_a_redirected_socket_goes_to_its_host_header(recorder, servers, scheme):
    port = servers.http(whole(), ssl=tls() if scheme == "https" else None)
    capture = recorder.open(keep_alive=False)
    plain = connect(capture)
    with trusting().wrap_socket(plain, server_hostname="localhost") if scheme == "https" else plain as connection:
        connection.sendall(b"GET /x HTTP/1.1\r\nHost: localhost:%d\r\n\r\n" % port)
        assert b"connection: close" in read_to_end(connection)
    item = only(capture)
    assert item.request.url == f"{scheme}://localhost:{port}/x"
    assert "connection" not in item.response.headers


def test_each_event_reaches_the_client_before_the_next_is_sent(recorder, servers):
    gate = asyncio.Event()
    port = servers.http(SSE_HEAD + chunk(ONE), gate, chunk(TWO) + LAST_CHUNK)
    capture = recorder.open(upstream=f"http://127.0.0.1:{port}")
    with direct(capture) as client, client.stream("GET", "/x") as reply:
        pieces = reply.iter_raw()
        assert next(pieces) == ONE
        servers.release(gate)
        assert b"".join(pieces) == TWO
    item = only(capture)
    assert (item.response.chunks, item.response.framing, item.response.end) == ([ONE, TWO], "sse", "complete")
    assert len(item.timing) == 3


def test_an_event_takes_the_time_of_the_piece_that_completes_it():
    exchange = Exchange(Request("GET", "/x"), 10.0, "", is_websocket=False)
    exchange.add_head(10.1, 200, [(b"content-type", b"text/event-stream")], b"OK")
    for at, piece in [(10.2, ONE[:3]), (10.5, ONE[3:] + TWO), (11.0, DONE)]:
        exchange.add_piece(at, piece)
    assert exchange.finish(None, "complete").interaction.timing == [100, 400, 0, 500]


def flushed(coding, data):
    """The start of a compressed stream that never ends."""
    if coding == "gzip":
        stream = zlib.compressobj(wbits=31)
        return stream.compress(data) + stream.flush(zlib.Z_SYNC_FLUSH)
    if coding == "br":
        stream = brotli.Compressor()
        return stream.process(data) + stream.flush()
    stream = zstandard.ZstdCompressor().compressobj()
    return stream.compress(data) + stream.flush(zstandard.COMPRESSOBJ_FLUSH_BLOCK)


@pytest.mark.parametrize("coding", ["gzip", "br", "zstd"])
def test_a_compressed_stream_that_is_cut_keeps_its_events(recorder, servers, coding):
    head = SSE_HEAD.replace(b"OK\r\n", b"OK\r\ncontent-encoding: %b\r\n" % coding.encode())
    port = servers.http(head + chunk(flushed(coding, ONE + TWO)), "close")
    capture = recorder.open(upstream=f"http://127.0.0.1:{port}")
    with direct(capture) as client, pytest.raises(httpx.RemoteProtocolError):
        client.get("/x")
    response = only(capture).response
    assert (response.chunks, response.end) == ([ONE, TWO], "cut")


def test_a_cut_that_only_the_compression_shows(recorder, servers):
    port = servers.http(b"HTTP/1.1 200 OK\r\ncontent-encoding: gzip\r\n\r\n" + flushed("gzip", ONE), "close")
    capture = recorder.open(upstream=f"http://127.0.0.1:{port}")
    with direct(capture) as client:
        client.get("/x")
    assert only(capture).response.end == "cut"


@pytest.mark.parametrize(
    ("coding", "compress"), [(b"gzip", gzip.compress), (b"br", brotli.compress), (b"zstd", zstandard.compress)]
)
def test_a_whole_compressed_reply(recorder, servers, coding, compress):
    port = servers.http(whole(compress(b"hello"), headers=b"content-encoding: %b\r\n" % coding))
    capture = recorder.open(upstream=f"http://127.0.0.1:{port}")
    with direct(capture) as client:
        assert client.get("/x").content == b"hello"
    assert replace(only(capture).response, encoded=None) == Response(200, {}, [b"hello"], reason="X")


def test_a_compressed_request_is_sent_as_it_is_and_recorded_plain(recorder, servers):
    capture, body = recorder.open(upstream=f"http://127.0.0.1:{servers.http(whole())}"), gzip.compress(b"hello")
    with direct(capture) as client:
        client.post("/x", content=body, headers={"content-encoding": "gzip"})
    assert (only(capture).request.body, servers.seen[0].body) == (b"hello", body)


@pytest.mark.parametrize(
    ("offered", "forwarded"), [("gzip,br", "gzip,br"), ("dcb, gzip;q=0.5, *", "gzip;q=0.5"), ("snappy", "identity")]
)
def test_only_readable_codings_are_offered(recorder, servers, offered, forwarded):
    capture = recorder.open(upstream=f"http://127.0.0.1:{servers.http(whole())}")
    with direct(capture) as client:
        client.get("/x", headers={"accept-encoding": offered})
    assert servers.seen[0].headers["accept-encoding"] == forwarded
    assert only(capture).request.headers["accept-encoding"] == offered


@pytest.mark.parametrize(("last", "end"), [(DONE, "complete"), (TWO, "abandoned")])
def test_a_hang_up_is_judged_by_the_last_event(recorder, servers, last, end):
    port = servers.http(SSE_HEAD + chunk(ONE + last), asyncio.Event())
    capture = recorder.open(upstream=f"http://127.0.0.1:{port}")
    with direct(capture) as client, client.stream("POST", "/v1/chat/completions", json={"stream": True}) as reply:
        next(reply.iter_raw())
    assert only(capture).response.end == end


def test_an_endless_stream_ends_with_the_capture(recorder, servers):
    capture = recorder.open(upstream=f"http://127.0.0.1:{servers.http(SSE_HEAD + chunk(ONE), asyncio.Event())}")
    with direct(capture) as client, client.stream("GET", "/mcp") as reply:
        pieces = reply.iter_raw()
        next(pieces)
        response = only(capture).response
        with pytest.raises(httpx.TransportError):
            next(pieces)
    assert (response.chunks, response.end) == ([ONE], "abandoned")
    with pytest.raises(ConnectionRefusedError):
        connect(capture)


def test_sync_waits_for_exchanges_that_the_client_has_finished(recorder, servers):
    finished = []
    capture = recorder.open(upstream=f"http://127.0.0.1:{servers.http(whole())}", on_exchange=finished.append)
    with direct(capture) as client:
        for count in range(1, 201):
            client.get("/x")
            capture.sync()
            assert len(finished) == count
    assert capture.close().interactions == finished


def test_sync_waits_for_a_request_that_was_only_just_sent(recorder, servers):
    sent = []
    capture = recorder.open(upstream=f"http://127.0.0.1:{servers.http(asyncio.Event())}", on_request=sent.append)
    for count in range(1, 21):
        with connect(capture) as connection:
            connection.sendall(b"GET /x HTTP/1.1\r\nHost: 127.0.0.1:%d\r\n\r\n" % capture.port)
            capture.sync()
            assert len(sent) == count
    assert {item.unanswered for item in capture.close().interactions} == {"abandoned"}


def test_an_unanswered_request_can_be_kept(recorder, servers):
    capture = recorder.open(upstream=f"http://127.0.0.1:{servers.http(asyncio.Event())}", keep_unanswered=True)
    with connect(capture) as connection:
        connection.sendall(b"GET /x HTTP/1.1\r\nHost: 127.0.0.1:%d\r\n\r\n" % capture.port)
        assert only(capture).response is None


def test_interactions_keep_the_order_of_their_requests(recorder, servers):
    gate, ended = asyncio.Event(), queue.Queue()
    slow, fast = servers.http(SSE_HEAD, gate, LAST_CHUNK), servers.http(whole())
    capture = recorder.open(on_exchange=ended.put)
    with proxied(capture) as client, client.stream("GET", f"http://127.0.0.1:{slow}/first") as first:
        client.get(f"http://127.0.0.1:{fast}/second")
        assert ended.get(timeout=10).request.path == "/second"
        servers.release(gate)
        first.read()
    assert [item.request.path for item in capture.close().interactions] == ["/first", "/second"]


def test_captures_that_are_open_together_stay_apart(recorder, servers):
    upstream = f"http://127.0.0.1:{servers.http(whole())}"
    captures = {path: recorder.open(upstream=upstream) for path in ("/a", "/b")}
    for path, capture in captures.items():
        with direct(capture) as client:
            client.get(path)
    assert [only(capture).request.path for capture in captures.values()] == ["/a", "/b"]


@pytest.mark.parametrize(
    "reply",
    [
        b"HTTP/1.1 103 Early Hints\r\nlink: </a>\r\n\r\nHTTP/1.1 100 Continue\r\n\r\n" + whole(ONE),
        SSE_HEAD + chunk(ONE) + b"0\r\nx-trailer: 1\r\n\r\n",
    ],
    ids=["interim", "trailers"],
)
def test_interim_replies_and_trailers_do_not_hang_the_client(recorder, servers, reply):
    capture = recorder.open(upstream=f"http://127.0.0.1:{servers.http(reply)}")
    with direct(capture) as client:
        assert client.get("/x").content == ONE
    response = only(capture).response
    assert (response.status, response.body, response.end) == (200, ONE, "complete")


@pytest.mark.parametrize(("method", "status"), [("HEAD", 200), ("GET", 204), ("GET", 304), ("GET", 502)])
def test_replies_without_a_body(recorder, servers, method, status):
    length = b"content-length: 7\r\n" if method == "HEAD" else b"content-length: 0\r\n"
    port = servers.http(b"HTTP/1.1 %d X\r\n%b\r\n" % (status, length))
    capture = recorder.open(upstream=f"http://127.0.0.1:{port}")
    with direct(capture) as client:
        assert client.request(method, "/x").status_code == status
    item = only(capture)
    assert (item.response.status, item.response.chunks, len(item.timing)) == (status, [], 1)


def test_an_answer_stands_in_for_the_provider(recorder):
    capture = recorder.open(answer=lambda request, is_websocket: Response(201, {}, [request.body]))
    with direct(capture) as client:
        assert client.post("/x", content=b"echo").content == b"echo"
    item = only(capture)
    assert (item.request.url, item.response.status, item.response.body) == ("/x", 201, b"echo")


def test_http2_from_end_to_end_with_trailers(recorder, servers):
    def respond(connection, stream):
        connection.send_headers(stream, [(":status", "200"), ("content-type", "text/event-stream")])
        connection.send_data(stream, ONE + TWO)
        connection.send_headers(stream, [("x-trailer", "1")], end_stream=True)

    port, capture = servers.http2(respond), recorder.open()
    with proxied(capture, http2=True) as client:
        reply = client.post(f"https://localhost:{port}/x", content=b"hi")
    item = only(capture)
    assert (reply.http_version, reply.content) == ("HTTP/2", ONE + TWO)
    assert (item.request.url, item.response.chunks) == (f"https://localhost:{port}/x", [ONE, TWO])


def test_a_streamed_http2_request_is_chunked_for_an_http1_provider(recorder, servers):
    async def play(reader, writer):
        writer.write(whole(await reader.readuntil(b"\r\n0\r\n\r\n"), headers=b""))

    port, capture = servers.tcp(play, tls()), recorder.open()
    with Client(port, through=capture.port) as client:
        stream = client.request(**{":scheme": "https", grpc.NOTE: grpc.CLIENT_STREAMS})
        client.send(stream, b"hi", ends=True)
        assert client.read_all(stream).endswith(b"transfer-encoding: chunked\r\n\r\n2\r\nhi\r\n0\r\n\r\n")
    assert only(capture).request.body == b"hi"


def test_a_providers_http2_reset_is_not_blamed_on_the_client(recorder, servers):
    def respond(connection, stream):
        connection.send_headers(stream, [(":status", "200"), ("content-type", "text/event-stream")])
        connection.send_data(stream, ONE)
        connection.reset_stream(stream, error_code=8)

    port, capture = servers.http2(respond), recorder.open()
    with proxied(capture, http2=True) as client, pytest.raises(httpx.RemoteProtocolError):
        client.get(f"https://localhost:{port}/x")
    response = only(capture).response
    assert (response.chunks, response.end) == ([ONE], "cut")


def test_an_http2_client_has_many_streams_to_an_http1_provider(recorder, servers):
    everyone = asyncio.Barrier(12)
    port = servers.http(lambda request, writer: everyone.wait(), SSE_HEAD + chunk(ONE) + LAST_CHUNK, ssl=tls())
    capture = recorder.open()

    async def unsized():
        yield b"hi"

    async def send_all():
        async with httpx.AsyncClient(proxy=base_url(capture), verify=trusting(), http2=True) as client:
            url = f"https://localhost:{port}/x"
            return await asyncio.gather(*(client.post(url, content=unsized()) for _ in range(12)))

    assert {(reply.http_version, reply.content) for reply in asyncio.run(send_all())} == {("HTTP/2", ONE)}
    assert [request.body for request in servers.seen] == [b"hi"] * 12
    assert len(capture.close().interactions) == 12
