"""What happens to each exchange. Public methods are named after the mitmproxy hooks that call them."""

import asyncio
import time
from itertools import count

from mitmproxy import connection, http, tls
from mitmproxy.addons.disable_h2c import DisableH2C
from mitmproxy.proxy import layer

from recorder.fixes import CLIENT_BROKE_OFF, ON_REACHED
from recorder.http2 import REFUSED
from recorder.pipe import Pipe
from recorder.setup import Addons

# Scheme, host, port, and the value of Proxy-Authorization.
Proxy = tuple[str, str, int, str | None]

_EXCHANGE = "exchange"
_DROPS = ("server closed connection", "peer closed connection", "stream reset", "HTTP/2 connection closed")
# The gate's note on an HTTP/2 call. It has the word below if the client may wait for a reply before it has finished.
_GRPC_NOTE, _CLIENT_STREAMS = "replayer-grpc", "conversation"
_numbers = count()


class Relay:
    def __init__(self, capture: int, pipe: Pipe, addons: Addons, keep_alive: bool) -> None:
        self.closed = False
        self.undecided = 0
        self._capture = capture
        self._pipe = pipe
        self._layers = addons.layers
        self._limit = f"{int(addons.options.body_size_limit) >> 20} MiB"
        self._keep_alive = keep_alive
        self._proxy_credentials: dict[tuple[str, int], str | None] = {}
        self._tls = addons.tls
        self.tls_start_server = addons.tls.tls_start_server

    def next_layer(self, choice: layer.NextLayer) -> None:
        opening = choice.data_client()  # type: ignore[no-untyped-call]
        if opening.startswith(b"PRI * HTTP/2") and choice.context.client.alpn != b"h2":
            # mitmproxy knows HTTP/2 only from a handshake.
            choice.context.client.alpn, choice.context.client.alpn_offers = b"h2", [b"h2", b"http/1.1"]
        self._layers.next_layer(choice)

    def tls_start_client(self, data: tls.TlsData) -> None:
        # An HTTP/2 connection can't be ended after one exchange, and a client would reuse it once it is closed.
        if not self._keep_alive and b"http/1.1" in data.conn.alpn_offers:
            data.conn.alpn, data.conn.alpn_offers = b"http/1.1", [b"http/1.1"]
        self._tls.tls_start_client(data)

    def tls_failed_client(self, data: tls.TlsData) -> None:
        host, port = data.context.server.address or (data.conn.sni or "", 443)
        self.problem(
            host,
            port,
            "the client refused the TLS handshake, most likely because it does not trust Replayer's CA. "
            "Have it load the file that SSL_CERT_FILE names, or give it the base URL",
        )

    def requestheaders(self, flow: http.HTTPFlow) -> None:
        def relay(piece: bytes) -> list[bytes]:
            self._report(flow, "sent", piece)
            return [piece] if piece else []

        if _CLIENT_STREAMS in flow.request.headers.get(_GRPC_NOTE, ""):
            flow.request.stream = relay

    async def request(self, flow: http.HTTPFlow) -> None:
        if _EXCHANGE in flow.metadata:  # A streamed request comes here at its start, and again at its end.
            return
        if self.closed:
            flow.kill()  # type: ignore[no-untyped-call]
            return
        sent = flow.request.data
        DisableH2C().request(flow)  # type: ignore[no-untyped-call]
        flow.metadata[_EXCHANGE] = exchange = next(_numbers)
        target = (flow.request.scheme, sent.host, sent.port, flow.request.path)
        self._report(flow, "request", flow.request.method, *target, sent.headers.fields, sent.content or b"")
        self.undecided += 1
        verb, *details = await self._pipe.decision(exchange)
        self.undecided -= 1
        if verb == "answer":
            status, header_lines, body, seconds = details
            await asyncio.sleep(seconds)
            flow.response = http.Response.make(status, body, header_lines)
        else:
            self._forward(flow, *details)

    def _forward(
        self,
        flow: http.HTTPFlow,
        target: tuple[str, str, int, str],
        new_headers: dict[str, str],
        proxy: Proxy | None,
    ) -> None:
        request = flow.request
        request.scheme, request.data.host, request.data.port, request.path = target
        request.trailers, is_grpc = None, _GRPC_NOTE in request.headers
        flow.metadata[ON_REACHED] = lambda: self._report(flow, "reached")
        for name, value in new_headers.items():
            if name == "host":
                request.host_header = value
            elif value:
                request.headers[name] = value
            else:
                del request.headers[name]
        # Without WebSocket compression, a message's size is known before it is in memory.
        for name in ("proxy-authorization", "proxy-connection", "sec-websocket-extensions", _GRPC_NOTE):
            request.headers.pop(name, None)
        if request.is_http2 and request.raw_content and not is_grpc:
            # The provider may speak HTTP/1, which needs it.
            request.headers["content-length"] = str(len(request.raw_content))
        if proxy:
            self._use_proxy(flow, *proxy)

    def _use_proxy(self, flow: http.HTTPFlow, scheme: str, host: str, port: int, credentials: str | None) -> None:
        request = flow.request
        if request.scheme == scheme == "http" and "upgrade" not in request.headers:
            # mitmproxy would ask for a tunnel, which company proxies grant only to port 443.
            request.authority = request.host_header or f"{request.host}:{request.port}"
            request.data.host, request.data.port = host, port
            if credentials:
                request.headers["proxy-authorization"] = credentials
        else:
            self._proxy_credentials[host, port] = credentials
            # A new object, because the client's other requests share the one that the flow has.
            via = ("https" if scheme == "https" else "http", (host, port))
            flow.server_conn = connection.Server(address=None, via=via)  # type: ignore[arg-type]

    def http_connect_upstream(self, flow: http.HTTPFlow) -> None:
        if flow.server_conn.address and (credentials := self._proxy_credentials[flow.server_conn.address]):
            flow.request.headers["proxy-authorization"] = credentials

    def responseheaders(self, flow: http.HTTPFlow) -> None:
        assert flow.response

        def relay(piece: bytes) -> list[bytes]:
            if not piece:
                return []
            self._report(flow, "data", piece)
            return [piece]

        reason = None if flow.response.is_http2 else flow.response.data.reason
        self._report(flow, "head", flow.response.status_code, flow.response.headers.fields, reason)
        flow.response.stream = relay
        if not (self._keep_alive or flow.request.is_http2 or flow.response.status_code == 101):
            flow.response.headers["connection"] = "close"

    def response(self, flow: http.HTTPFlow) -> None:
        assert flow.response
        if flow.response.raw_content:
            self._report(flow, "data", flow.response.raw_content)
        if flow.response.trailers and flow.request.is_http2:
            self._report(flow, "trailers", flow.response.trailers.fields)
        else:
            flow.response.trailers = None
        if not flow.websocket:
            self._report(flow, "end")

    def error(self, flow: http.HTTPFlow) -> None:
        assert flow.error
        by_client = flow.metadata.get(CLIENT_BROKE_OFF, False)
        # Some of mitmproxy's messages go on to quote the traffic.
        reason = flow.error.msg.partition("b'")[0].partition('b"')[0].rstrip(":. (")
        if "body_size_limit" in reason:
            reason = f"a body is larger than the limit of {self._limit}"
            self.problem(flow.request.host, flow.request.port, reason, flow.metadata.get(_EXCHANGE))
        elif reason == REFUSED and flow.request.is_http2 and not (by_client or flow.response):
            self._report(flow, "refused")
        elif not (by_client or flow.response or ON_REACHED in flow.metadata) and reason.startswith(_DROPS):
            self._report(flow, "dropped")
            # The client must see a dropped connection too, and not mitmproxy's 502.
            flow.error.msg = flow.error.KILLED_MESSAGE
        elif _EXCHANGE in flow.metadata:
            self._report(flow, "broken", by_client, reason)
        elif not by_client and flow.error.msg != flow.error.KILLED_MESSAGE:
            self.problem(flow.request.host, flow.request.port, f"a request was refused: {reason}")

    def websocket_message(self, flow: http.HTTPFlow) -> None:
        assert flow.websocket
        # Taken out, because mitmproxy never empties this list.
        message = flow.websocket.messages.pop()
        self._report(flow, "frame", message.from_client, message.content, not message.is_text)

    def websocket_end(self, flow: http.HTTPFlow) -> None:
        socket = flow.websocket
        assert socket
        self._report(flow, "close", socket.closed_by_client, int(socket.close_code or 0), socket.close_reason or "")

    def problem(self, host: str, port: int, reason: str, exchange: int | None = None) -> None:
        if not self.closed:
            self._pipe.send("problem", self._capture, exchange, time.perf_counter(), host, port, reason)

    def _report(self, flow: http.HTTPFlow, kind: str, *details: object) -> None:
        if not self.closed:
            self._pipe.send(kind, self._capture, flow.metadata[_EXCHANGE], time.perf_counter(), *details)
