"""An HTTP/2 call that is not gRPC. Its head seldom says whether the client will read before it has sent all."""

import asyncio
from collections import deque
from contextlib import suppress

from replayer.cassette import Frame, aws, grpc, media_type
from replayer.cassette.limits import MAX_BODY, check_size
from replayer.cassette.streams import bare_frame
from replayer.playback.conversations import Conversation
from replayer.playback.delivery import refusal
from replayer.playback.playback import Playback
from replayer.playback.sent import SentRequest
from replayer.protocols.aws_messages import EventReader, event_of
from replayer.server.http2 import Reset, Stream
from replayer.server.http2_conversations import ConversingCall

# A request that takes longer than this goes live as a stream. The capture then sees which kind it was.
_MOMENT = 0.25
# How long to wait for the rest of something, where only a client that has changed would not send it.
_PATIENCE = 5.0


class DuplexCall(ConversingCall):
    def __init__(self, stream: Stream, url: str) -> None:
        super().__init__(stream, url)
        self._events = EventReader("client") if media_type(stream.head) == aws.MEDIA_TYPE else None
        self._heard: deque[Frame] = deque()
        # What has been read, and is in no frame yet.
        self._unheard = self.read_so_far

    async def read(self, playback: Playback, *, is_live: bool) -> None:
        has_known_end = self.stream.is_only_head or "content-length" in self.stream.head
        if self.request.method != "GET" and not has_known_end:
            self._client_streams = bool(self._events) or await self._converses(playback, is_live=is_live)
        if self._client_streams:
            self.notes = {grpc.NOTE: grpc.CLIENT_STREAMS}
        else:
            await super().read(playback, is_live=is_live)

    async def _converses(self, playback: Playback, *, is_live: bool) -> bool:
        if is_live:
            return not await self._ends_within(_MOMENT)
        requests = [item for item in playback.recorded_at(self.stream.head[":path"]) if item.frames is None]
        if self._has_conversation(playback):
            if not (requests and await self._ends_within(_MOMENT)):
                return True
            whole = SentRequest(self.request.method, self.request.url, self.request.headers, bytes(self.read_so_far))
            return playback.recording_for(whole) is None
        if playback.detour and not requests:
            return not await self._ends_within(_MOMENT)
        recorded_wait = max((sum(item.timing[:1]) for item in requests), default=0) / 1000
        return not await self._ends_within(_PATIENCE + 2 * recorded_wait)

    def _has_conversation(self, playback: Playback) -> bool:
        # Checked first, so that a `scrub_hook` seldom sees a request without its body.
        if all(item.frames is None for item in playback.recorded_at(self.request.path) or playback.recorded_at("")):
            return False
        opening = SentRequest(self.request.method, self.request.url, self.request.headers)
        opening.frames = []
        return bool(playback.recording_for(opening) or playback.fixture_for(opening))

    async def _ends_within(self, seconds: float) -> bool:
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while await self._read_piece():
                    pass
        return self.stream.is_drained

    async def _hear(self, conversation: Conversation) -> Frame | None:
        if self._events is None:
            return await self._hear_bytes(conversation)
        while not self._heard:
            if not (data := await self.stream.read()):
                return None
            self._heard += self._events.feed(data)
        return self._heard.popleft()

    async def _hear_bytes(self, conversation: Conversation) -> Frame | None:
        """Bare bytes don't show where a message ends, so they are cut as the recording's were."""
        unheard = self._unheard
        expected, following, *_ = [frame.data for frame in conversation.next_expected if frame != grpc.END] + [b""] * 2
        while not (size := _size_of_message(unheard, expected, following)):
            is_unfinished = expected.endswith(b"\n") or expected.startswith(unheard)
            data = b""
            with suppress(TimeoutError, Reset):
                async with asyncio.timeout((_PATIENCE if is_unfinished else _MOMENT) if unheard else None):
                    data = await self.stream.read()
            if not data:
                size = len(unheard)
                break
            unheard += data
            check_size(len(unheard), MAX_BODY, "a message")
        if not (size or self.stream.has_ended):
            raise Reset
        message = bytes(unheard[:size])
        del unheard[:size]
        return bare_frame("client", message) if message else None

    def _open_reply(self, *, is_optional: bool = False) -> None:
        if not self.stream.has_sent_head:
            self._send_head()

    async def _break_off(self, status: int, explanation: str) -> None:
        if self.stream.has_sent_head:
            self.drop(explanation)
        else:
            await self._send_refusal(status, explanation)

    async def refuse(self, status: int, explanation: str) -> None:
        # Some clients read no reply until they have sent all, and others send no more until they have one.
        with suppress(TimeoutError, Reset):
            while await asyncio.wait_for(self.stream.read(), _MOMENT) and not self._client_streams:
                pass
        await self._send_refusal(status, explanation)

    async def _send_refusal(self, status: int, explanation: str) -> None:
        self._response = refusal(status, "replayer_refused", explanation).response
        await self._send(self._response.body)
        await self._finish()

    async def _send(self, piece: bytes | Frame) -> None:
        self._open_reply()
        if isinstance(piece, Frame):
            piece = event_of(piece) if self._response.framing == "aws" else piece.data
        await super()._send(piece)

    async def _finish(self) -> None:
        self._open_reply()
        await super()._finish()
        self.stream.close()


def _size_of_message(unheard: bytearray, expected: bytes, following: bytes) -> int:
    """0 if more may belong to it. It takes as many lines as the recorded one, whatever values they hold."""
    if expected.endswith(b"\n"):
        *lines, rest = unheard.split(b"\n", expected.count(b"\n"))
        return len(unheard) - len(rest) if len(lines) == expected.count(b"\n") else 0
    if expected and unheard.startswith(expected):
        # What does not begin the following message is a change to this one.
        return len(expected) if following and unheard.startswith(following[:1], len(expected)) else len(unheard)
    return 0
