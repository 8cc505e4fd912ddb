"""Joining a client to a real server, to the company's proxy, or to the recorder."""

import asyncio
import ssl
from collections.abc import Callable, Mapping
from typing import NamedTuple, cast

from replayer.authority import usual_roots
from replayer.hosts.way_out import Proxy
from replayer.portable.variables import root_files
from replayer.server.receivers import Address, GateState


class Way(NamedTuple):
    address: Address
    has_tls: bool = False
    # Where `address` is a proxy: what to ask it for a tunnel to, and how to log in.
    onward: Address | None = None
    login: str | None = None
    has_tls_onward: bool = False


class Tunnel(asyncio.Protocol):
    """The far end. What the client writes before it is open waits here."""

    def __init__(
        self,
        gate: GateState,
        client: asyncio.Transport,
        way: Way,
        *,
        greeting: bytes = b"",
        on_failure: Callable[[str], None],
    ) -> None:
        """The client gets `greeting` once the way is open."""
        self.way = way
        # The server has spoken since the client last did.
        self.has_answered = False
        self._gate = gate
        self._client: asyncio.Transport | None = client
        self._greeting = greeting
        self._on_failure = on_failure
        self._server: asyncio.Transport | None = None
        self._is_open = self._client_has_finished = False
        self._unsent = self._proxy_reply = b""
        self._dialling = asyncio.ensure_future(self._dial())

    def write(self, data: bytes) -> None:
        self.has_answered = False
        if self._server and self._is_open:
            if not self._server.is_closing():
                self._server.write(data)
        elif self._client:
            self._unsent += data
            self._client.pause_reading()

    def finish(self) -> None:
        """The client will send no more, but may still read."""
        self._client_has_finished = True
        if self._server and self._is_open and not self._server.is_closing():
            self._server.write_eof() if self._server.can_write_eof() else self._server.close()

    def hold(self, is_held: bool) -> None:
        if self._server and not self._server.is_closing():
            self._server.pause_reading() if is_held else self._server.resume_reading()

    def close(self) -> None:
        """Leaves the client's connection open."""
        self._client = None
        self._dialling.cancel()
        if self._server:
            self._server.close()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._server = cast(asyncio.Transport, transport)
        if self.way.onward is None:
            self._open()
            return
        self._server.write(connect_request(self.way.onward, self.way.login))

    def data_received(self, data: bytes) -> None:
        self._gate.activity += 1
        if not self._is_open:
            self._proxy_reply += data
            head, is_whole, data = self._proxy_reply.partition(b"\r\n\r\n")
            if not is_whole:
                return
            if (status := head[9:12].decode(errors="replace")) != "200":
                self._on_failure(f"the proxy answered {status}")
                return
            if self.way.has_tls_onward:
                self._dialling = asyncio.ensure_future(self._start_tls())
                return
            self._open()
        if data and self._client and not self._client.is_closing():
            self.has_answered = True
            self._client.write(data)

    def connection_lost(self, exc: Exception | None) -> None:
        if self._client:
            self._client.close()

    def pause_writing(self) -> None:
        if self._client and not self._client.is_closing():
            self._client.pause_reading()

    def resume_writing(self) -> None:
        if self._client and not self._client.is_closing():
            self._client.resume_reading()

    def _open(self) -> None:
        self._gate.activity += 1
        self._is_open = True
        if self._client and self._server and not self._client.is_closing():
            self._client.write(self._greeting)
            self._client.resume_reading()
            self._server.write(self._unsent)
            if self._client_has_finished:
                self.finish()

    async def _dial(self) -> None:
        try:
            tls = client_context(self._gate.environ()) if self.way.has_tls else None
            await asyncio.get_running_loop().create_connection(lambda: self, *self.way.address, ssl=tls)
        except (OSError, ValueError) as error:
            self._on_failure(str(error))

    async def _start_tls(self) -> None:
        assert self._server and self.way.onward
        try:
            tls = client_context(self._gate.environ())
            loop = asyncio.get_running_loop()
            self._server = await loop.start_tls(self._server, self, tls, server_hostname=self.way.onward[0])
        except (OSError, ValueError) as error:
            self._on_failure(str(error))
        else:
            self._open()


def way_to_proxy(proxy: Proxy) -> Way:
    return Way((proxy.address.host, proxy.address.port), has_tls=proxy.address.scheme == "https")


def way_through(proxy: Proxy | None, address: Address) -> Way:
    return way_to_proxy(proxy)._replace(onward=address, login=proxy.authorization) if proxy else Way(address)


def connect_request(address: Address, login: str | None) -> bytes:
    host, port = address
    target = f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
    login = f"Proxy-Authorization: {login}\r\n" if login else ""
    return f"CONNECT {target} HTTP/1.1\r\nHost: {target}\r\n{login}\r\n".encode()


def client_context(environ: Mapping[str, str]) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    for file in root_files(environ, usual_roots()):
        context.load_verify_locations(file)
    return context
