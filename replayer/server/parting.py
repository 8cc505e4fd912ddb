"""Ending a connection in such a way that its client is known to have noticed."""

import asyncio

from replayer.server.receivers import GateState

# Older releases of gRPC look at an idle connection every five seconds.
_PATIENCE = 6.0


class Parting(asyncio.Protocol):
    def __init__(self, gate: GateState, client: asyncio.Transport) -> None:
        loop = asyncio.get_running_loop()
        self._has_left: asyncio.Future[None] = loop.create_future()
        self._timer = loop.call_later(_PATIENCE, client.abort)
        gate.partings.add(self._has_left)
        self._has_left.add_done_callback(gate.partings.discard)
        client.resume_reading()
        client.write_eof()

    def connection_lost(self, exc: Exception | None) -> None:
        self._timer.cancel()
        self._has_left.set_result(None)
