"""Providers on loopback. Each takes a coroutine that plays the provider's part on one connection."""

import asyncio
import gc
import ssl
import threading
import warnings
from contextlib import closing, suppress
from typing import NamedTuple

import h2.config
import h2.connection
import h2.events
import trustme
from websockets.asyncio.server import serve

SSE_HEAD = b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n"
LAST_CHUNK = b"0\r\n\r\n"
PROVIDER_CA = trustme.CA()


def chunk(data):
    return b"%x\r\n%b\r\n" % (len(data), data)


def whole(body=b'{"ok":true}', status=200, headers=b"content-type: application/json\r\n"):
    return b"HTTP/1.1 %d X\r\n%bcontent-length: %d\r\n\r\n%b" % (status, headers, len(body), body)


def tls(*names, ca=PROVIDER_CA, alpn=("http/1.1",)):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    ca.issue_cert(*(names or ("localhost", "127.0.0.1"))).configure_cert(context)
    context.set_alpn_protocols(alpn)
    return context


class Seen(NamedTuple):
    line: str
    headers: dict
    body: bytes


async def read_request(reader):
    line, *lines = (await reader.readuntil(b"\r\n\r\n")).decode("latin-1").strip().split("\r\n")
    headers = {name.lower(): value for name, _, value in (line.partition(": ") for line in lines)}
    return Seen(line, headers, await reader.readexactly(int(headers.get("content-length", 0))))


class Servers:
    """An event loop on a thread of its own."""

    def __init__(self):
        self.seen = []
        self._started = threading.Event()
        self._thread = threading.Thread(target=lambda: asyncio.run(self._run()), daemon=True)
        self._thread.start()
        self._started.wait()

    async def _run(self):
        self._loop, self._stop, self._servers = asyncio.get_running_loop(), asyncio.Event(), []
        self._started.set()
        await self._stop.wait()
        # asyncio breaks on a connection that is half accepted when its server closes, so those get time to start.
        for listener in (one for server in self._servers for one in server.sockets):
            self._loop.remove_reader(listener.fileno())
        for _ in range(10):
            await asyncio.sleep(0)
        for server in self._servers:
            server.close()

    def close(self):
        # What the code under test has left open warns now.
        gc.collect()
        # asyncio drops, unclosed, a connection that it accepts as its loop ends. Only this loop's are left by now.
        with warnings.catch_warnings(action="ignore", category=ResourceWarning):
            self.release(self._stop)
            self._thread.join()
            self._servers.clear()
            gc.collect()

    def release(self, gate):
        self._loop.call_soon_threadsafe(gate.set)

    def _listen(self, start):
        async def listen():
            self._servers.append(server := await start())
            return next(iter(server.sockets)).getsockname()[1]

        return asyncio.run_coroutine_threadsafe(listen(), self._loop).result()

    def tcp(self, play, ssl=None):
        async def connected(reader, writer):
            try:
                with suppress(OSError, EOFError, asyncio.CancelledError):
                    await play(reader, writer)
            finally:
                writer.close()

        return self._listen(lambda: asyncio.start_server(connected, "127.0.0.1", 0, ssl=ssl, backlog=2048))

    def http(self, *steps, ssl=None):
        """Each step is bytes to send, an asyncio.Event to wait for, "close", or a coroutine of (request, writer)."""

        async def play(reader, writer):
            while True:
                self.seen.append(request := await read_request(reader))
                for step in steps:
                    if isinstance(step, bytes):
                        writer.write(step)
                    elif isinstance(step, asyncio.Event):
                        await step.wait()
                    elif step == "close":
                        return
                    else:
                        await step(request, writer)

        return self.tcp(play, ssl)

    def http2(self, respond):
        """`respond(connection, stream_id)` runs when a request is whole."""

        async def play(reader, writer):
            connection = h2.connection.H2Connection(h2.config.H2Configuration(client_side=False))
            connection.initiate_connection()
            while data := await reader.read(65536):
                for event in connection.receive_data(data):
                    if isinstance(event, h2.events.StreamEnded):
                        respond(connection, event.stream_id)
                writer.write(connection.data_to_send())

        return self.tcp(play, tls(alpn=["h2", "http/1.1"]))

    def websocket(self, play, **options):
        return self._listen(lambda: serve(play, "127.0.0.1", 0, close_timeout=0.1, backlog=2048, **options))

    def company_proxy(self, provider_port):
        """Sends every tunnel to `provider_port`, whatever its name, and answers plain requests itself."""

        async def copy(reader, writer):
            while data := await reader.read(65536):
                writer.write(data)
            writer.close()

        async def play(reader, writer):
            self.seen.append(request := await read_request(reader))
            if "proxy-authorization" not in request.headers:
                writer.write(whole(status=407))
            elif request.line.startswith("CONNECT"):
                far_reader, far_writer = await asyncio.open_connection("127.0.0.1", provider_port)
                writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
                with closing(far_writer):
                    await asyncio.gather(copy(reader, far_writer), copy(far_reader, writer))
            else:
                writer.write(whole())

        return self.tcp(play)
