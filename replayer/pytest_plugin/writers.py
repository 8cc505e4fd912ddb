"""A cassette that several tests share has one writer in a run: the first of them. The others replay what it wrote."""

import tempfile
from contextlib import ExitStack
from hashlib import sha256
from pathlib import Path

import pytest

_UNPROVED = "unproved"


class Writers:
    def __init__(self, config: pytest.Config) -> None:
        self._written: set[Path] = set()
        run = getattr(config, "workerinput", {}).get("testrunuid")
        self._folder = shared_folder(run) if run else None

    def wait_for_turn(self, path: Path, held: ExitStack) -> bool:
        """Under xdist, hold the cassette until `held` closes. Returns whether this run has written it already."""
        if self._folder is None:
            return path in self._written
        from filelock import FileLock

        self._folder.mkdir(mode=0o700, exist_ok=True)
        with ExitStack() as lock:
            lock.enter_context(FileLock(self._flag(path).with_suffix(".lock")))
            if self._flag(path).exists():
                return True
            held.push(lock.pop_all())
        return False

    def note_written(self, path: Path, *, is_unproved: bool) -> None:
        self._written.add(path)
        if self._folder and self._folder.is_dir():
            self._flag(path).write_text(_UNPROVED if is_unproved else "")

    def is_unproved(self, path: Path) -> bool:
        return self._folder is not None and self._flag(path).read_text() == _UNPROVED

    def _flag(self, path: Path) -> Path:
        assert self._folder
        return self._folder / sha256(bytes(path)).hexdigest()


def shared_folder(run: str) -> Path:
    return Path(tempfile.gettempdir()) / f"replayer-run-{run}"
