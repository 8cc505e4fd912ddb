"""One client's byte stream, with or without TLS, and with back-pressure."""

import asyncio
import socket
import ssl
import struct
import sys
from contextlib import suppress

from replayer.authority import authority

_SLICE = 1 << 16

_NO_LINGER = struct.pack("HH" if sys.platform == "win32" else "ii", 1, 0)


class Channel:
    """TLS runs on memory buffers here because only the first bytes, already read by then, show that it is TLS."""

    def __init__(self, transport: asyncio.Transport) -> None:
        self.transport = transport
        self.writable = asyncio.Event()
        self.writable.set()
        self.tls: ssl.SSLObject | None = None
        self.host = ""
        # It was the reply that ended the connection, so its loss is no hang-up.
        self.broken_off = False
        self._incoming, self._outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()

    def start_tls(self, host: str) -> None:
        """`host` is for a client that names none in its handshake."""
        self.host = host
        context = authority().server_context(host)
        context.sni_callback = _choose_certificate
        self.tls = context.wrap_bio(self._incoming, self._outgoing, server_side=True)

    def decrypt(self, data: bytes) -> bytes:
        assert self.tls
        self._incoming.write(data)
        plain = bytearray()
        try:
            while piece := self.tls.read(_SLICE):
                plain += piece
            # The client has said goodbye. What it sent before that is still to be read.
            asyncio.get_running_loop().call_soon(self.close)
        except (ssl.SSLWantReadError, ssl.SSLZeroReturnError):
            pass
        finally:
            self._flush()
        return bytes(plain)

    def write(self, data: bytes) -> None:
        if self.transport.is_closing():
            return
        if self.tls:
            self.tls.write(data)
            self._flush()
        else:
            self.transport.write(data)

    async def send(self, data: bytes) -> None:
        """Write no faster than the client reads, so that a slow one costs no memory."""
        for start in range(0, len(data), _SLICE):
            await self.writable.wait()
            self.write(data[start : start + _SLICE])

    def close(self) -> None:
        if self.tls and not self.transport.is_closing():
            with suppress(ssl.SSLError):
                self.tls.unwrap()
            self._flush()
        self.transport.close()

    async def reset(self) -> None:
        while self.transport.get_write_buffer_size():
            await asyncio.sleep(0.001)
        connection = self.transport.get_extra_info("socket")
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, _NO_LINGER)
        self.transport.abort()
        if sys.platform == "win32":
            # On its next turn, Windows' loop would shut the connection down in good order.
            connection._sock.close()

    def _flush(self) -> None:
        if self._outgoing.pending and not self.transport.is_closing():
            self.transport.write(self._outgoing.read())


def untrusted(host: str, error: ssl.SSLError) -> str:
    return f"a client refused our certificate for {host} ({error.reason}). It must trust SSL_CERT_FILE"


def _choose_certificate(tls: ssl.SSLObject | ssl.SSLSocket, name: str | None, context: object) -> None:
    if name:
        tls.context = authority().server_context(name)
