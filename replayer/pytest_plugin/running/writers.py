"""A cassette that several tests share has one writer in a run: the first of them. The others replay what it wrote."""

import pickle
from contextlib import ExitStack
from hashlib import sha256
from pathlib import Path

from replayer.runs import Run


class Writers:
    def __init__(self, run: Run, *, is_worker: bool) -> None:
        self._run = run
        self._is_worker = is_worker
        self._writers: dict[Path, str] = {}

    def wait_for_turn(self, path: Path, test: str, held: ExitStack) -> bool:
        """Under xdist, hold the cassette until `held` closes. Returns whether another test has written it."""
        if self._is_worker:
            from filelock import FileLock

            with ExitStack() as lock:
                lock.enter_context(FileLock(self._note(path).with_suffix(".lock")))
                if self._note(path).exists():
                    self._writers[path], copy = pickle.loads(self._note(path).read_bytes())
                    self._run.unproved |= {path: copy} if copy else {}
                if self._writers.get(path, test) == test:
                    held.push(lock.pop_all())
        return self._writers.get(path, test) != test

    def note_written(self, path: Path, test: str) -> None:
        self._writers.setdefault(path, test)
        if self._is_worker:
            self._note(path).write_bytes(pickle.dumps((self._writers[path], self._run.unproved.get(path))))

    def _note(self, path: Path) -> Path:
        return self._run.made_folder() / sha256(bytes(path)).hexdigest()
