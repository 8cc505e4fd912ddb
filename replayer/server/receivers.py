"""Whom a gate hands its traffic to."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from typing import TYPE_CHECKING, NamedTuple, Protocol

from replayer.cassette import Request, Response
from replayer.hosts.rules import HostRules
from replayer.playback.sent import SentRequest

if TYPE_CHECKING:
    from replayer.playback.playback import Playback
    from replayer.scrub.secrets.commands import ChildSecrets

NO_TEST = "replayer: no test with a cassette is running"

Address = tuple[str, int]
# Starts answering a request of the control API, and returns None for any other.
Control = Callable[[SentRequest], Future[Response] | None]
# Takes one of the reports that recorder/pipe.py lists, as its kind, its time and its details.
Report = Callable[..., None]


def not_http(host: str, port: int) -> str:
    return f"{host}:{port} is not an HTTP server, and was not reached. To allow it, list it in `passthrough`."


class Receiver(Protocol):
    """A session, as the server sees it."""

    rules: HostRules
    playback: Playback

    @property
    def may_record(self) -> bool: ...

    @property
    def recorder_port(self) -> int | None:
        """Where captured connections go, if not to the playback."""

    def record_child(self, request: Request, secrets: ChildSecrets, at: float) -> Report:
        """Start recording the conversation with a program that `stdio` names. Raises if it must not be run."""


class Refuser(NamedTuple):
    """For a caller that has no session, and may not reach what `rules` capture either."""

    rules: HostRules
    # Given the host, notes the attempt and returns the explanation.
    refuse: Callable[[str], str]


# Finds the receiver of a caller, by its token. None lets the caller through to the network.
Admit = Callable[[str], Receiver | Refuser | None]


class Caller(NamedTuple):
    """Who opened a connection."""

    token: str
    is_child: bool


class Client(Protocol):
    """A connection that is open at a gate."""

    def belongs_to(self, receiver: Receiver) -> bool: ...

    def gets_past(self, rules: HostRules) -> bool:
        """Whether it could carry requests that `rules` capture to a real server."""

    def abort(self) -> None: ...


class GateState:
    """What the connections of one gate share."""

    def __init__(
        self,
        admit: Admit,
        answer_question: Callable[[str], str],
        environ: Callable[[], Mapping[str, str]],
        *,
        keep_alive: Callable[[Caller], bool],
        control: Control | None,
    ) -> None:
        self.admit = admit
        self.answer_question = answer_question
        # The real environment, which names the company proxy.
        self.environ = environ
        self.keep_alive = keep_alive
        self.control = control
        self.port = 0
        self.clients: set[Client] = set()
        # Each is done once a client that was asked to leave has done so.
        self.partings: set[asyncio.Future[None]] = set()
        # Counts whatever happens, so that a wait can tell when all is quiet.
        self.activity = 0
