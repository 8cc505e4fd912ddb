"""Either end of an HTTP/2 connection, on the h2 library, with streams that a task can read and write."""

import asyncio
from collections import deque
from collections.abc import Callable, Coroutine
from contextlib import suppress
from typing import Any, cast

from h2 import events
from h2.config import H2Configuration
from h2.connection import H2Connection
from h2.errors import ErrorCodes
from h2.exceptions import ProtocolError, StreamClosedError
from h2.settings import SettingCodes, Settings
from hyperframe.frame import Frame, GoAwayFrame, RstStreamFrame

from replayer.cassette import Headers
from replayer.cassette.limits import MAX_HEADERS
from replayer.cassette.wire import HeaderLines, decode_headers, encode_headers

_STREAM_WINDOW = 1 << 20
# So large that a stream which nobody reads holds up no other.
_CONNECTION_WINDOW = 1 << 30
_MOST_STREAMS = 10_000


class Reset(Exception):
    """The other end has reset the stream, or the connection is gone."""


class Stream:
    """Writing to one that is closed does nothing, so that what has come on it can still be read."""

    def __init__(self, link: "Link", number: int) -> None:
        # With the pseudo-headers. Empty until they have come.
        self.head: Headers = {}
        self.trailers: Headers = {}
        # The other end has sent all that it will, and perhaps nothing but its head.
        self.has_ended = self.is_only_head = False
        self.has_sent_head = False
        self.is_closed = False
        self.reset_code: int | None = None
        self.on_reset: Callable[[], None] = lambda: None
        self._link = link
        self._h2 = link.h2
        self._number = number
        self._unread: deque[events.DataReceived] = deque()
        self._waiters: set[asyncio.Future[None]] = set()

    @property
    def is_drained(self) -> bool:
        return self.has_ended and not self._unread

    async def read_head(self) -> Headers:
        await self._until(lambda: self.head)
        if not self.head:
            raise Reset
        return self.head

    async def read(self) -> bytes:
        """The next piece of the body, or nothing at its end."""
        await self._until(lambda: self._unread or self.has_ended)
        if not (self._unread or self.has_ended):
            raise Reset
        return self._take_unread()

    def send_head(self, headers: Headers, *, ends: bool = False) -> None:
        self.has_sent_head = True
        self._do(self._h2.send_headers, encode_headers(headers), end_stream=ends)

    async def send(self, data: bytes) -> None:
        """Write no faster than the other end reads."""
        rest = memoryview(data)
        while rest:
            await self._until(lambda: self._room() > 0)
            if self.is_closed:
                return
            size = min(self._room(), self._h2.max_outbound_frame_size)
            self._do(self._h2.send_data, bytes(rest[:size]))
            rest = rest[size:]

    def end(self, trailers: Headers) -> None:
        if trailers:
            self.send_head(trailers, ends=True)
        else:
            self._do(self._h2.end_stream)

    def close(self, code: int = ErrorCodes.NO_ERROR) -> None:
        """Resets it, unless both ends have finished."""
        self._do(self._h2.reset_stream, code)
        self.is_closed = True
        self._link.streams.pop(self._number, None)
        self._take_unread()
        self.wake()

    def cut(self) -> None:
        self.close(ErrorCodes.INTERNAL_ERROR)

    def cancel(self) -> None:
        self.close(ErrorCodes.CANCEL)

    async def while_open(self, work: Coroutine[Any, Any, None]) -> None:
        """Do `work`, but give it up if the stream closes."""
        working, closing = asyncio.ensure_future(work), asyncio.ensure_future(self._until(lambda: False))
        try:
            await asyncio.wait([working, closing], return_when=asyncio.FIRST_COMPLETED)
            if working.done():
                working.result()
        finally:
            working.cancel()
            closing.cancel()

    def take(self, event: events.Event) -> None:
        match event:
            case events.RequestReceived() | events.ResponseReceived():
                self.head = decode_headers(cast(HeaderLines, event.headers))
                self.is_only_head = event.stream_ended is not None
            case events.DataReceived() if event.data:
                self._unread.append(event)
            case events.TrailersReceived():
                self.trailers = decode_headers(cast(HeaderLines, event.headers))
            case events.StreamEnded():
                self.has_ended = True
            case events.StreamReset():
                self.reset_code = event.error_code
                self.lose()
        self.wake()

    def lose(self) -> None:
        if not self.is_closed:
            self.is_closed = True
            self.on_reset()
            self.wake()

    def wake(self) -> None:
        for waiter in self._waiters:
            if not waiter.done():
                waiter.set_result(None)

    async def _until(self, is_ready: Callable[[], object]) -> None:
        while not (self.is_closed or is_ready()):
            self._waiters.add(waiter := asyncio.get_running_loop().create_future())
            try:
                await waiter
            finally:
                self._waiters.discard(waiter)

    def _take_unread(self) -> bytes:
        pieces, self._unread = self._unread, deque()
        if size := sum(piece.flow_controlled_length for piece in pieces):
            with suppress(ProtocolError):  # The connection has ended.
                self._h2.acknowledge_received_data(size, self._number)
            self._link.flush()
        return b"".join(piece.data for piece in pieces)

    def _room(self) -> int:
        return self._h2.local_flow_control_window(self._number)

    def _do(self, action: Callable[..., None], *arguments: object, **options: object) -> None:
        if not self.is_closed:
            with suppress(StreamClosedError):
                action(self._number, *arguments, **options)
            self._link.flush()


