"""What the project's own code spells out and reads: its imported Python modules, or its JavaScript and TypeScript."""

import ast
import os
import sys
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from types import ModuleType

from replayer.runs import Run, under_way


def python_sources(root: Path | None) -> list[bytes]:
    return _sources_so_far(root, under_way[-1], len(sys.modules)) if root else []


@lru_cache(maxsize=1)
def _sources_so_far(root: Path, run: Run, module_count: int) -> list[bytes]:
    """Finding them costs more than a test, so it is done again only for another run, or after an import."""
    return list(map(_read, _own_modules(root, _top_level_names(root, run))))


@lru_cache(maxsize=1)
def _top_level_names(root: Path, run: Run) -> frozenset[str]:
    """What the project may have installed a copy of, as tox does."""
    packages = (file.parent for file in root.glob("*/__init__.py"))
    return frozenset(path.name for path in (*packages, *root.glob("src/*")))


def _own_modules(root: Path, top_level_names: frozenset[str]) -> Iterator[str]:
    for module in list(sys.modules.values()):
        # A lazy module loads at the first ordinary look at it.
        file = (
            object.__getattribute__(module, "__dict__").get("__file__")
            if issubclass(type(module), ModuleType)
            else None
        )
        if not (isinstance(file, str) and file.endswith(".py")):
            continue
        _, is_installed, inner = file.rpartition(f"site-packages{os.sep}")
        if not is_installed:
            if file.startswith(f"{root}{os.sep}"):
                yield file
        # Others' packages may share a namespace with the project's.
        elif inner.partition(os.sep)[0] in top_level_names and any(
            (root / top / inner).exists() for top in ("src", "")
        ):
            yield file


def _read(file: str) -> bytes:
    try:
        return Path(file).read_bytes()
    except OSError:
        return b""


def nodes_in(source: bytes) -> list[ast.AST]:
    try:
        return list(ast.walk(ast.parse(source)))
    except SyntaxError:  # It has been edited since it was imported.
        return []
