"""Default cassette names: readable, safe on every file system, and never the same for two tests."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache
from hashlib import md5
from pathlib import Path

import pytest

from replayer.pytest_plugin.marks import CHUNK_PARAMETER
from replayer.runs import current_run
from replayer.store.names import file_name

FOLDER = "cassettes"
_LONGEST_FILE_NAME = 255
_IMPORTED = re.compile(rb'"partialHeaders": ?true')


class Names:
    def __init__(self, items: Iterable[pytest.Item]) -> None:
        # Some file systems ignore case.
        self._spellings: dict[tuple[Path, str], set[str]] = defaultdict(set)
        for item in items:
            name = plain_name(item)
            self._spellings[item.path, name.lower()].add(name)

    def path_by_name(self, item: pytest.Item) -> str:
        """A string, because this runs for every test and Path objects are slow to make."""
        return self._path(item, plain_name(item))

    def default_path(self, item: pytest.Item) -> Path:
        """The file under the test's name. If there is none, one that it was recorded under with other secrets."""
        own = Path(self.path_by_name(item))
        if "[" not in item.name or _is_recorded(own):
            return own
        from replayer.pytest_plugin.names.secret_parameters import secret_parameters

        for other_id in secret_parameters(item.config).other_ids(item):
            name = _plain(item, f"{item.name.partition('[')[0]}[{other_id}]")
            if name not in self._spellings[item.path, name.lower()] and _is_recorded(
                path := Path(self._path(item, name))
            ):
                return path
        return own

    def _path(self, item: pytest.Item, name: str) -> str:
        clashes = len(self._spellings[item.path, name.lower()]) > 1 and name != name.lower()
        return f"{module_folder(item.path)}{os.sep}{file_name(name, needs_digest=clashes)}"


@lru_cache(maxsize=64)
def module_folder(test_file: Path) -> Path:
    return test_file.parent / FOLDER / test_file.stem


def vcr_name(item: pytest.Item) -> str:
    """pytest-vcr's name for a test's cassette."""
    cls = getattr(item, "cls", None)
    return f"{cls.__name__}.{item.name}" if cls else item.name


def pytest_recording_name(item: pytest.Item) -> str:
    return re.sub(r"""[<>?%*:|"'/\\]""", "-", vcr_name(item))


def shortened(name: str, suffix: str) -> str:
    """As pytest-recording fits a name into the 255 characters that file systems allow."""
    if len(name) + len(suffix) <= _LONGEST_FILE_NAME:
        return name
    ending = f"...{md5(name.encode(), usedforsecurity=False).hexdigest()}"
    return name[: _LONGEST_FILE_NAME - len(suffix) - len(ending)] + ending


def imported_path(item: pytest.Item) -> Path | None:
    """The cassette that `replayer import` has made of the test's vcrpy file. It still has the old plugin's name."""
    folder = module_folder(item.path)
    for path in (
        folder / f"{shortened(pytest_recording_name(item), '.yaml')}.json",
        folder / f"{vcr_name(item)}.json",
        folder.parent / f"{vcr_name(item)}.json",
    ):
        # Any other file of that name is another test's.
        with suppress(OSError):
            if _IMPORTED.search(path.read_bytes()):
                return path
    return None


def fixture_path(home: Path, node: pytest.Collector, fixture: str, request: pytest.FixtureRequest) -> Path:
    def path(parameter: str) -> Path:
        name = ".".join(["fixture", *_classes(node), fixture]) + parameter
        return module_folder(home) / file_name(name, needs_digest=False)

    if not hasattr(request, "param"):
        return path("")
    value, position = request.param, getattr(request, "param_index", 0)
    plain = path(f"[{value if isinstance(value, str | int | float | None) else position}]")
    if not isinstance(value, str | None):
        return plain
    from replayer.pytest_plugin.names.secret_parameters import secret_parameters

    # The recorder may have had a key where this run has none.
    hidden = path(f"[param{position}]")
    is_secret = secret_parameters(request.config).holds_secret(fixture, value)
    return hidden if not _is_recorded(plain) and (is_secret or _is_recorded(hidden)) else plain


def plain_name(item: pytest.Item) -> str:
    """`Class.test[parameters]`. The runs of one test under several chunkings share a name."""
    return _plain(item, item.name)


def _is_recorded(path: Path) -> bool:
    return path.exists() or path in current_run().unproved


def _plain(item: pytest.Item, name: str) -> str:
    if (chunk := chunk_of(item)) is not None:
        own_id = re.escape(f"chunk={chunk}")
        name = re.sub(rf"\[{own_id}\]|(?<=\[){own_id}-|-{own_id}(?=[]-])", "", name, count=1)
    return ".".join([*_classes(item), name])


def chunk_of(item: pytest.Item) -> object:
    return getattr(getattr(item, "callspec", None), "params", {}).get(CHUNK_PARAMETER)


def _classes(node: pytest.Item | pytest.Collector) -> list[str]:
    return [ancestor.name for ancestor in node.listchain() if isinstance(ancestor, pytest.Class)]
