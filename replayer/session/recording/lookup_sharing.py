"""Moving a recording's lookups to the project's folder for them."""

from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from msgspec.structs import replace

from replayer.cassette import Cassette, Interaction, Request, Response
from replayer.cassette.order import rearranged
from replayer.errors import CassetteError
from replayer.match.lookups import has_succeeded, is_a_read, is_lookup
from replayer.match.view import request_view
from replayer.playback.lookup_answers import moved_read, recorded_in
from replayer.protocols.model_files import as_anyone_sends_it, without_signature
from replayer.scrub.scrubber import Scrubber
from replayer.session.plan import Plan
from replayer.settings import Settings
from replayer.store.files import load, save_scrubbed
from replayer.store.lookup_files import MOVED, lookup_path, read_lookup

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
        has_moved = moved_read(item.request, settings, plan.file.path) is not None
        if has_moved or is_lookup(item, settings.lookups):
            scrubber = new_scrubber()
            alone = _alone(item, recording, scrubber, has_moved=has_moved)
            by_file[_path_of(alone, root, settings)].append((index, alone, scrubber))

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


def store_if_moved(plan: Plan, new_scrubber: Callable[[], Scrubber], request: Request) -> bool:
    """For a request of a proof's that its own cassette lacks. A client sends such a read once, in whichever test."""
    trial, settings = plan.run.trial, plan.settings
    for cassette in _reads_in(trial.neighbours) if trial and is_a_read(request) else ():
        if (item := recorded_in(cassette, request, settings)) and has_succeeded(item) and settings.root:
            alone = _alone(item, cassette, scrubber := new_scrubber(), has_moved=True)
            save_scrubbed(_path_of(alone, settings.root, settings), alone, scrubber)
            return True
    return False


@lru_cache(maxsize=1)
def _reads_in(paths: tuple[Path, ...]) -> list[Cassette]:
    found = []
    for path in paths:
        with suppress(CassetteError):
            cassette = load(path)
            if reads := [item for item in cassette.interactions if is_a_read(item.request)]:
                found.append(replace(cassette, interactions=reads))
    return found


def _alone(item: Interaction, origin: Cassette, scrubber: Scrubber, *, has_moved: bool) -> Cassette:
    return scrubber.scrub(Cassette([_for_anyone(item)], origin.recorded_at, notes={MOVED: True} if has_moved else {}))


def _path_of(alone: Cassette, root: Path, settings: Settings) -> Path:
    request = alone.interactions[0].request
    identity = repr(sorted(request_view(request, settings.match_headers).items())).encode(errors="replace")
    return lookup_path(root, request, identity)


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
