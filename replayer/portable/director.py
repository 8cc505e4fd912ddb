"""What the hooks ask, and whom."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple


class Stub(NamedTuple):
    """A gRPC client's view of a method. The types are protobuf's classes, or None for messages of another kind."""

    path: str
    client_streams: bool
    server_streams: bool
    reply_type: Any
    request_type: Any = None


class Director:
    """Leaves everything alone. The guard answers in the tests' process, and a `GateClient` in a child."""

    def hides(self, name: str, port: int) -> bool:
        """Whether the caller's traffic to a host is captured, so that its name needs no lookup. Port 0 is any."""
        return False

    def is_marked(self) -> bool:
        """Whether the table's `marked` hooks are in force for the caller."""
        return False

    def is_unmarked(self) -> bool:
        """Whether the caller works for a test or fixture that has nothing to do with Replayer."""
        return False

    def is_guarded(self) -> bool:
        """Whether the caller works for a test that has a cassette."""
        return False

    def caller_token(self) -> str:
        """Tells the caller's test or fixture from the others in this process."""
        return ""

    def is_recording(self) -> bool:
        """Whether what the caller sends may be saved."""
        return False

    def steer(self, host: str, port: int) -> int | None:
        """The loopback port to connect to instead, if any. Raises ConnectionRefusedError to refuse."""
        return None

    def destination(self, host: str, port: int) -> tuple[str, int]:
        """The address that a client asked for, given the one that `steer` may have sent it to."""
        return host, port

    def connected_directly(self, descriptor: int, host: str, port: int) -> None:
        """A client may pool this connection, and reuse it in a later test."""

    def redirected(self, descriptor: int) -> None:
        """This connection goes to the gate, which takes all its requests for the caller's."""

    def may_reuse(self, descriptor: int) -> bool:
        """Whether the caller may send on a connection that is already open."""
        return True

    def announce(self, method: str, host: str, port: int, path: str) -> bool:
        """A request is about to be sent. Returns whether it must not use a connection that is already open."""
        return False

    def note_stub(self, stub: Stub) -> None:
        """A gRPC call or message is about to be sent."""

    def grpc_proxy(self, host: str, own_proxy: str | None) -> str | None:
        """The proxy for a channel, given the one that its options name. That is empty where they turn proxies off."""
        return None

    def grpc_roots(self, own_roots: bytes) -> bytes:
        return own_roots

    def steering(self, environ: Mapping[str, str], *, is_hidden: bool) -> Mapping[str, str]:
        """The variables to add to `environ` for a child of the caller's."""
        return {}

    def gate_for_stdio(self) -> tuple[int, str] | None:
        """The gate's port and the caller's token, if `stdio` may name a child of the caller's."""
        return None

    def native_variables(self) -> Mapping[str, str]:
        """Those to keep in this process's native environment."""
        return {}

    def worker_variables(self) -> Mapping[str, str | None] | None:
        """What another process must take on to do a job as the caller would."""
        return None

    def certificate_file(self) -> str | None:
        """The authority that clients must trust."""
        return None


class _Current:
    director = Director()


current = _Current()
# True around Replayer's own connections and child processes.
exempt: ContextVar[bool] = ContextVar("replayer_exempt", default=False)
_NOBODY = Director()


@contextmanager
def exempted() -> Iterator[None]:
    token = exempt.set(True)
    try:
        yield
    finally:
        exempt.reset(token)


def director() -> Director:
    return _NOBODY if exempt.get() else current.director
