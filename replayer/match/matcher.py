"""Finding the recording that a request matches, in the same time however many recordings there are."""

import re
from collections.abc import Callable, Iterable, Iterator
from heapq import nlargest

from msgspec.structs import replace

from replayer.cassette import Headers, Interaction, Request
from replayer.cassette.jsonpath import JsonPath
from replayer.cassette.jsontext import compact
from replayer.match.comparer import Comparer, Comparison
from replayer.match.tool_outputs import masked
from replayer.match.urls import split_origin
from replayer.match.values import ABSENT, Difference, canonical, last_key, leaves
from replayer.match.view import View
from replayer.placeholders import MARK

_WORD = re.compile(rb"\w+")
# Only this many of the likeliest recordings are compared in full to explain a mismatch.
_SHORTLIST = 12
_SAMPLE = 1 << 15


class Recording:
    """An interaction, and what has become of it in this run."""

    __slots__ = ("interaction", "matched_headers", "number", "played", "plays", "spelled", "view")

    def __init__(self, number: int, interaction: Interaction) -> None:
        self.number = number
        self.interaction = interaction
        self.played = False
        self.plays = 0
        # The request, with a body that is known to match it.
        self.spelled = interaction.request
        # The headers that last matched beside that body.
        self.matched_headers: Headers | None = None
        self.view: View | None = None


class _Bucket:
    """Recordings that may be equal, in recorded order. All before `start` have been played."""

    __slots__ = ("recordings", "start")

    def __init__(self, recordings: list[Recording]) -> None:
        self.recordings = recordings
        self.start = 0

    def unplayed(self) -> Iterator[Recording]:
        recordings = self.recordings
        while self.start < len(recordings) and recordings[self.start].played:
            self.start += 1
        for position in range(self.start, len(recordings)):
            if not recordings[position].played:
                yield recordings[position]

    def candidates(self, reusable: Callable[[Recording], bool]) -> Iterator[Recording]:
        yield from self.unplayed()
        for recording in reversed(self.recordings):
            if recording.played and reusable(recording):
                yield recording


_NO_BUCKET = _Bucket([])


