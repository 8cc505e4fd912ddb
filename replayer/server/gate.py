"""A gate: the loopback port that takes a run's traffic, and decides for each request where it goes."""

import asyncio
import errno
import os
import socket
from collections.abc import Callable, Mapping
from concurrent.futures import Future

# Not later with the rest: a test may roll `sys.modules` back, and this one can't be loaded twice.
import httptools  # noqa: F401

from replayer.authority import authority, usual_roots
from replayer.errors import UsageError
from replayer.hosts.rules import HostRules, Route, is_local, replayer_ports
from replayer.portable.dns import without_stand_in
from replayer.portable.variables import GateAddress
from replayer.server.loop import server_loop
from replayer.server.receivers import Address, Admit, Caller, Client, Control, GateState, Receiver, Refuser, not_http
from replayer.server.waiting import until_quiet

_BACKLOG = 2048
# FTP, SSH, mail, MySQL and NATS. Their clients wait for the server to speak first.
_NOT_HTTP = frozenset({21, 22, 25, 110, 143, 587, 3306, 4222})
# pytest-socket replaces the name.
_Socket = socket.socket


class Gate:
    def __init__(
        self,
        admit: Admit,
        environ: Callable[[], Mapping[str, str]],
        *,
        port: int = 0,
        keep_alive: Callable[[Caller], bool] = lambda caller: True,
        control: Control | None = None,
        may_serve_later: Callable[[str, str, int], bool] = lambda token, host, port: False,
    ) -> None:
        """`keep_alive` says whose connections stay open after a reply.

        `may_serve_later` says whether a marked test might reuse a child's connection to a real server.
        """
        self._state = GateState(admit, self._answer_question, environ, keep_alive=keep_alive, control=control)
        self._may_serve_later = may_serve_later
        self._loop = server_loop()
        self._servers: dict[int, Future[asyncio.Server]] = {}
        # A redirected client can't say who it is and where it was going, so each pair gets a port of its own.
        self._redirects: dict[tuple[str, Address | None, bool], int] = {}
        self._settled_at = 0
        try:
            self.port = self._state.port = self._listen(port, "", None)
        except OSError as error:
            reason = "Address already in use" if error.errno == errno.EADDRINUSE else error.strerror
            raise UsageError(f"port {port} can't be used: {reason}. Choose another, or leave --port out") from None
        self.url = f"http://127.0.0.1:{self.port}"

    @property
    def address(self) -> GateAddress:
        return GateAddress(self.port, str(authority().certificate_file), usual_roots())

    def hides(self, token: str, name: str, port: int) -> bool:
        receiver = self._state.admit(token)
        return receiver is not None and not is_local(name) and receiver.rules.captures(name, port)

    def steer(self, token: str, host: str, port: int, *, is_child: bool = False) -> int | None:
        """The port that a client is to connect to instead, if any. Raises ConnectionRefusedError to refuse."""
        if port in replayer_ports and is_local(host):
            # The tests of a suite share one proxy URL, which therefore can't say whose a connection is.
            is_a_test_at_the_proxy = token and port == self.port and self._state.control
            return self._redirect(token, None, is_child) if is_a_test_at_the_proxy else None
        receiver = self._state.admit(token)
        route = receiver.rules.route(host, port) if receiver else Route.DIRECT
        if receiver is None or (route is Route.DIRECT and receiver.rules.passes(host, port)):
            # Only here can a connection that a child has pooled be closed when a test starts that captures its host.
            if is_child and self._may_serve_later(token, host, port):
                route = Route.BY_REQUEST
        elif route is Route.CAPTURE:
            if isinstance(receiver, Refuser):
                raise ConnectionRefusedError(errno.ECONNREFUSED, receiver.refuse(f"{host}:{port}"))
            if port in _NOT_HTTP and not is_local(host):
                raise ConnectionRefusedError(errno.ECONNREFUSED, receiver.playback.report(not_http(host, port)))
        return None if route is Route.DIRECT else self._redirect(token, (host, port), is_child)

    def announce(self, token: str, method: str, host: str, port: int, path: str) -> bool:
        """Returns whether the request has shown that its port is to be captured."""
        receiver = self._state.admit(token)
        if receiver is None or receiver.rules.captures(host, port):
            return False
        receiver.rules.route(host, port, method, path)
        if is_captured := receiver.rules.captures(host, port):
            self.sever(receiver.rules)
        return is_captured

    def settle(self) -> None:
        """Return once all that clients have sent so far has been read. A last frame is not answered, for one."""
        if self._state.clients or self._state.activity != self._settled_at:
            self._loop.run(until_quiet(lambda: self._state.activity))
            self._settled_at = self._state.activity

    async def settled(self) -> None:
        """`settle`, for the gate's own loop."""
        await until_quiet(lambda: self._state.activity)

    def drop(self, receiver: Receiver) -> None:
        """Close the connections that `receiver` is still answering on."""
        self._abort(lambda client: client.belongs_to(receiver))

    def sever(self, rules: HostRules) -> None:
        """Close the tunnels to what `rules` capture. The client sees a closed connection, and opens another."""
        self._abort(lambda client: client.gets_past(rules))

    def retire(self, token: str, *, with_children: bool) -> None:
        """End a caller's connections: at once those that are idle, and the others after their replies."""
        if not self._state.clients:
            return
        from replayer.server.connection import Connection

        own = {
            client
            for client in tuple(self._state.clients)
            if isinstance(client, Connection)
            and client.caller.token == token
            and (with_children or not client.caller.is_child)
        }
        for client in own:
            client.is_retired = True
        self._abort(lambda client: client in own and client.is_idle)

    def forget(self, token: str) -> None:
        """Close the connections and the ports that were opened for a caller."""
        self.retire(token, with_children=True)
        if ports := [self._redirects.pop(key) for key in tuple(self._redirects) if key[0] == token]:
            self._loop.start(self._stop_listening(ports))

    def close(self) -> None:
        self._loop.run(self._stop_listening(list(self._servers)))
        self._abort(lambda client: True)

    def _answer_question(self, line: str) -> str:
        """portable/child.py and redirect.cjs ask these, for a child process."""
        question, token, port, host, method, path = f"{line}  ".split(" ", 5)
        token, host = token.strip("-"), without_stand_in(host.lower())
        if question == "GUARDED":
            return "no" if self._state.admit(token) is None else "yes"
        if question == "RECORDING":
            receiver = self._state.admit(token)
            return "yes" if receiver and not isinstance(receiver, Refuser) and receiver.may_record else "no"
        if question == "ANNOUNCE":
            return "yes" if self.announce(token, method, host, int(port), path.strip()) else "no"
        if question == "TYPES":
            from replayer.grpc import methods

            methods.note_from_child(line.split(" ", 3)[3])
            return "noted"
        if question == "HIDES":
            return "yes" if self.hides(token, host, int(port)) else "no"
        # Node names its request here. Without a script, a closed port is to stay closed to it.
        if method and (receiver := self._state.admit(token)) and receiver.rules.has_scripts:
            self.announce(token, method, host, int(port), path.strip())
        try:
            return str(self.steer(token, host, int(port), is_child=True) or "direct")
        except ConnectionRefusedError as refusal:
            return str(refusal.strerror)

    def _redirect(self, token: str, destination: Address | None, is_child: bool) -> int:
        self._state.activity += 1
        if (caller := (token, destination, is_child)) not in self._redirects:
            self._redirects.setdefault(caller, self._listen(0, *caller))
        return self._redirects[caller]

    def _listen(self, port: int, token: str, destination: Address | None, is_child: bool = False) -> int:
        listening = _Socket()
        try:
            if port and os.name == "posix":
                listening.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            listening.bind(("127.0.0.1", port))
            listening.listen(_BACKLOG)
        except OSError:
            listening.close()
            raise
        port = int(listening.getsockname()[1])
        replayer_ports.add(port)
        server = self._servers[port] = Future[asyncio.Server]()

        def dispatcher() -> asyncio.Protocol:
            # The rest of the server, which a run with no traffic is spared.
            from replayer.server.dispatch import Dispatcher

            return Dispatcher(self._state, Caller(token, is_child), destination)

        async def serve() -> None:
            server.set_result(
                await asyncio.get_running_loop().create_server(dispatcher, sock=listening, backlog=_BACKLOG)
            )

        self._loop.start(serve())
        return port

    async def _stop_listening(self, ports: list[int]) -> None:
        for port in ports:
            replayer_ports.discard(port)
            (await asyncio.wrap_future(self._servers.pop(port))).close()

    def _abort(self, is_chosen: Callable[[Client], bool]) -> None:
        async def abort() -> None:
            for client in filter(is_chosen, tuple(self._state.clients)):
                client.abort()
            # A transport closes its socket on the loop's next turn.
            await asyncio.sleep(0)
            await asyncio.gather(*self._state.partings)

        if any(map(is_chosen, tuple(self._state.clients))):
            self._loop.run(abort())
