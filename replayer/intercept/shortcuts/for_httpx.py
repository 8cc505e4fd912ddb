"""The shortcut for httpx and httpx2, which plays any reply. Each step must feel to them as it would over the server."""

from __future__ import annotations

from collections.abc import AsyncIterator, Callable, Iterator
from sys import modules
from typing import TYPE_CHECKING, Any

from replayer.cassette import head_bytes
from replayer.cassette.wire import decode_headers, encode_headers, reason_of
from replayer.intercept.shortcuts.core import Guard, own_guard
from replayer.playback.delivery import Mark, Pause
from replayer.playback.sent import SentRequest
from replayer.portable.dns import is_stand_in
from replayer.portable.patching import argument, await_theirs
from replayer.providers import DUMMY, with_real_keys
from replayer.server.receivers import Refuser
from replayer.server.replies import has_body, reply_headers
from replayer.server.waiting import may_be_cancelled_within, wait

if TYPE_CHECKING:
    from replayer.playback.playback import Playback

_USUAL_PORTS = {"http": 80, "https": 443, "ws": 80, "wss": 443}
# The recorder sees a request a little after the client's timeout has started to run.
_LATENCY = 0.1


class _Exchange:
    """One request's steps, for both the sync and the async shell. Each turns a step into bytes, a wait or an error."""

    def __init__(self, library: Any, playback: Playback, request: Any, body: bytes) -> None:
        self._library = library
        self._request = request
        self._playback = playback
        headers = decode_headers(request.headers.raw)
        url = request.url
        address = f"{url.scheme}://{url.netloc.decode()}{url.raw_path.decode()}"
        self._sent = SentRequest(request.method, address, headers, body)
        answer = playback.answer(self._sent)
        self.detour = answer.detour
        self._response = answer.response
        self._is_chunked = answer.is_chunked
        self.in_steps = answer.steps is not None
        self._has_body = has_body(request.method, answer.response.status)
        self._steps = answer.steps or iter(answer.response.chunks)
        self._finished = not self.in_steps
        self._is_waiting = False

    def before_head(self) -> Iterator[Pause]:
        while self.in_steps and (step := next(self._steps)) is not Mark.HEAD:
            yield (
                step
                if isinstance(step, Pause)
                else self._break(step, "Server disconnected without sending a response.")
            )

    def response(self, stream: Any) -> Any:
        headers = reply_headers(self._sent.method, self._response, is_chunked=self._is_chunked)
        lines = encode_headers(headers, self._response.spellings)
        status_line = {"http_version": b"HTTP/1.1", "reason_phrase": head_bytes(reason_of(self._response))}
        return self._library.Response(self._response.status, headers=lines, stream=stream, extensions=status_line)

    def body(self) -> Iterator[Any]:
        """Bytes and pauses."""
        return self._paced_body() if self.in_steps else self._steps if self._has_body else iter(())

    def _paced_body(self) -> Iterator[bytes | Pause]:
        for step in self._steps:
            if isinstance(step, Mark):
                self._break(step, "peer closed connection without sending complete message body")
            elif isinstance(step, Pause) or (isinstance(step, bytes) and self._has_body):
                yield step
        self._finished = True

    def wait(self, pause: Pause) -> None:
        seconds = self._start_waiting(pause)
        is_over = self._playback.notifier.wait(pause.over, 0 if _timed_out(pause, seconds) else seconds)
        self._end_waiting(pause, seconds, is_over=is_over)

    async def wait_async(self, pause: Pause) -> None:
        seconds = self._start_waiting(pause)
        is_certain = _timed_out(pause, seconds) and not may_be_cancelled_within(seconds or 0)
        is_over = await wait(self._playback.notifier, pause.over, 0 if is_certain else seconds)
        self._end_waiting(pause, seconds, is_over=is_over)

    def _start_waiting(self, pause: Pause) -> float | None:
        self._is_waiting = True
        limits = (pause.seconds, self._request.extensions.get("timeout", {}).get("read"))
        return min((seconds for seconds in limits if seconds is not None), default=None)

    def _end_waiting(self, pause: Pause, seconds: float | None, *, is_over: bool) -> None:
        if not is_over and seconds != pause.seconds:
            raise self._library.ReadTimeout("The read operation timed out", request=self._request)
        self._is_waiting = False

    def close(self) -> None:
        # SDKs close at their protocol's last event, and that is no hang-up.
        if not self._finished and (self._is_waiting or next(self._steps, None) is not None):
            self._playback.hang_up(self._sent)
        self._finished = True

    def _break(self, step: object, message: str) -> Any:
        self._finished = True
        if step is Mark.RESET:
            raise self._library.ReadError("Connection reset by peer", request=self._request)
        raise self._library.RemoteProtocolError(message, request=self._request)


