"""One capture's traffic: decides each request's way, and collects the interactions and the problems."""

import threading
from collections.abc import Callable, Container, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from itertools import count
from typing import Any

from replayer.capture import routing
from replayer.capture.conversations import ChildExchange, ConversingExchange
from replayer.capture.duplex import DuplexExchange
from replayer.capture.exchange import Exchange, read_headers
from replayer.capture.order import Timed, with_order
from replayer.cassette import Close, Ending, Frame, Interaction, Request, Response
from replayer.cassette.grpc import CLIENT_STREAMS, NOTE, is_grpc
from replayer.cassette.wire import HeaderLines, decompressed, make_request, opens_websocket
from replayer.errors import RecordingError, ReplayerError
from replayer.hosts.blocking import BLOCKED, is_blocked
from replayer.hosts.grpc_channels import grpc_proxy_for
from replayer.hosts.way_out import Target, proxy_for
from replayer.portable.clock import real_time
from replayer.portable.dns import without_stand_in
from replayer.portable.loopback import is_loopback
from replayer.providers import with_real_keys

_NO_UPSTREAM = (
    "a request came to Replayer's base URL, but no upstream is set. "
    "Name the provider with --upstream, or with the `upstream` setting"
)


@dataclass(frozen=True, kw_only=True)
class Options:
    """What `Recorder.open` takes. The functions run on the reader thread, and a slow one slows the traffic."""

    upstream: str | None = None
    # A request to one of these loopback ports, or to the capture's own, goes to `upstream`.
    base_url_ports: Container[int] = ()
    # Whether traffic to an address is part of the recording. The answer may turn to yes later.
    keeps: Callable[[str, int], bool] = lambda host, port: True
    # The real environment, if it may have changed since the recorder started.
    environ: Callable[[], Mapping[str, str]] | None = None
    # False ends each HTTP/1 connection after one exchange, so that no pooled connection outlives a test.
    keep_alive: bool = True
    # Requests that get a 403 and are not recorded, unless the cassette that is being replaced holds their URL.
    block: tuple[str, ...] = ()
    is_held: Callable[[str], bool] = lambda url: False
    # Keep a request that its client gave up before the provider was reached. Otherwise it is a problem.
    keep_unanswered: bool = False
    # Stands in for the provider. Given a request and whether it opens a WebSocket, it returns the reply, or the URL
    # of a server that will give one.
    answer: Callable[[Request, bool], Response | str] | None = None
    # A recorded reply that answers in the provider's place, and the seconds to wait before it.
    reuse: Callable[[Request], tuple[Response, float] | None] = lambda request: None
    # Raises if a request must not be sent.
    check: Callable[[Request], None] | None = None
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
    return stamp(datetime.fromtimestamp(real_time(), UTC))


def stamp(moment: datetime) -> str:
    """A time in UTC, as a cassette's `recorded_at` holds it."""
    return moment.strftime("%Y-%m-%dT%H:%M:%SZ")


