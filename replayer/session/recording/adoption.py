"""Finding the cassette that a test had under an earlier name."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from contextlib import suppress
from difflib import SequenceMatcher
from functools import cache, lru_cache
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from replayer.cassette import Cassette, Request
from replayer.errors import ReplayerError
from replayer.playback.playback import Playback
from replayer.playback.sent import SentRequest
from replayer.session.plan import Plan
from replayer.store.files import load
from replayer.store.orphans import words_of

# Only this many are compared in full, or renaming a module would take the square of its tests.
_SHORTLIST = 12
# A word that more orphans hold says too little to be worth counting.
_COMMON = 200
_WORD = re.compile(r"[^\W_]+")
_SAMPLE, _FIRST_REQUESTS = 4096, 8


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

    def likeness(path: Path) -> tuple[bool, float, bool]:
        is_reordered = sorted(words_of(own.stem)) == sorted(words_of(path.stem))
        return is_reordered, SequenceMatcher(None, own.stem, path.stem).ratio(), path.parent == own.parent

    for path in sorted(_shortlist(orphans, _words(own, [request])), key=likeness, reverse=True):
        try:
            cassette = load(path)
        except ReplayerError:  # Another test has taken it, or it is no cassette.
            continue
        if Playback(cassette, path.name, plan.settings).recording_for(request):
            return Orphan(path, cassette, orphans[path])
    return None


def _shortlist(orphans: Collection[Path], words: Iterable[int]) -> Iterable[Path]:
    """Those that have the most of these words."""
    if len(orphans) <= _SHORTLIST:
        return orphans
    paths, holders = _index(frozenset(orphans))
    groups = sorted((holders[word] for word in words if word in holders), key=len)
    votes = Counter(groups[0] if groups else ())
    for group in groups[1:]:
        votes.update(group if len(group) <= _COMMON else ())
    return islice(filter(Path.exists, (paths[number] for number, _ in votes.most_common())), _SHORTLIST)


@lru_cache(maxsize=1)
def _index(orphans: frozenset[Path]) -> tuple[list[Path], dict[int, list[int]]]:
    """For each word, the positions of the orphans that hold it."""
    paths, holders = sorted(orphans), defaultdict(list)
    for number, path in enumerate(paths):
        for word in _words_of_file(path):
            holders[word].append(number)
    return paths, holders


@cache
def _words_of_file(path: Path) -> tuple[int, ...]:
    with suppress(ReplayerError):
        return tuple(_words(path, [item.request for item in load(path).interactions[:_FIRST_REQUESTS]]))
    return ()


def _words(path: Path, requests: list[Request]) -> set[int]:
    """As hashes: each of the bodies' strings, the words at their ends, and those of the URLs and the file's name."""
    words: list[object] = _WORD.findall(" ".join([path.stem, *(item.url for item in requests)]))
    for body in (item.body for item in requests):
        words += body.split(b'"') + body[:_SAMPLE].split() + body[-_SAMPLE:].split()
    return set(map(hash, words))
