"""Comparing one recorded request or frame with one that was sent, under the user's settings."""

from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

from replayer.cassette import Frame, Request
from replayer.cassette.jsonpath import JsonPath, path_matcher
from replayer.errors import UsageError
from replayer.match.bindings import Bindings, Trial
from replayer.match.headers import HeaderGaps, meaningful_headers
from replayer.match.urls import split_origin
from replayer.match.values import ABSENT, Difference, differences
from replayer.match.view import View, frame_view, request_view
from replayer.settings import Settings


class Comparison(NamedTuple):
    differences: list[Difference]
    trial: Trial


class Comparer:
    def __init__(self, settings: Settings, gaps: HeaderGaps) -> None:
        self._match_headers = settings.match_headers
        self._gaps = gaps
        self.ignores = bool(settings.ignore or settings.unmatched)
        self.ignored = _ignored_places((*settings.ignore, *settings.unmatched))
        self.bindings = Bindings(settings)

    def view(self, request: Request) -> View:
        return request_view(request, self._match_headers)

    def is_verbatim(self, recorded: Request, sent: Request) -> bool:
        """Whether they match with nothing to parse. False says nothing: `compare` decides then."""
        if recorded.body != sent.body or recorded.method != sent.method:
            return False
        if recorded.url != sent.url and split_origin(recorded.url)[1] != sent.url:
            return False
        names = self._match_headers
        expected, got = self._gaps.comparable(
            meaningful_headers(recorded, names), meaningful_headers(sent, names), names
        )
        return expected == got

    def compare(self, recorded: View, sent: View, *, afresh: bool = False) -> Comparison:
        expected, got = self._gaps.comparable(recorded["header"], sent["header"], self._match_headers)
        comparable = sent | {"header": got}
        if recorded["host"] is ABSENT or sent["host"] is ABSENT:
            comparable["host"] = recorded["host"]
        return self._compare(recorded | {"header": expected}, comparable, afresh)

    def compare_frames(self, recorded: Frame, sent: Frame, *, afresh: bool) -> Comparison:
        views = ({}, {}) if recorded == sent else (frame_view(recorded), frame_view(sent))
        return self._compare(*views, afresh)

    def _compare(self, recorded: View, sent: View, afresh: bool) -> Comparison:
        trial = Trial(self.bindings, afresh=afresh)
        return Comparison(list(differences(recorded, sent, ignored=self.ignored, same=trial.same)), trial)


@lru_cache(maxsize=256)
def _ignored_places(places: tuple[str, ...]) -> Callable[[JsonPath], bool]:
    patterns = []
    for place in places:
        part, _, name = place.partition(".")
        if place.startswith("$"):
            path_matcher((place,))  # Refuses a malformed path in the user's own spelling.
            patterns.append(f"$.body{place[1:]}")
        elif part in ("query", "header") and name:
            patterns.append(f"$.{part}['{name.lower() if part == 'header' else name}']")
        elif place in ("method", "host", "path", "query", "header", "body"):
            patterns.append(f"$.{place}")
        else:
            raise UsageError(f"ignore: {place!r} is not a JSON path such as $.seed, nor query.NAME or header.NAME")
    return path_matcher(tuple(patterns))
