"""What a client's first bytes show."""

import re
from base64 import b64decode
from typing import Literal, NamedTuple

from replayer.cassette.limits import MAX_HEADERS
from replayer.match.urls import address_of, split_origin
from replayer.portable.dns import without_stand_in
from replayer.server.receivers import Address

REQUEST_LINE = re.compile(rb"([A-Z]+) (\S+) HTTP/1\.\d\r?\n")
_QUESTION = re.compile(rb"((?:STEER|HIDES|GUARDED|RECORDING|ANNOUNCE|TYPES|STDIO|RELAY) \S+ \d{1,5} [ -~]*)\n")
_UNFINISHED_LINE = re.compile(rb"[A-Z]+(?: [^\n]*)?")
_END_OF_HEAD = re.compile(rb"\n\r?\n")
_PROXY_LOGIN = re.compile(rb"\nproxy-authorization: *([ -~]*)", re.IGNORECASE)
_PROXY_HEADERS = re.compile(rb"^proxy-(?:authorization|connection):.*\n", re.IGNORECASE | re.MULTILINE)
_BASIC = re.compile(r"basic ((?:[a-z0-9+/]{4})+(?:[a-z0-9+/]{2,3})?)", re.IGNORECASE)
_SOCKS_GREETINGS = (b"\x05\x01\x00", b"\x05\x01\x02", b"\x05\x02\x00\x02")
_TLS_HANDSHAKE = b"\x16"
_TLS_RECORD_HEAD = 5
# The extension that lists a client's protocols, where the list is HTTP/2 alone or with gRPC's old name for it.
_OFFERS_ONLY_HTTP2 = re.compile(rb"\0\x10\0(?:\x05\0\x03|\x0e\0\x0c\x08grpc-exp)\x02h2")
_GRPC_AGENT = re.compile(rb"\nuser-agent:.*grpc", re.IGNORECASE)
HTTP2_PREFACE = b"PRI * HTTP/2.0\r\n"


class Opening(NamedTuple):
    kind: Literal["http", "connect", "tls", "http2", "socks", "question", "other"]
    data: bytes
    method: str | None = None
    # For a request, without the origin. For a question, all of it.
    target: str = ""
    # Only a client that takes us for a proxy says where it wants to go.
    origin: str = ""
    head: bytes = b""

    @property
    def address(self) -> Address | None:
        host, port = address_of(self.origin)
        return (without_stand_in(host), port) if self.origin else None

    @property
    def needs_http2(self) -> bool:
        return self.kind == "http2" or (self.kind == "tls" and _OFFERS_ONLY_HTTP2.search(self.data) is not None)

    @property
    def is_from_grpc(self) -> bool:
        return self.kind == "connect" and _GRPC_AGENT.search(self.head) is not None

    @property
    def proxy_login(self) -> str | None:
        found = _PROXY_LOGIN.search(self.head)
        return found[1].decode() if found else None

    @property
    def token(self) -> str:
        """A child process says whose it is by the user name in its proxy URL."""
        found = _BASIC.match(self.proxy_login or "") if self.origin else None
        return b64decode(found[1] + "==").partition(b":")[0].decode(errors="replace") if found else ""

    def readdressed(self, target: str, proxy_login: str | None) -> bytes:
        """The same request, for another proxy or for the server itself."""
        first, _, headers = self.head.partition(b"\n")
        line = f"{self.method} {target} ".encode("latin-1") + first.rpartition(b" ")[2] + b"\n"
        login = f"Proxy-Authorization: {proxy_login}\r\n".encode() if proxy_login else b""
        return line + login + _PROXY_HEADERS.sub(b"", headers) + self.data[len(self.head) :]


def read_opening(data: bytes) -> Opening | None:
    """None until there is enough to tell."""
    if line := REQUEST_LINE.match(data):
        if (end := _END_OF_HEAD.search(data)) is None and len(data) <= MAX_HEADERS:
            return None
        method, target, head = line[1].decode(), line[2].decode("latin-1"), data[: end.end() if end else None]
        if method == "CONNECT":
            return Opening("connect", data, origin=f"https://{target}", head=head)
        origin, target = split_origin(target) if "://" in target else ("", target)
        return Opening("http", data, method, target, origin, head)
    if data.startswith(HTTP2_PREFACE):
        return Opening("http2", data)
    if data.startswith(_TLS_HANDSHAKE + b"\x03") and len(data) < _TLS_RECORD_HEAD + int.from_bytes(data[3:5]):
        return None
    if question := _QUESTION.fullmatch(data):
        return Opening("question", data, target=question[1].decode())
    if _UNFINISHED_LINE.fullmatch(data) and len(data) <= MAX_HEADERS:
        return None
    return Opening("tls" if data.startswith(_TLS_HANDSHAKE) else "socks" if data in _SOCKS_GREETINGS else "other", data)
