"""An HTTP/2 call that is not gRPC, and whose request went out as a stream."""

from replayer.capture.conversations import ConversingExchange
from replayer.capture.order import Timed
from replayer.cassette import Close, Ending, Frame, Headers, Sender, aws, media_type, streams
from replayer.cassette.limits import MAX_BODY, check_size
from replayer.cassette.wire import HeaderLines, decompressed, make_request
from replayer.protocols.aws_messages import EventReader


class DuplexExchange(ConversingExchange):
    """A conversation if the reply begins before the request has ended. Otherwise it was only a slow request."""

    def __init__(self, method: str, url: str, headers: Headers, started: float) -> None:
        super().__init__(make_request(method, url, headers, b""), started, "", True)
        self._sent_headers = headers
        self._client, self._server = _Side("client", headers), _Side("server", {})
        # What the client sent while it was open which of the two this is. Signed events never make a request.
        self._early = None if media_type(headers) == aws.MEDIA_TYPE else bytearray()

    def add_head(self, at: float, status: int, lines: HeaderLines, reason: bytes | None) -> None:
        super().add_head(at, status, lines, reason)
        self._server = _Side("server", self._headers)
        if self._early is not None:
            early, self._early = bytes(self._early), None
            self._add(at, self._client.feed(early))

    def add_piece(self, at: float, piece: bytes) -> None:
        if self._has_conversed:
            self._add(at, self._client.end_turn() + self._server.feed(self._decode(piece)))
        else:
            super().add_piece(at, piece)

    def finish(self, at: float | None, end: Ending, close: Close | None = None) -> Timed:
        if self._has_conversed:
            if self.status is None:
                # Its frames need a reply to belong to.
                self.add_head(self._started, 200, (), None)
            self._add(max([self._answered, *self._times[-1:]]), self._client.end_turn() + self._server.end())
        return super().finish(at, end)

    def _take_sent(self, at: float, piece: bytes) -> None:
        if self._early is None:
            self._add(at, self._server.end_turn() + self._client.feed(piece) if piece else self._last_words())
        elif piece:
            self._early += piece
            check_size(len(self._early), MAX_BODY, "a request's body")
        else:
            self.request.body = decompressed(self._sent_headers, bytes(self._early))
            self._early = self._frames = None

    def _last_words(self) -> list[Frame]:
        return self._server.end_turn() + self._client.end()

    def _add(self, at: float, frames: list[Frame]) -> None:
        for frame in frames:
            self.add_frame(at, frame)


class _Side:
    """Cuts one side's bytes into messages: by the events of its content type, or else by its lines and its turns."""

    def __init__(self, sender: Sender, headers: Headers) -> None:
        self._sender = sender
        self._framing = streams.framing_of(media_type(headers), "", b"")
        self._events = EventReader(sender) if self._framing == "aws" else None
        self._unread = bytearray()

    def feed(self, data: bytes) -> list[Frame]:
        if self._events:
            return self._events.feed(data)
        self._unread += data
        check_size(len(self._unread), MAX_BODY, "a message")
        if self._framing is None:
            return self.end() if data.endswith(b"\n") else []
        # With a byte more, the last chunk is always the unfinished one.
        *whole, rest = streams.split(self._framing, bytes(self._unread) + b" ")
        self._unread[:] = rest[:-1]
        return [streams.bare_frame(self._sender, message) for message in whole]

    def end_turn(self) -> list[Frame]:
        return [] if self._framing else self.end()

    def end(self) -> list[Frame]:
        if self._events:
            # Half of a client's event would hold its signature.
            is_kept = self._sender == "server" and self._events.unread
            return [Frame(self._sender, self._events.unread, binary=True)] if is_kept else []
        rest, self._unread = bytes(self._unread), bytearray()
        # JSON lines are kept apart, so that a difference has a path.
        messages = streams.split("ndjson", rest) if streams.framing_of("", "", rest) == "ndjson" else [rest]
        return [streams.bare_frame(self._sender, message) for message in messages if message]
