"""A client connection that speaks HTTP/2. It may outlive many tests, so each of its calls is decided anew."""

import asyncio
import ssl
from contextlib import suppress

from replayer.cassette import grpc
from replayer.errors import LimitError, ReplayerError
from replayer.hosts.grpc_channels import grpc_proxy_for
from replayer.hosts.rules import HostRules, Route
from replayer.hosts.way_out import Target, proxy_for
from replayer.match.urls import address_of
from replayer.playback.delivery import Answer
from replayer.server.channel import Channel, untrusted
from replayer.server.http2 import Link, Reset, Stream
from replayer.server.http2_conversations import ConversingCall
from replayer.server.http2_duplex import DuplexCall
from replayer.server.http2_relay import Unreachable, relay
from replayer.server.parsing import request_url
from replayer.server.receivers import NO_TEST, Address, Caller, GateState, Receiver, Refuser
from replayer.server.tunnel import Way, way_through
from replayer.server.waiting import wait


class Http2Connection(asyncio.Protocol):
    def __init__(self, gate: GateState, caller: Caller, channel: Channel, destination: Address | None) -> None:
        self.gate = gate
        self.caller = caller
        self.channel = channel
        self.destination = destination
        self._link: Link | None = None
        channel.transport.set_protocol(self)
        gate.clients.add(self)

    def admit(self) -> Receiver | Refuser | None:
        """A client in this process keeps its connection, and may be used next by another test than its first."""
        receiver = self.gate.admit(self.caller.token)
        return self.gate.admit("") if isinstance(receiver, Refuser) and not self.caller.is_child else receiver

    def belongs_to(self, receiver: Receiver) -> bool:
        return False

    def gets_past(self, rules: HostRules) -> bool:
        return False

    def abort(self) -> None:
        # Node takes a closed connection for the end of each open reply.
        for stream in tuple(self._link.streams.values()) if self._link else ():
            stream.cut()
        self.channel.transport.abort()

    def connection_lost(self, exc: Exception | None) -> None:
        self.gate.clients.discard(self)
        if self._link:
            self._link.lose()

    def data_received(self, data: bytes) -> None:
        self.gate.activity += 1
        try:
            self.receive(self.channel.decrypt(data) if self.channel.tls else data)
        except ssl.SSLError as error:
            self._give_up(untrusted(self.channel.host, error))

    def receive(self, plain: bytes) -> None:
        if not plain:
            return
        # Not before, since TLS may not have been ready to write.
        self._link = self._link or Link(self._write, lambda stream: _Routed(self, stream).start())
        try:
            if not self._link.receive(plain):
                self._link.lose()
                self.channel.close()
        except Exception as error:
            self._give_up(f"a client's HTTP/2 could not be read ({type(error).__name__})")

    def _write(self, data: bytes) -> None:
        self.gate.activity += 1
        with suppress(ssl.SSLError):  # The client has said goodbye.
            self.channel.write(data)

    def _give_up(self, problem: str) -> None:
        receiver = self.admit()
        if receiver and not isinstance(receiver, Refuser):
            receiver.playback.report(f"A connection was refused: {problem}.")
        if self._link:
            self._link.lose()
        self.channel.close()


class _Routed:
    """One call. To the gate it is a client like a connection, which ends when its session does."""

    def __init__(self, connection: Http2Connection, stream: Stream) -> None:
        self._gate = gate = connection.gate
        self._stream = stream
        self._has_tls = connection.channel.tls is not None
        self._address = address = connection.destination
        scheme, named = "https" if self._has_tls else "http", stream.head.get(":authority") or stream.head.get("host")
        self._authority = Target(scheme, *address, "").authority if address else named or ""
        path = stream.head.get(":path", "")
        url = request_url(path, f"{scheme}://{self._authority}", gate.port)
        self._call: ConversingCall
        if grpc.is_grpc(stream.head):
            from replayer.grpc.calls import GrpcCall

            self._call = GrpcCall(stream, url, is_from_child=connection.caller.is_child)
        else:
            self._call = DuplexCall(stream, url)
        receiver = connection.admit()
        if receiver and address and receiver.rules.route(*address, stream.head[":method"], path) is not Route.CAPTURE:
            receiver = None
        self._receiver = receiver

    def start(self) -> None:
        self._gate.clients.add(self)
        self._task = asyncio.ensure_future(self._run())
        self._task.add_done_callback(lambda task: self._gate.clients.discard(self))

    def belongs_to(self, receiver: Receiver) -> bool:
        return receiver is self._receiver

    def gets_past(self, rules: HostRules) -> bool:
        return self._receiver is None and self._address is not None and rules.captures(*self._address)

    def abort(self) -> None:
        self._call.drop("the test that made this call has ended")
        self._stream.close()
        self._task.cancel()

    async def _run(self) -> None:
        call, receiver = self._call, self._receiver
        try:
            if isinstance(receiver, Refuser):
                await call.refuse(403, receiver.refuse(self._address[0] if self._address else "the gate"))
            elif receiver:
                await self._capture(receiver)
            elif self._address:
                await self._let_through(self._address)
            else:
                await call.refuse(403, NO_TEST)
        except Reset:
            pass
        except Unreachable as error:
            call.drop(f"{self._authority} can't be reached: {error}")
        except Exception as error:
            await self._give_up(error)
        finally:
            self._stream.close()

    async def _capture(self, receiver: Receiver) -> None:
        call, playback, port = self._call, receiver.playback, receiver.recorder_port
        await call.read(playback, is_live=port is not None)
        if port is None:
            controlled = self._gate.control and self._gate.control(call.request)
            answer = Answer(await asyncio.wrap_future(controlled)) if controlled else call.ask(playback)
            if (port := await self._detour(receiver, answer)) is None:
                await call.play(playback, answer)
                return
        target = {":scheme": "https" if self._has_tls else "http", ":authority": self._authority}
        head = {name: value for name, value in self._stream.head.items() if name != "host"}
        # Named twice, since pseudo-headers must come first.
        head = target | head | target | call.notes
        await relay(self._stream, head, bytes(call.read_so_far), Way(("127.0.0.1", port)), {})

    async def _detour(self, receiver: Receiver, answer: Answer) -> int | None:
        """The recorder's port, if the call is to go live after all."""
        if (detour := answer.detour) is None:
            return None

        async def await_recorder() -> None:
            with detour.awaited():
                await wait(receiver.playback.notifier, detour.is_ready, None)

        await self._stream.while_open(await_recorder())
        return detour.port() if detour.is_ready() else None

    async def _let_through(self, address: Address) -> None:
        environ = self._gate.environ()
        choose_proxy = grpc_proxy_for if grpc.is_grpc(self._stream.head) else proxy_for
        way = way_through(choose_proxy(Target("https", *address, ""), environ), address)
        tls_name = address_of(f"https://{self._stream.head.get(':authority', self._authority)}")[0]
        await relay(self._stream, self._stream.head, b"", way, environ, tls_name if self._has_tls else None)

    async def _give_up(self, error: Exception) -> None:
        """Clients swallow errors, so the playback hears of it too."""
        cause = str(error) if isinstance(error, ReplayerError) else type(error).__name__
        problem = f"{self._call.request.method} {self._call.request.path} could not be answered: {cause}"
        if self._receiver and not isinstance(self._receiver, Refuser):
            problem = self._receiver.playback.report(problem)
        if self._stream.has_sent_head:
            self._call.drop(problem)
        else:
            await self._call.refuse(413 if isinstance(error, LimitError) else 400, f"replayer: {problem}")
