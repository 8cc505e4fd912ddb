"""The user's gateway, over HTTP and WebSocket."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from socket import create_connection
from urllib.parse import urlsplit

import httpx
from websockets.exceptions import ConnectionClosed, InvalidStatus, WebSocketException
from websockets.sync.client import ClientConnection, connect
from websockets.typing import Subprotocol

from replayer.cassette import Ending, Frame, Request, Response, header_lines, headers_from
from replayer.cassette.compression import Decoder
from replayer.cassette.limits import MAX_BODY, check_size
from replayer.cassette.wire import encode_headers, make_response
from replayer.errors import CassetteError, ReplayerError, UsageError


class ExchangeError(ReplayerError):
    """The gateway was reached, but one exchange with it broke down."""


class Socket:
    """One WebSocket connection, and every frame that has crossed it."""

    def __init__(self, connection: ClientConnection, timeout: float) -> None:
        self._connection, self._timeout = connection, timeout
        self.frames: list[Frame] = []

    def send(self, frame: Frame) -> None:
        self._connection.send(frame.data if frame.binary else frame.text)
        self.frames.append(frame)

    def receive_until(self, is_last: Callable[[Frame], bool]) -> None:
        while True:
            data = self._connection.recv(self._timeout)
            self.frames.append(
                Frame("server", data, True) if isinstance(data, bytes) else Frame("server", data.encode())
            )
            if is_last(self.frames[-1]):
                return


class Gateway:
    """Requests go to this origin alone: a redirect is a reply like any other."""

    def __init__(self, url: str, timeout: float) -> None:
        try:
            self._base = urlsplit(f"http{url[2:]}" if url.startswith("ws") else url)
            is_valid = self._base.scheme in ("http", "https") and httpx.URL(url).host and self._base.port != 0
        except (ValueError, httpx.InvalidURL):
            is_valid = False
        if not is_valid:
            raise UsageError("--to must be a URL such as http://127.0.0.1:4000")
        if "@" in self._base.netloc:
            raise UsageError("--to holds a user name. Give credentials with --header")
        self._timeout = timeout
        self._client = httpx.Client(timeout=timeout)

    def close(self) -> None:
        self._client.close()

    def locate(self, target: str) -> str:
        """The URL for a recorded path and query. Where the base path ends as the recorded one starts, they overlap."""
        path, _, query = target.partition("?")
        base, steps = self._base.path.rstrip("/").split("/"), path.removeprefix("/").split("/")
        overlap = max(size for size in range(len(base)) if base[len(base) - size :] == steps[:size])
        path = "/".join(base + steps[overlap:]) if path.strip("/") else self._base.path or "/"
        return self._base._replace(
            path=path, query="&".join(filter(None, [self._base.query, query])), fragment=""
        ).geturl()

    def exchange(self, request: Request, leave_after: int | None = None) -> Response:
        """With `leave_after`, hang up once that many events have come."""
        lines = encode_headers(request.headers)
        with (
            self._explained(),
            self._client.stream(request.method, request.url, headers=lines, content=request.body) as reply,
        ):
            headers = headers_from(reply.headers.multi_items())
            decode, body = Decoder(headers.get("content-encoding", "")), bytearray()

            def so_far(end: Ending) -> Response:
                return make_response(request, reply.status_code, headers, bytes(body), end)

            try:
                pieces = reply.iter_raw()
                while leave_after is None or not reply.is_success or len(so_far("abandoned").chunks) < leave_after:
                    if (piece := next(pieces, None)) is None:
                        return so_far("complete")
                    body += decode(piece)
                    check_size(len(body), MAX_BODY, "the reply")
            except (httpx.RemoteProtocolError, httpx.ReadError):
                return so_far("cut")
            return so_far("abandoned")

    @contextmanager
    def open_socket(self, request: Request) -> Iterator[tuple[Response, Socket | None]]:
        """The reply to the handshake, and the socket unless it was refused."""
        headers = dict(request.headers)
        offered = [Subprotocol(name) for name in headers.pop("sec-websocket-protocol", "").replace(",", " ").split()]
        address = self._base.hostname, self._base.port or (443 if self._base.scheme == "https" else 80)
        with self._explained(), ExitStack() as stack:
            # Given a socket, websockets can't follow a redirect and take the credentials elsewhere.
            sock = stack.enter_context(create_connection(address, self._timeout))
            sock.settimeout(None)
            try:
                connection = stack.enter_context(
                    connect(
                        f"ws{request.url[4:]}",
                        sock=sock,
                        subprotocols=offered or None,
                        user_agent_header=headers.pop("user-agent", None),
                        additional_headers=header_lines(headers),
                        open_timeout=self._timeout,
                        max_size=MAX_BODY,
                    )
                )
            except InvalidStatus as error:
                reply, socket = error.response, None
            else:
                assert connection.response
                reply, socket = connection.response, Socket(connection, self._timeout)
            reply_headers = headers_from(reply.headers.raw_items())
            yield make_response(request, reply.status_code, reply_headers, bytes(reply.body or b"")), socket

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (httpx.ReadTimeout, httpx.WriteTimeout, TimeoutError):
            raise ExchangeError(f"nothing came for {self._timeout:g} s. --timeout sets how long to wait") from None
        except (httpx.ConnectError, httpx.ConnectTimeout, httpx.ProxyError, OSError) as error:
            raise UsageError(f"{self._base.scheme}://{self._base.netloc} can't be reached: {error}") from None
        except ConnectionClosed as error:
            code = error.rcvd.code if error.rcvd else 1006
            raise ExchangeError(f"the gateway closed the WebSocket early, with code {code}") from None
        except (httpx.LocalProtocolError, httpx.InvalidURL):
            # Their messages quote the value, which may be a credential.
            raise ExchangeError("the request holds a character that HTTP forbids") from None
        except (httpx.HTTPError, WebSocketException, CassetteError, ValueError) as error:
            raise ExchangeError(f"the exchange failed: {error}") from None
