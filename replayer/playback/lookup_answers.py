"""Answering a lookup that some other test, or none, has recorded."""

from collections.abc import Iterator

from replayer.cassette import Cassette, Interaction, Request, Response
from replayer.match.comparer import Comparer
from replayer.match.headers import HeaderGaps
from replayer.match.lookups import is_a_read, is_lookup, may_be_lookup
from replayer.match.matcher import Matcher, Recording
from replayer.protocols.model_files import as_anyone_sends_it, is_dispensable
from replayer.settings import Settings
from replayer.store.lookup_files import MOVED, stored_lookups

# The number of a recording that is not in the cassette.
ELSEWHERE = 0


def shared_lookup(request: Request, settings: Settings, cassette_path: str | None) -> Recording | None:
    if not may_be_lookup(request, settings.lookups):
        return moved_read(request, settings, cassette_path)
    request = as_anyone_sends_it(request)
    # Another test's settings may have made it one.
    for cassette, found in _stored_for(request, settings, cassette_path):
        if MOVED in cassette.notes or is_lookup(found, settings.lookups):
            return Recording(ELSEWHERE, found)
    return Recording(ELSEWHERE, Interaction(request, Response(404))) if is_dispensable(request) else None


def moved_read(request: Request, settings: Settings, cassette_path: str | None) -> Recording | None:
    stored = _stored_for(as_anyone_sends_it(request), settings, cassette_path) if is_a_read(request) else ()
    return next((Recording(ELSEWHERE, found) for cassette, found in stored if MOVED in cassette.notes), None)


def recorded_in(cassette: Cassette, request: Request, settings: Settings) -> Interaction | None:
    matcher = Matcher(cassette.interactions, Comparer(settings, HeaderGaps.of(cassette)))
    found = matcher.find(request, socket=False, reusable=lambda _: True)
    return found.interaction if found else None


def _stored_for(request: Request, settings: Settings, path: str | None) -> Iterator[tuple[Cassette, Interaction]]:
    for cassette in stored_lookups(settings.root, path, request) if settings.root else ():
        if found := recorded_in(cassette, request, settings):
            yield cassette, found
