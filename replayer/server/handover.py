"""Passing a request that has already been read on to a proxy, and the rest of its connection with it."""

import asyncio
from base64 import b64encode
from contextlib import suppress

from replayer.cassette import head_bytes
from replayer.cassette.wire import encode_headers, opens_websocket
from replayer.playback.delivery import Answer
from replayer.playback.notifier import ChangeNotifier
from replayer.server import replies
from replayer.server.channel import Channel
from replayer.server.parsing import Parsed
from replayer.server.waiting import wait

_SLICE = 1 << 16


class Handover:
    def __init__(self, channel: Channel, parsed: Parsed, url: str) -> None:
        self._channel = channel
        self._parsed = parsed
        self._url = url
        self._unsent = b""
        self._proxy: asyncio.StreamWriter | None = None

    def receive(self, data: bytes) -> None:
        if self._proxy is None:
            self._unsent += data
        elif not self._proxy.is_closing():
            self._proxy.write(data)

    async def to_recorder(self, notifier: ChangeNotifier, answer: Answer) -> None:
        detour = answer.detour
        assert detour
        with detour.awaited():
            await wait(notifier, detour.is_ready, None)
        if (port := detour.port()) is None:
            self._channel.write(replies.closing(replies.whole_reply(self._parsed.method, answer.response)))
        else:
            await self._relay(port)

    async def to_gate(self, port: int, token: str) -> None:
        """The gate decides as it would for a new connection of that caller."""
        headers = self._parsed.headers
        headers["proxy-authorization"] = f"Basic {b64encode(f'{token}:x'.encode()).decode()}"
        if is_last := not opens_websocket(headers):
            headers["connection"] = "close"
        await self._relay(port, is_last=is_last)

    async def _relay(self, port: int, *, is_last: bool = False) -> None:
        reader, self._proxy = await asyncio.open_connection("127.0.0.1", port)
        try:
            self._proxy.write(_as_for_a_proxy(self._parsed, self._url) + self._unsent)
            with suppress(ConnectionError):  # The proxy reports why it broke off.
                if is_last:
                    # A server need not say that it will close, and the client didn't ask it to.
                    await self._channel.send(replies.closing(await reader.readline()))
                while data := await reader.read(_SLICE):
                    await self._channel.send(data)
        finally:
            self._proxy.close()


def _as_for_a_proxy(parsed: Parsed, url: str) -> bytes:
    """The body has come whole by now, however the client sent it."""
    headers = {name: value for name, value in parsed.headers.items() if name not in ("transfer-encoding", "expect")}
    if "transfer-encoding" in parsed.headers:
        headers["content-length"] = str(len(parsed.body))
    lines = b"".join(b"%b: %b\r\n" % line for line in encode_headers(headers))
    return b"%b HTTP/1.1\r\n%b\r\n%b" % (head_bytes(f"{parsed.method} {url}"), lines, parsed.body)
