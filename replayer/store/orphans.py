"""Cassettes whose tests are gone. One whose test merely did not run must never be lost, so doubt keeps a file.

A runner tells which files have its default names and no test, and whether it has seen enough to say that each is gone.
"""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path

# The cassettes that no test claims, each with whether its test is certainly gone. The others may only be copied.
Unclaimed = Mapping[Path, bool]


def orphans_among(unclaimed: Unclaimed) -> list[Path]:
    return sorted(path for path, is_certain in unclaimed.items() if is_certain)


def doubting_named(unclaimed: Unclaimed, folder: str, sources: Iterable[Path]) -> Unclaimed:
    """Any test in `sources` can name any file below `folder`, whether it ran or not."""
    text = "\n".join(map(source_of, sources)) if any(unclaimed.values()) else ""

    def is_named(path: Path) -> bool:
        # Its folder with anything but a plain file name after it may be the start of a computed path.
        computed = re.escape(f"{folder}/{path.parent.name}") + r"(?!\w|/[^{}%\"'\s]+\.json)"
        return path.name in text or re.search(computed, text) is not None

    return {path: is_certain and not is_named(path) for path, is_certain in unclaimed.items()}


def mentions(source: str, name: str, *, may_be_cut: bool = False) -> bool:
    """A test that the source still mentions may exist on another platform. `name` is spelled as in a file's name."""
    if not (words := words_of(name)):
        return True
    end = "" if may_be_cut else "(?!_*[A-Za-z0-9])"
    return re.search(f"(?<![A-Za-z0-9]){'[^A-Za-z0-9]+'.join(words)}{end}", source) is not None


def words_of(name: str) -> list[str]:
    return re.findall("[A-Za-z0-9]+", name)


def source_of(file: Path) -> str:
    return file.read_text("utf-8", errors="replace") if file.is_file() else ""
