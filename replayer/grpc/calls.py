"""A gRPC call. One whose client sends a single message is a request like any other, and the rest are conversations."""

import asyncio
from collections import deque
from collections.abc import Iterable
from contextlib import suppress
from urllib.parse import quote

from replayer.cassette import Frame, Headers, Interaction, grpc, jsontext
from replayer.errors import CassetteError
from replayer.grpc import messages, methods
from replayer.playback.conversations import Conversation
from replayer.playback.playback import Playback
from replayer.protocols.loose import obj, string
from replayer.server.http2 import Stream
from replayer.server.http2_conversations import SILENCE, ConversingCall

_SILENCE_OF_A_RECORDED_REQUEST = 2.0
# Clients refuse metadata above 8 KiB, and a character may take nine bytes.
_LONGEST_EXPLANATION = 800
_UNESCAPED = bytes(range(0x20, 0x7F)).replace(b"%", b"")
# For the errors that Replayer makes, which have an HTTP status.
_STATUS_NAMES = {
    400: "INVALID_ARGUMENT",
    401: "UNAUTHENTICATED",
    403: "PERMISSION_DENIED",
    404: "NOT_FOUND",
    408: "DEADLINE_EXCEEDED",
    409: "ABORTED",
    413: "OUT_OF_RANGE",
    429: "RESOURCE_EXHAUSTED",
    501: "UNIMPLEMENTED",
    502: "UNAVAILABLE",
    503: "UNAVAILABLE",
    504: "DEADLINE_EXCEEDED",
    529: "UNAVAILABLE",
}


