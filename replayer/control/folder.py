"""The folder of cassettes: which file a playback gets, and which files have lost their tests."""

import os
import re
from pathlib import Path

import msgspec

from replayer.errors import UsageError
from replayer.store.files import find_recordings
from replayer.store.location import CassetteFile
from replayer.store.names import file_name

_DEFAULT_NAME = re.compile(r"(?P<names>.*)~[0-9a-f]{8}\.json")
_TEST_FILE = re.compile(r".+[._-](?:test|spec)")


class Test(msgspec.Struct, forbid_unknown_fields=True):
    file: str
    # Those of its suites, and then its own.
    names: list[str]
    # The names of every test in the file, skipped ones too, if the runner tells.
    collected: list[list[str]] | None = None

    def __str__(self) -> str:
        return " > ".join([Path(self.file).name, *self.names])


class Folder:
    """Default names mirror the test files' places below the folder's parent."""

    def __init__(self, path: Path) -> None:
        self._path = path.resolve()
        self._claimed: set[Path] = set()
        # By their folders of cassettes: the test files that have run, and those of which we know all tests.
        self._sources: dict[Path, Path] = {}
        self._collected: set[Path] = set()

    def file_for(self, cassette: str | None, test: Test | None) -> CassetteFile | None:
        default = self._default_path(test) if test else None
        if (path := default if cassette is None else self._path / cassette) is None:
            return None
        file = CassetteFile(path.resolve())
        if not all(place.resolve().is_relative_to(self._path) for place in (path, file.own_path)):
            raise UsageError(f"{cassette or file.name!r} is not below the cassette folder")
        self._claimed.add(file.own_path)
        return file

    def orphans(self) -> list[Path]:
        return sorted(path for path, is_certain in self.unclaimed().items() if is_certain)

    def unclaimed(self) -> dict[Path, bool]:
        """The cassettes with default names that seem to have no test, each with whether that is certain.

        One whose test merely did not run must never be lost, so doubt keeps a file.
        """
        sources = {folder: _text_of(file) for folder, file in tuple(self._sources.items())}
        unclaimed: dict[Path, bool] = {}
        for path in find_recordings([self._path]) if sources and self._path.is_dir() else ():
            name = _DEFAULT_NAME.fullmatch(path.name)
            if not name or path in self._claimed or any(path.name in source for source in sources.values()):
                continue
            if path.parent not in sources:
                unclaimed |= {path: True} if self._has_lost_its_file(path.parent) else {}
            elif not _mentions(sources[path.parent], name["names"]):
                unclaimed[path] = path.parent in self._collected
            elif path.parent in self._collected:
                unclaimed[path] = False
        return unclaimed

    def _default_path(self, test: Test) -> Path:
        source = Path(test.file).resolve()
        steps = Path(os.path.relpath(source, self._path.parent)).with_suffix("").parts
        folder = self._path.joinpath(*("__" if step == ".." else step for step in steps))
        self._sources[folder] = source
        if test.collected is not None:
            self._claimed.update([folder / _name_of(names) for names in test.collected])
            self._collected.add(folder)
        return folder / _name_of(test.names)

    def _has_lost_its_file(self, folder: Path) -> bool:
        source = self._path.parent / folder.relative_to(self._path)
        if not (_TEST_FILE.fullmatch(source.name) and source.parent.is_dir()):
            return False
        return all(other.stem != source.name for other in source.parent.iterdir())


def _name_of(names: list[str]) -> str:
    """The digest tells apart names that differ only in case or punctuation, and marks the name as a default one."""
    return file_name(".".join(names), needs_digest=True)


def _text_of(file: Path) -> str:
    return file.read_text("utf-8", errors="replace") if file.is_file() else ""


def _mentions(source: str, names: str) -> bool:
    """A test that the source still mentions may exist on another platform."""
    return all(re.search(r"[^A-Za-z0-9]+".join(re.findall(r"[^\W_]+", name)), source) for name in names.split("."))
