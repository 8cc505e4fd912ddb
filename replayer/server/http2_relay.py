"""Passing one HTTP/2 stream on to the recorder or to a real server, over a connection of its own."""

import asyncio
import ssl
from collections.abc import Mapping
from contextlib import suppress

from h2.errors import ErrorCodes
from h2.exceptions import ProtocolError

from replayer.cassette import Headers
from replayer.hosts import grpc_channels
from replayer.server.http2 import Link, Reset, Stream
from replayer.server.tunnel import Way, client_context, connect_request

_SLICE = 1 << 16


class Unreachable(Exception):
    """There is no connection, or it was lost before the reply had ended."""


async def relay(
    client: Stream, head: Headers, read_so_far: bytes, way: Way, environ: Mapping[str, str], tls_name: str | None = None
) -> None:
    """`tls_name` is the name that the server must prove, if it speaks TLS."""
    await client.while_open(_relay(client, head, read_so_far, way, environ, tls_name))


async def _relay(
    client: Stream, head: Headers, read_so_far: bytes, way: Way, environ: Mapping[str, str], tls_name: str | None
) -> None:
    try:
        reader, writer = await _dial(way, environ, tls_name)
    except (OSError, EOFError, asyncio.LimitOverrunError) as error:
        raise Unreachable(str(error)) from None
    link = Link(lambda data: None if writer.is_closing() else writer.write(data))
    server = link.open_stream()
    server.send_head(head, ends=client.is_only_head)
    tasks = [asyncio.ensure_future(work) for work in (_listen(reader, link), _send(client, server, read_so_far))]
    try:
        await _pass_reply(server, client)
    except Reset:
        # The recorder passes a lost connection on as this code.
        if server.reset_code is None or server.reset_code == ErrorCodes.INTERNAL_ERROR:
            raise Unreachable("the connection was lost") from None
        client.close(server.reset_code)
    finally:
        for task in tasks:
            task.cancel()
        server.cancel()
        writer.close()


async def _dial(
    way: Way, environ: Mapping[str, str], tls_name: str | None
) -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
    reader, writer = await asyncio.open_connection(*way.address, ssl=client_context(environ) if way.has_tls else None)
    try:
        if way.onward:
            writer.write(connect_request(way.onward, way.login))
            if (status := (await reader.readuntil(b"\r\n\r\n"))[9:12]) != b"200":
                raise ConnectionError(f"the proxy answered {status.decode(errors='replace')}")
        if tls_name:
            await writer.start_tls(_http2_context(environ), server_hostname=tls_name)
    except BaseException:
        writer.close()
        raise
    return reader, writer


def _http2_context(environ: Mapping[str, str]) -> ssl.SSLContext:
    context = client_context(environ)
    for certificates in tuple(grpc_channels.roots):
        with suppress(ssl.SSLError, ValueError):  # Its channel could trust nothing by it either.
            context.load_verify_locations(cadata=certificates.decode("ascii", errors="ignore"))
    context.set_alpn_protocols(["h2"])
    return context


async def _listen(reader: asyncio.StreamReader, link: Link) -> None:
    with suppress(OSError, ProtocolError):
        while (data := await reader.read(_SLICE)) and link.receive(data):
            pass
    link.lose()


async def _send(client: Stream, server: Stream, read_so_far: bytes) -> None:
    if client.is_only_head:
        return
    with suppress(Reset):
        await server.send(read_so_far)
        while data := await client.read():
            await server.send(data)
        server.end(client.trailers)


async def _pass_reply(server: Stream, client: Stream) -> None:
    client.send_head(await server.read_head(), ends=server.is_only_head)
    if not server.is_only_head:
        while data := await server.read():
            await client.send(data)
        client.end(server.trailers)
