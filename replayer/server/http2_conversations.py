"""An HTTP/2 call in which both sides may speak at once. It is played as a conversation, like a WebSocket."""

import asyncio
from abc import abstractmethod
from collections.abc import Iterator

from replayer.cassette import Close, Frame, grpc
from replayer.playback.conversations import Conversation
from replayer.playback.delivery import Answer, ErrorFrame, Mark, Step
from replayer.playback.playback import Playback
from replayer.protocols.loose import obj, string
from replayer.server.http2 import Reset, Stream
from replayer.server.http2_calls import Http2Call

# How long a client may be silent before it is taken to be waiting for the server.
SILENCE = 0.05

_Due = asyncio.Queue[Iterator[Step] | None]


class ConversingCall(Http2Call):
    """A request like any other, unless `read` finds that its client streams."""

    def __init__(self, stream: Stream, url: str) -> None:
        super().__init__(stream, url)
        self._conversation: Conversation | None = None
        self._client_streams = self._is_head_due = False

    def ask(self, playback: Playback) -> Answer:
        if not self._client_streams:
            return playback.answer(self.request)
        answer, self._conversation = playback.connect(self.request)
        return answer

    async def play(self, playback: Playback, answer: Answer) -> None:
        if (conversation := self._conversation) is None:
            await super().play(playback, answer)
            return
        self._response, self._has_length = answer.response, False
        self._watch_for_hang_up(playback)
        due: _Due = asyncio.Queue()
        due.put_nowait(answer.all_steps())
        due.put_nowait(playback.speak(conversation, self.request, None))
        listening = asyncio.ensure_future(self._listen(playback, conversation, due))
        try:
            await self.stream.while_open(self._speak(playback, conversation, due))
            # What the client said before it left is still to be checked.
            await listening
        finally:
            listening.cancel()
            playback.disconnect(conversation)

    @abstractmethod
    async def _hear(self, conversation: Conversation) -> Frame | None:
        """The client's next message, or None at its end."""

    @abstractmethod
    def _open_reply(self, *, is_optional: bool = False) -> None:
        """Send the head, if it has not gone yet."""

    @abstractmethod
    async def _break_off(self, status: int, explanation: str) -> None:
        """End with an error, whether or not the head has gone."""

    async def _listen(self, playback: Playback, conversation: Conversation, due: _Due) -> None:
        try:
            # A server that has ended the call reads no further.
            while not conversation.is_ended_by_server:
                frame = await self._hear(conversation)
                # A recorded client that left early may not have got as far as its end.
                if frame or conversation.unheard:
                    due.put_nowait(playback.speak(conversation, self.request, frame or grpc.END))
                if frame is None:
                    return
        except Reset:
            pass
        except Exception:
            due.put_nowait(None)  # Ends the speaking, so that the error is seen.
            raise

    async def _speak(self, playback: Playback, conversation: Conversation, due: _Due) -> None:
        """The head waits a little, since only the client's first message may show which recording is its own."""
        while True:
            try:
                async with asyncio.timeout(SILENCE if self._is_head_due and not self.stream.has_sent_head else None):
                    steps = await due.get()
            except TimeoutError:
                steps, self._is_head_due = iter(()), False
                self._open_reply(is_optional=True)
            if steps is None:
                return
            self._response = conversation.response or self._response
            for step in steps:
                await self._take(playback, step)

    async def _take(self, playback: Playback, step: Step) -> None:
        if step is Mark.HEAD and self._conversation:
            self._is_head_due = True
        elif step is Mark.HEAD:
            self._open_reply(is_optional=True)
        elif isinstance(step, ErrorFrame):
            error = obj(obj(step.json).get("error"))
            await self._break_off(
                400 if error.get("type") == "replayer_mismatch" else 500, string(error.get("message"))
            )
        elif isinstance(step, Close) and step.code != grpc.DROPPED:
            await self._finish()
        else:
            await super()._take(playback, step)
