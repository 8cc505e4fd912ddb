"""Asking the system which of our own processes listens on a port."""

import _socket
import sys
from collections.abc import Iterator
from contextlib import closing, suppress
from functools import cache
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import psutil

from replayer.authority import authority
from replayer.portable.variables import GUARD


class _Listener(NamedTuple):
    process: psutil.Process
    # On Linux, the descriptor's link and the socket's name in it, which no later socket shares.
    link: Path
    socket: Path | None


_last_listeners: dict[int, _Listener] = {}


@cache
def _system_names_listeners() -> bool:
    """Wine doesn't, and takes seconds over each question, in which a starting server gets nowhere."""
    with closing(_socket.socket()) as ours:
        ours.bind(("127.0.0.1", 0))
        ours.listen()
        return _listener_in(psutil.Process(), ours.getsockname()[1]) is not None


def own_pid(port: int, root: int | None = None) -> int | None:
    if sys.platform == "win32" and not _system_names_listeners():
        return None
    last = _last_listeners.get(port)
    # Linux takes many milliseconds to list a process's ports, but shows at once that a socket is still open.
    if last and last.socket and last.socket == _socket_at(last.link):
        return last.process.pid
    _last_listeners.pop(port, None)
    for process in chain([last.process] if last and last.process.is_running() else [], _family(root)):
        if found := _listener_in(process, port):
            _last_listeners[port] = found
            return process.pid
    return None


def _family(root: int | None) -> Iterator[psutil.Process]:
    """This process or `root`, and its descendants. A daemon has left its parent, but still has the guard's variable."""
    this = psutil.Process(root)
    yield this
    yield from this.children(recursive=True)
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            note = process.environ().get(GUARD, "") if process.create_time() >= this.create_time() else ""
            if authority().folder.name in note:
                yield process


def _listener_in(process: psutil.Process, port: int) -> _Listener | None:
    # Read first, since a descriptor may be closed and used again while the system lists the ports.
    sockets = {}
    with suppress(OSError):
        sockets = {link: _socket_at(link) for link in Path(f"/proc/{process.pid}/fd").iterdir()}
    with suppress(psutil.Error):
        for found in process.net_connections("tcp"):
            if found.status == psutil.CONN_LISTEN and found.laddr.port == port:
                link = Path(f"/proc/{process.pid}/fd/{found.fd}")
                return _Listener(process, link, sockets.get(link))
    return None


def _socket_at(link: Path) -> Path | None:
    with suppress(OSError):
        return link.readlink()
    return None
