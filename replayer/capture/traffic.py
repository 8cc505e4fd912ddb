"""One capture's traffic: decides each request's way, and collects the interactions and the problems."""

import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

from replayer.capture import routing
from replayer.capture.exchange import Exchange, HeaderLines, read_headers
from replayer.capture.network import Target, proxy_for
from replayer.cassette import Close, Ending, Frame, Headers, Interaction, Request, Response
from replayer.cassette.wire import decompressed, make_request, opens_websocket
from replayer.errors import RecordingError, ReplayerError
from replayer.match.urls import is_loopback
from replayer.settings import is_blocked

_NO_UPSTREAM = (
    "a request came to Replayer's base URL, but no upstream is set. "
    "Name the provider with --upstream, or with the `upstream` setting"
)


@dataclass(frozen=True, kw_only=True)
class Options:
    """What `Recorder.open` takes. The functions run on the reader thread, and a slow one slows the traffic."""

    upstream: str | None = None
    port: int = 0
    # False ends each HTTP/1 connection after one exchange, so that no pooled connection outlives a test.
    keep_alive: bool = True
    # Requests that get a 403 and are not recorded.
    block: tuple[str, ...] = ()
    # Keep a request whose reply never began, with no response. Otherwise it is a problem.
    keep_unanswered: bool = False
    # Stands in for the provider. Given a request and whether it opens a WebSocket, it returns the reply, or the URL
    # of a server that will give one.
    answer: Callable[[Request, bool], Response | str] | None = None
    on_request: Callable[[Request], None] | None = None
    on_frame: Callable[[Request, Frame], None] | None = None
    on_exchange: Callable[[Interaction], None] | None = None
    on_problem: Callable[[str], None] | None = None


@dataclass
class Captured:
    # Not scrubbed, and in the order that the requests arrived.
    interactions: list[Interaction] = field(default_factory=list)
    # Each reason, once, why the recording is incomplete. They name hosts, but quote no other traffic.
    problems: list[str] = field(default_factory=list)


def now() -> str:
    """The time, as a cassette's `recorded_at` holds it."""
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


