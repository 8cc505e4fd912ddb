"""What the `vcr` and `vcr_cassette` fixtures give: vcrpy's `Cassette`, showing what the session has played."""

from collections import Counter
from functools import cache, cached_property
from types import SimpleNamespace
from typing import Any

from replayer.pytest_plugin.vcr.pairs import Pair, as_pair
from replayer.pytest_plugin.vcr.usage import Usage, has_vcrpy
from replayer.session.session import Session


class _Played:
    """All that works without vcrpy. With it, this comes before vcrpy's class."""

    # pytest-vcr's `vcr` has it.
    use_cassette: Any = None

    def __init__(self, usage: Usage, session: Session | None) -> None:
        self._usage, self._session = usage, session
        self.path = self._path = usage.file.given_path
        self.record_mode = usage.record_mode
        self.rewound = bool(session and session.cassette)

    def __len__(self) -> int:
        return len(self.data) if self._is_live else len(self._recordings)

    @property
    def data(self) -> list[tuple[Any, Any]]:
        if self._session and self._session.live:
            self._session.sync()
            pairs = map(as_pair, self._usage.file.worth_keeping(self._session.live.with_replayed()))
            return [self._convert(self._as_written(pair)) for pair in pairs]
        return self._stored

    @property
    def requests(self) -> list[Any]:
        return [request for request, _ in self.data]

    @property
    def responses(self) -> list[Any]:
        return [response for _, response in self.data]

    @property
    def play_counts(self) -> Counter[int]:
        return Counter({item.number - 1: max(item.plays, 1) for item in self._recordings if item.played})

    @property
    def play_count(self) -> int:
        return self.play_counts.total()

    @property
    def all_played(self) -> bool:
        return len(self.play_counts) == len(self)

    @property
    def dirty(self) -> bool:
        return self._is_live and len(self) > 0

    @property
    def allow_playback_repeats(self) -> bool:
        return self._usage.matching.allows_repeats

    @allow_playback_repeats.setter
    def allow_playback_repeats(self, value: bool) -> None:
        self._usage.matching.allows_repeats = value

    def rewind(self) -> None:
        for recording in self._recordings:
            recording.played, recording.plays = False, 0

    @property
    def _is_live(self) -> bool:
        return bool(self._session and self._session.live)

    @property
    def _recordings(self) -> list[Any]:
        return self._session.playback.recordings.all if self._session else []

    @cached_property
    def _stored(self) -> list[tuple[Any, Any]]:
        cassette = self._session.cassette if self._session else None
        pairs = self._usage.file.pairs(cassette) if cassette else ()
        return [self._convert(self._as_read(pair)) for pair in pairs]

    def _as_written(self, pair: Pair) -> Pair:
        return pair

    def _as_read(self, pair: Pair) -> Pair:
        return pair

    @staticmethod
    def _convert(pair: Pair) -> tuple[Any, Any]:
        return SimpleNamespace(**pair["request"], url=pair["request"]["uri"]), pair["response"]


@cache
def _with_vcrpy() -> type[_Played]:
    from vcr.cassette import Cassette
    from vcr.record_mode import RecordMode

    from replayer.pytest_plugin.vcr.own_code import to_vcrpy

    class PlayedCassette(_Played, Cassette):  # type: ignore[misc]
        _convert = staticmethod(to_vcrpy)
        # vcrpy has a property here, which can't be set.
        path = ""

        def __init__(self, usage: Usage, session: Session | None) -> None:
            unplayed = vars(Cassette(usage.file.given_path, **usage.code.whole))
            for name in unplayed.keys() - vars(_Played).keys():
                setattr(self, name, unplayed[name])
            _Played.__init__(self, usage, session)
            self.record_mode = RecordMode("all" if self.record_mode == "rewrite" else self.record_mode)

        def _as_written(self, pair: Pair) -> Pair:
            return self._usage.code.saved(pair) or pair

        def _as_read(self, pair: Pair) -> Pair:
            # The file runs vcrpy's filters only for a suite that has code of its own.
            return pair if self._usage.filters.code else self._usage.code.loaded(pair) or pair

    return PlayedCassette


def cassette_of(usage: Usage, session: Session | None) -> Any:
    return (_with_vcrpy() if has_vcrpy() else _Played)(usage, session)
