"""Runs in place of a program that `stdio` names, and joins its pipes to the gate. server/stdio.py is the other end.

It is a script for `python -I -S`. The only command that it can run is the one in its own arguments.
"""

from __future__ import annotations

import json
import os
import signal
import socket
import struct
import sys
import threading
import time
from collections.abc import Callable
from typing import Any

# Before each message's data: its kind, its time on the recorder's clock, and the data's length.
HEAD = struct.Struct("!BdI")
STDIN, STDOUT, STDERR, END, EXIT, RUN, PLAY, FAILED = range(8)
# `subprocess.PIPE`, whose module a replay is spared.
_PIPE = -1
_PIECE = 1 << 16
# For what the client wrote just before it sent a signal.
_SECONDS_TO_READ_ON = 0.05


def message(kind: int, data: bytes = b"", at: float = 0) -> bytes:
    return HEAD.pack(kind, at, len(data)) + data


class _Relay:
    def __init__(self, port: int, ticket: str, options: dict[str, Any]) -> None:
        self._options = options
        self._child: Any = None
        self._has_input = threading.Event()
        self._sending = threading.Lock()
        self._gate = socket.create_connection(("127.0.0.1", port))
        self._gate.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._reader = threading.Thread(target=self._read_input, daemon=True)
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, lambda number, frame: _in_background(self._pass_on, number))
        # Python has set it, if the locale was C.
        if not options.pop("has_locale"):
            os.environ.pop("LC_CTYPE", None)
        about = json.dumps({"environ": dict(os.environ), "at": time.perf_counter()})
        self._gate.sendall(f"RELAY {ticket} 0 {about}\n".encode())

    def obey(self) -> None:
        messages = self._gate.makefile("rb")
        try:
            while len(head := messages.read(HEAD.size)) == HEAD.size:
                kind, _, size = HEAD.unpack(head)
                data = messages.read(size)
                if kind in (RUN, PLAY):
                    self._start(is_live=kind == RUN)
                elif kind == EXIT:
                    _exit(int(data))
                else:
                    _write(kind, data)
        finally:
            # Its test has ended.
            if self._child:
                self._child.kill()
            _exit(1)

    def _start(self, *, is_live: bool) -> None:
        if is_live:
            import subprocess

            stderr = self._options.pop("stderr")
            try:
                self._child = subprocess.Popen(
                    **self._options, stdin=_PIPE, stdout=_PIPE, stderr=stderr, close_fds=False
                )
            except OSError as error:
                self._tell(FAILED, str(error.strerror).encode())
                return
            self._tell(RUN, b"%d" % self._child.pid)
        self._reader.start()
        self._has_input.set()
        if is_live:
            _in_background(self._await_exit)

    def _read_input(self) -> None:
        self._copy(0, STDIN, self._child and self._child.stdin.fileno())
        self._tell(END)
        if self._child:
            self._child.stdin.close()

    def _await_exit(self) -> None:
        errors = self._child.stderr and _in_background(self._copy, self._child.stderr.fileno(), STDERR, STDERR)
        self._copy(self._child.stdout.fileno(), STDOUT, STDOUT)
        if errors:
            errors.join()
        self._tell(EXIT, b"%d" % self._child.wait())

    def _pass_on(self, number: int) -> None:
        self._has_input.wait()
        self._reader.join(_SECONDS_TO_READ_ON)
        self._tell(END)
        if self._child:
            self._child.send_signal(number)

    def _copy(self, source: int, kind: int, target: int | None) -> None:
        """The gate hears of a piece first, so nothing that the piece causes can come before it."""
        while piece := _read(source):
            self._tell(kind, piece)
            if target is not None:
                _write(target, piece)

    def _tell(self, kind: int, data: bytes = b"") -> None:
        with self._sending:
            try:
                self._gate.sendall(message(kind, data, time.perf_counter()))
            except OSError:
                return


def _in_background(work: Callable[..., None], *args: Any) -> threading.Thread:
    thread = threading.Thread(target=work, args=args, daemon=True)
    thread.start()
    return thread


def _read(descriptor: int) -> bytes:
    try:
        return os.read(descriptor, _PIECE)
    except OSError:
        return b""


def _write(descriptor: int, data: bytes) -> None:
    rest = memoryview(data)
    try:
        while rest:
            rest = rest[os.write(descriptor, rest) :]
    except OSError:
        return


def _exit(status: int) -> None:
    """A negative status is the signal that ended the program."""
    if sys.platform != "win32" and status < 0 and -status in signal.valid_signals():
        if -status in (signal.SIGTERM, signal.SIGINT, signal.SIGPIPE):
            signal.signal(-status, signal.SIG_DFL)
        os.kill(os.getpid(), -status)
    os._exit(status)


if __name__ == "__main__":
    if sys.platform == "win32":
        import msvcrt

        for standard in (STDIN, STDOUT, STDERR):
            msvcrt.setmode(standard, os.O_BINARY)
    _Relay(int(sys.argv[1]), sys.argv[2], json.loads(sys.argv[3])).obey()
