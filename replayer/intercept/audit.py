"""The last line of defence. Python tells of every connection, whatever has been patched or put back."""

import socket
import sys
from collections.abc import Callable
from typing import Any

_QUIC_PORT = 443
_WATCHED = frozenset({"socket.connect", "socket.sendto"})


def watch_audit_events(on_connection: Callable[[Any, int], None]) -> None:
    """For the rest of the process, since Python can't remove such a hook."""

    def audit(event: str, arguments: tuple[Any, ...]) -> None:
        if event not in _WATCHED:
            return
        client, address = arguments
        is_internet = client.family in (socket.AF_INET, socket.AF_INET6)
        # Other UDP, such as statsd's, reaches no provider.
        if is_internet and (client.type == socket.SOCK_STREAM or address[1] == _QUIC_PORT):
            on_connection(address[0], address[1])

    sys.addaudithook(audit)