class GrpcCall(ConversingCall):
    def __init__(self, stream: Stream, url: str, *, is_from_child: bool) -> None:
        super().__init__(stream, url)
        self._is_from_child = is_from_child
        self._reader = grpc.MessageReader(stream.head)
        self._heard: deque[bytes] = deque()
        # None where messages go by field number.
        self._typed: methods.Method | None = None
        self._unsent = b""

    async def read(self, playback: Playback, *, is_live: bool) -> None:
        path = self.request.path
        self.request.headers = messages.opened_metadata(self.request.headers)
        # A cassette that is being mended may still give some of the recording.
        recorded = [] if is_live and not playback.detour else playback.recorded_at(path)
        # The command of `replayer record` or `replayer serve` does not say that it is a child.
        is_own = path in methods.own and not self._is_from_child
        stub = (methods.own if is_own else methods.of_children).get(path)
        self._typed = self._choose_types(stub, recorded, is_own=is_own)
        # A recording that was made without the stub may hold a stream of one message as a plain request.
        if stub and (is_own or all(item.types for item in recorded)):
            self._client_streams = stub.client_streams
        else:
            self._client_streams = not await self._seems_whole(playback, recorded)
        if not self._client_streams:
            while await self._read_piece():
                pass
            message = grpc.MessageReader(self.stream.head).only_message(bytes(self.read_so_far))
            self.request.body = self._as_json(message)
        words = [self._typed and self._typed.lend(), self._client_streams and grpc.CLIENT_STREAMS]
        self.notes = {grpc.NOTE: " ".join(word for word in words if word)}

    async def refuse(self, status: int, explanation: str) -> None:
        self._fail(_STATUS_NAMES.get(status, "INTERNAL"), explanation)

    def drop(self, reason: str) -> None:
        self._fail("UNAVAILABLE", f"replayer: {reason}")

    def _choose_types(
        self, stub: methods.Method | None, recorded: list[Interaction], *, is_own: bool
    ) -> methods.Method | None:
        """A recording keeps the form that it was made in."""
        if any(item.types for item in recorded):
            return stub if is_own and stub and stub.reply_type else methods.recorded_method(recorded)
        if not (said := [message for item in recorded for message in _messages_in(item)]):
            return stub
        if not any(map(messages.has_names, said)):
            return None
        method = stub or methods.own.get(self.request.path)
        if not (method and (method.reply_type or method.request_type)):
            raise CassetteError(
                'its recording names the fields of its messages, but has no "types" for a client like this one. '
                "Record it again"
            )
        return method

    async def _seems_whole(self, playback: Playback, recorded: list[Interaction]) -> bool:
        """For a client whose stub we don't have: whether it sends one message and ends, without a word from us."""
        has_requests = any(item.frames is None for item in recorded)
        has_conversations = any(item.frames is not None for item in recorded)
        if has_conversations and not has_requests:
            return False
        with suppress(TimeoutError):
            while len(self._heard) < 2 and not self.stream.is_drained:
                silence = _SILENCE_OF_A_RECORDED_REQUEST if has_requests else SILENCE
                async with asyncio.timeout(None if self._reader.is_mid_message else silence):
                    self._heard += self._reader.feed(await self._read_piece())
        if len(self._heard) != 1 or not self.stream.is_drained:
            return False
        self.request.body = self._as_json(self._heard[0])
        is_whole = not has_conversations or playback.recording_for(self.request) is not None
        self.request.body = b""
        return is_whole

    def _as_json(self, message: bytes) -> bytes:
        return messages.to_json(message, self._typed and self._typed.request_type)

    async def _hear(self, conversation: Conversation) -> Frame | None:
        while not self._heard:
            if not (data := await self.stream.read()):
                return None
            self._heard += self._reader.feed(data)
        return Frame("client", self._as_json(self._heard.popleft()))

    def _open_reply(self, *, is_optional: bool = False) -> None:
        """Clients retry only the calls that fail with no head of their own, so such a call gets none."""
        fails_at_once = "grpc-status" in self._response.headers or self._response.status != 200
        if not (self.stream.has_sent_head or (is_optional and fails_at_once)):
            self.stream.send_head(messages.closed_metadata(self._head()))

    def _head(self) -> Headers:
        headers = self._response.headers
        media = headers["content-type"] if grpc.is_grpc(headers) else grpc.MEDIA_TYPE
        return {":status": "200"} | headers | {"content-type": media}

    async def _send(self, piece: bytes | Frame) -> None:
        if isinstance(piece, Frame):
            await self._send_messages([piece.data])
        elif self._response.status == 200 and self._response.framing:
            *lines, self._unsent = (self._unsent + piece).split(b"\n")
            await self._send_messages(lines)
        else:
            self._unsent += piece
            if self._response.status == 200 and len(self._unsent) == len(self._response.body):
                whole, self._unsent = self._unsent, b""
                await self._send_messages([whole])

    async def _send_messages(self, texts: Iterable[bytes]) -> None:
        # A script may name its fields where the request's have only numbers.
        method = self._typed or methods.own.get(self.request.path)
        for text in texts:
            message = messages.from_json(text, method and method.reply_type)
            self._open_reply()
            await self.stream.send(grpc.framed(message))

    async def _finish(self) -> None:
        response = self._response
        if "grpc-status" in response.headers:
            self._end(response.headers if self.stream.has_sent_head else self._head())
        elif response.status != 200:
            error = obj(jsontext.parse(response.body))
            await self.refuse(response.status, string(obj(error.get("error", error)).get("message")))
        else:
            self._open_reply()
            self._end(response.trailers or grpc.status_headers("OK"))

    async def _break_off(self, status: int, explanation: str) -> None:
        await self.refuse(status, explanation)

    def _fail(self, status: str, explanation: str) -> None:
        message = quote(explanation[:_LONGEST_EXPLANATION], _UNESCAPED, errors="replace")
        head = {} if self.stream.has_sent_head else {":status": "200", "content-type": grpc.MEDIA_TYPE}
        self._end(head | grpc.status_headers(status) | {"grpc-message": message})

    def _end(self, trailers: Headers) -> None:
        self.stream.end(messages.closed_metadata(trailers))
        self.stream.close()


def _messages_in(item: Interaction) -> list[bytes]:
    if item.frames is not None:
        return [frame.data for frame in item.frames if frame != grpc.END][:2]
    return [item.request.body, *(item.response.chunks[:1] if item.response else ())]
