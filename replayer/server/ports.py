"""Finding out who listens on a loopback port."""

import _socket
import os
from contextlib import closing, suppress

import psutil

from replayer.hosts.rules import PortOwner

# Loopback accepts at once. Windows takes seconds to refuse.
_PROBE_SECONDS = 0.2
# Asking the system takes milliseconds, and a server of the tests' own is often called by every test.
_listening_pids: dict[int, int] = {}


def owner_of(host: str, port: int, *, only_descendants: bool = False) -> PortOwner:
    """`only_descendants` is for Replayer's own commands, whose process runs none of the user's code."""
    if _own_pid(port) is None and not _accepts(host, port):
        return PortOwner.NOBODY
    # Asked again, since a server that the test is waiting for may have started between the two looks.
    is_own = _own_pid(port) not in (None, os.getpid() if only_descendants else None)
    return PortOwner.TESTS if is_own else PortOwner.OTHER


def _own_pid(port: int) -> int | None:
    if port not in _listening_pids:
        this = psutil.Process()
        for process in [this] if _listens(this, port) else this.children(recursive=True):
            if process is this or _listens(process, port):
                return _listening_pids.setdefault(port, process.pid)
    return _listening_pids.get(port)


def _listens(process: psutil.Process, port: int) -> bool:
    try:
        return any(
            found.status == psutil.CONN_LISTEN and found.laddr.port == port for found in process.net_connections("tcp")
        )
    except psutil.Error:
        return False


def _accepts(host: str, port: int) -> bool:
    """On the C class of socket, which neither our hooks nor another plugin's can change."""
    with suppress(OSError):
        name = "localhost" if not host or host.endswith(".localhost") else host
        for family, kind, _, _, address in _socket.getaddrinfo(name, port, 0, _socket.SOCK_STREAM):
            with suppress(OSError), closing(_socket.socket(family, kind)) as probe:
                probe.settimeout(_PROBE_SECONDS)
                probe.connect(address)
                return True
    return False
