"""Which recording answers a vcr test's request: one that the suite's matchers take, and whose body is the same."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property

from msgspec import structs

from replayer.cassette import Cassette, Interaction, Request
from replayer.cassette.wire import json_response
from replayer.importers.vcr import is_masked
from replayer.match.comparer import Comparer, Comparison
from replayer.match.matcher import Matcher, Recording
from replayer.match.urls import address_of, split_origin
from replayer.match.values import Difference
from replayer.match.view import View
from replayer.portable.loopback import is_loopback
from replayer.pytest_plugin.vcr.filtering import LEFT_OUT
from replayer.pytest_plugin.vcr.options import for_own_matchers
from replayer.scrub.scrubber import Scrubber
from replayer.settings import Settings

_LEFT_OUT = (
    "replayer: before_record_request leaves this request out of the cassette, and a replay sends nothing. "
    "To let it through, list its host in `ignore_hosts` or `passthrough`."
)
_NO_DISCOVERY = "replayer: the cassette has no such discovery document."


@dataclass
class Matching:
    """One test's rules, and what has come of them."""

    settings: Settings
    # The parts of a request that vcrpy would compare.
    parts: frozenset[str]
    # Names a matcher of the suite's own that tells a sent request from a recorded one.
    objection: Callable[[Request, Request], str | None]
    is_live: bool
    allows_repeats: bool
    # A hook of the suite's sees each request before it is compared.
    may_change_urls: bool
    recorded: list[Interaction] = field(default_factory=list)
    left_out: set[str] = field(default_factory=set)
    # For each request that had no recording: whether vcrpy, which ignores bodies, would have answered it.
    missed_on_body: list[bool] = field(default_factory=list)
    # The recordings that answered where vcrpy would have played another, each with that other one.
    departures: dict[Recording, Recording] = field(default_factory=dict)

    def new_matcher(self, cassette: Cassette, comparer: Comparer) -> Matcher:
        self.recorded = cassette.interactions
        return _VcrMatcher(cassette, comparer, self)

    def may_answer_elsewhere(self, path: str) -> bool:
        """Whether a recording may match a request to a loopback address that is not in the cassette."""
        if self.parts >= {"host", "port"} and not self.may_change_urls:
            return False
        requests = (item.request for item in self.recorded)
        return any(
            request.path == path or is_masked(request.url) or is_loopback(address_of(split_origin(request.url)[0])[0])
            for request in requests
        )


