"""Default cassette names: readable, safe on every file system, and never the same for two tests."""

import re
from collections import defaultdict
from collections.abc import Iterable
from hashlib import sha256
from pathlib import Path

import pytest

from replayer.pytest_plugin import CHUNK_PARAMETER

FOLDER = "cassettes"
_UNSAFE = re.compile(r"[^A-Za-z0-9_.,=+@\[\]-]+")
_RESERVED = re.compile(r"(?:con|prn|aux|nul|com\d|lpt\d)(?:\.|$)", re.IGNORECASE)
_LONGEST = 100


class Names:
    def __init__(self, items: Iterable[pytest.Item]) -> None:
        # Some file systems ignore case.
        self._spellings: dict[tuple[Path, str], set[str]] = defaultdict(set)
        for item in items:
            name = plain_name(item)
            self._spellings[item.path, name.lower()].add(name)

    def default_path(self, item: pytest.Item) -> Path:
        name = plain_name(item)
        clashes = len(self._spellings[item.path, name.lower()]) > 1 and name != name.lower()
        return module_folder(item.path) / _file_name(name, needs_digest=clashes)


def module_folder(test_file: Path) -> Path:
    return test_file.parent / FOLDER / test_file.stem


def fixture_path(home: Path, node: pytest.Collector, fixture: str, parameter: str | None) -> Path:
    name = ".".join(["fixture", *_classes(node), fixture]) + ("" if parameter is None else f"[{parameter}]")
    return module_folder(home) / _file_name(name, needs_digest=False)


def plain_name(item: pytest.Item) -> str:
    """`Class.test[parameters]`. The runs of one test under several chunkings share a name."""
    name = item.name
    if (chunk := chunk_of(item)) is not None:
        own_id = re.escape(f"chunk={chunk}")
        name = re.sub(rf"\[{own_id}\]|(?<=\[){own_id}-|-{own_id}(?=[]-])", "", name, count=1)
    return ".".join([*_classes(item), name])


def chunk_of(item: pytest.Item) -> object:
    return getattr(getattr(item, "callspec", None), "params", {}).get(CHUNK_PARAMETER)


def _classes(node: pytest.Item | pytest.Collector) -> list[str]:
    return [ancestor.name for ancestor in node.listchain() if isinstance(ancestor, pytest.Class)]


def _file_name(name: str, *, needs_digest: bool) -> str:
    safe = _UNSAFE.sub("_", name)[:_LONGEST]
    safe = f"_{safe}" if _RESERVED.match(safe) else safe
    if safe != name or needs_digest:
        # "~" is not among the safe characters, so no other test's plain name can look like this.
        safe += f"~{sha256(name.encode(errors='backslashreplace')).hexdigest()[:8]}"
    return f"{safe}.json"
