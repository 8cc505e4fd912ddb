"""The line to the parent: pickled tuples of plain values, singly on standard input and in lists on the output.

After one tuple of settings, which ("ready",) answers, the parent sends:

    ("open", capture, call, port, keep_alive, connect_seconds)
    ("sync", capture, call)
    ("close", capture, call)
    ("decide", exchange, ("forward", ...) or ("answer", ...))

The recorder answers a call with ("done", call, result), and reports (kind, capture, exchange, seconds, *details):

    request   method, scheme, host, port, path, header lines, body. The exchange then waits for "decide".
    reached   nothing: there is a connection to the provider
    dropped   nothing: the provider closed that connection, and had said nothing
    refused   nothing: the provider did not begin on the request, and the client was told that it may send it again
    head      status, header lines, the reason phrase or None
    data      a piece of the reply's body, still compressed
    sent      a piece of a streamed request's body, or no bytes at its end
    trailers  header lines
    end       nothing: the reply is whole
    broken    whether the client broke off, and mitmproxy's reason
    frame     whether the client sent it, data, whether it is binary
    close     whether the client closed, code, reason
    problem   host, port, what went wrong. If it has an exchange, that one is spoilt.
"""

import asyncio
import os
import pickle
import sys
import threading
from collections.abc import Awaitable
from contextlib import suppress
from typing import Any

_BATCH_SECONDS = 0.005
# Someone is waiting on each of these.
_AWAITED = ("ready", "done", "request")


class Pipe:
    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._commands: asyncio.Queue[Any] = asyncio.Queue()
        self._decisions: dict[int, asyncio.Future[Any]] = {}
        self._unsent: list[tuple[object, ...]] = []
        self._output = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
        threading.Thread(target=self._read, args=[os.dup(sys.stdin.fileno())], daemon=True).start()
        # On Windows, a library that looks at standard input as it loads would wait for that thread's read to end.
        os.dup2(os.open(os.devnull, os.O_RDONLY), sys.stdin.fileno())

    def announce_ready(self) -> None:
        """The parent reads standard error only to explain a failed start, so from here on nothing may fill it."""
        for stream in (sys.stdout, sys.stderr):
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
        self.send("ready")

    async def receive(self) -> Any:
        return await self._commands.get()

    def send(self, *message: object) -> None:
        """Messages leave in batches, so the client gets each event first and the parent wakes seldom."""
        self._unsent.append(message)
        if message[0] in _AWAITED:
            self._flush()
        elif len(self._unsent) == 1:
            self._loop.call_later(_BATCH_SECONDS, self._flush)

    async def reply(self, call: int, result: Awaitable[object]) -> None:
        self.send("done", call, await result)

    def decision(self, exchange: int) -> "asyncio.Future[Any]":
        self._decisions[exchange] = self._loop.create_future()
        return self._decisions[exchange]

    def resolve(self, exchange: int, decision: object) -> None:
        self._decisions.pop(exchange).set_result(decision)

    def _flush(self) -> None:
        # This write blocks on purpose: a parent that falls behind slows the traffic, and memory stays flat.
        unsent, self._unsent = self._unsent, []
        if unsent:
            with suppress(OSError):
                self._output.write(pickle.dumps(unsent))
                self._output.flush()

    def _read(self, descriptor: int) -> None:
        """On a thread, so that the end of the parent ends this process whatever the loop is doing."""
        try:
            commands = os.fdopen(descriptor, "rb")
            while True:
                self._loop.call_soon_threadsafe(self._commands.put_nowait, pickle.load(commands))
        finally:
            os._exit(0)
