"""The server's end of a WebSocket, on the sans-I/O protocol of `websockets`."""

import asyncio
from collections.abc import Iterator

from websockets.frames import DATA_OPCODES, Opcode
from websockets.frames import Frame as WireFrame
from websockets.protocol import Protocol, Side, State
from websockets.utils import accept_key

from replayer.cassette import Close, Frame
from replayer.cassette.limits import MAX_BODY
from replayer.playback.conversations import Conversation
from replayer.playback.delivery import Answer, Mark, Step
from replayer.playback.playback import Playback
from replayer.playback.sent import SentRequest
from replayer.server.channel import Channel
from replayer.server.replies import head, take_step
from replayer.server.subprotocols import as_offered

_NO_CODE = 1005
_NEVER_SENT = (1006, 1015)
_LONGEST_REASON = 123


class WebSocket:
    def __init__(
        self, channel: Channel, playback: Playback, request: SentRequest, answer: Answer, conversation: Conversation
    ) -> None:
        self._channel = channel
        self._playback = playback
        self._request = request
        self._conversation = conversation
        self._protocol = Protocol(Side.SERVER, max_size=MAX_BODY)
        self._fragments: list[WireFrame] = []
        upgrade = {
            "upgrade": "websocket",
            "connection": "Upgrade",
            "sec-websocket-accept": accept_key(request.headers.get("sec-websocket-key", "")),
            **as_offered(answer.response.headers, request.headers),
        }
        self._head = head(answer.response, answer.response.headers | upgrade)
        self._due: asyncio.Queue[Iterator[Step]] = asyncio.Queue()
        self._due.put_nowait(answer.steps or iter([Mark.HEAD]))
        self._due.put_nowait(playback.speak(conversation, request, None))

    async def run(self) -> None:
        try:
            while True:
                for step in await self._due.get():
                    await self._take(step)
        finally:
            self._playback.disconnect(self._conversation)

    def receive(self, data: bytes) -> None:
        self._protocol.receive_data(data)
        for event in self._protocol.events_received():
            if isinstance(event, WireFrame) and event.opcode in DATA_OPCODES:
                self._fragments.append(event)
                if event.fin:
                    is_binary = self._fragments[0].opcode is Opcode.BINARY
                    frame = Frame("client", b"".join(fragment.data for fragment in self._fragments), is_binary)
                    self._fragments.clear()
                    self._due.put_nowait(self._playback.speak(self._conversation, self._request, frame))
        self._flush()

    async def _take(self, step: Step) -> None:
        await self._channel.writable.wait()
        if self._protocol.state is not State.OPEN:
            return
        if isinstance(step, Frame):
            (self._protocol.send_binary if step.binary else self._protocol.send_text)(step.data)
        elif isinstance(step, Close):
            self._channel.broken_off = True
            if step.code in _NEVER_SENT:
                self._channel.close()
            elif step.code == _NO_CODE:
                self._protocol.send_close()
            else:
                self._protocol.send_close(step.code, step.reason.encode()[:_LONGEST_REASON].decode(errors="ignore"))
        else:
            await take_step(self._channel, self._playback.notifier, self._head, step)
        self._flush()

    def _flush(self) -> None:
        for data in self._protocol.data_to_send():
            if data:
                self._channel.write(data)
            else:
                self._channel.close()
