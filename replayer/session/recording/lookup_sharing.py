"""Moving a recording's lookups to the project's folder for them."""

from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

from msgspec.structs import replace

from replayer.cassette import Cassette, Interaction, Response
from replayer.cassette.order import rearranged
from replayer.match.lookups import has_succeeded, is_lookup
from replayer.match.view import request_view
from replayer.protocols.model_files import as_anyone_sends_it, without_signature
from replayer.scrub.scrubber import Scrubber
from replayer.session.plan import Plan
from replayer.store.files import save_scrubbed
from replayer.store.lookup_files import lookup_path, read_lookup

# What clients read beside the body. A reply to HEAD has nothing else.
_TELLING_HEADERS = ("location", "etag", "x-linked-etag", "x-repo-commit")


def share_lookups(
    recording: Cassette, old: list[Interaction], plan: Plan, new_scrubber: Callable[[], Scrubber], *, passed: bool
) -> tuple[Cassette, list[Path]]:
    """Returns what the test's own cassette must still hold, and the files written. `old` is what it held before.

    A lookup stays there unless each of its answers is the stored one, so no test gets an answer that it never saw.
    """
    settings, items = plan.settings, recording.interactions
    root = settings.root
    if plan.stands_alone or root is None or plan.file is None or not plan.file.own_path.is_relative_to(root):
        return recording, []
    own = {item.request.path for item in old}
    by_file = defaultdict(list)
    for index, item in enumerate(items):
        if is_lookup(item, settings.lookups):
            scrubber = new_scrubber()
            alone = scrubber.scrub(Cassette([_for_anyone(item)], recording.recorded_at))
            request = alone.interactions[0].request
            identity = repr(sorted(request_view(request, settings.match_headers).items())).encode(errors="replace")
            by_file[lookup_path(root, request, identity)].append((index, alone, scrubber))

    shared, written = set(), []
    for path, calls in by_file.items():
        indexes, cassettes, scrubbers = zip(*calls, strict=True)
        answers = [_answer_in(cassette) for cassette in cassettes]
        is_own = cassettes[0].interactions[0].request.path in own
        first = next((place for place, index in enumerate(indexes) if has_succeeded(items[index])), None)
        if first is None or not plan.mode.writes:
            shared |= set(indexes) if first is not None and not is_own else set()
            continue
        may_replace = passed and not plan.mode.replays and not is_own
        if not path.exists() or (may_replace and _is_outdated(path, answers[first], plan.run.started)):
            save_scrubbed(path, cassettes[first], scrubbers[first])
            written.append(path)
        stored = _answer_in(read_lookup(path))
        shared |= set(indexes) if all(answer == stored for answer in answers) else set()
    kept = [index for index in range(len(items)) if index not in shared]
    return replace(recording, interactions=rearranged(items, kept)) if shared else recording, written


def _for_anyone(item: Interaction) -> Interaction:
    response = item.response
    if response and (location := response.headers.get("location")):
        response = replace(response, headers=response.headers | {"location": without_signature(location)})
    return Interaction(as_anyone_sends_it(item.request), response, unanswered=item.unanswered)


def _answer_in(cassette: Cassette) -> tuple[object, ...]:
    response = next((item.response for item in cassette.interactions), None) or Response(0)
    return response.status, response.end, response.body, *map(response.headers.get, _TELLING_HEADERS)


def _is_outdated(path: Path, answer: tuple[object, ...], run_started: float) -> bool:
    """What another test has stored in this run is as fresh, and that test needs it."""
    return path.stat().st_mtime < run_started and _answer_in(read_lookup(path)) != answer
