"""Loopback is left alone, but a proxy there would carry a client to the provider. Its first bytes give it away."""

import errno
import re
import socket
from typing import Any

from replayer.intercept.scope import responsible
from replayer.match.urls import address_of

_PROXY_REQUEST = re.compile(rb"CONNECT ([\w.:\[\]-]+) HTTP/|[A-Z]+ (http://[\w.:\[\]-]+)\S* HTTP/")


def watch_first_bytes(client: socket.socket) -> None:
    """Changes the socket's class until it first sends, so that no other send pays for the check."""
    if type(client) is socket.socket:
        client.__class__ = _Watched


class _Watched(socket.socket):
    __slots__ = ()

    def send(self, data: Any, *flags: int) -> int:
        return self._checked(data).send(data, *flags)

    def sendall(self, data: Any, *flags: int) -> None:
        self._checked(data).sendall(data, *flags)

    def _checked(self, data: Any) -> socket.socket:
        scope, asked = responsible()[0], _PROXY_REQUEST.match(bytes(memoryview(data)[:2048]))
        if scope and asked and scope.captures(*(address := address_of((asked[1] or asked[2]).decode()))):
            problem = scope.playback.report(
                f"A client asked a proxy on loopback for {address[0]}, and was stopped. "
                f"To capture that traffic, add to [tool.replayer]: local = ['localhost:{self.getpeername()[1]}']"
            )
            raise ConnectionRefusedError(errno.ECONNREFUSED, problem)
        self.__class__ = socket.socket  # type: ignore[assignment]
        return self
