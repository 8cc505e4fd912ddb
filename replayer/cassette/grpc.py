"""gRPC's framing and statuses. In the model, each message is a JSON object, and a stream has one on each line."""

from urllib.parse import unquote

from replayer.cassette import stdio
from replayer.cassette.compression import Decoder
from replayer.cassette.limits import MAX_BODY, check_size
from replayer.cassette.model import Frame, Headers, Interaction, Response, media_type
from replayer.errors import CassetteError

MEDIA_TYPE = "application/grpc"
# The client says that it will send no more messages.
END = Frame("client", b'{"@end":true}')
# The code of a conversation's `close` where the connection was lost, as for a WebSocket.
DROPPED = 1006
# The gate tells the capture in this header what it knows of any HTTP/2 call: the word below, and the key of a lent
# `Method`. No provider sees it.
NOTE = "replayer-grpc"
CLIENT_STREAMS = "conversation"

STATUS_NAMES = (
    *("OK", "CANCELLED", "UNKNOWN", "INVALID_ARGUMENT", "DEADLINE_EXCEEDED", "NOT_FOUND", "ALREADY_EXISTS"),
    *("PERMISSION_DENIED", "RESOURCE_EXHAUSTED", "FAILED_PRECONDITION", "ABORTED", "OUT_OF_RANGE", "UNIMPLEMENTED"),
    *("INTERNAL", "UNAVAILABLE", "DATA_LOSS", "UNAUTHENTICATED"),
)
_PREFIX = 5


def is_grpc(headers: Headers) -> bool:
    """gRPC-Web is ordinary HTTP, and does not count."""
    return media_type(headers).partition("+")[0] == MEDIA_TYPE


def kind_of(item: Interaction) -> str:
    """What to call an interaction, in front of its URL."""
    return {"grpc": "gRPC", "websocket": "WebSocket"}.get(transport_of(item), item.request.method)


def transport_of(item: Interaction) -> str:
    if is_grpc(item.request.headers):
        return "grpc"
    if item.request.url.startswith(stdio.SCHEME):
        return "stdio"
    return "http" if item.frames is None else "websocket" if item.request.method == "GET" else "duplex"


def status_headers(name: str) -> Headers:
    return {"grpc-status": str(STATUS_NAMES.index(name))}


def failure_of(response: Response) -> tuple[str, str] | None:
    """The name and the message of a status other than OK. A call that fails at once has them in its head."""
    ending = response.trailers or response.headers
    if (code := ending.get("grpc-status", "0")) == "0":
        return None
    is_known = code.isdecimal() and int(code) < len(STATUS_NAMES)
    return STATUS_NAMES[int(code)] if is_known else "UNKNOWN", unquote(ending.get("grpc-message", ""))


def framed(message: bytes) -> bytes:
    return b"\0%b%b" % (len(message).to_bytes(4), message)


class MessageReader:
    """Cuts one side's bytes into messages, and decompresses those."""

    def __init__(self, headers: Headers) -> None:
        self._coding = headers.get("grpc-encoding", "")
        self._unread = bytearray()

    @property
    def is_mid_message(self) -> bool:
        return bool(self._unread)

    def feed(self, data: bytes) -> list[bytes]:
        unread, messages = self._unread, []
        unread += data
        while len(unread) >= _PREFIX:
            end = _PREFIX + int.from_bytes(unread[1:_PREFIX])
            check_size(end, MAX_BODY, "a gRPC message")
            if len(unread) < end:
                break
            message = bytes(unread[_PREFIX:end])
            messages.append(Decoder(self._coding)(message) if unread[0] else message)
            del unread[:end]
        return messages

    def only_message(self, body: bytes) -> bytes:
        if len(messages := self.feed(body)) != 1 or self.is_mid_message:
            raise CassetteError("a gRPC request does not hold exactly one message")
        return messages[0]
