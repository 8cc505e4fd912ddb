"""One client connection: works out where each request is headed, and has the right playback answer it."""

import asyncio
import re
import ssl
from base64 import b64decode
from collections.abc import Coroutine
from contextlib import suppress
from typing import TYPE_CHECKING, Any, cast

from replayer.cassette.wire import decompressed, opens_websocket
from replayer.errors import CassetteError, LimitError
from replayer.match.urls import address_of, split_origin
from replayer.playback.delivery import Answer, refusal
from replayer.playback.playback import Playback
from replayer.playback.sent import SentRequest
from replayer.server import replies
from replayer.server.channel import Channel
from replayer.server.parsing import NO_GRPC, Parsed, RequestParser
from replayer.server.routing import Destination, Refused, Router
from replayer.server.tunnel import open_tunnel

if TYPE_CHECKING:
    from replayer.server.listener import Listener
    from replayer.server.websocket import WebSocket

_TLS_HANDSHAKE = 0x16
_ESTABLISHED = b"HTTP/1.1 200 Connection established\r\n\r\n"
_PROXY_CREDENTIALS = re.compile(
    rb"\r\nproxy-authorization: basic ((?:[a-z0-9+/]{4})+(?:[a-z0-9+/]{2,3})?)", re.IGNORECASE
)
_WRITE_AT_ONCE = 1 << 18


