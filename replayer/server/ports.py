"""Finding out who listens on a loopback port."""

import _socket
import os
import sys
from collections.abc import Iterator
from contextlib import closing, suppress
from functools import cache

import psutil

from replayer.authority import authority
from replayer.hosts.rules import PortOwner
from replayer.portable.variables import GUARD

# Loopback accepts at once. Windows takes seconds to refuse.
_PROBE_SECONDS = 0.2
# Asking the system takes milliseconds, and a server is often called by every test.
_listening_pids: dict[int, int] = {}
_other_ports: set[int] = set()


def owner_of(host: str, port: int, *, only_descendants: bool = False) -> PortOwner:
    """`only_descendants` is for where a server in this very process is not the code under test."""
    if (port in _other_ports or _own_pid(port) is None) and not _accepts(host, port):
        _other_ports.discard(port)
        return PortOwner.NOBODY
    # Asked again, since a server that the test is waiting for may have started between the two looks.
    if port in _other_ports or (pid := _own_pid(port)) is None:
        _other_ports.add(port)
        return PortOwner.OTHER
    return PortOwner.OTHER if only_descendants and pid == os.getpid() else PortOwner.TESTS


@cache
def _system_names_listeners() -> bool:
    """Wine doesn't, and takes seconds over each question, in which a starting server gets nowhere."""
    with closing(_socket.socket()) as ours:
        ours.bind(("127.0.0.1", 0))
        ours.listen()
        return _listens(psutil.Process(), ours.getsockname()[1])


def _own_pid(port: int) -> int | None:
    if sys.platform == "win32" and not _system_names_listeners():
        return None
    if port not in _listening_pids and (found := next((one for one in _family() if _listens(one, port)), None)):
        _listening_pids[port] = found.pid
    return _listening_pids.get(port)


def _family() -> Iterator[psutil.Process]:
    """This process and its descendants. A daemon has left its parent, but still has the guard's variable."""
    this = psutil.Process()
    yield this
    yield from this.children(recursive=True)
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            note = process.environ().get(GUARD, "") if process.create_time() >= this.create_time() else ""
            if authority().folder.name in note:
                yield process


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
