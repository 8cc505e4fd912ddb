"""Repairs to mitmproxy's HTTP/2, which takes any GOAWAY for a lost connection and can't pass a refusal on."""

from weakref import WeakSet

from h2.errors import ErrorCodes
from h2.events import Event
from hyperframe.frame import Frame, GoAwayFrame, RstStreamFrame
from mitmproxy import connection
from mitmproxy.proxy import commands, events, layer
from mitmproxy.proxy.layers import http
from mitmproxy.proxy.layers.http import _http2, _http_h2
from mitmproxy.proxy.layers.http._base import ReceiveHttp
from mitmproxy.proxy.layers.http._events import ResponseProtocolError

# mitmproxy's words for a request that the provider has not begun on, so that it is safe to send again.
REFUSED = "stream reset by client (REFUSED_STREAM)"
# What the client gets for each. Node would take a cancelled reply for a whole one.
_RESETS = {REFUSED: ErrorCodes.REFUSED_STREAM, "stream reset by client (CANCEL)": ErrorCodes.INTERNAL_ERROR}

_going_away: WeakSet[connection.Connection] = WeakSet()


class GracefulConnection(_http_h2.BufferedH2Connection):
    """A GOAWAY with no error only refuses the requests after its last. The gate's class of this name is its twin."""

    is_going_away = False

    def _receive_goaway_frame(self, frame: GoAwayFrame) -> tuple[list[Frame], list[Event]]:
        if frame.error_code != ErrorCodes.NO_ERROR:
            return super()._receive_goaway_frame(frame)
        self.is_going_away = True
        requests = self.streams.items() if self.config.client_side else ()
        refused = [number for number, stream in requests if number > frame.last_stream_id and stream.open]
        resets = [RstStreamFrame(number, ErrorCodes.REFUSED_STREAM) for number in refused]
        return [], [event for reset in resets for event in self._receive_rst_stream_frame(reset)[1]]


class GetHttpConnection(http.GetHttpConnection):
    def connection_spec_matches(self, connection: connection.Connection) -> bool:
        return connection not in _going_away and super().connection_spec_matches(connection)


class Http2Client(_http2.Http2Client):
    h2_conn: GracefulConnection

    def _handle_event(self, event: events.Event) -> layer.CommandGenerator[None]:
        yield from super()._handle_event(event)
        # These were waiting for a free stream, and none will come.
        while self.h2_conn.is_going_away and self.stream_queue:
            yield ReceiveHttp(
                ResponseProtocolError(self.stream_queue.popitem()[0], REFUSED, self.ReceiveProtocolError.code)
            )

    def _handle_event2(self, event: events.Event) -> layer.CommandGenerator[None]:
        yield from super()._handle_event2(event)
        if self.h2_conn.is_going_away:
            _going_away.add(self.conn)
            self.provisional_max_concurrency = -1


class Http2Server(_http2.Http2Server):
    def _handle_event(self, event: events.Event) -> layer.CommandGenerator[None]:
        if (
            isinstance(event, ResponseProtocolError)
            and event.message in _RESETS
            and not self.is_closed(event.stream_id)
        ):
            self.h2_conn.reset_stream(event.stream_id, _RESETS[event.message])
            yield commands.SendData(self.conn, self.h2_conn.data_to_send())
        else:
            yield from super()._handle_event(event)
