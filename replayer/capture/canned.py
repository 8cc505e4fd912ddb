"""A stand-in provider that gives every LLM call the same reply, in the caller's own protocol."""

import threading
from contextlib import suppress
from itertools import count
from typing import Self

from websockets.exceptions import ConnectionClosed
from websockets.sync.server import ServerConnection, serve

from replayer.capture.routing import refuse
from replayer.cassette import Request, Response
from replayer.cassette.limits import MAX_BODY
from replayer.errors import UsageError
from replayer.protocols.build import asks_for_reply, build_frames, build_response, builder_of, routine_frames, socket_of
from replayer.protocols.reply import Reply


class CannedProvider:
    def __init__(self, text: str) -> None:
        self._reply = Reply(text)
        self._serials = count()
        # mitmproxy can relay a WebSocket, but not answer one.
        self._sockets = serve(self._converse, "127.0.0.1", 0, max_size=MAX_BODY)

    def __enter__(self) -> Self:
        threading.Thread(target=self._sockets.serve_forever, daemon=True).start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._sockets.shutdown()

    def answer(self, request: Request, is_websocket: bool) -> Response | str:
        if is_websocket and (builder := builder_of(request)) and builder.socket:
            return f"http://127.0.0.1:{self._sockets.socket.getsockname()[1]}"
        try:
            return build_response(self._reply, request, serial=next(self._serials))
        except UsageError:
            return refuse(404, "--reply answers only calls to an LLM")

    def _converse(self, connection: ServerConnection) -> None:
        assert connection.request
        request = Request("GET", connection.request.path)
        sent = None
        with suppress(ConnectionClosed):
            while True:
                for frame in self._frames(request, sent):
                    connection.send(frame, text=not socket_of(request).is_binary)
                sent = connection.recv(decode=False)

    def _frames(self, request: Request, sent: bytes | None) -> list[bytes]:
        if sent and asks_for_reply(request, sent):
            return build_frames(self._reply, request, sent, serial=next(self._serials))
        return routine_frames(request, sent)
