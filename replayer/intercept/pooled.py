"""Connections to real servers. A client would reuse one in a later test, and so get past the redirect."""

import _socket
import gc
import select
import socket
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress

from replayer.portable.director import Director
from replayer.portable.lookups import name_of

_INTERNET = (socket.AF_INET, socket.AF_INET6)
_SECONDS_FOR_SERVER_TO_CLOSE = 2


class Pooled:
    def __init__(self, on_shut: Callable[[int], None], outer: Director) -> None:
        """`on_shut` gets each severed descriptor, since http.client would send on it without looking."""
        self._on_shut = on_shut
        self._outer = outer
        # The descriptors that may still be open, by the address that each was connected to.
        self._descriptors: dict[tuple[str, int], set[int]] = {}
        for client in _sockets():
            with suppress(OSError):
                if client.family in _INTERNET and client.type == socket.SOCK_STREAM:
                    address, port = outer.destination(*client.getpeername()[:2])
                    self.note(client.fileno(), getattr(client, "server_hostname", None) or name_of(address, port), port)

    def note(self, descriptor: int, host: str, port: int) -> None:
        self._descriptors.setdefault((host, port), set()).add(descriptor)
        # The system gives a closed connection's number to the next one.
        for address, descriptors in tuple(self._descriptors.items()):
            if address != (host, port):
                descriptors.discard(descriptor)
            if not descriptors:
                self._descriptors.pop(address, None)

    def sever(self, is_captured: Callable[[str, int], bool]) -> bool:
        """Shut those that `is_captured` names. The client sees a closed connection, and opens another."""
        addresses = [address for address in tuple(self._descriptors) if is_captured(*address)]
        for address in addresses:
            for descriptor in self._descriptors.pop(address, ()):
                if _shut(descriptor, address[1], self._outer):
                    self._on_shut(descriptor)
        return bool(addresses)


def _shut(descriptor: int, port: int, outer: Director) -> bool:
    with suppress(OSError, ValueError):
        borrowed = _socket.socket(fileno=descriptor)
        try:
            if borrowed.family in _INTERNET and outer.destination(*borrowed.getpeername()[:2])[1] == port:
                borrowed.shutdown(socket.SHUT_RDWR)
                if sys.platform == "win32":
                    # There a pool can tell that the connection is closed only once the server has closed its side.
                    select.select([descriptor], [], [], _SECONDS_FOR_SERVER_TO_CLOSE)
                return True
        finally:
            borrowed.detach()
    return False


def _sockets() -> Iterator[socket.socket]:
    """Each instance refers to its class, which lets the collector find them all in one quick pass."""
    # It does not look at what a program has frozen.
    gc.unfreeze()
    classes = [known for known in _socket.socket.__subclasses__()]  # noqa: C416 - it grows below
    for known in classes:
        classes += known.__subclasses__()
    return (found for found in gc.get_referrers(*classes) if issubclass(type(found), _socket.socket))
