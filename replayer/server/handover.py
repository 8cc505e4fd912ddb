"""Passing a request that has already been read on to the recorder, and the rest of its connection with it."""

import asyncio
from contextlib import suppress

from replayer.cassette import head_bytes
from replayer.cassette.wire import encode_headers
from replayer.playback.delivery import Answer
from replayer.playback.notifier import ChangeNotifier
from replayer.server import replies
from replayer.server.channel import Channel
from replayer.server.parsing import Parsed
from replayer.server.waiting import wait

_SLICE = 1 << 16


class Handover:
    def __init__(self, channel: Channel, notifier: ChangeNotifier, parsed: Parsed, url: str, answer: Answer) -> None:
        self._channel = channel
        self._notifier = notifier
        self._method = parsed.method
        self._answer = answer
        self._unsent = _as_for_a_proxy(parsed, url)
        self._recorder: asyncio.StreamWriter | None = None

    def receive(self, data: bytes) -> None:
        if self._recorder is None:
            self._unsent += data
        elif not self._recorder.is_closing():
            self._recorder.write(data)

    async def run(self) -> None:
        detour = self._answer.detour
        assert detour
        with detour.awaited():
            await wait(self._notifier, detour.is_ready, None)
        if (port := detour.port()) is None:
            self._channel.write(replies.closing(replies.whole_reply(self._method, self._answer.response)))
            return
        reader, self._recorder = await asyncio.open_connection("127.0.0.1", port)
        try:
            self._recorder.write(self._unsent)
            with suppress(ConnectionError):  # The recorder reports why it broke off.
                while data := await reader.read(_SLICE):
                    await self._channel.send(data)
        finally:
            self._recorder.close()


def _as_for_a_proxy(parsed: Parsed, url: str) -> bytes:
    """The body has come whole by now, however the client sent it."""
    headers = {name: value for name, value in parsed.headers.items() if name not in ("transfer-encoding", "expect")}
    if "transfer-encoding" in parsed.headers:
        headers["content-length"] = str(len(parsed.body))
    lines = b"".join(b"%b: %b\r\n" % line for line in encode_headers(headers))
    return b"%b HTTP/1.1\r\n%b\r\n%b" % (head_bytes(f"{parsed.method} {url}"), lines, parsed.body)
