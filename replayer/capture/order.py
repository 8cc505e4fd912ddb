"""Working out, from the recorder's clock, what each reply will wait for in replay."""

from bisect import bisect_left
from collections.abc import Sequence
from typing import Literal, NamedTuple

from msgspec.structs import replace

from replayer.cassette import Interaction, Order


class Moment(NamedTuple):
    name: int | Literal["head", "end"]
    at: float
    # False in the middle of a model's stream, where it doesn't matter which other replies have ended.
    follows_replies: bool = True


class Timed(NamedTuple):
    interaction: Interaction
    started: float
    # When the provider's head, events or frames, and end came. Empty if it was still unanswered when recording ended.
    moments: list[Moment]
    # None if no other reply is to wait for its end.
    ended: float | None

    @property
    def answered(self) -> float:
        """A request that came before this can't have been caused by the reply, so it may overtake this one's."""
        return self.moments[0].at if self.moments else float("inf")


def with_order(calls: Sequence[Timed]) -> list[Interaction]:
    """`calls` are in the order of their requests. One that overlapped with no other is returned as it is."""
    starts = [call.started for call in calls]
    endings = sorted((call.ended, index) for index, call in enumerate(calls) if call.ended is not None)
    interactions: list[Interaction] = []
    unheard: list[int] = []
    for index, call in enumerate(calls):
        unheard = [other for other in unheard if calls[other].answered > call.started]
        order, requests = [], list(unheard)
        next_request, next_ending = index + 1, bisect_left(endings, (call.started,))
        for name, at, follows_replies in call.moments:
            last_request = max(next_request, bisect_left(starts, at))
            last_ending = bisect_left(endings, (at,)) if follows_replies else next_ending
            requests += range(next_request, last_request)
            replies = [other for _, other in endings[next_ending:last_ending] if other != index]
            if requests or replies:
                needed = _without_implied(calls, requests, replies)
                order.append(Order(name, *(sorted(other - index for other in others) for others in needed)))
            requests, next_request, next_ending = [], last_request, last_ending
        unheard.append(index)
        interactions.append(replace(call.interaction, order=order) if order else call.interaction)
    return interactions


def _without_implied(calls: Sequence[Timed], requests: list[int], replies: list[int]) -> tuple[set[int], list[int]]:
    """Leave out what one of the replies waits for itself, or each of many parallel calls would list all the others."""
    needed_requests, needed_replies = set(requests) - set(replies), []
    covered_since = float("inf")
    for index in reversed(replies):
        call = calls[index]
        assert call.ended is not None
        if call.ended < covered_since:
            needed_replies.append(index)
        covered_since = min(covered_since, call.started)
    if replies:
        last_end = calls[replies[-1]].moments[-1].at
        covering = calls[replies[-1]].started
        needed_requests = {
            other
            for other in needed_requests
            if not (calls[other].started < last_end and calls[other].answered > covering)
        }
    return needed_requests, needed_replies
