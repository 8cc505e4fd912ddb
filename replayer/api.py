"""`Replay`: what the `replay` fixture and `replayer.use` give a test."""

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from replayer.cassette import Frame
from replayer.errors import VerificationError
from replayer.intercept.guard import guard
from replayer.intercept.owners import Owner
from replayer.match.values import ABSENT
from replayer.playback.faults import Faults
from replayer.playback.sent import SentRequest
from replayer.server.waiting import wait

if TYPE_CHECKING:
    from replayer.protocols.reply import Reply

_TIMEOUT = 10.0


class Replay:
    """The traffic of one test: what was sent, and what is to be answered."""

    def __init__(self, owner: Owner) -> None:
        assert owner.session
        self._owner = owner
        self._session = owner.session
        self._playback = owner.session.playback
        self._awaited = 0

    @property
    def url(self) -> str:
        """A base URL for clients that take one. Recording through it needs the `upstream` setting."""
        return self._session.url

    @property
    def requests(self) -> list[SentRequest]:
        """What was really sent, in order, with WebSocket handshakes among it."""
        self._session.sync()
        return list(self._playback.requests)

    @property
    def connections(self) -> list[SentRequest]:
        """The WebSocket handshakes, each with the `frames` that the client sent."""
        return [request for request in self.requests if request.is_websocket]

    @property
    def frames(self) -> list[Frame]:
        """The frames that the client sent, one connection after the other."""
        return [frame for connection in self.connections for frame in connection.frames or ()]

    @property
    def faults(self) -> Faults:
        return self._playback.faults

    def expect(
        self,
        method: str,
        path: str,
        body: Any = ABSENT,
        *,
        reply: "str | Reply | Callable[[SentRequest], Any] | None" = None,
        json: Any = ABSENT,
        events: Sequence[Any] | None = None,
        frames: Sequence[Mapping[str, Any]] | None = None,
        status: int | None = None,
        headers: Mapping[str, str] | None = None,
        times: int | None = 1,
        request_headers: Mapping[str, Any] | None = None,
    ) -> None:
        """Expect a request whose path ends in `path` and whose body holds `body`. The method "WS" is a WebSocket."""
        from replayer.playback.scripts import Script

        script = Script(
            method, path, body, reply, json, events, frames, status, headers or {}, times, request_headers or {}
        )
        self._go_offline()
        self._playback.expectations.scripts.append(script)

    def answer_any(self, reply: "str | Reply | Callable[[Any], Any]" = "OK") -> None:
        """Give every LLM call that has no script or recording this reply, in the call's own protocol."""
        self._go_offline()
        self._playback.expectations.default_reply = reply

    def next_request(self, timeout: float = _TIMEOUT) -> SentRequest:
        """The first request that this method has not returned yet, waiting for it if need be."""
        return self._take_request(self._playback.notifier.wait(self._has_new_request, timeout), timeout)

    async def next_request_async(self, timeout: float = _TIMEOUT) -> SentRequest:
        return self._take_request(await wait(self._playback.notifier, self._has_new_request, timeout), timeout)

    def wait_for_hangup(self, request: int = -1, timeout: float = _TIMEOUT) -> None:
        """Fail unless the client closes the connection of `requests[request]` before its reply has ended."""
        _require_hangup(self._playback.notifier.wait(lambda: self._has_hung_up(request), timeout), timeout)

    async def wait_for_hangup_async(self, request: int = -1, timeout: float = _TIMEOUT) -> None:
        _require_hangup(await wait(self._playback.notifier, lambda: self._has_hung_up(request), timeout), timeout)

    def _go_offline(self) -> None:
        could_go_live = bool(self._session.live or self._session.partial)
        self._session.go_offline()
        # It now needs the dummy keys of a replay.
        if could_go_live and guard().pause(self._owner):
            guard().resume(self._owner)

    def _has_new_request(self) -> bool:
        return len(self._playback.requests) > self._awaited

    def _take_request(self, has_come: bool, timeout: float) -> SentRequest:
        if not has_come:
            raise VerificationError(f"Request {self._awaited + 1} did not come within {timeout:g} s.")
        self._awaited += 1
        return self._playback.requests[self._awaited - 1]

    def _has_hung_up(self, index: int) -> bool:
        return any(request.hung_up for request in self._playback.requests[index:][:1])


def _require_hangup(has_hung_up: bool, timeout: float) -> None:
    if not has_hung_up:
        raise VerificationError(
            f"The client did not hang up within {timeout:g} s. "
            "A reply that has gone out whole can't be hung up on: keep it open with replay.faults.hold()."
        )
