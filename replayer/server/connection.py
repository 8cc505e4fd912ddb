"""A client connection that a playback answers."""

from __future__ import annotations

import asyncio
import ssl
from collections.abc import Coroutine
from concurrent.futures import Future
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from replayer.cassette import Response
from replayer.cassette.wire import opens_websocket
from replayer.errors import CassetteError, LimitError
from replayer.hosts.rules import HostRules
from replayer.hosts.way_out import Target
from replayer.playback.delivery import Answer
from replayer.playback.sent import SentRequest
from replayer.server import replies
from replayer.server.channel import Channel, untrusted
from replayer.server.handover import Handover
from replayer.server.opening import HTTP2_PREFACE
from replayer.server.parsing import Parsed, RequestParser, request_url
from replayer.server.receivers import Address, Caller, GateState, Receiver, Refuser

if TYPE_CHECKING:
    from replayer.playback.conversations import Conversation
    from replayer.server.websocket import WebSocket

_TLS_HANDSHAKE = 0x16
_WRITE_AT_ONCE = 1 << 18


class Connection(asyncio.Protocol):
    def __init__(
        self,
        gate: GateState,
        receiver: Receiver,
        transport: asyncio.Transport,
        destination: Address | None,
        *,
        keep_alive: bool,
        caller: Caller,
    ) -> None:
        self.caller = caller
        self._gate = gate
        self._receiver = receiver
        self._playback = receiver.playback
        self._channel = Channel(transport)
        self._destination = destination
        self._keep_alive = keep_alive
        # It is to end after the reply that is under way, whatever that reply has said.
        self.is_retired = False
        self._has_answered = False
        self._parser = RequestParser()
        self._may_start_tls = True
        self._has_read = False
        self._task: asyncio.Task[object] | None = None
        # Takes all further bytes, once there are no more requests to read.
        self._taker: WebSocket | Handover | None = None
        # The request whose reply is under way, for telling the playback if the client hangs up.
        self._replying: SentRequest | None = None
        gate.clients.add(self)

    @property
    def is_idle(self) -> bool:
        return self._has_answered and self._task is None

    def belongs_to(self, receiver: Receiver) -> bool:
        return receiver is self._receiver and not self.is_idle

    def gets_past(self, rules: HostRules) -> bool:
        return False

    def connection_lost(self, exc: Exception | None) -> None:
        self._gate.clients.discard(self)
        if self._replying and not self._channel.broken_off:
            self._playback.hang_up(self._replying)
        if self._task:
            self._task.cancel()

    def pause_writing(self) -> None:
        self._channel.writable.clear()

    def resume_writing(self) -> None:
        self._channel.writable.set()

    def abort(self) -> None:
        self._replying = None
        self._channel.transport.abort()

    def data_received(self, data: bytes) -> None:
        channel = self._channel
        self._gate.activity += 1
        try:
            if self._may_start_tls and data[0] == _TLS_HANDSHAKE:
                channel.start_tls(self._destination[0] if self._destination else "127.0.0.1")
            self._may_start_tls = False
            if channel.tls:
                data = channel.decrypt(data)
            if self._taker:
                self._taker.receive(data)
            elif data.startswith(HTTP2_PREFACE) and not self._has_read:
                self._turn_to_http2(data)
            elif data:
                self._has_read = True
                self._read(data)
        except ssl.SSLError as error:
            self._give_up(400, untrusted(channel.host, error))
        except CassetteError as error:
            self._give_up(413 if isinstance(error, LimitError) else 400, str(error))
        except Exception as error:
            self._give_up(400, f"a request could not be read ({type(error).__name__})")

    def _turn_to_http2(self, data: bytes) -> None:
        """For a client that speaks it whatever the handshake said."""
        from replayer.server.http2_connection import Http2Connection

        self._gate.clients.discard(self)
        Http2Connection(self._gate, self.caller, self._channel, self._destination).receive(data)

    def _read(self, data: bytes) -> None:
        rest = self._parser.feed(data)
        if self._parser.awaits_continue and not self._task:
            self._parser.awaits_continue = False
            self._channel.write(b"HTTP/1.1 100 Continue\r\n\r\n")
        self._answer_waiting()
        if rest and self._taker:
            self._taker.receive(rest)

    def _answer_waiting(self) -> None:
        waiting = self._parser.requests
        while waiting and not self._task and not self._channel.transport.is_closing():
            self._answer(waiting.popleft())
        if waiting and not self._channel.transport.is_closing():
            self._channel.transport.pause_reading()

    def _answer(self, parsed: Parsed) -> None:
        method, headers = parsed.method, parsed.headers
        headers.pop("proxy-authorization", None)
        if method == "CONNECT":
            self._give_up(400, "a client asked for a tunnel inside another. Give it an http:// proxy, or none")
            return
        is_websocket = opens_websocket(headers)
        url = self._url(parsed.target, headers.get("host", ""))
        if self._has_answered and not self._follow_caller():
            self._taker = Handover(self._channel, parsed, url)
            self._start(self._taker.to_gate(self._gate.port, self.caller.token), keep_alive=False)
            return
        self._has_answered = True
        request = SentRequest(
            method, url.replace("http", "ws", 1) if is_websocket and url[0] != "/" else url, headers, parsed.body
        )
        keep_alive = parsed.keep_alive and self._keep_alive and not self.is_retired
        if self._gate.control and (coming := self._gate.control(request)):
            self._start(self._send_when_ready(method, coming, keep_alive), keep_alive)
            return
        answer, conversation = (
            self._playback.connect(request) if is_websocket else (self._playback.answer(request), None)
        )
        if answer.detour:
            self._taker = Handover(self._channel, parsed, url)
            self._start(self._taker.to_recorder(self._playback.notifier, answer), keep_alive=False)
        elif conversation:
            self._upgrade(request, answer, conversation)
        elif not parsed.knows_chunks and answer.is_chunked:
            self._replying = request
            self._start(
                replies.send_until_closed(self._channel, self._playback.notifier, method, answer), keep_alive=False
            )
        else:
            self._reply(request, answer, keep_alive and not (is_websocket or replies.closes(answer.response)))

    def _follow_caller(self) -> bool:
        """A caller that outlives tests works for each in turn. Returns whether a playback is still to answer it."""
        receiver = self._gate.admit(self.caller.token)
        if receiver is self._receiver:
            return True
        if receiver is None or isinstance(receiver, Refuser) or not self._gate.keep_alive(self.caller):
            return False
        self._receiver, self._playback = receiver, receiver.playback
        return self._destination is None or receiver.rules.captures(*self._destination)

    async def _send_when_ready(self, method: str, coming: Future[Response], keep_alive: bool) -> None:
        reply = replies.whole_reply(method, await asyncio.wrap_future(coming))
        await self._channel.send(reply if keep_alive else replies.closing(reply))

    def _url(self, target: str, host_header: str) -> str:
        tls, destination = self._channel.tls, self._destination
        authority = Target("https", *destination, "").authority if tls and destination else host_header
        return request_url(target, f"{'https' if tls else 'http'}://{authority}", self._gate.port)

    def _reply(self, request: SentRequest, answer: Answer, keep_alive: bool) -> None:
        if answer.steps is None:
            self._write(replies.usual_reply(request.method, answer), keep_alive)
            return
        status = answer.response.status
        headers = replies.reply_headers(request.method, answer.response, is_chunked=answer.is_chunked)
        head = replies.head(answer.response, headers)
        self._replying = request
        sending = replies.send_steps(
            self._channel,
            self._playback.notifier,
            head if keep_alive else replies.closing(head),
            answer,
            with_body=replies.has_body(request.method, status),
        )
        self._start(sending, keep_alive)

    def _write(self, reply: bytes, keep_alive: bool) -> None:
        reply = reply if keep_alive else replies.closing(reply)
        if len(reply) > _WRITE_AT_ONCE or not self._channel.writable.is_set():
            self._start(self._channel.send(reply), keep_alive)
            return
        self._channel.write(reply)
        if not keep_alive:
            self._channel.close()

    def _upgrade(self, request: SentRequest, answer: Answer, conversation: Conversation) -> None:
        from replayer.server.websocket import WebSocket

        self._taker = WebSocket(self._channel, self._playback, request, answer, conversation)
        self._replying = request
        self._start(self._taker.run(), keep_alive=False)

    def _start(self, sending: Coroutine[Any, Any, object], keep_alive: bool) -> None:
        def finish(task: asyncio.Task[object]) -> None:
            self._task = self._replying = None
            if error := not task.cancelled() and task.exception():
                self._playback.report(f"A reply could not be sent: {error!r}.")
            if task.cancelled() or not keep_alive or self.is_retired or error:
                self._channel.close()
            elif not self._channel.transport.is_closing():
                self._channel.transport.resume_reading()
                self._answer_waiting()

        self._task = asyncio.get_running_loop().create_task(sending)
        self._task.add_done_callback(finish)

    def _give_up(self, status: int, problem: str) -> None:
        """Clients swallow errors, so the playback hears of it too."""
        self._playback.report(f"A connection was refused: {problem}.")
        with suppress(ssl.SSLError):
            self._channel.write(replies.refusal_bytes(status, f"replayer: {problem}"))
        self._channel.close()
