"""Letting a client through to its real destination, when it uses us as a proxy but no playback wants its traffic."""

import asyncio

from replayer.playback.delivery import refusal
from replayer.server.replies import closing, whole_reply


class _Pipe(asyncio.Protocol):
    def __init__(self, other: asyncio.Transport) -> None:
        self._other = other

    def data_received(self, data: bytes) -> None:
        self._other.write(data)

    def connection_lost(self, exc: Exception | None) -> None:
        self._other.close()

    def pause_writing(self) -> None:
        self._other.pause_reading()

    def resume_writing(self) -> None:
        self._other.resume_reading()


async def open_tunnel(
    client: asyncio.Transport, destination: tuple[str, int], *, to_client: bytes, to_destination: bytes
) -> None:
    """Join `client`, whose reading is paused, to `destination`."""
    try:
        upstream, _ = await asyncio.get_running_loop().create_connection(lambda: _Pipe(client), *destination)
    except OSError as error:
        answer = refusal(502, "replayer_unreachable", f"replayer: {destination[0]} can't be reached: {error}")
        client.write(closing(whole_reply("GET", answer.response)))
        client.close()
        return
    client.write(to_client)
    upstream.write(to_destination)
    client.set_protocol(_Pipe(upstream))
    client.resume_reading()