class Collector:
    def __init__(
        self, options: Options, environ: Mapping[str, str], decide: Callable[[int, routing.Decision], None]
    ) -> None:
        self.port = 0
        self._options = options
        self._environ = options.environ or (lambda: environ)
        self._decide = decide
        self._upstream = routing.parse_upstream(options.upstream) if options.upstream else None
        self._open: dict[int, Exchange] = {}
        # The recorder counts upwards.
        self._own_numbers = count(-1, -1)
        self._finished: dict[int, Timed] = {}
        # The requests to addresses that are not kept, so far.
        self._unkept: dict[int, tuple[Target, Request]] = {}
        self._problems: dict[str, Target | None] = {}
        self._lock = threading.RLock()

    def so_far(self) -> Captured:
        with self._lock:
            self._adopt_kept()
            kept = (item for number, item in sorted(self._finished.items()) if number not in self._unkept)
            return Captured(
                with_order(sorted(kept, key=lambda item: item.started)),
                [problem for problem, target in self._problems.items() if self._is_kept(target)],
            )

    def end(self) -> Captured:
        """Finish what is still open, such as an endless stream."""
        with self._lock:
            for number in list(self._open):
                self.handle("left open", number, 0)
            return self.so_far()

    def add_problem(self, problem: str, target: Target | None = None) -> None:
        with self._lock:
            if problem not in self._problems:
                self._problems[problem] = target
                if self._options.on_problem and self._is_kept(target):
                    self._options.on_problem(problem)

    def handle(self, kind: str, number: int, at: float, *details: Any) -> None:
        """Take one of the reports that recorder/pipe.py lists."""
        with self._lock:
            if kind == "request":
                self._decide(number, self._start(number, at, *details))
            elif kind == "problem":
                host, port, reason = details
                if self._open.pop(number, None) or not is_blocked(self._options.block, host, port, ""):
                    self.add_problem(f"{host}: {reason}" if host else reason, self._unkept_target(number))
            elif exchange := self._open.get(number):
                try:
                    self._continue(exchange, kind, number, at, *details)
                except Exception as error:
                    self._open.pop(number, None)
                    self.add_problem(f"{exchange.route}: {_explain(error)}", self._unkept_target(number))

    def open_conversation(self, request: Request, at: float) -> Callable[..., None]:
        with self._lock:
            self._admit(request)
            number = next(self._own_numbers)
            exchange = self._open[number] = ChildExchange(request, at, request.url, is_websocket=True)
            exchange.on_frame = self._options.on_frame
            exchange.add_head(at, 200, (), None)
        return lambda kind, *details: self.handle(kind, number, *details)

    def _start(
        self, number: int, at: float, method: str, scheme: str, host: str, port: int, path: str, *content: Any
    ) -> routing.Decision:
        target = Target(scheme, without_stand_in(host.lower()), port, path)
        is_base_url = self._is_listener(target)
        if is_base_url and self._upstream:
            target = self._upstream._replace(path=self._upstream.path + path)
        url = f"{target.scheme}://{target.authority}{target.path}"
        if is_blocked(self._options.block, target.host, target.port, target.path) and not self._options.is_held(url):
            return routing.answer(routing.refuse(403, BLOCKED))
        try:
            return self._route(number, at, method, target, is_base_url, *content)
        except Exception as error:
            problem = _explain(error) if self._is_listener(target) else f"{target.authority}: {_explain(error)}"
            self.add_problem(problem, None if is_base_url else target)
            return routing.answer(routing.refuse(400, problem))

    def _route(
        self, number: int, at: float, method: str, target: Target, is_base_url: bool, lines: HeaderLines, body: bytes
    ) -> routing.Decision:
        sent, environ = read_headers(lines), self._environ()
        headers = routing.live_headers(sent, environ)
        target = target._replace(path=with_real_keys(target.path, environ))
        is_websocket = opens_websocket(headers)
        scheme = target.scheme.replace("http", "ws") if is_websocket else target.scheme
        url = target.path if self._is_listener(target) else f"{scheme}://{target.authority}{target.path}"
        if is_grpc(headers):
            from replayer.grpc.exchange import GrpcExchange

            exchange: Exchange = GrpcExchange(url, headers, body, at)
        elif headers.get(NOTE) == CLIENT_STREAMS:
            exchange = DuplexExchange(method, url, headers, at)
        else:
            exchange = Exchange(make_request(method, url, headers, decompressed(headers, body)), at, "", is_websocket)
        request, exchange.route, exchange.on_frame = exchange.request, target.authority, self._options.on_frame
        self._adopt_kept()
        if not (is_base_url or self._is_kept(target)):
            self._unkept[number] = target, request
        elif reused := self._admit(request):
            self._open[number] = exchange
            return routing.answer(*reused)

        if self._options.answer and number not in self._unkept:
            reply = self._options.answer(request, is_websocket)
            if isinstance(reply, Response):
                self._open[number] = exchange
                return routing.answer(reply)
            target = routing.parse_upstream(reply)._replace(path=target.path)
        if self._is_listener(target):
            raise RecordingError("the upstream is the recorder's own port" if self._upstream else _NO_UPSTREAM)
        routing.check_no_placeholder(request, target)
        proxy = (grpc_proxy_for if is_grpc(headers) else proxy_for)(target, environ)
        if proxy and self._is_listener(proxy.address):
            raise RecordingError("the recorder's own proxy variables point at it. Unset them in the shell that runs it")
        exchange.route += f" (through the proxy {proxy.address.authority})" if proxy else ""
        self._open[number] = exchange
        changed = {name: headers.get(name, "") for name, value in sent.items() if value != headers.get(name)}
        return routing.forward(target, headers, proxy, changed | ({"host": target.authority} if is_base_url else {}))

    def _admit(self, request: Request) -> tuple[Response, float] | None:
        reused = self._options.reuse(request)
        for callback in filter(None, (None if reused else self._options.check, self._options.on_request)):
            callback(request)
        return reused

    def _is_kept(self, target: Target | None) -> bool:
        return target is None or self._options.keeps(target.host, target.port)

    def _unkept_target(self, number: int) -> Target | None:
        return self._unkept[number][0] if number in self._unkept else None

    def _adopt_kept(self) -> None:
        """Once a loopback port has turned out to serve an LLM, the earlier calls to it count too."""
        for number, (target, request) in tuple(self._unkept.items()):
            if self._is_kept(target):
                del self._unkept[number]
                if self._options.on_request:
                    self._options.on_request(request)

    def _continue(self, exchange: Exchange, kind: str, number: int, at: float, *details: Any) -> None:
        match kind, details:
            case "data", (piece,):
                exchange.add_piece(at, piece)
            case "frame", (from_client, data, binary):
                exchange.add_frame(at, Frame("client" if from_client else "server", data, binary))
            case "sent", (piece,) if isinstance(exchange, ConversingExchange):
                exchange.add_sent(at, piece)
            case "trailers", (lines,):
                exchange.trailers = read_headers(lines)
            case "head", (407, *_):
                raise RecordingError("the proxy refused its credentials (407)")
            case "head", (status, lines, reason):
                exchange.add_head(at, status, lines, reason)
            case "end", _ if exchange.status == 101:
                raise RecordingError("the connection switched to a protocol other than WebSocket")
            case "end", _:
                self._finish(number, at, "complete")
            case "close", (by_client, code, reason):
                self._finish(number, at, "complete", Close("client" if by_client else "server", code, reason))
            case "broken", (False, reason) if exchange.status is None:
                raise RecordingError(_explain_silence(reason))
            case "reached", _:
                exchange.is_reached = True
            case "refused", _:
                # Clients send it again unasked, so replay answers the first try.
                self._finish(number, at, "cut")
                del self._finished[number]
            case "dropped", _:
                self._finish(number, at, "cut")
            case _ if exchange.status is None and not (exchange.is_reached or self._options.keep_unanswered):
                raise RecordingError("it can't be reached: there was no connection yet when the client was done")
            case "broken", (by_client, _):
                self._finish(number, at, "abandoned" if by_client else "cut")
            case "left open", _:
                self._finish(number, None, "abandoned")

    def _finish(self, number: int, at: float | None, end: Ending, close: Close | None = None) -> None:
        self._finished[number] = self._open.pop(number).finish(at, end, close)
        if self._options.on_exchange and number not in self._unkept:
            self._options.on_exchange(self._finished[number].interaction)

    def _is_listener(self, target: Target) -> bool:
        return (target.port == self.port or target.port in self._options.base_url_ports) and is_loopback(target.host)


def _explain(error: Exception) -> str:
    # The text of any other error, such as a callback's, may quote traffic.
    return str(error) if isinstance(error, ReplayerError) else f"recording failed with {type(error).__name__}"


def _explain_silence(reason: str) -> str:
    if "certificate verify failed" in reason.lower():
        return f"its certificate is not trusted ({reason}). To trust a company CA, name its file in SSL_CERT_FILE"
    reason = reason.replace("reset by client", "reset")
    return f"it can't be reached, or gave no reply ({reason})"
