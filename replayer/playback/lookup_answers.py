"""Answering a lookup that some other test, or none, has recorded."""

from replayer.cassette import Interaction, Request, Response
from replayer.match.comparer import Comparer
from replayer.match.headers import HeaderGaps
from replayer.match.lookups import is_lookup, may_be_lookup
from replayer.match.matcher import Matcher, Recording
from replayer.protocols.model_files import as_anyone_sends_it, is_dispensable
from replayer.settings import Settings
from replayer.store.lookup_files import stored_lookups

# The number of a recording that is not in the cassette.
ELSEWHERE = 0


def shared_lookup(request: Request, settings: Settings, cassette_path: str | None) -> Recording | None:
    if settings.root is None or not may_be_lookup(request, settings.lookups):
        return None
    request = as_anyone_sends_it(request)
    for cassette in stored_lookups(settings.root, cassette_path, request):
        matcher = Matcher(cassette.interactions, Comparer(settings, HeaderGaps.of(cassette)))
        found = matcher.find(request, socket=False, reusable=lambda _: True)
        # Another test's settings may have made it one.
        if found and is_lookup(found.interaction, settings.lookups):
            return Recording(ELSEWHERE, found.interaction)
    return Recording(ELSEWHERE, Interaction(request, Response(404))) if is_dispensable(request) else None
