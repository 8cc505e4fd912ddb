"""Finding the cassette that a test had under an earlier name."""

from difflib import SequenceMatcher
from pathlib import Path
from typing import NamedTuple

from replayer.cassette import Cassette
from replayer.errors import ReplayerError
from replayer.playback.playback import Playback
from replayer.playback.sent import SentRequest
from replayer.session.plan import Plan
from replayer.store.files import load


class Orphan(NamedTuple):
    path: Path
    cassette: Cassette
    # False where its test may still exist, so that the file may be copied and no more.
    is_certain: bool


def orphan_with(plan: Plan, request: SentRequest) -> Orphan | None:
    """An orphan that holds the request. Tests often begin alike, so of several, the one with the nearest name."""
    if plan.orphans is None or plan.file is None:
        return None
    orphans, own = plan.orphans(), plan.file.own_path

    def likeness(path: Path) -> tuple[float, bool]:
        return SequenceMatcher(None, own.stem, path.stem).ratio(), path.parent == own.parent

    for path in sorted(orphans, key=likeness, reverse=True):
        try:
            cassette = load(path)
        except ReplayerError:  # Another test has taken it, or it is no cassette.
            continue
        if Playback(cassette, path.name, plan.settings).recording_for(request):
            return Orphan(path, cassette, orphans[path])
    return None
