"""What the shortcuts share."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Protocol, cast

from replayer.cassette import Response, headers_from
from replayer.hosts.way_out import Target
from replayer.playback.sent import SentRequest
from replayer.portable.director import director
from replayer.portable.dns import is_stand_in

if TYPE_CHECKING:
    from replayer.server.receivers import Refuser
    from replayer.session.session import Session


class Guard(Protocol):
    has_replayed: bool

    def receiver(self) -> Session | Refuser | None: ...

    def session(self) -> Session | None: ...

    def announce(self, method: str, host: str, port: int, path: str) -> bool: ...

    def real_environ(self) -> Mapping[str, str]: ...


def own_guard() -> Guard | None:
    """None in a forked child, and for Replayer's own connections."""
    found = director()
    return cast(Guard, found) if hasattr(found, "receiver") else None


def ready_reply(
    guard: Guard | None, method: str, target: Target, headers: Sequence[tuple[Any, Any]], body: bytes
) -> Response | None:
    """The recorded reply to a plain request, where it is a success with nothing to wait for."""
    session = guard.session() if guard else None
    if session is None or session.may_go_live or not session.rules.captures(target.host, target.port):
        return None
    if is_stand_in(target.host):  # The socket puts the name back.
        return None
    # Clients check and encode a head as they write it, and each in its own way.
    if not all(_is_plain_line(*line) for line in headers):
        return None
    url = f"{target.scheme}://{target.authority}{target.path}"
    request = SentRequest(method, url, headers_from(headers), body)
    # Another host there makes it another request, and the others need a conversation with the server.
    if request.headers.setdefault("host", target.authority) != target.authority:
        return None
    if request.headers.get("content-length", "0") != str(len(body)):
        return None
    return session.playback.answer_at_once(request) if _NEED_A_SERVER.isdisjoint(request.headers) else None


def _is_plain_line(name: object, value: object) -> bool:
    is_plain_value = isinstance(value, str) and value.isascii() and value.isprintable() and value == value.strip()
    return is_plain_value and isinstance(name, str) and _PLAIN_NAME.fullmatch(name) is not None


_PLAIN_NAME = re.compile(r"[\w.-]+", re.ASCII)
_NEED_A_SERVER = frozenset({"upgrade", "expect", "transfer-encoding", "content-encoding"})
