"""Telling the guard of a request's path before its client connects.

The gate reads most paths off the wire. It can't if a loopback port is closed or speaks TLS, or past a pooled socket.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from .director import director


def _may_reuse(client: Any) -> bool:
    """Test doubles stand in for sockets too."""
    return not hasattr(client, "fileno") or director().may_reuse(client.fileno())


def _putrequest(original: Callable[..., Any]) -> Callable[..., Any]:
    def putrequest(connection: Any, method: str, url: str, *args: Any, **kwargs: Any) -> Any:
        is_direct = str(url).startswith("/") and not getattr(connection, "_tunnel_host", None)
        is_news = is_direct and director().announce(method, connection.host.lower(), connection.port, url)
        if connection.sock and (is_news or not _may_reuse(connection.sock)):
            # Sending opens another. `connection.close()` would have urllib3 forget the request too.
            connection.sock.close()
            connection.sock = None
        return original(connection, method, url, *args, **kwargs)

    return putrequest


def _sending(original: Callable[..., Any]) -> Callable[..., Any]:
    """For a method that takes a request of aiohttp's or httpx's first."""

    def send(sender: Any, *args: Any, **kwargs: Any) -> Any:
        request = args[0] if args else kwargs.get("request") or kwargs["req"]
        url = request.url
        port = url.port or (443 if url.scheme in ("https", "wss") else 80)
        director().announce(request.method, (url.host or "").lower(), port, url.path)
        return original(sender, *args, **kwargs)

    return send


def _sending_async(original: Callable[..., Any]) -> Callable[..., Any]:
    announced = _sending(original)

    async def send(*args: Any, **kwargs: Any) -> Any:
        return await announced(*args, **kwargs)

    return send


def aiohttp_connect(original: Callable[..., Any]) -> Callable[..., Any]:
    announced = _sending(original)

    async def connect(*args: Any, **kwargs: Any) -> Any:
        while True:
            connection = await announced(*args, **kwargs)
            transport = getattr(connection, "transport", None)
            if transport is None or _may_reuse(transport.get_extra_info("socket")):
                return connection
            connection.close()

    return connect


HOOKS = [
    ("http.client", "HTTPConnection.putrequest", _putrequest),
    ("aiohttp.connector", "BaseConnector.connect", aiohttp_connect),
]
# In the tests' own process, the shortcut does this.
HTTPX_HOOKS = [
    (library, method, hook)
    for library in ("httpx", "httpx2")
    for method, hook in (("Client.send", _sending), ("AsyncClient.send", _sending_async))
]