class GracefulConnection(H2Connection):
    """h2 ends everything on any GOAWAY. One with no error only refuses the requests after its last (RFC 9113, 6.8).

    The recorder's class of this name has the same rule, since the two packages can't import each other.
    """

    def _receive_goaway_frame(self, frame: GoAwayFrame) -> tuple[list[Frame], list[events.Event]]:
        if frame.error_code != ErrorCodes.NO_ERROR:
            return super()._receive_goaway_frame(frame)
        requests = self.streams.items() if self.config.client_side else ()
        refused = [number for number, stream in requests if number > frame.last_stream_id and stream.open]
        resets = [RstStreamFrame(number, ErrorCodes.REFUSED_STREAM) for number in refused]
        return [], [event for reset in resets for event in self._receive_rst_stream_frame(reset)[1]]


class Link:
    def __init__(self, write: Callable[[bytes], None], on_request: Callable[[Stream], None] | None = None) -> None:
        """With `on_request`, this is the server's end."""
        is_client = on_request is None
        self.h2 = GracefulConnection(H2Configuration(client_side=is_client))
        self.h2.local_settings = Settings(
            client=is_client,
            initial_values={
                SettingCodes.INITIAL_WINDOW_SIZE: _STREAM_WINDOW,
                SettingCodes.MAX_CONCURRENT_STREAMS: _MOST_STREAMS,
                SettingCodes.MAX_HEADER_LIST_SIZE: MAX_HEADERS,
                SettingCodes.ENABLE_PUSH: 0,
            },
        )
        self.h2.decoder.max_header_list_size = MAX_HEADERS
        self.streams: dict[int, Stream] = {}
        self._write = write
        self._on_request = on_request
        self.h2.initiate_connection()
        self.h2.increment_flow_control_window(_CONNECTION_WINDOW)
        self.flush()

    def open_stream(self) -> Stream:
        number = self.h2.get_next_available_stream_id()
        return self.streams.setdefault(number, Stream(self, number))

    def receive(self, data: bytes) -> bool:
        """Returns whether the connection can go on. Raises ProtocolError for what is no HTTP/2."""
        try:
            happened = self.h2.receive_data(data)
        finally:
            self.flush()
        for event in happened:
            number = getattr(event, "stream_id", 0)
            if isinstance(event, events.ConnectionTerminated):
                return False
            if isinstance(event, events.RequestReceived) and self._on_request:
                self.streams[number] = Stream(self, number)
                self.streams[number].take(event)
                self._on_request(self.streams[number])
            elif stream := self.streams.get(number):
                stream.take(event)
            elif isinstance(event, events.DataReceived):
                self.h2.acknowledge_received_data(event.flow_controlled_length, number)
            elif isinstance(event, events.WindowUpdated | events.RemoteSettingsChanged) and not number:
                for stream in self.streams.values():
                    stream.wake()
        return True

    def lose(self) -> None:
        for stream in tuple(self.streams.values()):
            stream.lose()

    def flush(self) -> None:
        if data := self.h2.data_to_send():
            self._write(data)
