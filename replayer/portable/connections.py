"""The redirect at the socket, which brings in any Python client with no client library patched."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any

from .director import director, exempted
from .dns import is_stand_in, name_of
from .patching import argument, replacing


def _is_host(host: object) -> bool:
    return issubclass(type(host), (str, bytes))


def _steered(client: Any, address: Any) -> Any:
    """Where a socket is to connect."""
    import _socket

    is_pair = issubclass(type(address), tuple) and len(address) > 1
    if not (is_pair and _is_host(address[0]) and issubclass(type(address[1]), int)):
        return address
    # gevent's socket holds the real one.
    real = client if issubclass(type(client), _socket.socket) else getattr(client, "_sock", None)
    if not (isinstance(real, _socket.socket) and real.family in (_socket.AF_INET, _socket.AF_INET6)):
        return address
    if real.type != _socket.SOCK_STREAM:
        return address
    host, port = name_of(address[0], address[1]), address[1]
    if (gate_port := director().steer(host, port)) is None:
        director().connected_directly(real.fileno(), host, port)
        return (host, port) if is_stand_in(address[0]) else address
    director().redirected(real.fileno())
    if real.family == _socket.AF_INET:
        return "127.0.0.1", gate_port
    if sys.platform == "win32" and real.getsockopt(_socket.IPPROTO_IPV6, _socket.IPV6_V6ONLY):
        real.setsockopt(_socket.IPPROTO_IPV6, _socket.IPV6_V6ONLY, 0)
    return "::ffff:127.0.0.1", gate_port, 0, 0


def connect(original: Callable[..., Any]) -> Callable[..., Any]:
    def steered(*args: Any, **kwargs: Any) -> Any:
        return original(*((args[0], _steered(*args)) if len(args) == 2 else args), **kwargs)

    return steered


def connect_ex(original: Callable[..., Any]) -> Callable[..., Any]:
    def steered(*args: Any, **kwargs: Any) -> Any:
        try:
            args = (args[0], _steered(*args)) if len(args) == 2 else args
        except ConnectionRefusedError as refusal:
            return refusal.errno
        return original(*args, **kwargs)

    return steered


def proactor_connect(original: Callable[..., Any]) -> Callable[..., Any]:
    def steered(*args: Any, **kwargs: Any) -> Any:
        import _socket

        if len(args) == 3 and (address := _steered(*args[1:])) is not args[2]:
            # A stand-in that was looked up in an earlier test has become a name again, and this call takes none.
            with exempted():
                args = (*args[:2], _socket.getaddrinfo(address[0], address[1], args[1].family)[0][4])
        return original(*args, **kwargs)

    return steered


def uvloop_connect(original: Callable[..., Any]) -> Callable[..., Any]:
    async def create_connection(*args: Any, **kwargs: Any) -> Any:
        host, port = argument(args, kwargs, 2, "host"), argument(args, kwargs, 3, "port")
        if not (_is_host(host) and host and issubclass(type(port), (int, str)) and str(port).isdecimal()):
            return await original(*args, **kwargs)
        name = name_of(host, int(port))
        gate_port = director().steer(name, int(port))
        if gate_port or is_stand_in(host):
            if kwargs.get("ssl") and kwargs.get("server_hostname") is None:
                kwargs["server_hostname"] = host
            args, kwargs = replacing(args, kwargs, 2, "host", "127.0.0.1" if gate_port else name)
        if gate_port:
            args, kwargs = replacing(args, {**kwargs, "family": 0}, 3, "port", gate_port)
        connected = await original(*args, **kwargs)
        if (client := connected[0].get_extra_info("socket")) and gate_port:
            director().redirected(client.fileno())
        elif client:
            director().connected_directly(client.fileno(), name, int(port))
        return connected

    return create_connection


def left_alone(original: Callable[..., Any]) -> Callable[..., Any]:
    return exempted()(original)
