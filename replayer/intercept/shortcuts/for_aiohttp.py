"""The shortcut for aiohttp: it gets a connection on which the reply has come already, and parses that itself."""

import asyncio
from collections.abc import Callable
from sys import modules
from typing import Any

from replayer.cassette import Response
from replayer.hosts.way_out import Target
from replayer.intercept.shortcuts.core import FindGuard, Guard, Hook, ready_reply
from replayer.portable import announcing
from replayer.server.replies import whole_reply


class _Answered(asyncio.Transport):
    """Drops the request, which the playback has seen."""

    def _do_nothing(self, *args: Any, **kwargs: Any) -> None:
        pass

    write = writelines = pause_reading = resume_reading = close = abort = _do_nothing

    def is_closing(self) -> bool:
        return False


async def _reply_to(guard: Guard | None, request: Any) -> Response | None:
    body, url = request.body, request.url
    # Before aiohttp 3.12, a payload does not give its bytes.
    is_in_memory = isinstance(body, modules["aiohttp.payload"].BytesPayload) and hasattr(body, "as_bytes")
    # With no body, aiohttp has a content type yet to add to these.
    is_complete = is_in_memory or (not body and request.method not in request.POST_METHODS)
    is_pinned = isinstance(request.ssl, modules["aiohttp"].Fingerprint)
    if request.proxy or is_pinned or not is_complete or url.scheme not in ("http", "https"):
        return None
    target = Target(url.scheme, url.raw_host, url.port, url.raw_path_qs)
    data = await body.as_bytes() if body else b""
    return ready_reply(guard, request.method, target, list(request.headers.items()), data)


def _shortcut(guard: FindGuard, original: Callable[..., Any]) -> Callable[..., Any]:
    by_socket = announcing.aiohttp_connect(original)

    async def connect(connector: Any, req: Any, traces: Any, *args: Any, **kwargs: Any) -> Any:
        connectors = modules["aiohttp.connector"]
        # A trace expects to hear of the connection, and another kind of connector may lead elsewhere.
        is_plain = type(connector) is connectors.TCPConnector and not traces
        if not is_plain or (response := await _reply_to(guard(), req)) is None:
            return await by_socket(connector, req, traces, *args, **kwargs)
        protocol = connectors.ResponseHandler(req.loop)
        protocol.connection_made(_Answered())
        protocol.force_close()
        protocol.data_received(whole_reply(req.method, response))
        # Other tasks get their turn, as they do in any call over a socket.
        await asyncio.sleep(0)
        return connectors.Connection(connector, req.connection_key, protocol, req.loop)

    return connect


HOOKS: list[Hook] = [("aiohttp.connector", "BaseConnector.connect", _shortcut)]
