"""The folder of cassettes: which file a playback gets, and which files have lost their tests."""

import os
import re
from pathlib import Path

import msgspec

from replayer.errors import UsageError
from replayer.store.files import find_recordings
from replayer.store.location import CassetteFile
from replayer.store.names import file_name
from replayer.store.orphans import Unclaimed, doubting_named, mentions, orphans_among, source_of

_DEFAULT_NAME = re.compile(r"(?P<names>.*)~[0-9a-f]{8}\.json")
_TEST_FILE = re.compile(r".+[._-](?:test|spec)")


class Test(msgspec.Struct, forbid_unknown_fields=True):
    file: str = ""
    # Those of its suites, and then its own.
    names: list[str] = []
    # The names of every test in the file, skipped ones too, if the runner tells.
    collected: list[list[str]] | None = None
    # Differs each time that a runner in watch mode loads the file.
    load: str = ""

    @property
    def id(self) -> str:
        return " > ".join(filter(None, [self.file.removeprefix(os.getcwd() + os.sep), *self.names]))  # noqa: PTH109


class Folder:
    """Default names mirror the test files' places below the folder's parent."""

    def __init__(self, path: Path) -> None:
        self._path = path.resolve()
        self._claimed: set[Path] = set()
        # By test file. Tests that have none share the top.
        self._folders = {"": self._path}
        # By their folders of cassettes: the test files that have run, and those of which we know all tests.
        self._sources: dict[Path, Path] = {}
        self._collected: set[Path] = set()

    def file_for(self, cassette: str | None, test: Test | None) -> CassetteFile | None:
        folder = self._folder_of(test) if test else self._path
        if cassette is not None:
            folder, name = self._path, cassette
        elif test:
            name = _name_of(test.names)
        else:
            return None
        file = CassetteFile(self._below(folder, name))
        if not file.path.endswith(".json"):
            self._below(folder, file.own_path)
        self._claimed.add(file.own_path)
        return file

    def _below(self, folder: Path, name: str | Path) -> str:
        """Strings, because this runs for every test and Path objects are slow to make."""
        path = os.path.realpath(os.path.join(folder, name))  # noqa: PTH118
        if not path.startswith(f"{self._path}{os.sep}"):
            raise UsageError(f"{str(name)!r} is not below the cassette folder")
        return path

    def orphans(self) -> list[Path]:
        return orphans_among(self.unclaimed())

    def unclaimed(self) -> Unclaimed:
        files = dict(self._sources)
        sources = {folder: source_of(file) for folder, file in files.items()}
        unclaimed: dict[Path, bool] = {}
        for path in find_recordings([self._path]) if sources and self._path.is_dir() else ():
            if path in self._claimed or not (name := _DEFAULT_NAME.fullmatch(path.name)):
                continue
            if path.parent not in sources:
                unclaimed |= {path: True} if self._has_lost_its_file(path.parent) else {}
                continue
            is_mentioned = all(
                mentions(sources[path.parent], part, may_be_cut=True) for part in name["names"].split(".")
            )
            if path.parent in self._collected or not is_mentioned:
                unclaimed[path] = path.parent in self._collected and not is_mentioned
        return doubting_named(unclaimed, self._path.name, files.values())

    def _folder_of(self, test: Test) -> Path:
        if (folder := self._folders.get(test.file)) is None:
            source = Path(test.file).resolve()
            steps = Path(os.path.relpath(source, self._path.parent)).with_suffix("").parts
            folder = self._path.joinpath(*("__" if step == ".." else step for step in steps))
            self._folders[test.file], self._sources[folder] = folder, source
        if test.collected is not None:
            self._claimed.update([folder / _name_of(names) for names in test.collected])
            self._collected.add(folder)
        return folder

    def _has_lost_its_file(self, folder: Path) -> bool:
        source = self._path.parent / folder.relative_to(self._path)
        if not (_TEST_FILE.fullmatch(source.name) and source.parent.is_dir()):
            return False
        return all(other.stem != source.name for other in source.parent.iterdir())


def _name_of(names: list[str]) -> str:
    """The digest tells apart names that differ only in case or punctuation, and marks the name as a default one."""
    return file_name(".".join(names), needs_digest=True)
