"""Connections to real servers. A client would reuse one in a later test, and so get past the redirect."""

import _socket
import gc
import os
import select
import socket
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from replayer.portable.director import Director
from replayer.portable.dns import name_of

_INTERNET = (socket.AF_INET, socket.AF_INET6)
_SECONDS_FOR_SERVER_TO_CLOSE = 2


class DirectConnections:
    def __init__(self, on_shut: Callable[[int], None], outer: Director) -> None:
        """`on_shut` gets each severed descriptor, since http.client would send on it without looking."""
        self._on_shut = on_shut
        self._outer = outer
        # The descriptors that may still be open, by the address that each was connected to.
        self._descriptors: dict[tuple[str, int], set[int]] = {}
        for descriptor, host in _open_descriptors().items():
            with suppress(OSError, ValueError), _borrowed(descriptor) as client:
                if client.family in _INTERNET and client.type == socket.SOCK_STREAM:
                    address, port = outer.destination(*client.getpeername()[:2])
                    self.note(descriptor, host or name_of(address, port), port)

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
    with suppress(OSError, ValueError), _borrowed(descriptor) as client:
        if client.family in _INTERNET and outer.destination(*client.getpeername()[:2])[1] == port:
            client.shutdown(socket.SHUT_RDWR)
            if sys.platform == "win32":
                # There a pool can tell that the connection is closed only once the server has closed its side.
                select.select([descriptor], [], [], _SECONDS_FOR_SERVER_TO_CLOSE)
            return True
    return False


@contextmanager
def _borrowed(descriptor: int) -> Iterator[_socket.socket]:
    # With a default timeout, making the object would stop the descriptor from blocking.
    blocks = os.name == "posix" and os.get_blocking(descriptor)
    client = _socket.socket(fileno=descriptor)
    try:
        yield client
    finally:
        client.detach()
        if blocks:
            os.set_blocking(descriptor, True)


def _open_descriptors() -> dict[int, str | None]:
    """Those that may be sockets, each with the host that it speaks TLS to."""
    classes = [known for known in _socket.socket.__subclasses__()]  # noqa: C416 - it grows below
    for known in classes:
        classes += known.__subclasses__()
    # Each instance refers to its class, which lets the collector find them all in one quick pass.
    sockets = (found for found in gc.get_referrers(*classes) if issubclass(type(found), _socket.socket))
    hosts = {_socket.socket.fileno(found): getattr(found, "server_hostname", None) for found in sockets}
    # It does not look at what a program has frozen.
    listed = Path("/dev/fd").glob("[0-9]*") if gc.get_freeze_count() else ()
    return dict.fromkeys(int(file.name) for file in listed) | hosts
