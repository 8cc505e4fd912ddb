"""Deciding where a client's connection goes: to a playback, to the recorder, to its real server, or nowhere."""

import asyncio
from typing import cast

from replayer.errors import UsageError
from replayer.hosts.grpc_channels import grpc_proxy_for
from replayer.hosts.rules import WEB_PORTS, HostRules, Route, is_local
from replayer.hosts.way_out import Proxy, Target, proxy_for
from replayer.providers import provider_of
from replayer.server.channel import Channel
from replayer.server.connection import Connection
from replayer.server.opening import HTTP2_PREFACE, REQUEST_LINE, Opening, read_opening
from replayer.server.parting import Parting
from replayer.server.receivers import NO_TEST, Address, Caller, GateState, Receiver, Refuser, not_http
from replayer.server.replies import refusal_bytes
from replayer.server.tunnel import Tunnel, Way, way_through, way_to_proxy

_ESTABLISHED = b"HTTP/1.1 200 Connection established\r\n\r\n"
# A client that says nothing may be waiting for its server to speak first, as MySQL's does.
_SILENCE_BEFORE_DIALLING = 0.02
_SILENCE_BEFORE_REFUSING = 5.0


class Dispatcher(asyncio.Protocol):
    """Stays between the client and a tunnel, so that each plain request is decided anew."""

    def __init__(self, gate: GateState, caller: Caller, destination: Address | None) -> None:
        self._gate = gate
        self._token, self._is_child = caller
        # Where the client believes that it is connected to, unless that is the gate itself.
        self._destination = destination
        # The company's or the client's own proxy, through which `_destination` is reached.
        self._proxy: Proxy | None = None
        self._unread = b""
        self._opening: Opening | None = None
        self._tunnel: Tunnel | None = None
        self._is_recorded = False
        # Its CONNECT said so.
        self._is_grpc = False
        self._is_unreachable = False
        self._timer: asyncio.TimerHandle | None = None

    def belongs_to(self, receiver: Receiver) -> bool:
        return False

    def gets_past(self, rules: HostRules) -> bool:
        is_unreadable = self._is_grpc or (self._opening is not None and self._opening.kind in ("tls", "http2"))
        is_sealed = is_unreadable and self._tunnel is not None and not self._is_recorded
        return is_sealed and self._destination is not None and rules.captures(*self._destination)

    def abort(self) -> None:
        if not (self._is_grpc and self._tunnel) or self._client.is_closing():
            self._client.abort()
            return
        # A channel that has not yet seen its connection end would lose its next call on it.
        self._leave()
        self._client.set_protocol(Parting(self._gate, self._client))

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._client = cast(asyncio.Transport, transport)
        self._gate.clients.add(self)
        self._gate.activity += 1
        self._await_first_bytes()

    def connection_lost(self, exc: Exception | None) -> None:
        self._leave()

    def eof_received(self) -> bool:
        self._gate.activity += 1
        if self._tunnel:
            self._tunnel.write(self._unread)
            self._tunnel.finish()
        return self._tunnel is not None

    def pause_writing(self) -> None:
        if self._tunnel:
            self._tunnel.hold(True)

    def resume_writing(self) -> None:
        if self._tunnel:
            self._tunnel.hold(False)

    def data_received(self, data: bytes) -> None:
        self._gate.activity += 1
        if self._tunnel and not self._unread and not self._opens_anew(self._tunnel, data):
            # Its server spoke first, as HTTP/2's may. Nothing later on the connection is an opening.
            self._opening = self._opening or Opening("http2" if data.startswith(HTTP2_PREFACE) else "other", b"")
            self._tunnel.write(data)
            return
        self._unread += data
        if opening := read_opening(self._unread):
            self._unread = b""
            if self._timer:
                self._timer.cancel()
            try:
                self._dispatch(opening)
            except UsageError as error:
                self._refuse(opening, 502, f"replayer: {error}")

    def _opens_anew(self, tunnel: Tunnel, data: bytes) -> bool:
        if self._opening is None:
            return not tunnel.has_answered
        return self._opening.kind == "http" and tunnel.has_answered and REQUEST_LINE.match(data) is not None

    def _await_first_bytes(self) -> None:
        if self._destination and not self._is_grpc:
            self._timer = asyncio.get_running_loop().call_later(_SILENCE_BEFORE_DIALLING, self._meet_silence)

    def _meet_silence(self) -> None:
        assert self._destination
        receiver = self._gate.admit(self._token)
        if receiver is None or receiver.rules.route(*self._destination) is not Route.CAPTURE:
            self._join(self._way_to(self._destination))
        elif not isinstance(receiver, Refuser) and self._destination[1] not in WEB_PORTS:
            self._timer = asyncio.get_running_loop().call_later(_SILENCE_BEFORE_REFUSING, self._give_up, receiver)

    def _give_up(self, receiver: Receiver) -> None:
        assert self._destination
        if not self._unread:
            receiver.playback.report(not_http(*self._destination))
            self._client.close()

    def _dispatch(self, opening: Opening) -> None:
        if opening.kind == "question" and self._destination is None:
            if opening.target.startswith(("STDIO", "RELAY")):
                from replayer.server import stdio

                self._leave()
                stdio.take(self._gate, self._client, opening.target)
                return
            self._client.write(f"{self._gate.answer_question(opening.target)}\n".encode())
            self._client.close()
            return
        self._token, self._is_child = self._token or opening.token, self._is_child or bool(opening.token)
        receiver, address = self._gate.admit(self._token), opening.address or self._destination
        if address and address[1] == self._gate.port and is_local(address[0]):
            address = None
        route = self._route(receiver, address, opening)
        self._is_grpc = self._is_grpc or opening.is_from_grpc
        # A gRPC channel that is refused fails all its calls for a while, so it is each call that is refused instead.
        is_refused = route is Route.CAPTURE and isinstance(receiver, Refuser) and not self._is_grpc
        if opening.kind == "connect" and not is_refused:
            self._connect(address, opening, route)
        elif opening.needs_http2 and (route is not Route.DIRECT or self._is_unreachable):
            self._speak_http2(address, opening)
        elif route is not Route.CAPTURE and address:
            self._let_through(address, opening)
        elif receiver is None:
            self._refuse(opening, 403, NO_TEST)
        elif isinstance(receiver, Refuser):
            self._refuse(opening, 403, receiver.refuse(address[0] if address else "the gate"))
        elif receiver.recorder_port and opening.kind in ("http", "tls"):
            self._opening, self._is_recorded = opening, True
            way = Way(("127.0.0.1", receiver.recorder_port), onward=address if opening.kind == "tls" else None)
            self._join(way).write(opening.data)
        else:
            self._replay(receiver, address, opening)

    def _route(self, receiver: Receiver | Refuser | None, address: Address | None, opening: Opening) -> Route:
        if receiver is None or address is None:
            return Route.DIRECT if address else Route.CAPTURE
        route = receiver.rules.route(*address, opening.method, opening.target)
        if route is not Route.BY_REQUEST or opening.kind in ("connect", "http2"):
            return route
        # A proxy that we can't read would carry the client anywhere.
        if opening.kind == "socks":
            return Route.CAPTURE
        return receiver.rules.route_unread(address[1]) if opening.kind == "tls" else Route.DIRECT

    def _connect(self, address: Address | None, opening: Opening, route: Route) -> None:
        self._proxy = self._proxy_to(address, "https", opening) if address and route is Route.DIRECT else None
        self._destination, self._opening = address, None
        self._close_tunnel()
        if address and route is Route.DIRECT:
            self._join(self._way_to(address), greeting=_ESTABLISHED)
        else:
            self._client.write(_ESTABLISHED)
            self._await_first_bytes()
        if rest := opening.data[len(opening.head) :]:
            self.data_received(rest)

    def _let_through(self, address: Address, opening: Opening) -> None:
        self._opening, self._is_recorded = opening, False
        if not opening.origin:
            self._join(self._way_to(address)).write(opening.data)
            return
        scheme = "https" if opening.origin.startswith(("https", "wss")) else "http"
        proxy, target, login = self._proxy_to(address, scheme, opening), opening.target, None
        if proxy is None:
            way = Way(address, has_tls=scheme == "https")
        elif scheme == "https":
            # The client may have sent this inside TLS, and the proxy must not see more of it.
            way = way_through(proxy, address)._replace(has_tls_onward=True)
        else:
            way, target, login = way_to_proxy(proxy), opening.origin + opening.target, proxy.authorization
        self._join(way).write(opening.readdressed(target, login))

    def _proxy_to(self, address: Address, scheme: str, opening: Opening) -> Proxy | None:
        """For a client that takes us for a proxy: the one that it was redirected from, or else the company's."""
        if self._destination:
            return Proxy(Target("http", *self._destination, ""), opening.proxy_login)
        choose = grpc_proxy_for if self._is_grpc else proxy_for
        return choose(Target(scheme, *address, ""), self._gate.environ())

    def _way_to(self, address: Address) -> Way:
        return way_through(self._proxy, address)

    def _join(self, way: Way, greeting: bytes = b"") -> Tunnel:
        def fail(reason: str) -> None:
            host = (way.onward or way.address)[0]
            if greeting and self._is_grpc and provider_of(host):
                # Its calls fail one by one instead, so that a marked test can use the channel at once.
                self._is_unreachable = True
                self._close_tunnel()
                self._client.write(greeting)
                return
            # With a reply, a client would take a closed port for a server that is up.
            if greeting:
                self._client.write(refusal_bytes(502, f"replayer: {host} can't be reached: {reason}"))
            self._client.close()

        if self._tunnel is None or self._tunnel.way != way:
            self._close_tunnel()
            self._tunnel = Tunnel(self._gate, self._client, way, greeting=greeting, on_failure=fail)
        return self._tunnel

    def _replay(self, receiver: Receiver, address: Address | None, opening: Opening) -> None:
        self._leave()
        # Where the next request may be for another host, or be left alone, it needs a connection of its own.
        caller = Caller(self._token, self._is_child)
        keep_alive = not opening.origin and self._gate.keep_alive(caller)
        connection = Connection(self._gate, receiver, self._client, address, keep_alive=keep_alive, caller=caller)
        self._client.set_protocol(connection)
        connection.data_received(opening.data)

    def _speak_http2(self, address: Address | None, opening: Opening) -> None:
        from replayer.server.http2_connection import Http2Connection

        self._leave()
        channel = Channel(self._client)
        if opening.kind == "tls":
            channel.start_tls(address[0] if address else "127.0.0.1")
        Http2Connection(self._gate, Caller(self._token, self._is_child), channel, address).data_received(opening.data)

    def _refuse(self, opening: Opening, status: int, explanation: str) -> None:
        if opening.head:
            self._client.write(refusal_bytes(status, explanation))
        self._client.close()

    def _close_tunnel(self) -> None:
        if self._tunnel:
            self._tunnel.close()
            self._tunnel = None

    def _leave(self) -> None:
        self._gate.clients.discard(self)
        self._close_tunnel()
        if self._timer:
            self._timer.cancel()
