"""The proof's process, as its parent sees it: what it is given, and how its results come back."""

import errno
import os
import pickle
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from shutil import disk_usage, rmtree
from typing import Any

import psutil

from replayer.portable.clock import real_time
from replayer.portable.director import exempted
from replayer.proof.candidates import Result
from replayer.runs import interrupting_on_fatal_signals
from replayer.store.disk import write_atomically
from replayer.trials import Trial

_TASK, _RESULTS, _OUTPUT, _OWN_FOLDER = "task", "results", "output", "own"
_POLL_SECONDS = 0.1
_LAST_LINES = 25
_LEAST_ROOM = 1 << 20


def run_proof(
    command: list[str],
    trial: Trial,
    on_result: Callable[[Result], None],
    *,
    folder: Path,
    cwd: Path,
) -> str:
    """Returns the end of what the process printed. It ends with this one, however that ends.

    `folder` is a new one in the run's own.
    """
    write_atomically(folder / _TASK, pickle.dumps((os.getpid(), trial._replace(environ={}))))
    (folder / _RESULTS).mkdir()
    with interrupting_on_fatal_signals(), (folder / _OUTPUT).open("w+b") as output:
        with exempted():
            streams: dict[str, Any] = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": subprocess.STDOUT}
            child = subprocess.Popen(command, cwd=cwd, env=trial.environ, **streams)
        try:
            while not _has_ended(child):
                _take_results(folder, on_result)
        finally:
            if child.poll() is None:
                _kill_descendants(child.pid)
                child.kill()
                child.wait()
                _remove_own_folder(folder)
        if child.returncode and disk_usage(folder).free < _LEAST_ROOM:  # It had no room to say so.
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(folder))
        _take_results(folder, on_result)
        output.seek(0)
        return "\n".join(output.read().decode(errors="replace").strip().splitlines()[-_LAST_LINES:])


def _has_ended(child: "subprocess.Popen[bytes]") -> bool:
    try:
        child.wait(_POLL_SECONDS)
    except subprocess.TimeoutExpired:
        return False
    return True


def _take_results(folder: Path, on_result: Callable[[Result], None]) -> None:
    for path in sorted((folder / _RESULTS).glob("[!.]*")):
        on_result(pickle.loads(path.read_bytes()))
        path.unlink()


# In the proof's process.


def take_trial(folder: Path, own_folder: Path) -> Trial:
    """From now on, this process ends when its parent does. `own_folder` is removed if it is ended."""
    task: tuple[int, Trial] = pickle.loads((folder / _TASK).read_bytes())
    parent, trial = task
    if not (folder / _OWN_FOLDER).exists():  # xdist's workers come here too, and end with this process.
        write_atomically(folder / _OWN_FOLDER, bytes(own_folder))
        threading.Thread(target=_end_with, args=(parent, folder), name="replayer-watch", daemon=True).start()
    return trial


def task_age(folder: Path) -> float:
    return real_time() - (folder / _TASK).stat().st_mtime


def hand_back(result: Result, folder: Path) -> None:
    write_atomically(folder / _RESULTS / f"{time.monotonic_ns():020}-{os.urandom(4).hex()}", pickle.dumps(result))


def _end_with(parent: int, folder: Path, get_parent: Callable[[], int] = os.getppid) -> None:
    """It reads no file and calls nothing that a test would mock, until the parent is gone."""
    if sys.platform == "win32":
        psutil.Process(parent).wait()
    else:
        while get_parent() == parent:
            threading.Event().wait(2 * _POLL_SECONDS)
    _kill_descendants(os.getpid())
    _remove_own_folder(folder)
    rmtree(folder.parent, ignore_errors=True)
    os._exit(1)


def _kill_descendants(pid: int) -> None:
    with suppress(psutil.Error):
        for child in psutil.Process(pid).children(recursive=True):
            with suppress(psutil.Error):
                child.kill()


def _remove_own_folder(folder: Path) -> None:
    with suppress(OSError):
        rmtree(os.fsdecode((folder / _OWN_FOLDER).read_bytes()))
