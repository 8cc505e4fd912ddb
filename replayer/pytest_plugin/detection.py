"""Telling, before any of a project's code is imported, whether a run has to do with Replayer."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from fnmatch import fnmatch
from glob import iglob
from pathlib import Path

import pytest

_MENTION = re.compile(rb"\bmark\.cassette\b|\b(?:import|from) replayer\b|\bdef \w+\((?:[^()]*[\s,])?replay\s*[,:)]")


def has_settings(config: pytest.Config) -> bool:
    candidates = (folder / "pyproject.toml" for folder in (config.rootpath, *config.rootpath.parents))
    nearest = next((file for file in candidates if file.is_file()), None)
    return nearest is not None and b"tool.replayer" in nearest.read_bytes()


def tests_mention_replayer(config: pytest.Config) -> bool:
    for file in source_files(config):
        with suppress(OSError):
            source = file.read_bytes()
            if (b"replay" in source or b"cassette" in source) and _MENTION.search(source):
                return True
    return False


def source_files(config: pytest.Config) -> Iterator[Path]:
    root, here = config.rootpath, config.invocation_params.dir
    given = [here / word.partition("::")[0] for word in config.known_args_namespace.file_or_dir or ()]
    usual = [path for pattern in config.getini("testpaths") for path in _glob(root, pattern)] if here == root else []
    names, skipped = ["conftest.py", *config.getini("python_files")], config.getini("norecursedirs")
    for start in list(filter(os.path.exists, given)) or usual or [here]:
        yield from (folder / "conftest.py" for folder in start.parents if folder.is_relative_to(root))
        if start.is_file():
            yield start
        for folder, folders, files in os.walk(start):
            is_environment = "pyvenv.cfg" in files or "conda-meta" in folders
            folders[:] = [] if is_environment else [name for name in folders if not _matches(name, skipped)]
            yield from (Path(folder, name) for name in files if name.endswith(".py") and _matches(name, names))


def _glob(root: Path, pattern: str) -> Iterator[Path]:
    return (root / found for found in iglob(pattern, root_dir=root, recursive=True))  # noqa: PTH207 - it may be absolute


def _matches(name: str, patterns: list[str]) -> bool:
    return any(fnmatch(name, pattern.rpartition("/")[2]) for pattern in patterns)
