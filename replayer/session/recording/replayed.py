"""The calls that `record` has answered from a cassette: what they rule out, and what a new recording keeps of them."""

from typing import NamedTuple

from msgspec.structs import replace

from replayer.attempts import Reuse
from replayer.cassette import Interaction, Request
from replayer.cassette.order import bypassing
from replayer.cassette.wire import make_request
from replayer.match.matcher import Recording
from replayer.match.urls import split_origin
from replayer.playback.playback import Playback
from replayer.playback.sent import SentRequest
from replayer.session.recording.reuse import is_reusable, is_stateless, provider_only
from replayer.session.recording.splicing import Piece

LEFT_STATE = "it follows a call that was replayed, and that may have left something at its server"


class ReplayedCall(NamedTuple):
    arrival: int
    request: SentRequest
    # None for a token exchange that got a made-up reply.
    recording: Recording | None
    is_reusable: bool


class Replayed:
    def __init__(self, playback: Playback, upstream: str | None) -> None:
        self._playback = playback
        self._upstream = upstream
        self.calls: list[ReplayedCall] = []
        self._provider_only: list[tuple[bytes, bool]] = []
        # The replies that the client has had since those were last looked for, and whether each may be reused.
        self._unexamined: list[tuple[Interaction, bool]] = []

    def add(self, request: SentRequest, recording: Recording | None) -> None:
        may_reuse = recording is not None and is_reusable(recording.interaction)
        self.calls.append(ReplayedCall(self._playback.request_count, request, recording, may_reuse))
        if recording:
            self.note_reply(recording.interaction, is_reusable=may_reuse)

    def note_reply(self, item: Interaction, *, is_reusable: bool) -> None:
        self._unexamined.append((item, is_reusable))

    def need_of(self, request: Request, sent: bytes) -> tuple[Reuse, str] | None:
        """If a live request needs what was only replayed: how much the next attempt may reuse, and why."""
        self._examine_replies()
        if sources := [is_reused for value, is_reused in self._provider_only if value in sent]:
            reuse = Reuse.NOTHING if any(sources) else Reuse.MODEL_CALLS
            return reuse, "it carries an id or a signature that only the provider can make"
        origin = split_origin(request.url)[0]
        writes = (item for item in self.calls if not item.is_reusable and item.request.method != "GET")
        if any(split_origin(item.request.url)[0] == origin for item in writes) and not is_stateless(request):
            return Reuse.MODEL_CALLS, LEFT_STATE
        return None

    def pieces(self) -> list[Piece]:
        """A reused call is taken as it went in this run, so that it is scrubbed together with the live ones."""
        fill = self._playback.recordings.comparer.bindings.fill_response
        recordings, pieces = self._playback.recordings.all, []
        unplayed = {item.number - 1 for item in recordings if not item.played}
        items = bypassing([item.interaction for item in recordings], unplayed)
        for arrival, sent, recording, may_reuse in self.calls:
            if recording:
                item = items[recording.number - 1]
                if may_reuse and item.response:
                    request = make_request(sent.method, self._url_of(sent, item), sent.headers, sent.body)
                    item = replace(item, request=request, response=fill(item.response))
                pieces.append(Piece(arrival, recording.number, item))
        return pieces

    def _examine_replies(self) -> None:
        new, self._unexamined = self._unexamined, []
        for is_reused in (True, False):
            items = [item for item, may_reuse in new if may_reuse == is_reused]
            self._provider_only += [(value, is_reused) for value in provider_only(items)] if items else []

    def _url_of(self, sent: SentRequest, recorded: Interaction) -> str:
        """A request to a base URL has no origin of its own."""
        if split_origin(sent.url)[0]:
            return sent.url
        return (self._upstream.rstrip("/") if self._upstream else split_origin(recorded.request.url)[0]) + sent.url