class Matcher:
    def __init__(self, interactions: list[Interaction], comparer: Comparer) -> None:
        self.recordings = [Recording(number, item) for number, item in enumerate(interactions, 1)]
        self._comparer = comparer
        self._all = _Bucket(self.recordings)
        # Most tests send their requests in order, so the index is built only when one doesn't.
        self._by_key: dict[bytes, _Bucket] = {}
        self._by_spelling: dict[tuple[str, str, bytes], _Bucket] = {}
        # A recorded URL and a sent one that have matched, so that their placeholders are bound.
        self._same_urls: set[tuple[str, str]] = set()
        self._loose_names: set[str | int] = set()
        # The index does not know these as they are now.
        self._rewritten: list[Recording] = []

    def find(self, request: Request, *, socket: bool, reusable: Callable[[Recording], bool]) -> Recording | None:
        """The first unplayed recording that matches, or else the last played one that may answer again."""
        if not self.recordings:
            return None
        for recording in self._rewritten[::-1]:
            if recording.played and not reusable(recording):
                self._rewritten.remove(recording)
            elif _is_socket(recording) == socket and not recording.played and self._is_next(recording, request, _never):
                return recording
            elif recording.played:
                self._rewritten.remove(recording)
                self._by_key.clear()
                self._by_spelling.clear()
        if not self._by_key:
            first = next(self._all.unplayed(), None)
            if first and _is_socket(first) == socket and self._is_next(first, request, reusable):
                return first
            self._build_index()
        view = None
        bucket = self._by_spelling.get(_spelling(request))
        if bucket is None:
            view = self._comparer.view(request)
            bucket = self._by_key.get(self._key(view), _NO_BUCKET)
        for recording in bucket.candidates(reusable):
            if _is_socket(recording) != socket:
                continue
            if self._comparer.is_verbatim(recording.spelled, request, recording.matched_headers):
                recording.matched_headers = request.headers.copy()
                return recording
            view = view or self._comparer.view(request)
            comparison = self._comparer.compare(self._view(recording), view, afresh=reusable(recording))
            if not comparison.differences:
                self._comparer.bindings.keep(comparison.trial)
                if reusable(recording) and not comparison.trial.values:
                    self._respell(recording, request, bucket)
                return recording
        return None

    def _is_next(self, recording: Recording, request: Request, reusable: Callable[[Recording], bool]) -> bool:
        recorded, comparer = recording.interaction.request, self._comparer
        body, urls = recorded.body, (recorded.url, request.url)
        # Other tools' files don't keep a body's whitespace.
        if body != request.body and body.startswith((b"{", b"[")) and body == compact(request.body):
            request = replace(request, body=body)
        if comparer.is_verbatim(replace(recorded, url=request.url) if urls in self._same_urls else recorded, request):
            return True
        if reusable(recording):
            return False
        # Often only the URL holds a placeholder, such as a region's.
        if body == request.body and MARK.encode() not in body and not comparer.tools.patterns:
            views = comparer.view(recorded, with_body=False), comparer.view(request, with_body=False)
        else:
            # Not kept, since a parsed body is as large as the whole conversation so far.
            views = recording.view or comparer.view(recorded), comparer.view(request)
        comparison = comparer.compare(*views)
        if not comparison.differences:
            comparer.bindings.keep(comparison.trial)
            self._same_urls.add(urls)
        return not comparison.differences

    def _respell(self, recording: Recording, request: Request, bucket: _Bucket) -> None:
        """A client that repeats a request spells it the same way again, and then there is nothing to parse."""
        self._by_spelling.pop(_spelling(recording.spelled), None)
        self._by_spelling[_spelling(request)] = bucket
        recording.spelled = replace(recording.interaction.request, body=request.body)
        recording.matched_headers = None

    def rewrite(self, recording: Recording, interaction: Interaction) -> None:
        if interaction.request != recording.interaction.request:
            recording.spelled, recording.view, recording.matched_headers = interaction.request, None, None
            self._rewritten += [recording] * (recording not in self._rewritten)
        recording.interaction = interaction

    def put_back(self, recording: Recording) -> None:
        recording.played = False
        for bucket in (self._all, *self._by_key.values()):
            bucket.start = 0

    def note_accepted(self, recording: Recording, request: Request) -> None:
        """`accept` has let `recording` answer a request that it does not match."""

    def is_spare(self, recording: Recording) -> bool:
        """Whether another recording always answers in this one's place, so that no request could play it."""
        return False

    def nearest(self, request: Request, among: Iterable[Recording]) -> tuple[Recording, Comparison] | None:
        view, words = self._comparer.view(request), _words(request)

        def likeness(recording: Recording) -> tuple[bool, float]:
            recorded = self._view(recording)
            other = _words(recording.interaction.request)
            same_endpoint = (recorded["method"], recorded["path"]) == (view["method"], view["path"])
            return same_endpoint, len(words & other) / len(words | other)

        def distance(pair: tuple[Recording, Comparison]) -> tuple[int, bool, bool, int]:
            recording, found = pair[0], pair[1].differences
            elsewhere = sum(difference.path[0] in ("method", "path") for difference in found)
            return elsewhere, bool(found), recording.played, sum(map(_weight, found))

        # Both sorts are stable, so a tie goes to the likelier recording, and then to the earlier.
        shortlist = nlargest(_SHORTLIST, among, key=lambda recording: (likeness(recording), not recording.played))
        compared = ((item, self._comparer.compare(self._view(item), view)) for item in shortlist)
        return min(compared, key=distance, default=None)

    def _view(self, recording: Recording) -> View:
        recording.view = recording.view or self._comparer.view(recording.interaction.request)
        return recording.view

    def _build_index(self) -> None:
        for recording in self.recordings:
            request = recording.interaction.request
            if MARK in request.url or MARK.encode() in request.body:
                self._loose_names.update(_names_with_placeholders(_indexed(self._view(recording))))
        for recording in self.recordings:
            bucket = self._by_key.setdefault(self._key(self._view(recording)), _Bucket([]))
            bucket.recordings.append(recording)
            self._by_spelling[_spelling(recording.interaction.request)] = bucket

    def _key(self, view: View) -> bytes:
        """Equal for any two requests that can match. Unequal requests may share a key: it only narrows the search."""
        if not (self._loose_names or self._comparer.ignores or self._comparer.unordered):
            return _without_spelling(canonical(_indexed(view)) or b"")
        firm = leaves(_indexed(masked(view, self._comparer.tools.ignored_in(view))), self._is_loose)
        return _without_spelling(canonical({repr(path): value for path, value, _ in firm}) or b"")

    def _is_loose(self, path: JsonPath) -> bool:
        comparer = self._comparer
        is_unordered = comparer.unordered is not None and comparer.unordered(path)
        return is_unordered or path[-1] in self._loose_names or (comparer.ignores and comparer.ignored(path))


def _without_spelling(json: bytes) -> bytes:
    """1.0 is 1, and -0 is 0."""
    return json.replace(b".0", b"").replace(b"-0", b"0")


def _spelling(request: Request) -> tuple[str, str, bytes]:
    return request.method, split_origin(request.url)[1], request.body


def _indexed(view: View) -> View:
    return {part: view[part] for part in ("method", "path", "query", "body")}


def _never(recording: Recording) -> bool:
    return False


def _is_socket(recording: Recording) -> bool:
    return recording.interaction.frames is not None


def _names_with_placeholders(view: View) -> Iterator[str]:
    """The names of the fields that hold one, and of the objects that have one in a key."""
    for path, value, _ in leaves(view):
        yield from (last_key(path[:depth]) for depth, step in enumerate(path) if MARK in str(step))
        if isinstance(value, str) and MARK in value:
            yield last_key(path)


def _words(request: Request) -> set[bytes]:
    """Of a long body, the start and the end: conversations share their middles, and differ in their last turns."""
    body = request.body if len(request.body) < 2 * _SAMPLE else request.body[:_SAMPLE] + request.body[-_SAMPLE:]
    return {b"", *_WORD.findall(request.url.encode(errors="replace")), *_WORD.findall(body)}


def _weight(difference: Difference) -> int:
    """A whole message that came or went counts for more than one changed value."""
    subtree = difference.new if difference.old is ABSENT else difference.old
    return 1 + len(subtree) if isinstance(subtree, dict | list) else 1
