"""Windows' event loop, made fit to serve for a whole run."""

import asyncio
import socket
import sys
from concurrent.futures import ThreadPoolExecutor
from typing import Any

assert sys.platform == "win32"

_PAUSE_AFTER_FAILED_ACCEPT = 0.01


def new_event_loop() -> asyncio.AbstractEventLoop:
    # Made in the main thread, it would take the signal wake-ups that the tests' own loop needs for Ctrl-C.
    with ThreadPoolExecutor(1) as other_thread:
        return other_thread.submit(asyncio.ProactorEventLoop, _Proactor()).result()


class _Proactor(asyncio.IocpProactor):
    def accept(self, listener: socket.socket) -> "asyncio.Future[Any]":
        return asyncio.ensure_future(self._accept_a_live_client(listener))

    async def _accept_a_live_client(self, listener: socket.socket) -> tuple[socket.socket, Any]:
        """asyncio would close the port for good if a client died before it was accepted."""
        while True:
            try:
                client, address = await super().accept(listener)
                # Each event of a stream must leave at once, and this loop doesn't see to that.
                client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
                return client, address
            except OSError:
                if listener.fileno() < 0:
                    raise
                await asyncio.sleep(_PAUSE_AFTER_FAILED_ACCEPT)
