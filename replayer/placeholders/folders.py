"""The placeholders of this run's own folders."""

import re
from collections.abc import Iterable, Iterator
from functools import cached_property, lru_cache
from urllib.parse import quote

from replayer.cassette.spelling import json_spellings, to_bytes, to_text
from replayer.placeholders.drawn import Variable
from replayer.placeholders.rule import COUNT, MARK, Machine, Place, PlaceholderRule

# The parent of the folders that pytest's `tmp_path_factory` makes, each of a name and a counter.
BASETEMP = "basetemp"
SEPARATOR = r"(?:\\{0,7}/|\\{1,8}|%2[Ff]|%5[Cc])"


@lru_cache(maxsize=64)
def spellings_of(folder: str) -> list[str]:
    """As it is, with "/" on Windows, and inside JSON or a URL. The longest comes first."""
    forms = {folder, folder.replace("\\", "/")}
    if folder[1:2] == ":":
        forms |= {form[0].swapcase() + form[1:] for form in forms}
    spellings = {to_text(spelling) for form in forms for spelling in json_spellings(to_bytes(form))}
    spellings |= {spelling.replace("/", escaped) for spelling in spellings for escaped in (r"\/", r"\\/", r"\\\/")}
    spellings |= {quote(to_bytes(form), safe=safe) for form in forms for safe in ("", "/", "/:")}
    return sorted(spellings, key=lambda spelling: (-len(spelling), spelling))


class Folder(PlaceholderRule):
    """This run's own folder of one of these names."""

    SPELLING = rf"folder-(?P<names>\w+(?:-or-\w+)*?)(?:-at-(?P<usual_path>\w+(?:[.-]\w+)*?))?{COUNT}"
    is_folder = True

    @staticmethod
    def write(names: Iterable[str], usual_path: str | None) -> str:
        """`usual_path` is what it was, if prompts may well say that too."""
        at = f"-at{usual_path.replace('/', '-')}" if usual_path else ""
        return f"{MARK}folder-{'-or-'.join(names)}{at}-1x"

    def __init__(self, found: re.Match[str], machine: Machine) -> None:
        super().__init__(found, machine)
        self._names = found["names"].split("-or-")
        self._usual_path = "/" + found["usual_path"].replace("-", "/") if found["usual_path"] else None
        self.meaning = f"this run's own {' or '.join(self._names)} folder"

    @property
    def usual(self) -> str | None:
        return self._usual_path or next(iter(self._paths), None)

    @property
    def plain(self) -> str:
        return Variable.write(self._names[0], 1)

    @property
    def _paths(self) -> list[str]:
        """Read each time, since a test's `tmp_path` may be made after its first request."""
        return [path for path in (*map(self._machine.folders.get, self._names), self._usual_path) if path]

    def ends(self, sent: str, start: int) -> Iterator[int]:
        spellings = (spelling for path in self._paths for spelling in spellings_of(path))
        return (start + len(spelling) for spelling in spellings if sent.startswith(spelling, start))

    def allows(self, place: Place) -> bool:
        return place.value == self.placeholder or self.echo_of(place.value) is not None

    def echo_of(self, value: str) -> str | None:
        return next((path for path in self._paths if value in spellings_of(path)), None)


class TemporaryFolder(PlaceholderRule):
    """Bound to a folder that pytest made of this name and a counter."""

    SPELLING = rf"temp-(?P<name>\w+(?:-\w+)*?){COUNT}"
    group = "temporary folder"
    is_folder = True

    @staticmethod
    def write(name: str, number: int) -> str:
        return f"{MARK}temp-{name}-{number}x"

    def __init__(self, found: re.Match[str], machine: Machine) -> None:
        super().__init__(found, machine)
        self.meaning = f"one of this run's temporary folders named {found['name']}"

    @cached_property
    def _pattern(self) -> re.Pattern[str]:
        if not (basetemp := self._machine.folders.get(BASETEMP)):
            return re.compile("(?!)")
        parents = "|".join(map(re.escape, spellings_of(basetemp)))
        return re.compile(rf"(?:{parents}){SEPARATOR}{re.escape(self.found['name'])}\d+")

    def ends(self, sent: str, start: int) -> Iterator[int]:
        if found := self._pattern.match(sent, start):
            yield found.end()

    def allows(self, place: Place) -> bool:
        return place.value == self.placeholder or self._pattern.fullmatch(place.value) is not None
