"""A server that the tests left running in this process would keep the proof's process from its port."""

import os
import socket
import sys
from contextlib import suppress
from typing import Any


class FixedPorts:
    """Notes each socket that is bound to a port of the code's own choice from now on."""

    def __init__(self) -> None:
        self._ports: dict[int, int] = {}
        sys.addaudithook(self._note)

    def _note(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event == "socket.bind" and arguments[0].family in (socket.AF_INET, socket.AF_INET6) and arguments[1][1]:
            self._ports[arguments[0].fileno()] = arguments[1][1]

    def release(self) -> None:
        """For when the last test has ended."""
        for descriptor, port in self._ports.copy().items():
            # It may have been closed, and its number given to another file.
            with suppress(OSError):
                _vacate(descriptor, port)
        self._ports.clear()


def _vacate(descriptor: int, port: int) -> None:
    borrowed = socket.socket(fileno=descriptor)
    try:
        if borrowed.family not in (socket.AF_INET, socket.AF_INET6) or borrowed.getsockname()[1] != port:
            return
        old = borrowed.dup()
    finally:
        borrowed.detach()
    with old:
        if sys.platform == "win32":
            socket.close(descriptor)
            return
        # Its server goes on waiting, on a port that nobody knows. A closed descriptor would make it spin or raise.
        with socket.socket(old.family, old.type) as idle:
            idle.bind(("::1" if old.family == socket.AF_INET6 else "127.0.0.1", 0))
            if old.type == socket.SOCK_STREAM:
                idle.listen()
            os.dup2(idle.fileno(), descriptor, inheritable=False)
        old.shutdown(socket.SHUT_RDWR)
