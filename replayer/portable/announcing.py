"""Telling the guard of a request's path before its client connects.

The gate reads most paths off the wire. It can't if a loopback port is closed or speaks TLS, or past a pooled socket.
"""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any

from .director import director

_REAL_TRANSPORTS = ("asyncio.", "uvloop.")


def _close_unless_reusable(connection: Any, *, is_news: bool = False) -> None:
    """Sending opens another. `connection.close()` would have urllib3 forget the request too."""
    import _socket

    if not issubclass(type(connection), sys.modules["http.client"].HTTPConnection):
        return
    client = vars(connection).get("sock")
    # Test doubles stand in for sockets too. gevent's is of a class of its own.
    is_real = issubclass(type(client), _socket.socket) or type(client).__module__.startswith("gevent.")
    if client is not None and (is_news or (is_real and not director().may_reuse(client.fileno()))):
        client.close()
        connection.sock = None


def putrequest(original: Callable[..., Any]) -> Callable[..., Any]:
    def announced(connection: Any, method: str, url: str, *args: Any, **kwargs: Any) -> Any:
        is_direct = str(url).startswith("/") and not getattr(connection, "_tunnel_host", None)
        is_news = is_direct and director().announce(method, connection.host.lower(), connection.port, url)
        _close_unless_reusable(connection, is_news=is_news)
        return original(connection, method, url, *args, **kwargs)

    return announced


def putrequest_afresh(original: Callable[..., Any]) -> Callable[..., Any]:
    def afresh(connection: Any, /, *args: Any, **kwargs: Any) -> Any:
        _close_unless_reusable(connection)
        return original(connection, *args, **kwargs)

    return afresh


def sending(original: Callable[..., Any]) -> Callable[..., Any]:
    """For a method that takes a request of aiohttp's or httpx's first."""

    def send(sender: Any, *args: Any, **kwargs: Any) -> Any:
        request = args[0] if args else kwargs.get("request") or kwargs["req"]
        url = request.url
        port = url.port or (443 if url.scheme in ("https", "wss") else 80)
        director().announce(request.method, (url.host or "").lower(), port, url.path)
        return original(sender, *args, **kwargs)

    return send


def aiohttp_connect_afresh(original: Callable[..., Any]) -> Callable[..., Any]:
    async def connect(*args: Any, **kwargs: Any) -> Any:
        while True:
            connection = await original(*args, **kwargs)
            if _may_reuse(connection):
                return connection
            connection.close()

    return connect


def aiohttp_connect(original: Callable[..., Any]) -> Callable[..., Any]:
    return aiohttp_connect_afresh(sending(original))


def _may_reuse(connection: Any) -> bool:
    if type(connection) is not sys.modules["aiohttp.connector"].Connection:
        return True
    if not issubclass(type(connection.protocol), sys.modules["aiohttp.client_proto"].ResponseHandler):
        return True
    is_real = type(connection.transport).__module__.startswith(_REAL_TRANSPORTS)
    client = connection.transport.get_extra_info("socket") if is_real else None
    return client is None or director().may_reuse(client.fileno())