class Connection(asyncio.Protocol):
    def __init__(self, listener: "Listener") -> None:
        self._listener = listener
        self._parser = RequestParser()
        self._router: Router | None = None
        # Where a CONNECT asked to go.
        self._destination: Destination = None
        self._may_start_tls = True
        self._task: asyncio.Task[object] | None = None
        self._websocket: WebSocket | None = None
        # The reply that is under way, for telling its playback if the client hangs up.
        self._replying: tuple[Playback, SentRequest] | None = None
        self.playback: Playback | None = None

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._channel = Channel(cast(asyncio.Transport, transport))
        self._peer_port: int = (transport.get_extra_info("peername") or ("", 0))[1]
        self._listener.connections.add(self)

    def connection_lost(self, exc: Exception | None) -> None:
        self._listener.connections.discard(self)
        if self._router is None:
            # It sent nothing. Whatever was noted for its port must not apply to the next client with that port.
            self._listener.admit(self._peer_port, None)
        if self._replying and not self._channel.broken_off:
            self._replying[0].hang_up(self._replying[1])
        if self._task:
            self._task.cancel()

    def pause_writing(self) -> None:
        self._channel.writable.clear()

    def resume_writing(self) -> None:
        self._channel.writable.set()

    def close(self) -> None:
        self._replying = None
        self._channel.transport.abort()

    def data_received(self, data: bytes) -> None:
        channel = self._channel
        self._listener.activity += 1
        if self._router is None:
            admitted = self._listener.admit(self._peer_port, _proxy_user(data))
            if isinstance(admitted, int):
                self._let_through(("127.0.0.1", admitted), b"", data)
                return
            self._router = admitted
        try:
            if self._may_start_tls and data[0] == _TLS_HANDSHAKE:
                channel.start_tls(self._destination[0] if self._destination else "127.0.0.1")
            self._may_start_tls = False
            if channel.tls:
                data = channel.decrypt(data)
            if self._websocket:
                self._websocket.receive(data)
            elif data:
                self._read(data)
        except ssl.SSLError as error:
            self._give_up(
                400,
                f"a client refused our certificate for {channel.host} ({error.reason}). It must trust SSL_CERT_FILE",
            )
        except CassetteError as error:
            self._give_up(413 if isinstance(error, LimitError) else 400, str(error))

    def _read(self, data: bytes) -> None:
        rest = self._parser.feed(data)
        if self._parser.awaits_continue and not self._task:
            self._parser.awaits_continue = False
            self._channel.write(b"HTTP/1.1 100 Continue\r\n\r\n")
        self._answer_waiting()
        if rest:
            (self._websocket.receive if self._websocket else self.data_received)(rest)

    def _answer_waiting(self) -> None:
        waiting = self._parser.requests
        while waiting and not self._task and not self._channel.transport.is_closing():
            try:
                self._answer(waiting.popleft())
            except Refused as refused:
                self._refuse(403, str(refused))
        if waiting and not self._channel.transport.is_closing():
            self._channel.transport.pause_reading()

    def _answer(self, parsed: Parsed) -> None:
        method, target, headers, body, keep_alive = parsed
        headers.pop("proxy-authorization", None)
        if method == "CONNECT":
            self._connect(parsed)
            return
        origin, target = split_origin(target)
        origin = origin or f"{'https' if self._channel.tls else 'http'}://{headers.get('host', '')}"
        destination = address_of(origin)
        is_base_url = destination[1] == self._listener.port or not destination[0]
        is_websocket = opens_websocket(headers)
        url = target if is_base_url else (origin.replace("http", "ws", 1) if is_websocket else origin) + target
        request = SentRequest(method, url, headers, decompressed(headers, body))
        keep_alive = keep_alive and self._listener.keep_alive

        if self._listener.control and (response := self._listener.control(request)):
            self._write(replies.whole_reply(method, response), keep_alive)
        elif (playback := self._route(None if is_base_url else self._destination or destination)) is None:
            whole = {name: value for name, value in headers.items() if name != "transfer-encoding"}
            whole |= {} if is_websocket else {"connection": "close", "content-length": str(len(body))}
            self._let_through(destination, b"", parsed._replace(target=target, headers=whole).head() + body)
        elif is_websocket:
            self._upgrade(playback, request)
        else:
            self._reply(playback, request, playback.answer(request), keep_alive)

    def _connect(self, parsed: Parsed) -> None:
        destination = address_of(f"https://{parsed.target}")
        if self._route(None if destination[1] == self._listener.port else destination) is None:
            self._let_through(destination, _ESTABLISHED, b"")
        elif "grpc" in parsed.headers.get("user-agent", "").lower():
            self._give_up(403, NO_GRPC)
        else:
            self._destination, self._may_start_tls = destination, True
            self._channel.write(_ESTABLISHED)

    def _route(self, destination: Destination) -> Playback | None:
        self.playback = self._router(destination) if self._router else None
        return self.playback

    def _reply(self, playback: Playback, request: SentRequest, answer: Answer, keep_alive: bool) -> None:
        if answer.steps is None:
            answer.wire = answer.wire or replies.whole_reply(request.method, answer.response)
            self._write(answer.wire, keep_alive)
            return
        status = answer.response.status
        head = replies.head(status, replies.reply_headers(request.method, answer.response, in_steps=True))
        self._replying = playback, request
        sending = replies.send_steps(
            self._channel,
            playback.bell,
            head if keep_alive else replies.closing(head),
            answer.steps,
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

    def _upgrade(self, playback: Playback, request: SentRequest) -> None:
        from replayer.server.websocket import WebSocket

        answer, conversation = playback.connect(request)
        if conversation is None:
            self._reply(playback, request, answer, keep_alive=False)
            return
        self._websocket = WebSocket(self._channel, playback, request, answer, conversation)
        self._replying = playback, request
        self._start(self._websocket.run(), keep_alive=False)

    def _let_through(self, destination: tuple[str, int], to_client: bytes, to_destination: bytes) -> None:
        self._channel.transport.pause_reading()
        # The tunnel belongs to no playback, and outlives whichever is open now.
        self._listener.connections.discard(self)
        opening = open_tunnel(self._channel.transport, destination, to_client=to_client, to_destination=to_destination)
        self._task = asyncio.get_running_loop().create_task(opening)

    def _start(self, sending: Coroutine[Any, Any, object], keep_alive: bool) -> None:
        def finish(task: "asyncio.Task[object]") -> None:
            self._task = self._replying = None
            if task.cancelled() or not keep_alive or task.exception():
                self._channel.close()
            elif not self._channel.transport.is_closing():
                self._channel.transport.resume_reading()
                self._answer_waiting()

        self._task = asyncio.get_running_loop().create_task(sending)
        self._task.add_done_callback(finish)

    def _give_up(self, status: int, problem: str) -> None:
        """Clients swallow errors, so the playback hears of it too."""
        with suppress(Refused):
            if playback := self._route(self._destination):
                playback.report(f"A connection was refused: {problem}.")
        self._refuse(status, problem)

    def _refuse(self, status: int, problem: str) -> None:
        reply = replies.whole_reply("GET", refusal(status, "replayer_refused", f"replayer: {problem}").response)
        with suppress(ssl.SSLError):
            self._channel.write(replies.closing(reply))
        self._channel.close()


def _proxy_user(head: bytes) -> str | None:
    found = _PROXY_CREDENTIALS.search(head)
    return b64decode(found[1] + b"==").partition(b":")[0].decode(errors="replace") if found else None
