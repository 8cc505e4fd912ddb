"""The gate's end of portable/relay.py, which a conversation answers or whose program is recorded."""

import asyncio
import os
import signal
from collections.abc import Iterable
from contextlib import suppress

from replayer.cassette import Close, Frame, stdio
from replayer.cassette.grpc import END
from replayer.errors import ReplayerError
from replayer.hosts.rules import HostRules
from replayer.playback.conversations import Conversation
from replayer.playback.delivery import Answer, ErrorFrame, Mark, Pause, Step
from replayer.playback.sent import SentRequest
from replayer.portable import relay
from replayer.scrub.secrets.commands import ChildSecrets
from replayer.server.receivers import GateState, Receiver, Report
from replayer.server.waiting import wait


class RelayConnection(asyncio.Protocol):
    def __init__(
        self,
        gate: GateState,
        transport: asyncio.Transport,
        receiver: Receiver,
        request: SentRequest,
        secrets: ChildSecrets,
        at: float,
    ) -> None:
        self._gate = gate
        self._transport = transport
        self._receiver = receiver
        self._playback = receiver.playback
        self._request = request
        self._secrets = secrets
        # That of the relay's last message. This process's own clock may be frozen.
        self._at = at
        self._unread = bytearray()
        self._lines = {pipe: stdio.Lines("server" if pipe else "client") for pipe in range(3)}
        self._has_input_ended = False
        # In replay.
        self._conversation: Conversation | None = None
        self._due: asyncio.Queue[Iterable[Step]] = asyncio.Queue()
        self._task: asyncio.Task[None] | None = None
        # While recording.
        self._report: Report | None = None
        self._pid: int | None = None
        gate.clients.add(self)
        if receiver.recorder_port:
            self._record()
        else:
            answer, self._conversation = self._playback.connect(request)
            self._task = asyncio.get_running_loop().create_task(self._answer(answer))

    def belongs_to(self, receiver: Receiver) -> bool:
        return receiver is self._receiver

    def gets_past(self, rules: HostRules) -> bool:
        return False

    def abort(self) -> None:
        self._transport.abort()

    def connection_lost(self, exc: Exception | None) -> None:
        self._gate.clients.discard(self)
        if self._task:
            self._task.cancel()
        if self._pid:
            # Whoever killed the relay meant the program.
            with suppress(OSError):
                os.kill(self._pid, getattr(signal, "SIGKILL", signal.SIGTERM))
        if self._report:
            self._report("close", self._at, True, 1000, "")
        elif self._conversation:
            self._end_input()
            self._playback.hang_up(self._request)
            self._playback.disconnect(self._conversation)

    def data_received(self, data: bytes) -> None:
        self._gate.activity += 1
        self._unread += data
        while len(self._unread) >= relay.HEAD.size:
            kind, at, size = relay.HEAD.unpack_from(self._unread)
            if len(self._unread) < (end := relay.HEAD.size + size):
                break
            self._at, content = at, bytes(self._unread[relay.HEAD.size : end])
            del self._unread[:end]
            try:
                self._take(kind, content)
            except ReplayerError as error:
                self._give_up(str(error))

    def _take(self, kind: int, content: bytes) -> None:
        if kind in self._lines:
            self._hear(kind, self._lines[kind].feed(content))
        elif kind == relay.END:
            self._end_input()
        elif kind == relay.RUN:
            self._pid = int(content)
        elif kind == relay.FAILED:
            self._give_up(content.decode(errors="replace"))
        elif kind == relay.EXIT and self._report:
            for pipe in (relay.STDOUT, relay.STDERR):
                self._hear(pipe, self._lines[pipe].finish())
            self._pid, close = None, stdio.exit_of(int(content))
            self._report("close", self._at, False, close.code, close.reason)
            self._send(relay.EXIT, content)

    def _hear(self, pipe: int, frames: Iterable[Frame]) -> None:
        for line in frames:
            frame = stdio.on_stderr(line) if pipe == relay.STDERR else line
            if self._report:
                self._report("frame", self._at, frame.sender == "client", frame.data, frame.binary)
            # A program that has exited reads nothing.
            elif self._conversation and not self._conversation.is_ended_by_server:
                self._due.put_nowait(self._playback.speak(self._conversation, self._request, frame))

    def _end_input(self) -> None:
        """The client has closed the pipe or sent a signal. Which comes first may be chance, so they count as one."""
        conversation, is_first = self._conversation, not self._has_input_ended
        self._has_input_ended = True
        self._hear(relay.STDIN, self._lines[relay.STDIN].finish())
        if is_first and (conversation is None or conversation.next_expected[:1] == [END]):
            self._hear(relay.STDIN, [END])
        elif conversation:
            self._playback.hang_up(self._request)
            self._due.put_nowait([stdio.exit_of(1 if conversation.unheard else 0)])

    def _record(self) -> None:
        try:
            self._report = self._receiver.record_child(self._request, self._secrets, self._at)
        except ReplayerError as error:
            self._give_up(str(error))
        else:
            self._send(relay.RUN)

    async def _answer(self, answer: Answer) -> None:
        if detour := answer.detour:
            with detour.awaited():
                await wait(self._playback.notifier, detour.is_ready, None)
            if detour.port():
                self._record()
                return
        if self._conversation is None:
            self._fail(answer.response.body)
            return
        self._due.put_nowait(answer.steps or ())
        self._due.put_nowait(self._playback.speak(self._conversation, self._request, None))
        self._send(relay.PLAY)
        while True:
            for step in await self._due.get():
                await self._perform(step)

    async def _perform(self, step: Step) -> None:
        if isinstance(step, Pause):
            await wait(self._playback.notifier, step.over, step.seconds)
        elif isinstance(step, ErrorFrame):
            self._send(relay.STDERR, stdio.bytes_of(step))
        elif isinstance(step, Frame):
            errors = stdio.stderr_in(step)
            self._send(relay.STDERR if errors else relay.STDOUT, errors or stdio.bytes_of(step))
        elif step is not Mark.HEAD:
            self._send(relay.EXIT, b"%d" % (stdio.status_of(step) if isinstance(step, Close) else 1))

    def _give_up(self, reason: str) -> None:
        """Clients swallow errors, so the test hears of it too."""
        problem = f"The program {self._request.path[1:]} could not be run: {reason}"
        if self._report:
            self._report("problem", self._at, "", 0, problem)
        self._fail(self._playback.report(problem).encode(errors="replace"))

    def _fail(self, explanation: bytes) -> None:
        self._send(relay.STDERR, explanation + b"\n")
        self._send(relay.EXIT, b"1")

    def _send(self, kind: int, data: bytes = b"") -> None:
        if not self._transport.is_closing():
            self._transport.write(relay.message(kind, data))
