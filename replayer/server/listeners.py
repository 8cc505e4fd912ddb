"""Asking the system which of our own processes listens on a port."""

import _socket
import sys
from collections.abc import Iterator
from contextlib import closing, suppress
from functools import cache

import psutil

from replayer.authority import authority
from replayer.portable.variables import GUARD

# Asking takes milliseconds, and a server is often called by every test.
_listening_pids: dict[int, int] = {}


@cache
def _system_names_listeners() -> bool:
    """Wine doesn't, and takes seconds over each question, in which a starting server gets nowhere."""
    with closing(_socket.socket()) as ours:
        ours.bind(("127.0.0.1", 0))
        ours.listen()
        return _listens(psutil.Process(), ours.getsockname()[1])


def own_pid(port: int) -> int | None:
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
