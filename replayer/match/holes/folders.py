"""The places of this run's own folders."""

import re
from collections.abc import Iterator
from functools import cached_property

from replayer.match.holes.base import Hole
from replayer.scrub.folders import BASETEMP, folders_of, numbered_folder, spellings_of
from replayer.settings import Settings


class Folder(Hole):
    is_folder = True

    def __init__(self, found: re.Match[str], settings: Settings) -> None:
        super().__init__(found, settings)
        self._names = found["folder"].split("-or-")
        self._usual_path = "/" + found["usual_path"].replace("-", "/") if found["usual_path"] else None
        self.usual = self._usual_path or next(iter(self._paths), None)
        self.meaning = f"this run's own {' or '.join(self._names)} folder"

    @property
    def _paths(self) -> list[str]:
        """Read each time, since a test's `tmp_path` may be made after its first request."""
        own = folders_of(self._settings)
        return [path for path in (*map(own.get, self._names), self._usual_path) if path]

    def ends(self, sent: str, start: int) -> Iterator[int]:
        spellings = (spelling for path in self._paths for spelling in spellings_of(path))
        return (start + len(spelling) for spelling in spellings if sent.startswith(spelling, start))

    def allows(self, value: str, *, is_whole: bool) -> bool:
        return value == self.placeholder or self.echo_of(value) is not None

    def echo_of(self, value: str) -> str | None:
        return next((path for path in self._paths if value in spellings_of(path)), None)


class TemporaryFolder(Hole):
    is_folder = True

    def __init__(self, found: re.Match[str], settings: Settings) -> None:
        super().__init__(found, settings)
        self.group = "temporary folder"
        self.meaning = f"one of this run's temporary folders named {found['temporary']}"

    @cached_property
    def _pattern(self) -> re.Pattern[str]:
        basetemp = self._settings.folders.get(BASETEMP)
        return numbered_folder(basetemp, self._found["temporary"]) if basetemp else re.compile("(?!)")

    def ends(self, sent: str, start: int) -> Iterator[int]:
        if found := self._pattern.match(sent, start):
            yield found.end()

    def allows(self, value: str, *, is_whole: bool) -> bool:
        return value == self.placeholder or self._pattern.fullmatch(value) is not None
