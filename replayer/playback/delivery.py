"""A reply as a series of steps, which the server and the httpx shortcut both carry out."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from enum import Enum
from itertools import repeat
from random import Random
from typing import TYPE_CHECKING, Literal, NamedTuple, Protocol

from msgspec import Struct

from replayer.cassette import Close, Frame, Request, Response
from replayer.cassette.grpc import is_grpc
from replayer.cassette.jsontext import dump
from replayer.errors import RefusalKind

if TYPE_CHECKING:
    from replayer.match.matcher import Recording
    from replayer.playback.faults import Fault

_LARGEST_RANDOM_PIECE = 24

# An event or frame by its position, or a reply's head or end.
Moment = int | Literal["head", "end"]


class Mark(Enum):
    HEAD = "send the status and headers"
    CUT = "close the connection with the reply unfinished"
    RESET = "reset the connection"


class ErrorFrame(Frame):
    """An error of Replayer's making. gRPC sends it as the call's status."""


class Pause(NamedTuple):
    """Wait for `seconds` (None: with no end), or until `over()`, which may change when the playback notifies."""

    seconds: float | None
    over: Callable[[], object]
    # When recording, the client left after this many seconds of silence.
    outlasted: float = 0


Step = bytes | Frame | Close | Pause | Mark


class Detour(NamedTuple):
    """The way to the recorder, which may still be starting. The playback notifies when it is ready."""

    is_ready: Callable[[], bool]
    # None if it could not start.
    port: Callable[[], int | None]
    # To be entered for the length of the wait.
    awaited: Callable[[], AbstractContextManager[None]]


class Answer(Struct, eq=False, weakref=True):
    """A recording that repeats gives the very same one each time."""

    response: Response
    # None for the usual reply: the head and each chunk, at once.
    steps: Iterator[Step] | None = None
    # The request is to go live. `response` is then for the case that it can't.
    detour: Detour | None = None
    # Its steps only make it wait, so it keeps the usual reply's content-length.
    is_intact: bool = False

    def all_steps(self) -> Iterator[Step]:
        usual: list[Step] = [Mark.HEAD, *self.response.chunks]
        return self.steps or iter(usual)

    @property
    def is_chunked(self) -> bool:
        return self.response.framing is not None or not (self.steps is None or self.is_intact)


class Turn(Protocol):
    """A recorded reply's place among the calls that overlapped it."""

    def play(self, recording: Recording) -> None: ...

    def wait_for(self, moment: Moment) -> Iterable[Pause]: ...


class Pacer:
    """Puts one reply's pauses and its fault between its events. A WebSocket uses one for all of its turns."""

    def __init__(
        self, request: Request, fault: Fault | None, pace: float, is_over: Callable[[], bool], turn: Turn | None
    ) -> None:
        self.turn = turn
        self._request = request
        self._fault = fault
        self._pace = pace / 1000
        self._is_over = is_over
        self._sent = 0
        self.broken = False

    def head(self, timing: Sequence[int]) -> Iterator[Step]:
        yield from self.before_head(timing)
        if not self.broken:
            yield Mark.HEAD

    def before_head(self, timing: Sequence[int]) -> Iterator[Step]:
        yield from self._recorded_wait(timing[0] if timing else 0)
        yield from self.in_order("head")
        yield from self._strike(None, is_frame=False)

    def in_order(self, moment: Moment) -> Iterable[Pause]:
        return self.turn.wait_for(moment) if self.turn else ()

    def events(
        self, events: Sequence[bytes | Frame], waits: Sequence[int], *, frames: bool, first: int = 0
    ) -> Iterator[Step]:
        """`first` is the position of the first of them in its recording."""
        for position, event in enumerate(events):
            yield from self._strike(self._sent, is_frame=frames)
            if self.broken:
                return
            if (fault := self._fault) and fault.kind == "hold" and fault.struck:
                yield self._held(fault)
            yield from self._recorded_wait(waits[position] if position < len(waits) else 0)
            yield from self.in_order(first + position)
            self._sent += 1
            yield event
        yield from self._strike(self._sent, is_frame=frames)

    def silence(self, seconds: float | None) -> Pause:
        return Pause(seconds, self._is_over)

    def _held(self, fault: Fault) -> Pause:
        position = self._sent - (fault.after or 0)
        return Pause(None, lambda: fault.released > position or self._is_over())

    def _recorded_wait(self, milliseconds: int) -> Iterator[Step]:
        if self._pace and milliseconds:
            yield self.silence(milliseconds * self._pace)

    def _strike(self, after: int | None, *, is_frame: bool) -> Iterator[Step]:
        fault = self._fault
        if fault is None or fault.struck or fault.after != after:
            return
        fault.struck = True
        self.broken = fault.spoils_reply
        match fault.kind:
            case "delay":
                yield self.silence(fault.seconds)
            case "stall":
                yield self.silence(None)
                yield Mark.CUT
            case "reset":
                yield Mark.RESET
            case "close" if is_frame:
                yield Close("server", fault.code, fault.message)
            case "cut" | "close":
                yield Mark.CUT
            case "error_event" if is_frame or is_grpc(self._request.headers):
                yield error_frame("server_error", fault.message)
            case "error_event":
                from replayer.protocols.build import error_event

                yield error_event(self._request, fault.message)


def error_frame(kind: str, message: str) -> Frame:
    return ErrorFrame("server", error_body(kind, message))


def error_body(kind: str, message: str) -> bytes:
    """One body that the OpenAI, Anthropic, Google and AWS SDKs all find the message in."""
    return dump({"type": "error", "error": {"type": kind, "code": kind, "message": message}, "message": message})


def refusal(status: int, kind: RefusalKind, message: str) -> Answer:
    headers = {"content-type": "application/json", "x-should-retry": "false", "x-amzn-errortype": kind}
    return Answer(Response(status, headers, [error_body(kind, message)]))


def in_pieces(steps: Iterable[Step], chunk: str) -> Iterator[Step]:
    """Cut the bytes anew, without regard to events. Whatever is due before a pause still goes out before it."""
    if chunk == "event":
        yield from steps
        return
    sizes = _piece_sizes(chunk)
    size, pending = next(sizes), b""
    for step in steps:
        if isinstance(step, bytes):
            data, start = pending + step, 0
            while len(data) - start >= size:
                yield data[start : start + size]
                start, size = start + size, next(sizes)
            pending = data[start:]
            continue
        if pending:
            yield pending
            pending = b""
        yield step
    if pending:
        yield pending


def _piece_sizes(chunk: str) -> Iterator[int]:
    if not chunk.startswith("random"):
        return repeat(1 if chunk == "byte" else int(chunk))
    generator = Random(int(chunk.partition(":")[2] or 0))
    return iter(lambda: generator.randint(1, _LARGEST_RANDOM_PIECE), None)
