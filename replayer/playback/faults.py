"""What a provider won't do on demand. Each fault applies to one reply, recorded or scripted."""

from collections import deque
from dataclasses import dataclass
from typing import Literal

from replayer.errors import UsageError
from replayer.playback.notifier import ChangeNotifier


@dataclass
class Fault:
    kind: Literal["status", "delay", "cut", "reset", "stall", "hold", "error_event", "close"]
    # How many events or frames go out first. None strikes before the reply's head.
    after: int | None = None
    code: int = 0
    seconds: float = 0
    message: str = ""
    # How many events a hold has let through since it struck.
    released: float = 0
    struck: bool = False
    # Its reply is long enough for it, though the client may leave before it strikes.
    is_in_reach: bool = False

    @property
    def spoils_reply(self) -> bool:
        """Whether a client may rightly send the request again."""
        return self.kind not in ("delay", "hold")

    def __str__(self) -> str:
        return f"{self.kind}({'' if self.after is None else f'after={self.after}'})"


def close_code(code: object) -> int:
    if not isinstance(code, int) or not (1000 <= code <= 1014 or 3000 <= code <= 4999) or code == 1004:
        raise UsageError(f"{code!r} is not a WebSocket close code")
    return code


class Hold:
    """A stream that moves only when the test says so."""

    def __init__(self, fault: Fault, notifier: ChangeNotifier) -> None:
        self._fault = fault
        self._notifier = notifier

    def step(self, events: int = 1) -> None:
        """Let the next events through."""
        self._fault.released += events
        self._notifier.notify()

    def release(self) -> None:
        """Let all the rest through."""
        self._fault.released = float("inf")
        self._notifier.notify()


class Faults:
    """Each call queues a fault for the next reply that has none yet. `request=N` aims at `replay.requests[N]`."""

    def __init__(self, notifier: ChangeNotifier) -> None:
        self._notifier = notifier
        self._queued: deque[Fault] = deque()
        self._aimed: dict[int, Fault] = {}
        self.planned: list[Fault] = []

    def status(self, code: int, *, times: int = 1, retry_after: float = 0.001, request: int | None = None) -> None:
        """Refuse with an error in the request's own protocol. The reply stays unplayed, for the retry."""
        if not 400 <= code <= 599:
            raise UsageError(f"faults.status takes an error status from 400 to 599, not {code}")
        for attempt in range(times):
            self._plan(Fault("status", code=code, seconds=retry_after), None if request is None else request + attempt)

    def delay(self, seconds: float, *, after: int | None = None, request: int | None = None) -> None:
        """Wait before the reply's head, or after some events."""
        self._plan(Fault("delay", after, seconds=seconds), request)

    def cut(self, *, after: int, request: int | None = None) -> None:
        """Close the connection without ending the reply."""
        self._plan(Fault("cut", after), request)

    def reset(self, *, after: int | None = None, request: int | None = None) -> None:
        """Reset the connection before the reply's head, or after some events."""
        self._plan(Fault("reset", after), request)

    def stall(self, *, after: int | None = None, request: int | None = None) -> None:
        """Go silent, and stay so until the client gives up."""
        self._plan(Fault("stall", after), request)

    def error_event(self, *, after: int, message: str = "Overloaded", request: int | None = None) -> None:
        """End a 200 stream with its protocol's error event."""
        self._plan(Fault("error_event", after, message=message), request)

    def close(self, *, after: int, code: int = 1006, reason: str = "", request: int | None = None) -> None:
        """Close a WebSocket after some server frames. With 1006 the connection drops with no close frame."""
        self._plan(Fault("close", after, code=close_code(code), message=reason), request)

    def hold(self, *, after: int = 0, request: int | None = None) -> Hold:
        """Pause after some events, until the test steps or releases the returned hold."""
        return Hold(self._plan(Fault("hold", after), request), self._notifier)

    def take(self, request_index: int) -> Fault | None:
        return self._aimed.pop(request_index, None) or (self._queued.popleft() if self._queued else None)

    def _plan(self, fault: Fault, request: int | None) -> Fault:
        if (fault.after or 0) < 0 or (request or 0) < 0 or fault.seconds < 0:
            raise UsageError(f"faults.{fault.kind} takes no negative number")
        if request in self._aimed:
            raise UsageError(f"request {request} already has the fault {self._aimed[request]}")
        if request is None:
            self._queued.append(fault)
        else:
            self._aimed[request] = fault
        self.planned.append(fault)
        return fault
