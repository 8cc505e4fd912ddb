"""One HTTP/2 stream as a request and its reply."""

import asyncio
from abc import ABC, abstractmethod

from replayer.cassette import Frame, Headers, Response
from replayer.cassette.limits import MAX_BODY, check_size
from replayer.playback.delivery import Answer, Mark, Pause, Step
from replayer.playback.playback import Playback
from replayer.playback.sent import SentRequest
from replayer.server.http2 import Stream
from replayer.server.replies import has_body
from replayer.server.waiting import wait


class Http2Call(ABC):
    def __init__(self, stream: Stream, url: str) -> None:
        self.stream = stream
        headers = {name: value for name, value in stream.head.items() if name[0] != ":"}
        self.request = SentRequest(stream.head[":method"], url, headers)
        # The body's bytes as they came, in case the call is passed on.
        self.read_so_far = bytearray()
        # Headers for the recorder alone.
        self.notes: Headers = {}
        self._response = Response(200)
        self._has_length = True

    async def read(self, playback: Playback, *, is_live: bool) -> None:
        """Take in as much as it takes to answer."""
        while not is_live and await self._read_piece():
            pass
        self.request.body = bytes(self.read_so_far)

    async def play(self, playback: Playback, answer: Answer) -> None:
        self._response, self._has_length = answer.response, not answer.is_chunked
        self._watch_for_hang_up(playback)
        for step in answer.all_steps():
            await self._take(playback, step)
        await self._finish()

    @abstractmethod
    async def refuse(self, status: int, explanation: str) -> None:
        """Answer with an error of Replayer's own."""

    def drop(self, reason: str) -> None:
        """Fail as if the connection had been lost. The connection's other calls go on."""
        self.stream.cut()

    async def _read_piece(self) -> bytes:
        piece = await self.stream.read()
        self.read_so_far += piece
        check_size(len(self.read_so_far), MAX_BODY, "a request's body")
        return piece

    def _watch_for_hang_up(self, playback: Playback) -> None:
        self.stream.on_reset = lambda: playback.hang_up(self.request)
        if self.stream.is_closed:
            self.stream.on_reset()

    async def _take(self, playback: Playback, step: Step) -> None:
        if self.stream.is_closed:
            return
        if isinstance(step, bytes | Frame):
            await self._send(step)
            # Lets each piece leave in a packet of its own, and other calls have their turn.
            await asyncio.sleep(0)
        elif isinstance(step, Pause):
            await wait(playback.notifier, step.over, step.seconds)
        elif step is Mark.HEAD:
            self._send_head()
        else:
            self.drop("the reply was cut")

    def _send_head(self) -> None:
        response = self._response
        headers = {name: value for name, value in response.headers.items() if name != "transfer-encoding"}
        if has_body(self.request.method, response.status):
            headers.pop("content-length", None)
            if self._has_length:
                headers["content-length"] = str(len(response.body))
        self.stream.send_head({":status": str(response.status)} | headers)

    async def _send(self, piece: bytes | Frame) -> None:
        if isinstance(piece, bytes) and has_body(self.request.method, self._response.status):
            await self.stream.send(piece)

    async def _finish(self) -> None:
        self.stream.end(self._response.trailers)
