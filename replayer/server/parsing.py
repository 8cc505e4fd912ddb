"""From a client's bytes to whole requests."""

from collections import deque

import httptools
from msgspec import Struct

from replayer.cassette import Headers, head_bytes, head_text, header_lines, headers_from
from replayer.cassette.limits import MAX_BODY, MAX_HEADERS, check_size
from replayer.cassette.wire import opens_websocket
from replayer.errors import CassetteError
from replayer.hosts.rules import replayer_ports
from replayer.match.urls import address_of, split_origin
from replayer.portable.dns import without_stand_in

_NOT_HTTP = "a client sent something that is not HTTP. If it is a database or a queue, list its host in `passthrough`"


class Parsed(Struct):
    method: str
    target: str
    headers: Headers
    body: bytes
    keep_alive: bool
    # False for HTTP/1.0.
    knows_chunks: bool

    def head(self) -> bytes:
        lines = "".join(f"{name}: {value}\r\n" for name, value in header_lines(self.headers))
        return head_bytes(f"{self.method} {self.target} HTTP/1.1\r\n{lines}\r\n")


class RequestParser:
    def __init__(self) -> None:
        self.requests: deque[Parsed] = deque()
        # The client waits for "100 Continue" before it sends the body.
        self.awaits_continue = False
        self._parser = httptools.HttpRequestParser(self)
        self._target = b""
        self._lines: list[tuple[str, str]] = []
        self._headers: Headers | None = None
        self._pieces: list[bytes] = []
        self._size = 0

    def feed(self, data: bytes) -> bytes:
        """Returns what follows a CONNECT or a WebSocket handshake. Raises CassetteError for what is no request."""
        count = len(self.requests)
        try:
            self._parser.feed_data(data)
        except httptools.HttpParserUpgrade as upgrade:
            rest: bytes = data[upgrade.args[0] :]
            self._parser = httptools.HttpRequestParser(self)
            last = self.requests[-1]
            if last.method == "CONNECT" or opens_websocket(last.headers):
                return rest
            # An offer of HTTP/2, as Java and curl make. The parser stops before the body, so parse it again unoffered.
            self.requests.pop()
            last.headers.pop("upgrade", None)
            return self.feed(last.head() + rest)
        except httptools.HttpParserError as error:
            if isinstance(error.__context__, CassetteError):
                raise error.__context__ from None
            raise CassetteError(_NOT_HTTP) from None
        if self._headers is None and len(self.requests) == count:
            self._size += len(data)
            check_size(self._size, MAX_HEADERS, "a request's head")
        return b""

    def on_url(self, piece: bytes) -> None:
        self._target += piece

    def on_header(self, name: bytes, value: bytes) -> None:
        self._lines.append((name.decode(), head_text(value.strip(b" \t"))))

    def on_headers_complete(self) -> None:
        headers = self._headers = headers_from(self._lines)
        self._size = 0
        self.awaits_continue = "expect" in headers
        check_size(int(headers.get("content-length", 0)), MAX_BODY, "a request's body")

    def on_body(self, piece: bytes) -> None:
        self._pieces.append(piece)
        self._size += len(piece)
        check_size(self._size, MAX_BODY, "a request's body")

    def on_message_complete(self) -> None:
        method, target = self._parser.get_method().decode(), self._target.decode(errors="replace")
        is_current = self._parser.get_http_version() != "1.0"
        keep_alive = is_current and self._parser.should_keep_alive()
        self.requests.append(
            Parsed(method, target, self._headers or {}, b"".join(self._pieces), keep_alive, is_current)
        )
        self._target, self._lines, self._headers, self._pieces, self._size = b"", [], None, [], 0
        self.awaits_continue = False


def request_url(target: str, origin: str, gate_port: int) -> str:
    """As the recorder would have written it. A request to one of the gate's own ports has no origin."""
    named, target = split_origin(target)
    host, port = address_of(named or origin)
    is_ours = port == gate_port or (host == "127.0.0.1" and port in replayer_ports)
    return target if is_ours or not host else (named or origin).replace(host, without_stand_in(host)) + target
