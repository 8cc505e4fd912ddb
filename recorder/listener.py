"""One capture's loopback port, and its connections."""

import asyncio
import errno
import logging
import socket
import sys
import time
from collections import defaultdict
from collections.abc import Awaitable, Coroutine, Iterator
from contextlib import contextmanager
from typing import Any

from mitmproxy.proxy import commands, events, layers, mode_specs, server
from mitmproxy.proxy.layers.http._hooks import HttpRequestHeadersHook, HttpResponseHeadersHook, HttpResponseHook
from mitmproxy.proxy.layers.websocket import WebsocketMessageHook

from recorder.fixes import Refusal
from recorder.pipe import Pipe
from recorder.relay import Relay
from recorder.setup import Addons

_PROXY_MODE = mode_specs.ProxyMode.parse("regular")
# More turns of the loop than it takes for a waiting connection or byte to cause an event.
_QUIET_TURNS = 12
# A stream that never pauses must not hold up the caller for ever.
_SETTLE_SECONDS = 2
_PAUSE_AFTER_FAILED_ACCEPT = 0.01

# The relay answers these at once, which spares a pause and a second trip through the layers for each.
for _hook in (HttpRequestHeadersHook, HttpResponseHeadersHook, HttpResponseHook, WebsocketMessageHook):
    _hook.blocking = False


class Listener:
    def __init__(self, capture: int, pipe: Pipe, addons: Addons, keep_alive: bool, connect_seconds: float) -> None:
        self.connect_seconds = connect_seconds
        self.addons = addons
        self.relay = Relay(capture, pipe, addons, keep_alive)
        self.events = 0
        self._connections: set[Connection] = set()
        self._accepting: asyncio.Task[None] | None = None

    async def open(self, port: int) -> int | str:
        """The port, or why it can't be had."""
        try:
            listening = socket.create_server(("127.0.0.1", port), backlog=4096)
        except OSError as error:
            return "Address already in use" if error.errno == errno.EADDRINUSE else str(error.strerror)
        listening.setblocking(False)
        self._accepting = asyncio.create_task(self._accept(listening))
        return int(listening.getsockname()[1])

    async def settle(self) -> None:
        """Wait until all that has reached our sockets is reported. A client can finish before mitmproxy does."""
        deadline, quiet = time.monotonic() + _SETTLE_SECONDS, 0
        while quiet < _QUIET_TURNS and time.monotonic() < deadline:
            before = self.events
            await asyncio.sleep(0)
            quiet = quiet + 1 if self.events == before and not self.relay.undecided else 0

    async def close(self) -> None:
        await self.settle()
        # What follows is our own doing, not the client's or the provider's.
        self.relay.closed = True
        if self._accepting:
            self._accepting.cancel()
            await asyncio.wait([self._accepting])
        for connection in self._connections:
            connection.abort()

    async def _accept(self, listening: socket.socket) -> None:
        """On Windows, asyncio's own server closes its port for good if a client dies before it is accepted."""
        loop = asyncio.get_running_loop()
        with listening:
            while True:
                try:
                    client, _ = await loop.sock_accept(listening)
                    client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
                    self.events += 1
                    await loop.connect_accepted_socket(self._new_protocol, client)
                except OSError:
                    await asyncio.sleep(_PAUSE_AFTER_FAILED_ACCEPT)

    def _new_protocol(self) -> asyncio.StreamReaderProtocol:
        return asyncio.StreamReaderProtocol(asyncio.StreamReader(), self._serve)

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        connection = Connection(self, reader, writer)
        self._connections.add(connection)
        try:
            if not self.relay.closed:
                await connection.handle_client()
        finally:
            self._connections.remove(connection)
            writer.close()


class Connection(server.LiveConnectionHandler):
    """A client's connection. mitmproxy would log an exception and carry on, with a hole in the recording."""

    def __init__(self, listener: Listener, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        super().__init__(reader, writer, listener.addons.options, _PROXY_MODE)
        self._listener = listener
        self._writer = writer
        self.layer = layers.modes.HttpProxy(self.layer.context)
        # By default, ten silent minutes end a slow model's request, and an HTTP/2 client gets five streams at a time
        # from an HTTP/1 provider.
        self.timeout_watchdog.timeout = 10**9
        self.max_conns = defaultdict(lambda: asyncio.Semaphore(sys.maxsize))

    def abort(self) -> None:
        self._writer.transport.abort()

    async def open_connection(self, command: commands.OpenConnection) -> None:
        """A client's connect timeout can't work through us, since its own handshake ends at once. This stands in."""
        provider, task = command.connection, asyncio.current_task()

        def give_up() -> None:
            if task and not (provider.tls_established if provider.tls else provider.connected):
                task.cancel("timed out")

        timer = asyncio.get_running_loop().call_later(self._listener.connect_seconds, give_up)
        try:
            await super().open_connection(command)
        finally:
            timer.cancel()

    async def server_event(self, event: events.Event) -> None:
        self._listener.events += 1
        await super().server_event(event)

    def hook_task(self, hook: commands.StartHook) -> Coroutine[None, None, None]:
        """Not a coroutine itself, so that the hook has run by the time its layer goes on."""
        handler, waiting = getattr(self._listener.relay, hook.name, None), None
        with self._failing_loudly():
            waiting = handler and handler(*hook.args())
        return self._complete(hook, waiting)

    async def _complete(self, hook: commands.StartHook, waiting: Awaitable[None] | None) -> None:
        if waiting:
            with self._failing_loudly():
                await waiting
        if hook.blocking:
            await self.server_event(events.HookCompleted(hook))

    async def handle_hook(self, hook: commands.StartHook) -> None:
        """Only connections opening and closing come this way, and the relay has no use for those."""

    def log(self, message: str, level: int = logging.INFO, exc_info: Any = None) -> None:
        if exc_info:
            self._fail(sys.exception() if exc_info is True else exc_info[1])

    @contextmanager
    def _failing_loudly(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self._fail(error)

    def _fail(self, error: BaseException | None) -> None:
        # Any other exception's text may quote traffic.
        reason = str(error) if isinstance(error, Refusal) else f"the recorder failed with {type(error).__name__}"
        self._listener.relay.problem(self.client.sni or "", 0, reason)
        self.abort()
