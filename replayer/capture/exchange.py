"""One exchange, put together from the recorder's reports."""

from bisect import bisect_left
from collections.abc import Callable
from itertools import accumulate, pairwise

from msgspec.structs import replace

from replayer.capture.order import Moment, Timed
from replayer.cassette import Close, Ending, Frame, Headers, Interaction, Request, Response
from replayer.cassette.compression import Decoder
from replayer.cassette.limits import MAX_BODY, MAX_HEADERS, check_size
from replayer.cassette.wire import (
    HeaderLines,
    coding_to_undo,
    decode_headers,
    make_response,
    stored_object,
    with_spelling,
)
from replayer.protocols.detect import is_llm_path
from replayer.protocols.fold import is_finished

# A stream that ends this soon after its last event has no wait worth noting.
_PROMPTLY = 0.05


def read_headers(lines: HeaderLines) -> Headers:
    headers = decode_headers(lines)
    check_size(sum(map(len, [*headers, *headers.values()])), MAX_HEADERS, "a set of headers")
    return headers


class Exchange:
    """Times are in seconds, on the recorder's clock."""

    def __init__(self, request: Request, started: float, route: str, is_websocket: bool) -> None:
        self.request = request
        # Where the request went, for messages.
        self.route = route
        self.is_reached = False
        self.on_frame: Callable[[Request, Frame], None] | None = None
        self.status: int | None = None
        self.trailers: Headers = {}
        self._headers: Headers = {}
        self._reason: bytes | None = None
        self._lines: HeaderLines = ()
        self._coding = ""
        self._decode = Decoder("")
        self._compressed = bytearray()
        self._body = bytearray()
        self._frames: list[Frame] | None = [] if is_websocket else None
        self._started = self._answered = started
        # For each piece or frame: when it came and, for a piece, the body's length after it.
        self._times: list[float] = []
        self._lengths: list[int] = []

    @property
    def _has_conversed(self) -> bool:
        return self.status == 101

    def add_head(self, at: float, status: int, lines: HeaderLines, reason: bytes | None) -> None:
        self.status, self._headers, self._answered = status, read_headers(lines), at
        self._reason, self._lines = reason, lines
        self._coding = coding_to_undo(self.request, status, self._headers)
        self._decode = Decoder(self._coding)

    def add_piece(self, at: float, piece: bytes) -> None:
        self._body += self._decode(piece)
        self._compressed += piece if self._coding else b""
        check_size(max(len(self._body), len(self._compressed)), MAX_BODY, "a reply")
        self._times.append(at)
        self._lengths.append(len(self._body))

    def add_frame(self, at: float, frame: Frame) -> None:
        assert self._frames is not None
        self._frames.append(frame)
        self._times.append(at)
        if self.on_frame:
            self.on_frame(self.request, frame)

    def finish(self, at: float | None, end: Ending, close: Close | None = None) -> Timed:
        """`at` is None if it was still open when the recording ended."""
        if self.status is None:
            return self._unanswered(at, end)
        response = make_response(self.request, self.status, self._headers, bytes(self._body))
        if not self._coding and (kept_coding := self._headers.get("content-encoding")):
            response = replace(response, headers=response.headers | {"content-encoding": kept_coding})
        elif self._decode.finished and end != "cut":
            response = replace(response, encoded=stored_object(self.request, self._headers, bytes(self._compressed)))
        response = with_spelling(replace(response, trailers=self.trailers), self._reason, self._lines)
        if self._has_conversed:
            times = self._times
        else:
            # An event's time is that of the piece that completed it.
            times = [self._times[bisect_left(self._lengths, end)] for end in accumulate(map(len, response.chunks))]
            if end == "complete" and self._times and not self._decode.finished:
                end = "cut"
            # The openai SDK hangs up on the last event, often just before the provider ends the body.
            if end == "cut" or (end == "abandoned" and not is_finished(self.request, response)):
                response = replace(response, end=end)
        moments, ended = self._moments(times), None
        if not self._has_conversed and at is not None:
            is_late = at - moments[-1].at > _PROMPTLY
            if is_late and self._may_end_late(response):
                times = [*times, at]
                moments += [] if response.end == "abandoned" else [Moment("end", at)]
            ended = None if response.end == "abandoned" else moments[-1].at
        interaction = Interaction(self.request, response, self._frames, close, self._timing([self._answered, *times]))
        return Timed(interaction, self._started, moments, ended)

    def _unanswered(self, at: float | None, end: Ending) -> Timed:
        timing = [] if at is None else self._timing([at])
        item = Interaction(
            self.request, None, self._frames, timing=timing, unanswered="cut" if end == "cut" else "abandoned"
        )
        return Timed(item, self._started, [] if at is None else [Moment("head", at)], at)

    def _moments(self, times: list[float]) -> list[Moment]:
        is_from_model = self._frames is None and is_llm_path(self.request.path)
        events = (
            Moment(position, at, not is_from_model or position in (0, len(times) - 1))
            for position, at in enumerate(times)
            if not self._frames or self._frames[position].sender == "server"
        )
        return [Moment("head", self._answered), *events]

    def _may_end_late(self, response: Response) -> bool:
        """A client has all of any other reply with its last byte, and may send its next request before the end."""
        return response.end != "complete" or (response.framing is not None and not is_finished(self.request, response))

    def _timing(self, times: list[float]) -> list[int]:
        offsets = [round((at - self._started) * 1000) for at in [self._started, *times]]
        return [later - earlier for earlier, later in pairwise(offsets)]