class _VcrMatcher(Matcher):
    def __init__(self, cassette: Cassette, comparer: Comparer, matching: Matching) -> None:
        super().__init__(cassette.interactions, comparer)
        self._cassette = cassette
        self._matching = matching
        self._accepted: dict[int, Request] = {}

    def find(self, request: Request, *, socket: bool, reusable: Callable[[Recording], bool]) -> Recording | None:
        if LEFT_OUT in request.headers:
            return self._answer_left_out(request)
        repeats = self._matching.allows_repeats
        for number, accepted in self._accepted.items() if repeats else ():
            if (accepted.method, accepted.url, accepted.body) == (request.method, request.url, request.body):
                return self.recordings[number - 1]
        among = [item for item in self.recordings if (item.interaction.frames is not None) == socket]
        unplayed = [item for item in among if repeats or not item.played]
        # While they are played in their order, the next one is the one that vcrpy would play.
        is_in_order = bool(unplayed) and unplayed[0] is among[-len(unplayed)]
        if is_in_order and self._takes(unplayed[0], request, is_scrubbed=False):
            return unplayed[0]
        turns = self._in_vcrpys_order(request, among)
        due = None if repeats else _first_unplayed(turns)
        played = (item for item in reversed(among) if item.played and reusable(item))
        candidates = list(dict.fromkeys([*filter(None, [due]), *unplayed, *played]))
        # Scrubbing takes time, and is needed only by someone whose account or keys are not the recorder's.
        for is_scrubbed in (False, True) if self._cassette.foreign else (False,):
            for recording in candidates:
                if self._takes(recording, request, is_scrubbed=is_scrubbed):
                    if turns and turns[0] is not recording:
                        self._matching.departures[recording] = turns[0]
                    return recording
        # SDKs have begun to probe these since most files were made, and do without an answer.
        is_probe = request.method == "GET" and request.path.startswith("/.well-known/")
        is_old = self._cassette.partial_headers and not self._matching.is_live
        return _refusal(request, 404, _NO_DISCOVERY) if is_probe and is_old else None

    def nearest(self, request: Request, among: Iterable[Recording]) -> tuple[Recording, Comparison] | None:
        among = list(among)
        due = _first_unplayed(self._in_vcrpys_order(request, self.recordings))
        self._matching.missed_on_body.append(due is not None)
        if due and due in among:
            return due, self._comparison(due, request, is_scrubbed=True)
        if (found := super().nearest(request, among)) is None:
            return None
        comparison = self._comparison(found[0], request, is_scrubbed=True)
        if name := self._matching.objection(request, found[0].interaction.request):
            # The matcher may have looked at anything, so this shows all that differs.
            strict = Comparer(for_own_matchers(self._matching.settings), self._comparer.gaps)
            comparison = strict.compare(strict.view(self._scrubbed(found[0])), strict.view(request))
            comparison.differences.append(Difference(("matcher", name), "matches", "does not match"))
        return found[0], comparison

    def note_accepted(self, recording: Recording, request: Request) -> None:
        self._accepted[recording.number] = request

    def is_spare(self, recording: Recording) -> bool:
        request = recording.interaction.request
        # A file of vcrpy's may have any leftovers, and the summary counts these among them.
        return (self._matching.allows_repeats and not self._cassette.partial_headers) and any(
            not self._comparison(first, request, is_scrubbed=False).differences
            and self._matching.objection(request, first.interaction.request) is None
            for first in self.recordings
            if first.played
        )

    def _in_vcrpys_order(self, request: Request, among: list[Recording]) -> list[Recording]:
        """Those that vcrpy's matchers take. It plays them one after another, and the first here is its next."""
        alike = [item for item in among if self._is_alike(item, request)]
        count = 0 if self._matching.allows_repeats else sum(item.played for item in alike)
        return alike[count:] + alike[:count] if count < len(alike) else []

    def _is_alike(self, recording: Recording, request: Request) -> bool:
        recorded, parts = recording.interaction.request, self._matching.parts
        if parts & {"body", "header"} or (recorded.method, recorded.url) != (request.method, request.url):
            found = self._comparison(recording, request, is_scrubbed=False).differences
            if any(difference.path[0] in parts for difference in found):
                return False
        return self._matching.objection(request, recorded) is None

    def _takes(self, recording: Recording, request: Request, *, is_scrubbed: bool) -> bool:
        recorded = recording.interaction.request
        if not is_scrubbed and self._comparer.is_verbatim(recorded, request):
            return self._matching.objection(request, recorded) is None
        comparison = self._comparison(recording, request, is_scrubbed=is_scrubbed)
        if comparison.differences or self._matching.objection(request, recorded):
            return False
        self._comparer.bindings.keep(comparison.trial)
        return True

    def _comparison(self, recording: Recording, request: Request, *, is_scrubbed: bool) -> Comparison:
        comparer = self._comparer
        recorded = comparer.view(self._scrubbed(recording)) if is_scrubbed else self._view(recording)
        sent = comparer.view(self._at_origin_of(recording.interaction.request, request))
        if "query order" not in self._matching.parts:
            recorded, sent = _with_sorted_query(recorded), _with_sorted_query(sent)
        if not is_scrubbed and recording.interaction.request.body == request.body:
            # The same bytes are read otherwise where the recorded content type is stale, or was filtered out.
            sent["body"] = recorded["body"]
        return comparer.compare(recorded, sent, afresh=recording.played)

    def _at_origin_of(self, recorded: Request, sent: Request) -> Request:
        """`sent`, with the recorded origin if the two differ only in a scheme or port that doesn't count."""
        (origin, _), (own, target) = split_origin(recorded.url), split_origin(sent.url)
        differing = set(_differing_parts(origin, own)) if origin and own and origin != own else None
        return (
            structs.replace(sent, url=origin + target) if differing and not differing & self._matching.parts else sent
        )

    def _scrubbed(self, recording: Recording) -> Request:
        """The file holds its recorder's account and keys. As placeholders, they match anyone's."""
        return (self._scrubbed_calls[recording.number - 1] if self._cassette.foreign else recording.interaction).request

    @cached_property
    def _scrubbed_calls(self) -> list[Interaction]:
        return Scrubber(self._matching.settings, {}).scrub(self._cassette).interactions

    def _answer_left_out(self, request: Request) -> Recording | None:
        if self._matching.is_live:
            return None
        self._matching.left_out.add(address_of(split_origin(request.url)[0])[0])
        return _refusal(request, 403, _LEFT_OUT)


def _first_unplayed(recordings: list[Recording]) -> Recording | None:
    return next((item for item in recordings if not item.played), None)


def _with_sorted_query(view: View) -> View:
    query = {name: sorted(value) if isinstance(value, list) else value for name, value in view["query"].items()}
    return view | {"query": query}


def _refusal(request: Request, status: int, message: str) -> Recording:
    """An answer that is not the cassette's, and does not fail the test."""
    return Recording(0, Interaction(request, json_response(status, {"error": {"message": message}})))


def _differing_parts(one: str, other: str) -> Iterator[str]:
    ours, theirs = ((origin.partition(":")[0], *address_of(origin)) for origin in (one, other))
    return (part for part, a, b in zip(("scheme", "host", "port"), ours, theirs, strict=True) if a != b)
