"""Conversations that are no WebSocket: an HTTP/2 call in which both sides may speak at once, and a child's pipes."""

from abc import ABC, abstractmethod

from replayer.capture.exchange import Exchange
from replayer.capture.order import Timed
from replayer.cassette import Close, Ending, grpc


class ConversingExchange(Exchange, ABC):
    _has_client_ended = False

    def add_sent(self, at: float, piece: bytes) -> None:
        """An empty piece is the client's end, which some releases of mitmproxy report twice."""
        if not self._has_client_ended:
            self._has_client_ended = not piece
            self._take_sent(at, piece)
            if not piece and self._has_conversed:
                self.add_frame(at, grpc.END)

    def finish(self, at: float | None, end: Ending, close: Close | None = None) -> Timed:
        if self._frames is None:
            return super().finish(at, end)
        # The head often follows the client's first messages, and no wait may be negative.
        self._answered = min([self._answered, *self._times[:1]])
        if end == "abandoned" and self._frames[-1:] == [grpc.END]:
            # Whether a client gets to say this just before it leaves is a matter of chance.
            del self._frames[-1], self._times[-1]
        close = Close("client" if end == "abandoned" else "server", grpc.DROPPED if end == "cut" else 1000)
        return super().finish(at, end, close)

    @property
    def _has_conversed(self) -> bool:
        return self._frames is not None

    @abstractmethod
    def _take_sent(self, at: float, piece: bytes) -> None:
        """Add the client frames that a piece completes."""


class ChildExchange(Exchange):
    """The lines of a program that `stdio` names."""

    @property
    def _has_conversed(self) -> bool:
        return True
