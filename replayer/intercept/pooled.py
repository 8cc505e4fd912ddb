"""Connections opened before a test began. A client would reuse one, and so reach the provider past the redirect."""

import gc
import socket
from collections.abc import Iterable, Iterator
from contextlib import suppress

from replayer.intercept.scope import Scope
from replayer.match.urls import is_loopback

_WEB_PORTS = (80, 443)


class Pooled:
    def __init__(self) -> None:
        # Addresses of passthrough hosts.
        self.spared: set[str] = set()
        # The ports that direct connections may be open to, loopback or not. None until the first search.
        self._ports: set[tuple[bool, int]] | None = None

    def note(self, host: str, port: int) -> None:
        if self._ports is not None and host not in self.spared:
            self._ports.add((is_loopback(host), port))

    def sever(self, scope: Scope, providers: Iterable[tuple[str, int]]) -> None:
        """Shut those that the scope would capture. The client sees a closed connection, and opens another."""
        if self._ports is not None and not self._ports:
            return
        provider_ports = {port for _, port in providers}

        def is_captured(loopback: bool, port: int) -> bool:
            return scope.captures("127.0.0.1", port) if loopback else port in _WEB_PORTS or port in provider_ports

        if self._ports is not None and not any(is_captured(*place) for place in tuple(self._ports)):
            return
        self._ports = set()
        for client in _sockets():
            with suppress(OSError):
                if client.family not in (socket.AF_INET, socket.AF_INET6) or client.type != socket.SOCK_STREAM:
                    continue
                host, port = client.getpeername()[:2]
                name = getattr(client, "server_hostname", None) or host
                if not is_captured(is_loopback(host), port):
                    self.note(host, port)
                elif host not in self.spared and scope.captures(name, port):
                    socket.socket.shutdown(client, socket.SHUT_RDWR)


def _sockets() -> Iterator[socket.socket]:
    """Each instance refers to its class, which lets the collector find them all in one quick pass."""
    classes = [socket.socket]
    for known in classes:
        classes += known.__subclasses__()
    return (found for found in gc.get_referrers(*classes) if issubclass(type(found), socket.socket))
