"""The redirect at the socket, which brings in any Python client with no client library patched."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any

from .director import director, exempted
from .lookups import is_stand_in, name_of


def _steered(client: Any, address: Any) -> Any:
    """Where a socket is to connect."""
    import _socket

    is_tcp = client.family in (_socket.AF_INET, _socket.AF_INET6) and client.type == _socket.SOCK_STREAM
    if not (is_tcp and isinstance(address, tuple) and len(address) > 1 and isinstance(address[1], int)):
        return address
    host, port = name_of(address[0], address[1]), address[1]
    if (gate_port := director().steer(host, port)) is None:
        director().connected_directly(client.fileno(), host, port)
        return (host, port) if is_stand_in(address[0]) else address
    director().redirected(client.fileno())
    if client.family == _socket.AF_INET:
        return "127.0.0.1", gate_port
    if sys.platform == "win32" and client.getsockopt(_socket.IPPROTO_IPV6, _socket.IPV6_V6ONLY):
        client.setsockopt(_socket.IPPROTO_IPV6, _socket.IPV6_V6ONLY, 0)
    return "::ffff:127.0.0.1", gate_port, 0, 0


def _connect(original: Callable[..., Any]) -> Callable[..., Any]:
    def connect(client: Any, address: Any) -> Any:
        return original(client, _steered(client, address))

    return connect


def _connect_ex(original: Callable[..., Any]) -> Callable[..., Any]:
    def connect_ex(client: Any, address: Any) -> Any:
        try:
            return original(client, _steered(client, address))
        except ConnectionRefusedError as refusal:
            return refusal.errno

    return connect_ex


def _proactor_connect(original: Callable[..., Any]) -> Callable[..., Any]:
    def connect(proactor: Any, client: Any, address: Any) -> Any:
        import _socket

        address = _steered(client, address)
        # A stand-in that was looked up in an earlier test has become a name again, and this call takes none.
        if client.type == _socket.SOCK_STREAM:
            with exempted():
                address = _socket.getaddrinfo(address[0], address[1], client.family)[0][4]
        return original(proactor, client, address)

    return connect


def _uvloop_connect(original: Callable[..., Any]) -> Callable[..., Any]:
    async def create_connection(loop: Any, factory: Any, host: Any = None, port: Any = None, **options: Any) -> Any:
        if not host or not str(port).isdecimal():
            return await original(loop, factory, host, port, **options)
        name = name_of(host, int(port))
        if options.get("ssl") and options.get("server_hostname") is None:
            options["server_hostname"] = host
        if gate_port := director().steer(name, int(port)):
            transport, protocol = await original(loop, factory, "127.0.0.1", gate_port, **{**options, "family": 0})
        else:
            transport, protocol = await original(loop, factory, name if is_stand_in(host) else host, port, **options)
        if (client := transport.get_extra_info("socket")) and gate_port:
            director().redirected(client.fileno())
        elif client:
            director().connected_directly(client.fileno(), name, int(port))
        return transport, protocol

    return create_connection


HOOKS = [
    *((module, "socket.connect", _connect) for module in ("socket", "gevent.socket")),
    ("socket", "socket.connect_ex", _connect_ex),
    ("gevent.socket", "socket.connect_ex", _connect_ex),
    ("asyncio.windows_events", "IocpProactor.connect", _proactor_connect),
    ("uvloop", "Loop.create_connection", _uvloop_connect),
    # Windows makes a pair by connecting to itself, for every event loop.
    *([("socket", "socketpair", exempted())] if sys.platform == "win32" else []),
]
