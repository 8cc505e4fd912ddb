"""A gRPC call, put together from the recorder's reports, with its messages as JSON."""

from replayer.capture.exchange import Exchange
from replayer.capture.order import Timed
from replayer.cassette import Close, Ending, Frame, Headers, grpc, messages, methods
from replayer.cassette.wire import HeaderLines, decode_headers, encode_headers, make_request

# What a client makes of a reply that is not gRPC, as from a load balancer.
_STATUS_NAMES = {
    400: "INTERNAL",
    401: "UNAUTHENTICATED",
    403: "PERMISSION_DENIED",
    404: "UNIMPLEMENTED",
    **dict.fromkeys((429, 502, 503, 504), "UNAVAILABLE"),
}


class GrpcExchange(Exchange):
    def __init__(self, url: str, headers: Headers, body: bytes, started: float) -> None:
        notes = headers.get(grpc.NOTE, "").split()
        request = make_request("POST", url, messages.opened_metadata(headers), b"")
        self._method = next(filter(None, map(methods.lent.get, notes)), None)
        self._sent = grpc.MessageReader(headers)
        self._has_client_ended = False
        self._received: grpc.MessageReader | None = None
        self.client_streams = grpc.CLIENT_STREAMS in notes
        if not self.client_streams:
            request.body = self._request_json(self._sent.only_message(body))
        super().__init__(request, started, "", self.client_streams)

    def add_sent(self, at: float, piece: bytes) -> list[Frame]:
        """The client frames that a piece completes. An empty piece is the client's end."""
        frames = [Frame("client", self._request_json(message)) for message in self._sent.feed(piece)]
        # Some releases of mitmproxy report the end twice.
        if not (piece or self._has_client_ended):
            frames, self._has_client_ended = [grpc.END], True
        for frame in frames:
            self.add_frame(at, frame)
        return frames

    def add_head(self, at: float, status: int, lines: HeaderLines, reason: bytes | None) -> None:
        headers = messages.opened_metadata(decode_headers(lines))
        if status == 200 and grpc.is_grpc(headers):
            self._received = grpc.MessageReader(headers)
        elif "grpc-status" not in headers:
            headers |= grpc.status_headers(_STATUS_NAMES.get(status, "UNKNOWN"))
        super().add_head(at, status, encode_headers(headers), None)

    def add_piece(self, at: float, piece: bytes) -> None:
        method = self._method
        for message in self._received.feed(piece) if self._received else ():
            text = messages.to_json(message, method and method.reply_type)
            if self.client_streams:
                self.add_frame(at, Frame("server", text))
            else:
                super().add_piece(at, text if method and not method.server_streams else text + b"\n")

    def finish(self, at: float | None, end: Ending, close: Close | None = None) -> Timed:
        self.trailers = messages.opened_metadata(self.trailers)
        timed = super().finish(at, end, self._conclude(end))
        if self._method:
            said = [self.request.body, bytes(self._body), *(frame.data for frame in self._frames or ())]
            timed.interaction.types = methods.types_of(self._method, said)
        return timed

    @property
    def _has_conversed(self) -> bool:
        return self.client_streams

    def _conclude(self, end: Ending) -> Close | None:
        """Who ended a conversation. Its frames need a reply to belong to, even where no head came."""
        if self._frames is None:
            return None
        if self.status is None:
            super().add_head(self._started, 200, encode_headers({"content-type": grpc.MEDIA_TYPE}), None)
        # The head often follows the client's first messages, and no wait may be negative.
        self._answered = min([self._answered, *self._times[:1]])
        if end == "abandoned" and self._frames[-1:] == [grpc.END]:
            # Whether a client gets to say this just before it leaves is a matter of chance.
            del self._frames[-1], self._times[-1]
        return Close("client" if end == "abandoned" else "server", grpc.DROPPED if end == "cut" else 1000)

    def _request_json(self, message: bytes) -> bytes:
        return messages.to_json(message, self._method and self._method.request_type)
