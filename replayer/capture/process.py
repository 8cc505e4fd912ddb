"""The recorder's process and the pipe to it. recorder/pipe.py lists the messages."""

import os
import pickle
import subprocess
import sys
import threading
from collections.abc import Iterator, Mapping
from contextlib import suppress
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any
from weakref import WeakSet

from replayer.errors import RecordingError, UsageError

# The last release that runs on Python 3.11.
_OLD_MITMPROXY = "mitmproxy==11.0.2"
_PACKAGE = Path(__file__).parent.parent
_running: "WeakSet[RecorderProcess]" = WeakSet()


class RecorderProcess:
    def __init__(self, environ: Mapping[str, str], settings: tuple[object, ...]) -> None:
        self._sending = threading.Lock()
        for command in _commands():
            # In a session of its own, or a hidden console on Windows, so that the terminal's Ctrl-C reaches only us.
            self._child = subprocess.Popen(
                command,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                env={**environ, "PYTHONPATH": _import_path(environ)},
                start_new_session=True,
                creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
            )
            assert self._child.stdin and self._child.stdout and self._child.stderr
            self._input, self._output = self._child.stdin, self._child.stdout
            with self._child.stderr as errors:
                self.send(*settings)
                if next(self.messages(), None) == ("ready",):
                    _running.add(self)
                    return
                self.stop()
                self.release()
                complaint = errors.read().decode(errors="replace").strip().splitlines()
        # Of a traceback, only the last line helps the user.
        complaint = complaint[-1:] if "Traceback (most recent call last):" in complaint else complaint
        raise RecordingError("\n  ".join(["the recorder could not start:", *complaint]))

    @property
    def pid(self) -> int:
        return self._child.pid

    def send(self, *message: object) -> None:
        # If the recorder has died, the end of `messages` says so.
        with self._sending, suppress(OSError, ValueError):
            pickle.dump(message, self._input)
            self._input.flush()

    def messages(self) -> Iterator[tuple[Any, ...]]:
        with suppress(EOFError, pickle.UnpicklingError):
            while True:
                yield from pickle.load(self._output)

    def stop(self) -> None:
        with self._sending, suppress(OSError):
            self._input.close()
        try:
            self._child.wait(5)
        except subprocess.TimeoutExpired:
            self._child.kill()
            self._child.wait()

    def release(self) -> None:
        """Call after `stop`, once nothing reads `messages`."""
        self._output.close()

    def disown(self) -> None:
        """A forked copy of this process must not hold the pipe open, since its closing is what ends the recorder."""
        if not self._input.closed:
            nowhere = os.open(os.devnull, os.O_WRONLY)
            os.dup2(nowhere, self._input.fileno(), inheritable=False)
            os.close(nowhere)


def _commands() -> list[list[str]]:
    """The ways to start the recorder, to try in order."""
    # -P keeps the working directory, and so any recorder.py of the user's, off the import path.
    # -W outranks a PYTHONWARNINGS=error, under which mitmproxy can't be imported.
    run = ["-P", "-W", "ignore", "-m", "recorder"]
    if sys.version_info >= (3, 12) and find_spec("mitmproxy"):
        return [[sys.executable, *run]]
    if sys.version_info < (3, 12) and find_spec("uv"):
        uv = [import_module("uv").find_uv_bin(), "tool", "run", "--quiet", "--isolated", "--no-python-downloads"]
        tool = ["--python", sys.executable, "--from", _OLD_MITMPROXY, "python", *run]
        # Only the first recording needs a package index.
        return [[*uv, "--offline", *tool], [*uv, *tool]]
    raise UsageError(
        "recording needs Replayer's `record` extra. Install it with `pip install '.[record]'` in a checkout, "
        "or with `pip install 'llm-replayer[record] @ git+URL'`, where URL is the repository's."
    )


def _import_path(environ: Mapping[str, str]) -> str:
    bundled = _PACKAGE / "_bundled"
    ours = str(bundled if bundled.is_dir() else _PACKAGE.parent)
    # The user's path may be where mitmproxy is, unless uv supplies it.
    theirs = environ.get("PYTHONPATH") if sys.version_info >= (3, 12) else None
    return f"{ours}{os.pathsep}{theirs}" if theirs else ours


def _disown_all() -> None:
    for process in _running:
        process.disown()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_disown_all)
