"""Repairs to mitmproxy's layers, where it hangs, grows without bound or misreports how something ended.

They replace classes inside mitmproxy, which is safe only because this process is ours alone.
"""

import re
from typing import Any

import h11
from mitmproxy.proxy import commands, events, layer
from mitmproxy.proxy.layers import http, websocket
from mitmproxy.proxy.layers.http import _http1, _http2
from mitmproxy.proxy.layers.http._events import HttpEvent, RequestHeaders, RequestProtocolError, ResponseProtocolError
from mitmproxy.proxy.layers.http._hooks import HttpRequestHook
from wsproto.events import CloseConnection, Event

from recorder import http2

CLIENT_BROKE_OFF = "client broke off"
# A function to call once there is a connection to the provider.
ON_REACHED = "on reached"

_INTERIM_STATUS = re.compile(rb"HTTP/1\.\d 1(?!01)\d\d")
_DROPPED = 1006


class Refusal(Exception):
    """Ends a connection. The message is for the user, so it quotes no traffic."""


def install(max_body: int, max_headers: int) -> None:
    def check_unfinished_head(connection: _http1.Http1Connection) -> None:
        if connection.state == connection.read_headers and len(connection.buf) > max_headers:
            raise Refusal(f"the headers are larger than the limit of {max_headers >> 10} KiB")

    class Http1Server(_http1.Http1Server):
        def read_headers(self, event: events.ConnectionEvent) -> layer.CommandGenerator[None]:
            yield from super().read_headers(event)
            check_unfinished_head(self)

    class Http1Client(_http1.Http1Client):
        def send(self, event: HttpEvent) -> layer.CommandGenerator[None]:
            # A body that is streamed from HTTP/2 would go out with nothing to show where it ends.
            if isinstance(event, RequestHeaders) and event.request.stream and not event.end_stream:
                event.request.headers["transfer-encoding"] = "chunked"
            return super().send(event)

        def read_headers(self, event: events.ConnectionEvent) -> layer.CommandGenerator[None]:
            # mitmproxy would take a 103 for the reply, and the real one would never reach the client.
            while _INTERIM_STATUS.match(bytes(self.buf)) and self.buf.maybe_extract_lines():
                pass
            yield from super().read_headers(event)
            check_unfinished_head(self)

    class WebsocketConnection(websocket.WebsocketConnection):
        def receive_data(self, data: bytes | None) -> None:
            if data and sum(map(len, self.frame_buf)) > max_body:
                raise Refusal(f"a WebSocket message is larger than the limit of {max_body >> 20} MiB")
            super().receive_data(data)

        def send2(self, event: Event) -> commands.SendData:
            # A dropped connection must reach the other side as one, not as a close frame with code 1000.
            if isinstance(event, CloseConnection) and event.code == _DROPPED:
                return commands.SendData(self.conn, b"")
            return super().send2(event)

    for module, replacement in [
        (http, Http1Server),
        (http, Http1Client),
        (http, HttpStream),
        (http, HttpClient),
        (http, http2.GetHttpConnection),
        (http, http2.Http2Client),
        (http, http2.Http2Server),
        (_http1, ChunkedReader),
        (websocket, WebsocketConnection),
    ]:
        setattr(module, replacement.__name__, replacement)
    vars(_http2)["BufferedH2Connection"] = http2.GracefulConnection


class HttpStream(http.HttpStream):
    """Notes which side broke off first. mitmproxy's message blames the client for a provider's HTTP/2 reset."""

    def handle_event(self, event: events.Event) -> layer.CommandGenerator[None]:
        if isinstance(event, RequestProtocolError | ResponseProtocolError):
            self.flow.metadata.setdefault(CLIENT_BROKE_OFF, isinstance(event, RequestProtocolError))
        return super().handle_event(event)

    def make_server_connection(self) -> layer.CommandGenerator[bool]:
        if is_reached := (yield from super().make_server_connection()):
            self.flow.metadata.pop(ON_REACHED)()
        return is_reached

    def start_request_stream(self) -> layer.CommandGenerator[None]:
        """mitmproxy would ask where a streamed request is to go only after it had sent all of it."""
        yield HttpRequestHook(self.flow)
        if self.flow.response:
            self.flow.response = None
            self.flow.kill()  # type: ignore[no-untyped-call]
        if not (yield from self.check_killed(True)):
            yield from super().start_request_stream()

    def send_response(self, already_streamed: bool = False) -> layer.CommandGenerator[None]:
        """mitmproxy would hold back a reply's end until the request's, and the client may be waiting for it."""
        yield from super().send_response(already_streamed)
        if self.client_state == self.state_stream_request_body:
            yield from self.flow_done()


class HttpClient(http.HttpClient):
    """A client that speaks HTTP/2 with no TLS knows that its server does."""

    def _handle_event(self, event: events.Event) -> layer.CommandGenerator[None]:
        client, server = self.context.client, self.context.server
        if client.alpn == b"h2" and not (client.tls or server.tls):
            server.alpn = b"h2"
        yield from super()._handle_event(event)


class ChunkedReader(h11._readers.ChunkedReader):
    """Drops trailers, on which mitmproxy raises and leaves the client waiting."""

    def __call__(self, buf: Any) -> h11.Data | h11.EndOfMessage | None:
        event = super().__call__(buf)
        return h11.EndOfMessage() if isinstance(event, h11.EndOfMessage) else event
