"""Loopback ports, all served by one event loop in a thread of its own."""

import asyncio
import os
import socket
import threading
from collections.abc import Coroutine
from contextvars import Context
from functools import cache
from typing import Any

from replayer.errors import UsageError
from replayer.playback.playback import Playback
from replayer.server.connection import Connection
from replayer.server.routing import Admitter, Control

THREAD_NAME = "replayer-server"
_BACKLOG = 2048


@cache
def _loop(process: int) -> asyncio.AbstractEventLoop:
    """A forked child has no server thread, so it gets a loop of its own."""
    try:
        from uvloop import new_event_loop
    except ImportError:
        from asyncio import new_event_loop  # type: ignore[assignment]
    loop = new_event_loop()
    threading.Thread(target=loop.run_forever, name=THREAD_NAME, daemon=True).start()
    return loop


class Listener:
    """With `keep_alive` off, each connection ends after one reply, so that no client can pool it."""

    def __init__(
        self, admit: Admitter, *, port: int = 0, keep_alive: bool = True, control: Control | None = None
    ) -> None:
        self.admit = admit
        self.keep_alive = keep_alive
        self.control = control
        self.connections: set[Connection] = set()
        self.activity = 0
        try:
            self._socket = socket.create_server(("127.0.0.1", port), backlog=_BACKLOG)
        except OSError as error:
            reason = os.strerror(error.errno or 0)
            raise UsageError(f"port {port} can't be used: {reason}. Choose another, or leave --port out") from None
        self.port: int = self._socket.getsockname()[1]
        self.url = f"http://127.0.0.1:{self.port}"
        self._loop = _loop(os.getpid())
        self._serving = self._submit(
            self._loop.create_server(lambda: Connection(self), sock=self._socket, backlog=_BACKLOG)
        )

    def settle(self) -> None:
        """Return once all that clients have sent so far has been read. A last frame is not answered, for one."""
        self._run(self._settle())

    def drop(self, playback: Playback) -> None:
        """Close the connections that `playback` has answered on."""
        self._run(self._drop(playback))

    def close(self) -> None:
        self._run(self._close())

    async def _settle(self) -> None:
        # A client that never stops talking must not hold the verdict up.
        for _ in range(1000):
            before = self.activity
            for _ in range(3):
                await asyncio.sleep(0)
            if self.activity == before:
                return

    async def _drop(self, playback: Playback | None) -> None:
        for connection in tuple(self.connections):
            if playback in (None, connection.playback):
                connection.close()

    async def _close(self) -> None:
        (await asyncio.wrap_future(self._serving)).close()
        await self._drop(None)

    def _submit(self, work: Coroutine[Any, Any, Any]) -> Any:
        # In an empty context, so that the server never counts as the test that happened to start it.
        return Context().run(asyncio.run_coroutine_threadsafe, work, self._loop)

    def _run(self, work: Coroutine[Any, Any, None]) -> None:
        done = self._submit(work)
        if threading.current_thread().name != THREAD_NAME:
            done.result()
