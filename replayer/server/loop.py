"""The one event loop that serves every port, in a thread of its own."""

import asyncio
import os
import sys
from collections.abc import Callable, Coroutine
from contextvars import Context
from functools import cache
from typing import Any

from replayer.portable.director import exempt
from replayer.portable.patching import unpatched


class ServerLoop:
    def __init__(self) -> None:
        # The guard leaves the server's own connections alone, and no test's context may rub off on it.
        self._context = Context()
        self._context.run(exempt.set, True)
        self._loop = self._context.run(_new_event_loop)
        self._thread: int = unpatched("_thread", "start_new_thread")(
            self._context.copy().run, (self._loop.run_forever,)
        )

    def run(self, work: Coroutine[Any, Any, None]) -> None:
        """Wait for `work` to end, unless it is the loop itself that asks."""
        ended = unpatched("_thread", "allocate_lock")()
        ended.acquire()
        self.start(work, ended.release)
        if unpatched("_thread", "get_ident")() != self._thread:
            ended.acquire()

    def start(self, work: Coroutine[Any, Any, None], when_ended: Callable[[], object] = lambda: None) -> None:
        def create_task() -> None:
            asyncio.ensure_future(work).add_done_callback(lambda task: when_ended())

        self._loop.call_soon_threadsafe(create_task, context=self._context.copy())


def server_loop() -> ServerLoop:
    """A forked child has no server thread, so it gets a loop of its own."""
    return _loop_of(os.getpid())


@cache
def _loop_of(process: int) -> ServerLoop:
    return ServerLoop()


def _new_event_loop() -> asyncio.AbstractEventLoop:
    if sys.platform == "win32":
        from replayer.server.windows_loop import new_event_loop
    else:
        try:
            from uvloop import new_event_loop
        except ImportError:
            from asyncio import new_event_loop  # type: ignore[assignment]
    return new_event_loop()
