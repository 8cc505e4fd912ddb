"""What the program under test really sent."""

from replayer.cassette import Frame, Request


class SentRequest(Request):
    """A request, or a WebSocket handshake with the frames that the client has sent on that connection."""

    frames: list[Frame] | None = None
    # The client closed the connection before the reply had ended.
    hung_up: bool = False

    @property
    def is_websocket(self) -> bool:
        return self.frames is not None

    def __repr__(self) -> str:
        # Assertions print this, and headers and queries hold live credentials.
        return f"<SentRequest {self.method} {self.path}>"