def _timed_out(pause: Pause, timeout: float | None) -> bool:
    """Whether this timeout ran out here when recording, so that there is no need to sit through it."""
    return (
        bool(pause.outlasted) and timeout not in (None, pause.seconds) and (timeout or 0) <= pause.outlasted + _LATENCY
    )


def _is_mocked(pool: Any, method: str) -> bool:
    """respx answers below the transport. It must get its turn, and what it lets through comes by the socket."""
    return not getattr(getattr(type(pool), method, None), "__globals__", {}).get("__name__", "").startswith("httpcore")


def _playback_for(guard: Guard | None, library: Any, transport: Any, request: Any, method: str) -> Playback | None:
    """None where the request needs a socket."""
    url = request.url
    host, port = url.raw_host.decode(), url.port or _USUAL_PORTS.get(url.scheme)
    # Only the private pool tells of a Unix socket or a mock. tests/intercept/test_left_alone.py fails if it changes.
    if guard is None or port is None or getattr(transport._pool, "_uds", None):
        return None
    guard.announce(request.method, host, port, url.path)
    receiver = guard.receiver()
    if receiver is None or not receiver.rules.captures(host, port):
        return None
    if is_stand_in(host) or _is_mocked(transport._pool, method):
        return None
    if isinstance(receiver, Refuser):
        raise library.ConnectError(receiver.refuse(host), request=request)
    if receiver.cassette is None and not (receiver.rules.has_scripts or receiver.fixtures or receiver.may_go_live):
        # A test that mocks the socket to stage an outage has recorded nothing, and must meet its mock again.
        return None
    return None if receiver.recorder_port or "upgrade" in request.headers else receiver.playback


def restoring_keys(handle: Callable[..., Any], name: str) -> Callable[..., Any]:
    """A client that was built during a replay still holds its dummy, and is about to make a live call."""
    library = modules[name]

    def handle_request(*args: Any, **kwargs: Any) -> Any:
        guard, request = own_guard(), argument(args, kwargs, 1, "request")
        may_hold_dummy = guard and guard.has_replayed and type(request) is library.Request
        if guard and may_hold_dummy and DUMMY in " ".join([str(request.url), *request.headers.values()]):
            environ = guard.real_environ()
            request.url = library.URL(with_real_keys(str(request.url), environ))
            for header, value in request.headers.items():
                if DUMMY in value:
                    request.headers[header] = with_real_keys(value, environ)
        return handle(*args, **kwargs)

    return handle_request


def sync_shortcut(handle: Callable[..., Any], name: str) -> Callable[..., Any]:
    library = modules[name]

    class Stream(library.SyncByteStream):  # type: ignore[misc,name-defined]
        def __init__(self, exchange: _Exchange) -> None:
            self._exchange = exchange

        def __iter__(self) -> Iterator[bytes]:
            return self._paced() if self._exchange.in_steps else self._exchange.body()

        def _paced(self) -> Iterator[bytes]:
            for step in self._exchange.body():
                if isinstance(step, bytes):
                    yield step
                else:
                    self._exchange.wait(step)

        def close(self) -> None:
            self._exchange.close()

    def handle_request(transport: Any, request: Any) -> Any:
        if (playback := _playback_for(own_guard(), library, transport, request, "handle_request")) is None:
            return handle(transport, request)
        exchange = _Exchange(library, playback, request, request.read())
        if detour := exchange.detour:
            # Here, so that the recorder's start does not count against the client's timeout.
            playback.notifier.wait(detour.is_ready, None)
            return handle(transport, request)
        try:
            for pause in exchange.before_head():
                exchange.wait(pause)
        except BaseException:
            exchange.close()
            raise
        return exchange.response(Stream(exchange))

    return handle_request


def async_shortcut(handle: Callable[..., Any], name: str) -> Callable[..., Any]:
    library = modules[name]

    class AsyncStream(library.AsyncByteStream):  # type: ignore[misc,name-defined]
        def __init__(self, exchange: _Exchange) -> None:
            self._exchange = exchange
            self._body = exchange.body()

        # Not an async generator: one that a client abandons would need the event loop to finalise it.
        def __aiter__(self) -> AsyncIterator[bytes]:
            return self

        async def __anext__(self) -> bytes:
            for step in self._body:
                if isinstance(step, bytes):
                    return step
                await self._exchange.wait_async(step)
            raise StopAsyncIteration

        async def aclose(self) -> None:
            self._exchange.close()

    async def handle_async_request(transport: Any, request: Any) -> Any:
        if (playback := _playback_for(own_guard(), library, transport, request, "handle_async_request")) is None:
            return await handle(transport, request)
        exchange = _Exchange(library, playback, request, await await_theirs(request.aread))
        if detour := exchange.detour:
            with detour.awaited():
                await wait(playback.notifier, detour.is_ready, None)
            return await handle(transport, request)
        try:
            for pause in exchange.before_head():
                await exchange.wait_async(pause)
        except BaseException:
            exchange.close()
            raise
        return exchange.response(AsyncStream(exchange))

    return handle_async_request
