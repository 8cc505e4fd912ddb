"""Finding out who listens on a loopback port."""

import _socket
import os
from contextlib import closing, suppress

from replayer.hosts.rules import PortOwner

# Loopback accepts at once. Windows takes seconds to refuse.
_PROBE_SECONDS = 0.2
# To rule out all of our processes takes milliseconds, and a database is often called by every test.
_other_ports: set[int] = set()
# The tests' process, where it has started this one and not the other way round.
tests_pid: list[int] = []


def owner_of(host: str, port: int, to_capture: bool, *, only_descendants: bool = False) -> PortOwner:
    """Another program's port is taken to stay so while it is open, unless the answer decides whether `to_capture`.

    `only_descendants` is for where a server in this very process is not the code under test.
    """
    # It loads psutil, which only traffic to loopback needs.
    from replayer.server.listeners import own_pid

    if to_capture:
        _other_ports.discard(port)
    pid = None if port in _other_ports else own_pid(port, *tests_pid)
    if pid is None and not _accepts(host, port):
        _other_ports.discard(port)
        return PortOwner.NOBODY
    # Asked again, since a server that the test is waiting for may have started between the two looks.
    if pid is None and (port in _other_ports or (pid := own_pid(port, *tests_pid)) is None):
        _other_ports.add(port)
        return PortOwner.OTHER
    return PortOwner.OTHER if only_descendants and pid == os.getpid() else PortOwner.TESTS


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
