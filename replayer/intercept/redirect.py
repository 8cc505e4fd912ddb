"""The redirect at the socket, which brings in any Python client with no library patched."""

import errno
import ipaddress
import socket
import ssl
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import wraps
from typing import Any
from weakref import WeakSet

from replayer.authority import authority
from replayer.intercept.door import Door
from replayer.intercept.local_proxies import watch_first_bytes
from replayer.intercept.pooled import Pooled
from replayer.intercept.scope import Scope, responsible, running, turn_away
from replayer.match.urls import is_loopback
from replayer.server.listener import THREAD_NAME

# Stand-in addresses are loopback ones, so that a client which gets past the redirect still reaches nobody.
_FIRST_STAND_IN = ipaddress.IPv4Address("127.82.0.1")
# FTP, SSH, mail, MySQL and NATS. Their clients wait for the server to speak first, and would hang on ours.
_NOT_HTTP = frozenset({21, 22, 25, 110, 143, 587, 3306, 4222})
_INTERNET = (socket.AF_INET, socket.AF_INET6)


class Redirect:
    def __init__(self, door: Door, pooled: Pooled) -> None:
        self._door = door
        self._pooled = pooled
        self._stand_ins: dict[str, str] = {}
        self._names: dict[str, str] = {}
        self._lock = threading.Lock()
        self._own_name = socket.gethostname().lower()
        self._trusting: WeakSet[ssl.SSLContext] = WeakSet()

    def install(self) -> None:
        patches: list[tuple[Any, str, Callable[[Any], Any]]] = [
            (socket, "getaddrinfo", self._resolving),
            (socket.socket, "connect", self._connecting),
            (socket.socket, "connect_ex", self._connecting),
            (ssl.SSLContext, "wrap_socket", self._trusting_us),
            (ssl.SSLContext, "wrap_bio", self._trusting_us),
        ]
        for holder, name, patch in patches:
            original = getattr(holder, name)
            setattr(holder, name, wraps(original)(patch(original)))

    def _stand_in(self, host: str | bytes | None, port: Any) -> str | None:
        """The address that stands for a captured host's name, so that no DNS query goes out."""
        name = (host.decode() if isinstance(host, bytes) else host or "").lower()
        scope = _responsible_scope()
        number = int(port) if str(port).isdecimal() else 443
        if scope is None or is_loopback(name) or name == self._own_name or not scope.captures(name, number):
            return None
        with suppress(ValueError):
            ipaddress.ip_address(name)
            return None
        with self._lock:
            if name not in self._stand_ins:
                self._stand_ins[name] = str(_FIRST_STAND_IN + len(self._stand_ins))
                self._names[self._stand_ins[name]] = name
            return self._stand_ins[name]

    def _resolving(self, original: Callable[..., Any]) -> Callable[..., Any]:
        def getaddrinfo(host: Any, port: Any, family: int = 0, type: int = 0, proto: int = 0, flags: int = 0) -> Any:
            if not flags & socket.AI_NUMERICHOST and (address := self._stand_in(host, port)):
                return original(address, port, socket.AF_INET, type, proto)
            found = original(host, port, family, type, proto, flags)
            if isinstance(host, str | bytes) and (scope := _responsible_scope()):
                # A passthrough host's addresses must still be known for what they are when it comes to connecting.
                name = (host.decode() if isinstance(host, bytes) else host).lower()
                if name == self._own_name or (scope.settings.passthrough and not is_loopback(name)):
                    self._pooled.spared.update(entry[4][0] for entry in found if entry[4][0] != name)
            return found

        return getaddrinfo

    def _connecting(self, original: Callable[..., Any]) -> Callable[..., Any]:
        def connect(client: socket.socket, address: Any) -> Any:
            is_tcp = client.family in _INTERNET and client.type == socket.SOCK_STREAM and isinstance(address, tuple)
            if is_tcp and threading.current_thread().name != THREAD_NAME:
                address = self._steer(client, address)
            return original(client, address)

        return connect

    def _steer(self, client: socket.socket, address: tuple[Any, ...]) -> tuple[Any, ...]:
        given, port = address[0].decode() if isinstance(address[0], bytes) else str(address[0]), address[1]
        host = self._names.get(given, given)
        scope, stray = responsible()
        to_door = port == self._door.port and is_loopback(host)
        was_recorder = scope is not None and port == scope.former_port and is_loopback(host)
        is_captured = scope is not None and given not in self._pooled.spared and scope.captures(host, port)
        if not (to_door or was_recorder or is_captured):
            self._pooled.note(host, port)
            if scope and is_loopback(host) and port not in scope.base_url_ports:
                scope.left_alone.add(f"{host}:{port}")
                watch_first_bytes(client)
            return address if host == given else (host, port)
        if scope and stray:
            raise ConnectionRefusedError(errno.ECONNREFUSED, turn_away(stray, "the proxy" if to_door else host))
        if scope and port in _NOT_HTTP and not is_loopback(host):
            problem = (
                f"{host}:{port} is not an HTTP server, and was not reached. To allow it, list it in `passthrough`."
            )
            raise ConnectionRefusedError(errno.ECONNREFUSED, scope.playback.report(problem))
        loopback = "127.0.0.1" if client.family == socket.AF_INET else "::ffff:127.0.0.1"
        if scope and scope.live_port:
            return loopback, scope.live_port
        if not client.getsockname()[1]:
            client.bind((loopback, 0))
        self._door.expect(client.getsockname()[1], scope)
        return loopback, self._door.port

    def _trusting_us(self, original: Callable[..., Any]) -> Callable[..., Any]:
        def wrap(context: ssl.SSLContext, *args: Any, **kwargs: Any) -> Any:
            is_client = context.protocol != ssl.PROTOCOL_TLS_SERVER and not kwargs.get("server_side")
            if is_client and context not in self._trusting and (running or _responsible_scope()):
                with self._lock:
                    context.load_verify_locations(cadata=authority().certificate_pem.decode())
                    self._trusting.add(context)
            return original(context, *args, **kwargs)

        return wrap


def _responsible_scope() -> Scope | None:
    return None if threading.current_thread().name == THREAD_NAME else responsible()[0]
