"""A gRPC call, put together from the recorder's reports, with its messages as JSON."""

from replayer.capture.conversations import ConversingExchange
from replayer.capture.order import Timed
from replayer.cassette import Close, Ending, Frame, Headers, grpc
from replayer.cassette.wire import HeaderLines, decode_headers, encode_headers, make_request
from replayer.grpc import messages, methods

# What a client makes of a reply that is not gRPC, as from a load balancer.
_STATUS_NAMES = {
    400: "INTERNAL",
    401: "UNAUTHENTICATED",
    403: "PERMISSION_DENIED",
    404: "UNIMPLEMENTED",
    **dict.fromkeys((429, 502, 503, 504), "UNAVAILABLE"),
}


class GrpcExchange(ConversingExchange):
    def __init__(self, url: str, headers: Headers, body: bytes, started: float) -> None:
        notes = headers.get(grpc.NOTE, "").split()
        request = make_request("POST", url, messages.opened_metadata(headers), b"")
        self._method = next(filter(None, map(methods.lent.get, notes)), None)
        self._sent = grpc.MessageReader(headers)
        self._received: grpc.MessageReader | None = None
        self.client_streams = grpc.CLIENT_STREAMS in notes
        if not self.client_streams:
            request.body = self._request_json(self._sent.only_message(body))
        super().__init__(request, started, "", self.client_streams)

    def _take_sent(self, at: float, piece: bytes) -> None:
        for message in self._sent.feed(piece):
            self.add_frame(at, Frame("client", self._request_json(message)))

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
        if self.client_streams and self.status is None:
            self.add_head(self._started, 200, encode_headers({"content-type": grpc.MEDIA_TYPE}), None)
        self.trailers = messages.opened_metadata(self.trailers)
        timed = super().finish(at, end)
        if self._method:
            said = [self.request.body, bytes(self._body), *(frame.data for frame in self._frames or ())]
            timed.interaction.types = methods.types_of(self._method, said)
        return timed

    def _request_json(self, message: bytes) -> bytes:
        return messages.to_json(message, self._method and self._method.request_type)