class Traffic:
    def __init__(
        self, options: Options, environ: Mapping[str, str], decide: Callable[[int, routing.Decision], None]
    ) -> None:
        self.port = 0
        self._options = options
        self._environ = environ
        self._decide = decide
        self._upstream = routing.parse_upstream(options.upstream) if options.upstream else None
        self._open: dict[int, Exchange] = {}
        self._finished: dict[int, Interaction] = {}
        self._problems: dict[str, None] = {}
        self._lock = threading.RLock()

    def so_far(self) -> Captured:
        with self._lock:
            return Captured([item for _, item in sorted(self._finished.items())], list(self._problems))

    def end(self) -> Captured:
        """Finish what is still open, such as an endless stream."""
        with self._lock:
            for number in list(self._open):
                self.handle("broken", number, 0, True, "")
            return self.so_far()

    def add_problem(self, problem: str) -> None:
        with self._lock:
            if problem not in self._problems:
                self._problems[problem] = None
                if self._options.on_problem:
                    self._options.on_problem(problem)

    def handle(self, kind: str, number: int, at: float, *details: Any) -> None:
        """Take one of the reports that recorder/pipe.py lists."""
        with self._lock:
            if kind == "request":
                self._decide(number, self._start(number, at, *details))
            elif kind == "problem":
                host, port, reason = details
                self._open.pop(number, None)
                if not is_blocked(self._options.block, host, port, ""):
                    self.add_problem(f"{host}: {reason}" if host else reason)
            elif exchange := self._open.get(number):
                try:
                    self._continue(exchange, kind, number, at, *details)
                except Exception as error:
                    self._open.pop(number, None)
                    self.add_problem(f"{exchange.route}: {_explain(error)}")

    def _start(
        self, number: int, at: float, method: str, scheme: str, host: str, port: int, path: str, *content: Any
    ) -> routing.Decision:
        target = Target(scheme, host.lower(), port, path)
        is_base_url = self._is_listener(target)
        if is_base_url and self._upstream:
            target = self._upstream._replace(path=self._upstream.path + path)
        if is_blocked(self._options.block, target.host, target.port, target.path):
            return routing.answer(routing.refuse(403, "this request is listed under `block`"))
        try:
            return self._route(number, at, method, target, is_base_url, *content)
        except Exception as error:
            problem = _explain(error) if self._is_listener(target) else f"{target.authority}: {_explain(error)}"
            self.add_problem(problem)
            return routing.answer(routing.refuse(400, problem))

    def _route(
        self, number: int, at: float, method: str, target: Target, is_base_url: bool, lines: HeaderLines, body: bytes
    ) -> routing.Decision:
        headers = read_headers(lines)
        is_websocket = opens_websocket(headers)
        scheme = target.scheme.replace("http", "ws") if is_websocket else target.scheme
        url = target.path if self._is_listener(target) else f"{scheme}://{target.authority}{target.path}"
        request = make_request(method, url, headers, decompressed(headers, body))
        if self._options.on_request:
            self._options.on_request(request)
        decision, route = self._choose(request, target, headers, is_base_url)
        self._open[number] = Exchange(request, at, route, is_websocket)
        return decision

    def _choose(
        self, request: Request, target: Target, headers: Headers, is_base_url: bool
    ) -> tuple[routing.Decision, str]:
        if self._options.answer:
            reply = self._options.answer(request, opens_websocket(headers))
            if isinstance(reply, Response):
                return routing.answer(reply), target.authority
            target = routing.parse_upstream(reply)._replace(path=target.path)
        if self._is_listener(target):
            raise RecordingError("the upstream is the recorder's own port" if self._upstream else _NO_UPSTREAM)
        routing.check_no_placeholder(request, target)
        proxy = proxy_for(target, self._environ)
        if proxy and self._is_listener(proxy.address):
            raise RecordingError("the recorder's own proxy variables point at it. Unset them in the shell that runs it")
        route = f"{target.authority} (through the proxy {proxy.address.authority})" if proxy else target.authority
        return routing.forward(target, headers, proxy, new_host=is_base_url), route

    def _continue(self, exchange: Exchange, kind: str, number: int, at: float, *details: Any) -> None:
        match kind, details:
            case "data", (piece,):
                exchange.add_piece(at, piece)
            case "frame", (from_client, data, binary):
                frame = Frame("client" if from_client else "server", data, binary)
                exchange.add_frame(at, frame)
                if self._options.on_frame:
                    self._options.on_frame(exchange.request, frame)
            case "head", (407, _):
                raise RecordingError("the proxy refused its credentials (407)")
            case "head", (status, lines):
                exchange.add_head(at, status, lines)
            case "end", _ if exchange.status == 101:
                raise RecordingError("the connection switched to a protocol other than WebSocket")
            case "end", _:
                self._finish(number, "complete")
            case "close", (by_client, code, reason):
                self._finish(number, "complete", Close("client" if by_client else "server", code, reason))
            case "broken", (False, reason) if exchange.status is None:
                raise RecordingError(_explain_silence(reason))
            case "broken", _ if exchange.status is None and not self._options.keep_unanswered:
                raise RecordingError(f"no reply to a {exchange.request.method} request came before the client was done")
            case "broken", (by_client, _):
                self._finish(number, "abandoned" if by_client else "cut")

    def _finish(self, number: int, end: Ending, close: Close | None = None) -> None:
        self._finished[number] = self._open.pop(number).finish(end, close)
        if self._options.on_exchange:
            self._options.on_exchange(self._finished[number])

    def _is_listener(self, target: Target) -> bool:
        return target.port == self.port and is_loopback(target.host)


def _explain(error: Exception) -> str:
    # The text of any other error, such as a callback's, may quote traffic.
    return str(error) if isinstance(error, ReplayerError) else f"recording failed with {type(error).__name__}"


def _explain_silence(reason: str) -> str:
    if "certificate verify failed" in reason.lower():
        return f"its certificate is not trusted ({reason}). To trust a company CA, name its file in SSL_CERT_FILE"
    reason = reason.replace("reset by client", "reset")
    return f"it can't be reached, or gave no reply ({reason})"
