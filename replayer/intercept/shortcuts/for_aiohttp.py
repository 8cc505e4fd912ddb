"""The shortcut for aiohttp: it gets a connection that holds the reply already, and parses that itself."""

import asyncio
from collections.abc import Callable
from sys import modules
from typing import Any

from replayer.cassette import Response
from replayer.hosts.way_out import Target
from replayer.intercept.shortcuts.core import Guard, own_guard, ready_reply
from replayer.portable import announcing
from replayer.server.replies import whole_reply

# As much as asyncio reads from a socket at once.
_SLICE = 1 << 18


class _Answered(asyncio.Transport):
    """Drops the request, which the playback has seen. The reply follows it, and comes only as fast as it is read."""

    def __init__(self, connector: Any, protocol: asyncio.Protocol, reply: bytes) -> None:
        super().__init__()
        self._loop = asyncio.get_running_loop()
        self._connector = connector
        self._protocol = protocol
        self._unread = memoryview(reply)
        self._is_paused = self._is_closed = False

    def write(self, data: object) -> None:
        self._deliver_soon()

    def writelines(self, list_of_data: object) -> None:
        self._deliver_soon()

    def pause_reading(self) -> None:
        self._is_paused = True

    def resume_reading(self) -> None:
        self._is_paused = False
        self._deliver_soon()

    def close(self) -> None:
        self._is_closed = True

    abort = close

    def is_closing(self) -> bool:
        return self._is_closed

    def _deliver_soon(self) -> None:
        if self._unread:
            self._loop.call_soon(self._deliver)

    def _deliver(self) -> None:
        if self._is_closed or self._is_paused or not self._unread:
            return
        if self._connector.closed:
            self.close()
            self._protocol.connection_lost(None)
            return
        data, self._unread = self._unread[:_SLICE], self._unread[_SLICE:]
        self._protocol.data_received(bytes(data))
        self._deliver_soon()


async def _reply_to(guard: Guard | None, request: Any) -> Response | None:
    body, url = request.body, request.url
    # Before aiohttp 3.12, a payload does not give its bytes.
    is_in_memory = isinstance(body, modules["aiohttp.payload"].BytesPayload) and hasattr(body, "as_bytes")
    # With no body, aiohttp has a content type yet to add to these.
    is_complete = is_in_memory or (not body and request.method not in request.POST_METHODS)
    is_pinned = isinstance(request.ssl, modules["aiohttp"].Fingerprint)
    if request.proxy or is_pinned or not is_complete or url.scheme not in ("http", "https"):
        return None
    if guard is None or guard.session() is None:
        return None
    # Connecting takes a turn of the loop, in which the call may yet be cancelled.
    await asyncio.sleep(0)
    target = Target(url.scheme, url.raw_host, url.port, url.raw_path_qs)
    data = await body.as_bytes() if body else b""
    return ready_reply(guard, request.method, target, list(request.headers.items()), data)


def shortcut(original: Callable[..., Any]) -> Callable[..., Any]:
    by_socket = announcing.aiohttp_connect(original)

    async def connect(connector: Any, req: Any, traces: Any, *args: Any, **kwargs: Any) -> Any:
        connectors = modules["aiohttp.connector"]
        # A trace expects to hear of the connection, and another kind of connector may lead elsewhere.
        is_plain = type(connector) is connectors.TCPConnector and not traces
        if not is_plain or (response := await _reply_to(own_guard(), req)) is None:
            return await by_socket(connector, req, traces, *args, **kwargs)
        protocol = connectors.ResponseHandler(req.loop)
        protocol.connection_made(_Answered(connector, protocol, whole_reply(req.method, response)))
        protocol.force_close()
        return connectors.Connection(connector, req.connection_key, protocol, req.loop)

    return connect
