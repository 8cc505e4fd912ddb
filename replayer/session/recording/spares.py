"""Once a recording has gone live: the recorded model calls that may still answer in the provider's place."""

from collections.abc import Iterator
from typing import NamedTuple

from msgspec.structs import replace

from replayer.cassette import Cassette, Interaction, Request
from replayer.cassette.grpc import is_grpc
from replayer.cassette.order import busy_periods
from replayer.playback.playback import Playback
from replayer.playback.retries import has_failed
from replayer.playback.sent import SentRequest
from replayer.session.recording.reuse import free_values, is_reusable, is_stateless


class Spare(NamedTuple):
    # With this run's values in its reply.
    interaction: Interaction
    # The wait before its reply. Calls that overlapped must again, or the order of their replies would be chance.
    seconds: float
    origin: Cassette


class _Source(NamedTuple):
    cassette: Cassette
    playback: Playback
    is_draft: bool
    overlapped: set[int]


class Spares:
    def __init__(self) -> None:
        self._sources: list[_Source] = []
        # The replies and tool call ids that the client has had, each with the playback that gave it.
        self._given: dict[bytes | str, Playback] = {}

    def add(self, cassette: Cassette, playback: Playback, *, is_draft: bool = False) -> None:
        overlapped = {index for period in busy_periods(cassette.interactions) if len(period) > 1 for index in period}
        self._sources.append(_Source(cassette, playback, is_draft, overlapped))

    def note_given(self, item: Interaction, playback: Playback) -> None:
        self._given |= dict.fromkeys(_marks_of(item), playback)

    def take(self, request: Request) -> Spare | None:
        # The recorder can't give a gRPC reply of its own.
        if not (self._sources and is_stateless(request)) or is_grpc(request.headers):
            return None
        sent = SentRequest(request.method, request.url, request.headers, request.body)
        for cassette, playback, _, overlapped in self._sources:
            while (recording := playback.recording_for(sent)) and not recording.played:
                recording.played, item = True, recording.interaction
                if item.response and self._may_give(item, playback):
                    self.note_given(item, playback)
                    seconds = sum(item.timing) / 1000 if recording.number - 1 in overlapped else 0
                    response = playback.recordings.comparer.bindings.fill_response(item.response)
                    return Spare(replace(item, response=response), seconds, cassette)
        return None

    def left_in_draft(self) -> Iterator[Interaction]:
        """They were paid for, so the next draft keeps them."""
        for cassette, playback, is_draft, _ in self._sources:
            for item, recording in zip(cassette.interactions, playback.recordings.all, strict=True) if is_draft else ():
                if not recording.played and self._may_give(item, playback):
                    yield replace(item, order=[])

    def _may_give(self, item: Interaction, playback: Playback) -> bool:
        """Two versions may hold the same reply, or use one placeholder for two ids."""
        is_new = all(self._given.get(mark, playback) is playback for mark in _marks_of(item))
        return is_new and is_reusable(item) and not has_failed(item)


def _marks_of(item: Interaction) -> list[bytes | str]:
    return [item.request.body + item.response.body, *free_values(item)] if item.response else []
